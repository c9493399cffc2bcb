//! R1-R4 and R7: what replicas say and store, against the model and the ledger of their partition.

use klamm_protocol::batch::RecordBatch;
use klamm_protocol::{LeaderEpoch, NodeId, Offset};
use klamm_replication::{Event, Fact, IsrProposal, PartitionId};

use super::ledger::{Founder, Ledger};
use super::lineage::{Flaw, name};
use super::model::Partition;
use super::node::{self, Node};
use super::{Cue, Loss, NodeSet, Oversight, store};
use crate::ghost::{Role, Verdict, Violation, require};
use crate::plan::Danger;

/// One replica, with all that is known of its partition.
pub(super) struct Scene<'a> {
    pub id: NodeId,
    pub log: PartitionId,
    pub node: &'a mut Node,
    pub partition: &'a mut Partition,
    pub ledger: &'a mut Ledger,
    pub cues: &'a mut Vec<Cue>,
    pub losses: &'a mut Vec<Loss>,
}

impl Oversight {
    fn scene(&mut self, id: NodeId, log: PartitionId) -> Verdict<Scene<'_>> {
        let Self { nodes, model, ledgers, cues, losses, may_lose, .. } = self;
        let partition = model.partition_mut(log).ok_or_else(|| {
            let (topic, index) = log;
            Violation::new(
                "Q4",
                format!("broker {id} acts on partition {index} of {topic}, which is not committed"),
            )
        })?;
        let ledger = ledgers.entry(log).or_insert_with(|| Ledger::new(*may_lose));
        Ok(Scene { id, log, node: node::find(nodes, id), partition, ledger, cues, losses })
    }

    pub(super) fn observe_replica(&mut self, id: NodeId, event: &Event) -> Verdict {
        let log = (event.topic_id, event.partition.partition);
        let mut scene = self.scene(id, log)?;
        scene.note_start(event.log_start, event.fact == Fact::Trimmed)?;
        match event.fact {
            Fact::Leads { epoch, start, high_watermark } => scene.leads(epoch, start, high_watermark),
            Fact::Follows { epoch, leader, high_watermark } => scene.follows(epoch, leader, high_watermark),
            Fact::Fetched { claimed, ref fetch } => scene.fetched(claimed, fetch),
            Fact::Located { asked, answer, log_end } => scene.located(asked, answer, log_end),
            Fact::Proposed(ref proposal) => {
                let joiners = scene.proposed(proposal)?;
                self.check_joiners(log, proposal, &joiners)
            }
            Fact::Committed { epoch, high_watermark, ref isr, ref waited_for } => {
                scene.check_quorum(epoch, high_watermark, isr, waited_for)?;
                scene.commits(epoch, high_watermark)?;
                self.check_candidates(log)
            }
            Fact::Learnt { high_watermark } => scene.check_exposed(high_watermark),
            Fact::Appended { .. } | Fact::Copied { .. } => {
                scene.node.replica(log).unclaimed_from = None;
                Ok(())
            }
            // The disk has told of what was removed.
            Fact::Truncated { .. } | Fact::Restarted { .. } => {
                scene.cues.push(Danger::Truncated.of(id));
                self.check_candidates(log)
            }
            Fact::Trimmed => Ok(()),
        }
    }

    /// R3 and R7 for the last `count` batches of a log.
    pub(super) fn records_written(&mut self, id: NodeId, log: PartitionId, count: usize) -> Verdict {
        let Scene { node, partition, ledger, .. } = self.scene(id, log)?;
        let role = node.replica(log).role;
        let (batches, of) = (node.store.log(log).batches(), &partition.name);
        for index in batches.len() - count..batches.len() {
            let (epoch, base) = name(&batches[index]);
            let stores = || format!("broker {id} stores a batch of epoch {epoch} at offset {base} of {of}");
            let (invariant, is_allowed, leads) = match role {
                Some(Role::Follower(followed)) => ("R3", epoch <= followed, None),
                Some(Role::Leader(led)) => ("R7", epoch == led, Some(led)),
                None => ("R7", false, None),
            };
            require!(invariant, is_allowed, "{}, while it {}", stores(), Role::in_words(role));
            ledger.lineage.admit((batches, index), leads, ledger.deleted_below).map_err(|flaw| {
                let invariant = if matches!(flaw, Flaw::Grafted { .. }) { "R3" } else { "R7" };
                Violation::new(invariant, format!("{}, {}", stores(), flaw.describe()))
            })?;
        }
        Ok(())
    }

    /// A broker may hear late that it was no replica for a while. R2 says whether it was needed by then.
    pub(super) fn folder_gone(&mut self, id: NodeId, log: PartitionId, batches: &[RecordBatch]) -> Verdict {
        if !self.model.partition(log).is_some_and(|partition| partition.travellers.contains(&id)) {
            return self.records_cut(id, log, batches);
        }
        *node::find(&mut self.nodes, id).replica(log) = node::Replica::default();
        self.check_candidates(log)
    }

    /// R4: what a replica removes from its end was not committed, as far as its leader has to know.
    pub(super) fn records_cut(&mut self, id: NodeId, log: PartitionId, batches: &[RecordBatch]) -> Verdict {
        let Scene { node, partition, ledger, .. } = self.scene(id, log)?;
        if partition.is_deleted || !partition.replicas.contains(&id) {
            return Ok(());
        }
        let replica = node.replica(log);
        let epoch = replica.role.map_or(partition.leader_epoch, Role::epoch);
        let (_, era) =
            ledger.eras.range(..=partition.terms[&epoch].era).next_back().expect("there is the first");
        for batch in
            store::from(batches, ledger.deleted_below).iter().filter(|batch| replica.has_claimed(batch))
        {
            require!(
                "R4",
                !era.history.had_by(epoch, batch),
                "broker {id} removes the committed batch at offset {} of {}, in leader epoch {epoch}",
                batch.header().base_offset,
                partition.name
            );
        }
        Ok(())
    }

    /// R2. A member that is dead, or whose successor has not registered yet, may lack anything.
    pub(super) fn check_candidates(&mut self, log: PartitionId) -> Verdict {
        let Some((partition, ledger)) = self.model.partition(log).zip(self.ledgers.get(&log)) else {
            return Ok(());
        };
        let Some(era) = ledger.eras.get(&partition.era()).filter(|_| !partition.is_deleted) else {
            return Ok(());
        };
        for &id in partition.isr.union(&partition.elr).filter(|id| !partition.suspects.contains(id)) {
            let node = node::find(&mut self.nodes, id);
            if node.is_running && self.model.broker(id).is_some_and(|broker| broker.run == node.run) {
                let (held, due) = (held(node, log, ledger, partition.era()), era.history.end());
                require!(
                    "R2",
                    held >= due,
                    "broker {id} could be elected cleanly to lead {}, but lacks the committed offsets from {held} to {due}",
                    partition.name
                );
            }
        }
        Ok(())
    }

    /// R2 before the fact: the controller may grant a proposal before the follower has fetched any more.
    fn check_joiners(&mut self, log: PartitionId, proposal: &IsrProposal, joiners: &NodeSet) -> Verdict {
        let (partition, ledger) = (self.model.partition(log).expect("it has a leader"), &self.ledgers[&log]);
        for &(id, broker_epoch) in proposal.isr.iter().filter(|(id, _)| joiners.contains(id)) {
            let node = node::find(&mut self.nodes, id);
            let broker =
                self.model.broker(id).filter(|broker| broker_epoch.is_none_or(|it| it == broker.epoch));
            if node.is_running && broker.is_some_and(|broker| broker.run == node.run) {
                let due = ledger.eras[&partition.era()].history.end();
                let held = held(node, log, ledger, partition.era());
                require!(
                    "R2",
                    held >= due,
                    "broker {id} is proposed for the ISR of {}, but lacks the committed offsets from {held} to {due}",
                    partition.name
                );
            }
        }
        Ok(())
    }
}

