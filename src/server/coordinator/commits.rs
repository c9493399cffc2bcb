//! Appends that are not committed yet, and the replies that wait for them.

use std::collections::VecDeque;

use futures_util::future::BoxFuture;
use klamm_hooks::probe;
use klamm_protocol::ErrorCode;
use klamm_runtime::time::Instant;

use super::step::Release;

/// With this many appends and replies waiting, a shard takes no more requests until some are done.
const MAX_WAITING: usize = 10_000;

/// Appends commit in order, and replies leave in order.
#[derive(Default)]
pub(super) struct Commits {
    uncommitted: VecDeque<BoxFuture<'static, Result<(), ErrorCode>>>,
    /// How many appends have left `uncommitted`.
    committed: u64,
    held: VecDeque<Held>,
}

struct Held {
    /// What `committed` must reach.
    needs: u64,
    deadline: Instant,
    release: Release,
}

impl Commits {
    pub fn is_full(&self) -> bool {
        self.uncommitted.len() + self.held.len() >= MAX_WAITING
    }

    pub fn expect(&mut self, commit: impl Future<Output = Result<(), ErrorCode>> + Send + 'static) {
        self.uncommitted.push_back(Box::pin(commit));
    }

    /// Releases a reply once every append so far is committed, which may be now.
    pub fn hold(&mut self, release: Release, deadline: Instant) {
        if self.uncommitted.is_empty() {
            return release(Ok(()));
        }
        self.held.push_back(Held {
            needs: self.committed + self.uncommitted.len() as u64,
            deadline,
            release,
        });
    }

    /// Waits for the oldest append, and releases the replies that needed no more. Safe to cancel.
    pub async fn advance(&mut self) -> Result<(), ErrorCode> {
        match self.uncommitted.front_mut() {
            Some(oldest) => oldest.await?,
            None => std::future::pending().await,
        }
        self.uncommitted.pop_front();
        self.committed += 1;
        while let Some(held) = self.held.pop_front_if(|held| held.needs <= self.committed) {
            (held.release)(Ok(()));
        }
        Ok(())
    }

    pub fn next_deadline(&self) -> Instant {
        self.held.front().map_or(Instant::NEVER, |held| held.deadline)
    }

    /// Gives up on replies that have waited too long. Their appends may commit yet, so later replies still wait.
    pub fn expire(&mut self, now: Instant) {
        while let Some(held) = self.held.pop_front_if(|held| held.deadline <= now) {
            probe!("coordinator.commit_timed_out");
            (held.release)(Err(ErrorCode::COORDINATOR_NOT_AVAILABLE));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use futures_util::FutureExt;
    use klamm_runtime::sync::oneshot;

    use super::*;

    type Outcome = Result<(), ErrorCode>;

    fn append(commits: &mut Commits) -> oneshot::Sender<Outcome> {
        let (sender, receiver) = oneshot::channel();
        commits.expect(async { receiver.await.unwrap() });
        sender
    }

    fn reply(commits: &mut Commits, deadline: Instant) -> oneshot::Receiver<Outcome> {
        let (sender, receiver) = oneshot::channel();
        commits.hold(Box::new(move |outcome| sender.send(outcome).unwrap()), deadline);
        receiver
    }

    #[test]
    fn a_reply_waits_for_the_appends_before_it_and_no_others() {
        let mut commits = Commits::default();
        assert_eq!(reply(&mut commits, Instant::NEVER).try_recv(), Ok(Ok(())));
        let first = append(&mut commits);
        let mut early = reply(&mut commits, Instant::NEVER);
        let _second = append(&mut commits);
        let mut late = reply(&mut commits, Instant::NEVER);
        assert!(commits.advance().now_or_never().is_none() && early.try_recv().is_err());

        first.send(Ok(())).unwrap();
        assert_eq!(commits.advance().now_or_never(), Some(Ok(())));
        assert_eq!(early.try_recv(), Ok(Ok(())));
        assert!(late.try_recv().is_err());
    }

    #[test]
    fn a_write_that_timed_out_is_not_shown_to_a_later_read() {
        let mut commits = Commits::default();
        let deadline = Instant::ORIGIN + Duration::from_secs(5);
        let slow = append(&mut commits);
        let mut writer = reply(&mut commits, deadline);
        commits.expire(deadline);
        assert_eq!(writer.try_recv(), Ok(Err(ErrorCode::COORDINATOR_NOT_AVAILABLE)));

        let mut reader = reply(&mut commits, Instant::NEVER);
        slow.send(Err(ErrorCode::NOT_LEADER_OR_FOLLOWER)).unwrap();
        assert_eq!(commits.advance().now_or_never(), Some(Err(ErrorCode::NOT_LEADER_OR_FOLLOWER)));
        assert!(reader.try_recv().is_err());
    }
}
