//! The records of the decision that is being made.
//!
//! A record is applied as it is written, so each step of a decision builds on the steps before (KAFKA-13173).

use std::mem;

use bytes::Bytes;
use klamm_hooks::{buggify, probe};
use klamm_metadata::{Image, METADATA_VERSION, MetadataVersion, Replay};
use klamm_protocol::records::metadata::{BeginTransactionRecord, EndTransactionRecord, MetadataRecord};

use crate::Turn;

/// Half of what the quorum allows in a batch.
pub(crate) const MAX_BATCH_BYTES: usize = 4 << 20;
/// The most that a batch spends on a record beside its value.
const RECORD_OVERHEAD: usize = 24;

/// What the controller has decided.
///
/// Its own state reflects the records already. So append them all, from the turn's `next_offset` and before
/// the next decision, or else drop the controller.
#[derive(Debug)]
#[must_use]
pub struct Decision<T> {
    /// The values of the records, one list for each batch.
    pub batches: Vec<Vec<Bytes>>,
    /// To be sent once the log's end is committed: even without records, it may depend on earlier ones.
    pub reply: T,
}

pub(crate) struct Journal {
    replay: Replay,
    version: MetadataVersion,
    values: Vec<Bytes>,
}

impl Journal {
    pub fn new(replay: Replay, version: MetadataVersion) -> Self {
        Self { replay, version, values: Vec::new() }
    }

    pub fn image(&self) -> &Image {
        self.replay.image()
    }

    /// As [`Self::image`], with what has been written in a transaction that is still open.
    pub fn pending(&self) -> &Image {
        self.replay.pending()
    }

    pub fn version(&self) -> MetadataVersion {
        self.version
    }

    /// The one change without a record: the quorum keeps this level in its own control records.
    pub fn set_kraft_version(&mut self, level: i16) {
        self.replay.set_kraft_version(level);
    }

    pub fn size_of(&self, record: &MetadataRecord) -> usize {
        self.version.encode(record).len()
    }

    /// A record that cannot be replayed would stop every node, so it stops this one before it reaches the log.
    pub fn write(&mut self, record: impl Into<MetadataRecord>) {
        let record = record.into();
        let value = self.version.encode(&record);
        assert!(value.len() < MAX_BATCH_BYTES, "a {} does not fit a batch", record.name());
        // The offset is settled when the decision ends.
        if let Err(error) = self.replay.apply(self.image().offset(), &record) {
            panic!("the controller cannot replay its own decision: {error}");
        }
        self.values.push(value);
        if let MetadataRecord::FeatureLevel(feature) = record
            && feature.name == METADATA_VERSION
        {
            self.version = MetadataVersion::from_level(feature.feature_level).unwrap_or(self.version);
        }
    }

    /// Ends a decision. One that needs several batches becomes a metadata transaction (KIP-868).
    pub fn decide<T>(&mut self, turn: Turn, reply: T) -> Decision<T> {
        let is_split = self.values.len() > 1 && buggify!("controller.splits_a_small_decision");
        let limit = if is_split { 0 } else { MAX_BATCH_BYTES };
        if self.values.iter().map(weight).sum::<usize>() > limit {
            probe!("controller.decision_spans_batches");
            self.values.insert(0, self.version.encode(&BeginTransactionRecord { name: None }.into()));
            self.values.push(self.version.encode(&EndTransactionRecord {}.into()));
        }
        self.end(turn, limit, reply)
    }

    /// Ends a decision that has written its own transaction records.
    pub fn decide_as_written<T>(&mut self, turn: Turn, reply: T) -> Decision<T> {
        self.end(turn, MAX_BATCH_BYTES, reply)
    }

    /// A batch takes one record, and then as many as keep it within `limit`.
    fn end<T>(&mut self, turn: Turn, limit: usize, reply: T) -> Decision<T> {
        assert!(!self.replay.in_transaction(), "a decision leaves no transaction open");
        assert!(turn.next_offset > self.image().offset(), "the log is behind the controller");
        if !self.values.is_empty() {
            self.replay.skip_to(turn.next_offset + (self.values.len() as i64 - 1));
        }
        let mut batches: Vec<Vec<Bytes>> = Vec::new();
        let mut room = 0;
        for value in mem::take(&mut self.values) {
            if weight(&value) > room {
                batches.push(Vec::new());
                room = limit;
            }
            room = room.saturating_sub(weight(&value));
            batches.last_mut().expect("a batch was just started").push(value);
        }
        Decision { batches, reply }
    }
}

fn weight(value: &Bytes) -> usize {
    value.len() + RECORD_OVERHEAD
}
