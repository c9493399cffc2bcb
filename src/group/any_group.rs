//! What listing, deletion and the expiry of offsets ask of a group, whichever its protocol.

use std::sync::Arc;

use crate::Record;
use crate::classic::{CONSUMER, ClassicGroup, Retention};
use crate::consumer::ConsumerGroup;

pub(crate) const TYPE_NAMES: [&str; 2] = ["classic", "consumer"];

#[derive(Clone, Copy)]
pub(crate) enum AnyGroup<'a> {
    Classic(&'a ClassicGroup),
    Consumer(&'a ConsumerGroup),
}

impl<'a> AnyGroup<'a> {
    pub fn id(self) -> &'a Arc<str> {
        match self {
            Self::Classic(group) => group.id(),
            Self::Consumer(group) => group.id(),
        }
    }

    pub fn type_name(self) -> &'static str {
        let [classic, consumer] = TYPE_NAMES;
        match self {
            Self::Classic(_) => classic,
            Self::Consumer(_) => consumer,
        }
    }

    pub fn state_name(self) -> &'static str {
        match self {
            Self::Classic(group) => group.state_name(),
            Self::Consumer(group) => group.state_name(),
        }
    }

    pub fn protocol_type(self) -> Option<&'a str> {
        match self {
            Self::Classic(group) => group.protocol_type(),
            Self::Consumer(_) => Some(CONSUMER),
        }
    }

    pub fn is_of_consumers(self) -> bool {
        self.protocol_type() == Some(CONSUMER)
    }

    pub fn is_empty(self) -> bool {
        match self {
            Self::Classic(group) => group.is_empty(),
            Self::Consumer(group) => group.is_empty(),
        }
    }

    /// Empty, and nobody is about to join.
    pub fn is_abandoned(self) -> bool {
        match self {
            Self::Classic(group) => group.is_abandoned(),
            Self::Consumer(group) => group.is_empty(),
        }
    }

    pub fn is_subscribed_to(self, topic: &str) -> bool {
        match self {
            Self::Classic(group) => group.is_subscribed_to(topic),
            Self::Consumer(group) => group.is_subscribed_to(topic),
        }
    }

    /// The records of the consumer protocol do not say when a group became empty.
    pub fn retention(self) -> Retention {
        match self {
            Self::Classic(group) => group.retention(),
            Self::Consumer(_) => Retention::SinceCommit,
        }
    }

    /// The records that remove the group, and leave its offsets.
    pub fn tombstones(self) -> Vec<Record> {
        match self {
            Self::Classic(group) => vec![Record::Group { group: group.id().clone(), value: None }],
            Self::Consumer(group) => group.tombstones(),
        }
    }
}
