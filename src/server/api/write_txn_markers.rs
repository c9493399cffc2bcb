//! WriteTxnMarkers, from a coordinator, or from an operator who aborts a hanging transaction (KIP-664).

use std::sync::Arc;

use klamm_protocol::TopicPartition;
use klamm_protocol::batch::EndMarker;
use klamm_protocol::messages::{
    WritableTxnMarkerPartitionResult, WritableTxnMarkerResult, WritableTxnMarkerTopic,
    WritableTxnMarkerTopicResult, WriteTxnMarkersRequest, WriteTxnMarkersResponse,
};
use klamm_txn::{Producer, Protocol};

use super::rights::{Operation, Resource};
use super::{Broker, Call};
use crate::coordinator::{Marker, write_markers};

pub(super) async fn handle(
    broker: Arc<Broker>,
    call: Call,
    request: WriteTxnMarkersRequest,
) -> WriteTxnMarkersResponse {
    let mut wanted = Vec::new();
    for asked in &request.markers {
        let marker = Marker {
            producer: Producer { id: asked.producer_id, epoch: asked.producer_epoch },
            end: EndMarker {
                committed: asked.transaction_result,
                coordinator_epoch: asked.coordinator_epoch,
            },
            protocol: Protocol::at_level(asked.transaction_version.into()),
        };
        for topic in &asked.topics {
            let name = Arc::<str>::from(&*topic.name);
            let partitions =
                topic.partition_indexes.iter().map(|&index| TopicPartition::new(Arc::clone(&name), index));
            wanted.extend(partitions.map(|partition| (marker, partition)));
        }
    }
    let is_operator = call.rights.has(Operation::Alter, Resource::Cluster);
    let outcomes = match if is_operator {
        Ok(())
    } else {
        call.rights.need(Operation::ClusterAction, Resource::Cluster)
    } {
        Ok(()) => write_markers(&broker, &wanted).await,
        Err(code) => vec![code; wanted.len()],
    };
    let mut outcomes = outcomes.into_iter();
    let mut answer = |topic: WritableTxnMarkerTopic| {
        let partitions =
            (topic.partition_indexes.into_iter().zip(&mut outcomes)).map(|(partition_index, error_code)| {
                WritableTxnMarkerPartitionResult { partition_index, error_code }
            });
        WritableTxnMarkerTopicResult { name: topic.name, partitions: partitions.collect() }
    };
    let markers = request.markers.into_iter().map(|asked| WritableTxnMarkerResult {
        producer_id: asked.producer_id,
        topics: asked.topics.into_iter().map(&mut answer).collect(),
    });
    WriteTxnMarkersResponse { markers: markers.collect() }
}
