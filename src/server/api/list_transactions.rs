//! ListTransactions: the ids that this broker coordinates.

use std::sync::Arc;

use klamm_protocol::ErrorCode;
use klamm_protocol::messages::{ListTransactionsRequest, ListTransactionsResponse};
use klamm_txn::Filter;

use super::rights::{Operation, Resource};
use super::{Broker, Call};

pub(super) async fn handle(
    broker: Arc<Broker>,
    call: Call,
    request: ListTransactionsRequest,
) -> ListTransactionsResponse {
    let listed = list(&broker, &call, request).await;
    listed.unwrap_or_else(|error_code| ListTransactionsResponse { error_code, ..Default::default() })
}

async fn list(
    broker: &Broker,
    call: &Call,
    request: ListTransactionsRequest,
) -> Result<ListTransactionsResponse, ErrorCode> {
    // The pattern is the client's, so its work is kept off the network threads and the shards.
    let filter = Arc::new(broker.pool.run(|| Filter::new(request)).await?);
    let listed = broker.transactions.gather(|shard| {
        let filter = Arc::clone(&filter);
        shard.look(move |rules, now_ms| Ok(rules.list(&filter, now_ms)))
    });
    // The one code after which clients ask again.
    let mut untried = listed.await.map_err(|_| ErrorCode::COORDINATOR_LOAD_IN_PROGRESS)?;
    let mut transaction_states = Vec::new();
    untried
        .retain(|it| call.rights.has(Operation::Describe, Resource::TransactionalId(&it.transactional_id)));
    while !untried.is_empty() {
        let filter = Arc::clone(&filter);
        let (matched, rest) = broker.pool.run(move || (filter.match_some(&mut untried), untried)).await;
        transaction_states.extend(matched);
        untried = rest;
    }
    let unknown_state_filters = filter.unknown_states.clone();
    Ok(ListTransactionsResponse { transaction_states, unknown_state_filters, ..Default::default() })
}
