//! How long the cluster is given for a step of the ending.
//!
//! A follower may have a long way to go in small steps, so the time starts again whenever the replicas lag less than
//! before. The clients may first work off a backlog of their own, so what counts as before is set anew once, half-way.
//! The longer the replicas lag, the more the writers slow down.

use std::time::Duration;

use klamm_runtime::time::{self, Instant};

use super::POLL_INTERVAL;
use crate::simulation::Simulation;

/// In offsets. Replicas that keep up are behind by no more than the writes that are under way.
const USUAL_LAG: i64 = 30;

pub(super) struct Patience<'a> {
    simulation: &'a Simulation,
    deadline: Instant,
    half_way: Option<Instant>,
    least_lag: i64,
    looked_at: Instant,
}

impl<'a> Patience<'a> {
    pub fn new(simulation: &'a Simulation) -> Self {
        let (now, deadline) = (time::instant(), simulation.deadline());
        Self {
            simulation,
            deadline,
            half_way: Some(now + (deadline - now) / 2),
            least_lag: i64::MAX,
            looked_at: now,
        }
    }

    /// Pauses before another attempt. False if the time is up.
    pub async fn pause(&mut self) -> bool {
        if time::instant() >= self.deadline {
            return false;
        }
        time::sleep(POLL_INTERVAL).await;
        let (now, lag) = (time::instant(), self.simulation.total_lag());
        let waited = if lag > USUAL_LAG { now - self.looked_at } else { Duration::ZERO };
        self.simulation.waited_for_laggards.update(|it| it + waited);
        self.looked_at = now;
        if lag < self.least_lag {
            (self.deadline, self.least_lag) = (self.simulation.deadline(), lag);
        } else if self.half_way.take_if(|at| now >= *at).is_some() {
            self.least_lag = lag;
        }
        true
    }
}

impl Drop for Patience<'_> {
    fn drop(&mut self) {
        self.simulation.waited_for_laggards.take();
    }
}
