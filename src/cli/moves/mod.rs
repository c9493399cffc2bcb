//! Moving replicas to reach a goal: plan, throttle, start, wait, and clear up.
//!
//! All state is in the cluster. A run plans from where the moves in progress will end and waits for those too, so the
//! same command goes on after an interruption.

mod plan;
mod survey;
mod throttle;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use clap::Args;
use indicatif::{DecimalBytes, ProgressBar, ProgressStyle};
use klamm_config::abridge;
use klamm_protocol::messages::{
    AlterPartitionReassignmentsRequest, ElectLeadersRequest, ElectLeadersTopicPartitions,
    ReassignablePartition, ReassignableTopic,
};
use klamm_protocol::{ErrorCode, NodeId, TopicPartition};
use klamm_runtime::time::{self, Instant};
pub use plan::Goal;
use plan::Move;
use serde_json::{Value, json};
use survey::{Survey, progress, read_disks};
use throttle::{Rate, Throttle};

use crate::client::{Cluster, Options, Setback};
use crate::failure::Failure;
use crate::output::{self, counted, list, note, table, warn};

/// The replicas that are involved at a time. More would not fit a topic's list of throttled replicas.
const WAVE_REPLICAS: usize = 1000;
const POLL_INTERVAL: Duration = Duration::from_millis(200);
const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);
/// How often progress is written out where there is no terminal for a bar.
const LINE_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Args)]
pub struct MoveOptions {
    /// Show the plan, and change nothing
    #[arg(long)]
    dry_run: bool,

    /// The most that a broker sends or receives for the move in a second, such as 20MB, or off [default: the
    /// brokers' rates if they have any, or else 50MB]
    #[arg(long, value_name = "RATE")]
    throttle: Option<Rate>,
}

pub async fn reach(
    cluster: &mut Cluster,
    options: &Options,
    goal: &Goal,
    how: &MoveOptions,
) -> Result<(), Failure> {
    let survey = cluster.persist(Survey::take).await?;
    let (mut adopted, mut planned) = plan(&survey, goal)?;
    let mut all = [&adopted[..], &planned].concat();
    let bytes = progress(&all, &survey.sizes).1;
    let copies = counted(all.iter().flat_map(Move::added).count(), "replica");
    let summary =
        format!("{}, copying {copies} with {}", counted(all.len(), "partition"), DecimalBytes(bytes));
    if how.dry_run {
        let rows = all.iter().map(|one| [one.name.to_string(), list(&one.from), list(&one.to)]);
        let text = format!("{}Would change {summary}.\n", table(["PARTITION", "FROM", "TO"], rows));
        return options.print(&report(&all, bytes, true), || text);
    }

    let topics =
        Vec::from_iter(BTreeSet::from_iter(survey.layout.partitions.iter().map(|it| &*it.name.topic)));
    let mut throttle = cluster.persist(async |it| Throttle::find(it, &topics, how.throttle).await).await?;
    if !all.is_empty() && !options.json {
        let pace =
            throttle.rate().map_or("full speed".into(), |rate| format!("{}/s a broker", DecimalBytes(rate)));
        note(format_args!("Changing {summary}, at {pace}. If this is interrupted, run it again."));
    }
    loop {
        let meter = &mut Meter::new([&adopted[..], &planned].concat(), options.json);
        for wave in [&adopted[..]].into_iter().chain(waves(&planned)) {
            cluster.persist(async |cluster| throttle.apply(cluster, wave).await).await?;
            let started = match std::ptr::eq(wave, &adopted[..]) {
                true => Ok(()),
                false => cluster.persist(async |cluster| start(cluster, wave, goal).await).await,
            };
            if started.is_ok() {
                wait_for(cluster, wave, meter).await?;
            }
            let clear = async |it: &mut Cluster| {
                let running = it.reassignments().await?;
                throttle.clear(it, &running).await
            };
            cluster.persist(clear).await?;
            started?;
            cluster.persist(async |cluster| check_outcome(cluster, wave).await).await?;
        }
        // Topics may have been made on the broker meanwhile.
        if !matches!(goal, Goal::Drain(_)) || adopted.is_empty() && planned.is_empty() {
            break;
        }
        (adopted, planned) = plan(&cluster.persist(Survey::take).await?, goal)?;
        all.extend(planned.iter().cloned());
    }
    elect_first_replicas(cluster, goal, &all).await;
    match options.json {
        true => output::print(output::json_line(&report(&all, bytes, false))),
        false if all.is_empty() => output::print("There is nothing to move.\n"),
        false => output::print(format_args!("Changed {}.\n", counted(all.len(), "partition"))),
    }
}

