//! Batches as they lie in a log or a fetch response.

use bytes::{Buf, Bytes};

use super::inflate::{Inflater, Limits};
use super::record::Prefix;
use super::source::Source;
use super::{BatchError, BatchHeader, Records, ValidBatch};
use crate::Offset;

/// One whole batch. Its checksum and records are read only on request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RecordBatch {
    header: BatchHeader,
    bytes: Bytes,
}

impl RecordBatch {
    /// The batch at the start of `bytes`. What follows it is ignored.
    pub fn parse(mut bytes: Bytes) -> Result<Self, BatchError> {
        let header = BatchHeader::parse(&bytes)?;
        if bytes.len() < header.size() {
            return Err(BatchError::Truncated { needed: header.size(), available: bytes.len() });
        }
        bytes.truncate(header.size());
        Ok(Self { header, bytes })
    }

    pub fn header(&self) -> &BatchHeader {
        &self.header
    }

    /// The whole batch, header included.
    pub fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    pub fn verify_crc(&self) -> Result<(), BatchError> {
        let (stated, computed) = (self.header.crc, self.header.checksum(&self.bytes[BatchHeader::SIZE..]));
        if stated == computed { Ok(()) } else { Err(BatchError::Checksum { stated, computed }) }
    }

    /// Trusts a batch that a log has already accepted, if its checksum holds. Never for a producer's bytes.
    pub fn into_valid(self) -> Result<ValidBatch, BatchError> {
        self.verify_crc()?;
        Ok(ValidBatch::sealed(self.header, self.body()))
    }

    pub fn records(&self) -> Records {
        Records::new(self.header, self.body())
    }

    /// The offset and timestamp of the first record at or after `from` that is stamped `timestamp` or later.
    pub fn find_timestamp(&self, timestamp: i64, from: Offset) -> Result<Option<(Offset, i64)>, BatchError> {
        if self.header.max_timestamp < timestamp || self.header.last_offset() < from {
            return Ok(None);
        }
        self.find(|offset, stamped| offset >= from && stamped >= timestamp)
    }

    /// The first record that has the batch's largest timestamp (KIP-734).
    pub fn offset_of_max_timestamp(&self) -> Result<Option<Offset>, BatchError> {
        Ok(self.find(|_, stamped| stamped == self.header.max_timestamp)?.map(|(offset, _)| offset))
    }

    fn find(&self, wanted: impl Fn(Offset, i64) -> bool) -> Result<Option<(Offset, i64)>, BatchError> {
        if self.header.record_count <= 0 {
            return Ok(None);
        }
        let mut source = Inflater::new(&self.header, self.body(), Limits::SKIMMED)?;
        for _ in 0..self.header.record_count {
            let prefix = Prefix::read(&mut source)?;
            let offset = self.header.offset_at(prefix.offset_delta);
            let timestamp = self.header.timestamp_at(prefix.timestamp_delta);
            if wanted(offset, timestamp) {
                return Ok(Some((offset, timestamp)));
            }
            source.skip(prefix.remaining(&source)?)?;
        }
        Ok(None)
    }

    pub(super) fn body(&self) -> Bytes {
        self.bytes.slice(BatchHeader::SIZE..)
    }
}

/// The batches in `bytes`, in order. It ends after the first error. A partial batch at the end, which is
/// normal in a fetch response, is [`BatchError::Truncated`].
pub fn batches(bytes: Bytes) -> Batches {
    Batches { rest: bytes }
}

#[derive(Clone, Debug)]
pub struct Batches {
    rest: Bytes,
}

impl Iterator for Batches {
    type Item = Result<RecordBatch, BatchError>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.rest.is_empty() {
            return None;
        }
        let batch = RecordBatch::parse(self.rest.clone());
        self.rest.advance(batch.as_ref().map_or(self.rest.len(), RecordBatch::size));
        Some(batch)
    }
}
