//! Reassignments and elections on a broker: forwarded, and answered once this broker shows what they did.

use std::sync::Arc;

use klamm_controller::Refuse;
use klamm_metadata::{Image, Partition};
use klamm_protocol::ErrorCode;
use klamm_protocol::messages::{
    AlterPartitionReassignmentsRequest, AlterPartitionReassignmentsResponse, ElectLeadersRequest,
    ElectLeadersResponse, ListPartitionReassignmentsRequest, ListPartitionReassignmentsResponse,
};

use super::Call;
use super::forward::{ask, deadline_after, forward, wait_to_see};
use crate::broker::Broker;

pub(super) async fn reassign(
    broker: Arc<Broker>,
    call: Call,
    request: AlterPartitionReassignmentsRequest,
) -> AlterPartitionReassignmentsResponse {
    let deadline = deadline_after(request.timeout_ms);
    let asked = async {
        request.check_size()?;
        ask(&broker, &call, &request, call.version, deadline).await
    };
    let mut answer = match asked.await {
        Ok(answer) => answer,
        Err(refusal) => return request.refuse(&refusal),
    };
    answer.doubt(&[ErrorCode::NO_REASSIGNMENT_IN_PROGRESS], |response| {
        let results = response.responses.iter_mut().flat_map(|topic| &mut topic.partitions);
        results.map(|it| (&mut it.error_code, &mut it.error_message)).collect()
    });
    let topics = || request.topics.iter().zip(&answer.response.responses);
    wait_to_see(&broker, deadline, |image| {
        topics().all(|(topic, results)| {
            let mut granted =
                topic.partitions.iter().zip(&results.partitions).filter(|(_, it)| it.error_code.is_ok());
            granted.all(|(wanted, _)| {
                shows(image, &topic.name, wanted.partition_index, |partition| match &wanted.replicas {
                    Some(target) => partition.target() == *target,
                    None => !partition.is_moving(),
                })
            })
        })
    })
    .await;
    answer.response
}

pub(super) async fn list(
    broker: Arc<Broker>,
    call: Call,
    request: ListPartitionReassignmentsRequest,
) -> ListPartitionReassignmentsResponse {
    let forwarded = forward(&broker, &call, &request, call.version, deadline_after(request.timeout_ms));
    forwarded.await.unwrap_or_else(|refusal| request.refuse(&refusal))
}

pub(super) async fn elect(
    broker: Arc<Broker>,
    call: Call,
    request: ElectLeadersRequest,
) -> ElectLeadersResponse {
    let deadline = deadline_after(request.timeout_ms);
    let asked = async {
        request.check_size()?;
        forward(&broker, &call, &request, call.version, deadline).await
    };
    let response = asked.await.unwrap_or_else(|refusal| request.refuse(&refusal));
    let is_led = |partition: &Partition| match request.election_type {
        ElectLeadersRequest::PREFERRED => partition.leader.as_ref() == partition.replicas.first(),
        _ => partition.leader.is_some(),
    };
    wait_to_see(&broker, deadline, |image| {
        response.replica_election_results.iter().all(|topic| {
            let mut held = topic.partition_result.iter().filter(|it| it.error_code.is_ok());
            held.all(|it| shows(image, &topic.topic, it.partition_id, is_led))
        })
    })
    .await;
    response
}

fn shows(image: &Image, topic: &str, index: i32, holds: impl Fn(&Partition) -> bool) -> bool {
    image.topic(topic).and_then(|topic| topic.partition(index)).is_some_and(holds)
}
