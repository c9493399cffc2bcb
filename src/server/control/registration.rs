//! What a node says about itself: as a voter, as a controller (KIP-919) and as a broker (KIP-631).

use std::time::Duration;

use klamm_config::{Address, Listener, NodeConfig};
use klamm_metadata::Feature;
use klamm_protocol::messages::{
    BrokerRegistrationFeature, BrokerRegistrationListener, BrokerRegistrationRequest,
    ControllerRegistrationFeature, ControllerRegistrationListener, ControllerRegistrationRequest,
};
use klamm_protocol::{BrokerEpoch, DirectoryId, Uuid};
use klamm_raft::{Endpoint, Membership, Voter, VoterSet};
use klamm_runtime::process;
use klamm_runtime::time::{self, Instant};
use tracing::warn;

use super::{Control, ControllerChannel};

/// The pause after a refusal. Lost connections are the channel's business.
const REFUSAL_BACKOFF: Duration = Duration::from_secs(30);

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
