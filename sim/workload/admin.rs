//! An administrator who creates, grows, trims, deletes and re-creates topics.

use klamm_protocol::messages::{
    CreatableTopic, CreatableTopicConfig, CreatePartitionsRequest, CreatePartitionsTopic,
    CreateTopicsRequest, DeleteRecordsPartition, DeleteRecordsRequest, DeleteRecordsTopic, DeleteTopicState,
    DeleteTopicsRequest,
};
use klamm_protocol::{ErrorCode, Offset};

use super::{NOT_HERE, Role};
use crate::client::{Attempt, Client};
use crate::ghost::{Fate, LogId};
use crate::scenario::TopicSpec;
use crate::trace;

const MOST_PARTITIONS: i32 = 5;
const TIMEOUT_MS: i32 = 3_000;
const FIRST_DELETE_BY_ID: i16 = 6;
/// A forwarded request can be given up on, and a controller can be stopping.
const CONTROLLER_ERRORS: [ErrorCode; 2] = [ErrorCode::REQUEST_TIMED_OUT, ErrorCode::NOT_CONTROLLER];

pub struct Admin;

impl Role for Admin {
    async fn round(&mut self, client: &mut Client) -> Attempt {
        let simulation = client.simulation.clone();
        let topics = &simulation.scenario.topics;
        client.refresh(true).await?;
        for topic in topics {
            if !client.leaders.iter().any(|(log, _)| *log.partition.topic == *topic.name) {
                create(client, topic).await?;
            }
        }
        client.pause(1_200).await;
        let topic = &topics[client.rng.range(0..=topics.len() - 1)];
        let log = client.connect_to_leader(|name| *name.topic == *topic.name).await?;
        match topic.rules.fate {
            Fate::Kept if client.rng.one_in(4) => grow(client, &log).await,
            // The first topic keeps all of its records, so that every check has something to hold on to.
            Fate::Kept if topic.name != topics[0].name => delete_records(client, &log).await,
            Fate::DeletedById | Fate::DeletedByName if client.misbehaves(2) => {
                delete(client, &log, topic.rules.fate).await
            }
            _ => Ok(()),
        }
    }
}

fn possible(errors: &[ErrorCode]) -> Vec<ErrorCode> {
    [errors, &CONTROLLER_ERRORS].concat()
}

async fn create(client: &mut Client, spec: &TopicSpec) -> Attempt {
    let configs = spec
        .settings
        .iter()
        .map(|(name, value)| CreatableTopicConfig { name: (*name).into(), value: Some(value.clone()) });
    let topic = CreatableTopic {
        name: spec.name.into(),
        num_partitions: spec.partitions,
        replication_factor: client.simulation.scenario.nodes.len() as i16,
        assignments: Vec::new(),
        configs: configs.collect(),
    };
    let request = CreateTopicsRequest { topics: vec![topic], timeout_ms: TIMEOUT_MS, validate_only: false };
    let result = &client.call(&request).await?.0.topics[0];
    // A broker that is stopping can be given no replicas.
    let errors = possible(&[ErrorCode::TOPIC_ALREADY_EXISTS, ErrorCode::INVALID_REPLICATION_FACTOR]);
    client.expect::<CreateTopicsRequest>(result.error_code, &errors)?;
    if !result.error_code.is_error() {
        trace::count_work("topics created", 1);
        let mut ghost = client.simulation.ghost();
        let now = ghost.now();
        ghost.topics.exists(spec.name, result.topic_id.known(), spec.partitions, now);
    }
    Ok(())
}

async fn grow(client: &mut Client, log: &LogId) -> Attempt {
    let (name, count) = (log.partition.topic.to_string(), client.rng.range(2..=MOST_PARTITIONS));
    let topics = vec![CreatePartitionsTopic { name: name.clone(), count, assignments: None }];
    let request = CreatePartitionsRequest { topics, timeout_ms: TIMEOUT_MS, validate_only: false };
    let code = client.call(&request).await?.0.results[0].error_code;
    let errors = possible(&[ErrorCode::INVALID_PARTITIONS, ErrorCode::INVALID_REPLICATION_FACTOR]);
    client.expect::<CreatePartitionsRequest>(code, &errors)?;
    if !code.is_error() {
        trace::count_work("topics grown", 1);
        let mut ghost = client.simulation.ghost();
        let now = ghost.now();
        ghost.topics.exists(&name, Some(log.topic_id), count, now);
    }
    Ok(())
}

async fn delete(client: &mut Client, log: &LogId, fate: Fate) -> Attempt {
    let name = log.partition.topic.to_string();
    let mut target = DeleteTopicState { name: Some(name.clone()), ..Default::default() };
    if fate == Fate::DeletedById {
        client.use_version::<DeleteTopicsRequest>(FIRST_DELETE_BY_ID);
        target = DeleteTopicState { name: None, topic_id: log.topic_id };
    }
    client.simulation.ghost().topics.deletion_asked(log.topic_id);
    let request =
        DeleteTopicsRequest { topics: vec![target], topic_names: vec![name], timeout_ms: TIMEOUT_MS };
    let code = client.call(&request).await?.0.responses[0].error_code;
    let errors = possible(&[ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, ErrorCode::UNKNOWN_TOPIC_ID]);
    client.expect::<DeleteTopicsRequest>(code, &errors)?;
    if !code.is_error() {
        trace::count_work("topics deleted", 1);
        let mut ghost = client.simulation.ghost();
        let now = ghost.now();
        ghost.topics.deletion_acknowledged(log.topic_id, now);
    }
    Ok(())
}

async fn delete_records(client: &mut Client, log: &LogId) -> Attempt {
    let promise = client.simulation.ghost().promise(log);
    let Offset(end) = promise.committed.end;
    let any = client.rng.range(promise.committed.start.0.min(end)..=end);
    let offset = Offset(client.rng.pick(&[any, any, end]));
    client.simulation.ghost().log(log).allow_deletion_below(offset);
    let partitions = vec![DeleteRecordsPartition { partition_index: log.partition.partition, offset }];
    let topics = vec![DeleteRecordsTopic { name: log.partition.topic.to_string(), partitions }];
    let result = &client.call(&DeleteRecordsRequest { topics, timeout_ms: TIMEOUT_MS }).await?.0.topics[0]
        .partitions[0];
    client.expect::<DeleteRecordsRequest>(result.error_code, &NOT_HERE)?;
    if !result.error_code.is_error() {
        trace::count_work("DeleteRecords acknowledged", 1);
        client.simulation.ghost().records_deleted(&promise, offset, result.low_watermark)?;
    }
    Ok(())
}
