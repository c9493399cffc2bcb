//! Cuts a stream's bytes into frames.
//!
//! An idle connection holds no memory. A large request is read only within the node's [budget](crate::budget).

use std::io;
use std::sync::Arc;

use bytes::{Buf, Bytes, BytesMut};
use klamm_protocol::frame::SIZE_PREFIX;

use crate::budget::{Account, Share};
use crate::stream::Stream;

/// How far a read goes past the frame in hand: many small requests, or the start of one large one.
const READ_AHEAD: usize = 8 << 10;
/// More of its kind tend to follow a frame of this size.
const BULKY_FRAME: usize = 16 << 10;
/// How far a read goes past such a frame. Each read makes the kernel reopen the peer's window, which costs more than
/// moving the excess within the buffer. A large request gets it only up to the same size: the excess then keeps the
/// request's memory, outside the budget, and copying it out would cost more than the reads that it saves.
const BULK_READ_AHEAD: usize = 128 << 10;
/// A response gets this much room on its word alone. Beyond it, room doubles as bytes arrive.
const TRUSTED_SIZE: usize = 1 << 20;

/// A size that cannot start a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct BadSize(pub i32);

pub(crate) struct Inbox {
    pub buffer: BytesMut,
    pub max_frame: usize,
    account: Option<Arc<Account>>,
    /// Of the first frame, if that is a large request.
    share: Option<Share>,
}

impl Inbox {
    pub fn for_requests(account: Arc<Account>, max_frame: usize) -> Self {
        Self { buffer: BytesMut::new(), max_frame, account: Some(account), share: None }
    }

    pub fn for_responses(received: BytesMut, max_frame: usize) -> Self {
        Self { buffer: received, max_frame, account: None, share: None }
    }

    /// The share of the request that has just been taken, to be held while it is served.
    pub fn take_share(&mut self) -> Option<Share> {
        self.share.take().inspect(Share::begin_serving)
    }

    /// Whether reading on would take a share of the budget.
    pub fn needs_share(&self) -> bool {
        let end = self.frame_end().ok().flatten().unwrap_or(0);
        // To claim a size costs a client nothing, so it has to send a little first.
        let has_begun = |account: &Arc<Account>| self.buffer.len() >= account.small_request().min(READ_AHEAD);
        self.share.is_none() && self.is_large(end) && self.account.as_ref().is_some_and(has_begun)
    }

    fn is_large(&self, end: usize) -> bool {
        self.account.as_ref().is_some_and(|account| end > account.small_request())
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
        if self.share.is_some() && SIZE_PREFIX + size > BULK_READ_AHEAD {
            // Or the start of the next request would keep all of that memory.
            self.buffer = BytesMut::from(&self.buffer[..]);
        }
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
            let (held, end) = (self.buffer.len(), self.frame_end().ok().flatten().unwrap_or(0));
            let (missing, is_large) = (end.saturating_sub(held), self.is_large(end));
            if is_large {
                self.await_share(end).await;
            }
            stream.tcp.readable().await?;
            let trusted = match (&self.share, is_large) {
                (Some(_), _) => missing,
                (None, true) => 0,
                (None, false) => held.max(TRUSTED_SIZE),
            };
            let may_read_far = !is_large || (self.share.is_some() && end <= BULK_READ_AHEAD);
            let ahead =
                if may_read_far && end >= BULKY_FRAME && missing > 0 { BULK_READ_AHEAD } else { READ_AHEAD };
            let wanted = missing.min(trusted) + ahead;
            if self.buffer.capacity() - held < missing.clamp(1, READ_AHEAD) || held < ahead * 2 {
                self.buffer.reserve(wanted + stream.overshoot());
            }
            match stream.try_read(&mut self.buffer, wanted) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => self.release_if_empty(),
                Err(error) => return Err(error),
                Ok(read) => {
                    self.account.iter().filter(|_| is_large).for_each(|account| account.note_received(read));
                    return Ok(read > 0);
                }
            }
        }
    }

    async fn await_share(&mut self, size: usize) {
        if self.needs_share() {
            self.share = self.account.as_ref().map(|account| account.ask(size));
        }
        if let Some(share) = self.share.as_mut().filter(|share| !share.is_granted()) {
            Box::pin(share.granted()).await;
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
