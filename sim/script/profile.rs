//! A profile is a promise to the checkers. A plan that broke it would fail through no fault of Klamm's.

use klamm_metadata::ELR_VERSION;
use klamm_runtime::sim::Delay;

use crate::ghost::Durability;
use crate::plan::{Action, Plan, Profile, Settings};

const UNCLEAN_ELECTION: &str = "unclean.leader.election.enable";
const LONGEST_CALM_DELAY_MS: u64 = 20;
const LONGEST_CALM_BACKOFF_MS: u64 = 1_000;

/// How the plan goes beyond its profile, if it does.
pub(super) fn breach(plan: &Plan) -> Option<String> {
    let Plan { profile, cluster, topics, hardware, .. } = plan;
    let mut faults = plan.steps.iter().map(|step| &step.fault).chain(&plan.frozen);
    if let Some(fault) = faults.find(|fault| !allows(*profile, &fault.action)) {
        return Some(format!("the profile has no room for the step `{fault}`"));
    }
    let is_unclean = |own: &Settings| {
        get(own, UNCLEAN_ELECTION).or(get(&cluster.settings, UNCLEAN_ELECTION)) == Some("true")
    };
    let may_elect_uncleanly =
        is_unclean(&Vec::new()) || topics.iter().any(|topic| is_unclean(&topic.settings));
    let is_slow = |delay: Delay| delay.rare_one_in > 0 || delay.usual_max_ms > LONGEST_CALM_DELAY_MS;
    let backs_off_long = cluster.get("replica.fetch.backoff.ms", 0) > LONGEST_CALM_BACKOFF_MS;
    let breach = if may_elect_uncleanly && profile.durability() != Durability::Lossy {
        "the profile allows no loss, but unclean.leader.election.enable=true does"
    } else if *profile == Profile::Synced && !syncs_each_append(plan) {
        "the profile needs log.flush.interval.messages=1 on every broker"
    } else if *profile == Profile::Calm && (is_slow(hardware.network) || is_slow(hardware.disk)) {
        "the profile allows no slow request, but the delays do"
    } else if *profile == Profile::Calm && (!cluster.replication_hold().is_zero() || backs_off_long) {
        "the profile allows no slow request, but the replica.fetch settings do"
    } else {
        return None;
    };
    Some(breach.to_owned())
}

fn allows(profile: Profile, action: &Action) -> bool {
    use Action::*;

    if let Alter(alteration) = action {
        return super::alterations::suits(profile, alteration);
    }
    if let Move { how, .. } = action {
        return profile.allows_move(*how);
    }
    match profile {
        Profile::Corruption | Profile::Budgeted if matches!(action, BreakDisk { .. }) => false,
        _ if matches!(action, WipeVoter) => profile == Profile::Disaster,
        _ if matches!(action, Corrupt { .. }) => matches!(profile, Profile::Corruption | Profile::Disaster),
        Profile::Calm => matches!(action, AddVoter | RemoveVoter | SetFeature { .. }),
        Profile::Kill => !matches!(action, LosePower | Wipe | RemovePartition { .. }),
        Profile::Corruption => !matches!(action, LosePower | Wipe | RemovePartition { .. } | FailDisk { .. }),
        Profile::Synced => !matches!(action, Wipe | RemovePartition { .. }),
        // The injector asks the budget before a crash, but cannot foresee what these lead to.
        Profile::Budgeted => match action {
            SetFeature { name, level } => name != ELR_VERSION || *level > 0,
            other => !matches!(other, FailDisk { .. } | Unregister),
        },
        Profile::Power | Profile::Disaster => true,
    }
}

fn syncs_each_append(Plan { cluster, topics, .. }: &Plan) -> bool {
    const KEY: &str = "log.flush.interval.messages";

    cluster.brokers().all(|node| get(&node.settings, KEY).or(get(&cluster.settings, KEY)) == Some("1"))
        && topics.iter().all(|topic| get(&topic.settings, "flush.messages").is_none_or(|count| count == "1"))
}

fn get<'a>(settings: &'a Settings, key: &str) -> Option<&'a str> {
    settings.iter().rfind(|(name, _)| name == key).map(|(_, value)| value.as_str())
}
