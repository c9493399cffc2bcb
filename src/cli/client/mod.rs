//! A cluster as any client reaches it. Every wait has an end.

mod layout;
mod offsets;
mod options;

use std::collections::BTreeMap;
use std::fmt::Display;
use std::time::Duration;

use futures_util::future::{join_all, select_ok};
use klamm_config::Address;
use klamm_net::{Client, ClientError};
use klamm_protocol::codec::Request;
use klamm_protocol::messages::{MetadataRequest, MetadataResponse};
use klamm_protocol::{ErrorCode, NodeId};
use klamm_runtime::time::{self, Instant};
pub use layout::{CONTROLLER_PATIENCE, Reassignments, Topic, address_of};
pub use offsets::{EARLIEST, LATEST};
pub use options::Options;
use options::Settings;

use crate::failure::Failure;
use crate::output::safe;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(4);
const RETRY_PAUSE: Duration = Duration::from_millis(100);

/// The errors of a cluster that is in the middle of a change.
const PASSING: [ErrorCode; 17] = [
    ErrorCode::BROKER_NOT_AVAILABLE,
    ErrorCode::COORDINATOR_LOAD_IN_PROGRESS,
    ErrorCode::COORDINATOR_NOT_AVAILABLE,
    ErrorCode::FENCED_LEADER_EPOCH,
    ErrorCode::KAFKA_STORAGE_ERROR,
    ErrorCode::LEADER_NOT_AVAILABLE,
    ErrorCode::NETWORK_EXCEPTION,
    ErrorCode::NOT_CONTROLLER,
    ErrorCode::NOT_COORDINATOR,
    ErrorCode::NOT_ENOUGH_REPLICAS,
    ErrorCode::NOT_ENOUGH_REPLICAS_AFTER_APPEND,
    ErrorCode::NOT_LEADER_OR_FOLLOWER,
    ErrorCode::OFFSET_NOT_AVAILABLE,
    ErrorCode::REPLICA_NOT_AVAILABLE,
    ErrorCode::REQUEST_TIMED_OUT,
    ErrorCode::UNKNOWN_LEADER_EPOCH,
    ErrorCode::UNSTABLE_OFFSET_COMMIT,
];

/// Why one attempt has failed.
pub struct Setback {
    pub code: ErrorCode,
    text: String,
}

impl Setback {
    pub fn new(code: ErrorCode, text: impl Display) -> Self {
        Self { code, text: safe(&text.to_string()).into_owned() }
    }

    /// Turns a reply's error into one. `what` completes "cannot".
    pub fn check(code: ErrorCode, message: Option<&str>, what: impl Display) -> Result<(), Self> {
        match message.filter(|message| !message.is_empty()) {
            _ if code.is_ok() => Ok(()),
            Some(message) => Err(Self::new(code, format_args!("cannot {what}: {message} ({code})"))),
            None => Err(Self::new(code, format_args!("cannot {what}: {code}"))),
        }
    }

    /// For a partition that the metadata has just named: its leader may not have heard of it yet.
    pub fn of_partition(code: ErrorCode, message: Option<&str>, what: impl Display) -> Result<(), Self> {
        let is_early = [ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, ErrorCode::UNKNOWN_TOPIC_ID].contains(&code);
        let passing = |setback| Self { code: ErrorCode::LEADER_NOT_AVAILABLE, ..setback };
        Self::check(code, message, what).map_err(|setback| if is_early { passing(setback) } else { setback })
    }
}

impl From<Setback> for Failure {
    fn from(setback: Setback) -> Self {
        Self::failed(setback.text)
    }
}

pub struct Cluster {
    settings: Settings,
    idle: BTreeMap<Address, Client>,
    /// The one that answers what any broker can, for as long as it does.
    contact: Option<Address>,
    /// Those that are not fenced, as of the last Metadata.
    brokers: BTreeMap<NodeId, Address>,
}

impl Cluster {
    pub async fn connect(options: &Options) -> Result<Self, Failure> {
        let mut cluster = Self::reach(options, None).await?;
        let contact = cluster.contact.as_ref().and_then(|address| cluster.idle.get_key_value(address));
        if let Some((address, _)) =
            contact.filter(|(_, client)| client.version_of::<MetadataRequest>().is_none())
        {
            return Err(Failure::usage(format!("{address} is a controller's listener; give a broker's")));
        }
        cluster.refresh().await?;
        Ok(cluster)
    }

    /// Connects to whatever `servers` are, and asks nothing.
    pub async fn reach(options: &Options, servers: Option<&str>) -> Result<Self, Failure> {
        let (idle, contact, brokers) = Default::default();
        let mut cluster = Self { settings: options.settings(servers).await?, idle, contact, brokers };
        cluster.find_contact().await?;
        Ok(cluster)
    }

    pub fn brokers(&self) -> &BTreeMap<NodeId, Address> {
        &self.brokers
    }

    /// For a request that says how long the cluster may take. It gives up a little sooner than we do.
    pub fn timeout_ms(&self) -> i32 {
        i32::try_from(self.settings.request_timeout.as_millis() * 4 / 5).unwrap_or(i32::MAX)
    }

    /// Makes `attempt` until it succeeds, fails for good, or `default.api.timeout.ms` has passed.
    pub async fn persist<T>(
        &mut self,
        mut attempt: impl AsyncFnMut(&mut Self) -> Result<T, Setback>,
    ) -> Result<T, Setback> {
        let deadline = time::instant() + self.settings.api_timeout;
        loop {
            match attempt(self).await {
                Err(setback)
                    if PASSING.contains(&setback.code) && time::instant() + RETRY_PAUSE < deadline =>
                {
                    time::sleep(RETRY_PAUSE).await;
                }
                outcome => return outcome,
            }
        }
    }

