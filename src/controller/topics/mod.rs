//! Creating, growing and deleting topics. Checks run in Kafka's order, so a request with two faults gets the
//! same error code from both.

mod create;
mod delete;
mod grow;

use std::collections::BTreeSet;
use std::iter;

use klamm_config::NodeConfig;
use klamm_metadata::{Image, Partition, Topic};
use klamm_protocol::{ErrorCode, Refusal};

/// Kafka's bound on the records that one request may cause. It is what limits partitions per request.
pub const MAX_RECORDS_PER_REQUEST: usize = 10_000;

const LONGEST_NAME: usize = 249;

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

/// For a request that names this many partitions of each of its topics.
pub(crate) fn check_partition_count(counts: impl Iterator<Item = usize>) -> Result<(), Refusal> {
    if counts.map(|count| count.max(1)).sum::<usize>() > MAX_RECORDS_PER_REQUEST {
        let message = format!("One request may name at most {MAX_RECORDS_PER_REQUEST} partitions.");
        return Err(Refusal::new(ErrorCode::POLICY_VIOLATION, message));
    }
    Ok(())
}

/// For a change that would leave the cluster with `total` partitions.
fn check_cluster_size(total: usize, config: &NodeConfig) -> Result<(), Refusal> {
    let limit = config.topics.max_partitions;
    if total > limit {
        let message =
            format!("The cluster would have {total} partitions, over klamm.max.partitions={limit}.");
        return Err(Refusal::new(ErrorCode::POLICY_VIOLATION, message));
    }
    Ok(())
}

pub(crate) fn find_partition<'a>(
    image: &'a Image,
    name: &str,
    index: i32,
) -> Result<(&'a Topic, &'a Partition), Refusal> {
    let unknown = |message| Refusal::new(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, message);
    let shown = &name[..name.floor_char_boundary(LONGEST_NAME)];
    let topic = image.topic(name).ok_or_else(|| unknown(format!("There is no topic {shown:?}.")))?;
    let partition = topic.partition(index);
    Ok((topic, partition.ok_or_else(|| unknown(format!("Topic {name} has no partition {index}.")))?))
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
