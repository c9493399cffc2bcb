//! What only a partition's leader does: answer followers, propose an ISR, and commit (R2, R3 and R5-R7).

use klamm_protocol::{LeaderEpoch, NodeId, Offset};
use klamm_replication::{FollowerFetch, IsrProposal, PartitionId};

use super::node::{self, Replica};
use super::replicas::Scene;
use super::{NodeSet, Oversight, Partition, store};
use crate::ghost::{Role, Verdict, Violation, require};
use crate::plan::Danger;

impl Oversight {
    /// The partition epoch of a log, if `id` has taken up its present leadership.
    pub fn epoch_led_by(&mut self, id: NodeId, log: PartitionId) -> Option<i32> {
        let (partition, role) = (self.model.partition(log)?, self.nodes.get_mut(&id)?.replica(log).role);
        (role == Some(Role::Leader(partition.leader_epoch))).then_some(partition.partition_epoch)
    }

    /// D4: a deletion is acknowledged only when it has reached those who were in the ISR all the while.
    pub fn check_deletion_spread(
        &mut self,
        id: NodeId,
        log: PartitionId,
        asked_in: Option<i32>,
        below: Offset,
    ) -> Verdict {
        let partition = self.model.partition(log).filter(|it| Some(it.partition_epoch) == asked_in);
        let Some(Partition { name, isr, .. }) = partition else { return Ok(()) };
        let starts = &node::find(&mut self.nodes, id).replica(log).followers_starts;
        for follower in isr.iter().filter(|&&member| member != id) {
            let start = starts.get(follower).copied().unwrap_or_default();
            require!(
                "D4",
                start >= below,
                "broker {id} acknowledges that {name} is deleted below {below}, while broker {follower} has it from {start}"
            );
        }
        Ok(())
    }
}

