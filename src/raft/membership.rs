//! Where the voter set comes from: the configuration under `kraft.version` 0, and control records
//! under `kraft.version` 1 (KIP-853). A record counts once it is appended, committed or not, and stops
//! counting if it is cut from the log.

use std::ops::RangeInclusive;

use klamm_protocol::Offset;
use klamm_protocol::records::control::KRaftVersionRecord;

use crate::{ControlRecord, ReplicaKey, VoterSet, VoterSetError};

/// The levels of `kraft.version` that Klamm speaks.
pub const KRAFT_VERSIONS: RangeInclusive<i16> = 0..=1;

/// The voters, as the configuration and the records read so far name them.
#[derive(Clone, Debug)]
pub struct Membership {
    configured: Option<VoterSet>,
    /// Both by the offsets of their records.
    recorded: Vec<(Offset, VoterSet)>,
    versions: Vec<(Offset, i16)>,
}

impl Membership {
    /// `configured` is `controller.quorum.voters`.
    pub fn new(configured: Option<VoterSet>) -> Self {
        Self { configured, recorded: Vec::new(), versions: Vec::new() }
    }

    /// The configuration alone, for reading a snapshot into.
    pub fn without_records(&self) -> Self {
        Self::new(self.configured.clone())
    }

    /// Takes note of a control record. They must come in the order of the log. A snapshot's records count as
    /// at its last offset, which is -1 for the formatter's all-zero checkpoint.
    pub fn read(&mut self, offset: Offset, record: &ControlRecord) -> Result<(), VoterSetError> {
        match record {
            ControlRecord::KRaftVersion(record) => self.versions.push((offset, record.kraft_version)),
            ControlRecord::Voters(record) => self.recorded.push((offset, VoterSet::from_record(record)?)),
            _ => {}
        }
        Ok(())
    }

    /// 0 for a static quorum, and 1 for a dynamic one.
    pub fn kraft_version(&self) -> i16 {
        self.versions.last().map_or(0, |&(_, level)| level)
    }

    /// `kraft.version` for a log that ends at `end`.
    pub fn kraft_version_at(&self, end: Offset) -> i16 {
        last_below(&self.versions, end).copied().unwrap_or(0)
    }

    /// `None` on a node that has yet to fetch the voters of a dynamic quorum.
    pub fn voters(&self) -> Option<&VoterSet> {
        self.recorded.last().map(|(_, voters)| voters).or(self.configured.as_ref())
    }

    /// Whether `replica` is the whole quorum, so that all of its log will be committed.
    pub fn is_only_voter(&self, replica: ReplicaKey) -> bool {
        self.voters().is_some_and(|voters| voters.majority() == 1 && voters.find(replica).is_some())
    }

    /// What a snapshot that ends at `end` has to say about the voters.
    pub fn records_at(&self, end: Offset) -> Vec<ControlRecord> {
        let voters = last_below(&self.recorded, end);
        voters.map(|voters| records(self.kraft_version_at(end), voters)).unwrap_or_default()
    }

    /// What a snapshot has to say to start a dynamic quorum with `voters`.
    pub fn first_records(voters: &VoterSet) -> Vec<ControlRecord> {
        records(1, voters)
    }

    /// The offset of the record that named the present voters.
    pub(crate) fn changed_at(&self) -> Option<Offset> {
        self.recorded.last().map(|&(offset, _)| offset)
    }

    /// The voters before the last change.
    pub(crate) fn previous(&self) -> Option<&VoterSet> {
        self.recorded.iter().nth_back(1).map(|(_, voters)| voters)
    }

    pub(crate) fn truncate(&mut self, end: Offset) {
        self.recorded.retain(|&(offset, _)| offset < end);
        self.versions.retain(|&(offset, _)| offset < end);
    }

    /// Forgets the voter sets that were no longer in force at `start`.
    pub(crate) fn trim(&mut self, start: Offset) {
        let below = self.recorded.partition_point(|&(offset, _)| offset < start);
        self.recorded.drain(..below.saturating_sub(1));
    }
}

/// The records that put `voters` in force.
pub(crate) fn records(kraft_version: i16, voters: &VoterSet) -> Vec<ControlRecord> {
    let version = KRaftVersionRecord { kraft_version, ..Default::default() };
    vec![ControlRecord::KRaftVersion(version), ControlRecord::Voters(voters.to_record())]
}

fn last_below<T>(history: &[(Offset, T)], end: Offset) -> Option<&T> {
    history.iter().rev().find(|&&(offset, _)| offset < end).map(|(_, value)| value)
}
