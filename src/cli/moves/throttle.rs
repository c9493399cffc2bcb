//! Setting and clearing the throttle of a move, in a way that a later run can take over.
//!
//! A rate is set on each broker, where it outranks the cluster's. What a run has set is marked in the topics' lists of
//! throttled replicas, with entries for a partition that no topic has. So a later run clears that, and nothing else.

use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;

use klamm_config::{ResourceKind, Source};
use klamm_protocol::messages::DescribeConfigsRequest;
use klamm_protocol::{ErrorCode, NodeId};

use super::plan::Move;
use crate::client::{Cluster, Reassignments, Setback};
use crate::configs::{alter, describe, wanted};
use crate::output::warn;

const RATES: [&str; 2] = ["leader.replication.throttled.rate", "follower.replication.throttled.rate"];
const LISTS: [&str; 2] = ["leader.replication.throttled.replicas", "follower.replication.throttled.replicas"];
/// The list had nothing before the move.
const OWN_LIST: &str = "2147483647:0";
/// The brokers' own rates are the move's.
const OWN_RATES: &str = "2147483647:1";
const EVERY_REPLICA: &str = "*";
const DEFAULT_RATE: u64 = 50_000_000;
const TOPICS_PER_REQUEST: usize = 1000;

type Rates = [Option<String>; 2];
type Lists = [BTreeSet<String>; 2];

/// In bytes a second for each broker. `None` is no limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rate(Option<u64>);

impl FromStr for Rate {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim().to_ascii_lowercase();
        if ["off", "none"].contains(&text.as_str()) {
            return Ok(Self(None));
        }
        let amount = text.trim_end_matches("/s").trim_end_matches('b');
        let (number, unit) =
            amount.split_at(amount.find(|it: char| it.is_alphabetic()).unwrap_or(amount.len()));
        let units = [
            ("", 1e0),
            ("k", 1e3),
            ("m", 1e6),
            ("g", 1e9),
            ("ki", 1024.0),
            ("mi", 1048576.0),
            ("gi", 1073741824.0),
        ];
        let factor = units.into_iter().find(|(name, _)| *name == unit).map(|(_, factor)| factor);
        let rate = number.trim().parse::<f64>().ok().zip(factor).map(|(number, factor)| number * factor);
        let rate = rate.filter(|rate| (1.0..1e18).contains(rate));
        rate.map(|rate| Self(Some(rate as u64)))
            .ok_or("expected bytes a second, such as 500KB or 20MiB, or off")
    }
}

pub struct Throttle {
    /// `None` leaves the pace to the rates that are in force.
    chosen: Option<Rate>,
    /// One of those.
    found: Option<u64>,
    /// The rates that brokers have of their own, and are to be left with.
    standing: BTreeMap<NodeId, Rates>,
    /// The brokers that have a rate of the move's.
    changed: BTreeSet<NodeId>,
    /// The lists that a move has added to: as they are, and as they are to be left.
    topics: BTreeMap<String, (Lists, Lists)>,
    /// The other lists.
    untouched: BTreeMap<String, Lists>,
}

impl Throttle {
    pub async fn find(cluster: &mut Cluster, topics: &[&str], chosen: Option<Rate>) -> Result<Self, Setback> {
        let (standing, changed, touched, untouched) = Default::default();
        let mut throttle = Self { chosen, found: None, standing, changed, topics: touched, untouched };
        for some in topics.chunks(TOPICS_PER_REQUEST) {
            let resources =
                some.iter().map(|name| wanted(ResourceKind::Topic, name, Some(LISTS.map(Into::into).into())));
            let request = DescribeConfigsRequest { resources: resources.collect(), ..Default::default() };
            for result in cluster.ask_any(&request).await?.results {
                let value =
                    |key| result.configs.iter().find(|it| it.name == key).and_then(|it| it.value.as_deref());
                let lists = LISTS.map(|key| {
                    value(key)
                        .unwrap_or_default()
                        .split_terminator(',')
                        .map(|it| it.trim().to_owned())
                        .collect()
                });
                throttle.note_lists(result.resource_name, lists);
            }
        }
        let are_ours =
            throttle.topics.values().flat_map(|(lists, _)| lists).any(|list| list.contains(OWN_RATES));
        for broker in Vec::from_iter(cluster.brokers().keys().copied()) {
            let (own, in_force) = rates_of(cluster, broker).await?;
            throttle.found = throttle.found.or(in_force);
            throttle.changed.extend(are_ours.then_some(broker));
            throttle.standing.extend((!are_ours).then_some((broker, own)));
        }
        if throttle.found.is_none() {
            throttle.chosen = chosen.or(Some(Rate(Some(DEFAULT_RATE))));
        }
        Ok(throttle)
    }

    fn note_lists(&mut self, topic: String, lists: Lists) {
        let before = lists.clone().map(|mut list| {
            list.remove(OWN_RATES);
            if list.contains(OWN_LIST) { BTreeSet::new() } else { list }
        });
        if before != lists {
            self.topics.insert(topic, (lists, before));
        } else if lists.iter().any(|list| !list.is_empty()) {
            self.untouched.insert(topic, lists);
        }
    }

    /// The rate that moves will run at.
    pub fn rate(&self) -> Option<u64> {
        self.chosen.map_or(self.found, |chosen| chosen.0)
    }

