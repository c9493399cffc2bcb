//! A leader, node 1 in epoch 5 from offset 100, and what its followers and the controller tell it.

use std::time::Duration;

use klamm_clock::Instant;
use klamm_protocol::{BrokerEpoch, ErrorCode, LeaderEpoch, NodeId, Offset};
use klamm_replication::{Assignment, FollowerFetch, IsrAnswer, IsrProposal, Leadership, Registration};

const MAX_LAG: Duration = Duration::from_secs(30);

fn nodes(ids: &[i32]) -> Vec<NodeId> {
    ids.iter().copied().map(NodeId).collect()
}

fn assignment(isr: &[i32], partition_epoch: i32) -> Assignment {
    Assignment { replicas: nodes(&[1, 2, 3]), isr: nodes(isr), partition_epoch, recovering: false }
}

fn fetch(id: i32, log_end: i64) -> FollowerFetch {
    FollowerFetch {
        id: NodeId(id),
        broker_epoch: Some(BrokerEpoch(10)),
        registration: Some(Registration { epoch: BrokerEpoch(10), is_active: true }),
        log_start: Some(Offset(0)),
        log_end: Offset(log_end),
    }
}

struct Story {
    leader: Leadership,
    now: Instant,
    end: i64,
    high_watermark: i64,
    min_isr: usize,
}

impl Story {
    fn with(assignment: Assignment) -> Self {
        let now = Instant::ORIGIN + Duration::from_secs(1000);
        let leader = Leadership::begin(NodeId(1), LeaderEpoch(5), Offset(100), assignment, now);
        Self { leader, now, end: 100, high_watermark: 90, min_isr: 1 }
    }

    fn with_isr(isr: &[i32]) -> Self {
        Self::with(assignment(isr, 7))
    }

    fn hear(&mut self, fetch: FollowerFetch) -> Result<Option<Instant>, ErrorCode> {
        self.leader.note_fetch(fetch, [0, self.high_watermark, self.end].map(Offset), self.now)
    }

    fn fetched(&mut self, id: i32, log_end: i64) -> i64 {
        self.hear(fetch(id, log_end)).unwrap();
        self.written(self.end)
    }

    /// The high watermark once the log ends at `end`.
    fn written(&mut self, end: i64) -> i64 {
        self.end = end;
        let committable = self.leader.committable(Offset(end), self.min_isr, self.now);
        self.high_watermark = self.high_watermark.max(committable.map_or(0, |offset| offset.0));
        self.high_watermark
    }

    fn shrink_after(&mut self, seconds: u64) -> Vec<NodeId> {
        self.now += Duration::from_secs(seconds);
        self.leader.shrink_isr(Offset(self.end), self.now, MAX_LAG)
    }

    fn attempt(&mut self, expected: &[i32]) -> IsrProposal {
        let proposal = self.leader.attempt_proposal().expect("a proposal is pending");
        assert_eq!(proposal.isr.iter().map(|(id, _)| *id).collect::<Vec<_>>(), nodes(expected));
        proposal
    }

    fn commit(&mut self, sent: &IsrProposal) {
        let isr = sent.isr.iter().map(|(id, _)| *id).collect();
        self.leader.settle_proposal(
            sent,
            IsrAnswer::Committed { isr, partition_epoch: sent.partition_epoch + 1 },
            self.now,
        );
    }
}

#[test]
fn only_the_current_epoch_or_none_is_served() {
    let outcomes = [None, Some(4), Some(5), Some(6)]
        .map(|epoch| Leadership::check_epoch(LeaderEpoch(5), epoch.map(LeaderEpoch)));
    assert_eq!(
        outcomes,
        [Ok(()), Err(ErrorCode::FENCED_LEADER_EPOCH), Ok(()), Err(ErrorCode::UNKNOWN_LEADER_EPOCH)]
    );
}

#[test]
fn the_high_watermark_follows_the_slowest_member_and_the_end_is_hidden_until_it_reaches_the_epoch() {
    let mut story = Story::with_isr(&[1, 2, 3]);
    assert_eq!([story.written(120), story.fetched(2, 120), story.fetched(3, 99)], [90, 90, 99]);
    assert!(!story.leader.may_show_end(Offset(99)) && story.leader.may_show_end(Offset(100)));
    assert_eq!(story.fetched(3, 120), 120);
}

