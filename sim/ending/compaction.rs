//! L7 for compaction: with every replica back and no more writes, each cleaner catches up.

use crate::audit::Duty;
use crate::cluster::Node;
use crate::ghost::Verdict;
use crate::simulation::Simulation;

/// Longer than this, the ending does not wait for a cleaner's backoff or for a horizon.
const LONGEST_WAIT_MS: i64 = 5_000;

impl Simulation {
    /// With a small map a cleaner needs many rounds, so the time starts again whenever it has come further.
    pub(super) async fn await_compaction(&self, node: &Node) -> Verdict {
        loop {
            let before = self.audit(node).cleaned_in_all();
            match self.eventually(|| self.audit(node).compaction_finished(|topic| self.duty(topic))).await {
                Err(_) if self.audit(node).cleaned_in_all() > before => {}
                verdict => return verdict,
            }
        }
    }

    /// `None` unless the topic is compacted now, by a cleaner that is awake often enough.
    fn duty(&self, topic: &str) -> Option<Duty> {
        let oversight = self.oversight.borrow();
        let (image, cluster) = (oversight.image(), &self.plan.cluster);
        let get = |own: &str, shared: &str, default: f64| {
            let own = image.topic_config(topic).get(own).or(image.broker_config(None).get(shared));
            own.and_then(|value| value.parse().ok()).unwrap_or_else(|| cluster.get(shared, default))
        };
        let is_compacted =
            image.topic_config(topic).get("cleanup.policy").is_some_and(|it| it.contains("compact"));
        let is_awake = get("", "log.cleaner.backoff.ms", 15_000.0) as i64 <= LONGEST_WAIT_MS;
        (is_compacted && is_awake && get("", "log.cleaner.threads", 1.0) > 0.0).then(|| Duty {
            min_dirty_ratio: get("min.cleanable.dirty.ratio", "log.cleaner.min.cleanable.ratio", 0.5),
            min_lag_ms: get("min.compaction.lag.ms", "log.cleaner.min.compaction.lag.ms", 0.0) as i64,
            purges: get("delete.retention.ms", "log.cleaner.delete.retention.ms", f64::MAX) as i64
                <= LONGEST_WAIT_MS,
        })
    }
}
