//! What can go wrong with the network.
//!
//! TCP loses no byte of a connection that lives on: what a blocked way holds back arrives, in order,
//! once the way is clear, even if its sender has given up meanwhile.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::{Ending, Life, Network, SocketId};
use crate::sim::world::World;
use crate::sim::{Delay, Host, Rng};

/// The least time that Linux waits before it sends unacknowledged bytes again.
const RETRANSMISSION_MS: u64 = 200;

/// The packets that go from one host to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Route {
    pub from: Host,
    pub to: Host,
    /// Only those of connections to this port, whichever host listens on it.
    pub port: Option<u16>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blockage {
    /// Nothing gets through, and no connection is made in either direction.
    Silence,
    /// As a firewall that rejects: the connections that `from` made are reset, and new ones refused.
    Refusal,
    /// On one in so many of the present connections, the requests of `from` are held up.
    Requests { one_in: u32 },
    /// On one in so many of the present connections, the replies of `from` are held up.
    Replies { one_in: u32 },
}

/// A blockage, which lasts until this is dropped.
#[must_use]
pub struct Obstacle(u64);

#[derive(Default)]
pub(super) struct Obstacles {
    present: BTreeMap<u64, Placed>,
    placed: u64,
}

struct Placed {
    route: Route,
    blockage: Blockage,
    /// The sockets that hear nothing because of it. None joins later, as silence lets no connection be made.
    deaf: BTreeSet<SocketId>,
}

impl Obstacle {
    pub fn place(route: Route, blockage: Blockage) -> Self {
        World::with(|world| {
            Self(world.network.place(route, blockage, world.conditions.network, &mut world.chance))
        })
    }
}

impl Drop for Obstacle {
    fn drop(&mut self) {
        World::if_running(|world| world.network.clear(self.0, &mut world.chance));
    }
}

impl Route {
    fn carries(self, from: Host, to: Host, port: u16) -> bool {
        (self.from, self.to) == (from, to) && self.port.is_none_or(|own| own == port)
    }
}

impl Obstacles {
    fn has(&self, blockage: Blockage, from: Host, to: Host, port: u16) -> bool {
        self.present
            .values()
            .any(|placed| placed.blockage == blockage && placed.route.carries(from, to, port))
    }

    pub fn refuses(&self, from: Host, to: Host, port: u16) -> bool {
        self.has(Blockage::Refusal, from, to, port)
    }
}

impl Network {
    /// Whether a handshake can get there and back.
    pub fn is_clear(&self, from: Host, to: Host, port: u16) -> bool {
        let is_silent = |from, to| self.obstacles.has(Blockage::Silence, from, to, port);
        !is_silent(from, to) && !is_silent(to, from)
    }

    fn place(&mut self, route: Route, blockage: Blockage, delay: Delay, rng: &mut Rng) -> u64 {
        let on_route = (self.sockets.iter())
            .filter(|(id, socket)| route.carries(self.sockets[&id.peer()].host, socket.host, socket.service));
        let mut deaf: BTreeSet<_> = on_route.map(|(&id, _)| id).collect();
        match blockage {
            Blockage::Silence => {}
            Blockage::Requests { one_in } => deaf.retain(|id| !id.is_caller() && rng.one_in(one_in)),
            Blockage::Replies { one_in } => deaf.retain(|id| id.is_caller() && rng.one_in(one_in)),
            Blockage::Refusal => {
                let victims = std::mem::take(&mut deaf).into_iter().filter(|id| !id.is_caller());
                victims.for_each(|id| self.reset(id, delay, rng));
            }
        }
        deaf.iter().for_each(|&id| self.socket(id).inbound.block());
        self.obstacles.placed += 1;
        self.obstacles.present.insert(self.obstacles.placed, Placed { route, blockage, deaf });
        self.obstacles.placed
    }

    fn clear(&mut self, obstacle: u64, rng: &mut Rng) {
        let Some(Placed { deaf, .. }) = self.obstacles.present.remove(&obstacle) else { return };
        for id in deaf {
            let is_still_deaf = self.obstacles.present.values().any(|placed| placed.deaf.contains(&id));
            let Some(socket) = self.sockets.get_mut(&id).filter(|_| !is_still_deaf) else { continue };
            let delay = rng.millis(0..=RETRANSMISSION_MS);
            socket.inbound.unblock(delay);
            socket.ring_both_ends();
            // One that is forgotten but still open keeps its pipe, which holds the reset that it has yet to see.
            if socket.life == Life::Closed && socket.inbound.discard_arrived() {
                self.socket(id.peer()).inbound.end(Ending::Reset, delay);
            }
        }
    }

    fn reset(&mut self, id: SocketId, delay: Delay, rng: &mut Rng) {
        for id in [id, id.peer()] {
            let socket = self.socket(id);
            socket.inbound.cut_anywhere(rng);
            socket.inbound.end(Ending::Reset, delay.draw(rng));
            socket.ring_both_ends();
        }
    }

    fn pick_sockets(&self, host: Host, one_in: u32, rng: &mut Rng) -> Vec<SocketId> {
        let mut picked = self.open_sockets(|socket| socket.host == host);
        picked.retain(|_| rng.one_in(one_in));
        picked
    }

    pub fn reset_some(&mut self, host: Host, one_in: u32, delay: Delay, rng: &mut Rng) -> usize {
        let victims = self.pick_sockets(host, one_in, rng);
        victims.iter().for_each(|&id| self.reset(id, delay, rng));
        victims.len()
    }

    pub fn forget_some(&mut self, host: Host, one_in: u32, rng: &mut Rng) -> usize {
        let victims = self.pick_sockets(host, one_in, rng);
        for &victim in &victims {
            let id = rng.pick(&[victim, victim.peer()]);
            let socket = self.socket(id);
            if socket.life == Life::Open {
                socket.is_forgotten = true;
                socket.inbound.cut_anywhere(rng);
                socket.inbound.end(Ending::Reset, Duration::ZERO);
                socket.ring_both_ends();
            }
        }
        victims.len()
    }
}
