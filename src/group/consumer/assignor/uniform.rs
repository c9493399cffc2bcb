//! The uniform assignor.
//!
//! Members keep what they had. What has no owner goes to whoever has least. Then partitions move from a member to
//! one with at least two fewer, until none can. With equal subscriptions, totals then differ by one at most, and no
//! balanced assignment moves fewer partitions.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use super::{Partitions, Pool, Task};

/// Evening out one pool can unsettle another. What is left after this many rounds is valid, and nearly even.
const MAX_ROUNDS: usize = 64;

/// A partition's index, then its topic: in this order, any part of a list is spread over the topics.
type Slot = (i32, usize);

/// A pool, and what each of its members has of it.
struct Table {
    pool: Pool,
    hands: Vec<Vec<Slot>>,
}

pub(super) fn assign(task: &Task) -> Vec<Partitions> {
    let table = |pool: Pool| Table { hands: vec![Vec::new(); pool.members.len()], pool };
    let mut tables: Vec<_> = task.pools().into_iter().map(table).collect();
    // Those with the least choice go first.
    tables.sort_by_key(|table| table.pool.members.len());
    let mut totals = vec![0; task.members.len()];

    let is_kept = keep_previous(task, &mut tables, &mut totals);
    for table in &mut tables {
        let slots =
            table.pool.topics.iter().flat_map(|&topic| (0..task.topics[topic].1).map(move |n| (n, topic)));
        let free: Vec<_> = slots.filter(|&(index, topic)| !is_kept[topic][index as usize]).collect();
        table.deal(free, &mut totals);
    }
    for _ in 0..MAX_ROUNDS {
        if tables.iter_mut().map(|table| table.even_out(&mut totals)).sum::<usize>() == 0 {
            break;
        }
    }

    let mut shares = vec![Vec::new(); task.members.len()];
    for Table { pool, hands } in tables {
        for (member, hand) in pool.members.into_iter().zip(hands) {
            shares[member].extend(hand.into_iter().map(|(index, topic)| (task.topics[topic].0, index)));
        }
    }
    shares.into_iter().map(Partitions::from_iter).collect()
}

/// Says for each partition of each topic whether it stays with its member, for now.
fn keep_previous(task: &Task, tables: &mut [Table], totals: &mut [usize]) -> Vec<Vec<bool>> {
    let mut places = BTreeMap::new();
    for (place, table) in tables.iter().enumerate() {
        places.extend(table.pool.topics.iter().map(|&topic| (task.topics[topic].0, (topic, place))));
    }
    let mut is_kept: Vec<_> = task.topics.iter().map(|&(_, count)| vec![false; (0..count).len()]).collect();
    for (member, applicant) in task.members.iter().enumerate() {
        for (id, index) in applicant.previous {
            if let Some(&(topic, place)) = places.get(id)
                && let Ok(seat) = tables[place].pool.members.binary_search(&member)
                && let Some(kept @ false) =
                    usize::try_from(*index).ok().and_then(|n| is_kept[topic].get_mut(n))
            {
                *kept = true;
                tables[place].hands[seat].push((*index, topic));
                totals[member] += 1;
            }
        }
    }
    tables.iter_mut().flat_map(|table| &mut table.hands).for_each(|hand| hand.sort_unstable());
    is_kept
}

impl Table {
    fn poorest_first(&self, totals: &[usize]) -> BinaryHeap<Reverse<(usize, usize)>> {
        self.pool.members.iter().enumerate().map(|(seat, &member)| Reverse((totals[member], seat))).collect()
    }

    fn deal(&mut self, free: Vec<Slot>, totals: &mut [usize]) {
        let mut takers = self.poorest_first(totals);
        for slot in free {
            let Reverse((total, seat)) = &mut *takers.peek_mut().expect("a pool has members");
            self.hands[*seat].push(slot);
            totals[self.pool.members[*seat]] += 1;
            *total += 1;
        }
    }

    /// Returns how many partitions moved. A member gives up what it got last.
    fn even_out(&mut self, totals: &mut [usize]) -> usize {
        let holders = self.pool.members.iter().enumerate().filter(|(seat, _)| !self.hands[*seat].is_empty());
        let mut givers: BinaryHeap<_> = holders.map(|(seat, &member)| (totals[member], seat)).collect();
        let (mut takers, mut moved) = (self.poorest_first(totals), 0);
        // The richest only get poorer and the poorest richer, so nobody's entry in the other heap is reached.
        while let Some(((most, giver), Reverse((least, taker)))) = givers.pop().zip(takers.pop())
            && most > least + 1
        {
            let slot = self.hands[giver].pop().expect("a giver has a partition");
            self.hands[taker].push(slot);
            totals[self.pool.members[giver]] -= 1;
            totals[self.pool.members[taker]] += 1;
            givers.extend((!self.hands[giver].is_empty()).then_some((most - 1, giver)));
            takers.push(Reverse((least + 1, taker)));
            moved += 1;
        }
        moved
    }
}
