//! The records of `__transaction_state`.
//!
//! A key starts with its 16-bit type, which is 0, and a value with its version.

use bytes::{Buf, Bytes};

use crate::codec::{DecodeError, Message, Wire, Writer};
use crate::{ProducerEpoch, ProducerId};

const KEY_TYPE: i16 = 0;
const NEWEST_VERSION: i16 = 1;

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0")]
pub struct TransactionLogKey {
    #[wire(versions = "0")]
    pub transactional_id: String,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0-1", flexible = "1+")]
pub struct TransactionLogValue {
    pub producer_id: ProducerId,
    #[wire(versions = "1+", tag = 0, default = ProducerId::NONE)]
    pub previous_producer_id: ProducerId,
    #[wire(versions = "1+", tag = 1, default = ProducerId::NONE)]
    pub next_producer_id: ProducerId,
    pub producer_epoch: ProducerEpoch,
    #[wire(versions = "1+", tag = 3, default = ProducerEpoch::NONE)]
    pub next_producer_epoch: ProducerEpoch,
    pub transaction_timeout_ms: i32,
    /// Empty, Ongoing, PrepareCommit, PrepareAbort, CompleteCommit or CompleteAbort, counted from 0.
    pub transaction_status: i8,
    #[wire(nullable = "0+")]
    pub transaction_partitions: Option<Vec<TransactionLogPartitions>>,
    pub transaction_last_update_timestamp_ms: i64,
    pub transaction_start_timestamp_ms: i64,
    #[wire(versions = "1+", tag = 2)]
    pub client_transaction_version: i16,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct TransactionLogPartitions {
    pub topic: String,
    pub partition_ids: Vec<i32>,
}

/// The whole state of one transactional id. A `value` of `None` is a tombstone.
#[derive(Clone, Debug, PartialEq)]
pub struct TransactionRecord {
    pub transactional_id: String,
    pub value: Option<TransactionLogValue>,
}

impl TransactionRecord {
    /// The key, and the value in `version`.
    pub fn encode(self, version: i16) -> (Bytes, Option<Bytes>) {
        let key = TransactionLogKey { transactional_id: self.transactional_id };
        (prefixed(KEY_TYPE, &key), self.value.map(|value| prefixed(version, &value)))
    }

    /// Gives `None` for a type or a version from a later release, which is skipped (KIP-915).
    pub fn decode(mut key: Bytes, value: Option<Bytes>) -> Result<Option<Self>, DecodeError> {
        if take_prefix(&mut key)? != KEY_TYPE {
            return Ok(None);
        }
        let value = match value {
            Some(mut body) => match take_prefix(&mut body)? {
                version @ 0..=NEWEST_VERSION => Some(TransactionLogValue::from_bytes(body, version)?),
                _ => return Ok(None),
            },
            None => None,
        };
        Ok(Some(Self { transactional_id: TransactionLogKey::from_bytes(key, 0)?.transactional_id, value }))
    }
}

fn prefixed(version: i16, message: &impl Message) -> Bytes {
    let mut writer = Writer::new();
    writer.raw(&version.to_be_bytes());
    message.encode(&mut writer, version);
    writer.into_bytes()
}

fn take_prefix(bytes: &mut Bytes) -> Result<i16, DecodeError> {
    bytes
        .try_get_i16()
        .map_err(|short| DecodeError::Truncated { needed: short.requested, left: short.available })
}
