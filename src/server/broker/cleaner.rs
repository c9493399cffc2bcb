//! The cleaner's threads, and the order in which they take the compacted partitions.
//!
//! A crew runs with one set of settings. When they change, its rounds give up at their next batch and a new crew
//! starts, so a cleaner that was changed is one that was started that way.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{join, join_all};
use klamm_config::{CleanerConfig, NodeConfig};
use klamm_hooks::{mutant, probe};
use klamm_log::{Pace, Plan};
use klamm_protocol::messages::DescribeQuorumResponsePartitionData;
use klamm_replication::PartitionId;
use klamm_runtime::select;
use klamm_runtime::sync::{Latch, Mutex};
use klamm_runtime::task::Pool;
use klamm_runtime::time;
use tracing::{error, info, warn};

use super::partition::Attendance;
use super::view::name_of;
use super::{Broker, Partition};

/// A backoff of zero would keep a thread busy.
const SHORTEST_BACKOFF: Duration = Duration::from_millis(1);

/// Runs until `stop` is set, and leaves no round or swap running.
pub(super) async fn compact_logs(broker: &Broker, stop: &Latch) {
    while !stop.is_set() {
        let (config, dismissed) = (broker.settings.current().cleaner.clone(), Latch::new());
        let dismiss = async {
            let configs = broker.settings.configs();
            select! {
                () = stop.wait() => {}
                _ = configs.wait_for(|next: &NodeConfig| next.cleaner != config) => probe!("cleaner.reconfigured"),
            }
            dismissed.set();
        };
        join(dismiss, Crew::run(broker, &config, &dismissed)).await;
    }
}

struct Crew<'a> {
    broker: &'a Broker,
    config: &'a CleanerConfig,
    pool: Pool,
    pace: Arc<Pace>,
    dismissed: &'a Latch,
    agenda: Mutex<Agenda>,
}

#[derive(Default)]
struct Agenda {
    /// The most urgent last. Each hosted partition is there at most once.
    waiting: Vec<Arc<Partition>>,
    /// Those that are waiting or being cleaned.
    claimed: BTreeSet<PartitionId>,
}

impl<'a> Crew<'a> {
    async fn run(broker: &'a Broker, config: &'a CleanerConfig, dismissed: &'a Latch) {
        if config.threads == 0 {
            return warn!(
                "the log cleaner is turned off, so compacted topics keep growing, the internal ones too"
            );
        }
        let pool = match Pool::start("cleaner", config.threads) {
            Ok(pool) => pool,
            Err(error) => {
                return error!("nothing is compacted, as log.cleaner.threads cannot be started: {error}");
            }
        };
        let pace = Arc::new(Pace::new(config.max_bytes_per_second, dismissed.clone()));
        let crew = Self { broker, config, pool, pace, dismissed, agenda: Mutex::default() };
        join_all((0..config.threads).map(|_| crew.work())).await;
    }

    async fn work(&self) {
        // A round that got nowhere is not repeated at once, but holds up no other partition.
        let mut may_survey = true;
        while !self.dismissed.is_set() {
            if may_survey && self.agenda.lock().waiting.is_empty() {
                self.survey().await;
            }
            let next = self.agenda.lock().waiting.pop();
            if let Some(partition) = next {
                may_survey &= self.clean(&partition).await;
                self.agenda.lock().claimed.remove(&partition.id());
                continue;
            }
            select! {
                () = self.dismissed.wait() => {}
                () = time::sleep(self.config.backoff.max(SHORTEST_BACKOFF)) => may_survey = true,
            }
        }
    }

    async fn survey(&self) {
        let (mut due, staleness) = (Vec::new(), self.staleness());
        for partition in self.broker.view().hosted.values() {
            let urgency = partition.cleaning_urgency(staleness).await;
            due.extend(urgency.map(|urgency| (urgency, Arc::clone(partition))));
        }
        due.sort_by(|(one, _), (other, _)| {
            one.is_overdue.cmp(&other.is_overdue).then(one.dirty_ratio.total_cmp(&other.dirty_ratio))
        });
        let Agenda { waiting, claimed } = &mut *self.agenda.lock();
        waiting.extend(due.into_iter().map(|(_, partition)| partition).filter(|it| claimed.insert(it.id())));
    }

