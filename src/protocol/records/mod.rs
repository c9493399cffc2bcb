//! What Kafka stores inside record batches for its own use.

pub mod control;
pub mod group;
pub mod metadata;

use crate::codec::Codec;

const CONTROL_AND_GROUP: &[Codec] = &[
    Codec::of::<control::EndTxnMarker>(),
    Codec::of::<control::LeaderChangeMessage>(),
    Codec::of::<control::SnapshotHeaderRecord>(),
    Codec::of::<control::SnapshotFooterRecord>(),
    Codec::of::<control::KRaftVersionRecord>(),
    Codec::of::<control::VotersRecord>(),
    Codec::of::<group::LegacyOffsetCommitKey>(),
    Codec::of::<group::LegacyOffsetCommitValue>(),
    Codec::of::<group::OffsetCommitKey>(),
    Codec::of::<group::OffsetCommitValue>(),
    Codec::of::<group::GroupMetadataKey>(),
    Codec::of::<group::GroupMetadataValue>(),
];

/// Every record that has a schema here.
pub fn codecs() -> impl Iterator<Item = Codec> {
    metadata::CODECS.iter().chain(CONTROL_AND_GROUP).copied()
}
