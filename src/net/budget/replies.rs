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
    unread: BTreeMap<u64, Unread>,
    counted: u64,
}

struct Unread {
    size: usize,
    account: Arc<Account>,
    /// Its bytes, if they have been handed over. They are then freed the moment that it is displaced, and not when
    /// its connection next gets a turn.
    pledged: Vec<u8>,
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

    fn remove(&mut self, number: u64) -> Option<Unread> {
        self.unread.remove(&number).inspect(|unread| self.total -= unread.size)
    }
}

impl Account {
    /// Counts a large reply of this size for as long as its socket takes nothing, and takes `unsent` as a pledge.
    pub fn owe(self: &Arc<Self>, size: usize, unsent: &mut Vec<u8>) -> Option<Debt<'_>> {
        if size <= SMALL_REPLY {
            return None;
        }
        let mut replies = self.budget.replies.lock();
        while replies.total + size > replies.limit
            && let Some(&stalest) = replies.unread.keys().next()
            && let Some(Unread { account, .. }) = replies.remove(stalest)
        {
            *account.standing.lock() = Standing::Displaced;
            account.summoned.notify_one();
        }
        replies.counted += 1;
        replies.total += size;
        let number = replies.counted;
        replies
            .unread
            .insert(number, Unread { size, account: Arc::clone(self), pledged: std::mem::take(unsent) });
        Some(Debt { account: self, number })
    }
}

impl Debt<'_> {
    /// Gives the bytes back, unless the reply has been displaced.
    pub fn redeem(self) -> Option<Vec<u8>> {
        self.account.budget.replies.lock().remove(self.number).map(|unread| unread.pledged)
    }
}

impl Drop for Debt<'_> {
    fn drop(&mut self) {
        self.account.budget.replies.lock().remove(self.number);
    }
}
