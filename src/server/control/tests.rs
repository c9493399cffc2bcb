//! The control plane on real files and sockets, without a broker's data path.
#![allow(clippy::disallowed_methods, clippy::disallowed_types)]

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::time::Duration;

use futures_util::future::join_all;
use klamm_config::StaticConfig;
use klamm_log::{METADATA_FOLDER, MetaProperties, StorageSettings};
use klamm_net::{ConnectionSettings, Gate, GateLimits, Listener};
use klamm_protocol::batch::batches;
use klamm_protocol::messages::{BrokerRegistrationListener, CreatableTopic, CreateTopicsRequest};
use klamm_protocol::{DirectoryId, ErrorCode, NodeId, Refusal};
use klamm_runtime::fs::Disk;
use klamm_runtime::net::TcpListener;
use klamm_runtime::{block_on, time};
use tempfile::TempDir;

use super::lifecycle::BrokerState;
use super::*;
use crate::api::{ControllerApis, Dispatcher};

const NODE: NodeId = NodeId(1);
/// Longer than any test runs, so whatever happens was driven by an event.
const SLOW_TIMERS: [(&str, &str); 2] =
    [("broker.heartbeat.interval.ms", "600000"), ("broker.session.timeout.ms", "3600000")];

fn story(steps: impl AsyncFnOnce(&TempDir)) {
    let dir = tempfile::tempdir().unwrap();
    block_on(async {
        let directory_id = Some(DirectoryId(Uuid(1001)));
        let meta = MetaProperties { cluster_id: Uuid(777).to_string(), node_id: NODE, directory_id };
        meta.write(&Disk::inline(), dir.path()).await.unwrap();
        time::timeout(Duration::from_secs(120), steps(&dir)).await.expect("the story hangs");
    });
}

async fn open(dir: &TempDir, settings: &[(&str, &str)]) -> (Storage, Result<Control, ControlError>) {
    // Nothing listens at the advertised address.
    let fixed = [
        ("node.id", "1"),
        ("log.dirs", dir.path().to_str().unwrap()),
        ("controller.quorum.voters", "1@127.0.0.1:1"),
    ];
    let all: BTreeMap<_, _> = fixed.iter().chain(&SLOW_TIMERS).chain(settings).copied().collect();
    let config = NodeConfig::new(StaticConfig::from_iter(all).for_single_node()).unwrap();
    let dirs = StorageSettings {
        node_id: NODE,
        log_dirs: vec![dir.path().into()],
        metadata_dir: dir.path().into(),
        max_open_files: 16,
    };
    let storage = Storage::open(dirs, &Pool::start("io", 1).unwrap()).await.unwrap();
    let survey =
        Survey::of_node(storage.metadata_disk(), &config, storage.metadata_directory_id()).await.unwrap();
    let control =
        Control::start(Arc::new(config), &storage, survey, Default::default(), Arc::default()).await;
    (storage, control)
}

struct Node {
    control: Control,
    channel: ControllerChannel,
    lifecycle: Lifecycle,
    _listener: Listener,
    _storage: Storage,
}

impl Node {
    async fn start(dir: &TempDir, settings: &[(&str, &str)]) -> Self {
        let (storage, control) = open(dir, settings).await;
        let mut control = control.unwrap();
        let socket = TcpListener::bind("127.0.0.1", 0).await.unwrap();
        let channel = control.connect(Some(socket.local_addr()));
        let apis = ControllerApis {
            settings: crate::settings::Settings::new(
                Arc::clone(&control.config),
                &control.cluster_id,
                Disk::inline(),
            ),
            counters: Arc::default(),
            cluster_id: control.cluster_id.clone(),
            controller: control.controller(),
            images: control.images(),
            liveness: Liveness::start(&control),
            quotas: crate::quotas::Quotas::new(crate::quotas::window(
                control.config.quotas.controller_window,
            )),
        };
        let listener = Listener::start(
            "CONTROLLER",
            socket,
            Arc::new(Dispatcher(Arc::new(apis))),
            None,
            klamm_runtime::task::Threads::of("control", control.executor().clone()),
            Gate::new(GateLimits::only(64)),
            ConnectionSettings { max_request_bytes: 1 << 20, max_idle: Duration::MAX },
        );
        let advertised =
            BrokerRegistrationListener { name: "PLAINTEXT".into(), port: 9092, ..Default::default() };
        let registration = Registration {
            listeners: vec![advertised],
            directories: storage.directory_ids(),
            previous_epoch: None,
        };
        let lifecycle = Lifecycle::start(&control, channel.clone(), registration);
        Self { control, channel, lifecycle, _listener: listener, _storage: storage }
    }

