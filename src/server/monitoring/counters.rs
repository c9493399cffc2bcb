//! What a node counts as it works.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use klamm_controller::Election;
use klamm_protocol::{ApiKey, ErrorCode};
use klamm_runtime::sync::Mutex;

/// Topics with counters of their own. Those that come later share one set, under an empty name.
const MAX_TOPICS: usize = 1000;
/// More than the highest key of an API that is served.
const API_KEYS: usize = 96;
/// The upper ends of a histogram's buckets, in microseconds.
const BOUNDS: [u64; 11] =
    [250, 1000, 2500, 10_000, 25_000, 100_000, 250_000, 1_000_000, 2_500_000, 10_000_000, 30_000_000];

#[derive(Default)]
pub(crate) struct Count(AtomicU64);

impl Count {
    pub fn add(&self, amount: usize) {
        self.0.fetch_add(amount as u64, Ordering::Relaxed);
    }

    pub fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}

#[derive(Default)]
pub(crate) struct Timings {
    buckets: [Count; BOUNDS.len() + 1],
    micros: Count,
}

impl Timings {
    pub fn record(&self, took: Duration) {
        let micros = u64::try_from(took.as_micros()).unwrap_or(u64::MAX);
        self.buckets[BOUNDS.partition_point(|&bound| bound < micros)].add(1);
        self.micros.add(micros as usize);
    }

    /// The sum in seconds, and each bucket's upper end with what fell into that bucket alone.
    pub(super) fn read(&self) -> (f64, Vec<(f64, u64)>) {
        let ends = BOUNDS.iter().map(|&micros| micros as f64 / 1e6).chain([f64::MAX]);
        (self.micros.get() as f64 / 1e6, ends.zip(self.buckets.iter().map(Count::get)).collect())
    }
}

/// Of one topic.
#[derive(Default)]
pub(crate) struct Traffic {
    pub produced_bytes: Count,
    pub produced_records: Count,
    pub consumed_bytes: Count,
    pub received_bytes: Count,
    pub sent_bytes: Count,
}

pub(crate) struct Counters {
    pub isr_shrinks: Count,
    pub isr_expands: Count,
    pub quota_pauses: Count,
    pub logins: Count,
    pub failed_logins: Count,
    pub ended_sessions: Count,
    pub denials: Count,
    pub cleaner_rounds: Count,
    pub flushes: Timings,
    pub elections: [Count; Election::ALL.len()],
    /// Requests are timed only while a reporter is on, as that costs them two readings of the clock.
    is_reported: AtomicBool,
    requests: [Timings; API_KEYS],
    refusals: Mutex<BTreeMap<(ApiKey, ErrorCode), u64>>,
    topics: Mutex<BTreeMap<Arc<str>, Arc<Traffic>>>,
}

impl Default for Counters {
    fn default() -> Self {
        let (isr_shrinks, isr_expands, quota_pauses, cleaner_rounds, flushes) = Default::default();
        let (elections, is_reported, refusals, topics) = Default::default();
        let (logins, failed_logins, ended_sessions, denials) = Default::default();
        Self {
            logins,
            failed_logins,
            ended_sessions,
            denials,
            isr_shrinks,
            isr_expands,
            quota_pauses,
            cleaner_rounds,
            flushes,
            elections,
            is_reported,
            requests: std::array::from_fn(|_| Timings::default()),
            refusals,
            topics,
        }
    }
}

impl Counters {
    pub fn is_reported(&self) -> bool {
        self.is_reported.load(Ordering::Relaxed)
    }

    pub(super) fn set_reported(&self, is_reported: bool) {
        self.is_reported.store(is_reported, Ordering::Relaxed);
    }

    pub fn note_request(&self, key: ApiKey, took: Duration) {
        usize::try_from(key.0).ok().and_then(|key| self.requests.get(key)).inspect(|it| it.record(took));
    }

    pub(super) fn requests(&self) -> impl Iterator<Item = (ApiKey, &Timings)> {
        (0..).map(ApiKey).zip(&self.requests)
    }

    /// For the answer that one partition gets.
    pub fn note_answer(&self, key: ApiKey, code: ErrorCode) {
        if code.is_error() {
            *self.refusals.lock().entry((key, code)).or_default() += 1;
        }
    }

    pub(super) fn refusals(&self) -> BTreeMap<(ApiKey, ErrorCode), u64> {
        self.refusals.lock().clone()
    }

    pub fn traffic_of(&self, topic: &Arc<str>) -> Arc<Traffic> {
        let mut topics = self.topics.lock();
        let has_place = topics.contains_key(topic) || topics.len() < MAX_TOPICS;
        Arc::clone(topics.entry(if has_place { Arc::clone(topic) } else { "".into() }).or_default())
    }

    pub fn forget_topic(&self, topic: &str) {
        self.topics.lock().remove(topic);
    }

    pub(super) fn topics(&self) -> BTreeMap<Arc<str>, Arc<Traffic>> {
        self.topics.lock().clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn topics_beyond_the_bound_share_one_set_of_counters() {
        let counters = Counters::default();
        for number in 0..MAX_TOPICS + 7 {
            counters.traffic_of(&number.to_string().into()).produced_records.add(1);
        }
        let topics = counters.topics();
        assert_eq!((topics.len(), topics[""].produced_records.get()), (MAX_TOPICS + 1, 7));
    }
}
