//! Writes replies: small ones gathered into one call, large runs of records straight from their files.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use klamm_hooks::{buggify, mutant, probe};
use klamm_runtime::{task, time};

use crate::budget::Account;
use crate::service::{FileSource, Reply};
use crate::stream::Stream;

/// Replies are gathered up to this many bytes. Then they are written before another request starts, so a
/// client that does not read stops being served.
const MAX_GATHERED: usize = 64 << 10;
/// Up to this size, copying a file range costs less than the calls and the extra packet of `sendfile`.
const MAX_GATHERED_RANGE: usize = 32 << 10;
/// How much of a file is brought into the page cache at a time.
const FILE_STEP: usize = 4 << 20;
/// How much of a file is in memory at a time, where it has to be encrypted.
const COPY_STEP: usize = 64 << 10;
const COPIED_BETWEEN_YIELDS: usize = 8 * COPY_STEP;

pub(crate) struct Outbox<'a> {
    stream: &'a Stream,
    account: &'a Arc<Account>,
    gathered: Vec<u8>,
    /// What the latest reply takes in memory. If that is much, it is written before another is pushed.
    in_hand: usize,
    /// How long a peer may take no byte before its connection closes.
    patience: Duration,
}

impl<'a> Outbox<'a> {
    pub fn new(stream: &'a Stream, account: &'a Arc<Account>, patience: Duration) -> Self {
        Self { stream, account, gathered: Vec::new(), in_hand: 0, patience }
    }

    /// Queues a reply behind the earlier ones, and writes it at once if it is large or has file ranges.
    pub async fn push<S: FileSource>(&mut self, Reply { frame, sources }: Reply<S>) -> io::Result<()> {
        self.in_hand = frame.bytes.len();
        if frame.splices.is_empty() {
            if self.gathered.is_empty() {
                self.gathered = frame.bytes;
            } else {
                self.gathered.extend(frame.bytes);
            }
            return self.flush_if_full().await;
        }
        let mut taken = 0;
        for splice in frame.splices.iter().filter(|splice| splice.len > 0) {
            self.gathered.extend_from_slice(&frame.bytes[taken..splice.position]);
            taken = splice.position;
            self.push_range(&sources[splice.slot], splice.len).await?;
        }
        self.gathered.extend_from_slice(&frame.bytes[taken..]);
        self.flush().await
    }

    async fn push_range(&mut self, source: &impl FileSource, len: usize) -> io::Result<()> {
        if len <= MAX_GATHERED_RANGE && !buggify!("net.few_records_are_streamed") {
            return match read(source, 0, len).await {
                Ok(records) => {
                    self.gathered.extend_from_slice(&records);
                    self.flush_if_full().await
                }
                // Earlier replies may be among the gathered bytes.
                Err(error) => self.flush().await.and(Err(error)),
            };
        }
        self.write(&self.gathered, true).await?;
        self.gathered.clear();
        if self.stream.is_encrypted() || buggify!("net.records_are_copied") {
            Box::pin(self.copy_file(source, len)).await
        } else {
            self.send_file(source, len).await
        }
    }

    pub fn is_empty(&self) -> bool {
        self.gathered.is_empty()
    }

    async fn flush_if_full(&mut self) -> io::Result<()> {
        if self.gathered.len() < MAX_GATHERED { Ok(()) } else { self.flush().await }
    }

    pub async fn flush(&mut self) -> io::Result<()> {
        let (mut bytes, mut sent) = (std::mem::take(&mut self.gathered), 0);
        while sent < bytes.len() {
            match self.stream.try_write(&bytes[sent..], false) {
                Ok(written) => sent += written,
                Err(error) => bytes = self.wait_for_room_with(error, bytes).await?,
            }
        }
        drop(bytes);
        self.write(&[], false).await
    }

    /// Writes what the socket takes without waiting. The next flush meets any error again.
    pub fn try_flush(&mut self) {
        if !self.gathered.is_empty()
            && let Ok(written) = self.stream.try_write(&self.gathered, false)
        {
            let written = if mutant!("short-write-drops-replies") { self.gathered.len() } else { written };
            self.gathered.drain(..written);
            _ = self.stream.try_finish();
        }
    }

    async fn write(&self, mut bytes: &[u8], file_follows: bool) -> io::Result<()> {
        while !bytes.is_empty() {
            match self.stream.try_write(bytes, file_follows) {
                Ok(written) => bytes = &bytes[written..],
                Err(error) => self.wait_for_room(error).await?,
            }
        }
        while !file_follows && let Err(error) = self.stream.try_finish() {
            self.wait_for_room(error).await?;
        }
        Ok(())
    }

    async fn copy_file(&self, source: &impl FileSource, len: usize) -> io::Result<()> {
        for sent in (0..len).step_by(COPY_STEP) {
            let step = COPY_STEP.min(len - sent);
            self.write(&read(source, sent, step).await?, self.stream.is_encrypted()).await?;
            // Encrypting a large reply takes long, and other connections share this thread.
            if (sent + step).is_multiple_of(COPIED_BETWEEN_YIELDS) {
                task::yield_now().await;
            }
        }
        Ok(())
    }

    async fn send_file(&self, source: &impl FileSource, len: usize) -> io::Result<()> {
        let (mut sent, mut warm) = (0, 0);
        while sent < len {
            let explain = |error| if source.is_intact() { error } else { records_vanished() };
            let (file, position) = (source.open().await.map_err(explain)?, source.position() + sent as u64);
            if sent == warm {
                warm = len.min(sent + FILE_STEP);
                file.warm(position, warm - sent).await?;
            }
            if !source.is_intact() {
                return Err(records_vanished());
            }
            let outcome = self.stream.tcp.try_send_file(&file, position, warm - sent);
            // A reader that stalls must not keep a descriptor from the cache.
            drop(file);
            match outcome {
                Ok(0) => return Err(records_vanished()),
                Ok(count) => sent += count,
                Err(error) => self.wait_for_room(error).await?,
            }
        }
        Ok(())
    }

    async fn wait_for_room(&self, error: io::Error) -> io::Result<()> {
        self.wait_for_room_with(error, Vec::new()).await.map(drop)
    }

    /// The budget has `unsent` meanwhile, if the reply is a large one.
    async fn wait_for_room_with(&self, error: io::Error, mut unsent: Vec<u8>) -> io::Result<Vec<u8>> {
        if error.kind() != io::ErrorKind::WouldBlock {
            return Err(error);
        }
        let room = time::timeout(self.patience, self.stream.tcp.writable());
        let Some(debt) = self.account.owe(self.in_hand, &mut unsent) else {
            return room.await?.map(|()| unsent);
        };
        room.await??;
        match debt.redeem() {
            Some(unsent) => Ok(unsent),
            // Its account is about to close the connection, and to say why.
            None => std::future::pending().await,
        }
    }
}

async fn read(source: &impl FileSource, skipped: usize, len: usize) -> io::Result<Bytes> {
    let position = source.position() + skipped as u64;
    let read = async { source.open().await?.read_exact_at(position, len).await }.await;
    // After the read, so that a truncation during it is noticed.
    if source.is_intact() { read } else { Err(records_vanished()) }
}

fn records_vanished() -> io::Error {
    probe!("net.records_vanished_under_reply");
    io::Error::other("records were removed while their reply was being sent")
}
