//! `klamm dump-log`: shows a file of a log directory. It only reads, so it is safe beside a running node.

mod entries;
mod meaning;

use std::io::{self, BufWriter, Stdout, Write};
use std::path::{Path, PathBuf};

use clap::Args;
use klamm_protocol::Offset;
use klamm_protocol::batch::{BatchHeader, RecordBatch};
use klamm_runtime::fs::{Disk, File};
pub use meaning::may_be_secret;
use meaning::{Contents, explain};
use serde_json::{Value, json};

use crate::client::Options;
use crate::failure::Failure;
use crate::output::json_line;
use crate::records::record_to_json;

const EXAMPLES: &str = "\
Examples:
  klamm dump-log data/events-0/00000000000000000000.log
  klamm dump-log data/__cluster_metadata-0/*.log --json
  klamm dump-log data/events-0/00000000000000000000.timeindex

It reads .log, .index, .timeindex, .txnindex, .snapshot and metadata .checkpoint files, and needs no cluster.
It exits with 1 if a file is damaged, after showing what can be read.";

/// Show the contents of segments, indexes and snapshots
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct DumpLog {
    /// The files to show, in this order
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Whose records they are [default: by the name of the file's folder]
    #[arg(long = "as", value_name = "KIND")]
    contents: Option<Contents>,
    /// Show the batches, and not their records
    #[arg(long)]
    batches: bool,
    #[command(flatten)]
    options: Options,
}

/// Writes one line for each thing in a file.
struct Lines {
    out: BufWriter<Stdout>,
    is_json: bool,
}

impl Lines {
    /// As text, the fields come in this order.
    fn write(&mut self, kind: &str, fields: &[(&str, Value)]) -> Result<(), Failure> {
        let line = if self.is_json {
            json_line(&Value::from_iter(fields.iter().cloned().chain([("kind", kind.into())])))
        } else {
            let fields =
                fields.iter().map(|(name, value)| format!(" {name}={}", json_line(value).trim_end()));
            format!("{}{kind}{}\n", if kind == "record" { "  " } else { "" }, String::from_iter(fields))
        };
        self.out.write_all(line.as_bytes()).map_err(Failure::of_output)
    }
}

impl DumpLog {
    pub async fn run(self) -> Result<(), Failure> {
        let mut lines = Lines { out: BufWriter::new(io::stdout()), is_json: self.options.json };
        let mut failure: Option<Failure> = None;
        for path in &self.files {
            if self.files.len() > 1 {
                lines.write("file", &[("path", path.display().to_string().into())])?;
            }
            let outcome = self.dump(path, &mut lines).await;
            lines.out.flush().map_err(Failure::of_output)?;
            // One bad file hides no other. The last failure gives the exit code.
            if let Some(earlier) = outcome.err().and_then(|latest| failure.replace(latest)) {
                earlier.report();
            }
        }
        failure.map_or(Ok(()), Err)
    }

    async fn dump(&self, path: &Path, lines: &mut Lines) -> Result<(), Failure> {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let kinds = ["log", "checkpoint", "index", "timeindex", "txnindex", "snapshot"];
        if Disk::inline().metadata(path).await.map_err(Failure::failed)?.is_dir {
            return Err(Failure::usage(format!("{path:?} is a directory; name the files in it")));
        }
        // A file that is being replaced or deleted has one more suffix.
        let Some(kind) = name.rsplit('.').find(|part| kinds.contains(part)) else {
            return Err(Failure::usage(format!("{path:?} has none of the extensions {}", kinds.join(", "))));
        };
        let file = Disk::inline().open_read(path).await.map_err(Failure::failed)?;
        let base = name.split('.').next().and_then(|digits| digits.parse().ok()).map_or(Offset(0), Offset);
        match kind {
            "log" => {
                self.dump_batches(&file, self.contents.unwrap_or_else(|| Contents::of(path)), lines).await
            }
            "checkpoint" => self.dump_batches(&file, Contents::Metadata, lines).await,
            "snapshot" => entries::dump_producers(&file, lines).await,
            _ => entries::dump_index(&file, kind, base, lines).await,
        }
    }

    async fn dump_batches(&self, file: &File, contents: Contents, lines: &mut Lines) -> Result<(), Failure> {
        let (mut position, mut first_flaw) = (0, None);
        loop {
            let head = file.read_at(position, BatchHeader::SIZE).await.map_err(Failure::failed)?;
            // Kafka can make its files longer in advance.
            if head.iter().all(|&byte| byte == 0) {
                return first_flaw.map_or(Ok(()), Err);
            }
            let size = BatchHeader::parse(&head).map_err(|flaw| damaged(file, position, flaw))?.size();
            let bytes = file.read_at(position, size).await.map_err(Failure::failed)?;
            let batch = RecordBatch::parse(bytes).map_err(|flaw| damaged(file, position, flaw))?;
            let mut soundness = batch.verify_crc();
            lines.write("batch", &batch_fields(&batch, position, soundness.is_ok()))?;
            for record in
                batch.records().take(if self.batches || soundness.is_err() { 0 } else { usize::MAX })
            {
                let Ok(record) = record.map_err(|flaw| soundness = Err(flaw)) else { break };
                let mut json = record_to_json(&record);
                let mut fields = Vec::from(["offset", "timestamp"].map(|name| (name, json[name].take())));
                let plain = ["key", "value", "headers"].map(|name| (name, json[name].take()));
                fields.extend(explain(contents, batch.header(), &record).unwrap_or(plain.into()));
                lines.write("record", &fields)?;
            }
            first_flaw = first_flaw.or(soundness.err().map(|flaw| damaged(file, position, flaw)));
            position += size as u64;
        }
    }
}

fn batch_fields(batch: &RecordBatch, position: u64, is_valid: bool) -> [(&'static str, Value); 14] {
    let header = batch.header();
    let codec =
        header.compression().map_or("unknown".to_owned(), |codec| format!("{codec:?}").to_lowercase());
    [
        ("base_offset", json!(header.base_offset.0)),
        ("last_offset", json!(header.last_offset().0)),
        ("records", json!(header.record_count)),
        ("position", json!(position)),
        ("bytes", json!(batch.size())),
        ("leader_epoch", json!(header.leader_epoch.0)),
        ("max_timestamp", json!(header.max_timestamp)),
        ("compression", json!(codec)),
        ("producer_id", json!(header.producer_id.0)),
        ("producer_epoch", json!(header.producer_epoch.0)),
        ("base_sequence", json!(header.base_sequence)),
        ("transactional", json!(header.is_transactional())),
        ("control", json!(header.is_control())),
        ("valid", json!(is_valid)),
    ]
}

fn damaged(file: &File, position: u64, flaw: impl std::fmt::Display) -> Failure {
    Failure::failed(format!("{:?} is damaged at byte {position}: {flaw}", file.path()))
}
