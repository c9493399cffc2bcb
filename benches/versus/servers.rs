//! The clusters under test, and what their processes use.

use std::fs::{self, File};
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use clap::ValueEnum;
use tempfile::TempDir;

use crate::clients::{brokers, until};
use crate::java::java;

/// What `kafka-server-start.sh` gives the JVM.
const KAFKA_JVM: [&str; 7] = [
    "-Xmx1G",
    "-Xms1G",
    "-XX:+UseG1GC",
    "-XX:MaxGCPauseMillis=20",
    "-XX:InitiatingHeapOccupancyPercent=35",
    "-XX:+ExplicitGCInvokesConcurrent",
    "-XX:MaxInlineLevel=15",
];

#[derive(Clone, ValueEnum)]
pub enum Program {
    Klamm,
    Kafka,
    #[value(skip)]
    Running(String, Vec<u32>),
}

impl Program {
    pub fn name(&self) -> &str {
        match self {
            Self::Klamm => "Klamm",
            Self::Kafka => "Kafka",
            Self::Running(address, _) => address,
        }
    }

    fn command(&self, word: &str, class: &str) -> Command {
        if matches!(self, Self::Kafka) {
            return java(&KAFKA_JVM, class);
        }
        let mut command =
            Command::new(std::env::var_os("KLAMM").unwrap_or(env!("CARGO_BIN_EXE_klamm").into()));
        command.arg(word);
        command
    }
}

pub struct Target {
    pub program: Program,
    pub scale: f64,
}

/// Its nodes are numbered from 0, and are killed when it is dropped.
pub struct Cluster {
    pub bootstrap: String,
    program: Program,
    nodes: Vec<Child>,
    home: TempDir,
}

impl Target {
    pub fn scaled(&self, usual: usize) -> usize {
        ((usual as f64 * self.scale) as usize).max(1)
    }

    pub fn start(&self, size: usize) -> Cluster {
        self.start_with(size, |_| String::new())
    }

    /// `more` gives the last lines of a node's file, from its own `listeners`.
    pub fn start_with(&self, size: usize, more: impl Fn(&str) -> String) -> Cluster {
        let (program, home) = (self.program.clone(), tempfile::tempdir().expect("a folder can be made"));
        if let Program::Running(address, _) = &program {
            return Cluster { bootstrap: address.clone(), program, nodes: Vec::new(), home };
        }
        let ports = Vec::from_iter((0..size).map(|_| [free_port(), free_port()]));
        let list = |entry: &dyn Fn(usize) -> String| Vec::from_iter((0..size).map(entry)).join(",");
        let voters = list(&|id| format!("{id}@127.0.0.1:{}", ports[id][1]));
        let bootstrap = list(&|id| format!("127.0.0.1:{}", ports[id][0]));
        let mut cluster = Cluster { bootstrap, program, nodes: Vec::new(), home };
        for (id, [client, controller]) in ports.iter().enumerate() {
            let listeners = format!("PLAINTEXT://127.0.0.1:{client},CONTROLLER://127.0.0.1:{controller}");
            let settings = format!(
                "node.id={id}\nprocess.roles=broker,controller\ncontroller.listener.names=CONTROLLER\n\
                 listeners={listeners}\ncontroller.quorum.voters={voters}\nlog.dirs={}\n\
                 offsets.topic.replication.factor={size}\ntransaction.state.log.replication.factor={size}\n\
                 transaction.state.log.min.isr=1\ngroup.initial.rebalance.delay.ms=0\n{}",
                cluster.path(&id.to_string()).display(),
                more(&listeners)
            );
            let file = cluster.path(&format!("{id}.properties"));
            fs::write(&file, settings).expect("the folder can be written");
            let mut format = cluster.program.command("storage", "kafka.tools.StorageTool");
            crate::java::run(format.args(["format", "-t", "S2xhbW0gYmVuY2htYXJrcw", "-c"]).arg(file));
            cluster.nodes.push(cluster.spawn(id));
        }
        until("all brokers are listed", || brokers(&cluster) == size);
        cluster
    }
}

