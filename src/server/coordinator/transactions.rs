//! The transaction coordinator as a machine of the host.
//!
//! Each prepared transaction has a task, which waits for the decision to be committed, has its markers written, and
//! completes it. The task ends with the machine, and can complete only the transaction that it was started for
//! (KAFKA-16352, KAFKA-10080).

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use klamm_config::NodeConfig;
use klamm_hooks::{buggify, mutant, probe};
use klamm_metadata::{TRANSACTION_VERSION, TRANSACTIONS_TOPIC};
use klamm_protocol::batch::{BatchHeader, Compression, EndMarker, Record};
use klamm_protocol::records::transaction::TransactionRecord;
use klamm_protocol::{ErrorCode, ProducerId, TopicPartition};
use klamm_runtime::sync::Latch;
use klamm_runtime::task::{self, Task};
use klamm_runtime::time::{self, Instant};
use klamm_txn::{
    Coordinator, Journal, Markers, Producer, Protocol, Setback, Settings, TooLarge, Turn, UnknownState,
    check_transactional_id,
};

use super::courier::Outcomes;
use super::markers::{Marker, send_markers};
use super::step::Writes;
use super::{HostSettings, Intent, LoadError, Machine, Mailbox, Step};
use crate::broker::Broker;

/// How long a producer's request waits for its last transaction to complete, before it is told to ask again.
pub(crate) const ENDING_PATIENCE: Duration = Duration::from_millis(500);
const COMMIT_TIMEOUT: Duration = Duration::from_secs(5);
/// The pause before a task asks its shard again.
const RETRY_DELAY: Duration = Duration::from_millis(50);

pub(crate) struct Transactions {
    rules: Coordinator,
    endings: BTreeMap<Arc<str>, Ending>,
}

/// A transaction whose markers are being written.
struct Ending {
    /// Set when this is dropped. Its address tells this ending from all others.
    over: Arc<Latch>,
    _task: Task<()>,
}

impl Drop for Ending {
    fn drop(&mut self) {
        self.over.set();
    }
}

impl Transactions {
    pub fn rules(&self) -> &Coordinator {
        &self.rules
    }

    fn turn<T>(
        &mut self,
        step: &mut Step,
        fresh_id: Option<ProducerId>,
        act: impl FnOnce(&mut Coordinator, &mut Turn) -> T,
    ) -> T {
        let (level, mut due) = (step.image.features().level(TRANSACTION_VERSION), Vec::new());
        let mut turn = Turn { now: step.now, level, fresh_id, journal: &mut step.writes, markers: &mut due };
        let outcome = act(&mut self.rules, &mut turn);
        // Without a broker the node is stopping, and the next coordinator writes the markers.
        for (markers, broker) in due.into_iter().zip(std::iter::from_fn(|| step.seat.broker.upgrade())) {
            let (id, over) = (Arc::clone(&markers.transactional_id), Arc::new(Latch::new()));
            let task = task::spawn(end(broker, markers, step.seat.epoch.0, Arc::clone(&over)));
            self.endings.insert(id, Ending { over, _task: task });
        }
        outcome
    }

    fn is_ending(&self, id: &str, over: &Arc<Latch>) -> bool {
        let is_this =
            |ending: &Ending| Arc::ptr_eq(&ending.over, over) || mutant!("stale-completion-accepted");
        self.endings.get(id).is_some_and(is_this)
    }
}

async fn end(broker: Arc<Broker>, markers: Markers, coordinator_epoch: i32, over: Arc<Latch>) {
    let Markers { transactional_id: id, producer, committed, protocol, partitions } = markers;
    // The shard answers only when all that it has written is committed.
    if !visit(&broker, &id, &over, |_, _, _| {}).await {
        return;
    }
    let marker = Marker { producer, end: EndMarker { committed, coordinator_epoch }, protocol };
    send_markers(&broker, &id, marker, partitions).await;
    let complete = |machine: &mut Transactions, step: &mut Step, id: &str| {
        machine.endings.remove(id);
        machine.turn(step, None, |rules, turn| rules.complete(id, turn));
    };
    if buggify!("txn.completion_reported_again") {
        let (broker, id, over) = (Arc::clone(&broker), Arc::clone(&id), Arc::clone(&over));
        let echo = async move {
            for _ in 0..20 {
                time::sleep(Duration::from_millis(10)).await;
                visit(&broker, &id, &over, complete).await;
            }
        };
        task::spawn(echo).detach();
    }
    visit(&broker, &id, &over, complete).await;
}

/// Acts on the shard of `id` if this ending is still its own, and says whether it was.
async fn visit(
    broker: &Broker,
    id: &Arc<str>,
    over: &Arc<Latch>,
    act: fn(&mut Transactions, &mut Step, &str),
) -> bool {
    loop {
        let Ok(shard) = broker.transactions.shard_for(id, Intent::Read) else { return false };
        let (id, over) = (Arc::clone(id), Arc::clone(over));
        let act = move |machine: &mut Transactions, step: &mut Step| {
            Ok(machine.is_ending(&id, &over).then(|| act(machine, step, &id)).is_some())
        };
        match shard.decide(act).await {
            Ok(was_its_own) => return was_its_own,
            Err(_) => time::sleep(RETRY_DELAY).await,
        }
    }
}

