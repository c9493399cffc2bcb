//! Reads the metrics from a node's parts. A scrape must get through while a disk hangs, so it waits for nothing for long.

use std::collections::BTreeMap;
use std::time::Duration;

use klamm_config::absolute;
use klamm_controller::Election;
use klamm_log::Storage;
use klamm_metadata::{Image, Partition, effective_min_isr};
use klamm_protocol::NodeId;
use klamm_runtime::{process, time};

use super::catalog::*;
use super::exposition::Samples;
use super::{Counters, Monitor, Parts, Stage};
use crate::broker::Broker;

/// For all the partitions that are busy just then. Those that stay so are left out of the sizes and the lags.
const LOCK_PATIENCE: Duration = Duration::from_millis(50);

impl Monitor {
    pub(super) async fn collect(&self) -> Samples {
        let (Parts { stage, storage, settings, quorum, broker, gates }, mut samples) =
            (self.parts.lock().clone(), Samples::default());
        for one in Stage::ALL {
            samples.add(&NODE_STAGE, &[one.name()], (one == stage).into());
        }
        samples.count(&READY, self.check_ready().is_ok().into());
        if let Some(storage) = &storage {
            let node = self.file.node_id.to_string();
            samples.add(&NODE_INFO, &[&node, storage.cluster_id(), env!("CARGO_PKG_VERSION")], 1.0);
            add_storage(&mut samples, storage);
        }
        let broker = broker.upgrade();
        if let Some((images, leadership)) = quorum {
            let (image, leadership) = (images.get(), leadership.get());
            let applied = broker.as_ref().map_or(image.offset(), |broker| broker.view().image.offset());
            samples.add(&METADATA_OFFSET, &[], applied.0 as f64);
            samples.count(&ACLS, image.acls().count());
            samples.add(&QUORUM_LEADER, &[], leadership.leader.unwrap_or(NodeId::NONE).0.into());
            samples.add(&QUORUM_EPOCH, &[], leadership.epoch.0.into());
            if self.file.roles.controller {
                samples.count(&ACTIVE_CONTROLLER, leadership.active.into());
                add_cluster(&mut samples, &image, &self.counters);
            }
        }
        if let Some(broker) = broker {
            add_replication(&mut samples, &broker);
            add_logs(&mut samples, &broker).await;
        }
        for (listener, count) in gates.iter().flat_map(|gate| gate.connections()) {
            samples.add(&CONNECTIONS, &[&listener], count as f64);
        }
        let memory = Vec::from_iter(gates.iter().map(|gate| gate.queued_bytes()));
        samples.count(&REQUEST_MEMORY, memory.iter().map(|it| it.requests).sum());
        samples.count(&REPLY_MEMORY, memory.iter().map(|it| it.replies).sum());
        samples.count(&WAITING_REQUESTS, memory.iter().map(|it| it.waiting).sum());
        samples.add(&EVICTIONS, &[], memory.iter().map(|it| it.evictions as f64).sum());
        for (listener, expires_ms, is_stale) in settings.iter().flat_map(|it| it.security().survey()) {
            expires_ms.inspect(|ms| samples.add(&CERTIFICATE_EXPIRY, &[&listener], (ms / 1000) as f64));
            samples.add(&SECURITY_STALE, &[&listener], is_stale.into());
        }
        add_requests(&mut samples, &self.counters);
        add_process(&mut samples);
        samples
    }
}

fn add_storage(samples: &mut Samples, storage: &Storage) {
    samples.count(&LOGS_TO_RECOVER, storage.logs_to_recover());
    for dir in storage.log_dirs() {
        let (path, has_failed) = (absolute(dir.path()).display().to_string(), dir.failure().is_some());
        samples.add(&DIR_FAILED, &[&path], has_failed.into());
        samples.add(&DIR_FULL, &[&path], dir.is_full().into());
        samples.add(&DIR_CORDONED, &[&path], dir.is_cordoned().into());
        if let Some(space) = dir.space().filter(|_| !has_failed) {
            samples.add(&DIR_CAPACITY, &[&path], space.total as f64);
            samples.add(&DIR_AVAILABLE, &[&path], space.available as f64);
        }
    }
    for path in storage.unreadable_dirs() {
        samples.add(&DIR_FAILED, &[&absolute(path).display().to_string()], 1.0);
    }
}

fn add_cluster(samples: &mut Samples, image: &Image, counters: &Counters) {
    let such = |holds: fn(&Partition) -> bool| image.partitions().filter(|(.., it)| holds(it)).count();
    samples.count(&ACTIVE_BROKERS, image.brokers().filter(|broker| !broker.fenced).count());
    samples.count(&FENCED_BROKERS, image.brokers().filter(|broker| broker.fenced).count());
    samples.count(&CLUSTER_TOPICS, image.topics().count());
    samples.count(&CLUSTER_PARTITIONS, such(|_| true));
    samples.count(&OFFLINE_PARTITIONS, such(|it| it.leader.is_none()));
    samples.count(&IMBALANCED_PARTITIONS, such(|it| it.leader.as_ref() != it.replicas.first()));
    for (kind, count) in Election::ALL.into_iter().zip(&counters.elections) {
        let label = match kind {
            Election::Isr => "isr",
            Election::Elr => "elr",
            Election::LastKnownLeader => "last_known",
            Election::Unclean => "unclean",
        };
        samples.add(&ELECTIONS, &[label], count.get() as f64);
    }
}

