//! ConsumerGroupDescribe (KIP-848). For a classic group it fails, and tools then ask with DescribeGroups.

use std::sync::Arc;

use klamm_group::check_group_id;
use klamm_protocol::messages::{
    ConsumerGroupDescribeRequest, ConsumerGroupDescribeResponse, DescribedConsumerGroup,
};
use klamm_protocol::{ErrorCode, Refusal};

use super::consumer_group_heartbeat::check_enabled;
use super::describe_groups::{limit_repeats, take_denied};
use super::rights::{Operation, Resource};
use super::{Broker, Call};
use crate::coordinator::Intent;

pub(super) async fn handle(
    broker: Arc<Broker>,
    call: Call,
    mut request: ConsumerGroupDescribeRequest,
) -> ConsumerGroupDescribeResponse {
    limit_repeats(&mut request.group_ids, |id| id);
    if let Err(Refusal { code, message }) = check_enabled(&broker.view()) {
        let groups = request.group_ids.iter().map(|id| refuse(id, code, Some(message.clone()))).collect();
        return ConsumerGroupDescribeResponse { groups, ..Default::default() };
    }
    let denied =
        take_denied(&mut request.group_ids, |id| call.rights.need(Operation::Describe, Resource::Group(id)));
    let ids: Arc<[String]> = request.group_ids.into();
    let described = broker.groups.decide_each(
        &ids,
        Intent::Read,
        |id| id,
        |machine, step, id| {
            Ok(machine.turn(step, |rules, turn| rules.describe_consumer_group(id, turn.topics)))
        },
    );
    let hides_a_topic = |group: &DescribedConsumerGroup| {
        let assignments =
            group.members.iter().flat_map(|member| [&member.assignment, &member.target_assignment]);
        let mut topics = assignments.flat_map(|assignment| &assignment.topic_partitions);
        topics.any(|topic| call.rights.need(Operation::Describe, Resource::Topic(&topic.topic_name)).is_err())
    };
    let is_asked = request.include_authorized_operations;
    let groups =
        ids.iter().zip(described.await).map(|(id, described)| match check_group_id(id).and(described) {
            Ok(Ok(group)) if hides_a_topic(&group) => {
                let message = "The group is assigned topics that this client may not describe.";
                refuse(id, ErrorCode::TOPIC_AUTHORIZATION_FAILED, Some(message.to_owned()))
            }
            Ok(Ok(group)) => DescribedConsumerGroup {
                authorized_operations: call.rights.operations(is_asked, Resource::Group(id)),
                ..group
            },
            Ok(Err(Refusal { code, message })) => refuse(id, code, Some(message)),
            Err(code) => refuse(id, code, None),
        });
    ConsumerGroupDescribeResponse {
        groups: denied.iter().map(|(id, code)| refuse(id, *code, None)).chain(groups).collect(),
        ..Default::default()
    }
}

fn refuse(id: &str, error_code: ErrorCode, error_message: Option<String>) -> DescribedConsumerGroup {
    DescribedConsumerGroup { group_id: id.to_owned(), error_code, error_message, ..Default::default() }
}
