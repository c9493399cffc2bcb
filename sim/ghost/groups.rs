//! What the members of classic groups are told: G1-G3 and L6.

use std::collections::{BTreeMap, BTreeSet};

use klamm_protocol::{NodeId, Offset};
use serde::{Deserialize, Serialize};

use super::{Ghost, Moment, Promise, Verdict, require};

pub(super) const OFFSETS_TOPIC: &str = "__consumer_offsets";

/// What a leader hands a member.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Assignment {
    pub generation: i32,
    pub client: String,
    /// How many members the work is shared among.
    pub members: usize,
    /// Tells the proposals for one generation apart.
    pub proposal: u64,
    /// When the leader made it, in milliseconds of the run.
    pub at: u64,
}

#[derive(Default)]
pub struct Groups {
    /// Those that synced, by group, number and losses so far: a loss can make a number recur.
    generations: BTreeMap<(String, i32, u32), Generation>,
    /// When each group's record last got a tombstone. Its generations then start again.
    removals: BTreeMap<String, Moment>,
    /// For each group's clients, the assignment with which a heartbeat was last accepted.
    members: BTreeMap<String, BTreeMap<String, Option<(Moment, Assignment)>>>,
    /// Each commit has an offset that no other has, which is its index here.
    commits: Vec<Commit>,
    /// The generations whose record may not fit a batch.
    overfilled: BTreeSet<(String, i32)>,
    /// The clients that each proposal has a part for, until its leader hears what became of it.
    unanswered: BTreeMap<(String, i32, u64), BTreeSet<String>>,
}

#[derive(Default)]
struct Generation {
    leader: Option<String>,
    proposal: Option<u64>,
}

struct Commit {
    key: (String, i32),
    sent: Moment,
    outcome: Outcome,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Outcome {
    Unknown,
    Refused,
    Acknowledged(Moment),
}

impl Groups {
    pub fn expect_member(&mut self, group: &str, client: &str) {
        self.members.entry(group.to_owned()).or_default().insert(client.to_owned(), None);
    }

    pub fn overfill(&mut self, group: &str, generation: i32) {
        self.overfilled.insert((group.to_owned(), generation));
    }

    pub fn is_overfilled(&self, group: &str, generation: i32) -> bool {
        self.overfilled.contains(&(group.to_owned(), generation))
    }

    pub fn proposed(&mut self, group: &str, parts: &[Assignment]) {
        for part in parts {
            let key = (group.to_owned(), part.generation, part.proposal);
            self.unanswered.entry(key).or_default().insert(part.client.clone());
        }
    }

    pub fn proposal_answered(&mut self, group: &str, part: &Assignment) {
        self.unanswered.remove(&(group.to_owned(), part.generation, part.proposal));
    }

    /// G1: a member gets no assignment only from a proposal that came late. A rebalance is not stored, so a coordinator
    /// that loads the group again uses its number again, perhaps for other members, and cannot tell the two apart.
    pub fn left_out(&self, group: &str, generation: i32, client: &str) -> Verdict {
        let of = |proposal| (group.to_owned(), generation, proposal);
        let is_explained =
            self.unanswered.range(of(0)..=of(u64::MAX)).any(|(_, clients)| !clients.contains(client));
        require!("G1", is_explained, "{client} is assigned nothing in generation {generation} of {group}");
        Ok(())
    }

    pub(super) fn removed(&mut self, group: &str, now: Moment) {
        self.generations.retain(|(id, ..), _| id != group);
        self.removals.insert(group.to_owned(), now);
    }

    /// Whether the reply may be about a group of this id that has expired since.
    pub fn may_be_of_former_life(&self, group: &str, promise: &Promise) -> bool {
        self.removals.get(group).is_some_and(|removed| !promise.is_current || promise.asked <= *removed)
    }

    fn generation(&mut self, group: &str, generation: i32, asked: Moment) -> &mut Generation {
        self.generations.entry((group.to_owned(), generation, asked.group_losses)).or_default()
    }

    /// G1: one client leads a generation. A static leader's member id can change within it.
    pub fn leads(&mut self, group: &str, generation: i32, client: &str, asked: Moment) -> Verdict {
        let leader =
            self.generation(group, generation, asked).leader.get_or_insert_with(|| client.to_owned());
        require!(
            "G1",
            leader == client,
            "generation {generation} of {group} is led by {leader} and by {client}"
        );
        Ok(())
    }