fn add_replication(samples: &mut Samples, broker: &Broker) {
    let (view, node) = (broker.view(), broker.lifecycle.node_id());
    let assigned = view.image.partitions().filter(|(.., it)| it.replicas.contains(&node)).count();
    let led = Vec::from_iter(view.replicas().filter_map(|(topic, index, replica)| {
        let partition = topic.partition(index).filter(|it| it.leader == Some(node))?;
        Some((partition, effective_min_isr(replica.config().min_insync_replicas, partition.replicas.len())))
    }));
    let such = |holds: fn(&Partition, usize) -> bool| led.iter().filter(|&&(it, min)| holds(it, min)).count();
    samples.count(&REPLICAS, assigned);
    samples.count(&OFFLINE_REPLICAS, assigned.saturating_sub(view.replicas().count()));
    samples.count(&LEADERS, led.len());
    samples.count(&UNDER_REPLICATED, such(|it, _| it.isr.len() + it.adding.len() < it.replicas.len()));
    samples.count(&UNDER_MIN_ISR, such(|it, min| it.isr.len() < min));
    samples.count(&AT_MIN_ISR, such(|it, min| it.isr.len() == min));
    samples.count(&REASSIGNING, such(|it, _| it.is_moving()));
    samples.count(&DIR_MOVES, broker.moves.count());
    let counters = &broker.counters;
    samples.add(&ISR_SHRINKS, &[], counters.isr_shrinks.get() as f64);
    samples.add(&ISR_EXPANDS, &[], counters.isr_expands.get() as f64);
    samples.add(&CLEANER_ROUNDS, &[], counters.cleaner_rounds.get() as f64);
    samples.add_timings(&FLUSHES, &[], &counters.flushes);
}

async fn add_logs(samples: &mut Samples, broker: &Broker) {
    let (view, topics, deadline) = (broker.view(), broker.counters.topics(), time::instant() + LOCK_PATIENCE);
    let (mut sizes, mut behind, mut unstable, mut set_aside) = (BTreeMap::<&str, u64>::new(), 0, 0, 0);
    let mut damaged = 0;
    for (topic, _, partition) in Vec::from_iter(view.replicas()) {
        let usage = match partition.usage_if_free() {
            Some(usage) => Ok(usage),
            None => time::timeout_at(deadline, partition.usage()).await,
        };
        let Ok(usage) = usage else { continue };
        *sizes.entry(if topics.contains_key(&topic.name) { &topic.name } else { "" }).or_default() +=
            usage.bytes;
        (behind, unstable) =
            (behind.max(usage.behind), unstable.max(usage.high_watermark - usage.last_stable));
        set_aside += usize::from(usage.is_set_aside);
        damaged += usize::from(usage.is_damaged);
    }
    samples.add(&FOLLOWER_LAG, &[], behind as f64);
    samples.add(&STABLE_LAG, &[], unstable as f64);
    samples.count(&UNCLEANABLE, set_aside);
    samples.count(&DAMAGED, damaged);
    for (name, traffic) in &topics {
        for (metric, count) in [
            (&BYTES_IN, &traffic.produced_bytes),
            (&RECORDS_IN, &traffic.produced_records),
            (&BYTES_OUT, &traffic.consumed_bytes),
            (&REPLICATION_IN, &traffic.received_bytes),
            (&REPLICATION_OUT, &traffic.sent_bytes),
        ] {
            samples.add(metric, &[name], count.get() as f64);
        }
        samples.add(&TOPIC_BYTES, &[name], sizes.get(&**name).copied().unwrap_or(0) as f64);
    }
}

fn add_requests(samples: &mut Samples, counters: &Counters) {
    for (key, timings) in counters.requests() {
        samples.add_timings(&REQUESTS, &[key.name().unwrap_or_default()], timings);
    }
    for ((key, code), count) in counters.refusals() {
        samples.add(&REFUSALS, &[&key.to_string(), &code.to_string()], count as f64);
    }
    samples.add(&QUOTA_PAUSES, &[], counters.quota_pauses.get() as f64);
    samples.add(&LOGINS, &["success"], counters.logins.get() as f64);
    samples.add(&LOGINS, &["failure"], counters.failed_logins.get() as f64);
    samples.add(&ENDED_SESSIONS, &[], counters.ended_sessions.get() as f64);
    samples.add(&DENIALS, &[], counters.denials.get() as f64);
}

fn add_process(samples: &mut Samples) {
    let Some(footprint) = process::footprint() else { return };
    samples.add(&PROCESS_CPU, &[], footprint.cpu.as_secs_f64());
    samples.add(&PROCESS_MEMORY, &[], footprint.resident_bytes as f64);
    samples.add(&OPEN_FILES, &[], footprint.open_files as f64);
    samples.add(&MAX_OPEN_FILES, &[], footprint.max_open_files as f64);
    let mut pools = BTreeMap::<&str, (u32, Duration)>::new();
    for (name, cpu) in &footprint.threads {
        let pool =
            pools.entry(name.trim_end_matches(|it: char| it.is_ascii_digit() || it == '-')).or_default();
        *pool = (pool.0 + 1, pool.1 + *cpu);
    }
    for (pool, (count, cpu)) in pools {
        samples.add(&THREADS, &[pool], count.into());
        samples.add(&THREAD_CPU, &[pool], cpu.as_secs_f64());
    }
}
