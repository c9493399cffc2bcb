//! The broker's settings for groups of the consumer protocol (KIP-848), but for those that a group can override.

use crate::error::quote;
use crate::layers::Layers;
use crate::table::broker::*;

/// Each of Kafka's assignors, by its name and by its class.
const ASSIGNORS: [(&str, &str); 2] = [
    ("uniform", "org.apache.kafka.coordinator.group.assignor.UniformAssignor"),
    ("range", "org.apache.kafka.coordinator.group.assignor.RangeAssignor"),
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConsumerGroupConfig {
    /// The cluster's `group.version` must allow the protocol too.
    pub is_enabled: bool,
    pub max_size: usize,
    /// By name, the default first. Never empty.
    pub assignors: Vec<&'static str>,
    pub allows_upgrade: bool,
    pub allows_downgrade: bool,
}

impl ConsumerGroupConfig {
    pub(crate) fn read(layers: &Layers) -> Self {
        let policy = layers.get(GROUP_CONSUMER_MIGRATION_POLICY).to_ascii_lowercase();
        let mut assignors: Vec<_> =
            layers.get(GROUP_CONSUMER_ASSIGNORS).iter().filter_map(|one| built_in(one)).collect();
        if assignors.is_empty() {
            assignors.extend(ASSIGNORS.map(|(name, _)| name));
        }
        Self {
            is_enabled: layers
                .get(GROUP_COORDINATOR_REBALANCE_PROTOCOLS)
                .iter()
                .any(|name| name == "consumer"),
            max_size: layers.get(GROUP_CONSUMER_MAX_SIZE).unsigned_abs() as usize,
            assignors,
            allows_upgrade: matches!(&*policy, "upgrade" | "bidirectional"),
            allows_downgrade: matches!(&*policy, "downgrade" | "bidirectional"),
        }
    }

    /// Names the assignors that are listed, and that Klamm does not have.
    pub(crate) fn warning(&self, layers: &Layers) -> Option<String> {
        let listed = layers.get(GROUP_CONSUMER_ASSIGNORS);
        let missing: Vec<_> =
            listed.iter().filter(|one| built_in(one).is_none()).map(|one| quote(one)).collect();
        let (missing, offered) = (missing.join(", "), self.assignors.join(" and "));
        let reason =
            format!("Klamm cannot load Java classes, so it leaves out {missing} and offers {offered}");
        (!missing.is_empty()).then(|| layers.problem(GROUP_CONSUMER_ASSIGNORS.name, reason))
    }
}

fn built_in(listed: &str) -> Option<&'static str> {
    ASSIGNORS.into_iter().find(|(name, class)| [*name, *class].contains(&listed)).map(|(name, _)| name)
}
