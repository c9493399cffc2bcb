//! Which offsets a group still needs, judged by what its members consume (KIP-211, KIP-496).

use std::collections::BTreeSet;

use bytes::Buf;

use super::{ClassicGroup, Phase};

/// The one protocol type whose member metadata the coordinator can read.
pub(crate) const CONSUMER: &str = "consumer";

/// From when the retention of a group's offsets is counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Retention {
    /// Not at all: members may be using any of them.
    Suspended,
    SinceCommit,
    /// Since the last member left, at this time on the wall clock.
    SinceEmpty(i64),
}

impl ClassicGroup {
    pub fn is_of_consumers(&self) -> bool {
        self.protocol_type() == Some(CONSUMER)
    }

    /// Consumers whose metadata cannot be read count as subscribed to everything.
    pub fn is_subscribed_to(&self, topic: &str) -> bool {
        self.subscribed.as_ref().map_or_else(|| self.is_of_consumers(), |topics| topics.contains(topic))
    }

    /// Applies to the topics that the group is not subscribed to.
    pub fn retention(&self) -> Retention {
        match self.phase {
            _ if self.protocol_type.is_none() => Retention::SinceCommit,
            Phase::Empty => self.phase_since_ms.map_or(Retention::SinceCommit, Retention::SinceEmpty),
            Phase::Stable if self.subscribed.is_some() => Retention::SinceCommit,
            _ => Retention::Suspended,
        }
    }

    pub(super) fn read_subscriptions(&self) -> Option<BTreeSet<String>> {
        if !self.is_of_consumers() {
            return None;
        }
        let mut topics = BTreeSet::new();
        for (_, member) in self.roster.iter() {
            read_topics(&member.terms().protocols.metadata(self.protocol.as_deref()), &mut topics)?;
        }
        Some(topics)
    }
}

/// Every version of a subscription starts alike: a version, the topics, then the user's data.
fn read_topics(mut bytes: &[u8], topics: &mut BTreeSet<String>) -> Option<()> {
    bytes.try_get_i16().ok()?;
    for _ in 0..u32::try_from(bytes.try_get_i32().ok()?).ok()? {
        let length = usize::try_from(bytes.try_get_i16().ok()?).ok()?;
        let name = String::from_utf8_lossy(bytes.split_off(..length)?);
        if !topics.contains(&*name) {
            topics.insert(name.into_owned());
        }
    }
    let user_data = usize::try_from(bytes.try_get_i32().ok()?).unwrap_or(0);
    (user_data <= bytes.len()).then_some(())
}
