//! K2 at its source: as a node begins to report settings, its logs, fetchers and recovery have been given just those.
//!
//! The next change often mends a mistake here before any request meets it, so `conduct` alone would seldom see one.

use std::fmt::Debug;

use klamm_config::LogConfig;
use klamm_protocol::NodeId;
use klamm_server::{Configured, Equipped, Fetching};

use super::keys::*;
use super::{Configs, Layers};
use crate::ghost::{Retention, Verdict, Violation, require};

impl Configs {
    /// The node begins to report a configuration.
    pub(super) fn configured(&mut self, id: NodeId, event: &Configured) -> Verdict {
        let Configured { image, config, replicas } = event;
        let before = self.nodes[&id].has_reported.then_some(self.nodes[&id].reported);
        self.reported(id, image, config)?;
        let (node, layers) = (&self.nodes[&id], self.since(self.mark(id))[0]);
        if let (None, Some(&threads)) = (before, node.pools.get("recovery")) {
            check_recovery(layers, threads)?;
        }
        for replicas in replicas.chunk_by(|one, other| one.id.0 == other.id.0) {
            let unknown = || Violation::new("M6", format!("broker {id} hosts a topic that it does not know"));
            let topic = image.topic_by_id(replicas[0].id.0).ok_or_else(unknown)?;
            for replica in replicas {
                let leader = topic.partition(replica.id.1).and_then(|partition| partition.leader);
                check_fetcher(layers, &topic.name, replica, leader)?;
            }
            if before != Some(node.reported) {
                let mut kinds = replicas.chunk_by(|one, other| one.config == other.config);
                kinds.try_for_each(|alike| check_log(layers, &topic.name, &alike[0].config))?;
            }
        }
        Ok(())
    }
}

pub(super) fn check_recovery(layers: Layers<'_>, threads: usize) -> Verdict {
    let directories = layers.file.get("log.dirs").map_or(1, |list| list.split(',').count());
    let each = layers.count(RECOVERY_THREADS);
    require!(
        "K2",
        threads == each * directories,
        "broker {} recovers {directories} directories with {threads} threads, and {RECOVERY_THREADS}={each}",
        layers.node
    );
    Ok(())
}

pub(super) fn check_fetcher(
    layers: Layers<'_>,
    topic: &str,
    &Equipped { id, fetcher, .. }: &Equipped,
    leader: Option<NodeId>,
) -> Verdict {
    let (node, count) = (layers.node, layers.count(FETCHERS));
    let due = leader.filter(|&leader| leader != node).map(|leader| (leader, Fetching::share(id, count)));
    require!(
        "K2",
        fetcher == due,
        "broker {node} gives {topic}-{} to the fetcher {fetcher:?}, where {FETCHERS}={count} gives it to {due:?}",
        id.1
    );
    Ok(())
}

pub(super) fn check_log(layers: Layers<'_>, topic: &str, config: &LogConfig) -> Verdict {
    let (node, rules) = (layers.node, &config.rules);
    let same = |name: &str, used: String, due: String| {
        require!("K2", used == due, "broker {node} runs {topic} with {name}={used}, and reports {due}");
        Ok(())
    };
    let text = |value: &dyn Debug| format!("{value:?}");
    let codec = match rules.codec.map(|codec| text(&codec.compression).to_lowercase()) {
        None => "producer".to_owned(),
        Some(name) if name == "none" => "uncompressed".to_owned(),
        Some(name) => name,
    };
    let plain = [
        (MAX_MESSAGE_BYTES, text(&rules.max_batch_bytes)),
        (TIMESTAMP_TYPE, text(&rules.timestamp_type)),
        (COMPRESSION, codec),
        (MIN_ISR, text(&config.min_insync_replicas)),
        (UNCLEAN_ELECTION, text(&config.unclean_leader_election)),
    ];
    plain.into_iter().try_for_each(|(name, used)| same(name, used, layers.word(topic, name)))?;
    same(SEGMENT_BYTES, text(&config.segment_bytes), text(&layers.segment_bytes(topic)))?;
    same("compaction", text(&config.compaction.is_some()), text(&layers.is_compacted(topic)))?;
    let most_lag_ms = config.compaction.map_or(i64::MAX, |compaction| compaction.max_lag_ms);
    same(SEGMENT_MS, text(&config.segment_ms), text(&layers.number(topic, SEGMENT_MS).min(most_lag_ms)))?;
    let limits = Retention { ms: config.retention_ms, bytes: config.retention_bytes.map(|it| it as usize) };
    let used = if config.delete { limits } else { Retention::default() };
    same("retention", text(&used), text(&layers.retention(topic)))
}
