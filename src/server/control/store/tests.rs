#![allow(clippy::disallowed_methods, clippy::disallowed_types)]

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use bytes::Bytes;
use klamm_log::METADATA_FOLDER;
use klamm_metadata::MetadataVersion;
use klamm_protocol::batch::{BatchBuilder, ValidBatch};
use klamm_protocol::records::metadata::{FeatureLevelRecord, MetadataRecord, TopicRecord};
use klamm_protocol::{DirectoryId, LeaderEpoch, NodeId, Offset, TopicId, Uuid};
use klamm_raft::{ElectionState, LogEnd, Membership, ReplicaKey, Voter, VoterSet};
use klamm_runtime::block_on;
use klamm_runtime::fs::Disk;
use tempfile::TempDir;

use super::folder::{Tail, snapshot_path};
use super::{Survey, checkpoint, quorum_state};
use crate::control::ControlError;

struct Directory(TempDir);

impl Directory {
    fn new() -> Self {
        let dir = Self(tempfile::tempdir().unwrap());
        fs::create_dir(dir.file("")).unwrap();
        dir
    }

    fn file(&self, name: &str) -> PathBuf {
        self.0.path().join(METADATA_FOLDER).join(name)
    }

    /// Writes a segment with one batch for each record, and gives the positions of the batches.
    fn segment(&self, base: i64, records: &[MetadataRecord]) -> Vec<usize> {
        let (mut bytes, mut positions) = (Vec::new(), Vec::new());
        for (offset, record) in (base..).zip(records) {
            let mut batch = batch(std::slice::from_ref(record));
            batch.assign(Offset(offset), LeaderEpoch(1));
            positions.push(bytes.len());
            bytes.extend(batch.to_bytes());
        }
        fs::write(self.file(&format!("{base:020}.log")), bytes).unwrap();
        positions
    }

    fn snapshot(&self, id: LogEnd, records: &[MetadataRecord]) -> PathBuf {
        let path = snapshot_path(&self.file(""), id);
        let mut encoder = checkpoint::Encoder::new(id.epoch, 0, Vec::new());
        records.iter().for_each(|record| encoder.push(&MetadataVersion::LATEST.encode(record)));
        fs::write(&path, encoder.finish()).unwrap();
        path
    }

    fn edit(&self, name: &str, change: impl FnOnce(&mut Vec<u8>)) {
        let mut bytes = fs::read(self.file(name)).unwrap();
        change(&mut bytes);
        fs::write(self.file(name), bytes).unwrap();
    }

    fn contents(&self) -> BTreeMap<String, Vec<u8>> {
        let entries = fs::read_dir(self.file("")).unwrap().map(Result::unwrap);
        entries
            .map(|entry| (entry.file_name().into_string().unwrap(), fs::read(entry.path()).unwrap()))
            .collect()
    }

    fn survey(&self) -> Result<Survey, ControlError> {
        self.survey_among(1)
    }

    /// As node 1 of so many voters. Also checks that the survey changed nothing.
    fn survey_among(&self, voters: i32) -> Result<Survey, ControlError> {
        let voters = VoterSet::new((1..=voters).map(|id| Voter::new(NodeId(id), None, Vec::new())));
        let local = ReplicaKey { id: NodeId(1), directory: Some(DirectoryId(Uuid(1001))) };
        let before = self.contents();
        let survey =
            block_on(Survey::take(&Disk::inline(), self.0.path(), Membership::new(voters.ok()), local));
        assert!(before == self.contents(), "a survey only reads");
        survey
    }

    fn refusal(&self) -> ControlError {
        self.survey().and_then(|survey| survey.judge_alone(self.0.path())).expect_err("the start is refused")
    }
}

const FIRST: &str = "00000000000000000000.log";

fn batch(records: &[MetadataRecord]) -> ValidBatch {
    let mut batch = BatchBuilder::new();
    for record in records {
        batch.push(0, None, Some(&MetadataVersion::LATEST.encode(record)));
    }
    batch.build()
}

