//! How soon a node with 10,000 partitions serves after a swap, and after a restart of Kafka itself.
//!
//! Each start follows a clean stop of Kafka, and is timed until every partition has acknowledged a write. It needs a
//! JDK and Maven, and for Kafka a limit of some 11,000 open files.

#![allow(clippy::disallowed_methods, clippy::disallowed_types)]

mod support;

use std::io;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use klamm_protocol::batch::BatchBuilder;
use klamm_protocol::messages::{MetadataRequest, PartitionProduceData, ProduceRequest, TopicProduceData};
use rustix::process::{Pid, Signal, kill_process};
use support::{Cluster, call, create_topic, klamm, until};

const TOPICS: usize = 100;
const PARTITIONS: i32 = 100;
/// So that asking does not slow the node that is starting.
const PAUSE: Duration = Duration::from_millis(20);

/// With the heap and the collector of `kafka-server-start.sh`.
fn kafka(home: &Path) -> Command {
    let mut command = Command::new("java");
    command.args(["-Xms1G", "-Xmx1G", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20"]);
    command.args(["-Dorg.slf4j.simpleLogger.defaultLogLevel=error", "-cp"]);
    command.arg(home.join("libs/*")).arg("kafka.Kafka");
    command
}

fn write_everywhere(cluster: &Cluster) {
    let mut broker = cluster.connect(0);
    let topics = until("it knows every topic", || {
        let request = MetadataRequest { topics: None, ..Default::default() };
        Some(call(&mut broker, &request).ok()?.topics).filter(|topics| topics.len() == TOPICS)
    });
    let now = std::time::UNIX_EPOCH.elapsed().expect("it is later").as_millis() as i64;
    let records = BatchBuilder::new().push(now, None, Some(b"x")).build().to_bytes();
    let write = |index| PartitionProduceData { index, records: Some(records.clone().into()) };
    for topic in topics {
        let partition_data = (0..PARTITIONS).map(write).collect();
        let topic_data =
            vec![TopicProduceData { topic_id: topic.topic_id, partition_data, ..Default::default() }];
        let request = ProduceRequest { acks: -1, timeout_ms: 30_000, topic_data, ..Default::default() };
        until("every partition takes a write", || {
            let answers = call(&mut broker, &request).ok()?.responses.remove(0).partition_responses;
            answers.iter().all(|answer| answer.error_code.is_ok()).then_some(()).or_else(|| {
                std::thread::sleep(PAUSE);
                None
            })
        });
    }
}

/// Stops the node, and times the start of `program` in its place.
fn hand_over(cluster: &mut Cluster, program: &mut Command) -> io::Result<f64> {
    kill_process(Pid::from_child(&cluster.nodes[0]), Signal::TERM)?;
    cluster.nodes[0].wait()?;
    let began = Instant::now();
    program.arg(cluster.home.path().join("0.properties"));
    cluster.nodes[0] = program.stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    write_everywhere(cluster);
    Ok(began.elapsed().as_secs_f64())
}

fn main() -> io::Result<()> {
    let home = Path::new(env!("CARGO_TARGET_TMPDIR")).join("kafka");
    let fetch = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/kafka/fetch");
    assert!(Command::new(fetch).arg(&home).status()?.success());

    let mut cluster = Cluster::start(1, "")?;
    let mut broker = cluster.connect(0);
    (0..TOPICS).for_each(|number| create_topic(&mut broker, &format!("t{number}"), PARTITIONS, 1));
    write_everywhere(&cluster);
    hand_over(&mut cluster, &mut kafka(&home))?;
    let restart = hand_over(&mut cluster, &mut kafka(&home))?;
    let swap = hand_over(&mut cluster, klamm().arg("server"))?;
    println!(
        "10,000 partitions are served {swap:.1} s after a swap (target: Kafka's own restart, {restart:.1} s)"
    );
    Ok(())
}
