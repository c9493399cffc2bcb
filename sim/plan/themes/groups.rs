//! What the scenario `groups` adds to a plan: subscribers of both protocols, their steward, and a log of offsets
//! that is cleaned while coordinators load it.

use klamm_runtime::sim::Rng;

use super::Theme;
use crate::plan::{Aim, ClientKind, ClientSpec, Cluster, Plan, Scenario, choose};

pub(super) const THEME: Theme =
    Theme { scenario: Scenario::Groups, aims: &[Aim::Isr, Aim::Fencing, Aim::Mix], share_of_mix: 25, add };

const GROUP: &str = "green";
/// The records of more might not fit a batch.
const MOST_STAYING: usize = 3;
const CODEC: &str = "offsets.topic.compression.codec";
const RETENTION_CHECK: &str = "offsets.retention.check.interval.ms";
const ZSTD: &str = "4";
const SOON: &str = "1000";
/// The defaults of a plan with subscribers. Their records must fit a batch, and their offsets expire within the run.
const SUBSCRIBERS_NEEDS: [(&str, &str); 2] = [(CODEC, ZSTD), (RETENTION_CHECK, SOON)];

fn add(plan: &mut Plan, rng: &mut Rng) {
    let mut settings = choose(
        rng,
        &[
            (CODEC, &[ZSTD]),
            ("group.consumer.assignment.interval.ms", &["0", "0", "300", "1000"]),
            ("group.consumer.max.size", &["", "", "3"]),
            ("group.consumer.migration.policy", &["", "", "", "", "upgrade", "disabled"]),
            ("offsets.load.buffer.size", &["100", "100", "1000"]),
            (RETENTION_CHECK, &[SOON]),
            ("log.roll.ms", &["500", "2000"]),
            ("log.cleaner.backoff.ms", &["700", "3000", "6000"]),
            ("log.cleaner.min.cleanable.ratio", &["0"]),
        ],
    );
    if plan.has_theme(Scenario::Compaction) {
        settings.retain(|(key, _)| !key.starts_with("log."));
    }
    plan.cluster.settings.retain(|(key, _)| settings.iter().all(|(own, _)| own != key));
    plan.cluster.settings.extend(settings);

    // They fall silent with the others, if those do.
    let until = plan.clients[0].until;
    if plan.scenario == Scenario::Groups {
        plan.clients
            .retain(|it| !matches!(it.kind, ClientKind::Vandal | ClientKind::Seeker | ClientKind::Consumer));
    }
    let (staying, passing) = (rng.range(2..=MOST_STAYING), rng.range(0..=1));
    for nth in 0..staying + passing {
        let until = if nth < staying { None } else { Some(rng.millis(0..=plan.length.as_millis() as u64)) };
        let kind = ClientKind::Subscriber { group: GROUP.into() };
        plan.clients.push(ClientSpec { name: format!("{GROUP}-{nth}"), kind, until });
    }
    let kind = ClientKind::Steward { group: GROUP.into() };
    plan.clients.push(ClientSpec { name: "steward".into(), kind, until });
}

impl Plan {
    fn subscribed_groups(&self) -> impl Iterator<Item = &String> {
        self.clients.iter().filter_map(|it| match &it.kind {
            ClientKind::Subscriber { group } | ClientKind::Steward { group } => Some(group),
            _ => None,
        })
    }

    /// Adds the settings that its subscribers need, where it has no value of its own.
    pub fn provide_for_subscribers(&mut self) {
        if self.subscribed_groups().next().is_some() {
            let settings = &mut self.cluster.settings;
            for (key, value) in SUBSCRIBERS_NEEDS {
                if settings.iter().all(|(own, _)| own != key) {
                    settings.push((key.to_owned(), value.to_owned()));
                }
            }
        }
    }

    /// Why its subscribers could not settle, or not be judged, if that is so.
    pub fn misfit_in_groups(&self) -> Option<String> {
        self.subscribed_groups().find_map(|group| {
            let is_stranger = |it: &ClientSpec| {
                matches!(&it.kind, ClientKind::Member { group: other } | ClientKind::Copier { group: other } if other == group)
            };
            let subscriber = ClientKind::Subscriber { group: group.clone() };
            let staying = self.clients.iter().filter(|it| it.kind == subscriber && it.until.is_none()).count();
            match self.clients.iter().any(is_stranger) {
                true => Some(format!("group {group} cannot have subscribers and other members")),
                false => bars_subscribers(&self.cluster, staying),
            }
        })
    }
}

fn bars_subscribers(cluster: &Cluster, count: usize) -> Option<String> {
    let is_timing = |key: &str| {
        key.starts_with("group.consumer.") && (key.contains("session") || key.contains("heartbeat"))
    };
    let mut settings = cluster.settings.iter().chain(cluster.nodes.iter().flat_map(|node| &node.settings));
    if let Some((key, _)) =
        settings.find(|(key, _)| is_timing(key) || key == "group.coordinator.rebalance.protocols")
    {
        Some(format!("subscribers need the simulator's own {key}"))
    } else if cluster.get(CODEC, ZSTD.to_owned()) != ZSTD {
        Some(format!("subscribers' records fit a batch only with {CODEC}={ZSTD}"))
    } else if cluster.get(RETENTION_CHECK, 0) > 5_000 {
        Some(format!("subscribers need an {RETENTION_CHECK} of 5000 or less"))
    } else if count > MOST_STAYING.min(cluster.get("group.consumer.max.size", usize::MAX)) {
        Some(format!(
            "at most {MOST_STAYING} subscribers can stay in a group, and no more than group.consumer.max.size"
        ))
    } else if !cluster.replication_hold().is_zero() {
        Some("replica.fetch.min.bytes would outlast subscribers' short sessions".to_owned())
    } else {
        None
    }
}
