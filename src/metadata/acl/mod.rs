//! ACLs as they are stored: their terms, filters over them, and an index by resource.

mod filter;
mod index;

pub use filter::Filter;
pub use index::{Acls, Pattern};
pub use klamm_protocol::records::metadata::AccessControlEntryRecord as Acl;

/// As a literal name, a host or a user's name, it matches any.
pub const WILDCARD: &str = "*";
pub const ANY_USER: &str = "User:*";
/// The one name of [`ResourceType::Cluster`].
pub const CLUSTER_NAME: &str = "kafka-cluster";
/// In a filter, it matches any value of one of the four kinds of term.
pub const ANY: i8 = 1;
/// As a filter's pattern type, it matches the ACLs that apply to the filter's name.
pub const MATCH: i8 = 2;

macro_rules! terms {
    ($($type:ident { $($variant:ident = $number:literal,)* })*) => {$(
        /// The numbers are those of requests and records, and the names those of `kafka-acls.sh`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        #[repr(i8)]
        pub enum $type {
            $($variant = $number,)*
        }

        impl $type {
            pub const EACH: &[Self] = &[$(Self::$variant),*];

            pub fn of(number: i8) -> Option<Self> {
                Self::EACH.iter().copied().find(|term| *term as i8 == number)
            }
        }
    )*};
}

terms! {
    ResourceType {
        Topic = 2,
        Group = 3,
        Cluster = 4,
        TransactionalId = 5,
        DelegationToken = 6,
        User = 7,
    }
    PatternType {
        Literal = 3,
        Prefixed = 4,
    }
    Operation {
        All = 2,
        Read = 3,
        Write = 4,
        Create = 5,
        Delete = 6,
        Alter = 7,
        Describe = 8,
        ClusterAction = 9,
        DescribeConfigs = 10,
        AlterConfigs = 11,
        IdempotentWrite = 12,
        CreateTokens = 13,
        DescribeTokens = 14,
        TwoPhaseCommit = 15,
    }
    Permission {
        Deny = 2,
        Allow = 3,
    }
}

impl ResourceType {
    /// Those that a request can ask for on it.
    pub fn operations(self) -> &'static [Operation] {
        use Operation::*;
        match self {
            Self::Topic => &[Read, Write, Create, Delete, Alter, Describe, DescribeConfigs, AlterConfigs],
            Self::Group => &[Read, Delete, Describe, DescribeConfigs, AlterConfigs],
            Self::Cluster => {
                &[Create, Alter, Describe, ClusterAction, DescribeConfigs, AlterConfigs, IdempotentWrite]
            }
            Self::TransactionalId => &[Write, Describe, TwoPhaseCommit],
            Self::DelegationToken => &[Describe],
            Self::User => &[CreateTokens, DescribeTokens],
        }
    }
}
