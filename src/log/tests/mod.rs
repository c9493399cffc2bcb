//! Stories about logs in real directories. A kill is played by dropping everything without closing it,
//! and a power loss by then editing the files.

#![allow(clippy::disallowed_methods, clippy::disallowed_types)]

mod appending;
mod compacting;
mod damage;
mod directories;
mod flushing;
mod following;
mod idempotence;
mod kafka_leftovers;
mod meddling;
mod moving;
mod reading;
mod restarting;
mod retention;
mod transactions;
mod truncating;
mod unchecksummed;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use klamm_clock::{Instant, Now};
use klamm_config::LogConfig;
use klamm_protocol::batch::{BatchBuilder, ValidBatch, batches};
use klamm_protocol::{
    BrokerEpoch, ErrorCode, LeaderEpoch, NodeId, Offset, ProducerEpoch, ProducerId, TopicId, TopicPartition,
    Uuid,
};
use klamm_runtime::block_on;
use klamm_runtime::fs::Disk;
use klamm_runtime::sync::Latch;
use klamm_runtime::task::Pool;
use klamm_runtime::time;

use crate::*;

const T0: i64 = 1_700_000_000_000;
/// The size of what [`record`] builds.
const BATCH: u64 = 170;
/// The leader epoch under which [`Node::copy`] has fetched.
const FETCH_EPOCH: i32 = 10;

/// A node's formatted directories, and the one partition, `t-0`, that most stories are about.
struct Site {
    root: tempfile::TempDir,
    settings: StorageSettings,
    config: LogConfig,
}

impl Site {
    async fn new(adjust: impl FnOnce(&mut LogConfig)) -> Self {
        let mut site = Self::with_dirs(&["a"]).await;
        adjust(&mut site.config);
        site
    }

    /// Each segment takes ten of [`record`], and every second batch is indexed.
    async fn with_small_segments() -> Self {
        Self::new(|config| (config.segment_bytes, config.index_interval_bytes) = (10 * BATCH, BATCH)).await
    }

    async fn with_dirs(names: &[&str]) -> Self {
        let root = tempfile::tempdir().unwrap();
        let log_dirs: Vec<_> = names.iter().map(|name| root.path().join(name)).collect();
        for dir in &log_dirs {
            format(dir, "cluster", 1).await;
        }
        let metadata_dir = log_dirs[0].clone();
        let settings = StorageSettings { node_id: NodeId(1), log_dirs, metadata_dir, max_open_files: 4 };
        Self { root, settings, config: LogConfig::default() }
    }

    fn replica(&self, topic: &str, partition: i32, topic_id: u128) -> Replica {
        let (partition, config) = (TopicPartition::new(topic, partition), Arc::new(self.config.clone()));
        Replica { partition, topic_id: TopicId(Uuid(topic_id)), config, directory: None }
    }

    async fn lock(&self) -> Result<Storage> {
        Storage::open(self.settings.clone(), &Pool::start("io", 2).unwrap()).await
    }

    /// Recovers the replicas that are on disk, and creates the others.
    async fn try_start(&self, replicas: &[Replica]) -> Result<(Storage, Vec<Log>)> {
        let storage = self.lock().await?;
        let mut found = storage.recover(replicas, 2, &Latch::new()).await?.unwrap();
        let mut logs = Vec::new();
        for replica in replicas {
            logs.push(match found.remove(&replica.partition) {
                Some(log) => log,
                None => storage.create(std::slice::from_ref(replica)).await.remove(0)?,
            });
        }
        Ok((storage, logs))
    }

    async fn start(&self) -> Node {
        let (storage, mut logs) = self.try_start(&[self.replica("t", 0, 1000)]).await.unwrap();
        Node { storage, log: logs.remove(0) }
    }

    async fn refusal_to_start(&self) -> String {
        self.try_start(&[self.replica("t", 0, 1000)]).await.err().expect("the start is refused").to_string()
    }

    /// A path inside the first directory.
    fn path(&self, name: &str) -> PathBuf {
        self.settings.log_dirs[0].join(name)
    }

    fn text(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn file(&self, offset: i64, extension: &str) -> PathBuf {
        self.path(&format!("t-0/{offset:020}.{extension}"))
    }

    /// The offsets in the names of the partition's files of one kind.
    fn files(&self, extension: &str) -> Vec<i64> {
        let suffix = format!(".{extension}");
        names(&self.path("t-0")).iter().filter_map(|name| name.strip_suffix(&suffix)?.parse().ok()).collect()
    }
}

struct Node {
    storage: Storage,
    log: Log,
}

impl Node {
    /// Appends as a lone leader does, which commits at once.
    async fn try_append(&mut self, batch: ValidBatch) -> Result<Appended> {
        let epoch = self.log.latest_epoch().unwrap_or(LeaderEpoch(0));
        let appended = self.log.append(batch, epoch, at(T0)).await?;
        self.log.advance_high_watermark(self.log.end_offset());
        Ok(appended)
    }

    async fn append(&mut self, batch: ValidBatch) -> i64 {
        self.try_append(batch).await.unwrap().base_offset.0
    }

    /// Appends batches of one record, each stamped `T0` plus its offset.
    async fn fill(&mut self, count: usize) {
        for _ in 0..count {
            self.append(record(T0 + self.log.end_offset().0)).await;
        }
    }

