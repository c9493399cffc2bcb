//! ListGroups: the groups that this broker coordinates.

use std::sync::Arc;

use futures_util::future::join_all;
use klamm_protocol::ErrorCode;
use klamm_protocol::messages::{ListGroupsRequest, ListGroupsResponse};

use super::rights::{Operation, Resource};
use super::{Broker, Call};

pub(super) async fn handle(
    broker: Arc<Broker>,
    call: Call,
    request: ListGroupsRequest,
) -> ListGroupsResponse {
    let request = Arc::new(request);
    let mut visits = Vec::new();
    for shard in broker.groups.shards() {
        let request = Arc::clone(&request);
        visits.push(shard.look(move |rules| rules.list(&request)));
    }
    let mut response = ListGroupsResponse::default();
    for listed in join_all(visits).await {
        match listed {
            Ok(groups) => response.groups.extend(groups),
            // Those groups are another broker's to list by now.
            Err(ErrorCode::NOT_COORDINATOR) => {}
            Err(error_code) => return ListGroupsResponse { error_code, ..Default::default() },
        }
    }
    if !call.rights.has(Operation::Describe, Resource::Cluster) {
        response
            .groups
            .retain(|group| call.rights.has(Operation::Describe, Resource::Group(&group.group_id)));
    }
    response
}
