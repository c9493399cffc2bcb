//! The leader's side of Fetch and FetchSnapshot, and what it learns from them about each replica.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use klamm_clock::{Instant, Now};
use klamm_hooks::mutant;
use klamm_protocol::{DirectoryId, ErrorCode, LeaderEpoch, Offset};

use crate::outline::Fit;
use crate::role::Role;
use crate::{Body, Effect, Fetch, FetchSnapshot, Raft, ReplicaKey, Ticket};

/// Further fetches are answered without waiting.
const MAX_PARKED: usize = 8192;
/// No fetch is held for longer, whatever it asks.
const MAX_WAIT: Duration = Duration::from_secs(30);
/// Further observers are served, but not listed.
const MAX_REPLICAS: usize = 4096;
/// An observer that has been silent for this long is forgotten.
pub(crate) const OBSERVER_EXPIRY: Duration = Duration::from_secs(300);

/// What the leader has seen of one replica in this epoch.
#[derive(Debug, Default)]
pub(crate) struct Progress {
    pub(crate) heard_at: Instant,
    /// From which it was last heard.
    directory: Option<DirectoryId>,
    /// How much of the leader's log it has synced.
    pub(crate) end: Option<Offset>,
    /// When it last fetched, and where the leader's log ended then.
    pub(crate) fetched: Option<(Now, Offset)>,
    /// When the leader last had nothing that the replica does not hold by now (KIP-836).
    pub(crate) caught_up: Option<Now>,
}

impl Progress {
    /// A lower offset than before is believed: the replica may have lost its disk.
    fn note_fetch(&mut self, end: Offset, leader_end: Offset, now: Now) {
        let reached =
            [Some((now, leader_end)), self.fetched].into_iter().flatten().find(|&(_, then)| end >= then);
        self.caught_up = reached.map(|(when, _)| when).or(self.caught_up);
        (self.end, self.fetched) = (Some(end), Some((now, leader_end)));
    }
}

/// Fetches at the log's end, which wait for it or for the high watermark to move.
#[derive(Debug, Default)]
pub(crate) struct Parked {
    by_deadline: BTreeMap<(Instant, Ticket), Fetch>,
    /// The log's end and the high watermark that they have all been held against.
    news: (Offset, Option<Offset>),
}

impl Parked {
    pub(crate) fn into_tickets(self) -> impl Iterator<Item = Ticket> {
        self.by_deadline.into_keys().map(|(_, ticket)| ticket)
    }
}

impl Raft {
    pub(crate) fn check_leading(&self, epoch: LeaderEpoch) -> Result<(), ErrorCode> {
        if epoch < self.epoch() {
            Err(ErrorCode::FENCED_LEADER_EPOCH)
        } else if epoch > self.epoch() {
            Err(ErrorCode::UNKNOWN_LEADER_EPOCH)
        } else if !matches!(self.role, Role::Leader(_)) {
            Err(ErrorCode::NOT_LEADER_OR_FOLLOWER)
        } else {
            Ok(())
        }
    }

    /// A static quorum knows its voters by id alone. If two processes had one id, the offsets of either would
    /// count as the voter's, so only the one that came first is served for as long as it keeps fetching.
    fn check_fetcher(&mut self, epoch: LeaderEpoch, replica: ReplicaKey) -> Result<(), ErrorCode> {
        self.check_leading(epoch)?;
        let Some(listed) = self.voter(replica).map(|voter| voter.key) else { return Ok(()) };
        let (now, timeout) = (self.now.instant, self.settings.fetch_timeout);
        let is_twin =
            |first: &Progress| first.directory != replica.directory && now - first.heard_at < timeout;
        if self.office().replicas.get(&listed).is_some_and(is_twin) {
            Err(ErrorCode::DUPLICATE_VOTER)
        } else {
            Ok(())
        }
    }

