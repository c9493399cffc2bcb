mod activation;
mod brokers;
mod configs;
mod elections;
mod features;
mod isr;
mod moves;
mod placement;
mod quotas;
mod report;
mod topics;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use klamm_clock::Instant;
use klamm_config::{NodeConfig, StaticConfig};
use klamm_metadata::{
    Broker, ELR_VERSION, Feature, Image, MetadataVersion, Partition, Replay, effective_min_isr,
};
use klamm_protocol::messages::*;
use klamm_protocol::records::metadata::MetadataRecord;
use klamm_protocol::{DirectoryId, ErrorCode, NodeId, Offset, Uuid};

use crate::{ActivationError, Controller, Decision, Identity, Turn};

const CLUSTER_ID: &str = "the-cluster";
const SESSION: Duration = Duration::from_secs(9);
const UPGRADE: i8 = 1;
const DOWNGRADE: i8 = 2;

/// How a broker says that it last stopped.
#[derive(PartialEq)]
enum Stop {
    Clean,
    Unclean,
}

/// The metadata log, and a follower that replays it from its stored form.
#[derive(Clone, Default)]
struct Log {
    batches: Vec<Vec<Bytes>>,
    follower: Replay,
    end: Offset,
}

impl Log {
    fn append(&mut self, batch: Vec<Bytes>) {
        for value in &batch {
            self.follower.apply_bytes(self.end, value.clone()).unwrap();
            self.end += 1;
        }
        self.batches.push(batch);
    }

    fn record_types(&self) -> Vec<&'static str> {
        let values = self.batches.iter().flatten();
        values.map(|value| MetadataRecord::decode(value.clone()).unwrap().0.name()).collect()
    }
}

/// A controller and its log. Each decision is checked against the follower and the invariants.
struct Cluster {
    controller: Controller,
    log: Log,
    now: Instant,
}

impl Cluster {
    fn activate(
        log: Log,
        settings: &[(&str, &str)],
        local_broker: Option<(NodeId, Uuid)>,
        bootstrap: &[MetadataRecord],
    ) -> Result<Self, ActivationError> {
        let config =
            NodeConfig::new(StaticConfig::from_iter(settings.iter().copied()).for_single_node()).unwrap();
        let identity = Identity { cluster_id: CLUSTER_ID.into(), local_broker };
        let turn = Turn { now: Instant::ORIGIN, next_offset: log.end };
        let (controller, decision) =
            Controller::activate(Arc::new(config), identity, log.follower.clone(), bootstrap, [7; 32], turn)?;
        let mut cluster = Self { controller, log, now: turn.now };
        cluster.commit(decision);
        Ok(cluster)
    }

    /// With brokers 1 to `brokers` unfenced.
    fn with(brokers: i32, settings: &[(&str, &str)]) -> Self {
        Self::at(MetadataVersion::LATEST, brokers, settings)
    }

    fn at(version: MetadataVersion, brokers: i32, settings: &[(&str, &str)]) -> Self {
        let bootstrap = version.bootstrap_records();
        let mut cluster = Self::activate(Log::default(), settings, None, &bootstrap).unwrap();
        (1..=brokers).for_each(|id| cluster.start_broker(id, 1));
        cluster
    }

    fn of(brokers: i32) -> Self {
        Self::with(brokers, &[])
    }

    /// With a topic "t" on brokers 1, 2 and 3 that wants two of them in sync.
    fn replicated() -> Self {
        let mut cluster = Self::of(3);
        cluster.create([configured(assigned("t", &[(0, &[1, 2, 3])]), "min.insync.replicas", Some("2"))]);
        cluster
    }

    /// Another controller takes over the same log.
    fn fail_over(self, local_broker: Option<(NodeId, Uuid)>) -> Self {
        Self::activate(self.log, &[], local_broker, &[]).unwrap()
    }

    fn decide<T>(&mut self, decide: impl FnOnce(&mut Controller, Turn) -> Decision<T>) -> T {
        let decision = decide(&mut self.controller, Turn { now: self.now, next_offset: self.log.end });
        self.commit(decision)
    }

    fn commit<T>(&mut self, decision: Decision<T>) -> T {
        decision.batches.into_iter().for_each(|batch| self.log.append(batch));
        let image = self.log.follower.image();
        assert_eq!(image, self.controller.image(), "a follower reaches the controller's state");
        let policies = self.controller.policies();
        for topic in image.topics() {
            let configured = policies.of(topic, image).min_insync_replicas;
            for (_, Partition { replicas, isr, elr, leader, last_known_elr, .. }) in topic.partitions() {
                assert!(leader.is_none_or(|id| isr.contains(&id) && image.broker(id).unwrap().is_active()));
                assert!(!isr.is_empty() || last_known_elr.len() == 1);
                assert!(elr.iter().all(|id| replicas.contains(id) && !isr.contains(id)));
                assert!(elr.is_empty() || isr.len() < effective_min_isr(configured, replicas.len()));
            }
        }
        decision.reply
    }

