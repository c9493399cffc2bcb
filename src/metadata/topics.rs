//! Topics, by id and by name. A name belongs to one id at a time, and is always safe as part of a path.

use std::sync::Arc;

use imbl::{OrdMap, OrdSet};
use klamm_protocol::TopicId;
use klamm_protocol::records::metadata::{PartitionChangeRecord, PartitionRecord, TopicRecord};

use crate::replay::Inconsistency;
use crate::{METADATA_TOPIC, Partition, check_topic_name, is_internal_topic};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Topic {
    pub id: TopicId,
    pub name: Arc<str>,
    pub(crate) partitions: OrdMap<i32, Arc<Partition>>,
}

impl Topic {
    pub fn partition(&self, index: i32) -> Option<&Partition> {
        self.partitions.get(&index).map(Arc::as_ref)
    }

    /// In order of their indexes.
    pub fn partitions(&self) -> impl Iterator<Item = (i32, &Partition)> {
        self.partitions_from(0)
    }

    pub fn partitions_from(&self, first: i32) -> impl Iterator<Item = (i32, &Partition)> {
        self.partitions.range(first..).map(|(&index, partition)| (index, &**partition))
    }

    pub fn partition_count(&self) -> i32 {
        i32::try_from(self.partitions.len()).unwrap_or(i32::MAX)
    }

    pub fn is_internal(&self) -> bool {
        is_internal_topic(&self.name)
    }
}

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Topics {
    pub by_id: OrdMap<TopicId, Arc<Topic>>,
    pub by_name: OrdMap<Arc<str>, TopicId>,
    /// Each name that has a '.' or a '_', after its [`folded`] form.
    by_folded_name: OrdSet<(String, Arc<str>)>,
    pub partition_count: usize,
}

impl Topics {
    pub fn named(&self, name: &str) -> Option<&Topic> {
        self.by_name.get(name).map(|id| &*self.by_id[id])
    }

    pub fn colliding_with(&self, name: &str) -> Option<&str> {
        let key = folded(name)?;
        let alike = self.by_folded_name.range((key.clone(), Arc::from(""))..);
        alike.take_while(|entry| entry.0 == key).map(|entry| &*entry.1).find(|&other| other != name)
    }

    pub fn create(&mut self, record: &TopicRecord) -> Result<(), Inconsistency> {
        let (id, name) = (record.topic_id, Arc::<str>::from(record.name.as_str()));
        if check_topic_name(&name).is_err() || &*name == METADATA_TOPIC || id == TopicId::ZERO {
            return Err(Inconsistency::IllegalTopic { name, id });
        }
        if self.by_id.contains_key(&id) || self.by_name.contains_key(&name) {
            return Err(Inconsistency::DuplicateTopic { name, id });
        }
        if let Some(key) = folded(&name) {
            self.by_folded_name.insert((key, name.clone()));
        }
        self.by_name.insert(name.clone(), id);
        self.by_id.insert(id, Arc::new(Topic { id, name, partitions: OrdMap::new() }));
        Ok(())
    }

    /// Gives the name that is now free.
    pub fn remove(&mut self, id: TopicId) -> Result<Arc<str>, Inconsistency> {
        let topic = self.by_id.remove(&id).ok_or(Inconsistency::UnknownTopic(id))?;
        let name = topic.name.clone();
        self.partition_count -= topic.partitions.len();
        self.by_name.remove(&name);
        if let Some(key) = folded(&name) {
            self.by_folded_name.remove(&(key, name.clone()));
        }
        Ok(name)
    }

    pub fn put_partition(&mut self, record: &PartitionRecord) -> Result<(), Inconsistency> {
        if record.partition_id < 0 {
            return Err(Inconsistency::Value { field: "partitionId", value: record.partition_id.into() });
        }
        let partition = Arc::new(Partition::new(record)?);
        let replaced = self.topic_mut(record.topic_id)?.partitions.insert(record.partition_id, partition);
        self.partition_count += usize::from(replaced.is_none());
        Ok(())
    }

    pub fn change_partition(&mut self, record: &PartitionChangeRecord) -> Result<(), Inconsistency> {
        let (topic, index) = (record.topic_id, record.partition_id);
        let partitions = &mut self.topic_mut(topic)?.partitions;
        let partition = partitions.get_mut(&index).ok_or(Inconsistency::UnknownPartition { topic, index })?;
        *partition = Arc::new(partition.changed(record)?);
        Ok(())
    }

    /// An empty name means every topic.
    pub fn clear_elr(&mut self, name: &str) -> Result<(), Inconsistency> {
        let topics: Vec<&Topic> = match name {
            "" => self.by_id.values().map(Arc::as_ref).collect(),
            _ => vec![self.named(name).ok_or_else(|| Inconsistency::UnknownTopicName(name.into()))?],
        };
        let mut cleared = Vec::new();
        for topic in topics {
            for (index, partition) in topic.partitions() {
                cleared.extend(partition.without_elr()?.map(|partition| (topic.id, index, partition)));
            }
        }
        for (id, index, partition) in cleared {
            self.topic_mut(id)?.partitions.insert(index, Arc::new(partition));
        }
        Ok(())
    }

    fn topic_mut(&mut self, id: TopicId) -> Result<&mut Topic, Inconsistency> {
        self.by_id.get_mut(&id).map(Arc::make_mut).ok_or(Inconsistency::UnknownTopic(id))
    }
}

/// A name as metrics spell it, where '.' and '_' are the same. `None` if it has neither.
fn folded(name: &str) -> Option<String> {
    name.contains(['.', '_']).then(|| name.replace('.', "_"))
}
