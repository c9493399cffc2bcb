//! The nodes, started through the same entry as the daemon, and kept running as a supervisor would.
//!
//! A node is started whenever its process has ended and no fault holds it down.

mod count;
mod disks;
mod faults;
mod operator;
mod replacement;
mod rot;
mod skip;
mod targets;

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use count::Count;
pub use faults::Term;
use klamm_config::{NodeConfig, StaticConfig};
use klamm_protocol::{DirectoryId, LeaderEpoch, NodeId, Offset};
use klamm_raft::RoleName;
use klamm_runtime::sim::{self, Host, Process};
use klamm_runtime::sync::{Latch, oneshot};
use klamm_runtime::{select, time};
pub use operator::CLUSTER_ID;
pub use replacement::Voters;
use rot::Rot;

use crate::audit::Audit;
use crate::ghost::{Verdict, Violation, require};
use crate::plan::{Danger, NodeSpec};
use crate::simulation::Simulation;
use crate::timeline::{self, Life, What};
use crate::trace;

/// How long the supervisor waits after a node has given up.
const RESTART_DELAY: Duration = Duration::from_millis(300);
const LONGEST_SHUTDOWN: Duration = Duration::from_secs(90);

pub struct Node {
    pub spec: NodeSpec,
    pub host: Host,
    /// Its role in the quorum, in which epoch, and since when.
    pub seat: Cell<Option<(RoleName, LeaderEpoch, Duration)>>,
    /// `None` once the end of its process has been dealt with.
    running: RefCell<Option<Running>>,
    /// How many faults keep it from being started, how many keep it paused, and how many make its disk fail.
    holds: Count,
    pauses: Count,
    failures: Count,
    /// An operator is at work on its disk, and no fault strikes meanwhile.
    is_serviced: Cell<bool>,
    /// It has been stopped because the run is over, which is no fault.
    is_retired: Cell<bool>,
    /// The present process may have met with a failing disk.
    is_sick: Cell<bool>,
    pub was_ever_sick: Cell<bool>,
    /// A request to unregister it has been sent, and can take effect at any time.
    pub may_be_expelled: Cell<bool>,
    /// The indexes that a fault has garbled, or whose segment it has, each as `TOPIC-P/NAME`.
    garbled: RefCell<BTreeSet<PathBuf>>,
    /// The batch that is rotten on it now, and the offsets of all that ever were.
    rot: RefCell<Option<Rot>>,
    rotted: RefCell<BTreeSet<Offset>>,
    /// A recovery may have cut a rotten batch off, which each start says again until one has got through.
    may_report_cut: Cell<bool>,
    /// The metadata directory that it has lost, for as long as that is among the voters.
    pub lost_directory: Cell<Option<DirectoryId>>,
}

#[derive(Clone)]
struct Running {
    process: Process,
    stop: Latch,
    /// Set once its end has been dealt with.
    buried: Latch,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    Down,
    Starting,
    Running,
    Stopping,
}

impl Node {
    pub fn new(spec: &NodeSpec) -> Self {
        Self {
            spec: spec.clone(),
            host: Host::add(&spec.host()),
            seat: Cell::default(),
            running: RefCell::default(),
            holds: Count::default(),
            pauses: Count::default(),
            failures: Count::default(),
            is_serviced: Cell::default(),
            is_retired: Cell::default(),
            is_sick: Cell::default(),
            was_ever_sick: Cell::default(),
            may_be_expelled: Cell::default(),
            garbled: RefCell::default(),
            rot: RefCell::default(),
            rotted: RefCell::default(),
            may_report_cut: Cell::default(),
            lost_directory: Cell::default(),
        }
    }

    pub fn id(&self) -> NodeId {
        self.spec.id
    }

    fn running(&self) -> Option<Running> {
        self.running.borrow().clone()
    }

    pub fn process(&self) -> Option<Process> {
        self.running.borrow().as_ref().map(|running| running.process).filter(|process| process.is_alive())
    }

    pub fn is_paused(&self) -> bool {
        self.pauses.is_any()
    }

    fn tell_to_stop(&self) {
        if let Some(running) = self.running().filter(|running| !running.stop.is_set()) {
            timeline::on(self.id(), What::Life(Life::Stopping));
            running.stop.set();
        }
    }

    fn set_sick(&self, is_sick: bool) {
        self.is_sick.set(is_sick);
        self.was_ever_sick.set(self.was_ever_sick.get() || is_sick);
        trace::excuse_errors(self.host, is_sick || self.has_rot() || self.may_report_cut.get());
    }

    /// L4: it does not take for ever to end, once it has been told to.
    async fn ended(&self) -> Verdict {
        let Some(running) = self.running() else { return Ok(()) };
        while time::timeout(LONGEST_SHUTDOWN, running.buried.wait()).await.is_err() {
            let (id, is_paused) = (self.id(), self.is_paused());
            require!("L4", is_paused, "node {id} still runs {LONGEST_SHUTDOWN:?} after it was told to stop");
        }
        Ok(())
    }
}

impl Simulation {
    pub fn node(&self, id: NodeId) -> Option<&Node> {
        self.nodes.iter().find(|node| node.id() == id)
    }

