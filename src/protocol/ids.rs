//! Numeric ids, offsets and epochs, each a type of its own.

use std::fmt;
use std::ops::{Add, AddAssign, Sub};
use std::sync::Arc;

use crate::codec::transparent_field;

macro_rules! numeric_id {
    ($(#[$doc:meta])* $name:ident($inner:ty)) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub $inner);

        impl $name {
            /// How the wire says that there is none.
            pub const NONE: Self = Self(-1);

            /// `None` for the wire's negative placeholders.
            pub fn known(self) -> Option<Self> {
                (self.0 >= 0).then_some(self)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(&self.0, formatter)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(&self.0, formatter)
            }
        }

        transparent_field!($name($inner));
    };
}

numeric_id! {
    /// A broker or controller.
    NodeId(i32)
}
numeric_id! {
    /// A record's place in a log. Arithmetic saturates, because offsets come from outside.
    Offset(i64)
}
numeric_id! {
    /// Rises with each change of a partition's or the quorum's leader.
    LeaderEpoch(i32)
}
numeric_id! {
    /// Names one registration of a broker.
    BrokerEpoch(i64)
}
numeric_id! {
    /// An idempotent producer.
    ProducerId(i64)
}
numeric_id! {
    /// Fences earlier users of a producer id.
    ProducerEpoch(i16)
}

impl Add<i64> for Offset {
    type Output = Self;

    fn add(self, count: i64) -> Self {
        Self(self.0.saturating_add(count))
    }
}

impl AddAssign<i64> for Offset {
    fn add_assign(&mut self, count: i64) {
        *self = *self + count;
    }
}

impl Sub<i64> for Offset {
    type Output = Self;

    fn sub(self, count: i64) -> Self {
        Self(self.0.saturating_sub(count))
    }
}

impl Sub for Offset {
    type Output = i64;

    fn sub(self, earlier: Self) -> i64 {
        self.0.saturating_sub(earlier.0)
    }
}

/// A partition by name. It prints as its folder is named.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TopicPartition {
    pub topic: Arc<str>,
    pub partition: i32,
}

impl TopicPartition {
    pub fn new(topic: impl Into<Arc<str>>, partition: i32) -> Self {
        Self { topic: topic.into(), partition }
    }
}

impl fmt::Display for TopicPartition {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}-{}", self.topic, self.partition)
    }
}
