//! Where a follower cuts its log. It goes by leader epochs, never by its own high watermark (KIP-101).

use std::ops::Range;

use klamm_protocol::Offset;

use crate::Position;

/// The offset from which a follower's records may differ from the leader's (KIP-279).
///
/// The leader has named the newest epoch it has that is not above the follower's last, which ends at
/// `leader_end` there. `own_end` is where the follower's log leaves that epoch, or an earlier one if it never
/// had it. In that case the logs may differ further down, and the next fetch finds out.
pub fn truncation_point(leader_end: Offset, own_end: Option<Offset>, log_end: Offset) -> Offset {
    leader_end.min(own_end.unwrap_or(log_end))
}

/// Whether a leader that accepts a first fetch from `position` has had no record to compare the follower's with.
///
/// A leader knows no epochs before its log's start. So a log that ends just there passes whatever it holds, and
/// its records may be of another branch: uncommitted ones, or any after an unclean election. They are about to be deleted,
/// but the state of their producers would stay: a transaction that only that branch left open would never end. So it
/// matters what lies above the follower's `last_stable` offset.
pub fn is_unproven(position: Position, last_stable: Offset, leader_start: Offset) -> bool {
    position.log_end == leader_start
        && last_stable < position.log_end
        && position.last_epoch.is_none_or(|last| last < position.epoch)
}

/// Whether a follower that has `held` some offsets ends at the leader's start, but inside the batch that holds it.
///
/// No epoch can tell, as the leader knows none before its start. But no copy of its log ends inside a batch, so
/// these records are of a branch that an unclean election has given up.
pub fn is_contradicted(
    held: Range<Offset>,
    leader_start: Offset,
    ends_in_batch: impl FnOnce() -> bool,
) -> bool {
    held.end == leader_start && !held.is_empty() && ends_in_batch()
}

/// What a follower does when its log's end is outside the leader's log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Realignment {
    /// An unclean election has made a leader of a shorter log.
    TruncateTo(Offset),
    /// The leader has deleted the records that the follower would need next.
    RestartAt(Offset),
    /// The leader's log has moved since it refused.
    Retry,
}

pub fn realign(log_end: Offset, leader_start: Offset, leader_end: Offset) -> Realignment {
    if leader_end < log_end {
        Realignment::TruncateTo(leader_end)
    } else if leader_start > log_end {
        Realignment::RestartAt(leader_start)
    } else {
        Realignment::Retry
    }
}

#[cfg(test)]
mod tests {
    use klamm_protocol::LeaderEpoch;

    use super::*;

    #[test]
    fn an_unstable_tail_of_an_older_epoch_is_unproven_if_the_leaders_log_starts_at_its_end() {
        let judge = |(last, last_stable, leader_start)| {
            let (epoch, last_epoch) = (LeaderEpoch(5), Some(LeaderEpoch(last)));
            let position = Position { epoch, log_start: Offset(0), log_end: Offset(10), last_epoch };
            is_unproven(position, Offset(last_stable), Offset(leader_start))
        };
        assert_eq!([(1, 7, 10), (5, 7, 10), (1, 10, 10), (1, 7, 9)].map(judge), [true, false, false, false]);
    }

    #[test]
    fn records_that_end_inside_the_batch_at_the_leaders_start_are_contradicted() {
        let judge = |(start, leader_start, is_inside)| {
            is_contradicted(Offset(start)..Offset(10), Offset(leader_start), || is_inside)
        };
        let cases = [(0, 10, true), (0, 10, false), (10, 10, true), (0, 9, true)];
        assert_eq!(cases.map(judge), [true, false, false, false]);
    }

    #[test]
    fn a_follower_keeps_only_what_both_logs_have_in_the_shared_epoch() {
        assert_eq!(truncation_point(Offset(7), Some(Offset(10)), Offset(12)), Offset(7));
        assert_eq!(truncation_point(Offset(11), Some(Offset(10)), Offset(12)), Offset(10));
        assert_eq!(truncation_point(Offset(15), None, Offset(12)), Offset(12));
    }

    #[test]
    fn a_follower_outside_the_leaders_log_moves_to_its_nearest_end() {
        let at = |end| realign(Offset(end), Offset(10), Offset(20));
        let expected =
            [Realignment::RestartAt(Offset(10)), Realignment::Retry, Realignment::TruncateTo(Offset(20))];
        assert_eq!([at(9), at(10), at(21)], expected);
    }
}