    pub(crate) fn handle_fetch(&mut self, ticket: Ticket, fetch: Fetch) {
        let Fetch { epoch, from, .. } = fetch;
        if from.offset.0 < 0 || from.epoch.0 < 0 || from.epoch > epoch {
            return self.reply(ticket, ErrorCode::INVALID_REQUEST, Body::Empty);
        }
        if let Err(error) = self.check_fetcher(epoch, fetch.replica) {
            return self.reply(ticket, error, Body::Empty);
        }
        let (fit, end, now) = (self.log.fit(from), self.log.end().offset, self.now);
        if let Some(progress) = self.heard_from(fetch.replica)
            && (fit == Fit::Prefix || mutant!("diverged-voter-counted"))
        {
            progress.note_fetch(from.offset, end, now);
        }
        let has_news = from.offset < end || self.high_watermark_as_leader() > Some(fetch.high_watermark);
        match fit {
            Fit::Diverges(nearest) => self.reply(ticket, ErrorCode::NONE, Body::Diverging(nearest)),
            Fit::NeedsSnapshot(id) => self.reply(ticket, ErrorCode::NONE, Body::Snapshot(id)),
            Fit::Prefix => {
                // Even a fetch with news is parked for a moment: its own offset may yet move the high watermark.
                let is_full = self.office().parked.by_deadline.len() >= MAX_PARKED;
                let wait = if has_news || is_full { Duration::ZERO } else { fetch.max_wait.min(MAX_WAIT) };
                self.office().parked.by_deadline.insert((now.instant + wait, ticket), fetch);
            }
        }
    }

    pub(crate) fn answer_parked(&mut self) {
        let news = (self.log.end().offset, self.high_watermark_as_leader());
        let has_news = std::mem::replace(&mut self.office().parked.news, news) != news;
        while let Some((&(deadline, ticket), &fetch)) = self.office().parked.by_deadline.first_key_value()
            && (has_news || self.is_due(deadline))
        {
            self.office().parked.by_deadline.pop_first();
            let (high_watermark, log_start) = (news.1, self.log.start().offset);
            let body = Body::Records { high_watermark, log_start, records: Bytes::new() };
            let response = self.response(ErrorCode::NONE, body);
            self.outbox.push_back(if fetch.from.offset < news.0 {
                let max_bytes = fetch.max_bytes.min(self.settings.fetch_max_bytes);
                Effect::ReplyWithRecords { ticket, response, from: fetch.from.offset, max_bytes }
            } else {
                Effect::Reply(ticket, response)
            });
        }
    }

    pub(crate) fn handle_fetch_snapshot(&mut self, ticket: Ticket, mut wanted: FetchSnapshot) {
        if let Err(error) = self.check_fetcher(wanted.epoch, wanted.replica) {
            return self.reply(ticket, error, Body::Empty);
        }
        self.heard_from(wanted.replica);
        // The formatter's all-zero checkpoint is not state, and is never passed on.
        if wanted.id.offset.0 <= 0 {
            return self.reply(ticket, ErrorCode::SNAPSHOT_NOT_FOUND, Body::Empty);
        }
        wanted.max_bytes = wanted.max_bytes.min(self.settings.snapshot_max_bytes);
        let response = self.response(ErrorCode::NONE, Body::Empty);
        self.outbox.push_back(Effect::ReplyWithChunk { ticket, response, wanted });
    }

    /// Notes a sign of life. `None` for a reader that is not tracked.
    fn heard_from(&mut self, replica: ReplicaKey) -> Option<&mut Progress> {
        let listed = self.voter(replica).map(|voter| voter.key);
        let (key, now) = (listed.unwrap_or(replica), self.now.instant);
        if key.id.0 < 0 || key.admits(self.key()) {
            return None;
        }
        let replicas = &mut self.office().replicas;
        if listed.is_none() && replicas.len() >= MAX_REPLICAS && !replicas.contains_key(&key) {
            replicas.retain(|_, replica| now - replica.heard_at < OBSERVER_EXPIRY);
            if replicas.len() >= MAX_REPLICAS {
                return None;
            }
        }
        let progress = replicas.entry(key).or_default();
        (progress.heard_at, progress.directory) = (now, replica.directory);
        Some(progress)
    }
}
