//! How a node reaches the active controller: real requests to the controller listener of the quorum's leader.
//!
//! If the leader is this very node, the channel dials the address that its listener is bound to. The
//! advertised one is for other nodes, and may be stale or mean nothing from here. An attempt is given up the
//! moment that the quorum names another leader. The connections belong to the control thread, whichever
//! thread calls.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use klamm_clock::Instant;
use klamm_config::{Address, NodeConfig};
use klamm_hooks::probe;
use klamm_metadata::METADATA_TOPIC;
use klamm_net::{Client, ClientError};
use klamm_protocol::codec::Request;
use klamm_protocol::messages::{
    AllocateProducerIdsRequest, AlterPartitionRequest, AssignReplicasToDirsRequest, BrokerHeartbeatRequest,
    BrokerRegistrationRequest, ControllerRegistrationRequest, CreateTopicsRequest, DescribeQuorumRequest,
    DescribeQuorumRequestPartitionData, DescribeQuorumRequestTopicData, DescribeQuorumResponsePartitionData,
    EnvelopeRequest, IncrementalAlterConfigsRequest,
};
use klamm_protocol::{ErrorCode, NodeId, Refusal};
use klamm_runtime::sync::{Mutex, Semaphore, Watch};
use klamm_runtime::task::Executor;
use klamm_runtime::{select, time};
use tracing::debug;

use super::Leadership;
use crate::security::Security;

/// Calls in flight, each on a connection of its own. Further callers wait their turn.
const MAX_CONNECTIONS: usize = 16;
/// Connections that are kept after a burst. More would use up the controller's, and shut other nodes out.
const MAX_IDLE: usize = 2;
const FIRST_BACKOFF: Duration = Duration::from_millis(5);
const MAX_BACKOFF: Duration = Duration::from_millis(500);

/// A request that only the active controller answers.
pub trait ToController: Request {
    fn error_code(response: &Self::Response) -> ErrorCode;
}

macro_rules! to_controller {
    ($($request:ty),*) => {$(
        impl ToController for $request {
            fn error_code(response: &Self::Response) -> ErrorCode {
                response.error_code
            }
        }
    )*};
}

to_controller!(
    AllocateProducerIdsRequest,
    AlterPartitionRequest,
    AssignReplicasToDirsRequest,
    BrokerHeartbeatRequest,
    BrokerRegistrationRequest,
    ControllerRegistrationRequest,
    DescribeQuorumRequest,
    EnvelopeRequest
);

/// A node that is not the controller says so for every part of a request.
macro_rules! to_controller_in_parts {
    ($($request:ty: $parts:ident),*) => {$(
        impl ToController for $request {
            fn error_code(response: &Self::Response) -> ErrorCode {
                response.$parts.first().map_or(ErrorCode::NONE, |part| part.error_code)
            }
        }
    )*};
}

to_controller_in_parts!(CreateTopicsRequest: topics, IncrementalAlterConfigsRequest: responses);

/// A call that the active controller has not answered.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{}", .refusal.message)]
pub struct Unanswered {
    /// The request was sent. Even NOT_CONTROLLER leaves open whether the next leader commits it.
    pub may_have_applied: bool,
    pub refusal: Refusal,
}

/// Clones share their connections.
#[derive(Clone)]
pub struct ControllerChannel {
    executor: Executor,
    connections: Arc<Connections>,
}

#[derive(Clone)]
struct Route {
    node: NodeId,
    own_listener: Option<Address>,
    /// The name of the controllers' listener, and how it is protected.
    listener: String,
    security: Security,
    leadership: Watch<Leadership>,
    /// `controller.quorum.request.timeout.ms`.
    patience: Duration,
}

struct Connections {
    route: Route,
    idle: Mutex<Vec<(Address, Client)>>,
    in_flight: Semaphore,
}

/// How far a call has come, for whoever stops waiting for it.
#[derive(Default)]
struct Attempts {
    sent: bool,
    last_failure: Option<String>,
}

