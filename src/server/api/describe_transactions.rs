//! DescribeTransactions. An id that is named twice is described once.

use std::collections::BTreeSet;
use std::sync::Arc;

use klamm_protocol::messages::{
    DescribeTransactionsRequest, DescribeTransactionsResponse, DescribedTransaction,
};
use klamm_txn::check_transactional_id;

use super::describe_groups::take_denied;
use super::rights::{Operation, Resource};
use super::{Broker, Call};
use crate::coordinator::{Intent, Transactions};

pub(super) async fn handle(
    broker: Arc<Broker>,
    call: Call,
    request: DescribeTransactionsRequest,
) -> DescribeTransactionsResponse {
    let mut seen = BTreeSet::new();
    let mut ids = Vec::from_iter(request.transactional_ids.iter().filter(|id| seen.insert(*id)).cloned());
    let denied =
        take_denied(&mut ids, |id| call.rights.need(Operation::Describe, Resource::TransactionalId(id)));
    let ids: Arc<[String]> = ids.into();
    let describe = |machine: &mut Transactions, _: &mut _, id: &String| machine.rules().describe(id);
    let outcomes = broker.transactions.decide_each(&ids, Intent::Read, |id| id, describe).await;
    let refuse = |transactional_id, error_code| DescribedTransaction {
        error_code,
        transactional_id,
        ..Default::default()
    };
    let states = ids.iter().zip(outcomes).map(|(id, outcome)| {
        let mut state =
            check_transactional_id(id).and(outcome).unwrap_or_else(|code| refuse(id.clone(), code));
        state.topics.retain(|it| call.rights.has(Operation::Describe, Resource::Topic(&it.topic)));
        state
    });
    let states = states.chain(denied.into_iter().map(|(id, code)| refuse(id, code)));
    DescribeTransactionsResponse { transaction_states: states.collect(), ..Default::default() }
}
