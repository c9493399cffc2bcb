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
}

impl Pipe {
    pub fn unread(&self) -> usize {
        self.unread
    }

    /// When the reader next has something to see.
    pub fn next_arrival(&self) -> Option<Duration> {
        self.packets.front().map(|packet| packet.arrives).or(self.ending.map(|(arrives, _)| arrives))
    }

    /// When the reader's end learns of a reset, from which time it cannot write either.
    pub fn reset_arrival(&self) -> Option<Duration> {
        self.ending.and_then(|(arrives, ending)| (ending == Ending::Reset).then_some(arrives))
    }

    /// Bytes sent after the ending go nowhere.
    pub fn send(&mut self, bytes: Bytes, source: Option<Source>, delay: Duration) {
        if self.ending.is_none() {
            self.unread += bytes.len();
            self.packets.push_back(Packet { arrives: elapsed() + delay, bytes, source });
        }
    }

    pub fn end(&mut self, ending: Ending, delay: Duration) {
        if self.reset_arrival().is_none() {
            self.ending = Some((elapsed() + delay, ending));
        }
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
        let now = elapsed();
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
