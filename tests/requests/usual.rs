//! The values that a client would send, by the names of the fields.

use bytes::Bytes;
use klamm_protocol::batch::{BatchBuilder, Compression};
use klamm_protocol::codec::{FieldSchema, Message, Tree, Type};
use klamm_protocol::messages::{ConsumerProtocolAssignment, ConsumerProtocolSubscription};
use klamm_protocol::{ApiKey as K, ProducerEpoch, ProducerId, TopicId, Uuid};

use crate::dice::Dice;
use crate::{CLUSTER_ID, Listener, NODE_ID, Scene, Step};

const METADATA_TOPIC: &str = "__cluster_metadata";
const LONG_MS: i64 = 600_000;

/// A kind of resource, and a setting that it has with a valid value. Those of brokers bear on no answer.
const SETTINGS: [(i64, &str, &str); 6] = [
    (2, "retention.ms", "86400000"),
    (2, "cleanup.policy", "delete"),
    (2, "max.message.bytes", "2000000"),
    (4, "log.cleaner.backoff.ms", "20000"),
    (32, "consumer.heartbeat.interval.ms", "6000"),
    (16, "interval.ms", "60000"),
];

struct Author<'a> {
    key: K,
    version: i16,
    /// Whether the request is about the metadata log.
    is_of_quorum: bool,
    scene: &'a Scene,
    setting: (i64, &'static str, &'static str),
    /// It comes from a member, producer or fetcher that the scene does not have yet, or is about a new topic.
    is_fresh: bool,
    dice: Dice<'a>,
}

pub(crate) fn request<'a>(step: &Step, scene: &'a Scene, mut dice: Dice<'a>) -> Tree {
    let key = step.api.key;
    let is_of_quorum = matches!(
        key,
        K::VOTE | K::BEGIN_QUORUM_EPOCH | K::END_QUORUM_EPOCH | K::DESCRIBE_QUORUM | K::FETCH_SNAPSHOT
    ) || (key, step.listener) == (K::FETCH, Listener::Controller);
    let setting = dice.pick(if key == K::CREATE_TOPICS { &SETTINGS[..3] } else { &SETTINGS });
    let is_fresh = dice.pick(&[false, false, false, true]);
    let mut author = Author { key, version: step.version, is_of_quorum, scene, setting, is_fresh, dice };
    author.fields("", step.api.request.schema.fields)
}

