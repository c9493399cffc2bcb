//! One fetcher's loop: say where each partition stands, wait for the leader, store what comes.
//!
//! A partition in trouble sits out a pause of its own, and the others go on. A new partition does not wait for
//! the long poll in flight, since a new leader's writes wait for it: the poll is abandoned.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use klamm_config::ReplicationConfig;
use klamm_hooks::{observe, probe};
use klamm_protocol::batch::batches;
use klamm_protocol::messages::{FetchPartitionData, FetchResponse};
use klamm_protocol::{ErrorCode, LeaderEpoch, Refusal};
use klamm_replication::{FetcherSession, PartitionId, Position};
use klamm_runtime::select;
use klamm_runtime::task::{Movable, Notice};
use klamm_runtime::time::{self, Instant};
use tracing::{debug, warn};

use super::{Fetching, Link, Orders};
use crate::broker::backoff::Backoff;
use crate::broker::partition::Standing;
use crate::broker::throttles::Throttle;
use crate::broker::{Commit, Partition};

/// How long the other partitions wait for one whose sync is slow.
const SYNC_PATIENCE: Duration = Duration::from_secs(1);

struct Followed {
    partition: Arc<Partition>,
    epoch: LeaderEpoch,
    turn: Turn,
    backoff: Backoff,
    /// As of its last standing.
    is_catching_up: bool,
}

enum Turn {
    Ready(Position),
    Syncing(Position, Commit),
    /// It sits out until then, and is asked afresh where it stands.
    Paused(Instant),
}

pub(super) struct Fetcher {
    link: Link,
    settings: ReplicationConfig,
    orders: Arc<Orders>,
    throttle: Throttle,
    followed: BTreeMap<PartitionId, Followed>,
    session: FetcherSession,
    backoff: Backoff,
}

impl Movable for Fetcher {
    async fn run(mut self, notice: Notice) -> Option<Self> {
        self.fetch_until(notice).await;
        self.link.release();
        Some(self)
    }
}

impl Fetcher {
    pub fn new(link: Link, settings: ReplicationConfig, orders: Arc<Orders>, throttle: Throttle) -> Self {
        Self {
            link,
            settings,
            orders,
            throttle,
            followed: BTreeMap::new(),
            session: FetcherSession::default(),
            backoff: Backoff::default(),
        }
    }

    async fn fetch_until(&mut self, mut notice: Notice) {
        let (orders, mut lost_session) = (Arc::clone(&self.orders), true);
        while !notice.is_given() {
            self.take_orders();
            let (ready, next_return) = self.gather().await;
            if ready.is_empty() {
                select! {
                    _ = time::timeout_at(next_return, orders.any_addition()) => {}
                    () = notice.given() => {}
                }
                continue;
            }
            // The request that opens a session is not left waiting, or abandoning it would strand the session.
            let opens = std::mem::replace(&mut lost_session, true);
            let wait = if opens {
                Duration::ZERO
            } else {
                self.settings.fetch_wait.min(next_return - time::instant())
            };
            let request = self.session.request(ready);
            let outcome = select! {
                outcome = self.link.fetch(&request, wait) => outcome,
                () = orders.any_addition(), if !opens => {
                    probe!("replication.poll_abandoned");
                    continue;
                }
            };
            let failure = match outcome {
                Ok(response) if response.error_code.is_ok() => {
                    (self.backoff, lost_session) = (Backoff::default(), false);
                    self.session.answered(response.session_id);
                    self.take_response(response).await;
                    continue;
                }
                Ok(response) => response.error_code.to_string(),
                Err(error) => error.to_string(),
            };
            let pause = self.backoff.next(self.settings.fetch_backoff);
            if self.backoff.has_just_persisted() {
                warn!("cannot fetch from broker {}, and will keep trying: {failure}", self.link.leader());
            }
            let _ = time::timeout(pause, orders.any_addition()).await;
        }
    }

    fn take_orders(&mut self) {
        let changes = std::mem::take(&mut *self.orders.changes.lock());
        if changes.is_empty() {
            return;
        }
        for (id, order) in changes {
            self.followed.remove(&id);
            if let Some((partition, epoch)) = order {
                let (turn, backoff) = (Turn::Paused(Instant::ORIGIN), Backoff::default());
                self.followed.insert(id, Followed { partition, epoch, turn, backoff, is_catching_up: false });
            }
        }
        observe!(Fetching::of(self.link.lane(), self.followed.keys().copied().collect()));
    }

