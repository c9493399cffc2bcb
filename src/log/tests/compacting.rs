//! Rounds of compaction, run by hand.

use std::collections::BTreeMap;

use klamm_config::{CleanerConfig, CompactionConfig};
use klamm_protocol::batch::{Compression, EndMarker, RecordBatch};

use super::*;

const RETENTION_MS: i64 = 1_000;
const ROOMY: u64 = 1 << 20;

/// Each batch that [`Node::put`] writes has a segment of its own, and `segment_bytes` says how many are merged.
async fn compacted(segment_bytes: u64) -> Site {
    Site::new(|config| {
        (config.segment_bytes, config.segment_ms, config.delete) = (segment_bytes, 0, false);
        config.file_delete_delay = std::time::Duration::ZERO;
        config.compaction = Some(CompactionConfig {
            min_dirty_ratio: 0.0,
            min_lag_ms: 0,
            max_lag_ms: i64::MAX,
            delete_retention_ms: RETENTION_MS,
        });
    })
    .await
}

fn cleaner(map_bytes: u64) -> (CleanerConfig, Arc<Pace>) {
    let (backoff, max_bytes_per_second) = (Default::default(), f64::MAX);
    let config = CleanerConfig {
        threads: 1,
        backoff,
        map_bytes,
        load_factor: 0.9,
        buffer_bytes: 0,
        max_bytes_per_second,
    };
    (config, Arc::new(Pace::new(max_bytes_per_second, Latch::new())))
}

fn producer(id: i64, sequence: i32) -> BatchBuilder {
    BatchBuilder::new().producer(ProducerId(id), ProducerEpoch(0), sequence)
}

impl Node {
    fn now_ms(&self) -> i64 {
        T0 + self.log.end_offset().0
    }

    /// Appends one batch. `a=1` is a value, `a` a tombstone, and `=1` has no key.
    async fn put_with(&mut self, mut builder: BatchBuilder, records: &str) {
        for (record, timestamp) in records.split(' ').zip(self.now_ms()..) {
            let (key, value) =
                record.split_once('=').map_or((record, None), |(key, value)| (key, Some(value)));
            builder.push(
                timestamp,
                Some(key.as_bytes()).filter(|it| !it.is_empty()),
                value.map(str::as_bytes),
            );
        }
        self.append(builder.build()).await;
    }

    async fn put(&mut self, batches: &[&str]) {
        for records in batches {
            self.put_with(BatchBuilder::new(), records).await;
        }
    }

    async fn end_transaction(&mut self, id: i64, committed: bool) {
        let marker = EndMarker { committed, coordinator_epoch: 0 };
        let batch = marker.to_batch(ProducerId(id), ProducerEpoch(0), self.now_ms());
        self.log
            .append_from(Origin::Marker { bumps_epoch: false }, batch, LeaderEpoch(0), at(T0))
            .await
            .unwrap();
        self.log.advance_high_watermark(self.log.end_offset());
    }

    async fn begin_round(&mut self, now_ms: i64, may_purge: bool, map_bytes: u64) -> Result<Round> {
        self.log.flush().await?;
        let (mut plan, (config, pace)) = (self.log.plan_cleaning(now_ms).unwrap(), cleaner(map_bytes));
        if may_purge {
            plan.allow_purging();
        }
        plan.map_keys(&config, pace).await
    }

    async fn clean_with(&mut self, now_ms: i64, may_purge: bool, map_bytes: u64) -> Result<()> {
        let mut round = self.begin_round(now_ms, may_purge, map_bytes).await?;
        while let Some(cleaned) = round.clean_next().await? {
            self.log.install(cleaned).ok().unwrap().finish().await?;
            self.log.forget_swap();
        }
        self.log.finish_cleaning(&round);
        Ok(())
    }

    async fn clean(&mut self, now_ms: i64) {
        self.clean_with(now_ms, true, ROOMY).await.unwrap();
    }

    async fn batches(&self) -> Vec<RecordBatch> {
        let (mut found, mut next) = (Vec::new(), self.log.start_offset());
        while let Some(range) = self.log.read(next, Bound::LogEnd, 1 << 20, true).await.unwrap().range {
            found.extend(batches(range.read().await.unwrap()).map(|batch| batch.unwrap()));
            next = found.last().unwrap().header().next_offset();
        }
        found
    }