/// The moves in progress that serve the goal as they are, and those to start.
fn plan(survey: &Survey, goal: &Goal) -> Result<(Vec<Move>, Vec<Move>), Failure> {
    let Survey { layout, running, registered, .. } = survey;
    let holds_any = |id: &NodeId| layout.partitions.iter().any(|it| it.replicas.contains(id));
    let (named, what) = match goal {
        Goal::Drain(id) => (vec![*id], format!("drain broker {id}")),
        Goal::Balance { excluded } => (excluded.clone(), "rebalance".to_owned()),
        Goal::Replicas { topic, count } => {
            (Vec::new(), format!("give {topic} {}", counted(*count, "replica")))
        }
    };
    let is_leaving = |id: &NodeId| running.iter().any(|one| one.from.contains(id));
    if let Some(id) = named.iter().find(|id| !registered.contains(id) && !holds_any(id) && !is_leaving(id)) {
        return Err(Failure::failed(format!("there is no broker {id}")));
    }
    let planned = layout
        .plan(goal)
        .map_err(|why| Failure::failed(format!("cannot {what}, and nothing is moved: {why}")))?;
    let narrowed = planned
        .iter()
        .filter(|it| layout.rack_count(it.to.clone()) < layout.rack_count(it.from.clone()).min(it.to.len()));
    if let names @ [_, ..] = &Vec::from_iter(narrowed.map(|one| &one.name))[..] {
        warn(format_args!("these partitions will be in fewer racks than now: {}", abridge(names)));
    }
    let replaced = BTreeSet::from_iter(planned.iter().map(|one| &one.name));
    let adopted = running.iter().filter(|one| match goal {
        _ if replaced.contains(&one.name) => false,
        Goal::Drain(id) => one.from.contains(id),
        Goal::Balance { .. } => true,
        Goal::Replicas { topic, .. } => *one.name.topic == **topic,
    });
    Ok((adopted.cloned().collect(), planned))
}

fn waves(moves: &[Move]) -> impl Iterator<Item = &[Move]> {
    let widest = moves.iter().map(|one| one.from.len().max(one.to.len())).max().unwrap_or(1);
    moves.chunks((WAVE_REPLICAS / widest).max(1))
}

fn by_topic<T>(moves: &[Move], item: impl Fn(&Move) -> T) -> impl Iterator<Item = (String, Vec<T>)> {
    let topics = moves.chunk_by(|one, next| one.name.topic == next.name.topic);
    topics.map(move |moves| (moves[0].name.topic.to_string(), moves.iter().map(&item).collect()))
}

async fn start(cluster: &mut Cluster, moves: &[Move], goal: &Goal) -> Result<(), Setback> {
    let partition = |one: &Move| ReassignablePartition {
        partition_index: one.name.partition,
        replicas: Some(one.to.clone()),
    };
    let request = AlterPartitionReassignmentsRequest {
        timeout_ms: cluster.timeout_ms(),
        allow_replication_factor_change: matches!(goal, Goal::Replicas { .. }),
        topics: by_topic(moves, partition)
            .map(|(name, partitions)| ReassignableTopic { name, partitions })
            .collect(),
    };
    let response = cluster.ask_any(&request).await?;
    Setback::check(response.error_code, response.error_message.as_deref(), "start the moves")?;
    for topic in &response.responses {
        // A topic that has been deleted needs no move.
        for it in topic.partitions.iter().filter(|it| it.error_code != ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)
        {
            let what = format!("move {}-{}", topic.name, it.partition_index);
            Setback::check(it.error_code, it.error_message.as_deref(), what)?;
        }
    }
    Ok(())
}

async fn wait_for(cluster: &mut Cluster, moves: &[Move], meter: &mut Meter) -> Result<(), Setback> {
    loop {
        let running = cluster.persist(Cluster::reassignments).await?;
        let left = Vec::from_iter(moves.iter().filter(|one| running.contains_key(&one.name)));
        if left.is_empty() {
            return Ok(());
        }
        meter.update(cluster, &left).await;
        time::sleep(POLL_INTERVAL).await;
    }
}

