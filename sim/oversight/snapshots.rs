//! Q5 and M1 for snapshots, going by their files.

use bytes::Bytes;
use klamm_metadata::Replay;
use klamm_protocol::batch;
use klamm_protocol::{NodeId, Offset};
use klamm_raft::{ControlRecord, LogEnd};

use super::images::difference;
use super::store::METADATA;
use super::{NodeSet, Oversight};
use crate::ghost::{Verdict, Violation, require};
use crate::plan::Danger;

impl Oversight {
    /// A snapshot has got its final name.
    pub(super) fn check_snapshot(&self, id: NodeId, snapshot: LogEnd) -> Verdict {
        let LogEnd { offset, epoch } = snapshot;
        // The one that a format leaves.
        if offset == Offset(0) {
            return Ok(());
        }
        require!(
            "Q5",
            self.quorum.history.epoch_ending_at(offset) == Some(epoch),
            "node {id} has a snapshot named {offset} in epoch {epoch}, where no committed batch of that epoch ends"
        );
        let Some(expected) = self.images.settled_at(offset - 1) else {
            let detail = format!("the snapshot of node {id} at {offset} lies within a metadata transaction");
            return Err(Violation::new("Q5", detail));
        };
        let (bytes, _) = self.nodes[&id].store.snapshot(snapshot).unwrap_or_default();
        let (replay, voters) = load(bytes, offset).map_err(|flaw| {
            Violation::new("M1", format!("the snapshot of node {id} at {offset} cannot be loaded: {flaw}"))
        })?;
        require!(
            "M1",
            replay.image() == expected,
            "the snapshot of node {id} at {offset} {}",
            difference(replay.image(), expected)
        );
        let committed = self.quorum.voters_at(offset);
        require!(
            "Q5",
            voters
                .as_ref()
                .map_or(expected.features().level(klamm_metadata::KRAFT_VERSION) == 0, |it| it == committed),
            "the snapshot of node {id} at {offset} names the voters {voters:?}, but they were {committed:?}"
        );
        Ok(())
    }

    pub(super) fn snapshot_announced(&mut self, id: NodeId, snapshot: LogEnd) -> Verdict {
        self.cues.push(Danger::Snapshot.of(id));
        require!(
            "Q5",
            self.nodes[&id].store.snapshot(snapshot).is_some_and(|(_, is_durable)| is_durable),
            "node {id} relies on a snapshot at {}, which would not survive a power loss",
            snapshot.offset
        );
        self.check_log_joins_snapshot(id)
    }

    pub(super) fn check_log_joins_snapshot(&self, id: NodeId) -> Verdict {
        let store = &self.nodes[&id].store;
        let (covered, start) = (store.snapshot_end(), store.log(METADATA).start());
        require!(
            "Q5",
            covered >= start,
            "the metadata log of node {id} starts at {start}, but its durable snapshots reach only {covered}"
        );
        Ok(())
    }
}

fn load(bytes: Bytes, end: Offset) -> Result<(Replay, Option<NodeSet>), Box<dyn std::error::Error>> {
    let (mut replay, mut voters, mut is_whole) = (Replay::default(), None, false);
    for batch in batch::batches(bytes) {
        let batch = batch?;
        batch.verify_crc()?;
        for record in batch.records() {
            let record = record?;
            let control = batch.header().is_control().then(|| ControlRecord::decode(&record)).transpose()?;
            is_whole = matches!(control, Some(ControlRecord::SnapshotFooter(_)));
            match control {
                None => replay.apply_bytes(end - 1, record.value.unwrap_or_default())?,
                Some(ControlRecord::KRaftVersion(level)) => replay.set_kraft_version(level.kraft_version),
                Some(ControlRecord::Voters(set)) => {
                    voters = Some(set.voters.iter().map(|it| it.voter_id).collect())
                }
                Some(_) => {}
            }
        }
    }
    replay.skip_to(end - 1);
    if is_whole { Ok((replay, voters)) } else { Err("it has no footer".into()) }
}