    /// Each record after its offset, with `|` for a marker.
    async fn contents(&self) -> String {
        let mut words = Vec::new();
        for batch in self.batches().await {
            batch.verify_crc().unwrap();
            for record in batch.records().map(|record| record.unwrap()) {
                assert_eq!(record.timestamp, T0 + record.offset.0);
                let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
                let value = record.value.map(|value| format!("={}", text(&value))).unwrap_or_default();
                let data = format!("{}{value}", text(&record.key.unwrap_or_default()));
                words.push(format!(
                    "{}:{}",
                    record.offset,
                    if batch.header().is_control() { "|" } else { &data }
                ));
            }
        }
        words.join(" ")
    }
}

#[test]
fn the_latest_record_of_each_key_stays_at_its_offset_in_every_codec() {
    block_on(async {
        for codec in Compression::ALL {
            let site = compacted(ROOMY).await;
            let mut node = site.start().await;
            for records in ["a=1 b=1 c=1", "=keyless a=2 d=1 a=3", "b=2", "a=4"] {
                node.put_with(BatchBuilder::new().compression(codec), records).await;
            }
            node.clean(T0).await;
            // The active segment takes no part.
            let expected = "2:c=1 5:d=1 6:a=3 7:b=2 8:a=4";
            assert_eq!((node.contents().await.as_str(), site.files("log")), (expected, vec![0, 8]));
            assert_eq!(node.batches().await[0].header().compression(), Ok(codec));
            assert_eq!(node.log.cleaning_urgency(at(T0), false), None);
            node.stop().await;
            assert_eq!(site.text("cleaner-offset-checkpoint"), "0\n1\nt 0 8\n");
            assert_eq!(site.start().await.contents().await, expected);
        }
    });
}

#[test]
fn a_tombstone_goes_after_its_horizon_and_only_if_every_replica_has_it() {
    block_on(async {
        let site = compacted(ROOMY).await;
        let mut node = site.start().await;
        node.put(&["a=1 b=1", "a c=1", "z=1"]).await;
        node.clean(T0).await;
        assert_eq!(node.batches().await[1].header().delete_horizon(), Some(T0 + RETENTION_MS));
        let is_due =
            |node: &Node, now_ms, may_purge| node.log.cleaning_urgency(at(now_ms), may_purge).is_some();
        for (now_ms, may_purge) in [(T0 + RETENTION_MS - 1, true), (T0 + RETENTION_MS, false)] {
            assert!(!is_due(&node, now_ms, may_purge));
            node.clean_with(now_ms, may_purge, ROOMY).await.unwrap();
            assert_eq!(node.contents().await, "1:b=1 2:a 3:c=1 4:z=1");
        }
        assert!(is_due(&node, T0 + RETENTION_MS, true));
        node.clean(T0 + RETENTION_MS).await;
        assert_eq!(node.contents().await, "1:b=1 3:c=1 4:z=1");
    });
}

#[test]
fn a_spared_tombstone_outlives_its_horizon_and_calls_for_another_round() {
    block_on(async {
        let site = compacted(ROOMY).await;
        let mut node = site.start().await;
        node.put(&["a", "b", "z=1"]).await;
        node.clean(T0).await;
        let now_ms = T0 + RETENTION_MS;
        let (mut plan, (config, pace)) = (node.log.plan_cleaning(now_ms).unwrap(), cleaner(ROOMY));
        plan.spare_from(Offset(1));
        plan.allow_purging();
        let mut round = plan.map_keys(&config, pace).await.unwrap();
        while let Some(cleaned) = round.clean_next().await.unwrap() {
            node.log.install(cleaned).ok().unwrap().finish().await.unwrap();
        }
        node.log.finish_cleaning(&round);
        assert_eq!(node.contents().await, "1:b 2:z=1");
        assert!(node.log.cleaning_urgency(at(now_ms), true).is_some());
    });
}

