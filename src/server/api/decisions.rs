//! The APIs that the active controller answers with one decision.

use std::sync::Arc;

use klamm_controller::{Controller, Decision, Refuse, Turn};
use klamm_protocol::Refusal;
use klamm_protocol::messages::*;

use super::{Call, ControllerApis};

/// A request for the active controller.
pub(super) trait ForController: Refuse + Send + Sync + 'static {
    fn decide(&self, controller: &mut Controller, version: i16, turn: Turn) -> Decision<Self::Response>;
}

macro_rules! decided_by {
    ($($request:ty => $method:ident,)*) => {$(
        impl ForController for $request {
            fn decide(&self, controller: &mut Controller, _: i16, turn: Turn) -> Decision<Self::Response> {
                controller.$method(self, turn)
            }
        }
    )*};
}

decided_by! {
    AllocateProducerIdsRequest => allocate_producer_ids,
    AlterPartitionReassignmentsRequest => alter_reassignments,
    AlterPartitionRequest => alter_partition,
    AssignReplicasToDirsRequest => assign_replicas_to_dirs,
    BrokerHeartbeatRequest => heartbeat,
    ControllerRegistrationRequest => register_controller,
    CreatePartitionsRequest => create_partitions,
    CreateTopicsRequest => create_topics,
    ElectLeadersRequest => elect_leaders,
    ListPartitionReassignmentsRequest => list_reassignments,
    UnregisterBrokerRequest => unregister_broker,
    UpdateFeaturesRequest => update_features,
}

impl ForController for DeleteTopicsRequest {
    fn decide(&self, controller: &mut Controller, version: i16, turn: Turn) -> Decision<Self::Response> {
        controller.delete_topics(self, version, turn)
    }
}

pub(super) async fn handle<R: ForController>(
    node: Arc<ControllerApis>,
    call: Call,
    request: R,
) -> R::Response {
    let request = Arc::new(request);
    decide(&node, Arc::clone(&request), call.version).await.unwrap_or_else(|refusal| request.refuse(&refusal))
}

/// Gives the reply once the decision is committed. It fails if this node is not the active controller.
pub(super) async fn decide<R: ForController>(
    node: &ControllerApis,
    request: Arc<R>,
    version: i16,
) -> Result<R::Response, Refusal> {
    node.controller.decide(move |controller, turn| request.decide(controller, version, turn)).await
}