    /// The partitions to fetch now, and when the first of the others is back.
    async fn gather(&mut self) -> (BTreeMap<PartitionId, Position>, Instant) {
        let (now, mut ready, mut next_return) = (time::instant(), Vec::new(), Instant::NEVER);
        let pause = self.throttle.pause();
        for (&id, followed) in &mut self.followed {
            if matches!(followed.turn, Turn::Paused(until) if until <= now) {
                let standing = followed.partition.standing(followed.epoch).await;
                followed.proceed(standing, id, &self.link, &self.settings);
            }
            // The syncs have all started already, so waiting for one after the other costs no more.
            followed.turn = match std::mem::replace(&mut followed.turn, Turn::Paused(now)) {
                Turn::Syncing(position, sync) => match sync.wait_until(now + SYNC_PATIENCE).await {
                    Ok(()) => Turn::Ready(position),
                    Err(_) => {
                        Turn::Paused(time::instant() + followed.backoff.next(self.settings.fetch_backoff))
                    }
                },
                turn => turn,
            };
            if let (Turn::Ready(_), Some(pause)) = (&followed.turn, pause)
                && followed.is_throttled(&self.throttle)
            {
                probe!("replication.follower_throttled");
                followed.turn = Turn::Paused(now + pause);
            }
            match followed.turn {
                Turn::Ready(position) => ready.push((id, position)),
                Turn::Paused(until) => next_return = next_return.min(until),
                Turn::Syncing(..) => {}
            }
        }
        (ready.into_iter().collect(), next_return)
    }

    async fn take_response(&mut self, response: FetchResponse) {
        // A partition that has been taken away may be another fetcher's by now.
        self.orders.changes.lock().keys().for_each(|id| drop(self.followed.remove(id)));
        for topic in response.responses {
            for reply in topic.partitions {
                self.take_reply((topic.topic_id, reply.partition_index), reply).await;
            }
        }
    }

    async fn take_reply(&mut self, id: PartitionId, reply: FetchPartitionData) {
        let (Some(followed), Some(position)) = (self.followed.get_mut(&id), self.session.position(id)) else {
            return;
        };
        if let Some(records) = reply.records.as_ref().filter(|_| followed.is_throttled(&self.throttle)) {
            self.throttle.spend(batches(records.clone().into_bytes()).flatten().map(|it| it.size()).sum());
        }
        let standing = match reply.error_code {
            ErrorCode::NONE => followed.partition.copy(position, reply).await,
            ErrorCode::OFFSET_OUT_OF_RANGE => match self.link.bounds(id, position.epoch).await {
                Ok(bounds) => followed.partition.realign(position, bounds).await,
                Err(refusal) => Err(refusal),
            },
            code => Err(Refusal::new(code, "the leader refused the fetch")),
        };
        if standing.is_ok() {
            followed.backoff = Backoff::default();
        }
        followed.proceed(standing, id, &self.link, &self.settings);
    }
}

impl Followed {
    fn is_throttled(&self, throttle: &Throttle) -> bool {
        self.is_catching_up
            && self.partition.config().throttled_followers.contains(self.partition.id().1, throttle.node())
    }

    fn proceed(
        &mut self,
        standing: Result<Standing, Refusal>,
        id: PartitionId,
        link: &Link,
        settings: &ReplicationConfig,
    ) {
        self.is_catching_up = standing.as_ref().is_ok_and(|it| it.is_catching_up);
        self.turn = match standing {
            Ok(Standing { position, sync: None, .. }) => Turn::Ready(position),
            Ok(Standing { position, sync: Some(sync), .. }) => Turn::Syncing(position, sync),
            Err(refusal) => {
                let pause = self.backoff.next(settings.fetch_backoff);
                if self.backoff.has_just_persisted() {
                    warn!(
                        "cannot copy {} from broker {}, and will keep trying: {refusal}",
                        link.name_of(id),
                        link.leader()
                    );
                } else {
                    debug!(
                        "copying {} from broker {} pauses for {pause:?}: {refusal}",
                        link.name_of(id),
                        link.leader()
                    );
                }
                Turn::Paused(time::instant() + pause)
            }
        };
    }
}
