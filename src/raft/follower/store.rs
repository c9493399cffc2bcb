//! What a follower does with its leader's replies: append, cut, or start afresh from a snapshot.
//!
//! Each `take_` method says whether the reply got the follower anywhere, so that it asks again without a pause.

use bytes::Bytes;
use klamm_hooks::{observe, probe};
use klamm_protocol::Offset;
use klamm_protocol::batch::{BatchError, RecordBatch};

use crate::{Chunk, ControlRecord, Effect, Event, LogEnd, Membership, Notice, Outline, Raft, VoterSet};

impl Raft {
    pub(super) fn take_records(
        &mut self,
        records: Bytes,
        high_watermark: Option<Offset>,
    ) -> Result<bool, Notice> {
        let mut taken = 0;
        let flaw = loop {
            let batch = match RecordBatch::parse(records.slice(taken..)) {
                Ok(batch) => batch,
                // A reply may end anywhere after its first batch.
                Err(BatchError::Truncated { .. }) => break None,
                Err(error) => break Some(error.to_string()),
            };
            // The sender has lost its office since, and read these bytes from a newer log (KAFKA-18723).
            if batch.header().leader_epoch > self.epoch() {
                break None;
            }
            if taken == 0 && batch.header().base_offset < self.log.end().offset {
                return Err(Notice::NotACopy(self.log.end().offset));
            }
            match self.admit(&batch) {
                Ok(()) => taken += batch.size(),
                Err(flaw) => break Some(flaw),
            }
        };
        if taken > 0 {
            self.outbox.push_back(Effect::Write(records.slice(..taken)));
        }
        if let Some(flaw) = flaw {
            return Err(Notice::BadReply(format!("at offset {}, {flaw}", self.log.end().offset)));
        }
        // The leader has found this log to be a prefix of its own, so its high watermark holds here too.
        if let Some(high_watermark) = high_watermark {
            self.quorum_high_watermark = self.quorum_high_watermark.max(Some(high_watermark));
            self.commit(high_watermark.min(self.log.end().offset));
        }
        Ok(taken > 0 || records.is_empty())
    }

    /// Enters a batch in the outline and the membership, if it is sound and continues the log.
    pub(crate) fn admit(&mut self, batch: &RecordBatch) -> Result<(), String> {
        let (header, before) = (batch.header(), self.log.end());
        batch.verify_crc().map_err(|error| error.to_string())?;
        if header.base_offset != before.offset
            || header.last_offset_delta < 0
            || header.leader_epoch < before.epoch
        {
            return Err(format!(
                "a batch has offset {} and epoch {}",
                header.base_offset, header.leader_epoch
            ));
        }
        if header.has_producer_id() || header.is_transactional() {
            return Err("a batch comes from a producer".into());
        }
        let end = LogEnd { offset: header.next_offset(), epoch: header.leader_epoch };
        let records = ControlRecord::all_in(batch).map_err(|error| error.to_string())?;
        for (offset, record) in &records {
            let is_inside = (before.offset..end.offset).contains(offset);
            let read = self.membership.read(*offset, record).map_err(|error| error.to_string());
            if let Err(flaw) =
                read.and(if is_inside { Ok(()) } else { Err("a record lies outside its batch".into()) })
            {
                self.membership.truncate(before.offset);
                return Err(flaw);
            }
            if matches!(record, ControlRecord::Voters(_)) {
                observe!(Event::VotersChanged {
                    node: self.id(),
                    offset: *offset,
                    voters: self
                        .membership
                        .voters()
                        .into_iter()
                        .flat_map(VoterSet::iter)
                        .map(|voter| voter.key)
                        .collect(),
                    role: self.role(),
                });
            }
        }
        self.log.extend(end);
        observe!(Event::Appended {
            node: self.id(),
            base: before.offset,
            end,
            crc: header.crc,
            role: self.role()
        });
        Ok(())
    }

    /// Cuts back to the end of the nearest epoch that both logs may share (KIP-279). The reply's high watermark
    /// is not taken, since the logs may differ further down.
    pub(super) fn take_divergence(&mut self, leaders: LogEnd) -> Result<bool, Notice> {
        let at = self.log.end_of(leaders.epoch).map_or(Offset(0), |own| own.offset.min(leaders.offset));
        if at < self.high_watermark {
            return Err(Notice::CommittedDiffers { at, committed: self.high_watermark });
        }
        if at == self.log.end().offset {
            return Err(Notice::BadReply("it tells of a divergence beyond the end of this log".into()));
        }
        probe!("raft.diverged");
        self.outbox.push_back(Effect::Truncate(at));
        Ok(true)
    }

    /// The log now ends at `end`, durably.
    pub fn handle_truncated(&mut self, end: Offset) {
        if self.membership.changed_at() >= Some(end) {
            probe!("raft.voters_undone");
        }
        self.log.truncate(end);
        self.membership.truncate(end);
        self.synced = end;
        observe!(Event::Truncated { node: self.id(), end });
    }

    pub(super) fn begin_download(&mut self, id: LogEnd) -> Result<bool, Notice> {
        if id.offset <= self.high_watermark {
            return Err(Notice::CommittedDiffers { at: id.offset, committed: self.high_watermark });
        }
        // Replacing a log that goes on beyond the snapshot would take back what was acknowledged.
        if id.epoch.0 < 0 || id.epoch > self.epoch() || id.offset.0 > i64::MAX / 2 || self.log.holds(id) {
            return Err(Notice::BadReply(format!("its snapshot at offset {} is of no use", id.offset)));
        }
        probe!("raft.snapshot_needed");
        self.follower().download = Some((id, 0));
        Ok(true)
    }

    pub(super) fn take_chunk(&mut self, chunk: Chunk, wanted: (LogEnd, i64)) -> Result<bool, Notice> {
        if (chunk.id, chunk.position) != wanted || chunk.bytes.is_empty() || chunk.end() > chunk.size {
            return Err(Notice::BadReply("it holds another part of a snapshot than was asked for".into()));
        }
        let goes_on = !chunk.is_last();
        self.follower().download = goes_on.then(|| (chunk.id, chunk.end()));
        self.outbox.push_back(Effect::StoreChunk(chunk));
        // A snapshot that turns out unsound is not fetched again without a pause.
        Ok(goes_on)
    }

    /// The snapshot `id`, whose control records gave `membership`, has durably replaced the log.
    pub fn handle_snapshot_installed(&mut self, id: LogEnd, membership: Membership) {
        self.log = Outline::starting_at(id);
        self.membership = membership;
        self.synced = id.offset;
        observe!(Event::Snapshot { node: self.id(), id, fetched: true });
        self.commit(id.offset);
        self.exchanges.give_up_all();
    }
}
