//! Groups of real consumers, of either protocol, judged by their records: G1-G4, L6 and L7.
//!
//! The committed history of `__consumer_offsets`, which no cleaner touches, is replayed as it grows. Each batch
//! must follow from the state before it and from what clients have sent. Each reply must show a state that the
//! group was in while its request was under way.

mod rehearsal;
mod replies;
mod state;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use klamm_protocol::Offset;
use klamm_protocol::records::group::OffsetCommitValue;
use rehearsal::{Names, Stored, check_loads};
use state::{OffsetChange, Record, State};
pub use state::{Partition, Partitions, partitions};

use super::groups::OFFSETS_TOPIC;
use super::{Entry, Ghost, LogId, Moment, Verdict, Violation, require};

/// No plan keeps offsets for less.
const LEAST_RETENTION_MS: i64 = 2 * 3_600_000;
/// A commit with this timestamp has outlived any retention.
pub const LONG_AGO_MS: i64 = 1;
const AWAY: i32 = -2;
/// A group's loads are rehearsed after so many of its batches, and then whenever their number has doubled.
const FIRST_REHEARSAL: usize = 16;

/// What a client takes itself to be.
#[derive(Clone, Debug, Default)]
pub struct Belief {
    pub member_id: String,
    pub epoch: i32,
    pub topics: BTreeSet<String>,
    pub owned: Partitions,
    /// When it sent a request whose reply left it with nothing more to do.
    pub at_rest: Option<Moment>,
}

pub struct Commit {
    pub member_id: String,
    pub epoch: i32,
    pub topic: String,
    pub partition: Partition,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Progress {
    Sent,
    Logged,
    Refused,
}

/// A request that may yet take effect. One that is never answered stays so for ever.
#[derive(Debug, PartialEq, Eq)]
pub enum Doubt {
    Report { member_id: String, owned: Partitions },
    Deletion,
}

#[derive(Default)]
struct Group {
    /// The subscriptions of more than the lowest limit on a batch that have been sent, and not refused for their size.
    bulky: usize,
    /// Each with the end of the batch that led to it.
    states: Vec<(Offset, State)>,
    /// Those of each state's batch.
    records: Vec<Vec<Stored>>,
    log: Option<LogId>,
    beliefs: BTreeMap<String, Belief>,
    /// The clients that stay to the end.
    expected: BTreeSet<String>,
    /// Nobody subscribes to anything for long, so old offsets must go.
    is_spare: bool,
    /// Its log has lost records that a cleaner may have gone by, so it only has to settle.
    is_beyond_replay: bool,
    doubts: BTreeMap<Moment, Doubt>,
    /// Each commit has an offset that no other has, which is its index here.
    commits: Vec<(Commit, Progress)>,
}

#[derive(Default)]
pub struct Subscriptions {
    groups: BTreeMap<String, Group>,
    /// What has been replayed of each log.
    taken: BTreeMap<LogId, Vec<Rc<Entry>>>,
}

impl Subscriptions {
    fn group(&mut self, id: &str) -> &mut Group {
        self.groups.entry(id.to_owned()).or_default()
    }

    /// Before the run starts. `client` is one that has to settle.
    pub fn enrol(&mut self, group: &str, client: Option<&str>) {
        self.group(group).expected.extend(client.map(str::to_owned));
    }

    pub fn enrol_spare(&mut self, group: &str) {
        self.group(group).is_spare = true;
    }

    pub fn bulk_sent(&mut self, group: &str) {
        self.group(group).bulky += 1;
    }

    pub fn bulk_refused(&mut self, group: &str) {
        self.group(group).bulky -= 1;
    }

    pub fn may_hold_bulk(&mut self, group: &str) -> bool {
        self.group(group).bulky > 0
    }

    pub fn believes(&mut self, group: &str, client: &str, belief: Belief) {
        self.group(group).beliefs.insert(client.to_owned(), belief);
    }

    pub fn doubt(&mut self, group: &str, sent: Moment, doubt: Doubt) {
        self.group(group).doubts.insert(sent, doubt);
    }

    /// The request has been decided.
    pub fn resolve(&mut self, group: &str, sent: Moment) {
        self.group(group).doubts.remove(&sent);
    }

