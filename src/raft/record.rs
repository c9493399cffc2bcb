//! The quorum's own records. The value of each starts with its version.

use klamm_protocol::Offset;
use klamm_protocol::batch::{BatchBuilder, BatchError, ControlType, Record, RecordBatch, ValidBatch};
use klamm_protocol::codec::{DecodeError, Message};
use klamm_protocol::records::control::{
    KRaftVersionRecord, LeaderChangeMessage, SnapshotFooterRecord, SnapshotHeaderRecord, VotersRecord,
};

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
    #[error("a control batch cannot be read: {0}")]
    Batch(#[from] BatchError),
}

impl ControlRecord {
    /// One control batch that holds `records`, of which there is at least one.
    pub fn batch(records: &[Self], timestamp: i64) -> ValidBatch {
        let mut batch = BatchBuilder::new();
        for record in records {
            let (kind, value) = match record {
                Self::LeaderChange(it) => (ControlType::LeaderChange, it.to_bytes(it.version)),
                Self::SnapshotHeader(it) => (ControlType::SnapshotHeader, it.to_bytes(it.version)),
                Self::SnapshotFooter(it) => (ControlType::SnapshotFooter, it.to_bytes(it.version)),
                Self::KRaftVersion(it) => (ControlType::KRaftVersion, it.to_bytes(it.version)),
                Self::Voters(it) => (ControlType::KRaftVoters, it.to_bytes(it.version)),
            };
            batch.push_control(timestamp, kind, &value);
        }
        batch.build()
    }

    /// The control records of `batch`, with their offsets. A batch of data has none.
    pub fn all_in(batch: &RecordBatch) -> Result<Vec<(Offset, Self)>, ControlRecordError> {
        if !batch.header().is_control() {
            return Ok(Vec::new());
        }
        let decode = |record: Result<Record, BatchError>| {
            let record = record?;
            Ok((record.offset, Self::decode(&record)?))
        };
        batch.records().map(decode).collect()
    }

    pub fn decode(record: &Record) -> Result<Self, ControlRecordError> {
        let value = record.value.clone().unwrap_or_default();
        let version = value.first_chunk().map_or(0, |&bytes| i16::from_be_bytes(bytes));
        Ok(match ControlType::of(record).ok().flatten() {
            Some(ControlType::LeaderChange) => Self::LeaderChange(Message::from_bytes(value, version)?),
            Some(ControlType::SnapshotHeader) => Self::SnapshotHeader(Message::from_bytes(value, version)?),
            Some(ControlType::SnapshotFooter) => Self::SnapshotFooter(Message::from_bytes(value, version)?),
            Some(ControlType::KRaftVersion) => Self::KRaftVersion(Message::from_bytes(value, version)?),
            Some(ControlType::KRaftVoters) => Self::Voters(Message::from_bytes(value, version)?),
            Some(ControlType::Abort | ControlType::Commit) | None => return Err(ControlRecordError::Type),
        })
    }
}
