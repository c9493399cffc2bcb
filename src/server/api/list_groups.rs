//! ListGroups: the groups that this broker coordinates.

use std::sync::Arc;

use klamm_protocol::messages::{ListGroupsRequest, ListGroupsResponse};

use super::rights::{Operation, Resource};
use super::{Broker, Call};

pub(super) async fn handle(
    broker: Arc<Broker>,
    call: Call,
    request: ListGroupsRequest,
) -> ListGroupsResponse {
    let request = Arc::new(request);
    let listed = broker.groups.gather(|shard| {
        let request = Arc::clone(&request);
        shard.look(move |rules| rules.list(&request))
    });
    let mut groups = match listed.await {
        Ok(groups) => groups,
        Err(error_code) => return ListGroupsResponse { error_code, ..Default::default() },
    };
    if !call.rights.has(Operation::Describe, Resource::Cluster) {
        groups.retain(|group| call.rights.has(Operation::Describe, Resource::Group(&group.group_id)));
    }
    ListGroupsResponse { groups, ..Default::default() }
}
