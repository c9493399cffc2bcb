//! Who waits on a partition: writers for their acknowledgement, readers for news.
//!
//! A waiter that has gone away is dropped before a list grows, so each is bounded by the open requests.

use std::sync::{Arc, Weak};

use klamm_protocol::{ErrorCode, Offset};
use klamm_runtime::sync::{Notify, oneshot};
use klamm_runtime::time::{self, Instant};

/// When a write counts as done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Acks {
    /// The leader has it, and has synced it if `flush.messages` says so.
    Leader,
    /// It is below the high watermark.
    All,
    /// As `All`, but taken even below `min.insync.replicas`, to wait there for the ISR to recover.
    AllInTime,
}

impl Acks {
    /// Whether a write that ends at `last` is done, when the leader's own log counts up to `held`.
    fn is_met(self, last: Offset, held: Offset, high_watermark: Offset) -> bool {
        last < if self == Self::Leader { held } else { high_watermark }
    }
}

/// A write that is in the log and not yet done. After an error it may still be there, or not.
pub(crate) struct Commit(oneshot::Receiver<Result<(), ErrorCode>>);

impl Commit {
    pub async fn wait_until(self, deadline: Instant) -> Result<(), ErrorCode> {
        match time::timeout_at(deadline, self.0).await {
            Ok(Ok(outcome)) => outcome,
            Ok(Err(_)) => Err(ErrorCode::NOT_LEADER_OR_FOLLOWER),
            Err(_) => Err(ErrorCode::REQUEST_TIMED_OUT),
        }
    }
}

/// What a reader waits for. A change of role or of the log's start wakes all of them.
#[derive(Clone, Copy)]
pub(super) enum Interest {
    Commits,
    Appends,
    FollowerFetches,
}

struct Writer {
    last: Offset,
    acks: Acks,
    outcome: oneshot::Sender<Result<(), ErrorCode>>,
}

#[derive(Default)]
pub(super) struct Waiters {
    writers: Vec<Writer>,
    /// One list for each [`Interest`].
    readers: [Vec<Weak<Notify>>; 3],
    /// The leader's own progress and the high watermark, as last acknowledged.
    reached: (Offset, Offset),
}

impl Waiters {
    /// `None` if the write is done already.
    pub fn add_writer(&mut self, last: Offset, acks: Acks) -> Option<Commit> {
        if acks.is_met(last, self.reached.0, self.reached.1) {
            return None;
        }
        let (outcome, receiver) = oneshot::channel();
        push_pruning(&mut self.writers, Writer { last, acks, outcome }, |writer| !writer.outcome.is_closed());
        Some(Commit(receiver))
    }

    pub fn add_reader(&mut self, interest: Interest, signal: &Arc<Notify>) {
        push_pruning(&mut self.readers[interest as usize], Arc::downgrade(signal), |reader| {
            reader.strong_count() > 0
        });
    }

    pub fn acknowledge(&mut self, held: Offset, high_watermark: Offset) {
        if std::mem::replace(&mut self.reached, (held, high_watermark)) == self.reached {
            return;
        }
        for writer in
            self.writers.extract_if(.., |writer| writer.acks.is_met(writer.last, held, high_watermark))
        {
            let _ = writer.outcome.send(Ok(()));
        }
    }

    pub fn wake(&mut self, interest: Interest) {
        wake(&mut self.readers[interest as usize]);
    }

    pub fn wake_readers(&mut self) {
        self.readers.iter_mut().for_each(wake);
    }

    /// Ends every wait, because what it waits for will not come.
    pub fn dismiss(&mut self, code: ErrorCode) {
        for writer in self.writers.drain(..) {
            let _ = writer.outcome.send(Err(code));
        }
        self.wake_readers();
    }
}

fn wake(readers: &mut Vec<Weak<Notify>>) {
    for reader in readers.drain(..).filter_map(|reader| reader.upgrade()) {
        reader.notify_one();
    }
}

fn push_pruning<T>(list: &mut Vec<T>, entry: T, is_waiting: impl FnMut(&T) -> bool) {
    if list.len() == list.capacity() {
        list.retain(is_waiting);
        // As much room again, so that the cost of looking is spread over as many pushes.
        list.reserve(list.len());
    }
    list.push(entry);
}
