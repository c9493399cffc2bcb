//! Every topic setting of Kafka 4.3.1, sorted by name. The parent module explains the rows.

use super::{NO_TIERS, settings};

const MINUTE: i64 = 60_000;
const HOUR: i64 = 60 * MINUTE;
/// A header and one empty record. A smaller segment could hold nothing.
const SMALLEST_BATCH: i64 = 68;

settings! {
    CLEANUP_POLICY "cleanup.policy": List,
        one_of(&["compact", "delete"]), inherits(&[("log.cleanup.policy", 1)]);
    COMPRESSION_GZIP_LEVEL "compression.gzip.level": Int,
        gzip_level(), inherits(&[("compression.gzip.level", 1)]);
    "compression.lz4.level": Int,
        between(1, 17), inherits(&[("compression.lz4.level", 1)]);
    COMPRESSION_TYPE "compression.type": Text,
        one_of(&["uncompressed", "zstd", "lz4", "snappy", "gzip", "producer"]),
        inherits(&[("compression.type", 1)]);
    COMPRESSION_ZSTD_LEVEL "compression.zstd.level": Int,
        between(-131_072, 22), inherits(&[("compression.zstd.level", 1)]);
    DELETE_RETENTION_MS "delete.retention.ms": Long, at_least(0), inherits(&[("log.cleaner.delete.retention.ms", 1)]);
    FILE_DELETE_DELAY_MS "file.delete.delay.ms": Long,
        at_least(0), inherits(&[("log.segment.delete.delay.ms", 1)]);
    FLUSH_MESSAGES "flush.messages": Long, at_least(1), inherits(&[("log.flush.interval.messages", 1)]);
    FLUSH_MS "flush.ms": Long,
        at_least(0), inherits(&[("log.flush.interval.ms", 1), ("log.flush.scheduler.interval.ms", 1)]);
    FOLLOWER_REPLICATION_THROTTLED_REPLICAS "follower.replication.throttled.replicas": List = "", replica_pairs();
    INDEX_INTERVAL_BYTES "index.interval.bytes": Int,
        at_least(0), inherits(&[("log.index.interval.bytes", 1)]);
    INTERNAL_SEGMENT_BYTES "internal.segment.bytes": Int, at_least(SMALLEST_BATCH), internal();
    LEADER_REPLICATION_THROTTLED_REPLICAS "leader.replication.throttled.replicas": List = "", replica_pairs();
    "local.retention.bytes": Long, at_least(-2), inherits(&[("log.local.retention.bytes", 1)]);
    "local.retention.ms": Long, at_least(-2), inherits(&[("log.local.retention.ms", 1)]);
    MAX_COMPACTION_LAG_MS "max.compaction.lag.ms": Long, at_least(1), inherits(&[("log.cleaner.max.compaction.lag.ms", 1)]);
    MAX_MESSAGE_BYTES "max.message.bytes": Int, at_least(0), inherits(&[("message.max.bytes", 1)]);
    MESSAGE_TIMESTAMP_AFTER_MAX_MS "message.timestamp.after.max.ms": Long,
        at_least(0), inherits(&[("log.message.timestamp.after.max.ms", 1)]);
    MESSAGE_TIMESTAMP_BEFORE_MAX_MS "message.timestamp.before.max.ms": Long,
        at_least(0), inherits(&[("log.message.timestamp.before.max.ms", 1)]);
    MESSAGE_TIMESTAMP_TYPE "message.timestamp.type": Text,
        one_of(&["CreateTime", "LogAppendTime"]), inherits(&[("log.message.timestamp.type", 1)]);
    MIN_CLEANABLE_DIRTY_RATIO "min.cleanable.dirty.ratio": Double, fraction(1.0), inherits(&[("log.cleaner.min.cleanable.ratio", 1)]);
    MIN_COMPACTION_LAG_MS "min.compaction.lag.ms": Long, at_least(0), inherits(&[("log.cleaner.min.compaction.lag.ms", 1)]);
    MIN_INSYNC_REPLICAS "min.insync.replicas": Int, at_least(1), inherits(&[("min.insync.replicas", 1)]);
    "preallocate": Bool, inherits(&[("log.preallocate", 1)]);
    "remote.log.copy.disable": Bool = "false";
    "remote.log.delete.on.disable": Bool = "false";
    "remote.storage.enable": Bool = "false", refused(NO_TIERS);
    RETENTION_BYTES "retention.bytes": Long, inherits(&[("log.retention.bytes", 1)]);
    RETENTION_MS "retention.ms": Long,
        at_least(-1),
        inherits(&[
            ("log.retention.ms", 1), ("log.retention.minutes", MINUTE), ("log.retention.hours", HOUR)
        ]);
    SEGMENT_BYTES "segment.bytes": Int, at_least(1_048_576), inherits(&[("log.segment.bytes", 1)]);
    SEGMENT_INDEX_BYTES "segment.index.bytes": Int, at_least(4), inherits(&[("log.index.size.max.bytes", 1)]);
    SEGMENT_JITTER_MS "segment.jitter.ms": Long,
        at_least(0), inherits(&[("log.roll.jitter.ms", 1), ("log.roll.jitter.hours", HOUR)]);
    SEGMENT_MS "segment.ms": Long, at_least(1), inherits(&[("log.roll.ms", 1), ("log.roll.hours", HOUR)]);
    UNCLEAN_LEADER_ELECTION_ENABLE "unclean.leader.election.enable": Bool, inherits(&[("unclean.leader.election.enable", 1)]);
}
