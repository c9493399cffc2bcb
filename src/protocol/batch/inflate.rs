//! Decompression as a stream, in memory that no field of the input can choose.
//!
//! | Codec | Held at once |
//! |---|---|
//! | gzip | its 32 KiB window |
//! | snappy | one block, which the format cannot make more than 22 times its compressed size |
//! | lz4 | one block of at most 4 MiB |
//! | zstd | as much of its window as has been filled, up to [`Limits::history`] |
//!
//! Only what Kafka's Java consumer can read is accepted: anything else would block a partition's readers.

use std::io::{Cursor, Read};

use bytes::{Buf, Bytes};
use zstd::zstd_safe::{InBuffer, OutBuffer, get_error_name};

use super::compress::{XERIAL_HEADER, XERIAL_MAGIC_SIZE};
use super::source::Source;
use super::zstd_context::ZstdContext;
use super::{BatchError, BatchHeader, Compression};

/// The most that one batch may inflate to, unless its topic allows larger batches than this. It is the
/// default limit of a request, so whatever could be sent uncompressed can be sent compressed.
pub const MAX_INFLATED_BYTES: usize = 100 << 20;
/// Twice the window of zstd's level 19. The levels above it declare more, and are read until they use more.
const MAX_ZSTD_HISTORY: usize = 16 << 20;
/// The densest snappy element makes 64 bytes of 3.
const MAX_SNAPPY_RATIO: usize = 22;
const MODEST_RATIO: usize = 16;
const MODEST_BYTES: usize = 4 << 20;
const CHUNK_SIZE: usize = 32 << 10;

#[derive(Clone, Copy)]
pub(super) struct Limits {
    /// The most bytes that may come out.
    inflated: usize,
    /// The most of them that the decompressor may keep.
    history: usize,
    /// The same for snappy, which keeps a whole block.
    block: usize,
}

impl Limits {
    /// For what a log has accepted, if the records are skipped and not kept.
    pub(super) const SKIMMED: Self =
        Self { inflated: i32::MAX as usize, history: usize::MAX, block: usize::MAX };

    /// What nearly every producer's batch stays within.
    pub(super) fn modest(batch_size: usize) -> Self {
        let inflated = batch_size.saturating_mul(MODEST_RATIO).clamp(MODEST_BYTES / 4, MAX_INFLATED_BYTES);
        Self { inflated, history: MODEST_BYTES, block: MODEST_BYTES }
    }

    pub(super) fn produced(max_batch_bytes: usize) -> Self {
        Self {
            inflated: MAX_INFLATED_BYTES.max(max_batch_bytes),
            history: MAX_ZSTD_HISTORY.max(max_batch_bytes),
            block: usize::MAX,
        }
    }

    pub(super) fn stored(batch_size: usize) -> Self {
        Self { inflated: MAX_INFLATED_BYTES.max(batch_size), history: usize::MAX, block: usize::MAX }
    }
}

/// The records of a batch of any codec, as a [`Source`].
pub(super) struct Inflater {
    decoder: Decoder,
    limits: Limits,
    buffer: Vec<u8>,
    /// The unread part of `buffer`.
    start: usize,
    end: usize,
    /// The bytes that came out before those in `buffer`.
    passed: usize,
}

enum Decoder {
    Stream(Box<dyn Read + Send>),
    Snappy { rest: Bytes, framed: bool },
    Zstd { context: ZstdContext, rest: Bytes, mid_frame: bool },
}

impl Inflater {
    pub(super) fn new(header: &BatchHeader, body: Bytes, limits: Limits) -> Result<Self, BatchError> {
        let decoder = match header.compression()? {
            Compression::None => Decoder::Stream(Box::new(body.reader())),
            Compression::Gzip => {
                Decoder::Stream(Box::new(flate2::bufread::MultiGzDecoder::new(body.reader())))
            }
            Compression::Lz4 => {
                let frame = Cursor::new(body.slice(..lz4_frame_size(&body)?));
                Decoder::Stream(Box::new(lz4_flex::frame::FrameDecoder::new(frame)))
            }
            Compression::Snappy => Decoder::Snappy { framed: has_xerial_header(&body), rest: body },
            Compression::Zstd => {
                Decoder::Zstd { context: ZstdContext::for_frame(&body), rest: body, mid_frame: false }
            }
        };
        let buffer = if matches!(decoder, Decoder::Snappy { .. }) { Vec::new() } else { vec![0; CHUNK_SIZE] };
        Ok(Self { decoder, limits, buffer, start: 0, end: 0, passed: 0 })
    }

