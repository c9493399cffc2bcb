//! The quorum's own records. A key is two 16-bit numbers, version and type; a value starts with its
//! own version.

use bytes::Bytes;
use klamm_protocol::codec::{DecodeError, Message};
use klamm_protocol::records::control::{
    KRaftVersionRecord, LeaderChangeMessage, SnapshotFooterRecord, SnapshotHeaderRecord, VotersRecord,
};

const LEADER_CHANGE: u8 = 2;
const SNAPSHOT_HEADER: u8 = 3;
const SNAPSHOT_FOOTER: u8 = 4;
const KRAFT_VERSION: u8 = 5;
const VOTERS: u8 = 6;

#[derive(Clone, Debug, PartialEq)]
pub enum ControlRecord {
    LeaderChange(LeaderChangeMessage),
    SnapshotHeader(SnapshotHeaderRecord),
    SnapshotFooter(SnapshotFooterRecord),
    KRaftVersion(KRaftVersionRecord),
    Voters(VotersRecord),
}

#[derive(Debug, thiserror::Error)]
pub enum ControlRecordError {
    #[error("a control record has a type that does not belong in the metadata log")]
    Type,
    #[error("a control record cannot be read: {0}")]
    Value(#[from] DecodeError),
}

impl ControlRecord {
    /// The key and the value.
    pub fn encode(&self) -> ([u8; 4], Bytes) {
        let (kind, value) = match self {
            Self::LeaderChange(record) => (LEADER_CHANGE, record.to_bytes(record.version)),
            Self::SnapshotHeader(record) => (SNAPSHOT_HEADER, record.to_bytes(record.version)),
            Self::SnapshotFooter(record) => (SNAPSHOT_FOOTER, record.to_bytes(record.version)),
            Self::KRaftVersion(record) => (KRAFT_VERSION, record.to_bytes(record.version)),
            Self::Voters(record) => (VOTERS, record.to_bytes(record.version)),
        };
        ([0, 0, 0, kind], value)
    }

    pub fn decode(key: &[u8], value: Bytes) -> Result<Self, ControlRecordError> {
        let version = value.first_chunk().map_or(0, |&bytes| i16::from_be_bytes(bytes));
        Ok(match key {
            [_, _, 0, LEADER_CHANGE, ..] => Self::LeaderChange(Message::from_bytes(value, version)?),
            [_, _, 0, SNAPSHOT_HEADER, ..] => Self::SnapshotHeader(Message::from_bytes(value, version)?),
            [_, _, 0, SNAPSHOT_FOOTER, ..] => Self::SnapshotFooter(Message::from_bytes(value, version)?),
            [_, _, 0, KRAFT_VERSION, ..] => Self::KRaftVersion(Message::from_bytes(value, version)?),
            [_, _, 0, VOTERS, ..] => Self::Voters(Message::from_bytes(value, version)?),
            _ => return Err(ControlRecordError::Type),
        })
    }
}
