//! A broker's life as the controller sees it (KIP-631): register, catch up, be unfenced, stay alive,
//! and leave.
//!
//! Heartbeats carry all of it. One goes out the moment that the broker has something new to say, so
//! `broker.heartbeat.interval.ms` paces only a broker that is where it wants to be.

use std::sync::Arc;
use std::time::Duration;

use klamm_config::LifecycleConfig;
use klamm_hooks::probe;
use klamm_metadata::Image;
use klamm_protocol::messages::{BrokerHeartbeatRequest, BrokerHeartbeatResponse, BrokerRegistrationRequest};
use klamm_protocol::{BrokerEpoch, ErrorCode, NodeId};
use klamm_runtime::sync::{Latch, Mutex, Watch};
use klamm_runtime::task::Task;
use klamm_runtime::{select, time};
use tracing::{info, warn};

use super::{Control, ControlError, ControllerChannel, Registration, failure_of};

/// The pause before asking again for what the controller has just declined.
const RETRY_BACKOFF: Duration = Duration::from_millis(100);
/// How long a stopping broker waits for the controller's leave. Without it, it stops all the same.
const CONTROLLED_SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(5);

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
    control_failure: Watch<Option<ControlError>>,
    state: Mutex<BrokerState>,
    wish: Watch<Wish>,
    /// `None` until the registration has succeeded, or failed for good.
    registered: Watch<Option<Result<BrokerEpoch, ControlError>>>,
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
            control_failure: control.failure.clone(),
            state: Mutex::new(BrokerState::Starting),
            wish: Watch::new(Wish::StayFenced),
            registered: Watch::new(None),
            caught_up: Latch::new(),
            ended: Latch::new(),
        });
        let (running, request) = (Arc::clone(&shared), registration.into_request(control));
        let heartbeats = control.executor.spawn(async move {
            select! {
                () = running.ended.wait() => {}
                () = running.run(request) => running.ended.set(),
            }
        });
        Self { shared, _heartbeats: Arc::new(heartbeats) }
    }

    /// An image that holds this broker's own registration, and therefore gives it none of the
    /// leaderships of its previous incarnation (KAFKA-18106).
    pub async fn caught_up(&self) -> Result<Arc<Image>, ControlError> {
        self.shared.registration().await?;
        self.shared.unless_failed(self.shared.caught_up.wait()).await?;
        self.shared.enter(BrokerState::Recovery);
        Ok(self.shared.images.get())
    }

    /// Says that the logs are recovered, and gives the first image in which this broker is unfenced.
    pub async fn unfence(&self) -> Result<Arc<Image>, ControlError> {
        let shared = &self.shared;
        let epoch = shared.registration().await?;
        shared.wish.set(Wish::Serve);
        let image =
            shared.unless_failed(shared.images.wait_for(|image| shared.is_unfenced(image, epoch))).await?;
        shared.enter(BrokerState::Running);
        Ok(image)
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
        Option::clone(&self.shared.registered.get())?.ok()
    }

    /// Has the controller take this broker's leaderships away, then ends the heartbeats.
    pub async fn shut_down(&self) {
        let shared = &self.shared;
        shared.enter(BrokerState::ShuttingDown);
        if shared.config.controlled_shutdown && *shared.wish.get() == Wish::Serve {
            shared.wish.set(Wish::ShutDown);
            if time::timeout(CONTROLLED_SHUTDOWN_TIMEOUT, shared.unless_failed(shared.ended.wait()))
                .await
                .is_err()
            {
                probe!("lifecycle.shutdown_timed_out");
                warn!(
                    "the controller did not allow the shutdown within {CONTROLLED_SHUTDOWN_TIMEOUT:?}; going on"
                );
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

    async fn registration(&self) -> Result<BrokerEpoch, ControlError> {
        let outcome = self.unless_failed(self.registered.wait_for(Option::is_some)).await?;
        Option::clone(&outcome).expect("that is what was waited for")
    }

    async fn unless_failed<T>(&self, wait: impl Future<Output = T>) -> Result<T, ControlError> {
        select! {
            output = wait => Ok(output),
            error = failure_of(&self.control_failure) => Err(error),
        }
    }

    fn is_unfenced(&self, image: &Image, epoch: BrokerEpoch) -> bool {
        image.broker(self.id).is_some_and(|broker| broker.epoch == epoch && !broker.fenced)
    }

    /// Ends when the controller lets the broker go, or will not have it.
    async fn run(&self, request: BrokerRegistrationRequest) {
        let outcome = self.register(request).await;
        self.registered.set(Some(outcome.clone()));
        if let Ok(epoch) = outcome {
            self.keep_in_touch(epoch).await;
        }
    }

    async fn register(&self, request: BrokerRegistrationRequest) -> Result<BrokerEpoch, ControlError> {
        let timeout = self.config.registration_timeout;
        let deadline = time::instant() + timeout;
        loop {
            let last = match self.channel.call(request.clone(), deadline).await {
                Ok(response) => match response.error_code {
                    ErrorCode::NONE => return Ok(response.broker_epoch),
                    ErrorCode::DUPLICATE_BROKER_REGISTRATION => {
                        "another live process has its node.id".to_owned()
                    }
                    code => return Err(ControlError::RegistrationRefused(explain_refusal(code))),
                },
                Err(refusal) => refusal.message,
            };
            if time::instant() + RETRY_BACKOFF >= deadline {
                return Err(ControlError::RegistrationTimedOut { timeout, last });
            }
            time::sleep(RETRY_BACKOFF).await;
        }
    }

    async fn keep_in_touch(&self, epoch: BrokerEpoch) {
        loop {
            let (wish, image) = (self.wish.get(), self.images.get());
            let next_due = time::instant() + self.config.heartbeat_interval;
            let granted = match (*wish, self.heartbeat(epoch, *wish, &image).await) {
                (_, None) => false,
                (Wish::StayFenced, Some(response)) => response.is_caught_up,
                (Wish::Serve, Some(response)) => !response.is_fenced,
                (Wish::ShutDown, Some(response)) if response.should_shut_down => return,
                (Wish::ShutDown, Some(_)) => false,
            };
            if granted {
                self.caught_up.set();
                let fenced =
                    |later: &Image| later.offset() > image.offset() && !self.is_unfenced(later, epoch);
                select! {
                    _ = self.wish.changed_since(&wish) => {}
                    _ = self.images.wait_for(fenced), if *wish == Wish::Serve => {
                        probe!("lifecycle.fenced_while_running");
                        warn!("broker {} missed its heartbeats and was fenced; asking to come back", self.id);
                    }
                    () = time::sleep_until(next_due) => {}
                }
            } else {
                select! {
                    _ = self.wish.changed_since(&wish) => {}
                    _ = self.images.changed_since(&image) => {}
                    () = time::sleep_until(next_due.min(time::instant() + RETRY_BACKOFF)) => {}
                }
            }
        }
    }

    /// `None` if it went unanswered or was refused.
    async fn heartbeat(
        &self,
        epoch: BrokerEpoch,
        wish: Wish,
        image: &Image,
    ) -> Option<BrokerHeartbeatResponse> {
        let request = BrokerHeartbeatRequest {
            broker_id: self.id,
            broker_epoch: epoch,
            current_metadata_offset: image.offset(),
            want_fence: wish == Wish::StayFenced,
            want_shut_down: wish == Wish::ShutDown,
            ..Default::default()
        };
        // Half a session, so that there is time for another on a new connection.
        let deadline = time::instant() + (self.config.session_timeout / 2).max(RETRY_BACKOFF);
        let problem = match self.channel.call(request, deadline).await {
            Ok(response) if response.error_code.is_ok() => return Some(response),
            Ok(response) => {
                // Asking again at once would get the same answer.
                time::sleep(self.config.heartbeat_interval).await;
                response.error_code.to_string()
            }
            Err(refusal) => refusal.message,
        };
        warn!("a heartbeat of broker {} failed: {problem}", self.id);
        None
    }
}

fn explain_refusal(code: ErrorCode) -> String {
    let cause = match code {
        ErrorCode::INCONSISTENT_CLUSTER_ID => "its directories were formatted for another cluster",
        ErrorCode::UNSUPPORTED_VERSION => "the cluster uses a feature level that it does not support",
        ErrorCode::INVALID_REGISTRATION => {
            "a directory.id in meta.properties is reserved, or is another broker's"
        }
        _ => "see the controller's log",
    };
    format!("{cause} ({code})")
}
