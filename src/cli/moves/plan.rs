//! Which replicas to move where. It counts replicas and not bytes, and moves no more of them than it has to.
//!
//! No move leaves a partition in fewer racks if another would not.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use klamm_config::abridge;
use klamm_protocol::{NodeId, TopicPartition};

pub enum Goal {
    /// Leave this broker with no replica.
    Drain(NodeId),
    /// Even out the replicas and the preferred leaders, over all brokers but these.
    Balance {
        excluded: Vec<NodeId>,
    },
    Replicas {
        topic: String,
        count: usize,
    },
}

#[derive(Clone, Debug)]
pub struct Placement {
    pub name: TopicPartition,
    /// Once any move in progress has ended.
    pub replicas: Vec<NodeId>,
    pub isr: Vec<NodeId>,
    pub leader: Option<NodeId>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Move {
    pub name: TopicPartition,
    pub from: Vec<NodeId>,
    pub to: Vec<NodeId>,
}

impl Move {
    pub fn added(&self) -> impl Iterator<Item = NodeId> {
        self.to.iter().copied().filter(|id| !self.from.contains(id))
    }
}

#[derive(Clone, Default)]
pub struct Layout {
    pub partitions: Vec<Placement>,
    /// The brokers that run and take new replicas.
    pub open: BTreeSet<NodeId>,
    pub racks: BTreeMap<NodeId, String>,
}

struct Planner {
    layout: Layout,
    /// The replicas of each broker.
    load: BTreeMap<NodeId, usize>,
}

impl Layout {
    /// The error says why the goal cannot be reached.
    pub fn plan(&self, goal: &Goal) -> Result<Vec<Move>, String> {
        let mut planner =
            Planner { layout: self.clone(), load: self.open.iter().map(|&id| (id, 0)).collect() };
        self.partitions
            .iter()
            .flat_map(|it| &it.replicas)
            .for_each(|&id| *planner.load.entry(id).or_default() += 1);
        match goal {
            Goal::Drain(id) => planner.drain(*id)?,
            Goal::Replicas { topic, count } => planner.resize(topic, *count)?,
            Goal::Balance { excluded } => {
                planner.layout.open.retain(|id| !excluded.contains(id));
                planner.spread_over_racks();
                planner.even_out_replicas();
                planner.even_out_leaders();
            }
        }
        let changed = self
            .partitions
            .iter()
            .zip(planner.layout.partitions)
            .filter(|(old, new)| old.replicas != new.replicas);
        let (moves, stuck): (Vec<_>, Vec<_>) = changed.partition(|(old, _)| old.leader.is_some());
        if !stuck.is_empty() {
            return Err(format!(
                "these partitions have no leader to copy from: {}",
                abridge(stuck.iter().map(|it| &it.0.name))
            ));
        }
        Ok(moves
            .into_iter()
            .map(|(old, new)| Move { name: new.name, from: old.replicas.clone(), to: new.replicas })
            .collect())
    }

    /// A broker without a rack counts as one of its own.
    pub fn rack_count(&self, replicas: impl IntoIterator<Item = NodeId>) -> usize {
        BTreeSet::from_iter(replicas.into_iter().map(|id| self.racks.get(&id).ok_or(id))).len()
    }
}

impl Planner {
    fn drain(&mut self, broker: NodeId) -> Result<(), String> {
        self.layout.open.remove(&broker);
        let mut cramped = Vec::new();
        for nth in 0..self.layout.partitions.len() {
            let partition = &self.layout.partitions[nth];
            if partition.replicas.contains(&broker) {
                match self.best_newcomer(&partition.replicas, Some(broker)) {
                    Some(to) => self.replace(nth, broker, to),
                    None => cramped.push(partition.name.clone()),
                }
            }
        }
        if cramped.is_empty() {
            return Ok(());
        }
        Err(format!(
            "every other broker that runs and is not cordoned has a replica of these partitions already: {}. Add a \
             broker, or lower their replication factor with `klamm topics set-replicas`",
            abridge(cramped)
        ))
    }

    fn resize(&mut self, topic: &str, count: usize) -> Result<(), String> {
        for nth in 0..self.layout.partitions.len() {
            let Placement { name, mut replicas, isr, leader } = self.layout.partitions[nth].clone();
            while *name.topic == *topic && replicas.len() < count {
                let newcomer = self.best_newcomer(&replicas, None).ok_or_else(|| {
                    format!(
                        "{name} can have only {} replicas, as no more brokers run and are not cordoned",
                        replicas.len()
                    )
                })?;
                *self.load.entry(newcomer).or_default() += 1;
                replicas.push(newcomer);
            }
            while *name.topic == *topic && replicas.len() > count {
                let loss = |&(_, &id): &(usize, &NodeId)| {
                    let racks_left =
                        self.layout.rack_count(replicas.iter().copied().filter(|&other| other != id));
                    (isr.contains(&id), Reverse(racks_left), leader == Some(id), Reverse(self.load[&id]))
                };
                let (place, &id) =
                    replicas.iter().enumerate().rev().min_by_key(loss).expect("there is one too many");
                self.load.entry(id).and_modify(|load| *load -= 1);
                replicas.remove(place);
            }
            self.layout.partitions[nth].replicas = replicas;
        }
        Ok(())
    }

