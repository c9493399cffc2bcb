//! Large replies that were built in memory, and wait for their clients to read.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Account, Standing};

/// Above what any consumer's connection gathers, so that no number of slow consumers is displaced.
const SMALL_REPLY: usize = 128 << 10;

pub(super) struct Replies {
    limit: usize,
    total: usize,
    /// By when each last got further.
    unread: BTreeMap<u64, (usize, Arc<Account>)>,
    counted: u64,
}

/// One wait for a client to read. Dropping it ends the wait.
pub(crate) struct Debt<'a> {
    account: &'a Account,
    number: u64,
}

impl Replies {
    pub(super) fn new(limit: usize) -> Self {
        Self { limit, total: 0, unread: BTreeMap::new(), counted: 0 }
    }

    pub(super) fn total(&self) -> usize {
        self.total
    }

    fn remove(&mut self, number: u64) -> Option<Arc<Account>> {
        let (bytes, account) = self.unread.remove(&number)?;
        self.total -= bytes;
        Some(account)
    }
}

impl Account {
    /// Counts a reply of this size for as long as its socket takes nothing.
    pub fn owe(self: &Arc<Self>, bytes: usize) -> Option<Debt<'_>> {
        if bytes <= SMALL_REPLY {
            return None;
        }
        let mut replies = self.budget.replies.lock();
        while replies.total + bytes > replies.limit
            && let Some(&stalest) = replies.unread.keys().next()
            && let Some(account) = replies.remove(stalest)
        {
            *account.standing.lock() = Standing::Displaced;
            account.summoned.notify_one();
        }
        replies.counted += 1;
        replies.total += bytes;
        let number = replies.counted;
        replies.unread.insert(number, (bytes, Arc::clone(self)));
        Some(Debt { account: self, number })
    }
}

impl Drop for Debt<'_> {
    fn drop(&mut self) {
        self.account.budget.replies.lock().remove(self.number);
    }
}
