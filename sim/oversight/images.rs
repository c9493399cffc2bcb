//! M1 and Q4: what nodes make of the metadata, against a plain replay of the ghost log.

use klamm_metadata::{Image, Replay};
use klamm_protocol::batch::{Record, RecordBatch};
use klamm_protocol::records::metadata::MetadataRecord;
use klamm_protocol::{NodeId, Offset};
use klamm_raft::ControlRecord;
use klamm_server::Event;

use super::store::{self, METADATA};
use super::{Oversight, node};
use crate::ghost::{Verdict, Violation, require};
use crate::plan::Danger;

#[derive(Default)]
pub struct Images {
    replay: Replay,
    /// The state after each record, by its offset. Images share what they have in common.
    steps: Vec<Step>,
    /// The records that take effect together: those of this batch, or of the open transaction.
    unit: Vec<MetadataRecord>,
    /// Those that nobody has taken yet, each with the last offset of the batch that completed it.
    units: Vec<(Offset, Vec<MetadataRecord>)>,
    /// Who writes the log at its end.
    controller: Option<NodeId>,
}

struct Step {
    image: Image,
    in_transaction: bool,
}

impl Images {
    pub fn latest(&self) -> &Image {
        self.replay.image()
    }

    /// The image after the record at `offset`, unless a transaction was open then.
    pub fn settled_at(&self, offset: Offset) -> Option<&Image> {
        self.step(offset).filter(|step| !step.in_transaction).map(|step| &step.image)
    }

    fn step(&self, offset: Offset) -> Option<&Step> {
        self.steps.get(usize::try_from(offset.0).ok()?)
    }

    fn apply(&mut self, record: Record, is_control: bool) -> Result<(), Box<dyn std::error::Error>> {
        if is_control {
            match ControlRecord::decode(&record)? {
                ControlRecord::KRaftVersion(level) => self.replay.set_kraft_version(level.kraft_version),
                ControlRecord::LeaderChange(change) => self.controller = Some(change.leader_id),
                _ => {}
            }
            self.replay.skip_to(record.offset);
        } else {
            let (decoded, _) = MetadataRecord::decode(record.value.unwrap_or_default())?;
            self.replay.apply(record.offset, &decoded)?;
            if matches!(decoded, MetadataRecord::AbortTransaction(_)) {
                let begun =
                    self.unit.iter().rposition(|it| matches!(it, MetadataRecord::BeginTransaction(_)));
                self.unit.truncate(begun.unwrap_or(0));
            } else {
                self.unit.push(decoded);
            }
        }
        self.steps.push(Step {
            image: self.replay.pending().clone(),
            in_transaction: self.replay.in_transaction(),
        });
        Ok(())
    }

    /// Gives the records that take effect with this batch.
    fn extend(&mut self, batch: &RecordBatch) -> Verdict<Vec<MetadataRecord>> {
        for record in batch.records() {
            record.map_err(Into::into).and_then(|it| self.apply(it, batch.header().is_control())).map_err(
                |flaw| {
                    let base = batch.header().base_offset;
                    Violation::new(
                        "M1",
                        format!("the committed metadata batch at {base} cannot be replayed: {flaw}"),
                    )
                },
            )?;
        }
        let begun = self.unit.iter().rposition(|it| matches!(it, MetadataRecord::BeginTransaction(_)));
        let settled = begun.filter(|_| self.replay.in_transaction()).unwrap_or(self.unit.len());
        Ok(self.unit.drain(..settled).collect())
    }

    fn check(&self, id: NodeId, image: &Image) -> Verdict<&Step> {
        let offset = image.offset();
        let Some(step) = self.step(offset) else {
            let detail = format!("node {id} acts on the metadata at offset {offset}, which is not committed");
            return Err(Violation::new("Q4", detail));
        };
        require!(
            "M1",
            *image == step.image,
            "the image of node {id} at offset {offset} {}",
            difference(image, &step.image)
        );
        Ok(step)
    }
}

impl Oversight {
    pub(super) fn metadata_committed(&mut self, batch: &RecordBatch) -> Verdict {
        let unit = self.images.extend(batch)?;
        for id in self.model.apply(&unit, self.images.controller, &mut self.cues)? {
            self.model.check_against(id, self.images.latest())?;
            self.check_candidates(id)?;
        }
        self.images.units.push((batch.header().last_offset(), unit));
        Ok(())
    }

    /// The records that have taken effect since the last call: those that do so together, and at which offset.
    pub fn take_committed(&mut self) -> Vec<(Offset, Vec<MetadataRecord>)> {
        std::mem::take(&mut self.images.units)
    }