    async fn copy(&mut self, reply: Vec<u8>) -> Result<usize> {
        self.log.append_replicated(reply.into(), LeaderEpoch(FETCH_EPOCH), at(T0)).await
    }

    async fn run_due_flush(&mut self) {
        let flush = self.log.begin_flush(time::instant()).expect("a flush is due");
        self.log.finish_flush(flush.run().await).unwrap();
    }

    async fn fetch(&self, from: i64, max_bytes: u64) -> Result<Vec<i64>> {
        let fetched = self.log.read(Offset(from), Bound::LogEnd, max_bytes as usize, true).await?;
        Ok(offsets_in(fetched.range).await)
    }

    /// The offsets that a consumer gets, which also verifies the checksums.
    async fn consume_from(&self, mut from: i64) -> Vec<i64> {
        let mut seen = Vec::new();
        while let offsets @ [.., last] = &self.fetch(from, 4 * BATCH + 7).await.unwrap()[..] {
            seen.extend(offsets.iter().filter(|&&offset| offset >= from));
            from = last + 1;
        }
        seen
    }

    async fn consume(&self) -> Vec<i64> {
        self.consume_from(self.log.start_offset().0).await
    }

    async fn offset_at_time(&self, timestamp: i64) -> Option<i64> {
        self.log.search_timestamp(timestamp).await.unwrap().run().await.unwrap().map(|found| found.offset.0)
    }

    async fn stop(mut self) {
        self.log.close().await.unwrap();
        self.storage.close(Some(BrokerEpoch(7))).await.unwrap();
    }

    fn kill(self) {}
}

async fn format(dir: &Path, cluster_id: &str, node_id: i32) {
    fs::create_dir_all(dir).unwrap();
    let directory_id = Some(random_directory_id());
    let meta = MetaProperties { cluster_id: cluster_id.into(), node_id: NodeId(node_id), directory_id };
    meta.write(&Disk::inline(), dir).await.unwrap();
}

fn at(wall_ms: i64) -> Now {
    Now { instant: Instant::ORIGIN, wall_ms }
}

fn record(timestamp: i64) -> ValidBatch {
    records(&[timestamp])
}

fn records(timestamps: &[i64]) -> ValidBatch {
    build(BatchBuilder::new(), timestamps)
}

fn from_producer(id: i64, epoch: i16, sequence: i32, count: usize) -> ValidBatch {
    build(BatchBuilder::new().producer(ProducerId(id), ProducerEpoch(epoch), sequence), &vec![T0; count])
}

fn build(mut builder: BatchBuilder, timestamps: &[i64]) -> ValidBatch {
    for &timestamp in timestamps {
        builder.push(timestamp, None, Some(&[b'v'; 100]));
    }
    builder.build()
}

/// The bytes of a segment with a batch of one record at each of `offsets`.
fn segment_with(offsets: &[i64]) -> Vec<u8> {
    offsets.iter().flat_map(|&offset| placed(record(T0 + offset), offset)).collect()
}

/// What a leader of `epoch` has written at `offsets`.
fn in_epoch(epoch: i32, offsets: std::ops::Range<i64>) -> Vec<u8> {
    let written = offsets.flat_map(|offset| {
        let mut batch = record(T0 + offset);
        batch.assign(Offset(offset), LeaderEpoch(epoch));
        batch.to_bytes()
    });
    written.collect()
}

/// Snapshots are left out: which ones there are depends on when flushes ran.
fn assert_same_files(one: &Site, other: &Site) {
    let [ours, theirs] = [one, other].map(|site| {
        let kept = names(&site.path("t-0")).into_iter().filter(|name| !name.ends_with(".snapshot"));
        Vec::from_iter(kept.map(|name| (fs::read(site.path("t-0").join(&name)).unwrap(), name)))
    });
    assert_eq!(ours.len(), theirs.len());
    for (ours, theirs) in ours.iter().zip(&theirs) {
        assert!(ours == theirs, "{} and {} differ", ours.1, theirs.1);
    }
}

fn placed(mut batch: ValidBatch, offset: i64) -> Vec<u8> {
    batch.assign(Offset(offset), LeaderEpoch(0));
    batch.to_bytes().into()
}

async fn offsets_in(range: Option<FileRange>) -> Vec<i64> {
    let Some(range) = range else { return Vec::new() };
    let whole = batches(range.read().await.unwrap()).map(|batch| batch.unwrap().into_valid().unwrap());
    whole
        .flat_map(|batch| batch.records().map(|record| record.unwrap().offset.0).collect::<Vec<_>>())
        .collect()
}

fn code<T: std::fmt::Debug>(outcome: Result<T>) -> ErrorCode {
    outcome.unwrap_err().refusal().code
}

fn span(offsets: std::ops::Range<i64>) -> Vec<i64> {
    offsets.collect()
}

fn names(dir: &Path) -> Vec<String> {
    let entries = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let mut names: Vec<_> = entries.collect();
    names.sort();
    names
}

fn len(path: &Path) -> u64 {
    fs::metadata(path).unwrap().len()
}

fn edit(path: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(path).unwrap();
    change(&mut bytes);
    fs::write(path, bytes).unwrap();
}
