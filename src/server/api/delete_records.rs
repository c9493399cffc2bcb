//! DeleteRecords: moves a partition's start forward (KIP-107).
//!
//! The reply waits until the new start is on the leader's disk, and every live follower has taken it too.

use klamm_clock::millis;
use klamm_protocol::messages::{
    DeleteRecordsPartition, DeleteRecordsPartitionResult, DeleteRecordsRequest, DeleteRecordsResponse,
    DeleteRecordsTopicResult,
};
use klamm_protocol::{ErrorCode, Offset};
use klamm_runtime::select;
use klamm_runtime::sync::Notify;
use klamm_runtime::time::{self, Instant};

use super::rights::{Operation, Resource};
use super::{Arc, Broker, Call};
use crate::broker::{Partition, View};

pub(super) async fn handle(
    broker: Arc<Broker>,
    call: Call,
    request: DeleteRecordsRequest,
) -> DeleteRecordsResponse {
    let (view, deadline) = (broker.view(), time::instant() + millis(request.timeout_ms));
    let mut deletions = Vec::new();
    for topic in &request.topics {
        let permitted = call.rights.need(Operation::Delete, Resource::Topic(&topic.name));
        for asked in &topic.partitions {
            deletions.push(if let Err(code) = permitted {
                Err(code)
            } else {
                delete(&view, &topic.name, asked).await
            });
        }
    }
    let saved = if deletions.iter().any(Result::is_ok) { broker.checkpoint().await } else { Ok(()) };
    let (mut deletions, mut response) = (deletions.into_iter(), DeleteRecordsResponse::default());
    for topic in request.topics {
        let mut partitions = Vec::with_capacity(topic.partitions.len());
        for (asked, deletion) in topic.partitions.iter().zip(&mut deletions) {
            let outcome = match deletion.and_then(|deletion| saved.map(|()| deletion)) {
                Ok((partition, start)) => wait_for_followers(&broker, partition, start, deadline).await,
                Err(code) => Err(code),
            };
            partitions.push(DeleteRecordsPartitionResult {
                partition_index: asked.partition_index,
                low_watermark: outcome.unwrap_or(Offset::NONE),
                error_code: outcome.err().unwrap_or(ErrorCode::NONE),
            });
        }
        response.topics.push(DeleteRecordsTopicResult { name: topic.name, partitions });
    }
    response
}

async fn delete<'a>(
    view: &'a View,
    name: &str,
    asked: &DeleteRecordsPartition,
) -> Result<(&'a Partition, Offset), ErrorCode> {
    let topic = view.topic(name)?;
    let partition = view.partition_of(topic, asked.partition_index)?;
    if topic.is_internal() {
        return Err(ErrorCode::INVALID_TOPIC_EXCEPTION);
    }
    let start = partition.delete_records(asked.offset).await?;
    Ok((partition, asked.offset.known().unwrap_or(start)))
}

/// Gives the low watermark, once it has reached `start`.
async fn wait_for_followers(
    broker: &Broker,
    partition: &Partition,
    start: Offset,
    deadline: Instant,
) -> Result<Offset, ErrorCode> {
    loop {
        let (view, fetched) = (broker.view(), Arc::new(Notify::new()));
        if let Some(lowest) =
            partition.low_watermark(&view.image, &fetched).await?.filter(|&lowest| lowest >= start)
        {
            return Ok(lowest);
        }
        select! {
            () = time::sleep_until(deadline) => return Err(ErrorCode::REQUEST_TIMED_OUT),
            () = fetched.notified() => {}
            _ = broker.views.changed_since(&view) => {}
        }
    }
}
