//! A rate, measured as Kafka does: the sum of the recent samples, over the time since the oldest began.
//!
//! That time counts as at least all samples but one, so a client that has been quiet may send that much at once.

use std::collections::VecDeque;
use std::time::Duration;

use klamm_clock::Instant;

use crate::{Meter, Window, time_for};

#[derive(Debug, Default)]
pub struct Rate {
    /// Oldest first. They begin at least a sample's length apart, which bounds their number.
    samples: VecDeque<Sample>,
}

#[derive(Debug)]
struct Sample {
    began: Instant,
    expires: Instant,
    sum: f64,
}

impl Rate {
    pub fn record(&mut self, amount: f64, window: Window, now: Instant) {
        self.forget(now);
        let expires = now + window.span();
        match self.samples.back_mut().filter(|last| now - last.began < window.sample_length) {
            Some(last) => (last.sum, last.expires) = (last.sum + amount, expires),
            None => self.samples.push_back(Sample { began: now, expires, sum: amount }),
        }
    }

    /// How long a pause would bring the rate down to `per_second`, if `more` were recorded now.
    pub fn excess(&mut self, more: f64, per_second: f64, window: Window, now: Instant) -> Duration {
        self.forget(now);
        let used = more + self.samples.iter().map(|sample| sample.sum).sum::<f64>();
        let elapsed = self.samples.front().map_or(Duration::ZERO, |oldest| now - oldest.began);
        let length = window.sample_length.as_secs_f64();
        let missing = f64::from(window.samples) - 1.0 - (elapsed.as_secs_f64() / length).floor();
        let measured = elapsed.as_secs_f64() + missing.max(0.0) * length;
        time_for(used - per_second * measured, per_second)
    }

    fn forget(&mut self, now: Instant) {
        while self.samples.pop_front_if(|oldest| oldest.expires <= now).is_some() {}
    }
}

impl Meter for Rate {
    fn is_as_new(&self, now: Instant) -> bool {
        self.samples.back().is_none_or(|last| last.expires <= now)
    }
}
