//! The nodes of a run, their settings and their hardware.
//!
//! Sizes and intervals are tiny, so that half a minute holds the rolls, snapshots and expiries of months.

use std::path::PathBuf;
use std::time::Duration;

use klamm_metadata::MetadataVersion;
use klamm_protocol::NodeId;
use klamm_runtime::sim::{Conditions, Delay, Rng};

use super::security::Logins;
use super::{Aim, Profile, Settings, choose, setting};

pub const CLIENT_PORT: u16 = 9092;
pub const SUBSCRIBER_SESSION_MS: i32 = 2_000;
pub const CONTROLLER_PORT: u16 = 9093;
pub const MAX_BATCH_BYTES: usize = 1000;
/// Nodes that are only controllers are numbered from here.
const FIRST_SEPARATE_CONTROLLER: i32 = 11;
const RACK_AWARE_SELECTOR: &str = "org.apache.kafka.common.replica.RackAwareReplicaSelector";

#[derive(Clone, Debug, PartialEq)]
pub struct Cluster {
    pub metadata_version: i16,
    pub has_elr: bool,
    /// `None` for that of a new cluster.
    pub transaction_version: Option<i16>,
    pub dynamic_quorum: bool,
    /// With these, every listener takes a login, and there is an authorizer.
    pub logins: Option<Logins>,
    /// What every node's file has.
    pub settings: Settings,
    pub nodes: Vec<NodeSpec>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct NodeSpec {
    pub id: NodeId,
    pub is_broker: bool,
    pub is_controller: bool,
    /// From the start. In a dynamic quorum, a controller can wait to be added.
    pub is_voter: bool,
    pub log_dirs: Vec<PathBuf>,
    pub metadata_dir: PathBuf,
    pub settings: Settings,
}

/// The waits that a cluster's settings allow, from which faults and deadlines take their lengths.
#[derive(Clone, Copy)]
pub struct Timeouts {
    pub quorum_fetch: Duration,
    /// One round of an election that nobody wins.
    pub election: Duration,
    pub session: Duration,
    pub replica_lag: Duration,
    /// The longest that a node waits for another's reply, or before it asks again.
    pub request: Duration,
}

impl Cluster {
    pub(super) fn draw(rng: &mut Rng, aim: Aim, profile: Profile) -> Self {
        let (brokers, voters): (&[i32], &[i32]) = match aim {
            Aim::Storage if rng.one_in(5) => (&[2, 3], &[1]),
            Aim::Storage => (&[1], &[1]),
            Aim::ControllerFailover => (&[1, 2, 3, 3], &[3, 3, 3, 5]),
            Aim::Fencing => (&[2, 3, 3, 3, 4], &[1, 3, 3]),
            Aim::Isr => (&[2, 3, 3, 3, 3, 4, 5], &[1, 1, 3]),
            Aim::Mix => (&[1, 2, 3, 3, 3, 3, 4, 5], &[1, 3, 3, 3, 3, 5]),
        };
        let is_budgeted = profile == Profile::Budgeted;
        let (brokers, voters) = (rng.pick(brokers).max(1 + i32::from(is_budgeted)), rng.pick(voters));
        let versions = MetadataVersion::all().filter(|version| version.allows_elr() || !is_budgeted);
        let any = rng.pick(&versions.collect::<Vec<_>>());
        let version = rng.pick(&[any, MetadataVersion::LATEST]);
        let dynamic_quorum = rng.one_in(2);

        let is_separate = rng.one_in(if aim == Aim::Storage { 10 } else { 3 });
        let first_controller = if is_separate { FIRST_SEPARATE_CONTROLLER } else { 1 };
        let has_spare = dynamic_quorum && aim != Aim::Storage && voters < 5 && rng.one_in(3);
        let controllers = first_controller..first_controller + voters + i32::from(has_spare);
        let racks = rng.pick(&[0, 2, 3]);
        let ids =
            (1..controllers.end.max(brokers + 1)).filter(|id| *id <= brokers || controllers.contains(id));
        let nodes = ids.map(|id| {
            let mut node = NodeSpec::draw(rng, NodeId(id), id <= brokers, controllers.contains(&id), profile);
            node.is_voter &= id < first_controller + voters;
            node.settings
                .extend((node.is_broker && racks > 0).then(|| setting("broker.rack", rack(id % racks))));
            node
        });
        let nodes = nodes.collect();

        let mut settings = timeouts(rng);
        settings.extend(replication(rng, brokers, profile));
        settings.extend(knobs(rng));
        settings.extend(
            (racks > 0 && rng.one_in(2)).then(|| setting("replica.selector.class", RACK_AWARE_SELECTOR)),
        );
        let has_elr = version.allows_elr() && (is_budgeted || !rng.one_in(3));
        Self {
            metadata_version: version.level(),
            has_elr,
            transaction_version: None,
            dynamic_quorum,
            logins: None,
            settings,
            nodes,
        }
    }

