//! From settings and quotas to the limits on connections, kept current.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use klamm_config::{Listener, NodeConfig, abridge};
use klamm_net::{Gate, GateLimits, Limit};
use klamm_protocol::messages::quota_names::{CONNECTION_CREATION_RATE, IP};
use klamm_runtime::task::{self, Task};
use klamm_runtime::{net, time};
use tracing::warn;

use super::descriptors::Descriptors;
use crate::broker::{Broker, View};
use crate::quotas;
use crate::settings::Settings;

/// How long a name server gets for all the names of one change.
const RESOLVE_TIMEOUT: Duration = Duration::from_secs(5);
/// A node that is cut off or loses power leaves connections behind, which must not shut the others out.
const CROWDED_IDLE: Duration = Duration::from_secs(5);

/// The limits on clients do not count here: a crowd of them must not keep a broker from its controller.
pub(super) fn for_controller(settings: &Settings, descriptors: Descriptors) -> (Gate, Task<()>) {
    let limits = move |config: &NodeConfig| GateLimits {
        crowded_idle: Some(CROWDED_IDLE),
        ..own_limits(config, &config.listeners.controller, descriptors.controller_connections)
    };
    let (settings, mut config) = (settings.clone(), settings.current());
    let gate = Gate::new(limits(&config));
    let kept = gate.clone();
    let keeper = task::spawn(async move {
        loop {
            config = settings.changed_since(&config).await;
            kept.set_limits(limits(&config));
        }
    });
    (gate, keeper)
}

pub(super) async fn for_broker(broker: &Broker, descriptors: Descriptors) -> (Gate, Task<()>) {
    let (views, mut seen) = (broker.views.clone(), broker.view());
    let carried_out = broker.settings.follower(&seen.config);
    let gate = Gate::new(broker_limits(&seen, descriptors).await);
    let kept = gate.clone();
    let keeper = task::spawn(async move {
        loop {
            let view = views.changed_since(&seen).await;
            if !Arc::ptr_eq(&view.config, &seen.config) || !view.image.has_same_quotas(&seen.image) {
                kept.set_limits(broker_limits(&view, descriptors).await);
                carried_out.set(Arc::clone(&view.config));
            }
            seen = view;
        }
    });
    (gate, keeper)
}

fn own_limits(config: &NodeConfig, listeners: &[Listener], descriptors: usize) -> GateLimits {
    let limit = |listener: &Listener| Limit {
        connections: listener.max_connections,
        rate: listener.connection_rate.map(f64::from),
    };
    GateLimits {
        listeners: listeners.iter().map(|listener| (listener.name.clone(), limit(listener))).collect(),
        window: quotas::window(config.quotas.window),
        request_bytes: config.network.queued_request_bytes,
        reply_bytes: config.network.queued_response_bytes,
        ..GateLimits::only(descriptors)
    }
}

async fn broker_limits(view: &View, descriptors: Descriptors) -> GateLimits {
    let NodeConfig { network, listeners, quotas, .. } = &*view.config;
    let (mut address, mut rates) =
        (Limit { connections: network.max_connections_per_ip, rate: None }, Vec::new());
    for (entity, _, rate) in view.image.quotas().filter(|&(_, key, _)| key == CONNECTION_CREATION_RATE) {
        match &entity[..] {
            [(kind, Some(host))] if kind == IP => rates.push((host.as_str(), rate)),
            [(kind, None)] if kind == IP => address.rate = Some(rate),
            _ => {}
        }
    }
    let counts = &network.max_connections_per_ip_overrides;
    let hosts =
        BTreeSet::from_iter(counts.keys().map(String::as_str).chain(rates.iter().map(|(host, _)| *host)));
    let found = resolve_all(hosts.clone()).await;
    if found.len() < hosts.len() {
        let unknown = hosts.iter().filter(|&host| !found.contains_key(host)).map(|host| host.escape_debug());
        warn!("these hosts have no address, so their connection limits have no effect: {}", abridge(unknown));
    }
    let (of, mut addresses) = (|host: &str| found.get(host).cloned().unwrap_or_default(), BTreeMap::new());
    for (host, &count) in counts {
        of(host).into_iter().for_each(|ip| addresses.entry(ip).or_insert(address).connections = count);
    }
    for (host, rate) in rates {
        of(host).into_iter().for_each(|ip| addresses.entry(ip).or_insert(address).rate = Some(rate));
    }
    GateLimits {
        node: Limit { connections: network.max_connections, rate: quotas.connection_rate.map(f64::from) },
        protected: (listeners.broker.len() > 1).then(|| listeners.inter_broker_name.clone()),
        address,
        addresses,
        ..own_limits(&view.config, &listeners.broker, descriptors.for_clients(network.network_threads))
    }
}

/// The addresses of those `hosts` that have any.
pub(crate) async fn resolve_all(hosts: BTreeSet<&str>) -> BTreeMap<&str, Vec<IpAddr>> {
    let deadline = time::instant() + RESOLVE_TIMEOUT;
    let mut lookups = Vec::new();
    for host in hosts {
        lookups.push(async move {
            let addresses = match host.parse::<IpAddr>() {
                Ok(address) => vec![address.to_canonical()],
                Err(_) => time::timeout_at(deadline, net::resolve(host)).await.ok()?.ok()?,
            };
            Some((host, addresses))
        });
    }
    join_all(lookups).await.into_iter().flatten().collect()
}
