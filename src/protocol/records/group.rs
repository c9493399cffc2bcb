//! The records of `__consumer_offsets`.
//!
//! A key starts with its 16-bit type (0 and 1 for offsets, 2 for a classic group), and a value with its version.

use bytes::Bytes;

use crate::codec::Wire;
use crate::{LeaderEpoch, Offset, TopicId};

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0")]
pub struct LegacyOffsetCommitKey {
    #[wire(versions = "0")]
    pub group: String,
    #[wire(versions = "0")]
    pub topic: String,
    #[wire(versions = "0")]
    pub partition: i32,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0")]
pub struct LegacyOffsetCommitValue {
    #[wire(versions = "0")]
    pub offset: Offset,
    #[wire(versions = "0")]
    pub metadata: String,
    #[wire(versions = "0")]
    pub commit_timestamp: i64,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0")]
pub struct OffsetCommitKey {
    #[wire(versions = "0")]
    pub group: String,
    #[wire(versions = "0")]
    pub topic: String,
    #[wire(versions = "0")]
    pub partition: i32,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0-4", flexible = "4+")]
pub struct OffsetCommitValue {
    pub offset: Offset,
    #[wire(versions = "3+", default = LeaderEpoch::NONE)]
    pub leader_epoch: LeaderEpoch,
    pub metadata: String,
    pub commit_timestamp: i64,
    #[wire(versions = "1", default = -1)]
    pub expire_timestamp: i64,
    #[wire(versions = "4+", tag = 0)]
    pub topic_id: TopicId,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0")]
pub struct GroupMetadataKey {
    #[wire(versions = "0")]
    pub group: String,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0-4", flexible = "4+")]
pub struct GroupMetadataValue {
    pub protocol_type: String,
    pub generation: i32,
    #[wire(nullable = "0+")]
    pub protocol: Option<String>,
    #[wire(nullable = "0+")]
    pub leader: Option<String>,
    #[wire(versions = "2+", default = -1)]
    pub current_state_timestamp: i64,
    pub members: Vec<MemberMetadata>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct MemberMetadata {
    pub member_id: String,
    #[wire(versions = "3+", nullable = "3+", default = None)]
    pub group_instance_id: Option<String>,
    pub client_id: String,
    pub client_host: String,
    #[wire(versions = "1+", default = -1)]
    pub rebalance_timeout: i32,
    pub session_timeout: i32,
    pub subscription: Bytes,
    pub assignment: Bytes,
}
