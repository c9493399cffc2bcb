//! A broker's life as the controller sees it (KIP-631): register, catch up, be unfenced, stay alive,
//! and leave.
//!
//! Heartbeats carry all of it. One goes out the moment that the broker has something new to say, so
//! `broker.heartbeat.interval.ms` paces only a broker that is where it wants to be.

use std::sync::Arc;
use std::time::Duration;

use klamm_config::LifecycleConfig;
use klamm_hooks::{observe, probe};
use klamm_log::{LogDir, Storage};
use klamm_metadata::{Broker, Image};
use klamm_protocol::messages::{BrokerHeartbeatRequest, BrokerHeartbeatResponse, BrokerRegistrationRequest};
use klamm_protocol::{BrokerEpoch, DirectoryId, NodeId};
use klamm_runtime::select;
use klamm_runtime::sync::{Latch, Mutex, Watch};
use klamm_runtime::task::Task;
use klamm_runtime::time::{self, Instant};
use tracing::{info, warn};

use super::endpoints::{self, Endpoints, has_endpoints};
use super::registration::register_broker;
use super::{Control, ControlError, ControllerChannel, Leadership, Registration, failure_of};
use crate::Event;

/// The pause before asking again for leave to stop, which hangs on other brokers and so shows in no image.
const ASK_AGAIN_AFTER: Duration = Duration::from_millis(10);
/// How often a broker whose heartbeats keep failing says so.
const COMPLAINT_INTERVAL: Duration = Duration::from_secs(30);
const MIN_HEARTBEAT_TIMEOUT: Duration = Duration::from_millis(100);
/// How long a stopping broker waits for the controller's leave. Without it, it stops all the same.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(10);
/// How long it waits while there is no sign of a quorum, as when the whole cluster is stopping.
const SHUTDOWN_SILENCE: Duration = Duration::from_secs(2);

/// A broker passes through these in order, and may skip to the last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum BrokerState {
    /// Registering, and catching up with the metadata.
    Starting,
    /// Recovering its logs, while fenced.
    Recovery,
    /// It has been unfenced. If it is fenced again, it asks to come back.
    Running,
    ShuttingDown,
}

/// What the heartbeats ask for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Wish {
    StayFenced,
    Serve,
    ShutDown,
}

/// What the heartbeats say of the log directories.
#[derive(Clone, Default, PartialEq, Eq)]
struct DirectoryReport {
    failed: Vec<DirectoryId>,
    cordoned: Vec<DirectoryId>,
}

/// The heartbeats end with [`Lifecycle::shut_down`], or with the last clone.
#[derive(Clone)]
pub struct Lifecycle {
    shared: Arc<Shared>,
    _heartbeats: Arc<Task<()>>,
}

struct Shared {
    id: NodeId,
    config: LifecycleConfig,
    channel: ControllerChannel,
    images: Watch<Image>,
    leadership: Watch<Leadership>,
    control_failure: Watch<Option<ControlError>>,
    state: Mutex<BrokerState>,
    wish: Watch<Wish>,
    /// What the registration should have.
    endpoints: Watch<Endpoints>,
    /// `None` until the settings that cordon directories are in force.
    directories: Watch<Option<DirectoryReport>>,
    /// `None` until it is registered. It changes only if the broker is displaced, and registers again.
    epoch: Watch<Option<BrokerEpoch>>,
    /// Why the cluster will not have this process, or no longer has it.
    expulsion: Watch<Option<ControlError>>,
    /// Set anew by each answer to a heartbeat.
    answered: Watch<()>,
    caught_up: Latch,
    ended: Latch,
}

