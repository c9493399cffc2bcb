//! A leader's side of its ISR: followers' progress goes in, and proposals for the controller come out.

use std::sync::Arc;
use std::time::Duration;

use klamm_hooks::{mutant, observe, probe};
use klamm_protocol::ErrorCode;
use klamm_replication::{Fact, FollowerFetch, IsrAnswer, IsrProposal};
use klamm_runtime::{task, time};
use tracing::warn;

use super::{Interest, Partition, Role, State};

impl Partition {
    pub(super) fn note_fetch(
        self: &Arc<Self>,
        state: &mut State,
        fetch: FollowerFetch,
    ) -> Result<(), ErrorCode> {
        let Role::Leader(leadership) = &mut state.role else {
            return Err(ErrorCode::NOT_LEADER_OR_FOLLOWER);
        };
        let marks = [state.log.start_offset(), state.log.high_watermark(), state.log.end_offset()];
        if let Some(trial_end) = leadership.note_fetch(fetch, marks, time::instant())? {
            // Should the follower fall silent, nothing else might let the high watermark go on.
            let partition = Arc::clone(self);
            task::spawn(async move {
                time::sleep_until(trial_end).await;
                partition.settle(&mut *partition.state.lock().await);
            })
            .detach();
        }
        state.waiters.wake(Interest::FollowerFetches);
        self.settle(state);
        Ok(())
    }

    pub(in crate::broker) async fn shrink_isr(self: &Arc<Self>, max_lag: Duration) {
        let state = &mut *self.state.lock().await;
        let Role::Leader(leadership) = &mut state.role else { return };
        let laggards = leadership.shrink_isr(state.log.end_offset(), time::instant(), max_lag);
        if !laggards.is_empty() {
            probe!("replication.isr_shrinks");
            warn!(
                "{}: asking to drop {laggards:?} from the ISR, for being behind for over replica.lag.time.max.ms={}",
                state.log.partition(),
                max_lag.as_millis()
            );
            self.settle(state);
        }
    }

    pub(in crate::broker) async fn attempt_proposal(&self) -> Option<IsrProposal> {
        let state = &mut *self.state.lock().await;
        let Role::Leader(leadership) = &mut state.role else { return None };
        let proposal = leadership.attempt_proposal()?;
        observe!(state.event(Fact::Proposed(proposal.clone())));
        Some(proposal)
    }

    /// Takes the outcome of an attempt. A proposal that is still pending afterwards is queued again.
    pub(in crate::broker) async fn conclude_attempt(
        self: &Arc<Self>,
        sent: &IsrProposal,
        answer: Option<IsrAnswer>,
    ) {
        let state = &mut *self.state.lock().await;
        let Role::Leader(leadership) = &mut state.role else { return };
        if let Some(answer) = answer {
            leadership.settle_proposal(sent, answer, time::instant());
        }
        if leadership.has_proposal() && !mutant!("proposal-sent-once") {
            self.proposals.add(self);
        }
        // A smaller ISR may already hold more than was committed (KAFKA-13091).
        self.settle(state);
    }
}