    /// The committed metadata after the record at `offset`, unless a transaction was open then.
    pub fn image_at(&self, offset: Offset) -> Option<&Image> {
        self.images.settled_at(offset)
    }

    /// The voters at each offset from the time when the committed metadata ended at `end`.
    pub fn voters_since(&self, end: Offset) -> impl Iterator<Item = &super::NodeSet> {
        (end.0..=self.metadata_end().0).map(|end| self.quorum.voters_at(Offset(end)))
    }

    pub(super) fn observe_control(&mut self, id: NodeId, event: &Event) -> Verdict {
        match *event {
            Event::Published(ref image) if image.offset() == Offset::NONE => Ok(()),
            Event::Published(ref image) => self.published(id, image),
            Event::Activated { ref image, next_offset } => self.activated(id, image, next_offset),
            Event::Proposed { base, .. } => {
                let is_in_control = self.nodes[&id].seat.is_in_control();
                require!("Q4", is_in_control, "controller {id} decides on offset {base} while out of office");
                Ok(())
            }
            Event::Deposed(_) => Ok(()),
            Event::Answered(offset) => {
                // A deposed controller's offsets may since have been committed with other records.
                let batch = store::at(self.quorum.history.batches(), offset);
                require!(
                    "Q4",
                    batch.is_some_and(|it| Some(it.header().leader_epoch) == self.nodes[&id].seat.activated),
                    "controller {id} sends a reply that rests on its record at {offset}, which is not committed"
                );
                Ok(())
            }
            Event::Registering { incarnation, previous_epoch } => {
                self.model.expect_registration(incarnation, self.nodes[&id].run, previous_epoch);
                Ok(())
            }
            Event::CaughtUp(epoch) => {
                let applied = self.nodes[&id].applied;
                require!(
                    "M3",
                    applied >= Offset(epoch.0),
                    "broker {id} passes for caught up at offset {applied}, before its own registration at {epoch}"
                );
                Ok(())
            }
            Event::ProducerIdIssued(producer) => self.model.issue_producer_id(id, producer),
        }
    }

    fn published(&mut self, id: NodeId, image: &Image) -> Verdict {
        node::find(&mut self.nodes, id).applied = image.offset();
        let (offset, step) = (image.offset(), self.images.check(id, image)?);
        let is_whole = self.quorum.history.epoch_ending_at(offset + 1).is_some()
            || self.images.step(offset + 1).is_some_and(|next| next.in_transaction);
        require!(
            "Q4",
            is_whole && !step.in_transaction,
            "node {id} acts on the metadata at offset {offset}, in the middle of a batch or transaction"
        );
        Ok(())
    }

    fn activated(&mut self, id: NodeId, image: &Image, next_offset: Offset) -> Verdict {
        let node = node::find(&mut self.nodes, id);
        let (epoch, offset) = (node.seat.epoch, image.offset());
        require!(
            "Q4",
            node.seat.leads && node.seat.activated != Some(epoch),
            "controller {id} is activated in epoch {epoch} without a fresh win"
        );
        self.images.check(id, image)?;
        let (log, last) = (node.store.log(METADATA), store::at(self.quorum.history.batches(), offset));
        let is_caught_up = last.is_some_and(|batch| batch.header().leader_epoch == epoch)
            && store::from(log.batches(), offset + 1).iter().all(|batch| batch.header().is_control());
        require!(
            "Q4",
            is_caught_up && next_offset >= log.end(),
            "controller {id} is activated on the metadata at {offset}, but its log in epoch {epoch} ends at {}",
            log.end()
        );
        node.seat.activated = Some(epoch);
        self.cues.push(Danger::ControllerActive.of(id));
        Ok(())
    }
}

/// Ends a sentence about the image that was `found`.
pub fn difference(found: &Image, expected: &Image) -> String {
    let part = found.part_unlike(expected).unwrap_or("content");
    let (found, expected): (Vec<_>, Vec<_>) = (found.records().collect(), expected.records().collect());
    match (expected.iter().find(|it| !found.contains(it)), found.iter().find(|it| !expected.contains(it))) {
        (Some(missing), Some(extra)) => format!("has {extra:?} where a replay of the log gives {missing:?}"),
        (Some(missing), None) => format!("lacks {missing:?}, which a replay of the log gives"),
        (None, Some(extra)) => format!("has {extra:?}, which a replay of the log does not give"),
        // The records are those of a snapshot, which may be the very thing that is wrong.
        (None, None) => format!("differs from a replay of the log in its {part}"),
    }
}
