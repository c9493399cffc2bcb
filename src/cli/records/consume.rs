//! `klamm consume`: from records to lines. It joins no group, and commits nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufWriter, IsTerminal, Stdout, Write};
use std::time::Duration;

use clap::{Args, value_parser};
use klamm_protocol::batch::{BatchError, EndMarker, Record, batches};
use klamm_protocol::messages::{FetchPartition, FetchPartitionData, FetchRequest, FetchTopic};
use klamm_protocol::{ErrorCode, NodeId, Offset};
use klamm_runtime::time::{self, Instant};

use super::record_to_json;
use crate::client::{Cluster, EARLIEST, LATEST, Options, Setback, Topic};
use crate::failure::Failure;
use crate::output::{json_line, safe, warn};

const PARTITION_BYTES: i32 = 1 << 20;
const REPLY_BYTES: i32 = 16 << 20;
/// A leader with news waits for those without, so this is also the longest delay.
const IDLE_WAIT_MS: i32 = 200;
/// How often new partitions are looked for.
const REFRESH_INTERVAL: Duration = Duration::from_secs(10);

const EXAMPLES: &str = "\
Examples:
  klamm consume events
  klamm consume users --from-beginning --until-end --key-separator :
  klamm consume events --partition 2 --offset 1200 --max 10 --json

To a terminal, control characters are shown as escapes. To a pipe or a file, the bytes go as they are.";

/// Print a topic's records, one on each line
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Consume {
    /// The topic to read
    topic: String,
    /// Start with the oldest records, and not with those that come next
    #[arg(long, conflicts_with = "offset")]
    from_beginning: bool,
    /// Stop at what is the end now
    #[arg(long)]
    until_end: bool,
    /// Read this partition alone
    #[arg(short, long, value_name = "N")]
    partition: Option<i32>,
    /// Start at this offset of that partition
    #[arg(long, requires = "partition", value_parser = value_parser!(i64).range(0..))]
    offset: Option<i64>,
    /// Stop after this many records
    #[arg(short = 'n', long, value_name = "N")]
    max: Option<u64>,
    /// Print each record's key, and this after it
    #[arg(short = 'K', long, value_name = "TEXT")]
    key_separator: Option<String>,
    /// Print each record's headers first, as KEY=VALUE,... and a tab
    #[arg(long)]
    headers: bool,
    /// Leave out the records of transactions that are open or aborted
    #[arg(long)]
    committed: bool,
    #[command(flatten)]
    options: Options,
}

struct Reader<'a> {
    wish: &'a Consume,
    topic: Topic,
    refresh_at: Instant,
    /// The next offset of each partition that is not done, and where to stop in it.
    spans: BTreeMap<i32, (Offset, Offset)>,
    left: u64,
    out: BufWriter<Stdout>,
    is_terminal: bool,
}

impl Consume {
    pub async fn run(self) -> Result<(), Failure> {
        let cluster = &mut Cluster::connect(&self.options).await?;
        let topic = cluster.topic(&self.topic).await?;
        let indexes = match self.partition {
            Some(index) => vec![topic.partition(index)?.partition_index],
            None => topic.partitions.iter().map(|partition| partition.partition_index).collect(),
        };
        let starts = cluster.offsets_in(&self.topic, &indexes, EARLIEST, self.committed).await?;
        let ends = cluster.offsets_in(&self.topic, &indexes, LATEST, self.committed).await?;
        let mut spans = BTreeMap::new();
        for ((index, start), end) in starts.into_iter().zip(ends.into_values()) {
            let from = self.offset.map_or(if self.from_beginning { start } else { end }, Offset);
            if from < start || from > end {
                return Err(Failure::failed(format!(
                    "{}-{index} runs from offset {start} to {end}, and has no {from}",
                    self.topic
                )));
            }
            spans.insert(index, (from, if self.until_end { end } else { Offset(i64::MAX) }));
        }
        let (out, is_terminal) = (BufWriter::new(io::stdout()), io::stdout().is_terminal());
        let (refresh_at, left) = (time::instant() + REFRESH_INTERVAL, self.max.unwrap_or(u64::MAX));
        Reader { wish: &self, topic, refresh_at, spans, left, out, is_terminal }.read(cluster).await
    }
}

