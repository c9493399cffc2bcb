//! One zstd frame, written with scratch memory in proportion to its content.
//!
//! A thread keeps a small context for the next frame, for the reason that `zstd_context` gives.

use std::cell::Cell;
use std::io;

use zstd::zstd_safe::{CCtx, CParameter, InBuffer, OutBuffer, ResetDirective, get_error_name};

/// From 1 KiB, the least that the format has, to the 2 MiB of the default level.
const WINDOW_LOGS: (u32, u32) = (10, 21);
/// Enough for 32 KiB of records at the default level.
const MAX_KEPT_BYTES: usize = 1 << 20;
/// The least room that the output has before each step.
const OUTPUT_STEP: usize = 256;

thread_local! {
    static SPARE: Cell<Option<CCtx<'static>>> = const { Cell::new(None) };
}

pub(super) struct ZstdEncoder {
    context: CCtx<'static>,
    out: Vec<u8>,
}

impl ZstdEncoder {
    pub(super) fn new(level: Option<i32>, expected_size: usize) -> io::Result<Self> {
        let level = level.filter(|level| zstd::compression_level_range().contains(level));
        let window_log = (expected_size.max(1).ilog2() + 1).clamp(WINDOW_LOGS.0, WINDOW_LOGS.1);
        let mut context = SPARE.take().unwrap_or_else(CCtx::create);
        context.reset(ResetDirective::SessionAndParameters).map_err(failed)?;
        for parameter in [
            CParameter::CompressionLevel(level.unwrap_or(zstd::DEFAULT_COMPRESSION_LEVEL)),
            CParameter::WindowLog(window_log),
            // Only this shrinks the tables. Without it, level 22 clears 640 MiB for any input, whatever the window.
            CParameter::SrcSizeHint(1 << window_log),
        ] {
            context.set_parameter(parameter).map_err(failed)?;
        }
        Ok(Self { context, out: Vec::new() })
    }

    pub(super) fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        let mut input = InBuffer::around(bytes);
        while input.pos() < bytes.len() {
            self.context.compress_stream(&mut room_in(&mut self.out), &mut input).map_err(failed)?;
        }
        Ok(())
    }

    /// The output so far.
    pub(super) fn size(&self) -> usize {
        self.out.len()
    }

    pub(super) fn finish(mut self) -> io::Result<Vec<u8>> {
        while self.context.end_stream(&mut room_in(&mut self.out)).map_err(failed)? > 0 {}
        if self.context.sizeof() <= MAX_KEPT_BYTES {
            SPARE.set(Some(self.context));
        }
        Ok(self.out)
    }
}

fn room_in(out: &mut Vec<u8>) -> OutBuffer<'_, Vec<u8>> {
    out.reserve(OUTPUT_STEP);
    let written = out.len();
    OutBuffer::around_pos(out, written)
}

fn failed(code: usize) -> io::Error {
    io::Error::other(get_error_name(code))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn encode(level: i32, expected_size: usize, bytes: &[u8]) -> Vec<u8> {
        let mut encoder = ZstdEncoder::new(Some(level), expected_size).unwrap();
        encoder.write(bytes).unwrap();
        encoder.finish().unwrap()
    }

    #[test]
    fn scratch_memory_follows_the_size_of_the_batch_at_every_level() {
        for level in -1..=22 {
            for (expected_size, most) in [(5, 1 << 20), (100 << 10, 4 << 20), (100 << 20, 40 << 20)] {
                let mut encoder = ZstdEncoder::new(Some(level), expected_size).unwrap();
                encoder.write(b"hello").unwrap();
                let used = encoder.context.sizeof();
                assert!(used <= most, "level {level} takes {used} bytes for {expected_size}");
            }
        }
    }

    #[test]
    fn a_frame_is_whole_whatever_size_was_expected_and_whatever_came_before() {
        let text = String::from_iter((0..60_000_u64).map(|n| format!("{} ", n * n % 99_991))).into_bytes();
        let first = encode(3, 2000, &text[..2000]);
        for (level, expected_size, len) in [(19, 0, 9000), (1, 10, text.len()), (3, 1 << 20, 0), (3, 900, 1)]
        {
            let frame = encode(level, expected_size, &text[..len]);
            assert_eq!(zstd::decode_all(&frame[..]).unwrap(), &text[..len]);
            assert_eq!(encode(3, 2000, &text[..2000]), first);
        }
    }
}
