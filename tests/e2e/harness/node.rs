//! One node: a directory, a properties file and a process that dies with the test.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};

use klamm_protocol::messages::{ApiVersionsRequest, MetadataRequest};
use klamm_protocol::{DirectoryId, NodeId};
pub use klamm_requests::CLUSTER_ID;
use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};
use tempfile::TempDir;

use super::{Connection, kafka, run, until};

/// The program that serves a node's directory. It may change between starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Broker {
    Klamm,
    Kafka,
}

/// This checkout's debug build, unless `KLAMM_TEST_BINARY` names another.
pub fn klamm() -> Command {
    Command::new(std::env::var_os("KLAMM_TEST_BINARY").unwrap_or(env!("CARGO_BIN_EXE_klamm").into()))
}

/// The values of `process.roles`.
pub const COMBINED: &str = "broker,controller";
pub const BROKER: &str = "broker";
pub const CONTROLLER: &str = "controller";

pub struct Node {
    pub broker: Broker,
    pub id: NodeId,
    pub port: u16,
    pub controller_port: u16,
    pub settings: BTreeMap<String, String>,
    home: TempDir,
    process: Option<Child>,
    is_paused: bool,
}

impl Node {
    /// A combined node with a static quorum of one, neither formatted nor running.
    pub fn new(settings: &[(&str, &str)]) -> Self {
        let mut node = Self::member(1, COMBINED);
        node.set("controller.quorum.voters", format!("1@{}", node.controller_address()));
        settings.iter().for_each(|(key, value)| node.set(key, value));
        node
    }

    /// A node that has not been told where its quorum is.
    pub fn member(id: i32, roles: &str) -> Self {
        let port = free_ports(2);
        let (controller_port, name) = (port + 1, id.to_string());
        let home = tempfile::Builder::new().prefix("klamm-test-").tempdir().unwrap();
        let listener = |role| match role {
            BROKER => format!("PLAINTEXT://127.0.0.1:{port}"),
            _ => format!("CONTROLLER://127.0.0.1:{controller_port}"),
        };
        let listeners = Vec::from_iter(roles.split(',').map(listener)).join(",");
        let data = home.path().join("data");
        let defaults = [
            ("node.id", name.as_str()),
            ("process.roles", roles),
            ("listeners", &listeners),
            ("controller.listener.names", "CONTROLLER"),
            ("log.dirs", data.to_str().unwrap()),
            ("offsets.topic.replication.factor", "1"),
            ("offsets.topic.num.partitions", "2"),
            ("transaction.state.log.replication.factor", "1"),
            ("transaction.state.log.num.partitions", "2"),
            ("transaction.state.log.min.isr", "1"),
            ("group.initial.rebalance.delay.ms", "0"),
        ];
        let settings = defaults.iter().map(|&(key, value)| (key.into(), value.into())).collect();
        let broker = match std::env::var("KLAMM_TEST_BROKER").as_deref() {
            Ok("kafka") => Broker::Kafka,
            Ok("klamm") | Err(_) => Broker::Klamm,
            Ok(other) => panic!("KLAMM_TEST_BROKER is klamm or kafka, not {other:?}"),
        };
        Self {
            broker,
            id: NodeId(id),
            port,
            controller_port,
            settings,
            home,
            process: None,
            is_paused: false,
        }
    }

    /// A formatted node that serves.
    pub fn started(settings: &[(&str, &str)]) -> Self {
        let mut node = Self::new(settings);
        node.format(&[]);
        node.start();
        node
    }

    pub fn set(&mut self, key: &str, value: impl ToString) {
        self.settings.insert(key.to_owned(), value.to_string());
    }

