//! Noticing a dead broker at once, where Kafka waits for its session to lapse (`klamm.fast.failover`).
//!
//! Every controller keeps a connection to each unfenced broker, so the next active one already knows what the
//! last one did. The kernel closes a dead process's sockets and refuses new connections to them, and [`rules`]
//! says when that counts. Safety never rests on it: fencing a live broker costs only availability.

mod rules;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use klamm_config::{NodeConfig, SecurityProtocol};
use klamm_hooks::observe;
use klamm_metadata::{Broker, Endpoint, Image};
use klamm_protocol::messages::ApiVersionsRequest;
use klamm_protocol::{BrokerEpoch, NodeId, frame};
use klamm_runtime::net::TcpStream;
use klamm_runtime::sync::{Mutex, Notify, Watch};
use klamm_runtime::task::{self, Task};
use klamm_runtime::{select, time};
use tracing::{info, warn};

use self::rules::{Attempt, Contact, Incarnation, Lookout};
use super::{Control, ControllerHandle};

/// The security protocols on which ApiVersions may be the first thing that is sent.
const WITHOUT_TLS: [i16; 2] = [SecurityProtocol::Plaintext as i16, SecurityProtocol::SaslPlaintext as i16];
/// The first byte of a TLS handshake, after which a listener waits for more.
const TLS_HANDSHAKE: u8 = 0x16;
/// The pause after a controller that was active a moment ago has declined to fence.
const RETRY_BACKOFF: Duration = Duration::from_millis(10);

/// A voter has concluded that a broker's process is dead.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Condemned {
    pub broker: NodeId,
    pub epoch: BrokerEpoch,
}

/// The watch ends when this is dropped.
pub struct Liveness {
    shared: Arc<Shared>,
    _watching: Option<Task<()>>,
}

#[derive(Default)]
struct Shared {
    lookout: Mutex<Lookout>,
    verdict: Notify,
}

impl Liveness {
    /// For a node that is a controller.
    pub fn start(control: &Control) -> Self {
        let (shared, config) = (Arc::<Shared>::default(), Arc::clone(&control.config));
        let watching = config.quorum.fast_failover.then(|| {
            control.executor.spawn(supervise(
                Arc::clone(&shared),
                config,
                control.images(),
                control.controller(),
            ))
        });
        Self { shared, _watching: watching }
    }

    /// Call before the controller sees a heartbeat.
    pub fn heard_from(&self, broker: NodeId, epoch: BrokerEpoch) {
        if self.shared.lookout.lock().heard_from(Incarnation { broker, epoch }) {
            warn!(
                "broker {broker} refused a connection but is alive; until it restarts, only its session \
                 decides when it is fenced"
            );
        }
    }
}

/// Keeps one [`watch`] for each broker that needs one, and has the dead fenced while this node is active.
async fn supervise(
    shared: Arc<Shared>,
    config: Arc<NodeConfig>,
    images: Watch<Image>,
    controller: ControllerHandle,
) {
    let (leaderships, mut watches, mut before) = (controller.leadership(), BTreeMap::new(), images.get());
    loop {
        let (image, leadership) = (images.get(), leaderships.get());
        // A process cannot watch itself die, and its controller knows that its predecessors have.
        let others = image.brokers().filter(|broker| broker.id != config.node_id);
        let (wanted, dead): (Vec<_>, Vec<_>) = {
            let mut lookout = shared.lookout.lock();
            let registered = others.map(|it| (Incarnation { broker: it.id, epoch: it.epoch }, it.fenced));
            lookout.follow(registered, time::instant());
            for (old, new) in before.brokers().filter_map(|old| Some((old, image.broker(old.id)?))) {
                if old.epoch == new.epoch && endpoint_of(old, &config) != endpoint_of(new, &config) {
                    let who = Incarnation { broker: new.id, epoch: new.epoch };
                    lookout.moved(who, time::instant());
                    watches.remove(&who);
                }
            }
            (lookout.to_watch().collect(), lookout.to_fence().collect())
        };
        before = Arc::clone(&image);
        watches.retain(|who, _| wanted.binary_search(who).is_ok());
        for who in wanted {
            if let Some(endpoint) = image.broker(who.broker).and_then(|broker| endpoint_of(broker, &config)) {
                (watches.entry(who))
                    .or_insert_with(|| task::spawn(watch(Arc::clone(&shared), who, endpoint.clone())));
            }
        }
        if leadership.active && !dead.is_empty() {
            let fence = |Incarnation { broker, epoch }| {
                controller.decide(move |controller, turn| controller.condemn(broker, epoch, turn))
            };
            if join_all(dead.into_iter().map(fence)).await.iter().any(Result::is_err) {
                time::sleep(RETRY_BACKOFF).await;
                continue;
            }
        }
        select! {
            () = shared.verdict.notified() => {}
            _ = leaderships.changed_since(&leadership) => {}
            _ = images.changed_since(&image) => {}
        }
    }
}

/// A node that is only a controller need not know which listener the brokers use among themselves.
fn endpoint_of<'a>(broker: &'a Broker, config: &NodeConfig) -> Option<&'a Endpoint> {
    broker.endpoint(&config.listeners.inter_broker_name).or(broker.endpoints.first())
}

async fn watch(shared: Arc<Shared>, who: Incarnation, endpoint: Endpoint) {
    let next_attempt = || shared.lookout.lock().next_attempt(who, time::instant());
    while let Some(Attempt { after, patience, address }) = next_attempt() {
        if !after.is_zero() {
            time::sleep(after).await;
        }
        let host = address.map_or_else(|| endpoint.host.clone(), |address| address.ip().to_string());
        let outcome = time::timeout(patience, TcpStream::connect(&host, endpoint.port)).await;
        let contact = match &outcome {
            Ok(Ok(stream)) => Contact::Accepted(stream.peer_addr()),
            Ok(Err(error)) if error.kind() == io::ErrorKind::ConnectionRefused => Contact::Refused,
            Ok(Err(_)) | Err(_) => Contact::Inconclusive,
        };
        if shared.lookout.lock().record(who, contact, time::instant()) {
            info!("broker {} refuses connections at {host}:{}, so it is dead", who.broker, endpoint.port);
            observe!(Condemned { broker: who.broker, epoch: who.epoch });
            shared.verdict.notify_one();
        }
        if let Ok(Ok(stream)) = outcome {
            // However it ended, only the next attempt can say what that means.
            _ = hold(&stream, &endpoint).await;
            shared.lookout.lock().dropped(who, time::instant());
        }
    }
}

/// Returns when the connection ends.
async fn hold(stream: &TcpStream, endpoint: &Endpoint) -> io::Result<()> {
    // A listener that closes during the handshake may forget the connection without a word. Bytes sent on it
    // bring the reset.
    if WITHOUT_TLS.contains(&endpoint.security_protocol) {
        let greeting = frame::encode_request(&ApiVersionsRequest::default(), 0, 0, Some("klamm-liveness"));
        stream.write_all(&greeting.bytes).await?;
    } else {
        stream.write_all(&[TLS_HANDSHAKE]).await?;
    }
    let mut discarded = [0; 512];
    while stream.read_buf(&mut &mut discarded[..]).await? > 0 {
        task::yield_now().await;
    }
    Ok(())
}
