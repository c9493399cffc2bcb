//! Which log directory holds each replica, and which directories have failed (KIP-858) or take no new
//! replicas (KIP-1066). A replica in a directory that its broker does not have online cannot lead.

use std::collections::BTreeSet;

use klamm_protocol::messages::{
    AssignReplicasToDirsRequest, AssignReplicasToDirsResponse, AssignReplicasToDirsResponseDirectoryData,
    AssignReplicasToDirsResponsePartitionData, AssignReplicasToDirsResponseTopicData, BrokerHeartbeatRequest,
};
use klamm_protocol::records::metadata::{BrokerRegistrationChangeRecord, PartitionChangeRecord};
use klamm_protocol::{DirectoryId, ErrorCode, NodeId, Refusal, TopicId};

use crate::election::Departure;
use crate::{Controller, Decision, Refuse, Turn};

impl Controller {
    pub fn assign_replicas_to_dirs(
        &mut self,
        request: &AssignReplicasToDirsRequest,
        turn: Turn,
    ) -> Decision<AssignReplicasToDirsResponse> {
        let id = request.broker_id;
        if let Err(refusal) = self.registered(id, request.broker_epoch) {
            return self.journal.decide(turn, request.refuse(&refusal));
        }
        let (mut directories, mut moved) = (Vec::new(), BTreeSet::new());
        for directory in &request.directories {
            let mut topics = Vec::new();
            for topic in &directory.topics {
                let partitions = topic.partitions.iter().map(|partition| {
                    let replica = (topic.topic_id, partition.partition_index);
                    let outcome = self.assign(id, replica, DirectoryId(directory.id));
                    moved.extend((outcome == Ok(true)).then_some(replica));
                    AssignReplicasToDirsResponsePartitionData {
                        partition_index: partition.partition_index,
                        error_code: outcome.err().unwrap_or(ErrorCode::NONE),
                    }
                });
                let partitions = partitions.collect();
                topics.push(AssignReplicasToDirsResponseTopicData { topic_id: topic.topic_id, partitions });
            }
            directories.push(AssignReplicasToDirsResponseDirectoryData { id: directory.id, topics });
        }
        self.review_moved(id, &moved);
        self.journal.decide(turn, AssignReplicasToDirsResponse { directories, ..Default::default() })
    }

    /// A replica that turns out to be in a failed directory is counted out, and one that is found may lead.
    fn review_moved(&mut self, id: NodeId, moved: &BTreeSet<(TopicId, i32)>) {
        let image = self.image().clone();
        let partitions = moved.iter().filter_map(|&(topic, index)| {
            let topic = image.topic_by_id(topic)?;
            Some((topic, index, topic.partition(index)?))
        });
        let (found, lost): (Vec<_>, Vec<_>) =
            partitions.partition(|(_, _, partition)| image.is_replica_online(partition, id));
        let cause = format!("broker {id} has reported where its replicas are");
        self.review_each(&cause, Some(Departure::Intact(id)), &image, lost.into_iter());
        let leaderless = found.into_iter().filter(|(_, _, partition)| partition.leader.is_none());
        self.review_each(&cause, None, &image, leaderless);
    }

    /// Whether the replica was in another directory before.
    fn assign(
        &mut self,
        broker: NodeId,
        (topic_id, partition_id): (TopicId, i32),
        directory: DirectoryId,
    ) -> Result<bool, ErrorCode> {
        let topic = self.image().topic_by_id(topic_id).ok_or(ErrorCode::UNKNOWN_TOPIC_ID)?;
        let partition = topic.partition(partition_id).ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)?;
        let rank = partition
            .replicas
            .iter()
            .position(|&id| id == broker)
            .ok_or(ErrorCode::NOT_LEADER_OR_FOLLOWER)?;
        if partition.directories[rank] == directory {
            return Ok(false);
        }
        let mut directories = partition.directories.clone();
        directories[rank] = directory;
        let directories = Some(directories);
        self.journal.write(PartitionChangeRecord {
            topic_id,
            partition_id,
            directories,
            ..Default::default()
        });
        Ok(true)
    }

    /// Acts on what the heartbeat of a registered broker says about its directories.
    pub(crate) fn note_directories(&mut self, request: &BrokerHeartbeatRequest) {
        let (broker_id, broker_epoch) = (request.broker_id, request.broker_epoch);
        let Ok(broker) = self.registered(broker_id, broker_epoch).cloned() else { return };
        let change = BrokerRegistrationChangeRecord { broker_id, broker_epoch, ..Default::default() };

        let offline = BTreeSet::from_iter(&request.offline_log_dirs);
        let (failed, log_dirs): (Vec<_>, Vec<_>) =
            broker.directories.iter().partition(|it| offline.contains(it));
        if !failed.is_empty() {
            let cause = format!("a log directory of broker {broker_id} has failed");
            self.review(cause, Some(Departure::Intact(broker_id)), |partition| {
                partition.directory_of(broker_id).is_some_and(|directory| failed.contains(&directory))
            });
            // A record cannot say that none is left. Such a broker stops by itself.
            if !log_dirs.is_empty() {
                tracing::warn!("{} log director(ies) of broker {broker_id} have failed", failed.len());
                self.journal.write(BrokerRegistrationChangeRecord { log_dirs, ..change.clone() });
            }
        }

        if let Some(reported) = &request.cordoned_log_dirs
            && self.journal.version().allows_cordoned_directories()
        {
            let reported = BTreeSet::from_iter(reported);
            let cordoned: Vec<_> =
                broker.directories.iter().copied().filter(|it| reported.contains(it)).collect();
            let known = broker.cordoned_directories.as_ref().map(BTreeSet::from_iter);
            if known != Some(BTreeSet::from_iter(&cordoned)) {
                self.journal
                    .write(BrokerRegistrationChangeRecord { cordoned_log_dirs: Some(cordoned), ..change });
            }
        }
    }
}

impl Refuse for AssignReplicasToDirsRequest {
    fn refuse(&self, refusal: &Refusal) -> Self::Response {
        AssignReplicasToDirsResponse { error_code: refusal.code, ..Default::default() }
    }
}
