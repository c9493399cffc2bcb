//! One partition under the rules of KIP-497, KIP-841, KIP-903 and KIP-966.
//!
//! An *era* is a run of leader epochs within which no committed record may be lost. A new one begins with each
//! election whose winner is not known to be complete.

use std::collections::{BTreeMap, BTreeSet};

use klamm_protocol::records::metadata::{PartitionChangeRecord, PartitionRecord};
use klamm_protocol::{BrokerEpoch, DirectoryId, LeaderEpoch, NodeId, Offset, TopicPartition};

use super::Brokers;
use super::moves::Undropped;
use crate::ghost::{Verdict, Violation, require};
use crate::oversight::node::Run;
use crate::oversight::{Cue, NodeSet};
use crate::plan::Danger;

const SAME_LEADER: NodeId = NodeId(-2);

/// Why the winner of an election may lack committed records. The later excuses more.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    /// The rules left no other candidate. It may lack only what the injector destroyed on it.
    LastReplica,
    /// The topic allows unclean elections, and no clean candidate was available.
    Unclean,
}

/// One leader epoch.
pub struct Term {
    /// The leader, and the run that held its registration.
    pub leader: Option<(NodeId, Run)>,
    pub era: usize,
    /// Where its leader's log ended when it took over.
    pub start: Offset,
    /// Each ISR that was committed in it.
    pub isrs: Vec<NodeSet>,
    /// Those who could be elected cleanly, now or when it ended.
    pub electable: NodeSet,
    /// The lowest that was in force during it, since the leader may not have heard of a later one.
    pub min_isr: usize,
    /// The furthest offset from which each follower has fetched.
    pub progress: BTreeMap<NodeId, Offset>,
    /// The broker epochs under which they did so.
    pub fetchers: BTreeSet<(NodeId, Option<BrokerEpoch>)>,
    /// What the leader has asked for, by the partition epoch that it built on.
    pub proposals: BTreeSet<(i32, NodeSet)>,
}

pub struct Partition {
    pub name: TopicPartition,
    pub replicas: Vec<NodeId>,
    /// Those among them that a move adds, and removes.
    pub adding: NodeSet,
    pub removing: NodeSet,
    /// Those that any move has added or dropped.
    pub(in crate::oversight) travellers: NodeSet,
    pub isr: NodeSet,
    /// As the rules give it.
    pub elr: NodeSet,
    pub leader: Option<NodeId>,
    pub leader_epoch: LeaderEpoch,
    pub partition_epoch: i32,
    /// Never above the number of replicas.
    pub min_isr: usize,
    pub(in crate::oversight) is_deleted: bool,
    /// Those that have registered after an unclean stop, and have not been readmitted to the ISR.
    pub(in crate::oversight) suspects: NodeSet,
    pub(in crate::oversight) terms: BTreeMap<LeaderEpoch, Term>,
    /// What began each era after the first.
    causes: Vec<Cause>,
    directories: Vec<DirectoryId>,
    policy: Policy,
    /// The one who led when the ISR emptied.
    last_leader: Option<NodeId>,
    /// The ELR and the last known ELR, as the records give them.
    recorded: (Vec<NodeId>, Vec<NodeId>),
}

#[derive(Clone, Copy)]
pub(super) struct Policy {
    pub min_isr: usize,
    /// Whether unclean elections are allowed.
    pub is_unclean: bool,
}

/// What a change is judged against.
pub(super) struct Situation<'a> {
    pub brokers: &'a Brokers,
    pub has_elr: bool,
    pub departing: &'a NodeSet,
    pub unregistering: &'a NodeSet,
}

impl Partition {
    pub(super) fn new(
        name: TopicPartition,
        record: &PartitionRecord,
        policy: Policy,
        brokers: &Brokers,
    ) -> Verdict<Self> {
        let mut partition = Self {
            name,
            replicas: record.replicas.clone(),
            isr: record.isr.iter().copied().map(NodeId).collect(),
            adding: NodeSet::new(),
            removing: NodeSet::new(),
            travellers: NodeSet::new(),
            elr: NodeSet::new(),
            leader: record.leader.known(),
            leader_epoch: record.leader_epoch,
            partition_epoch: record.partition_epoch,
            min_isr: 0,
            is_deleted: false,
            suspects: NodeSet::new(),
            terms: BTreeMap::new(),
            causes: Vec::new(),
            directories: record.directories.clone(),
            policy,
            last_leader: None,
            recorded: (record.eligible_leader_replicas.clone().unwrap_or_default(), Vec::new()),
        };
        partition.set_policy(policy);
        partition.isr.iter().try_for_each(|&id| partition.check_active(id, brokers))?;
        partition.note_term(brokers);
        Ok(partition)
    }

