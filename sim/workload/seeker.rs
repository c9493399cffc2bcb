//! A client that looks offsets up: either end, by time, and by leader epoch.

use klamm_protocol::messages::{
    ListOffsetsPartition, ListOffsetsRequest, ListOffsetsTopic, OffsetForLeaderEpochRequest,
    OffsetForLeaderPartition, OffsetForLeaderTopic,
};
use klamm_protocol::{ErrorCode, LeaderEpoch, NodeId, Offset};

use super::{NOT_HERE, Role};
use crate::client::{Attempt, Client, Setback};
use crate::ghost::{LogId, Violation};
use crate::trace;

const LATEST: i64 = -1;
const EARLIEST: i64 = -2;
const MAX_TIMESTAMP: i64 = -3;
const FIRST_VERSION_WITH_MAX_TIMESTAMP: i16 = 7;

pub struct Seeker;

impl Role for Seeker {
    async fn round(&mut self, client: &mut Client) -> Attempt {
        // These APIs go by name, so they keep to the topics that have only one life.
        let kept: Vec<_> = client.simulation.ghost().topics.kept().cloned().collect();
        let log = client.connect_to_leader(|name| kept.iter().any(|topic| *name.topic == **topic)).await?;
        for _ in 0..client.rng.range(1..=20) {
            look_up(client, &log).await?;
            trace::count_work("offsets looked up", 1);
            client.pause(150).await;
        }
        Ok(())
    }
}

async fn look_up(client: &mut Client, log: &LogId) -> Attempt {
    let simulation = client.simulation.clone();
    let promise = simulation.ghost().promise(log);
    let any_offset = Offset(client.rng.range(0..=promise.committed.end.0));
    let any_batch = simulation.ghost().log(log).entry_at(any_offset).map(|entry| *entry.header());
    let verdict = match (client.rng.range(0..=6), any_batch) {
        (0, _) => {
            let start = log_start(client, log).await?;
            simulation.ghost().start_shown(&promise, start)
        }
        (1, _) if client.version::<ListOffsetsRequest>() >= FIRST_VERSION_WITH_MAX_TIMESTAMP => {
            let found = list_offset(client, log, MAX_TIMESTAMP).await?;
            found.map_or(Ok(()), |found| simulation.ghost().latest_time_found(&promise, found))
        }
        (2, Some(batch)) => {
            let end = end_of_epoch(client, log, batch.leader_epoch).await?;
            simulation.ghost().epoch_end_found(&promise, batch.leader_epoch, end)
        }
        (3..=5, Some(batch)) => {
            let wanted = batch.max_timestamp + client.rng.pick(&[0, 0, 1, -1, 2_000]);
            let found = list_offset(client, log, wanted).await?;
            simulation.ghost().time_found(&promise, wanted, found)
        }
        _ => {
            let end = list_offset(client, log, LATEST).await?.map_or(Offset::NONE, |(end, _)| end);
            simulation.ghost().end_shown(&promise, end)
        }
    };
    Ok(verdict?)
}

pub async fn log_start(client: &mut Client, log: &LogId) -> Attempt<Offset> {
    let found = list_offset(client, log, EARLIEST).await?;
    Ok(found.ok_or_else(|| Violation::new("D4", format!("{log} has no start")))?.0)
}

async fn list_offset(client: &mut Client, log: &LogId, timestamp: i64) -> Attempt<Option<(Offset, i64)>> {
    let partitions = vec![ListOffsetsPartition {
        partition_index: log.partition.partition,
        timestamp,
        ..Default::default()
    }];
    let topics = vec![ListOffsetsTopic { name: log.partition.topic.to_string(), partitions }];
    let (response, _) =
        client.call(&ListOffsetsRequest { replica_id: NodeId::NONE, topics, ..Default::default() }).await?;
    let answer = &response.topics[0].partitions[0];
    if answer.error_code.is_error() {
        client.expect::<ListOffsetsRequest>(
            answer.error_code,
            &[&NOT_HERE[..], &[ErrorCode::OFFSET_NOT_AVAILABLE]].concat(),
        )?;
        return Err(Setback::Retry);
    }
    Ok(answer.offset.known().map(|offset| (offset, answer.timestamp)))
}

async fn end_of_epoch(client: &mut Client, log: &LogId, leader_epoch: LeaderEpoch) -> Attempt<Offset> {
    let partitions = vec![OffsetForLeaderPartition {
        partition: log.partition.partition,
        leader_epoch,
        ..Default::default()
    }];
    let topics = vec![OffsetForLeaderTopic { topic: log.partition.topic.to_string(), partitions }];
    let (response, _) =
        client.call(&OffsetForLeaderEpochRequest { replica_id: NodeId::NONE, topics }).await?;
    let answer = &response.topics[0].partitions[0];
    client.expect::<OffsetForLeaderEpochRequest>(answer.error_code, &NOT_HERE)?;
    if answer.error_code.is_error() { Err(Setback::Retry) } else { Ok(answer.end_offset) }
}