impl Reader<'_> {
    async fn read(mut self, cluster: &mut Cluster) -> Result<(), Failure> {
        let mut is_idle = false;
        loop {
            self.spans.retain(|_, (next, end)| next < end);
            if self.spans.is_empty() || self.left == 0 {
                return Ok(());
            }
            let before = self.spans.clone();
            for reply in cluster.persist(async |cluster| self.fetch(cluster, is_idle).await).await? {
                match reply.error_code {
                    ErrorCode::OFFSET_OUT_OF_RANGE => self.realign(cluster, reply.partition_index).await?,
                    _ => self.take(reply)?,
                }
            }
            self.out.flush().map_err(Failure::of_output)?;
            is_idle = self.spans == before;
        }
    }

    /// It fails only if there is trouble and nothing to show, so one partition without a leader holds up no other.
    async fn fetch(
        &mut self,
        cluster: &mut Cluster,
        is_idle: bool,
    ) -> Result<Vec<FetchPartitionData>, Setback> {
        if time::instant() >= self.refresh_at {
            self.refresh(cluster).await?;
        }
        let (mut by_leader, mut trouble) = (BTreeMap::<NodeId, Vec<_>>::new(), Ok(()));
        for (&partition, &(fetch_offset, _)) in &self.spans {
            let wanted = FetchPartition {
                partition,
                fetch_offset,
                partition_max_bytes: PARTITION_BYTES,
                ..Default::default()
            };
            trouble = trouble.and(
                self.topic
                    .leader_of(partition)
                    .map(|leader| by_leader.entry(leader).or_default().push(wanted)),
            );
        }
        let request = |mut partitions: Vec<FetchPartition>| {
            // A reply has a limit, which must not always fall on the same partitions.
            let first = klamm_runtime::random::u64() as usize % partitions.len();
            partitions.rotate_left(first);
            FetchRequest {
                max_wait_ms: if is_idle { IDLE_WAIT_MS } else { 0 },
                min_bytes: 1,
                max_bytes: REPLY_BYTES,
                isolation_level: self.wish.committed.into(),
                topics: vec![FetchTopic {
                    topic: self.topic.name.clone(),
                    topic_id: self.topic.id,
                    partitions,
                }],
                ..Default::default()
            }
        };
        let mut replies = Vec::new();
        for (_, response) in
            cluster.ask_each(by_leader.into_iter().map(|(id, it)| (id, request(it))).collect()).await
        {
            let response =
                response.and_then(|it| Setback::check(it.error_code, None, "fetch").map(|()| it.responses));
            trouble = trouble
                .and(response.map(|topics| replies.extend(topics.into_iter().flat_map(|it| it.partitions))));
        }
        for refused in replies
            .extract_if(.., |it| it.error_code.is_error() && it.error_code != ErrorCode::OFFSET_OUT_OF_RANGE)
        {
            let what = format!("read {}-{}", self.topic.name, refused.partition_index);
            trouble = trouble.and(Setback::of_partition(refused.error_code, None, what));
        }
        let has_records =
            |it: &FetchPartitionData| it.records.clone().is_some_and(|it| !it.into_bytes().is_empty());
        if trouble.is_err() {
            self.refresh_at = Instant::ORIGIN;
        }
        if replies.iter().any(has_records) { Ok(replies) } else { trouble.map(|()| replies) }
    }

    async fn refresh(&mut self, cluster: &mut Cluster) -> Result<(), Setback> {
        let topic = cluster.topic(&self.topic.name).await?;
        if topic.id != self.topic.id {
            return Err(Setback::new(
                ErrorCode::UNKNOWN_TOPIC_ID,
                format_args!("topic {} has been deleted", topic.name),
            ));
        }
        for partition in
            topic.partitions.iter().filter(|_| self.wish.partition.is_none() && !self.wish.until_end)
        {
            self.spans.entry(partition.partition_index).or_insert((Offset(0), Offset(i64::MAX)));
        }
        (self.topic, self.refresh_at) = (topic, time::instant() + REFRESH_INTERVAL);
        Ok(())
    }

    async fn realign(&mut self, cluster: &mut Cluster, index: i32) -> Result<(), Setback> {
        let (name, Some((next, _))) = (&self.topic.name, self.spans.get_mut(&index)) else { return Ok(()) };
        let start =
            cluster.offsets_in(name, &[index], EARLIEST, false).await?.remove(&index).unwrap_or_default();
        let end = cluster.offsets_in(name, &[index], LATEST, false).await?.remove(&index).unwrap_or_default();
        let nearest = (*next).min(end).max(start);
        warn(format_args!("{name}-{index} no longer has offset {next}, and is read on from {nearest}"));
        *next = nearest;
        self.spans
            .entry(index)
            .and_modify(|(_, until)| *until = if self.wish.until_end { end.min(*until) } else { *until });
        Ok(())
    }

    fn take(&mut self, reply: FetchPartitionData) -> Result<(), Failure> {
        let index = reply.partition_index;
        let Some(&(mut next, end)) = self.spans.get(&index) else { return Ok(()) };
        let (mut aborts, mut aborting) = (reply.aborted_transactions.unwrap_or_default(), BTreeSet::new());
        aborts.sort_by_key(|aborted| std::cmp::Reverse(aborted.first_offset));
        let name = self.topic.name.clone();
        for batch in batches(reply.records.unwrap_or_default().into_bytes()) {
            let corrupt = |error: BatchError| {
                Failure::failed(format!("{name}-{index} cannot be read at offset {next}: {error}"))
            };
            let batch = match batch {
                Err(BatchError::Truncated { .. }) => break,
                batch => batch.and_then(|batch| batch.verify_crc().map(|()| batch)).map_err(corrupt)?,
            };
            let header = batch.header();
            while let Some(aborted) = aborts.pop_if(|aborted| aborted.first_offset <= header.last_offset()) {
                aborting.insert(aborted.producer_id);
            }
            let is_hidden =
                header.is_control() || header.is_transactional() && aborting.contains(&header.producer_id);
            for record in batch.records() {
                let record = record.map_err(corrupt)?;
                if header.is_control() && EndMarker::of(&record).map_err(corrupt)?.is_some() {
                    aborting.remove(&header.producer_id);
                }
                if !is_hidden && (next..end).contains(&record.offset) && self.left > 0 {
                    self.left -= 1;
                    self.print(index, &record).map_err(Failure::of_output)?;
                }
            }
            next = next.max(header.next_offset());
        }
        self.spans.insert(index, (next, end));
        Ok(())
    }

    fn print(&mut self, partition: i32, record: &Record) -> io::Result<()> {
        if self.wish.options.json {
            let mut json = record_to_json(record);
            (json["topic"], json["partition"]) = (self.topic.name.as_str().into(), partition.into());
            return self.out.write_all(json_line(&json).as_bytes());
        }
        if self.wish.headers {
            for (nth, header) in record.headers.iter().enumerate() {
                self.out.write_all(if nth > 0 { b"," } else { b"" })?;
                self.print_field(Some(&header.key), "=")?;
                self.print_field(header.value.as_deref(), "")?;
            }
            self.out.write_all(b"\t")?;
        }
        if let Some(separator) = &self.wish.key_separator {
            self.print_field(record.key.as_deref(), separator)?;
        }
        self.print_field(record.value.as_deref(), "\n")
    }

    fn print_field(&mut self, field: Option<&[u8]>, after: &str) -> io::Result<()> {
        let bytes = field.unwrap_or(b"null");
        match self.is_terminal {
            true => self.out.write_all(safe(&String::from_utf8_lossy(bytes)).as_bytes())?,
            false => self.out.write_all(bytes)?,
        }
        self.out.write_all(after.as_bytes())
    }
}
