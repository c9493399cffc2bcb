//! Hand-made runs: for each invariant one that keeps it, and the smallest change that breaks it.

mod disks;
mod losses;
mod metadata;
mod quorum;
mod replicas;
mod story;

use crate::ghost::Verdict;

/// `words` tells apart the checks that share an invariant.
#[track_caller]
fn assert_breaks<T: std::fmt::Debug>(verdict: Verdict<T>, invariant: &str, words: &str) {
    let violation = verdict.expect_err("the story breaks an invariant");
    assert!(violation.invariant == invariant && violation.detail.contains(words), "{violation}");
}