    /// Runs one round, and says whether it has cleaned new records and done all that it was called for.
    async fn clean(&self, partition: &Arc<Partition>) -> bool {
        if let Some(swap) = partition.unfinished_swap().await {
            probe!("cleaner.swap_resumed");
            // Its first failure was reported.
            if self.pool.drive(async move { swap.finish().await }).await.is_err() {
                return false;
            }
            partition.forget_swap().await;
        }
        let Some((mut plan, grounds)) = partition.plan_cleaning().await else { return false };
        let proven = match grounds {
            Some(Attendance::Complete { .. }) if !self.confirm_metadata().await => None,
            grounds => grounds,
        };
        if proven.is_some() {
            plan.allow_purging();
        }
        let (generation, advances) = (plan.generation(), plan.has_dirty_records());
        match self.run_round(partition, plan, proven).await {
            Ok(is_complete) => is_complete && proven == grounds && advances,
            Err(error) => {
                partition.fail_cleaning(generation, error).await;
                false
            }
        }
    }

    async fn run_round(
        &self,
        partition: &Partition,
        plan: Plan,
        grounds: Option<Attendance>,
    ) -> klamm_log::Result<bool> {
        let (began, config, pace) = (time::instant(), self.config.clone(), Arc::clone(&self.pace));
        let mut round = self.pool.drive(async move { plan.map_keys(&config, pace).await }).await?;
        loop {
            let cleaned;
            (cleaned, round) = self.pool.drive(async move { (round.clean_next().await, round) }).await;
            let Some(cleaned) = cleaned? else { break };
            match partition.install(cleaned, grounds).await {
                Ok(swap) => self.pool.drive(async move { swap.finish().await }).await?,
                Err(refused) => return self.pool.drive(refused.discard()).await.map(|()| false),
            }
            partition.forget_swap().await;
        }
        partition.finish_cleaning(&round).await;

        let (name, (before, after)) = (name_of(&self.broker.view().image, partition.id()), round.sizes);
        let (until, elapsed_ms) = (round.clean_until(), (time::instant() - began).as_millis());
        info!("{name}: compacted up to offset {until}, from {before} to {after} bytes, in {elapsed_ms} ms");
        if let keyless @ 1.. = round.keyless_records() {
            warn!("{name}: compaction has removed {keyless} records that had no key");
        }
        Ok(true)
    }

    /// How long ago a controller whose answer is taken may have been deposed. A majority has fetched from it within
    /// the quorum's timeout, and those fetches may have been under way for as long again.
    fn staleness(&self) -> Duration {
        if mutant!("stale-isr-trusted") {
            return Duration::ZERO;
        }
        2 * self.broker.settings.current().quorum.fetch_timeout
    }

    /// Waits until all the metadata that is committed now has been applied. Without that, a broker that is cut off
    /// from the controller would go on taking an ISR for complete while its leader commits without a replica.
    async fn confirm_metadata(&self) -> bool {
        if mutant!("stale-isr-trusted") {
            return true;
        }
        let deadline = time::instant() + self.broker.settings.current().quorum.request_timeout;
        let catch_up = async {
            let quorum = self.broker.channel.describe_quorum(deadline).await?;
            let fetch_timeout = self.broker.settings.current().quorum.fetch_timeout;
            let end = quorum.high_watermark.known().filter(|_| has_majority(&quorum, fetch_timeout))?;
            let applied = self.broker.views.wait_for(|view| view.image.offset() + 1 >= end);
            time::timeout_at(deadline, applied).await.ok()
        };
        let is_current = select! {
            () = self.dismissed.wait() => false,
            view = catch_up => view.is_some(),
        };
        if !is_current {
            probe!("cleaner.metadata_unconfirmed");
        }
        is_current
    }
}

/// Whether most voters have fetched from the leader `within` that time. It gives the present as its own last fetch.
fn has_majority(quorum: &DescribeQuorumResponsePartitionData, within: Duration) -> bool {
    let voters = &quorum.current_voters;
    let now_ms = voters.iter().chain(&quorum.observers).map(|it| it.last_fetch_timestamp).max().unwrap_or(0);
    let ages_ms = voters.iter().map(|voter| now_ms.abs_diff(voter.last_fetch_timestamp));
    2 * ages_ms.filter(|&age| Duration::from_millis(age) <= within).count() > voters.len()
}

#[cfg(test)]
mod tests {
    use klamm_protocol::messages::DescribeQuorumReplicaState;

    use super::*;

    #[test]
    fn a_controller_is_believed_only_while_most_voters_fetch_from_it() {
        let is_believed = |fetched_ms: &[i64]| {
            let voter = |&last_fetch_timestamp: &i64| DescribeQuorumReplicaState {
                last_fetch_timestamp,
                ..Default::default()
            };
            let current_voters = fetched_ms.iter().map(voter).collect();
            let quorum = DescribeQuorumResponsePartitionData { current_voters, ..Default::default() };
            has_majority(&quorum, Duration::from_secs(2))
        };
        assert!(is_believed(&[9_000]));
        assert!(is_believed(&[9_000, 7_000, -1]));
        assert!(!is_believed(&[9_000, 6_999, -1]));
        assert!(!is_believed(&[9_000, 9_000, 0, 0]));
    }
}
