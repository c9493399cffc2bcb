//! What a node says about itself: as a voter, as a controller (KIP-919) and as a broker (KIP-631).

use std::time::Duration;

use klamm_config::{Address, Listener, NodeConfig};
use klamm_hooks::observe;
use klamm_metadata::{Feature, Image};
use klamm_protocol::messages::{
    BrokerRegistrationFeature, BrokerRegistrationListener, BrokerRegistrationRequest,
    ControllerRegistrationFeature, ControllerRegistrationListener, ControllerRegistrationRequest,
};
use klamm_protocol::{BrokerEpoch, DirectoryId, ErrorCode, Uuid};
use klamm_raft::{Endpoint, Membership, Voter, VoterSet};
use klamm_runtime::process;
use klamm_runtime::sync::Watch;
use klamm_runtime::time::{self, Instant};
use tracing::warn;

use super::{Control, ControlError, ControllerChannel};
use crate::Event;

/// The pause after a refusal. Lost connections are the channel's business.
const REFUSAL_BACKOFF: Duration = Duration::from_secs(30);
/// The pause while another process holds the broker's id, unless the metadata shows it fenced sooner.
const DUPLICATE_BACKOFF: Duration = Duration::from_millis(200);
/// How long a broker that was refused for its features waits for the metadata that names them.
const FEATURES_WAIT: Duration = Duration::from_secs(2);
/// How often a broker that cannot register says why.
const COMPLAINT_INTERVAL: Duration = Duration::from_secs(10);
/// Each attempt gets this long to find a controller.
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(5);
/// Its predecessor's session usually ends within this, and then there is nothing to say.
const FIRST_COMPLAINT: Duration = Duration::from_secs(1);

/// What a broker knows about itself only once it has its directories and ports.
pub struct Registration {
    /// As advertised.
    pub listeners: Vec<BrokerRegistrationListener>,
    pub directories: Vec<DirectoryId>,
    /// The epoch in which it last stopped cleanly, if that was its last stop.
    pub previous_epoch: Option<BrokerEpoch>,
}

impl Registration {
    pub(super) fn into_request(self, control: &Control) -> BrokerRegistrationRequest {
        observe!(Event::Registering {
            incarnation: control.incarnation,
            previous_epoch: self.previous_epoch
        });
        let features = Feature::advertised().map(|feature| BrokerRegistrationFeature {
            name: feature.name.to_owned(),
            min_supported_version: feature.min,
            max_supported_version: feature.max,
        });
        BrokerRegistrationRequest {
            broker_id: control.config.node_id,
            cluster_id: control.cluster_id.clone(),
            incarnation_id: control.incarnation,
            listeners: self.listeners,
            features: features.collect(),
            rack: control.config.lifecycle.rack.clone(),
            is_migrating_zk_broker: false,
            log_dirs: self.directories,
            previous_broker_epoch: self.previous_epoch.unwrap_or(BrokerEpoch::NONE),
        }
    }
}

/// The voters of `controller.quorum.voters`, before any record has been read.
pub(super) fn configured_membership(config: &NodeConfig) -> Membership {
    let voters = config.quorum.voters.iter().map(|voter| {
        Voter::new(voter.id, None, vec![endpoint(&config.listeners.controller_name, voter.address.clone())])
    });
    // The configuration has no duplicates, so the only error is an empty list.
    Membership::new(VoterSet::new(voters).ok())
}

/// A listener that takes any free port is not bound yet, and so is left out.
pub(super) fn local_voter(config: &NodeConfig, directory: DirectoryId) -> Voter {
    let listeners = config.listeners.controller.iter();
    let endpoints =
        listeners.filter_map(|listener| Some(endpoint(&listener.name, advertised(listener, None)?)));
    Voter::new(config.node_id, Some(directory), endpoints.collect())
}

pub(super) fn controller_request(
    config: &NodeConfig,
    incarnation_id: Uuid,
    first_port: u16,
) -> ControllerRegistrationRequest {
    let listeners = config.listeners.controller.iter().enumerate().filter_map(|(index, listener)| {
        let Address { host, port } = advertised(listener, (index == 0).then_some(first_port))?;
        let security_protocol = listener.protocol as i16;
        Some(ControllerRegistrationListener { name: listener.name.clone(), host, port, security_protocol })
    });
    let features = Feature::advertised().map(|feature| ControllerRegistrationFeature {
        name: feature.name.to_owned(),
        min_supported_version: feature.min,
        max_supported_version: feature.max,
    });
    ControllerRegistrationRequest {
        controller_id: config.node_id,
        incarnation_id,
        zk_migration_ready: false,
        listeners: listeners.collect(),
        features: features.collect(),
    }
}