    #[inline(never)]
    fn refill(&mut self) -> Result<(), BatchError> {
        self.passed += self.end;
        (self.start, self.end) = (0, 0);
        let too_large = BatchError::Inflated { limit: self.limits.inflated };
        let room = self.limits.inflated - self.passed;
        let filled = match &mut self.decoder {
            Decoder::Stream(stream) => stream.read(&mut self.buffer).map_err(damaged)?,
            Decoder::Snappy { rest, framed } => loop {
                let Some(block) = next_snappy_block(rest, *framed)? else { break 0 };
                let size = snappy_block_size(&block)?;
                if size > room.min(self.limits.block) {
                    return Err(too_large);
                }
                self.buffer.resize(size.max(self.buffer.len()), 0);
                if snap::raw::Decoder::new().decompress(&block, &mut self.buffer).map_err(damaged)? > 0 {
                    break size;
                }
            },
            Decoder::Zstd { context, rest, mid_frame } => {
                // The window is reserved whole, but only the part that has been written is resident.
                if self.passed.min(context.get().sizeof()) > self.limits.history {
                    return Err(BatchError::Inflated { limit: self.limits.history });
                }
                inflate_zstd(context, rest, mid_frame, &mut self.buffer)?
            }
        };
        if filled > room {
            return Err(too_large);
        }
        self.end = filled;
        Ok(())
    }
}

impl Source for Inflater {
    #[inline]
    fn chunk(&mut self) -> Result<&[u8], BatchError> {
        if self.start == self.end {
            self.refill()?;
        }
        Ok(&self.buffer[self.start..self.end])
    }

    #[inline]
    fn advance(&mut self, count: usize) {
        self.start += count;
    }

    #[inline]
    fn position(&self) -> usize {
        self.passed + self.start
    }
}

fn damaged(cause: impl ToString) -> BatchError {
    BatchError::Decompression(cause.to_string())
}

fn inflate_zstd(
    context: &mut ZstdContext,
    rest: &mut Bytes,
    mid_frame: &mut bool,
    buffer: &mut [u8],
) -> Result<usize, BatchError> {
    let mut output = OutBuffer::around(buffer);
    while output.pos() == 0 && (*mid_frame || !rest.is_empty()) {
        let mut input = InBuffer::around(rest);
        let hint = context
            .get()
            .decompress_stream(&mut output, &mut input)
            .map_err(get_error_name)
            .map_err(damaged)?;
        *mid_frame = hint != 0;
        let consumed = input.pos();
        if consumed == 0 && output.pos() == 0 && *mid_frame {
            return Err(damaged("the zstd frame is cut short"));
        }
        rest.advance(consumed);
        if !*mid_frame && !rest.is_empty() {
            context.expect_another_frame();
        }
    }
    Ok(output.pos())
}

/// Java frames snappy blocks with xerial's header. librdkafka sends one bare block.
fn has_xerial_header(bytes: &[u8]) -> bool {
    bytes.len() >= XERIAL_HEADER.len() && bytes.starts_with(&XERIAL_HEADER[..XERIAL_MAGIC_SIZE])
}

fn next_snappy_block(rest: &mut Bytes, framed: bool) -> Result<Option<Bytes>, BatchError> {
    // Streams may be concatenated, so a header can come before any block.
    while framed && has_xerial_header(rest) {
        rest.advance(XERIAL_HEADER.len());
    }
    if rest.is_empty() {
        return Ok(None);
    }
    let size = if framed { rest.try_get_u32().map_or(usize::MAX, |size| size as usize) } else { rest.len() };
    if size > rest.len() {
        return Err(damaged("a snappy block is cut short"));
    }
    Ok(Some(rest.split_to(size)))
}

fn snappy_block_size(block: &[u8]) -> Result<usize, BatchError> {
    let size = snap::raw::decompress_len(block).map_err(damaged)?;
    if size / MAX_SNAPPY_RATIO > block.len() {
        return Err(damaged(format!("a snappy block of {} bytes claims to hold {size}", block.len())));
    }
    Ok(size)
}

/// Finds the end of the frame, and refuses what the lz4 crate would read but Kafka's reader would not: the
/// legacy format, linked blocks and a missing end mark.
fn lz4_frame_size(body: &[u8]) -> Result<usize, BatchError> {
    const MAGIC: u32 = 0x184d_2204;
    const INDEPENDENT_BLOCKS: u8 = 0x20;
    const BLOCK_CHECKSUMS: u8 = 0x10;
    const CONTENT_SIZE: u8 = 0x08;
    const CONTENT_CHECKSUM: u8 = 0x04;
    const STORED: u32 = 1 << 31;

    let cut_short = || damaged("the lz4 frame is cut short");
    let word = |at: usize| match body.get(at..).and_then(<[u8]>::first_chunk) {
        Some(bytes) => Ok(u32::from_le_bytes(*bytes)),
        None => Err(cut_short()),
    };
    if word(0)? != MAGIC {
        return Err(damaged("the bytes are not an lz4 frame"));
    }
    let flags = word(4)? as u8;
    if flags & INDEPENDENT_BLOCKS == 0 {
        return Err(damaged("the lz4 frame has linked blocks, which Kafka's consumers cannot read"));
    }
    let size_if = |flag: u8, size: usize| if flags & flag == 0 { 0 } else { size };
    // The magic, two descriptor bytes and the descriptor's checksum.
    let mut at = 7 + size_if(CONTENT_SIZE, 8);
    loop {
        let block = word(at)?;
        at += 4;
        match block {
            0 => break,
            STORED => return Err(damaged("the lz4 frame has an empty block")),
            _ => at = at.saturating_add((block & !STORED) as usize + size_if(BLOCK_CHECKSUMS, 4)),
        }
    }
    Some(at + size_if(CONTENT_CHECKSUM, 4)).filter(|&end| end <= body.len()).ok_or_else(cut_short)
}
