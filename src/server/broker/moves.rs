//! Moves of replicas between this broker's directories (KIP-113): who asks for them, and what runs them.
//!
//! A replica has at most one move that is not cancelled. A move that fails is given up, and leaves the replica where
//! it was.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use klamm_hooks::{buggify, probe};
use klamm_log::{LogDir, Transfer};
use klamm_protocol::{DirectoryId, ErrorCode, Offset, TopicPartition};
use klamm_replication::PartitionId;
use klamm_runtime::sync::{Latch, Mutex, Notify, Semaphore, Watch};
use klamm_runtime::{select, time};
use tracing::{error, info, warn};

use super::{Broker, Partition};

/// Writes wait while the last pass copies at most this much, and no more than a second's worth of the throttle.
const LAST_PASS_BYTES: u64 = 4 << 20;
/// Directories that have been asked for, for replicas that are not here yet. Beyond this, they are not remembered.
const MAX_WISHES: usize = 10_000;

#[derive(Default)]
pub(crate) struct Moves {
    current: Mutex<BTreeMap<PartitionId, Arc<Move>>>,
    /// Those that have yet to make their folders.
    new: Mutex<Vec<Arc<Move>>>,
    added: Notify,
    wishes: Mutex<BTreeMap<TopicPartition, DirectoryId>>,
}

pub(crate) struct Move {
    pub name: TopicPartition,
    pub target: LogDir,
    partition: Arc<Partition>,
    cancelled: Latch,
    /// Whether its folder could be made, once that is known.
    has_begun: Watch<Option<bool>>,
    /// The bytes that have been copied, and the offset that they reach.
    progress: Mutex<(u64, Offset)>,
}

impl Move {
    pub fn progress(&self) -> (u64, Offset) {
        *self.progress.lock()
    }
}

impl Moves {
    /// Ends once a restart would go on with the move. A move to where the replica is cancels any other.
    pub async fn request(
        &self,
        name: TopicPartition,
        partition: &Arc<Partition>,
        target: LogDir,
    ) -> Result<(), ErrorCode> {
        let running = self.of(partition.id()).filter(|it| it.target.id() == target.id());
        let wanted = match running {
            Some(running) => running,
            None => {
                // First, so that the other has either finished by the time that we look, or never will.
                self.cancel(partition.id());
                if partition.usage().await.directory == target.id() {
                    return Ok(());
                }
                self.add(name, partition, target)
            }
        };
        let has_begun = *wanted.has_begun.wait_for(Option::is_some).await == Some(true);
        has_begun.then_some(()).ok_or(ErrorCode::KAFKA_STORAGE_ERROR)
    }

    pub(super) fn add(&self, name: TopicPartition, partition: &Arc<Partition>, target: LogDir) -> Arc<Move> {
        let (cancelled, has_begun, progress) = Default::default();
        let new =
            Arc::new(Move { name, target, partition: Arc::clone(partition), cancelled, has_begun, progress });
        self.current.lock().insert(partition.id(), Arc::clone(&new)).inspect(|other| other.cancelled.set());
        self.new.lock().push(Arc::clone(&new));
        self.added.notify_one();
        new
    }

    pub fn of(&self, id: PartitionId) -> Option<Arc<Move>> {
        self.current.lock().get(&id).cloned()
    }

    pub fn count(&self) -> usize {
        self.current.lock().len()
    }

    pub(super) fn cancel(&self, id: PartitionId) {
        self.current.lock().remove(&id).inspect(|cancelled| cancelled.cancelled.set());
    }

    /// Has a replica made in this directory, should the broker get it.
    pub fn wish(&self, name: TopicPartition, directory: DirectoryId) {
        let mut wishes = self.wishes.lock();
        if wishes.len() < MAX_WISHES || wishes.contains_key(&name) {
            wishes.insert(name, directory);
        }
    }

    pub(super) fn take_wish(&self, name: &TopicPartition) -> Option<DirectoryId> {
        self.wishes.lock().remove(name)
    }
}

/// Runs until `stop` is set. The moves that are under way then keep their folders, for the next start.
pub(super) async fn move_replicas(broker: &Broker, stop: &Latch) {
    let (moves, turns) = (&broker.moves, Semaphore::new(broker.settings.file().storage.concurrent_moves));
    let mut running = FuturesUnordered::new();
    while !stop.is_set() {
        let new = std::mem::take(&mut *moves.new.lock());
        running.extend(new.into_iter().map(|one| Mover { broker, stop, turns: &turns, one }.run()));
        select! {
            () = stop.wait() => {}
            () = moves.added.notified() => {}
            Some(()) = running.next() => {}
        }
    }
    running.collect::<()>().await;
}

