//! How a broker reaches the active controller: real requests on the controller listener.
//!
//! The leader is this very node, so the channel dials the address that its listener is bound to. The
//! advertised one is for other nodes, and may be stale or mean nothing from here. The connections
//! belong to the control thread, whichever thread calls.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use klamm_clock::Instant;
use klamm_hooks::probe;
use klamm_net::Client;
use klamm_protocol::codec::Request;
use klamm_protocol::messages::{
    AllocateProducerIdsRequest, BrokerHeartbeatRequest, BrokerRegistrationRequest,
    ControllerRegistrationRequest, EnvelopeRequest,
};
use klamm_protocol::{ErrorCode, NodeId, Refusal};
use klamm_runtime::sync::{Mutex, Semaphore};
use klamm_runtime::task::Executor;
use klamm_runtime::time;
use tracing::debug;

/// Calls in flight, each on a connection of its own. Further callers wait their turn.
const MAX_CONNECTIONS: usize = 16;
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
    BrokerHeartbeatRequest,
    BrokerRegistrationRequest,
    ControllerRegistrationRequest,
    EnvelopeRequest
);

/// Clones share their connections.
#[derive(Clone)]
pub struct ControllerChannel {
    executor: Executor,
    connections: Arc<Connections>,
}

struct Connections {
    address: SocketAddr,
    client_id: String,
    idle: Mutex<Vec<Client>>,
    in_flight: Semaphore,
}

impl ControllerChannel {
    pub(super) fn new(executor: Executor, node: NodeId, mut bound: SocketAddr) -> Self {
        match bound.ip() {
            IpAddr::V4(ip) if ip.is_unspecified() => bound.set_ip(Ipv4Addr::LOCALHOST.into()),
            IpAddr::V6(ip) if ip.is_unspecified() => bound.set_ip(Ipv6Addr::LOCALHOST.into()),
            _ => {}
        }
        Self { executor, connections: Connections::to(bound, node.to_string()) }
    }

    /// A channel with connections of its own, for calls that must not wait behind others.
    pub(super) fn separate(&self) -> Self {
        let Connections { address, client_id, .. } = &*self.connections;
        Self { executor: self.executor.clone(), connections: Connections::to(*address, client_id.clone()) }
    }

    /// Sends `request` until the active controller answers it. After a lost connection it may have
    /// been carried out more than once, and after `REQUEST_TIMED_OUT` it may have been carried out.
    pub async fn call<R: ToController>(&self, request: R, deadline: Instant) -> Result<R::Response, Refusal> {
        let last_failure = Arc::new(Mutex::new(None));
        let (connections, failure) = (Arc::clone(&self.connections), Arc::clone(&last_failure));
        let attempts = self.executor.spawn(async move { connections.call(&request, &failure).await });
        time::timeout_at(deadline, attempts).await.map_err(|_| {
            let cause = last_failure.lock().take().map(|cause| format!(" (last failure: {cause})"));
            let message = format!("The controller did not answer in time{}.", cause.unwrap_or_default());
            Refusal::new(ErrorCode::REQUEST_TIMED_OUT, message)
        })
    }
}

impl Connections {
    fn to(address: SocketAddr, client_id: String) -> Arc<Self> {
        Arc::new(Self {
            address,
            client_id,
            idle: Mutex::default(),
            in_flight: Semaphore::new(MAX_CONNECTIONS),
        })
    }

    async fn call<R: ToController>(&self, request: &R, last_failure: &Mutex<Option<String>>) -> R::Response {
        let _turn = self.in_flight.acquire().await;
        let mut backoff = FIRST_BACKOFF;
        loop {
            let idle = self.idle.lock().pop();
            let was_idle = idle.is_some();
            let failure = match self.attempt(idle, request).await {
                Ok(response) => return response,
                Err(failure) => failure,
            };
            probe!("controller_channel.retried");
            debug!("{} to the controller at {} failed: {failure}", R::SCHEMA.name, self.address);
            *last_failure.lock() = Some(failure);
            // The listener closes idle connections, which says nothing about a new one.
            if !was_idle {
                time::sleep(backoff).await;
                backoff = MAX_BACKOFF.min(backoff * 2);
            }
        }
    }

    /// The connection is kept only after an answer, so a cancelled call leaves no reply behind in it.
    async fn attempt<R: ToController>(
        &self,
        idle: Option<Client>,
        request: &R,
    ) -> Result<R::Response, String> {
        let mut client = match idle {
            Some(client) => client,
            None => Client::connect(&self.address.ip().to_string(), self.address.port(), &self.client_id)
                .await
                .map_err(|error| error.to_string())?,
        };
        let response = client.call(request).await.map_err(|error| error.to_string())?;
        if R::error_code(&response) == ErrorCode::NOT_CONTROLLER {
            return Err("the node is not the active controller".into());
        }
        self.idle.lock().push(client);
        Ok(response)
    }
}