    pub(in crate::oversight) fn era(&self) -> usize {
        self.causes.len()
    }

    /// What excuses the leader of `era` for lacking what was committed in the era `since`.
    pub(in crate::oversight) fn cause(&self, since: usize, era: usize) -> Cause {
        self.causes[since..era].iter().copied().max().unwrap_or(Cause::LastReplica)
    }

    pub(super) fn set_policy(&mut self, policy: Policy) {
        (self.policy, self.min_isr) = (policy, policy.min_isr.min(self.replicas.len()));
    }

    /// The minimum has changed, so a leader may commit without the ELR. While the ISR is empty nobody can.
    pub(super) fn doubt_elr(&mut self) {
        if !self.isr.is_empty() {
            self.elr.clear();
        }
    }

    /// K2: unclean elections have just been allowed, which elects at once.
    pub(super) fn check_led_at_any_cost(&self, brokers: &Brokers) -> Verdict {
        let candidate = self.replicas.iter().find(|&&id| self.can_lead(id, brokers));
        require!(
            "K2",
            !self.policy.is_unclean || self.leader.is_some() || candidate.is_none(),
            "{} is left without a leader, though it now allows the unclean election of {candidate:?}",
            self.name
        );
        Ok(())
    }

    /// Its broker may have lost data.
    pub(super) fn suspect(&mut self, id: NodeId) {
        self.suspects.insert(id);
        self.elr.remove(&id);
    }

    /// Only the records forget it. Whether the rules do is for [`Self::doubt_elr`] to say.
    pub(super) fn clear_elr(&mut self) {
        let recorded = std::mem::take(&mut self.recorded);
        self.partition_epoch += i32::from(recorded != self.recorded);
    }

    pub(super) fn change(
        &mut self,
        record: &PartitionChangeRecord,
        situation: &Situation,
        cues: &mut Vec<Cue>,
    ) -> Verdict {
        let (replicas_before, adding) = (NodeSet::from_iter(self.replicas.clone()), self.adding.clone());
        let in_service =
            NodeSet::from_iter(self.isr.iter().copied().filter(|&id| self.is_available(id, situation)));
        for (own, new) in
            [(&mut self.adding, &record.adding_replicas), (&mut self.removing, &record.removing_replicas)]
        {
            *own = new.as_ref().map_or_else(|| own.clone(), |ids| ids.iter().copied().collect());
        }
        if let Some(replicas) = &record.replicas {
            self.travellers.extend(&replicas_before ^ &replicas.iter().copied().collect());
            self.replicas.clone_from(replicas);
            self.set_policy(self.policy);
        }
        if let Some(directories) = &record.directories {
            self.directories.clone_from(directories);
        }
        let isr = record.isr.as_ref().map_or_else(|| self.isr.clone(), |isr| isr.iter().copied().collect());
        let leader = if record.leader == SAME_LEADER { self.leader } else { record.leader.known() };
        let winner = leader.filter(|_| leader != self.leader);
        let dropped =
            NodeSet::from_iter(replicas_before.iter().copied().filter(|id| !self.replicas.contains(id)));
        // No proposal calls a move off.
        let proposal = self.proposal_for(&isr, &dropped).filter(|_| adding.is_disjoint(&dropped));
        // A move can end with the admission of its last new replica, which then leads at once.
        let joins = |id: &NodeId| !dropped.is_empty() && !self.isr.contains(id) && proposal.is_some();
        let elected = winner.filter(|id| !joins(id));
        let cause = elected.map(|winner| self.judge_election(winner, &isr, situation)).transpose()?.flatten();
        self.judge_isr(&isr, elected, proposal.is_some(), situation)?;
        let is_cancelled_at_any_cost = self.policy.is_unclean && !adding.is_disjoint(&dropped);
        if !dropped.is_empty() && !is_cancelled_at_any_cost {
            // A proposal that fits need not be what has brought the change about.
            let unasked = &in_service | &isr;
            let whole = proposal.filter(|asked| asked.len() <= unasked.len()).unwrap_or(unasked);
            let leaving = (&self.isr - &whole).into_iter().filter(|_| situation.has_elr);
            let elr = leaving.chain(self.elr.clone()).filter(|id| !situation.departing.contains(id));
            let elr = elr.chain((&self.elr | &self.isr).into_iter().filter(|id| !dropped.contains(id)));
            self.judge_drop(&Undropped { elr: elr.collect(), isr: whole, adding })?;
        }
        self.suspects.retain(|id| !dropped.contains(id));

        self.suspects.retain(|id| Some(*id) != winner && (self.isr.contains(id) || !isr.contains(id)));
        let is_short = isr.is_empty() || situation.has_elr && isr.len() < self.min_isr;
        let is_eligible =
            |id: &&NodeId| !isr.contains(id) && !self.suspects.contains(id) && !dropped.contains(id);
        let departed = self.elr.union(&self.isr).filter(is_eligible);
        self.elr = departed.copied().filter(|_| is_short && cause.is_none()).collect();
        if isr.is_empty() && !self.isr.is_empty() {
            self.last_leader = self.leader.or(self.isr.first().copied());
        }
        let has_fallen_short = isr.len() < self.min_isr && self.isr.len() >= self.min_isr;
        cues.extend(leader.filter(|_| has_fallen_short).map(|id| Danger::BelowMinIsr.of(id)));
        cues.extend(winner.map(|id| Danger::Elected.of(id)));

        self.causes.extend(cause);
        (self.isr, self.leader) = (isr, leader);
        self.leader_epoch.0 += i32::from(record.leader != SAME_LEADER);
        self.partition_epoch += 1;
        let either = |new: &Option<Vec<NodeId>>, old: &Vec<NodeId>| new.as_ref().unwrap_or(old).clone();
        self.recorded = (
            either(&record.eligible_leader_replicas, &self.recorded.0),
            either(&record.last_known_elr, &self.recorded.1),
        );
        self.note_term(situation.brokers);
        Ok(())
    }

