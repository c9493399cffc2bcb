//! The nodes, started through the same entry as the daemon, and the faults that befall them.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use klamm_config::{NodeConfig, StaticConfig};
use klamm_runtime::fs::Disk;
use klamm_runtime::sim::{self, DiskEvent, Host, Process};
use klamm_runtime::sync::{Latch, Notify, oneshot};
use klamm_runtime::time;
use klamm_server::storage::{self, FirstVoters, FormatOptions};

use crate::audit::Audit;
use crate::ghost::{Verdict, Violation, require};
use crate::plan::{Action, Cue, Step};
use crate::scenario::NodeSpec;
use crate::simulation::Simulation;
use crate::trace;

const CLUSTER_ID: &str = "c2ltdWxhdGVkLWtsYW1tLQ";
/// A cue that depends on the node is given up after this.
const LONGEST_CUE: Duration = Duration::from_millis(700);
const LONGEST_SHUTDOWN: Duration = Duration::from_secs(60);

pub struct Node {
    pub host: Host,
    running: RefCell<Option<Running>>,
    /// Whether its recovery has been audited since it last started.
    audited: Cell<bool>,
    countdown: Cell<Option<Cue>>,
    cued: Notify,
}

#[derive(Clone)]
struct Running {
    process: Process,
    stop: Latch,
}

impl Node {
    pub fn new(spec: &NodeSpec) -> Self {
        let (running, audited, countdown) = Default::default();
        Self { host: Host::add(&spec.host), running, audited, countdown, cued: Notify::new() }
    }

    fn running(&self) -> Option<Running> {
        self.running.borrow().clone().filter(|running| running.process.is_alive())
    }

    pub fn process(&self) -> Option<Process> {
        self.running().map(|running| running.process)
    }

    fn count_down(&self, event: &DiskEvent) {
        let is_name =
            matches!(event, DiskEvent::Created(_) | DiskEvent::Renamed { .. } | DiskEvent::Removed(_));
        self.countdown.set(match self.countdown.get() {
            Some(Cue::DiskChanges(left)) => Some(Cue::DiskChanges(left - 1)),
            Some(Cue::NameChanges(left)) if is_name => Some(Cue::NameChanges(left - 1)),
            other => other,
        });
        if let Some(Cue::DiskChanges(0) | Cue::NameChanges(0)) = self.countdown.get() {
            self.countdown.set(None);
            self.cued.notify_waiters();
        }
    }

    async fn wait_for(&self, cue: Cue) {
        if let Cue::After(span) = cue {
            return time::sleep(span).await;
        }
        self.countdown.set(Some(cue));
        let _ = time::timeout(LONGEST_CUE, self.cued.notified()).await;
    }
}