/// How far a replica holds the history of an era that has been founded, apart from what has been deleted.
fn held(node: &mut Node, log: PartitionId, ledger: &Ledger, era: usize) -> Offset {
    let start = node.replica(log).log_start.max(ledger.eras[&era].log_start);
    node.agreement(log, (era, &ledger.eras[&era].history), start)
}

impl Scene<'_> {
    /// Whether a deletion was called for is D4's concern. Here a start may only follow one.
    fn note_start(&mut self, log_start: Offset, has_deleted: bool) -> Verdict {
        let Self { id, partition: Partition { name, terms, .. }, ledger, .. } = self;
        let replica = self.node.replica(self.log);
        replica.log_start = log_start;
        if has_deleted {
            require!(
                "R4",
                ledger.eras.values().any(|era| log_start <= era.history.end()),
                "broker {id} deletes {name} up to offset {log_start}, beyond what is committed"
            );
            ledger.deleted_below = ledger.deleted_below.max(log_start);
        }
        require!(
            "R4",
            log_start <= ledger.deleted_below,
            "{name} starts at offset {log_start} on broker {id}, but has been deleted only up to {}",
            ledger.deleted_below
        );
        if let Some(Role::Leader(epoch)) = replica.role
            && let Some(era) = ledger.eras.get_mut(&terms[&epoch].era)
        {
            era.log_start = era.log_start.max(log_start);
        }
        Ok(())
    }

    /// Q4, M2 and R7: a role comes from the committed metadata, and in the order of the epochs.
    fn assume(&mut self, role: Role, leader: Option<NodeId>) -> Verdict {
        let Self { id, partition: Partition { name, terms, .. }, .. } = self;
        let epoch = role.epoch();
        require!(
            "Q4",
            terms.get(&epoch).is_some_and(|term| term.leader.map(|(id, _)| id) == leader),
            "broker {id} takes {leader:?} for the leader of {name} in epoch {epoch}, which no committed record says"
        );
        let replica = self.node.replica(self.log);
        let before = replica.role.replace(role).map(Role::epoch);
        require!(
            "M2",
            before < Some(epoch),
            "broker {id} goes from leader epoch {before:?} of {name} to {epoch}"
        );
        replica.unclaimed_from = None;
        Ok(())
    }

    fn leads(&mut self, epoch: LeaderEpoch, start: Offset, high_watermark: Offset) -> Verdict {
        self.assume(Role::Leader(epoch), Some(self.id))?;
        self.partition.terms.entry(epoch).and_modify(|term| term.start = start);
        self.cues.push(Danger::Leads.of(self.id));
        let (id, log, name, term) = (self.id, self.log, &self.partition.name, &self.partition.terms[&epoch]);
        require!(
            "R7",
            term.leader == Some((id, self.node.run)),
            "broker {id} leads {name} in epoch {epoch}, which was given to another of its incarnations"
        );
        if !self.ledger.eras.contains_key(&term.era) {
            let replica = self.node.replica(log);
            let (log_start, destroyed) = (replica.log_start, replica.destroyed.clone());
            let founder = Founder { id, log: self.node.store.log(log).batches().to_vec(), destroyed };
            self.losses.extend(self.ledger.found(self.partition, (term.era, log_start), founder)?);
        }
        let held = held(self.node, log, self.ledger, term.era);
        let due = self.ledger.eras[&term.era].history.end_by(epoch);
        require!(
            "R1",
            held >= due,
            "broker {id} leads {name} in epoch {epoch} without the committed offsets from {held} to {due}"
        );
        self.check_exposed(high_watermark)
    }

    /// Until it has heard from its leader, a follower may show what any era has committed.
    fn follows(&mut self, epoch: LeaderEpoch, leader: Option<NodeId>, high_watermark: Offset) -> Verdict {
        self.assume(Role::Follower(epoch), leader)?;
        let last = store::at(self.node.store.log(self.log).batches(), high_watermark - 1);
        let was_committed =
            |last| self.ledger.eras.values().any(|era| store::holds(era.history.batches(), last));
        require!(
            "R4",
            high_watermark <= self.ledger.deleted_below || last.is_some_and(was_committed),
            "broker {} follows {} with the high watermark {high_watermark}, over a record that was never committed",
            self.id,
            self.partition.name
        );
        Ok(())
    }

    /// R3 and R4: all that a replica holds below its high watermark is committed.
    fn check_exposed(&mut self, high_watermark: Offset) -> Verdict {
        let (id, name) = (self.id, &self.partition.name);
        let era = self.node.replica(self.log).role.map(|role| self.partition.terms[&role.epoch()].era);
        let era = era.and_then(|era| self.ledger.eras.get_key_value(&era));
        let committed = era.map_or(Offset(0), |(_, era)| era.history.end());
        let Some((&era, _)) = era.filter(|_| high_watermark <= committed) else {
            let detail = format!(
                "broker {id} shows {name} up to offset {high_watermark}, but it is committed only up to {committed}"
            );
            return Err(Violation::new("R4", detail));
        };
        self.check_agreement(era, high_watermark)
    }

    pub(super) fn check_agreement(&mut self, era: usize, end: Offset) -> Verdict {
        let held = held(self.node, self.log, self.ledger, era);
        require!(
            "R3",
            held >= end,
            "broker {} takes {} for committed up to {end}, but its log differs from what is committed at offset {held}",
            self.id,
            self.partition.name
        );
        Ok(())
    }
}