impl Author<'_> {
    fn fields(&mut self, parent: &str, fields: &'static [FieldSchema]) -> Tree {
        let version = self.version;
        let present = fields.iter().filter(|field| field.versions.contains(version));
        Tree::Struct(Vec::from_iter(present.map(|field| {
            let is_null = field.nullable.contains(version) && self.is_null(field.name);
            (field.name, if is_null { Tree::Null } else { self.value(parent, field.name, field.ty) })
        })))
    }

    fn is_null(&mut self, name: &str) -> bool {
        match (self.key, name) {
            (K::PRODUCE, "transactional_id") => self.scene.producer_id < 0 || self.is_fresh,
            (K::INIT_PRODUCER_ID, "transactional_id") => self.dice.pick(&[false, false, false, true]),
            (K::DELETE_TOPICS, "name") => self.is_fresh,
            (K::FETCH, "cluster_id") => !self.is_of_quorum,
            (
                _,
                "group_instance_id"
                | "instance_id"
                | "cursor"
                | "server_assignor"
                | "transactional_id_pattern",
            ) => self.dice.pick(&[true, true, true, false]),
            (_, "assignments" | "rack" | "rack_id" | "subscribed_topic_regex" | "cordoned_log_dirs") => true,
            _ => false,
        }
    }

    fn value(&mut self, parent: &str, name: &str, ty: Type) -> Tree {
        match ty {
            Type::Bool => Tree::Bool(self.flag(name)),
            Type::Float64 => Tree::Float(1e9),
            Type::Uuid => Tree::Text(self.id(name)),
            Type::String => Tree::Text(self.text(parent, name)),
            Type::Bytes => Tree::Bytes(self.bytes(name)),
            Type::Records => Tree::Bytes(self.batch()),
            Type::Struct(fields) => self.fields(name, fields),
            Type::Array(_) if self.is_empty(name) => Tree::List(Vec::new()),
            Type::Array(entry) => Tree::List(vec![self.value(parent, name, *entry)]),
            _ => Tree::Whole(self.number(parent, name)),
        }
    }

    fn is_empty(&mut self, name: &str) -> bool {
        match (self.key, name) {
            (K::CREATE_TOPICS, "assignments") | (_, "offline_log_dirs") => true,
            (K::CONSUMER_GROUP_HEARTBEAT, "topic_partitions") => self.scene.generation == 0 || self.is_fresh,
            (_, "deletions") => !self.is_fresh,
            (_, "upsertions") => self.is_fresh,
            (_, "forgotten_topics_data" | "states_filter" | "types_filter" | "state_filters")
            | (_, "producer_id_filters" | "renewers") => self.dice.pick(&[true, true, false]),
            _ => false,
        }
    }

    fn flag(&mut self, name: &str) -> bool {
        match name {
            // The opposite would depose the leader, or give the guest replicas.
            "pre_vote" | "want_fence" => true,
            "validate_only" if self.key == K::UPDATE_FEATURES => true,
            "allow_downgrade"
            | "is_migrating_zk_broker"
            | "zk_migration_ready"
            | "enable2_pc"
            | "keep_prepared_txn" => false,
            "validate_only" | "remove" => self.dice.pick(&[false, false, true]),
            _ => self.dice.pick(&[false, true]),
        }
    }

    fn id(&mut self, name: &str) -> String {
        match name {
            "topic_id" if self.is_of_quorum => TopicId::METADATA.to_string(),
            "topic_id" if self.key == K::DELETE_TOPICS && !self.is_fresh => Uuid::ZERO.to_string(),
            "topic_id" if self.key == K::METADATA && !self.is_fresh => Uuid::ZERO.to_string(),
            "topic_id" => self.scene.topic_id.clone(),
            "voter_directory_id" if self.is_of_quorum => Uuid::ZERO.to_string(),
            "replica_directory_id" if !self.is_of_quorum => Uuid::ZERO.to_string(),
            _ => Uuid(0xfeed << 64 | u128::from(self.scene.number)).to_string(),
        }
    }

    fn topic(&self) -> String {
        match self.key {
            _ if self.is_of_quorum => METADATA_TOPIC.to_owned(),
            K::CREATE_TOPICS if self.is_fresh => self.scene.name("second"),
            _ => self.scene.topic(),
        }
    }

    fn member(&self) -> String {
        match self.key {
            K::CONSUMER_GROUP_HEARTBEAT if self.is_fresh => self.scene.name("second"),
            K::CONSUMER_GROUP_HEARTBEAT if self.scene.member_id.is_empty() => self.scene.name("member"),
            K::JOIN_GROUP | K::OFFSET_COMMIT | K::TXN_OFFSET_COMMIT if self.is_outsider() => String::new(),
            _ => self.scene.member_id.clone(),
        }
    }

    fn is_outsider(&self) -> bool {
        self.is_fresh || self.scene.member_id.is_empty()
    }

    fn text(&mut self, parent: &str, name: &str) -> String {
        let (scene, (kind, setting, value)) = (self.scene, self.setting);
        let fixed = match (parent, name) {
            ("configs", "name") | (_, "configuration_keys") => setting,
            ("configs", "value") => value,
            ("resources", "resource_name") if kind == 4 => {
                return self.dice.pick(&[NODE_ID.to_string(), String::new()]);
            }
            ("resources", "resource_name") if kind != 2 => return scene.name("group"),
            ("protocols", "name") | (_, "protocol_name" | "server_assignor") => "range",
            ("listeners" | "leader_endpoints", "name") => "CONTROLLER",
            ("listeners" | "leader_endpoints", "host") => "127.0.0.1",
            ("features", "name") => "metadata.version",
            ("ops", "key") => self.dice.pick(&["producer_byte_rate", "request_percentage"]),
            ("users" | "deletions" | "upsertions", "name") | (_, "entity_name" | "match") => {
                return scene.name("user");
            }
            (_, "owner_principal_name" | "principal_name") => return scene.name("user"),
            (_, "principal" | "principal_filter") => return scene.name("User:user"),
            (_, "name" | "topic" | "topic_name" | "topic_names" | "subscribed_topic_names")
            | (_, "resource_name" | "resource_name_filter") => return self.topic(),
            (_, "group_id" | "groups" | "groups_names" | "group_ids" | "key" | "coordinator_keys") => {
                return scene.name(self.dice.pick(&["group", "group", "group", "group", "group", "lone"]));
            }
            (_, "member_id") => return self.member(),
            (_, "group_instance_id" | "instance_id") => return scene.name("instance"),
            (_, "path") => &scene.log_dir,
            (_, "cluster_id") => CLUSTER_ID,
            (_, "protocol_type") => "consumer",
            (_, "states_filter") => self.dice.pick(&["Stable", "empty"]),
            (_, "types_filter") => self.dice.pick(&["classic", "Consumer"]),
            (_, "state_filters") => self.dice.pick(&["Ongoing", "CompleteCommit"]),
            (_, "host" | "host_filter") => "*",
            (_, "entity_type") => self.dice.pick(&["user", "client-id"]),
            (_, "principal_type" | "owner_principal_type") => "User",
            (_, "feature") => self.dice.pick(&["transaction.version", "group.version", "metadata.version"]),
            (_, "mechanism") => "PLAIN",
            _ if name.contains("transactional_id") => return scene.transactional_id(),
            _ => "text",
        };
        fixed.to_owned()
    }

    fn number(&mut self, parent: &str, name: &str) -> i64 {
        let (scene, key) = (self.scene, self.key);
        let is_new =
            self.is_fresh && matches!(key, K::INIT_PRODUCER_ID | K::FETCH | K::CONSUMER_GROUP_HEARTBEAT);
        let choices: &[i64] = match name.trim_start_matches("v3_and_below_") {
            "producer_id" | "producer_epoch" if is_new => &[-1],
            "producer_id" | "producer_id_filters" => &[scene.producer_id],
            "producer_epoch" => &[scene.producer_epoch],
            "session_id" | "session_epoch" | "member_epoch" if is_new => &[0],
            "session_id" => &[scene.session_id],
            "session_epoch" if scene.session_id == 0 => &[-1],
            "session_epoch" => &[scene.session_epoch],
            "generation_id" | "generation_id_or_member_epoch" if self.member().is_empty() => &[-1],
            "member_epoch" if key == K::OFFSET_FETCH && scene.member_id.is_empty() => &[-1],
            "generation_id" | "generation_id_or_member_epoch" | "member_epoch" => &[scene.generation],
            "replica_id" | "replica_epoch" if !self.is_of_quorum => &[-1],
            "broker_ids" | "replicas" => &[NODE_ID.into()],
            "voter_id" if self.is_of_quorum => &[NODE_ID.into()],
            "replica_id" | "broker_id" | "voter_id" | "controller_id" | "leader_id" | "candidate_id"
            | "new_isr" => &[scene.guest()],
            "broker_epoch" => &[scene.broker_epoch],
            "current_leader_epoch" if self.is_of_quorum || key == K::UPDATE_RAFT_VOTER => &[1],
            "current_leader_epoch" | "committed_leader_epoch" => &[-1, 0],
            "last_fetched_epoch" if self.is_of_quorum => &[0],
            "last_fetched_epoch" | "log_start_offset" | "previous_broker_epoch" | "commit_timestamp" => &[-1],
            "retention_time_ms" | "duration_filter" | "max_lifetime_ms" | "high_watermark" => &[-1],
            "renew_period_ms" | "expiry_time_period_ms" => &[LONG_MS, -1],
            "timeout_ms" => &[30_000],
            "session_timeout_ms" | "rebalance_timeout_ms" | "transaction_timeout_ms" => &[LONG_MS],
            "max_bytes" | "partition_max_bytes" | "response_partition_limit" => &[1 << 20],
            "acks" => &[-1, 1],
            "end_offset" | "epoch" => &[1],
            "partitions" if parent == "forgotten_topics_data" => &[1],
            "fetch_offset" if self.is_of_quorum => &[0],
            "fetch_offset" | "offset" | "committed_offset" => &[0, 1, 2],
            "timestamp" => &[-1, -2, -3, -4, -5, -6, scene.timestamp, scene.timestamp + 1],
            "num_partitions" => &[2],
            "count" => &[3, 4],
            "replication_factor" | "transaction_version" => &[1],
            "isolation_level" | "key_type" | "election_type" => &[0, 1],
            "config_operation" => &[0, 1, 2, 3],
            "resource_type" if parent == "resources" => &[self.setting.0],
            "resource_types" => &[2, 4, 8, 16, 32],
            "resource_type" => &[2, 3, 5],
            "resource_type_filter" => &[2, 1],
            "resource_pattern_type" | "operation" => &[3, 4],
            "pattern_type_filter" => &[3, 1, 2],
            "permission_type" => &[3, 2],
            "mechanism" | "endpoint_type" | "upgrade_type" | "max_version_level" => &[1, 2],
            "iterations" => &[4096],
            "port" => &[1],
            "max_supported_version" => &[if parent == "features" { 30 } else { 1 }],
            "min_supported_version" if parent == "features" => &[7],
            _ => &[0],
        };
        self.dice.pick(choices)
    }

    fn bytes(&mut self, name: &str) -> Bytes {
        let versioned = |body: Bytes| [&[0, 0], &body[..]].concat().into();
        match name {
            "metadata" => {
                let topics = vec![self.scene.topic()];
                versioned(ConsumerProtocolSubscription { topics, ..Default::default() }.to_bytes(0))
            }
            "assignment" => versioned(ConsumerProtocolAssignment::default().to_bytes(0)),
            "hmac" => self.scene.hmac.clone(),
            "client_host_address" => Bytes::from_static(&[127, 0, 0, 1]),
            _ => Bytes::from_static(&[7; 32]),
        }
    }

    fn batch(&mut self) -> Bytes {
        let scene = self.scene;
        let mut builder = BatchBuilder::new().compression(self.dice.pick(&Compression::ALL));
        if scene.producer_id >= 0 {
            let (id, epoch) = (ProducerId(scene.producer_id), ProducerEpoch(scene.producer_epoch as i16));
            builder =
                builder.producer(id, epoch, (scene.sequence + self.dice.pick(&[0, 0, 0, 0, -1, 1])).max(0));
            builder = if self.is_fresh { builder } else { builder.transactional() };
        }
        builder.push(scene.timestamp, Some(b"key"), Some(b"value")).build().to_bytes()
    }
}
