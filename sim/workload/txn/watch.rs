//! Those who look on while a transaction is under way: a consumer at the very end of a partition, and an operator.

use klamm_metadata::TRANSACTIONS_TOPIC;
use klamm_protocol::messages::*;
use klamm_protocol::{ErrorCode, NodeId};
use klamm_runtime::sim;
use klamm_runtime::task::Task;

use super::NO_COORDINATOR;
use crate::client::{Attempt, Client, Setback};
use crate::ghost::{Identity, LogId, TxnId};
use crate::trace;
use crate::workload::{NOT_HERE, consumer};

/// Enough to outlast a write on a quiet network.
const FETCHES: usize = 12;
const FIRST_FETCH_WITH_TOPIC_IDS: i16 = 13;

/// Fetches from the end of a log over and over, so that some fetch meets the moment at which a write is committed.
/// The reader takes the client's connection to `leader`, and the client opens another.
pub async fn tail(client: &mut Client, leader: NodeId, log: LogId) -> Attempt<Task<()>> {
    let mut reader = client.leave_connection();
    client.connect_to(leader).await?;
    reader.keep_version_in::<FetchRequest>(FIRST_FETCH_WITH_TOPIC_IDS..=i16::MAX);
    Ok(sim::spawn_local(async move {
        let mut offset = reader.simulation.ghost().log(&log).end();
        for _ in 0..FETCHES {
            match consumer::read_committed(&mut reader, &log, offset).await {
                Ok(next) => offset = next,
                Err(Setback::Retry) => return,
                Err(Setback::Violation(violation)) => return reader.simulation.judge(Err(violation)),
            }
        }
    }))
}

/// Asks the node that the client speaks to about `id`, as `kafka-transactions.sh` would.
pub async fn describe_transaction(client: &mut Client, id: &str) -> Attempt {
    let simulation = client.simulation.clone();
    let partitions = simulation.plan.cluster.get("transaction.state.log.num.partitions", 50);
    let promise = simulation.ghost().promise_for_key((TRANSACTIONS_TOPIC, partitions), id, client.node());
    let changes = simulation.ghost().txns.changes(id);

    let (listed, _) = client.call(&ListTransactionsRequest::default()).await?;
    client.expect::<ListTransactionsRequest>(listed.error_code, &NO_COORDINATOR)?;
    let request = DescribeTransactionsRequest { transactional_ids: vec![id.to_owned()] };
    let described = client.call(&request).await?.0.transaction_states.remove(0);
    let errors = [&NO_COORDINATOR[..], &[ErrorCode::TRANSACTIONAL_ID_NOT_FOUND]].concat();
    client.expect::<DescribeTransactionsRequest>(described.error_code, &errors)?;

    let ghost = simulation.ghost();
    if NO_COORDINATOR.contains(&described.error_code)
        || promise.is_none_or(|it| !it.leads || !ghost.binds(&it))
    {
        return Ok(());
    }
    trace::count_work("transactions described", 1);
    ghost.txns.described(id, changes, described.error_code.is_ok().then(|| (&described).into()))?;
    // A broker that has yet to start the id's coordinator lists nothing of it.
    if let Some(listed) = listed.transaction_states.iter().find(|it| it.transactional_id == id) {
        ghost.txns.listed(id, changes, listed.producer_id, &listed.transaction_state)?;
    }
    Ok(())
}

/// Asks the leader of a log about a transaction whose write it has acknowledged.
pub async fn describe_producer(client: &mut Client, log: &LogId, txn: TxnId, identity: Identity) -> Attempt {
    let topic = DescribeProducersTopic {
        name: log.partition.topic.to_string(),
        partition_indexes: vec![log.partition.partition],
    };
    let promise = client.promise(log);
    let (response, _) = client.call(&DescribeProducersRequest { topics: vec![topic] }).await?;
    let answer = &response.topics[0].partitions[0];
    client.expect::<DescribeProducersRequest>(answer.error_code, &NOT_HERE)?;
    if answer.error_code.is_ok() {
        trace::count_work("producers described", 1);
        let found = answer.active_producers.iter().find(|it| it.producer_id == identity.producer);
        let open = found.and_then(|it| Some((it.producer_epoch, it.current_txn_start_offset.known()?)));
        client.simulation.ghost().producer_described(&promise, txn, open)?;
    }
    Ok(())
}