/// Waits for the metadata to show the moves, which it never will if someone has cancelled or replaced one.
async fn check_outcome(cluster: &mut Cluster, moves: &[Move]) -> Result<(), Setback> {
    let mut expected = BTreeMap::from_iter(moves.iter().map(|one| (one.name.clone(), &one.to)));
    for topic in cluster.topics().await? {
        for partition in &topic.partitions {
            let (name, found) =
                (TopicPartition::new(&*topic.name, partition.partition_index), &partition.replica_nodes);
            if let Some(target) = expected.remove(&name).filter(|target| *target != found) {
                let text = format!(
                    "{name} is on {found:?} and not on {target:?}: someone else has changed its move"
                );
                return Err(Setback::new(ErrorCode::REPLICA_NOT_AVAILABLE, text));
            }
        }
    }
    Ok(())
}

/// A partition whose first replica cannot lead keeps its leader, which is no failure.
async fn elect_first_replicas(cluster: &mut Cluster, goal: &Goal, moves: &[Move]) {
    let named = waves(moves).map(|wave| {
        let topics = by_topic(wave, |one| one.name.partition);
        Some(topics.map(|(topic, partitions)| ElectLeadersTopicPartitions { topic, partitions }).collect())
    });
    let scopes = if matches!(goal, Goal::Balance { .. }) { vec![None] } else { named.collect() };
    for topic_partitions in scopes {
        let request = ElectLeadersRequest {
            election_type: ElectLeadersRequest::PREFERRED,
            topic_partitions,
            timeout_ms: cluster.timeout_ms(),
        };
        if !cluster.ask_any(&request).await.is_ok_and(|response| response.error_code.is_ok()) {
            return warn(
                "the replicas have moved, but no election could be held to make the first ones lead",
            );
        }
    }
}

fn report(moves: &[Move], bytes: u64, is_dry_run: bool) -> Value {
    let ids = |nodes: &[NodeId]| Vec::from_iter(nodes.iter().map(|id| id.0));
    let moves = moves.iter().map(|it| {
        json!({"topic": &*it.name.topic, "partition": it.name.partition, "from": ids(&it.from), "to": ids(&it.to)})
    });
    json!({"dry_run": is_dry_run, "bytes": bytes, "moves": Value::from_iter(moves)})
}

/// Shows how far the moves have got: as a bar on a terminal, and otherwise as a line now and then.
struct Meter {
    moves: Vec<Move>,
    bar: ProgressBar,
    is_quiet: bool,
    next_look: Instant,
}

impl Meter {
    fn new(moves: Vec<Move>, is_quiet: bool) -> Self {
        let style = ProgressStyle::with_template(
            "{bar:30} {decimal_bytes} of {decimal_total_bytes}, {eta} left {msg}",
        );
        let bar = if is_quiet { ProgressBar::hidden() } else { ProgressBar::no_length() };
        let next_look = time::instant() + if bar.is_hidden() { LINE_INTERVAL } else { Duration::ZERO };
        Self { moves, bar: bar.with_style(style.expect("the template is valid")), is_quiet, next_look }
    }

    async fn update(&mut self, cluster: &mut Cluster, left: &[&Move]) {
        if self.is_quiet || time::instant() < self.next_look || cluster.refresh().await.is_err() {
            return;
        }
        let (done, total) = progress(&self.moves, &read_disks(cluster).await.0);
        let awaited = left.iter().flat_map(|one| &one.to);
        let down = BTreeSet::from_iter(awaited.filter(|id| !cluster.brokers().contains_key(id)));
        let hindrance =
            if down.is_empty() { String::new() } else { format!("(down: broker {})", list(down)) };
        if self.bar.is_hidden() {
            note(format_args!("Copied {} of {} {hindrance}", DecimalBytes(done), DecimalBytes(total)));
        }
        self.bar.update(|state| {
            state.set_len(total);
            state.set_pos(done);
        });
        self.bar.set_message(hindrance);
        self.next_look =
            time::instant() + if self.bar.is_hidden() { LINE_INTERVAL } else { PROGRESS_INTERVAL };
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
