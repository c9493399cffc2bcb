//! An operator of a group of subscribers. It describes the group and reads its offsets. It also deletes both,
//! removes static members, and commits offsets that soon expire, here and in a spare group that is mostly empty.

use klamm_protocol::ErrorCode;
use klamm_protocol::messages::*;

use super::{SHARED_INSTANCE_ID, decided, doubt, offsets};
use crate::client::{Attempt, Client};
use crate::ghost::{Doubt, LONG_AGO_MS};
use crate::trace;
use crate::workload::Role;
use crate::workload::member::{committed_logs, connect_to_coordinator, coordinator_promise, fetch_offsets};

const WITH_TIMESTAMPS: i16 = 1;
const WITH_RETENTION: i16 = 4;
const FIRST_LEAVE_BY_INSTANCE: i16 = 3;
const UNDELETABLE: [ErrorCode; 2] = [ErrorCode::NON_EMPTY_GROUP, ErrorCode::GROUP_ID_NOT_FOUND];

pub struct Steward {
    pub group: String,
    pub spare: String,
}

impl Steward {
    pub fn new(group: &str) -> Self {
        Self { group: group.to_owned(), spare: format!("{group}.spare") }
    }
}

impl Role for Steward {
    async fn round(&mut self, client: &mut Client) -> Attempt {
        let is_spare = client.rng.one_in(2);
        let group = if is_spare { &self.spare } else { &self.group };
        inspect_group(client, group).await?;
        for _ in 0..3 {
            client.pause(400).await;
            if !client.misbehaves(2) {
                continue;
            }
            match client.rng.range(0..=6) {
                0 => delete_group(client, group).await?,
                1 => delete_offset(client, group).await?,
                2 | 3 if is_spare => visit(client, group).await?,
                2 => remove_static_member(client, group).await?,
                _ => commit(client, group).await?,
            }
        }
        Ok(())
    }
}

/// G3 and G4: the coordinator shows the group and its offsets as its log has them.
pub async fn inspect_group(client: &mut Client, group: &str) -> Attempt {
    connect_to_coordinator(client, group).await?;
    let promise = coordinator_promise(client, group);
    let request = ConsumerGroupDescribeRequest { group_ids: vec![group.into()], ..Default::default() };
    let described = &client.call(&request).await?.0.groups[0];
    decided::<ConsumerGroupDescribeRequest>(client, described.error_code, &[ErrorCode::GROUP_ID_NOT_FOUND])?;
    let described = described.error_code.is_ok().then_some(described);
    client.simulation.ghost().group_described(group, promise.as_ref(), described)?;

    let promise = coordinator_promise(client, group);
    let (offsets, _) = fetch_offsets(client, group).await?;
    let simulation = &client.simulation;
    Ok(simulation.ghost().offsets_shown(
        group,
        promise.as_ref(),
        &simulation.plan.topics[0].name,
        &offsets,
    )?)
}

async fn commit(client: &mut Client, group: &str) -> Attempt {
    let (mut request, offset) = offsets::request(client, group, "", -1);
    if client.rng.one_in(2) {
        client.use_version::<OffsetCommitRequest>(WITH_TIMESTAMPS);
        request.topics[0].partitions[0].commit_timestamp = LONG_AGO_MS;
    } else {
        client.use_version::<OffsetCommitRequest>(WITH_RETENTION);
        request.retention_time_ms = client.rng.pick(&[-1, 500, 3_000]);
    }
    offsets::send(client, &request, offset).await
}

async fn delete_group(client: &mut Client, group: &str) -> Attempt {
    let sent = doubt(client, group, Doubt::Deletion);
    let code =
        client.call(&DeleteGroupsRequest { groups_names: vec![group.into()] }).await?.0.results[0].error_code;
    decided::<DeleteGroupsRequest>(client, code, &UNDELETABLE)?;
    trace::count_work("groups deleted", code.is_ok().into());
    client.simulation.ghost().subscriptions.resolve(group, sent);
    Ok(())
}

async fn delete_offset(client: &mut Client, group: &str) -> Attempt {
    let logs = committed_logs(client);
    let partition = client.rng.pick(&logs).partition;
    let partitions = vec![OffsetDeleteRequestPartition { partition_index: partition.partition }];
    let topics = vec![OffsetDeleteRequestTopic { name: partition.topic.to_string(), partitions }];
    let sent = doubt(client, group, Doubt::Deletion);
    let code = client.call(&OffsetDeleteRequest { group_id: group.into(), topics }).await?.0.error_code;
    decided::<OffsetDeleteRequest>(client, code, &UNDELETABLE)?;
    client.simulation.ghost().subscriptions.resolve(group, sent);
    Ok(())
}

async fn remove_static_member(client: &mut Client, group: &str) -> Attempt {
    client.keep_version_in::<LeaveGroupRequest>(FIRST_LEAVE_BY_INSTANCE..=i16::MAX);
    let members =
        vec![MemberIdentity { group_instance_id: Some(SHARED_INSTANCE_ID.into()), ..Default::default() }];
    let (response, _) =
        client.call(&LeaveGroupRequest { group_id: group.into(), members, ..Default::default() }).await?;
    decided::<LeaveGroupRequest>(client, response.error_code, &[])
}

/// Joins and leaves, which leaves an empty group of the consumer protocol behind.
async fn visit(client: &mut Client, group: &str) -> Attempt {
    let mut request = ConsumerGroupHeartbeatRequest {
        group_id: group.into(),
        member_id: client.name.clone(),
        rebalance_timeout_ms: 1_000,
        subscribed_topic_names: Some(vec![client.simulation.plan.topics[0].name.clone()]),
        topic_partitions: Some(Vec::new()),
        ..Default::default()
    };
    for member_epoch in [0, -1] {
        request.member_epoch = member_epoch;
        let code = client.call(&request).await?.0.error_code;
        decided::<ConsumerGroupHeartbeatRequest>(
            client,
            code,
            &[ErrorCode::UNKNOWN_MEMBER_ID, ErrorCode::GROUP_ID_NOT_FOUND],
        )?;
        client.pause(1_000).await;
    }
    Ok(())
}
