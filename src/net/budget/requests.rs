//! Large requests, from their first bytes to the end of their ordered stages.
//!
//! A request gets all of its size at once or waits unread, so no two can wait for each other. Huge requests queue
//! apart, and get only a part of the memory. Those that wait summon the holders in their way once a tick.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use klamm_hooks::{mutant, probe};
use klamm_runtime::time::{self, Instant};

use super::{Account, Standing};

/// Above what producers send by default.
const ORDINARY: usize = 2 << 20;
const TICK: Duration = Duration::from_millis(125);
/// How many ticks a holder may receive nothing for: the most while few bytes wait, and ever fewer as more do.
const PATIENCE: (usize, usize) = (3, 16);
/// Beyond that, it has to keep a pace at which the whole request takes this many ticks.
const TICKS_FOR_ALL: usize = 80;

pub(super) struct Requests {
    limit: usize,
    /// The ordinary ones, and the huge ones.
    lanes: [Lane; 2],
    asked: u64,
    next_tick: Instant,
}

#[derive(Default)]
struct Lane {
    /// Each by the order of asking, with its size.
    holders: BTreeMap<u64, (usize, Arc<Account>)>,
    waiting: BTreeMap<u64, (usize, Arc<Account>)>,
    by_size: BTreeSet<(usize, Reverse<u64>)>,
    taken: usize,
    wanted: usize,
    /// The oldest and the smallest take turns. So nobody starves, and a crowd of large claims delays a small one little.
    is_turn_of_smallest: bool,
}

/// How a request that has its memory gets on, over the ticks in which others have waited.
pub(super) struct Progress {
    size: usize,
    /// What its account had received at the grant, and at the last tick.
    received: (usize, usize),
    ticks: usize,
    idle_ticks: usize,
    patience: usize,
}

/// One request's memory, or its place in the queue. Dropping it gives up either.
pub(crate) struct Share {
    account: Arc<Account>,
    lane: usize,
    number: u64,
    is_granted: bool,
}

impl Account {
    pub fn ask(self: &Arc<Self>, size: usize) -> Share {
        let (mut requests, index) = (self.budget.requests.lock(), usize::from(size > ORDINARY));
        requests.asked += 1;
        let number = requests.asked;
        let lane = &mut requests.lanes[index];
        lane.waiting.insert(number, (size, Arc::clone(self)));
        lane.by_size.insert((size, Reverse(number)));
        lane.wanted += size;
        requests.grant();
        let is_granted = requests.lanes[index].holders.contains_key(&number);
        Share { account: Arc::clone(self), lane: index, number, is_granted }
    }

    /// Says whether it was receiving.
    fn stop_receiving(&self) -> bool {
        let mut standing = self.standing.lock();
        let was_receiving = matches!(*standing, Standing::Receiving(_));
        if was_receiving {
            *standing = Standing::Clear;
        }
        was_receiving
    }
}

impl Share {
    pub fn is_granted(&self) -> bool {
        self.is_granted
    }

    /// Cancelling keeps the place in the queue.
    pub async fn granted(&mut self) {
        loop {
            let granted = self.account.granted.notified();
            {
                let mut requests = self.account.budget.requests.lock();
                if requests.lanes[self.lane].holders.contains_key(&self.number) {
                    self.is_granted = true;
                    return;
                }
                requests.tick();
            }
            probe!("net.request_waited_for_memory");
            let _elapsed = time::timeout(TICK, granted).await;
        }
    }

    /// From here on it is the node that takes time, and not the client.
    pub fn begin_serving(&self) {
        self.account.stop_receiving();
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        let mut requests = self.account.budget.requests.lock();
        let (lane, is_unfinished) = (&mut requests.lanes[self.lane], self.account.stop_receiving());
        lane.dequeue(self.number);
        if let Some((size, _)) = lane.holders.remove(&self.number)
            && !(is_unfinished && mutant!("unfinished-request-keeps-memory"))
        {
            lane.taken -= size;
        }
        requests.grant();
    }
}

impl Requests {
    pub(super) fn new(limit: usize) -> Self {
        Self { limit, lanes: Default::default(), asked: 0, next_tick: Instant::default() }
    }

