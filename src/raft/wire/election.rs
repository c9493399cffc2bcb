//! Vote, BeginQuorumEpoch and EndQuorumEpoch.

use klamm_protocol::messages::*;
use klamm_protocol::{ErrorCode, LeaderEpoch, NodeId};

use super::{Inbound, Outbound, TOPIC, directory, endpoints, failed, heard, key, only};
use crate::{Ballot, Body, Endpoint, LogEnd, ReplicaKey, Request, Response};

/// The entry for the metadata log among `$topics`, which must hold no other.
macro_rules! the_partition {
    ($topics:expr) => {
        only($topics).and_then(|topic| {
            let partition = only(topic.partitions)?;
            let is_the_log = topic.topic_name == TOPIC && partition.partition_index == 0;
            if is_the_log { Ok(partition) } else { Err(ErrorCode::INVALID_REQUEST) }
        })
    };
}

/// The three responses differ only in their names, and in Vote's verdict.
macro_rules! respond_with {
    ($response:ident, $topic:ident, $partition:ident, $node:ident $(, $granted:ident)?) => {
        fn cluster_id(&self) -> Option<&str> {
            self.cluster_id.as_deref()
        }

        fn refuse(error_code: ErrorCode) -> $response {
            $response { error_code, ..Default::default() }
        }

        fn respond(response: Response, listener: &str) -> $response {
            let partition = $partition {
                partition_index: 0,
                error_code: response.error,
                leader_id: response.leader_id(),
                leader_epoch: response.epoch,
                $($granted: response.body == Body::VoteGranted,)?
            };
            let leader = response.leader_on(listener).map(|(node_id, host, port)| $node { node_id, host, port });
            $response {
                error_code: ErrorCode::NONE,
                topics: vec![$topic { topic_name: TOPIC.into(), partitions: vec![partition] }],
                node_endpoints: leader.into_iter().collect(),
            }
        }
    };
}

macro_rules! read_response {
    ($response:ident $(, $granted:ident)?) => {
        fn read_response(response: $response, listener: &str) -> Response {
            let (ErrorCode::NONE, Ok(it)) = (response.error_code, the_partition!(response.topics)) else {
                return failed(response.error_code);
            };
            let nodes = response.node_endpoints.into_iter().map(|it| (it.node_id, it.host, it.port.into()));
            let body = $(if it.$granted { Body::VoteGranted } else)? { Body::Empty };
            heard((it.error_code, it.leader_epoch, it.leader_id), nodes, listener, body)
        }
    };
}

fn addressee(voter: Option<ReplicaKey>) -> ReplicaKey {
    voter.unwrap_or(ReplicaKey { id: NodeId::NONE, directory: None })
}

impl Inbound for VoteRequest {
    respond_with!(
        VoteResponse,
        VoteResponseTopicData,
        VoteResponsePartitionData,
        VoteNodeEndpoint,
        vote_granted
    );

    fn read(self) -> Result<Request, ErrorCode> {
        let it = the_partition!(self.topics)?;
        Ok(Request::Vote(Ballot {
            epoch: LeaderEpoch(it.replica_epoch),
            candidate: key(it.replica_id, it.replica_directory_id),
            voter: self.voter_id.known().map(|id| key(id, it.voter_directory_id)),
            log_end: LogEnd { offset: it.last_offset, epoch: LeaderEpoch(it.last_offset_epoch) },
            pre_vote: it.pre_vote,
        }))
    }
}

impl Outbound for VoteRequest {
    read_response!(VoteResponse, vote_granted);

