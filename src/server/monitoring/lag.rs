//! How far the groups that this broker coordinates are behind. The ends of their partitions are other brokers' to know.
//!
//! A scrape asks for a measurement and waits a moment for it. If it takes longer, the scrape shows the one before.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use klamm_group::Progress;
use klamm_protocol::messages::{
    ListGroupsRequest, ListOffsetsPartition, ListOffsetsRequest, ListOffsetsTopic,
};
use klamm_protocol::{NodeId, Offset};
use klamm_runtime::sync::{Notify, Watch};
use klamm_runtime::time;

use super::catalog::{CONSUMER_LAG, GROUPS, LAG_LEFT_OUT};
use super::exposition::Samples;
use crate::broker::{Broker, View};

/// The pairs of group and topic that are shown: those with the most lag.
const MAX_SERIES: usize = 10_000;
/// A group with a longer id is not shown.
const MAX_GROUP_ID_BYTES: usize = 255;
const SCRAPE_PATIENCE: Duration = Duration::from_millis(40);
const LEADER_PATIENCE: Duration = Duration::from_secs(2);
/// However often a node is scraped, its coordinator does this work no more often.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(500);
const LATEST: i64 = -1;

/// By topic and index.
type Ends = BTreeMap<(Arc<str>, i32), Offset>;

#[derive(Default)]
pub(super) struct Lag {
    wanted: Notify,
    latest: Watch<Option<Measurement>>,
}

#[derive(Default)]
struct Measurement {
    groups_by_state: BTreeMap<String, usize>,
    /// With the group and the topic.
    lags: Vec<(i64, Arc<str>, Arc<str>)>,
    left_out: usize,
}

impl Lag {
    pub async fn add_to(&self, samples: &mut Samples) {
        let before = self.latest.get();
        self.wanted.notify_one();
        let latest =
            time::timeout(SCRAPE_PATIENCE, self.latest.changed_since(&before)).await.unwrap_or(before);
        let Some(Measurement { groups_by_state, lags, left_out }) = &*latest else { return };
        groups_by_state.iter().for_each(|(state, &count)| samples.add(&GROUPS, &[state], count as f64));
        lags.iter().for_each(|(lag, group, topic)| samples.add(&CONSUMER_LAG, &[group, topic], *lag as f64));
        samples.count(&LAG_LEFT_OUT, *left_out);
    }

    pub async fn keep_measuring(self: Arc<Self>, broker: Arc<Broker>) {
        loop {
            self.wanted.notified().await;
            self.latest.set(Some(measure(&broker).await));
            time::sleep(SHORTEST_INTERVAL).await;
        }
    }
}

async fn measure(broker: &Broker) -> Measurement {
    let (mut found, mut all, mut visits) = (Measurement::default(), Vec::new(), Vec::new());
    for shard in broker.groups.shards() {
        visits.push(shard.ask(|rules, _| Ok((rules.list(&ListGroupsRequest::default()), rules.progress()))));
    }
    for (groups, progress) in join_all(visits).await.into_iter().flatten() {
        groups
            .into_iter()
            .for_each(|group| *found.groups_by_state.entry(group.group_state).or_default() += 1);
        all.extend(progress);
    }
    let (ends, count) = (find_ends(&broker.view(), &all).await, all.len());
    for Progress { group, topic, offsets } in
        all.into_iter().filter(|it| it.group.len() <= MAX_GROUP_ID_BYTES)
    {
        let lag =
            |(index, offset): (i32, Offset)| Some(*ends.get(&(Arc::clone(&topic), index))? - offset.known()?);
        let lag = offsets.into_iter().filter_map(lag).fold(0, |sum: i64, lag| sum.saturating_add(lag.max(0)));
        found.lags.push((lag, group, topic));
    }
    found.lags.sort_by_key(|&(lag, ..)| Reverse(lag));
    found.lags.truncate(MAX_SERIES);
    Measurement { left_out: count - found.lags.len(), ..found }
}

/// A partition whose leader does not answer is missing.
async fn find_ends(view: &View, all: &[Progress]) -> Ends {
    let mut by_leader = BTreeMap::<NodeId, BTreeMap<Arc<str>, BTreeSet<i32>>>::new();
    for Progress { topic, offsets, .. } in all {
        for &(index, _) in offsets {
            if let Some(leader) = view.image.topic(topic).and_then(|topic| topic.partition(index)?.leader) {
                by_leader.entry(leader).or_default().entry(Arc::clone(topic)).or_default().insert(index);
            }
        }
    }
    let mut questions = Vec::new();
    for (leader, wanted) in by_leader {
        questions.push(time::timeout(LEADER_PATIENCE, ask_leader(view, leader, wanted)));
    }
    join_all(questions).await.into_iter().flatten().flatten().flatten().collect()
}

async fn ask_leader(view: &View, leader: NodeId, wanted: BTreeMap<Arc<str>, BTreeSet<i32>>) -> Option<Ends> {
    let partition =
        |partition_index| ListOffsetsPartition { partition_index, timestamp: LATEST, ..Default::default() };
    let topics = wanted.into_iter().map(|(name, indexes)| ListOffsetsTopic {
        name: name.to_string(),
        partitions: indexes.into_iter().map(partition).collect(),
    });
    let request =
        ListOffsetsRequest { replica_id: NodeId::NONE, topics: topics.collect(), ..Default::default() };
    let mut ends = Ends::new();
    for topic in view.connect_to(leader, "lag").await.ok()?.call(&request).await.ok()?.topics {
        let (name, answers) = (Arc::<str>::from(topic.name), topic.partitions.into_iter());
        ends.extend(
            answers.filter_map(|it| Some(((Arc::clone(&name), it.partition_index), it.offset.known()?))),
        );
    }
    Some(ends)
}