    /// The broker that should join `replicas`, perhaps in the place of one of them.
    fn best_newcomer(&self, replicas: &[NodeId], leaving: Option<NodeId>) -> Option<NodeId> {
        let candidates = self.layout.open.iter().copied().filter(|id| !replicas.contains(id));
        candidates.min_by_key(|&id| (Reverse(self.racks_after(replicas, leaving, id)), self.load[&id]))
    }

    fn racks_after(&self, replicas: &[NodeId], leaving: Option<NodeId>, joining: NodeId) -> usize {
        self.layout.rack_count(replicas.iter().copied().filter(|&id| Some(id) != leaving).chain([joining]))
    }

    fn replace(&mut self, nth: usize, from: NodeId, to: NodeId) {
        self.layout.partitions[nth].replicas.iter_mut().filter(|id| **id == from).for_each(|id| *id = to);
        self.load.entry(from).and_modify(|load| *load -= 1);
        self.load.entry(to).and_modify(|load| *load += 1);
    }

    /// The partitions that can move.
    fn led(&self) -> Vec<usize> {
        (0..self.layout.partitions.len())
            .filter(|&nth| self.layout.partitions[nth].leader.is_some())
            .collect()
    }

    fn spread_over_racks(&mut self) {
        for nth in self.led() {
            loop {
                let replicas = &self.layout.partitions[nth].replicas;
                let racks = self.layout.rack_count(replicas.iter().copied());
                let gains =
                    replicas.iter().filter(|id| racks < replicas.len() && self.layout.open.contains(id));
                let gains = gains.filter_map(|&from| {
                    let to = self.best_newcomer(replicas, Some(from))?;
                    (self.racks_after(replicas, Some(from), to) > racks).then_some((from, to))
                });
                let Some((from, to)) = gains.max_by_key(|(from, _)| self.load[from]) else { break };
                self.replace(nth, from, to);
            }
        }
    }

    fn even_out_replicas(&mut self) {
        // Each broker gives up partitions of the topics that it has most of first, so that topics are spread too.
        let (mut held, mut seen) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, usize>::new());
        for nth in self.led() {
            let Placement { name, replicas, .. } = &self.layout.partitions[nth];
            for &id in replicas {
                let rank = seen.entry((id, name.topic.clone())).or_default();
                *rank += 1;
                held.entry(id).or_default().push((*rank, nth));
            }
        }
        held.values_mut().for_each(|partitions| partitions.sort_unstable());
        let mut exhausted = BTreeSet::new();
        while let Some((from, to)) = widest_gap(&self.layout.open, &self.load, &exhausted) {
            let fits = |&(_, nth): &(usize, usize)| {
                let replicas = &self.layout.partitions[nth].replicas;
                !replicas.contains(&to)
                    && self.racks_after(replicas, Some(from), to)
                        >= self.layout.rack_count(replicas.iter().copied())
            };
            let partitions = held.entry(from).or_default();
            match partitions.iter().rposition(fits) {
                Some(place) => self.replace(partitions.remove(place).1, from, to),
                None => _ = exhausted.insert((from, to)),
            }
        }
    }

    /// Changes only the order of replicas, which copies nothing.
    fn even_out_leaders(&mut self) {
        let mut first_in = BTreeMap::from_iter(self.layout.open.iter().map(|&id| (id, Vec::new())));
        for nth in self.led() {
            let first = self.layout.partitions[nth].replicas.first();
            first.and_then(|id| first_in.get_mut(id)).into_iter().for_each(|partitions| partitions.push(nth));
        }
        let mut counts = BTreeMap::from_iter(first_in.iter().map(|(&id, partitions)| (id, partitions.len())));
        let mut exhausted = BTreeSet::new();
        while let Some((from, to)) = widest_gap(&self.layout.open, &counts, &exhausted) {
            let (partitions, own) = (&mut self.layout.partitions, first_in.entry(from).or_default());
            let Some(place) = own.iter().rposition(|&nth| partitions[nth].replicas.contains(&to)) else {
                exhausted.insert((from, to));
                continue;
            };
            let nth = own.remove(place);
            partitions[nth].replicas.sort_by_key(|&id| id != to);
            first_in.entry(to).or_default().push(nth);
            exhausted.retain(|&(giver, _)| giver != to);
            counts.entry(from).and_modify(|count| *count -= 1);
            counts.entry(to).and_modify(|count| *count += 1);
        }
    }
}

