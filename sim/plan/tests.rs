use std::collections::BTreeSet;

use klamm_config::{NodeConfig, StaticConfig};
use klamm_protocol::TopicPartition;

use super::*;

fn plans(choices: Choices) -> impl Iterator<Item = Plan> {
    (0..300).map(move |seed| Plan::draw(seed, choices))
}

#[test]
fn every_node_of_every_plan_has_a_valid_file() {
    for plan in plans(Choices::default()) {
        for node in &plan.cluster.nodes {
            let file = plan.cluster.file(node);
            let file =
                StaticConfig::from_iter(file.iter().map(|(key, value)| (key.as_str(), value.as_str())));
            assert_eq!(NodeConfig::new(file).map(|config| config.node_id).ok(), Some(node.id), "{plan}");
        }
    }
}

#[test]
fn the_seeds_reach_every_size_of_cluster() {
    let sizes = |count: fn(&Cluster) -> usize| {
        plans(Choices::default()).map(|plan| count(&plan.cluster)).collect::<BTreeSet<_>>()
    };
    assert_eq!(sizes(|cluster| cluster.brokers().count()), [1, 2, 3, 4, 5].into());
    assert_eq!(sizes(|cluster| cluster.voters().count()), [1, 3, 5].into());
}

#[test]
fn a_profile_has_only_the_faults_that_it_allows() {
    let has = |profile, action: Action| {
        let mut plans = plans(Choices { profile: Some(profile), scenario: None });
        plans.any(|plan| plan.steps.iter().any(|step| step.fault.action == action))
    };
    assert!(!has(Profile::Calm, Action::Kill) && has(Profile::Kill, Action::Kill));
    assert!(!has(Profile::Kill, Action::LosePower) && has(Profile::Synced, Action::LosePower));
    assert!(!has(Profile::Synced, Action::Wipe) && has(Profile::Budgeted, Action::Wipe));
    let removal = || Action::RemovePartition { nth: 0 };
    assert!(!has(Profile::Synced, removal()) && has(Profile::Budgeted, removal()));
}

#[test]
fn a_step_reads_as_one_line() {
    let fault = Fault { target: Target::Follower(TopicPartition::new("t", 0), 1), action: Action::LosePower };
    let (at, cue) = (Duration::from_millis(1500), Some(Cue { danger: Danger::IsrChange, nth: 2 }));
    let step = Step { at, cue, fault, lasting: Duration::from_secs(2) };
    assert_eq!(step.to_string(), "at 1500ms on isr-change 2 follower:t-0:1 lose-power for 2s");
}
