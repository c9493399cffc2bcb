//! The quorum's outbound requests: one connection to each peer, and one request on it at a time.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use klamm_config::NodeConfig;
use klamm_net::{Client, ClientError};
use klamm_protocol::messages::*;
use klamm_raft::wire::Outbound;
use klamm_raft::{Ballot, Endpoint, ExchangeId, Failure, Peer, Request, Response};
use klamm_runtime::sync::queue;
use klamm_runtime::task::{self, Task};
use klamm_runtime::time;

use super::Input;
use crate::security::Security;

/// A broken connection is replaced at once, this many times. A process that is dying may still accept one
/// or two, and only a refusal says that it is dead. Every request of the quorum may be repeated.
const RECONNECTS: usize = 3;
/// Beyond this many peers, as after many changes of the voters, the idle ones are forgotten.
pub(super) const MAX_PEERS: usize = 64;
const FIRST_VERSION_WITH_PRE_VOTE: i16 = 2;

/// Why a request has no response, for the rules and for the operator.
pub(super) struct Missed {
    pub failure: Failure,
    pub cause: String,
}

/// How a request ended, and the connection that it leaves.
pub(in crate::control) struct Exchanged {
    id: ExchangeId,
    outcome: Result<Response, Missed>,
    client: Option<Client>,
}

struct Line {
    to: Endpoint,
    has_answered: bool,
    idle: Option<Client>,
    busy: Option<(ExchangeId, Task<()>)>,
}

struct Caller {
    cluster_id: String,
    client_id: String,
    /// The name of the controllers' listener, and how it is protected.
    listener: String,
    security: Security,
    timeout: Duration,
    inputs: queue::Sender<Input>,
}

pub(super) struct Peers {
    caller: Arc<Caller>,
    lines: BTreeMap<Peer, Line>,
}

impl Peers {
    pub fn new(
        config: &NodeConfig,
        cluster_id: &str,
        security: Security,
        inputs: queue::Sender<Input>,
    ) -> Self {
        let (cluster_id, client_id) = (cluster_id.to_owned(), format!("raft-client-{}", config.node_id));
        let (listener, timeout) = (config.listeners.controller_name.clone(), config.quorum.request_timeout);
        let caller = Caller { cluster_id, client_id, listener, security, timeout, inputs };
        Self { caller: Arc::new(caller), lines: BTreeMap::new() }
    }

    /// Starts a request in place of any other to the same peer. Its end arrives as an [`Input`].
    pub fn start(&mut self, id: ExchangeId, to: Endpoint, request: Request) {
        let known =
            self.lines.remove(&id.peer).filter(|line| (&line.to.host, line.to.port) == (&to.host, to.port));
        let (has_answered, mut client) = known.map_or((false, None), |line| (line.has_answered, line.idle));
        let (caller, endpoint) = (Arc::clone(&self.caller), to.clone());
        let exchange = task::spawn(async move {
            let wait = if let Request::Fetch(fetch) = &request { fetch.max_wait } else { Duration::ZERO };
            let outcome =
                time::timeout(caller.timeout + wait, caller.exchange(&mut client, &endpoint, &request)).await;
            let outcome = outcome.unwrap_or_else(|_| {
                Err(Missed {
                    failure: Failure::Lost,
                    cause: "no answer within controller.quorum.request.timeout.ms".into(),
                })
            });
            let client = client.filter(Client::is_open);
            // The driver may have stopped.
            _ = caller.inputs.send(Input::Exchanged(Box::new(Exchanged { id, outcome, client }))).await;
        });
        if self.lines.len() >= MAX_PEERS {
            self.lines.retain(|_, line| line.busy.is_some());
        }
        self.lines.insert(id.peer, Line { to, has_answered, idle: None, busy: Some((id, exchange)) });
    }

    /// `None` for a request that another has replaced.
    pub fn finish(
        &mut self,
        exchanged: Exchanged,
    ) -> Option<(ExchangeId, Endpoint, Result<Response, Missed>)> {
        let Exchanged { id, mut outcome, client } = exchanged;
        let line = self.lines.get_mut(&id.peer)?;
        drop(line.busy.take_if(|(current, _)| *current == id)?);
        line.idle = client;
        match &mut outcome {
            Ok(_) => line.has_answered = true,
            Err(Missed { failure: failure @ Failure::Absent, .. }) if line.has_answered => {
                *failure = Failure::Refused
            }
            Err(_) => {}
        }
        Some((id, line.to.clone(), outcome))
    }
}

impl Caller {
    async fn exchange(
        &self,
        client: &mut Option<Client>,
        to: &Endpoint,
        request: &Request,
    ) -> Result<Response, Missed> {
        use io::ErrorKind::{BrokenPipe, ConnectionRefused, ConnectionReset, UnexpectedEof};
        let mut reconnects = 0;
        loop {
            let error = match self.attempt(client, to, request).await {
                Ok(response) => return Ok(response),
                Err(error) => error,
            };
            let failure = match &error {
                ClientError::Unsupported(_) => Failure::Unsupported,
                ClientError::Io(error) if error.kind() == ConnectionRefused => Failure::Absent,
                ClientError::Io(error)
                    if matches!(error.kind(), BrokenPipe | ConnectionReset | UnexpectedEof)
                        && reconnects < RECONNECTS =>
                {
                    (*client, reconnects) = (None, reconnects + 1);
                    continue;
                }
                _ => Failure::Lost,
            };
            return Err(Missed { failure, cause: error.to_string() });
        }
    }

    async fn attempt(
        &self,
        client: &mut Option<Client>,
        to: &Endpoint,
        request: &Request,
    ) -> Result<Response, ClientError> {
        let client = match client {
            Some(client) => client,
            None => {
                let dialer = self.security.dialer(&self.listener)?;
                client.insert(dialer.connect(&to.host, to.port, &self.client_id).await?)
            }
        };
        match request {
            // At an older version it would pass for a real vote. A peer without any version is no voter at all.
            Request::Vote(Ballot { pre_vote, .. }) => match client.version_of::<VoteRequest>() {
                None => Err(ClientError::Protocol("it is not a controller's listener".into())),
                Some(..FIRST_VERSION_WITH_PRE_VOTE) if *pre_vote => {
                    Err(ClientError::Unsupported(klamm_protocol::ApiKey::VOTE))
                }
                Some(_) => self.call::<VoteRequest>(client, to, request).await,
            },
            Request::BeginEpoch { .. } => self.call::<BeginQuorumEpochRequest>(client, to, request).await,
            Request::EndEpoch { .. } => self.call::<EndQuorumEpochRequest>(client, to, request).await,
            Request::Fetch(_) => self.call::<FetchRequest>(client, to, request).await,
            Request::FetchSnapshot(_) => self.call::<FetchSnapshotRequest>(client, to, request).await,
            Request::UpdateVoter { .. } => self.call::<UpdateRaftVoterRequest>(client, to, request).await,
            Request::KRaftVersions => self.call::<ApiVersionsRequest>(client, to, request).await,
            Request::AddVoter { .. } => self.call::<AddRaftVoterRequest>(client, to, request).await,
            Request::RemoveVoter(_) => self.call::<RemoveRaftVoterRequest>(client, to, request).await,
        }
    }

    async fn call<R: Outbound>(
        &self,
        client: &mut Client,
        to: &Endpoint,
        request: &Request,
    ) -> Result<Response, ClientError> {
        let request = R::write(request, &self.cluster_id).expect("the request is of this kind");
        Ok(R::read_response(client.call(&request).await?, &to.listener))
    }
}