    /// One attempt, with any broker.
    pub async fn ask_any<R: Request>(&mut self, request: &R) -> Result<R::Response, Setback> {
        let address = self.find_contact().await?;
        self.ask_at(&address, request).await.inspect_err(|_| self.contact = None)
    }

    pub async fn ask<R: Request>(&mut self, broker: NodeId, request: &R) -> Result<R::Response, Setback> {
        if !self.brokers.contains_key(&broker) {
            self.refresh().await?;
        }
        let address = self.address_of(broker)?;
        self.ask_at(&address, request).await
    }

    pub async fn ask_at<R: Request>(
        &mut self,
        address: &Address,
        request: &R,
    ) -> Result<R::Response, Setback> {
        let (client, response) =
            exchange(&self.settings, address, self.idle.remove(address), request).await?;
        self.idle.insert(address.clone(), client);
        Ok(response)
    }

    /// Asks several brokers at once.
    pub async fn ask_each<R: Request>(
        &mut self,
        requests: BTreeMap<NodeId, R>,
    ) -> Vec<(NodeId, Result<R::Response, Setback>)> {
        let mut calls = Vec::new();
        for (&broker, request) in &requests {
            let address = self.address_of(broker);
            let (client, settings) =
                (address.as_ref().ok().and_then(|it| self.idle.remove(it)), &self.settings);
            calls.push(async move {
                let address = address?;
                exchange(settings, &address, client, request).await.map(|answer| (address, answer))
            });
        }
        let answers = join_all(calls).await.into_iter().map(|answer| {
            let (address, (client, response)) = answer?;
            self.idle.insert(address, client);
            Ok(response)
        });
        requests.into_keys().zip(answers).collect()
    }

    fn address_of(&self, broker: NodeId) -> Result<Address, Setback> {
        let absent =
            || Setback::new(ErrorCode::BROKER_NOT_AVAILABLE, format_args!("broker {broker} is not running"));
        self.brokers.get(&broker).cloned().ok_or_else(absent)
    }

    pub async fn refresh(&mut self) -> Result<(), Setback> {
        self.metadata(MetadataRequest { topics: Some(Vec::new()), ..Default::default() }).await.map(drop)
    }

    async fn metadata(&mut self, request: MetadataRequest) -> Result<MetadataResponse, Setback> {
        let response = self.ask_any(&MetadataRequest { allow_auto_topic_creation: false, ..request }).await?;
        self.brokers =
            response.brokers.iter().map(|it| (it.node_id, address_of(it.host.clone(), it.port))).collect();
        Ok(response)
    }

    /// Whichever of the known nodes answers first.
    async fn find_contact(&mut self) -> Result<Address, Setback> {
        if let Some(address) = &self.contact {
            return Ok(address.clone());
        }
        let settings = &self.settings;
        let known = settings.servers.iter().chain(self.brokers.values());
        let attempts = known.map(|address| {
            Box::pin(async move { Ok::<_, Setback>((address.clone(), open(settings, address).await?)) })
        });
        let ((address, client), _) = select_ok(attempts).await?;
        self.idle.insert(address.clone(), client);
        Ok(self.contact.insert(address).clone())
    }
}

async fn open(settings: &Settings, address: &Address) -> Result<Client, Setback> {
    let deadline = time::instant() + CONNECT_TIMEOUT.min(settings.request_timeout);
    within(deadline, address, settings.dialer.connect(&address.host, address.port, &settings.client_id)).await
}

async fn exchange<R: Request>(
    settings: &Settings,
    address: &Address,
    idle: Option<Client>,
    request: &R,
) -> Result<(Client, R::Response), Setback> {
    let mut client = match idle.filter(Client::is_open) {
        Some(client) => client,
        None => open(settings, address).await?,
    };
    let response = within(time::instant() + settings.request_timeout, address, client.call(request)).await?;
    Ok((client, response))
}

async fn within<T>(
    deadline: Instant,
    address: &Address,
    call: impl Future<Output = Result<T, ClientError>>,
) -> Result<T, Setback> {
    let (code, cause) = match time::timeout_at(deadline, call).await {
        Ok(Ok(output)) => return Ok(output),
        // Trying again would not mend a certificate or a password.
        Ok(Err(ClientError::Io(error))) if error.kind() == std::io::ErrorKind::InvalidData => {
            (ErrorCode::SASL_AUTHENTICATION_FAILED, error.to_string())
        }
        Ok(Err(ClientError::Io(error))) if error.kind() == std::io::ErrorKind::UnexpectedEof => {
            let hint = "if its listener has TLS or SASL, give the settings for that with --command-config";
            (ErrorCode::NETWORK_EXCEPTION, format!("{error}; {hint}"))
        }
        Ok(Err(ClientError::Io(error))) => (ErrorCode::NETWORK_EXCEPTION, error.to_string()),
        Ok(Err(error)) => (ErrorCode::UNSUPPORTED_VERSION, error.to_string()),
        Err(_) => (ErrorCode::NETWORK_EXCEPTION, "it does not answer".to_owned()),
    };
    Err(Setback::new(code, format_args!("cannot reach {address}: {cause}")))
}
