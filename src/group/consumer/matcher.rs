//! Finding the topics that the members' patterns match, whenever a pattern or a topic comes or goes.
//!
//! One turn does a bounded share of the work, so that no pattern holds up the other groups of its partition.
//! Under ACLs, a pattern finds only the topics that the last member to send a heartbeat with one may describe.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use klamm_hooks::buggify;
use klamm_pattern::Pattern;

use super::member::Subscription;
use super::{Change, ConsumerGroup, Draft, Timer};
use crate::{Topics, Turn, Viewer};

/// In the units of [`Pattern::cost`]: some hundreds of usual names, for a usual pattern.
const BUDGET: usize = 16 << 10;
/// Compiling a pattern counts as matching a name of this length.
const COMPILING: usize = 128;
/// Between turns, so that requests get theirs.
const PAUSE: Duration = Duration::from_millis(1);

/// What a pattern matched.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Matches {
    pub(super) topics: BTreeSet<Arc<str>>,
    /// Of the metadata.
    pub(super) version: i64,
    pub(super) found_at_ms: i64,
}

#[derive(Debug, Default)]
pub(super) struct Matcher {
    /// When all patterns were last made due.
    names_version: Option<u64>,
    due: BTreeSet<Arc<str>>,
    scan: Option<Scan>,
    /// It is not stored, so after a load the matching waits for a heartbeat.
    pub viewer: Option<Viewer>,
}

#[derive(Debug)]
struct Scan {
    text: Arc<str>,
    /// `None` if the log holds one that cannot be used here. It matches nothing.
    pattern: Option<Pattern>,
    next_name: String,
    found: BTreeSet<Arc<str>>,
    version: i64,
}

impl Matcher {
    pub fn expect(&mut self, pattern: Arc<str>) {
        self.due.insert(pattern);
    }

    fn is_idle(&self) -> bool {
        self.due.is_empty() && self.scan.is_none()
    }
}

impl Scan {
    /// False if the budget ran out first.
    fn finish(&mut self, topics: &dyn Topics, viewer: Option<&Viewer>, budget: &mut usize) -> bool {
        let Some(pattern) = &self.pattern else { return true };
        for name in topics.names_from(&self.next_name) {
            if *budget == 0 {
                self.next_name = name.to_owned();
                return false;
            }
            *budget = budget.saturating_sub(pattern.cost(name.len()));
            if pattern.matches(name) && viewer.is_none_or(|viewer| topics.is_visible(name, viewer)) {
                self.found.insert(name.into());
            }
        }
        true
    }
}

impl ConsumerGroup {
    pub(super) fn matches_of(&self, subscription: &Subscription) -> Option<&BTreeSet<Arc<str>>> {
        Some(&self.stored.matches.get(subscription.pattern.as_ref()?)?.topics)
    }

    pub(super) fn has_matching_to_do(&self, topics: &dyn Topics) -> bool {
        let is_outdated = self.matcher.names_version != Some(topics.names_version());
        let is_due = !self.matcher.is_idle() || (is_outdated && self.tallies.patterns.len() > 0);
        is_due && (self.matcher.viewer.is_some() || !topics.is_guarded())
    }

    /// True if a pattern has other topics now.
    pub(super) fn match_patterns(&mut self, turn: &Turn, draft: &mut Draft) -> bool {
        if !self.has_matching_to_do(turn.topics) {
            return false;
        }
        // Not before a round is over, or its last patterns might never be reached.
        if self.matcher.is_idle() {
            self.matcher.names_version = Some(turn.topics.names_version());
            self.matcher.due = self.tallies.patterns.keys().cloned().collect();
        }
        let mut budget = if buggify!("group.patterns_matched_slowly") { COMPILING + 2 } else { BUDGET };
        let mut has_changed = false;
        while budget > 0
            && let Some(mut scan) = self.matcher.scan.take().or_else(|| self.start_scan(turn, &mut budget))
        {
            if !scan.finish(turn.topics, self.matcher.viewer.as_ref(), &mut budget) {
                self.matcher.scan = Some(scan);
            } else if self.tallies.patterns.count(&scan.text) > 0
                && self.stored.matches.get(&scan.text).is_none_or(|known| known.topics != scan.found)
            {
                let matches =
                    Matches { topics: scan.found, version: scan.version, found_at_ms: turn.now.wall_ms };
                self.change(Change::Matches(scan.text, Some(matches)), draft);
                has_changed = true;
            }
        }
        if !self.matcher.is_idle() {
            self.timers.set(Timer::Review, turn.now.instant + PAUSE);
        }
        has_changed
    }

    fn start_scan(&mut self, turn: &Turn, budget: &mut usize) -> Option<Scan> {
        let text = self.matcher.due.pop_first()?;
        let pattern = Pattern::for_topics(&text).ok();
        *budget =
            budget.saturating_sub(pattern.as_ref().map_or(COMPILING, |pattern| pattern.cost(COMPILING)));
        let version = turn.topics.version();
        Some(Scan { text, pattern, next_name: String::new(), found: BTreeSet::new(), version })
    }

    /// Gives its tombstone to a pattern that has lost its last subscriber.
    pub(super) fn drop_if_unused(&mut self, pattern: Option<&Arc<str>>, draft: &mut Draft) {
        if let Some(pattern) = pattern
            && self.tallies.patterns.count(pattern) == 0
            && self.stored.matches.contains_key(pattern)
        {
            self.change(Change::Matches(pattern.clone(), None), draft);
        }
    }
}
