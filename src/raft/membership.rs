//! Where the voter set comes from: the configuration under `kraft.version` 0, and control records
//! under `kraft.version` 1 (KIP-853). A voters record counts once it is appended, committed or not.

use std::ops::RangeInclusive;

use klamm_protocol::records::control::KRaftVersionRecord;

use crate::{ControlRecord, RestoreError, Voter, VoterSet, VoterSetError};

/// The levels of `kraft.version` that Klamm speaks.
pub const KRAFT_VERSIONS: RangeInclusive<i16> = 0..=1;

/// Where a control record was read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// The all-zero checkpoint of the formatter, which no other node ever receives.
    Bootstrap,
    /// The log, or a snapshot of it.
    Log,
}

/// The voters, as the configuration and the records read so far name them.
#[derive(Clone, Debug)]
pub struct Membership {
    configured: Option<VoterSet>,
    recorded: Option<(VoterSet, Source)>,
    kraft_version: i16,
}

impl Membership {
    /// `configured` is `controller.quorum.voters`.
    pub fn new(configured: Option<VoterSet>) -> Self {
        Self { configured, recorded: None, kraft_version: 0 }
    }

    /// Takes note of a control record. They must come in the order of the log.
    pub fn read(&mut self, record: &ControlRecord, source: Source) -> Result<(), VoterSetError> {
        match record {
            ControlRecord::KRaftVersion(record) => self.kraft_version = record.kraft_version,
            ControlRecord::Voters(record) => self.recorded = Some((VoterSet::from_record(record)?, source)),
            _ => {}
        }
        Ok(())
    }

    pub(crate) fn kraft_version(&self) -> i16 {
        self.kraft_version
    }

    pub(crate) fn voters(&self) -> Result<&VoterSet, RestoreError> {
        if !KRAFT_VERSIONS.contains(&self.kraft_version) {
            return Err(RestoreError::UnsupportedVersion(self.kraft_version));
        }
        let recorded = self.recorded.as_ref().map(|(voters, _)| voters);
        recorded.or(self.configured.as_ref()).ok_or(RestoreError::NoVoters)
    }

    /// The voter set that a new leader has to write, if the log lacks one or has the leader wrong.
    pub(crate) fn restate(&mut self, leader: &Voter) -> Option<VoterSet> {
        let (voters, source) = self.recorded.as_mut().filter(|_| self.kraft_version > 0)?;
        let changed = voters.update(leader);
        let due = changed || *source == Source::Bootstrap;
        *source = Source::Log;
        due.then(|| voters.clone())
    }

    /// The records that put `voters` in force.
    pub(crate) fn records(&self, voters: &VoterSet) -> [ControlRecord; 2] {
        let version = KRaftVersionRecord { kraft_version: self.kraft_version, ..Default::default() };
        [ControlRecord::KRaftVersion(version), ControlRecord::Voters(voters.to_record())]
    }
}
