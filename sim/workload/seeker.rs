//! A client that looks offsets up: either end, by time, and by leader epoch.
//!
//! It also pesters each new leader for the latest offset, from before that knows of its election (KIP-207).

use std::time::Duration;

use klamm_protocol::messages::{
    ListOffsetsPartition, ListOffsetsRequest, ListOffsetsTopic, OffsetForLeaderEpochRequest,
    OffsetForLeaderPartition, OffsetForLeaderTopic,
};
use klamm_protocol::{ErrorCode, LeaderEpoch, NodeId, Offset};

use super::consumer::READ_COMMITTED;
use super::{NOT_HERE, Role};
use crate::client::{Attempt, Client, Setback};
use crate::ghost::{Entries, LogId, Violation};
use crate::plan::{Cue, Danger};
use crate::trace;

const LATEST: i64 = -1;
const EARLIEST: i64 = -2;
const MAX_TIMESTAMP: i64 = -3;
const FIRST_VERSION_WITH_MAX_TIMESTAMP: i16 = 7;
const FIRST_VERSION_WITH_ISOLATION: i16 = 2;
const PESTERINGS: usize = 12;

/// An offset and its timestamp.
type Found = Option<(Offset, i64)>;

pub struct Seeker;

impl Role for Seeker {
    async fn round(&mut self, client: &mut Client) -> Attempt {
        let simulation = client.simulation.clone();
        // These APIs go by name, so they keep to the topics that have only one life.
        let is_kept = |log: &LogId| simulation.ghost().topics.is_kept(&log.partition.topic);
        let log = client.connect_to_leader(|route| is_kept(&route.log)).await?;
        for _ in 0..client.rng.range(1..=20) {
            look_up(client, &log).await?;
            trace::count_work("offsets looked up", 1);
            let pause = Duration::from_millis(client.rng.range(0..=400));
            if let Some(winner) = simulation.cues.wait(Cue { danger: Danger::Elected, nth: 1 }, pause).await {
                client.hear_first();
                client.connect_to(winner).await?;
                return pester(client, client.partitions_here().into_iter().filter(is_kept).collect()).await;
            }
        }
        Ok(())
    }
}

async fn pester(client: &mut Client, logs: Vec<LogId>) -> Attempt {
    for log in logs.iter().cycle().take(PESTERINGS) {
        let promise = client.promise(log);
        if let Ok(found) = ask_for_offset(client, log, LATEST, 0).await? {
            client.simulation.ghost().end_shown(&promise, found.map_or(Offset::NONE, |(end, _)| end))?;
        }
        client.pause(2).await;
    }
    Ok(())
}

async fn look_up(client: &mut Client, log: &LogId) -> Attempt {
    let (simulation, promise) = (client.simulation.clone(), client.promise(log));
    let any_offset = Offset(client.rng.range(0..=promise.end.0));
    let any_batch = simulation.ghost().log(log).committed().at(any_offset).map(|entry| *entry.header());
    let verdict = match (client.rng.range(0..=7), any_batch) {
        (7, _) if client.version::<ListOffsetsRequest>() >= FIRST_VERSION_WITH_ISOLATION => {
            let found =
                ask_for_offset(client, log, LATEST, READ_COMMITTED).await?.map_err(|_| Setback::Retry)?;
            simulation.ghost().stable_shown(&promise, found.map_or(Offset::NONE, |(end, _)| end), promise.end)
        }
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

async fn list_offset(client: &mut Client, log: &LogId, timestamp: i64) -> Attempt<Found> {
    ask_for_offset(client, log, timestamp, 0).await?.map_err(|_| Setback::Retry)
}

async fn ask_for_offset(
    client: &mut Client,
    log: &LogId,
    timestamp: i64,
    isolation_level: i8,
) -> Attempt<Result<Found, ErrorCode>> {
    let partitions = vec![ListOffsetsPartition {
        partition_index: log.partition.partition,
        timestamp,
        ..Default::default()
    }];
    let topics = vec![ListOffsetsTopic { name: log.partition.topic.to_string(), partitions }];
    let request =
        ListOffsetsRequest { replica_id: NodeId::NONE, isolation_level, topics, ..Default::default() };
    let (response, _) = client.call(&request).await?;
    let answer = &response.topics[0].partitions[0];
    if answer.error_code.is_error() {
        client.expect::<ListOffsetsRequest>(
            answer.error_code,
            &[&NOT_HERE[..], &[ErrorCode::OFFSET_NOT_AVAILABLE]].concat(),
        )?;
        return Ok(Err(answer.error_code));
    }
    Ok(Ok(answer.offset.known().map(|offset| (offset, answer.timestamp))))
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
