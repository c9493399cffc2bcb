//! A connection's bytes, in clear or under TLS.
//!
//! TLS never holds on to plaintext that it has received: a read hands over all of it. So a socket that is not readable
//! means that there is nothing to read.

use std::io::{self, BufRead, IoSlice, Read, Write};
use std::sync::Arc;

use bytes::{BufMut, BytesMut};
use klamm_runtime::net::TcpStream;
use klamm_runtime::sync::Mutex;
use klamm_runtime::task::Pool;
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, ClientConnection, Connection, ServerConfig, ServerConnection};

/// How much is taken from the socket at a time, to be decrypted.
const SEALED_READ: usize = 64 << 10;
/// A record that an earlier read has begun can end in this one.
const LARGEST_RECORD: usize = 16 << 10;

pub(crate) struct Stream {
    pub tcp: TcpStream,
    tls: Option<Box<Mutex<Connection>>>,
}

impl Stream {
    pub fn new(tcp: TcpStream) -> Self {
        Self { tcp, tls: None }
    }

    /// Gives the client's certificate, if it has one. The signatures are made on `pool`, and hold up nobody else.
    pub async fn accept_tls(
        &mut self,
        config: Arc<ServerConfig>,
        pool: &Pool,
        received: &mut BytesMut,
    ) -> io::Result<Option<Vec<u8>>> {
        let tls =
            self.shake(ServerConnection::new(config).map_err(failure)?.into(), Some(pool), received).await?;
        let certificate = tls.peer_certificates().and_then(<[_]>::first).map(|leaf| leaf.to_vec());
        self.tls = Some(Box::new(Mutex::new(tls)));
        Ok(certificate)
    }

    /// `host` is what the server's certificate has to name.
    pub async fn start_tls(
        &mut self,
        config: Arc<ClientConfig>,
        host: &str,
        received: &mut BytesMut,
    ) -> io::Result<()> {
        let name =
            ServerName::try_from(host.trim_matches(['[', ']']).to_owned()).map_err(io::Error::other)?;
        let tls =
            self.shake(ClientConnection::new(config, name).map_err(failure)?.into(), None, received).await?;
        self.tls = Some(Box::new(Mutex::new(tls)));
        Ok(())
    }

    async fn shake(
        &self,
        mut tls: Connection,
        pool: Option<&Pool>,
        received: &mut BytesMut,
    ) -> io::Result<Connection> {
        loop {
            while would_block(send(&mut tls, &self.tcp))? {
                self.tcp.writable().await?;
            }
            if !tls.is_handshaking() {
                take_plaintext(&mut tls, received);
                return Ok(tls);
            }
            self.tcp.readable().await?;
            match tls.read_tls(&mut Socket(&self.tcp)) {
                Ok(0) => {
                    return Err(io::Error::new(
                        io::ErrorKind::UnexpectedEof,
                        "the peer hung up in the TLS handshake",
                    ));
                }
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => continue,
                outcome => drop(outcome?),
            }
            let (mut boxed, outcome);
            boxed = Box::new(tls);
            let process = move || (boxed.process_new_packets().map(drop), boxed);
            (outcome, boxed) = if let Some(pool) = pool { pool.run(process).await } else { process() };
            tls = *boxed;
            if let Err(error) = outcome {
                // The alert, if the socket takes it.
                _ = send(&mut tls, &self.tcp);
                return Err(failure(error));
            }
        }
    }

    pub fn is_encrypted(&self) -> bool {
        self.tls.is_some()
    }

    /// How much more than it was asked for a read can give.
    pub fn overshoot(&self) -> usize {
        if self.is_encrypted() { LARGEST_RECORD } else { 0 }
    }

    /// Appends up to about `wanted` bytes. 0 means that the peer has closed.
    pub fn try_read(&self, buffer: &mut BytesMut, wanted: usize) -> io::Result<usize> {
        let Some(tls) = &self.tls else { return self.tcp.try_read_buf(&mut buffer.limit(wanted)) };
        let (mut sealed, held) = (Vec::with_capacity(wanted.min(SEALED_READ)), buffer.len());
        let mut is_closed = self.tcp.try_read_buf(&mut sealed)? == 0;
        let (mut tls, mut rest) = (tls.lock(), &sealed[..]);
        while !rest.is_empty() && !is_closed {
            tls.read_tls(&mut rest)?;
            is_closed = tls.process_new_packets().map_err(failure)?.peer_has_closed();
            take_plaintext(&mut tls, buffer);
        }
        match buffer.len() - held {
            0 if !is_closed => Err(io::ErrorKind::WouldBlock.into()),
            count => Ok(count),
        }
    }

    /// Takes a prefix of `bytes`, which is not empty. Under TLS some of it may wait for [`Self::try_finish`].
    pub fn try_write(&self, bytes: &[u8], file_follows: bool) -> io::Result<usize> {
        match &self.tls {
            None if file_follows => self.tcp.try_write_before_file(&[IoSlice::new(bytes)]),
            None => self.tcp.try_write_vectored(&[IoSlice::new(bytes)]),
            Some(tls) => {
                let mut tls = tls.lock();
                match tls.writer().write(bytes)? {
                    0 => send(&mut tls, &self.tcp).and_then(|()| tls.writer().write(bytes)),
                    taken => Ok(taken),
                }
            }
        }
    }

    /// Succeeds once all that was taken is in the socket.
    pub fn try_finish(&self) -> io::Result<()> {
        self.tls.as_ref().map_or(Ok(()), |tls| send(&mut tls.lock(), &self.tcp))
    }

    /// If it is cancelled, an unknown part of `bytes` has been written.
    pub async fn write_all(&self, mut bytes: &[u8]) -> io::Result<()> {
        if !self.is_encrypted() {
            return self.tcp.write_all(bytes).await;
        }
        while !bytes.is_empty() {
            if would_block(self.try_write(bytes, false).map(|taken| bytes = &bytes[taken..]))? {
                self.tcp.writable().await?;
            }
        }
        while would_block(self.try_finish())? {
            self.tcp.writable().await?;
        }
        Ok(())
    }

    /// Tells the peer that the end is meant, if the socket takes that at once.
    pub fn say_goodbye(&self) {
        if let Some(tls) = &self.tls {
            tls.lock().send_close_notify();
            _ = self.try_finish();
        }
    }
}

fn send(tls: &mut Connection, tcp: &TcpStream) -> io::Result<()> {
    while tls.wants_write() {
        tls.write_tls(&mut Socket(tcp))?;
    }
    Ok(())
}

fn take_plaintext(tls: &mut Connection, buffer: &mut BytesMut) {
    let mut reader = tls.reader();
    while let Ok(chunk @ [_, ..]) = reader.fill_buf() {
        let length = chunk.len();
        buffer.extend_from_slice(chunk);
        reader.consume(length);
    }
}

fn would_block(outcome: io::Result<()>) -> io::Result<bool> {
    match outcome {
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(true),
        outcome => outcome.map(|()| false),
    }
}

/// Of the kind `InvalidData`, which sets it apart from a failure of the network.
fn failure(error: rustls::Error) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("TLS failed: {}", klamm_tls::explain(&error)))
}

/// The socket as rustls reads and writes it. It never blocks.
struct Socket<'a>(&'a TcpStream);

impl Read for Socket<'_> {
    fn read(&mut self, mut buffer: &mut [u8]) -> io::Result<usize> {
        self.0.try_read_buf(&mut buffer)
    }
}

impl Write for Socket<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_vectored(&[IoSlice::new(bytes)])
    }

    fn write_vectored(&mut self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        self.0.try_write_vectored(slices)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
