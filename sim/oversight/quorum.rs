//! Q1-Q3, and the part of Q5 that is about voters. This is where the ghost metadata log grows.

use std::collections::{BTreeMap, BTreeSet};

use klamm_protocol::batch::RecordBatch;
use klamm_protocol::{DirectoryId, LeaderEpoch, NodeId, Offset};
use klamm_raft::{ControlRecord, ElectionState, Event, RoleName};

use super::history::History;
use super::lineage::{Lineage, name};
use super::node::{self, Node};
use super::store::{self, METADATA};
use super::{NodeSet, Oversight};
use crate::ghost::{Verdict, Violation, require};
use crate::plan::Danger;

/// Each voter with its directory, where the quorum is dynamic.
type Voters = BTreeMap<NodeId, Option<DirectoryId>>;

pub struct Quorum {
    pub history: History,
    lineage: Lineage,
    winners: BTreeMap<LeaderEpoch, NodeId>,
    /// The epoch, the candidate and the voter of each vote that was seen durable, with the directory that the
    /// voter had lost by then.
    votes: BTreeMap<(LeaderEpoch, NodeId, NodeId), Option<DirectoryId>>,
    /// The committed sets of voters, by the offsets of their records.
    voters: Vec<(Offset, NodeSet, Voters)>,
}

/// A node's part in the quorum during one run.
#[derive(Default)]
pub struct Seat {
    pub epoch: LeaderEpoch,
    pub leads: bool,
    /// The last epoch that it won.
    pub won: Option<LeaderEpoch>,
    /// The last epoch in which its controller was activated.
    pub activated: Option<LeaderEpoch>,
    /// The voters that it goes by as the leader, and the offset of their record.
    voters: (Offset, Voters),
    synced: Offset,
    high_watermark: Offset,
}

impl Seat {
    pub fn is_in_control(&self) -> bool {
        self.leads && self.activated == Some(self.epoch)
    }
}

/// What a node's `quorum-state` has been seen to hold durably.
#[derive(Default)]
pub struct DurableState {
    epoch: LeaderEpoch,
    /// In that epoch.
    vote: Option<NodeId>,
}

impl Quorum {
    pub fn new(voters: NodeSet) -> Self {
        let (history, lineage, winners, votes) = Default::default();
        let first = voters.iter().map(|&id| (id, None)).collect();
        Self { history, lineage, winners, votes, voters: vec![(Offset::NONE, voters, first)] }
    }

    /// The voters of a log that is committed up to `end`.
    pub fn voters_at(&self, end: Offset) -> &NodeSet {
        &self.entry_at(end).1
    }

    fn entry_at(&self, end: Offset) -> &(Offset, NodeSet, Voters) {
        &self.voters[self.voters.partition_point(|&(offset, ..)| offset < end) - 1]
    }

    /// Below the log's start there is a snapshot, which has its own checks.
    fn agreement(&self, node: &mut Node) -> Offset {
        let start = node.store.log(METADATA).start();
        node.agreement(METADATA, (0, &self.history), start)
    }

    /// Q1. Gives the epoch and the vote if the file is durable.
    fn read_state(&mut self, id: NodeId, node: &mut Node) -> Verdict<Option<(LeaderEpoch, Option<NodeId>)>> {
        let Some((bytes, true)) = node.store.metadata_file("quorum-state") else { return Ok(None) };
        let state: serde_json::Value = serde_json::from_slice(&bytes).unwrap_or_default();
        let field = |name: &str| state[name].as_i64().and_then(|it| it.try_into().ok()).unwrap_or(-1);
        let (epoch, vote) = (LeaderEpoch(field("leaderEpoch")), NodeId(field("votedId")).known());
        let DurableState { epoch: before, vote: earlier } = node.durable;
        require!("Q1", epoch >= before, "the durable epoch of node {id} falls from {before} to {epoch}");
        let earlier = earlier.filter(|_| epoch == before);
        if let Some((first, second)) = earlier.zip(vote) {
            require!("Q1", first == second, "node {id} votes for both {first} and {second} in epoch {epoch}");
        }
        node.durable = DurableState { epoch, vote: vote.or(earlier) };
        if let Some(candidate) = vote {
            let lost = node.lost_disk.as_ref().and_then(|lost| lost.directory);
            self.votes.entry((epoch, candidate, id)).or_insert(lost);
        }
        Ok(Some((epoch, vote)))
    }

