//! The checker's own reading of the committed metadata records: M2, M3, and who may be elected.
//!
//! It shares no rule with the controller. In particular it keeps its own ELR, so a controller that wrongly empties
//! one cannot excuse the election that follows.

mod brokers;
mod moves;
mod partition;

use std::collections::{BTreeMap, BTreeSet};

pub use brokers::Broker;
use brokers::{Brokers, Registration};
use klamm_metadata::{ELR_VERSION, Image};
use klamm_protocol::records::metadata::{ConfigRecord, MetadataRecord};
use klamm_protocol::{BrokerEpoch, NodeId, ProducerId, TopicId, TopicPartition, Uuid};
use klamm_replication::PartitionId;
pub use partition::{Cause, Partition};
use partition::{Policy, Situation};

use super::node::Run;
use super::{Cue, NodeSet, Rules};
use crate::configs::keys::{MIN_ISR, UNCLEAN_ELECTION};
use crate::configs::{Resource, Stored, resource_of};
use crate::ghost::{Verdict, Violation, require};
use crate::plan::Danger;

pub struct Model {
    /// The two settings as the nodes' files have them.
    defaults: (usize, bool),
    settings: Stored,
    /// The one whose decisions these are. Its own settings count for its elections.
    controller: Option<NodeId>,
    has_elr: bool,
    brokers: Brokers,
    topics: BTreeMap<TopicId, String>,
    /// Those of deleted topics too, which brokers may not have heard of.
    partitions: BTreeMap<PartitionId, Partition>,
    next_producer_id: ProducerId,
    issued: BTreeMap<ProducerId, NodeId>,
}

/// The state of applying records that take effect together.
struct Unit<'a> {
    /// Partitions give up a broker before the record that says why, so those records are looked for first.
    departing: NodeSet,
    unregistering: NodeSet,
    touched: BTreeSet<PartitionId>,
    /// Those for which unclean elections have just been allowed.
    unleashed: Vec<PartitionId>,
    /// Those whose minimum ISR is written, which alone is a reason to clear an ELR.
    minimums: Vec<Resource>,
    cues: &'a mut Vec<Cue>,
}

impl Model {
    pub fn new(rules: &Rules) -> Self {
        let (settings, has_elr, brokers, topics, partitions, next_producer_id, issued) = Default::default();
        let defaults = (rules.min_isr, rules.unclean_election);
        Self {
            defaults,
            settings,
            controller: None,
            has_elr,
            brokers,
            topics,
            partitions,
            next_producer_id,
            issued,
        }
    }

    pub fn has_elr(&self) -> bool {
        self.has_elr
    }

    pub fn broker(&self, id: NodeId) -> Option<&Broker> {
        self.brokers.get(id)
    }

    pub fn partition(&self, id: PartitionId) -> Option<&Partition> {
        self.partitions.get(&id)
    }

    pub fn partition_mut(&mut self, id: PartitionId) -> Option<&mut Partition> {
        self.partitions.get_mut(&id)
    }

    pub fn live_partitions(&self) -> impl Iterator<Item = (PartitionId, &Partition)> {
        self.partitions.iter().filter(|(_, it)| !it.is_deleted).map(|(&id, partition)| (id, partition))
    }

    pub fn expect_registration(&mut self, incarnation: Uuid, run: Run, previous_epoch: Option<BrokerEpoch>) {
        self.brokers.expect(incarnation, run, previous_epoch);
    }

    pub fn issue_producer_id(&mut self, broker: NodeId, id: ProducerId) -> Verdict {
        require!(
            "Q4",
            id < self.next_producer_id,
            "broker {broker} issues producer id {id}, which lies in no committed block"
        );
        self.issued.insert(id, broker).map_or(Ok(()), |first| {
            Err(Violation::new(
                "M2",
                format!("broker {broker} issues producer id {id}, as {first} did before"),
            ))
        })
    }