#[test]
fn the_high_watermark_stands_still_below_the_minimum_until_the_controller_confirms_a_join() {
    let mut story = Story { min_isr: 2, ..Story::with_isr(&[1]) };
    assert_eq!([story.written(120), story.fetched(2, 120)], [90, 90]);
    let sent = story.attempt(&[1, 2]);
    story.commit(&sent);
    assert_eq!(story.written(120), 120);
}

#[test]
fn a_laggard_is_waited_for_until_the_metadata_has_dropped_it() {
    let mut story = Story::with_isr(&[1, 2, 3]);
    story.fetched(3, 100);
    story.written(120);
    story.fetched(2, 120);
    assert_eq!(story.shrink_after(30), []);
    assert_eq!(story.shrink_after(1), nodes(&[3]), "2 has everything, so its silence does not count");
    let sent = story.attempt(&[1, 2]);
    assert_eq!(story.written(120), 100);
    story.commit(&sent);
    assert_eq!(story.written(120), 100, "the reply does not tell whether min.insync.replicas has risen");
    assert!(!story.leader.has_proposal() && story.shrink_after(1).is_empty());
    let (replicas, isr, partition_epoch) = (nodes(&[1, 2, 3]), nodes(&[1, 2]), sent.partition_epoch + 1);
    story.leader.update(Assignment { replicas, isr, partition_epoch, recovering: false }, story.now);
    assert_eq!(story.written(120), 120);
}

#[test]
fn a_follower_that_stays_one_fetch_behind_is_in_sync() {
    let mut story = Story::with_isr(&[1, 2]);
    for end in 101..110 {
        story.written(end);
        story.fetched(2, end - 1);
        assert_eq!(story.shrink_after(10), []);
    }
}

#[test]
fn a_follower_joins_only_with_all_that_earlier_leaders_may_have_committed() {
    let mut story = Story::with_isr(&[1, 2]);
    story.fetched(3, 99);
    assert!(!story.leader.has_proposal(), "it is above the high watermark, but short of the epoch's start");
    story.fetched(3, 100);
    assert_eq!(story.attempt(&[1, 2, 3]).isr[2], (NodeId(3), Some(BrokerEpoch(10))));
}

#[test]
fn a_follower_is_not_proposed_while_all_its_records_are_below_the_leaders_start() {
    let Story { mut leader, now, .. } = Story::with_isr(&[1]);
    for (own_start, joins) in [(90, false), (100, true)] {
        let fetch = FollowerFetch { log_start: Some(Offset(own_start)), ..fetch(2, 100) };
        leader.note_fetch(fetch, [Offset(100); 3], now).unwrap();
        assert_eq!(leader.has_proposal(), joins);
    }
}

#[test]
fn a_fenced_or_restarted_follower_is_not_proposed() {
    let mut story = Story::with_isr(&[1]);
    let registered = |epoch, is_active| Some(Registration { epoch: BrokerEpoch(epoch), is_active });
    assert_eq!(story.hear(FollowerFetch { registration: registered(10, false), ..fetch(2, 100) }), Ok(None));
    assert_eq!(story.hear(FollowerFetch { registration: registered(9, true), ..fetch(2, 100) }), Ok(None));
    let stale = story.hear(FollowerFetch { registration: registered(11, true), ..fetch(2, 100) });
    assert_eq!(stale, Err(ErrorCode::NOT_LEADER_OR_FOLLOWER));
    assert!(!story.leader.has_proposal());
}

#[test]
fn a_follower_that_keeps_pace_can_join_under_steady_writes_and_is_not_waited_for_long() {
    let mut story = Story::with_isr(&[1]);
    story.written(110);
    story.fetched(2, 100);
    story.written(120);
    assert_eq!([story.fetched(2, 110), story.written(130)], [120, 120]);
    let mut abandoned =
        Story { leader: story.leader.clone(), now: story.now + Duration::from_secs(1), ..story };
    assert_eq!(abandoned.written(130), 130);
    story.fetched(2, 120);
    story.attempt(&[1, 2]);
}

#[test]
fn a_candidate_is_waited_for_until_its_only_attempt_is_refused() {
    let mut story = Story::with_isr(&[1]);
    story.fetched(2, 100);
    let sent = story.attempt(&[1, 2]);
    assert_eq!(story.written(120), 100);
    story.leader.settle_proposal(&sent, IsrAnswer::Ineligible, story.now);
    assert_eq!(story.written(120), 120);
}

