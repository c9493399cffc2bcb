//! Where groups are in their partitions.

use std::collections::{BTreeMap, BTreeSet};

use klamm_protocol::messages::{OffsetFetchRequest, OffsetFetchRequestGroup};
use klamm_protocol::{NodeId, Offset, TopicPartition};

use crate::client::{Cluster, LATEST, Setback};

#[derive(Clone, Copy, Default)]
pub(super) struct Standing {
    pub committed: Option<Offset>,
    /// `None` if the partition's leader does not say.
    pub end: Option<Offset>,
}

impl Standing {
    pub fn lag(&self) -> Option<i64> {
        Some((self.end? - self.committed?).max(0))
    }
}

pub(super) type Standings = BTreeMap<TopicPartition, Standing>;

/// `None` if it is known for no partition.
pub(super) fn total_lag(standings: &Standings) -> Option<i64> {
    standings.values().filter_map(Standing::lag).reduce(i64::saturating_add)
}

/// For each group, with its coordinator: the partitions in which it has an offset, and those listed.
pub(super) async fn standings(
    cluster: &mut Cluster,
    groups: Vec<(NodeId, &str, Vec<TopicPartition>)>,
) -> Result<Vec<Standings>, Setback> {
    let (mut requests, mut found) =
        (BTreeMap::<_, OffsetFetchRequest>::new(), BTreeMap::<_, Standings>::new());
    for (coordinator, id, listed) in &groups {
        let group =
            OffsetFetchRequestGroup { group_id: (*id).to_owned(), topics: None, ..Default::default() };
        requests.entry(*coordinator).or_default().groups.push(group);
        found.insert(
            (*id).to_owned(),
            listed.iter().map(|name| (name.clone(), Standing::default())).collect(),
        );
    }
    let topics = cluster.topics().await?;
    let by_id = BTreeMap::from_iter(topics.iter().map(|topic| (topic.id, topic)));
    let by_name = BTreeMap::from_iter(topics.iter().map(|topic| (topic.name.as_str(), topic)));
    for (_, response) in cluster.ask_each(requests).await {
        for group in response?.groups {
            Setback::check(
                group.error_code,
                None,
                format_args!("read the offsets of group {:?}", group.group_id),
            )?;
            let standings = found.entry(group.group_id).or_default();
            for offsets in group.topics {
                let Some(topic) = by_id.get(&offsets.topic_id).or(by_name.get(offsets.name.as_str())) else {
                    continue;
                };
                for it in offsets.partitions {
                    let name = TopicPartition::new(&*topic.name, it.partition_index);
                    standings.entry(name).or_default().committed = it.committed_offset.known();
                }
            }
        }
    }
    let names = BTreeSet::from_iter(found.values().flat_map(BTreeMap::keys));
    let wanted =
        Vec::from_iter(names.into_iter().filter_map(|it| Some((*by_name.get(&*it.topic)?, it.partition))));
    let ends = cluster.offsets(&wanted, LATEST, false).await;
    for (name, standing) in found.values_mut().flatten() {
        standing.end = ends.get(name).and_then(|end| end.as_ref().ok()?.known());
    }
    Ok(groups.iter().map(|(_, id, _)| found.remove(*id).unwrap_or_default()).collect())
}