    /// G1: each member gets its own part of one and the same proposal.
    pub fn synced(
        &mut self,
        group: &str,
        generation: i32,
        client: &str,
        got: &Assignment,
        asked: Moment,
    ) -> Verdict {
        let is_its_own = got.generation == generation && got.client == client;
        require!("G1", is_its_own, "{client} gets {got:?} in generation {generation} of {group}");
        let proposal = *self.generation(group, generation, asked).proposal.get_or_insert(got.proposal);
        require!("G1", proposal == got.proposal, "generation {generation} of {group} has two assignments");
        Ok(())
    }

    pub fn heartbeat_accepted(&mut self, group: &str, assignment: &Assignment, asked: Moment) {
        if let Some(held) =
            self.members.get_mut(group).and_then(|members| members.get_mut(&assignment.client))
        {
            *held = Some((asked, assignment.clone()));
        }
    }

    /// L6: after `since`, each group's clients are in one generation, and share all of the work.
    pub fn check_settled(&self, since: Moment) -> Verdict {
        for (group, members) in &self.members {
            let current: Vec<_> = members.values().flatten().filter(|(asked, _)| *asked > since).collect();
            let is_settled = current.len() == members.len()
                && current
                    .iter()
                    .all(|(_, held)| held.members == members.len() && held.proposal == current[0].1.proposal);
            require!("L6", is_settled, "group {group} does not settle: {members:?}");
        }
        Ok(())
    }

    /// The offset for a new commit to a partition.
    pub fn commit(&mut self, group: &str, partition: i32, now: Moment) -> Offset {
        self.commits.push(Commit {
            key: (group.to_owned(), partition),
            sent: now,
            outcome: Outcome::Unknown,
        });
        Offset(self.commits.len() as i64 - 1)
    }

    pub fn commit_refused(&mut self, offset: Offset) {
        self.commits[offset.0 as usize].outcome = Outcome::Refused;
    }

    /// G2: a commit is accepted, which it must not be from a generation that is over.
    pub fn commit_accepted(&mut self, offset: Offset, is_stale: bool, now: Moment) -> Verdict {
        let commit = &mut self.commits[offset.0 as usize];
        require!("G2", !is_stale, "{:?} takes a commit from a generation that is over", commit.key);
        commit.outcome = Outcome::Acknowledged(now);
        Ok(())
    }

    /// G3: the offset that is read was committed, and no acknowledged commit came wholly after it.
    /// A coordinator that may have been deposed is given the run's first moment as `asked`.
    pub fn offset_read(&self, group: &str, partition: i32, read: Option<Offset>, asked: Moment) -> Verdict {
        let key = (group.to_owned(), partition);
        let written_by = match read.map(|offset| self.commits.get(offset.0 as usize)) {
            None => Moment::default(),
            Some(Some(Commit { key: written, outcome, .. })) if *written == key => match *outcome {
                Outcome::Acknowledged(at) => at,
                // It may have taken effect at any time.
                Outcome::Unknown => return Ok(()),
                Outcome::Refused => return Err(violation("G2", &key, read, "whose commit was refused")),
            },
            Some(_) => return Err(violation("G3", &key, read, "which nobody committed there")),
        };
        let newer = self.commits.iter().rposition(|commit| {
            let is_binding = matches!(commit.outcome, Outcome::Acknowledged(at) if at < asked);
            is_binding
                && commit.key == key
                && commit.sent > written_by
                && asked.no_group_loss_since(commit.sent)
        });
        newer.map_or(Ok(()), |newer| {
            Err(violation("G3", &key, read, &format!("although {newer} was acknowledged later")))
        })
    }
}

impl Ghost {
    /// What `node` owes as the coordinator of `group`. `None` until the offsets topic has been seen.
    pub fn coordinator_promise(&mut self, group: &str, partitions: i32, node: NodeId) -> Option<Promise> {
        let hash = group.bytes().fold(0_i32, |hash, byte| hash.wrapping_mul(31).wrapping_add(byte.into()));
        let index = (hash % partitions).abs();
        let mut logs = self.logs.keys();
        let log =
            logs.find(|log| *log.partition.topic == *OFFSETS_TOPIC && log.partition.partition == index)?;
        Some(self.promise(&log.clone(), node))
    }
}

fn violation(invariant: &str, key: &(String, i32), read: Option<Offset>, problem: &str) -> super::Violation {
    super::Violation::new(invariant, format!("{key:?} has the offset {read:?}, {problem}"))
}
