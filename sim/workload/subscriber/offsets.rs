//! Commits to the first topic, by members and from outside.

use klamm_protocol::messages::{OffsetCommitRequest, OffsetCommitRequestPartition, OffsetCommitRequestTopic};
use klamm_protocol::{ErrorCode, Offset};

use super::{Life, Protocol, decided};
use crate::client::{Attempt, Client};
use crate::ghost::{Commit, LogId};
use crate::trace;
use crate::workload::NO_SUCH_PARTITION;
use crate::workload::member::{committed_logs, coordinator_promise};

const FIRST_WITH_MEMBER_EPOCHS: i16 = 9;
const REFUSALS: [ErrorCode; 6] = [
    ErrorCode::STALE_MEMBER_EPOCH,
    ErrorCode::ILLEGAL_GENERATION,
    ErrorCode::UNKNOWN_MEMBER_ID,
    ErrorCode::FENCED_INSTANCE_ID,
    ErrorCode::REBALANCE_IN_PROGRESS,
    ErrorCode::GROUP_ID_NOT_FOUND,
];

/// For any partition: whose it is, is for the coordinator to know.
pub(super) fn request(
    client: &mut Client,
    group: &str,
    member_id: &str,
    epoch: i32,
) -> (OffsetCommitRequest, Offset) {
    let logs = committed_logs(client);
    let LogId { partition, topic_id } = client.rng.pick(&logs);
    let (name, partition_index) = (partition.topic.to_string(), partition.partition);
    let commit = Commit {
        member_id: member_id.into(),
        epoch,
        topic: name.clone(),
        partition: (topic_id, partition_index),
    };
    let committed_offset = client.simulation.ghost().subscriptions.commit(group, commit);
    let partitions =
        vec![OffsetCommitRequestPartition { partition_index, committed_offset, ..Default::default() }];
    let request = OffsetCommitRequest {
        group_id: group.into(),
        generation_id_or_member_epoch: epoch,
        member_id: member_id.into(),
        topics: vec![OffsetCommitRequestTopic { name, topic_id, partitions }],
        ..Default::default()
    };
    (request, committed_offset)
}

pub(super) fn request_as(client: &mut Client, life: &Life) -> (OffsetCommitRequest, Offset) {
    if matches!(life.protocol, Protocol::Consumer(_)) {
        client.keep_version_in::<OffsetCommitRequest>(FIRST_WITH_MEMBER_EPOCHS..=i16::MAX);
    }
    let epoch = if life.earlier_epoch > 0 && client.misbehaves(3) { life.earlier_epoch } else { life.epoch };
    let (request, offset) = request(client, &life.group, &life.member_id, epoch);
    (OffsetCommitRequest { group_instance_id: life.instance_id.clone(), ..request }, offset)
}

pub(super) async fn commit_as(client: &mut Client, life: &Life) -> Attempt {
    let (request, offset) = request_as(client, life);
    send(client, &request, offset).await
}

pub(super) async fn send(client: &mut Client, request: &OffsetCommitRequest, offset: Offset) -> Attempt {
    let promise = coordinator_promise(client, &request.group_id);
    let code = client.call(request).await?.0.topics[0].partitions[0].error_code;
    decided::<OffsetCommitRequest>(client, code, &[&REFUSALS[..], &NO_SUCH_PARTITION].concat())?;
    trace::count_work(if code.is_ok() { "offset commits acknowledged" } else { "offset commits refused" }, 1);
    Ok(client.simulation.ghost().commit_decided(&request.group_id, promise.as_ref(), offset, code.is_ok())?)
}
