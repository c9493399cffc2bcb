//! Every metric, declared once. The table in `docs/metrics.md` is made from it.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Gauge,
    /// Its samples end in `_total`.
    Counter,
    Histogram,
}

#[derive(Debug)]
pub(super) struct Metric {
    pub name: &'static str,
    pub kind: Kind,
    pub labels: &'static [&'static str],
    pub help: &'static str,
    /// The nearest of Kafka's, by the name of its MBean or attribute.
    #[cfg_attr(not(test), expect(dead_code, reason = "only the manual shows it"))]
    pub jmx: &'static str,
}

macro_rules! metrics {
    ($($id:ident: $kind:ident $name:literal $([$($label:ident),*])?, $jmx:literal, $help:literal;)*) => {
        $(pub(super) static $id: Metric = Metric {
            name: $name,
            kind: Kind::$kind,
            labels: &[$($(stringify!($label)),*)?],
            help: $help,
            jmx: $jmx,
        };)*

        pub(super) static ALL: &[&Metric] = &[$(&$id),*];
    };
}

metrics! {
    NODE_INFO: Gauge "klamm_node_info" [node, cluster, version], "version", "Always 1";
    NODE_STAGE: Gauge "klamm_node_stage" [stage], "BrokerState",
        "1 for the one that holds, of starting, recovering, running and stopping";
    READY: Gauge "klamm_ready", "", "1 if /ready says so";
    LOGS_TO_RECOVER: Gauge "klamm_logs_to_recover", "remainingLogsToRecover", "Logs that the start has yet to open";

    QUORUM_LEADER: Gauge "klamm_quorum_leader", "current-leader", "The id of the quorum's leader, or -1";
    QUORUM_EPOCH: Gauge "klamm_quorum_epoch", "current-epoch", "Rises with each election of a controller";
    METADATA_OFFSET: Gauge "klamm_metadata_offset", "last-applied-record-offset",
        "The last metadata record that this node acts on";
    ACTIVE_CONTROLLER: Gauge "klamm_active_controller", "ActiveControllerCount", "1 on the active controller";
    ACTIVE_BROKERS: Gauge "klamm_cluster_active_brokers", "ActiveBrokerCount", "Brokers that are not fenced";
    FENCED_BROKERS: Gauge "klamm_cluster_fenced_brokers", "FencedBrokerCount", "Brokers that are fenced";
    CLUSTER_TOPICS: Gauge "klamm_cluster_topics", "GlobalTopicCount", "Topics";
    CLUSTER_PARTITIONS: Gauge "klamm_cluster_partitions", "GlobalPartitionCount", "Partitions";
    OFFLINE_PARTITIONS: Gauge "klamm_offline_partitions", "OfflinePartitionsCount",
        "Partitions of the cluster that have no leader";
    IMBALANCED_PARTITIONS: Gauge "klamm_imbalanced_partitions", "PreferredReplicaImbalanceCount",
        "Partitions of the cluster that their first replica does not lead";
    ELECTIONS: Counter "klamm_leader_elections" [kind], "UncleanLeaderElectionsPerSec",
        "Elections by this controller: isr and elr lose nothing, last_known and unclean may";

    REPLICAS: Gauge "klamm_replicas", "PartitionCount", "Replicas that this broker should hold";
    OFFLINE_REPLICAS: Gauge "klamm_offline_replicas", "OfflineReplicaCount", "Those of them that it cannot serve";
    LEADERS: Gauge "klamm_leader_partitions", "LeaderCount", "Partitions that it leads";
    UNDER_REPLICATED: Gauge "klamm_under_replicated_partitions", "UnderReplicatedPartitions",
        "Those with fewer in the ISR than replicas, not counting what a reassignment adds";
    UNDER_MIN_ISR: Gauge "klamm_under_min_isr_partitions", "UnderMinIsrPartitionCount",
        "Those with fewer in the ISR than min.insync.replicas";
    AT_MIN_ISR: Gauge "klamm_at_min_isr_partitions", "AtMinIsrPartitionCount", "Those with exactly that many";
    REASSIGNING: Gauge "klamm_reassigning_partitions", "ReassigningPartitions", "Those that are being reassigned";
    ISR_SHRINKS: Counter "klamm_isr_shrinks", "IsrShrinksPerSec", "Replicas that have left the ISRs that it leads";
    ISR_EXPANDS: Counter "klamm_isr_expands", "IsrExpandsPerSec", "Replicas that have joined them";
    FOLLOWER_LAG: Gauge "klamm_max_follower_lag", "MaxLag",
        "The most committed offsets that one of its followers lacked at its last fetch";
    STABLE_LAG: Gauge "klamm_max_last_stable_offset_lag", "LastStableOffsetLag",
        "The most offsets that an open transaction holds back from readers";

    BYTES_IN: Counter "klamm_produced_bytes" [topic], "BytesInPerSec", "Bytes appended as leader";
    RECORDS_IN: Counter "klamm_produced_records" [topic], "MessagesInPerSec", "Records appended as leader";
    BYTES_OUT: Counter "klamm_consumed_bytes" [topic], "BytesOutPerSec", "Bytes of records sent to consumers";
    REPLICATION_IN: Counter "klamm_replication_received_bytes" [topic], "ReplicationBytesInPerSec",
        "Bytes of records fetched from leaders";
    REPLICATION_OUT: Counter "klamm_replication_sent_bytes" [topic], "ReplicationBytesOutPerSec",
        "Bytes of records sent to followers";
    TOPIC_BYTES: Gauge "klamm_topic_bytes" [topic], "Log Size", "The size of its replicas here";
    REQUESTS: Histogram "klamm_request_duration_seconds" [api], "TotalTimeMs, RequestsPerSec",
        "From reading a request to having its reply, with the waits that it asks for";
    REFUSALS: Counter "klamm_partition_errors" [api, error],
        "FailedProduceRequestsPerSec, FailedFetchRequestsPerSec, ErrorsPerSec",
        "Partitions of Produce and Fetch requests that were answered with an error";
    QUOTA_PAUSES: Counter "klamm_quota_paused_requests", "throttle-time", "Requests that have earned their client a pause";
    CONNECTIONS: Gauge "klamm_connections" [listener], "connection-count", "Open connections";
    REQUEST_MEMORY: Gauge "klamm_request_memory_bytes", "MemoryPoolUsed", "Memory that large requests hold";
    REPLY_MEMORY: Gauge "klamm_response_memory_bytes", "", "Memory of large replies that wait for their clients to read";
    WAITING_REQUESTS: Gauge "klamm_requests_waiting_for_memory", "", "Large requests that are not read for want of memory";
    EVICTIONS: Counter "klamm_stalled_connections_closed", "",
        "Connections closed because they held memory that others needed, and made no progress";

    LOGINS: Counter "klamm_authentications" [result], "successful-authentication-total, failed-authentication-total",
        "Logins by certificate or SASL, and repeated ones, with the result success or failure";
    ENDED_SESSIONS: Counter "klamm_expired_sessions", "expired-connections-killed-count",
        "Connections closed because they did not log in again in time";
    DENIALS: Counter "klamm_authorization_denials", "authorization-request-denied-rate-per-minute",
        "Resources that a client has asked for and been denied";
    ACLS: Gauge "klamm_acls", "acls-total-count", "ACLs of the cluster";
    CERTIFICATE_EXPIRY: Gauge "klamm_certificate_expiry_timestamp_seconds" [listener], "",
        "When the certificate that the listener presents ends";
    SECURITY_STALE: Gauge "klamm_listener_security_stale" [listener], "",
        "1 while a new store, JAAS file or setting of the listener cannot be used";

    GROUPS: Gauge "klamm_groups" [state], "NumGroups, group-count", "Groups that this broker coordinates";
    CONSUMER_LAG: Gauge "klamm_consumer_lag" [group, topic], "records-lag, on each consumer",
        "Offsets from the group's commits to the high watermarks, summed over partitions";
    LAG_LEFT_OUT: Gauge "klamm_consumer_lag_series_left_out", "", "Series of klamm_consumer_lag beyond its bounds";

    DIR_FAILED: Gauge "klamm_log_dir_failed" [dir], "LogDirectoryOffline, OfflineLogDirectoryCount",
        "1 if the directory has failed";
    DIR_FULL: Gauge "klamm_log_dir_full" [dir], "", "1 while it refuses writes for lack of room";
    DIR_CORDONED: Gauge "klamm_log_dir_cordoned" [dir], "LogDirectoryCordoned", "1 if it is cordoned";
    DIR_CAPACITY: Gauge "klamm_log_dir_capacity_bytes" [dir], "", "The size of its file system";
    DIR_AVAILABLE: Gauge "klamm_log_dir_available_bytes" [dir], "", "What is free there";
    DIR_MOVES: Gauge "klamm_log_dir_moves", "", "Replicas that are moving between this broker's directories";
    FLUSHES: Histogram "klamm_log_flush_duration_seconds", "LogFlushRateAndTimeMs", "Syncs of a log";
    CLEANER_ROUNDS: Counter "klamm_cleaner_rounds", "time-since-last-run-ms", "Rounds of compaction";
    UNCLEANABLE: Gauge "klamm_uncleanable_partitions", "uncleanable-partitions-count",
        "Partitions that the cleaner has set aside";
    DAMAGED: Gauge "klamm_damaged_partitions", "", "Replicas in which a recovery or a read has met a damaged batch";

    THREADS: Gauge "klamm_threads" [pool], "", "Threads, by their name without its number";
    THREAD_CPU: Counter "klamm_thread_cpu_seconds" [pool],
        "NetworkProcessorAvgIdlePercent, RequestHandlerAvgIdlePercent", "Processor time of those threads";
    PROCESS_CPU: Counter "process_cpu_seconds", "ProcessCpuTime", "Processor time of the process";
    PROCESS_MEMORY: Gauge "process_resident_memory_bytes", "HeapMemoryUsage", "Resident memory";
    OPEN_FILES: Gauge "process_open_fds", "OpenFileDescriptorCount", "Open files and sockets";
    MAX_OPEN_FILES: Gauge "process_max_fds", "MaxFileDescriptorCount", "The limit on them";
}

