//! How closely a move keeps to its throttle, and how long a scrape takes.
//!
//! The move gives a partition of 100 MB a second replica, and is timed from the start of `klamm topics set-replicas`
//! to its end. The scrapes are of one broker with 10,000 partitions in 100 topics.

#![allow(clippy::disallowed_methods, clippy::disallowed_types)]

mod support;

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use support::{Cluster, create_topic, free_ports, klamm, until};

const RECORDS: usize = 100_000;
const RECORD_BYTES: usize = 1000;
const RATE: f64 = 10e6;
const SCRAPES: usize = 100;
const SCRAPE_TARGET: Duration = Duration::from_millis(100);

fn command(cluster: &Cluster, words: &str) -> Command {
    let mut command = klamm();
    command.args(words.split(' ')).arg("-b").arg(format!("127.0.0.1:{}", cluster.ports[0][0]));
    command
}

fn throttled_move() -> io::Result<()> {
    let cluster = Cluster::start(2, "")?;
    let mut brokers = [0, 1].map(|id| cluster.connect(id));
    create_topic(&mut brokers[0], "t", 1, 1);
    let mut producer = command(&cluster, "produce t").stdin(Stdio::piped()).spawn()?;
    let lines = format!("{}\n", "x".repeat(RECORD_BYTES)).repeat(RECORDS);
    producer.stdin.take().expect("it is piped").write_all(lines.as_bytes())?;
    assert!(producer.wait()?.success());

    let began = Instant::now();
    let moved = command(&cluster, &format!("topics set-replicas t 2 --json --throttle {RATE}")).output()?;
    let seconds = began.elapsed().as_secs_f64();
    assert!(moved.status.success(), "{}", String::from_utf8_lossy(&moved.stderr));
    let bytes =
        serde_json::from_slice::<serde_json::Value>(&moved.stdout)?["bytes"].as_f64().expect("a size");
    println!(
        "a move of {:.0} MB at {} MB/s takes {seconds:.2} s: {:+.1}% off its rate (target: within 10%)",
        bytes / 1e6,
        RATE / 1e6,
        (bytes / seconds / RATE - 1.0) * 100.0
    );
    Ok(())
}

fn scrape(port: u16) -> io::Result<String> {
    let (mut stream, mut reply) = (TcpStream::connect(("127.0.0.1", port))?, String::new());
    stream.write_all(b"GET /metrics HTTP/1.1\r\n\r\n")?;
    stream.read_to_string(&mut reply).map(|_| reply)
}

fn scrapes() -> io::Result<()> {
    let [port] = free_ports();
    let cluster = Cluster::start(1, &format!("klamm.http.listener=127.0.0.1:{port}\n"))?;
    let mut broker = cluster.connect(0);
    (0..100).for_each(|number| create_topic(&mut broker, &format!("t{number}"), 100, 1));
    until("it leads them all", || {
        scrape(port).ok().filter(|it| it.contains("\nklamm_leader_partitions 10000.0\n"))
    });
    let timed = |_| {
        let began = Instant::now();
        scrape(port).map(|_| began.elapsed())
    };
    let mut times = (0..SCRAPES).map(timed).collect::<io::Result<Vec<_>>>()?;
    times.sort();
    println!(
        "a scrape with 10,000 partitions: median {:.1?}, slowest of {SCRAPES} {:.1?} (target: {SCRAPE_TARGET:?})",
        times[SCRAPES / 2],
        times[SCRAPES - 1]
    );
    Ok(())
}

fn main() -> io::Result<()> {
    throttled_move().and_then(|()| scrapes())
}
