//! The records of `__consumer_offsets` that hold a group of the consumer protocol (KIP-848).

use bytes::Bytes;

use crate::TopicId;
use crate::codec::{DecodeError, Field, Format, Reader, Type, Wire, Writer};

/// The number that a key of each kind starts with.
pub mod key_type {
    pub const METADATA: i16 = 3;
    pub const PARTITION_METADATA: i16 = 4;
    pub const MEMBER_METADATA: i16 = 5;
    pub const TARGET_ASSIGNMENT_METADATA: i16 = 6;
    pub const TARGET_ASSIGNMENT_MEMBER: i16 = 7;
    pub const CURRENT_MEMBER_ASSIGNMENT: i16 = 8;
    pub const REGULAR_EXPRESSION: i16 = 16;
}

/// The keys of PARTITION_METADATA and TARGET_ASSIGNMENT_METADATA have this layout too.
#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0")]
pub struct ConsumerGroupMetadataKey {
    #[wire(versions = "0")]
    pub group_id: String,
}

/// The keys of TARGET_ASSIGNMENT_MEMBER and CURRENT_MEMBER_ASSIGNMENT have this layout too.
#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0")]
pub struct ConsumerGroupMemberMetadataKey {
    #[wire(versions = "0")]
    pub group_id: String,
    #[wire(versions = "0")]
    pub member_id: String,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0")]
pub struct ConsumerGroupRegularExpressionKey {
    #[wire(versions = "0")]
    pub group_id: String,
    #[wire(versions = "0")]
    pub regular_expression: String,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0", flexible = "0+")]
pub struct ConsumerGroupMetadataValue {
    pub epoch: i32,
    #[wire(tag = 0)]
    pub metadata_hash: i64,
}

/// Kafka 4.0 wrote this. Later releases keep a hash in its place.
#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0", flexible = "0+")]
pub struct ConsumerGroupPartitionMetadataValue {
    pub topics: Vec<SubscribedTopicMetadata>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct SubscribedTopicMetadata {
    pub topic_id: TopicId,
    pub topic_name: String,
    pub num_partitions: i32,
    pub partition_metadata: Vec<SubscribedPartitionMetadata>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct SubscribedPartitionMetadata {
    pub partition: i32,
    pub racks: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0", flexible = "0+")]
pub struct ConsumerGroupMemberMetadataValue {
    #[wire(nullable = "0+")]
    pub instance_id: Option<String>,
    #[wire(nullable = "0+")]
    pub rack_id: Option<String>,
    pub client_id: String,
    pub client_host: String,
    pub subscribed_topic_names: Vec<String>,
    #[wire(nullable = "0+")]
    pub subscribed_topic_regex: Option<String>,
    #[wire(default = -1)]
    pub rebalance_timeout_ms: i32,
    #[wire(nullable = "0+")]
    pub server_assignor: Option<String>,
    #[wire(tag = 0)]
    pub classic_member_metadata: IfClassic,
}

/// The one struct that is both nullable and tagged, which Kafka encodes in a way of its own: 0 stands for null,
/// and the default is an empty struct. So a member of the consumer protocol must have the tag.
#[derive(Clone, Debug, PartialEq)]
pub struct IfClassic(pub Option<ClassicMemberMetadata>);

impl Default for IfClassic {
    fn default() -> Self {
        Self(Some(ClassicMemberMetadata::default()))
    }
}

impl Field for IfClassic {
    const TYPE: Type = ClassicMemberMetadata::TYPE;

    fn put(&self, writer: &mut Writer, format: Format) {
        self.0.is_some().put(writer, format);
        if let Some(metadata) = &self.0 {
            metadata.put(writer, format);
        }
    }

    fn get(reader: &mut Reader, format: Format) -> Result<Self, DecodeError> {
        bool::get(reader, format)?.then(|| Field::get(reader, format)).transpose().map(Self)
    }
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct ClassicMemberMetadata {
    pub session_timeout_ms: i32,
    pub supported_protocols: Vec<ClassicProtocol>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct ClassicProtocol {
    pub name: String,
    pub metadata: Bytes,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0", flexible = "0+")]
pub struct ConsumerGroupTargetAssignmentMetadataValue {
    pub assignment_epoch: i32,
    #[wire(tag = 0)]
    pub assignment_timestamp: i64,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0", flexible = "0+")]
pub struct ConsumerGroupTargetAssignmentMemberValue {
    pub topic_partitions: Vec<TargetPartitions>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct TargetPartitions {
    pub topic_id: TopicId,
    pub partitions: Vec<i32>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0", flexible = "0+")]
pub struct ConsumerGroupCurrentMemberAssignmentValue {
    pub member_epoch: i32,
    pub previous_member_epoch: i32,
    pub state: i8,
    pub assigned_partitions: Vec<HeldPartitions>,
    pub partitions_pending_revocation: Vec<HeldPartitions>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct HeldPartitions {
    pub topic_id: TopicId,
    pub partitions: Vec<i32>,
    #[wire(nullable = "0+", tag = 0)]
    pub assignment_epochs: Option<Vec<i32>>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0", flexible = "0+")]
pub struct ConsumerGroupRegularExpressionValue {
    pub topics: Vec<String>,
    pub version: i64,
    pub timestamp: i64,
}
