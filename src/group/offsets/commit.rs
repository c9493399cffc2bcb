//! OffsetCommit and TxnOffsetCommit. The offsets of one request are stored together or not at all.

use std::sync::Arc;

use klamm_hooks::mutant;
use klamm_protocol::messages::{
    OffsetCommitRequest, OffsetCommitResponsePartition, OffsetCommitResponseTopic,
};
use klamm_protocol::records::group::OffsetCommitValue;
use klamm_protocol::{ErrorCode, ProducerEpoch, ProducerId, TopicId};

use crate::{Coordinator, Record, Turn};

/// From this version a member of a missing group is told that the group is missing (KIP-848).
const REPORTS_MISSING_GROUP: i16 = 9;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Producer {
    pub id: ProducerId,
    pub epoch: ProducerEpoch,
}

/// How a commit arrives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Committer {
    /// In an OffsetCommit of this version.
    Plain { version: i16 },
    /// In a transaction, which the host has found to be open. The offsets count from its commit marker.
    Transactional(Producer),
}

impl Committer {
    pub(crate) fn is_transactional(self) -> bool {
        matches!(self, Self::Transactional(_))
    }
}

/// Producers from before KIP-447 name no member, and are fenced by their transactional ids alone.
pub(crate) fn is_anonymous(request: &OffsetCommitRequest) -> bool {
    request.generation_id_or_member_epoch < 0
        && request.member_id.is_empty()
        && request.group_instance_id.is_none()
}

impl Coordinator {
    /// Stores offsets. Each topic of the request must carry both its name and its id. An error
    /// stands for every partition.
    pub fn commit_offsets(
        &mut self,
        request: &OffsetCommitRequest,
        committer: Committer,
        turn: &mut Turn,
    ) -> Result<Vec<OffsetCommitResponseTopic>, ErrorCode> {
        if !(committer.is_transactional() && mutant!("zombie-commits-in-transaction")) {
            self.admit_commit(request, committer, turn)?;
        }
        self.check_room(&request.group_id, turn.now).map_err(|refusal| refusal.code)?;

        let group: Arc<str> = request.group_id.as_str().into();
        let now_ms = turn.now.wall_ms;
        let expire_timestamp = match request.retention_time_ms {
            -1 => -1,
            retention => now_ms.saturating_add(retention).max(0),
        };
        let mut records = Vec::new();
        let mut results = Vec::with_capacity(request.topics.len());
        for topic in &request.topics {
            let name: Arc<str> = topic.name.as_str().into();
            let exists = turn.topics.id_of(&name) == Some(topic.topic_id);
            // The record version that has an expiry time has no room for a topic id.
            let topic_id = if expire_timestamp == -1 { topic.topic_id } else { TopicId::ZERO };
            let mut partitions = Vec::with_capacity(topic.partitions.len());
            for partition in &topic.partitions {
                let metadata = partition.committed_metadata.as_deref().unwrap_or_default();
                let error_code = if !exists {
                    ErrorCode::UNKNOWN_TOPIC_OR_PARTITION
                } else if metadata.encode_utf16().count() > self.settings.max_offset_metadata {
                    ErrorCode::OFFSET_METADATA_TOO_LARGE
                } else {
                    let value = Some(OffsetCommitValue {
                        offset: partition.committed_offset,
                        leader_epoch: partition.committed_leader_epoch,
                        metadata: metadata.to_owned(),
                        commit_timestamp: Some(partition.commit_timestamp)
                            .filter(|ms| *ms != -1)
                            .unwrap_or(now_ms),
                        expire_timestamp,
                        topic_id,
                    });
                    let (group, topic, partition) = (group.clone(), name.clone(), partition.partition_index);
                    records.push(Record::Offset { group, topic, partition, value });
                    ErrorCode::NONE
                };
                partitions.push(OffsetCommitResponsePartition {
                    partition_index: partition.partition_index,
                    error_code,
                });
            }
            results.push(OffsetCommitResponseTopic {
                name: topic.name.clone(),
                topic_id: topic.topic_id,
                partitions,
            });
        }
        match committer {
            Committer::Plain { .. } => self.write(records, turn)?,
            Committer::Transactional(producer) => self.write_in_transaction(producer, records, turn)?,
        }
        Ok(results)
    }

    fn admit_commit(
        &mut self,
        request: &OffsetCommitRequest,
        committer: Committer,
        turn: &Turn,
    ) -> Result<(), ErrorCode> {
        if let Some(group) = self.consumer_groups.get(request.group_id.as_str()) {
            return group.admit_commit(request, committer);
        }
        let verdict =
            self.with_group(&request.group_id, |group, _| group.admit_commit(request, committer, turn.now));
        verdict.unwrap_or(match committer {
            _ if request.generation_id_or_member_epoch < 0 => Ok(()),
            Committer::Plain { version: REPORTS_MISSING_GROUP.. } => Err(ErrorCode::GROUP_ID_NOT_FOUND),
            _ => Err(ErrorCode::ILLEGAL_GENERATION),
        })
    }
}
