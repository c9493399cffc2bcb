//! Cuts a stream's bytes into frames.
//!
//! Memory follows the bytes received, never the size that a frame claims, and an idle connection holds none.

use std::io;

use bytes::{Buf, Bytes, BytesMut};
use klamm_protocol::frame::SIZE_PREFIX;

use crate::stream::Stream;

/// How far a read goes past the frame in hand: many small requests, or the start of one large one.
const READ_AHEAD: usize = 8 << 10;
/// More of its kind tend to follow a frame of this size.
const BULKY_FRAME: usize = 16 << 10;
/// How far a read goes past such a frame. Each read makes the kernel reopen the peer's window, which costs more than
/// moving the excess within the buffer.
const BULK_READ_AHEAD: usize = 128 << 10;
/// A frame gets this much room on its word alone. Beyond it, room doubles as bytes arrive.
const TRUSTED_SIZE: usize = 1 << 20;

/// A size that cannot start a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct BadSize(pub i32);

pub(crate) struct Inbox {
    pub buffer: BytesMut,
    pub max_frame: usize,
}

impl Inbox {
    pub fn new(max_frame: usize) -> Self {
        Self { buffer: BytesMut::new(), max_frame }
    }

    /// The first frame without its size, once all of it is here.
    pub fn peek(&self) -> Result<Option<&[u8]>, BadSize> {
        Ok(self.frame_end()?.and_then(|end| self.buffer.get(SIZE_PREFIX..end)))
    }

    pub fn take(&mut self) -> Result<Option<Bytes>, BadSize> {
        let Some(size) = self.peek()?.map(<[u8]>::len) else {
            return Ok(None);
        };
        self.buffer.advance(SIZE_PREFIX);
        let frame = self.buffer.split_to(size).freeze();
        self.release_if_empty();
        Ok(Some(frame))
    }

    /// What the first frame still lacks, if it is a bulky one.
    pub fn missing_of_bulk(&self) -> Option<usize> {
        let end = self.frame_end().ok()?.filter(|&end| end >= BULKY_FRAME)?;
        end.checked_sub(self.buffer.len()).filter(|&missing| missing > 0)
    }

    /// Waits for more bytes, and says whether the stream goes on. Cancelling loses nothing.
    pub async fn fill(&mut self, stream: &Stream) -> io::Result<bool> {
        loop {
            stream.tcp.readable().await?;
            let held = self.buffer.len();
            let end = self.frame_end().ok().flatten().unwrap_or(0);
            let missing = end.saturating_sub(held);
            let ahead = if end >= BULKY_FRAME && missing > 0 { BULK_READ_AHEAD } else { READ_AHEAD };
            let wanted = missing.min(held.max(TRUSTED_SIZE)) + ahead;
            if self.buffer.capacity() - held < missing.clamp(1, READ_AHEAD) || held < ahead * 2 {
                self.buffer.reserve(wanted + stream.overshoot());
            }
            match stream.try_read(&mut self.buffer, wanted) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => self.release_if_empty(),
                outcome => return outcome.map(|read| read > 0),
            }
        }
    }

    fn frame_end(&self) -> Result<Option<usize>, BadSize> {
        let Some(size) = self.buffer.first_chunk().copied().map(i32::from_be_bytes) else {
            return Ok(None);
        };
        let allowed = usize::try_from(size).ok().filter(|&size| size <= self.max_frame);
        allowed.map(|size| Some(SIZE_PREFIX + size)).ok_or(BadSize(size))
    }

    fn release_if_empty(&mut self) {
        if self.buffer.is_empty() {
            self.buffer = BytesMut::new();
        }
    }
}
