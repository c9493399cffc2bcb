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

fn add(plan: &mut Plan, rng: &mut Rng) {
    let mut settings = choose(
        rng,
        &[
            (CODEC, &["4"]),
            ("group.consumer.assignment.interval.ms", &["0", "0", "300", "1000"]),
            ("group.consumer.max.size", &["", "", "3"]),
            ("group.consumer.migration.policy", &["", "", "", "", "upgrade", "disabled"]),
            ("offsets.load.buffer.size", &["100", "100", "1000"]),
            ("offsets.retention.check.interval.ms", &["1000"]),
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
    /// Why its subscribers could not settle, or not be judged, if that is so.
    pub fn misfit_in_groups(&self) -> Option<String> {
        let mut groups = self.clients.iter().filter_map(|it| match &it.kind {
            ClientKind::Subscriber { group } | ClientKind::Steward { group } => Some(group),
            _ => None,
        });
        groups.find_map(|group| {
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
    } else if cluster.get(CODEC, 0) != 4 {
        Some(format!("subscribers' records fit a batch only with {CODEC}=4"))
    } else if cluster.get("offsets.retention.check.interval.ms", u64::MAX) > 5_000 {
        Some("subscribers need an offsets.retention.check.interval.ms of 5000 or less".to_owned())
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
