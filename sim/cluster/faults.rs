//! Carrying faults out, and undoing them.

use std::rc::Rc;
use std::time::Duration;

use klamm_protocol::NodeId;
use klamm_runtime::sim::{self, Blockage, Obstacle};
use klamm_runtime::sync::Latch;
use klamm_runtime::task::Task;
use klamm_runtime::{select, time};

use super::{Node, Phase};
use crate::ghost::Verdict;
use crate::plan::{Action, Profile, Step, Target};
use crate::simulation::Simulation;
use crate::timeline::{self, Life, Outcome, What};
use crate::{trace, workload};

/// A process that is to die in a write is killed anyway after this.
const LONGEST_WAIT_FOR_WRITE: Duration = Duration::from_millis(700);
const METADATA_POOL: &str = "quorum";
const NO_MOMENT: &str = "its moment has not come";

/// How long a fault lasts: so long, or until the latch is set.
#[derive(Clone)]
pub struct Term {
    pub longest: Duration,
    pub end: Latch,
}

impl Term {
    pub(super) async fn lapse(&self) -> Verdict {
        select! {
            () = self.end.wait() => Ok(()),
            () = time::sleep(self.longest) => Ok(()),
        }
    }
}

impl Simulation {
    /// Carries out a step whose time has come. One with a cue waits for that, unless the run is healed first.
    pub fn take_step(self: &Rc<Self>, step: Step) {
        let simulation = Rc::clone(self);
        sim::spawn_local(async move {
            let timeouts = simulation.plan.cluster.timeouts();
            let due =
                async { simulation.cues.wait(step.cue?, timeouts.session + timeouts.replica_lag).await };
            let excuse = |why| Outcome::Idle(why).tell(None, &step);
            let cued = select! {
                () = simulation.healed.wait() => return step.cue.iter().for_each(|_| excuse(NO_MOMENT)),
                cued = due => cued,
            };
            let term = Term { longest: step.lasting, end: simulation.healed.clone() };
            let victims = simulation.resolve(&step.fault.target, cued).into_iter().map(Node::id);
            let is_overdue = step.cue.is_some() && cued.is_none();
            if victims.len() == 0 {
                excuse(if step.fault.target == Target::Cued { NO_MOMENT } else { "no node has that role" });
            } else if is_overdue {
                timeline::remark(None, format_args!("\"{step}\" waits no longer, as {NO_MOMENT}"));
            }
            victims.for_each(|id| simulation.strike(id, &step.fault.action, &term).detach());
        })
        .detach();
    }

    /// The task ends when the fault is undone.
    pub fn strike(self: &Rc<Self>, id: NodeId, action: &Action, term: &Term) -> Task<()> {
        let (simulation, action, term) = (Rc::clone(self), action.clone(), term.clone());
        sim::spawn_local(async move {
            let node = simulation.node(id).expect("a target is one of the nodes");
            if term.end.is_set() {
                return;
            } else if let Some(why) = simulation.ban(node, &action).or(simulation.misfit(node, &action)) {
                return Outcome::Idle(why).tell(Some(id), &action);
            }
            // These two do their harm at once, and none to a node that has stopped cleanly.
            if simulation.draws_on_budget(node, &action)
                && !matches!(action, Action::Kill | Action::LosePower)
            {
                simulation.oversight.borrow_mut().doomed(id);
            }
            trace::event(format_args!("node {id}: {action}"));
            let is_down = node.process().is_none();
            if is_down && action == Action::Stop {
                timeline::remark(Some(id), "\"stop\" only keeps it down");
                return simulation.judge(simulation.act(node, &action, &term).await.map(drop));
            }
            let undone = timeline::fault(id, &action, &term);
            if is_down && hampers_disk(&action) {
                timeline::remark(
                    Some(id),
                    format_args!("\"{action}\" finds it down, and matters only once it starts"),
                );
            }
            simulation.judge(simulation.act(node, &action, &term).await.map(undone));
        })
    }

