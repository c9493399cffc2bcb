//! DeleteGroups.

use std::collections::BTreeSet;
use std::sync::Arc;

use klamm_protocol::ErrorCode;
use klamm_protocol::messages::{DeletableGroupResult, DeleteGroupsRequest, DeleteGroupsResponse};

use super::{Broker, Call};
use crate::coordinator::Intent;

pub(super) async fn handle(
    broker: Arc<Broker>,
    _: Call,
    request: DeleteGroupsRequest,
) -> DeleteGroupsResponse {
    let mut seen = BTreeSet::new();
    let ids: Arc<[String]> = request.groups_names.iter().filter(|id| seen.insert(*id)).cloned().collect();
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
    DeleteGroupsResponse { results: results.collect(), ..Default::default() }
}
