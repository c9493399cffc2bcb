//! DescribeTransactions. An id that is named twice is described once.

use std::collections::BTreeSet;
use std::sync::Arc;

use klamm_protocol::messages::{
    DescribeTransactionsRequest, DescribeTransactionsResponse, DescribedTransaction,
};
use klamm_txn::check_transactional_id;

use super::{Broker, Call};
use crate::coordinator::{Intent, Transactions};

pub(super) async fn handle(
    broker: Arc<Broker>,
    _: Call,
    request: DescribeTransactionsRequest,
) -> DescribeTransactionsResponse {
    let mut seen = BTreeSet::new();
    let ids: Arc<[String]> =
        request.transactional_ids.iter().filter(|id| seen.insert(*id)).cloned().collect();
    let describe = |machine: &mut Transactions, _: &mut _, id: &String| machine.rules().describe(id);
    let outcomes = broker.transactions.decide_each(&ids, Intent::Read, |id| id, describe).await;
    let states = ids.iter().zip(outcomes).map(|(id, outcome)| {
        check_transactional_id(id).and(outcome).unwrap_or_else(|error_code| DescribedTransaction {
            error_code,
            transactional_id: id.clone(),
            ..Default::default()
        })
    });
    DescribeTransactionsResponse { transaction_states: states.collect(), ..Default::default() }
}
