//! The memory that large requests and replies take, over all the connections of a gate.
//!
//! A request waits for its memory before it is read. A reply is already there when its size is known, so it can only
//! displace others. Either way it is a client that makes no progress whose connection is closed.

mod replies;
mod requests;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use klamm_hooks::{buggify, probe};
use klamm_runtime::sync::{Mutex, Notify};
use replies::Replies;
pub(crate) use requests::Share;
use requests::{Progress, Requests};

/// A request of up to this size needs no share.
const SMALL_REQUEST: usize = 64 << 10;

/// How the memory for large requests and replies is used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct QueuedBytes {
    pub requests: usize,
    pub replies: usize,
    /// Requests that wait for their memory.
    pub waiting: usize,
    /// Connections that have been closed to make room.
    pub evictions: u64,
}

pub(crate) struct Budget {
    small_request: usize,
    requests: Mutex<Requests>,
    replies: Mutex<Replies>,
    evictions: AtomicU64,
}

/// What the budget knows of one connection.
pub(crate) struct Account {
    budget: Arc<Budget>,
    /// Of large requests.
    received: AtomicUsize,
    granted: Notify,
    standing: Mutex<Standing>,
    /// It is asked to look at its standing.
    summoned: Notify,
}

enum Standing {
    Clear,
    /// It holds the memory of a request that is not whole yet.
    Receiving(Progress),
    /// Its reply has to make room.
    Displaced,
}

impl Budget {
    pub fn new(request_bytes: usize, reply_bytes: usize) -> Self {
        let (small_request, request_bytes) =
            if buggify!("net.scarce_request_memory") { (100, 0) } else { (SMALL_REQUEST, request_bytes) };
        Self {
            small_request,
            requests: Mutex::new(Requests::new(request_bytes)),
            replies: Mutex::new(Replies::new(reply_bytes)),
            evictions: AtomicU64::new(0),
        }
    }

    pub fn open_account(self: &Arc<Self>) -> Arc<Account> {
        Arc::new(Account {
            budget: Arc::clone(self),
            received: AtomicUsize::new(0),
            granted: Notify::new(),
            standing: Mutex::new(Standing::Clear),
            summoned: Notify::new(),
        })
    }

    pub fn usage(&self) -> QueuedBytes {
        let ((requests, waiting), replies) = (self.requests.lock().usage(), self.replies.lock().total());
        QueuedBytes { requests, replies, waiting, evictions: self.evictions.load(Ordering::Relaxed) }
    }
}

impl Account {
    /// The size above which a request needs a share.
    pub fn small_request(&self) -> usize {
        self.budget.small_request
    }

    pub fn note_received(&self, bytes: usize) {
        self.received.fetch_add(bytes, Ordering::Relaxed);
    }

    /// Ends, with the reason, when the connection has to close. The connection's own task polls it after it has
    /// read what it can, so a thread or a process that has been held up does not count against the client.
    pub async fn evicted(&self) -> &'static str {
        let reason = loop {
            self.summoned.notified().await;
            match &mut *self.standing.lock() {
                Standing::Clear => {}
                Standing::Receiving(progress) => {
                    if progress.has_stalled(self.received.load(Ordering::Relaxed)) {
                        probe!("net.stalled_request_evicted");
                        break "it is too slow with a large request, and others wait for the memory that \
                               klamm.queued.max.request.bytes allows";
                    }
                }
                Standing::Displaced => {
                    break "it has left a large reply unread for the longest, and such replies take more memory than \
                           klamm.queued.max.response.bytes allows";
                }
            }
        };
        self.budget.evictions.fetch_add(1, Ordering::Relaxed);
        reason
    }
}
