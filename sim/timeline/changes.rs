//! From the nodes' hooks and the committed metadata to the timeline's terms.

use std::any::Any;
use std::collections::BTreeMap;

use klamm_controller::Elected;
use klamm_metadata::{Broker, Delta, Image, Partition, Topic};
use klamm_protocol::{NodeId, Offset, TopicId, TopicPartition};
use klamm_raft::RoleName;
use klamm_replication::{Fact, PartitionId};
use klamm_server::Condemned;

use super::{Assignment, Move, Standing, What};
use crate::audit::METADATA_TOPIC;
use crate::ghost::LogId;
use crate::oversight::Oversight;

/// An entry without its time.
pub type Change = (Option<NodeId>, Option<LogId>, What);

/// What an event leaves unsaid, and earlier ones have told.
#[derive(Default)]
pub struct Known {
    image: Image,
    voters: Vec<NodeId>,
    names: BTreeMap<TopicPartition, TopicId>,
    assignments: BTreeMap<PartitionId, Assignment>,
    /// The controller's last decision on each partition, which may never be committed.
    elections: BTreeMap<PartitionId, Elected>,
    /// Each replica's log end and high watermark.
    offsets: BTreeMap<(NodeId, PartitionId), (Offset, Offset)>,
}

impl Known {
    pub fn latest(&self, name: &TopicPartition) -> Option<LogId> {
        self.names.get(name).map(|&topic_id| LogId { partition: name.clone(), topic_id })
    }

    pub fn observe(
        &mut self,
        node: NodeId,
        event: &dyn klamm_hooks::Event,
        oversight: &Oversight,
    ) -> Option<Change> {
        use klamm_server::Event;

        let event: &dyn Any = event;
        if let Some(event) = event.downcast_ref() {
            return self.replica(node, event, oversight);
        } else if let Some(event) = event.downcast_ref() {
            return self.quorum(node, event);
        } else if let Some(elected) = event.downcast_ref::<Elected>() {
            self.elections.insert((elected.topic, elected.partition), *elected);
            return None;
        } else if let Some(Condemned { broker, .. }) = event.downcast_ref() {
            return Some((Some(node), None, What::Condemned(*broker)));
        }
        let what = match event.downcast_ref()? {
            Event::Published(image) => What::Applied(image.offset().known()?),
            Event::Activated { .. } => What::Activated,
            Event::Deposed(_) => What::Deposed,
            _ => return None,
        };
        Some((Some(node), None, what))
    }

    fn replica(
        &mut self,
        node: NodeId,
        event: &klamm_replication::Event,
        oversight: &Oversight,
    ) -> Option<Change> {
        let id = (event.topic_id, event.partition.partition);
        let (end, mark) = self.offsets.entry((node, id)).or_default();
        // An empty log has no batch to tell its end by.
        *end = oversight.log_end(node, id).max(event.log_start);
        let (moved, high_watermark) = match event.fact {
            Fact::Leads { epoch, high_watermark, .. } => (Move::Leads(epoch), high_watermark),
            Fact::Follows { epoch, leader, high_watermark } => (Move::Follows(epoch, leader), high_watermark),
            Fact::Appended { base, .. } => (Move::Appended(base), *mark),
            Fact::Copied { base, .. } => (Move::Copied(base), *mark),
            Fact::Fetched { .. } | Fact::Located { .. } => return None,
            Fact::Proposed(ref proposal) => {
                (Move::Proposed(sorted(proposal.isr.iter().map(|(id, _)| id))), *mark)
            }
            Fact::Committed { high_watermark, ref waited_for, .. } => {
                (Move::Committed(sorted(waited_for)), high_watermark)
            }
            Fact::Learnt { high_watermark } if high_watermark == *mark => return None,
            Fact::Learnt { high_watermark } => (Move::Learnt, high_watermark),
            Fact::Truncated { from, to } if from == to => return None,
            Fact::Truncated { from, to } => (Move::Truncated(from), to.min(*mark)),
            Fact::Trimmed => (Move::Trimmed(event.log_start), event.log_start.max(*mark)),
            Fact::Restarted { at } => (Move::Restarted, at),
        };
        *mark = high_watermark;
        let log = LogId { partition: event.partition.clone(), topic_id: event.topic_id };
        Some((Some(node), Some(log), What::Replica { moved, end: *end, high_watermark }))
    }

