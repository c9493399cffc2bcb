use std::collections::BTreeSet;

use klamm_protocol::batch::{BatchBuilder, ControlType, ValidBatch};
use klamm_protocol::records::control::KRaftVersionRecord;
use klamm_protocol::{DirectoryId, Uuid};

use super::*;

const DISK: DirectoryId = DirectoryId(Uuid(1001));

fn voter(id: i32, directory: Option<DirectoryId>, port: u16) -> Voter {
    let endpoint = Endpoint { listener: "CONTROLLER".into(), host: "localhost".into(), port };
    Voter::new(NodeId(id), directory, vec![endpoint])
}

fn configured(ids: &[i32]) -> VoterSet {
    VoterSet::new(ids.iter().map(|&id| voter(id, None, 9093))).unwrap()
}

fn static_quorum(ids: &[i32]) -> Membership {
    Membership::new(Some(configured(ids)))
}

fn voter_records(kraft_version: i16, voter: Voter) -> [ControlRecord; 2] {
    [
        ControlRecord::KRaftVersion(KRaftVersionRecord { kraft_version, version: 0 }),
        ControlRecord::Voters(VoterSet::new([voter]).unwrap().to_record()),
    ]
}

fn dynamic_quorum(kraft_version: i16, voter: Voter, source: Source) -> Membership {
    let mut membership = Membership::new(None);
    for record in voter_records(kraft_version, voter) {
        membership.read(&record, source).unwrap();
    }
    membership
}

fn log(offset: i64, epoch: i32) -> LogEnd {
    LogEnd { offset: Offset(offset), epoch: LeaderEpoch(epoch) }
}

fn led(epoch: i32) -> ElectionState {
    ElectionState { epoch: LeaderEpoch(epoch), leader: Some(NodeId(1)), vote: None }
}

fn restore(membership: Membership, stored: Option<ElectionState>, log: LogEnd) -> Result<Raft, RestoreError> {
    Raft::restore(voter(1, Some(DISK), 9093), membership, stored, log)
}

/// Plays the driver as far as the first batch of the new epoch.
fn elect(raft: &mut Raft) -> EpochStart {
    let Some(Effect::StoreState(unsynced)) = raft.poll() else { panic!("a lone voter stands at once") };
    raft.handle_state_synced(unsynced.synced());
    let Some(Effect::BeginEpoch(start)) = raft.poll() else { panic!("a leader opens its epoch") };
    start
}

fn commit(effect: Option<Effect>) -> Option<i64> {
    effect.map(|effect| match effect {
        Effect::Commit(offset) => offset.0,
        other => panic!("expected a commit, got {other:?}"),
    })
}

#[test]
fn a_winner_does_not_lead_until_its_win_is_on_disk() {
    let mut raft = restore(static_quorum(&[1]), None, LogEnd::EMPTY).unwrap();
    let Some(Effect::StoreState(unsynced)) = raft.poll() else { panic!("a lone voter stands at once") };
    assert_eq!(*unsynced.state(), led(1));
    assert!(raft.poll().is_none());
    assert_eq!((raft.leader(), raft.describe(Now::default())), (None, None));

    raft.handle_state_synced(unsynced.synced());
    assert_eq!(raft.leader(), Some(NodeId(1)));
    let Some(Effect::BeginEpoch(start)) = raft.poll() else { panic!("a leader opens its epoch") };
    let [ControlRecord::LeaderChange(change)] = &start.records[..] else { panic!("{start:?}") };
    assert_eq!((change.leader_id, change.granting_voters[0].voter_id), (NodeId(1), NodeId(1)));
}

#[test]
fn a_restarted_leader_never_resumes_its_epoch() {
    // Even though nothing of epoch 7 reached the disk.
    let mut raft = restore(static_quorum(&[1]), Some(led(7)), log(40, 6)).unwrap();
    assert!(matches!(raft.role, Role::Resigned));
    assert_eq!(raft.leader(), None);
    assert_eq!(elect(&mut raft).epoch, LeaderEpoch(8));
}

#[test]
fn an_epoch_with_a_vote_in_it_is_not_contested_again() {
    let vote = Some(ReplicaKey { id: NodeId(2), directory: None });
    let stored = ElectionState { epoch: LeaderEpoch(3), leader: None, vote };
    assert_eq!(elect(&mut restore(static_quorum(&[1]), Some(stored), log(9, 2)).unwrap()).epoch.0, 4);
}

#[test]
fn the_log_gives_the_epoch_when_the_file_is_lost_or_behind() {
    for stored in [None, Some(led(2))] {
        assert_eq!(elect(&mut restore(static_quorum(&[1]), stored, log(40, 6)).unwrap()).epoch.0, 7);
    }
}

