//! `klamm cluster history`: replays the metadata log, and tells what each record has changed.

use std::io::{self, BufWriter, Write};

use clap::Args;
use klamm_metadata::Replay;
use klamm_protocol::batch::{ControlType, Record, RecordBatch};
use klamm_protocol::codec::Message;
use klamm_protocol::records::control::LeaderChangeMessage;
use klamm_protocol::records::metadata::MetadataRecord;
use klamm_protocol::{NodeId, Offset};
use serde_json::json;

use super::metadata_log::MetadataLog;
use super::sentences::{Sentence, Subject, tell};
use crate::client::{Cluster, Options};
use crate::failure::Failure;
use crate::output::{self, json_line, note, safe};

const EXAMPLES: &str = "\
Examples:
  klamm cluster history --topic events
  klamm cluster history --broker 3 --bootstrap-controller controller-1:9093";

/// Tell what the metadata log still holds: fencings, elections, ISR changes and more
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct History {
    /// Only this topic's changes, and the changes of brokers that caused them
    #[arg(long, value_name = "NAME")]
    topic: Option<String>,

    /// Only what concerns this broker
    #[arg(long, value_name = "ID")]
    broker: Option<i32>,

    /// Ask these controllers, and no broker
    #[arg(long, value_name = "HOST:PORT,...")]
    bootstrap_controller: Option<String>,
}

struct Line {
    offset: Offset,
    timestamp: i64,
    sentence: Sentence,
}

impl History {
    pub async fn run(self, options: &Options) -> Result<(), Failure> {
        let cluster = &mut Cluster::reach(options, self.bootstrap_controller.as_deref()).await?;
        let mut log = MetadataLog::find(cluster, self.bootstrap_controller.is_some()).await?;
        let (mut replay, mut decision) = (oldest_state(&mut log, cluster, options).await?, Vec::new());
        let mut knows_topic = self.topic.as_ref().is_none_or(|name| replay.image().topic(name).is_some());
        let mut knows_broker = self.broker.is_none_or(|id| replay.image().broker(NodeId(id)).is_some());
        let mut out = BufWriter::new(io::stdout());
        while !log.is_at_end() {
            let (position, batches) = (log.position(), log.read(cluster).await?);
            if batches.is_empty() {
                (replay, decision) = (oldest_state(&mut log, cluster, options).await?, Vec::new());
                if log.position() <= position {
                    return Err(Failure::failed(format!(
                        "the controller has no metadata at offset {position}"
                    )));
                }
            }
            for batch in &batches {
                follow(&mut replay, batch, &mut decision)?;
                if !replay.in_transaction() {
                    knows_topic |= decision.iter().any(|line| self.is_of_topic(line));
                    knows_broker |= decision.iter().any(|line| self.is_of_broker(line));
                    self.write(&mut out, std::mem::take(&mut decision), options.json)
                        .map_err(Failure::of_output)?;
                }
            }
        }
        out.flush().map_err(Failure::of_output)?;
        match (self.topic.filter(|_| !knows_topic), self.broker.filter(|_| !knows_broker)) {
            (Some(name), _) => Err(Failure::failed(format!("the metadata log knows of no topic {name:?}"))),
            (_, Some(id)) => Err(Failure::failed(format!("the metadata log knows of no broker {id}"))),
            (None, None) => Ok(()),
        }
    }

    fn is_of_topic(&self, line: &Line) -> bool {
        self.topic
            .as_ref()
            .is_none_or(|name| matches!(&line.sentence.subject, Subject::Topic(it) if **it == **name))
    }

    fn is_of_broker(&self, line: &Line) -> bool {
        self.broker.is_none_or(|id| line.sentence.brokers.contains(&NodeId(id)))
    }

    /// The records of a batch were decided together. Those about brokers are the causes, and so come first.
    fn write(&self, out: &mut impl Write, mut decision: Vec<Line>, is_json: bool) -> io::Result<()> {
        let is_wanted = |line: &Line| self.is_of_topic(line) && self.is_of_broker(line);
        let effects = decision
            .iter()
            .filter(|line| is_wanted(line) && matches!(line.sentence.subject, Subject::Topic(_)));
        let involved =
            std::collections::BTreeSet::from_iter(effects.flat_map(|line| line.sentence.brokers.clone()));
        let is_cause = |line: &Line| line.sentence.subject == Subject::Broker;
        decision.retain(|it| {
            is_wanted(it) || is_cause(it) && it.sentence.brokers.iter().any(|id| involved.contains(id))
        });
        decision.sort_by_key(|line| !is_cause(line));
        for Line { offset, timestamp, sentence } in decision {
            let time = output::time(timestamp);
            if is_json {
                let topic = if let Subject::Topic(name) = &sentence.subject { Some(&**name) } else { None };
                let brokers = Vec::from_iter(sentence.brokers.iter().map(|id| id.0));
                let line = json!({"offset": offset.0, "time": time, "topic": topic, "brokers": brokers, "text": sentence.text});
                out.write_all(json_line(&line).as_bytes())?;
            } else {
                writeln!(out, "{time}  {}", safe(&sentence.text))?;
            }
        }
        Ok(())
    }
}

async fn oldest_state(
    log: &mut MetadataLog,
    cluster: &mut Cluster,
    options: &Options,
) -> Result<Replay, Failure> {
    let mut replay = Replay::default();
    for batch in log.rewind(cluster).await? {
        follow(&mut replay, &batch, &mut Vec::new())?;
    }
    if log.position() > Offset(0) && !options.json {
        note(format_args!("The log starts at offset {}. What came before has been trimmed.", log.position()));
    }
    Ok(replay)
}

fn follow(replay: &mut Replay, batch: &RecordBatch, lines: &mut Vec<Line>) -> Result<(), Failure> {
    let base = batch.header().base_offset;
    let unreadable = |cause: &dyn std::fmt::Display| {
        Failure::failed(format!("cannot read the metadata at offset {base}: {cause}"))
    };
    for record in batch.records() {
        let record = record.map_err(|error| unreadable(&error))?;
        let (offset, timestamp) = (record.offset, record.timestamp);
        let sentence = if batch.header().is_control() {
            new_controller(&record, batch)
        } else {
            let (record, _) =
                MetadataRecord::decode(record.value.unwrap_or_default()).map_err(|it| unreadable(&it))?;
            let before = replay.pending().clone();
            replay.apply(offset, &record).map_err(|error| unreadable(&error))?;
            tell(&record, &before, replay.pending())
        };
        lines.extend(sentence.map(|sentence| Line { offset, timestamp, sentence }));
    }
    Ok(())
}

fn new_controller(record: &Record, batch: &RecordBatch) -> Option<Sentence> {
    ControlType::of(record).ok()?.filter(|&kind| kind == ControlType::LeaderChange)?;
    let value = record.value.clone()?;
    let version = i16::from_be_bytes(*value.first_chunk()?);
    let id = LeaderChangeMessage::from_bytes(value, version).ok()?.leader_id;
    let text = format!("Node {id} became the controller, in epoch {}.", batch.header().leader_epoch);
    Some(Sentence { subject: Subject::Cluster, brokers: vec![id], text })
}