    fn take_office(&mut self, id: NodeId, node: &mut Node, epoch: LeaderEpoch) -> Verdict {
        // A sole voter wins before its epoch is stored. If it dies then, nobody has heard of that win.
        if let Some(earlier) = self.winners.insert(epoch, id) {
            let is_unheard_of = earlier == id && node.durable.epoch < epoch;
            require!(
                "Q1",
                is_unheard_of,
                "node {id} leads epoch {epoch}, which node {earlier} has led before"
            );
        }
        let log = node.store.log(METADATA);
        let latest = log.batches().iter().rev().find_map(|batch| voters_in(batch).pop());
        node.seat.voters = latest.unwrap_or_else(|| (Offset::NONE, self.entry_at(log.start()).2.clone()));
        let voters = &node.seat.voters.1;
        let has_voted = |&(&voter, &listed): &(&NodeId, &Option<DirectoryId>)| match voter == id {
            true => !node.has_lost(listed),
            false => {
                self.votes.get(&(epoch, id, voter)).is_some_and(|&lost| lost.is_none() || lost != listed)
            }
        };
        let supporters: NodeSet = voters.iter().filter(has_voted).map(|(&voter, _)| voter).collect();
        require!(
            "Q1",
            2 * supporters.len() > voters.len(),
            "node {id} leads epoch {epoch}, but of the voters {:?} only {supporters:?} have durable votes for it",
            ids(voters)
        );
        let (held, due) = (self.agreement(node), self.history.end_by(epoch));
        require!(
            "Q3",
            held >= due,
            "node {id} leads epoch {epoch} without the committed metadata from offset {held} to {due}"
        );
        node.seat.won = Some(epoch);
        Ok(())
    }

    /// Q3: what a node takes for committed is so, as far as it has reached its disk.
    fn check_committed_prefix(&self, id: NodeId, node: &mut Node) -> Verdict {
        let due = node.seat.high_watermark.min(node.store.log(METADATA).end()).min(self.history.end());
        let held = self.agreement(node);
        require!(
            "Q3",
            held >= due,
            "node {id} takes its metadata log for committed up to {due}, but it differs from what is at offset {held}"
        );
        Ok(())
    }
}

impl Oversight {
    pub(super) fn observe_raft(&mut self, id: NodeId, event: &Event) -> Verdict {
        let (quorum, node) = (&mut self.quorum, node::find(&mut self.nodes, id));
        match *event {
            Event::Entered { epoch, role, leader, .. } => self.role_entered(id, epoch, role, leader),
            Event::Stored { state: ElectionState { epoch, vote, .. }, .. } => {
                let vote = vote.map(|vote| vote.id);
                require!(
                    "Q1",
                    quorum.read_state(id, node)? == Some((epoch, vote)),
                    "node {id} acts on epoch {epoch} and vote {vote:?}, which would not survive a power loss"
                );
                self.cues.extend(vote.map(|_| Danger::Voted.of(id)));
                Ok(())
            }
            Event::Synced { end, .. } => {
                require!(
                    "Q2",
                    node.store.is_durable(METADATA, node.seat.synced, end),
                    "node {id} counts its metadata log as synced up to {end}, which would not survive a power loss"
                );
                (node.seat.synced, node.replica(METADATA).unclaimed_from) = (end, None);
                quorum.check_committed_prefix(id, node)
            }
            Event::Truncated { end, .. } => {
                node.seat.synced = node.seat.synced.min(end);
                self.cues.push(Danger::Truncated.of(id));
                Ok(())
            }
            Event::Committed { epoch, end, role, .. } => {
                node.seat.high_watermark = end;
                quorum.check_committed_prefix(id, node)?;
                if role == RoleName::Leader {
                    return self.leader_commits(id, epoch, end);
                }
                let committed = quorum.history.end();
                require!(
                    "Q2",
                    end <= committed,
                    "node {id} takes the metadata log for committed up to {end}, but it is so only up to {committed}"
                );
                Ok(())
            }
            Event::VotersChanged { offset, ref voters, role: RoleName::Leader, .. } => self.voters_changed(
                id,
                offset,
                voters.iter().map(|voter| (voter.id, voter.directory)).collect(),
            ),
            Event::Snapshot { id: snapshot, .. } => self.snapshot_announced(id, snapshot),
            // The disk tells of appends.
            Event::Appended { .. } | Event::VotersChanged { .. } => Ok(()),
        }
    }

    fn role_entered(
        &mut self,
        id: NodeId,
        epoch: LeaderEpoch,
        role: RoleName,
        leader: Option<NodeId>,
    ) -> Verdict {
        let (quorum, node) = (&mut self.quorum, node::find(&mut self.nodes, id));
        quorum.read_state(id, node)?;
        let reached = node.durable.epoch.max(node.seat.epoch);
        require!("Q1", epoch >= reached, "node {id} goes back from epoch {reached} to {epoch}");
        (node.seat.epoch, node.seat.leads) = (epoch, role == RoleName::Leader);
        if node.seat.leads {
            self.cues.push(Danger::QuorumWon.of(id));
            return quorum.take_office(id, node, epoch);
        }
        let Some(leader) = leader else { return Ok(()) };
        let winner = quorum.winners.get(&epoch);
        require!(
            "Q1",
            winner == Some(&leader),
            "node {id} takes node {leader} for the leader of epoch {epoch}, whose winner is {winner:?}"
        );
        Ok(())
    }

