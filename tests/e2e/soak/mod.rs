//! Three nodes under real clients, for as long as `KLAMM_SOAK_MINUTES` says, while they are killed, paused, restarted
//! and reconfigured. `tests/soak` runs it.

#![cfg(target_os = "linux")]

mod streams;
mod usage;

use std::collections::BTreeMap;
use std::thread::sleep;
use std::time::{Duration, Instant};

use klamm_protocol::NodeId;
use klamm_runtime::random;
use streams::{Kind, PARTITIONS, Stream};
use usage::Usage;

use crate::harness::*;

/// Small and quick, so that every log is rolled, trimmed or cleaned many times.
const SETTINGS: [(&str, &str); 13] = [
    ("transaction.state.log.replication.factor", "3"),
    ("transaction.state.log.min.isr", "2"),
    ("min.insync.replicas", "2"),
    ("log.segment.bytes", "1048576"),
    ("log.initial.task.delay.ms", "0"),
    ("log.retention.check.interval.ms", "2000"),
    ("log.segment.delete.delay.ms", "2000"),
    ("log.cleaner.backoff.ms", "1000"),
    ("offsets.topic.segment.bytes", "1048576"),
    ("transaction.state.log.segment.bytes", "1048576"),
    ("metadata.log.max.record.bytes.between.snapshots", "200000"),
    ("metadata.log.segment.ms", "60000"),
    ("metadata.max.retention.bytes", "500000"),
];
const CHANGES: [(&str, &[&str]); 6] = [
    ("num.network.threads", &["1", "3", "5"]),
    ("num.io.threads", &["2", "8"]),
    ("num.replica.fetchers", &["1", "3"]),
    ("log.cleaner.threads", &["1", "2"]),
    ("log.flush.interval.ms", &["100", "60000"]),
    ("compression.type", &["producer", "lz4", "zstd"]),
];
const PLACES: [&[i32]; 5] = [&[1, 2, 3], &[3, 2, 1], &[1, 2], &[2, 3], &[3, 1]];
/// It is only ever paused, so that no restart hides a leak.
const VETERAN: NodeId = NodeId(1);

#[test]
#[ignore = "takes long"]
fn nothing_is_lost_or_repeated_and_resources_level_off() {
    let minutes =
        std::env::var("KLAMM_SOAK_MINUTES").map_or(1.0, |it| it.parse().expect("a number of minutes"));
    let mut cluster = Cluster::started(&[COMBINED; 3], &SETTINGS);
    let streams = Kind::ALL.map(|kind| {
        cluster.create(kind.topic(), &[PLACES[0], PLACES[1], &[2, 3, 1]][..PARTITIONS], kind.settings());
        Stream::start(&cluster, kind)
    });
    let (began, mut faults, mut usage) = (Instant::now(), BTreeMap::<_, u32>::new(), Usage::default());
    while began.elapsed().as_secs_f64() < 60.0 * minutes {
        *faults.entry(strike(&mut cluster)).or_default() += 1;
        streams.iter().for_each(Stream::await_progress);
        sleep(up_to_seconds(6));
        usage.sample(began.elapsed(), &cluster[VETERAN]);
    }
    println!("faults: {faults:?}");
    streams.into_iter().for_each(|stream| stream.verify(&cluster));
    usage.verify();
}

/// Gives the fault's name once it is over.
fn strike(cluster: &mut Cluster) -> &'static str {
    let (any, victim) = (NodeId(pick(&[1, 2, 3])), NodeId(pick(&[2, 3])));
    let fault = pick(&["kill", "kill two", "restart", "pause", "setting", "move"]);
    match fault {
        "kill" => cluster[victim].kill(),
        "kill two" => [2, 3].into_iter().for_each(|id| cluster[NodeId(id)].kill()),
        "restart" => cluster[victim].stop(),
        "pause" => cluster[any].pause(),
        "setting" => {
            let (key, values) = pick(&CHANGES);
            let change = [(key, Some(pick(values)))];
            until("a setting changes", || cluster.connect().try_alter(CLUSTER_DEFAULTS, &change).0.is_ok());
        }
        _ => {
            let request = reassign_request(pick(&Kind::ALL).topic(), Some(pick(&PLACES)));
            until("a move starts", || {
                let mut topics = cluster.connect().call(&request).responses;
                topics.pop().is_some_and(|topic| only(topic.partitions).error_code.is_ok())
            });
        }
    }
    // Sometimes for longer than a broker's session.
    sleep(up_to_seconds(pick(&[1, 3, 14])));
    if fault == "pause" {
        cluster[any].resume();
    }
    cluster.start();
    fault
}

fn pick<T: Copy>(choices: &[T]) -> T {
    choices[random::below(choices.len() as u64) as usize]
}

fn up_to_seconds(most: u64) -> Duration {
    Duration::from_millis(random::below(1000 * most))
}
