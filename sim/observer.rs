//! Where the nodes' hooks and disk events arrive, and are passed to the checkers, the cues and the trace.

use std::any::Any;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::Path;
use std::rc::Rc;

use klamm_protocol::records::metadata::MetadataRecord;
use klamm_protocol::{LeaderEpoch, TopicId, TopicPartition};
use klamm_replication::{CopyRefused, Fact};
use klamm_runtime::sim::{self, DiskEvent, Host, Rng, ThreadBlocked};
use klamm_server::{DirectoryFailed, MetadataRecovered};

use crate::audit::{METADATA_TOPIC, has_suffix, is_copy, is_set_aside};
use crate::cluster::{Node, Phase};
use crate::ghost::{Durability, LogId, Role, Verdict, require};
use crate::oversight::Cue;
use crate::plan::Danger;
use crate::report::LOST_RECORDS;
use crate::simulation::Simulation;
use crate::timeline::{self, What};
use crate::trace;

/// A buggify site is on in one run of this many, and then fires on one visit of this many.
const BUGGIFY_ODDS: u32 = 4;
/// These are visited seldom, matter only together with a rare act of a client, or lead to a path that is usual at real
/// sizes. So each has odds of its own: for a run, and for a visit.
const EAGER_SITES: [(&str, (u32, u32)); 6] = [
    ("net.scarce_request_memory", (4, 1)),
    ("net.few_records_are_streamed", (1, 2)),
    ("broker.slow_before_switch", (2, 1)),
    ("txn.epoch_near_overflow", (2, 2)),
    ("txn.slow_after_verification", (1, 2)),
    ("txn.completion_reported_again", (2, 2)),
];
/// These sites are faults and not merely unusual paths, so they end with the other faults. A coordinator that
/// loads again every second renews all sessions for ever.
const FAULTY_SITES: [&str; 1] = ["coordinator.append_refused"];
/// It sends the heartbeats and runs the quorum, so a stalled data disk must not hold it up.
const CONTROL_THREAD: &str = "control";

struct Hooks {
    simulation: Rc<Simulation>,
    /// `None` for a site that is off in this run.
    sites: RefCell<BTreeMap<&'static str, Option<Rng>>>,
}

pub fn listen(simulation: &Rc<Simulation>) {
    klamm_hooks::install(Rc::new(Hooks { simulation: Rc::clone(simulation), sites: RefCell::default() }));
}

impl Hooks {
    fn caller(&self) -> Option<&Node> {
        let host = Host::current()?;
        self.simulation.nodes.iter().find(|node| node.host == host)
    }
}

impl klamm_hooks::Listener for Hooks {
    fn probe(&self, name: &'static str) {
        trace::probe(name);
        if let Some(node) = self.caller() {
            self.simulation.cues.signal(Danger::RareBranch, node.id());
        }
    }

    fn buggify(&self, site: &'static str) -> bool {
        let (plan, mut sites) = (&self.simulation.plan, self.sites.borrow_mut());
        let eager = EAGER_SITES.iter().find(|(name, _)| *name == site);
        let (run_odds, odds) = eager.map_or((BUGGIFY_ODDS, BUGGIFY_ODDS), |&(_, odds)| odds);
        let rng = sites.entry(site).or_insert_with(|| {
            let mut rng = Rng::stream(plan.seed, site);
            (plan.buggify && rng.one_in(run_odds)).then_some(rng)
        });
        let is_over = self.simulation.healed.is_set() && FAULTY_SITES.contains(&site);
        !is_over && rng.as_mut().is_some_and(|rng| rng.one_in(odds))
    }

    fn observe(&self, event: &dyn klamm_hooks::Event) {
        let Some(node) = self.caller() else { return };
        trace::detail(format_args!("{event:?}"));
        timeline::observed(node.id(), event, &self.simulation.oversight.borrow());
        let verdict = self.simulation.state_changed(node, event);
        let verdict = verdict.and_then(|()| self.simulation.follow_settings(node, event));
        timeline::committed(&self.simulation.oversight.borrow());
        self.simulation.judge(verdict);
    }
}

