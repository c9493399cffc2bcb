//! What the scenario `transactions` adds to a plan.

use klamm_runtime::sim::Rng;

use super::{Theme, compaction};
use crate::plan::{Aim, ClientKind, ClientSpec, Cluster, PRODUCER_EXPIRY, Plan, Scenario, choose, setting};

pub(super) const THEME: Theme = Theme {
    scenario: Scenario::Transactions,
    aims: &[Aim::Isr, Aim::Fencing, Aim::Mix],
    share_of_mix: 25,
    add,
};

fn add(plan: &mut Plan, rng: &mut Rng) {
    let (cluster, is_alone) = (&mut plan.cluster, plan.scenario == Scenario::Transactions);
    cluster.transaction_version = Some(rng.pick(&[0, 1, 2, 2, 2]));
    // As for the offsets, which suits the profile.
    let (replicas, min_isr) =
        (cluster.get("offsets.topic.replication.factor", 1), cluster.get("min.insync.replicas", 1));
    cluster.settings.extend([
        setting("transaction.state.log.replication.factor", replicas),
        setting("transaction.state.log.min.isr", min_isr),
    ]);
    cluster.settings.extend(choose(
        rng,
        &[
            ("transaction.state.log.num.partitions", &["1", "1", "2"]),
            ("transaction.state.log.load.buffer.size", &["", "100"]),
            ("transactional.id.expiration.ms", &["", "", "1500", "3000"]),
            ("transaction.remove.expired.transaction.cleanup.interval.ms", &["1000"]),
        ],
    ));

    // They fall silent with the others, if those do.
    let until = plan.clients[0].until;
    if is_alone {
        plan.clients.retain(|client| !matches!(client.kind, ClientKind::Member { .. } | ClientKind::Vandal));
    }
    if is_alone && rng.one_in(4) {
        (compaction::THEME.add)(plan, rng);
    }
    // The copiers keep to the first topic, so they do nothing for the scenario `compaction`.
    let has_copiers = rng.one_in(2) && plan.scenario != Scenario::Compaction;
    let ids = if is_alone { rng.range(1..=2) } else { usize::from(!has_copiers) };
    for id in ["amber", "jade"].into_iter().take(ids) {
        let client = |nth, until| ClientSpec {
            name: format!("{id}-{nth}"),
            kind: ClientKind::Transactor { id: id.into() },
            until,
        };
        plan.clients.push(client(0, until));
        if rng.one_in(3) {
            plan.clients.push(client(1, Some(rng.millis(0..=plan.length.as_millis() as u64))));
        }
    }
    for nth in 0..if has_copiers { 2 } else { 0 } {
        let kind = ClientKind::Copier { group: "copiers".into() };
        plan.clients.push(ClientSpec { name: format!("copier-{nth}"), kind, until });
    }
}

impl ClientKind {
    pub fn is_transactional(&self) -> bool {
        matches!(self, Self::Transactor { .. } | Self::Copier { .. })
    }
}

impl Cluster {
    /// Why its settings leave the simulated transactional clients no way to work, if they do.
    pub fn bars_transactions(&self) -> Option<String> {
        const REPLICAS: &str = "transaction.state.log.replication.factor";

        let brokers = self.brokers().count();
        if self.get(REPLICAS, 1) > brokers {
            Some(format!("{REPLICAS} is above the number of brokers, {brokers}"))
        } else if self.get(PRODUCER_EXPIRY, u64::MAX) < 7_200_000 {
            Some(format!("they need a {PRODUCER_EXPIRY} of 7200000 or more"))
        } else if !self.replication_hold().is_zero() {
            Some("replica.fetch.min.bytes would outlast their short timeouts".to_owned())
        } else {
            None
        }
    }
}