    fn quorum(&mut self, node: NodeId, event: &klamm_raft::Event) -> Option<Change> {
        use klamm_raft::Event;

        let id = (TopicId::METADATA, 0);
        let (end, mark) = self.offsets.entry((node, id)).or_default();
        let (moved, new_end, new_mark) = match *event {
            Event::Entered { epoch, role, leader, log_end, .. } => {
                *end = log_end.offset;
                return Some((Some(node), None, What::Quorum { role, epoch, leader }));
            }
            Event::Appended { base, end, role: RoleName::Leader, .. } => {
                (Move::Appended(base), end.offset, *mark)
            }
            Event::Appended { base, end, .. } => (Move::Copied(base), end.offset, *mark),
            Event::Committed { end: to, role: RoleName::Leader, .. } => {
                (Move::Committed(Vec::new()), *end, to)
            }
            Event::Committed { end: to, .. } => (Move::Learnt, *end, to),
            Event::Truncated { end: to, .. } => (Move::Truncated(*end), to, *mark),
            Event::Snapshot { id, fetched: true, .. } => (Move::Restarted, id.offset, id.offset),
            Event::Snapshot { id, .. } => (Move::Snapshot(id.offset), *end, *mark),
            Event::Stored { .. } | Event::Synced { .. } | Event::VotersChanged { .. } => return None,
        };
        (*end, *mark) = (new_end, new_mark.min(new_end));
        let log = LogId { partition: TopicPartition::new(METADATA_TOPIC, 0), topic_id: TopicId::METADATA };
        Some((Some(node), Some(log), What::Replica { moved, end: *end, high_watermark: *mark }))
    }

    pub fn catch_up(&mut self, oversight: &Oversight) -> Vec<Change> {
        let (mut changes, new) = (Vec::new(), oversight.image());
        if !oversight.voters().iter().eq(&self.voters) {
            self.voters = sorted(oversight.voters());
            changes.push((None, None, What::Voters(self.voters.clone())));
        }
        if new.offset() == self.image.offset() {
            return changes;
        }
        let old = std::mem::replace(&mut self.image, new.clone());
        let gone = old.brokers().filter(|broker| new.broker(broker.id).is_none());
        changes.extend(gone.map(|broker| (Some(broker.id), None, What::Standing(Standing::Unregistered))));
        for broker in new.brokers() {
            let steps = standings(old.broker(broker.id), broker);
            changes.extend(steps.map(|standing| (Some(broker.id), None, What::Standing(standing))));
        }
        let delta = Delta::between(&old, new);
        for topic in delta.deleted_topics {
            changes
                .extend(topic.partitions().map(|(index, _)| (None, Some(log(topic, index)), What::Deleted)));
        }
        for change in delta.partitions {
            let log = log(change.topic, change.index);
            changes.extend(self.assign(&log, change.new, oversight).map(|what| (None, Some(log), what)));
        }
        // A new minimum ISR need not come with a change of the partition.
        for (id, partition) in oversight.partitions() {
            let is_outdated = self.assignments.get(&id).is_some_and(|it| it.min_isr != partition.min_isr);
            if is_outdated && let Some(now) = new.topic_by_id(id.0).and_then(|topic| topic.partition(id.1)) {
                let log = LogId { partition: partition.name.clone(), topic_id: id.0 };
                changes.extend(self.assign(&log, now, oversight).map(|what| (None, Some(log), what)));
            }
        }
        changes
    }

    fn assign(&mut self, log: &LogId, partition: &Partition, oversight: &Oversight) -> Option<What> {
        let id = (log.topic_id, log.partition.partition);
        let now = Assignment {
            leader: partition.leader,
            epoch: partition.leader_epoch,
            replicas: partition.replicas.clone(),
            isr: sorted(&partition.isr),
            elr: sorted(&partition.elr),
            min_isr: oversight.partitions().find(|(other, _)| *other == id).map_or(1, |(_, it)| it.min_isr),
        };
        self.names.insert(log.partition.clone(), log.topic_id);
        let before = self.assignments.insert(id, now.clone());
        let new_leader =
            now.leader.filter(|_| before.as_ref().is_some_and(|before| before.leader != now.leader));
        let election =
            self.elections.get(&id).filter(|it| Some(it.leader) == new_leader).map(|it| it.election);
        (before.as_ref() != Some(&now)).then(|| What::Assigned {
            before: before.map(Box::new),
            now: Box::new(now),
            election,
        })
    }
}

/// One commit can hold both a registration and what follows it.
fn standings(old: Option<&Broker>, new: &Broker) -> impl Iterator<Item = Standing> {
    let standing = |broker: &Broker| match (broker.fenced, broker.in_controlled_shutdown) {
        (true, _) => Standing::Fenced,
        (false, true) => Standing::ShuttingDown,
        (false, false) => Standing::Unfenced,
    };
    let old = old.filter(|old| old.epoch == new.epoch);
    let has_changed = old.map_or(Standing::Fenced, standing) != standing(new);
    old.is_none().then_some(Standing::Registered).into_iter().chain(has_changed.then(|| standing(new)))
}

fn log(topic: &Topic, index: i32) -> LogId {
    LogId { partition: TopicPartition::new(topic.name.clone(), index), topic_id: topic.id }
}

fn sorted<'a>(ids: impl IntoIterator<Item = &'a NodeId>) -> Vec<NodeId> {
    let mut ids: Vec<_> = ids.into_iter().copied().collect();
    ids.sort();
    ids
}