impl ControllerChannel {
    pub(super) fn new(
        executor: Executor,
        config: &NodeConfig,
        bound: Option<SocketAddr>,
        leadership: Watch<Leadership>,
        security: Security,
    ) -> Self {
        let own_listener = bound.map(|bound| {
            let ip = match bound.ip() {
                IpAddr::V4(ip) if ip.is_unspecified() => Ipv4Addr::LOCALHOST.into(),
                IpAddr::V6(ip) if ip.is_unspecified() => Ipv6Addr::LOCALHOST.into(),
                ip => ip,
            };
            Address { host: ip.to_string(), port: bound.port() }
        });
        let (listener, patience) = (config.listeners.controller_name.clone(), config.quorum.request_timeout);
        let route = Route { node: config.node_id, own_listener, listener, security, leadership, patience };
        Self { executor, connections: Connections::along(route) }
    }

    /// A channel with connections of its own, for calls that must not wait behind others.
    pub(super) fn separate(&self) -> Self {
        Self {
            executor: self.executor.clone(),
            connections: Connections::along(self.connections.route.clone()),
        }
    }

    /// Sends `request` until the active controller answers it. After a lost connection it may have
    /// been carried out more than once, and after `REQUEST_TIMED_OUT` it may have been carried out.
    pub async fn call<R: ToController>(&self, request: R, deadline: Instant) -> Result<R::Response, Refusal> {
        self.send(request, deadline, true).await.map_err(|unanswered| unanswered.refusal)
    }

    /// Waits for a controller that takes a connection, and sends `request` at most once.
    pub async fn call_once<R: ToController>(
        &self,
        request: R,
        deadline: Instant,
    ) -> Result<R::Response, Unanswered> {
        self.send(request, deadline, false).await
    }

    /// The quorum as its leader sees it. `None` if that does not say.
    pub async fn describe_quorum(&self, deadline: Instant) -> Option<DescribeQuorumResponsePartitionData> {
        let request = DescribeQuorumRequest {
            topics: vec![DescribeQuorumRequestTopicData {
                topic_name: METADATA_TOPIC.into(),
                partitions: vec![DescribeQuorumRequestPartitionData { partition_index: 0 }],
            }],
        };
        let mut response = self.call(request, deadline).await.ok()?;
        response.topics.pop()?.partitions.pop().filter(|quorum| quorum.error_code.is_ok())
    }

    async fn send<R: ToController>(
        &self,
        request: R,
        deadline: Instant,
        may_repeat: bool,
    ) -> Result<R::Response, Unanswered> {
        let connections = Arc::clone(&self.connections);
        let call = self.executor.spawn(async move {
            let mut attempts = Attempts::default();
            if let Ok(Some(response)) =
                time::timeout_at(deadline, connections.call(&request, may_repeat, &mut attempts)).await
            {
                return Ok(response);
            }
            let cause = attempts.last_failure.map(|cause| format!(" (last failure: {cause})"));
            let message = format!("The controller did not answer in time{}.", cause.unwrap_or_default());
            Err(Unanswered {
                may_have_applied: attempts.sent,
                refusal: Refusal::new(ErrorCode::REQUEST_TIMED_OUT, message),
            })
        });
        // A task never ends once its thread has stopped.
        time::timeout_at(deadline + MAX_BACKOFF, call).await.unwrap_or_else(|_| {
            let refusal =
                Refusal::new(ErrorCode::REQUEST_TIMED_OUT, "The controller did not answer in time.");
            Err(Unanswered { may_have_applied: true, refusal })
        })
    }
}

