//! What the scenario `operations` adds to a plan: brokers and disks to move replicas to, and throttled topics.

use klamm_runtime::sim::Rng;

use super::Theme;
use crate::plan::{Aim, Plan, Profile, Scenario, choose, setting};

pub(super) const THEME: Theme =
    Theme { scenario: Scenario::Operations, aims: &[Aim::Isr, Aim::Isr, Aim::Mix], share_of_mix: 25, add };

fn add(plan: &mut Plan, rng: &mut Rng) {
    for node in plan.cluster.nodes.iter_mut().filter(|node| node.is_broker) {
        node.set_disks(node.log_dirs.len().max(rng.pick(&[1, 2, 2])), node.has_metadata_disk());
    }
    plan.cluster.settings.extend(choose(rng, &[("leader.imbalance.check.interval.seconds", &["", "2"])]));
    let least = if plan.profile == Profile::Budgeted { 2 } else { 1 };
    let with_spare = (plan.cluster.brokers().count() as i16 - rng.pick(&[1, 1, 2])).max(least);
    for topic in plan.topics.iter_mut().filter(|topic| ["kept", "trimmed"].contains(&topic.name.as_str())) {
        topic.replicas = topic.replicas.min(with_spare);
        for side in ["leader", "follower"] {
            let key = format!("{side}.replication.throttled.replicas");
            topic.settings.extend((!rng.one_in(4)).then(|| setting(&key, "*")));
        }
    }
}
