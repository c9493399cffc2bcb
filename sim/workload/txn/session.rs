//! A transactional producer's dealings with its coordinator.
//!
//! Under the old protocol it announces each partition, and keeps its epoch until a write fails. Under that of
//! KIP-890 the brokers announce them, and each transaction ends with a new epoch. A modern client looks which one
//! the cluster has before each transaction, and takes a new epoch when that has changed.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use klamm_metadata::{TRANSACTION_VERSION, TRANSACTIONS_TOPIC};
use klamm_protocol::codec::Request;
use klamm_protocol::messages::*;
use klamm_protocol::{ErrorCode, NodeId, ProducerEpoch, ProducerId, TopicPartition};
use klamm_runtime::sim::Rng;
use klamm_runtime::task::Task;

use super::late::Stragglers;
use super::{FENCED, Failure, NO_COORDINATOR, NOT_OPEN, Progress, back_off, watch};
use crate::client::{Attempt, Client, Setback};
use crate::ghost::{Identity, LogId, Outcome, Sequence, TxnId};
use crate::trace;
use crate::workload::member::ask_for_coordinator;

const TRANSACTION_KEY: i8 = 1;
const FIRST_FIND_WITH_KEY_TYPE: i16 = 1;
const ANY_VERSION: RangeInclusive<i16> = 0..=i16::MAX;
const ADD_VERSIONS_OF_CLIENTS: RangeInclusive<i16> = 0..=3;
const FIRST_INIT_THAT_CLAIMS: i16 = 3;
const FIRST_END_THAT_BUMPS: i16 = 5;
/// The coordinator does not know a partition yet, or no longer.
const NOT_ADDED: [ErrorCode; 2] = [ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, ErrorCode::OPERATION_NOT_ATTEMPTED];

pub struct Session {
    pub id: String,
    timeout_ms: i32,
    /// It knows the protocol of KIP-890.
    is_modern: bool,
    coordinator: Option<NodeId>,
    /// `None` for an instance that has yet to start.
    identity: Option<Identity>,
    is_bumping: bool,
    /// A write has failed, so its sequences are in doubt (KIP-360).
    pub needs_new_epoch: bool,
    /// For each partition's next batch.
    pub sequences: BTreeMap<TopicPartition, Sequence>,
    pub stragglers: Stragglers,
    /// The last consumer to watch one of its writes.
    pub onlooker: Option<Task<()>>,
}

pub struct Transaction {
    pub id: TxnId,
    pub identity: Identity,
    pub is_bumping: bool,
    /// The coordinator may have heard of it.
    pub is_started: bool,
    added: BTreeSet<TopicPartition>,
}

impl Transaction {
    /// The versions of an API that go with its protocol, given the first of the new one.
    pub fn versions(&self, first_bumping: i16) -> RangeInclusive<i16> {
        if self.is_bumping { first_bumping..=i16::MAX } else { 0..=first_bumping - 1 }
    }
}

/// A request to the coordinator, and what the ghost has to know of it.
#[derive(Clone)]
struct Errand<R: Request> {
    request: R,
    versions: RangeInclusive<i16>,
    code: fn(&R::Response) -> ErrorCode,
    ends: Option<(TxnId, Outcome)>,
}

impl<R: Request> Errand<R> {
    async fn run(&self, client: &mut Client) -> Attempt<R::Response> {
        client.keep_version_in::<R>(self.versions.clone());
        let simulation = client.simulation.clone();
        self.ends.into_iter().for_each(|(txn, outcome)| simulation.ghost().txns.end_sent(txn, outcome));
        let (response, _) = client.call(&self.request).await?;
        let code = (self.code)(&response);
        let errors =
            [&NO_COORDINATOR[..], &FENCED, &NOT_OPEN, &NOT_ADDED, &[ErrorCode::CONCURRENT_TRANSACTIONS]];
        client.expect::<R>(code, &errors.concat())?;
        // What a coordinator has given up waiting for can still be committed.
        if NO_COORDINATOR.contains(&code) {
            return Err(Setback::Retry);
        }
        self.ends.into_iter().for_each(|(txn, outcome)| simulation.ghost().txns.end_answered(txn, outcome));
        Ok(response)
    }
}

impl Session {
    pub fn draw(rng: &mut Rng, id: &str) -> Self {
        Self {
            id: id.to_owned(),
            timeout_ms: rng.pick(&[2_000, 4_000]),
            is_modern: !rng.one_in(5),
            coordinator: None,
            identity: None,
            is_bumping: false,
            needs_new_epoch: false,
            sequences: BTreeMap::new(),
            stragglers: Stragglers::draw(rng),
            onlooker: None,
        }
    }

