//! Building batches: for the metadata log, the coordinators and clients.

use super::compress::Compressor;
use super::header::{CONTROL, TRANSACTIONAL};
use super::record::Prefix;
use super::source::{put_varint, varint_size};
use super::{BatchHeader, Codec, Compression, ControlType, RecordHeader, ValidBatch};
use crate::{LeaderEpoch, Offset, ProducerEpoch, ProducerId};

/// Collects records into one batch at offset 0, with no leader epoch. [`ValidBatch::assign`] sets both.
#[derive(Clone, Debug)]
pub struct BatchBuilder {
    header: BatchHeader,
    codec: Codec,
    body: Vec<u8>,
}

impl Default for BatchBuilder {
    fn default() -> Self {
        Self::new()
    }
}

impl BatchBuilder {
    /// An uncompressed batch of data records that belongs to no producer.
    pub fn new() -> Self {
        let header = BatchHeader {
            base_offset: Offset(0),
            length: 0,
            leader_epoch: LeaderEpoch::NONE,
            crc: 0,
            attributes: 0,
            last_offset_delta: -1,
            base_timestamp: -1,
            max_timestamp: -1,
            producer_id: ProducerId::NONE,
            producer_epoch: ProducerEpoch::NONE,
            base_sequence: -1,
            record_count: 0,
        };
        Self { header, codec: Codec::default(), body: Vec::new() }
    }

    #[must_use]
    pub fn compression(mut self, codec: impl Into<Codec>) -> Self {
        self.codec = codec.into();
        self
    }

    #[must_use]
    pub fn producer(mut self, id: ProducerId, epoch: ProducerEpoch, base_sequence: i32) -> Self {
        self.header.producer_id = id;
        self.header.producer_epoch = epoch;
        self.header.base_sequence = base_sequence;
        self
    }

    #[must_use]
    pub fn transactional(mut self) -> Self {
        self.header.attributes |= TRANSACTIONAL;
        self
    }

    pub fn push(&mut self, timestamp: i64, key: Option<&[u8]>, value: Option<&[u8]>) -> &mut Self {
        self.push_with_headers(timestamp, key, value, &[])
    }

    pub fn push_with_headers(
        &mut self,
        timestamp: i64,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
        headers: &[RecordHeader],
    ) -> &mut Self {
        assert!(!self.header.is_control(), "a batch holds data records or control records, never both");
        self.append(timestamp, key, value, headers)
    }

    /// Adds a control record, which makes this a control batch.
    pub fn push_control(&mut self, timestamp: i64, control_type: ControlType, value: &[u8]) -> &mut Self {
        assert!(
            self.is_empty() || self.header.is_control(),
            "a batch holds data records or control records, never both"
        );
        self.header.attributes |= CONTROL;
        self.append(timestamp, Some(&control_type.key()), Some(value), &[])
    }

    /// The number of records.
    pub fn len(&self) -> usize {
        self.header.record_count as usize
    }

    pub fn is_empty(&self) -> bool {
        self.header.record_count == 0
    }

    /// The size of the batch before compression.
    pub fn size(&self) -> usize {
        BatchHeader::SIZE + self.body.len()
    }

    /// What [`size`](Self::size) would be after a [`push`](Self::push) of this record.
    pub fn size_with(&self, timestamp: i64, key: Option<&[u8]>, value: Option<&[u8]>) -> usize {
        let fields = fields_size(key, value, &[]);
        let length = Prefix::length(self.timestamp_delta(timestamp), self.header.record_count, fields);
        self.size() + varint_size(length as i64) + length
    }

    /// Takes the records out as a batch, and leaves the builder as [`new`](Self::new) made it.
    ///
    /// # Panics
    /// If there is no record.
    pub fn build(&mut self) -> ValidBatch {
        assert!(!self.is_empty(), "a new batch has at least one record");
        let Self { mut header, codec, mut body } = std::mem::take(self);
        header.attributes |= codec.compression as i16;
        if codec.compression != Compression::None {
            let mut compressor = Compressor::new(codec, body.len());
            compressor.write(&body);
            body = compressor.finish();
        }
        ValidBatch::seal(header, body.into())
    }

    fn timestamp_delta(&self, timestamp: i64) -> i64 {
        if self.is_empty() { 0 } else { timestamp.wrapping_sub(self.header.base_timestamp) }
    }

    fn append(
        &mut self,
        timestamp: i64,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
        headers: &[RecordHeader],
    ) -> &mut Self {
        if self.is_empty() {
            self.header.base_timestamp = timestamp;
        }
        let (timestamp_delta, offset_delta) = (self.timestamp_delta(timestamp), self.header.record_count);
        Prefix::write(&mut self.body, timestamp_delta, offset_delta, fields_size(key, value, headers));
        put_field(&mut self.body, key);
        put_field(&mut self.body, value);
        put_varint(&mut self.body, headers.len() as i64);
        for header in headers {
            put_field(&mut self.body, Some(&header.key));
            put_field(&mut self.body, header.value.as_deref());
        }
        self.header.max_timestamp = self.header.max_timestamp.max(timestamp);
        self.header.last_offset_delta = offset_delta;
        self.header.record_count += 1;
        self
    }
}

fn put_field(out: &mut Vec<u8>, field: Option<&[u8]>) {
    put_varint(out, field.map_or(-1, |bytes| bytes.len() as i64));
    out.extend_from_slice(field.unwrap_or_default());
}

fn fields_size(key: Option<&[u8]>, value: Option<&[u8]>, headers: &[RecordHeader]) -> usize {
    let size = |field: Option<&[u8]>| field.map_or(1, |bytes| varint_size(bytes.len() as i64) + bytes.len());
    let header_sizes = headers.iter().map(|header| size(Some(&header.key)) + size(header.value.as_deref()));
    size(key) + size(value) + varint_size(headers.len() as i64) + header_sizes.sum::<usize>()
}