    async fn running(dir: &TempDir, settings: &[(&str, &str)]) -> Self {
        let node = Self::start(dir, settings).await;
        node.lifecycle.caught_up().await.unwrap();
        node.lifecycle.unfence().await.unwrap();
        node
    }

    fn is_fenced(&self) -> bool {
        self.control.images().get().broker(NODE).unwrap().fenced
    }
}

async fn create(controller: &ControllerHandle, name: String) -> Result<ErrorCode, Refusal> {
    let topic = CreatableTopic { name, num_partitions: 1, replication_factor: 1, ..Default::default() };
    let request = CreateTopicsRequest { topics: vec![topic], ..Default::default() };
    let decision = controller.decide(move |controller, turn| {
        // So that no two decisions of a round are made in the same millisecond.
        std::thread::sleep(Duration::from_millis(2));
        controller.create_topics(&request, turn)
    });
    Ok(decision.await?.topics[0].error_code)
}

#[test]
fn a_broker_goes_through_its_states_without_waiting_for_a_timer() {
    story(async |dir| {
        let node = Node::start(dir, &[]).await;
        assert_eq!(node.lifecycle.state(), BrokerState::Starting);
        let image = node.lifecycle.caught_up().await.unwrap();
        assert_eq!(image.broker(NODE).map(|broker| broker.epoch), node.lifecycle.epoch());
        assert_eq!((node.lifecycle.state(), node.is_fenced()), (BrokerState::Recovery, true));

        node.lifecycle.unfence().await.unwrap();
        assert_eq!((node.lifecycle.state(), node.is_fenced()), (BrokerState::Running, false));
        node.control.images().wait_for(|image| image.controller(NODE).is_some()).await;

        node.lifecycle.shut_down().await;
        assert_eq!((node.lifecycle.state(), node.is_fenced()), (BrokerState::ShuttingDown, true));
        node.control.stop().await.unwrap();
    });
}

#[test]
fn a_restart_keeps_the_topics_and_reuses_no_epoch_and_no_producer_id() {
    story(async |dir| {
        let mut seen = Vec::new();
        for expected in [ErrorCode::NONE, ErrorCode::TOPIC_ALREADY_EXISTS] {
            let node = Node::running(dir, &[]).await;
            let controller = node.control.controller();
            assert_eq!(create(&controller, "kept".into()).await, Ok(expected));
            let ids = ProducerIds::new(node.channel.clone(), node.lifecycle.clone());
            let (quorum, broker) =
                (controller.describe_quorum().await.unwrap().epoch, node.lifecycle.epoch().unwrap());
            seen.push((quorum.0, broker, ids.next().await.unwrap().0));
            // No controlled shutdown, so its session has not lapsed when it returns.
            node.control.stop().await.unwrap();
            let refusal = create(&controller, "late".into()).await.unwrap_err();
            assert_eq!(refusal.code, ErrorCode::NOT_CONTROLLER);
        }
        assert_eq!([(seen[0].0, seen[0].2), (seen[1].0, seen[1].2)], [(1, 0), (2, 1000)]);
        assert!(seen[0].1 < seen[1].1);
    });
}