    /// The offset for a new commit.
    pub fn commit(&mut self, group: &str, commit: Commit) -> Offset {
        let commits = &mut self.group(group).commits;
        commits.push((commit, Progress::Sent));
        Offset(commits.len() as i64 - 1)
    }
}

impl Ghost {
    pub(super) fn follow_groups(&mut self, log: &LogId) -> Verdict {
        if *log.partition.topic != *OFFSETS_TOPIC {
            return Ok(());
        }
        let (committed, kept) = (self.logs[log].committed(), self.kept_partitions());
        // After a loss, clients may have heard from a branch that is gone.
        let knows_clients = self.now.group_losses == 0;
        let has_holes = self.logs[log].may_have_holes();
        let names =
            || Names(self.logs.keys().map(|it| (it.topic_id, it.partition.topic.to_string())).collect());
        let Subscriptions { groups, taken } = &mut self.subscriptions;
        let taken = taken.entry(log.clone()).or_default();
        while let Some(last) = taken.last()
            && !committed.get(taken.len() - 1).is_some_and(|entry| Rc::ptr_eq(entry, last))
        {
            for group in groups.values_mut().filter(|group| group.log.as_ref() == Some(log)) {
                group.states.pop_if(|(end, _)| *end == last.end());
                group.records.truncate(group.states.len());
            }
            taken.pop();
        }
        for entry in &committed[taken.len()..] {
            taken.push(Rc::clone(entry));
            let mut records = BTreeMap::<_, Vec<_>>::new();
            for record in read(entry)? {
                if record.removes_classic_group() {
                    self.groups.removed(&record.group, self.now);
                    self.txns.group_removed(&record.group);
                }
                records.entry(record.group.clone()).or_default().push(record);
            }
            for (id, records) in records {
                if let Some(group) = groups.get_mut(&id) {
                    group.log = Some(log.clone());
                    group.is_beyond_replay |= has_holes;
                    if group.is_beyond_replay {
                        continue;
                    }
                    let batch = Batch { end: entry.end(), wall_ms: entry.header().max_timestamp, records };
                    group.take(&batch, &kept, knows_clients).map_err(|it| {
                        Violation::new(
                            &it.invariant,
                            format!("in group {id}, at {log}@{}, {}", entry.base(), it.detail),
                        )
                    })?;
                    if group.records.len() >= FIRST_REHEARSAL && group.records.len().is_power_of_two() {
                        check_loads(&id, &group.records.concat(), &names())?;
                    }
                }
            }
        }
        Ok(())
    }

    fn can_replay(&self, id: &str) -> bool {
        let Group { log, is_beyond_replay, .. } = &self.subscriptions.groups[id];
        !is_beyond_replay && log.as_ref().is_none_or(|log| !self.logs[log].may_have_holes())
    }

    /// Those of the topics that are never deleted, with their names.
    fn kept_partitions(&self) -> BTreeMap<Partition, String> {
        let kept = self.logs.keys().filter(|log| self.topics.is_kept(&log.partition.topic));
        kept.map(|log| ((log.topic_id, log.partition.partition), log.partition.topic.to_string())).collect()
    }