    /// The next transaction is that of a new instance.
    pub fn close(&mut self) {
        self.identity = None;
    }

    async fn connect(&mut self, client: &mut Client) -> Attempt {
        let coordinator = match self.coordinator {
            Some(known) => known,
            None => find_coordinator(client, &self.id, TRANSACTION_KEY).await?,
        };
        self.coordinator = Some(coordinator);
        client.connect_to(coordinator).await
    }

    /// One attempt, after which the coordinator's answer is known to be up to date or not.
    async fn try_once<R: Request + Clone>(
        &mut self,
        client: &mut Client,
        errand: &Errand<R>,
    ) -> Attempt<(R::Response, bool)> {
        self.connect(client).await?;
        if client.misbehaves(12) {
            watch::describe_transaction(client, &self.id).await?;
        }
        if self.stragglers.is_due(client) {
            let errand = errand.clone();
            self.stragglers.hold_back(client, async move |client| errand.run(client).await.map(drop));
            self.connect(client).await?;
        }
        let partitions = client.simulation.plan.cluster.get("transaction.state.log.num.partitions", 50);
        let promise = client.simulation.ghost().promise_for_key(
            (TRANSACTIONS_TOPIC, partitions),
            &self.id,
            client.node(),
        );
        let response = errand.run(client).await?;
        Ok((response, promise.is_some_and(|it| it.is_current && client.simulation.ghost().binds(&it))))
    }

    /// Retries for as long as that can help.
    async fn persist<R: Request + Clone>(
        &mut self,
        client: &mut Client,
        errand: Errand<R>,
    ) -> Progress<R::Response> {
        let mut attempts = 0;
        loop {
            attempts += 1;
            let (response, is_current) = match self.try_once(client, &errand).await {
                Ok(answer) => answer,
                Err(setback) => {
                    self.coordinator = None;
                    back_off(client, setback, attempts).await?;
                    continue;
                }
            };
            match (errand.code)(&response) {
                ErrorCode::NONE => return Ok(response),
                ErrorCode::CONCURRENT_TRANSACTIONS => client.pause(10 << attempts.min(6)).await,
                code if NOT_ADDED.contains(&code) => return Err(Failure::Abortable),
                code => {
                    trace::count_work("transactional producers fenced", 1);
                    if let Some(identity) = self.identity.filter(|_| is_current) {
                        let is_committing = matches!(errand.ends, Some((_, Outcome::Commit)));
                        client.simulation.ghost().txns.turned_away(identity, code, is_committing)?;
                    }
                    return Err(Failure::Fatal);
                }
            }
        }
    }

    fn adopt(&mut self, client: &Client, producer: ProducerId, epoch: ProducerEpoch) -> Progress {
        let identity = Identity { producer, epoch };
        client.simulation.ghost().txns.granted(&self.id, identity)?;
        let is_renewed = self.identity.replace(identity).is_some_and(|old| old.producer != producer);
        trace::count_work("producer ids renewed", usize::from(is_renewed));
        self.needs_new_epoch = false;
        self.sequences.clear();
        Ok(())
    }

    /// Starts an instance, or gives the present one a new epoch.
    async fn init(&mut self, client: &mut Client) -> Progress {
        let request = InitProducerIdRequest {
            transactional_id: Some(self.id.clone()),
            transaction_timeout_ms: self.timeout_ms,
            producer_id: self.identity.map_or(ProducerId::NONE, |it| it.producer),
            producer_epoch: self.identity.map_or(ProducerEpoch::NONE, |it| it.epoch),
            ..Default::default()
        };
        let errand = Errand { request, versions: ANY_VERSION, code: |it| it.error_code, ends: None };
        let response = self.persist(client, errand).await?;
        let (producer, epoch) = (response.producer_id, response.producer_epoch);
        if let Some(claimed) = self.identity
            && client.version::<InitProducerIdRequest>() >= FIRST_INIT_THAT_CLAIMS
        {
            client.simulation.ghost().txns.renewed(claimed, Identity { producer, epoch })?;
        }
        self.adopt(client, producer, epoch)
    }

