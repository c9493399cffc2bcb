//! Feature levels (KIP-584): those that a cluster has finalised, and those that Klamm can run.

use std::fmt;
use std::sync::Arc;

use imbl::OrdMap;

use crate::MetadataVersion;

pub const METADATA_VERSION: &str = "metadata.version";
pub const KRAFT_VERSION: &str = "kraft.version";
/// Flexible records at level 1, and an epoch for each transaction at level 2 (KIP-890).
pub const TRANSACTION_VERSION: &str = "transaction.version";
/// Eligible leader replicas (KIP-966).
pub const ELR_VERSION: &str = "eligible.leader.replicas.version";
/// The consumer protocol (KIP-848).
pub const GROUP_VERSION: &str = "group.version";

/// One of Kafka's features, with the levels of it that Klamm runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Feature {
    pub name: &'static str,
    pub min: i16,
    pub max: i16,
}

/// Every feature of Kafka 4.3.1. Level 0 means that a feature is off.
pub const FEATURES: &[Feature] = &[
    Feature {
        name: METADATA_VERSION,
        min: MetadataVersion::OLDEST.level(),
        max: MetadataVersion::LATEST.level(),
    },
    Feature { name: KRAFT_VERSION, min: 0, max: 1 },
    Feature { name: ELR_VERSION, min: 0, max: 1 },
    Feature { name: GROUP_VERSION, min: 0, max: 1 },
    Feature { name: "share.version", min: 0, max: 0 },
    Feature { name: "streams.version", min: 0, max: 0 },
    Feature { name: TRANSACTION_VERSION, min: 0, max: 2 },
];

impl Feature {
    pub fn named(name: &str) -> Option<&'static Self> {
        FEATURES.iter().find(|feature| feature.name == name)
    }

    /// What a node declares to others. Leaving a feature out declares level 0 only.
    pub fn advertised() -> impl Iterator<Item = &'static Self> {
        FEATURES.iter().filter(|feature| feature.max > 0)
    }

    pub fn supports(&self, level: i16) -> bool {
        (self.min..=self.max).contains(&level)
    }
}

/// A cluster's finalised levels.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Features(OrdMap<Arc<str>, i16>);

impl Features {
    pub fn level(&self, name: &str) -> i16 {
        self.0.get(name).copied().unwrap_or(0)
    }

    /// The features that are on, in name order.
    pub fn finalized(&self) -> impl Iterator<Item = (&str, i16)> {
        self.0.iter().map(|(name, &level)| (&**name, level))
    }

    /// `None` before the log is seeded, and for a level that [`Self::check`] refuses.
    pub fn metadata_version(&self) -> Option<MetadataVersion> {
        MetadataVersion::from_level(self.level(METADATA_VERSION))
    }

    /// Whether the controller keeps track of eligible leader replicas.
    pub fn has_elr(&self) -> bool {
        self.level(ELR_VERSION) > 0 && self.metadata_version().is_some_and(MetadataVersion::allows_elr)
    }

    /// Whether Klamm can run at these levels. Only final levels count, so ask after a replay, not during it.
    pub fn check(&self) -> Result<(), UnsupportedFeatures> {
        let unsupported: Vec<_> = self
            .finalized()
            .filter(|&(name, level)| !Feature::named(name).is_some_and(|feature| feature.supports(level)))
            .map(|(name, level)| (name.to_owned(), level))
            .collect();
        if unsupported.is_empty() { Ok(()) } else { Err(UnsupportedFeatures(unsupported)) }
    }

    pub(crate) fn set(&mut self, name: &str, level: i16) {
        if level == 0 {
            self.0.remove(name);
        } else {
            self.0.insert(name.into(), level);
        }
    }
}

/// Finalised levels that Klamm cannot run. The message gives the commands that change them.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct UnsupportedFeatures(Vec<(String, i16)>);

impl fmt::Display for UnsupportedFeatures {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        const TOOL: &str = "kafka-features.sh --bootstrap-server HOST:PORT";
        let mut commands = String::new();
        let mut to_disable = String::new();
        write!(out, "the cluster has finalised feature levels that Klamm does not support:")?;
        for (name, level) in &self.0 {
            let (min, max) = Feature::named(name).map_or((0, 0), |feature| (feature.min, feature.max));
            let name = shell_word(name);
            write!(out, "\n  {name}={level} ")?;
            if max == 0 {
                write!(out, "(supported: 0)")?;
                to_disable += &format!(" --feature {name}");
            } else {
                write!(out, "(supported: {min} to {max})")?;
                let (verb, target) = if *level < min { ("upgrade", min) } else { ("downgrade", max) };
                commands += &format!("\n  {TOOL} {verb} --feature {name}={target}");
            }
        }
        if !to_disable.is_empty() {
            commands += &format!("\n  {TOOL} disable{to_disable}");
        }
        write!(out, "\nWhile Kafka runs the cluster, change them with:{commands}")
    }
}

/// A name from the log, made safe to paste into a shell.
fn shell_word(name: &str) -> String {
    name.chars().map(|c| if c.is_ascii_alphanumeric() || "._-".contains(c) { c } else { '_' }).collect()
}