/// Ends once the registration is committed. Nothing waits for it: only admin clients read it.
pub(super) async fn register_controller(channel: ControllerChannel, request: ControllerRegistrationRequest) {
    while let Ok(response) = channel.call(request.clone(), Instant::NEVER).await
        && response.error_code.is_error()
    {
        let message = response.error_message.unwrap_or_default();
        warn!("this node's registration as a controller was refused with {}: {message}", response.error_code);
        time::sleep(REFUSAL_BACKOFF).await;
    }
}

fn advertised(listener: &Listener, bound_port: Option<u16>) -> Option<Address> {
    let Address { host, port } = listener.advertised.clone()?;
    Some(Address {
        host: if host.is_empty() { process::hostname() } else { host },
        port: if port == 0 { bound_port? } else { port },
    })
}

fn endpoint(listener: &str, Address { host, port }: Address) -> Endpoint {
    Endpoint { listener: listener.to_owned(), host, port }
}

/// Asks until the broker has an epoch, or is refused for good, or `timeout` is up.
pub(super) async fn register_broker(
    channel: &ControllerChannel,
    images: &Watch<Image>,
    request: &BrokerRegistrationRequest,
    timeout: Duration,
) -> Result<BrokerEpoch, ControlError> {
    let (id, began) = (request.broker_id, time::instant());
    let (deadline, mut complain_at) = (began + timeout, began + FIRST_COMPLAINT);
    loop {
        let holder = |image: &Image| image.broker(id).map(|broker| (broker.epoch, broker.fenced));
        let (before, patience) = (holder(&images.get()), deadline.min(time::instant() + ATTEMPT_TIMEOUT));
        let mut pause = DUPLICATE_BACKOFF;
        let last = match channel.call(request.clone(), patience).await {
            Ok(response) => match response.error_code {
                ErrorCode::NONE => return Ok(response.broker_epoch),
                ErrorCode::DUPLICATE_BROKER_REGISTRATION => format!(
                    "another process is registered with node.id {id} (DUPLICATE_BROKER_REGISTRATION). If it \
                     is running, give this node a node.id of its own; if it has died, its session ends \
                     within broker.session.timeout.ms"
                ),
                // Kafka's controller gives these while it is busy.
                code @ (ErrorCode::REQUEST_TIMED_OUT | ErrorCode::UNKNOWN_SERVER_ERROR) => {
                    format!("the controller answered {code}")
                }
                code => return Err(ControlError::RegistrationRefused(explain_refusal(code, images).await)),
            },
            Err(refusal) => {
                pause = Duration::ZERO;
                format!(
                    "the quorum is unreachable or has no leader. {} Check that a majority of the controllers is \
                     running, at the addresses in controller.quorum.voters or \
                     controller.quorum.bootstrap.servers",
                    refusal.message
                )
            }
        };
        let now = time::instant();
        if now + pause >= deadline {
            return Err(ControlError::RegistrationTimedOut { timeout, last });
        }
        if now >= complain_at {
            warn!("broker {id} cannot register yet: {last}");
            complain_at = now + COMPLAINT_INTERVAL;
        }
        _ = time::timeout(pause, images.wait_for(|image| holder(image) != before)).await;
    }
}

async fn explain_refusal(code: ErrorCode, images: &Watch<Image>) -> String {
    let unsupported = |image: &Image| image.features().check().err();
    if code == ErrorCode::UNSUPPORTED_VERSION
        && let Ok(image) = time::timeout(FEATURES_WAIT, images.wait_for(|it| unsupported(it).is_some())).await
        && let Some(levels) = unsupported(&image)
    {
        return levels.to_string();
    }
    let cause = match code {
        ErrorCode::INCONSISTENT_CLUSTER_ID => {
            "its directories were formatted for another cluster. Point it at its own controllers, or format \
             empty directories with this cluster's id"
        }
        ErrorCode::UNSUPPORTED_VERSION => {
            "the cluster uses a feature level that Klamm does not support. List the levels with \
             `kafka-features.sh describe`, and turn off all but metadata.version, kraft.version and \
             eligible.leader.replicas.version with `kafka-features.sh disable --feature NAME`"
        }
        ErrorCode::INVALID_REGISTRATION => {
            "a directory.id in meta.properties is reserved, or is another broker's. Format an empty directory \
             for it, rather than copying one"
        }
        ErrorCode::CLUSTER_AUTHORIZATION_FAILED => {
            "the controller's authorizer does not allow it. Grant User:ANONYMOUS ClusterAction on the cluster"
        }
        _ => "see the controller's log",
    };
    format!("{cause} ({code})")
}
