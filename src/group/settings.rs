//! The broker settings that the rules depend on.

use std::time::Duration;

use crate::Assignor;

/// Each field is the setting named beside it. `Default` gives Kafka's defaults.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settings {
    /// `group.min.session.timeout.ms`
    pub min_session_timeout: Duration,
    /// `group.max.session.timeout.ms`
    pub max_session_timeout: Duration,
    /// `group.initial.rebalance.delay.ms`
    pub initial_rebalance_delay: Duration,
    /// `group.max.size`
    pub max_group_size: usize,
    /// `klamm.max.groups.per.partition`
    pub max_groups: usize,
    /// `offset.metadata.max.bytes`, which Kafka counts in UTF-16 units despite its name.
    pub max_offset_metadata: usize,
    /// `offsets.retention.minutes`
    pub offsets_retention: Duration,
    /// `offsets.retention.check.interval.ms`
    pub retention_check_interval: Duration,
    /// `group.consumer.max.size`
    pub max_consumer_group_size: usize,
    /// `group.consumer.assignors`
    pub assignors: Vec<Assignor>,
    /// `group.consumer.migration.policy`
    pub allows_upgrade: bool,
    /// `group.consumer.migration.policy`
    pub allows_downgrade: bool,
}

/// What each group of the consumer protocol can have set for itself, and changed while it runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timing {
    /// `consumer.session.timeout.ms`
    pub session_timeout: Duration,
    /// `consumer.heartbeat.interval.ms`
    pub heartbeat_interval: Duration,
    /// `consumer.assignment.interval.ms`
    pub assignment_interval: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            min_session_timeout: Duration::from_secs(6),
            max_session_timeout: Duration::from_mins(30),
            initial_rebalance_delay: Duration::from_secs(3),
            max_group_size: i32::MAX as usize,
            max_groups: usize::MAX,
            max_offset_metadata: 4096,
            offsets_retention: Duration::from_hours(7 * 24),
            retention_check_interval: Duration::from_mins(10),
            max_consumer_group_size: i32::MAX as usize,
            assignors: vec![Assignor::Uniform, Assignor::Range],
            allows_upgrade: true,
            allows_downgrade: true,
        }
    }
}
