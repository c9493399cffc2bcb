//! What Kafka stores inside record batches for its own use.

pub mod consumer_group;
pub mod control;
pub mod group;
pub mod metadata;
pub mod transaction;

use crate::codec::Codec;

const CONTROL_AND_GROUP: &[Codec] = &[
    Codec::of::<control::EndTxnMarker>(),
    Codec::of::<control::LeaderChangeMessage>(),
    Codec::of::<control::SnapshotHeaderRecord>(),
    Codec::of::<control::SnapshotFooterRecord>(),
    Codec::of::<control::KRaftVersionRecord>(),
    Codec::of::<control::VotersRecord>(),
    Codec::of::<transaction::TransactionLogKey>(),
    Codec::of::<transaction::TransactionLogValue>(),
    Codec::of::<group::LegacyOffsetCommitKey>(),
    Codec::of::<group::LegacyOffsetCommitValue>(),
    Codec::of::<group::OffsetCommitKey>(),
    Codec::of::<group::OffsetCommitValue>(),
    Codec::of::<group::GroupMetadataKey>(),
    Codec::of::<group::GroupMetadataValue>(),
    // ConsumerGroupMemberMetadataValue is left out: a schema cannot describe its `IfClassic`.
    Codec::of::<consumer_group::ConsumerGroupMetadataKey>(),
    Codec::of::<consumer_group::ConsumerGroupMemberMetadataKey>(),
    Codec::of::<consumer_group::ConsumerGroupRegularExpressionKey>(),
    Codec::of::<consumer_group::ConsumerGroupMetadataValue>(),
    Codec::of::<consumer_group::ConsumerGroupPartitionMetadataValue>(),
    Codec::of::<consumer_group::ConsumerGroupTargetAssignmentMetadataValue>(),
    Codec::of::<consumer_group::ConsumerGroupTargetAssignmentMemberValue>(),
    Codec::of::<consumer_group::ConsumerGroupCurrentMemberAssignmentValue>(),
    Codec::of::<consumer_group::ConsumerGroupRegularExpressionValue>(),
];

/// Every record that has a schema here.
pub fn codecs() -> impl Iterator<Item = Codec> {
    metadata::CODECS.iter().chain(CONTROL_AND_GROUP).copied()
}
