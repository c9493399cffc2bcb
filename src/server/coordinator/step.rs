//! One decision's view of the world, and what it leaves for its shard to do.

use std::sync::Arc;

use bytes::Bytes;
use klamm_config::{LogConfig, NodeConfig};
use klamm_metadata::Image;
use klamm_protocol::batch::{self, BatchBuilder, Compression, ValidBatch};
use klamm_protocol::{ErrorCode, ProducerEpoch, ProducerId};
use klamm_runtime::sync::oneshot;
use klamm_runtime::time::Now;

use super::shard::Seat;

/// Records are not worth compressing once they are this many times larger than a batch may be.
const MAX_COMPRESSION_RATIO: usize = 32;
/// Before compression, whatever the topic allows.
const MAX_WRITE_BYTES: usize = 1 << 30;

/// Where the answer to a request goes. Dropping it answers NOT_COORDINATOR.
pub(crate) type Replier<T> = oneshot::Sender<Result<T, ErrorCode>>;

/// Sends a reply that was held back, or an error in its place.
pub(super) type Release = Box<dyn FnOnce(Result<(), ErrorCode>) + Send>;

pub(crate) struct Step {
    pub(super) now: Now,
    pub(super) image: Arc<Image>,
    pub(super) config: Arc<NodeConfig>,
    pub(super) seat: Arc<Seat>,
    pub(super) writes: Writes,
    pub(super) releases: Vec<Release>,
}

impl Step {
    /// Answers once all that has been written so far is committed.
    pub(super) fn reply<T: Send + 'static>(&mut self, replier: Replier<T>, answer: Result<T, ErrorCode>) {
        self.releases.push(Box::new(move |committed| drop(replier.send(committed.and(answer)))));
    }
}

/// The batches of one step. They are checked as they are made, while the machine can still take no for an answer.
pub(super) struct Writes {
    config: Arc<LogConfig>,
    compression: Compression,
    wall_ms: i64,
    pub batches: Vec<ValidBatch>,
    /// Whether a write was refused.
    pub overflowed: bool,
}

impl Writes {
    pub fn new(config: Arc<LogConfig>, compression: Compression, now: Now) -> Self {
        Self { config, compression, wall_ms: now.wall_ms, batches: Vec::new(), overflowed: false }
    }

    pub fn max_batch_bytes(&self) -> usize {
        self.config.rules.max_batch_bytes.min(self.config.segment_bytes.try_into().unwrap_or(usize::MAX))
    }

    /// Makes one batch of one or more keys and values. False if the log would refuse it for its size.
    pub fn push(&mut self, records: impl Iterator<Item = (Bytes, Option<Bytes>)>) -> bool {
        self.keep(self.build(BatchBuilder::new(), records), 0)
    }

    /// As [`Self::push`], for records that count only if the producer's transaction commits.
    pub fn push_transactional(
        &mut self,
        producer_id: ProducerId,
        producer_epoch: ProducerEpoch,
        records: impl Iterator<Item = (Bytes, Option<Bytes>)>,
    ) -> bool {
        let builder = BatchBuilder::new().producer(producer_id, producer_epoch, 0).transactional();
        self.keep(self.build(builder, records), 0)
    }

    /// As [`Self::push`], for a record that must still fit when it has grown by `spare_bytes`.
    pub fn push_with_room(&mut self, record: (Bytes, Option<Bytes>), spare_bytes: usize) -> bool {
        self.keep(self.build(BatchBuilder::new(), [record].into_iter()), spare_bytes)
    }

    fn keep(&mut self, batch: Option<ValidBatch>, spare_bytes: usize) -> bool {
        let batch = batch.filter(|batch| batch.size() + spare_bytes <= self.max_batch_bytes());
        let fits = batch.is_some();
        self.overflowed |= !fits;
        self.batches.extend(batch);
        fits
    }

    fn build(
        &self,
        builder: BatchBuilder,
        records: impl Iterator<Item = (Bytes, Option<Bytes>)>,
    ) -> Option<ValidBatch> {
        let ratio = if self.compression == Compression::None { 1 } else { MAX_COMPRESSION_RATIO };
        let limit = self.max_batch_bytes().saturating_mul(ratio).min(MAX_WRITE_BYTES);
        let mut builder = builder.compression(self.compression);
        for (key, value) in records {
            if builder.size_with(self.wall_ms, Some(&key), value.as_deref()) > limit {
                return None;
            }
            builder.push(self.wall_ms, Some(&key), value.as_deref());
        }
        // As a producer's would be, so that the topic's compression and timestamp type hold here too.
        batch::validate(builder.build().to_bytes(), &self.config.rules, self.wall_ms).ok()
    }
}
