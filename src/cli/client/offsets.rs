//! Asking leaders for offsets.

use std::collections::BTreeMap;

use klamm_protocol::messages::{ListOffsetsPartition, ListOffsetsRequest, ListOffsetsTopic};
use klamm_protocol::{NodeId, Offset, TopicPartition};

use super::{Cluster, Setback, Topic};

pub const LATEST: i64 = -1;
pub const EARLIEST: i64 = -2;

impl Cluster {
    /// The offset for a timestamp, or for one of the two above, in each partition. It is `NONE` if all is older.
    pub async fn offsets(
        &mut self,
        wanted: &[(&Topic, i32)],
        timestamp: i64,
        is_committed: bool,
    ) -> BTreeMap<TopicPartition, Result<Offset, Setback>> {
        let (mut requests, mut found) = (BTreeMap::<NodeId, ListOffsetsRequest>::new(), BTreeMap::new());
        for &(topic, partition_index) in wanted {
            let leader = match topic.leader_of(partition_index) {
                Ok(leader) => leader,
                Err(setback) => {
                    found.insert(TopicPartition::new(&*topic.name, partition_index), Err(setback));
                    continue;
                }
            };
            let request = requests.entry(leader).or_insert_with(|| ListOffsetsRequest {
                replica_id: NodeId::NONE,
                isolation_level: is_committed.into(),
                timeout_ms: self.timeout_ms(),
                topics: Vec::new(),
            });
            if request.topics.last().is_none_or(|last| last.name != topic.name) {
                request.topics.push(ListOffsetsTopic { name: topic.name.clone(), partitions: Vec::new() });
            }
            let partition = ListOffsetsPartition { partition_index, timestamp, ..Default::default() };
            request.topics.last_mut().expect("the topic was just added").partitions.push(partition);
        }
        for (leader, response) in self.ask_each(requests.clone()).await {
            match response {
                Ok(response) => found.extend(response.topics.iter().flat_map(|topic| {
                    topic.partitions.iter().map(|it| {
                        let name = TopicPartition::new(&*topic.name, it.partition_index);
                        let checked = Setback::of_partition(
                            it.error_code,
                            None,
                            format_args!("find the offsets of {name}"),
                        );
                        (name, checked.map(|()| it.offset))
                    })
                })),
                Err(Setback { code, text }) => {
                    found.extend(requests[&leader].topics.iter().flat_map(|topic| {
                        let names = topic
                            .partitions
                            .iter()
                            .map(|it| TopicPartition::new(&*topic.name, it.partition_index));
                        names.map(|name| (name, Err(Setback::new(code, &text))))
                    }))
                }
            }
        }
        found
    }

    /// The same for some partitions of one topic, all of which have to answer.
    pub async fn offsets_in(
        &mut self,
        name: &str,
        indexes: &[i32],
        timestamp: i64,
        is_committed: bool,
    ) -> Result<BTreeMap<i32, Offset>, Setback> {
        self.persist(async |cluster| {
            let topic = cluster.topic(name).await?;
            let wanted = Vec::from_iter(indexes.iter().map(|&index| (&topic, index)));
            let found = cluster.offsets(&wanted, timestamp, is_committed).await;
            found.into_iter().map(|(name, offset)| Ok((name.partition, offset?))).collect()
        })
        .await
    }
}