impl Scene<'_> {
    fn check_leads(&mut self, epoch: Option<LeaderEpoch>, act: &str) -> Verdict<LeaderEpoch> {
        match self.node.replica(self.log).role {
            Some(Role::Leader(led)) if Some(led) == epoch => Ok(led),
            role => {
                let (id, name) = (self.id, &self.partition.name);
                let under = epoch.map_or("no epoch".to_owned(), |epoch| format!("epoch {epoch}"));
                let detail =
                    format!("broker {id} {act} of {name} under {under}, while it {}", Role::in_words(role));
                Err(Violation::new("R7", detail))
            }
        }
    }

    pub(super) fn fetched(&mut self, claimed: Option<LeaderEpoch>, fetch: &FollowerFetch) -> Verdict {
        let epoch = self.check_leads(claimed, "counts a fetch")?;
        let term = self.partition.terms.get_mut(&epoch).expect("it leads that epoch");
        term.fetchers.insert((fetch.id, fetch.broker_epoch));
        let progress = term.progress.entry(fetch.id).or_default();
        *progress = fetch.log_end.max(*progress);
        let start = self.node.replica(self.log).followers_starts.entry(fetch.id).or_default();
        *start = fetch.log_start.unwrap_or_default().max(*start);
        Ok(())
    }

    /// R3 at its source: a follower cuts its log where this answer says.
    pub(super) fn located(
        &mut self,
        asked: LeaderEpoch,
        answer: Option<(LeaderEpoch, Offset)>,
        log_end: Offset,
    ) -> Verdict {
        let &mut Replica { role, log_start, .. } = self.node.replica(self.log);
        if asked.known().is_none() || !matches!(role, Some(Role::Leader(led)) if asked <= led) {
            return Ok(());
        }
        let log = self.node.store.log(self.log);
        let batches = store::from(log.batches(), log_start);
        let (up_to, later) =
            batches.split_at(batches.partition_point(|it| it.header().leader_epoch <= asked));
        let end = later.first().map_or(log_end, |batch| batch.header().base_offset.max(log_start));
        let nearest = up_to.last().map(|batch| batch.header().leader_epoch);
        // An epoch that it led counts even without records.
        let has_led = |epoch| {
            self.partition.terms.get(&epoch).and_then(|it| it.leader).is_some_and(|it| it.0 == self.id)
        };
        let fits =
            |epoch| epoch <= asked && nearest.is_none_or(|it| it == epoch || it < epoch && has_led(epoch));
        // It may never have seen what lay in a gap at its start.
        let is_unseen = |answer| answer == (asked, log_start) && log.is_gap(log_start..end);
        require!(
            "R3",
            answer.is_some_and(|answer| fits(answer.0) && answer.1 == end || is_unseen(answer)),
            "broker {} answers {answer:?} for the end of epoch {asked} of {}, where its log gives ({}, {end})",
            self.id,
            self.partition.name,
            nearest.unwrap_or(asked)
        );
        Ok(())
    }

    /// Gives those who would join the ISR if the controller granted the proposal now.
    pub(super) fn proposed(&mut self, proposal: &IsrProposal) -> Verdict<NodeSet> {
        let epoch = self.check_leads(Some(proposal.leader_epoch), "proposes an ISR")?;
        let (partition, isr) = (&mut *self.partition, proposal.isr.iter().map(|&(id, _)| id).collect());
        let is_current =
            (epoch, proposal.partition_epoch) == (partition.leader_epoch, partition.partition_epoch);
        let joiners =
            if is_current && !partition.is_deleted { &isr - &partition.isr } else { NodeSet::new() };
        let term = partition.terms.get_mut(&epoch).expect("it leads that epoch");
        // What lies before its epoch may have been committed by its predecessor, or may yet be.
        for id in &joiners {
            let (fetched, start) = (term.progress.get(id).copied().unwrap_or_default(), term.start);
            require!(
                "R2",
                fetched >= start,
                "broker {id} is proposed for the ISR of {} at offset {fetched}, before epoch {epoch} starts at {start}",
                partition.name
            );
        }
        if term.proposals.insert((proposal.partition_epoch, isr)) {
            self.cues.push(Danger::IsrChange.of(self.id));
            self.cues.extend(joiners.iter().map(|&id| Danger::Joining.of(id)));
        }
        Ok(joiners)
    }

    /// R5 and R6: who has to have a record before it is committed.
    pub(super) fn check_quorum(
        &mut self,
        epoch: LeaderEpoch,
        end: Offset,
        isr: &[NodeId],
        waited_for: &[NodeId],
    ) -> Verdict {
        self.check_leads(Some(epoch), "moves the high watermark")?;
        let (id, name, term) = (self.id, &self.partition.name, &self.partition.terms[&epoch]);
        let commits = || format!("broker {id} commits {name} up to offset {end} in epoch {epoch}");
        let is_this = |known: &NodeSet| known.len() == isr.len() && isr.iter().all(|id| known.contains(id));
        require!(
            "R5",
            term.isrs.iter().rev().any(is_this),
            "{} by the ISR {isr:?}, which is not committed",
            commits()
        );
        require!(
            "R6",
            isr.len() >= term.min_isr,
            "{} by the ISR {isr:?}, below its minimum of {}",
            commits(),
            term.min_isr
        );
        for member in term.electable.iter().filter(|member| **member != id) {
            require!(
                "R5",
                waited_for.contains(member)
                    && term.progress.get(member).is_some_and(|&fetched| fetched >= end),
                "{} without waiting for broker {member}, which could be elected cleanly",
                commits()
            );
        }
        Ok(())
    }

    pub(super) fn commits(&mut self, epoch: LeaderEpoch, end: Offset) -> Verdict {
        let era = self.partition.terms[&epoch].era;
        let history = &mut self.ledger.eras.get_mut(&era).expect("its leader has founded it").history;
        let before = history.end();
        history.commit(epoch, self.node.store.log(self.log).batches(), end);
        self.check_agreement(era, end)?;
        if self.ledger.eras.range(era + 1..).next().is_some() {
            let new = store::from(self.ledger.eras[&era].history.batches(), before).to_vec();
            for batch in &new {
                self.losses.extend(self.ledger.pass_on(self.partition, (era, epoch), batch)?);
            }
        }
        Ok(())
    }
}