    /// Puts `moves` under the rate, and gives it to those that are running.
    pub async fn apply(&mut self, cluster: &mut Cluster, moves: &[Move]) -> Result<(), Setback> {
        if self.rate().is_none() {
            return self.clear(cluster, &Reassignments::new()).await;
        }
        let copying = Vec::from_iter(moves.iter().filter(|it| it.added().next().is_some()));
        if copying.is_empty() {
            return Ok(());
        }
        for one in &copying {
            let topic = &*one.name.topic;
            let first = || self.untouched.get(topic).cloned().unwrap_or_default();
            let (lists, before) = self.topics.entry(topic.to_owned()).or_insert_with(|| (first(), first()));
            let pair = |id: NodeId| format!("{}:{id}", one.name.partition);
            let pairs = [Vec::from_iter(one.from.iter().copied().map(pair)), one.added().map(pair).collect()];
            for ((list, before), pairs) in lists.iter_mut().zip(&*before).zip(pairs) {
                let marks = [before.is_empty().then_some(OWN_LIST), self.chosen.map(|_| OWN_RATES)];
                if !list.contains(EVERY_REPLICA) {
                    list.extend(pairs.into_iter().chain(marks.into_iter().flatten().map(str::to_owned)));
                }
            }
        }
        for topic in BTreeSet::from_iter(copying.iter().map(|one| &*one.name.topic)) {
            write_lists(cluster, topic, &self.topics[topic].0).await?;
        }
        let Some(Rate(Some(rate))) = self.chosen else { return Ok(()) };
        for broker in Vec::from_iter(cluster.brokers().keys().copied()) {
            if self.changed.insert(broker)
                && let Some(own) = self.standing.get(&broker).into_iter().flatten().flatten().next()
            {
                warn(format_args!(
                    "broker {broker} has its own rate of {own}, which is put back unless this is interrupted"
                ));
            }
            write_rates(cluster, broker, &[Some(rate.to_string()), Some(rate.to_string())]).await?;
        }
        Ok(())
    }

    /// Leaves the throttle only on the topics that still have `moves`. The marks go last.
    pub async fn clear(&mut self, cluster: &mut Cluster, moves: &Reassignments) -> Result<(), Setback> {
        let moving = BTreeSet::from_iter(moves.keys().map(|name| &*name.topic));
        let done = Vec::from_iter(self.topics.keys().filter(|it| !moving.contains(it.as_str())).cloned());
        if done.len() == self.topics.len() && !self.changed.is_empty() {
            cluster.refresh().await?;
            // A later wave goes on at the same pace.
            self.chosen = Some(Rate(self.rate()));
            while let Some(&broker) = self.changed.first() {
                let rates = self.standing.get(&broker).cloned().unwrap_or_default();
                match cluster.brokers().contains_key(&broker) {
                    true => write_rates(cluster, broker, &rates).await?,
                    false => warn(format_args!(
                        "broker {broker} is down, and keeps the move's {}",
                        RATES.join(" and ")
                    )),
                }
                self.changed.remove(&broker);
            }
        }
        for topic in done {
            write_lists(cluster, &topic, &self.topics[&topic].1).await?;
            self.untouched.extend(self.topics.remove_entry(&topic).map(|(topic, (_, left))| (topic, left)));
        }
        Ok(())
    }
}

/// Those that a broker has of its own, and one that is in force on it.
async fn rates_of(cluster: &mut Cluster, broker: NodeId) -> Result<(Rates, Option<u64>), Setback> {
    let keys = Some(RATES.map(Into::into).into());
    let described = describe(cluster, ResourceKind::Broker, &broker.to_string(), keys).await?;
    let own = |key| {
        described
            .iter()
            .find(|it| it.name == key && it.config_source == Source::DynamicBroker as i8)?
            .value
            .clone()
    };
    let in_force = described.iter().filter_map(|it| it.value.as_ref()?.parse().ok());
    Ok((RATES.map(own), in_force.filter(|&rate| rate < i64::MAX.unsigned_abs()).min()))
}

/// Waits until the broker shows them, so that no later run takes a move's rates for the operator's.
async fn write_rates(cluster: &mut Cluster, broker: NodeId, rates: &Rates) -> Result<(), Setback> {
    let changes = [0, 1].map(|nth| (RATES[nth], rates[nth].as_deref()));
    alter(cluster, ResourceKind::Broker, &broker.to_string(), &changes).await?;
    let is_shown = async |cluster: &mut Cluster| match rates_of(cluster, broker).await?.0 == *rates {
        true => Ok(()),
        false => Err(Setback::new(
            ErrorCode::REPLICA_NOT_AVAILABLE,
            format!("broker {broker} does not take up its rates"),
        )),
    };
    cluster.persist(is_shown).await
}

async fn write_lists(cluster: &mut Cluster, topic: &str, lists: &Lists) -> Result<(), Setback> {
    let texts = lists.each_ref().map(|list| Vec::from_iter(list.iter().map(String::as_str)).join(","));
    let changes = [0, 1].map(|nth| (LISTS[nth], Some(texts[nth].as_str()).filter(|text| !text.is_empty())));
    match alter(cluster, ResourceKind::Topic, topic, &changes).await {
        // It has been deleted meanwhile.
        Err(setback) if setback.code == ErrorCode::UNKNOWN_TOPIC_OR_PARTITION => Ok(()),
        outcome => outcome,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_is_a_number_with_or_without_a_unit() {
        let rates = ["200000", "1.5MB", "2 KiB/s", "3g", "off"].map(|text| text.parse::<Rate>().unwrap().0);
        assert_eq!(rates, [Some(200_000), Some(1_500_000), Some(2048), Some(3_000_000_000), None]);
        for text in ["", "0", "-1", "fast", "1e99", "5 parsecs", "NaN"] {
            assert!(text.parse::<Rate>().is_err(), "{text}");
        }
    }
}
