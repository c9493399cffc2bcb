//! Fetch and FetchSnapshot.

use klamm_clock::millis;
use klamm_protocol::messages::*;
use klamm_protocol::{ErrorCode, Offset, TopicId};

use super::{Inbound, Outbound, TOPIC, directory, failed, heard, key, only};
use crate::{Body, Chunk, Fetch, FetchSnapshot, LogEnd, Request, Response};

fn byte_count(limit: i32) -> usize {
    usize::try_from(limit).unwrap_or(0)
}

fn limit(count: impl TryInto<i32>) -> i32 {
    count.try_into().unwrap_or(i32::MAX)
}

impl Inbound for FetchRequest {
    fn cluster_id(&self) -> Option<&str> {
        self.cluster_id.as_deref()
    }

    fn read(self) -> Result<Request, ErrorCode> {
        let topic = only(self.topics)?;
        let it = only(topic.partitions)?;
        // Versions before 13 give the name, and versions before 15 the replica's id outside its state.
        if (topic.topic_id != TopicId::METADATA && topic.topic != TOPIC)
            || it.partition != 0
            || self.max_wait_ms < 0
        {
            return Err(ErrorCode::INVALID_REQUEST);
        }
        Ok(Request::Fetch(Fetch {
            epoch: it.current_leader_epoch,
            replica: key(self.replica_id.max(self.replica_state.replica_id), it.replica_directory_id),
            from: LogEnd { offset: it.fetch_offset, epoch: it.last_fetched_epoch },
            high_watermark: it.high_watermark,
            max_wait: millis(self.max_wait_ms),
            max_bytes: byte_count(self.max_bytes),
        }))
    }

    fn refuse(error_code: ErrorCode) -> FetchResponse {
        FetchResponse { error_code, ..Default::default() }
    }

    fn respond(response: Response, listener: &str) -> FetchResponse {
        let leader = response.leader_on(listener);
        let mut partition = FetchPartitionData {
            error_code: response.error,
            high_watermark: Offset::NONE,
            current_leader: FetchLeaderIdAndEpoch {
                leader_id: response.leader_id(),
                leader_epoch: response.epoch,
            },
            records: Some(Default::default()),
            ..Default::default()
        };
        match response.body {
            Body::Records { high_watermark, log_start, records } => {
                partition.high_watermark = high_watermark.unwrap_or(Offset::NONE);
                partition.log_start_offset = log_start;
                partition.records = Some(records.into());
            }
            Body::Diverging(LogEnd { offset, epoch }) => {
                partition.diverging_epoch = FetchEpochEndOffset { epoch, end_offset: offset }
            }
            Body::Snapshot(LogEnd { offset, epoch }) => {
                partition.snapshot_id = FetchSnapshotId { end_offset: offset, epoch }
            }
            _ => {}
        }
        let partitions = vec![partition];
        let node = |(node_id, host, port): (_, _, u16)| FetchNodeEndpoint {
            node_id,
            host,
            port: port.into(),
            rack: None,
        };
        FetchResponse {
            responses: vec![FetchableTopicResponse {
                topic: TOPIC.into(),
                topic_id: TopicId::METADATA,
                partitions,
            }],
            node_endpoints: leader.into_iter().map(node).collect(),
            ..Default::default()
        }
    }
}

impl Outbound for FetchRequest {
    fn write(request: &Request, cluster_id: &str) -> Option<Self> {
        let Request::Fetch(fetch) = request else { return None };
        let partitions = vec![FetchPartition {
            current_leader_epoch: fetch.epoch,
            fetch_offset: fetch.from.offset,
            last_fetched_epoch: fetch.from.epoch,
            replica_directory_id: directory(fetch.replica),
            high_watermark: fetch.high_watermark,
            ..Default::default()
        }];
        Some(Self {
            cluster_id: Some(cluster_id.to_owned()),
            replica_id: fetch.replica.id,
            replica_state: FetchReplicaState { replica_id: fetch.replica.id, ..Default::default() },
            max_wait_ms: limit(fetch.max_wait.as_millis()),
            max_bytes: limit(fetch.max_bytes),
            topics: vec![FetchTopic { topic: TOPIC.into(), topic_id: TopicId::METADATA, partitions }],
            ..Default::default()
        })
    }

