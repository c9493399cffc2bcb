//! Reads the batches of a `.log` file through one bounded buffer, trusting nothing in them.

use std::io;

use bytes::Bytes;
use klamm_protocol::batch::{BatchError, BatchHeader, EndMarker};
use klamm_runtime::fs::File;

/// Enough to get from one index entry to the next at the default interval.
pub(crate) const LOOKUP_BYTES: usize = 4096 + 256;
/// Large enough to make system calls cheap, small enough to stay in the processor's cache.
pub(crate) const SCAN_BYTES: usize = 256 << 10;

/// A marker takes 78 bytes. No larger batch than this is searched for one.
const MAX_MARKER_BYTES: usize = 4096;

const MAGIC_AT: usize = 16;
const CHECKSUMMED_FROM: u32 = 21;

/// Why the bytes at a position are not a batch.
pub(crate) type Flaw = &'static str;

pub(crate) const CUT_SHORT: Flaw = "the file ends inside a batch";
pub(crate) const BAD_CHECKSUM: Flaw = "the batch does not match its checksum";
pub(crate) const OUT_OF_PLACE: Flaw = "the batch's offsets do not fit between its neighbours";
const NO_HEADER: Flaw = "no batch starts here";

pub(crate) struct Cursor {
    file: File,
    /// Nothing at or beyond this position is read.
    pub end: u32,
    read_bytes: usize,
    buffer: Bytes,
    buffer_at: u32,
}

impl Cursor {
    pub fn new(file: File, end: u32, read_bytes: usize) -> Self {
        Self { file, end, read_bytes, buffer: Bytes::new(), buffer_at: 0 }
    }

    /// Drops what it has read, as the file has changed.
    pub fn forget(&mut self) {
        self.buffer = Bytes::new();
    }

    fn buffered(&self, position: u32) -> &[u8] {
        let skip = position.checked_sub(self.buffer_at);
        skip.and_then(|skip| self.buffer.get(skip as usize..)).unwrap_or_default()
    }

    /// Some of the bytes from `position` on: at least `wanted` of them, unless the file ends first.
    pub async fn bytes(&mut self, position: u32, wanted: usize) -> io::Result<&[u8]> {
        let left = self.end.saturating_sub(position) as usize;
        if self.buffered(position).len() < wanted.min(left) {
            // Freed first, so that the allocator hands the same warm memory back.
            self.buffer = Bytes::new();
            self.buffer = self.file.read_at(position.into(), self.read_bytes.max(wanted).min(left)).await?;
            self.buffer_at = position;
        }
        Ok(self.buffered(position))
    }

    /// The `len` bytes from `position`, which share the buffer. Fewer if the file ends first.
    pub async fn slice(&mut self, position: u32, len: usize) -> io::Result<Bytes> {
        self.bytes(position, len).await?;
        let found = self.buffered(position);
        Ok(self.buffer.slice_ref(&found[..len.min(found.len())]))
    }

    /// The header at `position`, if it is one and its batch lies inside the file.
    pub async fn header(&mut self, position: u32) -> io::Result<Result<BatchHeader, Flaw>> {
        let left = self.end.saturating_sub(position) as usize;
        Ok(match BatchHeader::parse(self.bytes(position, BatchHeader::SIZE).await?) {
            Ok(header) if header.last_offset_delta < 0 => Err(NO_HEADER),
            Ok(header) if header.size() <= left => Ok(header),
            Ok(_) | Err(BatchError::Truncated { .. }) => Err(CUT_SHORT),
            Err(_) => Err(NO_HEADER),
        })
    }

    /// The transaction marker in the batch that [`Self::header`] found at `position`, if it holds one.
    pub async fn marker(&mut self, position: u32, header: &BatchHeader) -> io::Result<Option<EndMarker>> {
        if !header.is_control() || header.size() > MAX_MARKER_BYTES {
            return Ok(None);
        }
        let body = self.bytes(position, header.size()).await?.get(BatchHeader::SIZE..header.size());
        Ok(body.and_then(|body| EndMarker::in_batch(header, body)))
    }

    /// Whether the batch that [`Self::header`] found at `position` matches its checksum.
    pub async fn is_intact(&mut self, position: u32, header: &BatchHeader) -> io::Result<bool> {
        let end = position + header.size() as u32;
        let whole = self.buffered(position).get(CHECKSUMMED_FROM as usize..header.size());
        if let Some(checksummed) = whole {
            return Ok(crc32c::crc32c(checksummed) == header.crc);
        }
        let mut checksum = 0;
        let add = |bytes: &[u8]| checksum = crc32c::crc32c_append(checksum, bytes);
        Ok(self.stream(position + CHECKSUMMED_FROM, end, add).await? && checksum == header.crc)
    }

    /// Whether a whole message of format 0 or 1 is at `position`, rather than junk that resembles one.
    pub async fn is_legacy_message(&mut self, position: u32) -> io::Result<bool> {
        const SHORTEST: u32 = 14;
        let Some(&[_, _, _, _, _, _, _, _, l0, l1, l2, l3, c0, c1, c2, c3, 0 | 1]) =
            self.bytes(position, MAGIC_AT + 1).await?.first_chunk()
        else {
            return Ok(false);
        };
        let length = u32::from_be_bytes([l0, l1, l2, l3]);
        let end = (position + 12).saturating_add(length);
        let mut checksum = flate2::Crc::new();
        Ok(length >= SHORTEST
            && end <= self.end
            && self.stream(position + MAGIC_AT as u32, end, |bytes| checksum.update(bytes)).await?
            && checksum.sum() == u32::from_be_bytes([c0, c1, c2, c3]))
    }

    /// Feeds a range to `sink` piece by piece, and says whether all of it was there.
    async fn stream(&mut self, mut position: u32, end: u32, mut sink: impl FnMut(&[u8])) -> io::Result<bool> {
        while position < end {
            let bytes = self.bytes(position, 1).await?;
            let len = bytes.len().min((end - position) as usize);
            if len == 0 {
                return Ok(false);
            }
            sink(&bytes[..len]);
            position += len as u32;
        }
        Ok(true)
    }
}