struct Mover<'a> {
    broker: &'a Broker,
    stop: &'a Latch,
    turns: &'a Semaphore,
    one: Arc<Move>,
}

impl Mover<'_> {
    async fn run(self) {
        let Move { name, target, partition, has_begun, .. } = &*self.one;
        let transfer = self.broker.pool.drive(Transfer::begin(name.clone(), target.clone())).await;
        has_begun.set(Some(transfer.is_ok()));
        let path = target.path().display();
        info!("moving {name} to {path}");
        let outcome = async { self.carry_out(transfer?).await }.await;
        // A replica that is deleted fails its move too.
        match if outcome.is_err() && partition.is_deleted().await { Ok(false) } else { outcome } {
            Ok(true) => {
                probe!("broker.replica_changed_directory");
                info!("{name} is now in {path}");
            }
            Ok(false) => info!("the move of {name} to {path} has been called off"),
            Err(error @ klamm_log::Error::Full(_)) => {
                warn!("the move of {name} to {path} is given up: {error}")
            }
            Err(error) => error!("the move of {name} to {path} is given up: {error}"),
        }
        let mut current = self.broker.moves.current.lock();
        if current.get(&partition.id()).is_some_and(|it| Arc::ptr_eq(it, &self.one)) {
            current.remove(&partition.id());
        }
        self.broker.placements.doubt(partition.id());
    }

    /// Says whether the replica has moved.
    async fn carry_out(&self, transfer: Transfer) -> klamm_log::Result<bool> {
        let _turn = select! {
            () = self.interrupted() => None,
            turn = self.turns.acquire() => turn.ok(),
        };
        let (mut transfer, copied) = self.copy(transfer).await;
        if copied.is_ok() && !self.is_interrupted() {
            self.one.partition.sync_all().await;
            if buggify!("broker.slow_before_switch") {
                _ = time::timeout(Duration::from_secs(2), self.interrupted()).await;
            }
            match self.one.partition.switch_to(transfer, &self.one.cancelled, &self.broker.storage).await {
                Ok(switched) => return switched.map(|()| true),
                Err(unused) => transfer = *unused,
            }
        }
        if self.one.cancelled.is_set() || !self.stop.is_set() {
            self.broker.pool.drive(transfer.discard()).await?;
        }
        if self.one.cancelled.is_set() { Ok(false) } else { copied.map(|()| false) }
    }

    /// Makes passes until little is left, or it is interrupted.
    async fn copy(&self, mut transfer: Transfer) -> (Transfer, klamm_log::Result<()>) {
        let (pool, throttle) = (&self.broker.pool, &self.broker.throttles.between_dirs);
        let (mut is_between_passes, mut has_made_one) = (true, false);
        while !self.is_interrupted() {
            if let Some(pause) = throttle.pause() {
                time::sleep(pause).await;
            } else if is_between_passes {
                let holdings = self.one.partition.holdings().await;
                let missing;
                let plan = async move { (async { transfer.plan(holdings?).await }.await, transfer) };
                (missing, transfer) = pool.drive(plan).await;
                let little = throttle.rate().unwrap_or(u64::MAX).min(LAST_PASS_BYTES);
                match missing {
                    Ok(bytes) if bytes > little || !has_made_one => is_between_passes = false,
                    done => return (transfer, done.map(drop)),
                }
            } else {
                let most = throttle.portion().unwrap_or(usize::MAX);
                let copied;
                (copied, transfer) =
                    pool.drive(async move { (transfer.copy_some(most).await, transfer) }).await;
                match copied {
                    Ok(Some(bytes)) => throttle.spend(bytes),
                    Ok(None) => (is_between_passes, has_made_one) = (true, true),
                    Err(error) => return (transfer, Err(error)),
                }
                *self.one.progress.lock() = transfer.progress();
            }
        }
        (transfer, Ok(()))
    }

    fn is_interrupted(&self) -> bool {
        self.stop.is_set() || self.one.cancelled.is_set()
    }

    async fn interrupted(&self) {
        select! {
            () = self.stop.wait() => {}
            () = self.one.cancelled.wait() => {}
        }
    }
}
