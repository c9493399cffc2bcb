//! Control records: what a log says about itself. Consumers never hand them to an application.
//!
//! The key is a version and a type, 16 bits each. A later version may only add to it.

use bytes::{Buf, Bytes};

use super::{BatchBuilder, BatchError, BatchHeader, Record, Records, ValidBatch};
use crate::{ProducerEpoch, ProducerId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ControlType {
    Abort = 0,
    Commit = 1,
    LeaderChange = 2,
    SnapshotHeader = 3,
    SnapshotFooter = 4,
    KRaftVersion = 5,
    KRaftVoters = 6,
}

impl ControlType {
    const ALL: [Self; 7] = [
        Self::Abort,
        Self::Commit,
        Self::LeaderChange,
        Self::SnapshotHeader,
        Self::SnapshotFooter,
        Self::KRaftVersion,
        Self::KRaftVoters,
    ];

    /// The type of a record from a control batch. `None` is a type from a later release, to be skipped.
    pub fn of(record: &Record) -> Result<Option<Self>, BatchError> {
        let mut key = record.key.as_deref().unwrap_or_default();
        match (key.try_get_i16(), key.try_get_u16()) {
            (Ok(0..), Ok(id)) => Ok(Self::ALL.get(usize::from(id)).copied()),
            _ => Err(BatchError::Record("a control record's key is not a version and a type")),
        }
    }

    pub(super) fn key(self) -> [u8; 4] {
        [0, 0, 0, self as u8]
    }
}

/// The control record that ends a producer's transaction in one partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EndMarker {
    pub committed: bool,
    pub coordinator_epoch: i32,
}

impl EndMarker {
    /// The marker in a record from a control batch. `None` for any other control record.
    pub fn of(record: &Record) -> Result<Option<Self>, BatchError> {
        let committed = match ControlType::of(record)? {
            Some(ControlType::Commit) => true,
            Some(ControlType::Abort) => false,
            _ => return Ok(None),
        };
        let mut value = record.value.as_deref().unwrap_or_default();
        match (value.try_get_i16(), value.try_get_i32()) {
            (Ok(0..), Ok(coordinator_epoch)) => Ok(Some(Self { committed, coordinator_epoch })),
            _ => Err(BatchError::Record("a transaction marker's value is not a version and an epoch")),
        }
    }

    /// The marker in the batch that has this header and these records. `None` for any other batch.
    pub fn in_batch(header: &BatchHeader, body: &[u8]) -> Option<Self> {
        if !header.is_control() {
            return None;
        }
        Self::of(&Records::new(*header, Bytes::copy_from_slice(body)).next()?.ok()?).ok()?
    }

    pub fn to_batch(
        self,
        producer_id: ProducerId,
        producer_epoch: ProducerEpoch,
        timestamp: i64,
    ) -> ValidBatch {
        let control_type = if self.committed { ControlType::Commit } else { ControlType::Abort };
        let value = [&0_i16.to_be_bytes()[..], &self.coordinator_epoch.to_be_bytes()].concat();
        BatchBuilder::new()
            .producer(producer_id, producer_epoch, -1)
            .transactional()
            .push_control(timestamp, control_type, &value)
            .build()
    }
}
