//! How fast one thread compacts uncompressed records, with the default buffers and the log in the page cache.
//!
//! The log has 100-byte values in batches of 16 KiB. Each key is written about four times, in no order, so that
//! nearly every batch is rewritten.

use std::sync::Arc;

use klamm_config::{CleanerConfig, CompactionConfig, LogConfig};
use klamm_log::{Log, MetaProperties, Pace, Replica, Storage, StorageSettings, random_directory_id};
use klamm_protocol::batch::BatchBuilder;
use klamm_protocol::{LeaderEpoch, NodeId, TopicId, TopicPartition, Uuid};
use klamm_runtime::fs::Disk;
use klamm_runtime::sync::Latch;
use klamm_runtime::task::Pool;
use klamm_runtime::{block_on, random, time};

const TARGET_MB_PER_SECOND: u32 = 200;
const LOG_BYTES: u64 = 512 << 20;
const BATCH_BYTES: usize = 16 << 10;
const KEYS: u64 = 1_000_000;

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

fn main() -> Outcome {
    let root = tempfile::tempdir()?;
    let directory = root.path().to_owned();
    block_on(async move {
        let (node_id, pool) = (NodeId(1), Pool::start("io", 1)?);
        let meta =
            MetaProperties { cluster_id: "bench".into(), node_id, directory_id: Some(random_directory_id()) };
        meta.write(&Disk::inline(), &directory).await?;
        let log_dirs = vec![directory.clone()];
        let settings = StorageSettings { node_id, log_dirs, metadata_dir: directory, max_open_files: 64 };
        let storage = Storage::open(settings, &pool).await?;
        storage.recover(&[], 1, &Latch::new()).await?;

        let compaction = CompactionConfig {
            min_dirty_ratio: 0.5,
            min_lag_ms: 0,
            max_lag_ms: i64::MAX,
            delete_retention_ms: 0,
        };
        let config =
            LogConfig { segment_bytes: 64 << 20, compaction: Some(compaction), ..LogConfig::default() };
        let (partition, topic_id) = (TopicPartition::new("bench", 0), TopicId(Uuid(1000)));
        let replica = Replica { partition, topic_id, config: Arc::new(config), directory: None };
        let mut log = storage.create(&[replica]).await.remove(0)?;
        fill(&mut log).await?;
        pool.drive(measure(log)).await
    })
}

async fn fill(log: &mut Log) -> Outcome {
    while log.size() < LOG_BYTES {
        let (mut builder, now) = (BatchBuilder::new(), time::now());
        while builder.size() < BATCH_BYTES {
            builder.push(
                now.wall_ms,
                Some(format!("key-{:012}", random::below(KEYS)).as_bytes()),
                Some(&[b'v'; 100]),
            );
        }
        log.append(builder.build(), LeaderEpoch(0), now).await?;
    }
    log.advance_high_watermark(log.end_offset());
    Ok(log.flush().await?)
}

/// One whole round: mapping the keys, rewriting, syncing and swapping.
async fn measure(mut log: Log) -> Outcome {
    let config = CleanerConfig {
        threads: 1,
        backoff: Default::default(),
        map_bytes: 128 << 20,
        load_factor: 0.9,
        buffer_bytes: 256 << 10,
        max_bytes_per_second: f64::MAX,
    };
    let (began, pace) = (time::instant(), Arc::new(Pace::new(config.max_bytes_per_second, Latch::new())));
    let plan = log.plan_cleaning(time::wall_ms()).ok_or("the log has nothing to clean")?;
    let mut round = plan.map_keys(&config, pace).await?;
    while let Some(cleaned) = round.clean_next().await? {
        let swap = log.install(cleaned).map_err(|_| "the log has refused a segment")?;
        swap.finish().await?;
    }
    let (seconds, (before, after)) = ((time::instant() - began).as_secs_f64(), round.sizes);
    let [before, after] = [before, after].map(|bytes| bytes as f64 / 1e6);
    println!(
        "compacted {before:.0} MB to {after:.0} MB in {seconds:.2} s: {:.0} MB/s (target: {TARGET_MB_PER_SECOND})",
        before / seconds
    );
    Ok(())
}
