//! Reads the metadata log from the active controller, as an observer without an id: nothing counts or lists it.

use bytes::BytesMut;
use klamm_config::Address;
use klamm_metadata::METADATA_TOPIC;
use klamm_protocol::batch::{RecordBatch, batches};
use klamm_protocol::messages::{
    DescribeClusterRequest, FetchPartition, FetchPartitionData, FetchRequest, FetchSnapshotRequest,
    FetchSnapshotRequestPartitionSnapshot, FetchSnapshotRequestSnapshotId, FetchSnapshotRequestTopicSnapshot,
    FetchTopic,
};
use klamm_protocol::{ErrorCode, LeaderEpoch, Offset, TopicId};

use super::{quorum_request, read_quorum};
use crate::client::{Cluster, Setback, address_of};

const FETCH_BYTES: i32 = 4 << 20;
/// How far before the first record's epoch that of the oldest snapshot is looked for.
const EPOCHS_TRIED: i32 = 16;
const REWINDS_TRIED: usize = 8;
const CONTROLLERS: i8 = 2;

pub(super) struct MetadataLog {
    leader: Address,
    epoch: LeaderEpoch,
    next: Offset,
    /// That of the record before `next`.
    last_epoch: LeaderEpoch,
    /// What was committed when the reading began.
    end: Offset,
}

impl MetadataLog {
    /// The cluster may have been reached through a broker or through any controller.
    pub async fn find(cluster: &mut Cluster, is_controller: bool) -> Result<Self, Setback> {
        let absent =
            || Setback::new(ErrorCode::NOT_CONTROLLER, "the active controller's address is not known");
        let (leader, quorum) = if is_controller {
            let nodes = cluster
                .ask_any(&DescribeClusterRequest { endpoint_type: CONTROLLERS, ..Default::default() })
                .await?;
            Setback::check(nodes.error_code, nodes.error_message.as_deref(), "list the controllers")?;
            let node = nodes
                .brokers
                .into_iter()
                .find(|it| it.broker_id == nodes.controller_id)
                .ok_or_else(absent)?;
            let leader = address_of(node.host, node.port);
            let quorum = read_quorum(cluster.ask_at(&leader, &quorum_request()).await?)?.0;
            (leader, quorum)
        } else {
            let (quorum, nodes) = read_quorum(cluster.ask_any(&quorum_request()).await?)?;
            let node = nodes.into_iter().find(|node| node.node_id == quorum.leader_id);
            let listener = node.and_then(|node| node.listeners.into_iter().next()).ok_or_else(absent)?;
            (Address { host: listener.host, port: listener.port }, quorum)
        };
        let end = quorum.high_watermark.known().ok_or_else(absent)?;
        Ok(Self { leader, epoch: quorum.leader_epoch, next: Offset(0), last_epoch: LeaderEpoch(0), end })
    }

    pub fn position(&self) -> Offset {
        self.next
    }

    /// Goes to the oldest place whose state is known, and gives the snapshot of that state.
    pub async fn rewind(&mut self, cluster: &mut Cluster) -> Result<Vec<RecordBatch>, Setback> {
        for _ in 0..REWINDS_TRIED {
            if let Some(snapshot) = self.try_rewind(cluster).await? {
                return Ok(snapshot);
            }
        }
        Err(Setback::new(
            ErrorCode::NOT_CONTROLLER,
            "the controller's snapshots go faster than they can be read",
        ))
    }

    /// `None` if the log was trimmed meanwhile.
    async fn try_rewind(&mut self, cluster: &mut Cluster) -> Result<Option<Vec<RecordBatch>>, Setback> {
        let named = self.fetch(cluster, Offset(0), LeaderEpoch(0)).await?.snapshot_id;
        let Some(newest) = named.end_offset.known() else { return Ok(Some(Vec::new())) };
        // A reply names only the newest snapshot. The log starts where the oldest ends, whose epoch takes a search.
        let start = self.fetch(cluster, newest, named.epoch).await?.log_start_offset;
        let mut ids = Vec::new();
        if Offset(0) <= start && start < newest {
            let second = Offset(start.0 + 1);
            let epoch = self.epoch_before(cluster, second, named.epoch).await?;
            if start == Offset(0) {
                // A fetch from 0 gets the snapshot. The first record says only who led first.
                (self.next, self.last_epoch) = (second, epoch);
                return Ok(Some(Vec::new()));
            }
            let batches = whole_batches(self.fetch(cluster, second, epoch).await?);
            let latest = batches.first().map_or(epoch, |it| it.header().leader_epoch).0;
            ids.extend(
                (0.max(latest - EPOCHS_TRIED)..=latest).rev().map(|epoch| (start, LeaderEpoch(epoch))),
            );
        }
        for id in ids.into_iter().chain([(newest, named.epoch)]) {
            if let Some(snapshot) = self.snapshot(cluster, id).await? {
                (self.next, self.last_epoch) = id;
                return Ok(Some(snapshot));
            }
            if self.fetch(cluster, newest, named.epoch).await?.log_start_offset != start {
                break;
            }
        }
        Ok(None)
    }

