//! Where a follower cuts its log. It goes by leader epochs, never by its own high watermark (KIP-101).

use klamm_protocol::Offset;

/// The offset from which a follower's records may differ from the leader's (KIP-279).
///
/// The leader has named the newest epoch it has that is not above the follower's last, which ends at
/// `leader_end` there. `own_end` is where the follower's log leaves that epoch, or an earlier one if it never
/// had it. In that case the logs may differ further down, and the next fetch finds out.
pub fn truncation_point(leader_end: Offset, own_end: Option<Offset>, log_end: Offset) -> Offset {
    leader_end.min(own_end.unwrap_or(log_end))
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
    use super::*;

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
