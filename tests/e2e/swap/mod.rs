//! Directories that change hands: `klamm storage check`, the refusals of a start, and what older programs have left.
//!
//! The swaps with Kafka itself are in `reference::swap`.

mod check;
pub mod everything;
mod past;
mod way_back;

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use klamm_protocol::batch::{BatchBuilder, batches};
use klamm_protocol::records::metadata::MetadataRecord;
use klamm_protocol::{LeaderEpoch, Offset};

use crate::harness::*;

const METADATA: &str = "__cluster_metadata-0";

/// The exit code of `klamm storage check`, and its report.
pub fn check(node: &Node, flags: &[&str]) -> (i32, String) {
    let output =
        klamm().args(["storage", "check", "-c"]).arg(node.properties()).args(flags).output().unwrap();
    (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[track_caller]
pub fn assert_check(node: &Node, flags: &[&str], code: i32, words: &[&str]) -> String {
    let (found, report) = check(node, flags);
    assert!(found == code && words.iter().all(|word| report.contains(word)), "exit code {found}: {report}");
    report
}

/// The offset and the epoch with which a segment would go on.
fn end_of(segment: &Path) -> (Offset, LeaderEpoch) {
    let last = batches(fs::read(segment).unwrap().into()).last().map(|batch| *batch.unwrap().header());
    last.map_or((Offset(0), LeaderEpoch(0)), |header| (header.next_offset(), header.leader_epoch))
}

/// Adds a batch to a partition of a stopped node, as another program might have written it.
fn plant(node: &Node, partition: &str, batch: &mut BatchBuilder) {
    let segment = node.files(partition, "log").pop().unwrap();
    let (mut batch, (offset, epoch)) = (batch.build(), end_of(&segment));
    batch.assign(offset, epoch);
    File::options().append(true).open(segment).unwrap().write_all(&batch.to_bytes()).unwrap();
}

/// Adds records that only Kafka's controller would write.
fn plant_metadata(node: &Node, records: impl IntoIterator<Item: Into<MetadataRecord>>) {
    let mut batch = BatchBuilder::new();
    for record in records {
        batch.push(now_ms(), None, Some(&record.into().encode(0)));
    }
    plant(node, METADATA, &mut batch);
}