    /// M3, for a state that others can see.
    pub(super) fn settle(&mut self, brokers: &Brokers) -> Verdict {
        let Self { name, replicas, isr, elr, min_isr, .. } = &*self;
        let recorded: NodeSet = self.recorded.0.iter().copied().collect();
        if let Some(leader) = self.leader {
            require!(
                "M3",
                self.can_lead(leader, brokers),
                "{name} is led by broker {leader}, which is not active"
            );
            require!(
                "M3",
                isr.contains(&leader),
                "{name} is led by broker {leader}, from outside its ISR {isr:?}"
            );
            require!(
                "R7",
                self.terms[&self.leader_epoch].leader
                    == brokers.get(leader).map(|broker| (leader, broker.run)),
                "a new incarnation of broker {leader} inherits leader epoch {} of {name}",
                self.leader_epoch
            );
        }
        // Where there is no ELR, the last member stays behind to say who has everything.
        if self.leader.is_some() || isr.len() > 1 {
            let inactive = isr.iter().find(|id| !brokers.is_active(**id));
            require!(
                "M3",
                inactive.is_none(),
                "the ISR {isr:?} of {name} keeps {inactive:?}, which is not active"
            );
        }
        require!(
            "M3",
            isr.is_disjoint(&recorded) && isr.union(&recorded).all(|id| replicas.contains(id)),
            "the ISR {isr:?} and the ELR {recorded:?} of {name} are not disjoint parts of its replicas {replicas:?}"
        );
        require!(
            "M3",
            recorded.is_empty() || isr.len() < *min_isr,
            "{name} keeps the ELR {recorded:?}, though its ISR {isr:?} has the minimum size"
        );
        require!("M3", recorded == *elr, "{name} has the ELR {recorded:?}, where the rules give {elr:?}");
        let term = self.terms.get_mut(&self.leader_epoch).expect("each epoch has a term");
        (term.min_isr, term.electable) = (term.min_isr.min(self.min_isr), &self.isr | &self.elr);
        Ok(())
    }

    fn note_term(&mut self, brokers: &Brokers) {
        let era = self.era();
        let term = self.terms.entry(self.leader_epoch).or_insert_with(|| Term {
            leader: self.leader.and_then(|id| Some((id, brokers.get(id)?.run))),
            era,
            start: Offset(0),
            isrs: Vec::new(),
            electable: NodeSet::new(),
            min_isr: usize::MAX,
            progress: BTreeMap::new(),
            fetchers: BTreeSet::new(),
            proposals: BTreeSet::new(),
        });
        term.isrs.push(self.isr.clone());
        term.electable = &self.isr | &self.elr;
    }

