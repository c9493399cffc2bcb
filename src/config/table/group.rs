//! Every group setting of Kafka 4.3.1, sorted by name. The parent module explains the rows.

use super::settings;

settings! {
    CONSUMER_ASSIGNMENT_INTERVAL_MS "consumer.assignment.interval.ms": Int,
        at_least(0), inherits(&[("group.consumer.assignment.interval.ms", 1)]);
    CONSUMER_HEARTBEAT_INTERVAL_MS "consumer.heartbeat.interval.ms": Int,
        at_least(1), inherits(&[("group.consumer.heartbeat.interval.ms", 1)]);
    CONSUMER_SESSION_TIMEOUT_MS "consumer.session.timeout.ms": Int,
        at_least(1), inherits(&[("group.consumer.session.timeout.ms", 1)]);
    "share.assignment.interval.ms": Int, at_least(0), inherits(&[("group.share.assignment.interval.ms", 1)]);
    "share.auto.offset.reset": Text = "latest", offset_reset();
    "share.delivery.count.limit": Int, at_least(2), inherits(&[("group.share.delivery.count.limit", 1)]);
    "share.heartbeat.interval.ms": Int, at_least(1), inherits(&[("group.share.heartbeat.interval.ms", 1)]);
    "share.isolation.level": Text = "read_uncommitted", one_of(&["read_committed", "read_uncommitted"]);
    "share.partition.max.record.locks": Int,
        at_least(100), inherits(&[("group.share.partition.max.record.locks", 1)]);
    "share.record.lock.duration.ms": Int,
        at_least(1000), inherits(&[("group.share.record.lock.duration.ms", 1)]);
    "share.renew.acknowledge.enable": Bool = "true";
    "share.session.timeout.ms": Int, at_least(1), inherits(&[("group.share.session.timeout.ms", 1)]);
    "streams.assignment.interval.ms": Int,
        at_least(0), inherits(&[("group.streams.assignment.interval.ms", 1)]);
    "streams.heartbeat.interval.ms": Int, at_least(1), inherits(&[("group.streams.heartbeat.interval.ms", 1)]);
    "streams.initial.rebalance.delay.ms": Int,
        at_least(0), inherits(&[("group.streams.initial.rebalance.delay.ms", 1)]);
    "streams.num.standby.replicas": Int, at_least(0), inherits(&[("group.streams.num.standby.replicas", 1)]);
    "streams.session.timeout.ms": Int, at_least(1), inherits(&[("group.streams.session.timeout.ms", 1)]);
}
