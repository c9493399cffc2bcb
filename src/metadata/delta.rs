//! What changed between two images, found at a cost in proportion to the change.
//!
//! A delta is computed from the images, not from records, so a snapshot or a skipped image needs no other path.

use imbl::ordmap::DiffItem;

use crate::configs::{BROKER_RESOURCE, GROUP_RESOURCE};
use crate::{Image, Partition, TOPIC_RESOURCE, Topic};

#[derive(Debug, Default, PartialEq)]
pub struct Delta<'a> {
    /// Handle these first: a name that was used again is also among `partitions`, under its new id.
    pub deleted_topics: Vec<&'a Topic>,
    /// The partitions that are new or have changed.
    pub partitions: Vec<PartitionDelta<'a>>,
    /// The topics of the new image whose overrides have changed.
    pub topic_configs: Vec<&'a str>,
    /// Whether the overrides of any node, or the defaults for all nodes, have changed.
    pub broker_configs: bool,
    /// Whether the overrides of any group have changed.
    pub group_configs: bool,
}

#[derive(Debug, PartialEq)]
pub struct PartitionDelta<'a> {
    pub topic: &'a Topic,
    pub index: i32,
    pub old: Option<&'a Partition>,
    pub new: &'a Partition,
}

impl<'a> Delta<'a> {
    pub fn between(old: &'a Image, new: &'a Image) -> Self {
        let mut delta = Self::default();
        for item in old.topics.by_id.diff(&new.topics.by_id) {
            match item {
                DiffItem::Remove(_, topic) => delta.deleted_topics.push(topic),
                DiffItem::Add(_, topic) => {
                    delta.partitions.extend(topic.partitions().map(|(index, new)| PartitionDelta {
                        topic,
                        index,
                        old: None,
                        new,
                    }))
                }
                DiffItem::Update { old: (_, before), new: (_, topic) } => delta.compare(before, topic),
            }
        }
        let (before, after) = (old.configs.resources(TOPIC_RESOURCE), new.configs.resources(TOPIC_RESOURCE));
        for item in before.diff(&after) {
            let (DiffItem::Add(name, _)
            | DiffItem::Remove(name, _)
            | DiffItem::Update { new: (name, _), .. }) = item;
            delta.topic_configs.extend(new.topic(name).map(|topic| &*topic.name));
        }
        let differ = |kind| old.configs.resources(kind).diff(&new.configs.resources(kind)).next().is_some();
        (delta.broker_configs, delta.group_configs) = (differ(BROKER_RESOURCE), differ(GROUP_RESOURCE));
        delta
    }

    fn compare(&mut self, before: &'a Topic, topic: &'a Topic) {
        for item in before.partitions.diff(&topic.partitions) {
            let (index, old, new) = match item {
                DiffItem::Add(&index, new) => (index, None, new),
                DiffItem::Update { old: (_, old), new: (&index, new) } => (index, Some(&**old), new),
                // No record removes a single partition.
                DiffItem::Remove(..) => continue,
            };
            self.partitions.push(PartitionDelta { topic, index, old, new });
        }
    }
}
