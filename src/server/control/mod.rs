//! The control plane: the metadata quorum, the controller, and a broker's dealings with it.
//!
//! All of it runs on the `control` thread, which takes no partition lock and does no file I/O. Its
//! reads, writes and syncs run on threads of their own, so neither a stalled data disk nor a busy
//! client can get a broker fenced.

mod channel;
mod controller;
mod endpoints;
mod error;
mod handle;
mod lifecycle;
mod liveness;
mod producer_ids;
mod quorum;
mod registration;
mod store;
#[cfg(test)]
mod tests;

use std::net::SocketAddr;
use std::sync::Arc;

pub use channel::{ControllerChannel, ToController};
pub use error::ControlError;
pub use handle::{ControllerHandle, Leadership};
use klamm_config::NodeConfig;
use klamm_log::Storage;
use klamm_metadata::Image;
use klamm_protocol::Uuid;
use klamm_runtime::random;
use klamm_runtime::sync::{Latch, Watch};
use klamm_runtime::task::{Executor, Pool, Task};
pub use lifecycle::Lifecycle;
pub use liveness::{Condemned, Liveness};
pub use producer_ids::ProducerIds;
pub use registration::Registration;
pub use store::{Survey, checkpoint, imported};

use quorum::Quorum;

use crate::monitoring::Counters;
use crate::security::Security;

/// The metadata log is written one batch at a time.
const QUORUM_THREADS: usize = 1;

/// A node's running control plane.
pub struct Control {
    config: Arc<NodeConfig>,
    security: Security,
    cluster_id: String,
    /// Tells this process from earlier ones with the same node id.
    incarnation: Uuid,
    executor: Executor,
    images: Watch<Image>,
    controller: ControllerHandle,
    failure: Watch<Option<ControlError>>,
    /// The controller listeners are bound, if the node has any.
    reachable: Latch,
    stop: Latch,
    stopped: Latch,
    _driver: Task<()>,
    controller_registration: Option<Task<()>>,
}

impl Control {
    /// Recovers the metadata log, which is the first write of a start. It waits for no other
    /// node. If this is the only voter, its controller is active and the first image published on return.
    pub async fn start(
        config: Arc<NodeConfig>,
        storage: &Storage,
        survey: Survey,
        security: Security,
        counters: Arc<Counters>,
    ) -> Result<Self, ControlError> {
        let no_threads = |error: std::io::Error| ControlError::Threads(error.to_string());
        let disk =
            storage.metadata_disk().through(Pool::start("quorum", QUORUM_THREADS).map_err(no_threads)?);
        let executor = Executor::start("control").map_err(no_threads)?;
        let incarnation = Uuid::from_random(random::u128());
        let images = Watch::new(Image::default());

        let opening = Quorum::open(
            Arc::clone(&config),
            (storage.clone(), survey),
            disk,
            incarnation,
            images.clone(),
            security.clone(),
            counters,
        );
        let (quorum, controller) = match executor.spawn(opening).await {
            Ok(opened) => opened,
            Err(error) => {
                executor.stop().await;
                return Err(error);
            }
        };
        let (reachable, stop, stopped, failure) =
            (Latch::new(), Latch::new(), Latch::new(), Watch::new(None));
        let (running, failed, ended) =
            (quorum.run(reachable.clone(), stop.clone()), failure.clone(), stopped.clone());
        let driver = async move {
            failed.set(running.await.err());
            ended.set();
        };
        Ok(Self {
            _driver: executor.spawn(driver),
            cluster_id: storage.cluster_id().to_owned(),
            controller_registration: None,
            config,
            security,
            incarnation,
            executor,
            images,
            controller,
            failure,
            reachable,
            stop,
            stopped,
        })
    }

    /// The control thread, on which the controller listener belongs.
    pub fn executor(&self) -> &Executor {
        &self.executor
    }

    /// The committed metadata.
    pub fn images(&self) -> Watch<Image> {
        self.images.clone()
    }

    /// Whether `image` shows this very process as a controller, and so is no older than its start.
    pub fn is_registered_in(&self, image: &Image) -> bool {
        image.controller(self.config.node_id).is_some_and(|node| node.incarnation == self.incarnation)
    }

    pub fn controller(&self) -> ControllerHandle {
        self.controller.clone()
    }

    pub fn leadership(&self) -> Watch<Leadership> {
        self.controller.leadership()
    }

    /// Joins the quorum, and opens the way to the active controller. A node that is a controller itself has its
    /// first listener `bound`, and registers as one.
    pub fn connect(&mut self, bound: Option<SocketAddr>) -> ControllerChannel {
        self.reachable.set();
        let channel = ControllerChannel::new(
            self.executor.clone(),
            &self.config,
            bound,
            self.leadership(),
            self.security.clone(),
        );
        self.controller_registration = bound.map(|bound| {
            let request = registration::controller_request(&self.config, self.incarnation, bound.port());
            self.executor.spawn(registration::register_controller(channel.clone(), request))
        });
        channel
    }

    /// Ends only if the metadata log fails or the quorum will not have this node, after which the node has to stop.
    pub async fn failed(&self) -> ControlError {
        failure_of(&self.failure).await
    }

    /// Hands over the quorum's leadership if this node has it, and closes the metadata log.
    pub async fn retire(&self) {
        self.stop.set();
        self.stopped.wait().await;
    }

    /// Retires, and ends the control thread.
    pub async fn stop(self) -> Result<(), ControlError> {
        self.retire().await;
        self.executor.stop().await;
        Option::clone(&self.failure.get()).map_or(Ok(()), Err)
    }
}

async fn failure_of(failure: &Watch<Option<ControlError>>) -> ControlError {
    let failure = failure.wait_for(Option::is_some).await;
    Option::clone(&failure).expect("that is what was waited for")
}
