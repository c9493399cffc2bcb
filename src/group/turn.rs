//! What one decision sees of the world, and where its effects go.

use klamm_clock::Now;
use klamm_protocol::messages::{JoinGroupResponse, SyncGroupResponse};
use klamm_protocol::{ErrorCode, Refusal, TopicId};

use crate::{Producer, Record, Timing};

/// The surroundings of one call to the coordinator.
pub struct Turn<'a> {
    pub now: Now,
    pub topics: &'a dyn Topics,
    /// Of the group with this id.
    pub timing: &'a dyn Fn(&str) -> Timing,
    pub journal: &'a mut dyn Journal,
    /// Every ticket is answered exactly once, in this turn or a later one.
    pub replies: &'a mut Vec<(Ticket, Reply)>,
}

/// The cluster's topics.
pub trait Topics {
    fn id_of(&self, name: &str) -> Option<TopicId>;

    fn name_of(&self, id: TopicId) -> Option<&str>;

    fn partition_count(&self, id: TopicId) -> i32;

    /// One for each replica that has a rack.
    fn racks(&self, id: TopicId, partition: i32) -> Vec<&str>;

    /// In order, leaving out the names before `first`.
    fn names_from(&self, first: &str) -> Box<dyn Iterator<Item = &str> + '_>;

    /// The metadata's offset.
    fn version(&self) -> i64;

    /// Changes whenever a topic comes or goes or an ACL does, and seldom otherwise.
    fn names_version(&self) -> u64;

    /// Whether some topics are hidden from some clients.
    fn is_guarded(&self) -> bool {
        false
    }

    fn is_visible(&self, _name: &str, _to: &Viewer) -> bool {
        true
    }
}

/// A client, as far as ACLs tell one from another.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Viewer {
    pub principal: String,
    pub host: std::net::IpAddr,
}

/// Collects the batches that the host appends after the turn.
pub trait Journal {
    /// Takes `records` as one batch, or none of them.
    fn write(&mut self, records: &[Record]) -> Result<(), TooLarge>;

    /// The same, as part of the producer's open transaction.
    fn write_in_transaction(&mut self, producer: Producer, records: &[Record]) -> Result<(), TooLarge>;
}

/// The records do not fit in one batch of the offsets topic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TooLarge;

impl From<TooLarge> for ErrorCode {
    /// Kafka's answer: the client cannot retry its way out, and MESSAGE_TOO_LARGE is for producers.
    fn from(_: TooLarge) -> Self {
        Self::UNKNOWN_SERVER_ERROR
    }
}

impl From<TooLarge> for Refusal {
    fn from(too_large: TooLarge) -> Self {
        Self::new(too_large.into(), "The group's records exceed max.message.bytes of __consumer_offsets.")
    }
}

/// The host's name for a request that may have to wait for other members.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket(pub u64);

/// The answer to a request that came with a [`Ticket`].
#[derive(Clone, Debug, PartialEq)]
pub enum Reply {
    Join(JoinGroupResponse),
    Sync(SyncGroupResponse),
}

impl Turn<'_> {
    pub(crate) fn answer_join(&mut self, ticket: Ticket, response: JoinGroupResponse) {
        self.replies.push((ticket, Reply::Join(response)));
    }

    pub(crate) fn refuse_join(&mut self, ticket: Ticket, member_id: &str, error_code: ErrorCode) {
        let member_id = member_id.to_owned();
        self.answer_join(ticket, JoinGroupResponse { error_code, member_id, ..Default::default() });
    }

    pub(crate) fn answer_sync(&mut self, ticket: Ticket, response: SyncGroupResponse) {
        self.replies.push((ticket, Reply::Sync(response)));
    }

    pub(crate) fn refuse_sync(&mut self, ticket: Ticket, error_code: ErrorCode) {
        self.answer_sync(ticket, SyncGroupResponse { error_code, ..Default::default() });
    }
}
