//! `klamm groups reset`.

use std::collections::BTreeMap;

use clap::{Args, value_parser};
use jiff::Timestamp;
use klamm_protocol::Offset;
use klamm_protocol::messages::{OffsetCommitRequest, OffsetCommitRequestPartition, OffsetCommitRequestTopic};
use serde_json::json;

use super::offsets::{Standings, standings};
use super::{ask_coordinator, describe, unknown};
use crate::client::{Cluster, EARLIEST, LATEST, Options, Setback};
use crate::configs::check_lengths;
use crate::failure::Failure;
use crate::output::{list, table};

const EXAMPLES: &str = "\
Examples:
  klamm groups reset billing --to-earliest --dry-run
  klamm groups reset billing --topic events:0,3 --to-offset 1200
  klamm groups reset billing --topic events --to-time 2026-03-01T08:00:00Z";

/// Move the offsets of a group that has no members. They stay within each partition's log
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Reset {
    /// The group's id
    group: String,
    /// A topic, or some of its partitions; may be repeated [default: wherever the group has offsets]
    #[arg(long, value_name = "TOPIC[:PARTITION,...]")]
    topic: Vec<String>,
    #[command(flatten)]
    target: Target,
    /// Show the new offsets, and change nothing
    #[arg(long)]
    dry_run: bool,
}

#[derive(Args)]
#[group(required = true, multiple = false)]
struct Target {
    /// To the start of each partition
    #[arg(long)]
    to_earliest: bool,
    /// To its end
    #[arg(long)]
    to_latest: bool,
    /// To this offset
    #[arg(long, value_name = "OFFSET", value_parser = value_parser!(i64).range(0..))]
    to_offset: Option<i64>,
    /// To the first record of this time or later
    #[arg(long, value_name = "RFC3339")]
    to_time: Option<Timestamp>,
    /// Forwards by this many offsets, or backwards if it is negative
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    shift_by: Option<i64>,
}

impl Reset {
    pub async fn run(&self, cluster: &mut Cluster, options: &Options) -> Result<(), Failure> {
        let id = self.group.as_str();
        check_lengths([id])?;
        let present = match cluster.persist(async |cluster| describe(cluster, id).await).await? {
            Some(group) if !group.members.is_empty() => {
                return Err(Failure::failed(format!(
                    "cannot reset group {id:?}: it has members; stop them first"
                )));
            }
            Some(group) => {
                standings(cluster, vec![(group.coordinator, id, Vec::new())]).await?.pop().unwrap_or_default()
            }
            None if self.topic.is_empty() => return Err(unknown(id).into()),
            None => Standings::new(),
        };
        let (mut request, mut rows) =
            (OffsetCommitRequest { group_id: id.to_owned(), ..Default::default() }, Vec::new());
        for (name, indexes) in self.scope(cluster, &present).await? {
            let before = |index| {
                present.get(&klamm_protocol::TopicPartition::new(&*name, index)).and_then(|it| it.committed)
            };
            let offsets = self.target.resolve(cluster, &name, &indexes, before).await?;
            rows.extend(offsets.iter().map(|(&index, &offset)| (name.clone(), index, before(index), offset)));
            let partitions = offsets.into_iter().map(|(partition_index, committed_offset)| {
                OffsetCommitRequestPartition { partition_index, committed_offset, ..Default::default() }
            });
            let topic_id = cluster.topic(&name).await?.id;
            request.topics.push(OffsetCommitRequestTopic {
                name,
                topic_id,
                partitions: partitions.collect(),
            });
        }
        if !self.dry_run {
            cluster.persist(async |cluster| commit(cluster, &request).await).await?;
        }
        let json = rows.iter().map(|(topic, index, from, to)| json!({"topic": topic, "partition": index, "from": from.map(|it| it.0), "to": to.0}));
        options.print(&json.collect(), || {
            let rows = rows.iter().map(|(topic, index, from, to)| {
                [topic.clone(), index.to_string(), list(from), to.to_string()]
            });
            table(["TOPIC", "PARTITION", "FROM", "TO"], rows)
                + if self.dry_run { "Nothing was changed.\n" } else { "" }
        })
    }

    async fn scope(
        &self,
        cluster: &mut Cluster,
        present: &Standings,
    ) -> Result<BTreeMap<String, Vec<i32>>, Failure> {
        let mut scope = BTreeMap::<_, Vec<_>>::new();
        for name in present.keys().filter(|_| self.topic.is_empty()) {
            scope.entry(name.topic.to_string()).or_default().push(name.partition);
        }
        for wanted in &self.topic {
            let (name, indexes) =
                wanted.split_once(':').map_or((wanted.as_str(), None), |(name, list)| (name, Some(list)));
            let (topic, chosen) = (cluster.topic(name).await?, scope.entry(name.to_owned()).or_default());
            match indexes {
                None => chosen.extend(topic.partitions.iter().map(|partition| partition.partition_index)),
                Some(indexes) => {
                    for text in indexes.split(',') {
                        let index = text
                            .trim()
                            .parse()
                            .map_err(|_| Failure::usage(format!("{text:?} is not a partition's number")))?;
                        chosen.push(topic.partition(index)?.partition_index);
                    }
                }
            }
            chosen.sort_unstable();
            chosen.dedup();
        }
        match scope.is_empty() {
            true => Err(Failure::failed(format!(
                "group {:?} has no offsets; name a topic with --topic",
                self.group
            ))),
            false => Ok(scope),
        }
    }
}

impl Target {
    async fn resolve(
        &self,
        cluster: &mut Cluster,
        topic: &str,
        indexes: &[i32],
        before: impl Fn(i32) -> Option<Offset>,
    ) -> Result<BTreeMap<i32, Offset>, Failure> {
        let starts = cluster.offsets_in(topic, indexes, EARLIEST, false).await?;
        let ends = cluster.offsets_in(topic, indexes, LATEST, false).await?;
        let timed = match self.to_time {
            Some(time) => cluster.offsets_in(topic, indexes, time.as_millisecond().max(0), false).await?,
            None => BTreeMap::new(),
        };
        let mut offsets = BTreeMap::new();
        for ((index, start), end) in starts.into_iter().zip(ends.into_values()) {
            let unset = || Failure::failed(format!("the group has no offset in {topic}-{index} to shift"));
            let wanted = match (self.to_offset, self.shift_by) {
                (Some(offset), _) => Offset(offset),
                (_, Some(shift)) => before(index).ok_or_else(unset)? + shift,
                _ if self.to_earliest => start,
                _ => timed.get(&index).and_then(|offset| offset.known()).unwrap_or(end),
            };
            offsets.insert(index, wanted.min(end).max(start));
        }
        Ok(offsets)
    }
}

async fn commit(cluster: &mut Cluster, request: &OffsetCommitRequest) -> Result<(), Setback> {
    let (_, response) = ask_coordinator(cluster, &request.group_id, request).await?;
    let mut results = response.topics.iter().flat_map(|topic| &topic.partitions);
    results.try_for_each(|it| {
        Setback::check(it.error_code, None, format_args!("reset group {:?}", request.group_id))
    })
}
