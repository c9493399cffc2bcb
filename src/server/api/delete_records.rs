//! DeleteRecords: moves a partition's start forward (KIP-107). The new start is on disk before the reply.

use klamm_protocol::messages::{
    DeleteRecordsPartition, DeleteRecordsPartitionResult, DeleteRecordsRequest, DeleteRecordsResponse,
    DeleteRecordsTopicResult,
};
use klamm_protocol::{ErrorCode, Offset};

use super::{Arc, Broker, Call};
use crate::broker::View;

pub(super) async fn handle(
    broker: Arc<Broker>,
    _: Call,
    request: DeleteRecordsRequest,
) -> DeleteRecordsResponse {
    let (view, mut outcomes) = (broker.view(), Vec::new());
    for topic in &request.topics {
        for asked in &topic.partitions {
            outcomes.push(delete(&view, &topic.name, asked).await);
        }
    }
    let saved = if outcomes.iter().any(Result::is_ok) { broker.checkpoint().await } else { Ok(()) };
    let mut outcomes = outcomes.into_iter().map(|outcome| outcome.and_then(|start| saved.map(|()| start)));
    let topics = request.topics.into_iter().map(|topic| {
        let partitions =
            topic.partitions.iter().zip(&mut outcomes).map(|(asked, outcome)| DeleteRecordsPartitionResult {
                partition_index: asked.partition_index,
                low_watermark: outcome.unwrap_or(Offset::NONE),
                error_code: outcome.err().unwrap_or(ErrorCode::NONE),
            });
        DeleteRecordsTopicResult { partitions: partitions.collect(), name: topic.name }
    });
    DeleteRecordsResponse { topics: topics.collect(), ..Default::default() }
}

async fn delete(view: &View, name: &str, asked: &DeleteRecordsPartition) -> Result<Offset, ErrorCode> {
    let topic = view.topic(name)?;
    let partition = view.partition_of(topic, asked.partition_index)?;
    if topic.is_internal() {
        return Err(ErrorCode::INVALID_TOPIC_EXCEPTION);
    }
    partition.delete_records(asked.offset).await
}