/// Puts a request about `id` to the rules. It draws a producer id if they need one, and waits up to `patience` for
/// the id's last transaction to complete.
pub(crate) async fn decide_transaction<T: Send + 'static>(
    broker: &Broker,
    id: &str,
    intent: Intent,
    patience: Duration,
    act: impl Fn(&mut Coordinator, &str, &mut Turn) -> Result<T, Setback> + Clone + Send + 'static,
) -> Result<T, ErrorCode> {
    check_transactional_id(id)?;
    let (id, deadline, mut fresh_id) = (Arc::<str>::from(id), time::instant() + patience, None);
    loop {
        let shard = broker.transactions.shard_for(&id, intent)?;
        let (id, act, drawn) = (Arc::clone(&id), act.clone(), fresh_id.take());
        let decide = move |machine: &mut Transactions, step: &mut Step| {
            let outcome = machine.turn(step, drawn, |rules, turn| act(rules, &id, turn));
            Ok((outcome, machine.endings.get(&id).map(|ending| Arc::clone(&ending.over))))
        };
        match shard.decide(decide).await? {
            (Ok(answer), _) => return Ok(answer),
            (Err(Setback::Refused(code)), _) => return Err(code),
            (Err(Setback::NeedsProducerId), _) => {
                fresh_id = Some(broker.producer_ids.next().await.map_err(|refusal| refusal.code)?);
            }
            (Err(Setback::Ending), Some(over)) if time::instant() < deadline => {
                probe!("txn.request_waits_for_markers");
                time::timeout_at(deadline, over.wait())
                    .await
                    .map_err(|_| ErrorCode::CONCURRENT_TRANSACTIONS)?;
            }
            (Err(Setback::Ending), _) => return Err(ErrorCode::CONCURRENT_TRANSACTIONS),
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Enlistment {
    Add(Protocol),
    Verify,
}

/// Adds all of the partitions to the producer's transaction or none, or says which of them are in it.
pub(crate) async fn enlist(
    broker: &Broker,
    id: &str,
    producer: Producer,
    partitions: BTreeSet<TopicPartition>,
    how: Enlistment,
    patience: Duration,
) -> Outcomes {
    let (view, partitions) = (broker.view(), Arc::new(partitions));
    let each = |code: &dyn Fn(&TopicPartition) -> ErrorCode| {
        partitions.iter().map(|it| (it.clone(), code(it))).collect()
    };
    let exists = |it: &TopicPartition| {
        view.image.topic(&it.topic).is_some_and(|topic| topic.partition(it.partition).is_some())
    };
    if !partitions.iter().all(exists) {
        return each(&|it| {
            if exists(it) {
                ErrorCode::OPERATION_NOT_ATTEMPTED
            } else {
                ErrorCode::UNKNOWN_TOPIC_OR_PARTITION
            }
        });
    }
    let asked = Arc::clone(&partitions);
    let act = move |rules: &mut Coordinator, id: &str, turn: &mut Turn| match how {
        Enlistment::Add(protocol) => {
            rules.add_partitions(id, producer, &asked, protocol, turn).map(|()| BTreeSet::new())
        }
        Enlistment::Verify => rules.missing_partitions(id, producer, &asked),
    };
    let (intent, patience) = match how {
        Enlistment::Add(_) => (Intent::Write, patience),
        // The write is most likely late. If it waited, it could land in the next transaction.
        Enlistment::Verify => (Intent::Read, Duration::ZERO),
    };
    match decide_transaction(broker, id, intent, patience, act).await {
        Ok(missing) => {
            each(&|it| if missing.contains(it) { ErrorCode::TRANSACTION_ABORTABLE } else { ErrorCode::NONE })
        }
        Err(code) => each(&|_| code),
    }
}

impl Mailbox<Transactions> {
    /// A question that changes nothing. It is given the wall clock.
    pub async fn look<T: Send + 'static>(
        self,
        look: impl FnOnce(&Coordinator, i64) -> Result<T, ErrorCode> + Send + 'static,
    ) -> Result<T, ErrorCode> {
        self.describe(|machine, step| look(&machine.rules, step.now.wall_ms)).await
    }
}

impl Machine for Transactions {
    const TOPIC: &'static str = TRANSACTIONS_TOPIC;

    fn settings(config: &NodeConfig) -> HostSettings {
        let load_buffer_bytes = config.transactions.load_buffer_bytes;
        HostSettings { commit_timeout: COMMIT_TIMEOUT, load_buffer_bytes, compression: Compression::None }
    }

    fn new(config: &NodeConfig) -> Self {
        let settings = Settings {
            max_timeout: config.transactions.max_timeout,
            max_ids: config.transactions.max_ids,
            id_expiration: config.transactions.id_expiration,
            expiry_check_interval: config.transactions.expiry_check_interval,
        };
        Self { rules: Coordinator::new(settings), endings: BTreeMap::new() }
    }

    fn replay(&mut self, batch: &BatchHeader, record: Record) -> Result<(), LoadError> {
        if !batch.is_control()
            && let Some(record) =
                TransactionRecord::decode(record.key.ok_or(LoadError::Keyless)?, record.value)?
        {
            self.rules.replay(record).map_err(|UnknownState(status)| LoadError::TransactionState(status))?;
        }
        Ok(())
    }

    fn finish_loading(&mut self, step: &mut Step) {
        self.turn(step, None, Coordinator::finish_loading);
    }

    /// A deleted topic's partitions stay in their transactions, and are passed over when the markers are sent.
    fn topics_deleted(&mut self, _: &[Arc<str>], _: &mut Step) {}

    fn next_deadline(&self) -> Instant {
        self.rules.next_deadline()
    }

    fn tick(&mut self, step: &mut Step) {
        self.turn(step, None, Coordinator::tick);
    }
}

impl Journal for Writes {
    fn write(&mut self, record: TransactionRecord, version: i16, spare_bytes: usize) -> Result<(), TooLarge> {
        self.push_with_room(record.encode(version), spare_bytes).then_some(()).ok_or(TooLarge)
    }
}
