//! A small partition with every kind of file, and all that a broker does with one.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use klamm_config::{CleanerConfig, CompactionConfig, LogConfig};
use klamm_log::{Bound, Log, MetaProperties, Origin, Pace, Replica, Result, Storage, StorageSettings};
use klamm_protocol::batch::{BatchBuilder, Compression, EndMarker, ValidBatch, batches};
use klamm_protocol::{
    BrokerEpoch, LeaderEpoch, NodeId, Offset, ProducerEpoch, ProducerId, TopicId, TopicPartition, Uuid,
};
use klamm_runtime::fs::Disk;
use klamm_runtime::sync::Latch;
use klamm_runtime::task::Pool;
use klamm_runtime::time::{Instant, Now};

use crate::damage::{Files, scratch_directory};

/// Each batch has one offset.
pub const END: i64 = 24;
const FIRST_MS: i64 = 1_700_000_000_000;
const NOW: Now = Now { instant: Instant::ORIGIN, wall_ms: FIRST_MS + 1000 };

pub static ROOT: LazyLock<PathBuf> = LazyLock::new(scratch_directory);
pub static SOUND: LazyLock<Files> = LazyLock::new(|| klamm_runtime::block_on(make(&ROOT)).unwrap());
static POOL: LazyLock<Pool> = LazyLock::new(|| Pool::start("io", 1).unwrap());

fn replica() -> Replica {
    let compaction = CompactionConfig {
        min_dirty_ratio: 0.0,
        min_lag_ms: 0,
        max_lag_ms: i64::MAX,
        delete_retention_ms: 0,
    };
    let config = LogConfig {
        segment_bytes: 700,
        index_interval_bytes: 100,
        compaction: Some(compaction),
        ..Default::default()
    };
    let (partition, topic_id) = (TopicPartition::new("t", 0), TopicId(Uuid(1000)));
    Replica { partition, topic_id, config: Arc::new(config), directory: None }
}

async fn lock(root: &Path) -> Result<Storage> {
    let (log_dirs, metadata_dir) = (vec![root.to_owned()], root.to_owned());
    Storage::open(StorageSettings { node_id: NodeId(1), log_dirs, metadata_dir, max_open_files: 100 }, &POOL)
        .await
}

fn batch_at(offset: i64) -> (Origin, ValidBatch) {
    let (producer, epoch) = (ProducerId(offset / 4), ProducerEpoch(0));
    let mut builder = BatchBuilder::new().compression(Compression::ALL[offset as usize % 5]);
    match offset % 4 {
        0 => builder = builder.producer(producer, epoch, 0).transactional(),
        1 => builder = builder.producer(ProducerId(100), epoch, offset as i32 / 4),
        2 => {
            let marker = EndMarker { committed: offset % 8 == 2, coordinator_epoch: 0 };
            return (
                Origin::Marker { bumps_epoch: false },
                marker.to_batch(producer, epoch, FIRST_MS + offset),
            );
        }
        _ => {}
    }
    (Origin::Client, builder.push(FIRST_MS + offset, Some(&[offset as u8 % 3]), Some(b"value")).build())
}

async fn make(root: &Path) -> Result<Files> {
    fs::create_dir_all(root)?;
    let directory_id = Some(klamm_log::random_directory_id());
    MetaProperties { cluster_id: "c".into(), node_id: NodeId(1), directory_id }
        .write(&Disk::inline(), root)
        .await?;
    let storage = lock(root).await?;
    storage.recover(&[], 1, &Latch::new()).await?;
    let mut log = storage.create(&[replica()]).await.remove(0)?;
    for offset in 0..END {
        let (origin, batch) = batch_at(offset);
        log.append_from(origin, batch, LeaderEpoch(offset as i32 / 10), NOW).await?;
        log.advance_high_watermark(log.end_offset());
        log.flush().await?;
    }
    log.close().await?;
    storage.close(Some(BrokerEpoch(1))).await?;
    Ok(Files::read(root))
}

/// Puts the sound files back, as a clean stop or a kill would leave them.
pub fn restore(was_killed: bool) {
    SOUND.write(&ROOT);
    if was_killed {
        fs::remove_file(ROOT.join(".kafka_cleanshutdown")).unwrap();
    }
}

/// `None` if the partition is offline.
pub async fn open() -> Result<Option<(Storage, Log)>> {
    let storage = lock(&ROOT).await?;
    let logs = storage.recover(&[replica()], 1, &Latch::new()).await?;
    Ok(logs.and_then(|logs| logs.into_values().next()).map(|log| (storage, log)))
}

/// The base offset of the first batch that a consumer gets.
pub async fn first_read(log: &Log, from: Offset) -> Result<Option<Offset>> {
    let Some(range) = log.read(from, Bound::LogEnd, 200, true).await?.range else { return Ok(None) };
    Ok(batches(range.read().await?).next().and_then(|batch| Some(batch.ok()?.header().base_offset)))
}

/// Any step may fail.
pub async fn exercise(log: &mut Log) {
    log.advance_high_watermark(log.end_offset());
    for offset in (0..=END).map(Offset).chain([log.end_offset() - 1]) {
        let _read = first_read(log, offset).await;
        let _stable = log.read(offset, Bound::LastStable, 1 << 20, true).await;
        let _epochs = (log.epoch_at(offset), log.end_offset_for_epoch(LeaderEpoch(offset.0 as i32)));
    }
    for search in [log.search_timestamp(FIRST_MS + END / 2).await, log.search_max_timestamp().await]
        .into_iter()
        .flatten()
    {
        let _found = search.run().await;
    }
    let _producers = log.describe_producers();
    for offset in END - 3..END + 3 {
        let (origin, batch) = batch_at(offset);
        let _appended =
            log.append_from(origin, batch, log.latest_epoch().unwrap_or(LeaderEpoch(0)), NOW).await;
    }
    let _cleaned = clean(log).await;
    let _trimmed =
        (log.apply_retention(NOW).await, log.truncate_to(Offset(END / 2)).await, log.close().await);
}

async fn clean(log: &mut Log) -> Result<()> {
    log.flush().await?;
    let Some(mut plan) = log.plan_cleaning(NOW.wall_ms) else { return Ok(()) };
    plan.allow_purging();
    let (backoff, max_bytes_per_second) = (Default::default(), f64::MAX);
    let config = CleanerConfig {
        threads: 1,
        backoff,
        map_bytes: 4096,
        load_factor: 0.9,
        buffer_bytes: 0,
        max_bytes_per_second,
    };
    let mut round = plan.map_keys(&config, Arc::new(Pace::new(f64::MAX, Latch::new()))).await?;
    while let Some(Ok(swap)) = round.clean_next().await?.map(|cleaned| log.install(cleaned)) {
        swap.finish().await?;
        log.forget_swap();
    }
    log.finish_cleaning(&round);
    Ok(())
}
