//! The image while it is being put together, and what there is to say about it.

use std::collections::BTreeMap;

use klamm_config::abridge;
use klamm_metadata::{Image, MetadataVersion, Overrides, Replay};
use klamm_protocol::records::metadata::MetadataRecord;
use klamm_protocol::{NodeId, Offset, Uuid};
use ring::digest::{Context, SHA256};

use crate::Cluster;
use crate::tree::malformed;

/// Kafka 3.9 can run it too, and it turns on no feature that a ZooKeeper cluster lacks.
const VERSION: MetadataVersion = MetadataVersion::OLDEST;

pub(crate) struct Draft {
    replay: Replay,
    obstacles: Vec<String>,
    /// Each remark, and what it is true of.
    notes: BTreeMap<String, Vec<String>>,
    pub listeners: BTreeMap<NodeId, Overrides>,
}

impl Draft {
    pub fn new() -> Self {
        let mut replay = Replay::default();
        for record in VERSION.bootstrap_records() {
            replay.apply(Offset(0), &record).expect("feature levels fit an empty image");
        }
        Self { replay, obstacles: Vec::new(), notes: BTreeMap::new(), listeners: BTreeMap::new() }
    }

    pub fn image(&self) -> &Image {
        self.replay.image()
    }

    /// Adds what the znode at `path` has given.
    pub fn add(&mut self, path: &str, record: impl Into<MetadataRecord>) -> Result<(), String> {
        let record = record.into();
        // The encoder would cut a text that is too long.
        if !MetadataRecord::decode(VERSION.encode(&record)).is_ok_and(|(stored, _)| stored == record) {
            return Err(malformed(
                path,
                format_args!("KRaft has no room for a text of over {} bytes", i16::MAX),
            ));
        }
        self.replay.apply(Offset(0), &record).map_err(|error| malformed(path, error))
    }

    /// A step that fails becomes an obstacle, so that one run shows them all.
    pub fn attempt(&mut self, step: impl FnOnce(&mut Self) -> Result<(), String>) {
        if let Err(obstacle) = step(self) {
            self.refuse(obstacle);
        }
    }

    pub fn refuse(&mut self, obstacle: String) {
        self.obstacles.push(obstacle);
    }

    pub fn note(&mut self, remark: impl Into<String>, subject: &str) {
        self.notes.entry(remark.into()).or_default().push(subject.escape_debug().to_string());
    }

    pub fn finish(self, id: String) -> Cluster {
        let notes =
            self.notes.into_iter().map(|(remark, subjects)| format!("{remark}: {}", abridge(subjects)));
        Cluster {
            id,
            image: self.replay.image().clone(),
            obstacles: self.obstacles,
            notes: notes.collect(),
            listeners: self.listeners,
        }
    }
}

/// An id that depends on nothing but `parts`. Directories keep the ids of topics, so the recipe must never change.
pub(crate) fn derived_id(parts: &[&str]) -> Uuid {
    let mut hash = Context::new(&SHA256);
    for part in parts {
        hash.update(&(part.len() as u64).to_be_bytes());
        hash.update(part.as_bytes());
    }
    Uuid::from_random(u128::from_be_bytes(
        *hash.finish().as_ref().first_chunk().expect("SHA-256 has 32 bytes"),
    ))
}
