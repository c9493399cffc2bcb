//! Every batch that was ever written to a replicated log, committed or not.
//!
//! An epoch and an offset name one batch, which only that epoch's leader makes, and which follows the same batch
//! on every replica. By induction, two logs that share a batch are the same up to it.

use std::collections::BTreeMap;

use klamm_protocol::batch::RecordBatch;
use klamm_protocol::{LeaderEpoch, Offset};

pub type Name = (LeaderEpoch, Offset);

pub fn name(batch: &RecordBatch) -> Name {
    (batch.header().leader_epoch, batch.header().base_offset)
}

pub enum Flaw {
    /// No leader has written a batch of that name.
    Unknown,
    /// The name belongs to another batch.
    Differs,
    /// The batch follows one of epoch `found`, and on its leader one of epoch `expected`.
    Grafted { found: LeaderEpoch, expected: LeaderEpoch },
}

impl Flaw {
    /// Ends a sentence about the batch.
    pub fn describe(&self) -> String {
        match self {
            Self::Unknown => {
                "though it does not lead that epoch, and no leader has written such a batch".to_owned()
            }
            Self::Differs => "and another batch has been stored under that epoch and offset".to_owned(),
            Self::Grafted { found, expected } => format!(
                "after one of epoch {found}, where the leader's log has epoch {expected}, so it missed a truncation"
            ),
        }
    }
}

struct Birth {
    crc: u32,
    after: Option<LeaderEpoch>,
    is_copied: bool,
}

#[derive(Default)]
pub struct Lineage(BTreeMap<Name, Birth>);

impl Lineage {
    /// Judges the batch at `index` of a log, which has just been stored by one who `leads` an epoch or not.
    /// What lies below `deleted_below` is no longer compared.
    pub fn admit(
        &mut self,
        (log, index): (&[RecordBatch], usize),
        leads: Option<LeaderEpoch>,
        deleted_below: Offset,
    ) -> Result<(), Flaw> {
        let header = log[index].header();
        let before = log[..index].last().map(RecordBatch::header);
        let before =
            before.filter(|it| it.next_offset() == header.base_offset && it.next_offset() > deleted_below);
        let (after, is_author) = (before.map(|it| it.leader_epoch), leads == Some(header.leader_epoch));
        match self.0.get_mut(&name(&log[index])) {
            Some(birth) if !is_author && birth.crc == header.crc => {
                birth.is_copied = true;
                match after.zip(birth.after) {
                    Some((found, expected)) if found != expected => Err(Flaw::Grafted { found, expected }),
                    _ => Ok(()),
                }
            }
            // A leader may take back a write that failed, as long as nobody has seen it.
            Some(birth) if !is_author || birth.is_copied => Err(Flaw::Differs),
            None if !is_author => Err(Flaw::Unknown),
            _ => {
                self.0.insert(name(&log[index]), Birth { crc: header.crc, after, is_copied: false });
                Ok(())
            }
        }
    }
}