#[test]
fn a_map_of_one_key_gets_there_in_more_rounds() {
    block_on(async {
        let site = compacted(ROOMY).await;
        let mut node = site.start().await;
        node.put(&["a=1 b=1 c=1", "c=2 a b=2", "z=1"]).await;
        let mut rounds = 0;
        while node.log.flush().await.is_ok() && node.log.cleaning_urgency(at(T0), false).is_some() {
            node.clean_with(T0, true, 0).await.unwrap();
            rounds += 1;
        }
        assert_eq!((rounds, node.contents().await.as_str()), (5, "3:c=2 4:a 5:b=2 6:z=1"));
    });
}

#[test]
fn the_dirty_ratio_and_the_lags_say_when_a_round_is_due() {
    block_on(async {
        let mut site = compacted(ROOMY).await;
        let mut node = site.start().await;
        node.put(&["a=1", "b=1", "c=1", "a=2"]).await;
        node.clean(T0).await;
        node.put(&["z=1"]).await;
        node.log.flush().await.unwrap();
        let mut is_due = |min_dirty_ratio, min_lag_ms, max_lag_ms| {
            let config = CompactionConfig { min_dirty_ratio, min_lag_ms, max_lag_ms, delete_retention_ms: 0 };
            site.config.compaction = Some(config);
            node.log.reconfigure(Arc::new(site.config.clone()));
            node.log.cleaning_urgency(at(T0 + 103), false).is_some()
        };
        // A quarter is dirty, and is 100 ms old.
        assert_eq!([is_due(0.24, 0, 500), is_due(0.25, 0, 500)], [true, false]);
        assert_eq!([is_due(0.9, 0, 99), is_due(0.9, 0, 100)], [true, false]);
        assert_eq!([is_due(0.0, 100, 500), is_due(0.0, 101, 500)], [true, false]);
    });
}

#[test]
fn nothing_uncommitted_or_undecided_replaces_a_record() {
    block_on(async {
        let site = compacted(ROOMY).await;
        let mut node = site.start().await;
        node.put(&["a=1"]).await;
        for value in [b"2", b"3"] {
            let batch = BatchBuilder::new().push(node.now_ms(), Some(b"a"), Some(value)).build();
            node.log.append(batch, LeaderEpoch(0), at(T0)).await.unwrap();
        }
        node.clean(T0).await;
        assert_eq!(node.contents().await, "0:a=1 1:a=2 2:a=3");

        node.put_with(producer(1, 0).transactional(), "a=4").await;
        node.put(&["a=5", "z=1"]).await;
        node.clean(T0).await;
        assert_eq!(node.contents().await, "2:a=3 3:a=4 4:a=5 5:z=1");
    });
}

#[test]
fn aborted_records_go_and_a_marker_outlives_its_transaction_in_any_segment() {
    block_on(async {
        // No two segments are merged.
        let site = compacted(100).await;
        let mut node = site.start().await;
        node.put(&["a=1 \0\0\0\x01=1"]).await;
        node.put_with(producer(1, 0).transactional(), "a=lost").await;
        node.put_with(producer(2, 0).transactional(), "b=1").await;
        node.end_transaction(1, false).await;
        node.end_transaction(2, true).await;
        node.put(&["z=1"]).await;
        let aborted = |node: &Node| node.log.aborted_between(Offset(0), Offset(9)).len();

        // The producer's empty last batch still needs its marker.
        for now_ms in [T0, T0 + RETENTION_MS] {
            node.clean(now_ms).await;
            assert_eq!(node.contents().await, "0:a=1 1:\0\0\0\x01=1 3:b=1 4:| 5:| 6:z=1");
        }
        node.kill();
        let mut node = site.start().await;
        node.log.advance_high_watermark(Offset(7));
        assert_eq!((aborted(&node), site.files("txnindex")), (1, vec![4]));

        node.log.expire_producers(T0 + 100, 1);
        node.clean(T0).await;
        assert_eq!((aborted(&node), site.files("txnindex")), (0, vec![]));
        node.clean(T0 + RETENTION_MS).await;
        assert_eq!(node.contents().await, "0:a=1 1:\0\0\0\x01=1 3:b=1 5:| 6:z=1");

        // No snapshot is left that has the aborted transaction open.
        node.stop().await;
        site.files("snapshot")
            .into_iter()
            .filter(|&at| at > 4)
            .for_each(|at| fs::remove_file(site.file(at, "snapshot")).unwrap());
        assert_eq!(site.start().await.log.last_stable_offset(), Offset(7));
    });
}

