mod delta;
mod features;
mod replay;

use klamm_protocol::records::metadata::{
    ConfigRecord, FeatureLevelRecord, MetadataRecord, PartitionChangeRecord, PartitionRecord,
    RemoveTopicRecord, TopicRecord,
};
use klamm_protocol::{LeaderEpoch, NodeId, Offset, TopicId, Uuid};

use crate::{Image, MetadataVersion, Replay, ReplayError, TOPIC_RESOURCE};

/// A log whose records pass through their stored form.
#[derive(Default)]
struct Log {
    replay: Replay,
    end: Offset,
}

impl Log {
    fn of(records: impl IntoIterator<Item = MetadataRecord>) -> Self {
        let mut log = Self::default();
        records.into_iter().for_each(|record| log.append(record));
        log
    }

    fn try_append(&mut self, record: impl Into<MetadataRecord>) -> Result<(), ReplayError> {
        self.replay.apply_bytes(self.end, MetadataVersion::LATEST.encode(&record.into()))?;
        self.end += 1;
        Ok(())
    }

    fn append(&mut self, record: impl Into<MetadataRecord>) {
        self.try_append(record).unwrap();
    }

    fn image(&self) -> &Image {
        self.replay.image()
    }
}

fn id(number: u8) -> TopicId {
    TopicId(Uuid(1000 + u128::from(number)))
}

fn topic(name: &str, number: u8) -> MetadataRecord {
    TopicRecord { name: name.into(), topic_id: id(number) }.into()
}

fn removal(number: u8) -> MetadataRecord {
    RemoveTopicRecord { topic_id: id(number) }.into()
}

/// On brokers 1 and 2, led by 1.
fn partition(topic: u8, index: i32) -> PartitionRecord {
    PartitionRecord {
        topic_id: id(topic),
        partition_id: index,
        replicas: vec![NodeId(1), NodeId(2)],
        isr: vec![1, 2],
        leader: NodeId(1),
        leader_epoch: LeaderEpoch(0),
        partition_epoch: 0,
        ..Default::default()
    }
}

fn change(topic: u8, index: i32) -> PartitionChangeRecord {
    PartitionChangeRecord { topic_id: id(topic), partition_id: index, ..Default::default() }
}

fn setting(topic: &str, name: &str, value: Option<&str>) -> ConfigRecord {
    ConfigRecord {
        resource_type: TOPIC_RESOURCE,
        resource_name: topic.into(),
        name: name.into(),
        value: value.map(Into::into),
    }
}

fn level(name: &str, feature_level: i16) -> MetadataRecord {
    FeatureLevelRecord { name: name.into(), feature_level }.into()
}
