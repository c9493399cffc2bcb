//! How soon a coordinator serves a million offsets: from the start of the process to its first answer.
//!
//! Ten thousand groups have each committed a hundred partitions, all to one partition of `__consumer_offsets`. The
//! log is in the page cache. The time includes the rest of the node's start.

#![allow(
    clippy::disallowed_methods,
    clippy::disallowed_types,
    reason = "it is a client, outside the runtime"
)]

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use klamm_protocol::codec::{Reader, Request};
use klamm_protocol::frame::{decode_response, encode_request};
use klamm_protocol::messages::*;
use klamm_protocol::{ErrorCode, Offset};
use rustix::process::{Pid, Signal, kill_process};

const TARGET: Duration = Duration::from_secs(2);
const GROUPS: i64 = 10_000;
const PARTITIONS: i32 = 100;
const PATIENCE: Duration = Duration::from_secs(60);

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

/// Dropping it stops it cleanly.
struct Node(Child);

impl Node {
    fn start(home: &Path, [port, controller]: [u16; 2]) -> Outcome<Self> {
        let settings = [
            format!("listeners=PLAINTEXT://127.0.0.1:{port},CONTROLLER://127.0.0.1:{controller}"),
            format!("advertised.listeners=PLAINTEXT://127.0.0.1:{port}"),
            format!("controller.quorum.voters=1@127.0.0.1:{controller}"),
            format!("num.partitions={PARTITIONS}"),
            "offsets.topic.num.partitions=1".to_owned(),
        ];
        let mut command = Command::new(env!("CARGO_BIN_EXE_klamm"));
        command.arg("server").args(settings.iter().flat_map(|setting| ["--override", setting]));
        Ok(Self(command.current_dir(home).stderr(Stdio::null()).spawn()?))
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        let _ = kill_process(Pid::from_child(&self.0), Signal::TERM);
        let _ = self.0.wait();
    }
}

fn call<R: Request>(stream: &mut TcpStream, request: &R, version: i16) -> Outcome<R::Response> {
    stream.write_all(&encode_request(request, version, 0, None).bytes)?;
    let mut size = [0; 4];
    stream.read_exact(&mut size)?;
    let mut frame = vec![0; u32::from_be_bytes(size) as usize];
    stream.read_exact(&mut frame)?;
    Ok(decode_response::<R>(&mut Reader::new(frame.into()), version)?.1)
}

fn until<T>(mut attempt: impl FnMut() -> Option<T>) -> Outcome<T> {
    let deadline = Instant::now() + PATIENCE;
    while Instant::now() < deadline {
        match attempt() {
            Some(found) => return Ok(found),
            None => std::thread::sleep(Duration::from_millis(1)),
        }
    }
    Err("the node does not answer".into())
}

fn main() -> Outcome {
    let home = tempfile::tempdir()?;
    let free = [TcpListener::bind("127.0.0.1:0")?, TcpListener::bind("127.0.0.1:0")?];
    let ports = [free[0].local_addr()?.port(), free[1].local_addr()?.port()];
    drop(free);
    let connect = || until(|| TcpStream::connect(("127.0.0.1", ports[0])).ok());

    let node = Node::start(home.path(), ports)?;
    let mut stream = connect()?;
    let topics = Some(vec![MetadataRequestTopic { name: Some("t".into()), ..Default::default() }]);
    call(&mut stream, &MetadataRequest { topics, ..Default::default() }, 4)?;
    call(&mut stream, &FindCoordinatorRequest { key: "any".into(), ..Default::default() }, 3)?;
    for group in 1..=GROUPS {
        let at = |partition_index| OffsetCommitRequestPartition {
            partition_index,
            committed_offset: Offset(group),
            ..Default::default()
        };
        let partitions = (0..PARTITIONS).map(at).collect();
        let topics = vec![OffsetCommitRequestTopic { name: "t".into(), partitions, ..Default::default() }];
        let request =
            OffsetCommitRequest { group_id: format!("group-{group}"), topics, ..Default::default() };
        let is_stored = |answer: &OffsetCommitResponse| {
            answer
                .topics
                .iter()
                .flat_map(|topic| &topic.partitions)
                .all(|it| it.error_code == ErrorCode::NONE)
        };
        until(|| call(&mut stream, &request, 8).ok().filter(is_stored))?;
    }
    drop(node);

    let started = Instant::now();
    let _node = Node::start(home.path(), ports)?;
    let mut stream = connect()?;
    let request =
        OffsetFetchRequest { group_id: format!("group-{GROUPS}"), topics: None, ..Default::default() };
    let answer = until(|| call(&mut stream, &request, 7).ok().filter(|it| it.error_code == ErrorCode::NONE))?;
    let elapsed = started.elapsed();
    let offsets = answer.topics.iter().flat_map(|topic| &topic.partitions).map(|it| it.committed_offset);
    assert_eq!(Vec::from_iter(offsets), [Offset(GROUPS); PARTITIONS as usize]);
    println!(
        "{} offsets are served {elapsed:.2?} after the start (target: {TARGET:?})",
        GROUPS * i64::from(PARTITIONS)
    );
    Ok(())
}