    fn can_lead(&self, id: NodeId, brokers: &Brokers) -> bool {
        let directory = self.replicas.iter().zip(&self.directories).find(|(replica, _)| **replica == id);
        brokers.is_active(id) && directory.is_none_or(|(_, &directory)| brokers.has_online(id, directory))
    }

    fn is_available(&self, id: NodeId, situation: &Situation) -> bool {
        self.replicas.contains(&id)
            && self.can_lead(id, situation.brokers)
            && !situation.departing.contains(&id)
    }

    /// The smallest ISR that the leader has asked for in this state, and that is `isr` without those who are `dropped`.
    fn proposal_for(&self, isr: &NodeSet, dropped: &NodeSet) -> Option<NodeSet> {
        let proposals = self.terms[&self.leader_epoch].proposals.iter();
        let fitting =
            proposals.filter(|(epoch, asked)| *epoch == self.partition_epoch && asked - dropped == *isr);
        fitting.map(|(_, asked)| asked.clone()).min_by_key(NodeSet::len)
    }

    fn check_active(&self, id: NodeId, brokers: &Brokers) -> Verdict {
        let name = &self.name;
        require!(
            "M3",
            brokers.is_active(id),
            "broker {id} joins the ISR of {name} while it is fenced or stopping"
        );
        Ok(())
    }

    /// Says why the winner may be incomplete, if it may.
    fn judge_election(
        &self,
        winner: NodeId,
        new_isr: &NodeSet,
        situation: &Situation,
    ) -> Verdict<Option<Cause>> {
        let Self { name, isr, elr, .. } = self;
        require!(
            "M3",
            self.can_lead(winner, situation.brokers),
            "broker {winner} is elected to lead {name} while it is fenced, stopping or without its directory"
        );
        match (isr.contains(&winner), self.suspects.contains(&winner)) {
            (true, false) => return Ok(None),
            (true, true) if isr.len() == 1 => return Ok(Some(Cause::LastReplica)),
            _ => {}
        }
        require!(
            "M3",
            new_isr.iter().eq([&winner]),
            "broker {winner} is elected to lead {name} from outside its ISR, but with the ISR {new_isr:?}"
        );
        let is_any_available = |pool: &NodeSet| pool.iter().any(|&id| self.is_available(id, situation));
        if elr.contains(&winner) && !is_any_available(isr) {
            Ok(None)
        } else if isr.is_empty() && elr.is_subset(situation.unregistering) && self.last_leader == Some(winner)
        {
            Ok(Some(Cause::LastReplica))
        } else if self.policy.is_unclean && !is_any_available(isr) && !is_any_available(elr) {
            Ok(Some(Cause::Unclean))
        } else {
            let (last, unclean) = (self.last_leader, if self.policy.is_unclean { "on" } else { "off" });
            let detail = format!(
                "broker {winner} is elected to lead {name} against the rules: the ISR is {isr:?}, the ELR {elr:?}, \
                 the last leader {last:?}, and unclean election is {unclean}"
            );
            Err(Violation::new("M3", detail))
        }
    }

    /// The controller itself removes only those that are out of service. All else is the leader's to ask for.
    fn judge_isr(
        &self,
        isr: &NodeSet,
        winner: Option<NodeId>,
        is_proposed: bool,
        situation: &Situation,
    ) -> Verdict {
        let (name, epoch, term) = (&self.name, self.leader_epoch, &self.terms[&self.leader_epoch]);
        let mut needs_proposal = self.isr.difference(isr).any(|&id| self.is_available(id, situation));
        for &id in isr.difference(&self.isr).filter(|id| Some(**id) != winner) {
            self.check_active(id, situation.brokers)?;
            let registered = situation.brokers.get(id).map(|broker| broker.epoch);
            require!(
                "M3",
                term.fetchers.contains(&(id, registered)) || term.fetchers.contains(&(id, None)),
                "broker {id} joins the ISR of {name}, but its present incarnation has not fetched in epoch {epoch}"
            );
            needs_proposal = true;
        }
        require!(
            "R7",
            !needs_proposal || is_proposed,
            "the ISR of {name} goes from {:?} to {isr:?}, which its leader has not asked for in leader epoch {epoch} \
             and partition epoch {}",
            self.isr,
            self.partition_epoch
        );
        Ok(())
    }
}