impl Route {
    /// Ends when no answer is to be expected from the leader of `then`. One that is merely suspected may still
    /// give one. So may one that has won again, unless the connection was to its previous process.
    async fn succession(&self, then: &Leadership) {
        let is_other = |now: &Leadership| {
            now.leader.is_some() && (now.leader, &now.endpoint) != (then.leader, &then.endpoint)
        };
        let won_again = async {
            self.leadership.wait_for(|now| now.leader.is_some() && now.epoch != then.epoch).await;
            time::sleep(self.patience).await;
        };
        select! {
            _ = self.leadership.wait_for(is_other) => {}
            () = won_again => {}
        }
    }

    fn address(&self, leadership: &Leadership) -> Option<Address> {
        if leadership.leader? == self.node {
            return self.own_listener.clone();
        }
        leadership
            .endpoint
            .as_ref()
            .map(|endpoint| Address { host: endpoint.host.clone(), port: endpoint.port })
    }
}

impl Connections {
    fn along(route: Route) -> Arc<Self> {
        Arc::new(Self { route, idle: Mutex::default(), in_flight: Semaphore::new(MAX_CONNECTIONS) })
    }

    async fn call<R: ToController>(
        &self,
        request: &R,
        may_repeat: bool,
        attempts: &mut Attempts,
    ) -> Option<R::Response> {
        let _turn = self.in_flight.acquire().await;
        let (route, mut backoff) = (&self.route, FIRST_BACKOFF);
        loop {
            let leadership = route.leadership.get();
            let Some(address) = route.address(&leadership) else {
                attempts.last_failure = Some("the quorum has no leader that this node knows of".into());
                route.leadership.changed_since(&leadership).await;
                continue;
            };
            let failure = select! {
                outcome = self.attempt(&address, request, &mut attempts.sent) => match outcome {
                    Ok(response) => return Some(response),
                    Err(failure) => failure,
                },
                () = route.succession(&leadership) => "it no longer leads the quorum".into(),
            };
            probe!("controller_channel.retried");
            debug!("{} to the controller at {address} failed: {failure}", R::SCHEMA.name);
            attempts.last_failure = Some(format!("{address}: {failure}"));
            if attempts.sent && !may_repeat {
                return None;
            }
            let has_changed =
                time::timeout(backoff, route.leadership.changed_since(&leadership)).await.is_ok();
            backoff = if has_changed { FIRST_BACKOFF } else { MAX_BACKOFF.min(backoff * 2) };
        }
    }

    /// The connection is kept only after an answer, so a cancelled call leaves no reply behind in it.
    async fn attempt<R: ToController>(
        &self,
        address: &Address,
        request: &R,
        sent: &mut bool,
    ) -> Result<R::Response, String> {
        let mut client = match self.take_idle(address) {
            Some(client) => client,
            None => self.connect(address).await.map_err(|error| error.to_string())?,
        };
        *sent = true;
        let response = client.call(request).await.map_err(|error| error.to_string())?;
        if R::error_code(&response) == ErrorCode::NOT_CONTROLLER {
            return Err("it is not the active controller".into());
        }
        let mut idle = self.idle.lock();
        if idle.len() < MAX_IDLE {
            idle.push((address.clone(), client));
        }
        Ok(response)
    }

    /// The listener closes idle connections, and a request on one of those would be in doubt for nothing.
    fn take_idle(&self, address: &Address) -> Option<Client> {
        let mut idle = self.idle.lock();
        idle.retain(|(to, client)| to == address && client.is_open());
        idle.pop().map(|(_, client)| client)
    }

    async fn connect(&self, address: &Address) -> Result<Client, ClientError> {
        let (route, client_id) = (&self.route, self.route.node.to_string());
        let (dialer, leadership) = (route.security.dialer(&route.listener)?, route.leadership.get());
        // This node's own certificate names the host that others dial.
        let advertised =
            leadership.endpoint.as_ref().filter(|_| route.own_listener.as_ref() == Some(address));
        let name = advertised.map_or(&address.host, |endpoint| &endpoint.host);
        let connecting = dialer.connect_as(name, (&address.host, address.port), &client_id);
        time::timeout(self.route.patience, connecting).await.map_err(std::io::Error::from)?
    }
}
