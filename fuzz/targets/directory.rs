//! Damage to what a node reads before it joins its quorum: the metadata log, its snapshots, `quorum-state`,
//! `bootstrap.checkpoint`, `meta.properties` and each `partition.metadata`.

#![no_main]
#![allow(clippy::disallowed_methods, clippy::disallowed_types)]

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use klamm_config::StaticConfig;
use klamm_fuzz::damage::{Damage, Files, scratch_directory};
use klamm_server::storage::{Depth, Report, Successor, check};

static ROOT: LazyLock<PathBuf> = LazyLock::new(scratch_directory);
static SOUND: LazyLock<Files> = LazyLock::new(|| {
    let files = Files::read(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/fixtures/0.1.0"));
    files.write(&ROOT);
    let report = inspect(Successor::Klamm);
    assert!(report.is_complete, "the sound files are not read to their end: {report:?}");
    files
});

fn inspect(successor: Successor) -> Report {
    let mut settings = StaticConfig::default();
    settings.set("log.dirs", ROOT.to_str().unwrap());
    klamm_runtime::block_on(check(settings.for_single_node(), successor, Depth::EveryBatch))
}

libfuzzer_sys::fuzz_target!(|input: (bool, Damage<'_>)| {
    let (is_for_kafka, damage) = input;
    let is_read = |path: &str| path.contains("meta") || path.starts_with("bootstrap");
    let damaged = damage.inflict(&SOUND, &ROOT, is_read);
    let report = inspect(if is_for_kafka { Successor::Kafka } else { Successor::Klamm });
    assert!(report.is_complete || !report.blockers.is_empty(), "a refusal names its cause");
    std::fs::write(ROOT.join(damaged), &SOUND.0[damaged]).unwrap();
});
