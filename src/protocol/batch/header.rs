//! The 61 bytes that open a batch.
//!
//! The checksum covers everything from the attributes on. Base offset and leader epoch lie before it, so a
//! leader assigns them without reading the records again.

use bytes::{Buf, BufMut};

use super::{BatchError, Compression};
use crate::{LeaderEpoch, Offset, ProducerEpoch, ProducerId};

/// Base offset and length: the bytes that the length does not count.
pub(super) const PREFIX_SIZE: usize = 12;
pub(super) const MAGIC_AT: usize = 16;
pub(super) const MAGIC: i8 = 2;
const CHECKSUMMED_FROM: usize = 21;

pub(super) const CODEC_BITS: i16 = 0x07;
pub(super) const LOG_APPEND_TIME: i16 = 0x08;
pub(super) const TRANSACTIONAL: i16 = 0x10;
pub(super) const CONTROL: i16 = 0x20;
pub(super) const DELETE_HORIZON: i16 = 0x40;

/// Who stamps a record (KIP-32).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TimestampType {
    #[default]
    CreateTime,
    LogAppendTime,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BatchHeader {
    pub base_offset: Offset,
    /// The bytes that follow this field. [`size`](Self::size) gives the whole batch.
    pub length: i32,
    pub leader_epoch: LeaderEpoch,
    pub crc: u32,
    pub attributes: i16,
    /// Survives compaction, so it can exceed `record_count - 1`.
    pub last_offset_delta: i32,
    pub base_timestamp: i64,
    pub max_timestamp: i64,
    pub producer_id: ProducerId,
    pub producer_epoch: ProducerEpoch,
    pub base_sequence: i32,
    pub record_count: i32,
}

impl BatchHeader {
    pub const SIZE: usize = 61;

    /// Reads the header at the start of `bytes`. Checks the message format and that the length covers a
    /// header; the records need not be there.
    pub fn parse(bytes: &[u8]) -> Result<Self, BatchError> {
        // An older format is named as such even when its message is shorter than our header.
        if let Some(magic) = bytes.get(MAGIC_AT).map(|byte| byte.cast_signed())
            && magic != MAGIC
        {
            return Err(BatchError::Magic(magic));
        }
        let Some(mut fields) = bytes.get(..Self::SIZE) else {
            return Err(BatchError::Truncated { needed: Self::SIZE, available: bytes.len() });
        };
        let base_offset = Offset(fields.get_i64());
        let length = fields.get_i32();
        if length < (Self::SIZE - PREFIX_SIZE) as i32 {
            return Err(BatchError::Length(length));
        }
        let leader_epoch = LeaderEpoch(fields.get_i32());
        fields.advance(size_of_val(&MAGIC));
        Ok(Self {
            base_offset,
            length,
            leader_epoch,
            crc: fields.get_u32(),
            attributes: fields.get_i16(),
            last_offset_delta: fields.get_i32(),
            base_timestamp: fields.get_i64(),
            max_timestamp: fields.get_i64(),
            producer_id: ProducerId(fields.get_i64()),
            producer_epoch: ProducerEpoch(fields.get_i16()),
            base_sequence: fields.get_i32(),
            record_count: fields.get_i32(),
        })
    }

    pub fn to_bytes(&self) -> [u8; Self::SIZE] {
        let mut bytes = [0; Self::SIZE];
        let mut fields = &mut bytes[..];
        fields.put_i64(self.base_offset.0);
        fields.put_i32(self.length);
        fields.put_i32(self.leader_epoch.0);
        fields.put_i8(MAGIC);
        fields.put_u32(self.crc);
        fields.put_i16(self.attributes);
        fields.put_i32(self.last_offset_delta);
        fields.put_i64(self.base_timestamp);
        fields.put_i64(self.max_timestamp);
        fields.put_i64(self.producer_id.0);
        fields.put_i16(self.producer_epoch.0);
        fields.put_i32(self.base_sequence);
        fields.put_i32(self.record_count);
        bytes
    }

    /// The checksum of a batch with this header and these (possibly compressed) records.
    pub fn checksum(&self, body: &[u8]) -> u32 {
        crc32c::crc32c_append(crc32c::crc32c(&self.to_bytes()[CHECKSUMMED_FROM..]), body)
    }

    /// The whole batch in bytes, header included.
    pub fn size(&self) -> usize {
        PREFIX_SIZE + self.length.max(0) as usize
    }

    /// Saturates, because no checksum protects the base offset.
    pub fn last_offset(&self) -> Offset {
        self.offset_at(self.last_offset_delta)
    }

    /// The offset at which the next batch starts.
    pub fn next_offset(&self) -> Offset {
        Offset(self.last_offset().0.saturating_add(1))
    }

    /// The last record's sequence, or -1 in a batch without sequences.
    pub fn last_sequence(&self) -> i32 {
        if self.base_sequence < 0 { -1 } else { add_to_sequence(self.base_sequence, self.last_offset_delta) }
    }

    pub fn has_producer_id(&self) -> bool {
        self.producer_id.0 >= 0
    }

    pub fn compression(&self) -> Result<Compression, BatchError> {
        Compression::from_id((self.attributes & CODEC_BITS) as u8)
    }

    pub fn is_compressed(&self) -> bool {
        self.attributes & CODEC_BITS != 0
    }

    pub fn timestamp_type(&self) -> TimestampType {
        match self.attributes & LOG_APPEND_TIME {
            0 => TimestampType::CreateTime,
            _ => TimestampType::LogAppendTime,
        }
    }

    pub fn is_transactional(&self) -> bool {
        self.attributes & TRANSACTIONAL != 0
    }

    pub fn is_control(&self) -> bool {
        self.attributes & CONTROL != 0
    }

    /// Whether a cleaner has put the time at which tombstones may go into the base timestamp (KIP-534).
    pub fn has_delete_horizon(&self) -> bool {
        self.attributes & DELETE_HORIZON != 0
    }

    pub(super) fn offset_at(&self, delta: i32) -> Offset {
        Offset(self.base_offset.0.saturating_add(delta.into()))
    }

    /// Under log-append time the header speaks for every record. Deltas wrap, as they do in Java.
    pub(super) fn timestamp_at(&self, delta: i64) -> i64 {
        match self.timestamp_type() {
            TimestampType::CreateTime => self.base_timestamp.wrapping_add(delta),
            TimestampType::LogAppendTime => self.max_timestamp,
        }
    }
}

/// Producer sequences wrap from `i32::MAX` to 0.
pub fn add_to_sequence(sequence: i32, delta: i32) -> i32 {
    sequence.wrapping_add(delta) & i32::MAX
}
