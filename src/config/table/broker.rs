//! Every broker setting of Kafka 4.3.1, sorted by name. The parent module explains the rows.

use super::{INT_MAX, LONG_MAX, NO_JAVA, NO_POLICY_CLASS, NO_TIERS, settings};

const AUTHORIZERS: &[&str] = &["org.apache.kafka.metadata.authorizer.StandardAuthorizer"];
const LOGIN_HANDLERS: &[&str] = &[
    "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginCallbackHandler",
    "org.apache.kafka.common.security.oauthbearer.secured.OAuthBearerLoginCallbackHandler",
];
const SERVER_HANDLERS: &[&str] = &[
    "org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallbackHandler",
    "org.apache.kafka.common.security.oauthbearer.secured.OAuthBearerValidatorCallbackHandler",
    "org.apache.kafka.common.security.plain.internals.PlainServerCallbackHandler",
];
const JWT_RETRIEVERS: &[&str] = &[
    "org.apache.kafka.common.security.oauthbearer.DefaultJwtRetriever",
    "org.apache.kafka.common.security.oauthbearer.ClientCredentialsJwtRetriever",
    "org.apache.kafka.common.security.oauthbearer.FileJwtRetriever",
];
const JWT_VALIDATORS: &[&str] = &[
    "org.apache.kafka.common.security.oauthbearer.DefaultJwtValidator",
    "org.apache.kafka.common.security.oauthbearer.BrokerJwtValidator",
    "org.apache.kafka.common.security.oauthbearer.ClientJwtValidator",
];

