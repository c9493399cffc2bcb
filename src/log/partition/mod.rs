//! One partition's log.
//!
//! - There is always a segment. The last is the active one, and only it is written to.
//! - Log start ≤ high watermark ≤ log end, and the recovery point is at most the log end.
//! - An operation that fails changes nothing, or else takes the log offline.

mod append;
mod close;
mod compact;
mod flush;
mod marks;
mod read;
mod relocate;
mod replicate;
mod retention;
mod search;
mod transactions;
mod truncate;
mod vouch;

use std::collections::VecDeque;
use std::sync::Arc;

use klamm_clock::Now;
use klamm_config::LogConfig;
use klamm_metadata::is_internal_topic;
use klamm_protocol::{DirectoryId, LeaderEpoch, Offset, TopicId, TopicPartition};
use klamm_runtime::fs::Room;

use append::Tenure;
pub use append::{Appended, Origin};
pub(crate) use close::Staged;
use compact::Compaction;
pub use compact::Urgency;
use flush::Durability;
pub use flush::{Flush, Flushed};
pub(crate) use marks::{Mark, Marks};
use read::Tail;
pub use read::{Bound, Fetched};
pub(crate) use relocate::Holding;
pub use relocate::Holdings;
pub use retention::SegmentFacts;
pub use search::{TimeSearch, TimestampOffset};
pub use transactions::TransactionState;

use crate::epochs::Epochs;
use crate::files::Folder;
use crate::producers::Producers;
use crate::segment::Segment;
use crate::storage::Checkpoint;
use crate::{Error, Result};

/// Which log this is, and where.
#[derive(Clone)]
pub(crate) struct Home {
    pub partition: TopicPartition,
    pub topic_id: TopicId,
    pub directory_id: DirectoryId,
    pub folder: Arc<Folder>,
    pub marks: Arc<Marks>,
    pub checkpoint: Checkpoint,
}

/// What creation or recovery found in a folder.
#[derive(Default)]
pub(crate) struct Contents {
    pub segments: VecDeque<Segment>,
    pub start: Offset,
    pub high_watermark: Offset,
    pub recovery_point: Offset,
    pub epochs: Epochs,
    pub producers: Producers,
    pub saved: Saved,
    pub unsynced_names: bool,
}

/// What the folder's small files hold.
#[derive(Default)]
pub(crate) struct Saved {
    pub epochs: Epochs,
    /// The offsets of the producer snapshots, rising.
    pub snapshots: Vec<Offset>,
    /// The offset of the newest snapshot that is known to be durable.
    pub durable_snapshot: Offset,
    /// One that was taken at the start of a segment, and waits for the next flush.
    pub unwritten_snapshot: Option<(Offset, Arc<[u8]>)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Health {
    Ready,
    /// Seen from outside only if a future was dropped, and its write may then land at any time.
    Writing,
    /// A failed write or truncation could not be taken back.
    Tainted,
    Closed,
    Deleted,
}

/// A partition's records and all that is derived from them. It lives under the partition's lock.
///
/// A future that holds `&mut self` must be run to its end, or the log refuses further writes.
pub struct Log {
    home: Home,
    config: Arc<LogConfig>,
    health: Health,
    segments: VecDeque<Segment>,
    /// Out of the log already, and waiting for a flush to take them off the disk.
    expired: Vec<Segment>,
    start: Offset,
    high_watermark: Offset,
    epochs: Epochs,
    producers: Producers,
    tenure: Tenure,
    tail: Tail,
    /// Where the leader's last reply began, if that has to be confirmed.
    doubted_base: Option<Offset>,
    durability: Durability,
    compaction: Compaction,
    saved: Saved,
}

impl Log {
    pub(crate) fn new(home: Home, config: Arc<LogConfig>, contents: Contents, now: Now) -> Self {
        let mut log = Self {
            home,
            config,
            health: Health::Ready,
            segments: contents.segments,
            expired: Vec::new(),
            start: contents.start,
            high_watermark: contents.high_watermark,
            epochs: contents.epochs,
            producers: contents.producers,
            tenure: Tenure::begin(now),
            tail: Tail::default(),
            doubted_base: None,
            durability: Durability::new(contents.recovery_point, contents.unsynced_names, now.instant),
            compaction: Compaction::new(now.instant),
            saved: contents.saved,
        };
        assert!(log.start <= log.high_watermark && log.high_watermark <= log.end_offset());
        // With records after it, the point that recovery was given is inside its segment already.
        let is_inside = log.recovery_point() < log.segments[log.segment_of(log.recovery_point() - 1)].end;
        let claimed = if is_inside { log.recovery_point() } else { log.claimable_recovery_point() };
        log.home.marks.recovery_point.set(claimed);
        log.home.marks.start.set(log.start);
        log.set_high_watermark(log.high_watermark);
        log
    }

    pub fn partition(&self) -> &TopicPartition {
        &self.home.partition
    }

    pub fn topic_id(&self) -> TopicId {
        self.home.topic_id
    }

    pub fn directory_id(&self) -> DirectoryId {
        self.home.directory_id
    }

    pub fn config(&self) -> &Arc<LogConfig> {
        &self.config
    }

    /// Applies from the next operation on.
    pub fn reconfigure(&mut self, config: Arc<LogConfig>) {
        self.config = config;
    }

    pub fn start_offset(&self) -> Offset {
        self.start
    }

