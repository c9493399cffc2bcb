//! `klamm produce`: from lines to records.

use std::io::{self, BufRead, BufReader, Read};

use bytes::Bytes;
use clap::builder::NonEmptyStringValueParser;
use clap::{Args, ValueEnum};
use klamm_protocol::Offset;
use klamm_protocol::batch::{Compression, Record, RecordHeader};
use klamm_runtime::time;
use serde_json::Value;

use super::bytes_from_json;
use super::producer::Producer;
use crate::client::{Cluster, Options};
use crate::failure::Failure;
use crate::settings;

const MAX_LINE_BYTES: usize = 64 << 20;
/// What has been read is sent when it is this much, or when no more is waiting.
const READ_BYTES: usize = 1 << 20;

const EXAMPLES: &str = "\
Examples:
  echo hello | klamm produce events
  klamm produce users --key-separator : --header source=import < users.txt
  klamm consume old --from-beginning --until-end --json | klamm produce new --json

With --json each line is an object with value, and perhaps key, headers and timestamp.
It ends when every line has reached all replicas in sync, each once and in order.";

/// Write each line of standard input as a record
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Produce {
    /// The topic to write to
    topic: String,
    /// Take what comes before this in a line as its key. Keys go to the partitions that Java clients choose
    #[arg(short = 'K', long, value_name = "TEXT", value_parser = NonEmptyStringValueParser::new(), conflicts_with = "key")]
    key_separator: Option<String>,
    /// The key of every record that has none
    #[arg(short, long)]
    key: Option<String>,
    /// A header for every record; may be repeated
    #[arg(short = 'H', long, value_name = "KEY=VALUE")]
    header: Vec<String>,
    /// Write to this partition alone
    #[arg(short, long, value_name = "N")]
    partition: Option<i32>,
    #[arg(long, value_name = "CODEC", default_value = "none")]
    compression: Codec,
    #[command(flatten)]
    options: Options,
}

/// In the order of their ids.
#[derive(Clone, Copy, ValueEnum)]
enum Codec {
    None,
    Gzip,
    Snappy,
    Lz4,
    Zstd,
}

impl Produce {
    pub async fn run(self) -> Result<(), Failure> {
        let copy = |text: &str| Bytes::copy_from_slice(text.as_bytes());
        let headers = settings::pairs("--header", &self.header)?.into_iter();
        let headers = Vec::from_iter(
            headers.map(|(key, value)| RecordHeader { key: copy(key), value: Some(copy(value)) }),
        );
        let (cluster, compression) =
            (Cluster::connect(&self.options).await?, Compression::ALL[self.compression as usize]);
        let mut producer = Producer::start(cluster, &self.topic, self.partition, compression).await?;
        let (mut input, mut records, mut bytes) =
            (BufReader::with_capacity(READ_BYTES, io::stdin()), Vec::new(), 0);
        for number in 1.. {
            let line = read_line(&mut input, number == 1);
            let is_end = matches!(line, Ok(None));
            match line.and_then(|line| line.map_or(Ok(None), |line| self.parse(line))) {
                Ok(Some(mut record)) => {
                    bytes += record.value.as_ref().map_or(0, Bytes::len) + size_of::<Record>();
                    record.headers.extend(headers.iter().cloned());
                    records.push(Record { key: record.key.or(self.key.as_deref().map(copy)), ..record });
                }
                Ok(None) => {}
                Err(problem) => {
                    producer.send(records).await?;
                    return Err(Failure::failed(format!(
                        "line {number}: {problem}. The lines before it have been written"
                    )));
                }
            }
            if bytes >= READ_BYTES || !input.buffer().contains(&b'\n') {
                producer.send(std::mem::take(&mut records)).await?;
                bytes = 0;
            }
            if is_end {
                break;
            }
        }
        Ok(())
    }

    /// `None` for a line that stands for no record.
    fn parse(&self, line: Bytes) -> Result<Option<Record>, String> {
        let mut record = Record {
            offset: Offset::NONE,
            timestamp: time::wall_ms(),
            key: None,
            value: None,
            headers: Vec::new(),
        };
        if self.options.json {
            return if line.trim_ascii().is_empty() { Ok(None) } else { from_json(&line, record).map(Some) };
        }
        record.value = Some(line.clone());
        if let Some(separator) = self.key_separator.as_deref().map(str::as_bytes) {
            if line.trim_ascii().is_empty() {
                return Ok(None);
            }
            let at = line
                .windows(separator.len())
                .position(|it| it == separator)
                .ok_or("it has no key separator")?;
            (record.key, record.value) = (Some(line.slice(..at)), Some(line.slice(at + separator.len()..)));
        }
        Ok(Some(record))
    }
}

/// Without its end, and the first without a byte order mark.
fn read_line(input: &mut impl BufRead, is_first: bool) -> Result<Option<Bytes>, String> {
    let mut line = Vec::new();
    match input.take(MAX_LINE_BYTES as u64 + 1).read_until(b'\n', &mut line) {
        Ok(0) => return Ok(None),
        Ok(..=MAX_LINE_BYTES) => {}
        Ok(_) => return Err(format!("it is longer than {} MiB", MAX_LINE_BYTES >> 20)),
        Err(error) => return Err(format!("it cannot be read: {error}")),
    }
    let line = Bytes::from(line);
    let text = line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n")).unwrap_or(&line);
    Ok(Some(line.slice_ref(text.strip_prefix("\u{feff}".as_bytes()).filter(|_| is_first).unwrap_or(text))))
}

fn from_json(line: &[u8], blank: Record) -> Result<Record, String> {
    let object: Value = serde_json::from_slice(line)
        .map_err(|error| format!("it is not JSON, at column {}", error.column()))?;
    let value = bytes_from_json(object.get("value").ok_or("expected an object with a value")?)?;
    let header = |it: &Value| {
        let key = bytes_from_json(&it["key"])?.ok_or("a header needs a key")?;
        Ok(RecordHeader { key, value: bytes_from_json(&it["value"])? })
    };
    let headers = match &object["headers"] {
        Value::Null => Vec::new(),
        Value::Array(headers) => headers.iter().map(header).collect::<Result<_, &str>>()?,
        _ => return Err("headers is a list of objects, each with a key and a value".into()),
    };
    let timestamp = match &object["timestamp"] {
        Value::Null => blank.timestamp,
        given => given.as_i64().ok_or("timestamp is a number of milliseconds")?,
    };
    Ok(Record { timestamp, key: bytes_from_json(&object["key"])?, value, headers, ..blank })
}
