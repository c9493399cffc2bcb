//! A founder who creates the topics that are missing, and an administrator who grows, trims and deletes them.

use klamm_protocol::messages::{
    CreatableTopic, CreatableTopicConfig, CreatePartitionsRequest, CreatePartitionsTopic,
    CreateTopicsRequest, DeleteRecordsPartition, DeleteRecordsRequest, DeleteRecordsTopic, DeleteTopicState,
    DeleteTopicsRequest,
};
use klamm_protocol::{ErrorCode, Offset};

use super::orders::order;
use super::{CONTROLLER_ERRORS, NOT_HERE, Role};
use crate::client::{Attempt, Client};
use crate::configs::{Deed, Resource, Wish};
use crate::ghost::{Fate, LogId};
use crate::plan::TopicSpec;
use crate::trace;

const MOST_PARTITIONS: i32 = 4;
const TIMEOUT_MS: i32 = 3_000;
const FIRST_DELETE_BY_ID: i16 = 6;

pub struct Founder;

impl Role for Founder {
    async fn round(&mut self, client: &mut Client) -> Attempt {
        let simulation = client.simulation.clone();
        client.refresh().await?;
        let is_missing =
            |topic: &&TopicSpec| !client.routes.iter().any(|it| *it.log.partition.topic == *topic.name);
        let missing: Vec<_> = simulation.plan.topics.iter().filter(is_missing).collect();
        for topic in &missing {
            create(client, topic).await?;
        }
        client.pause(if missing.is_empty() { 1_500 } else { 200 }).await;
        Ok(())
    }
}

pub struct Admin;

impl Role for Admin {
    async fn round(&mut self, client: &mut Client) -> Attempt {
        let simulation = client.simulation.clone();
        let topics = &simulation.plan.topics;
        client.pause(1_200).await;
        let topic = &topics[client.rng.range(0..=topics.len() - 1)];
        let log = client.connect_to_leader(|route| *route.log.partition.topic == *topic.name).await?;
        match topic.fate {
            Fate::Kept if client.rng.one_in(4) => grow(client, &log).await,
            // The first topic keeps all of its records, so that every check has something to hold on to.
            Fate::Kept if topic.name != topics[0].name && topic.deletes() => {
                delete_records(client, &log).await
            }
            Fate::DeletedById | Fate::DeletedByName if client.misbehaves(2) => {
                delete(client, &log, topic.fate).await
            }
            _ => Ok(()),
        }
    }
}

fn wish(topic: &str, deed: Deed) -> Option<Wish> {
    Some(Wish { resource: Resource::Topic(topic.to_owned()), deed })
}

fn possible(errors: &[ErrorCode]) -> Vec<ErrorCode> {
    [errors, &CONTROLLER_ERRORS].concat()
}

async fn create(client: &mut Client, spec: &TopicSpec) -> Attempt {
    let configs = spec
        .settings
        .iter()
        .map(|(name, value)| CreatableTopicConfig { name: name.clone(), value: Some(value.clone()) });
    let topic = CreatableTopic {
        name: spec.name.clone(),
        num_partitions: spec.partitions,
        replication_factor: spec.replicas,
        assignments: Vec::new(),
        configs: configs.collect(),
    };
    let request = CreateTopicsRequest { topics: vec![topic], timeout_ms: TIMEOUT_MS, validate_only: false };
    let deed =
        Deed::Create { partitions: spec.partitions, settings: spec.settings.iter().cloned().collect() };
    let (response, asked) =
        order(client, wish(&spec.name, deed), &request, |it| it.topics[0].error_code).await?;
    let result = &response.topics[0];
    // Too few brokers may be registered.
    let errors = possible(&[ErrorCode::TOPIC_ALREADY_EXISTS, ErrorCode::INVALID_REPLICATION_FACTOR]);
    client.expect::<CreateTopicsRequest>(result.error_code, &errors)?;
    if !result.error_code.is_error() {
        trace::count_work("topics created", 1);
        let mut ghost = client.simulation.ghost();
        let now = ghost.now();
        ghost.topics.made(&spec.name, result.topic_id.known(), spec.partitions, asked..now)?;
    }
    Ok(())
}

async fn grow(client: &mut Client, log: &LogId) -> Attempt {
    let (name, count) = (log.partition.topic.to_string(), client.rng.range(2..=MOST_PARTITIONS));
    let topics = vec![CreatePartitionsTopic { name: name.clone(), count, assignments: None }];
    let request = CreatePartitionsRequest { topics, timeout_ms: TIMEOUT_MS, validate_only: false };
    let (response, asked) =
        order(client, wish(&name, Deed::Grow(count)), &request, |it| it.results[0].error_code).await?;
    let code = response.results[0].error_code;
    let errors = possible(&[ErrorCode::INVALID_PARTITIONS, ErrorCode::INVALID_REPLICATION_FACTOR]);
    client.expect::<CreatePartitionsRequest>(code, &errors)?;
    if !code.is_error() {
        trace::count_work("topics grown", 1);
        let mut ghost = client.simulation.ghost();
        let now = ghost.now();
        ghost.topics.made(&name, Some(log.topic_id), count, asked..now)?;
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
    let wish = wish(&name, Deed::Delete((fate == Fate::DeletedById).then_some(log.topic_id)));
    let request =
        DeleteTopicsRequest { topics: vec![target], topic_names: vec![name], timeout_ms: TIMEOUT_MS };
    let code =
        order(client, wish, &request, |it| it.responses[0].error_code).await?.0.responses[0].error_code;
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
    let promise = client.promise(log);
    let (leader, id) = (client.node(), (log.topic_id, log.partition.partition));
    let asked_in = client.simulation.oversight.borrow_mut().epoch_led_by(leader, id);
    let Offset(end) = client.simulation.ghost().log(log).end();
    let any = client.rng.range(promise.start.0.min(end)..=end);
    let offset = Offset(client.rng.pick(&[any, any, end]));
    client.simulation.ghost().log(log).allow_deletion_below(offset);
    let partitions = vec![DeleteRecordsPartition { partition_index: log.partition.partition, offset }];
    let topics = vec![DeleteRecordsTopic { name: log.partition.topic.to_string(), partitions }];
    let result = &client.call(&DeleteRecordsRequest { topics, timeout_ms: TIMEOUT_MS }).await?.0.topics[0]
        .partitions[0];
    let mut errors = [&NOT_HERE[..], &[ErrorCode::REQUEST_TIMED_OUT]].concat();
    let readable = client.simulation.ghost().still_owed(&promise, promise.readable);
    let may_lag = offset > readable || !client.simulation.ghost().binds(&promise);
    errors.extend(may_lag.then_some(ErrorCode::OFFSET_OUT_OF_RANGE));
    client.expect::<DeleteRecordsRequest>(result.error_code, &errors)?;
    if !result.error_code.is_error() {
        trace::count_work("DeleteRecords acknowledged", 1);
        client.simulation.ghost().records_deleted(&promise, offset, result.low_watermark)?;
        client.simulation.oversight.borrow_mut().check_deletion_spread(leader, id, asked_in, offset)?;
    }
    Ok(())
}