#[cfg(test)]
#[allow(clippy::disallowed_methods)]
mod tests {
    use super::*;

    const DOCS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs");
    const TABLE_HEAD: &str = "| Metric | Labels | Says | In Kafka |\n|---|---|---|---|\n";

    fn sample_name(metric: &Metric) -> String {
        format!("{}{}", metric.name, if metric.kind == Kind::Counter { "_total" } else { "" })
    }

    #[test]
    fn the_manual_lists_every_metric() {
        let path = format!("{DOCS}/metrics.md");
        let page = std::fs::read_to_string(&path).unwrap();
        let rows = ALL.iter().map(|it| {
            format!("| `{}` | {} | {} | {} |\n", sample_name(it), it.labels.join(", "), it.help, it.jmx)
        });
        let current =
            format!("{}{TABLE_HEAD}{}", page.split(TABLE_HEAD).next().unwrap(), String::from_iter(rows));
        if std::env::var_os("KLAMM_UPDATE_DOCS").is_some() {
            std::fs::write(&path, &current).unwrap();
        }
        assert!(std::fs::read_to_string(&path).unwrap() == current, "run this test with KLAMM_UPDATE_DOCS=1");
    }

    #[test]
    fn the_alerts_name_only_metrics_that_exist() {
        let rules = std::fs::read_to_string(format!("{DOCS}/alerts/rules.yml")).unwrap();
        let words = rules.split(|it: char| !it.is_ascii_alphanumeric() && it != '_');
        let named =
            Vec::from_iter(words.filter(|word| word.starts_with("klamm_") || word.starts_with("process_")));
        assert!(named.len() > 10);
        for name in named {
            let family = name.strip_suffix("_bucket").unwrap_or(name);
            assert!(ALL.iter().any(|metric| sample_name(metric) == family), "{name}");
        }
    }
}