    pub fn brokers(&self) -> impl Iterator<Item = &NodeSpec> {
        self.nodes.iter().filter(|node| node.is_broker)
    }

    pub fn voters(&self) -> impl Iterator<Item = &NodeSpec> {
        self.nodes.iter().filter(|node| node.is_voter)
    }

    /// A setting that all nodes share, or else Kafka's default for it.
    pub fn get<T: std::str::FromStr>(&self, key: &str, default: T) -> T {
        let value = self.settings.iter().rfind(|(name, _)| name == key);
        value.and_then(|(_, value)| value.parse().ok()).unwrap_or(default)
    }

    pub fn timeouts(&self) -> Timeouts {
        let ms = |key, default| Duration::from_millis(self.get(key, default));
        Timeouts {
            quorum_fetch: ms("controller.quorum.fetch.timeout.ms", 2_000),
            election: 2 * ms("controller.quorum.election.timeout.ms", 1_000)
                + ms("controller.quorum.election.backoff.max.ms", 1_000),
            session: ms("broker.session.timeout.ms", 9_000),
            replica_lag: ms("replica.lag.time.max.ms", 30_000),
            request: ms("request.timeout.ms", 30_000)
                .max(ms("replica.socket.timeout.ms", 30_000))
                .max(ms("socket.connection.setup.timeout.ms", 10_000))
                .max(ms("replica.fetch.backoff.ms", 1_000))
                .max(ms("controller.quorum.retry.backoff.ms", 20)),
        }
    }

    /// How long a leader may keep a small write from its followers, waiting for more.
    pub fn replication_hold(&self) -> Duration {
        let waits_for_more = self.get("replica.fetch.min.bytes", 1) > 1;
        Duration::from_millis(if waits_for_more { self.get("replica.fetch.wait.max.ms", 500) } else { 0 })
    }

    /// How long retention can take to notice a segment, and then to remove its files.
    pub fn deletion_delay(&self) -> Duration {
        let check = self.get("log.initial.task.delay.ms", 30_000)
            + self.get("log.retention.check.interval.ms", 300_000);
        Duration::from_millis(check + self.get("log.segment.delete.delay.ms", 60_000))
    }

    /// The whole of a node's `server.properties`.
    pub fn file(&self, node: &NodeSpec) -> Settings {
        let (host, is_dynamic) = (node.host(), self.dynamic_quorum);
        let listeners = [
            node.is_broker.then(|| format!("PLAINTEXT://:{CLIENT_PORT}")),
            node.is_controller.then(|| format!("CONTROLLER://{host}:{CONTROLLER_PORT}")),
        ];
        let quorum = self.nodes.iter().filter(|node| node.is_controller).map(|node| match is_dynamic {
            true => format!("{}:{CONTROLLER_PORT}", node.host()),
            false => format!("{}@{}:{CONTROLLER_PORT}", node.id, node.host()),
        });
        let quorum_key =
            if is_dynamic { "controller.quorum.bootstrap.servers" } else { "controller.quorum.voters" };
        let own = [
            setting("node.id", node.id),
            setting("process.roles", node.roles()),
            setting("controller.listener.names", "CONTROLLER"),
            setting("listeners", commas(listeners.into_iter().flatten())),
            setting("log.dirs", commas(node.log_dirs.iter().map(|dir| dir.display()))),
            setting("metadata.log.dir", node.metadata_dir.display()),
            setting("message.max.bytes", MAX_BATCH_BYTES),
            setting("auto.create.topics.enable", false),
            setting(quorum_key, commas(quorum)),
            // Where Kafka's defaults would turn the clients away, or have a node give up in a long fault.
            setting("offsets.topic.replication.factor", self.brokers().count().min(3)),
            setting("transaction.state.log.replication.factor", self.brokers().count().min(3)),
            setting("group.min.session.timeout.ms", 500),
            setting("group.initial.rebalance.delay.ms", 0),
            setting("group.consumer.min.session.timeout.ms", 500),
            setting("group.consumer.session.timeout.ms", SUBSCRIBER_SESSION_MS),
            setting("group.consumer.min.heartbeat.interval.ms", 100),
            setting("group.consumer.heartbeat.interval.ms", 300),
            setting("initial.broker.registration.timeout.ms", i32::MAX),
        ];
        let own = own.into_iter().chain(self.logins.into_iter().flat_map(Logins::settings));
        own.chain(self.settings.iter().chain(&node.settings).cloned()).collect()
    }

