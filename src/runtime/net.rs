//! TCP by readiness: wait until a stream is ready, then try, and wait again on `WouldBlock`.
//!
//! Every method takes `&self`, so one task can read and write a stream at the same time. Nagle's
//! algorithm is off and keep-alive is on. Names are resolved away from the calling thread.

use std::io::{self, IoSlice};
use std::net::{IpAddr, SocketAddr};

use bytes::BufMut;

use crate::fs::File;
use crate::host;

/// What the kernel is asked for. `None` leaves a buffer's size to its own tuning.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SocketOptions {
    pub send_buffer: Option<usize>,
    pub receive_buffer: Option<usize>,
    /// For a listener, how many connections may wait to be accepted. `None` asks for the most.
    pub backlog: Option<u32>,
}

pub struct TcpListener(host::net::Listener);

impl TcpListener {
    /// Listens on `host`, where `""` and `0.0.0.0` mean every interface, IPv4 and IPv6, as in Java.
    /// Port 0 picks a free port.
    pub async fn bind(host: &str, port: u16) -> io::Result<Self> {
        Self::bind_with(host, port, SocketOptions::default()).await
    }

    /// As [`TcpListener::bind`]. Accepted streams inherit the buffer sizes.
    pub async fn bind_with(host: &str, port: u16, options: SocketOptions) -> io::Result<Self> {
        host::net::Listener::bind(without_brackets(host), port, options).await.map(Self)
    }

    /// The next connection. It belongs to no executor until it is first read, written or waited on.
    pub async fn accept(&self) -> io::Result<TcpStream> {
        self.0.accept().await.map(TcpStream)
    }

    pub fn local_addr(&self) -> SocketAddr {
        self.0.local_addr()
    }
}

pub struct TcpStream(host::net::Stream);

impl TcpStream {
    /// Tries each address of `host` in turn. It has no timeout of its own.
    pub async fn connect(host: &str, port: u16) -> io::Result<Self> {
        Self::connect_with(host, port, SocketOptions::default()).await
    }

    pub async fn connect_with(host: &str, port: u16, options: SocketOptions) -> io::Result<Self> {
        host::net::Stream::connect(without_brackets(host), port, options).await.map(Self)
    }

    /// Takes it off its executor, so that it belongs to the next one that uses it. No byte is lost.
    pub fn release(&mut self) {
        self.0.release();
    }

    pub fn peer_addr(&self) -> SocketAddr {
        self.0.peer_addr()
    }

    pub fn local_addr(&self) -> SocketAddr {
        self.0.local_addr()
    }

    /// Waits until a read is worth trying. Cancelling loses nothing.
    pub async fn readable(&self) -> io::Result<()> {
        self.0.readable().await
    }

    /// Waits until a write is worth trying. Cancelling loses nothing.
    pub async fn writable(&self) -> io::Result<()> {
        self.0.writable().await
    }

    /// Reads into the spare room of `buffer`, which must have some. 0 means the peer has closed.
    pub fn try_read_buf(&self, buffer: &mut impl BufMut) -> io::Result<usize> {
        self.0.try_read_buf(buffer)
    }

    /// Writes a prefix of `slices`, and says how long it was.
    pub fn try_write_vectored(&self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        self.0.try_write_vectored(slices, false)
    }

    /// As [`TcpStream::try_write_vectored`], for bytes that a file range follows at once. The
    /// kernel holds them back, so that both share a packet and the peer wakes once.
    pub fn try_write_before_file(&self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        self.0.try_write_vectored(slices, true)
    }

    /// Sends up to `len` bytes of `file` without copying them. 0 means the file ends at `position`.
    ///
    /// Call [`File::warm`] first, or cold data blocks the thread. The kernel reads the pages as
    /// late as it likes, so the peer may see what is written over them after this returns.
    pub fn try_send_file(&self, file: &File, position: u64, len: usize) -> io::Result<usize> {
        self.0.try_send_file(file.raw(), position, len)
    }

    /// Waits for some bytes and reads them. Cancelling loses nothing.
    pub async fn read_buf(&self, buffer: &mut impl BufMut) -> io::Result<usize> {
        loop {
            self.readable().await?;
            match self.try_read_buf(buffer) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                outcome => return outcome,
            }
        }
    }

    /// Writes all of `bytes`. If it is cancelled, an unknown part of them has been written.
    pub async fn write_all(&self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            self.writable().await?;
            match self.try_write_vectored(&[IoSlice::new(bytes)]) {
                Ok(written) => bytes = &bytes[written..],
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

/// The addresses of a host name, or the address itself.
pub async fn resolve(host: &str) -> io::Result<Vec<IpAddr>> {
    host::net::addresses(without_brackets(host)).await
}

fn without_brackets(host: &str) -> &str {
    host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(host)
}