impl Lifecycle {
    pub fn start(control: &Control, channel: ControllerChannel, registration: Registration) -> Self {
        let shared = Arc::new(Shared {
            id: control.config.node_id,
            config: control.config.lifecycle.clone(),
            channel: channel.separate(),
            images: control.images(),
            leadership: control.leadership(),
            control_failure: control.failure.clone(),
            state: Mutex::new(BrokerState::Starting),
            wish: Watch::new(Wish::StayFenced),
            endpoints: Watch::new(registration.listeners.clone()),
            directories: Watch::default(),
            epoch: Watch::new(None),
            expulsion: Watch::new(None),
            answered: Watch::new(()),
            caught_up: Latch::new(),
            ended: Latch::new(),
        });
        let (running, request) = (Arc::clone(&shared), registration.into_request(control));
        let heartbeats = control.executor.spawn(async move {
            select! {
                () = running.ended.wait() => {}
                outcome = running.run(&request) => {
                    running.expulsion.set(outcome.err());
                    running.ended.set();
                }
            }
        });
        Self { shared, _heartbeats: Arc::new(heartbeats) }
    }

    /// An image that holds this broker's own registration, and therefore gives it none of the
    /// leaderships of its previous incarnation (KAFKA-18106).
    pub async fn caught_up(&self) -> Result<Arc<Image>, ControlError> {
        let shared = &self.shared;
        shared.unless_failed(shared.caught_up.wait()).await?;
        let image =
            shared.unless_failed(shared.images.wait_for(|image| self.is_registered_in(image))).await?;
        shared.enter(BrokerState::Recovery);
        Ok(image)
    }

    /// Says that the logs are recovered, and gives the first image in which this broker is unfenced.
    pub async fn unfence(&self) -> Result<Arc<Image>, ControlError> {
        let shared = &self.shared;
        shared.unless_failed(self.advertised()).await?;
        shared.wish.set(Wish::Serve);
        let image = shared.unless_failed(shared.images.wait_for(|image| shared.is_unfenced(image))).await?;
        shared.enter(BrokerState::Running);
        Ok(image)
    }

    /// Has the registration amended, if it has other endpoints.
    pub fn advertise(&self, endpoints: Endpoints) {
        if *self.shared.endpoints.get() != endpoints {
            self.shared.endpoints.set(endpoints);
        }
    }

    /// Tells the controller which directories have failed or are cordoned, if that has changed.
    pub fn report_directories(&self, storage: &Storage) {
        let such = |is: fn(&LogDir) -> bool| storage.log_dirs().filter(is).map(|dir| dir.id()).collect();
        let (failed, cordoned) = (such(|dir| dir.failure().is_some()), such(LogDir::is_cordoned));
        let report = Some(DirectoryReport { failed, cordoned });
        // No record could say that none is left. The broker stops then.
        let has_any = storage.log_dirs().any(|dir| dir.failure().is_none());
        if has_any && *self.shared.directories.get() != report {
            self.shared.directories.set(report);
        }
    }

    /// Ends when the metadata shows the endpoints that were last given.
    pub async fn advertised(&self) {
        let shared = &self.shared;
        loop {
            let (image, epoch) = (shared.images.get(), shared.epoch.get());
            if self.is_advertised_in(&image) {
                return;
            }
            select! {
                _ = shared.images.changed_since(&image) => {}
                _ = shared.epoch.changed_since(&epoch) => {}
            }
        }
    }

    /// Whether `image` shows the endpoints that were last given.
    pub fn is_advertised_in(&self, image: &Image) -> bool {
        let is_current = |broker: &Broker| has_endpoints(broker, &self.shared.endpoints.get());
        self.shared.own_registration(image).is_some_and(is_current)
    }

    /// The active controller, as far as this node knows.
    pub fn controller(&self) -> Option<NodeId> {
        self.shared.leadership.get().leader
    }

    pub fn node_id(&self) -> NodeId {
        self.shared.id
    }

    #[cfg(test)]
    pub(super) fn state(&self) -> BrokerState {
        *self.shared.state.lock()
    }

    /// The epoch of this broker's registration, once it has one.
    pub fn epoch(&self) -> Option<BrokerEpoch> {
        *self.shared.epoch.get()
    }

    /// Whether what `image` says of this broker's id is about this process. No other image may give it a role.
    pub fn is_registered_in(&self, image: &Image) -> bool {
        self.shared.own_registration(image).is_some()
    }

    /// Ends if the cluster no longer counts this process as the broker, after which it has to stop.
    pub async fn expelled(&self) -> ControlError {
        failure_of(&self.shared.expulsion).await
    }