    pub(super) fn summary(&self) -> String {
        let (nodes, brokers, voters) = (self.nodes.len(), self.brokers().count(), self.voters().count());
        let (quorum, elr) = (self.quorum_kind(), if self.has_elr { "on" } else { "off" });
        let version = self.metadata_version;
        format!(
            "nodes {nodes}, brokers {brokers}, {quorum} voters {voters}, metadata.version {version}, ELR {elr}"
        )
    }

    pub fn quorum_kind(&self) -> &'static str {
        if self.dynamic_quorum { "dynamic" } else { "static" }
    }
}

impl NodeSpec {
    fn draw(rng: &mut Rng, id: NodeId, is_broker: bool, is_controller: bool, profile: Profile) -> Self {
        let dirs = if is_broker { rng.pick(&[1, 1, 2, 3]) } else { 1 };
        let mut node = Self::new(id, is_broker, is_controller);
        node.set_disks(dirs, is_broker && rng.one_in(3));
        let flush_messages: &[&str] =
            if profile == Profile::Synced { &["1"] } else { &["", "", "", "", "1", "7", "40"] };
        let settings = choose(
            rng,
            &[
                ("num.network.threads", &["1", "3"]),
                ("num.io.threads", &["1", "2", "8"]),
                ("num.recovery.threads.per.data.dir", &["1", "2"]),
                ("num.replica.fetchers", &["", "", "2"]),
                ("log.flush.interval.messages", flush_messages),
                ("log.flush.interval.ms", &["", "", "", "50", "2000"]),
                ("log.flush.offset.checkpoint.interval.ms", &["", "400", "3000"]),
                ("replica.high.watermark.checkpoint.interval.ms", &["", "700"]),
                ("max.incremental.fetch.session.cache.slots", &["", "", "1"]),
                ("replica.fetch.max.bytes", &["", "", "1", "700"]),
                ("replica.fetch.response.max.bytes", &["", "", "1500"]),
                ("group.max.size", &["", "3"]),
                ("controlled.shutdown.enable", &["", "", "", "false"]),
            ],
        );
        Self { settings, ..node }
    }

    /// With one disk, and no settings of its own.
    pub fn new(id: NodeId, is_broker: bool, is_controller: bool) -> Self {
        let (log_dirs, metadata_dir, settings) = Default::default();
        let mut node =
            Self { id, is_broker, is_controller, is_voter: is_controller, log_dirs, metadata_dir, settings };
        node.set_disks(1, false);
        node
    }

    pub fn set_disks(&mut self, count: usize, has_metadata_disk: bool) {
        self.log_dirs = (0..count).map(|index| format!("/disk-{index}/data").into()).collect();
        self.metadata_dir = if has_metadata_disk { "/metadata".into() } else { self.log_dirs[0].clone() };
    }

    pub fn fetchers(&self, cluster: &Cluster) -> usize {
        let own = self.settings.iter().rfind(|(key, _)| key == "num.replica.fetchers");
        own.and_then(|(_, count)| count.parse().ok()).unwrap_or(cluster.get("num.replica.fetchers", 1))
    }

    pub fn has_metadata_disk(&self) -> bool {
        !self.log_dirs.contains(&self.metadata_dir)
    }

    pub fn host(&self) -> String {
        format!("node-{}", self.id)
    }

    pub fn rack(&self) -> Option<&str> {
        self.settings.iter().find(|(key, _)| key == "broker.rack").map(|(_, rack)| rack.as_str())
    }

    pub fn roles(&self) -> &'static str {
        match (self.is_broker, self.is_controller) {
            (true, true) => "broker,controller",
            (true, false) => "broker",
            (false, _) => "controller",
        }
    }
}

fn rack(index: i32) -> String {
    format!("rack-{index}")
}

fn commas<T: ToString>(items: impl Iterator<Item = T>) -> String {
    items.map(|item| item.to_string()).collect::<Vec<_>>().join(",")
}