    pub fn is_at_end(&self) -> bool {
        self.next >= self.end
    }

    /// The next batches. None if the log has been trimmed past them, and has to be rewound.
    pub async fn read(&mut self, cluster: &mut Cluster) -> Result<Vec<RecordBatch>, Setback> {
        let mut read = whole_batches(self.fetch(cluster, self.next, self.last_epoch).await?);
        read.retain(|batch| {
            batch.header().next_offset() > self.next && batch.header().base_offset < self.end
        });
        if let Some(last) = read.last().map(RecordBatch::header) {
            (self.next, self.last_epoch) = (last.next_offset(), last.leader_epoch);
        }
        Ok(read)
    }

    /// An epoch with which the leader accepts a fetch from `offset`. Each refusal names an earlier one.
    async fn epoch_before(
        &self,
        cluster: &mut Cluster,
        offset: Offset,
        mut epoch: LeaderEpoch,
    ) -> Result<LeaderEpoch, Setback> {
        loop {
            let earlier = self.fetch(cluster, offset, epoch).await?.diverging_epoch.epoch;
            if !(0..epoch.0).contains(&earlier.0) {
                return Ok(epoch);
            }
            epoch = earlier;
        }
    }

    async fn fetch(
        &self,
        cluster: &mut Cluster,
        from: Offset,
        last_fetched_epoch: LeaderEpoch,
    ) -> Result<FetchPartitionData, Setback> {
        let partition = FetchPartition {
            current_leader_epoch: self.epoch,
            fetch_offset: from,
            last_fetched_epoch,
            partition_max_bytes: FETCH_BYTES,
            ..Default::default()
        };
        let topic = FetchTopic {
            topic: METADATA_TOPIC.into(),
            topic_id: TopicId::METADATA,
            partitions: vec![partition],
        };
        let request = FetchRequest { max_bytes: FETCH_BYTES, topics: vec![topic], ..Default::default() };
        let mut response = cluster.ask_at(&self.leader, &request).await?;
        let reply = response.responses.pop().and_then(|mut topic| topic.partitions.pop()).unwrap_or_default();
        [response.error_code, reply.error_code]
            .into_iter()
            .try_for_each(|code| Setback::check(code, None, "read the metadata log"))?;
        Ok(reply)
    }

    async fn snapshot(
        &self,
        cluster: &mut Cluster,
        (end_offset, epoch): (Offset, LeaderEpoch),
    ) -> Result<Option<Vec<RecordBatch>>, Setback> {
        let mut bytes = BytesMut::new();
        loop {
            let partitions = vec![FetchSnapshotRequestPartitionSnapshot {
                current_leader_epoch: self.epoch,
                snapshot_id: FetchSnapshotRequestSnapshotId { end_offset, epoch },
                position: bytes.len() as i64,
                ..Default::default()
            }];
            let topics = vec![FetchSnapshotRequestTopicSnapshot { name: METADATA_TOPIC.into(), partitions }];
            let request = FetchSnapshotRequest { max_bytes: FETCH_BYTES, topics, ..Default::default() };
            let mut response = cluster.ask_at(&self.leader, &request).await?;
            let reply =
                response.topics.pop().and_then(|mut topic| topic.partitions.pop()).unwrap_or_default();
            if reply.error_code == ErrorCode::SNAPSHOT_NOT_FOUND {
                return Ok(None);
            }
            [response.error_code, reply.error_code]
                .into_iter()
                .try_for_each(|code| Setback::check(code, None, "read a snapshot"))?;
            let chunk = reply.unaligned_records.into_bytes();
            bytes.extend_from_slice(&chunk);
            if chunk.is_empty() || bytes.len() as i64 >= reply.size {
                return Ok(Some(batches(bytes.freeze()).flatten().collect()));
            }
        }
    }
}

fn whole_batches(reply: FetchPartitionData) -> Vec<RecordBatch> {
    batches(reply.records.unwrap_or_default().into_bytes()).flatten().collect()
}