    /// L6: after `since`, each group's clients are at rest, and each partition that any wants has one owner.
    /// L7: the offsets that are due have expired.
    pub fn check_subscribers_settled(&self, since: Moment) -> Verdict {
        for (id, group) in &self.subscriptions.groups {
            let beliefs: Vec<_> =
                group.expected.iter().filter_map(|client| group.beliefs.get(client)).collect();
            let resting = beliefs.iter().filter(|it| it.at_rest.is_some_and(|at| at > since)).count();
            require!("L6", resting == group.expected.len(), "group {id} does not settle: {beliefs:?}");
            for (partition, topic) in self.kept_partitions() {
                let is_wanted = beliefs.iter().any(|it| it.topics.contains(&topic));
                let owners = beliefs.iter().filter(|it| it.owned.contains(&partition)).count();
                let index = partition.1;
                require!(
                    "L6",
                    owners == usize::from(is_wanted),
                    "{topic}-{index} has {owners} owners in {id}: {beliefs:?}"
                );
            }
            let mut offsets =
                group.states.last().iter().flat_map(|(_, state)| &state.offsets).collect::<Vec<_>>();
            offsets.retain(|(_, value)| group.is_spare && value.commit_timestamp == LONG_AGO_MS);
            require!(
                "L7",
                offsets.is_empty() || !self.can_replay(id),
                "group {id} keeps offsets that have expired: {offsets:?}"
            );
        }
        Ok(())
    }
}

/// One group's part of a batch.
struct Batch {
    end: Offset,
    wall_ms: i64,
    records: Vec<Record>,
}

fn read(entry: &Entry) -> Verdict<Vec<Record>> {
    let unreadable =
        |problem: String| Violation::new("G4", format!("a group's record is unreadable: {problem}"));
    // These groups commit nothing in transactions.
    let records = (!entry.header().is_transactional()).then(|| entry.batch.records()).into_iter().flatten();
    let read_one = |record: Result<klamm_protocol::batch::Record, klamm_protocol::batch::BatchError>| {
        let record = record.map_err(|error| unreadable(error.to_string()))?;
        Record::read(record.key.unwrap_or_default(), record.value)
            .map_err(|error| unreadable(error.to_string()))
    };
    records.map(read_one).collect()
}

impl Group {
    fn take(&mut self, batch: &Batch, kept: &BTreeMap<Partition, String>, knows_clients: bool) -> Verdict {
        let before = self.states.last().map(|(_, state)| state.clone()).unwrap_or_default();
        let mut after = before.clone();
        for record in &batch.records {
            match after
                .apply(record)
                .map_err(|error| Violation::new("G4", format!("a record is unreadable: {error}")))?
            {
                Some(OffsetChange::Set { key, value }) => self.check_commit(&before, &key, &value)?,
                Some(OffsetChange::Removed { key, last }) => {
                    let may_be_deleted =
                        !knows_clients || self.doubts.values().any(|it| *it == Doubt::Deletion);
                    let is_due = may_be_deleted || has_expired(&last, batch.wall_ms);
                    let is_of_kept = kept.values().any(|topic| *topic == key.0);
                    let is_allowed = !is_of_kept || (is_due && !before.is_subscribed_to(&key.0));
                    require!("G3", is_allowed, "the offset of {key:?} is removed: {last:?}");
                }
                None => {}
            }
        }
        check_owners(&after)?;
        check_epochs(&before, &after)?;
        if knows_clients && before.epoch.is_some() {
            self.check_grants(&before, &after, kept)?;
        }
        self.states.push((batch.end, after));
        self.records.push(batch.records.iter().map(Record::stored).collect());
        Ok(())
    }

    /// G2: the committer is a member, and has held the partition ever since the epoch that it names.
    fn check_commit(&mut self, state: &State, key: &(String, i32), value: &OffsetCommitValue) -> Verdict {
        let (offset, generation) =
            (value.offset, state.generation.or_else(|| self.is_made_by_commit().then_some(0)));
        let sent = self
            .commits
            .get_mut(offset.0 as usize)
            .filter(|(it, _)| (&it.topic, it.partition.1) == (&key.0, key.1));
        let (Commit { member_id, epoch, partition, .. }, progress) = sent.ok_or_else(|| {
            Violation::new("G3", format!("{key:?} gets {offset}, which nobody committed there"))
        })?;
        require!("G2", *progress != Progress::Refused, "commit {offset} is stored, although it was refused");
        *progress = Progress::Logged;
        let holding = state.holdings.get(member_id);
        let is_valid = match (state.epoch, holding) {
            // A classic group may be some way into a generation that it has not stored.
            (None, _) => *epoch < 0 || generation.is_some_and(|stored| *epoch >= stored),
            (Some(_), None) => *epoch < 0 && state.members.is_empty(),
            (Some(_), Some(it)) => {
                *epoch == it.epoch
                    || it.held.get(partition).is_some_and(|since| (*since..it.epoch).contains(epoch))
            }
        };
        require!("G2", is_valid, "{member_id:?} commits {key:?} with epoch {epoch}, but has {holding:?}");
        Ok(())
    }

    /// A tool's commit makes a group that has no record of its own until a generation has synced.
    fn is_made_by_commit(&self) -> bool {
        let latest_first = self.states.iter().rev().map(|(_, state)| state);
        latest_first
            .take_while(|state| state.generation.is_none() && state.epoch.is_none())
            .any(|state| !state.offsets.is_empty())
    }