/// Mostly far below Kafka's defaults, so that a short run outlasts each of them many times.
fn timeouts(rng: &mut Rng) -> Settings {
    let (fetch, session, lag) = match rng.one_in(20) {
        true => (2_000, 9_000, 10_000),
        false => (rng.pick(&[600, 1_000]), rng.pick(&[1_200, 2_000, 3_000]), rng.pick(&[700, 1_500, 4_000])),
    };
    let request = rng.pick(&[1_500, 3_000]);
    vec![
        setting("controller.quorum.fetch.timeout.ms", fetch),
        setting("controller.quorum.election.timeout.ms", fetch / 2),
        setting("controller.quorum.election.backoff.max.ms", fetch / 2),
        setting("controller.quorum.request.timeout.ms", fetch),
        setting("controller.quorum.retry.backoff.ms", 50),
        setting("broker.session.timeout.ms", session),
        setting("broker.heartbeat.interval.ms", session / 4),
        setting("replica.lag.time.max.ms", lag),
        setting("replica.fetch.wait.max.ms", rng.pick(&[200, 500])),
        setting("replica.fetch.backoff.ms", rng.pick(&[200, 1_000])),
        setting("replica.socket.timeout.ms", request),
        setting("request.timeout.ms", request),
        setting("socket.connection.setup.timeout.ms", request),
        setting("initial.broker.registration.timeout.ms", 600_000),
    ]
}

fn replication(rng: &mut Rng, brokers: i32, profile: Profile) -> Settings {
    let replicas = if profile == Profile::Power { 1 } else { brokers.min(rng.pick(&[2, 3, 3])) };
    let min_isr = if profile == Profile::Budgeted { 2 } else { rng.range(1..=replicas.min(2)) };
    vec![
        setting("offsets.topic.replication.factor", replicas),
        setting("offsets.topic.num.partitions", rng.pick(&[1, 1, 3])),
        setting("min.insync.replicas", min_isr),
        setting("unclean.leader.election.enable", profile == Profile::Disaster && rng.one_in(2)),
        setting("klamm.fast.failover", !rng.one_in(3)),
    ]
}

fn knobs(rng: &mut Rng) -> Settings {
    choose(
        rng,
        &[
            ("log.initial.task.delay.ms", &["0", "1000"]),
            ("log.retention.check.interval.ms", &["400", "2000"]),
            ("log.segment.delete.delay.ms", &["0", "300", "4000"]),
            ("log.roll.ms", &["", "", "2000"]),
            ("internal.metadata.log.segment.bytes", &["", "2048", "2048", "8192"]),
            ("metadata.log.max.record.bytes.between.snapshots", &["", "300", "1500", "1500"]),
            ("metadata.log.max.snapshot.interval.ms", &["", "", "2000"]),
            ("metadata.max.retention.bytes", &["", "1", "1", "4096"]),
            ("internal.metadata.delete.delay.millis", &["0", "1000"]),
            ("metadata.max.idle.interval.ms", &["", "0", "2000"]),
            ("controller.quorum.fetch.max.bytes", &["", "", "200"]),
            ("controller.quorum.fetch.snapshot.max.bytes", &["", "500"]),
            ("offsets.load.buffer.size", &["", "100"]),
            ("offsets.commit.timeout.ms", &["1500"]),
            ("group.min.session.timeout.ms", &["500"]),
            ("group.initial.rebalance.delay.ms", &["0", "0", "500"]),
        ],
    )
}

pub(super) fn hardware(rng: &mut Rng, profile: Profile, cluster: &Cluster) -> Conditions {
    let mut delay = |usual: &[u64], rare: &[u64]| Delay {
        usual_max_ms: rng.pick(usual),
        rare_max_ms: rng.pick(rare),
        rare_one_in: if profile == Profile::Calm { 0 } else { rng.pick(&[0, 200, 2_000]) },
    };
    Conditions {
        network: delay(&[0, 1, 2, 8], &[30, 300, 1500]),
        disk: delay(if profile == Profile::Calm { &[0, 1] } else { &[0, 0, 1, 2, 5] }, &[20, 100, 500, 4000]),
        socket_buffer: rng.pick(&[512, 4096, 256 << 10]),
        short_io_one_in: rng.pick(&[0, 0, 3, 30]),
        loses_all_unsynced: false,
        cold_read_one_in: rng.pick(&[0, 2, 20]),
        // A controller gives a sixteenth of it to the other nodes' connections.
        open_file_limit: 256 * cluster.nodes.len() as u64,
    }
}
