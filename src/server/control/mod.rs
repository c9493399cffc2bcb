//! The control plane: the metadata quorum, the controller, and a broker's dealings with it.
//!
//! All of it runs on the `control` thread, which takes no partition lock and does no file I/O. Its
//! reads, writes and syncs run on threads of their own, so neither a stalled data disk nor a busy
//! client can get a broker fenced.

mod channel;
mod controller;
mod error;
mod lifecycle;
mod producer_ids;
mod quorum;
mod registration;
mod store;
#[cfg(test)]
mod tests;

use std::net::SocketAddr;
use std::sync::Arc;

pub use channel::ControllerChannel;
pub use controller::ControllerHandle;
pub use error::ControlError;
use klamm_config::NodeConfig;
use klamm_controller::Identity;
use klamm_log::Storage;
use klamm_metadata::Image;
use klamm_protocol::Uuid;
use klamm_raft::Raft;
use klamm_runtime::fs::Disk;
use klamm_runtime::random;
use klamm_runtime::sync::{Latch, Watch};
use klamm_runtime::task::{Executor, Pool, Task};
pub use lifecycle::Lifecycle;
pub use producer_ids::ProducerIds;
pub use registration::Registration;
pub use store::checkpoint;

use controller::Driver;
use quorum::Quorum;
use store::Survey;

/// The metadata log is written one batch at a time.
const QUORUM_THREADS: usize = 1;

/// A node's running control plane.
pub struct Control {
    config: Arc<NodeConfig>,
    cluster_id: String,
    /// Tells this process from earlier ones with the same node id.
    incarnation: Uuid,
    executor: Executor,
    images: Watch<Image>,
    controller: ControllerHandle,
    failure: Watch<Option<ControlError>>,
    stop: Latch,
    driver: Task<()>,
    controller_registration: Option<Task<()>>,
}

impl Control {
    /// Checks the metadata without changing it, and only then recovers the log, wins the election and
    /// activates the controller. The first image is published on return.
    pub async fn start(config: Arc<NodeConfig>, storage: &Storage) -> Result<Self, ControlError> {
        let no_threads = |error: std::io::Error| ControlError::Threads(error.to_string());
        let disk = Disk::new(Pool::start("quorum", QUORUM_THREADS).map_err(no_threads)?);
        let executor = Executor::start("control").map_err(no_threads)?;
        let incarnation = Uuid::from_random(random::u128());
        let images = Watch::new(Image::default());

        let activation = activate(Arc::clone(&config), storage.clone(), disk, incarnation, images.clone());
        let (driver, controller) = match executor.spawn(activation).await {
            Ok(active) => active,
            Err(error) => {
                executor.stop().await;
                return Err(error);
            }
        };
        let (stop, failure) = (Latch::new(), Watch::new(None));
        let (running, failed) = (driver.run(stop.clone()), failure.clone());
        Ok(Self {
            driver: executor.spawn(async move { failed.set(running.await.err()) }),
            cluster_id: storage.cluster_id().to_owned(),
            controller_registration: None,
            config,
            incarnation,
            executor,
            images,
            controller,
            failure,
            stop,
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

    pub fn controller(&self) -> ControllerHandle {
        self.controller.clone()
    }

    /// Opens the way to the controller, whose first listener is now `bound`, and registers this node
    /// as a controller through it.
    pub fn connect(&mut self, bound: SocketAddr) -> ControllerChannel {
        let channel = ControllerChannel::new(self.executor.clone(), self.config.node_id, bound);
        let request = registration::controller_request(&self.config, self.incarnation, bound.port());
        let registering = registration::register_controller(channel.clone(), request);
        self.controller_registration = Some(self.executor.spawn(registering));
        channel
    }

    /// Ends only if the metadata log fails, after which the node has to stop.
    pub async fn failed(&self) -> ControlError {
        failure_of(&self.failure).await
    }

    /// Finishes the write in hand, closes the metadata log and ends the control thread.
    pub async fn stop(self) -> Result<(), ControlError> {
        self.stop.set();
        self.driver.await;
        self.executor.stop().await;
        Option::clone(&self.failure.get()).map_or(Ok(()), Err)
    }
}

async fn activate(
    config: Arc<NodeConfig>,
    storage: Storage,
    disk: Disk,
    incarnation: Uuid,
    images: Watch<Image>,
) -> Result<(Driver, ControllerHandle), ControlError> {
    if !config.roles.controller {
        return Err(ControlError::BrokerOnly);
    }
    let (on_disk, dir) = (disk.clone(), storage.metadata_dir().to_owned());
    let configured = registration::configured_membership(&config);
    let Survey { membership, election, log_end, replay, bootstrap, repairs } =
        disk.drive(async move { Survey::take(&on_disk, &dir, configured).await }).await?;
    let local = registration::local_voter(&config, storage.metadata_directory_id());
    let raft = Raft::restore(local, membership, election, log_end)?;

    // Nothing on disk has changed up to here.
    let identity = Identity {
        cluster_id: storage.cluster_id().to_owned(),
        local_broker: config.roles.broker.then_some((config.node_id, incarnation)),
    };
    let log_config = Arc::new(config.metadata_log_config());
    let quorum = Quorum::open(raft, (repairs, log_end), storage, log_config, disk).await?;
    Driver::activate(quorum, (replay, bootstrap), config, identity, images).await
}

async fn failure_of(failure: &Watch<Option<ControlError>>) -> ControlError {
    let failure = failure.wait_for(Option::is_some).await;
    Option::clone(&failure).expect("that is what was waited for")
}
