//! The periodic work on logs. One loop serves all partitions, so an idle one costs no task and no timer.

use std::time::Duration;

use futures_util::future::{join_all, join3};
use klamm_runtime::select;
use klamm_runtime::sync::Latch;
use klamm_runtime::time::{self, Instant};

use super::Broker;
use super::cleaner::compact_logs;
use super::moves::move_replicas;

/// How often deleted files are looked for, and unused descriptors closed.
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);
/// An interval of zero would keep a thread busy.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(1);

#[derive(Clone, Copy)]
enum Chore {
    Retention,
    ProducerExpiry,
    Checkpoint,
    Sweep,
}

/// Runs until `stop` is set, and never leaves a log in the middle of a chore.
pub(crate) async fn keep_house(broker: &Broker, stop: &Latch) {
    join3(do_chores(broker, stop), compact_logs(broker, stop), move_replicas(broker, stop)).await;
}

async fn do_chores(broker: &Broker, stop: &Latch) {
    let settings = broker.view().config.storage.clone();
    // One pass writes whichever of the three files has changed, so the shortest interval serves all.
    let checkpoints = (settings.recovery_point_checkpoint_interval)
        .min(settings.log_start_checkpoint_interval)
        .min(settings.high_watermark_checkpoint_interval);
    let (start, expiry) = (time::instant(), settings.producer_id_expiration_check_interval);
    let mut schedule: [(Instant, Duration, Chore); 4] = [
        (start + settings.initial_task_delay, settings.retention_check_interval, Chore::Retention),
        (start + expiry, expiry, Chore::ProducerExpiry),
        (start + checkpoints, checkpoints, Chore::Checkpoint),
        (start + SWEEP_INTERVAL, SWEEP_INTERVAL, Chore::Sweep),
    ];
    while let Some((due, interval, chore)) = schedule.iter_mut().min_by_key(|(due, ..)| *due) {
        select! {
            () = stop.wait() => return,
            () = time::sleep_until(*due) => run(*chore, broker, stop).await,
        }
        *due = time::instant() + (*interval).max(SHORTEST_INTERVAL);
    }
}

async fn run(chore: Chore, broker: &Broker, stop: &Latch) {
    let view = broker.view();
    match chore {
        Chore::Retention => apply_retention(broker, stop).await,
        Chore::ProducerExpiry => {
            for partition in view.hosted.values() {
                partition.expire_producers(view.config.storage.producer_id_expiration).await;
            }
        }
        // A failure is logged, and the next pass tries again.
        Chore::Checkpoint => drop(broker.checkpoint().await),
        Chore::Sweep => {
            // So that a shorter retention brings writes back at once.
            if broker.storage.log_dirs().any(|dir| dir.is_full() && dir.failure().is_none()) {
                apply_retention(broker, stop).await;
            }
            broker.storage.sweep(time::instant()).await;
        }
    }
}

async fn apply_retention(broker: &Broker, stop: &Latch) {
    let hosted = Vec::from_iter(broker.view().hosted.values().cloned());
    let shares = hosted.chunks(hosted.len().div_ceil(broker.background.size()).max(1)).map(|share| {
        let (share, stop) = (share.to_vec(), stop.clone());
        broker.background.drive(async move {
            for partition in share {
                if !stop.is_set() {
                    partition.apply_retention().await;
                }
            }
        })
    });
    join_all(Vec::from_iter(shares)).await;
}