impl Simulation {
    pub fn audit(&self, node: usize) -> Audit<'_> {
        Audit { host: self.nodes[node].host, spec: &self.scenario.nodes[node], ghost: &self.ghost }
    }

    fn config(&self, node: usize) -> NodeConfig {
        let settings = self.scenario.nodes[node].settings.iter().map(|(key, value)| (*key, value.as_str()));
        NodeConfig::new(StaticConfig::from_iter(settings)).unwrap_or_else(|error| panic!("{error}"))
    }

    pub async fn format(self: &Rc<Self>, node: usize) -> Verdict {
        let options = FormatOptions {
            cluster_id: CLUSTER_ID.to_owned(),
            voters: if self.scenario.dynamic_quorum {
                FirstVoters::Standalone
            } else {
                FirstVoters::Unstated
            },
            features: vec![("metadata.version".to_owned(), self.scenario.metadata_version)],
            ..FormatOptions::default()
        };
        let (host, config, (done, outcome)) = (self.nodes[node].host, self.config(node), oneshot::channel());
        host.start(async move { drop(done.send(storage::format(&Disk::inline(), &config, &options).await)) });
        let outcome = outcome.await.expect("nothing kills a format");
        outcome.map_err(|error| Violation::new("X1", format!("the format failed: {error}")))?;

        let simulation = Rc::clone(self);
        host.watch_disk(move |event| {
            match event {
                DiskEvent::Written { path, position, bytes } => {
                    trace::detail(format_args!(
                        "disk: Written({path:?}, {} bytes at {position})",
                        bytes.len()
                    ));
                }
                other => trace::detail(format_args!("disk: {other:?}")),
            }
            simulation.judge(simulation.audit(node).change(event));
            simulation.nodes[node].count_down(event);
        });
        Ok(())
    }

    pub async fn inject(self: &Rc<Self>, Step { node, cue, action }: Step) -> Verdict {
        self.nodes[node].wait_for(cue).await;
        self.act(node, action).await
    }

    pub async fn act(self: &Rc<Self>, index: usize, action: Action) -> Verdict {
        let (node, running) = (&self.nodes[index], self.nodes[index].running());
        trace::event(format_args!("{}: {action:?}", self.scenario.nodes[index].host));
        match (action, running) {
            (Action::Start, None) => self.start(index),
            (Action::Stop, Some(running)) => running.stop.set(),
            (Action::AwaitExit, Some(running)) if running.stop.is_set() => {
                let exited = time::timeout(LONGEST_SHUTDOWN, running.process.ended()).await.is_ok();
                require!(
                    "L4",
                    exited,
                    "the node is still running {LONGEST_SHUTDOWN:?} after it was told to stop"
                );
            }
            (Action::Kill, Some(running)) => {
                self.count_crash(index, "kills");
                running.process.kill();
            }
            (Action::KillInWrite, Some(running)) => {
                self.count_crash(index, "kills in a write");
                running.process.kill_in_next_write();
                let _ = time::timeout(LONGEST_CUE, running.process.ended()).await;
                running.process.kill();
            }
            (Action::LosePower, _) => {
                self.count_crash(index, "power losses");
                self.audit(index).before_power_loss()?;
                let damage = node.host.lose_power();
                trace::count_fault("files torn or cut by a power loss", damage.files);
                trace::count_fault("directory changes undone by a power loss", damage.name_changes);
            }
            (Action::RemoveDerivedFiles { every }, None) => self.remove_derived_files(index, every).await,
            (Action::WriteBack, _) => node.host.write_back(),
            (Action::ResetConnections { one_in }, _) => {
                trace::count_fault("connection resets", node.host.reset_connections(one_in));
            }
            (Action::AdjustClock { jump_ms, drift_ppm }, _) => {
                trace::count_fault("clock jumps", 1);
                self.ghost.borrow_mut().clock_reads(node.host.wall_ms());
                node.host.adjust_clock(jump_ms, drift_ppm);
            }
            _ => {}
        }
        Ok(())
    }

    async fn remove_derived_files(&self, index: usize, every: usize) {
        let host = self.nodes[index].host;
        let victims: Vec<_> = self.audit(index).derived_files().into_iter().step_by(every).collect();
        trace::count_fault("indexes and snapshots removed", victims.len());
        // After the audit of a clean stop, which is made as the node exits.
        time::sleep(Duration::from_millis(1)).await;
        host.power_on();
        let operator = host.start(async move {
            for path in victims {
                Disk::inline().remove(&path).await.expect("it was just listed");
                Disk::inline().sync_dir(path.parent().expect("it is in a folder")).await.expect("it exists");
            }
        });
        operator.ended().await;
    }

    fn count_crash(&self, index: usize, kind: &str) {
        trace::count_fault(kind, 1);
        match self.nodes[index].running() {
            Some(running) if running.stop.is_set() => trace::count_fault("crashes during a shutdown", 1),
            Some(_) if !self.nodes[index].audited.get() => trace::count_fault("crashes during a start", 1),
            _ => {}
        }
    }

    fn start(self: &Rc<Self>, index: usize) {
        let (node, config, stop) = (&self.nodes[index], self.config(index), Latch::new());
        self.ghost.borrow_mut().node_starts();
        node.audited.set(false);
        node.host.power_on();
        let (done, outcome) = oneshot::channel();
        let process = node.host.start({
            let stop = stop.clone();
            async move {
                drop(done.send(klamm_server::run(config, stop).await.map_err(|error| error.to_string())))
            }
        });
        node.running.replace(Some(Running { process, stop: stop.clone() }));
        let simulation = Rc::clone(self);
        sim::spawn_local(async move {
            if let Ok(outcome) = outcome.await {
                simulation.judge(simulation.exited(index, process, outcome, &stop));
            }
        })
        .detach();
    }

    fn exited(&self, index: usize, process: Process, outcome: Result<(), String>, stop: &Latch) -> Verdict {
        outcome.map_err(|error| Violation::new("X1", format!("the node gave up: {error}")))?;
        require!("X1", stop.is_set(), "the node stopped without being told to");
        trace::count_fault("clean stops", 1);
        let node = &self.nodes[index];
        let is_latest = node.running.borrow().as_ref().is_some_and(|running| running.process == process);
        // A node that was stopped before it had recovered leaves its logs as it found them.
        if is_latest && node.audited.get() { self.audit(index).after_clean_stop() } else { Ok(()) }
    }

    /// The node's current process has answered a client, so its recovery is over.
    pub fn node_answers(&self, index: usize) -> Verdict {
        let node = &self.nodes[index];
        if node.running().is_none() || node.audited.replace(true) {
            return Ok(());
        }
        trace::count_work("recoveries audited", 1);
        self.audit(index).after_recovery()
    }
}
