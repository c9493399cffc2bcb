//! Every listener and connection, and what becomes of them when a process or a host dies.
//!
//! Only a host that is running answers. A killed process's peers see its connections close, and
//! new ones refused. A host without power says nothing, until it is back and resets what it does
//! not know.

mod faults;
mod pipe;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::task::Wake;
use std::time::Duration;

pub use faults::{Blockage, Obstacle, Route};
pub(super) use pipe::{Delivery, Ending, Pipe, Source};

use super::time::wake_after;
use super::world::ProcessId;
use super::{Delay, Host, Rng};
use crate::sync::Notify;

/// The two ends of a connection have ids that differ in the lowest bit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct SocketId(u64);

impl SocketId {
    pub fn peer(self) -> Self {
        Self(self.0 ^ 1)
    }

    /// Whether this is the end that called.
    fn is_caller(self) -> bool {
        self.0 & 1 == 0
    }

    pub fn ephemeral_port(self) -> u16 {
        32_768 + (self.0 / 2 % 32_768) as u16
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Life {
    Open,
    Closed,
    /// Its host lost power, and is still without.
    Vanished,
}

pub(super) struct Socket {
    pub host: Host,
    pub owner: ProcessId,
    life: Life,
    /// The port of the listener that took the connection.
    service: u16,
    /// Its kernel has dropped it and told nobody, so the other end is half open.
    is_forgotten: bool,
    pub inbound: Pipe,
    pub bell: Arc<Bell>,
    peers_bell: Arc<Bell>,
}

/// Rung whenever the owner of a socket may be able to go on.
#[derive(Default)]
pub(super) struct Bell(Notify);

impl Bell {
    pub async fn heard(&self) {
        self.0.notified().await;
    }

    pub fn ring(&self) {
        self.0.notify_waiters();
    }

    pub fn ring_after(self: &Arc<Self>, delay: Duration) {
        if delay.is_zero() { self.ring() } else { wake_after(delay, &Arc::clone(self).into()) }
    }
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.ring();
    }
}

impl Socket {
    pub fn ring_both_ends(&self) {
        self.bell.ring();
        self.peers_bell.ring();
    }

    /// Whether bytes sent to it go without a reset in return.
    pub fn takes_bytes(&self) -> bool {
        self.life == Life::Vanished || (self.life == Life::Open && !self.is_forgotten)
    }
}

pub(super) struct Port {
    pub owner: ProcessId,
    pub loopback_only: bool,
    pub backlog: VecDeque<SocketId>,
    pub changed: Arc<Notify>,
}

#[derive(Default)]
pub(super) struct Network {
    pub ports: BTreeMap<(Host, u16), Port>,
    sockets: BTreeMap<SocketId, Socket>,
    connections_made: u64,
    obstacles: faults::Obstacles,
}

impl Network {
    /// `None` once it is closed.
    pub fn open_socket(&mut self, id: SocketId) -> Option<&mut Socket> {
        self.sockets.get_mut(&id).filter(|socket| socket.life == Life::Open)
    }

    /// Both ends stay for as long as one of them is open.
    pub fn socket(&mut self, id: SocketId) -> &mut Socket {
        self.sockets.get_mut(&id).expect("the other end is open")
    }

    pub fn ring_all(&self) {
        self.sockets.values().for_each(|socket| socket.bell.ring());
    }

    /// The hosts at the other end of a process's connections. One that is half open has none.
    pub fn peers(&self, process: ProcessId) -> Vec<Option<Host>> {
        let open = self.open_sockets(|socket| socket.owner == process);
        // Those in a backlog are still the kernel's.
        let is_accepted = |id: &&SocketId| !self.ports.values().any(|port| port.backlog.contains(id));
        let peers = open.iter().filter(is_accepted).map(|id| &self.sockets[&id.peer()]);
        peers.map(|peer| (!peer.is_forgotten).then_some(peer.host)).collect()
    }

