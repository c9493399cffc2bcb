//! Appending as a follower: the leader's batches, byte for byte.
//!
//! The batches of a reply that go into one segment take one write, straight from the reply's buffer.

use bytes::Bytes;
use klamm_clock::Now;
use klamm_hooks::{mutant, probe};
use klamm_protocol::batch::{BatchError, BatchHeader, EndMarker};
use klamm_protocol::{ErrorCode, LeaderEpoch, Offset};

use super::{Log, Tail};
use crate::segment::MAX_SPAN;
use crate::{Error, Result};

impl Log {
    /// Stores the leading batches of a fetch reply, and returns their size. It stops before a batch
    /// that is partial or unsound, or whose epoch is above `max_epoch` (KAFKA-18723). An unsound batch
    /// is an error only if it comes first. After an error, some of the batches may have been stored.
    pub async fn append_replicated(
        &mut self,
        records: Bytes,
        max_epoch: LeaderEpoch,
        now: Now,
    ) -> Result<usize> {
        self.check_writable()?;
        let (start, end) = (self.start, self.end_offset());
        // A log start may lie inside a batch, and the leader sends that batch whole.
        let from = if start == end { self.straddling_base(&records).unwrap_or(end) } else { end };
        let headers = sound_prefix(&records, from, max_epoch)?;
        if headers.is_empty() {
            return Ok(0);
        }
        self.check_room(false)?;
        if from < end {
            probe!("log.start_straddled");
            Box::pin(self.restart_at(from)).await?;
        }

        self.begin_writing()?;
        let outcome = self.copy(&headers, &records, now).await;
        self.end_writing();
        if self.start < start && start <= self.end_offset() {
            self.set_high_watermark(start);
            self.follow_start(start);
        }
        outcome
    }

    /// Where the first batch of a fetch reply begins, if the log's end lies inside it.
    pub fn straddling_base(&self, records: &[u8]) -> Option<Offset> {
        let (first, end) = (BatchHeader::parse(records).ok()?, self.end_offset());
        (first.base_offset < end && first.last_offset() >= end).then(|| first.base_offset.max(Offset(0)))
    }

    async fn copy(&mut self, mut headers: &[BatchHeader], records: &[u8], now: Now) -> Result<usize> {
        let mut stored = 0;
        while let [first, ..] = headers {
            if first.base_offset > self.end_offset() {
                Box::pin(self.allow_gap(first, now)).await?;
            }
            self.make_room(first, now).await?;
            let (run, rest) = headers.split_at(self.count_fitting(headers));
            let size: usize = run.iter().map(BatchHeader::size).sum();
            self.write_batches(&[&records[stored..stored + size]]).await?;
            // An epoch that this replica led without a write is no part of the leader's history.
            self.epochs.truncate(self.end_offset());
            for header in run {
                let body = &records[stored + BatchHeader::SIZE..stored + header.size()];
                self.note_batch(header, EndMarker::in_batch(header, body));
                stored += header.size();
            }
            headers = rest;
        }
        Ok(stored)
    }

    /// How many batches follow each other without a gap and fit the active segment. The first always does.
    fn count_fitting(&self, headers: &[BatchHeader]) -> usize {
        let active = self.active();
        let mut size = u64::from(active.size) + headers[0].size() as u64;
        let fits = |[previous, header]: &&[BatchHeader; 2]| {
            size += header.size() as u64;
            header.base_offset == previous.next_offset()
                && size <= self.segment_bytes()
                && active.relative(header.last_offset()).is_some()
        };
        1 + headers.windows(2).filter_map(|pair| pair.first_chunk()).take_while(fits).count()
    }

    /// Prepares for a batch that comes after offsets that the leader's cleaner has removed.
    async fn allow_gap(&mut self, next: &BatchHeader, now: Now) -> Result<()> {
        let home = self.home.clone();
        // Recovery takes a gap for a lost write, unless it knows of a cleaner.
        home.marks.allow_gaps();
        if home.marks.owes_checkpoint() {
            self.home.folder.disk().drive(async move { home.settle_checkpoint().await }).await?;
        }
        if next.last_offset() - self.end_offset() > MAX_SPAN.into() {
            // Recovery cannot tell from the next segment's name where this one should end.
            self.home.folder.sync_file(&self.active().log.open().await?).await?;
            self.roll_at(next.base_offset, now).await?;
        }
        self.tail = Tail::default();
        Ok(())
    }
}

/// The headers of the leading batches that may be stored in a log that ends at `end`.
fn sound_prefix(mut records: &[u8], mut end: Offset, max_epoch: LeaderEpoch) -> Result<Vec<BatchHeader>> {
    let mut headers = Vec::new();
    loop {
        match inspect(records, end, max_epoch) {
            Ok(Some(header)) => {
                (records, end) = (&records[header.size()..], header.next_offset());
                headers.push(header);
            }
            Err(error) if headers.is_empty() => return Err(error),
            Ok(None) | Err(_) => return Ok(headers),
        }
    }
}

fn inspect(records: &[u8], end: Offset, max_epoch: LeaderEpoch) -> Result<Option<BatchHeader>> {
    let corrupt = |flaw: &dyn std::fmt::Display| {
        Error::refused(ErrorCode::CORRUPT_MESSAGE, format!("The leader's batch for offset {end} {flaw}."))
    };
    let header = match BatchHeader::parse(records) {
        Ok(header) if header.size() <= records.len() => header,
        Ok(_) | Err(BatchError::Truncated { .. }) => return Ok(None),
        Err(error) => return Err(corrupt(&format_args!("cannot be read: {error}"))),
    };
    if header.leader_epoch > max_epoch && !mutant!("newer-epoch-copied") {
        probe!("log.newer_epoch_refused");
        return Ok(None);
    }
    if header.checksum(&records[BatchHeader::SIZE..header.size()]) != header.crc
        && !mutant!("copied-without-checksum")
    {
        return Err(corrupt(&"does not match its checksum"));
    }
    if header.base_offset < end || header.last_offset_delta < 0 || header.next_offset() == Offset(i64::MAX) {
        let (first, last) = (header.base_offset, header.last_offset());
        return Err(corrupt(&format_args!("has the offsets {first} to {last}")));
    }
    Ok(Some(header))
}
