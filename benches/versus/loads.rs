//! Loads of librdkafka on one node.

use std::fs::{self, File};
use std::thread;
use std::time::{Duration, Instant};

use rdkafka::Message;
use rdkafka::producer::Producer;
use rustix::fs::{Advice, fadvise};

use crate::Figures;
use crate::clients::*;
use crate::servers::{Cluster, Target};

const AT_ONCE: [(&str, &str); 1] = [("linger.ms", "0")];
const BULK_RECORDS: usize = 512 << 10;
const BULK_GIB: f64 = 0.5;

fn fill(cluster: &Cluster, topic: &str, codec: &str) {
    let (mut writer, payload) = (Writer::new(cluster, &[("compression.type", codec)]), payloads(1024));
    (0..BULK_RECORDS).for_each(|nth| writer.send(topic, 0, &payload(nth)));
    writer.finish();
}

pub fn compressed(target: &Target) -> Figures {
    let cluster = target.start(1);
    let with = |codec| {
        let topic = create_topic(&cluster, 1, 1, &[]);
        let ((), _, cpu) = cluster.measure_warm(|| fill(&cluster, &topic, codec));
        (format!("librdkafka, {codec}: produce, CPU s/GiB"), cpu / BULK_GIB)
    };
    ["lz4", "zstd"].map(with).into()
}

/// 50 producers write 100,000 records to 100 partitions, and 10 groups read them all.
pub fn crowd(target: &Target) -> Figures {
    const EACH: usize = 2_000;
    let (cluster, payload) = (target.start(1), payloads(1024));
    let ((), seconds, cpu) = cluster.measure_warm(|| {
        let topic = create_topic(&cluster, 100, 1, &[]);
        thread::scope(|scope| {
            for _ in 0..10 {
                scope.spawn(|| read(&reader(&cluster, &topic, true), 50 * EACH, |_| {}));
            }
            for _ in 0..50 {
                scope.spawn(|| {
                    let mut writer = Writer::new(&cluster, &[]);
                    (0..EACH).for_each(|nth| writer.send(&topic, nth % 100, &payload(nth)));
                    writer.finish();
                });
            }
        });
    });
    vec![("50 producers and 10 groups, s".into(), seconds), ("50 producers and 10 groups, CPU s".into(), cpu)]
}

/// From when a record is due to when a consumer has it, so that a stall counts against all that it delays.
pub fn latency(target: &Target) -> Figures {
    const INTERVAL: Duration = Duration::from_micros(500);
    const COUNT: u32 = 30_000;
    let cluster = target.start(1);
    let (mut times, ..) = cluster.measure_warm(|| {
        let topic = create_topic(&cluster, 1, 1, &[]);
        let (mut writer, consumer) = (Writer::new(&cluster, &AT_ONCE), reader(&cluster, &topic, false));
        writer.round_trip(&topic);
        read(&consumer, 1, |_| {});
        let (began, mut times) = (Instant::now(), Vec::new());
        thread::scope(|scope| {
            scope.spawn(|| {
                for nth in 0..COUNT {
                    thread::sleep((began + nth * INTERVAL).saturating_duration_since(Instant::now()));
                    writer.send(&topic, 0, &[b'x'; 1024]);
                }
            });
            read(&consumer, COUNT as usize, |record| {
                times.push((began + (record.offset() as u32 - 1) * INTERVAL).elapsed().as_secs_f64() * 1e3);
            });
        });
        times
    });
    let figure = |share: f64| {
        (format!("End to end at 2,000 a second, p{share}, ms"), percentile(&mut times, share / 100.0))
    };
    [50.0, 99.0, 99.9].map(figure).into()
}

/// A consumer reads a topic that is not in the page cache, while a producer writes to another.
pub fn cold_reader(target: &Target) -> Figures {
    let cluster = target.start(1);
    let [old, new] = [(); 2].map(|()| create_topic(&cluster, 1, 1, &[]));
    let mut writer = Writer::new(&cluster, &AT_ONCE);
    (0..10_000).for_each(|_| _ = writer.round_trip(&new));
    fill(&cluster, &old, "none");
    let mut run = || {
        for entry in
            fs::read_dir(cluster.path(&format!("0/{old}-0"))).expect("the partition is there").flatten()
        {
            let file = File::open(entry.path()).expect("it can be read");
            file.sync_all()
                .and_then(|()| Ok(fadvise(&file, 0, None, Advice::DontNeed)?))
                .expect("it is a file");
        }
        cluster.measure(|| {
            thread::scope(|scope| {
                let reading = scope.spawn(|| read(&reader(&cluster, &old, false), BULK_RECORDS, |_| {}));
                Vec::from_iter(std::iter::from_fn(|| {
                    (!reading.is_finished()).then(|| writer.round_trip(&new))
                }))
            })
        })
    };
    run();
    let (mut times, seconds, _) = run();
    vec![
        ("Reading from disk, s/GiB".into(), seconds / BULK_GIB),
        ("Ack beside that reader, p99, ms".into(), percentile(&mut times, 0.99)),
    ]
}

/// Each has a record in each of four partitions.
pub fn transactions(target: &Target) -> Figures {
    const COUNT: usize = 500;
    let cluster = target.start(1);
    let (topic, id) = (create_topic(&cluster, 4, 1, &[]), fresh_name());
    let mut writer =
        Writer::new(&cluster, &[AT_ONCE[0], ("transactional.id", &id), ("message.timeout.ms", "60000")]);
    writer.producer.init_transactions(PATIENCE).expect("the server has transactions");
    let ((), seconds, cpu) = cluster.measure_warm(|| {
        for _ in 0..COUNT {
            writer.producer.begin_transaction().expect("none is open");
            (0..4).for_each(|partition| writer.send(&topic, partition, &[b'x'; 100]));
            writer.finish();
            writer.producer.commit_transaction(PATIENCE).expect("it commits");
        }
    });
    let each = |seconds: f64| seconds * 1e3 / COUNT as f64;
    vec![("A transaction, ms".into(), each(seconds)), ("A transaction, CPU ms".into(), each(cpu))]
}

pub fn synced(target: &Target) -> Figures {
    let cluster = target.start(1);
    let (topic, mut writer) =
        (create_topic(&cluster, 1, 1, &[("flush.messages", "1")]), Writer::new(&cluster, &AT_ONCE));
    let (mut times, ..) =
        cluster.measure_warm(|| Vec::from_iter((0..3_000).map(|_| writer.round_trip(&topic))));
    let figure = |share: f64| {
        (format!("Ack with a sync on every write, p{share}, ms"), percentile(&mut times, share / 100.0))
    };
    [50.0, 99.0].map(figure).into()
}
