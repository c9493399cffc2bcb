//! The calls behind `net`, on the simulated network.

use std::io::{self, ErrorKind, IoSlice};
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use bytes::BufMut;

use super::fs::File;
use super::tcp::{Bell, Delivery, Ending, Port, SocketId, Source};
use super::time::pause;
use super::world::{ProcessId, World};
use super::{Host, elapsed};
use crate::net::SocketOptions;
use crate::sync::Notify;

/// The seconds that Linux waits after each unanswered SYN, before it gives up.
const SYN_BACKOFF: [u64; 7] = [1, 2, 4, 8, 16, 32, 64];
const LOOPBACK_NAMES: [&str; 3] = ["localhost", "127.0.0.1", "::1"];

fn address(host: Host, port: u16) -> SocketAddr {
    (Ipv4Addr::from_bits(Ipv4Addr::new(10, 0, 0, 1).to_bits() + host.0 as u32), port).into()
}

fn resolve(world: &World, name: &str) -> io::Result<Host> {
    if name.is_empty() || name == "0.0.0.0" || LOOPBACK_NAMES.contains(&name) {
        return Ok(world.caller().1);
    }
    (0..world.machines.len())
        .map(Host)
        .find(|&host| world.machines[host.0].name == name || address(host, 0).ip().to_string() == name)
        .ok_or_else(|| io::Error::new(ErrorKind::NotFound, format!("{name:?} has no address")))
}

pub(crate) async fn addresses(name: &str) -> io::Result<Vec<std::net::IpAddr>> {
    Ok(vec![address(World::with(|world| resolve(world, name))?, 0).ip()])
}

fn network_delay() -> Duration {
    World::with(|world| world.conditions.network.draw(&mut world.chance))
}

pub(crate) struct Listener {
    owner: ProcessId,
    key: (Host, u16),
    changed: Arc<Notify>,
}

impl Listener {
    pub(crate) async fn bind(name: &str, port: u16, _options: SocketOptions) -> io::Result<Self> {
        pause(Duration::ZERO).await;
        World::with(|world| {
            let (owner, host) = world.caller();
            if resolve(world, name)? != host {
                return Err(ErrorKind::AddrNotAvailable.into());
            }
            let ports = &mut world.network.ports;
            let candidates = if port == 0 { 20_000..=30_000 } else { port..=port };
            let mut keys = candidates.map(|port| (host, port));
            let key = keys.find(|key| !ports.contains_key(key)).ok_or(ErrorKind::AddrInUse)?;
            let (changed, loopback_only) = (Arc::<Notify>::default(), LOOPBACK_NAMES.contains(&name));
            ports.insert(
                key,
                Port { owner, loopback_only, backlog: [].into(), changed: Arc::clone(&changed) },
            );
            Ok(Self { owner, key, changed })
        })
    }

    pub(crate) async fn accept(&self) -> io::Result<Stream> {
        loop {
            let accepted = World::with(|world| {
                let port = world.network.ports.get_mut(&self.key).filter(|port| port.owner == self.owner)?;
                let id = port.backlog.pop_front()?;
                let peer = address(world.network.socket(id.peer()).host, id.ephemeral_port());
                let bell = Arc::clone(&world.network.socket(id).bell);
                Some(Stream { id, local: self.local_addr(), peer, bell })
            });
            match accepted {
                Some(stream) => return Ok(stream),
                None => self.changed.notified().await,
            }
        }
    }

    pub(crate) fn local_addr(&self) -> SocketAddr {
        address(self.key.0, self.key.1)
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        World::if_running(|world| {
            if world.is_alive(self.owner) {
                for id in world.network.ports.remove(&self.key).into_iter().flat_map(|port| port.backlog) {
                    world.network.close(id, world.conditions.network, &mut world.chance);
                }
            }
        });
    }
}

pub(crate) struct Stream {
    id: SocketId,
    local: SocketAddr,
    peer: SocketAddr,
    bell: Arc<Bell>,
}

impl Stream {
    pub(crate) async fn connect(name: &str, port: u16, _options: SocketOptions) -> io::Result<Self> {
        let to = World::with(|world| resolve(world, name))?;
        for backoff in SYN_BACKOFF {
            pause(network_delay()).await;
            let is_heard = |world: &mut World| {
                world.machine(to).powered && world.network.is_clear(world.caller().1, to, port)
            };
            if World::with(is_heard) {
                let answer = World::with(|world| {
                    let caller = world.caller();
                    let id = world.network.connect(caller, to, port)?;
                    let bell = Arc::clone(&world.network.socket(id).bell);
                    let local = address(caller.1, id.ephemeral_port());
                    Some(Self { id, local, peer: address(to, port), bell })
                });
                pause(network_delay()).await;
                return answer.ok_or_else(|| ErrorKind::ConnectionRefused.into());
            }
            pause(Duration::from_secs(backoff)).await;
        }
        Err(ErrorKind::TimedOut.into())
    }

    /// A simulated socket belongs to no executor.
    pub(crate) fn release(&mut self) {}

    pub(crate) fn peer_addr(&self) -> SocketAddr {
        self.peer
    }