#[test]
fn producer_ids_stay_distinct_across_blocks() {
    story(async |dir| {
        let node = Node::running(dir, &[]).await;
        let ids = ProducerIds::new(node.channel.clone(), node.lifecycle.clone());
        let mut drawn = BTreeSet::new();
        for _ in 0..25 {
            drawn.extend(join_all((0..100).map(|_| ids.next())).await.into_iter().map(Result::unwrap));
        }
        assert_eq!(drawn.len(), 2500);
        node.control.stop().await.unwrap();
    });
}

#[test]
fn requests_that_arrive_together_share_a_sync_and_are_published_before_their_replies() {
    story(async |dir| {
        let node = Node::running(dir, &[]).await;
        let (controller, images) = (node.control.controller(), node.control.images());
        // On the control thread, so that all are queued before the driver runs.
        let creations = node.control.executor().spawn(async move {
            let create_and_look = async |number| {
                assert_eq!(create(&controller, format!("t{number}")).await, Ok(ErrorCode::NONE));
                images.get().topic(&format!("t{number}")).is_some()
            };
            join_all((0..20).map(create_and_look)).await
        });
        assert_eq!(creations.await, [true; 20]);
        node.control.stop().await.unwrap();

        let log = fs::read(dir.path().join(METADATA_FOLDER).join("00000000000000000000.log")).unwrap();
        let shared = batches(log.into()).map(Result::unwrap).max_by_key(|batch| batch.header().record_count);
        let timestamps: Vec<_> = shared.unwrap().records().map(|record| record.unwrap().timestamp).collect();
        assert!(timestamps.len() >= 40, "a topic and a partition for each, but {} records", timestamps.len());
        assert_eq!(BTreeSet::from_iter(timestamps).len(), 1, "Kafka refuses a batch with several");
    });
}

#[test]
fn a_broker_that_is_fenced_while_it_runs_comes_back_at_once() {
    story(async |dir| {
        let node = Node::running(dir, &[]).await;
        let images = node.control.images();
        let before = images.get().offset();
        let after_a_pause = |controller: &mut klamm_controller::Controller,
                             mut turn: klamm_controller::Turn| {
            turn.now += Duration::from_secs(7200);
            controller.expire_sessions(turn)
        };
        node.control.controller().decide(after_a_pause).await.unwrap();
        let back = images.wait_for(|image| !image.broker(NODE).unwrap().fenced).await;
        assert!(back.offset() >= before + 2, "it was fenced, and unfenced again");
        node.control.stop().await.unwrap();
    });
}

#[test]
fn a_broker_that_falls_silent_is_fenced() {
    story(async |dir| {
        let quick = [("broker.heartbeat.interval.ms", "50"), ("broker.session.timeout.ms", "300")];
        let Node { control, lifecycle, .. } = Node::running(dir, &quick).await;
        drop(lifecycle);
        control.images().wait_for(|image| image.broker(NODE).unwrap().fenced).await;
        control.stop().await.unwrap();
    });
}

#[test]
fn a_failed_write_stops_the_controller_and_publishes_nothing() {
    story(async |dir| {
        let node = Node::running(dir, &[("metadata.log.segment.ms", "1")]).await;
        // The next append has to start a segment, in a folder that is gone.
        fs::rename(dir.path().join(METADATA_FOLDER), dir.path().join("elsewhere")).unwrap();
        time::sleep(Duration::from_millis(5)).await;
        let refusal = create(&node.control.controller(), "lost".into()).await.unwrap_err();
        assert_eq!(refusal.code, ErrorCode::NOT_CONTROLLER);
        assert!(node.control.images().get().topic("lost").is_none());

        let failure = node.control.failed().await;
        assert!(failure.to_string().contains(METADATA_FOLDER), "{failure}");
        node.lifecycle.shut_down().await;
        assert_eq!(node.control.stop().await, Err(failure));
    });
}
