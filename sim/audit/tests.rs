//! Each check of the disk is shown files that are in order, and then files that are not.

use klamm_protocol::batch::RecordBatch;
use klamm_protocol::{ProducerEpoch, ProducerId};
use klamm_runtime::fs::Disk;
use klamm_runtime::sim;

use super::*;
use crate::ghost::Sequence;
use crate::ghost::tests::{FIRST, Story, broken};

fn segment(base: i64, batches: &[RecordBatch], junk: &[u8]) -> Segment {
    let bytes =
        batches.iter().flat_map(|batch| batch.bytes().iter()).chain(junk).copied().collect::<Vec<_>>();
    Segment::parse(Offset(base), &bytes.into(), 0)
}

#[test]
fn segments_hold_all_that_was_written_and_nothing_torn() {
    let mut story = Story::new();
    let batches = story.write(&[10, 20, 30]);
    let mut check = |segments: &[Segment]| check_segments(segments, story.history(), FIRST);
    check(&[segment(0, &batches[..1], b""), segment(2, &batches[1..], b"")]).unwrap();
    assert_eq!(broken(check(&[segment(0, &batches, b"torn")])), "D1");
    assert_eq!(broken(check(&[segment(0, &batches[..2], b"")])), "D1");
    assert_eq!(broken(check(&[segment(0, &batches[..1], b""), segment(4, &batches[2..], b"")])), "D1");
    assert_eq!(broken(check(&[segment(6, &[], b"")])), "D1");
}

#[test]
fn indexes_agree_with_their_segment() {
    let mut story = Story::new();
    let batches = story.write(&[10, 30, 20]);
    let (log, segment, size) = ("t-0", segment(0, &batches, b""), batches[0].size() as i32);
    let offsets = |offset: i32, position: i32| {
        derived::check_offset_index(
            log,
            &segment,
            [offset.to_be_bytes(), position.to_be_bytes()].concat().into(),
        )
    };
    offsets(3, size).unwrap();
    assert_eq!(broken(offsets(3, size + 1)), "D2");
    assert_eq!(broken(offsets(5, size)), "D2");

    let times = |timestamp: i64, offset: i32| {
        let index = [&timestamp.to_be_bytes()[..], &offset.to_be_bytes()].concat();
        derived::check_time_index(log, &segment, index.into())
    };
    times(31, 3).unwrap();
    assert_eq!(broken(times(11, 1)), "D2");
    assert_eq!(broken(times(31, 5)), "D2");
}

#[test]
fn epochs_and_producer_snapshots_agree_with_the_log() {
    let mut story = Story::new();
    let sequence = Sequence { producer: ProducerId(5), epoch: ProducerEpoch(1), first: 0, after: None };
    let batch = story.send(10, Some(sequence));
    story.append(&batch, 0).unwrap();
    let replica = story.replica();
    derived::check_epochs(replica, Offset(0), &[(LeaderEpoch(3), Offset(0)), (LeaderEpoch(4), Offset(2))])
        .unwrap();
    assert_eq!(broken(derived::check_epochs(replica, Offset(0), &[(LeaderEpoch(2), Offset(0))])), "D2");

    let snapshot = |entries: &[(i64, i32)]| {
        let mut bytes = vec![0; 10];
        for (producer, last_sequence) in entries {
            bytes.extend(
                [
                    &producer.to_be_bytes()[..],
                    &[0, 1],
                    &last_sequence.to_be_bytes(),
                    &1_i64.to_be_bytes(),
                    &[0; 24],
                ]
                .concat(),
            );
        }
        derived::check_producers(
            replica,
            (Offset(0), |entry| entry.base() >= Offset(0)),
            Offset(2),
            bytes.into(),
        )
    };
    snapshot(&[(5, 1)]).unwrap();
    for wrong in [&[][..], &[(5, 3)], &[(5, 1), (6, 1)]] {
        assert_eq!(broken(snapshot(wrong)), "D2");
    }
}

#[test]
fn markers_and_recovery_points_claim_only_what_is_durable() {
    sim::run(0, async {
        let mut story = Story::new();
        let batch = story.write(&[10]).remove(0);
        let files = [
            ("/data/t-0/partition.metadata", format!("version: 0\ntopic_id: {}", story.log.topic_id).into()),
            ("/data/t-0/00000000000000000000.log", batch.bytes().clone()),
            ("/data/recovery-point-offset-checkpoint", "0\n1\nt 0 2\n".into()),
            ("/data/.kafka_cleanshutdown", Bytes::new()),
        ];
        let (host, to_write) = (Host::add("node"), files.clone());
        let node = host.start(async {
            Disk::inline().create_dir_all(Path::new("/data/t-0")).await.unwrap();
            for (path, bytes) in to_write {
                Disk::inline().create(Path::new(path)).await.unwrap().write_at(0, &[&bytes]).await.unwrap();
            }
        });
        node.ended().await;
        let (log_dirs, metadata_dir) = (vec!["/data".into()], "/data".into());
        let (is_broker, is_controller, is_voter, settings) = (true, true, true, Vec::new());
        let spec =
            NodeSpec { id: FIRST, is_broker, is_controller, is_voter, log_dirs, metadata_dir, settings };
        let (ghost, garbled) = (&RefCell::new(story.ghost), &RefCell::default());
        let audit = Audit { host, spec: &spec, ghost, has_failed: false, garbled };
        let claims = || [2, 3].map(|index| audit.change(&DiskEvent::Created(files[index].0.into())));

        assert_eq!(claims().map(broken), ["D3", "D3"]);
        host.write_back();
        assert_eq!(claims(), [Ok(()), Ok(())]);
        assert_eq!(broken(audit.written(Path::new(files[1].0), batch.size(), batch.bytes())), "D3");
    });
}