    pub async fn begin(&mut self, client: &mut Client) -> Progress<Transaction> {
        let level = client.simulation.oversight.borrow().image().features().level(TRANSACTION_VERSION);
        let is_bumping = self.is_modern && level >= 2;
        let has_switched = std::mem::replace(&mut self.is_bumping, is_bumping) != is_bumping;
        if self.identity.is_none() || self.needs_new_epoch || has_switched {
            self.init(client).await?;
        }
        let (identity, mut ghost) = (self.identity.expect("it has started"), client.simulation.ghost());
        let now = ghost.now();
        let id = ghost.txns.begin(identity, is_bumping, now);
        Ok(Transaction { id, identity, is_bumping, is_started: false, added: BTreeSet::new() })
    }

    pub async fn add_partitions(
        &mut self,
        client: &mut Client,
        txn: &mut Transaction,
        logs: &[LogId],
    ) -> Progress {
        let names = logs.iter().map(|log| log.partition.clone());
        let new: Vec<_> = Vec::from_iter(BTreeSet::from_iter(names).difference(&txn.added).cloned());
        if new.is_empty() {
            return Ok(());
        }
        if !txn.is_bumping {
            let topics =
                new.chunk_by(|one, next| one.topic == next.topic).map(|names| AddPartitionsToTxnTopic {
                    name: names[0].topic.to_string(),
                    partitions: names.iter().map(|name| name.partition).collect(),
                });
            let request = AddPartitionsToTxnRequest {
                v3_and_below_transactional_id: self.id.clone(),
                v3_and_below_producer_id: txn.identity.producer,
                v3_and_below_producer_epoch: txn.identity.epoch,
                v3_and_below_topics: topics.collect(),
                ..Default::default()
            };
            let errand = Errand { request, versions: ADD_VERSIONS_OF_CLIENTS, code: first_error, ends: None };
            let changes = client.simulation.ghost().txns.changes(&self.id);
            // An earlier attempt may have begun a transaction, which only a new epoch is sure to end.
            self.persist(client, errand).await.inspect_err(|_| self.needs_new_epoch = true)?;
            client.simulation.ghost().txns.added(&self.id, changes, txn.identity, &new)?;
        }
        txn.added.extend(new);
        txn.is_started = true;
        Ok(())
    }

    pub async fn add_offsets(&mut self, client: &mut Client, txn: &mut Transaction, group: &str) -> Progress {
        if !txn.is_bumping {
            let request = AddOffsetsToTxnRequest {
                transactional_id: self.id.clone(),
                producer_id: txn.identity.producer,
                producer_epoch: txn.identity.epoch,
                group_id: group.to_owned(),
            };
            self.persist(
                client,
                Errand { request, versions: ANY_VERSION, code: |it| it.error_code, ends: None },
            )
            .await?;
        }
        txn.is_started = true;
        Ok(())
    }

    /// Ends a transaction as wished if its `work` has succeeded, and else aborts it. Gives the outcome.
    pub async fn end(
        &mut self,
        client: &mut Client,
        txn: &Transaction,
        work: Progress,
        wish: Outcome,
    ) -> Progress<Outcome> {
        let outcome = match work {
            Ok(()) => wish,
            Err(Failure::Abortable) => Outcome::Abort,
            Err(failure) => return Err(failure),
        };
        if !txn.is_started {
            return Ok(Outcome::Abort);
        }
        let request = EndTxnRequest {
            transactional_id: self.id.clone(),
            producer_id: txn.identity.producer,
            producer_epoch: txn.identity.epoch,
            committed: outcome == Outcome::Commit,
        };
        let (versions, ends) = (txn.versions(FIRST_END_THAT_BUMPS), Some((txn.id, outcome)));
        let response =
            self.persist(client, Errand { request, versions, code: |it| it.error_code, ends }).await?;
        client.simulation.ghost().txns.ended(txn.id, outcome)?;
        trace::count_work(
            if outcome == Outcome::Commit { "transactions committed" } else { "transactions aborted" },
            1,
        );
        if txn.is_bumping {
            self.adopt(client, response.producer_id, response.producer_epoch)?;
        }
        Ok(outcome)
    }
}

fn first_error(response: &AddPartitionsToTxnResponse) -> ErrorCode {
    let results = response.results_by_topic_v3_and_below.iter().flat_map(|topic| &topic.results_by_partition);
    results.map(|result| result.partition_error_code).find(|code| code.is_error()).unwrap_or(ErrorCode::NONE)
}

pub async fn find_coordinator(client: &mut Client, key: &str, key_type: i8) -> Attempt<NodeId> {
    client.connect_to_any().await?;
    client.keep_version_in::<FindCoordinatorRequest>(FIRST_FIND_WITH_KEY_TYPE..=i16::MAX);
    ask_for_coordinator(client, key, key_type).await
}
