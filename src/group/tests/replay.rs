use std::num::NonZeroU32;

use klamm_protocol::ProducerId;
use klamm_protocol::records::group::{GroupMetadataValue, MemberMetadata, OffsetCommitValue};

use super::*;
use crate::partition_for;

const ONE: ProducerId = ProducerId(1);
const TWO: ProducerId = ProducerId(2);

fn offset_record(offset: Option<i64>) -> Record {
    let value = offset.map(|offset| OffsetCommitValue { offset: Offset(offset), ..Default::default() });
    Record::Offset { group: GROUP.into(), topic: "a".into(), partition: 0, value }
}

fn decode(key: &'static [u8], value: &'static [u8]) -> Option<Record> {
    Record::decode(key.into(), Some(value.into())).unwrap()
}

#[test]
fn groups_are_placed_by_javas_string_hash() {
    let place = |key| partition_for(key, NonZeroU32::new(50).unwrap());
    assert_eq!(place(""), 0);
    assert_eq!(place("hello"), 99_162_322 % 50);
    assert_eq!(place("hello world!"), 217_287_203 % 50, "a negative hash");
    assert_eq!(place("polygenelubricants"), 0, "the lowest hash");
    assert_eq!(place("😀"), (0xd83d * 31 + 0xde00) % 50, "two UTF-16 units");
}

#[test]
fn an_offset_is_laid_out_as_kafka_lays_it_out() {
    let record = offset_record(Some(5));
    assert_eq!(record.key(), &b"\0\x01\0\x01g\0\x01a\0\0\0\0"[..]);
    assert_eq!(
        record.value().unwrap(),
        &b"\0\x04\0\0\0\0\0\0\0\x05\xff\xff\xff\xff\x01\0\0\0\0\0\0\0\0\0"[..]
    );
    assert_eq!(
        decode(b"\0\0\0\x01g\0\x01a\0\0\0\0", b"\0\0\0\0\0\0\0\0\0\x05\0\0\0\0\0\0\0\0\0\0"),
        Some(record)
    );
}

#[test]
fn records_of_other_coordinators_are_skipped_and_damaged_ones_are_errors() {
    assert_eq!(decode(b"\0\x0aanything", b""), None);
    assert_eq!(decode(b"\0\x02\0\x01g", b"\0\x09anything"), None);
    assert!(Record::decode(Bytes::from_static(b"\0"), None).is_err());
    assert!(Record::decode(Bytes::from_static(b"\0\x01\0\x09g"), None).is_err());
}

#[test]
fn a_transactional_commit_counts_from_its_commit_marker() {
    let mut bench = Bench::new();
    bench.coordinator.replay(offset_record(Some(1)), None);
    bench.coordinator.replay(offset_record(Some(2)), Some(ONE));
    bench.coordinator.replay(offset_record(Some(3)), Some(TWO));
    assert_eq!(bench.offset("a"), 1);
    bench.coordinator.replay_marker(TWO, false);
    assert_eq!(bench.fetch("a", true).error_code, ErrorCode::UNSTABLE_OFFSET_COMMIT);
    bench.coordinator.replay_marker(ONE, true);
    assert_eq!(bench.fetch("a", true).committed_offset, Offset(2));
}

#[test]
fn a_marker_does_not_undo_a_later_commit_or_deletion() {
    for later in [Some(9), None] {
        let mut bench = Bench::new();
        bench.coordinator.replay(offset_record(Some(2)), Some(ONE));
        bench.coordinator.replay(offset_record(later), None);
        bench.coordinator.replay_marker(ONE, true);
        assert_eq!(bench.fetch("a", true).committed_offset.0, later.unwrap_or(-1));
    }
}

#[test]
fn an_aborted_transaction_leaves_nothing_behind() {
    let mut bench = Bench::new();
    bench.coordinator.replay(offset_record(Some(2)), Some(ONE));
    bench.coordinator.replay_marker(ONE, false);
    bench.coordinator.replay_marker(ONE, true);
    assert!(!bench.coordinator.offsets.has_any(GROUP));
}

#[test]
fn offsets_outlive_the_tombstone_of_a_group_that_moved_to_another_protocol() {
    let mut bench = Bench::new();
    bench.commit("a", 7);
    bench.log.records.push((Record::Group { group: GROUP.into(), value: None }.key(), None));
    bench.fail_over();
    assert_eq!((bench.offset("a"), &*bench.state()), (7, "Empty"));
}

#[test]
fn a_stored_group_that_contradicts_itself_still_rebalances() {
    let member = |id: &str| MemberMetadata {
        member_id: id.into(),
        group_instance_id: Some("shared".into()),
        session_timeout: 10_000,
        ..Default::default()
    };
    let value = GroupMetadataValue {
        protocol_type: "consumer".into(),
        generation: i32::MAX,
        protocol: Some("range".into()),
        leader: Some("gone".into()),
        members: vec![member("x"), member("x"), member("y")],
        ..Default::default()
    };
    let record = Record::Group { group: GROUP.into(), value: Some(value) };
    let mut bench = Bench::new();
    bench.log.records.push((record.key(), record.value()));
    bench.fail_over();
    let waiting = bench.send_join(newcomer(), 3);
    bench.wait(SESSION);
    assert_eq!((bench.joined(waiting).generation_id, bench.member_ids().len()), (1, 1));
}

#[test]
fn ten_thousand_groups_come_back_and_expire() {
    let mut bench =
        Bench { checks_replay: false, ..Bench::with(|settings| settings.offsets_retention = MOMENT) };
    for number in 0..10_000 {
        bench.send_commit(
            &OffsetCommitRequest { group_id: number.to_string(), ..bench.commit_request("a", 1) },
            9,
        );
    }
    bench.fail_over();
    assert_eq!(bench.coordinator.groups.len(), 10_000);
    bench.wait(Settings::default().retention_check_interval);
    bench.fail_over();
    assert!(bench.coordinator.groups.is_empty() && bench.coordinator.offsets.topics().next().is_none());
}
