//! DescribeGroups.

use std::collections::BTreeSet;
use std::sync::Arc;

use klamm_protocol::ErrorCode;
use klamm_protocol::messages::{DescribeGroupsDescribedGroup, DescribeGroupsRequest, DescribeGroupsResponse};

use super::{Broker, Call, operations};
use crate::coordinator::Intent;

/// How often one request may name a group again and get another answer for it.
const MAX_REPEATS: usize = 8;

pub(super) async fn handle(
    broker: Arc<Broker>,
    call: Call,
    mut request: DescribeGroupsRequest,
) -> DescribeGroupsResponse {
    limit_repeats(&mut request.groups, |id| id);
    let (ids, version): (Arc<[String]>, _) = (request.groups.into(), call.version);
    let described = broker.groups.decide_each(
        &ids,
        Intent::Read,
        |id| id,
        move |machine, step, id| Ok(machine.turn(step, |rules, _| rules.describe(id, version))),
    );
    let groups = ids.iter().zip(described.await).map(|(id, described)| {
        let refuse = |error_code| DescribeGroupsDescribedGroup {
            group_id: id.clone(),
            error_code,
            ..Default::default()
        };
        let mut group = described.unwrap_or_else(refuse);
        let asked = request.include_authorized_operations && group.error_code == ErrorCode::NONE;
        group.authorized_operations = operations::if_asked(asked, operations::ON_GROUP);
        group
    });
    DescribeGroupsResponse { groups: groups.collect(), ..Default::default() }
}

/// Kafka answers for a group as often as it is named. Past a few times that would only multiply the reply.
pub(super) fn limit_repeats<T>(groups: &mut Vec<T>, id: impl Fn(&T) -> &String) {
    let (mut seen, mut repeats) = (BTreeSet::new(), 0);
    groups.retain(|group| {
        seen.insert(id(group).clone()) || {
            repeats += 1;
            repeats <= MAX_REPEATS
        }
    });
}
