//! DescribeCluster (KIP-700): a broker lists the brokers, and a controller the controllers (KIP-919).

use std::sync::Arc;

use klamm_metadata::Endpoint;
use klamm_protocol::messages::{DescribeClusterBroker, DescribeClusterRequest, DescribeClusterResponse};
use klamm_protocol::{ErrorCode, NodeId};

use super::rights::Resource;
use super::topology::Topology;
use super::{Call, ControllerApis};
use crate::broker::Broker;

const BROKERS: i8 = 1;
const CONTROLLERS: i8 = 2;

pub(super) async fn on_broker(
    broker: Arc<Broker>,
    call: Call,
    request: DescribeClusterRequest,
) -> DescribeClusterResponse {
    if request.endpoint_type != BROKERS {
        return wrong_endpoint(&request, call.version);
    }
    let view = broker.view();
    let topology = Topology { image: &view.image, listener: &call.peer.listener };
    let listed = topology.brokers().filter(|(broker, _)| request.include_fenced_brokers || !broker.fenced);
    let nodes = listed.map(|(broker, endpoint)| DescribeClusterBroker {
        rack: broker.rack.clone(),
        is_fenced: broker.fenced,
        ..node_at(broker.id, endpoint)
    });
    described(&call, &request, broker.storage.cluster_id(), topology.controller(), nodes.collect())
}

pub(super) async fn on_controller(
    node: Arc<ControllerApis>,
    call: Call,
    request: DescribeClusterRequest,
) -> DescribeClusterResponse {
    if request.endpoint_type != CONTROLLERS {
        return wrong_endpoint(&request, call.version);
    }
    let nodes: Vec<_> = (node.images.get().controllers())
        .filter_map(|controller| Some(node_at(controller.id, controller.endpoint(&call.peer.listener)?)))
        .collect();
    let active = node.controller.leader().filter(|&leader| nodes.iter().any(|node| node.broker_id == leader));
    described(&call, &request, &node.cluster_id, active.unwrap_or(NodeId::NONE), nodes)
}

fn node_at(broker_id: NodeId, endpoint: &Endpoint) -> DescribeClusterBroker {
    DescribeClusterBroker {
        broker_id,
        host: endpoint.host.clone(),
        port: endpoint.port.into(),
        ..Default::default()
    }
}

fn described(
    call: &Call,
    request: &DescribeClusterRequest,
    cluster_id: &str,
    controller_id: NodeId,
    brokers: Vec<DescribeClusterBroker>,
) -> DescribeClusterResponse {
    let asked = request.include_cluster_authorized_operations;
    DescribeClusterResponse {
        endpoint_type: request.endpoint_type,
        cluster_id: cluster_id.to_owned(),
        controller_id,
        brokers,
        cluster_authorized_operations: call.rights.operations(asked, Resource::Cluster),
        ..Default::default()
    }
}

fn wrong_endpoint(request: &DescribeClusterRequest, version: i16) -> DescribeClusterResponse {
    let (code, message) = match request.endpoint_type {
        BROKERS => {
            (ErrorCode::MISMATCHED_ENDPOINT_TYPE, "This is a controller's listener: connect to a broker.")
        }
        CONTROLLERS => {
            (ErrorCode::MISMATCHED_ENDPOINT_TYPE, "This is a broker's listener: connect to a controller.")
        }
        _ => (
            ErrorCode::UNSUPPORTED_ENDPOINT_TYPE,
            "The endpoint type must be 1 for brokers or 2 for controllers.",
        ),
    };
    // Clients of version 0 know neither code.
    let error_code = if version == 0 { ErrorCode::INVALID_REQUEST } else { code };
    DescribeClusterResponse { error_code, error_message: Some(message.to_owned()), ..Default::default() }
}
