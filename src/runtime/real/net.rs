//! Non-blocking sockets on the event queue of whichever executor first uses them.

use std::io::{self, IoSlice};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::OnceLock;

use bytes::BufMut;
use rustix::net::{SendAncillaryBuffer, SendFlags, sockopt};
use tokio::io::Interest;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::coop::consume_budget;

use super::fs::File;
use crate::net::SocketOptions;
use crate::sync::Mutex;

/// The kernel lowers this to its own limit.
const LARGEST_BACKLOG: u32 = 65_535;
/// The most slices that one system call takes.
const MAX_SLICES: usize = 1024;

pub(crate) struct Listener {
    socket: TcpListener,
    local: SocketAddr,
}

impl Listener {
    pub(crate) async fn bind(host: &str, port: u16, options: SocketOptions) -> io::Result<Self> {
        if host.is_empty() || host == "0.0.0.0" {
            return match Self::listen((Ipv6Addr::UNSPECIFIED, port).into(), options) {
                // The machine may have no IPv6.
                Err(error) if error.kind() != io::ErrorKind::AddrInUse => {
                    Self::listen((Ipv4Addr::UNSPECIFIED, port).into(), options)
                }
                outcome => outcome,
            };
        }
        Self::listen(resolve(host, port).await?[0], options)
    }

    fn listen(address: SocketAddr, options: SocketOptions) -> io::Result<Self> {
        let socket = new_socket(address, options)?;
        socket.set_reuseaddr(true)?;
        if address.is_ipv6() {
            sockopt::set_ipv6_v6only(&socket, false)?;
        }
        socket.bind(address)?;
        let socket = socket.listen(options.backlog.unwrap_or(LARGEST_BACKLOG).min(LARGEST_BACKLOG))?;
        Ok(Self { local: socket.local_addr()?, socket })
    }

    pub(crate) async fn accept(&self) -> io::Result<Stream> {
        loop {
            match self.socket.accept().await {
                Ok((socket, peer)) => {
                    // This fails only for a connection that is dead already.
                    if let Ok(stream) = Stream::new(socket, peer) {
                        return Ok(stream);
                    }
                }
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                Err(error) => return Err(error),
            }
        }
    }

    pub(crate) fn local_addr(&self) -> SocketAddr {
        self.local
    }
}

pub(crate) struct Stream {
    unregistered: Mutex<Option<std::net::TcpStream>>,
    registered: OnceLock<io::Result<TcpStream>>,
    local: SocketAddr,
    peer: SocketAddr,
}

impl Stream {
    pub(crate) async fn connect(host: &str, port: u16, options: SocketOptions) -> io::Result<Self> {
        let mut errors = Vec::new();
        for address in resolve(host, port).await? {
            match async { new_socket(address, options)?.connect(address).await }.await {
                // With nobody listening, a local port can be chosen as its own peer's.
                Ok(socket) if socket.local_addr()? == address => {
                    errors.push(io::ErrorKind::ConnectionRefused.into());
                }
                Ok(socket) => return Self::new(socket, address),
                Err(error) => errors.push(error),
            }
        }
        // The first address is the one that a listener on this name binds.
        Err(errors.swap_remove(0))
    }

    fn new(socket: TcpStream, peer: SocketAddr) -> io::Result<Self> {
        socket.set_nodelay(true)?;
        sockopt::set_socket_keepalive(&socket, true)?;
        Ok(Self {
            local: canonical(socket.local_addr()?),
            peer: canonical(peer),
            unregistered: Mutex::new(Some(socket.into_std()?)),
            registered: OnceLock::new(),
        })
    }

    fn socket(&self) -> io::Result<&TcpStream> {
        let registered = self.registered.get_or_init(|| {
            TcpStream::from_std(self.unregistered.lock().take().expect("a socket is registered once"))
        });
        registered.as_ref().map_err(|error| io::Error::new(error.kind(), error.to_string()))
    }

    pub(crate) fn release(&mut self) {
        match self.registered.take().map(|registered| registered?.into_std()) {
            Some(Ok(socket)) => *self.unregistered.lock() = Some(socket),
            Some(Err(error)) => self.registered = OnceLock::from(Err(error)),
            None => {}
        }
    }