    /// Whether the member has come into the consumer group afresh, and has not held the partition since. A classic
    /// member that was thrown out can join again under its old id, with what it believes that it still has.
    fn was_evicted_with(&self, member_id: &str, partition: &Partition) -> bool {
        let last_word = self.states.iter().rev().find_map(|(_, state)| match state.holdings.get(member_id) {
            Some(holding) => holding.held.contains_key(partition).then_some(false),
            None => Some(state.epoch.is_some()),
        });
        last_word.unwrap_or(false)
    }

    /// G1: a partition is not granted while another member still consumes it, for all that member has said.
    fn check_grants(&self, before: &State, after: &State, kept: &BTreeMap<Partition, String>) -> Verdict {
        for (id, holding) in &after.holdings {
            let had = |partition| before.holdings.get(id).is_some_and(|it| it.held.contains_key(partition));
            for partition in holding.held.keys().filter(|it| kept.contains_key(it) && !had(*it)) {
                for (client, Belief { member_id: other, epoch, owned, .. }) in &self.beliefs {
                    let is_current = after
                        .holdings
                        .get(other)
                        .is_some_and(|it| [it.epoch, it.previous_epoch].contains(epoch));
                    let may_have_released = self.doubts.values().any(|doubt| {
                        matches!(doubt, Doubt::Report { member_id, owned } if member_id == other && !owned.contains(partition))
                    });
                    let is_consuming =
                        other != id && is_current && owned.contains(partition) && !may_have_released;
                    require!(
                        "G1",
                        !is_consuming || self.was_evicted_with(other, partition),
                        "{id} is granted {}-{}, which {client} has",
                        kept[partition],
                        partition.1
                    );
                }
            }
        }
        Ok(())
    }
}

fn has_expired(value: &OffsetCommitValue, wall_ms: i64) -> bool {
    match value.expire_timestamp {
        -1 => wall_ms - value.commit_timestamp >= LEAST_RETENTION_MS,
        at_ms => wall_ms >= at_ms,
    }
}

/// G1: no two members hold a partition, have it as their target, or share an instance id.
fn check_owners(state: &State) -> Verdict {
    fn repeated<T: Ord + Copy>(mut all: impl Iterator<Item = T>) -> Option<T> {
        let mut seen = BTreeSet::new();
        all.find(|one| !seen.insert(*one))
    }
    let held = repeated(state.holdings.values().flat_map(|it| it.held.keys()));
    require!("G1", held.is_none(), "two members hold {held:?}: {:?}", state.holdings);
    let target = repeated(state.targets.values().flatten());
    require!("G1", target.is_none(), "two members are to get {target:?}: {:?}", state.targets);
    let instance = repeated(state.members.values().filter_map(|it| it.instance_id.as_ref()));
    require!("G1", instance.is_none(), "two members are {instance:?}");
    Ok(())
}

/// G4: the records make one group of one kind, and its epochs only rise, also when it changes kind with members.
fn check_epochs(before: &State, after: &State) -> Verdict {
    let State { generation, epoch, target_epoch, members, targets, holdings, .. } = after;
    let has_no_strays =
        holdings.keys().eq(members.keys()) && targets.keys().all(|id| members.contains_key(id));
    let is_one_kind = if epoch.is_some() { generation.is_none() } else { members.is_empty() };
    require!("G4", has_no_strays && is_one_kind, "the records do not make a group: {after:?}");

    let has_migrants =
        |state: &State| state.members.values().any(|it| it.classic_member_metadata.0.is_some());
    let (then, now) = match (before.epoch, *epoch) {
        (None, Some(now)) if has_migrants(after) => (before.generation, Some(now)),
        (Some(then), None) if has_migrants(before) => (Some(then), *generation),
        (then @ Some(_), now @ Some(_)) => (then, now),
        _ => (None, None),
    };
    require!("G4", then <= now, "the epoch falls from {then:?} to {now:?}");
    require!(
        "G4",
        epoch.is_none() || target_epoch <= epoch,
        "target {target_epoch:?} is ahead of epoch {epoch:?}"
    );
    for (id, holding) in holdings {
        let then = before.holdings.get(id).map_or(0, |it| it.epoch);
        let is_in_order =
            holding.epoch == AWAY || (then..=target_epoch.unwrap_or(1)).contains(&holding.epoch);
        require!(
            "G4",
            is_in_order,
            "{id} goes from epoch {then} to {}, with target {target_epoch:?}",
            holding.epoch
        );
    }
    Ok(())
}
