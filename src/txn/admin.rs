//! ListTransactions and DescribeTransactions (KIP-664, KIP-994, KIP-1152).

use std::collections::BTreeSet;

use klamm_pattern::Pattern;
use klamm_protocol::messages::{
    DescribedTransaction, DescribedTransactionTopic, ListTransactionsRequest, ListedTransaction,
};
use klamm_protocol::{ErrorCode, ProducerId};

use crate::{Coordinator, State, by_topic};

/// States that Kafka passes through in memory. A filter may name them, and no id here is ever in one.
const PASSING_STATES: [&str; 2] = ["Dead", "PrepareEpochFence"];
/// The most [cost](Pattern::cost) that one slice of matching begins.
const SLICE: usize = 64 << 10;

/// Which ids to list.
pub struct Filter {
    /// The names among the request's states that are none.
    pub unknown_states: Vec<String>,
    states: Vec<State>,
    producer_ids: BTreeSet<ProducerId>,
    longer_than_ms: Option<i64>,
    pattern: Option<Pattern>,
}

impl Filter {
    pub fn new(request: ListTransactionsRequest) -> Result<Self, ErrorCode> {
        let pattern = request.transactional_id_pattern.filter(|pattern| !pattern.is_empty());
        let mut names = BTreeSet::from_iter(request.state_filters);
        let takes_all = names.is_empty();
        let states =
            State::ALL.into_iter().filter(|state| names.remove(&state.name()) || takes_all).collect();
        Ok(Self {
            unknown_states: names.into_iter().filter(|name| !PASSING_STATES.contains(&&**name)).collect(),
            states,
            producer_ids: request.producer_id_filters.into_iter().collect(),
            longer_than_ms: (request.duration_filter >= 0).then_some(request.duration_filter),
            pattern: pattern
                .as_deref()
                .map(Pattern::for_ids)
                .transpose()
                .or(Err(ErrorCode::INVALID_REGULAR_EXPRESSION))?,
        })
    }

    /// Takes a slice off `listed`, and gives those that match the pattern. It may take long, so it is kept apart
    /// from [`Coordinator::list`].
    pub fn match_some(&self, listed: &mut Vec<ListedTransaction>) -> Vec<ListedTransaction> {
        let Some(pattern) = &self.pattern else { return std::mem::take(listed) };
        let (mut matched, mut cost) = (Vec::new(), 0);
        while cost < SLICE
            && let Some(next) = listed.pop()
        {
            cost += pattern.cost(next.transactional_id.len());
            matched.extend(pattern.matches(&next.transactional_id).then_some(next));
        }
        matched
    }
}

impl Coordinator {
    /// The ids that pass all of `filter` but its pattern.
    pub fn list(&self, filter: &Filter, now_ms: i64) -> Vec<ListedTransaction> {
        let wanted = self.transactions.iter().filter(|(_, known)| {
            filter.states.contains(&known.state)
                && (filter.producer_ids.is_empty() || filter.producer_ids.contains(&known.producer.id))
                && filter.longer_than_ms.is_none_or(|least| now_ms.saturating_sub(known.started_ms) > least)
        });
        let listed = wanted.map(|(id, known)| ListedTransaction {
            transactional_id: id.to_string(),
            producer_id: known.producer.id,
            transaction_state: known.state.name(),
        });
        listed.collect()
    }

    pub fn describe(&self, id: &str) -> Result<DescribedTransaction, ErrorCode> {
        let known = self.transactions.get(id).ok_or(ErrorCode::TRANSACTIONAL_ID_NOT_FOUND)?;
        let topics = by_topic(&known.partitions)
            .map(|(topic, partitions)| DescribedTransactionTopic { topic, partitions });
        Ok(DescribedTransaction {
            error_code: ErrorCode::NONE,
            transactional_id: id.to_owned(),
            transaction_state: known.state.name(),
            transaction_timeout_ms: known.timeout_ms,
            transaction_start_time_ms: known.started_ms,
            producer_id: known.producer.id,
            producer_epoch: known.producer.epoch,
            topics: topics.collect(),
        })
    }
}