    pub fn phase(&self, node: &Node) -> Phase {
        let is_up = || match node.spec.is_broker {
            true => self.oversight.borrow().has_recovered(node.id()),
            false => node.seat.get().is_some(),
        };
        match &*node.running.borrow() {
            None => Phase::Down,
            Some(running) if running.stop.is_set() => Phase::Stopping,
            Some(_) if is_up() => Phase::Running,
            Some(_) => Phase::Starting,
        }
    }

    pub fn audit<'a>(&'a self, node: &'a Node) -> Audit<'a> {
        let Node { host, spec, garbled, .. } = node;
        Audit { host: *host, spec, ghost: &self.ghost, has_failed: node.is_sick.get(), garbled }
    }

    fn config(&self, node: &Node) -> NodeConfig {
        let file = self.plan.cluster.file(&node.spec);
        let settings =
            StaticConfig::from_iter(file.iter().map(|(key, value)| (key.as_str(), value.as_str())));
        NodeConfig::new(settings).unwrap_or_else(|error| panic!("{error}"))
    }

    pub async fn start_cluster(self: &Rc<Self>) -> Verdict {
        for (index, node) in self.nodes.iter().enumerate() {
            timeline::add_node(node.id(), node.host);
            self.format(node, node.spec.is_voter).await?;
            let directories = node.spec.log_dirs.iter().chain([&node.spec.metadata_dir]).cloned().collect();
            self.oversight.borrow_mut().add_node(node.id(), node.host, directories);
            let simulation = Rc::clone(self);
            node.host.watch_disk(move |event| {
                simulation.judge(simulation.disk_changed(&simulation.nodes[index], event));
            });
        }
        self.nodes.iter().for_each(|node| self.revive(node));
        Ok(())
    }

    /// Stops the nodes that are `wanted`, for good.
    pub async fn stop_nodes(&self, wanted: impl Fn(&NodeSpec) -> bool) -> Verdict {
        let nodes = || self.nodes.iter().filter(|node| wanted(&node.spec));
        for node in nodes() {
            std::mem::forget(node.holds.join());
            node.is_retired.set(true);
            node.tell_to_stop();
        }
        for node in nodes() {
            node.ended().await?;
        }
        Ok(())
    }

    /// Keeps a node from being started until its process has ended and `time` has passed after that.
    async fn hold_down<T>(
        self: &Rc<Self>,
        node: &Node,
        time: impl Future<Output = Verdict<T>>,
    ) -> Verdict<T> {
        let hold = node.holds.join();
        node.ended().await?;
        let outcome = time.await?;
        drop(hold);
        self.revive(node);
        Ok(outcome)
    }

    fn revive(self: &Rc<Self>, node: &Node) {
        if node.holds.is_any() || node.running().is_some() {
            return;
        }
        let (id, config, stop) = (node.id(), self.config(node), Latch::new());
        trace::event(format_args!("node {id} starts"));
        timeline::on(id, What::Life(Life::Started));
        self.foresee_recovery(node);
        self.ghost().node_starts(id);
        self.oversight.borrow_mut().started(id);
        self.configs.borrow_mut().node_starts(id);
        self.access.borrow_mut().node_starts(id, self.oversight.borrow().metadata_end());
        node.set_sick(node.failures.is_any());
        node.host.power_on();
        let (done, mut outcome) = oneshot::channel();
        let process = node.host.start({
            let stop = stop.clone();
            async move {
                drop(done.send(klamm_server::run(config, stop).await.map_err(|error| error.to_string())))
            }
        });
        let buried = Latch::new();
        node.running.replace(Some(Running { process, stop, buried: buried.clone() }));
        let simulation = Rc::clone(self);
        sim::spawn_local(async move {
            select! {
                () = buried.wait() => return,
                () = process.ended() => {}
            }
            let node = simulation.node(id).expect("it was started");
            simulation.judge(simulation.bury(node, outcome.try_recv().ok()));
            time::sleep(RESTART_DELAY).await;
            simulation.revive(node);
        })
        .detach();
    }

    /// Deals with the end of a process. `outcome` is what it returned, unless it was killed.
    fn bury(&self, node: &Node, outcome: Option<Result<(), String>>) -> Verdict {
        let (id, Some(running)) = (node.id(), node.running.take()) else { return Ok(()) };
        timeline::on(id, What::Life(Life::ended_with(outcome.clone())));
        running.buried.set();
        node.seat.set(None);
        node.may_report_cut.update(|may| may && !self.oversight.borrow().has_recovered(id));
        self.cues.signal(Danger::Down, id);
        match outcome {
            Some(Ok(())) => {
                self.oversight.borrow_mut().exited(id);
                require!("X1", running.stop.is_set(), "node {id} stopped without being told to");
                trace::event(format_args!("node {id} has stopped"));
                if !node.is_retired.get() {
                    trace::count_fault("clean stops", 1);
                }
                if node.is_sick.get() || node.has_rot() {
                    Ok(())
                } else {
                    self.audit(node).after_clean_stop()
                }
            }
            Some(Err(error)) => {
                self.oversight.borrow_mut().killed(id);
                trace::event(format_args!("node {id} gives up: {error}"));
                let is_expelled = node.may_be_expelled.get() && error.contains("unregistered");
                match node.is_sick.get() || is_expelled {
                    true => Ok(()),
                    false => Err(Violation::new("X1", format!("node {id} gave up: {error}"))),
                }
            }
            None => {
                self.oversight.borrow_mut().killed(id);
                Ok(())
            }
        }
    }
}
