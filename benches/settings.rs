//! How long a changed setting takes to reach every broker of three, on loopback.
//!
//! Each round changes a cluster-wide default through one broker, in turn, and then asks each broker until it reports
//! the value. A broker does so only once its partitions run with it. The time is from sending the change to the last
//! such answer.

#![allow(clippy::disallowed_methods, clippy::disallowed_types)]

use std::fs;
use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use klamm_protocol::codec::{Reader, Request};
use klamm_protocol::frame::{decode_response, encode_request};
use klamm_protocol::messages::*;

const TARGET: Duration = Duration::from_millis(100);
const ROUNDS: usize = 300;
/// Of three replicas each, so that every broker has this many partitions to reconfigure.
const PARTITIONS: i32 = 100;
const PATIENCE: Duration = Duration::from_secs(60);
const KEY: &str = "message.max.bytes";
const BROKER: i8 = 4;

struct Node(Child);

impl Drop for Node {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// `ports` has a client port and a controller port for each node.
fn start(home: &Path, id: usize, ports: &[[u16; 2]]) -> io::Result<Node> {
    let voters =
        Vec::from_iter(ports.iter().enumerate().map(|(id, [_, port])| format!("{id}@127.0.0.1:{port}")));
    let ([client, controller], file) = (ports[id], home.join(format!("{id}.properties")));
    let settings = format!(
        "node.id={id}\nprocess.roles=broker,controller\ncontroller.listener.names=CONTROLLER\n\
         listeners=PLAINTEXT://127.0.0.1:{client},CONTROLLER://127.0.0.1:{controller}\n\
         controller.quorum.voters={}\nlog.dirs={}\n",
        voters.join(","),
        home.join(id.to_string()).display()
    );
    fs::write(&file, settings)?;
    let klamm = || Command::new(env!("CARGO_BIN_EXE_klamm"));
    let formatted =
        klamm().args(["storage", "format", "-t", "S2xhbW0gYmVuY2htYXJrcw", "-c"]).arg(&file).output()?;
    assert!(formatted.status.success(), "{}", String::from_utf8_lossy(&formatted.stderr));
    klamm().arg("server").arg(file).stderr(Stdio::null()).spawn().map(Node)
}

fn call<R: Request>(stream: &mut TcpStream, request: &R) -> io::Result<R::Response> {
    let (version, mut size) = (R::SCHEMA.versions.max, [0; 4]);
    stream.write_all(&encode_request(request, version, 0, Some("bench")).bytes)?;
    stream.read_exact(&mut size)?;
    let mut payload = vec![0; u32::from_be_bytes(size) as usize];
    stream.read_exact(&mut payload)?;
    Ok(decode_response::<R>(&mut Reader::new(payload.into()), version).map_err(io::Error::other)?.1)
}

fn until<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(value) = attempt() {
            return value;
        }
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_micros(200));
    }
}

fn round(brokers: &mut [TcpStream], number: usize) -> io::Result<Duration> {
    let value = Some((2_000_000 + number).to_string());
    let configs =
        vec![IncrementalAlterableConfig { name: KEY.into(), config_operation: 0, value: value.clone() }];
    let resource =
        IncrementalAlterConfigsResource { resource_type: BROKER, resource_name: String::new(), configs };
    let change = IncrementalAlterConfigsRequest { resources: vec![resource], validate_only: false };
    let began = Instant::now();
    let result = call(&mut brokers[number % brokers.len()], &change)?.responses.remove(0);
    assert!(result.error_code.is_ok(), "{result:?}");
    for (id, broker) in brokers.iter_mut().enumerate() {
        let (resource_name, configuration_keys) = (id.to_string(), Some(vec![KEY.into()]));
        let resources =
            vec![DescribeConfigsResource { resource_type: BROKER, resource_name, configuration_keys }];
        let question = DescribeConfigsRequest { resources, ..Default::default() };
        until("a broker has the value", || {
            (call(broker, &question).ok()?.results[0].configs[0].value == value).then_some(())
        });
    }
    Ok(began.elapsed())
}

fn main() -> io::Result<()> {
    let home = tempfile::tempdir()?;
    let free = [[(); 2]; 3].map(|pair| pair.map(|()| TcpListener::bind("127.0.0.1:0").expect("a free port")));
    let ports = free.map(|pair| pair.map(|socket| socket.local_addr().expect("it is bound").port()));
    let _nodes = (0..ports.len()).map(|id| start(home.path(), id, &ports)).collect::<io::Result<Vec<_>>>()?;
    let mut brokers =
        ports.map(|[port, _]| until("a broker listens", || TcpStream::connect(("127.0.0.1", port)).ok()));
    for broker in &brokers {
        broker.set_nodelay(true)?;
        broker.set_read_timeout(Some(PATIENCE))?;
    }
    let topic = CreatableTopic {
        name: "t".into(),
        num_partitions: PARTITIONS,
        replication_factor: 3,
        ..Default::default()
    };
    let created = call(&mut brokers[0], &CreateTopicsRequest { topics: vec![topic], ..Default::default() })?;
    assert!(created.topics[0].error_code.is_ok(), "{:?}", created.topics[0].error_message);
    // The first round also waits for the other brokers to create their logs.
    round(&mut brokers, 0)?;

    let mut times = (1..=ROUNDS).map(|number| round(&mut brokers, number)).collect::<io::Result<Vec<_>>>()?;
    times.sort();
    let [median, p99, slowest] = [ROUNDS / 2, ROUNDS * 99 / 100, ROUNDS - 1].map(|rank| times[rank]);
    println!(
        "a change reaches three brokers of {PARTITIONS} partitions each, over {ROUNDS} rounds: median {median:.1?}, \
         99th percentile {p99:.1?}, slowest {slowest:.1?} (target: {TARGET:?})"
    );
    Ok(())
}