#[test]
fn a_copy_of_a_compacted_log_knows_every_producer_and_epoch() {
    block_on(async {
        let (site, other) = (compacted(ROOMY).await, compacted(ROOMY).await);
        let (mut leader, mut follower) = (site.start().await, other.start().await);
        leader.put(&["b=1"]).await;
        leader.put_with(producer(1, 0), "a=1 a=2").await;
        leader.put_with(producer(1, 2), "a=3").await;
        leader.log.assign_epoch(LeaderEpoch(1));
        leader.put(&["a=4", "a=5", "a=6", "z=1"]).await;
        leader.clean(T0).await;
        let left = leader.batches().await;
        let shapes = left.iter().map(|it| (it.header().base_offset.0, it.header().record_count));
        assert_eq!(Vec::from_iter(shapes), [(0, 1), (3, 0), (4, 0), (6, 1), (7, 1)]);
        // The timestamps of the empty batches lead nowhere.
        assert_eq!(leader.offset_at_time(T0 + 1).await, Some(6));

        follower.copy(left.iter().flat_map(|batch| batch.bytes().to_vec()).collect()).await.unwrap();
        assert_eq!(follower.log.end_offset_for_epoch(LeaderEpoch(0)), Some((LeaderEpoch(0), Offset(4))));
        let out_of_turn = producer(1, 4).push(T0, Some(b"a"), None).build();
        assert_eq!(code(follower.try_append(out_of_turn).await), ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER);
        // What it has copied is not clean for that.
        assert_eq!(other.text("cleaner-offset-checkpoint"), "0\n1\nt 0 1\n");
    });
}

#[test]
fn a_search_passes_over_segments_whose_records_have_gone() {
    block_on(async {
        let site = compacted(100).await;
        let mut node = site.start().await;
        node.put(&["b=1", "a=1", "a=2", "a=3", "a"]).await;
        node.put(&["c", "z=1"]).await;
        node.clean(T0).await;
        assert_eq!(node.offset_at_time(T0 + 1).await, Some(4));

        node.clean(T0 + RETENTION_MS).await;
        node.log.truncate_to(Offset(6)).await.unwrap();
        let latest = node.log.search_max_timestamp().await.unwrap().run().await.unwrap();
        assert_eq!(latest.map(|found| found.offset), Some(Offset(0)));
    });
}

#[test]
fn a_reader_keeps_its_bytes_through_two_swaps_of_one_name() {
    block_on(async {
        let site = compacted(ROOMY).await;
        let mut node = site.start().await;
        let mut ranges = Vec::new();
        node.put(&["a=1 b=1 c=1"]).await;
        for records in ["a=2", "b=2"] {
            node.put(&[records, "z=1"]).await;
            ranges.push(node.log.read(Offset(0), Bound::LogEnd, 1, true).await.unwrap().range);
            node.clean(T0).await;
            node.storage.sweep(time::instant()).await;
        }
        assert_eq!(
            (offsets_in(ranges.remove(0)).await, offsets_in(ranges.remove(0)).await),
            (vec![0, 1, 2], vec![1, 2])
        );
        node.storage.sweep(time::instant()).await;
        assert!(!names(&site.path("t-0")).iter().any(|name| name.ends_with(".deleted")));
    });
}

#[test]
fn a_log_that_has_moved_on_refuses_the_segment() {
    block_on(async {
        for change in ["truncation", "retention", "deletion", "policy"] {
            let mut site = compacted(ROOMY).await;
            let mut node = site.start().await;
            node.put(&["a=1", "a=2", "z=1"]).await;
            let cleaned =
                node.begin_round(T0, true, ROOMY).await.unwrap().clean_next().await.unwrap().unwrap();
            match change {
                "truncation" => node.log.truncate_to(Offset(2)).await.unwrap(),
                "retention" => {
                    node.log.follow_start(Offset(1));
                    node.log.apply_retention(at(T0)).await.unwrap();
                }
                "deletion" => node.storage.delete(&mut node.log).await.unwrap(),
                _ => {
                    site.config.compaction = None;
                    node.log.reconfigure(Arc::new(site.config.clone()));
                }
            }
            node.log.install(cleaned).err().expect(change).discard().await.unwrap();
            assert!(change == "deletion" || site.files("log.cleaned").is_empty());
        }
    });
}

