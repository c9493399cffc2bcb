//! What 100 brokers and a million partitions of three replicas ask of the controller's rules.
//!
//! Each step is timed as the whole decision, with the encoding of its records. No disk or network takes part.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use klamm_clock::Instant;
use klamm_config::{NodeConfig, StaticConfig};
use klamm_controller::{Controller, Decision, Identity, Turn};
use klamm_metadata::{Feature, MetadataVersion, Replay};
use klamm_protocol::messages::*;
use klamm_protocol::{DirectoryId, NodeId, Offset, Uuid};
use klamm_runtime::fs::Disk;
use klamm_runtime::time;

const BROKERS: i32 = 100;
const TOPICS: usize = 1_000;
const PARTITIONS: i32 = 1_000;
const VERSION: MetadataVersion = MetadataVersion::LATEST;

struct Cluster {
    controller: Controller,
    end: Offset,
    /// What has been written, in records and bytes.
    written: (usize, usize),
}

impl Cluster {
    fn decide<T>(&mut self, decide: impl FnOnce(&mut Controller, Turn) -> Decision<T>) -> T {
        let decision = decide(&mut self.controller, Turn { now: Instant::ORIGIN, next_offset: self.end });
        for value in decision.batches.iter().flatten() {
            self.end += 1;
            self.written = (self.written.0 + 1, self.written.1 + value.len());
        }
        decision.reply
    }

    fn register(&mut self, id: i32) {
        let features = Feature::advertised().map(|feature| BrokerRegistrationFeature {
            name: feature.name.into(),
            min_supported_version: feature.min,
            max_supported_version: feature.max,
        });
        let request = BrokerRegistrationRequest {
            broker_id: NodeId(id),
            cluster_id: "bench".into(),
            incarnation_id: Uuid(self.end.0 as u128),
            listeners: vec![BrokerRegistrationListener { name: "PLAINTEXT".into(), ..Default::default() }],
            features: features.collect(),
            log_dirs: vec![DirectoryId(Uuid(1_000 + id as u128))],
            ..Default::default()
        };
        assert!(self.decide(|it, turn| it.register_broker(&request, turn)).error_code.is_ok());
    }

    fn heartbeat(&mut self, id: i32) {
        let request = BrokerHeartbeatRequest {
            broker_id: NodeId(id),
            broker_epoch: self.controller.image().broker(NodeId(id)).expect("it has registered").epoch,
            current_metadata_offset: self.end,
            ..Default::default()
        };
        assert!(!self.decide(|it, turn| it.heartbeat(&request, turn)).is_fenced);
    }

    fn create(&mut self, nth: usize) {
        let name = format!("topic-{nth}");
        let topic =
            CreatableTopic { name, num_partitions: PARTITIONS, replication_factor: 3, ..Default::default() };
        let request = CreateTopicsRequest { topics: vec![topic], ..Default::default() };
        assert!(self.decide(|it, turn| it.create_topics(&request, turn)).topics[0].error_code.is_ok());
    }

    fn measure(&mut self, what: &str, step: impl FnOnce(&mut Self)) {
        self.written = (0, 0);
        let ((), took) = timed(|| step(self));
        println!("{what}: {took:.2?}, {} records of {} bytes", self.written.0, self.written.1);
    }
}

fn timed<T>(work: impl FnOnce() -> T) -> (T, Duration) {
    let began = time::instant();
    (work(), time::instant() - began)
}

fn activate(replay: Replay, end: Offset) -> Cluster {
    let config = NodeConfig::new(StaticConfig::default().for_single_node()).expect("the defaults are valid");
    let identity = Identity { cluster_id: "bench".into(), local_broker: None };
    let turn = Turn { now: Instant::ORIGIN, next_offset: end };
    let (controller, decision) =
        Controller::activate(Arc::new(config), identity, replay, &VERSION.bootstrap_records(), [7; 32], turn)
            .expect("the log is sound");
    let mut cluster = Cluster { controller, end, written: (0, 0) };
    cluster.decide(|_, _| decision);
    cluster
}

fn main() {
    let mut cluster = activate(Replay::default(), Offset(0));
    for id in 0..BROKERS {
        cluster.register(id);
        cluster.heartbeat(id);
    }
    cluster.measure("create all topics", |it| (0..TOPICS).for_each(|nth| it.create(nth)));
    let status =
        klamm_runtime::block_on(Disk::inline().read("/proc/self/status".as_ref())).unwrap_or_default();
    String::from_utf8_lossy(&status)
        .lines()
        .filter(|it| it.starts_with("VmRSS"))
        .for_each(|it| println!("{it}"));

    cluster.measure("one more topic", |it| it.create(TOPICS));
    cluster.measure("a heartbeat of each broker", |it| (0..BROKERS).for_each(|id| it.heartbeat(id)));
    let epoch = cluster.controller.image().broker(NodeId(0)).expect("it has registered").epoch;
    cluster.measure("fence a broker", |it| it.decide(|it, turn| it.condemn(NodeId(0), epoch, turn)));
    cluster.measure("register it again", |it| it.register(0));
    cluster.measure("unfence it", |it| it.heartbeat(0));

    let image = cluster.controller.image();
    let (snapshot, took): (Vec<Bytes>, _) = timed(|| image.records().map(|it| VERSION.encode(&it)).collect());
    println!("encode a snapshot: {took:.2?}, {} bytes", snapshot.iter().map(Bytes::len).sum::<usize>());
    let mut replay = Replay::default();
    let (loaded, took) =
        timed(|| snapshot.into_iter().try_for_each(|it| replay.apply_bytes(image.offset(), it)));
    loaded.expect("it is ours");
    println!("load it: {took:.2?}");
    println!("take over as the active controller: {:.2?}", timed(|| activate(replay, cluster.end)).1);
}
