//! K2, D4 and L7: a node behaves as the settings in its window say, whatever it reports.

use std::any::Any;

use klamm_protocol::{NodeId, Offset};
use klamm_replication::{Event, Fact, PartitionId};
use klamm_runtime::task::Resized;
use klamm_server::{Fetching, Resent};

use super::keys::{BACKGROUND_THREADS, FETCHERS, IO_THREADS, MIN_ISR, NETWORK_THREADS, SEGMENT_MS};
use super::stored::{PARTITIONS, Resource};
use super::{Configs, Layers};
use crate::ghost::{Entries, Ghost, LogId, Verdict, require};

/// The name of each pool that follows a setting while it runs.
const POOLS: [(&str, &str); 3] =
    [("net", NETWORK_THREADS), ("io", IO_THREADS), ("background", BACKGROUND_THREADS)];

impl Configs {
    /// Judges what a live process shows through `observe!`.
    pub fn observe(&mut self, id: NodeId, event: &dyn Any, ghost: &mut Ghost) -> Verdict {
        if let Some(event) = event.downcast_ref() {
            return self.replica_acted(id, event, ghost);
        } else if let Some(event) = event.downcast_ref() {
            return self.configured(id, event);
        } else if let Some(klamm_server::Event::Published(image)) = event.downcast_ref() {
            self.give(id, image.offset());
        } else if let Some(Resent { client_id }) = event.downcast_ref() {
            self.orders.resent(client_id);
        } else if let Some(Resized { prefix, threads }) = event.downcast_ref() {
            self.node(id).pools.insert(prefix.to_string(), *threads);
        } else if let Some(Fetching { leader, fetcher, partitions }) = event.downcast_ref() {
            self.node(id).fetchers.insert((*leader, *fetcher), partitions.clone());
        }
        Ok(())
    }

    fn replica_acted(&self, id: NodeId, event: &Event, ghost: &mut Ghost) -> Verdict {
        let log = || LogId { partition: event.partition.clone(), topic_id: event.topic_id };
        let window = || self.window_for(id, &event.partition.topic);
        match event.fact {
            Fact::Appended { base, end, .. } => check_segments(&window(), &log(), (base, end), true, ghost),
            Fact::Copied { base, end, .. } => check_segments(&window(), &log(), (base, end), false, ghost),
            Fact::Committed { ref isr, .. } => {
                let replicas = self.replicas.get(&(event.topic_id, event.partition.partition));
                if replicas.is_some_and(|&fewest| isr.len() >= fewest) {
                    Ok(())
                } else {
                    check_min_isr(&window(), &log(), isr.len())
                }
            }
            Fact::Trimmed => {
                let (window, topic) = (window(), &*event.partition.topic);
                let limits = Vec::from_iter(window.iter().map(|layers| layers.retention(topic)));
                let is_compacted = window.iter().any(|layers| layers.is_compacted(topic));
                ghost.trimmed((&log(), id), event.log_start, &limits, is_compacted)
            }
            _ => Ok(()),
        }
    }

    /// The states in the node's window in which the topic exists.
    fn window_for(&self, id: NodeId, topic: &str) -> Vec<Layers<'_>> {
        let (mut window, topic) = (self.since(self.mark(id)), Resource::Topic(topic.to_owned()));
        window.retain(|layers| layers.stored.get(&topic, PARTITIONS).is_some());
        window
    }

    /// A broker that has caught up has pools of the sizes that are set, and its partitions on the right fetchers.
    /// `followed` are those that it copies, each with its leader.
    pub fn check_pools(&self, id: NodeId, followed: &[(PartitionId, NodeId)]) -> Verdict {
        let (node, layers) = (&self.nodes[&id], self.latest(id));
        for (pool, key) in POOLS {
            let (size, due) = (node.pools.get(pool).copied().unwrap_or(0), layers.count(key));
            require!("K2", size == due, "broker {id} runs {size} {pool} threads, with {key}={due}");
        }
        let count = layers.count(FETCHERS);
        for &(partition, leader) in followed {
            let on = node.fetchers.iter().filter(|(_, partitions)| partitions.contains(&partition));
            let (on, due) = (Vec::from_iter(on.map(|(lane, _)| *lane)), Fetching::share(partition, count));
            require!(
                "K2",
                on == [(leader, due)],
                "broker {id} copies {partition:?} with the fetchers {on:?}, where one that starts with \
                 {FETCHERS}={count} uses fetcher {due} for broker {leader}"
            );
        }
        Ok(())
    }
}

/// A leader moves its high watermark with an ISR of `size`, which lacks a replica.
fn check_min_isr(window: &[Layers<'_>], log: &LogId, size: usize) -> Verdict {
    let minimums = window.iter().map(|layers| (layers.number(&log.partition.topic, MIN_ISR), layers.node));
    let Some((least, id)) = minimums.min() else { return Ok(()) };
    require!(
        "K2",
        size as i64 >= least,
        "broker {id} commits {log} with an ISR of {size}, and {MIN_ISR}={least}"
    );
    Ok(())
}

/// No segment takes a batch beyond its size, nor on a leader beyond its age, unless that is its first.
fn check_segments(
    window: &[Layers<'_>],
    log: &LogId,
    (base, end): (Offset, Offset),
    leads: bool,
    ghost: &mut Ghost,
) -> Verdict {
    let topic = &*log.partition.topic;
    // A cleaner moves batches from one segment to another.
    let Some(first) = window.first().filter(|layers| !layers.is_compacted(topic)) else { return Ok(()) };
    let most_bytes = window.iter().map(|layers| layers.segment_bytes(topic)).max().unwrap_or(0);
    let most_ms = window.iter().map(|layers| layers.number(topic, SEGMENT_MS)).max().unwrap_or(0);
    let history = &*ghost.log(log);
    let Some((_, replica)) = history.replicas().find(|(id, _)| *id == first.node) else { return Ok(()) };
    for held in replica.held().onwards(base).iter().take_while(|held| held.end() <= end) {
        let (name, segment, size) = (&replica.name, held.place.segment, held.place.end);
        let Some(oldest) = replica.held().at(segment).filter(|_| size > held.batch.size()) else { continue };
        require!(
            "K2",
            size <= most_bytes,
            "{name} fills segment {segment} to {size} bytes, not {most_bytes}"
        );
        let age = held.header().max_timestamp - oldest.header().max_timestamp;
        require!(
            "K2",
            !leads || age <= most_ms || history.lapses.is_rotten(oldest),
            "{name} goes on with segment {segment} after {age} ms, with {SEGMENT_MS}={most_ms}"
        );
    }
    Ok(())
}