#[test]
fn a_refusal_proves_nothing_about_an_earlier_attempt_that_went_unanswered() {
    let mut story = Story::with_isr(&[1]);
    story.fetched(2, 100);
    story.attempt(&[1, 2]);
    let retry = story.attempt(&[1, 2]);
    story.leader.settle_proposal(&retry, IsrAnswer::Ineligible, story.now);
    let confirmation = story.attempt(&[1]);
    story.leader.settle_proposal(&confirmation, IsrAnswer::Ineligible, story.now);
    assert_eq!(story.written(120), 100);
    let confirmation = story.attempt(&[1]);
    story.commit(&confirmation);
    assert_eq!(story.written(120), 120);
}

#[test]
fn newer_metadata_ends_a_proposal_and_a_late_answer_or_older_metadata_changes_nothing() {
    let mut story = Story::with_isr(&[1]);
    story.fetched(2, 100);
    let sent = story.attempt(&[1, 2]);
    story.leader.update(assignment(&[1, 3], 9), story.now);
    story.commit(&sent);
    story.leader.update(assignment(&[1, 2], 8), story.now);
    assert_eq!((story.leader.isr(), story.leader.has_proposal()), (&nodes(&[1, 3])[..], false));
}

#[test]
fn an_unclean_leader_reports_its_recovery_before_the_isr_grows() {
    let mut story = Story::with(Assignment { recovering: true, ..assignment(&[1], 7) });
    story.fetched(2, 100);
    let sent = story.attempt(&[1]);
    story.commit(&sent);
    story.fetched(2, 100);
    story.attempt(&[1, 2]);
}

#[test]
fn a_consumer_is_sent_to_a_near_member_that_has_its_offset_unless_the_leader_is_near() {
    let mut story = Story::with_isr(&[1, 2]);
    story.fetched(2, 95);
    story.fetched(3, 95);
    let from = |offset, near: &[i32]| story.leader.read_replica(Offset(offset), |id| near.contains(&id.0));
    assert_eq!(
        [from(95, &[2, 3]), from(96, &[2]), from(95, &[3]), from(95, &[1, 2])],
        [Some(NodeId(2)), None, None, None]
    );
}

#[test]
fn records_are_deleted_once_every_live_replica_has_moved_its_start() {
    let mut story = Story::with_isr(&[1, 2]);
    story.hear(FollowerFetch { log_start: Some(Offset(40)), ..fetch(2, 100) }).unwrap();
    assert_eq!(story.leader.low_watermark(Offset(50), |_| true), None);
    assert_eq!(story.leader.low_watermark(Offset(50), |id| id != NodeId(3)), Some(Offset(40)));
    assert_eq!(
        story.leader.low_watermark(Offset(50), |_| false),
        Some(Offset(40)),
        "the ISR is always awaited"
    );
}

#[test]
fn an_emptied_log_beyond_all_that_can_be_committed_goes_back_to_the_epochs_start() {
    let leader = Story::with_isr(&[1]).leader;
    let emptied = |end| FollowerFetch { log_start: Some(Offset(end)), ..fetch(2, end) };
    let parting = |fetch, high_watermark| leader.parting_of_emptied(&fetch, Offset(high_watermark));
    assert_eq!(parting(emptied(101), 90), Some(Offset(100)));
    assert_eq!(parting(emptied(111), 110), Some(Offset(100)));
    assert_eq!(parting(emptied(100), 90), None, "the last leader may have committed that much");
    assert_eq!(parting(emptied(110), 110), None);
    assert_eq!(parting(fetch(2, 101), 90), None, "it has records");
    assert_eq!(parting(FollowerFetch { broker_epoch: None, ..emptied(101) }, 90), None);
}

#[test]
fn an_emptied_log_is_copied_anew_unless_it_may_be_elected() {
    let leader = Story::with_isr(&[1, 2]).leader;
    let emptied = |id, end| FollowerFetch { log_start: Some(Offset(end)), ..fetch(id, end) };
    let must = |fetch, elr: &[i32]| leader.must_copy_anew(&fetch, Offset(40), &nodes(elr));
    assert!(must(emptied(3, 41), &[]));
    assert!(!must(emptied(3, 40), &[]), "it is there already");
    assert!(!must(emptied(3, 41), &[3]));
    assert!(!must(emptied(2, 41), &[]));
    assert!(!must(fetch(3, 41), &[]), "it has records");
    assert!(!must(FollowerFetch { broker_epoch: None, ..emptied(3, 41) }, &[]));
}