    fn leader_commits(&mut self, id: NodeId, epoch: LeaderEpoch, end: Offset) -> Verdict {
        let (node, history) = (&self.nodes[&id], &mut self.quorum.history);
        require!(
            "Q1",
            node.seat.won == Some(epoch),
            "node {id} commits in epoch {epoch}, which it has not won"
        );
        let from = history.end();
        let new = history.commit(epoch, node.store.log(METADATA).batches(), end).to_vec();
        require!(
            "Q2",
            history.epoch_ending_at(end) == Some(epoch),
            "node {id} commits the metadata log up to {end}, where no batch of its own epoch {epoch} ends"
        );
        let has_all = |&(voter, &listed): &(&NodeId, &Option<DirectoryId>)| {
            self.nodes.get(voter).is_some_and(|node @ Node { store, lost_disk, .. }| {
                let had_all =
                    lost_disk.iter().any(|lost| new.iter().all(|batch| lost.batches.contains(&name(batch))));
                had_all
                    || !node.has_lost(listed)
                        && new.iter().all(|batch| store::holds(store.log(METADATA).batches(), batch))
                        && (new.is_empty() || store.is_durable(METADATA, from, end))
            })
        };
        let voters = &node.seat.voters.1;
        require!(
            "Q2",
            2 * voters.iter().filter(has_all).count() > voters.len(),
            "node {id} commits the metadata from {from} to {end}, which of the voters {:?} only {:?} have durably",
            ids(voters),
            voters.iter().filter(has_all).map(|(id, _)| id).collect::<BTreeSet<_>>()
        );
        for batch in &new {
            let sets = voters_in(batch).into_iter();
            self.quorum.voters.extend(sets.map(|(offset, voters)| (offset, ids(&voters), voters)));
            self.metadata_committed(batch)?;
        }
        Ok(())
    }

    /// Q5: any majority of the old voters has to overlap any majority of the new.
    fn voters_changed(&mut self, id: NodeId, offset: Offset, voters: Voters) -> Verdict {
        let seat = &mut node::find(&mut self.nodes, id).seat;
        let (since, before) = std::mem::replace(&mut seat.voters, (offset, voters.clone()));
        let (voters, before) = (ids(&voters), ids(&before));
        if voters == before {
            return Ok(());
        }
        require!(
            "Q5",
            voters.symmetric_difference(&before).count() == 1,
            "node {id} changes the voters from {before:?} to {voters:?} in one step"
        );
        let last = store::at(self.quorum.history.batches(), seat.high_watermark - 1);
        require!(
            "Q5",
            since < seat.high_watermark && last.map(|batch| batch.header().leader_epoch) == seat.won,
            "node {id} changes the voters to {voters:?} before it has committed both the last change and its own epoch"
        );
        Ok(())
    }

    pub(super) fn metadata_written(&mut self, id: NodeId, count: usize) -> Verdict {
        let Node { store, seat, .. } = &self.nodes[&id];
        let log = store.log(METADATA).batches();
        for index in log.len() - count..log.len() {
            let (epoch, base) = name(&log[index]);
            self.quorum.lineage.admit((log, index), seat.won, Offset(0)).map_err(|flaw| {
                let flaw = flaw.describe();
                Violation::new(
                    "Q3",
                    format!("node {id} stores metadata of epoch {epoch} at offset {base}, {flaw}"),
                )
            })?;
            require!(
                "Q3",
                epoch <= seat.epoch,
                "node {id} stores metadata of epoch {epoch} at offset {base} while it is in epoch {}",
                seat.epoch
            );
            require!(
                "Q4",
                seat.won != Some(epoch) || seat.activated == seat.won || log[index].header().is_control(),
                "node {id} writes metadata at offset {base}, but its controller was not activated in epoch {epoch}"
            );
        }
        Ok(())
    }

    pub(super) fn metadata_cut(&mut self, id: NodeId, batches: &[RecordBatch]) -> Verdict {
        let node = node::find(&mut self.nodes, id);
        let (epoch, covered) = (node.seat.epoch.max(node.durable.epoch), node.store.snapshot_end());
        let replica = node.replica(METADATA);
        for batch in store::from(batches, covered).iter().filter(|batch| replica.has_claimed(batch)) {
            require!(
                "Q3",
                !self.quorum.history.had_by(epoch, batch),
                "node {id} removes the committed metadata at offset {}, which none of its durable snapshots holds",
                batch.header().base_offset
            );
        }
        Ok(())
    }
}

fn ids(voters: &Voters) -> NodeSet {
    voters.keys().copied().collect()
}

fn voters_in(batch: &RecordBatch) -> Vec<(Offset, Voters)> {
    let voters = |(offset, record)| match record {
        ControlRecord::Voters(record) => Some((
            offset,
            record.voters.iter().map(|it| (it.voter_id, it.voter_directory_id.known())).collect(),
        )),
        _ => None,
    };
    ControlRecord::all_in(batch).unwrap_or_default().into_iter().filter_map(voters).collect()
}
