//! DescribeProducers: what a replica remembers of each producer (KIP-664). A partition is described once.

use std::collections::BTreeSet;
use std::sync::Arc;

use klamm_metadata::check_topic_name;
use klamm_protocol::ErrorCode;
use klamm_protocol::messages::{
    DescribeProducersPartitionResult, DescribeProducersRequest, DescribeProducersResponse,
    DescribeProducersTopicResult, ProducerState,
};

use super::rights::{Operation, Resource};
use super::{Broker, Call};
use crate::broker::View;

pub(super) async fn handle(
    broker: Arc<Broker>,
    call: Call,
    request: DescribeProducersRequest,
) -> DescribeProducersResponse {
    let (view, mut seen, mut response) =
        (broker.view(), BTreeSet::new(), DescribeProducersResponse::default());
    for topic in &request.topics {
        let mut partitions = Vec::new();
        for &partition_index in &topic.partition_indexes {
            if seen.insert((&topic.name, partition_index)) {
                let mut result = DescribeProducersPartitionResult { partition_index, ..Default::default() };
                match describe(&view, &call, &topic.name, partition_index).await {
                    Ok(producers) => result.active_producers = producers,
                    Err(code) => result.error_code = code,
                }
                partitions.push(result);
            }
        }
        response.topics.push(DescribeProducersTopicResult { name: topic.name.clone(), partitions });
    }
    response
}

async fn describe(
    view: &View,
    call: &Call,
    topic: &str,
    index: i32,
) -> Result<Vec<ProducerState>, ErrorCode> {
    check_topic_name(topic).map_err(|_| ErrorCode::INVALID_TOPIC_EXCEPTION)?;
    call.rights.need(Operation::Read, Resource::Topic(topic))?;
    view.partition(topic, index)?.describe_producers().await
}