#[test]
fn a_truncation_first_finishes_the_swap_of_its_segment() {
    block_on(async {
        let site = compacted(ROOMY).await;
        let mut node = site.start().await;
        node.put(&["a=1 b=1", "a=2", "c=1", "z=1"]).await;
        let cleaned = node.begin_round(T0, true, ROOMY).await.unwrap().clean_next().await.unwrap().unwrap();
        let swap = node.log.install(cleaned).ok().unwrap();
        node.log.truncate_to(Offset(3)).await.unwrap();
        swap.finish().await.unwrap();
        node.kill();
        assert_eq!(site.start().await.contents().await, "1:b=1 2:a=2");
    });
}

#[test]
fn a_stop_after_any_rename_of_a_swap_leaves_the_old_segments_or_the_new_one() {
    block_on(async {
        let extensions = ["index", "timeindex", "txnindex", "log"];
        let step = |from: &str, to: &str, at| (at, from.to_owned(), to.to_owned());
        let mut renames =
            Vec::from_iter(extensions.map(|it| step(&format!("{it}.cleaned"), &format!("{it}.swap"), 0)));
        renames.extend([0, 1, 2, 3].map(|base| step("log", "log.deleted", base)));
        renames.extend(extensions.iter().rev().map(|it| step(&format!("{it}.swap"), it, 0)));

        let mut outcomes = BTreeMap::<_, Vec<_>>::new();
        for count in 0..=renames.len() {
            let site = compacted(ROOMY).await;
            let mut node = site.start().await;
            node.put(&["a=1"]).await;
            node.put_with(producer(1, 0).transactional(), "b=lost").await;
            node.end_transaction(1, false).await;
            node.put(&["a=2", "z=1"]).await;
            drop(node.begin_round(T0, true, ROOMY).await.unwrap().clean_next().await.unwrap().unwrap());
            node.stop().await;
            for (base, from, to) in &renames[..count] {
                fs::rename(site.file(*base, from), site.file(*base, to)).unwrap();
            }
            let node = site.start().await;
            assert_eq!(node.log.aborted_between(Offset(0), Offset(5)).len(), 1);
            assert!(names(&site.path("t-0")).iter().all(|name| name.matches('.').count() <= 1));
            outcomes.entry(node.contents().await).or_default().push(count);
        }
        let (old, new) = ("0:a=1 1:b=lost 2:| 3:a=2 4:z=1", "2:| 3:a=2 4:z=1");
        assert_eq!(
            outcomes,
            [(old.to_owned(), (0..4).collect()), (new.to_owned(), (4..=12).collect())].into()
        );
    });
}

#[test]
fn a_batch_that_cannot_be_read_sets_its_log_aside_and_nothing_is_lost() {
    block_on(async {
        let site = compacted(ROOMY).await;
        let mut node = site.start().await;
        node.put(&["a=1", "a=2", "z=1"]).await;
        edit(&site.file(1, "log"), |bytes| *bytes.last_mut().unwrap() ^= 1);
        let error = node.clean_with(T0, true, ROOMY).await.unwrap_err();
        let generation = node.log.plan_cleaning(T0).unwrap().generation();
        let report = node.log.fail_cleaning(generation, error).unwrap().to_string();
        assert!(report.contains("00000000000000000001.log is corrupt at byte 0, offset 1"), "{report}");
        assert_eq!((node.log.cleaning_urgency(at(T0), true), site.files("log")), (None, vec![0, 1, 2]));
    });
}

#[test]
fn a_power_loss_that_empties_a_segment_cuts_a_log_that_has_been_cleaned() {
    block_on(async {
        let site = compacted(ROOMY).await;
        let mut node = site.start().await;
        node.put(&["a=1", "a=2", "b=1"]).await;
        node.clean(T0).await;
        node.storage.checkpoint().await.unwrap();
        node.put(&["c=1", "d=1"]).await;
        node.kill();
        fs::write(site.file(3, "log"), []).unwrap();
        fs::write(site.file(4, "index"), [0; 16]).unwrap();
        assert_eq!(site.start().await.contents().await, "1:a=2 2:b=1");
    });
}