    /// Has the controller take this broker's leaderships away, then ends the heartbeats.
    pub async fn shut_down(&self) {
        let shared = &self.shared;
        shared.enter(BrokerState::ShuttingDown);
        // Even a broker that is still fenced asks: that ends its session, so it can start again at once.
        if shared.config.controlled_shutdown && self.epoch().is_some() {
            shared.wish.set(Wish::ShutDown);
            select! {
                _ = shared.unless_failed(shared.ended.wait()) => {}
                () = shared.controller_falls_silent() => {
                    probe!("lifecycle.shutdown_without_controller");
                    warn!("no controller answers, so broker {} stops without handing over", shared.id);
                }
                () = time::sleep(SHUTDOWN_TIMEOUT) => {
                    probe!("lifecycle.shutdown_timed_out");
                    warn!("not every broker has seen the handover within {SHUTDOWN_TIMEOUT:?}; stopping anyway");
                }
            }
        }
        shared.ended.set();
    }
}

impl Shared {
    fn enter(&self, next: BrokerState) {
        let mut state = self.state.lock();
        if *state < next {
            *state = next;
            info!("broker {} is in state {next:?}", self.id);
        }
    }

    async fn unless_failed<T>(&self, wait: impl Future<Output = T>) -> Result<T, ControlError> {
        select! {
            error = failure_of(&self.expulsion) => Err(error),
            output = wait => Ok(output),
            error = failure_of(&self.control_failure) => Err(error),
        }
    }

