//! From the listener settings to sockets that are served.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use klamm_config::NetworkConfig;
use klamm_net::{ConnectionSettings, Gate, GateLimits, Listener, Service};
use klamm_protocol::messages::BrokerRegistrationListener;
use klamm_runtime::net::{self, SocketOptions, TcpListener};
use klamm_runtime::process;
use klamm_runtime::task::Executor;
use tracing::{info, warn};

use super::Error;

/// A listener that has its socket and is not yet served.
pub(super) struct Bound {
    settings: klamm_config::Listener,
    socket: TcpListener,
}

impl Bound {
    pub async fn bind(settings: &klamm_config::Listener, network: &NetworkConfig) -> Result<Self, Error> {
        let options = SocketOptions {
            send_buffer: network.send_buffer_bytes,
            receive_buffer: network.receive_buffer_bytes,
            backlog: u32::try_from(network.listen_backlog).ok(),
        };
        match TcpListener::bind_with(&settings.bind.host, settings.bind.port, options).await {
            Ok(socket) => Ok(Self { settings: settings.clone(), socket }),
            Err(cause) => {
                Err(Error::Bind { listener: format!("{}://{}", settings.name, settings.bind), cause })
            }
        }
    }

    pub fn address(&self) -> SocketAddr {
        self.socket.local_addr()
    }
}

/// Serves the sockets for as long as the result is kept.
pub(super) fn serve(
    sockets: Vec<Bound>,
    service: impl Service,
    threads: &[Executor],
    gate: &Gate,
    network: &NetworkConfig,
) -> Vec<Listener> {
    let service = Arc::new(service);
    let connections = ConnectionSettings {
        max_request_bytes: network.request_max_bytes,
        max_idle: network.max_idle.unwrap_or(Duration::MAX),
    };
    let start = |Bound { settings, socket }| {
        info!("listening on {}://{}", settings.name, socket.local_addr());
        let gate = gate.narrowed(settings.max_connections);
        Listener::start(&settings.name, socket, Arc::clone(&service), threads.to_vec(), gate, connections)
    };
    sockets.into_iter().map(start).collect()
}

/// What the broker tells the cluster of its listeners. `bound` holds those that were given port 0.
pub(super) fn advertised(
    listeners: &[klamm_config::Listener],
    bound: &[Bound],
) -> Vec<BrokerRegistrationListener> {
    let describe = |listener: &klamm_config::Listener| {
        let address = listener.advertised.as_ref()?;
        let socket = bound.iter().find(|socket| socket.settings.name == listener.name);
        let bound_port = socket.map_or(listener.bind.port, |socket| socket.address().port());
        Some(BrokerRegistrationListener {
            name: listener.name.clone(),
            host: if address.host.is_empty() { process::hostname() } else { address.host.clone() },
            port: if address.port == 0 { bound_port } else { address.port },
            security_protocol: listener.protocol as i16,
        })
    };
    listeners.iter().filter_map(describe).collect()
}

/// The limits on clients do not count here: a crowd of them must not keep a broker from its controller.
pub(super) fn controller_gate(connections: usize) -> Gate {
    Gate::new(GateLimits { connections, per_address: usize::MAX, per_address_overrides: BTreeMap::new() })
}

pub(super) async fn broker_gate(network: &NetworkConfig, descriptors: usize) -> Gate {
    let mut per_address_overrides = BTreeMap::new();
    for (host, &limit) in &network.max_connections_per_ip_overrides {
        match net::resolve(host).await {
            Ok(addresses) => {
                per_address_overrides.extend(addresses.into_iter().map(|address| (address, limit)))
            }
            Err(error) => warn!("max.connections.per.ip.overrides has no effect for {host:?}: {error}"),
        }
    }
    Gate::new(GateLimits {
        connections: network.max_connections.min(descriptors),
        per_address: network.max_connections_per_ip,
        per_address_overrides,
    })
}
