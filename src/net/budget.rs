//! The memory that large requests take together, from their first bytes to the end of their ordered stages.
//!
//! A request gets all of its size at once or waits unread, so no two can wait for each other. Huge requests have a
//! lane of their own, and cannot keep those of ordinary producers waiting. While one waits, the connections that hold
//! memory of its lane and make no progress are closed.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use klamm_hooks::{buggify, mutant, probe};
use klamm_runtime::sync::{Latch, Mutex, Notify};
use klamm_runtime::time::{self, Instant};

/// A request of up to this size needs no share.
const SMALL: usize = 128 << 10;
/// Above what producers send by default.
const ORDINARY: usize = 2 << 20;
/// A holder has stalled if it receives less than this in [`GRACE`].
const LEAST_PROGRESS: usize = 16 << 10;
const GRACE: Duration = Duration::from_secs(2);
const SCAN_INTERVAL: Duration = Duration::from_millis(250);

/// How the memory for large requests is used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RequestMemory {
    pub bytes: usize,
    /// Requests that wait for theirs.
    pub waiting: usize,
    /// Connections that have been closed to make room.
    pub evictions: u64,
}

pub(crate) struct Budget {
    small: usize,
    /// For ordinary requests, and for huge ones.
    lanes: [Mutex<Lane>; 2],
}

#[derive(Default)]
struct Lane {
    limit: usize,
    taken: usize,
    /// Both by the order of asking.
    waiting: BTreeMap<u64, Claim>,
    holders: BTreeMap<u64, Claim>,
    asked: u64,
    /// The oldest and the newest take turns. So nobody starves, and a crowd that stalls delays a newcomer only once.
    is_turn_of_newest: bool,
    next_scan: Instant,
    evictions: u64,
}

struct Claim {
    bytes: usize,
    account: Arc<Account>,
    /// When it last proved its progress, and how much its account had received then. `None` while it is being served.
    mark: Option<(Instant, usize)>,
}

/// What the budget knows of one connection.
pub(crate) struct Account {
    budget: Arc<Budget>,
    received: AtomicUsize,
    granted: Notify,
    pub evicted: Latch,
}

/// One request's memory, or its place in the queue. Dropping it gives up either.
pub(crate) struct Share {
    account: Arc<Account>,
    lane: usize,
    number: u64,
    is_granted: bool,
}

impl Budget {
    pub fn new(limit: usize) -> Self {
        let (small, limit) = if buggify!("net.scarce_request_memory") { (100, 0) } else { (SMALL, limit) };
        Self { small, lanes: [(); 2].map(|()| Mutex::new(Lane { limit: limit / 2, ..Lane::default() })) }
    }

    pub fn open_account(self: &Arc<Self>) -> Arc<Account> {
        let (budget, received) = (Arc::clone(self), AtomicUsize::new(0));
        Arc::new(Account { budget, received, granted: Notify::new(), evicted: Latch::new() })
    }

    pub fn usage(&self) -> RequestMemory {
        self.lanes.iter().map(Mutex::lock).fold(RequestMemory::default(), |sum, lane| RequestMemory {
            bytes: sum.bytes + lane.taken,
            waiting: sum.waiting + lane.waiting.len(),
            evictions: sum.evictions + lane.evictions,
        })
    }
}

impl Account {
    /// The size above which a request needs a share.
    pub fn small(&self) -> usize {
        self.budget.small
    }

    pub fn note_received(&self, bytes: usize) {
        self.received.fetch_add(bytes, Ordering::Relaxed);
    }

    pub fn ask(self: &Arc<Self>, bytes: usize) -> Share {
        let index = usize::from(bytes > ORDINARY);
        let mut lane = self.budget.lanes[index].lock();
        lane.asked += 1;
        let number = lane.asked;
        lane.waiting.insert(number, Claim { bytes, account: Arc::clone(self), mark: None });
        lane.grant();
        Share {
            account: Arc::clone(self),
            lane: index,
            number,
            is_granted: lane.holders.contains_key(&number),
        }
    }
}

impl Share {
    pub fn is_granted(&self) -> bool {
        self.is_granted
    }

    /// Cancelling keeps the place in the queue.
    pub async fn granted(&mut self) {
        while !self.is_granted {
            let granted = self.account.granted.notified();
            let is_granted = self.lane().lock().review(self.number);
            self.is_granted = is_granted;
            if !self.is_granted {
                probe!("net.request_waited_for_memory");
                let _elapsed = time::timeout(SCAN_INTERVAL, granted).await;
            }
        }
    }

    /// From here on it is the node that takes time, and not the client.
    pub fn begin_serving(&self) {
        if let Some(claim) = self.lane().lock().holders.get_mut(&self.number) {
            claim.mark = None;
        }
    }

    fn lane(&self) -> &Mutex<Lane> {
        &self.account.budget.lanes[self.lane]
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        let mut lane = self.lane().lock();
        lane.waiting.remove(&self.number);
        if let Some(claim) = lane.holders.remove(&self.number)
            && !(claim.mark.is_some() && mutant!("unfinished-request-keeps-memory"))
        {
            lane.taken -= claim.bytes;
        }
        lane.grant();
    }
}

impl Lane {
    /// A request that is larger than the whole lane gets it alone.
    fn grant(&mut self) {
        loop {
            let next = match self.is_turn_of_newest {
                true => self.waiting.last_entry(),
                false => self.waiting.first_entry(),
            };
            let Some(next) =
                next.filter(|next| self.taken == 0 || self.taken + next.get().bytes <= self.limit)
            else {
                return;
            };
            let (number, mut claim) = next.remove_entry();
            claim.mark = Some((time::instant(), claim.account.received.load(Ordering::Relaxed)));
            claim.account.granted.notify_waiters();
            self.taken += claim.bytes;
            self.is_turn_of_newest ^= true;
            self.holders.insert(number, claim);
        }
    }

    /// Says whether request `number` has its memory. If not, it looks for holders that have stalled.
    fn review(&mut self, number: u64) -> bool {
        if self.holders.contains_key(&number) {
            return true;
        }
        let now = time::instant();
        if now >= self.next_scan {
            self.next_scan = now + SCAN_INTERVAL;
            self.evict_stalled(now);
        }
        false
    }

    fn evict_stalled(&mut self, now: Instant) {
        for Claim { account, mark, .. } in self.holders.values_mut() {
            let (Some((since, before)), received) = (*mark, account.received.load(Ordering::Relaxed)) else {
                continue;
            };
            if received.wrapping_sub(before) >= LEAST_PROGRESS {
                *mark = Some((now, received));
            } else if now - since >= GRACE && !account.evicted.is_set() {
                probe!("net.stalled_request_evicted");
                account.evicted.set();
                self.evictions += 1;
            }
        }
    }
}
