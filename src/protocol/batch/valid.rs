//! A batch that is ready for a log.

use bytes::Bytes;

use super::header::PREFIX_SIZE;
use super::{BatchHeader, RecordBatch, Records};
use crate::{LeaderEpoch, Offset};

/// A batch whose length and checksum match its records.
///
/// It owns its header and shares its records with the request that brought them, so assigning offsets
/// copies nothing. Write it with one vectored write of [`slices`](Self::slices).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ValidBatch {
    header: BatchHeader,
    encoded_header: [u8; BatchHeader::SIZE],
    body: Bytes,
}

impl ValidBatch {
    /// For a header that already describes `body`.
    pub(super) fn sealed(header: BatchHeader, body: Bytes) -> Self {
        Self { header, encoded_header: header.to_bytes(), body }
    }

    /// Fills in length and checksum.
    pub(super) fn seal(mut header: BatchHeader, body: Bytes) -> Self {
        let length = BatchHeader::SIZE - PREFIX_SIZE + body.len();
        header.length = length.try_into().expect("callers keep a batch below 2 GiB");
        header.crc = header.checksum(&body);
        Self::sealed(header, body)
    }

    pub fn header(&self) -> &BatchHeader {
        &self.header
    }

    /// Gives the batch its place in a log. The checksum covers neither field.
    pub fn assign(&mut self, base_offset: Offset, leader_epoch: LeaderEpoch) {
        self.header.base_offset = base_offset;
        self.header.leader_epoch = leader_epoch;
        self.encoded_header = self.header.to_bytes();
    }

    /// Header and records.
    pub fn slices(&self) -> [&[u8]; 2] {
        [&self.encoded_header, &self.body]
    }

    pub fn size(&self) -> usize {
        BatchHeader::SIZE + self.body.len()
    }

    pub fn records(&self) -> Records {
        Records::new(self.header, self.body.clone())
    }

    /// Copies the batch into one buffer.
    pub fn to_bytes(&self) -> Bytes {
        self.slices().concat().into()
    }

    /// Copies the batch into the form in which it would be read back.
    pub fn to_batch(&self) -> RecordBatch {
        RecordBatch::parse(self.to_bytes()).expect("a valid batch is well framed")
    }
}
