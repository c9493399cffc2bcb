//! The codecs, and compression in the framing that Kafka's Java client writes.

use std::io::{self, Write};

use lz4_flex::frame::{BlockSize, FrameEncoder, FrameInfo};

use super::BatchError;
use super::zstd_encoder::ZstdEncoder;

/// A magic number, the stream's version and the oldest version that can read it.
pub(super) const XERIAL_HEADER: &[u8; 16] = b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01";
pub(super) const XERIAL_MAGIC_SIZE: usize = 8;
const XERIAL_BLOCK_SIZE: usize = 32 << 10;
/// Codecs are slow on the few bytes at a time that records come in.
const INPUT_BUFFER_SIZE: usize = XERIAL_BLOCK_SIZE;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Compression {
    #[default]
    None = 0,
    Gzip = 1,
    Snappy = 2,
    Lz4 = 3,
    Zstd = 4,
}

impl Compression {
    pub const ALL: [Self; 5] = [Self::None, Self::Gzip, Self::Snappy, Self::Lz4, Self::Zstd];

    pub(super) fn from_id(id: u8) -> Result<Self, BatchError> {
        Self::ALL.get(usize::from(id)).copied().ok_or(BatchError::UnknownCodec(id))
    }

    /// The name that a producer's `compression.type` has for it.
    pub fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Gzip => "gzip",
            Self::Snappy => "snappy",
            Self::Lz4 => "lz4",
            Self::Zstd => "zstd",
        }
    }
}

/// How to compress (KIP-390).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Codec {
    pub compression: Compression,
    /// `None`, or a level that the codec does not have, means its default. Only gzip and zstd have levels.
    pub level: Option<i32>,
}

impl From<Compression> for Codec {
    fn from(compression: Compression) -> Self {
        Self { compression, level: None }
    }
}

/// Compresses into memory, so it cannot fail.
pub(super) struct Compressor {
    encoder: Encoder,
    pending: Vec<u8>,
}

enum Encoder {
    None(Vec<u8>),
    Gzip(flate2::write::GzEncoder<Vec<u8>>),
    Snappy(Box<snap::raw::Encoder>, Vec<u8>),
    Lz4(FrameEncoder<Vec<u8>>),
    Zstd(ZstdEncoder),
}

const IN_MEMORY: &str = "compressing into memory with checked parameters cannot fail";

impl Compressor {
    /// `expected_size` is roughly what will be written.
    pub(super) fn new(codec: Codec, expected_size: usize) -> Self {
        let encoder = match codec.compression {
            Compression::None => Encoder::None(Vec::new()),
            Compression::Gzip => {
                let level = codec.level.filter(|level| (1..=9).contains(level));
                let level = level.map(|level| flate2::Compression::new(level.unsigned_abs()));
                Encoder::Gzip(flate2::write::GzEncoder::new(Vec::new(), level.unwrap_or_default()))
            }
            Compression::Snappy => {
                Encoder::Snappy(Box::new(snap::raw::Encoder::new()), XERIAL_HEADER.to_vec())
            }
            Compression::Lz4 => {
                let frame = FrameInfo::new().block_size(BlockSize::Max64KB);
                Encoder::Lz4(FrameEncoder::with_frame_info(frame, Vec::new()))
            }
            Compression::Zstd => {
                Encoder::Zstd(ZstdEncoder::new(codec.level, expected_size).expect(IN_MEMORY))
            }
        };
        Self { encoder, pending: Vec::with_capacity(INPUT_BUFFER_SIZE.min(expected_size)) }
    }

    pub(super) fn write(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let (now, later) = bytes.split_at(bytes.len().min(INPUT_BUFFER_SIZE - self.pending.len()));
            self.pending.extend_from_slice(now);
            if self.pending.len() == INPUT_BUFFER_SIZE {
                self.compress_pending().expect(IN_MEMORY);
            }
            bytes = later;
        }
    }

    /// The output so far. It trails the input by a block or two.
    pub(super) fn size(&self) -> usize {
        match &self.encoder {
            Encoder::None(out) | Encoder::Snappy(_, out) => out.len(),
            Encoder::Gzip(encoder) => encoder.get_ref().len(),
            Encoder::Lz4(encoder) => encoder.get_ref().len(),
            Encoder::Zstd(encoder) => encoder.size(),
        }
    }

    pub(super) fn finish(mut self) -> Vec<u8> {
        if !self.pending.is_empty() {
            self.compress_pending().expect(IN_MEMORY);
        }
        match self.encoder {
            Encoder::None(out) | Encoder::Snappy(_, out) => out,
            Encoder::Gzip(encoder) => encoder.finish().expect(IN_MEMORY),
            Encoder::Lz4(encoder) => encoder.finish().expect(IN_MEMORY),
            Encoder::Zstd(encoder) => encoder.finish().expect(IN_MEMORY),
        }
    }

    fn compress_pending(&mut self) -> io::Result<()> {
        match &mut self.encoder {
            Encoder::None(out) => out.extend_from_slice(&self.pending),
            Encoder::Gzip(encoder) => encoder.write_all(&self.pending)?,
            Encoder::Lz4(encoder) => encoder.write_all(&self.pending)?,
            Encoder::Zstd(encoder) => encoder.write(&self.pending)?,
            Encoder::Snappy(encoder, out) => {
                let block = encoder.compress_vec(&self.pending)?;
                out.extend_from_slice(&(block.len() as u32).to_be_bytes());
                out.extend_from_slice(&block);
            }
        }
        self.pending.clear();
        Ok(())
    }
}
