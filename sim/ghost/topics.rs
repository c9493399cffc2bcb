//! Which topics must exist and which must not: M5.
//!
//! A broker may answer with stale metadata, but it catches up before it serves. So what was
//! acknowledged or shown binds every process that starts later, and all of them in the end.

use std::collections::BTreeMap;
use std::ops::Range;

use klamm_protocol::TopicId;

use super::{Moment, Retention, Verdict, require};

/// What the workload does to a topic. A request that was given up on can still take effect much
/// later, so a topic that is deleted by name may vanish at any time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Kept,
    DeletedById,
    DeletedByName,
}

/// The same in each life of a topic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TopicRules {
    pub fate: Fate,
    pub retention: Retention,
    pub log_append_time: bool,
    pub compacted: bool,
}

pub struct Topics {
    rules: BTreeMap<String, TopicRules>,
    /// Since when each life of a topic is known to have had so many partitions. Old versions tell no id.
    existing: BTreeMap<(String, Option<TopicId>, i32), Moment>,
    /// The topics whose deletion was asked for, and when it was acknowledged.
    doomed: BTreeMap<TopicId, Option<Moment>>,
}

impl Topics {
    pub(super) fn new(rules: BTreeMap<String, TopicRules>) -> Self {
        Self { rules, existing: BTreeMap::new(), doomed: BTreeMap::new() }
    }

    /// `None` for the nodes' own topics.
    pub fn rules(&self, name: &str) -> Option<TopicRules> {
        self.rules.get(name).copied()
    }

    pub fn may_be_compacted(&self, name: &str) -> bool {
        self.rules(name).map_or(klamm_metadata::is_internal_topic(name), |rules| rules.compacted)
    }

    pub fn is_kept(&self, name: &str) -> bool {
        self.rules(name).is_some_and(|rules| rules.fate == Fate::Kept)
    }

    fn exists(&mut self, name: &str, id: Option<TopicId>, partitions: i32, now: Moment) {
        self.existing.entry((name.to_owned(), id, partitions)).or_insert(now);
    }

    pub fn deletion_asked(&mut self, id: TopicId) {
        self.doomed.entry(id).or_insert(None);
    }

    pub fn deletion_acknowledged(&mut self, id: TopicId, now: Moment) {
        self.doomed.insert(id, Some(now));
    }

    pub fn is_deleted(&self, id: TopicId) -> bool {
        self.doomed.get(&id).is_some_and(Option::is_some)
    }

    pub fn may_be_deleted(&self, name: &str, id: Option<TopicId>) -> bool {
        match (self.rules(name).map(|rules| rules.fate), id) {
            (None | Some(Fate::Kept), _) => false,
            (Some(Fate::DeletedById), Some(id)) => self.doomed.contains_key(&id),
            _ => true,
        }
    }

    /// A creation, or a growth to so many partitions, is acknowledged. Neither can come after its own effect.
    pub fn made(&mut self, name: &str, id: Option<TopicId>, partitions: i32, span: Range<Moment>) -> Verdict {
        let is_done = |((known, known_id, count), since): (&(String, Option<TopicId>, i32), &Moment)| {
            known == name
                && *count >= partitions
                && *since < span.start
                && !self.may_be_deleted(name, *known_id)
        };
        let is_repeated = self.existing.iter().any(is_done);
        require!("M5", !is_repeated, "topic {name} is given {partitions} partitions, which it had already");
        self.exists(name, id, partitions, span.end);
        Ok(())
    }

    /// Checks the ids and partition counts that a broker lists, which has to know all from before `since`.
    pub fn listed(&mut self, topics: &[(&str, TopicId, i32)], since: Moment, now: Moment) -> Verdict {
        let binds = |known: Moment| known < since;
        for ((name, id, partitions), &known) in &self.existing {
            let is_listed = topics.iter().any(|&(listed_name, listed_id, count)| {
                listed_name == name && id.is_none_or(|id| id == listed_id) && count >= *partitions
            });
            let is_lost = !is_listed && binds(known) && !self.may_be_deleted(name, *id);
            require!(
                "M5",
                !is_lost,
                "topic {name} ({id:?}) with {partitions} partitions is not in {topics:?}"
            );
        }
        for &(name, id, partitions) in topics {
            let is_back = self.doomed.get(&id).copied().flatten().is_some_and(binds);
            require!("M5", !is_back, "topic {name} ({id}) is back after its deletion");
            self.exists(name, Some(id), partitions, now);
        }
        Ok(())
    }
}
