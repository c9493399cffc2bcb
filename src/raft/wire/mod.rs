//! Between the quorum's own messages and Kafka's requests and responses.
//!
//! On the wire every request is about a list of partitions, which must be `__cluster_metadata-0` alone.

mod election;
mod replication;
mod voters;

use klamm_protocol::{DirectoryId, ErrorCode, LeaderEpoch, NodeId, codec};

use crate::{Body, Endpoint, ReplicaKey, Request, Response};

const TOPIC: &str = "__cluster_metadata";

/// A request that the quorum serves.
pub trait Inbound: codec::Request {
    fn cluster_id(&self) -> Option<&str>;

    fn read(self) -> Result<Request, ErrorCode>;

    /// The response to a request that the quorum never saw.
    fn refuse(error: ErrorCode) -> Self::Response;

    /// The leader's address is given for the `listener` on which the request came.
    fn respond(response: Response, listener: &str) -> Self::Response;
}

/// A request that the quorum sends.
pub trait Outbound: codec::Request {
    /// `None` if `request` is of another kind.
    fn write(request: &Request, cluster_id: &str) -> Option<Self>;

    /// `listener` is the one on which the request was sent.
    fn read_response(response: Self::Response, listener: &str) -> Response;
}

/// The one entry of a list that must have no more.
fn only<T>(items: Vec<T>) -> Result<T, ErrorCode> {
    <[T; 1]>::try_from(items).map(|[item]| item).map_err(|_| ErrorCode::INVALID_REQUEST)
}

fn key(id: NodeId, directory: DirectoryId) -> ReplicaKey {
    ReplicaKey { id, directory: directory.known() }
}

fn directory(key: ReplicaKey) -> DirectoryId {
    key.directory.unwrap_or(DirectoryId::ZERO)
}

/// The response of a peer that refused a whole request, or answered something else.
fn failed(error: ErrorCode) -> Response {
    Response::bare(if error.is_error() { error } else { ErrorCode::INVALID_REQUEST }, Body::Empty)
}

/// `nodes` are the ids, hosts and ports that came with a response.
fn heard(
    (error, epoch, leader): (ErrorCode, LeaderEpoch, NodeId),
    nodes: impl IntoIterator<Item = (NodeId, String, i32)>,
    listener: &str,
    body: Body,
) -> Response {
    let leader_endpoints = nodes
        .into_iter()
        .filter(|(id, host, _)| *id == leader && !host.is_empty())
        .filter_map(|(_, host, port)| {
            Some(Endpoint { listener: listener.to_owned(), host, port: port.try_into().ok()? })
        });
    let leader_endpoints = leader_endpoints.take(1).collect();
    Response { error, epoch, leader: Some(leader).filter(|id| id.0 >= 0), leader_endpoints, body }
}

impl Response {
    fn leader_id(&self) -> NodeId {
        self.leader.unwrap_or(NodeId::NONE)
    }

    /// The leader's id, host and port on `listener`.
    fn leader_on(&self, listener: &str) -> Option<(NodeId, String, u16)> {
        let endpoint = Endpoint::named(&self.leader_endpoints, listener)?;
        Some((self.leader?, endpoint.host.clone(), endpoint.port))
    }
}

/// Converts between [`Endpoint`] and any of the wire's structs of name, host and port.
macro_rules! endpoints {
    (from $listeners:expr) => {
        $listeners
            .into_iter()
            .map(|it| Endpoint { listener: it.name, host: it.host, port: it.port })
            .collect()
    };
    ($endpoints:expr => $listener:ident) => {
        ($endpoints.iter().cloned())
            .map(|it| $listener { name: it.listener, host: it.host, port: it.port })
            .collect()
    };
}
use endpoints;
