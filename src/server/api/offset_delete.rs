//! OffsetDelete (KIP-496).

use std::collections::BTreeMap;
use std::sync::Arc;

use klamm_group::check_group_id;
use klamm_protocol::ErrorCode;
use klamm_protocol::messages::{
    OffsetDeleteRequest, OffsetDeleteResponse, OffsetDeleteResponsePartition, OffsetDeleteResponseTopic,
};

use super::rights::{Operation, Resource};
use super::{Broker, Call};
use crate::coordinator::Intent;

pub(super) async fn handle(
    broker: Arc<Broker>,
    call: Call,
    request: OffsetDeleteRequest,
) -> OffsetDeleteResponse {
    match delete(&broker, &call, request).await {
        Ok(topics) => OffsetDeleteResponse { topics, ..Default::default() },
        Err(error_code) => OffsetDeleteResponse { error_code, ..Default::default() },
    }
}

async fn delete(
    broker: &Broker,
    call: &Call,
    mut request: OffsetDeleteRequest,
) -> Result<Vec<OffsetDeleteResponseTopic>, ErrorCode> {
    check_group_id(&request.group_id)?;
    let view = broker.view();
    let mut topics = Vec::new();
    request.topics.retain_mut(|topic| {
        let denial = call.rights.need(Operation::Read, Resource::Topic(&topic.name)).err();
        let found = view.image.topic(&topic.name).filter(|_| denial.is_none());
        let unknown = (topic.partitions)
            .extract_if(.., |asked| found.and_then(|found| found.partition(asked.partition_index)).is_none());
        let partitions = Vec::from_iter(unknown.map(|asked| OffsetDeleteResponsePartition {
            partition_index: asked.partition_index,
            error_code: denial.unwrap_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION),
        }));
        if found.is_none() || !partitions.is_empty() {
            topics.push(OffsetDeleteResponseTopic { name: topic.name.clone(), partitions });
        }
        !topic.partitions.is_empty()
    });

    let shard = broker.groups.shard_for(&request.group_id, Intent::Write)?;
    let decided = shard.ask(move |rules, turn| rules.delete_offsets(&request, turn)).await?;
    // A client looks a topic up by its name, so its refused and decided partitions share an entry.
    let places: BTreeMap<_, _> =
        topics.iter().enumerate().map(|(place, topic)| (topic.name.clone(), place)).collect();
    for topic in decided {
        match places.get(&topic.name) {
            Some(&place) => topics[place].partitions.extend(topic.partitions),
            None => topics.push(topic),
        }
    }
    Ok(topics)
}