    /// Why the action means nothing for this node now.
    fn misfit(&self, node: &Node, action: &Action) -> Option<&'static str> {
        match action {
            Action::WipeVoter => (!self.may_replace_voter(node))
                .then_some("it needs one of three or more voters that no step has changed"),
            Action::RemoveDerivedFiles { .. } | Action::RemovePartition { .. } | Action::GarbleIndexes => {
                (self.phase(node) != Phase::Down).then_some("the node is not down")
            }
            Action::Kill | Action::KillInWrite | Action::Pause => {
                node.process().is_none().then_some("the node is down")
            }
            _ => None,
        }
    }

    /// A broker that is stopped before it has taken up its partitions leaves no proof of a clean stop.
    pub fn draws_on_budget(&self, node: &Node, action: &Action) -> bool {
        let is_unclean = match action {
            Action::Kill | Action::KillInWrite | Action::LosePower | Action::Wipe => true,
            Action::RemovePartition { .. } => true,
            Action::Stop => self.phase(node) == Phase::Starting,
            _ => false,
        };
        is_unclean && self.plan.profile == Profile::Budgeted
    }

    /// Why no such fault may strike this node now.
    pub fn ban(&self, node: &Node, action: &Action) -> Option<&'static str> {
        if node.is_serviced.get() {
            return Some("an operator is at work on the node's files");
        }
        (self.draws_on_budget(node, action) && !self.oversight.borrow().within_budget(node.id()))
            .then_some("it could lose records, which profile budgeted rules out")
    }

    async fn act(self: &Rc<Self>, node: &Node, action: &Action, term: &Term) -> Verdict<Outcome> {
        let done = |()| Outcome::Done;
        match *action {
            Action::Stop => {
                node.tell_to_stop();
                return self.hold_down(node, term.lapse()).await.map(done);
            }
            Action::Kill | Action::KillInWrite | Action::LosePower | Action::Wipe => {
                return self.crash(node, action, term).await.map(done);
            }
            Action::WipeVoter => return self.replace_voter(node, term).await.map(done),
            Action::Corrupt { ref partition, back, epoch_starts } => {
                return self.corrupt(node, partition, back, epoch_starts, term).await;
            }
            Action::SkipOffsets { ref partition, to } => return self.skip_offsets(partition, to).await,
            Action::Pause => {
                let process = node.process().expect("a node that is down is not paused");
                trace::count_fault("pauses", 1);
                process.pause();
                timeline::on(node.id(), What::Life(Life::Paused));
                // A node that is killed meanwhile stays out for as long as the pause would have kept it.
                let shares = (node.pauses.join(), node.holds.join());
                term.lapse().await?;
                drop(shares);
                if let Some(process) = node.process().filter(|_| !node.is_paused()) {
                    process.resume();
                    timeline::on(node.id(), What::Life(Life::Resumed));
                }
                self.revive(node);
            }
            Action::Block { blockage, way, traffic, ref peers } => {
                let routes = self.routes(node, way, traffic, peers).into_iter();
                let obstacles: Vec<_> = routes.map(|route| Obstacle::place(route, blockage)).collect();
                let kind = match blockage {
                    Blockage::Silence => "partitions",
                    Blockage::Refusal => "spells of false refusals",
                    Blockage::Requests { .. } => "spells of late requests",
                    Blockage::Replies { .. } => "spells of late replies",
                };
                if let idle @ Outcome::Idle(_) = count_victims(kind, obstacles.len().min(1)) {
                    return Ok(idle);
                }
                term.lapse().await?;
            }
            Action::Reset { one_in } => {
                return Ok(count_victims("connection resets", node.host.reset_connections(one_in)));
            }
            Action::HalfOpen { one_in } => {
                return Ok(count_victims(
                    "connections left half open",
                    node.host.half_close_connections(one_in),
                ));
            }
            Action::StallDisk { .. } | Action::StallWrites | Action::StallMetadata => {
                trace::count_fault("disk stalls", 1);
                // A job that has begun to wait cannot be woken, so a stall must not outlast the steps.
                let span = term.longest.min(self.plan.length.saturating_sub(sim::elapsed()));
                let is_stalled: fn(&str) -> bool = match action {
                    Action::StallDisk { data_only: false } => |_| true,
                    Action::StallMetadata => |pool| pool == METADATA_POOL,
                    _ => |pool| pool != METADATA_POOL,
                };
                node.host.stall_pools(span, is_stalled);
                if *action == Action::StallWrites {
                    node.host.stall_writes(span);
                }
                trace::event(format_args!("node {}: the stall lasts {span:?}", node.id()));
                return Ok(Outcome::Done);
            }
            Action::FailDisk { calls, count } => self.fail_disk(node, calls, count, term).await?,
            Action::BreakDisk { nth } => self.break_disk(node, nth, term).await?,
            Action::FillDisk { nth, left } => {
                if let idle @ Outcome::Idle(_) = self.fill_disk(node, nth, left, term).await? {
                    return Ok(idle);
                }
            }
            _ if !self.admit_request(action) => return Ok(Outcome::Idle("a voter is being replaced")),
            Action::WriteBack => node.host.write_back(),
            Action::RemoveDerivedFiles { every } => {
                return self.hold_down(node, self.remove_derived_files(node, every)).await;
            }
            Action::RemovePartition { nth } => {
                return self.hold_down(node, self.remove_partition(node, nth)).await;
            }
            Action::GarbleIndexes => return self.hold_down(node, self.garble_indexes(node)).await,
            Action::AdjustClock { jump_ms, drift_ppm } => {
                trace::count_fault("clock changes", 1);
                self.ghost().clock_reads(node.host.wall_ms());
                node.host.adjust_clock(jump_ms, drift_ppm);
            }
            Action::Unregister
            | Action::AddVoter
            | Action::RemoveVoter
            | Action::SetFeature { .. }
            | Action::Move { .. }
            | Action::Alter(_) => {
                return select! {
                    () = term.end.wait() => Ok(Outcome::Unanswered),
                    outcome = workload::administer(self, node, action) => outcome,
                };
            }
        }
        if action.lasts() {
            trace::event(format_args!("node {}: end of {action}", node.id()));
        }
        Ok(Outcome::Done)
    }

    async fn crash(self: &Rc<Self>, node: &Node, action: &Action, term: &Term) -> Verdict {
        match self.phase(node) {
            Phase::Stopping => trace::count_fault("crashes during a shutdown", 1),
            Phase::Starting => trace::count_fault("crashes during a start", 1),
            Phase::Running | Phase::Down => {}
        }
        match (action, node.process()) {
            (Action::LosePower | Action::Wipe, _) => self.cut_power(node)?,
            (_, None) => return Ok(()),
            (Action::KillInWrite, Some(process)) => {
                trace::count_fault("kills in a write", 1);
                process.kill_in_next_write();
                // Held from now on, or the end of another fault could start it before this one sees it die.
                let _hold = node.holds.join();
                let _ = time::timeout(LONGEST_WAIT_FOR_WRITE, process.ended()).await;
                process.kill();
            }
            (_, Some(process)) => {
                trace::count_fault("kills", 1);
                process.kill();
                self.bury(node, None)?;
            }
        }
        let outage = async {
            if *action == Action::Wipe && !node.is_serviced.get() {
                trace::count_fault("wipes", 1);
                self.wipe(node, node.spec.is_controller).await?;
            }
            term.lapse().await
        };
        self.hold_down(node, outage).await
    }

    pub(super) fn cut_power(&self, node: &Node) -> Verdict {
        trace::count_fault("power losses", 1);
        self.audit(node).before_power_loss()?;
        let (process, damage) = (node.process(), node.host.lose_power());
        // A process that has just ended by itself has an outcome, which its supervisor is about to judge.
        process.map_or(Ok(()), |_| self.bury(node, None))?;
        self.oversight.borrow_mut().lost_power(node.id());
        trace::count_fault("files torn or cut by a power loss", damage.files);
        trace::count_fault("directory changes undone by a power loss", damage.name_changes);
        Ok(())
    }
}

fn hampers_disk(action: &Action) -> bool {
    action.stalls() || matches!(action, Action::FailDisk { .. } | Action::BreakDisk { .. })
}

pub(super) fn count_victims(kind: &str, count: usize) -> Outcome {
    trace::count_fault(kind, count);
    if count == 0 { Outcome::Idle("there is nothing to strike") } else { Outcome::Done }
}