fn feature(name: &str, feature_level: i16) -> MetadataRecord {
    FeatureLevelRecord { name: name.into(), feature_level }.into()
}

fn topic(number: u8) -> MetadataRecord {
    TopicRecord { name: format!("t{number}"), topic_id: TopicId(Uuid(1000 + u128::from(number))) }.into()
}

fn history() -> Vec<MetadataRecord> {
    vec![feature("metadata.version", 30), topic(1), topic(2), topic(3)]
}

fn topics(survey: &Survey) -> Vec<&str> {
    survey.latest.image().topics().map(|topic| &*topic.name).collect()
}

fn end(offset: i64, epoch: i32) -> LogEnd {
    LogEnd { offset: Offset(offset), epoch: LeaderEpoch(epoch) }
}

#[test]
fn a_last_batch_cut_at_any_byte_is_a_torn_tail() {
    let dir = Directory::new();
    let last = dir.segment(0, &history())[3];
    for len in (last + 1..dir.contents()[FIRST].len()).rev() {
        dir.edit(FIRST, |bytes| bytes.truncate(len));
        let survey = dir.survey().unwrap();
        assert_eq!((topics(&survey), survey.log.end()), (vec!["t1", "t2"], end(3, 1)));
        assert_eq!(survey.repairs.tail, Tail::TornAt(last as u64));
    }
    block_on(dir.survey().unwrap().repairs.carry_out(&Disk::inline())).unwrap();
    assert_eq!(dir.contents()[FIRST].len(), last);
}

#[test]
fn a_flipped_byte_before_the_last_batch_stops_the_start() {
    let dir = Directory::new();
    let positions = dir.segment(0, &history());
    // A raised epoch is sound until the batch after it shows otherwise.
    let epoch = positions[1] + 12..positions[1] + 16;
    for at in positions[1]..positions[2] {
        dir.edit(FIRST, |bytes| bytes[at] ^= 0x41);
        let ControlError::DamagedLog { path, position, offset, .. } = dir.refusal() else {
            panic!("byte {at}")
        };
        let blamed = if epoch.contains(&at) { 2 } else { 1 };
        assert_eq!((path, position as usize, offset.0), (dir.file(FIRST), positions[blamed], blamed as i64));
        dir.edit(FIRST, |bytes| bytes[at] ^= 0x41);
    }
}

#[test]
fn a_cut_segment_that_is_not_the_last_is_damage() {
    let dir = Directory::new();
    dir.segment(0, &history());
    dir.segment(4, &[]);
    dir.edit(FIRST, |bytes| bytes.truncate(bytes.len() - 1));
    assert!(matches!(dir.refusal(), ControlError::DamagedLog { offset: Offset(3), .. }));
}

#[test]
fn a_missing_segment_is_damage() {
    let dir = Directory::new();
    dir.segment(2, &history()[2..]);
    assert!(matches!(dir.refusal(), ControlError::DamagedLog { offset: Offset(0), .. }));
}

#[test]
fn a_log_that_was_once_longer_is_damage() {
    let dir = Directory::new();
    dir.segment(0, &history()[..2]);
    fs::write(dir.file("00000000000000000004.snapshot"), []).unwrap();
    assert!(matches!(dir.refusal(), ControlError::DamagedLog { offset: Offset(2), .. }));
}

#[test]
fn batches_are_read_across_chunks() {
    let dir = Directory::new();
    let mut records = history();
    records.extend((0..100).map(|_| feature(&"x".repeat(30_000), 0)));
    records.push(topic(4));
    dir.segment(0, &records);
    let survey = dir.survey().unwrap();
    assert_eq!((topics(&survey).len(), survey.log.end()), (4, end(105, 1)));
}

