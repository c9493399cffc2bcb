//! DeleteGroups.

use std::collections::BTreeSet;
use std::sync::Arc;

use klamm_protocol::ErrorCode;
use klamm_protocol::messages::{DeletableGroupResult, DeleteGroupsRequest, DeleteGroupsResponse};

use super::describe_groups::take_denied;
use super::rights::{Operation, Resource};
use super::{Broker, Call};
use crate::coordinator::Intent;

pub(super) async fn handle(
    broker: Arc<Broker>,
    call: Call,
    request: DeleteGroupsRequest,
) -> DeleteGroupsResponse {
    let mut seen = BTreeSet::new();
    let mut ids = Vec::from_iter(request.groups_names.iter().filter(|id| seen.insert(*id)).cloned());
    let denied = take_denied(&mut ids, |id| call.rights.need(Operation::Delete, Resource::Group(id)));
    let ids: Arc<[String]> = ids.into();
    let deleted = broker.groups.decide_each(
        &ids,
        Intent::Write,
        |id| id,
        |machine, step, id| machine.turn(step, |rules, turn| rules.delete(id, turn)),
    );
    let results = ids.iter().zip(deleted.await).map(|(id, deleted)| DeletableGroupResult {
        group_id: id.clone(),
        error_code: deleted.err().unwrap_or(ErrorCode::NONE),
    });
    let denied =
        denied.into_iter().map(|(group_id, error_code)| DeletableGroupResult { group_id, error_code });
    DeleteGroupsResponse { results: results.chain(denied).collect(), ..Default::default() }
}