    /// Applies records that take effect together, and names the live partitions that they concern.
    pub fn apply(
        &mut self,
        records: &[MetadataRecord],
        controller: Option<NodeId>,
        cues: &mut Vec<Cue>,
    ) -> Verdict<Vec<PartitionId>> {
        self.controller = controller;
        let unregistered = |record: &MetadataRecord| match record {
            MetadataRecord::UnregisterBroker(record) => Some(record.broker_id),
            _ => None,
        };
        let mut unit = Unit {
            departing: records.iter().filter_map(brokers::departing).collect(),
            unregistering: records.iter().filter_map(unregistered).collect(),
            touched: BTreeSet::new(),
            unleashed: Vec::new(),
            minimums: Vec::new(),
            cues,
        };
        records.iter().try_for_each(|record| self.apply_one(record, &mut unit))?;
        unit.touched.retain(|id| !self.partitions[id].is_deleted);
        for id in &unit.touched {
            self.renew_policy(*id);
            let partition = self.partitions.get_mut(id).expect("it was just changed");
            partition.settle(&self.brokers)?;
            if unit.unleashed.contains(id) {
                partition.check_led_at_any_cost(&self.brokers)?;
            }
        }
        Ok(unit.touched.into_iter().collect())
    }

    /// M2: epochs are in no record. Each node counts them, and has to arrive where the model does.
    pub fn check_against(&self, id: PartitionId, image: &Image) -> Verdict {
        let ours = &self.partitions[&id];
        let theirs = image.topic_by_id(id.0).and_then(|topic| topic.partition(id.1));
        let found = theirs.map(|it| (it.leader, it.leader_epoch, it.partition_epoch));
        let expected = (ours.leader, ours.leader_epoch, ours.partition_epoch);
        require!(
            "M2",
            found == Some(expected),
            "a replay gives {} the leader, leader epoch and partition epoch {found:?}, not {expected:?}",
            ours.name
        );
        Ok(())
    }

    fn apply_one(&mut self, record: &MetadataRecord, unit: &mut Unit) -> Verdict {
        if !matches!(record, MetadataRecord::Config(_)) {
            self.settings.apply(record);
        }
        match record {
            MetadataRecord::RegisterBroker(record) => {
                let registration = self.brokers.register(record)?;
                if registration != Registration::Repeated {
                    unit.cues.push(Danger::Registered.of(record.broker_id));
                }
                self.touch_broker(record.broker_id, registration == Registration::Unclean, unit);
            }
            MetadataRecord::UnregisterBroker(record) => {
                self.brokers.unregister(record.broker_id);
                self.touch_broker(record.broker_id, true, unit);
            }
            MetadataRecord::BrokerRegistrationChange(change) => {
                self.brokers.change(change);
                unit.cues.extend((change.fenced == 1).then(|| Danger::Fenced.of(change.broker_id)));
                self.touch_broker(change.broker_id, false, unit);
            }
            MetadataRecord::Topic(topic) => {
                let earlier = self.topics.insert(topic.topic_id, topic.name.clone());
                require!("M2", earlier.is_none(), "topic {} gets the id that {earlier:?} had", topic.name);
            }
            MetadataRecord::RemoveTopic(topic) => {
                let all = (topic.topic_id, i32::MIN)..=(topic.topic_id, i32::MAX);
                self.partitions.range_mut(all).for_each(|(_, partition)| partition.is_deleted = true);
            }
            MetadataRecord::Partition(record) => {
                let id = (record.topic_id, record.partition_id);
                let name = TopicPartition::new(self.topics.get(&id.0).map_or("", String::as_str), id.1);
                require!(
                    "M2",
                    !self.partitions.contains_key(&id),
                    "{name} is created again, with fresh epochs"
                );
                let policy = self.policy(&name.topic, record.leader.known());
                self.partitions.insert(id, Partition::new(name, record, policy, &self.brokers)?);
                unit.touched.insert(id);
            }
            MetadataRecord::PartitionChange(change) => {
                let id = (change.topic_id, change.partition_id);
                self.renew_policy(id);
                let Unit { departing, unregistering, cues, touched, .. } = unit;
                let situation =
                    Situation { brokers: &self.brokers, has_elr: self.has_elr, departing, unregistering };
                let partition = self.partitions.get_mut(&id).expect("the record has been replayed");
                partition.change(change, &situation, cues)?;
                touched.insert(id);
            }
            MetadataRecord::ClearElr(clearing) => {
                let concerned = self.partitions.iter_mut().filter(|(_, partition)| {
                    clearing.topic_name.is_empty() || *partition.name.topic == *clearing.topic_name
                });
                for (&id, partition) in concerned {
                    partition.clear_elr();
                    if unit.minimums.iter().any(|resource| reaches(resource, partition)) {
                        partition.doubt_elr();
                    }
                    unit.touched.insert(id);
                }
            }
            MetadataRecord::Config(setting) => self.configure(setting, record, unit),
            MetadataRecord::FeatureLevel(feature) if feature.name == ELR_VERSION => {
                self.has_elr = feature.feature_level > 0;
            }
            MetadataRecord::ProducerIds(block) => {
                let (id, epoch, before) = (block.broker_id, block.broker_epoch, self.next_producer_id);
                require!(
                    "M2",
                    block.next_producer_id > before,
                    "a block of producer ids does not pass {before}"
                );
                require!(
                    "R7",
                    self.broker(id).is_some_and(|broker| broker.epoch == epoch),
                    "broker {id} is given producer ids under the stale epoch {epoch}"
                );
                self.next_producer_id = block.next_producer_id;
            }
            _ => {}
        }
        Ok(())
    }