/// Two of `brokers` whose counts differ by more than one, the higher first, that are not `exhausted`.
fn widest_gap(
    brokers: &BTreeSet<NodeId>,
    counts: &BTreeMap<NodeId, usize>,
    exhausted: &BTreeSet<(NodeId, NodeId)>,
) -> Option<(NodeId, NodeId)> {
    let mut ranked = Vec::from_iter(brokers.iter().map(|id| (counts[id], *id)));
    ranked.sort_unstable();
    ranked.iter().rev().find_map(|&(high, from)| {
        let mut lower = ranked.iter().take_while(|&&(low, _)| low + 1 < high).map(|&(_, to)| (from, to));
        lower.find(|pair| !exhausted.contains(pair))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each broker has the rack at its place in `racks`, and `-` for none.
    fn layout(racks: &str, partitions: &[&[i32]]) -> Layout {
        let brokers = || (1..).map(NodeId).zip(racks.chars());
        let placement = |(index, ids): (i32, &&[i32])| {
            let replicas = Vec::from_iter(ids.iter().copied().map(NodeId));
            Placement {
                name: TopicPartition::new("t", index),
                isr: replicas.clone(),
                leader: Some(replicas[0]),
                replicas,
            }
        };
        Layout {
            partitions: (0..).zip(partitions).map(placement).collect(),
            open: brokers().map(|(id, _)| id).collect(),
            racks: brokers()
                .filter(|(_, rack)| *rack != '-')
                .map(|(id, rack)| (id, rack.to_string()))
                .collect(),
        }
    }

    fn targets(layout: &Layout, goal: &Goal) -> Vec<Vec<i32>> {
        layout.plan(goal).unwrap().iter().map(|it| it.to.iter().map(|id| id.0).collect()).collect()
    }

    const BALANCE: Goal = Goal::Balance { excluded: Vec::new() };

    #[test]
    fn a_drain_moves_only_that_brokers_replicas_and_keeps_their_racks() {
        let layout = layout("aabb", &[&[1, 3], &[3, 1], &[2, 4], &[2, 3]]);
        assert_eq!(targets(&layout, &Goal::Drain(NodeId(1))), [[2, 3], [3, 2]]);
    }

    #[test]
    fn a_drain_that_would_cost_a_replica_or_has_nothing_to_copy_from_is_refused() {
        let mut layout = layout("---", &[&[1, 2], &[1, 2, 3]]);
        assert!(layout.plan(&Goal::Drain(NodeId(1))).unwrap_err().contains("already: t-1."));
        layout.partitions.truncate(1);
        layout.partitions[0].leader = None;
        assert!(layout.plan(&Goal::Drain(NodeId(1))).unwrap_err().contains("no leader to copy from: t-0"));
    }

    #[test]
    fn a_new_broker_gets_its_share_by_the_fewest_copies_and_a_second_rebalance_moves_nothing() {
        let mut layout = layout("----", &[&[1, 2, 3][..], &[2, 3, 1], &[3, 1, 2]].repeat(4));
        let moves = layout.plan(&BALANCE).unwrap();
        assert_eq!(moves.iter().flat_map(Move::added).collect::<Vec<_>>(), [NodeId(4); 9]);
        moves.into_iter().for_each(|it| layout.partitions[it.name.partition as usize].replicas = it.to);
        for id in (1..=4).map(NodeId) {
            assert_eq!(layout.partitions.iter().filter(|it| it.replicas.contains(&id)).count(), 9);
            assert_eq!(layout.partitions.iter().filter(|it| it.replicas[0] == id).count(), 3);
        }
        assert_eq!(layout.plan(&BALANCE).unwrap(), []);
    }

    #[test]
    fn a_rebalance_puts_racks_before_counts() {
        let layout = layout("aab", &[&[1, 2], &[1, 3], &[2, 3], &[3, 1]]);
        let moves = layout.plan(&BALANCE).unwrap();
        assert_eq!(moves.iter().flat_map(Move::added).collect::<Vec<_>>(), [NodeId(3)]);
        assert!(moves.iter().all(|it| layout.rack_count(it.to.clone()) == 2));
    }

    #[test]
    fn fewer_replicas_keep_those_in_sync_then_the_racks_then_the_leader() {
        let mut layout = layout("aabb", &[&[1, 2, 3], &[1, 2, 3]]);
        layout.partitions[1].isr.truncate(2);
        let goal = |count| Goal::Replicas { topic: "t".into(), count };
        assert_eq!(targets(&layout, &goal(2)), [[1, 3], [1, 2]]);
        assert!(layout.plan(&goal(5)).unwrap_err().contains("only 4 replicas"));
    }
}
