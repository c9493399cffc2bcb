//! The record format's primitives, read alike from plain bytes and from a decompressor.

use bytes::BufMut;

use super::BatchError;

pub(super) const ENDS_EARLY: BatchError = BatchError::Record("the batch ends before its last record does");
pub(super) const LONG_VARINT: BatchError = BatchError::Record("a variable-length integer does not end");

/// The uncompressed bytes of a batch's records, a chunk at a time.
pub(super) trait Source {
    /// The bytes at hand. Empty only at the end.
    fn chunk(&mut self) -> Result<&[u8], BatchError>;

    /// Consumes `count` bytes of the current chunk.
    fn advance(&mut self, count: usize);

    /// The bytes consumed so far.
    fn position(&self) -> usize;

    #[inline]
    fn byte(&mut self) -> Result<u8, BatchError> {
        let Some(&byte) = self.chunk()?.first() else { return Err(ENDS_EARLY) };
        self.advance(1);
        Ok(byte)
    }

    #[inline]
    fn varint(&mut self) -> Result<i32, BatchError> {
        let zigzag = self.unsigned(5)? as u32;
        Ok((zigzag >> 1).cast_signed() ^ -(zigzag & 1).cast_signed())
    }

    #[inline]
    fn varlong(&mut self) -> Result<i64, BatchError> {
        let zigzag = self.unsigned(10)?;
        Ok((zigzag >> 1).cast_signed() ^ -(zigzag & 1).cast_signed())
    }

    #[inline]
    fn unsigned(&mut self, max_bytes: u32) -> Result<u64, BatchError> {
        let mut value = 0;
        for group in 0..max_bytes {
            let byte = self.byte()?;
            value |= u64::from(byte & 0x7f) << (7 * group);
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(LONG_VARINT)
    }

    /// Hands the next `count` bytes to `sink` in pieces, so that a claimed length allocates nothing.
    #[inline]
    fn pour<E: From<BatchError>>(
        &mut self,
        mut count: usize,
        mut sink: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        while count > 0 {
            let chunk = self.chunk()?;
            if chunk.is_empty() {
                return Err(ENDS_EARLY.into());
            }
            let taken = count.min(chunk.len());
            sink(&chunk[..taken])?;
            self.advance(taken);
            count -= taken;
        }
        Ok(())
    }

    #[inline]
    fn skip(&mut self, count: usize) -> Result<(), BatchError> {
        self.pour(count, |_| Ok(()))
    }

    /// Call after the last record. It also makes a decompressor check its trailer.
    fn expect_end(&mut self) -> Result<(), BatchError> {
        match self.chunk()? {
            [] => Ok(()),
            _ => Err(BatchError::Record("bytes remain after the last record that the batch counts")),
        }
    }
}

/// Records that are not compressed.
pub(super) struct Plain<'a> {
    rest: &'a [u8],
    size: usize,
}

impl<'a> Plain<'a> {
    pub(super) fn new(bytes: &'a [u8]) -> Self {
        Self { rest: bytes, size: bytes.len() }
    }
}

impl Source for Plain<'_> {
    #[inline]
    fn chunk(&mut self) -> Result<&[u8], BatchError> {
        Ok(self.rest)
    }

    #[inline]
    fn advance(&mut self, count: usize) {
        self.rest = &self.rest[count..];
    }

    #[inline]
    fn position(&self) -> usize {
        self.size - self.rest.len()
    }
}

/// Zigzag encoding gives a number the same bytes at 32 and at 64 bits, so this writes both.
pub(super) fn put_varint(out: &mut impl BufMut, value: i64) {
    let mut rest = zigzag(value);
    while rest >= 0x80 {
        out.put_u8(rest as u8 | 0x80);
        rest >>= 7;
    }
    out.put_u8(rest as u8);
}

pub(super) fn varint_size(value: i64) -> usize {
    (zigzag(value) | 1).ilog2() as usize / 7 + 1
}

fn zigzag(value: i64) -> u64 {
    ((value << 1) ^ (value >> 63)).cast_unsigned()
}