    fn read_response(response: FetchResponse, listener: &str) -> Response {
        let topic =
            only(response.responses).ok().filter(|it| it.topic_id == TopicId::METADATA || it.topic == TOPIC);
        let partition =
            topic.and_then(|topic| only(topic.partitions).ok()).filter(|it| it.partition_index == 0);
        let (ErrorCode::NONE, Some(it)) = (response.error_code, partition) else {
            return failed(response.error_code);
        };
        let body = if it.error_code.is_error() {
            Body::Empty
        } else if it.diverging_epoch.epoch.0 >= 0 {
            Body::Diverging(LogEnd { offset: it.diverging_epoch.end_offset, epoch: it.diverging_epoch.epoch })
        } else if it.snapshot_id != FetchSnapshotId::default() {
            Body::Snapshot(LogEnd { offset: it.snapshot_id.end_offset, epoch: it.snapshot_id.epoch })
        } else {
            Body::Records {
                high_watermark: Some(it.high_watermark).filter(|offset| offset.0 >= 0),
                log_start: it.log_start_offset,
                records: it.records.unwrap_or_default().into_bytes(),
            }
        };
        let nodes = response.node_endpoints.into_iter().map(|it| (it.node_id, it.host, it.port));
        heard(
            (it.error_code, it.current_leader.leader_epoch, it.current_leader.leader_id),
            nodes,
            listener,
            body,
        )
    }
}

impl Inbound for FetchSnapshotRequest {
    fn cluster_id(&self) -> Option<&str> {
        self.cluster_id.as_deref()
    }

    fn read(self) -> Result<Request, ErrorCode> {
        let topic = only(self.topics)?;
        let it = only(topic.partitions)?;
        if topic.name != TOPIC || it.partition != 0 {
            return Err(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
        }
        Ok(Request::FetchSnapshot(FetchSnapshot {
            epoch: it.current_leader_epoch,
            replica: key(self.replica_id, it.replica_directory_id),
            id: LogEnd { offset: it.snapshot_id.end_offset, epoch: it.snapshot_id.epoch },
            position: it.position,
            max_bytes: byte_count(self.max_bytes),
        }))
    }

    fn refuse(error_code: ErrorCode) -> FetchSnapshotResponse {
        FetchSnapshotResponse { error_code, ..Default::default() }
    }

    fn respond(response: Response, listener: &str) -> FetchSnapshotResponse {
        let leader = response.leader_on(listener);
        let current_leader =
            FetchSnapshotLeaderIdAndEpoch { leader_id: response.leader_id(), leader_epoch: response.epoch };
        let mut partition = FetchSnapshotResponsePartitionSnapshot {
            error_code: response.error,
            current_leader,
            ..Default::default()
        };
        if let Body::Chunk(Chunk { id, size, position, bytes }) = response.body {
            partition.snapshot_id =
                FetchSnapshotResponseSnapshotId { end_offset: id.offset, epoch: id.epoch };
            (partition.size, partition.position, partition.unaligned_records) =
                (size, position, bytes.into());
        }
        let node = |(node_id, host, port)| FetchSnapshotNodeEndpoint { node_id, host, port };
        FetchSnapshotResponse {
            topics: vec![FetchSnapshotResponseTopicSnapshot {
                name: TOPIC.into(),
                partitions: vec![partition],
            }],
            node_endpoints: leader.into_iter().map(node).collect(),
            ..Default::default()
        }
    }
}

impl Outbound for FetchSnapshotRequest {
    fn write(request: &Request, cluster_id: &str) -> Option<Self> {
        let Request::FetchSnapshot(fetch) = request else { return None };
        let partitions = vec![FetchSnapshotRequestPartitionSnapshot {
            partition: 0,
            current_leader_epoch: fetch.epoch,
            snapshot_id: FetchSnapshotRequestSnapshotId {
                end_offset: fetch.id.offset,
                epoch: fetch.id.epoch,
            },
            position: fetch.position,
            replica_directory_id: directory(fetch.replica),
        }];
        Some(Self {
            cluster_id: Some(cluster_id.to_owned()),
            replica_id: fetch.replica.id,
            max_bytes: limit(fetch.max_bytes),
            topics: vec![FetchSnapshotRequestTopicSnapshot { name: TOPIC.into(), partitions }],
        })
    }

    fn read_response(response: FetchSnapshotResponse, listener: &str) -> Response {
        let topic = only(response.topics).ok().filter(|topic| topic.name == TOPIC);
        let partition = topic.and_then(|topic| only(topic.partitions).ok()).filter(|it| it.index == 0);
        let (ErrorCode::NONE, Some(it)) = (response.error_code, partition) else {
            return failed(response.error_code);
        };
        let id = LogEnd { offset: it.snapshot_id.end_offset, epoch: it.snapshot_id.epoch };
        let chunk =
            Chunk { id, size: it.size, position: it.position, bytes: it.unaligned_records.into_bytes() };
        let body = if it.error_code.is_error() { Body::Empty } else { Body::Chunk(chunk) };
        let nodes = response.node_endpoints.into_iter().map(|it| (it.node_id, it.host, it.port.into()));
        heard(
            (it.error_code, it.current_leader.leader_epoch, it.current_leader.leader_id),
            nodes,
            listener,
            body,
        )
    }
}