#[test]
fn only_synced_offsets_commit_and_only_through_the_own_epoch() {
    let mut raft = restore(static_quorum(&[1]), Some(led(1)), log(10, 1)).unwrap();
    elect(&mut raft);
    raft.handle_log_synced(Offset(10));
    assert_eq!(commit(raft.poll()), None, "all of it is from the epoch before");

    raft.handle_appended(Offset(11));
    raft.handle_appended(Offset(15));
    assert_eq!(commit(raft.poll()), None, "appended is not synced");

    raft.handle_log_synced(Offset(11));
    assert_eq!([commit(raft.poll()), commit(raft.poll())], [Some(11), None]);
    raft.handle_log_synced(Offset(15));
    raft.handle_log_synced(Offset(11));
    assert_eq!([commit(raft.poll()), commit(raft.poll())], [Some(15), None]);
    assert_eq!(raft.describe(Now::default()).unwrap().high_watermark, Some(Offset(15)));
}

#[test]
fn the_high_watermark_is_what_a_majority_holds() {
    let Some(Effect::StoreState(win)) = restore(static_quorum(&[1]), None, LogEnd::EMPTY).unwrap().poll()
    else {
        panic!("a lone voter stands at once")
    };
    let mut leader = Leader::take_office(win.synced(), Offset(0), &configured(&[1, 2, 3, 4]), Vec::new());
    assert!(matches!(leader.poll(), Some(Effect::BeginEpoch(_))));
    for (id, synced, expected) in
        [(1, 9, None), (2, 7, None), (5, 9, None), (3, 4, Some(4)), (4, 8, Some(7)), (3, 6, None)]
    {
        leader.acknowledge(NodeId(id), Offset(synced));
        assert_eq!(commit(leader.poll()), expected, "after node {id} synced {synced}");
    }
}

#[test]
fn an_election_takes_more_than_half_of_the_voters() {
    let wins = |granted: &[i32], voters: &[i32]| {
        Candidate { granted: granted.iter().copied().map(NodeId).collect::<BTreeSet<_>>() }
            .has_won(&configured(voters))
    };
    assert!(wins(&[1], &[1]) && wins(&[1, 3], &[1, 2, 3]));
    assert!(!wins(&[1], &[1, 2]) && !wins(&[1, 9], &[1, 2, 3]));
}

#[test]
fn the_first_leader_copies_the_formatters_voters_into_the_log() {
    let listed = voter(1, Some(DISK), 9093);
    let mut raft =
        restore(dynamic_quorum(1, listed.clone(), Source::Bootstrap), None, LogEnd::EMPTY).unwrap();
    assert_eq!(elect(&mut raft).records[1..], voter_records(1, listed.clone()));

    let mut raft = restore(dynamic_quorum(1, listed, Source::Log), Some(led(1)), log(3, 1)).unwrap();
    assert_eq!(elect(&mut raft).records.len(), 1, "the log has them now");
}

#[test]
fn a_leader_that_has_moved_records_its_new_address() {
    let membership = dynamic_quorum(1, voter(1, Some(DISK), 1234), Source::Log);
    let mut raft = restore(membership, Some(led(1)), log(3, 1)).unwrap();
    assert_eq!(elect(&mut raft).records[1..], voter_records(1, voter(1, Some(DISK), 9093)));
    assert_eq!(raft.voters().iter().next().unwrap().endpoints[0].port, 9093);
}

#[test]
fn recorded_voters_outrank_configured_ones() {
    let mut membership = static_quorum(&[1, 2, 3]);
    for record in voter_records(1, voter(1, Some(DISK), 9093)) {
        membership.read(&record, Source::Log).unwrap();
    }
    assert_eq!(restore(membership, None, log(3, 1)).unwrap().kraft_version(), 1);
}

#[test]
fn a_node_that_is_not_its_own_only_voter_is_refused() {
    let refusal = |membership| restore(membership, None, LogEnd::EMPTY).unwrap_err();
    let other_disk = voter(1, Some(DirectoryId(Uuid(2002))), 9093);
    assert_eq!(refusal(Membership::new(None)), RestoreError::NoVoters);
    assert_eq!(refusal(static_quorum(&[1, 2, 3])), RestoreError::SeveralVoters(3));
    assert!(matches!(refusal(static_quorum(&[2])), RestoreError::NotTheVoter { .. }));
    assert!(matches!(
        refusal(dynamic_quorum(1, other_disk.clone(), Source::Log)),
        RestoreError::NotTheVoter { .. }
    ));
    assert_eq!(refusal(dynamic_quorum(2, other_disk, Source::Log)), RestoreError::UnsupportedVersion(2));
}

#[test]
fn the_last_epoch_does_not_wrap() {
    let refusal = restore(static_quorum(&[1]), Some(led(i32::MAX)), LogEnd::EMPTY).unwrap_err();
    assert_eq!(refusal, RestoreError::EpochsExhausted);
}

#[test]
fn control_records_read_back_and_transaction_markers_do_not() {
    let records = voter_records(1, voter(1, Some(DISK), 9093));
    let read = |batch: ValidBatch| -> Result<Vec<_>, _> {
        batch.records().map(|record| ControlRecord::decode(&record.unwrap())).collect()
    };
    assert_eq!(read(ControlRecord::batch(&records, 0)).unwrap(), records);

    let lone = |kind| BatchBuilder::new().push_control(0, kind, &[0, 0]).build();
    assert!(matches!(read(lone(ControlType::Commit)), Err(ControlRecordError::Type)));
    assert!(matches!(read(lone(ControlType::KRaftVoters)), Err(ControlRecordError::Value(_))));
}