impl Cluster {
    /// A node's data is under its number.
    pub fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    fn spawn(&self, id: usize) -> Child {
        let log = File::create(self.path(&format!("{id}.out"))).expect("the folder can be written");
        let mut command = self.program.command("server", "kafka.Kafka");
        command.arg(self.path(&format!("{id}.properties"))).stdout(log.try_clone().expect("it is open"));
        command.stderr(log).spawn().expect("the server starts")
    }

    pub fn kill(&mut self, id: usize) {
        let _ = self.nodes[id].kill().and_then(|()| self.nodes[id].wait());
    }

    /// Stops it cleanly, and gives the time from its start until it `serves`.
    pub fn restart(&mut self, id: usize, serves: impl Fn(&Self)) -> Duration {
        let process = rustix::process::Pid::from_child(&self.nodes[id]);
        rustix::process::kill_process(process, rustix::process::Signal::TERM).expect("it runs");
        self.nodes[id].wait().expect("it is a child");
        let began = Instant::now();
        self.nodes[id] = self.spawn(id);
        serves(self);
        began.elapsed()
    }

    /// Not a number, for a server whose processes are not known.
    fn sum(&self, measure: impl Fn(PathBuf) -> f64) -> f64 {
        let ids = match &self.program {
            Program::Running(_, ids) => ids.clone(),
            _ => self.nodes.iter().map(Child::id).collect(),
        };
        let of = |id: &u32| {
            let folder = PathBuf::from(format!("/proc/{id}"));
            assert!(folder.exists(), "the server's process {id} has ended");
            measure(folder)
        };
        ids.iter().map(of).reduce(|a, b| a + b).unwrap_or(f64::NAN)
    }

    /// In seconds, without a JVM's compiler threads, which a broker that has run for long no longer pays for.
    pub fn cpu(&self) -> f64 {
        let ticks = |folder: PathBuf, name: &str| {
            let stat = fs::read_to_string(folder.join("stat")).unwrap_or_default();
            let fields = stat.rsplit_once(')').filter(|(head, _)| head.contains(name)).map_or("", |it| it.1);
            fields.split_whitespace().skip(11).take(2).filter_map(|it| it.parse::<f64>().ok()).sum::<f64>()
        };
        self.sum(|process| {
            let threads = fs::read_dir(process.join("task")).into_iter().flatten().flatten();
            let compiling: f64 = threads.map(|thread| ticks(thread.path(), "CompilerT")).sum();
            (ticks(process, "") - compiling) / rustix::param::clock_ticks_per_second() as f64
        })
    }

    pub fn resident_mib(&self) -> f64 {
        self.sum(|process| {
            let status = fs::read_to_string(process.join("status")).unwrap_or_default();
            let kib = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.split_whitespace().next());
            kib.and_then(|kib| kib.parse().ok()).unwrap_or(0.0) / 1024.0
        })
    }

    /// What `work` gives, and the seconds of time and of the server's CPU that it takes.
    pub fn measure<T>(&self, work: impl FnOnce() -> T) -> (T, f64, f64) {
        let (began, spent) = (Instant::now(), self.cpu());
        (work(), began.elapsed().as_secs_f64(), self.cpu() - spent)
    }

    /// The same for a second run, after one that warms the server up.
    pub fn measure_warm<T>(&self, mut work: impl FnMut() -> T) -> (T, f64, f64) {
        work();
        self.measure(work)
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        (0..self.nodes.len()).for_each(|id| self.kill(id));
    }
}

/// Below the range of outgoing connections, which could take it before the server does.
pub fn free_port() -> u16 {
    use std::sync::atomic::{AtomicU16, Ordering};
    static NEXT: AtomicU16 = AtomicU16::new(21_000);
    let mut ports = std::iter::repeat_with(|| NEXT.fetch_add(1, Ordering::Relaxed));
    ports.find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok()).expect("the search has no end")
}