    /// Finds the quorum by address (KIP-853). Format with `--standalone` after this.
    pub fn use_dynamic_quorum(&mut self) {
        let voter = self.settings.remove("controller.quorum.voters").unwrap();
        self.set("controller.quorum.bootstrap.servers", voter.strip_prefix("1@").unwrap());
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    pub fn controller_address(&self) -> String {
        format!("127.0.0.1:{}", self.controller_port)
    }

    pub fn has_role(&self, role: &str) -> bool {
        self.settings["process.roles"].contains(role)
    }

    /// Whether it has been started, and not stopped, killed or paused since.
    pub fn is_up(&self) -> bool {
        self.process.is_some() && !self.is_paused
    }

    pub fn directory_id(&self) -> DirectoryId {
        let text = fs::read_to_string(self.path("data/meta.properties")).unwrap();
        DirectoryId(
            text.lines().find_map(|line| line.strip_prefix("directory.id=")).unwrap().parse().unwrap(),
        )
    }

    /// A place that goes away with the node. Its data is in `data`.
    pub fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    /// The files of a partition with this extension, oldest first.
    pub fn files(&self, partition: &str, extension: &str) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.path("data").join(partition)).unwrap();
        let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
        paths.retain(|path| path.extension().is_some_and(|found| found == extension));
        paths.sort();
        paths
    }

    /// Writes the settings out, one a line in the order of their keys.
    pub fn properties(&self) -> PathBuf {
        let lines: String = self.settings.iter().map(|(key, value)| format!("{key}={value}\n")).collect();
        let path = self.path("server.properties");
        fs::write(&path, lines).unwrap();
        path
    }

    pub fn format(&self, flags: &[&str]) {
        self.format_as(CLUSTER_ID, flags);
    }

    pub fn format_as(&self, cluster_id: &str, flags: &[&str]) {
        let mut command = self.command("storage", "kafka.tools.StorageTool");
        run(command.args(["format", "-t", cluster_id, "-c"]).arg(self.properties()).args(flags));
    }

    /// The command that would start this node.
    pub fn server(&self) -> Command {
        let mut command = self.command("server", "kafka.Kafka");
        command.arg(self.properties());
        command
    }

    pub fn start(&mut self) {
        self.start_with(self.server());
    }

    pub fn start_with(&mut self, command: Command) {
        self.spawn(command);
        self.await_serving();
    }

    /// Starts the process without waiting, for a node that cannot serve until others run too.
    pub fn launch(&mut self) {
        self.spawn(self.server());
    }

    pub fn await_serving(&mut self) {
        until("the node serves", || {
            assert_eq!(self.exit_status(), None, "the node ended instead of serving");
            self.serves().unwrap_or(false)
        });
    }

    fn serves(&self) -> io::Result<bool> {
        if !self.has_role(BROKER) {
            let answer =
                Connection::open(self.controller_port)?.try_call(&ApiVersionsRequest::default(), 0)?;
            return Ok(answer.error_code.is_ok());
        }
        let metadata = Connection::open(self.port)?.try_call(&MetadataRequest::default(), 1)?;
        Ok(metadata.brokers.iter().any(|broker| broker.node_id == self.id))
    }

    /// Starts a node that must refuse to run. Gives its exit code and what it printed.
    pub fn refusal(&mut self) -> (i32, String) {
        self.refusal_of(self.server())
    }

    pub fn refusal_of(&mut self, command: Command) -> (i32, String) {
        let printed_before = self.output().len();
        self.spawn(command);
        (self.wait().code().expect("an exit, not a crash"), self.output().split_off(printed_before))
    }

    /// Sends SIGTERM and requires a clean exit.
    pub fn stop(&mut self) {
        self.stop_with(Signal::TERM);
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(self.process.as_ref().unwrap()), signal).unwrap();
    }

    /// Freezes the process, whose connections stay open.
    pub fn pause(&mut self) {
        self.signal(Signal::STOP);
        waitpid(Some(Pid::from_child(self.process.as_ref().unwrap())), WaitOptions::UNTRACED).unwrap();
        self.is_paused = true;
    }

    pub fn resume(&mut self) {
        self.signal(Signal::CONT);
        self.is_paused = false;
    }

    pub fn stop_with(&mut self, signal: Signal) {
        self.signal(signal);
        let status = self.wait();
        // The JVM reports the signal in its exit code even after a clean stop.
        assert!(status.success() || self.broker == Broker::Kafka, "the node ended with {status}");
    }

    /// Sends SIGKILL.
    pub fn kill(&mut self) {
        assert_eq!(self.exit_status(), None, "the node had already ended");
        self.process.as_mut().unwrap().kill().unwrap();
        self.wait();
    }

    pub fn connect(&self) -> Connection {
        Connection::open(self.port).unwrap()
    }

    pub fn connect_to_controller(&self) -> Connection {
        Connection::open(self.controller_port).unwrap()
    }

    /// All that the node has printed, over all its starts.
    pub fn output(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.path("output")).unwrap_or_default()).into_owned()
    }

    /// The most memory that the process has had resident, in bytes.
    #[cfg(target_os = "linux")]
    pub fn peak_memory(&self) -> usize {
        self.memory("VmHWM:")
    }

    /// What it has resident now, without the pages of its program.
    #[cfg(target_os = "linux")]
    pub fn heap(&self) -> usize {
        self.memory("RssAnon:")
    }

    #[cfg(target_os = "linux")]
    fn memory(&self, field: &str) -> usize {
        let status =
            fs::read_to_string(format!("/proc/{}/status", self.process.as_ref().unwrap().id())).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
        line.trim().trim_end_matches(" kB").parse::<usize>().unwrap() << 10
    }

    #[cfg(target_os = "linux")]
    pub fn descriptors(&self) -> usize {
        fs::read_dir(format!("/proc/{}/fd", self.process.as_ref().unwrap().id())).unwrap().count()
    }

    /// How many of its threads have names that start with `prefix`.
    #[cfg(target_os = "linux")]
    pub fn threads(&self, prefix: &str) -> usize {
        let threads = fs::read_dir(format!("/proc/{}/task", self.process.as_ref().unwrap().id())).unwrap();
        let names = threads.filter_map(|thread| fs::read_to_string(thread.ok()?.path().join("comm")).ok());
        names.filter(|name| name.starts_with(prefix)).count()
    }

    fn command(&self, subcommand: &str, class: &str) -> Command {
        match self.broker {
            Broker::Kafka => kafka::java(class),
            Broker::Klamm => {
                let mut command = klamm();
                command.arg(subcommand);
                command
            }
        }
    }

    fn spawn(&mut self, mut command: Command) {
        assert!(self.process.is_none(), "the node is running");
        let output = File::options().create(true).append(true).open(self.path("output")).unwrap();
        command.current_dir(self.home.path()).stdin(Stdio::null());
        self.process = Some(command.stdout(output.try_clone().unwrap()).stderr(output).spawn().unwrap());
    }

    fn exit_status(&mut self) -> Option<ExitStatus> {
        self.process.as_mut().unwrap().try_wait().unwrap()
    }

    pub fn wait(&mut self) -> ExitStatus {
        until("the node ends", || self.exit_status().is_some());
        self.is_paused = false;
        self.process.take().unwrap().wait().unwrap()
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        if let Some(mut process) = self.process.take() {
            let _ = process.kill();
            let _ = process.wait();
        }
        let output = self.output();
        if std::thread::panicking() {
            self.home.disable_cleanup(true);
            let (id, port, home) = (self.id, self.port, self.home.path().display());
            eprintln!("--- node {id} on port {port}, whose files are kept in {home}, printed:\n{output}");
        } else {
            // A panic on one thread need not end a debug build, and no test may pass over one.
            assert!(!output.contains("panicked at"), "the node panicked:\n{output}");
        }
    }
}

/// The first of `count` ports below the range of outgoing connections, so that nothing takes them while their
/// node restarts.
pub fn free_ports(count: u16) -> u16 {
    static TAKEN: AtomicU32 = AtomicU32::new(0);
    let first = std::process::id().wrapping_mul(997) % 20_000;
    let next = || (10_000 + (first + TAKEN.fetch_add(count.into(), Ordering::Relaxed)) % 20_000) as u16;
    std::iter::repeat_with(next)
        .find(|&port| (port..port + count).all(|port| TcpListener::bind(("127.0.0.1", port)).is_ok()))
        .unwrap()
}