    fn own_registration<'a>(&self, image: &'a Image) -> Option<&'a Broker> {
        image.broker(self.id).filter(|broker| Some(broker.epoch) == *self.epoch.get())
    }

    fn is_unfenced(&self, image: &Image) -> bool {
        self.own_registration(image).is_some_and(|broker| !broker.fenced)
    }

    async fn controller_falls_silent(&self) {
        loop {
            let (answer, image) = (self.answered.get(), self.images.get());
            select! {
                _ = self.answered.changed_since(&answer) => {}
                _ = self.images.changed_since(&image) => {}
                () = time::sleep(SHUTDOWN_SILENCE) => return,
            }
        }
    }

    /// Ends when the controller lets the broker go, or will not have it.
    async fn run(&self, request: &BrokerRegistrationRequest) -> Result<(), ControlError> {
        let id = self.id;
        loop {
            let request =
                &BrokerRegistrationRequest { listeners: self.endpoints.get().to_vec(), ..request.clone() };
            let epoch = select! {
                error = self.superseded() => return Err(error),
                epoch = register_broker(&self.channel, &self.images, request, self.config.registration_timeout) => epoch?,
            };
            self.epoch.set(Some(epoch));
            // STALE_BROKER_EPOCH says the same, but a deposed controller can say it wrongly.
            let is_displaced = |image: &Image| {
                image.offset().0 >= epoch.0 && image.broker(id).is_none_or(|broker| broker.epoch > epoch)
            };
            let image = select! {
                () = self.keep_in_touch(epoch) => return Ok(()),
                image = self.images.wait_for(is_displaced) => image,
                never = endpoints::keep_current(&self.channel, &self.images, &self.endpoints, request, epoch) => never,
            };
            if image.broker(id).is_none() {
                probe!("lifecycle.expelled");
                return Err(ControlError::Expelled(format!(
                    "broker {id} has been unregistered from the cluster; start it again to have it rejoin"
                )));
            }
            // Kafka's controller takes a late request of its dead predecessor. If a live process did it, that will show.
            warn!(
                "broker {id} was registered anew while this process was out of touch; asking for the id back"
            );
        }
    }

    /// Ends if this broker has been serving, and a later process with its id has been unfenced.
    async fn superseded(&self) -> ControlError {
        let (id, own) = (self.id, *self.epoch.get());
        if *self.state.lock() < BrokerState::Running {
            return std::future::pending().await;
        }
        let is_successor = |broker: &Broker| Some(broker.epoch) > own && !broker.fenced;
        self.images.wait_for(|image| image.broker(id).is_some_and(is_successor)).await;
        ControlError::Expelled(format!(
            "another process registered as broker {id} while this one was out of touch; give each node a node.id \
             of its own"
        ))
    }

    async fn keep_in_touch(&self, epoch: BrokerEpoch) {
        let mut complained_at = None;
        loop {
            let (wish, image, leadership) = (self.wish.get(), self.images.get(), self.leadership.get());
            let (directories, mut next_due) =
                (self.directories.get(), time::instant() + self.config.heartbeat_interval);
            let answer = self.heartbeat(epoch, *wish, &image, Option::clone(&directories)).await;
            self.report(&answer, &mut complained_at);
            let granted = match (*wish, answer.ok()) {
                (_, None) => false,
                (Wish::StayFenced, Some(response)) => response.is_caught_up,
                (Wish::Serve, Some(response)) => !response.is_fenced,
                (Wish::ShutDown, Some(response)) if response.should_shut_down => return,
                (Wish::ShutDown, Some(_)) => false,
            };
            if granted {
                observe!(Event::CaughtUp(epoch));
                self.caught_up.set();
            } else if *wish == Wish::ShutDown {
                next_due = next_due.min(time::instant() + ASK_AGAIN_AFTER);
            }
            // A broker that is handing over waits until every other has reported the offset of that.
            let is_leaving = |broker: &Broker| broker.in_controlled_shutdown && !broker.fenced;
            let is_fenced = |later: &Image| *wish == Wish::Serve && !self.is_unfenced(later);
            let is_news = |later: &Image| {
                later.offset() > image.offset()
                    && (!granted || is_fenced(later) || later.brokers().any(is_leaving))
            };
            select! {
                _ = self.wish.changed_since(&wish) => {}
                _ = self.directories.changed_since(&directories) => {}
                _ = self.leadership.wait_for(|now| (now.epoch, now.leader) != (leadership.epoch, leadership.leader)) => {}
                later = self.images.wait_for(is_news) => {
                    if self.is_unfenced(&image) && is_fenced(&later) {
                        probe!("lifecycle.fenced_while_running");
                        warn!("the controller has fenced broker {}; asking to come back", self.id);
                    }
                }
                () = time::sleep_until(next_due) => {}
            }
        }
    }

    fn report(&self, answer: &Result<BrokerHeartbeatResponse, String>, complained_at: &mut Option<Instant>) {
        let (id, now) = (self.id, time::instant());
        match answer {
            Ok(_) if complained_at.take().is_some() => {
                info!("broker {id} is in touch with the controller again")
            }
            Err(problem) if complained_at.is_none_or(|last| now - last >= COMPLAINT_INTERVAL) => {
                *complained_at = Some(now);
                warn!(
                    "the heartbeats of broker {id} fail. {problem} It goes on serving by the metadata that it \
                     has. Check that a majority of the controllers is running and can be reached"
                );
            }
            Ok(_) | Err(_) => {}
        }
    }

    async fn heartbeat(
        &self,
        epoch: BrokerEpoch,
        wish: Wish,
        image: &Image,
        directories: Option<DirectoryReport>,
    ) -> Result<BrokerHeartbeatResponse, String> {
        let request = BrokerHeartbeatRequest {
            broker_id: self.id,
            broker_epoch: epoch,
            current_metadata_offset: image.offset(),
            want_fence: wish == Wish::StayFenced,
            want_shut_down: wish == Wish::ShutDown,
            cordoned_log_dirs: directories.as_ref().map(|report| report.cordoned.clone()),
            offline_log_dirs: directories.unwrap_or_default().failed,
        };
        // Half a session, so that there is time for another on a new connection.
        let deadline = time::instant() + (self.config.session_timeout / 2).max(MIN_HEARTBEAT_TIMEOUT);
        match self.channel.call(request, deadline).await {
            Ok(response) if response.error_code.is_ok() => {
                self.answered.set(());
                Ok(response)
            }
            Ok(response) => {
                // Asking again at once would get the same answer.
                time::sleep(self.config.heartbeat_interval).await;
                Err(format!("The controller answered {}.", response.error_code))
            }
            Err(refusal) => Err(refusal.message),
        }
    }
}
