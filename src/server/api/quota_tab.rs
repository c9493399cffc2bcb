//! What one request costs its client, in bytes and in thread time.
//!
//! A pause mutes the connection at once, and the reply says how much of it is left (KIP-219). Thread time is
//! known only afterwards, so it earns the client's next request its pause.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use klamm_hooks::probe;
use klamm_net::Peer;
use klamm_protocol::{ApiKey, frame};
use klamm_quota::{Kind, Quota};
use klamm_runtime::task::work_clock;
use klamm_runtime::time::{self, Instant};

use super::Outcome;
use crate::quotas::Quotas;

pub(super) struct Tab {
    quotas: Quotas,
    peer: Arc<Peer>,
    bytes: Option<Quota>,
    time: Option<Quota>,
    /// The part of the pause that is for bytes.
    pause_for_bytes: Duration,
    opened_at: Instant,
}

impl Tab {
    /// `None` if no quota applies. Fetch opens its own tab, once it knows that no follower sent it.
    pub fn of_frame(quotas: &Quotas, peer: &Arc<Peer>, payload: &[u8]) -> Option<Self> {
        if !quotas.has_any() {
            return None;
        }
        let bytes = match frame::peek_request(payload)?.0 {
            ApiKey::FETCH | ApiKey::WRITE_TXN_MARKERS => return None,
            ApiKey::PRODUCE => Some(Kind::Produce),
            _ => None,
        };
        let mut tab = Self::open(quotas, peer, frame::peek_client_id(payload), bytes)?;
        tab.pause_for_bytes = tab.charge_bytes(payload.len());
        tab.pause(tab.pause_for_bytes);
        Some(tab)
    }

    pub fn open(quotas: &Quotas, peer: &Arc<Peer>, client_id: &str, bytes: Option<Kind>) -> Option<Self> {
        let find = |kind| quotas.find(kind, peer, client_id);
        let (bytes, time) = (bytes.and_then(find), find(Kind::Request));
        let tab = (bytes.is_some() || time.is_some()).then(|| Self {
            quotas: quotas.clone(),
            peer: Arc::clone(peer),
            bytes,
            time,
            pause_for_bytes: Duration::ZERO,
            opened_at: work_clock(),
        })?;
        tab.pause(tab.charge_time(Duration::ZERO));
        Some(tab)
    }

    /// The most that a reply should hold.
    pub fn burst(&self) -> usize {
        self.bytes.as_ref().map_or(usize::MAX, |quota| self.quotas.usage().burst(quota) as usize)
    }

    /// Whether `bytes` may be sent now. If so, they are charged.
    pub fn grant(&self, bytes: usize) -> bool {
        let Some(quota) = &self.bytes else { return true };
        let verdict = self.quotas.usage().grant(quota, bytes as f64, time::instant());
        let (Ok(pause) | Err(pause)) = verdict;
        self.pause(pause);
        verdict.is_ok()
    }

    pub fn charge_bytes(&self, bytes: usize) -> Duration {
        self.charge(self.bytes.as_ref(), bytes as f64)
    }

    /// Charges for the decoding that has just been done, and for every stage of `answer`.
    pub fn cover(self, answer: BoxFuture<'static, Outcome>) -> BoxFuture<'static, Outcome> {
        self.charge_time(work_clock() - self.opened_at);
        self.cover_stage(answer)
    }

    fn cover_stage(self, mut stage: BoxFuture<'static, Outcome>) -> BoxFuture<'static, Outcome> {
        Box::pin(async move {
            match timed(Some(&self), stage.as_mut()).await {
                Outcome::Pending(waiting) => Outcome::Pending(self.cover_stage(waiting)),
                // A producer with acks=0 cannot be told, so as in Kafka only its bytes hold it up.
                Outcome::Silent => {
                    self.peer.unmute();
                    self.peer.mute(self.pause_for_bytes);
                    Outcome::Silent
                }
                outcome => outcome,
            }
        })
    }

    fn charge_time(&self, time: Duration) -> Duration {
        self.charge(self.time.as_ref(), time.as_secs_f64())
    }

    fn charge(&self, quota: Option<&Quota>, amount: f64) -> Duration {
        quota.map_or(Duration::ZERO, |quota| self.quotas.usage().charge(quota, amount, time::instant()))
    }

    fn pause(&self, pause: Duration) {
        if !pause.is_zero() {
            probe!("quota.client_paused");
            self.peer.mute(pause);
        }
    }
}

/// Charges `tab` for the time that `work` keeps a thread busy. Its waits are free.
pub(super) async fn timed<F: Future + ?Sized>(tab: Option<&Tab>, mut work: Pin<&mut F>) -> F::Output {
    let Some(tab) = tab.filter(|tab| tab.time.is_some()) else {
        return work.await;
    };
    poll_fn(|context| {
        let started = work_clock();
        let poll = work.as_mut().poll(context);
        tab.charge_time(work_clock() - started);
        poll
    })
    .await
}