#[test]
fn the_newest_snapshot_stands_in_for_the_log_below_it() {
    let dir = Directory::new();
    dir.snapshot(end(1, 1), &history()[..1]);
    dir.snapshot(end(3, 1), &history()[..3]);
    dir.segment(2, &history()[2..]);
    fs::write(dir.file("00000000000000000004-0000000001123.checkpoint.part"), "half").unwrap();
    let survey = dir.survey().unwrap();
    assert_eq!((topics(&survey), survey.log.end()), (vec!["t1", "t2", "t3"], end(4, 1)));

    block_on(survey.repairs.carry_out(&Disk::inline())).unwrap();
    assert!(!dir.contents().keys().any(|name| name.ends_with(".part")));
}

#[test]
fn a_snapshot_ahead_of_the_log_replaces_it() {
    let dir = Directory::new();
    dir.segment(0, &history()[..2]);
    dir.snapshot(end(50, 3), &history());
    let survey = dir.survey().unwrap();
    assert_eq!((topics(&survey).len(), survey.log.end()), (3, end(50, 3)));

    block_on(survey.repairs.carry_out(&Disk::inline())).unwrap();
    let names: Vec<_> = dir.contents().into_keys().collect();
    assert_eq!(names, ["00000000000000000050-0000000003.checkpoint", "00000000000000000050.log"]);
    assert_eq!(dir.survey().unwrap().log.end(), end(50, 3));
}

#[test]
fn a_snapshot_without_its_footer_is_refused() {
    let dir = Directory::new();
    let path = dir.snapshot(end(4, 1), &history());
    let bytes = Bytes::from(fs::read(&path).unwrap());
    let footer = klamm_protocol::batch::batches(bytes.clone()).last().unwrap().unwrap();
    fs::write(&path, &bytes[..bytes.len() - footer.size()]).unwrap();
    assert!(dir.refusal().to_string().contains("without a footer"));
}

#[test]
fn the_seed_comes_from_either_layout_and_only_for_an_empty_log() {
    let dir = Directory::new();
    assert_eq!(dir.survey().unwrap().bootstrap.unwrap(), MetadataVersion::LATEST.bootstrap_records());

    let old = [feature("metadata.version", 21)];
    block_on(checkpoint::write_bootstrap(&Disk::inline(), dir.0.path(), &old)).unwrap();
    assert_eq!(dir.survey().unwrap().bootstrap.unwrap(), old);

    let newer = [feature("metadata.version", 25)];
    dir.snapshot(LogEnd::EMPTY, &newer);
    let survey = dir.survey().unwrap();
    assert_eq!((survey.bootstrap.unwrap(), survey.latest.image().offset()), (newer.to_vec(), Offset::NONE));

    dir.segment(0, &history());
    assert_eq!(dir.survey().unwrap().bootstrap.unwrap(), []);
}

#[test]
fn only_final_feature_levels_count() {
    let dir = Directory::new();
    let mut records = vec![feature("metadata.version", 30), feature("share.version", 1)];
    block_on(checkpoint::write_bootstrap(&Disk::inline(), dir.0.path(), &records)).unwrap();
    assert!(dir.refusal().to_string().contains("klamm storage format"));

    dir.segment(0, &records);
    assert!(dir.refusal().to_string().contains("disable --feature share.version"));

    records.push(feature("share.version", 0));
    dir.segment(0, &records);
    assert_eq!(dir.survey().unwrap().log.end(), end(3, 1));
}