    /// The processes of `host` that have sent requests which are yet to be read.
    pub fn awaited_callers(&self, host: Host) -> Vec<ProcessId> {
        let waiting = self.open_sockets(|socket| socket.inbound.unread() > 0);
        let callers = waiting.iter().filter(|id| !id.is_caller()).map(|id| &self.sockets[&id.peer()]);
        callers.filter(|caller| caller.host == host).map(|caller| caller.owner).collect()
    }

    fn open_sockets(&self, wanted: impl Fn(&Socket) -> bool) -> Vec<SocketId> {
        let open = self.sockets.iter().filter(|(_, socket)| socket.life == Life::Open && wanted(socket));
        open.map(|(&id, _)| id).collect()
    }

    /// The caller's end of a new connection, or `None` if it is refused.
    pub fn connect(&mut self, (process, from): (ProcessId, Host), to: Host, port: u16) -> Option<SocketId> {
        if self.obstacles.refuses(from, to, port) {
            return None;
        }
        let service = port;
        let port = self.ports.get_mut(&(to, port)).filter(|port| !port.loopback_only || from == to)?;
        let id = SocketId(self.connections_made * 2);
        self.connections_made += 1;
        let bells: [Arc<Bell>; 2] = Default::default();
        for (end, id, host, owner) in [(0, id, from, process), (1, id.peer(), to, port.owner)] {
            let (inbound, [bell, peers_bell]) =
                (Pipe::default(), [end, 1 - end].map(|it| Arc::clone(&bells[it])));
            let socket = Socket {
                host,
                owner,
                life: Life::Open,
                service,
                is_forgotten: false,
                inbound,
                bell,
                peers_bell,
            };
            self.sockets.insert(id, socket);
        }
        port.backlog.push_back(id.peer());
        port.changed.notify_waiters();
        Some(id)
    }

    pub fn close(&mut self, id: SocketId, delay: Delay, rng: &mut Rng) {
        let Some(socket) = self.open_socket(id) else { return };
        socket.life = Life::Closed;
        socket.ring_both_ends();
        // As in Linux, closing with bytes unread is a reset, which may overtake the last replies.
        let is_abrupt = socket.inbound.discard_arrived();
        if !socket.is_forgotten {
            let peer = &mut self.socket(id.peer()).inbound;
            if is_abrupt {
                peer.cut_anywhere(rng);
            }
            peer.end(if is_abrupt { Ending::Reset } else { Ending::Closed }, delay.draw(rng));
        }
        self.forget_if_over(id);
    }

    pub fn close_all(&mut self, process: ProcessId, delay: Delay, rng: &mut Rng) {
        self.ports.retain(|_, port| port.owner != process);
        for id in self.open_sockets(|socket| socket.owner == process) {
            self.close(id, delay, rng);
        }
    }

    pub fn vanish(&mut self, host: Host) {
        self.ports.retain(|&(bound_on, _), _| bound_on != host);
        let ids: Vec<_> = self.sockets.iter().filter(|(_, s)| s.host == host).map(|(&id, _)| id).collect();
        for &id in &ids {
            let socket = self.socket(id);
            (socket.life, socket.is_forgotten) = (Life::Vanished, true);
            self.socket(id.peer()).inbound.lose_sender();
        }
        ids.into_iter().for_each(|id| self.forget_if_over(id));
    }

    /// A peer that is resending gets a reset now. An idle one stays half open until it writes.
    pub fn reappear(&mut self, host: Host) {
        let ids: Vec<_> = self.sockets.iter().filter(|(_, s)| s.host == host).map(|(&id, _)| id).collect();
        for id in ids {
            let socket = self.socket(id);
            if socket.life == Life::Vanished {
                socket.life = Life::Closed;
                socket.ring_both_ends();
                if std::mem::take(&mut socket.inbound).unread() > 0 {
                    self.socket(id.peer()).inbound.end(Ending::Reset, Duration::ZERO);
                }
            }
        }
    }

    fn forget_if_over(&mut self, id: SocketId) {
        if self.open_socket(id).is_none() && self.open_socket(id.peer()).is_none() {
            self.sockets.remove(&id);
            self.sockets.remove(&id.peer());
        }
    }
}