    fn write(request: &Request, cluster_id: &str) -> Option<Self> {
        let Request::Vote(ballot) = request else { return None };
        let partition = VoteRequestPartitionData {
            partition_index: 0,
            replica_epoch: ballot.epoch.0,
            replica_id: ballot.candidate.id,
            replica_directory_id: directory(ballot.candidate),
            voter_directory_id: directory(addressee(ballot.voter)),
            last_offset_epoch: ballot.log_end.epoch.0,
            last_offset: ballot.log_end.offset,
            pre_vote: ballot.pre_vote,
        };
        Some(Self {
            cluster_id: Some(cluster_id.to_owned()),
            voter_id: addressee(ballot.voter).id,
            topics: vec![VoteRequestTopicData { topic_name: TOPIC.into(), partitions: vec![partition] }],
        })
    }
}

impl Inbound for BeginQuorumEpochRequest {
    respond_with!(
        BeginQuorumEpochResponse,
        BeginQuorumEpochResponseTopicData,
        BeginQuorumEpochResponsePartitionData,
        BeginQuorumEpochNodeEndpoint
    );

    fn read(self) -> Result<Request, ErrorCode> {
        let it = the_partition!(self.topics)?;
        Ok(Request::BeginEpoch {
            epoch: it.leader_epoch,
            leader: it.leader_id,
            endpoints: endpoints!(from self.leader_endpoints),
            voter: self.voter_id.known().map(|id| key(id, it.voter_directory_id)),
        })
    }
}

impl Outbound for BeginQuorumEpochRequest {
    read_response!(BeginQuorumEpochResponse);

    fn write(request: &Request, cluster_id: &str) -> Option<Self> {
        let &Request::BeginEpoch { epoch, leader, ref endpoints, voter } = request else { return None };
        let partitions = vec![BeginQuorumEpochRequestPartitionData {
            partition_index: 0,
            voter_directory_id: directory(addressee(voter)),
            leader_id: leader,
            leader_epoch: epoch,
        }];
        Some(Self {
            cluster_id: Some(cluster_id.to_owned()),
            voter_id: addressee(voter).id,
            topics: vec![BeginQuorumEpochRequestTopicData { topic_name: TOPIC.into(), partitions }],
            leader_endpoints: endpoints!(endpoints => BeginQuorumEpochLeaderEndpoint),
        })
    }
}

impl Inbound for EndQuorumEpochRequest {
    respond_with!(
        EndQuorumEpochResponse,
        EndQuorumEpochResponseTopicData,
        EndQuorumEpochResponsePartitionData,
        EndQuorumEpochNodeEndpoint
    );

    fn read(self) -> Result<Request, ErrorCode> {
        let it = the_partition!(self.topics)?;
        // Each version has one of the two lists.
        let by_id = it.preferred_successors.iter().map(|&id| ReplicaKey { id: NodeId(id), directory: None });
        let by_key = it.preferred_candidates.iter().map(|it| key(it.candidate_id, it.candidate_directory_id));
        Ok(Request::EndEpoch {
            epoch: it.leader_epoch,
            leader: it.leader_id,
            endpoints: endpoints!(from self.leader_endpoints),
            successors: by_id.chain(by_key).collect(),
        })
    }
}

impl Outbound for EndQuorumEpochRequest {
    read_response!(EndQuorumEpochResponse);

    fn write(request: &Request, cluster_id: &str) -> Option<Self> {
        let &Request::EndEpoch { epoch, leader, ref endpoints, ref successors } = request else {
            return None;
        };
        let candidate =
            |&key: &ReplicaKey| ReplicaInfo { candidate_id: key.id, candidate_directory_id: directory(key) };
        let partitions = vec![EndQuorumEpochRequestPartitionData {
            partition_index: 0,
            leader_id: leader,
            leader_epoch: epoch,
            preferred_successors: successors.iter().map(|key| key.id.0).collect(),
            preferred_candidates: successors.iter().map(candidate).collect(),
        }];
        Some(Self {
            cluster_id: Some(cluster_id.to_owned()),
            topics: vec![EndQuorumEpochRequestTopicData { topic_name: TOPIC.into(), partitions }],
            leader_endpoints: endpoints!(endpoints => EndQuorumEpochLeaderEndpoint),
        })
    }
}