#[test]
fn quorum_state_is_written_as_kafka_writes_it() {
    let local = Voter::new(NodeId(1), Some(DirectoryId(Uuid(1001))), Vec::new());
    let voters = VoterSet::new([local.clone()]).unwrap();
    let state = ElectionState { epoch: LeaderEpoch(5), leader: Some(NodeId(1)), vote: None };
    let written = |membership| {
        let text = quorum_state::render(&state, &membership);
        assert_eq!(quorum_state::parse(&text), Ok(state));
        String::from_utf8(text).unwrap()
    };
    assert_eq!(
        written(Membership::new(Some(voters.clone()))),
        r#"{"clusterId":"","leaderId":1,"leaderEpoch":5,"votedId":-1,"appliedOffset":0,"currentVoters":[{"voterId":1}],"data_version":0}"#
    );

    let dir = Directory::new();
    block_on(checkpoint::write_first_voters(&Disk::inline(), dir.0.path(), &voters)).unwrap();
    assert_eq!(
        written(dir.survey().unwrap().membership),
        r#"{"leaderId":1,"leaderEpoch":5,"votedId":-1,"votedDirectoryId":"AAAAAAAAAAAAAAAAAAAAAA","data_version":1}"#
    );
}

#[test]
fn quorum_state_reads_the_same_after_an_editor_and_junk_is_named() {
    let dir = Directory::new();
    let saved =
        "\u{feff}{ \"leaderId\": -1, \"leaderEpoch\": 4, \"votedId\": 2, \"data_version\": 0 }\r\n\r\n";
    fs::write(dir.file("quorum-state"), saved).unwrap();
    let vote = Some(ReplicaKey { id: NodeId(2), directory: None });
    assert_eq!(
        dir.survey().unwrap().election,
        Some(ElectionState { epoch: LeaderEpoch(4), leader: None, vote })
    );

    fs::write(dir.file("quorum-state"), "{\"leaderId\":").unwrap();
    assert!(
        matches!(dir.refusal(), ControlError::Unreadable { path, .. } if path == dir.file("quorum-state"))
    );
}

#[test]
fn a_follower_whose_last_write_has_a_hole_is_cut_there_with_all_that_follows() {
    let dir = Directory::new();
    let positions = dir.segment(0, &history());
    dir.segment(4, &[topic(4)]);
    dir.edit(FIRST, |bytes| bytes[positions[2]..positions[3]].fill(0));
    let survey = dir.survey_among(3).unwrap();
    assert_eq!((topics(&survey), survey.log.end()), (vec!["t1"], end(2, 1)));

    block_on(survey.repairs.carry_out(&Disk::inline())).unwrap();
    let lengths: Vec<_> = dir.contents().into_iter().map(|(name, bytes)| (name, bytes.len())).collect();
    assert_eq!(lengths, [(FIRST.to_owned(), positions[2])]);
}

#[test]
fn a_follower_is_not_cut_where_a_snapshot_shows_that_it_had_synced() {
    let dir = Directory::new();
    let positions = dir.segment(0, &history());
    dir.edit(FIRST, |bytes| bytes[positions[1]..positions[2]].fill(0));
    dir.snapshot(end(3, 1), &history()[..3]);
    assert!(matches!(dir.survey_among(3), Err(ControlError::DamagedLog { offset: Offset(1), .. })));
}

#[test]
fn a_fetched_snapshot_replaces_a_longer_log_that_had_diverged() {
    let dir = Directory::new();
    dir.segment(0, &history());
    dir.snapshot(end(2, 2), &[feature("metadata.version", 30), topic(9)]);
    let survey = dir.survey_among(3).unwrap();
    assert_eq!((topics(&survey), survey.log.end()), (vec!["t9"], end(2, 2)));
    assert_eq!(survey.repairs.tail, Tail::Overtaken(Offset(2)));
}

#[test]
fn one_of_several_voters_trusts_only_its_snapshot_and_leaves_feature_levels_to_the_quorum() {
    let dir = Directory::new();
    dir.segment(0, &[feature("metadata.version", 30), topic(1), feature("share.version", 1)]);
    let survey = dir.survey_among(3).unwrap();
    assert_eq!((survey.snapshot.end, survey.latest.end), (LogEnd::EMPTY, end(3, 1)));
    assert!(!survey.bootstrap.unwrap().is_empty(), "the seed in the log may yet be cut off");
}
