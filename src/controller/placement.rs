//! Where the replicas of new partitions go, and the record that a new partition starts with.

use std::collections::BTreeSet;

use klamm_metadata::{Broker, Image};
use klamm_protocol::records::metadata::PartitionRecord;
use klamm_protocol::{DirectoryId, ErrorCode, LeaderEpoch, NodeId, Refusal, TopicId};
use rand::{Rng, RngExt};

/// Spreads `partitions` sets of `copies` replicas over the brokers, starting at a random one.
///
/// Leaders go round the active brokers in turn. The distance from a leader to its followers changes on each
/// lap, so that one broker's load passes to many when it fails. As in Kafka, a fenced broker is used only
/// when there are too few others, and never first: a topic can be made while a broker restarts.
pub(crate) fn place(
    image: &Image,
    partitions: usize,
    copies: usize,
    random: &mut impl Rng,
) -> Result<Vec<Vec<NodeId>>, Refusal> {
    let staying = image.brokers().filter(|broker| !broker.in_controlled_shutdown);
    let (active, fenced): (Vec<_>, Vec<_>) = staying.partition(|broker| broker.is_active());
    let (count, usable) = (active.len(), active.len() + fenced.len());
    if count == 0 || copies > usable {
        let reason = match count {
            0 => "no broker is unfenced".to_owned(),
            _ => format!("the cluster has only {usable} usable broker(s)"),
        };
        let message = format!("A replication factor of {copies} cannot be met: {reason}.");
        return Err(Refusal::new(ErrorCode::INVALID_REPLICATION_FACTOR, message));
    }
    let (start, shift) = (random.random_range(0..count), random.random_range(0..count));
    let replicas_of = |index: usize| {
        let distances = (0..count - 1).map(|rank| 1 + (shift + index / count + rank) % (count - 1));
        let preferred = [0].into_iter().chain(distances).map(|far| active[(start + index + far) % count]);
        let spare = (0..fenced.len()).map(|rank| fenced[(index + rank) % fenced.len()]);
        preferred.chain(spare).take(copies).map(|broker| broker.id).collect()
    };
    Ok((0..partitions).map(replicas_of).collect())
}

/// Checks replicas that a client chose for one partition. `copies` is how many the topic's others have.
pub(crate) fn check_chosen(image: &Image, replicas: &[NodeId], copies: usize) -> Result<(), Refusal> {
    let mut seen = BTreeSet::new();
    let problem = if replicas.is_empty() {
        "An assignment needs at least one replica.".to_owned()
    } else if let Some(id) = replicas.iter().find(|&&id| image.broker(id).is_none()) {
        format!("An assignment names broker {id}, which is not registered.")
    } else if let Some(id) = replicas.iter().find(|&&id| !seen.insert(id)) {
        format!("An assignment names broker {id} twice.")
    } else if replicas.len() != copies {
        format!("An assignment has {} replica(s), but other partitions have {copies}.", replicas.len())
    } else if !replicas.iter().any(|&id| image.broker(id).is_some_and(Broker::is_active)) {
        "Every broker of an assignment is fenced or shutting down.".to_owned()
    } else {
        return Ok(());
    };
    Err(Refusal::new(ErrorCode::INVALID_REPLICA_ASSIGNMENT, problem))
}

/// A new partition on `replicas`, which came from [`place`] or passed [`check_chosen`].
pub(crate) fn new_partition(
    image: &Image,
    topic_id: TopicId,
    index: i32,
    replicas: Vec<NodeId>,
) -> PartitionRecord {
    let brokers = || replicas.iter().map(|&id| image.broker(id).expect("a replica is registered"));
    let isr: Vec<_> = brokers().filter(|broker| broker.is_active()).map(|broker| broker.id).collect();
    PartitionRecord {
        partition_id: index,
        topic_id,
        leader: *isr.first().expect("a replica is active"),
        isr: isr.iter().map(|id| id.0).collect(),
        leader_epoch: LeaderEpoch(0),
        partition_epoch: 0,
        directories: brokers().map(first_directory).collect(),
        replicas,
        ..Default::default()
    }
}

/// A broker with several directories makes its own choice (KIP-858).
fn first_directory(broker: &Broker) -> DirectoryId {
    match broker.directories[..] {
        [] => DirectoryId::MIGRATING,
        [only] => only,
        _ => DirectoryId::UNASSIGNED,
    }
}