    fn touch_broker(&mut self, broker: NodeId, is_suspect: bool, unit: &mut Unit) {
        for (&id, partition) in self.partitions.iter_mut().filter(|(_, it)| it.replicas.contains(&broker)) {
            if is_suspect {
                partition.suspect(broker);
            }
            unit.touched.insert(id);
        }
    }

    fn configure(&mut self, setting: &ConfigRecord, record: &MetadataRecord, unit: &mut Unit) {
        let is_relevant = [MIN_ISR, UNCLEAN_ELECTION].contains(&setting.name.as_str());
        let resource = resource_of(setting).filter(|_| is_relevant);
        let concerns = |partition: &Partition| resource.as_ref().is_some_and(|it| reaches(it, partition));
        unit.minimums.extend(resource.clone().filter(|_| setting.name == MIN_ISR));
        let concerned = self.live_partitions().filter(|(_, partition)| concerns(partition));
        let before = Vec::from_iter(concerned.map(|(id, it)| (id, self.policy(&it.name.topic, None))));
        self.settings.apply(record);
        for (id, before) in before {
            let after = self.policy(&self.partitions[&id].name.topic, None);
            if self.has_elr && after.min_isr != before.min_isr {
                self.partitions.get_mut(&id).expect("it was just listed").doubt_elr();
            }
            unit.unleashed.extend((after.is_unclean && !before.is_unclean).then_some(id));
            unit.touched.insert(id);
        }
    }

    fn renew_policy(&mut self, id: PartitionId) {
        let Partition { name, leader, .. } = &self.partitions[&id];
        let policy = self.policy(&name.topic, *leader);
        self.partitions.get_mut(&id).expect("it was just found").set_policy(policy);
    }

    /// A leader goes by its own minimum, which it can have only while there is no ELR.
    fn policy(&self, topic: &str, leader: Option<NodeId>) -> Policy {
        let find = |name: &str, node: Option<NodeId>| {
            let layers =
                [Some(Resource::Topic(topic.into())), node.map(Resource::Broker), Some(Resource::Cluster)];
            layers.iter().flatten().find_map(|layer| self.settings.get(layer, name))
        };
        let min_isr = find(MIN_ISR, leader.filter(|_| !self.has_elr)).and_then(|value| value.parse().ok());
        Policy {
            min_isr: min_isr.unwrap_or(self.defaults.0),
            is_unclean: find(UNCLEAN_ELECTION, self.controller)
                .map_or(self.defaults.1, |value| value == "true"),
        }
    }
}

/// Whether a setting of `resource` can be one of the partition's.
fn reaches(resource: &Resource, partition: &Partition) -> bool {
    !matches!(resource, Resource::Topic(name) if *partition.name.topic != **name)
}
