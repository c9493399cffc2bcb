//! DescribeLogDirs and AlterReplicaLogDirs (KIP-113, KIP-827, KIP-1066). Clients know a directory by its absolute path.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use klamm_config::absolute;
use klamm_log::{LogDir, fits_a_future};
use klamm_metadata::check_topic_name;
use klamm_protocol::messages::{
    AlterReplicaLogDirPartitionResult, AlterReplicaLogDirTopicResult, AlterReplicaLogDirsRequest,
    AlterReplicaLogDirsResponse, DescribeLogDirsPartition, DescribeLogDirsRequest, DescribeLogDirsResponse,
    DescribeLogDirsResult, DescribeLogDirsTopic,
};
use klamm_protocol::{DirectoryId, ErrorCode, TopicPartition};

use super::rights::{Operation, Resource};
use super::{Broker, Call};

/// By directory and topic.
type Listing = BTreeMap<DirectoryId, BTreeMap<Arc<str>, Vec<DescribeLogDirsPartition>>>;

pub(super) async fn describe(
    broker: Arc<Broker>,
    _: Call,
    request: DescribeLogDirsRequest,
) -> DescribeLogDirsResponse {
    let mut listing = list(&broker, &request).await;
    let failed = |path: &Path| DescribeLogDirsResult {
        error_code: ErrorCode::KAFKA_STORAGE_ERROR,
        log_dir: absolute(path).display().to_string(),
        ..Default::default()
    };
    let mut results = Vec::new();
    for dir in broker.storage.log_dirs() {
        if dir.failure().is_some() {
            results.push(failed(dir.path()));
            continue;
        }
        let topics = listing.remove(&dir.id()).unwrap_or_default().into_iter();
        let topics =
            topics.map(|(name, partitions)| DescribeLogDirsTopic { name: name.to_string(), partitions });
        let space = dir.space();
        results.push(DescribeLogDirsResult {
            error_code: ErrorCode::NONE,
            topics: topics.collect(),
            total_bytes: space.map_or(-1, |space| signed(space.total)),
            usable_bytes: space.map_or(-1, |space| signed(space.available)),
            is_cordoned: dir.is_cordoned(),
            ..failed(dir.path())
        });
    }
    results.extend(broker.storage.unreadable_dirs().iter().map(|path| failed(path)));
    DescribeLogDirsResponse { results, ..Default::default() }
}

async fn list(broker: &Broker, request: &DescribeLogDirsRequest) -> Listing {
    let wanted = request.topics.as_ref().map(|topics| {
        BTreeSet::from_iter(
            topics.iter().flat_map(|it| it.partitions.iter().map(|&index| (&*it.topic, index))),
        )
    });
    let (view, mut listing) = (broker.view(), Listing::new());
    for (topic, index, partition) in view.replicas() {
        if wanted.as_ref().is_some_and(|wanted| !wanted.contains(&(&*topic.name, index))) {
            continue;
        }
        // In this order, a move that ends in between shows as done and is never missed.
        let (moving, usage) = (broker.moves.of((topic.id, index)), partition.usage().await);
        let mut add = |directory, bytes, offset_lag: i64, is_future_key| {
            let entry = DescribeLogDirsPartition {
                partition_index: index,
                partition_size: signed(bytes),
                offset_lag: offset_lag.max(0),
                is_future_key,
            };
            listing.entry(directory).or_default().entry(Arc::clone(&topic.name)).or_default().push(entry);
        };
        add(usage.directory, usage.bytes, usage.high_watermark - usage.end, false);
        if let Some(moving) = moving.filter(|it| it.target.id() != usage.directory) {
            let (bytes, reached) = moving.progress();
            add(moving.target.id(), bytes, usage.end - reached, true);
        }
    }
    listing
}

pub(super) async fn alter(
    broker: Arc<Broker>,
    call: Call,
    request: AlterReplicaLogDirsRequest,
) -> AlterReplicaLogDirsResponse {
    let permitted = call.rights.need(Operation::Alter, Resource::Cluster);
    // As in Kafka, the last mention of a partition counts.
    let mut wanted = BTreeMap::<_, BTreeMap<_, _>>::new();
    for dir in &request.dirs {
        let target = find_target(&broker, Path::new(&dir.path));
        for topic in &dir.topics {
            let partitions = topic.partitions.iter().map(|&index| (index, target.clone()));
            wanted.entry(topic.name.as_str()).or_default().extend(partitions);
        }
    }
    let mut results = Vec::new();
    for (topic, targets) in wanted {
        let (name, mut partitions) = (Arc::<str>::from(topic), Vec::new());
        for (partition_index, target) in targets {
            let outcome = match permitted {
                Ok(()) => {
                    start(&broker, TopicPartition::new(Arc::clone(&name), partition_index), target).await
                }
                denial => denial,
            };
            let error_code = outcome.err().unwrap_or(ErrorCode::NONE);
            partitions.push(AlterReplicaLogDirPartitionResult { partition_index, error_code });
        }
        results.push(AlterReplicaLogDirTopicResult { topic_name: topic.to_owned(), partitions });
    }
    AlterReplicaLogDirsResponse { results, ..Default::default() }
}

fn find_target(broker: &Broker, path: &Path) -> Result<LogDir, ErrorCode> {
    match broker.storage.log_dirs().find(|dir| absolute(dir.path()) == path) {
        Some(dir) if dir.failure().is_none() => Ok(dir),
        None if !broker.storage.unreadable_dirs().iter().any(|it| absolute(it) == path) => {
            Err(ErrorCode::LOG_DIR_NOT_FOUND)
        }
        Some(_) | None => Err(ErrorCode::KAFKA_STORAGE_ERROR),
    }
}

async fn start(
    broker: &Broker,
    name: TopicPartition,
    target: Result<LogDir, ErrorCode>,
) -> Result<(), ErrorCode> {
    if name.partition >= 0 && !fits_a_future(&name) {
        return Err(ErrorCode::INVALID_TOPIC_EXCEPTION);
    }
    let (view, target) = (broker.view(), target?);
    let is_there = broker.storage.directory_of(&name) == Some(target.id());
    if target.is_cordoned() && !is_there {
        return Err(ErrorCode::INVALID_REPLICA_ASSIGNMENT);
    }
    match view.partition(&name.topic, name.partition) {
        Ok(_) if target.is_full() && !is_there => Err(ErrorCode::KAFKA_STORAGE_ERROR),
        Ok(partition) => broker.moves.request(name, partition, target).await,
        Err(ErrorCode::KAFKA_STORAGE_ERROR) => Err(ErrorCode::KAFKA_STORAGE_ERROR),
        Err(code) if check_topic_name(&name.topic).is_err() || name.partition < 0 => Err(code),
        Err(code) => {
            broker.moves.wish(name, target.id());
            let is_unknown = code == ErrorCode::UNKNOWN_TOPIC_OR_PARTITION;
            Err(if is_unknown { code } else { ErrorCode::REPLICA_NOT_AVAILABLE })
        }
    }
}

fn signed(bytes: u64) -> i64 {
    i64::try_from(bytes).unwrap_or(i64::MAX)
}
