//! One direction of a connection: bytes in order, each with the time at which it arrives.

use std::collections::VecDeque;
use std::time::Duration;

use bytes::Bytes;

use crate::sim::disk::Inode;
use crate::sim::{Host, Rng, elapsed};

/// Where `sendfile` took bytes from. They may be read again as late as their delivery.
#[derive(Clone, Copy)]
pub(in crate::sim) struct Source {
    pub host: Host,
    pub inode: Inode,
    pub position: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::sim) enum Ending {
    Closed,
    Reset,
}

pub(in crate::sim) enum Delivery {
    Bytes(Bytes, Option<Source>),
    End(Ending),
}

struct Packet {
    arrives: Duration,
    bytes: Bytes,
    source: Option<Source>,
}

#[derive(Default)]
pub(in crate::sim) struct Pipe {
    packets: VecDeque<Packet>,
    /// It arrives after the last packet.
    ending: Option<(Duration, Ending)>,
    unread: usize,
    /// What would arrive after this time is held back, and sent again once the way is clear.
    blocked_since: Option<Duration>,
}

impl Pipe {
    pub fn unread(&self) -> usize {
        self.unread
    }

    /// When the reader next has something to see.
    pub fn next_arrival(&self) -> Option<Duration> {
        let next = self.packets.front().map(|packet| packet.arrives);
        next.or(self.ending.map(|(arrives, _)| arrives)).filter(|&arrives| self.gets_through(arrives))
    }

    fn gets_through(&self, arrives: Duration) -> bool {
        self.blocked_since.is_none_or(|since| arrives < since)
    }

    pub fn is_blocked(&self) -> bool {
        self.blocked_since.is_some()
    }

    pub fn block(&mut self) {
        self.blocked_since.get_or_insert_with(elapsed);
    }

    /// What was held back arrives after `delay`, when its sender next tries.
    pub fn unblock(&mut self, delay: Duration) {
        let Some(since) = self.blocked_since.take() else { return };
        let arrivals = self.packets.iter_mut().map(|packet| &mut packet.arrives);
        for arrives in arrivals.chain(self.ending.as_mut().map(|(arrives, _)| arrives)) {
            if *arrives >= since {
                *arrives = (*arrives).max(elapsed() + delay);
            }
        }
    }

    /// When the reader's end learns of a reset, from which time it cannot write either.
    pub fn reset_arrival(&self) -> Option<Duration> {
        let (arrives, ending) = self.ending?;
        (ending == Ending::Reset && self.gets_through(arrives)).then_some(arrives)
    }

    /// Bytes sent after the ending go nowhere.
    pub fn send(&mut self, bytes: Bytes, source: Option<Source>, delay: Duration) {
        if self.ending.is_none() {
            self.unread += bytes.len();
            self.packets.push_back(Packet { arrives: elapsed() + delay, bytes, source });
        }
    }

    pub fn end(&mut self, ending: Ending, delay: Duration) {
        if !matches!(self.ending, Some((_, Ending::Reset))) {
            self.ending = Some((elapsed() + delay, ending));
        }
    }

    /// The reader has gone. Says whether it left bytes that had been able to reach it.
    pub fn discard_arrived(&mut self) -> bool {
        let had_bytes = self.packets.front().is_some_and(|packet| self.gets_through(packet.arrives));
        *self = Self { blocked_since: self.blocked_since, ..Self::default() };
        had_bytes
    }

    /// Loses the unread bytes from any one of them on.
    pub fn cut_anywhere(&mut self, rng: &mut Rng) {
        let any = rng.range(0..=self.unread);
        let mut kept = rng.pick(&[any, self.unread]);
        self.unread = kept;
        self.packets.retain_mut(|packet| {
            packet.bytes.truncate(kept);
            kept -= packet.bytes.len();
            !packet.bytes.is_empty()
        });
    }

    /// The sender is gone, and with it its files and all that has not arrived.
    pub fn lose_sender(&mut self) {
        let now = self.blocked_since.unwrap_or_else(elapsed);
        self.packets.truncate(self.packets.iter().take_while(|packet| packet.arrives <= now).count());
        self.packets.iter_mut().for_each(|packet| packet.source = None);
        self.unread = self.packets.iter().map(|packet| packet.bytes.len()).sum();
        self.ending = self.ending.filter(|&(arrives, _)| arrives <= now);
    }

    pub fn receive(&mut self, most: usize) -> Option<Delivery> {
        self.next_arrival().filter(|&arrives| arrives <= elapsed())?;
        let Some(packet) = self.packets.front_mut() else {
            return self.ending.map(|(_, ending)| Delivery::End(ending));
        };
        let (bytes, source) = (packet.bytes.split_to(most.min(packet.bytes.len())), packet.source);
        if let Some(source) = &mut packet.source {
            source.position += bytes.len() as u64;
        }
        if packet.bytes.is_empty() {
            self.packets.pop_front();
        }
        self.unread -= bytes.len();
        Some(Delivery::Bytes(bytes, source))
    }
}
