//! `metadata.version` (KIP-778), which decides the version of every record that a controller writes.

use std::fmt;

use bytes::Bytes;
use klamm_protocol::records::metadata::{FeatureLevelRecord, MetadataRecord};

use crate::{ELR_VERSION, GROUP_VERSION, METADATA_VERSION, TRANSACTION_VERSION};

/// A level of `metadata.version` that Klamm supports.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct MetadataVersion(i16);

/// Kafka's names for the levels, from the oldest.
const NAMES: [&str; 10] = [
    "3.9-IV0", "4.0-IV0", "4.0-IV1", "4.0-IV2", "4.0-IV3", "4.1-IV0", "4.1-IV1", "4.2-IV0", "4.2-IV1",
    "4.3-IV0",
];

impl MetadataVersion {
    /// Kafka 3.9.
    pub const OLDEST: Self = Self(21);
    /// Kafka 4.3, and the level of a new cluster.
    pub const LATEST: Self = Self(Self::OLDEST.0 + NAMES.len() as i16 - 1);

    const ELIGIBLE_LEADER_REPLICAS: Self = Self(23);
    const CORDONED_DIRECTORIES: Self = Self(30);

    /// The features that a new cluster starts with: each with its level, and the first version to have that.
    const DEFAULT_LEVELS: &[(&str, i16, Self)] =
        &[(ELR_VERSION, 1, Self(26)), (GROUP_VERSION, 1, Self(22)), (TRANSACTION_VERSION, 2, Self(24))];

    pub const fn level(self) -> i16 {
        self.0
    }

    pub fn all() -> impl DoubleEndedIterator<Item = Self> {
        (Self::OLDEST.0..=Self::LATEST.0).map(Self)
    }

    pub fn from_level(level: i16) -> Option<Self> {
        Self::all().find(|version| version.0 == level)
    }

    /// Reads a level's name (`4.0-IV1`), or a release (`4.0`, `4.0.2`), which means its highest level.
    pub fn from_release(text: &str) -> Option<Self> {
        let release = text.match_indices('.').nth(1).map_or(text, |(patch, _)| &text[..patch]);
        Self::all()
            .rfind(|version| version.name() == release || version.name().split('-').next() == Some(release))
    }

    /// Whether partition records have room for eligible leader replicas.
    pub fn allows_elr(self) -> bool {
        self >= Self::ELIGIBLE_LEADER_REPLICAS
    }

    pub fn allows_cordoned_directories(self) -> bool {
        self >= Self::CORDONED_DIRECTORIES
    }

    /// Whether a cluster at this level may go back to `older`: only if no level between them changed what
    /// records can hold.
    pub fn can_return_to(self, older: Self) -> bool {
        [Self::ELIGIBLE_LEADER_REPLICAS, Self::CORDONED_DIRECTORIES]
            .into_iter()
            .all(|change| !(older < change && change <= self))
    }

    /// What seeds the log of a cluster that starts at this level, with every feature at its default.
    pub fn bootstrap_records(self) -> Vec<MetadataRecord> {
        self.bootstrap_records_with(&[])
    }

    /// The same, with the levels that have been chosen for some features.
    pub fn bootstrap_records_with(self, chosen: &[(String, i16)]) -> Vec<MetadataRecord> {
        let levels = Self::DEFAULT_LEVELS.iter().map(|&(name, default, since)| {
            let choice = chosen.iter().rfind(|(feature, _)| feature == name).map(|(_, level)| *level);
            (name, choice.unwrap_or(if self >= since { default } else { 0 }))
        });
        ([(METADATA_VERSION, self.0)].into_iter().chain(levels.filter(|(_, level)| *level > 0)))
            .map(|(name, feature_level)| FeatureLevelRecord { name: name.into(), feature_level }.into())
            .collect()
    }

    /// A record's stored value, in a version that every node at this level can replay.
    pub fn encode(self, record: &MetadataRecord) -> Bytes {
        record.encode(match record {
            MetadataRecord::RegisterBroker(_) if self >= Self::CORDONED_DIRECTORIES => 4,
            MetadataRecord::RegisterBroker(_) => 3,
            MetadataRecord::Partition(_) | MetadataRecord::PartitionChange(_) => {
                if self >= Self::ELIGIBLE_LEADER_REPLICAS { 2 } else { 1 }
            }
            // Kafka writes this one in the oldest version that has the field that changes.
            MetadataRecord::BrokerRegistrationChange(change) => {
                if change.cordoned_log_dirs.is_some() {
                    assert!(self >= Self::CORDONED_DIRECTORIES, "{self} has no cordoned directories");
                    3
                } else if !change.log_dirs.is_empty() {
                    2
                } else {
                    i16::from(change.in_controlled_shutdown != 0)
                }
            }
            _ => 0,
        })
    }

    fn name(self) -> &'static str {
        NAMES[usize::from(self.0.abs_diff(Self::OLDEST.0))]
    }
}

impl fmt::Display for MetadataVersion {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name())
    }
}
