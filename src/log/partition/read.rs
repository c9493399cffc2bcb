//! Turning an offset into a range of a file.
//!
//! A consumer at the tail is answered from memory. Any other costs about one read of the index and
//! one or two of batch headers, in place when they are in the page cache.

use klamm_protocol::{ErrorCode, Offset};

use super::Log;
use crate::segment::{AbortedTransaction, Extent, FileRange};
use crate::{Error, Result};

/// How many of the latest batches are found without any I/O.
const TAIL_BATCHES: usize = 16;
/// No fetch can ask for more, so counting stops here.
const PLENTY: u64 = i32::MAX as u64;

/// How far a reader may see.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bound {
    LastStable,
    HighWatermark,
    LogEnd,
}

#[derive(Clone, Debug, Default)]
pub struct Fetched {
    /// `None` if there is nothing to send, or the first batch does not fit.
    pub range: Option<FileRange>,
    /// The bytes from the first batch to the bound, whatever the limit. Exact up to 2 GiB.
    pub available: u64,
    /// Below [`Bound::LastStable`], every aborted transaction that reaches into the range, and perhaps a few later ones.
    pub aborted: Vec<AbortedTransaction>,
}

/// Where the latest batches of the active segment begin.
#[derive(Default)]
pub(super) struct Tail {
    offsets: [Offset; TAIL_BATCHES],
    positions: [u32; TAIL_BATCHES],
    pushed: usize,
}

impl Tail {
    pub fn push(&mut self, base_offset: Offset, position: u32) {
        self.offsets[self.pushed % TAIL_BATCHES] = base_offset;
        self.positions[self.pushed % TAIL_BATCHES] = position;
        self.pushed += 1;
    }

    /// The batch that holds `offset`, which must be below the log end.
    fn find(&self, offset: Offset, mut end: u32) -> Option<Extent> {
        for nth in (self.pushed.saturating_sub(TAIL_BATCHES)..self.pushed).rev() {
            let position = self.positions[nth % TAIL_BATCHES];
            if self.offsets[nth % TAIL_BATCHES] <= offset {
                return Some(Extent { position, size: end - position });
            }
            end = position;
        }
        None
    }
}

impl Log {
    pub fn offset_of(&self, bound: Bound) -> Offset {
        match bound {
            Bound::LastStable => self.last_stable_offset(),
            Bound::HighWatermark => self.high_watermark,
            Bound::LogEnd => self.end_offset(),
        }
    }

    /// Up to `max_bytes` of one segment, from the batch that holds `from` or the first one after it.
    /// With `at_least_one`, that batch is returned whatever its size.
    pub async fn read(
        &self,
        from: Offset,
        bound: Bound,
        max_bytes: usize,
        at_least_one: bool,
    ) -> Result<Fetched> {
        self.check_readable()?;
        let (start, end) = (self.start, self.end_offset());
        if from < start || from > end {
            let message = format!("Offset {from} is outside the log, which runs from {start} to {end}.");
            return Err(Error::refused(ErrorCode::OFFSET_OUT_OF_RANGE, message));
        }
        let (hides_aborted, bound) = (bound == Bound::LastStable, self.offset_of(bound));
        if from >= bound {
            return Ok(Fetched::default());
        }
        let Some((index, first)) = self.locate(from).await? else { return Ok(Fetched::default()) };
        let (bound_index, bound_position) = match self.locate(bound).await {
            Ok(Some((index, extent))) => (index, extent.position),
            Ok(None) => (self.segments.len() - 1, self.active().size),
            // What lies before the damage can still be served.
            Err(Error::Damaged { position, .. }) => (self.segment_of(bound), position as u32),
            Err(error) => return Err(error),
        };
        let visible = |nth: usize| if nth == bound_index { bound_position } else { self.segments[nth].size };
        if (index, first.position) >= (bound_index, bound_position) {
            return Ok(Fetched::default());
        }

        let mut available = u64::from(visible(index) - first.position);
        for nth in index + 1..=bound_index {
            if available >= PLENTY {
                break;
            }
            available += u64::from(visible(nth));
        }
        let segment = &self.segments[index];
        let readable = visible(index).min(segment.readable_until(first.position)) - first.position;
        let limit = u32::try_from(max_bytes).unwrap_or(u32::MAX);
        let len = readable.min(limit.max(first.size));
        let range =
            (at_least_one || first.size <= limit).then(|| FileRange::new(&segment.log, first.position, len));
        let mut aborted = Vec::new();
        if hides_aborted && range.is_some() {
            aborted = self.aborted_in_range(segment, from, first.position + len, bound).await;
        }
        Ok(Fetched { range, available, aborted })
    }

    /// The first batch that holds `offset` or a later one, and the index of its segment.
    pub(super) async fn locate(&self, offset: Offset) -> Result<Option<(usize, Extent)>> {
        if offset >= self.end_offset() {
            return Ok(None);
        }
        if let Some(extent) = self.tail.find(offset, self.active().size) {
            return Ok(Some((self.segments.len() - 1, extent)));
        }
        // Boxed, so that a read at the tail does not pay for the size of this future.
        Box::pin(async {
            for index in self.segment_of(offset)..self.segments.len() {
                if let Some(extent) = self.segments[index].find(offset).await? {
                    return Ok(Some((index, extent)));
                }
            }
            Ok(None)
        })
        .await
    }
}