    fn image(&self) -> &Image {
        self.log.follower.image()
    }

    fn broker(&self, id: i32) -> &Broker {
        self.image().broker(NodeId(id)).unwrap()
    }

    fn partition(&self, topic: &str, index: i32) -> &Partition {
        self.image().topic(topic).unwrap().partition(index).unwrap()
    }

    /// The leader, the leader epoch and the ISR of a topic's first partition.
    fn leadership(&self, topic: &str) -> (Option<i32>, i32, Vec<i32>) {
        let partition = self.partition(topic, 0);
        (
            partition.leader.map(|id| id.0),
            partition.leader_epoch.0,
            partition.isr.iter().map(|id| id.0).collect(),
        )
    }

    fn register(&mut self, request: &BrokerRegistrationRequest) -> ErrorCode {
        self.decide(|controller, turn| controller.register_broker(request, turn)).error_code
    }

    /// The heartbeat of a broker that is up to date and wants to serve.
    fn beat(&self, id: i32) -> BrokerHeartbeatRequest {
        BrokerHeartbeatRequest {
            broker_id: NodeId(id),
            broker_epoch: self.broker(id).epoch,
            current_metadata_offset: self.image().offset(),
            ..Default::default()
        }
    }

    fn send(&mut self, request: BrokerHeartbeatRequest) -> BrokerHeartbeatResponse {
        self.decide(|controller, turn| controller.heartbeat(&request, turn))
    }

    fn start_broker(&mut self, id: i32, incarnation: u128) {
        assert_eq!(self.register(&registration(id, incarnation)), ErrorCode::NONE);
        assert!(!self.send(self.beat(id)).is_fenced);
    }

    fn fence(&mut self, id: i32) {
        assert!(self.send(BrokerHeartbeatRequest { want_fence: true, ..self.beat(id) }).is_fenced);
    }

    fn stop(&mut self, id: i32) {
        assert!(
            self.send(BrokerHeartbeatRequest { want_fence: true, want_shut_down: true, ..self.beat(id) })
                .should_shut_down
        );
    }

    fn kill(&mut self, id: i32) {
        let epoch = self.broker(id).epoch;
        self.decide(|controller, turn| controller.condemn(NodeId(id), epoch, turn));
    }

    fn restart(&mut self, id: i32, stop: Stop) {
        let known = self.broker(id);
        let mut request = registration(id, known.incarnation.0 + 1);
        if stop == Stop::Clean {
            request.previous_broker_epoch = known.epoch;
        }
        assert_eq!(self.register(&request), ErrorCode::NONE);
        assert!(!self.send(self.beat(id)).is_fenced);
    }

    fn wait(&mut self, span: Duration) {
        self.now += span;
        if self.controller.next_deadline() <= self.now {
            self.decide(Controller::expire_sessions);
        }
    }

    fn create(&mut self, topics: impl Into<Vec<CreatableTopic>>) -> Vec<CreatableTopicResult> {
        let request = CreateTopicsRequest { topics: topics.into(), ..Default::default() };
        self.decide(|controller, turn| controller.create_topics(&request, turn)).topics
    }
}

fn registration(id: i32, incarnation: u128) -> BrokerRegistrationRequest {
    let features = Feature::advertised().map(|feature| BrokerRegistrationFeature {
        name: feature.name.into(),
        min_supported_version: feature.min,
        max_supported_version: feature.max,
    });
    BrokerRegistrationRequest {
        broker_id: NodeId(id),
        cluster_id: CLUSTER_ID.into(),
        incarnation_id: Uuid(incarnation),
        listeners: vec![BrokerRegistrationListener { name: "PLAINTEXT".into(), ..Default::default() }],
        features: features.collect(),
        log_dirs: vec![directory(id)],
        ..Default::default()
    }
}

fn directory(number: i32) -> DirectoryId {
    DirectoryId(Uuid(1000 + u128::from(number.unsigned_abs())))
}

fn nodes(ids: &[i32]) -> Vec<NodeId> {
    ids.iter().copied().map(NodeId).collect()
}

fn topic(name: &str, num_partitions: i32, replication_factor: i16) -> CreatableTopic {
    CreatableTopic { name: name.into(), num_partitions, replication_factor, ..Default::default() }
}

fn assigned(name: &str, partitions: &[(i32, &[i32])]) -> CreatableTopic {
    let assignments = (partitions.iter()).map(|&(partition_index, ids)| CreatableReplicaAssignment {
        partition_index,
        broker_ids: nodes(ids),
    });
    CreatableTopic { assignments: assignments.collect(), ..topic(name, -1, -1) }
}

fn configured(mut topic: CreatableTopic, name: &str, value: Option<&str>) -> CreatableTopic {
    topic.configs.push(CreatableTopicConfig { name: name.into(), value: value.map(Into::into) });
    topic
}
