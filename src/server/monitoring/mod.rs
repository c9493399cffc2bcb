//! What a node shows of itself: metrics, health and readiness.
//!
//! The data path only adds to [`Counters`]. Everything else is read when someone asks, from the parts of the node
//! that have been started by then. No label has more values than a stated bound.

mod catalog;
mod collect;
mod counters;
mod exposition;
mod http;
mod lag;
mod log_line;

use std::sync::{Arc, Weak};

pub(crate) use counters::{Counters, Traffic};
use klamm_config::NodeConfig;
use klamm_log::Storage;
use klamm_metadata::Image;
use klamm_net::Gate;
use klamm_runtime::sync::{Mutex, Watch};
use klamm_runtime::task::{self, Task};
use lag::Lag;

use crate::Error;
use crate::broker::Broker;
use crate::control::{Control, Leadership};
use crate::settings::Settings;

/// How far a node has got. It passes through these in order, and may skip some.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Stage {
    #[default]
    Starting,
    Recovering,
    Running,
    Stopping,
}

impl Stage {
    const ALL: [Self; 4] = [Self::Starting, Self::Recovering, Self::Running, Self::Stopping];

    fn name(self) -> &'static str {
        ["starting", "recovering", "running", "stopping"][self as usize]
    }
}

/// Clones share everything.
#[derive(Clone)]
pub(crate) struct Monitor {
    pub counters: Arc<Counters>,
    file: Arc<NodeConfig>,
    parts: Arc<Mutex<Parts>>,
    lag: Arc<Lag>,
}

/// Those that have been started.
#[derive(Clone, Default)]
struct Parts {
    stage: Stage,
    storage: Option<Storage>,
    settings: Option<Settings>,
    quorum: Option<(Watch<Image>, Watch<Leadership>)>,
    broker: Weak<Broker>,
    gates: Vec<Gate>,
}

impl Monitor {
    /// Binds the HTTP listener, which serves for as long as the task is kept.
    pub async fn start(file: Arc<NodeConfig>) -> Result<(Self, Option<Task<()>>), Error> {
        let (counters, parts, lag) = Default::default();
        let monitor = Self { counters, file, parts, lag };
        let server = match &monitor.file.monitoring.http_listener {
            Some(address) => Some(http::serve(monitor.clone(), address).await?),
            None => None,
        };
        Ok((monitor, server))
    }

    /// Also runs the reporters that the settings choose, for as long as the task is kept.
    pub fn watch_node(&self, storage: &Storage, settings: &Settings) -> Task<()> {
        let parts = &mut *self.parts.lock();
        (parts.storage, parts.settings) = (Some(storage.clone()), Some(settings.clone()));
        task::spawn(log_line::report(self.clone(), settings.clone()))
    }

    pub fn watch_quorum(&self, control: &Control) {
        self.parts.lock().quorum = Some((control.images(), control.leadership()));
    }

    /// Consumers' lag is measured on demand, for as long as the task is kept.
    pub fn watch_broker(&self, broker: &Arc<Broker>) -> Task<()> {
        self.parts.lock().broker = Arc::downgrade(broker);
        task::spawn(Arc::clone(&self.lag).keep_measuring(Arc::clone(broker)))
    }

    pub fn watch_connections(&self, gate: &Gate) {
        self.parts.lock().gates.push(gate.clone());
    }

    pub fn enter(&self, stage: Stage) {
        self.parts.lock().stage = stage;
    }

    /// Lets go of the node's parts, and with them of its directories.
    pub fn forget(&self) {
        *self.parts.lock() = Parts { stage: Stage::Stopping, ..Parts::default() };
    }

    fn config(&self) -> Arc<NodeConfig> {
        self.parts.lock().settings.as_ref().map_or_else(|| Arc::clone(&self.file), Settings::current)
    }

    /// Why clients should not be sent here, if there is a reason.
    fn check_ready(&self) -> Result<(), &'static str> {
        let Parts { stage, quorum, broker, .. } = self.parts.lock().clone();
        let Some((images, leadership)) = quorum.filter(|_| stage == Stage::Running) else {
            return Err(stage.name());
        };
        match broker.upgrade() {
            // It goes on serving without a controller, and so stays ready.
            Some(_) if images.get().broker(self.file.node_id).is_some_and(|it| it.is_active()) => Ok(()),
            Some(_) => Err("fenced"),
            None if leadership.get().leader.is_some() => Ok(()),
            None => Err("the quorum has no leader"),
        }
    }
}
