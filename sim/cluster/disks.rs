//! Disks that fail, break or fill, and the operator who restarts a node for it.

use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use klamm_runtime::sim::{self, DiskCalls};
use klamm_runtime::time;

use super::{Node, Term};
use crate::ghost::{Verdict, require};
use crate::simulation::Simulation;
use crate::timeline::Outcome;
use crate::trace;

/// How often the operator looks whether a disk works again.
const LOOK_INTERVAL: Duration = Duration::from_millis(100);

impl Node {
    pub fn log_dir(&self, nth: usize) -> &PathBuf {
        &self.spec.log_dirs[nth % self.spec.log_dirs.len()]
    }

    /// Whether its process may be without one of its directories, now or after a restart.
    pub fn may_lack_disk(&self) -> bool {
        self.is_sick.get() || self.failures.is_any()
    }
}

impl Simulation {
    pub(super) async fn fail_disk(
        self: &Rc<Self>,
        node: &Node,
        calls: DiskCalls,
        count: u32,
        term: &Term,
    ) -> Verdict {
        trace::count_fault("spells of disk errors", 1);
        node.host.fail_disk(calls, count);
        node.fall_sick(term).await?;
        node.host.fail_disk(calls, 0);
        // A read that has failed has changed nothing, so the node has to get over it or to give the directory up.
        if calls == DiskCalls::Reads { Ok(()) } else { self.restart(node).await }
    }

    pub(super) async fn break_disk(self: &Rc<Self>, node: &Node, nth: usize, term: &Term) -> Verdict {
        trace::count_fault("disks broken", 1);
        node.host.set_broken(node.log_dir(nth), true);
        node.fall_sick(term).await?;
        node.host.set_broken(node.log_dir(nth), false);
        self.restart(node).await
    }

    /// It excuses no exit and no logged error, and the node has to get over it by itself.
    pub(super) async fn fill_disk(
        &self,
        node: &Node,
        nth: usize,
        left: u64,
        term: &Term,
    ) -> Verdict<Outcome> {
        if !node.host.fill(node.log_dir(nth), left) {
            return Ok(Outcome::Idle(match node.process() {
                Some(_) => "that disk is full already, or the node has no room set aside on it",
                None => "the node is down",
            }));
        }
        trace::count_fault("disks filled", 1);
        node.was_ever_sick.set(true);
        term.lapse().await?;
        node.host.make_room(node.log_dir(nth));
        Ok(Outcome::Done)
    }

    /// The node has given a directory up, so it is restarted once its disks work.
    pub fn directory_failed(self: &Rc<Self>, node: &Node) -> Verdict {
        let (simulation, id, process) = (Rc::clone(self), node.id(), node.process());
        require!("X1", node.is_sick.get(), "node {id} gives up a directory whose disk has not failed");
        sim::spawn_local(async move {
            let node = simulation.node(id).expect("it has just been seen");
            while node.failures.is_any() {
                time::sleep(LOOK_INTERVAL).await;
            }
            if node.process() == process {
                simulation.judge(simulation.restart(node).await);
            }
        })
        .detach();
        Ok(())
    }

    async fn restart(self: &Rc<Self>, node: &Node) -> Verdict {
        node.tell_to_stop();
        self.hold_down(node, async { Ok(()) }).await
    }
}

impl Node {
    async fn fall_sick(&self, term: &Term) -> Verdict {
        self.set_sick(true);
        let _failure = self.failures.join();
        term.lapse().await
    }
}