fn is_in_copy(path: &Path) -> bool {
    path.parent().is_some_and(is_copy)
}

/// A folder in a log directory that is named for a partition of any topic but the metadata's.
fn is_new_replica(node: &Node, path: &Path) -> bool {
    let name = path.file_name().and_then(|name| name.to_str()?.rsplit_once('-'));
    name.is_some_and(|(topic, index)| topic != METADATA_TOPIC && index.parse::<i32>().is_ok())
        && node.spec.log_dirs.iter().any(|directory| path.parent() == Some(directory))
}

/// One of the last changes of a move between directories.
fn is_switch(event: &DiskEvent) -> bool {
    match event {
        DiskEvent::Renamed { from, to } => is_copy(from) || is_in_copy(to) || is_set_aside(to),
        DiskEvent::Synced(path) => is_copy(path),
        _ => false,
    }
}

fn metadata_log() -> LogId {
    LogId { partition: TopicPartition::new(METADATA_TOPIC, 0), topic_id: TopicId::METADATA }
}

impl Simulation {
    fn state_changed(self: &Rc<Self>, node: &Node, event: &dyn klamm_hooks::Event) -> Verdict {
        let any: &dyn Any = event;
        sim::record(event.kind());
        self.oversight.borrow_mut().observe(node.id(), event)?;
        self.pass_on_findings();
        self.access.borrow_mut().observe(node.id(), any);
        if let Some(event) = any.downcast_ref() {
            self.replica_changed(node, event)?;
            self.check_rot_is_named(node, any)
        } else if any.is::<CopyRefused>() {
            self.check_rot_is_named(node, any)
        } else if let Some(ThreadBlocked(thread)) = any.downcast_ref() {
            trace::count_fault("threads blocked in a write", 1);
            require!(
                "X1",
                **thread != *CONTROL_THREAD,
                "node {} writes to a disk on its {thread} thread",
                node.id()
            );
            Ok(())
        } else if let Some(event) = any.downcast_ref() {
            self.quorum_changed(node, event);
            Ok(())
        } else if any.is::<DirectoryFailed>() {
            self.directory_failed(node)
        } else if any.is::<MetadataRecovered>() {
            self.audit_if_just_recovered(node, &metadata_log())?;
            self.ghost().log(&metadata_log()).replica(node.id()).role =
                Some(Role::Follower(LeaderEpoch::NONE));
            Ok(())
        } else {
            Ok(())
        }
    }

    fn follow_settings(&self, node: &Node, event: &dyn klamm_hooks::Event) -> Verdict {
        let mut configs = self.configs.borrow_mut();
        let committed = self.oversight.borrow_mut().take_committed();
        for (last, records) in committed {
            configs.committed(last, &records)?;
            self.follow_moves(&records);
        }
        configs.observe(node.id(), event, &mut self.ghost())
    }

    fn follow_moves(&self, records: &[MetadataRecord]) {
        let moves = |record: &MetadataRecord| matches!(record, MetadataRecord::PartitionChange(it) if it.replicas.is_some() || it.adding_replicas.is_some());
        if records.iter().any(moves) {
            for ((topic_id, _), partition) in self.oversight.borrow().partitions() {
                let log = LogId { partition: partition.name.clone(), topic_id };
                self.ghost().log(&log).set_members(partition.origin());
            }
        }
    }

    fn pass_on_findings(&self) {
        let mut oversight = self.oversight.borrow_mut();
        for Cue { danger, node } in oversight.take_cues() {
            match danger {
                Danger::QuorumWon => trace::count_work("controllers elected", 1),
                Danger::Elected => trace::count_work("partition leaders elected", 1),
                Danger::Fenced => trace::count_work("brokers fenced", 1),
                _ => {}
            }
            self.cues.signal(danger, node);
        }
        for loss in oversight.take_losses() {
            trace::event(format_args!("certified: {loss}"));
            timeline::about(loss.winner, &loss.name, || What::Loss(loss.clone()));
            trace::count_work("losses certified", 1);
            trace::count_work(LOST_RECORDS, loss.records as usize);
        }
    }

