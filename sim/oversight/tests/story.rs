//! Nodes that do just what a test tells them to, on disks in memory.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use bytes::Bytes;
use klamm_metadata::ELR_VERSION;
use klamm_protocol::batch::{BatchBuilder, ValidBatch};
use klamm_protocol::records::metadata::{
    BrokerRegistrationChangeRecord, FeatureLevelRecord, MetadataRecord, PartitionChangeRecord,
    PartitionRecord, RegisterBrokerRecord, TopicRecord,
};
use klamm_protocol::{BrokerEpoch, LeaderEpoch, NodeId, Offset, TopicId, TopicPartition, Uuid};
use klamm_raft::{ControlRecord, ElectionState, Event as Raft, LogEnd, ReplicaKey, RoleName};
use klamm_replication::{Fact, FollowerFetch, IsrProposal};
use klamm_runtime::sim::DiskEvent;
use klamm_server::Event as Control;

use crate::ghost::Verdict;
use crate::oversight::store::{Disk, METADATA};
use crate::oversight::{Oversight, Partition, Rules};

pub const TOPIC: TopicId = TopicId(Uuid(7777));
pub const METADATA_LOG: &str = "/d/__cluster_metadata-0/00000000000000000000.log";
pub const LOG: &str = "/d/t-0/00000000000000000000.log";
/// The only voter of [`Story::with_partition`].
pub const CONTROLLER: i32 = 0;

/// Its bytes, and how many of them are synced.
type File = (Vec<u8>, usize);

#[derive(Clone, Default)]
struct Files(Rc<RefCell<BTreeMap<PathBuf, File>>>);

impl Disk for Files {
    fn names(&self, directory: &Path) -> Vec<String> {
        let name =
            |path: &PathBuf| Some(path.strip_prefix(directory).ok()?.iter().next()?.to_str()?.to_owned());
        self.0.borrow().keys().filter_map(name).collect()
    }

    fn read(&self, path: &Path) -> Option<Bytes> {
        self.0.borrow().get(path).map(|(bytes, _)| bytes.clone().into())
    }

    fn durable_len(&self, path: &Path) -> usize {
        self.0.borrow().get(path).map_or(0, |&(_, synced)| synced)
    }
}

pub struct Story {
    pub oversight: Oversight,
    disks: Vec<Files>,
    incarnations: u128,
}

pub fn ids(ids: &[i32]) -> Vec<NodeId> {
    ids.iter().copied().map(NodeId).collect()
}

pub fn rules(voters: &[i32], min_isr: usize) -> Rules {
    Rules { voters: ids(voters), min_isr, unclean_election: false, may_lose: false }
}

pub fn placed(mut batch: ValidBatch, epoch: i32, offset: i64) -> Bytes {
    batch.assign(Offset(offset), LeaderEpoch(epoch));
    batch.to_bytes()
}

/// A batch of one record.
pub fn record(epoch: i32, offset: i64) -> Bytes {
    placed(BatchBuilder::new().push(0, None, Some(b"value")).build(), epoch, offset)
}

pub fn opening(epoch: i32, offset: i64) -> Bytes {
    placed(ControlRecord::batch(&[ControlRecord::LeaderChange(Default::default())], 0), epoch, offset)
}

pub fn decision(records: &[MetadataRecord]) -> ValidBatch {
    let mut batch = BatchBuilder::new();
    for record in records {
        let version = match record {
            MetadataRecord::Partition(_) | MetadataRecord::PartitionChange(_) => 2,
            MetadataRecord::RegisterBroker(_) | MetadataRecord::BrokerRegistrationChange(_) => 1,
            _ => 0,
        };
        batch.push(0, None, Some(&record.encode(version)));
    }
    batch.build()
}

/// `leader` is -1 for none, and `None` if it stays.
pub fn change(leader: Option<i32>, isr: &[i32], elr: &[i32]) -> MetadataRecord {
    MetadataRecord::PartitionChange(PartitionChangeRecord {
        topic_id: TOPIC,
        partition_id: 0,
        leader: NodeId(leader.unwrap_or(-2)),
        isr: Some(ids(isr)),
        eligible_leader_replicas: Some(ids(elr)),
        ..Default::default()
    })
}

