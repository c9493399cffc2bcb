//! ListTransactions and DescribeTransactions (KIP-664, KIP-994, KIP-1152).

use std::collections::BTreeSet;

use klamm_protocol::messages::{
    DescribedTransaction, DescribedTransactionTopic, ListTransactionsRequest, ListedTransaction,
};
use klamm_protocol::{ErrorCode, ProducerId};
use regex_lite::{Regex, RegexBuilder};

use crate::{Coordinator, State, by_topic};

/// States that Kafka passes through in memory. A filter may name them, and no id here is ever in one.
const PASSING_STATES: [&str; 2] = ["Dead", "PrepareEpochFence"];
/// The most that a compiled pattern may take, which also bounds the time for each character of an id.
const MAX_PATTERN_BYTES: usize = 256 << 10;

/// Which ids to list.
pub struct Filter {
    /// The names among the request's states that are none.
    pub unknown_states: Vec<String>,
    states: Vec<State>,
    producer_ids: BTreeSet<ProducerId>,
    longer_than_ms: Option<i64>,
    pattern: Option<Regex>,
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
            pattern: pattern.as_deref().map(whole_match).transpose()?,
        })
    }

    /// It may take long, so it is kept apart from [`Coordinator::list`].
    pub fn matches_id(&self, id: &str) -> bool {
        self.pattern.as_ref().is_none_or(|pattern| pattern.is_match(id))
    }
}

fn whole_match(pattern: &str) -> Result<Regex, ErrorCode> {
    let compile = |pattern: &str| RegexBuilder::new(pattern).size_limit(MAX_PATTERN_BYTES).build().ok();
    // On its own first, or a stray bracket could pair up with those around it.
    let compiled = (pattern.len() <= MAX_PATTERN_BYTES).then(|| compile(pattern)).flatten();
    compiled.and_then(|_| compile(&format!("^(?:{pattern})$"))).ok_or(ErrorCode::INVALID_REGULAR_EXPRESSION)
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
