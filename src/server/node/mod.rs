//! A node's life, the same for the daemon and the simulator.
//!
//! | Starting | Stopping |
//! |---|---|
//! | 1. Lock the directories, and check them without writing | 6. Release them |
//! | 2. Recover the metadata log, join the quorum, serve the controller listeners | 5. Resign from leading the quorum, and close its log |
//! | 3. Register the broker, and catch up with the metadata | 4. Write the checkpoints and the clean marker |
//! | 4. Recover the logs | 3. Sync and close the logs |
//! | 5. Get unfenced, and take up the partitions' roles | 2. Close the broker listeners |
//! | 6. Bind the broker listeners | 1. Give up leadership, and get fenced |
//!
//! A stop or a failure at any step undoes the steps before it, and no others.

mod broker_role;
mod descriptors;
mod error;
mod gates;
mod listeners;
mod listening;
mod pools;

use std::sync::Arc;
use std::time::Duration;

use descriptors::Descriptors;
pub use error::Error;
use futures_util::future::BoxFuture;
pub(crate) use gates::resolve_all;
use klamm_config::NodeConfig;
use klamm_log::Storage;
use klamm_runtime::fs::Disk;
use klamm_runtime::sync::Latch;
use klamm_runtime::task::{self, Pool, Threads};
use klamm_runtime::{select, time};
use listeners::Bound;
pub(crate) use listeners::vet;
use tracing::info;

use crate::api::{ControllerApis, Dispatcher, sweep_tokens};
use crate::control::{Control, Liveness};
use crate::monitoring::{Monitor, Stage};
use crate::quotas::{self, Quotas};
use crate::settings::{Settings, load_policy};
use crate::storage::{before_start, storage_settings};

/// How often a node that is only a controller removes the files that it has trimmed off its log.
const SWEEP_INTERVAL: Duration = Duration::from_secs(10);

/// What both roles of a node share.
struct Node {
    /// The file alone. What can change on a running node is read from `settings`.
    config: Arc<NodeConfig>,
    settings: Settings,
    descriptors: Descriptors,
    storage: Storage,
    pool: Pool,
    monitor: Monitor,
    stop: Latch,
}

/// Runs a node until `stop` is set or it fails, and then stops it cleanly. A failure of the quorum sets `stop`.
pub fn run(config: NodeConfig, stop: Latch) -> BoxFuture<'static, Result<(), Error>> {
    // Boxed, or each crate that calls this would compile the whole server again.
    Box::pin(live(config, stop))
}

async fn live(config: NodeConfig, stop: Latch) -> Result<(), Error> {
    let (config, descriptors) = (Arc::new(load_policy(config).await?), Descriptors::share_out());
    let (monitor, _http) = Monitor::start(Arc::clone(&config)).await?;
    let id = config.node_id;
    let pool = Pool::start("io", config.network.io_threads).map_err(Error::Threads)?;
    let storage = Storage::open(storage_settings(&config, descriptors.files), &pool).await?;
    info!("Klamm {} starts as node {id} of cluster {}", env!("CARGO_PKG_VERSION"), storage.cluster_id());
    let settings = Settings::new(Arc::clone(&config), storage.cluster_id(), Disk::new(pool.clone()));
    let survey = select! {
        survey = before_start(&storage, &settings) => survey?,
        () = stop.wait() => return Ok(()),
    };
    let reporters = monitor.watch_node(&storage, &settings);
    let security = settings.security().clone();
    let started =
        Control::start(Arc::clone(&config), &storage, survey, security, Arc::clone(&monitor.counters)).await;
    let mut control = started.inspect_err(|_| monitor.forget())?;
    monitor.watch_quorum(&control);
    let node = Node { config, settings, descriptors, storage: storage.clone(), pool, monitor, stop };
    let served = node.serve(&mut control).await;
    node.monitor.forget();
    drop((node, reporters));
    let stopped = control.stop().await;
    // The locks are held until the metadata log is closed.
    drop(storage);
    served?;
    stopped?;
    info!("node {id} has stopped");
    Ok(())
}

impl Node {
    async fn serve(&self, control: &mut Control) -> Result<(), Error> {
        let pool = self.pool.clone();
        let _size =
            pools::follow(&self.settings, "num.io.threads", |it| it.io_threads, move |n| pool.resize(n));
        let mut sockets = Vec::new();
        for listener in &self.config.listeners.controller {
            sockets.push(Bound::bind(listener, &self.config.network).await?);
        }
        let channel = control.connect(sockets.first().map(Bound::address));
        let _listeners = self.config.roles.controller.then(|| {
            let apis = ControllerApis {
                settings: self.settings.clone(),
                cluster_id: self.storage.cluster_id().to_owned(),
                controller: control.controller(),
                images: control.images(),
                liveness: Liveness::start(control),
                counters: Arc::clone(&self.monitor.counters),
                quotas: Quotas::new(quotas::window(self.config.quotas.controller_window)),
            };
            let (gate, limits) = gates::for_controller(&self.settings, self.descriptors);
            self.monitor.watch_connections(&gate);
            let service = Arc::new(Dispatcher(Arc::new(apis)));
            let sweeper = task::spawn(sweep_tokens(Arc::clone(&service.0)));
            let threads = Threads::of("control", control.executor().clone());
            let serve = |socket: Bound| {
                socket.serve(Arc::clone(&service), threads.clone(), gate.clone(), &self.config.network)
            };
            (Vec::from_iter(sockets.into_iter().map(serve)), limits, sweeper)
        });

        let roles = async {
            if self.config.roles.broker {
                return broker_role::run(self, control, channel).await;
            }
            self.monitor.enter(Stage::Running);
            // A broker's housekeeping does this too.
            let sweep = async {
                while time::timeout(SWEEP_INTERVAL, self.stop.wait()).await.is_err() {
                    self.storage.sweep(time::instant()).await;
                }
            };
            select! {
                () = sweep => Ok(()),
                error = self.settings.follow(control, &channel) => Err(error.into()),
            }
        };
        // `Control::stop` reports the failure. Here it only starts the orderly stop.
        let watch_quorum = async {
            control.failed().await;
            self.stop.set();
            std::future::pending().await
        };
        let outcome = select! {
            outcome = roles => outcome,
            never = watch_quorum => never,
            never = self.settings.security().keep_current(self.settings.configs()) => never,
        };
        self.monitor.enter(Stage::Stopping);
        // While the listeners are open, so that the last decisions can still be committed.
        control.retire().await;
        outcome
    }
}
