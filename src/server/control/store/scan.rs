//! Reading a file of batches from front to back, a bounded piece at a time.

use std::io;
use std::path::Path;

use bytes::{Buf, Bytes};
use klamm_protocol::Offset;
use klamm_protocol::batch::{BatchError, BatchHeader, RecordBatch};
use klamm_runtime::fs::{Disk, File};

const CHUNK_BYTES: usize = 1 << 20;
/// KRaft writes no batch above 8 MiB. A length of twice that is damage, and is not read.
const MAX_BATCH_BYTES: usize = 16 << 20;

pub(super) enum Scanned {
    Batch(RecordBatch),
    /// What lies at [`Scan::position`] is not a whole batch with a true checksum.
    Bad(BatchError),
    End,
}

pub(super) struct Scan {
    file: File,
    len: u64,
    /// Where `buffered` starts in the file.
    position: u64,
    buffered: Bytes,
}

impl Scan {
    pub(super) async fn open(disk: &Disk, path: &Path) -> io::Result<Self> {
        let file = disk.open_read(path).await?;
        Ok(Self { len: file.len().await?, file, position: 0, buffered: Bytes::new() })
    }

    /// Where the next batch starts.
    pub(super) fn position(&self) -> u64 {
        self.position
    }

    pub(super) async fn next(&mut self) -> io::Result<Scanned> {
        if self.position == self.len {
            return Ok(Scanned::End);
        }
        loop {
            match RecordBatch::parse(self.buffered.clone()).and_then(verified) {
                Ok(batch) => {
                    self.buffered.advance(batch.size());
                    self.position += batch.size() as u64;
                    return Ok(Scanned::Batch(batch));
                }
                Err(BatchError::Truncated { needed, .. }) if needed <= self.readable(self.position) => {
                    let len = needed.max(CHUNK_BYTES).min(self.readable(self.position));
                    self.buffered = self.file.read_exact_at(self.position, len).await?;
                }
                Err(error) => return Ok(Scanned::Bad(error)),
            }
        }
    }

    /// Whether more was written after the batch at `position`, which should have started at `offset`.
    pub(super) async fn continues_after(&self, position: u64, offset: Offset) -> io::Result<bool> {
        if self.len - position > MAX_BATCH_BYTES as u64 {
            return Ok(true);
        }
        // The bad batch's length cannot be trusted, so every byte may be the start of the next.
        let rest = self.file.read_exact_at(position, self.readable(position)).await?;
        let plausible = offset + 1..offset + rest.len() as i64;
        Ok((BatchHeader::SIZE..rest.len()).any(|at| {
            rest[at..]
                .first_chunk()
                .is_some_and(|&base| plausible.contains(&Offset(i64::from_be_bytes(base))))
                && RecordBatch::parse(rest.slice(at..)).and_then(verified).is_ok()
        }))
    }

    fn readable(&self, position: u64) -> usize {
        (self.len - position).min(MAX_BATCH_BYTES as u64) as usize
    }
}

fn verified(batch: RecordBatch) -> Result<RecordBatch, BatchError> {
    batch.verify_crc().map(|()| batch)
}