impl Story {
    /// Nodes 0 to 3 have started on empty logs.
    pub fn new(rules: Rules) -> Self {
        let mut story = Self { oversight: Oversight::new(rules), disks: Vec::new(), incarnations: 0 };
        for node in 0..4 {
            story.disks.push(Files::default());
            story.oversight.add_node(NodeId(node), story.disks[node as usize].clone(), vec!["/d".into()]);
            story.oversight.started(NodeId(node));
            story.put(node, METADATA_LOG, &[]).unwrap();
        }
        story
    }

    /// Brokers 1, 2 and 3 have a partition, with ELR on. Broker 1 leads epoch 0, and has committed two records.
    pub fn with_partition(rules: Rules) -> Verdict<Self> {
        let mut story = Self::new(rules);
        story.take_control(CONTROLLER, 1)?;
        story.decide(&[FeatureLevelRecord { name: ELR_VERSION.into(), feature_level: 1 }.into()])?;
        for broker in 1..=3 {
            let registration = story.registration(broker, None)?;
            story.decide(&[registration])?;
            story.decide(&[story.fencing(broker, false)])?;
            story.create_log(broker)?;
        }
        let partition = PartitionRecord {
            topic_id: TOPIC,
            partition_id: 0,
            replicas: ids(&[1, 2, 3]),
            isr: vec![1, 2, 3],
            leader: NodeId(1),
            leader_epoch: LeaderEpoch(0),
            partition_epoch: 0,
            ..Default::default()
        };
        story.decide(&[TopicRecord { name: "t".into(), topic_id: TOPIC }.into(), partition.into()])?;
        (1..=3).try_for_each(|broker| story.assume_role(broker))?;
        story.replicate(0, 0, &[1, 2, 3])?;
        story.replicate(0, 1, &[1, 2, 3])?;
        Ok(story)
    }

    pub fn show(&mut self, node: i32, event: impl klamm_hooks::Event) -> Verdict {
        self.oversight.observe(NodeId(node), &event)
    }

    fn edit<T>(&self, node: i32, path: &str, edit: impl FnOnce(&mut File) -> T) -> T {
        edit(self.disks[node as usize].0.borrow_mut().entry(path.into()).or_default())
    }

    /// Puts a durable file in place.
    pub fn put(&mut self, node: i32, path: &str, bytes: &[u8]) -> Verdict {
        self.edit(node, path, |file| *file = (bytes.to_vec(), bytes.len()));
        self.oversight
            .disk_changed(NodeId(node), &DiskEvent::Renamed { from: "/d/draft".into(), to: path.into() })
    }

    pub fn append(&mut self, node: i32, path: &str, bytes: Bytes) -> Verdict {
        let position = self.edit(node, path, |(file, _)| {
            file.extend_from_slice(&bytes);
            file.len() - bytes.len()
        });
        self.oversight.disk_changed(NodeId(node), &DiskEvent::Written { path: path.into(), position, bytes })
    }

    pub fn sync(&mut self, node: i32, path: &str) {
        self.edit(node, path, |(file, synced)| *synced = file.len());
    }

    pub fn cut(&mut self, node: i32, path: &str, len: usize) -> Verdict {
        self.edit(node, path, |(file, _)| file.truncate(len));
        self.oversight.disk_changed(NodeId(node), &DiskEvent::Truncated(path.into()))
    }

    pub fn remove(&mut self, node: i32, path: &str) -> Verdict {
        self.disks[node as usize].0.borrow_mut().remove(Path::new(path));
        self.oversight.disk_changed(NodeId(node), &DiskEvent::Removed(path.into()))
    }

    /// It starts again with the first `kept` records of the partition.
    pub fn lose_power(&mut self, node: i32, kept: usize) {
        self.edit(node, LOG, |(file, _)| file.truncate(kept * record(0, 0).len()));
        self.oversight.lost_power(NodeId(node));
        self.oversight.started(NodeId(node));
    }

    pub fn restart(&mut self, node: i32) {
        self.oversight.killed(NodeId(node));
        self.oversight.started(NodeId(node));
    }

