//! The files of `__cluster_metadata-0`: the log, its snapshots and `quorum-state`.
//!
//! A start has two steps. [`Survey`] reads everything and changes nothing, so a directory that is
//! refused stays as it was. Only then does [`Repairs`] clear up what a crash left behind.

pub mod checkpoint;
mod folder;
pub mod imported;
mod log;
mod lost;
mod newer;
pub(super) mod quorum_state;
mod replayed;
mod scan;
mod snapshots;
mod support;
mod survey;
#[cfg(test)]
mod tests;
mod verdict;

pub(super) use folder::Repairs;
pub(super) use log::MetadataLog;
pub(super) use replayed::Replayed;
pub(super) use snapshots::{SnapshotFile, Snapshots};
pub(super) use support::check_supported;
pub use survey::Survey;