    fn replica_changed(&self, node: &Node, event: &klamm_replication::Event) -> Verdict {
        let log = LogId { partition: event.partition.clone(), topic_id: event.topic_id };
        match event.fact {
            Fact::Leads { .. } | Fact::Follows { .. } => {
                self.audit_if_just_recovered(node, &log)?;
            }
            Fact::Committed { high_watermark, .. } | Fact::Learnt { high_watermark } => {
                sim::record(high_watermark)
            }
            Fact::Trimmed => self.ghost().clock_reads(node.host.wall_ms()),
            // There are many, and they matter only after a loss.
            Fact::Fetched { .. } if self.plan.profile.durability() == Durability::Lossy => {
                return self.ghost().hear(node.id(), &log, &event.fact);
            }
            _ => return Ok(()),
        }
        sim::record(event.log_start);
        self.ghost().hear(node.id(), &log, &event.fact)?;
        if self.ghost().txns.take_news_of_decision() {
            self.cues.signal(Danger::Prepared, node.id());
        }
        Ok(())
    }

    fn quorum_changed(&self, node: &Node, event: &klamm_raft::Event) {
        match *event {
            klamm_raft::Event::Entered { epoch, role, .. } => {
                sim::record((epoch, role as u8));
                node.seat.set(Some((role, epoch, sim::elapsed())));
            }
            klamm_raft::Event::Snapshot { id, .. } => {
                self.ghost().log(&metadata_log()).allow_deletion_below(id.offset)
            }
            klamm_raft::Event::Committed { end, .. } => sim::record(end),
            _ => {}
        }
    }

    fn audit_if_just_recovered(&self, node: &Node, log: &LogId) -> Verdict {
        if self.ghost().log(log).replica(node.id()).role.is_some() {
            return Ok(());
        }
        trace::count_work("logs audited after their recovery", 1);
        self.audit(node).after_recovery(log)
    }

    pub fn disk_changed(&self, node: &Node, event: &DiskEvent) -> Verdict {
        match event {
            DiskEvent::Written { path, position, bytes } => {
                trace::detail(format_args!("disk: Written({path:?}, {} bytes at {position})", bytes.len()));
                if has_suffix(path, ".log") && !is_in_copy(path) {
                    self.cues.signal(Danger::Unsynced, node.id());
                    if self.nodes.iter().any(Node::was_ever_rotten) {
                        node.check_stored(path, bytes)?;
                    }
                }
            }
            other => trace::detail(format_args!("disk: {other:?}")),
        }
        if matches!(event, DiskEvent::Created(_) | DiskEvent::Renamed { .. } | DiskEvent::Removed(_)) {
            self.cues.signal(Danger::NameChange, node.id());
        }
        if matches!(event, DiskEvent::Created(path) if is_new_replica(node, path)) {
            self.cues.signal(Danger::Creating, node.id());
        }
        if matches!(event, DiskEvent::Created(path) if has_suffix(path, ".log")) {
            self.cues.signal(Danger::Rolled, node.id());
        }
        if let DiskEvent::Renamed { from, to } = event
            && [from, to].iter().any(|path| has_suffix(path, ".swap") || has_suffix(path, ".deleted"))
        {
            self.cues.signal(Danger::Swapping, node.id());
        }
        if is_switch(event) {
            self.cues.signal(Danger::Switching, node.id());
        }
        match self.phase(node) {
            Phase::Starting => self.cues.signal(Danger::Recovery, node.id()),
            Phase::Stopping => self.cues.signal(Danger::Shutdown, node.id()),
            Phase::Running | Phase::Down => {}
        }
        self.oversight.borrow_mut().disk_changed(node.id(), event)?;
        self.pass_on_findings();
        self.audit(node).change(event)
    }
}
