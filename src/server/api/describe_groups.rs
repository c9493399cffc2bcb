//! DescribeGroups.

use std::collections::BTreeSet;
use std::sync::Arc;

use klamm_protocol::ErrorCode;
use klamm_protocol::messages::{DescribeGroupsDescribedGroup, DescribeGroupsRequest, DescribeGroupsResponse};

use super::rights::{Operation, Resource};
use super::{Broker, Call};
use crate::coordinator::Intent;

/// How often one request may name a group again and get another answer for it.
const MAX_REPEATS: usize = 8;

pub(super) async fn handle(
    broker: Arc<Broker>,
    call: Call,
    mut request: DescribeGroupsRequest,
) -> DescribeGroupsResponse {
    limit_repeats(&mut request.groups, |id| id);
    let denied =
        take_denied(&mut request.groups, |id| call.rights.need(Operation::Describe, Resource::Group(id)));
    let refuse =
        |group_id, error_code| DescribeGroupsDescribedGroup { group_id, error_code, ..Default::default() };
    let (ids, version): (Arc<[String]>, _) = (request.groups.into(), call.version);
    let described = broker.groups.decide_each(
        &ids,
        Intent::Read,
        |id| id,
        move |machine, step, id| Ok(machine.turn(step, |rules, _| rules.describe(id, version))),
    );
    let groups = ids.iter().zip(described.await).map(|(id, described)| {
        let mut group = described.unwrap_or_else(|code| refuse(id.clone(), code));
        let asked = request.include_authorized_operations && group.error_code == ErrorCode::NONE;
        group.authorized_operations = call.rights.operations(asked, Resource::Group(id));
        group
    });
    let groups = denied.into_iter().map(|(id, code)| refuse(id, code)).chain(groups);
    DescribeGroupsResponse { groups: groups.collect(), ..Default::default() }
}

/// Takes out the items that `check` refuses, each with its error.
pub(super) fn take_denied<T>(
    items: &mut Vec<T>,
    check: impl Fn(&T) -> Result<(), ErrorCode>,
) -> Vec<(T, ErrorCode)> {
    let mut codes = Vec::new();
    let denied =
        Vec::from_iter(items.extract_if(.., |item| check(item).map_err(|code| codes.push(code)).is_err()));
    denied.into_iter().zip(codes).collect()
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
