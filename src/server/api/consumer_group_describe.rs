//! ConsumerGroupDescribe (KIP-848). For a classic group it fails, and tools then ask with DescribeGroups.

use std::sync::Arc;

use klamm_group::check_group_id;
use klamm_protocol::messages::{
    ConsumerGroupDescribeRequest, ConsumerGroupDescribeResponse, DescribedConsumerGroup,
};
use klamm_protocol::{ErrorCode, Refusal};

use super::consumer_group_heartbeat::check_enabled;
use super::describe_groups::limit_repeats;
use super::{Broker, Call, operations};
use crate::coordinator::Intent;

pub(super) async fn handle(
    broker: Arc<Broker>,
    _: Call,
    mut request: ConsumerGroupDescribeRequest,
) -> ConsumerGroupDescribeResponse {
    limit_repeats(&mut request.group_ids, |id| id);
    let ids: Arc<[String]> = request.group_ids.into();
    if let Err(Refusal { code, message }) = check_enabled(&broker.view()) {
        let groups = ids.iter().map(|id| refuse(id, code, Some(message.clone()))).collect();
        return ConsumerGroupDescribeResponse { groups, ..Default::default() };
    }
    let described = broker.groups.decide_each(
        &ids,
        Intent::Read,
        |id| id,
        |machine, step, id| {
            Ok(machine.turn(step, |rules, turn| rules.describe_consumer_group(id, turn.topics)))
        },
    );
    let authorized_operations =
        operations::if_asked(request.include_authorized_operations, operations::ON_GROUP);
    let groups =
        ids.iter().zip(described.await).map(|(id, described)| match check_group_id(id).and(described) {
            Ok(Ok(group)) => DescribedConsumerGroup { authorized_operations, ..group },
            Ok(Err(Refusal { code, message })) => refuse(id, code, Some(message)),
            Err(code) => refuse(id, code, None),
        });
    ConsumerGroupDescribeResponse { groups: groups.collect(), ..Default::default() }
}

fn refuse(id: &str, error_code: ErrorCode, error_message: Option<String>) -> DescribedConsumerGroup {
    DescribedConsumerGroup { group_id: id.to_owned(), error_code, error_message, ..Default::default() }
}