    pub fn end_offset(&self) -> Offset {
        self.active().end
    }

    pub fn high_watermark(&self) -> Offset {
        self.high_watermark
    }

    /// The bytes of all segments.
    pub fn size(&self) -> u64 {
        self.segments.iter().map(|segment| u64::from(segment.size)).sum()
    }

    /// Moves the high watermark towards `to`, but never back and never past [`Self::committable`].
    /// Says whether it moved.
    pub fn advance_high_watermark(&mut self, to: Offset) -> bool {
        let to = to.min(self.committable());
        let advances = to > self.high_watermark;
        if advances {
            self.set_high_watermark(to);
        }
        advances
    }

    /// Notes that `epoch` begins at the log's end, though it may never get a record (KAFKA-7415).
    pub fn assign_epoch(&mut self, epoch: LeaderEpoch) {
        self.epochs.assign(epoch, self.end_offset());
    }

    pub fn latest_epoch(&self) -> Option<LeaderEpoch> {
        self.epochs.latest()
    }

    /// The epoch of the last batch.
    pub fn last_record_epoch(&self) -> Option<LeaderEpoch> {
        self.epochs.at(self.end_offset() - 1)
    }

    pub fn epoch_at(&self, offset: Offset) -> Option<LeaderEpoch> {
        self.epochs.at(offset)
    }

    /// The largest epoch that is not above `epoch`, and where it ends (KIP-279).
    pub fn end_offset_for_epoch(&self, epoch: LeaderEpoch) -> Option<(LeaderEpoch, Offset)> {
        let (nearest, end) = self.epochs.end_of(epoch, self.end_offset())?;
        // A log that starts inside a cleaner's gap cannot tell which epoch the gap was of, and vouches for none.
        Some((nearest, if self.epoch_at(end - 1).is_some() { end } else { end.min(self.start_offset()) }))
    }

    /// Forgets the producers whose last batch is stamped `expiration_ms` or more before `now_ms`, unless they
    /// have a transaction open.
    pub fn expire_producers(&mut self, now_ms: i64, expiration_ms: i64) {
        self.producers.expire(now_ms, expiration_ms);
    }

    /// Holds an error of this log against its directory. A log that is lost for good takes the directory with it, so
    /// that other replicas take over.
    pub fn note_error(&self, error: &Error) {
        let folder = &self.home.folder;
        folder.volume.note(error);
        if !self.is_deleted() && (self.health == Health::Tainted || folder.sync_has_failed()) {
            folder.volume.fail(error);
        }
    }

    /// Lets go of the files of a log whose directory has failed.
    pub fn abandon(&self) {
        self.segments.iter().chain(&self.expired).for_each(Segment::release_descriptors);
    }

    pub(crate) fn home(&self) -> &Home {
        &self.home
    }

    pub fn is_deleted(&self) -> bool {
        self.health == Health::Deleted
    }

    pub(crate) fn mark_deleted(&mut self) {
        self.health = Health::Deleted;
        self.home.folder.begin_generation();
        self.abandon();
    }

    fn set_high_watermark(&mut self, to: Offset) {
        self.high_watermark = to;
        self.home.marks.high_watermark.set(to);
        self.producers.note_committed(to);
    }

    fn active(&self) -> &Segment {
        self.segments.back().expect("a log has a segment")
    }

    fn active_mut(&mut self) -> &mut Segment {
        self.segments.back_mut().expect("a log has a segment")
    }

    /// The index of the last segment that begins at or before `offset`.
    fn segment_of(&self, offset: Offset) -> usize {
        self.segments.partition_point(|segment| segment.base <= offset).saturating_sub(1)
    }

    fn check_readable(&self) -> Result<()> {
        if self.is_deleted() || self.home.folder.volume.failure().is_some() {
            self.check_writable()
        } else {
            Ok(())
        }
    }

    /// Fails if the log or its directory is out of service.
    pub fn check_writable(&self) -> Result<()> {
        let reason = match self.health {
            _ if self.home.folder.volume.failure().is_some() => "its directory has failed",
            Health::Ready if !self.home.folder.sync_has_failed() => return Ok(()),
            Health::Ready => "a sync has failed. Repair the disk and restart the node",
            Health::Writing => "a write was interrupted. Restart the node",
            Health::Tainted => "a failed write could not be taken back. Repair the disk and restart the node",
            Health::Closed => "it is closed",
            Health::Deleted => "it has been deleted",
        };
        Err(Error::Offline { path: self.home.folder.path(), reason })
    }

    /// The first half of the reserve is for what keeps consumers reading and ends transactions, and the rest for the
    /// metadata log.
    fn check_room(&self, is_marker: bool) -> Result<()> {
        let has_room = match self.home.folder.disk().room() {
            Room::Plenty => true,
            _ if self.home.topic_id == TopicId::METADATA => true,
            Room::Reserve => is_marker || is_internal_topic(&self.home.partition.topic),
            Room::Exhausted => false,
        };
        if has_room { Ok(()) } else { Err(Error::Full(self.home.folder.path())) }
    }

    fn begin_writing(&mut self) -> Result<()> {
        self.check_writable()?;
        self.health = Health::Writing;
        Ok(())
    }

    fn end_writing(&mut self) {
        if self.health == Health::Writing {
            self.health = Health::Ready;
        }
    }
}
