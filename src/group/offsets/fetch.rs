//! OffsetFetch. A group or an offset that does not exist is no error: its offset is -1.

use std::collections::BTreeSet;
use std::sync::Arc;

use klamm_hooks::mutant;
use klamm_protocol::messages::{
    OffsetFetchRequestGroup, OffsetFetchResponsePartitions, OffsetFetchResponseTopics,
};
use klamm_protocol::{ErrorCode, LeaderEpoch, Offset, TopicId};

use super::store::{Commit, Slot};
use crate::{Coordinator, Topics};

/// How often one request may ask again for a partition that has an offset. Each answer carries the
/// offset's metadata, so without a bound a small request could ask for any amount of memory.
const MAX_REPEATS: usize = 16;

/// What one group has committed for the partitions of one topic.
pub struct Progress {
    pub group: Arc<str>,
    pub topic: Arc<str>,
    pub offsets: Vec<(i32, Offset)>,
}

impl Coordinator {
    /// The offsets of the listed topics, each of which must carry its name, or else of all topics.
    ///
    /// With `require_stable`, a partition that an open transaction has written gets
    /// UNSTABLE_OFFSET_COMMIT (KIP-447).
    pub fn fetch_offsets(
        &self,
        request: &OffsetFetchRequestGroup,
        require_stable: bool,
        topics: &dyn Topics,
    ) -> Result<Vec<OffsetFetchResponseTopics>, ErrorCode> {
        if let Some(group) = self.consumer_groups.get(request.group_id.as_str()) {
            group.admit_fetch(request)?;
        }
        let Some(wanted) = &request.topics else {
            return Ok(self.fetch_all(&request.group_id, require_stable, topics));
        };
        let (mut seen, mut repeats) = (BTreeSet::new(), 0);
        let mut results = Vec::with_capacity(wanted.len());
        for topic in wanted {
            let slots = self.offsets.of_topic(&request.group_id, &topic.name);
            let mut partitions = Vec::with_capacity(topic.partition_indexes.len());
            for index in &topic.partition_indexes {
                let slot = slots.and_then(|slots| slots.get(index));
                repeats += usize::from(slot.is_some() && !seen.insert((&topic.name, index)));
                if repeats > MAX_REPEATS {
                    return Err(ErrorCode::INVALID_REQUEST);
                }
                partitions.push(answer(*index, slot, topic.topic_id, require_stable));
            }
            results.push(OffsetFetchResponseTopics {
                name: topic.name.clone(),
                topic_id: topic.topic_id,
                partitions,
            });
        }
        Ok(results)
    }

    pub fn progress(&self) -> Vec<Progress> {
        let all = self.offsets.all().map(|(group, topic, slots)| Progress {
            group: Arc::clone(group),
            topic: Arc::clone(topic),
            offsets: slots
                .iter()
                .filter_map(|(&index, it)| Some((index, it.committed.as_ref()?.offset)))
                .collect(),
        });
        all.collect()
    }

    fn fetch_all(
        &self,
        group: &str,
        require_stable: bool,
        topics: &dyn Topics,
    ) -> Vec<OffsetFetchResponseTopics> {
        let mut results = Vec::new();
        for (name, slots) in self.offsets.of_group(group) {
            let Some(topic_id) = topics.id_of(name) else { continue };
            let committed = slots.iter().filter(|(_, slot)| slot.committed.is_some());
            let partitions: Vec<_> =
                committed.map(|(index, slot)| answer(*index, Some(slot), topic_id, require_stable)).collect();
            if !partitions.is_empty() {
                results.push(OffsetFetchResponseTopics { name: name.to_string(), topic_id, partitions });
            }
        }
        results
    }
}

fn answer(
    index: i32,
    slot: Option<&Slot>,
    topic_id: TopicId,
    require_stable: bool,
) -> OffsetFetchResponsePartitions {
    let is_unstable =
        require_stable && slot.is_some_and(Slot::is_undecided) && !mutant!("pending-offset-read-as-stable");
    let is_of_this_topic =
        |commit: &&Commit| topic_id == TopicId::ZERO || commit.topic_id.is_none_or(|id| id == topic_id);
    let commit =
        slot.filter(|_| !is_unstable).and_then(|slot| slot.committed.as_ref()).filter(is_of_this_topic);
    OffsetFetchResponsePartitions {
        partition_index: index,
        committed_offset: commit.map_or(Offset::NONE, |commit| commit.offset),
        committed_leader_epoch: commit.map_or(LeaderEpoch::NONE, |commit| commit.leader_epoch),
        // Never null: sarama and librdkafka trip over that.
        metadata: Some(commit.map(|commit| commit.metadata.to_string()).unwrap_or_default()),
        error_code: if is_unstable { ErrorCode::UNSTABLE_OFFSET_COMMIT } else { ErrorCode::NONE },
    }
}
