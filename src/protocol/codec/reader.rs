//! Reading primitives from bytes that may be anything.

use bytes::Bytes;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    #[error("the message ends early: {needed} more bytes are needed and {left} are left")]
    Truncated { needed: usize, left: usize },
    #[error("a length of {0} is not allowed")]
    Length(i64),
    #[error("a field that cannot be null is null")]
    Null,
    #[error("a variable-length integer does not fit 32 bits")]
    Varint,
    #[error("the message holds more than {0} array entries")]
    TooManyEntries(usize),
    #[error("{message} has no version {version}")]
    Version { message: &'static str, version: i16 },
    #[error("record type {0} is unknown")]
    RecordType(u32),
}

/// A cursor over one message. Record batches share its buffer and are not copied.
#[derive(Clone, Debug)]
pub struct Reader {
    bytes: Bytes,
    position: usize,
    end: usize,
    entries: usize,
    entry_limit: usize,
}

/// Decodes one tagged field, or leaves it alone if the tag is unknown.
type TagVisitor<'a> = &'a mut dyn FnMut(u32, &mut Reader) -> Result<(), DecodeError>;

impl Reader {
    pub fn new(bytes: Bytes) -> Self {
        Self::with_entry_limit(bytes, usize::MAX)
    }

    /// Refuses a message whose arrays hold more than `entry_limit` entries in all. A decoded entry can be
    /// many times larger than its encoding, so the size of a frame alone bounds memory poorly.
    pub fn with_entry_limit(bytes: Bytes, entry_limit: usize) -> Self {
        Self { position: 0, end: bytes.len(), bytes, entries: 0, entry_limit }
    }

    pub fn remaining(&self) -> usize {
        self.end - self.position
    }

    pub fn unsigned_varint(&mut self) -> Result<u32, DecodeError> {
        let mut value = 0;
        for shift in (0..32).step_by(7) {
            let [byte] = self.array()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return u32::try_from(value).map_err(|_| DecodeError::Varint);
            }
        }
        Err(DecodeError::Varint)
    }

    #[inline]
    pub(crate) fn slice(&mut self, length: usize) -> Result<&[u8], DecodeError> {
        self.require(length)?;
        self.position += length;
        Ok(&self.bytes[self.position - length..self.position])
    }

    #[inline]
    pub(crate) fn array<const N: usize>(&mut self) -> Result<[u8; N], DecodeError> {
        let mut array = [0; N];
        array.copy_from_slice(self.slice(N)?);
        Ok(array)
    }

    pub(crate) fn shared(&mut self, length: usize) -> Result<Bytes, DecodeError> {
        self.slice(length)?;
        Ok(self.bytes.slice(self.position - length..self.position))
    }

    /// Accounts for an array's entries before any is decoded. Each takes at least a byte.
    pub(crate) fn expect_entries(&mut self, count: usize) -> Result<(), DecodeError> {
        self.require(count)?;
        self.entries = self.entries.saturating_add(count);
        if self.entries > self.entry_limit {
            return Err(DecodeError::TooManyEntries(self.entry_limit));
        }
        Ok(())
    }

    /// Walks a struct's tagged fields. `visit` sees only the bytes of one field at a time.
    pub(crate) fn tagged(&mut self, visit: TagVisitor<'_>) -> Result<(), DecodeError> {
        for _ in 0..self.unsigned_varint()? {
            let (tag, length) = (self.unsigned_varint()?, self.unsigned_varint()? as usize);
            self.require(length)?;
            let outer_end = std::mem::replace(&mut self.end, self.position + length);
            let visited = visit(tag, self);
            self.position = std::mem::replace(&mut self.end, outer_end);
            visited?;
        }
        Ok(())
    }

    #[inline]
    fn require(&self, needed: usize) -> Result<(), DecodeError> {
        let left = self.remaining();
        if needed > left { Err(DecodeError::Truncated { needed, left }) } else { Ok(()) }
    }
}
