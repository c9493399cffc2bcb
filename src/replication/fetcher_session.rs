//! The fetcher's end of a fetch session: a request names only what has changed since the last (KIP-227).
//!
//! Whenever it is unknown what the leader has seen, the next request is a full one, which also closes the
//! session before it.

use std::collections::BTreeMap;

use klamm_protocol::{LeaderEpoch, Offset, TopicId};

pub type PartitionId = (TopicId, i32);

/// Where a follower stands in one partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    /// The epoch under which it follows.
    pub epoch: LeaderEpoch,
    pub log_start: Offset,
    pub log_end: Offset,
    /// The epoch of its last batch.
    pub last_epoch: Option<LeaderEpoch>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct SessionRequest {
    pub session_id: i32,
    pub session_epoch: i32,
    pub partitions: Vec<(PartitionId, Position)>,
    pub forgotten: Vec<PartitionId>,
}

impl SessionRequest {
    pub fn is_full(&self) -> bool {
        self.session_epoch == 0
    }
}

#[derive(Debug, Default)]
pub struct FetcherSession {
    id: i32,
    /// The epoch of the last request, which counts only once it has been answered.
    sent_epoch: i32,
    answered: bool,
    told: BTreeMap<PartitionId, Position>,
    full_requests: usize,
}

impl FetcherSession {
    /// The next request for exactly the partitions in `wanted`.
    pub fn request(&mut self, wanted: BTreeMap<PartitionId, Position>) -> SessionRequest {
        let is_open = std::mem::take(&mut self.answered) && self.id != 0;
        self.sent_epoch = if is_open { self.sent_epoch.checked_add(1).unwrap_or(1) } else { 0 };
        let before = std::mem::replace(&mut self.told, wanted);
        let is_news =
            |(id, position): &(&PartitionId, &Position)| !is_open || before.get(id) != Some(position);
        let mut partitions: Vec<_> =
            self.told.iter().filter(is_news).map(|(&id, &position)| (id, position)).collect();
        if !is_open && !partitions.is_empty() {
            // A leader without room for a session reads in our order, and its size limit must starve none.
            self.full_requests = self.full_requests.wrapping_add(1);
            let turn = self.full_requests % partitions.len();
            partitions.rotate_left(turn);
        }
        let forgotten = before.into_keys().filter(|id| is_open && !self.told.contains_key(id)).collect();
        SessionRequest { session_id: self.id, session_epoch: self.sent_epoch, partitions, forgotten }
    }

    /// The last request was answered without an error. An id of 0 says that the leader keeps no session.
    pub fn answered(&mut self, session_id: i32) {
        (self.id, self.answered) = (session_id, true);
    }

    /// Where the last request said that a partition stands.
    pub fn position(&self, id: PartitionId) -> Option<Position> {
        self.told.get(&id).copied()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The session id and epoch, the partitions named, and those forgotten.
    fn ask(session: &mut FetcherSession, ends: &[(i32, i64)]) -> (i32, i32, Vec<i32>, Vec<i32>) {
        let at = |end| Position {
            epoch: LeaderEpoch(0),
            log_start: Offset(0),
            log_end: Offset(end),
            last_epoch: None,
        };
        let request =
            session.request(ends.iter().map(|&(index, end)| ((TopicId::ZERO, index), at(end))).collect());
        let named = request.partitions.iter().map(|((_, index), _)| *index).collect();
        (
            request.session_id,
            request.session_epoch,
            named,
            request.forgotten.iter().map(|(_, index)| *index).collect(),
        )
    }

    #[test]
    fn an_open_session_hears_only_of_changes() {
        let mut session = FetcherSession::default();
        assert_eq!(ask(&mut session, &[(0, 5), (1, 5), (2, 5)]), (0, 0, vec![1, 2, 0], vec![]));
        session.answered(77);
        assert_eq!(ask(&mut session, &[(0, 5), (1, 6), (3, 0)]), (77, 1, vec![1, 3], vec![2]));
    }

    #[test]
    fn an_unanswered_request_is_followed_by_a_full_one_that_replaces_the_session() {
        let mut session = FetcherSession::default();
        ask(&mut session, &[(0, 5)]);
        session.answered(77);
        ask(&mut session, &[(0, 6)]);
        assert_eq!(ask(&mut session, &[(0, 6)]), (77, 0, vec![0], vec![]));
    }

    #[test]
    fn without_a_session_the_partitions_take_turns_at_the_front() {
        let mut session = FetcherSession::default();
        assert_eq!(ask(&mut session, &[(0, 5), (1, 5)]).2, [1, 0]);
        session.answered(0);
        assert_eq!(ask(&mut session, &[(0, 5), (1, 5)]).2, [0, 1]);
    }
}
