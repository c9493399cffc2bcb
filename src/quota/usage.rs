//! What clients have used of their quotas on one node, and the pauses that they have earned.

use std::time::Duration;

use klamm_clock::Instant;

use crate::bucket::Bucket;
use crate::table::Account;
use crate::{Kind, Ledger, Quota, Rate, Window, time_for};

#[derive(Debug)]
pub struct Usage {
    window: Window,
    rates: Ledger<Account, Rate>,
    buckets: Ledger<Account, Bucket>,
}

impl Usage {
    pub fn new(window: Window) -> Self {
        Self { window, rates: Ledger::default(), buckets: Ledger::default() }
    }

    /// Records what has been used, and gives the pause that is due. A pause for thread time is at most one
    /// sample long, so that one slow request does not shut a client out.
    pub fn charge(&mut self, quota: &Quota, amount: f64, now: Instant) -> Duration {
        let (window, rate) = (self.window, self.rate(quota, now));
        rate.record(amount, window, now);
        let pause = rate.excess(0.0, quota.per_second, window, now);
        if quota.account.kind == Kind::Request { pause.min(window.sample_length) } else { pause }
    }

    /// As [`Self::charge`], for what can still be withheld. The error is the pause before asking again, and then
    /// nothing is recorded. What no pause would make room for is granted to a client within its quota.
    pub fn grant(&mut self, quota: &Quota, amount: f64, now: Instant) -> Result<Duration, Duration> {
        let never_fits = amount > self.burst(quota);
        let (window, rate) = (self.window, self.rate(quota, now));
        match rate.excess(if never_fits { 0.0 } else { amount }, quota.per_second, window, now) {
            Duration::ZERO => Ok(self.charge(quota, amount, now)),
            pause => Err(pause),
        }
    }

    /// The most that a quiet client can use at once without a pause.
    pub fn burst(&self, quota: &Quota) -> f64 {
        quota.per_second * self.window.span().saturating_sub(self.window.sample_length).as_secs_f64()
    }

    /// What is left of a quota of mutations. It is negative if the last took more than there was.
    pub fn balance(&mut self, quota: &Quota, now: Instant) -> f64 {
        let window = self.window;
        self.bucket(quota, now).tokens(quota.per_second, window, now)
    }

    /// Takes from a quota of mutations, and gives the time until it is no longer overdrawn.
    pub fn spend(&mut self, quota: &Quota, amount: f64, now: Instant) -> Duration {
        self.bucket(quota, now).draw(amount, quota.per_second, now);
        time_for(-self.balance(quota, now), quota.per_second)
    }

    fn rate(&mut self, quota: &Quota, now: Instant) -> &mut Rate {
        self.rates.meter(&quota.account, quota.account.bytes(), now)
    }

    fn bucket(&mut self, quota: &Quota, now: Instant) -> &mut Bucket {
        self.buckets.meter(&quota.account, quota.account.bytes(), now)
    }
}
