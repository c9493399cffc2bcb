//! The requests that move replicas and leadership. `oversight` and `audit` judge what comes of them.

use klamm_protocol::messages::{
    AlterPartitionReassignmentsRequest, AlterReplicaLogDir, AlterReplicaLogDirTopic,
    AlterReplicaLogDirsRequest, ElectLeadersRequest, ElectLeadersTopicPartitions, ReassignablePartition,
    ReassignableTopic,
};
use klamm_protocol::{ErrorCode as E, NodeId, TopicPartition};

use super::CONTROLLER_ERRORS;
use super::operator::outcome_of;
use crate::client::{Attempt, Client};
use crate::cluster::Node;
use crate::plan::Shift;
use crate::timeline::Outcome;
use crate::trace;

const TIMEOUT_MS: i32 = 2_000;
const NO_SPARE: &str = "no broker is spare";
/// The topic can have gone, and a broker can have been unregistered.
const REFUSALS: [E; 4] = [
    E::UNKNOWN_TOPIC_OR_PARTITION,
    E::INVALID_REPLICA_ASSIGNMENT,
    CONTROLLER_ERRORS[0],
    CONTROLLER_ERRORS[1],
];

pub async fn shift(
    client: &mut Client,
    node: &Node,
    name: &TopicPartition,
    how: Shift,
    nth: usize,
) -> Attempt<Outcome> {
    let (simulation, id) = (client.simulation.clone(), node.id());
    let found =
        simulation.oversight.borrow().partitions().find(|(_, it)| it.name == *name).map(|it| it.1.target());
    let Some(mut replicas) = found.filter(|_| node.spec.is_broker) else {
        return Ok(Outcome::Idle("the partition is missing, or the node is no broker"));
    };
    let spares = Vec::from_iter(
        simulation.nodes.iter().filter(|it| it.spec.is_broker && !replicas.contains(&it.id())),
    );
    // With its disk repaired, it might find an earlier folder beside the new one, and ask which to keep.
    let spare = nth.checked_rem(spares.len()).map(|index| spares[index]).filter(|it| !it.may_lack_disk());
    let sound = Vec::from_iter(spares.iter().filter(|it| !it.may_lack_disk()).map(|it| it.id()));
    match (how, replicas.iter().position(|&replica| replica == id), spare) {
        (Shift::Cancel, ..) => return reassign(client, name, None).await,
        (Shift::ChangeDisk, ..) => return change_disk(client, node, name, nth).await,
        (Shift::HandOver, Some(place), Some(spare)) => replicas[place] = spare.id(),
        (Shift::Grow, _, Some(spare)) => replicas.push(spare.id()),
        (Shift::Spread, ..) => replicas.extend(&sound),
        (Shift::Leave, Some(place), _) if replicas.len() > 1 => _ = replicas.remove(place),
        (Shift::Prefer, Some(place), _) => replicas.swap(0, place),
        (Shift::HandOver | Shift::Grow, _, None) => return Ok(Outcome::Idle(NO_SPARE)),
        (Shift::Leave, Some(_), _) => return Ok(Outcome::Idle("the node is the only replica")),
        _ => return Ok(Outcome::Idle("the node is no replica")),
    }
    let outcome = reassign(client, name, Some(replicas)).await?;
    match outcome {
        _ if how == Shift::Prefer => elect(client, name).await,
        Outcome::Done if how == Shift::Spread && sound.is_empty() => Ok(Outcome::Idle(NO_SPARE)),
        _ => Ok(outcome),
    }
}

async fn reassign(
    client: &mut Client,
    name: &TopicPartition,
    replicas: Option<Vec<NodeId>>,
) -> Attempt<Outcome> {
    client.connect_to_any().await?;
    let work = if replicas.is_some() { "reassignments begun" } else { "reassignments cancelled" };
    let partitions = vec![ReassignablePartition { partition_index: name.partition, replicas }];
    let topics = vec![ReassignableTopic { name: name.topic.to_string(), partitions }];
    let request = AlterPartitionReassignmentsRequest { timeout_ms: TIMEOUT_MS, topics, ..Default::default() };
    let (response, _) = client.call(&request).await?;
    let own = response.responses.iter().flat_map(|topic| &topic.partitions).map(|it| it.error_code);
    let code = own.chain([response.error_code]).find(|code| code.is_error()).unwrap_or(E::NONE);
    trace::count_work(work, usize::from(code.is_ok()));
    outcome_of::<AlterPartitionReassignmentsRequest>(
        client,
        code,
        &[&REFUSALS[..], &[E::NO_REASSIGNMENT_IN_PROGRESS]].concat(),
    )
}

async fn elect(client: &mut Client, name: &TopicPartition) -> Attempt<Outcome> {
    let named =
        ElectLeadersTopicPartitions { topic: name.topic.to_string(), partitions: vec![name.partition] };
    let request = ElectLeadersRequest {
        election_type: ElectLeadersRequest::PREFERRED,
        topic_partitions: Some(vec![named]),
        timeout_ms: TIMEOUT_MS,
    };
    let (response, _) = client.call(&request).await?;
    let code = response.replica_election_results[0].partition_result[0].error_code;
    trace::count_work("preferred leaders elected on request", usize::from(code.is_ok()));
    let outcomes = [E::ELECTION_NOT_NEEDED, E::PREFERRED_LEADER_NOT_AVAILABLE];
    outcome_of::<ElectLeadersRequest>(client, code, &[&REFUSALS[..], &outcomes].concat())
}

async fn change_disk(
    client: &mut Client,
    node: &Node,
    name: &TopicPartition,
    nth: usize,
) -> Attempt<Outcome> {
    let is_elsewhere = |nth: &usize| node.host.list(&node.log_dir(*nth).join(name.to_string())).is_empty();
    let target = node.log_dir((nth..nth + node.spec.log_dirs.len()).find(is_elsewhere).unwrap_or(nth));
    client.connect_to(node.id()).await?;
    let topics =
        vec![AlterReplicaLogDirTopic { name: name.topic.to_string(), partitions: vec![name.partition] }];
    let dirs = vec![AlterReplicaLogDir { path: target.display().to_string(), topics }];
    let (response, _) = client.call(&AlterReplicaLogDirsRequest { dirs }).await?;
    let code = response.results[0].partitions[0].error_code;
    if code.is_ok() && node.spec.log_dirs.len() == 1 {
        return Ok(Outcome::Idle("the node has one disk"));
    }
    outcome_of::<AlterReplicaLogDirsRequest>(
        client,
        code,
        &[E::REPLICA_NOT_AVAILABLE, E::UNKNOWN_TOPIC_OR_PARTITION],
    )
}