    pub fn vote(&mut self, node: i32, epoch: i32, candidate: i32) -> Verdict {
        let text = format!(r#"{{"leaderEpoch":{epoch},"votedId":{candidate}}}"#);
        self.put(node, "/d/__cluster_metadata-0/quorum-state", text.as_bytes())?;
        self.claim_vote(node, epoch, candidate)
    }

    pub fn claim_vote(&mut self, node: i32, epoch: i32, candidate: i32) -> Verdict {
        let vote = Some(ReplicaKey { id: NodeId(candidate), directory: None });
        let state = ElectionState { epoch: LeaderEpoch(epoch), leader: None, vote };
        self.show(node, Raft::Stored { node: NodeId(node), state })
    }

    pub fn enter(&mut self, node: i32, epoch: i32, leader: i32) -> Verdict {
        let role = if leader == node { RoleName::Leader } else { RoleName::Follower };
        let (epoch, leader) = (LeaderEpoch(epoch), Some(NodeId(leader)));
        self.show(node, Raft::Entered { node: NodeId(node), epoch, role, leader, log_end: LogEnd::EMPTY })
    }

    pub fn store_metadata(&mut self, node: i32, batch: Bytes) -> Verdict {
        self.append(node, METADATA_LOG, batch)?;
        self.sync(node, METADATA_LOG);
        self.show(node, Raft::Synced { node: NodeId(node), end: self.metadata_end(node) })
    }

    pub fn commit_metadata(&mut self, node: i32, end: i64) -> Verdict {
        let seat = &self.oversight.nodes[&NodeId(node)].seat;
        let role = if seat.leads { RoleName::Leader } else { RoleName::Follower };
        self.show(node, Raft::Committed { node: NodeId(node), epoch: seat.epoch, end: Offset(end), role })
    }

    pub fn metadata_end(&self, node: i32) -> Offset {
        self.oversight.nodes[&NodeId(node)].store.log(METADATA).end()
    }

    /// As the only voter.
    pub fn take_control(&mut self, node: i32, epoch: i32) -> Verdict {
        self.vote(node, epoch, node)?;
        self.enter(node, epoch, node)?;
        let next_offset = self.metadata_end(node) + 1;
        self.store_metadata(node, opening(epoch, next_offset.0 - 1))?;
        self.commit_metadata(node, next_offset.0)?;
        self.show(node, Control::Activated { image: self.oversight.image().clone(), next_offset })
    }

    /// The controller commits one batch.
    pub fn decide(&mut self, records: &[MetadataRecord]) -> Verdict {
        let (epoch, base) =
            (self.oversight.nodes[&NodeId(CONTROLLER)].seat.epoch, self.metadata_end(CONTROLLER));
        self.store_metadata(CONTROLLER, placed(decision(records), epoch.0, base.0))?;
        self.commit_metadata(CONTROLLER, base.0 + records.len() as i64)
    }

    pub fn broker_epoch(&self, broker: i32) -> BrokerEpoch {
        self.oversight.model.broker(NodeId(broker)).unwrap().epoch
    }

    pub fn registration(
        &mut self,
        broker: i32,
        previous_epoch: Option<BrokerEpoch>,
    ) -> Verdict<MetadataRecord> {
        self.incarnations += 1;
        let (incarnation, broker_epoch) =
            (Uuid(self.incarnations), BrokerEpoch(self.metadata_end(CONTROLLER).0));
        self.show(broker, Control::Registering { incarnation, previous_epoch })?;
        let (broker_id, incarnation_id) = (NodeId(broker), incarnation);
        Ok(RegisterBrokerRecord { broker_id, incarnation_id, broker_epoch, ..Default::default() }.into())
    }

    pub fn fencing(&self, broker: i32, is_fenced: bool) -> MetadataRecord {
        let (broker_epoch, fenced) = (self.broker_epoch(broker), if is_fenced { 1 } else { -1 });
        BrokerRegistrationChangeRecord {
            broker_id: NodeId(broker),
            broker_epoch,
            fenced,
            ..Default::default()
        }
        .into()
    }

    pub fn fence(&mut self, broker: i32, change: MetadataRecord) -> Verdict {
        self.decide(&[change, self.fencing(broker, true)])
    }

    /// A broker that did not stop cleanly registers, with the `changes` that follow, and is unfenced.
    pub fn come_back(&mut self, broker: i32, changes: &[MetadataRecord]) -> Verdict {
        let registration = self.registration(broker, None)?;
        self.decide(&[&[registration], changes].concat())?;
        self.decide(&[self.fencing(broker, false)])
    }

    pub fn partition(&self) -> &Partition {
        self.oversight.model.partition((TOPIC, 0)).unwrap()
    }

    fn create_log(&mut self, broker: i32) -> Verdict {
        self.put(broker, LOG, &[])?;
        self.put(broker, "/d/t-0/partition.metadata", format!("version: 0\ntopic_id: {TOPIC}").as_bytes())
    }

    pub fn state(&mut self, broker: i32, fact: Fact) -> Verdict {
        self.state_from(broker, 0, fact)
    }

    pub fn state_from(&mut self, broker: i32, log_start: i64, fact: Fact) -> Verdict {
        let (partition, log_start) = (TopicPartition::new("t", 0), Offset(log_start));
        self.show(broker, klamm_replication::Event { partition, topic_id: TOPIC, log_start, fact })
    }

    /// Takes the role that the metadata gives it.
    pub fn assume_role(&mut self, broker: i32) -> Verdict {
        let (&Partition { leader, leader_epoch: epoch, .. }, high_watermark) = (self.partition(), Offset(0));
        let fact = match leader == Some(NodeId(broker)) {
            true => Fact::Leads {
                epoch,
                start: self.oversight.nodes[&NodeId(broker)].store.log((TOPIC, 0)).end(),
                high_watermark,
            },
            false => Fact::Follows { epoch, leader, high_watermark },
        };
        self.state(broker, fact)
    }

    pub fn store(&mut self, broker: i32, epoch: i32, offset: i64) -> Verdict {
        self.append(broker, LOG, record(epoch, offset))?;
        self.state(
            broker,
            Fact::Copied { epoch: LeaderEpoch(epoch), base: Offset(offset), end: Offset(offset + 1) },
        )
    }

    pub fn fetch(&mut self, (leader, epoch): (i32, i32), follower: i32, offset: i64) -> Verdict {
        let fetch = FollowerFetch {
            id: NodeId(follower),
            broker_epoch: Some(self.broker_epoch(follower)),
            registration: None,
            log_start: None,
            log_end: Offset(offset),
        };
        self.state(leader, Fact::Fetched { claimed: Some(LeaderEpoch(epoch)), fetch })
    }

    /// The first of `isr` leads.
    pub fn commit(&mut self, epoch: i32, end: i64, isr: &[i32]) -> Verdict {
        let (epoch, high_watermark) = (LeaderEpoch(epoch), Offset(end));
        self.state(isr[0], Fact::Committed { epoch, high_watermark, isr: ids(isr), waited_for: ids(isr) })
    }

    /// The first of `isr` leads. All of them store a record, and it is committed.
    pub fn replicate(&mut self, epoch: i32, offset: i64, isr: &[i32]) -> Verdict {
        isr.iter().try_for_each(|&broker| self.store(broker, epoch, offset))?;
        isr[1..].iter().try_for_each(|&follower| self.fetch((isr[0], epoch), follower, offset + 1))?;
        self.commit(epoch, offset + 1, isr)
    }

    /// The first of `isr` leads.
    pub fn propose(&mut self, isr: &[i32]) -> Verdict {
        let &Partition { leader_epoch, partition_epoch, .. } = self.partition();
        let members = isr.iter().map(|&id| (NodeId(id), Some(self.broker_epoch(id)))).collect();
        self.state(isr[0], Fact::Proposed(IsrProposal { leader_epoch, partition_epoch, isr: members }))
    }

    pub fn alter(&mut self, isr: &[i32], elr: &[i32]) -> Verdict {
        self.propose(isr)?;
        self.decide(&[change(None, isr, elr)])
    }
}