    pub(crate) fn local_addr(&self) -> SocketAddr {
        self.local
    }

    pub(crate) async fn readable(&self) -> io::Result<()> {
        self.wait(|world| world.network.open_socket(self.id)?.inbound.next_arrival()).await
    }

    pub(crate) async fn writable(&self) -> io::Result<()> {
        self.wait(|world| {
            let reset = world.network.open_socket(self.id)?.inbound.reset_arrival();
            if self.room(world) > 0 { Some(Duration::ZERO) } else { reset }
        })
        .await
    }

    /// `ready_at` says from when the stream will be ready, if that is known yet.
    async fn wait(&self, ready_at: impl Fn(&mut World) -> Option<Duration>) -> io::Result<()> {
        super::task::maybe_preempt().await;
        loop {
            match World::with(&ready_at).map(|time| time.saturating_sub(elapsed())) {
                Some(Duration::ZERO) => return Ok(()),
                Some(span) => crate::select! {
                    () = self.bell.heard() => {}
                    () = pause(span) => {}
                },
                None => self.bell.heard().await,
            }
        }
    }

    fn room(&self, world: &mut World) -> usize {
        world.conditions.socket_buffer.saturating_sub(world.network.socket(self.id.peer()).inbound.unread())
    }

    pub(crate) fn try_read_buf(&self, buffer: &mut impl BufMut) -> io::Result<usize> {
        World::with(|world| {
            let wanted = shorten(world, buffer.chunk_mut().len());
            let mut read = 0;
            while read < wanted {
                let socket = world.network.open_socket(self.id).ok_or(ErrorKind::WouldBlock)?;
                match socket.inbound.receive(wanted - read) {
                    Some(Delivery::Bytes(bytes, source)) => {
                        let current = source.map_or(&[][..], |Source { host, inode, position }| {
                            world.machine(host).volume.contents(inode).read(position, bytes.len())
                        });
                        buffer.put_slice(current);
                        buffer.put_slice(&bytes[current.len()..]);
                        read += bytes.len();
                    }
                    _ if read > 0 => break,
                    Some(Delivery::End(Ending::Closed)) => break,
                    Some(Delivery::End(Ending::Reset)) => return Err(ErrorKind::ConnectionReset.into()),
                    None => return Err(ErrorKind::WouldBlock.into()),
                }
            }
            let (limit, socket) = (world.conditions.socket_buffer, world.network.socket(self.id));
            if socket.inbound.unread() + read >= limit {
                socket.ring_both_ends();
            }
            Ok(read)
        })
    }

    pub(crate) fn try_write_vectored(&self, slices: &[IoSlice<'_>], _more: bool) -> io::Result<usize> {
        self.send(None, slices.iter().map(|slice| slice.len()).sum(), |_, len| {
            let mut bytes = Vec::with_capacity(len);
            for slice in slices {
                bytes.extend_from_slice(&slice[..slice.len().min(len - bytes.len())]);
            }
            bytes
        })
    }

    pub(crate) fn try_send_file(&self, file: &File, position: u64, len: usize) -> io::Result<usize> {
        let File { host, inode, .. } = *file;
        self.send(Some(Source { host, inode, position }), len, |world, len| {
            world.machine(host).volume.contents(inode).read(position, len).to_vec()
        })
    }

    fn send(
        &self,
        source: Option<Source>,
        len: usize,
        first_bytes: impl FnOnce(&mut World, usize) -> Vec<u8>,
    ) -> io::Result<usize> {
        let delay = network_delay();
        World::with(|world| {
            let socket = world.network.open_socket(self.id).ok_or(ErrorKind::WouldBlock)?;
            if socket.inbound.reset_arrival().is_some_and(|arrives| arrives <= elapsed()) {
                return Err(ErrorKind::BrokenPipe.into());
            }
            let room = self.room(world);
            if room == 0 {
                return Err(ErrorKind::WouldBlock.into());
            }
            let len = shorten(world, len.min(room));
            let bytes = first_bytes(world, len);
            let sent = bytes.len();
            world.record((self.id, &bytes));
            match world.network.socket(self.id.peer()) {
                _ if sent == 0 => {}
                // No reset can come back for bytes that never get there.
                peer if peer.inbound.is_blocked() || peer.takes_bytes() => {
                    peer.inbound.send(bytes.into(), source, delay);
                    peer.bell.ring_after(delay);
                }
                _ => {
                    world.network.socket(self.id).inbound.end(Ending::Reset, delay);
                    self.bell.ring();
                }
            }
            Ok(sent)
        })
    }
}

/// Sometimes fewer bytes than `len`, often only a handful, but never none.
fn shorten(world: &mut World, len: usize) -> usize {
    if len <= 1 || !world.chance.one_in(world.conditions.short_io_one_in) {
        return len;
    }
    let most = world.chance.pick(&[8, 100, len]);
    world.chance.range(1..=most.min(len))
}

impl Drop for Stream {
    fn drop(&mut self) {
        World::if_running(|world| world.network.close(self.id, world.conditions.network, &mut world.chance));
    }
}
