//! Writes replies: small ones gathered into one call, records straight from their files.

use std::io::{self, IoSlice};
use std::time::Duration;

use klamm_hooks::{mutant, probe};
use klamm_runtime::net::TcpStream;
use klamm_runtime::time;

use crate::service::{FileSource, Reply};

/// Replies are gathered up to this many bytes. Then they are written before another request starts, so a
/// client that does not read stops being served.
const MAX_GATHERED: usize = 64 << 10;
/// How much of a file is brought into the page cache at a time.
const FILE_STEP: usize = 4 << 20;

pub(crate) struct Outbox<'a> {
    stream: &'a TcpStream,
    gathered: Vec<u8>,
    /// How long a peer may take no byte before its connection closes.
    patience: Duration,
}

impl<'a> Outbox<'a> {
    pub fn new(stream: &'a TcpStream, patience: Duration) -> Self {
        Self { stream, gathered: Vec::new(), patience }
    }

    /// Queues a reply behind the earlier ones, and writes it at once if it is large or has file ranges.
    pub async fn push<S: FileSource>(&mut self, Reply { frame, sources }: Reply<S>) -> io::Result<()> {
        let start = self.gathered.len();
        if start == 0 {
            self.gathered = frame.bytes;
        } else {
            self.gathered.extend_from_slice(&frame.bytes);
        }
        if frame.splices.is_empty() {
            return if self.gathered.len() < MAX_GATHERED { Ok(()) } else { self.flush().await };
        }
        let (bytes, mut written) = (std::mem::take(&mut self.gathered), 0);
        for splice in frame.splices.iter().filter(|splice| splice.len > 0) {
            self.write(&bytes[written..start + splice.position], true).await?;
            written = start + splice.position;
            self.send_file(&sources[splice.slot], splice.len).await?;
        }
        self.write(&bytes[written..], false).await
    }

    pub async fn flush(&mut self) -> io::Result<()> {
        let bytes = std::mem::take(&mut self.gathered);
        self.write(&bytes, false).await
    }

    /// Writes what the socket takes without waiting. The next flush meets any error again.
    pub fn try_flush(&mut self) {
        if !self.gathered.is_empty()
            && let Ok(written) = self.stream.try_write_vectored(&[IoSlice::new(&self.gathered)])
        {
            let written = if mutant!("short-write-drops-replies") { self.gathered.len() } else { written };
            self.gathered.drain(..written);
        }
    }

    async fn write(&self, mut bytes: &[u8], file_follows: bool) -> io::Result<()> {
        while !bytes.is_empty() {
            let slices = [IoSlice::new(bytes)];
            let written = if file_follows {
                self.stream.try_write_before_file(&slices)
            } else {
                self.stream.try_write_vectored(&slices)
            };
            match written {
                Ok(written) => bytes = &bytes[written..],
                Err(error) => self.wait_for_room(error).await?,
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
            let outcome = self.stream.try_send_file(&file, position, warm - sent);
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
        if error.kind() != io::ErrorKind::WouldBlock {
            return Err(error);
        }
        time::timeout(self.patience, self.stream.writable()).await?
    }
}

fn records_vanished() -> io::Error {
    probe!("net.records_vanished_under_reply");
    io::Error::other("records were removed while their reply was being sent")
}
