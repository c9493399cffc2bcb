//! What the scenario `compaction` adds to a plan: compacted topics, and cleaners that are busy and cramped.

use klamm_runtime::sim::Rng;

use super::{Theme, transactions};
use crate::configs::keys::MIN_ISR;
use crate::ghost::Fate;
use crate::plan::faults::PRODUCER_EXPIRY;
use crate::plan::{Aim, ClientKind, ClientSpec, Plan, Profile, Scenario, TopicSpec, choose, setting};

pub(super) const THEME: Theme = Theme {
    scenario: Scenario::Compaction,
    aims: &[Aim::Storage, Aim::Isr, Aim::Isr, Aim::Mix],
    share_of_mix: 25,
    add,
};

fn add(plan: &mut Plan, rng: &mut Rng) {
    // A replica that loses what it once had is safe only for as long as the others keep their tombstones.
    let may_relapse =
        !matches!(plan.profile, Profile::Calm | Profile::Kill | Profile::Synced | Profile::Power);
    let delete_retention: &[&str] = if may_relapse { &["86400000"] } else { &["0", "300", "1500"] };
    let settings = choose(
        rng,
        &[
            ("log.cleaner.backoff.ms", &["200", "200", "700"]),
            ("log.cleaner.threads", &["", "", "2"]),
            ("log.cleaner.dedupe.buffer.size", &["", "", "480", "1500"]),
            ("log.cleaner.io.buffer.size", &["", "0"]),
            ("log.cleaner.io.max.bytes.per.second", &["", "", "", "100000"]),
            ("log.cleaner.min.cleanable.ratio", &["0", "0", "0.1", "0.5"]),
            ("log.cleaner.delete.retention.ms", delete_retention),
        ],
    );
    plan.cluster.settings.extend(settings);
    // The internal topics can be given small segments in no other way.
    if plan.cluster.get("log.roll.ms", 0) == 0 {
        plan.cluster.settings.push(setting("log.roll.ms", rng.pick(&[700, 2_000])));
    }

    let is_alone = plan.scenario == Scenario::Compaction;
    if is_alone {
        plan.topics.truncate(1);
        let first = &plan.topics[0].name;
        plan.clients.retain(|it| !matches!(&it.kind, ClientKind::Producer { topic } if topic != first));
    }
    add_topic(plan, rng, "compacted", "compact", Fate::Kept);
    if is_alone && rng.one_in(2) {
        let fate = rng.pick(&[Fate::Kept, Fate::DeletedById]);
        add_topic(plan, rng, "dwindling", "compact,delete", fate);
    }
    if is_alone && !rng.one_in(3) {
        (transactions::THEME.add)(plan, rng);
    } else if is_alone && rng.one_in(2) {
        // Then a cleaner lets go of last batches. The checks of transactions count on producers that stay.
        let choices: [(_, &[_]); 2] =
            [(PRODUCER_EXPIRY, &["1500", "4000"]), ("producer.id.expiration.check.interval.ms", &["300"])];
        plan.cluster.settings.extend(choose(rng, &choices));
    }
}

/// It has the replicas of the first topic, which suit the profile, or else three that can commit without one.
fn add_topic(plan: &mut Plan, rng: &mut Rng, name: &str, policy: &str, fate: Fate) {
    let mut settings = choose(
        rng,
        &[
            ("cleanup.policy", &[policy]),
            ("internal.segment.bytes", &["1024", "2048", "4096"]),
            ("segment.ms", &["", "300"]),
            ("index.interval.bytes", &["", "0", "300"]),
            ("segment.index.bytes", &["", "", "", "48"]),
            ("compression.type", &["", "", "", "", "", "uncompressed", "lz4", "zstd"]),
            ("message.timestamp.type", &["", "", "", "LogAppendTime"]),
            ("min.compaction.lag.ms", &["", "", "", "", "500"]),
            ("max.compaction.lag.ms", &["", "", "", "2000"]),
            ("retention.ms", if policy == "compact" { &["", "1500"] } else { &["-1", "4000"] }),
        ],
    );
    let first = &plan.topics[0];
    let may_differ = matches!(plan.profile, Profile::Kill | Profile::Synced);
    let replicas = if may_differ && plan.cluster.brokers().count() >= 3 && !rng.one_in(4) {
        settings.push(setting(MIN_ISR, rng.pick(&[1, 1, 1, 2])));
        3
    } else {
        settings.extend(first.settings.iter().filter(|(key, _)| key == MIN_ISR).cloned());
        first.replicas
    };
    plan.topics.push(TopicSpec { name: name.to_owned(), partitions: 1, replicas, fate, settings });
    // They fall silent with the others, if those do.
    let until = plan.clients[0].until;
    for index in 0..if plan.scenario == Scenario::Compaction { 2 } else { 1 } {
        let kind = ClientKind::Producer { topic: name.to_owned() };
        plan.clients.push(ClientSpec { name: format!("producer-{name}-{index}"), kind, until });
    }
}