settings! {
    ADD_PARTITIONS_TO_TXN_RETRY_BACKOFF_MAX_MS "add.partitions.to.txn.retry.backoff.max.ms": Int = "100", at_least(0);
    ADD_PARTITIONS_TO_TXN_RETRY_BACKOFF_MS "add.partitions.to.txn.retry.backoff.ms": Int = "20", at_least(1);
    ADVERTISED_LISTENERS "advertised.listeners": List, non_empty(), per_broker();
    ALLOW_EVERYONE_IF_NO_ACL_FOUND "allow.everyone.if.no.acl.found": Bool = "false", internal();
    "alter.config.policy.class.name": Class, refused(NO_POLICY_CLASS);
    "alter.log.dirs.replication.quota.window.num": Int = "11", at_least(1);
    "alter.log.dirs.replication.quota.window.size.seconds": Int = "1", at_least(1);
    AUTHORIZER_CLASS_NAME "authorizer.class.name": Text = "", built_in(AUTHORIZERS);
    AUTO_CREATE_TOPICS_ENABLE "auto.create.topics.enable": Bool = "true";
    AUTO_LEADER_REBALANCE_ENABLE "auto.leader.rebalance.enable": Bool = "true";
    BACKGROUND_THREADS "background.threads": Int = "10", at_least(1), cluster_wide();
    BROKER_HEARTBEAT_INTERVAL_MS "broker.heartbeat.interval.ms": Int = "2000";
    BROKER_ID "broker.id": Int = "-1";
    BROKER_RACK "broker.rack": Text;
    BROKER_SESSION_TIMEOUT_MS "broker.session.timeout.ms": Int = "9000";
    "client.quota.callback.class": Class, refused(NO_JAVA);
    "compression.gzip.level": Int = "-1", gzip_level(), cluster_wide();
    "compression.lz4.level": Int = "9", between(1, 17), cluster_wide();
    "compression.type": Text = "producer",
        one_of(&["uncompressed", "zstd", "lz4", "snappy", "gzip", "producer"]), cluster_wide();
    "compression.zstd.level": Int = "3", between(-131_072, 22), cluster_wide();
    CONFIG_PROVIDERS "config.providers": List = "", cluster_wide();
    CONNECTION_FAILED_AUTHENTICATION_DELAY_MS "connection.failed.authentication.delay.ms": Int = "100", at_least(0);
    CONNECTIONS_MAX_IDLE_MS "connections.max.idle.ms": Long = "600000";
    CONNECTIONS_MAX_REAUTH_MS "connections.max.reauth.ms": Long = "0";
    CONTROLLED_SHUTDOWN_ENABLE "controlled.shutdown.enable": Bool = "true";
    CONTROLLER_LISTENER_NAMES "controller.listener.names": List, non_empty(), required();
    "controller.performance.always.log.threshold.ms": Long = "2000", at_least(0), internal();
    "controller.performance.sample.period.ms": Long = "60000", at_least(100), internal();
    "controller.quorum.append.linger.ms": Int = "25", at_least(0);
    CONTROLLER_QUORUM_AUTO_JOIN_ENABLE "controller.quorum.auto.join.enable": Bool = "false";
    CONTROLLER_QUORUM_BOOTSTRAP_SERVERS "controller.quorum.bootstrap.servers": List = "";
    CONTROLLER_QUORUM_ELECTION_BACKOFF_MAX_MS "controller.quorum.election.backoff.max.ms": Int = "1000", at_least(0);
    CONTROLLER_QUORUM_ELECTION_TIMEOUT_MS "controller.quorum.election.timeout.ms": Int = "1000", at_least(0);
    CONTROLLER_QUORUM_FETCH_MAX_BYTES "controller.quorum.fetch.max.bytes": Int = "1048576", at_least(1);
    CONTROLLER_QUORUM_FETCH_SNAPSHOT_MAX_BYTES "controller.quorum.fetch.snapshot.max.bytes": Int = "1048576",
        at_least(1);
    CONTROLLER_QUORUM_FETCH_TIMEOUT_MS "controller.quorum.fetch.timeout.ms": Int = "2000", at_least(0);
    CONTROLLER_QUORUM_REQUEST_TIMEOUT_MS "controller.quorum.request.timeout.ms": Int = "2000", at_least(0);
    CONTROLLER_QUORUM_RETRY_BACKOFF_MS "controller.quorum.retry.backoff.ms": Int = "20", at_least(0);
    CONTROLLER_QUORUM_VOTERS "controller.quorum.voters": List = "";
    CONTROLLER_QUOTA_WINDOW_NUM "controller.quota.window.num": Int = "11", at_least(1);
    CONTROLLER_QUOTA_WINDOW_SIZE_SECONDS "controller.quota.window.size.seconds": Int = "1", at_least(1);
    "controller.socket.timeout.ms": Int = "30000";
    CORDONED_LOG_DIRS "cordoned.log.dirs": List = "", per_broker();
    "create.topic.policy.class.name": Class, refused(NO_POLICY_CLASS);
    DEFAULT_REPLICATION_FACTOR "default.replication.factor": Int = "1";
    DELEGATION_TOKEN_EXPIRY_CHECK_INTERVAL_MS "delegation.token.expiry.check.interval.ms": Long = "3600000",
        at_least(1);
    DELEGATION_TOKEN_EXPIRY_TIME_MS "delegation.token.expiry.time.ms": Long = "86400000", at_least(1);
    DELEGATION_TOKEN_MAX_LIFETIME_MS "delegation.token.max.lifetime.ms": Long = "604800000", at_least(1);
    DELEGATION_TOKEN_SECRET_KEY "delegation.token.secret.key": Password;
    "delete.records.purgatory.purge.interval.requests": Int = "1";
    DELETE_TOPIC_ENABLE "delete.topic.enable": Bool = "true";
    EARLY_START_LISTENERS "early.start.listeners": List;
    FETCH_MAX_BYTES "fetch.max.bytes": Int = "57671680", at_least(1024);
    "fetch.purgatory.purge.interval.requests": Int = "1000";
    "follower.fetch.last.tiered.offset.enable": Bool = "false", cluster_wide();
    FOLLOWER_REPLICATION_THROTTLED_RATE "follower.replication.throttled.rate": Long,
        at_least(0), cluster_wide(), dynamic_only();
    GROUP_CONSUMER_ASSIGNMENT_INTERVAL_MS "group.consumer.assignment.interval.ms": Int = "1000",
        at_least(0), cluster_wide();
    GROUP_CONSUMER_ASSIGNORS "group.consumer.assignors": List = "uniform,range", non_empty();
    GROUP_CONSUMER_HEARTBEAT_INTERVAL_MS "group.consumer.heartbeat.interval.ms": Int = "5000", at_least(1);
    GROUP_CONSUMER_MAX_ASSIGNMENT_INTERVAL_MS "group.consumer.max.assignment.interval.ms": Int = "15000", at_least(0);
    GROUP_CONSUMER_MAX_HEARTBEAT_INTERVAL_MS "group.consumer.max.heartbeat.interval.ms": Int = "15000", at_least(1);
    GROUP_CONSUMER_MAX_SESSION_TIMEOUT_MS "group.consumer.max.session.timeout.ms": Int = "60000", at_least(1);
    GROUP_CONSUMER_MAX_SIZE "group.consumer.max.size": Int = INT_MAX, at_least(1);
    GROUP_CONSUMER_MIGRATION_POLICY "group.consumer.migration.policy": Text = "bidirectional",
        one_of_any_case(&["disabled", "downgrade", "upgrade", "bidirectional"]);
    GROUP_CONSUMER_MIN_ASSIGNMENT_INTERVAL_MS "group.consumer.min.assignment.interval.ms": Int = "0", at_least(0);
    GROUP_CONSUMER_MIN_HEARTBEAT_INTERVAL_MS "group.consumer.min.heartbeat.interval.ms": Int = "5000", at_least(1);
    GROUP_CONSUMER_MIN_SESSION_TIMEOUT_MS "group.consumer.min.session.timeout.ms": Int = "45000", at_least(1);
    "group.consumer.regex.refresh.interval.ms": Int = "600000", at_least(10_000), internal();
    GROUP_CONSUMER_SESSION_TIMEOUT_MS "group.consumer.session.timeout.ms": Int = "45000", at_least(1);
    "group.coordinator.append.linger.ms": Int = "-1", at_least(-1);
    "group.coordinator.background.threads": Int = "2", at_least(1);
    "group.coordinator.cached.buffer.max.bytes": Int = "1048588", at_least(524_288), cluster_wide();
    GROUP_COORDINATOR_REBALANCE_PROTOCOLS "group.coordinator.rebalance.protocols": List = "classic,consumer,streams",
        one_of(&["consumer", "classic", "share", "streams"]), non_empty();
    "group.coordinator.threads": Int = "4", at_least(1);
    GROUP_INITIAL_REBALANCE_DELAY_MS "group.initial.rebalance.delay.ms": Int = "3000";
    GROUP_MAX_SESSION_TIMEOUT_MS "group.max.session.timeout.ms": Int = "1800000";
    GROUP_MAX_SIZE "group.max.size": Int = INT_MAX, at_least(1);
    GROUP_MIN_SESSION_TIMEOUT_MS "group.min.session.timeout.ms": Int = "6000";
    "group.share.assignment.interval.ms": Int = "1000", at_least(0), cluster_wide();
    "group.share.assignors": List = "simple", non_empty();
    "group.share.delivery.count.limit": Int = "5", between(2, 10);
    "group.share.heartbeat.interval.ms": Int = "5000", at_least(1);
    "group.share.initialize.retry.interval.ms": Int = "30000", at_least(1), internal();
    "group.share.max.assignment.interval.ms": Int = "15000", at_least(0);
    "group.share.max.delivery.count.limit": Int = "10", between(5, 25);
    "group.share.max.heartbeat.interval.ms": Int = "15000", at_least(1);
    "group.share.max.partition.max.record.locks": Int = "4000", between(2000, 10_000);
    "group.share.max.record.lock.duration.ms": Int = "60000", between(30_000, 3_600_000);
    "group.share.max.session.timeout.ms": Int = "60000", at_least(1);
    "group.share.max.share.sessions": Int = "2000", at_least(1);
    "group.share.max.size": Int = "200", between(1, 1000);
    "group.share.min.assignment.interval.ms": Int = "0", at_least(0);
    "group.share.min.delivery.count.limit": Int = "2", between(2, 5);
    "group.share.min.heartbeat.interval.ms": Int = "5000", at_least(1);
    "group.share.min.partition.max.record.locks": Int = "100", between(100, 2000);
    "group.share.min.record.lock.duration.ms": Int = "15000", between(1000, 30_000);
    "group.share.min.session.timeout.ms": Int = "45000", at_least(1);
    "group.share.partition.max.record.locks": Int = "2000", between(100, 10_000);
    "group.share.persister.class.name": Text
        = "org.apache.kafka.server.share.persister.DefaultStatePersister",
        internal();
    "group.share.record.lock.duration.ms": Int = "30000", between(1000, 3_600_000);
    "group.share.session.timeout.ms": Int = "45000", at_least(1);
    "group.streams.assignment.interval.ms": Int = "1000", at_least(0), cluster_wide();
    "group.streams.heartbeat.interval.ms": Int = "5000", at_least(1);
    "group.streams.initial.rebalance.delay.ms": Int = "3000", at_least(0);
    "group.streams.max.assignment.interval.ms": Int = "15000", at_least(0);
    "group.streams.max.heartbeat.interval.ms": Int = "15000", at_least(1);
    "group.streams.max.session.timeout.ms": Int = "60000", at_least(1);
    "group.streams.max.size": Int = INT_MAX, at_least(1);
    "group.streams.max.standby.replicas": Int = "2", at_least(0);
    "group.streams.min.assignment.interval.ms": Int = "0", at_least(0);
    "group.streams.min.heartbeat.interval.ms": Int = "5000", at_least(1);
    "group.streams.min.session.timeout.ms": Int = "45000", at_least(1);
    "group.streams.num.standby.replicas": Int = "0", at_least(0);
    "group.streams.session.timeout.ms": Int = "45000", at_least(1);
    INITIAL_BROKER_REGISTRATION_TIMEOUT_MS "initial.broker.registration.timeout.ms": Int = "60000";
    INTER_BROKER_LISTENER_NAME "inter.broker.listener.name": Text;
    INTERNAL_METADATA_DELETE_DELAY_MILLIS "internal.metadata.delete.delay.millis": Long = "60000", internal();
    INTERNAL_METADATA_LOG_SEGMENT_BYTES "internal.metadata.log.segment.bytes": Int, internal();
    "internal.metadata.max.batch.size.in.bytes": Int = "8388608", internal();
    "kafka.metrics.polling.interval.secs": Int = "10", at_least(1);
    "kafka.metrics.reporters": List = "";
    KLAMM_AUTHENTICATION_TIMEOUT_MS "klamm.authentication.timeout.ms": Long = "30000", at_least(1);
    KLAMM_ENCRYPT_SECRETS "klamm.encrypt.secrets": Bool = "false";
    KLAMM_FAST_FAILOVER "klamm.fast.failover": Bool = "true";
    KLAMM_HTTP_LISTENER "klamm.http.listener": Text;
    KLAMM_JAAS_FILE "klamm.jaas.file": Text, non_empty();
    KLAMM_MAX_GROUPS "klamm.max.groups.per.partition": Int = "200000", at_least(1);
    KLAMM_MAX_PARTITIONS "klamm.max.partitions": Int = "2000000", at_least(1), cluster_wide();
    KLAMM_MAX_PRODUCERS "klamm.max.producers.per.partition": Int = "2000000", at_least(1), cluster_wide();
    KLAMM_MAX_TRANSACTIONAL_IDS "klamm.max.transactional.ids.per.partition": Int = "1000000", at_least(1);
    KLAMM_METRIC_LOG_INTERVAL_MS "klamm.metric.log.interval.ms": Long = "60000", at_least(100), cluster_wide();
    KLAMM_METRIC_REPORTERS "klamm.metric.reporters": List = "prometheus",
        one_of(&["prometheus", "log"]), cluster_wide();
    KLAMM_POLICY_FILE "klamm.policy.file": Text, non_empty();
    KLAMM_QUEUED_MAX_REQUEST_BYTES "klamm.queued.max.request.bytes": Long = "134217728", at_least(1);
    KLAMM_QUEUED_MAX_RESPONSE_BYTES "klamm.queued.max.response.bytes": Long = "50331648", at_least(1);
    LEADER_IMBALANCE_CHECK_INTERVAL_SECONDS "leader.imbalance.check.interval.seconds": Long = "300", at_least(1);
    LEADER_REPLICATION_THROTTLED_RATE "leader.replication.throttled.rate": Long,
        at_least(0), cluster_wide(), dynamic_only();
    LISTENER_SECURITY_PROTOCOL_MAP "listener.security.protocol.map": Text
        = "SASL_SSL:SASL_SSL,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_PLAINTEXT:SASL_PLAINTEXT",
        per_broker();
    LISTENERS "listeners": List = "PLAINTEXT://:9092", non_empty(), per_broker();
    LOG_CLEANER_BACKOFF_MS "log.cleaner.backoff.ms": Long = "15000", at_least(0), cluster_wide();
    LOG_CLEANER_DEDUPE_BUFFER_SIZE "log.cleaner.dedupe.buffer.size": Long = "134217728", at_least(1), cluster_wide();
    "log.cleaner.delete.retention.ms": Long = "86400000", at_least(0), cluster_wide();
    LOG_CLEANER_ENABLE "log.cleaner.enable": Bool = "true";
    LOG_CLEANER_IO_BUFFER_LOAD_FACTOR "log.cleaner.io.buffer.load.factor": Double = "0.9", cluster_wide();
    LOG_CLEANER_IO_BUFFER_SIZE "log.cleaner.io.buffer.size": Int = "524288", at_least(0), cluster_wide();
    LOG_CLEANER_IO_MAX_BYTES_PER_SECOND "log.cleaner.io.max.bytes.per.second": Double = "1.7976931348623157E308",
        cluster_wide();
    "log.cleaner.max.compaction.lag.ms": Long = LONG_MAX, at_least(1), cluster_wide();
    "log.cleaner.min.cleanable.ratio": Double = "0.5", fraction(1.0), cluster_wide();
    "log.cleaner.min.compaction.lag.ms": Long = "0", at_least(0), cluster_wide();
    LOG_CLEANER_THREADS "log.cleaner.threads": Int = "1", between(0, 256), cluster_wide();
    "log.cleanup.policy": List = "delete", one_of(&["compact", "delete"]), cluster_wide();
    LOG_DIR "log.dir": List = "/tmp/kafka-logs", non_empty();
    LOG_DIR_FAILURE_TIMEOUT_MS "log.dir.failure.timeout.ms": Long = "30000", at_least(1);
    LOG_DIRS "log.dirs": List, non_empty();
    "log.flush.interval.messages": Long = LONG_MAX, at_least(1), cluster_wide();
    "log.flush.interval.ms": Long, cluster_wide();
    LOG_FLUSH_OFFSET_CHECKPOINT_INTERVAL_MS "log.flush.offset.checkpoint.interval.ms": Int = "60000",
        at_least(0);
    "log.flush.scheduler.interval.ms": Long = LONG_MAX;
    LOG_FLUSH_START_OFFSET_CHECKPOINT_INTERVAL_MS
        "log.flush.start.offset.checkpoint.interval.ms": Int = "60000", at_least(0);
    "log.index.interval.bytes": Int = "4096", at_least(0), cluster_wide();
    "log.index.size.max.bytes": Int = "10485760", at_least(4), cluster_wide();
    LOG_INITIAL_TASK_DELAY_MS "log.initial.task.delay.ms": Long = "30000", at_least(0), internal();
    "log.local.retention.bytes": Long = "-2", at_least(-2), cluster_wide();
    "log.local.retention.ms": Long = "-2", at_least(-2), cluster_wide();
    "log.message.timestamp.after.max.ms": Long = "3600000", at_least(0), cluster_wide();
    "log.message.timestamp.before.max.ms": Long = LONG_MAX, at_least(0), cluster_wide();
    "log.message.timestamp.type": Text = "CreateTime",
        one_of(&["CreateTime", "LogAppendTime"]), cluster_wide();
    "log.preallocate": Bool = "false", cluster_wide();
    "log.retention.bytes": Long = "-1", cluster_wide();
    LOG_RETENTION_CHECK_INTERVAL_MS "log.retention.check.interval.ms": Long = "300000", at_least(1);
    "log.retention.hours": Int = "168";
    "log.retention.minutes": Int;
    "log.retention.ms": Long, cluster_wide();
    "log.roll.hours": Int = "168", at_least(1);
    "log.roll.jitter.hours": Int = "0", at_least(0);
    "log.roll.jitter.ms": Long, cluster_wide();
    "log.roll.ms": Long, cluster_wide();
    LOG_SEGMENT_BYTES "log.segment.bytes": Int = "1073741824", at_least(1_048_576), cluster_wide();
    "log.segment.delete.delay.ms": Long = "60000", at_least(0), cluster_wide();
    MAX_CONNECTION_CREATION_RATE "max.connection.creation.rate": Int = INT_MAX, at_least(0), cluster_wide();
    MAX_CONNECTIONS "max.connections": Int = INT_MAX, at_least(0), cluster_wide();
    MAX_CONNECTIONS_PER_IP "max.connections.per.ip": Int = INT_MAX, at_least(0), cluster_wide();
    MAX_CONNECTIONS_PER_IP_OVERRIDES "max.connections.per.ip.overrides": Text = "", cluster_wide();
    MAX_INCREMENTAL_FETCH_SESSION_CACHE_SLOTS "max.incremental.fetch.session.cache.slots": Int = "1000",
        at_least(0);
    MAX_REQUEST_PARTITION_SIZE_LIMIT "max.request.partition.size.limit": Int = "2000", at_least(1);
    "message.max.bytes": Int = "1048588", at_least(0), cluster_wide();
    METADATA_LOG_DIR "metadata.log.dir": Text;
    METADATA_SNAPSHOT_BYTES "metadata.log.max.record.bytes.between.snapshots": Long = "20971520", at_least(1);
    METADATA_SNAPSHOT_INTERVAL_MS "metadata.log.max.snapshot.interval.ms": Long = "3600000", at_least(0);
    METADATA_LOG_SEGMENT_BYTES "metadata.log.segment.bytes": Int = "1073741824", at_least(8_388_608);
    METADATA_LOG_SEGMENT_MS "metadata.log.segment.ms": Long = "604800000";
    METADATA_MAX_IDLE_INTERVAL_MS "metadata.max.idle.interval.ms": Int = "500", at_least(0);
    METADATA_MAX_RETENTION_BYTES "metadata.max.retention.bytes": Long = "104857600";
    METADATA_MAX_RETENTION_MS "metadata.max.retention.ms": Long = "604800000";
    "metric.reporters": List = "org.apache.kafka.common.metrics.JmxReporter", cluster_wide();
    "metrics.num.samples": Int = "2", at_least(1);
    "metrics.recording.level": Text = "INFO";
    "metrics.sample.window.ms": Long = "30000", at_least(1);
    "min.insync.replicas": Int = "1", at_least(1), cluster_wide();
    NODE_ID "node.id": Int, at_least(0), required();
    NUM_IO_THREADS "num.io.threads": Int = "8", at_least(1), cluster_wide();
    NUM_NETWORK_THREADS "num.network.threads": Int = "3", at_least(1), cluster_wide();
    NUM_PARTITIONS "num.partitions": Int = "1", at_least(1);
    NUM_RECOVERY_THREADS_PER_DATA_DIR "num.recovery.threads.per.data.dir": Int = "2",
        at_least(1), cluster_wide();
    NUM_REPLICA_ALTER_LOG_DIRS_THREADS "num.replica.alter.log.dirs.threads": Int;
    NUM_REPLICA_FETCHERS "num.replica.fetchers": Int = "1", at_least(1), cluster_wide();
    OFFSET_METADATA_MAX_BYTES "offset.metadata.max.bytes": Int = "4096";
    OFFSETS_COMMIT_TIMEOUT_MS "offsets.commit.timeout.ms": Int = "5000", at_least(1);
    OFFSETS_LOAD_BUFFER_SIZE "offsets.load.buffer.size": Int = "5242880", at_least(1);
    OFFSETS_RETENTION_CHECK_INTERVAL_MS "offsets.retention.check.interval.ms": Long = "600000", at_least(1);
    OFFSETS_RETENTION_MINUTES "offsets.retention.minutes": Int = "10080", at_least(1);
    OFFSETS_TOPIC_COMPRESSION_CODEC "offsets.topic.compression.codec": Int = "0";
    OFFSETS_TOPIC_NUM_PARTITIONS "offsets.topic.num.partitions": Int = "50", at_least(1);
    OFFSETS_TOPIC_REPLICATION_FACTOR "offsets.topic.replication.factor": Short = "3", at_least(1);
    OFFSETS_TOPIC_SEGMENT_BYTES "offsets.topic.segment.bytes": Int = "104857600", at_least(1);
    PASSWORD_ENCODER_OLD_SECRET "password.encoder.old.secret": Password;
    PASSWORD_ENCODER_SECRET "password.encoder.secret": Password;
    "principal.builder.class": Class
        = "org.apache.kafka.common.security.authenticator.DefaultKafkaPrincipalBuilder",
        per_broker(), refused(NO_JAVA);
    PROCESS_ROLES "process.roles": List, one_of(&["broker", "controller"]), non_empty(), required();
    PRODUCER_ID_EXPIRATION_CHECK_INTERVAL_MS "producer.id.expiration.check.interval.ms": Int = "600000",
        at_least(1), internal();
    PRODUCER_ID_EXPIRATION_MS "producer.id.expiration.ms": Int = "86400000", at_least(1), cluster_wide();
    "producer.purgatory.purge.interval.requests": Int = "1000";
    QUEUED_MAX_REQUEST_BYTES "queued.max.request.bytes": Long = "-1";
    "queued.max.requests": Int = "500", at_least(1);
    QUOTA_WINDOW_NUM "quota.window.num": Int = "11", at_least(1);
    QUOTA_WINDOW_SIZE_SECONDS "quota.window.size.seconds": Int = "1", at_least(1);
    "remote.fetch.max.wait.ms": Int = "500", at_least(1), cluster_wide();
    "remote.list.offsets.request.timeout.ms": Long = "30000", at_least(1), cluster_wide();
    "remote.log.index.file.cache.total.size.bytes": Long = "1073741824", at_least(1), cluster_wide();
    "remote.log.index.file.cache.ttl.ms": Long = "900000", at_least(-1), internal();
    "remote.log.manager.copier.thread.pool.size": Int = "10", at_least(1), cluster_wide();
    "remote.log.manager.copy.max.bytes.per.second": Long = LONG_MAX, at_least(1), cluster_wide();
    "remote.log.manager.copy.quota.window.num": Int = "11", at_least(1);
    "remote.log.manager.copy.quota.window.size.seconds": Int = "1", at_least(1);
    "remote.log.manager.expiration.thread.pool.size": Int = "10", at_least(1), cluster_wide();
    "remote.log.manager.fetch.max.bytes.per.second": Long = LONG_MAX, at_least(1), cluster_wide();
    "remote.log.manager.fetch.quota.window.num": Int = "11", at_least(1);
    "remote.log.manager.fetch.quota.window.size.seconds": Int = "1", at_least(1);
    "remote.log.manager.follower.thread.pool.size": Int = "2", at_least(1), cluster_wide();
    "remote.log.manager.task.interval.ms": Long = "30000", at_least(1);
    "remote.log.manager.task.retry.backoff.max.ms": Long = "30000", at_least(1), internal();
    "remote.log.manager.task.retry.backoff.ms": Long = "500", at_least(1), internal();
    "remote.log.manager.task.retry.jitter": Double = "0.2", fraction(0.5), internal();
    "remote.log.manager.thread.pool.size": Int = "2", at_least(1);
    "remote.log.metadata.custom.metadata.max.bytes": Int = "128", at_least(0);
    "remote.log.metadata.manager.class.name": Text
        = "org.apache.kafka.server.log.remote.metadata.storage.TopicBasedRemoteLogMetadataManager",
        non_empty();
    "remote.log.metadata.manager.class.path": Text;
    "remote.log.metadata.manager.impl.prefix": Text = "rlmm.config.", non_empty();
    "remote.log.metadata.manager.listener.name": Text, non_empty();
    "remote.log.reader.max.pending.tasks": Int = "100", at_least(1);
    "remote.log.reader.threads": Int = "10", at_least(1), cluster_wide();
    "remote.log.storage.manager.class.name": Text, non_empty();
    "remote.log.storage.manager.class.path": Text;
    "remote.log.storage.manager.impl.prefix": Text = "rsm.config.", non_empty();
    "remote.log.storage.system.enable": Bool = "false", refused(NO_TIERS);
    REPLICA_ALTER_LOG_DIRS_IO_MAX_BYTES_PER_SECOND "replica.alter.log.dirs.io.max.bytes.per.second": Long,
        at_least(0), cluster_wide(), dynamic_only();
    REPLICA_FETCH_BACKOFF_MS "replica.fetch.backoff.ms": Int = "1000", at_least(0);
    REPLICA_FETCH_MAX_BYTES "replica.fetch.max.bytes": Int = "1048576", at_least(0);
    REPLICA_FETCH_MIN_BYTES "replica.fetch.min.bytes": Int = "1";
    REPLICA_FETCH_RESPONSE_MAX_BYTES "replica.fetch.response.max.bytes": Int = "10485760", at_least(0);
    REPLICA_FETCH_WAIT_MAX_MS "replica.fetch.wait.max.ms": Int = "500";
    REPLICA_HIGH_WATERMARK_CHECKPOINT_INTERVAL_MS
        "replica.high.watermark.checkpoint.interval.ms": Long = "5000";
    REPLICA_LAG_TIME_MAX_MS "replica.lag.time.max.ms": Long = "30000";
    REPLICA_SELECTOR_CLASS "replica.selector.class": Text;
    "replica.socket.receive.buffer.bytes": Int = "65536";
    REPLICA_SOCKET_TIMEOUT_MS "replica.socket.timeout.ms": Int = "30000";
    "replication.quota.window.num": Int = "11", at_least(1);
    "replication.quota.window.size.seconds": Int = "1", at_least(1);
    "request.timeout.ms": Int = "30000";
    "sasl.client.callback.handler.class": Class, refused(NO_JAVA);
    SASL_ENABLED_MECHANISMS "sasl.enabled.mechanisms": List = "GSSAPI", per_broker();
    "sasl.jaas.config": Password, per_broker();
    "sasl.kerberos.kinit.cmd": Text = "/usr/bin/kinit", per_broker();
    "sasl.kerberos.min.time.before.relogin": Long = "60000", per_broker();
    "sasl.kerberos.principal.to.local.rules": List = "DEFAULT", per_broker();
    "sasl.kerberos.service.name": Text, per_broker();
    "sasl.kerberos.ticket.renew.jitter": Double = "0.05", per_broker();
    "sasl.kerberos.ticket.renew.window.factor": Double = "0.8", per_broker();
    SASL_LOGIN_CALLBACK_HANDLER_CLASS "sasl.login.callback.handler.class": Class, built_in(LOGIN_HANDLERS);
    "sasl.login.class": Class, refused(NO_JAVA);
    "sasl.login.connect.timeout.ms": Int;
    "sasl.login.read.timeout.ms": Int;
    "sasl.login.refresh.buffer.seconds": Short = "300", per_broker();
    "sasl.login.refresh.min.period.seconds": Short = "60", per_broker();
    "sasl.login.refresh.window.factor": Double = "0.8", per_broker();
    "sasl.login.refresh.window.jitter": Double = "0.05", per_broker();
    "sasl.login.retry.backoff.max.ms": Long = "10000";
    "sasl.login.retry.backoff.ms": Long = "100";
    SASL_MECHANISM_CONTROLLER_PROTOCOL "sasl.mechanism.controller.protocol": Text = "GSSAPI";
    SASL_MECHANISM_INTER_BROKER_PROTOCOL "sasl.mechanism.inter.broker.protocol": Text = "GSSAPI", per_broker();
    "sasl.oauthbearer.assertion.algorithm": Text = "RS256", one_of_any_case(&["ES256", "RS256"]);
    "sasl.oauthbearer.assertion.claim.aud": Text;
    "sasl.oauthbearer.assertion.claim.exp.seconds": Int = "300", between(0, 86_400);
    "sasl.oauthbearer.assertion.claim.iss": Text;
    "sasl.oauthbearer.assertion.claim.jti.include": Bool = "false";
    "sasl.oauthbearer.assertion.claim.nbf.seconds": Int = "60", between(0, 3600);
    "sasl.oauthbearer.assertion.claim.sub": Text;
    "sasl.oauthbearer.assertion.file": Text;
    "sasl.oauthbearer.assertion.private.key.file": Text;
    "sasl.oauthbearer.assertion.private.key.passphrase": Password;
    "sasl.oauthbearer.assertion.template.file": Text;
    SASL_OAUTHBEARER_CLIENT_CREDENTIALS_CLIENT_ID "sasl.oauthbearer.client.credentials.client.id": Text;
    SASL_OAUTHBEARER_CLIENT_CREDENTIALS_CLIENT_SECRET "sasl.oauthbearer.client.credentials.client.secret": Password;
    SASL_OAUTHBEARER_CLOCK_SKEW_SECONDS "sasl.oauthbearer.clock.skew.seconds": Int = "30";
    SASL_OAUTHBEARER_EXPECTED_AUDIENCE "sasl.oauthbearer.expected.audience": List = "";
    SASL_OAUTHBEARER_EXPECTED_ISSUER "sasl.oauthbearer.expected.issuer": Text;
    SASL_OAUTHBEARER_JWKS_ENDPOINT_REFRESH_MS "sasl.oauthbearer.jwks.endpoint.refresh.ms": Long = "3600000";
    SASL_OAUTHBEARER_JWKS_ENDPOINT_RETRY_BACKOFF_MAX_MS "sasl.oauthbearer.jwks.endpoint.retry.backoff.max.ms": Long = "10000";
    SASL_OAUTHBEARER_JWKS_ENDPOINT_RETRY_BACKOFF_MS "sasl.oauthbearer.jwks.endpoint.retry.backoff.ms": Long = "100";
    SASL_OAUTHBEARER_JWKS_ENDPOINT_URL "sasl.oauthbearer.jwks.endpoint.url": Text;
    SASL_OAUTHBEARER_JWT_RETRIEVER_CLASS "sasl.oauthbearer.jwt.retriever.class": Class
        = "org.apache.kafka.common.security.oauthbearer.DefaultJwtRetriever", built_in(JWT_RETRIEVERS);
    SASL_OAUTHBEARER_JWT_VALIDATOR_CLASS "sasl.oauthbearer.jwt.validator.class": Class
        = "org.apache.kafka.common.security.oauthbearer.DefaultJwtValidator", built_in(JWT_VALIDATORS);
    SASL_OAUTHBEARER_SCOPE "sasl.oauthbearer.scope": Text;
    "sasl.oauthbearer.scope.claim.name": Text = "scope";
    SASL_OAUTHBEARER_SUB_CLAIM_NAME "sasl.oauthbearer.sub.claim.name": Text = "sub";
    SASL_OAUTHBEARER_TOKEN_ENDPOINT_URL "sasl.oauthbearer.token.endpoint.url": Text;
    SASL_SERVER_CALLBACK_HANDLER_CLASS "sasl.server.callback.handler.class": Class, built_in(SERVER_HANDLERS);
    SASL_SERVER_MAX_RECEIVE_SIZE "sasl.server.max.receive.size": Int = "524288";
    SECURITY_INTER_BROKER_PROTOCOL "security.inter.broker.protocol": Text = "PLAINTEXT",
        one_of(&["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"]);
    "security.providers": Text, refused(NO_JAVA);
    "server.max.startup.time.ms": Long = LONG_MAX, at_least(0), internal();
    "share.coordinator.append.linger.ms": Int = "-1", at_least(-1);
    "share.coordinator.cached.buffer.max.bytes": Int = "1048588", at_least(524_288), cluster_wide();
    "share.coordinator.cold.partition.snapshot.interval.ms": Int = "300000", at_least(1), internal();
    "share.coordinator.load.buffer.size": Int = "5242880", at_least(1);
    "share.coordinator.snapshot.update.records.per.snapshot": Int = "500", between(0, 500);
    "share.coordinator.state.topic.compression.codec": Int = "0";
    SHARE_COORDINATOR_STATE_TOPIC_MIN_ISR "share.coordinator.state.topic.min.isr": Short = "2",
        at_least(1);
    SHARE_COORDINATOR_STATE_TOPIC_NUM_PARTITIONS "share.coordinator.state.topic.num.partitions": Int = "50",
        at_least(1);
    "share.coordinator.state.topic.prune.interval.ms": Int = "300000", at_least(1), internal();
    SHARE_COORDINATOR_STATE_TOPIC_REPLICATION_FACTOR
        "share.coordinator.state.topic.replication.factor": Short = "3", at_least(1);
    SHARE_COORDINATOR_STATE_TOPIC_SEGMENT_BYTES
        "share.coordinator.state.topic.segment.bytes": Int = "104857600", at_least(1);
    "share.coordinator.threads": Int = "1", at_least(1);
    "share.coordinator.write.timeout.ms": Int = "5000", at_least(1);
    "share.fetch.purgatory.purge.interval.requests": Int = "1000";
    "socket.connection.setup.timeout.max.ms": Long = "30000";
    "socket.connection.setup.timeout.ms": Long = "10000";
    SOCKET_LISTEN_BACKLOG_SIZE "socket.listen.backlog.size": Int = "50", at_least(1);
    SOCKET_RECEIVE_BUFFER_BYTES "socket.receive.buffer.bytes": Int = "102400";
    SOCKET_REQUEST_MAX_BYTES "socket.request.max.bytes": Int = "104857600", at_least(1);
    SOCKET_SEND_BUFFER_BYTES "socket.send.buffer.bytes": Int = "102400";
    SSL_ALLOW_DN_CHANGES "ssl.allow.dn.changes": Bool = "false";
    SSL_ALLOW_SAN_CHANGES "ssl.allow.san.changes": Bool = "false";
    SSL_CIPHER_SUITES "ssl.cipher.suites": List = "", per_broker();
    SSL_CLIENT_AUTH "ssl.client.auth": Text = "none", one_of(&["required", "requested", "none"]), per_broker();
    SSL_ENABLED_PROTOCOLS "ssl.enabled.protocols": List = "TLSv1.2,TLSv1.3", per_broker();
    SSL_ENDPOINT_IDENTIFICATION_ALGORITHM "ssl.endpoint.identification.algorithm": Text = "https", per_broker();
    "ssl.engine.factory.class": Class, per_broker(), refused(NO_JAVA);
    SSL_KEY_PASSWORD "ssl.key.password": Password, per_broker();
    "ssl.keymanager.algorithm": Text = "SunX509", per_broker();
    SSL_KEYSTORE_CERTIFICATE_CHAIN "ssl.keystore.certificate.chain": Password, per_broker();
    SSL_KEYSTORE_KEY "ssl.keystore.key": Password, per_broker();
    SSL_KEYSTORE_LOCATION "ssl.keystore.location": Text, per_broker();
    SSL_KEYSTORE_PASSWORD "ssl.keystore.password": Password, per_broker();
    SSL_KEYSTORE_TYPE "ssl.keystore.type": Text = "JKS", per_broker();
    SSL_PRINCIPAL_MAPPING_RULES "ssl.principal.mapping.rules": Text = "DEFAULT";
    SSL_PROTOCOL "ssl.protocol": Text = "TLSv1.3", per_broker();
    "ssl.provider": Text, per_broker();
    "ssl.secure.random.implementation": Text, per_broker();
    "ssl.trustmanager.algorithm": Text = "PKIX", per_broker();
    SSL_TRUSTSTORE_CERTIFICATES "ssl.truststore.certificates": Password, per_broker();
    SSL_TRUSTSTORE_LOCATION "ssl.truststore.location": Text, per_broker();
    SSL_TRUSTSTORE_PASSWORD "ssl.truststore.password": Password, per_broker();
    SSL_TRUSTSTORE_TYPE "ssl.truststore.type": Text = "JKS", per_broker();
    SUPER_USERS "super.users": Text, internal();
    "telemetry.max.bytes": Int = "1048576", at_least(1);
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": Int = "10000", at_least(1);
    TRANSACTION_MAX_TIMEOUT_MS "transaction.max.timeout.ms": Int = "900000", at_least(1);
    TRANSACTION_PARTITION_VERIFICATION_ENABLE "transaction.partition.verification.enable": Bool = "true",
        cluster_wide();
    TRANSACTION_REMOVE_EXPIRED_INTERVAL_MS "transaction.remove.expired.transaction.cleanup.interval.ms": Int = "3600000",
        at_least(1);
    TRANSACTION_STATE_LOG_LOAD_BUFFER_SIZE "transaction.state.log.load.buffer.size": Int = "5242880", at_least(1);
    TRANSACTION_STATE_LOG_MIN_ISR "transaction.state.log.min.isr": Int = "2",
        at_least(1);
    TRANSACTION_STATE_LOG_NUM_PARTITIONS "transaction.state.log.num.partitions": Int = "50",
        at_least(1);
    TRANSACTION_STATE_LOG_REPLICATION_FACTOR "transaction.state.log.replication.factor": Short = "3",
        at_least(1);
    TRANSACTION_STATE_LOG_SEGMENT_BYTES "transaction.state.log.segment.bytes": Int = "104857600",
        at_least(1);
    "transaction.two.phase.commit.enable": Bool = "false";
    TRANSACTIONAL_ID_EXPIRATION_MS "transactional.id.expiration.ms": Int = "604800000", at_least(1);
    "unclean.leader.election.enable": Bool = "false", cluster_wide();
    "unclean.leader.election.interval.ms": Long = "300000", at_least(1), internal();
    "unstable.api.versions.enable": Bool = "false", internal();
    "unstable.feature.versions.enable": Bool = "false", internal();
}