    pub(crate) fn peer_addr(&self) -> SocketAddr {
        self.peer
    }

    pub(crate) fn local_addr(&self) -> SocketAddr {
        self.local
    }

    pub(crate) async fn readable(&self) -> io::Result<()> {
        // A socket that is always ready must not starve the thread's other connections.
        consume_budget().await;
        self.socket()?.readable().await
    }

    pub(crate) async fn writable(&self) -> io::Result<()> {
        consume_budget().await;
        self.socket()?.writable().await
    }

    pub(crate) fn try_read_buf(&self, buffer: &mut impl BufMut) -> io::Result<usize> {
        let socket = self.socket()?;
        let room = buffer.chunk_mut().len();
        let mut drained = None;
        let outcome = socket.try_io(Interest::READABLE, || match socket.try_read_buf(buffer)? {
            // A short read has emptied the socket. Saying so saves the call that would find out.
            read if 0 < read && read < room => {
                drained = Some(read);
                Err(io::ErrorKind::WouldBlock.into())
            }
            read => Ok(read),
        });
        drained.map_or(outcome, Ok)
    }

    pub(crate) fn try_write_vectored(&self, slices: &[IoSlice<'_>], more: bool) -> io::Result<usize> {
        let socket = self.socket()?;
        let slices = &slices[..slices.len().min(MAX_SLICES)];
        socket.try_io(Interest::WRITABLE, || {
            Ok(rustix::net::sendmsg(socket, slices, &mut SendAncillaryBuffer::default(), send_flags(more))?)
        })
    }

    #[cfg(target_os = "linux")]
    pub(crate) fn try_send_file(&self, file: &File, mut position: u64, len: usize) -> io::Result<usize> {
        let socket = self.socket()?;
        socket
            .try_io(Interest::WRITABLE, || Ok(rustix::fs::sendfile(socket, file, Some(&mut position), len)?))
    }

    #[cfg(not(target_os = "linux"))]
    pub(crate) fn try_send_file(&self, file: &File, position: u64, len: usize) -> io::Result<usize> {
        let bytes = file.read_at(position, len.min(64 << 10))?;
        if bytes.is_empty() { Ok(0) } else { self.socket()?.try_write(&bytes) }
    }
}

#[cfg(target_os = "linux")]
fn send_flags(more: bool) -> SendFlags {
    if more { SendFlags::NOSIGNAL | SendFlags::MORE } else { SendFlags::NOSIGNAL }
}

#[cfg(not(target_os = "linux"))]
fn send_flags(_more: bool) -> SendFlags {
    SendFlags::empty()
}

/// Buffers are sized before the handshake, which is when the window's scale is agreed.
fn new_socket(address: SocketAddr, options: SocketOptions) -> io::Result<TcpSocket> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4()? } else { TcpSocket::new_v6()? };
    if let Some(size) = options.send_buffer {
        sockopt::set_socket_send_buffer_size(&socket, size)?;
    }
    if let Some(size) = options.receive_buffer {
        sockopt::set_socket_recv_buffer_size(&socket, size)?;
    }
    Ok(socket)
}

pub(crate) async fn addresses(host: &str) -> io::Result<Vec<IpAddr>> {
    Ok(resolve(host, 0).await?.iter().map(SocketAddr::ip).collect())
}

/// At least one address, with IPv4 first as in Java.
async fn resolve(host: &str, port: u16) -> io::Result<Vec<SocketAddr>> {
    let mut addresses: Vec<_> = tokio::net::lookup_host((host, port)).await?.collect();
    if addresses.is_empty() {
        return Err(io::Error::new(io::ErrorKind::NotFound, format!("{host:?} has no address")));
    }
    addresses.sort_by_key(SocketAddr::is_ipv6);
    Ok(addresses)
}

/// An IPv4 peer of a dual-stack listener is shown as IPv4.
fn canonical(address: SocketAddr) -> SocketAddr {
    SocketAddr::new(address.ip().to_canonical(), address.port())
}
