//! Creating, growing and deleting topics. Checks run in Kafka's order, so a request with two faults gets the
//! same error code from both.

mod create;
mod delete;
mod grow;

use std::collections::BTreeSet;
use std::iter;

use klamm_protocol::{ErrorCode, Refusal};

/// Kafka's bound on the records that one request may cause. It is what limits partitions per request.
pub const MAX_RECORDS_PER_REQUEST: usize = 10_000;

/// The keys that occur more than once. A request is not obeyed for any of them.
pub(crate) fn repeated<K: Ord + Copy>(keys: impl IntoIterator<Item = K>) -> BTreeSet<K> {
    let mut seen = BTreeSet::new();
    keys.into_iter().filter(|&key| !seen.insert(key)).collect()
}

fn check_topic_count(count: usize) -> Result<(), Refusal> {
    if count > MAX_RECORDS_PER_REQUEST {
        let message = format!("One request may name at most {MAX_RECORDS_PER_REQUEST} topics.");
        return Err(Refusal::new(ErrorCode::POLICY_VIOLATION, message));
    }
    Ok(())
}

/// One refusal for each part of a request. Past the limit only the code is repeated, or the reply to an
/// oversized request would be many times its size.
pub(crate) fn refuse_each<T, R>(
    parts: impl IntoIterator<Item = T>,
    refusal: &Refusal,
    result: impl Fn(T, &Refusal) -> R,
) -> Vec<R> {
    let code_only = Refusal::new(refusal.code, "");
    let refusals = iter::repeat_n(refusal, MAX_RECORDS_PER_REQUEST).chain(iter::repeat(&code_only));
    parts.into_iter().zip(refusals).map(|(part, refusal)| result(part, refusal)).collect()
}

fn named_twice() -> Refusal {
    Refusal::new(ErrorCode::INVALID_REQUEST, "The request names this topic more than once.")
}

pub(crate) fn no_such_topic() -> Refusal {
    Refusal::new(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, "No topic has this name.")
}

fn too_large() -> Refusal {
    let message = format!(
        "One request may add at most {MAX_RECORDS_PER_REQUEST} topics, partitions and settings in all. \
         Split it, or add partitions in steps."
    );
    Refusal::new(ErrorCode::POLICY_VIOLATION, message)
}
