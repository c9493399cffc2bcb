//! ListTransactions: the ids that this broker coordinates.

use std::sync::Arc;

use klamm_protocol::ErrorCode;
use klamm_protocol::messages::{ListTransactionsRequest, ListTransactionsResponse};
use klamm_txn::Filter;

use super::{Broker, Call};

pub(super) async fn handle(
    broker: Arc<Broker>,
    _: Call,
    request: ListTransactionsRequest,
) -> ListTransactionsResponse {
    let listed = list(&broker, request).await;
    listed.unwrap_or_else(|error_code| ListTransactionsResponse { error_code, ..Default::default() })
}

async fn list(
    broker: &Broker,
    request: ListTransactionsRequest,
) -> Result<ListTransactionsResponse, ErrorCode> {
    // The pattern is the client's, so its work is kept off the network threads and the shards.
    let filter = Arc::new(broker.pool.run(|| Filter::new(request)).await?);
    let mut transaction_states = Vec::new();
    for shard in broker.transactions.shards() {
        let filter = Arc::clone(&filter);
        match shard.look(move |rules, now_ms| Ok(rules.list(&filter, now_ms))).await {
            Ok(listed) => transaction_states.extend(listed),
            // The one code after which clients ask again.
            Err(_) => return Err(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS),
        }
    }
    let finish = move || {
        transaction_states.retain(|listed| filter.matches_id(&listed.transactional_id));
        let unknown_state_filters = filter.unknown_states.clone();
        ListTransactionsResponse { transaction_states, unknown_state_filters, ..Default::default() }
    };
    Ok(broker.pool.run(finish).await)
}