    /// The bytes that are held, and the requests that wait.
    pub(super) fn usage(&self) -> (usize, usize) {
        self.lanes
            .iter()
            .fold((0, 0), |(bytes, waiting), lane| (bytes + lane.taken, waiting + lane.waiting.len()))
    }

    /// A lane that holds nothing takes a request of any size, unless the other has most of the memory.
    fn grant(&mut self) {
        let (limit, [ordinary, huge]) = (self.limit, &mut self.lanes);
        let others = ordinary.taken;
        huge.grant_while(|own, size| match own {
            0 => others + size <= limit || others <= limit / 8,
            _ => own + size <= limit / 2 && own + others + size <= limit,
        });
        ordinary.grant_while(|own, size| own == 0 || own + huge.taken + size <= limit);
    }

    fn tick(&mut self) {
        let now = time::instant();
        if now < self.next_tick {
            return;
        }
        self.next_tick = now + TICK;
        let [ordinary, huge] = &self.lanes;
        let room = self.limit as f64 / (self.limit as f64 + (ordinary.wanted + huge.wanted) as f64);
        let patience = ((PATIENCE.1 as f64 * room).round() as usize).max(PATIENCE.0);
        let are_in_the_way = !ordinary.waiting.is_empty() || huge.holders.is_empty();
        for (_, account) in huge.holders.values().chain(ordinary.holders.values().filter(|_| are_in_the_way))
        {
            if let Standing::Receiving(progress) = &mut *account.standing.lock() {
                progress.patience = patience;
                account.summoned.notify_one();
            }
        }
    }
}

impl Lane {
    /// `fits` is given what the lane holds, and the next request's size.
    fn grant_while(&mut self, fits: impl Fn(usize, usize) -> bool) {
        loop {
            let next = match self.is_turn_of_smallest {
                true => self.by_size.first().map(|&(size, Reverse(number))| (number, size)),
                false => self.waiting.first_key_value().map(|(&number, &(size, _))| (number, size)),
            };
            let Some((number, size)) = next.filter(|&(_, size)| fits(self.taken, size)) else { return };
            let account = self.dequeue(number).expect("it was just found");
            let received = account.received.load(Ordering::Relaxed);
            let progress = Progress {
                size,
                received: (received, received),
                ticks: 0,
                idle_ticks: 0,
                patience: PATIENCE.1,
            };
            if let standing @ Standing::Clear = &mut *account.standing.lock() {
                *standing = Standing::Receiving(progress);
            }
            account.granted.notify_waiters();
            self.taken += size;
            self.is_turn_of_smallest ^= true;
            self.holders.insert(number, (size, account));
        }
    }

    fn dequeue(&mut self, number: u64) -> Option<Arc<Account>> {
        let (size, account) = self.waiting.remove(&number)?;
        self.by_size.remove(&(size, Reverse(number)));
        self.wanted -= size;
        Some(account)
    }
}

impl Progress {
    /// Counts a tick.
    pub(super) fn has_stalled(&mut self, received: usize) -> bool {
        let (at_grant, at_last_tick) = self.received;
        self.received.1 = received;
        self.ticks += 1;
        self.idle_ticks = if received == at_last_tick { self.idle_ticks + 1 } else { 0 };
        let due = self.size / TICKS_FOR_ALL * self.ticks.saturating_sub(self.patience);
        self.idle_ticks >= self.patience || received.wrapping_sub(at_grant) < due
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The tick at which a request of a megabyte is given up, if it gets `pace` bytes in each.
    fn last_tick(pace: usize) -> Option<usize> {
        let mut progress =
            Progress { size: 1 << 20, received: (0, 0), ticks: 0, idle_ticks: 0, patience: 16 };
        (1..).take_while(|tick| tick * pace < 1 << 20).find(|tick| progress.has_stalled(tick * pace))
    }

    #[test]
    fn a_trickle_is_given_up_almost_as_soon_as_silence() {
        assert_eq!([0, 1, 2000, 13_200].map(last_tick), [Some(16), Some(17), Some(19), None]);
    }
}
