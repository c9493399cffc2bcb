use bytes::Bytes;
use klamm_protocol::TopicId;
use klamm_protocol::codec::Message;
use klamm_protocol::records::consumer_group::{key_type, *};
use klamm_protocol::records::group::OffsetCommitKey;

use super::*;

const PARTITION: Partition = (TopicId::METADATA, 0);

fn prefixed(prefix: i16, message: &impl Message) -> Bytes {
    [&prefix.to_be_bytes()[..], &message.to_bytes(0)].concat().into()
}

fn record(kind: i16, member: &str, value: &impl Message) -> Record {
    let key = ConsumerGroupMemberMetadataKey { group_id: "g".into(), member_id: member.into() };
    Record::read(prefixed(kind, &key), Some(prefixed(0, value))).unwrap()
}

fn epoch(epoch: i32) -> Vec<Record> {
    let target = ConsumerGroupTargetAssignmentMetadataValue { assignment_epoch: epoch, ..Default::default() };
    vec![
        record(key_type::METADATA, "", &ConsumerGroupMetadataValue { epoch, ..Default::default() }),
        record(key_type::TARGET_ASSIGNMENT_METADATA, "", &target),
    ]
}

fn member(id: &str, member_epoch: i32, holds: bool) -> Vec<Record> {
    let held = HeldPartitions { topic_id: PARTITION.0, partitions: vec![0], ..Default::default() };
    let assigned_partitions = Vec::from_iter(holds.then_some(held));
    let holding =
        ConsumerGroupCurrentMemberAssignmentValue { member_epoch, assigned_partitions, ..Default::default() };
    vec![
        record(
            key_type::MEMBER_METADATA,
            id,
            &ConsumerGroupMemberMetadataValue { instance_id: None, ..Default::default() },
        ),
        record(key_type::CURRENT_MEMBER_ASSIGNMENT, id, &holding),
    ]
}

fn offset(offset: Option<Offset>) -> Vec<Record> {
    let key = OffsetCommitKey { group: "g".into(), topic: "t".into(), partition: 0 };
    let value = offset.map(|offset| prefixed(0, &OffsetCommitValue { offset, ..Default::default() }));
    vec![Record::read(prefixed(1, &key), value).unwrap()]
}

/// The invariant that the batch breaks, if any.
fn take(group: &mut Group, records: Vec<Record>) -> Option<String> {
    let (batch, kept) = (Batch { end: Offset(0), wall_ms: 0, records }, [(PARTITION, "t".to_owned())].into());
    group.take(&batch, &kept, true).err().map(|violation| violation.invariant)
}

/// At epoch 5, in which `a` was granted the partition.
fn group() -> Group {
    let mut group = Group::default();
    for records in [epoch(5), member("a", 5, true)] {
        assert_eq!(take(&mut group, records), None);
    }
    group
}

#[test]
fn a_partition_is_granted_only_once_its_owner_may_have_let_go() {
    let mut group = group();
    let belief = Belief { member_id: "a".into(), epoch: 5, owned: [PARTITION].into(), ..Default::default() };
    assert_eq!(take(&mut group, member("b", 5, true)).unwrap(), "G1");
    group.beliefs.insert("a".into(), belief);
    assert_eq!(take(&mut group, member("a", 5, false)), None);
    assert_eq!(take(&mut group, member("b", 5, true)).unwrap(), "G1");
    group.doubts.insert(Moment::default(), Doubt::Report { member_id: "a".into(), owned: Partitions::new() });
    assert_eq!(take(&mut group, member("b", 5, true)), None);
}

#[test]
fn what_a_member_brings_from_before_it_joined_is_not_its_own() {
    let mut group = Group::default();
    let belief = Belief { member_id: "a".into(), epoch: 5, owned: [PARTITION].into(), ..Default::default() };
    group.beliefs.insert("a".into(), belief);
    for records in [epoch(5), member("a", 5, false), member("b", 5, true)] {
        assert_eq!(take(&mut group, records), None);
    }
}

#[test]
fn a_load_that_is_overtaken_misses_a_release_and_comes_to_the_same_group() {
    let batches = [member("a", 5, true), member("a", 6, false), member("b", 6, true), member("a", 7, false)];
    let records: Vec<_> = batches.iter().flatten().map(Record::stored).collect();
    let read: Vec<_> = rehearsal::overtaken(&records, 2).cloned().collect();
    assert_eq!(read, [&records[..2], &records[4..]].concat());
    assert_eq!(check_loads("g", &records, &Names([(PARTITION.0, "t".to_owned())].into())), Ok(()));
}

#[test]
fn epochs_only_rise() {
    for records in [epoch(4), member("a", 4, true), member("a", 6, true)] {
        assert_eq!(take(&mut group(), records).unwrap(), "G4");
    }
}

#[test]
fn an_offset_comes_from_its_holder_and_goes_only_for_a_reason() {
    let mut group = group();
    for (number, (id, epoch, broken)) in
        [("a", 4, Some("G2")), ("b", 5, Some("G2")), ("a", 5, None)].into_iter().enumerate()
    {
        let commit = Commit { member_id: id.into(), epoch, topic: "t".into(), partition: PARTITION };
        group.commits.push((commit, Progress::Sent));
        assert_eq!(take(&mut group, offset(Some(Offset(number as i64)))).as_deref(), broken);
    }
    assert_eq!(take(&mut group, offset(None)).unwrap(), "G3");
    group.doubts.insert(Moment::default(), Doubt::Deletion);
    assert_eq!(take(&mut group, offset(None)), None);
}

#[test]
fn a_generation_that_is_not_stored_commits_only_in_a_group_that_a_commit_has_made() {
    let mut group = Group::default();
    for (number, (epoch, broken)) in [(1, Some("G2")), (-1, None), (1, None)].into_iter().enumerate() {
        let commit = Commit { member_id: "a".into(), epoch, topic: "t".into(), partition: PARTITION };
        group.commits.push((commit, Progress::Sent));
        assert_eq!(take(&mut group, offset(Some(Offset(number as i64)))).as_deref(), broken);
    }
}
