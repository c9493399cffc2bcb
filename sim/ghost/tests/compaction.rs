use klamm_protocol::batch::{EndMarker, ValidBatch};
use klamm_protocol::{ProducerEpoch, ProducerId};

use super::*;

const HORIZON: i64 = 5_000;

/// A log that the nodes write of their own accord, so that a test can choose its keys.
fn compacted() -> Story {
    let mut story = Story::new();
    story.log.partition = TopicPartition::new("__share_group_state", 0);
    story.lead(FIRST, 3).unwrap();
    story
}

impl Story {
    fn place(&mut self, node: NodeId, batch: &RecordBatch) -> Verdict {
        self.ghost.stored(&self.log, node, batch.clone(), Place::default())
    }

    fn put(&mut self, key: &str, value: Option<&str>) -> RecordBatch {
        self.put_batch(BatchBuilder::new().push(0, Some(key.as_bytes()), value.map(str::as_bytes)).build())
    }

    fn put_batch(&mut self, mut batch: ValidBatch) -> RecordBatch {
        batch.assign(self.replica().end(), self.epoch);
        self.place(self.node, &batch.to_batch()).unwrap();
        batch.to_batch()
    }

    /// The leader's cleaner removes the batch at `index`.
    fn clean(&mut self, index: usize, remains: Remains) -> Verdict {
        let node = self.node;
        self.history().holds_only(node, index, remains, Place::default())
    }

    fn stamp(&mut self, index: usize) {
        let entry = self.replica().held()[index].entry.clone();
        let stamped = entry.batch.retain(&[true], Some(HORIZON)).unwrap().to_batch();
        assert_eq!(self.history().remains_in(&entry, &stamped), Some(Remains::Part(vec![entry.base()])));
    }
}

#[test]
fn only_a_committed_record_replaces_another_and_an_epoch_keeps_its_first_batch() {
    let mut story = compacted();
    story.put("z", Some("1"));
    story.lead(FIRST, 4).unwrap();
    story.put("a", Some("1"));
    story.commit(2).unwrap();
    story.put("a", Some("2"));
    assert_eq!(broken(story.clean(1, Remains::Placeholder)), "D5");
    story.commit(3).unwrap();
    assert_eq!(broken(story.clean(1, Remains::Nothing)), "D2");
    story.clean(1, Remains::Placeholder).unwrap();
    assert_eq!(broken(story.clean(2, Remains::Nothing)), "D5");
}

#[test]
fn a_tombstone_goes_after_its_horizon_once_every_replica_has_had_it_and_with_all_that_it_deletes() {
    for lacking in ["nothing", "horizon", "time", "copy", "removal"] {
        let mut story = compacted();
        story.follow(SECOND);
        let batches = [story.put("z", Some("1")), story.put("a", Some("1")), story.put("a", None)];
        let copied = if lacking == "copy" { 2 } else { 3 };
        batches[..copied].iter().for_each(|batch| story.place(SECOND, batch).unwrap());
        story.commit(3).unwrap();
        if lacking != "horizon" {
            story.stamp(2);
        }
        story.ghost.clock_reads(HORIZON - i64::from(lacking == "time"));
        if lacking != "removal" {
            story.clean(1, Remains::Nothing).unwrap();
        }
        let verdict = story.clean(2, Remains::Nothing).map_err(|violation| violation.invariant);
        assert_eq!(verdict, if lacking == "nothing" { Ok(()) } else { Err("D5".to_owned()) }, "{lacking}");
    }
}

#[test]
fn a_follower_or_a_reader_may_skip_only_what_may_be_gone() {
    for (skipped, verdict) in [(1, Ok(())), (2, Err("D5".to_owned()))] {
        let mut story = compacted();
        story.follow(SECOND);
        let batches = ["z", "a", "a", "b"].map(|key| story.put(key, Some("1")));
        story.commit(4).unwrap();
        let left =
            Vec::from_iter(batches.iter().enumerate().filter(|(at, _)| *at != skipped).map(|(_, it)| it));

        let records = left.iter().flat_map(|batch| batch.bytes().to_vec()).collect();
        let fetched =
            Fetched { last_stable: Offset(4), high_watermark: Offset(4), records, ..Fetched::default() };
        let promise = story.promise();
        assert_eq!(
            story.ghost.fetched(&promise, Offset(0), &fetched).map(drop).map_err(|it| it.invariant),
            verdict
        );
        let copied = left.iter().try_for_each(|batch| story.place(SECOND, batch));
        assert_eq!(copied.map_err(|it| it.invariant), verdict);
    }
}

#[test]
fn a_cut_is_blamed_for_what_it_removes_and_not_for_the_gap_before_that() {
    let mut story = compacted();
    story.follow(SECOND);
    let batches = ["z", "a", "a"].map(|key| story.put(key, Some("1")));
    story.commit(3).unwrap();
    [0, 2].into_iter().for_each(|index| story.place(SECOND, &batches[index]).unwrap());
    let violation = story.history().cut(SECOND, Offset(1), false).unwrap_err();
    assert!(violation.detail.ends_with("the committed batch at 2"), "{violation}");
}

#[test]
fn a_marker_must_be_synced_before_cleaning_only_where_its_transaction_is_left() {
    let (producer, epoch) = (ProducerId(1), ProducerEpoch(0));
    let write = |sequence| {
        let mut batch = BatchBuilder::new().producer(producer, epoch, sequence).transactional();
        batch.push(0, Some(b"a"), Some(b"1")).build()
    };
    let left = Err("D3".to_owned());
    for (skipped, verdict) in [(0, left.clone()), (1, left), (2, Ok(()))] {
        let mut story = compacted();
        story.follow(SECOND);
        let first = story.put("z", Some("1"));
        let abort = EndMarker { committed: false, coordinator_epoch: 0 };
        let batches = [write(0), write(1), abort.to_batch(producer, ProducerEpoch(1), 0)]
            .map(|batch| story.put_batch(batch));
        // Only the log's history is told, as no coordinator knows this producer.
        let (now, high_watermark) = (story.ghost.now(), Offset(4));
        let committed =
            Fact::Committed { epoch: story.epoch, high_watermark, isr: vec![], waited_for: vec![] };
        story.history().hear(FIRST, &committed, now).unwrap();
        [first].iter().chain(&batches[skipped..]).for_each(|batch| story.place(SECOND, batch).unwrap());

        let history = story.history();
        history.check_markers_synced(SECOND, Offset(3), Offset(4)).unwrap();
        let unsynced = history.check_markers_synced(SECOND, Offset(3), Offset(3));
        assert_eq!(unsynced.map_err(|it| it.invariant), verdict, "{skipped} skipped");
    }
}

#[test]
fn a_batch_with_anything_changed_is_no_remnant() {
    let batch = |value: &[u8]| BatchBuilder::new().push(0, Some(b"a"), Some(value)).build().to_batch();
    assert_eq!(Remains::of(&batch(b"1"), &batch(b"2")), None);
    let marker =
        EndMarker { committed: true, coordinator_epoch: 0 }.to_batch(ProducerId(1), ProducerEpoch(0), 0);
    let [empty, blank] = [marker.header().emptied(), marker.header().placeholder()].map(|it| it.to_batch());
    assert_eq!(Remains::of(&marker.to_batch(), &empty), Some(Remains::Part(Vec::new())));
    assert_eq!(Remains::of(&marker.to_batch(), &blank), Some(Remains::Placeholder));
}
