//! From the listener settings to sockets that are served.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use klamm_config::{NetworkConfig, NodeConfig};
use klamm_net::{ConnectionSettings, Gate, Listener};
use klamm_protocol::messages::BrokerRegistrationListener;
use klamm_runtime::net::{SocketOptions, TcpListener};
use klamm_runtime::process;
use klamm_runtime::task::Threads;
use tracing::info;

use super::Error;
use crate::api::{Dispatcher, Node};

/// A listener that has its socket and is not yet served.
pub(super) struct Bound {
    pub settings: klamm_config::Listener,
    socket: TcpListener,
}

impl Bound {
    pub async fn bind(settings: &klamm_config::Listener, network: &NetworkConfig) -> Result<Self, Error> {
        Self::bind_port(settings, settings.bind.port, network).await
    }

    async fn bind_port(
        settings: &klamm_config::Listener,
        port: u16,
        network: &NetworkConfig,
    ) -> Result<Self, Error> {
        let options = SocketOptions {
            send_buffer: network.send_buffer_bytes,
            receive_buffer: network.receive_buffer_bytes,
            backlog: u32::try_from(network.listen_backlog).ok(),
        };
        match TcpListener::bind_with(&settings.bind.host, port, options).await {
            Ok(socket) => Ok(Self { settings: settings.clone(), socket }),
            Err(cause) => {
                Err(Error::Bind { listener: format!("{}://{}", settings.name, settings.bind), cause })
            }
        }
    }

    /// Whether the host is this machine's. For a port that this process holds, no more can be told.
    pub async fn try_host(settings: &klamm_config::Listener, network: &NetworkConfig) -> Result<(), Error> {
        Self::bind_port(settings, 0, network).await.map(drop)
    }

    pub fn address(&self) -> SocketAddr {
        self.socket.local_addr()
    }

    /// Serves the socket for as long as the result is kept.
    pub fn serve(
        self,
        service: Arc<Dispatcher<impl Node>>,
        threads: Threads,
        gate: Gate,
        network: &NetworkConfig,
    ) -> Listener {
        let connections = ConnectionSettings {
            max_request_bytes: network.request_max_bytes,
            max_idle: network.max_idle.unwrap_or(Duration::MAX),
        };
        info!("listening on {}://{}", self.settings.name, self.address());
        let doorman = service.doorman(&self.settings);
        Listener::start(&self.settings.name, self.socket, service, doorman, threads, gate, connections)
    }
}

/// Whether one socket serves both. What is advertised, and the limits, can change under it.
pub(super) fn is_same(one: &klamm_config::Listener, other: &klamm_config::Listener) -> bool {
    (&one.name, &one.bind, one.protocol) == (&other.name, &other.bind, other.protocol)
}

/// Tries the listeners of `proposed` that are not open, so that a change which cannot work is refused and never stored.
/// Those of `serving` are open: it is `current`, unless that cannot be bound. `open_ports` are this broker's own,
/// whether or not any settings still have them.
pub(crate) async fn vet(
    current: &NodeConfig,
    serving: &NodeConfig,
    proposed: &NodeConfig,
    open_ports: &[u16],
) -> Result<(), String> {
    let (old, new) = (&current.listeners.broker, &proposed.listeners.broker);
    let is_kept = |(old, new): (&klamm_config::Listener, &klamm_config::Listener)| {
        is_same(old, new) && old.advertised == new.advertised
    };
    if old.len() == new.len() && old.iter().zip(new).all(is_kept) {
        return Ok(());
    }
    let open = &serving.listeners.broker;
    for listener in proposed.listeners.broker.iter().filter(|new| !open.iter().any(|old| is_same(old, new))) {
        let port = listener.bind.port;
        let tried = match open_ports.contains(&port) || open.iter().any(|old| old.bind.port == port) {
            true => Bound::try_host(listener, &proposed.network).await,
            false => Bound::bind(listener, &proposed.network).await.map(drop),
        };
        tried.map_err(|error| error.to_string())?;
    }
    Ok(())
}

/// What the broker tells the cluster of its listeners. `port_of` gives the ports that have been bound.
pub(super) fn advertised(
    listeners: &[klamm_config::Listener],
    port_of: impl Fn(&klamm_config::Listener) -> Option<u16>,
) -> Vec<BrokerRegistrationListener> {
    let describe = |listener: &klamm_config::Listener| {
        let address = listener.advertised.as_ref()?;
        let bound_port = port_of(listener).unwrap_or(listener.bind.port);
        Some(BrokerRegistrationListener {
            name: listener.name.clone(),
            host: if address.host.is_empty() { process::hostname() } else { address.host.clone() },
            port: if address.port == 0 { bound_port } else { address.port },
            security_protocol: listener.protocol as i16,
        })
    };
    listeners.iter().filter_map(describe).collect()
}
