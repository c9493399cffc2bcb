//! A consumer of many partitions, with tiny limits, long polls and fetch sessions (KIP-227).
//!
//! It may read from followers, by itself or where a leader sends it (KIP-392), and may name leader epochs
//! to be told of truncations (KIP-320).

use std::collections::BTreeMap;

use klamm_protocol::messages::{
    FetchPartition, FetchPartitionData, FetchRequest, FetchTopic, ForgottenTopic,
};
use klamm_protocol::{ErrorCode, LeaderEpoch, NodeId, Offset, batch};

use super::{NOT_HERE, Role, WRONG_EPOCH, seeker};
use crate::client::{Attempt, Client, Route, Setback};
use crate::ghost::{Fetched, LogId, Promise, require};
use crate::trace;

const FIRST_VERSION_WITH_SESSIONS: i16 = 7;
const FIRST_VERSION_WITH_FOLLOWER_READS: i16 = 11;
const FIRST_VERSION_WITH_LAST_EPOCH: i16 = 12;
const FIRST_VERSION_WITH_TOPIC_IDS: i16 = 13;
const NO_SESSION: i32 = -1;
pub const READ_COMMITTED: i8 = 1;

#[derive(Default)]
pub struct Consumer {
    positions: BTreeMap<LogId, Position>,
    /// The follower that a leader has sent it to.
    referral: Option<NodeId>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Position {
    offset: Offset,
    /// That of the last batch that it read, if it has come here by reading.
    epoch: Option<LeaderEpoch>,
}

impl From<Offset> for Position {
    fn from(offset: Offset) -> Self {
        Self { offset, epoch: None }
    }
}

/// What a partition's answer means for the next fetch.
enum Next {
    At(Position),
    OutOfRange,
    Ask(NodeId),
}

/// How one connection fetches, and what its session holds.
struct Fetcher {
    /// The limits, and the id and epoch of the session.
    template: FetchRequest,
    partition_max_bytes: i32,
    names_epochs: bool,
    /// For each partition in the session, the position last sent and the bounds last heard.
    session: BTreeMap<LogId, (Option<Position>, Option<Fetched>)>,
}

impl Role for Consumer {
    async fn round(&mut self, client: &mut Client) -> Attempt {
        let logs = self.choose_logs(client).await?;
        let mut fetcher = Fetcher::draw(client);
        for _ in 0..client.rng.range(1..=40) {
            let mut wanted = BTreeMap::new();
            for log in &logs {
                let position = self.positions.entry(log.clone()).or_default();
                if client.rng.one_in(100) {
                    // Anywhere at all: inside a batch, deleted long ago, or past the end.
                    *position =
                        Offset(client.rng.range(0..=client.simulation.ghost().log(log).end().0 + 2)).into();
                }
                if !client.rng.one_in(15) {
                    wanted.insert(log.clone(), *position);
                }
            }
            for (log, next) in fetcher.fetch(client, &wanted).await? {
                let next = match next {
                    Next::At(position) => position,
                    Next::OutOfRange if client.partitions_here().contains(&log) => {
                        seeker::log_start(client, &log).await?.into()
                    }
                    Next::OutOfRange => client.simulation.ghost().log(&log).deletable_below().into(),
                    Next::Ask(follower) => {
                        self.referral = Some(follower);
                        continue;
                    }
                };
                self.positions.insert(log, next);
            }
            if self.referral.is_some() {
                break;
            }
            client.pause(150).await;
        }
        Ok(())
    }
}

impl Consumer {
    /// Connects to a broker, and gives the partitions to read from it.
    async fn choose_logs(&mut self, client: &mut Client) -> Attempt<Vec<LogId>> {
        let referral = self.referral.take();
        match referral {
            Some(follower) => client.connect_to(follower).await?,
            None => drop(client.connect_to_leader(|_| true).await?),
        }
        let (version, node) = (client.version::<FetchRequest>(), client.node());
        let reads_followers =
            version >= FIRST_VERSION_WITH_FOLLOWER_READS && (referral.is_some() || client.rng.one_in(2));
        let ghost = client.simulation.ghost();
        let is_readable = |Route { log, leader, replicas, .. }: &&Route| {
            // By name, nobody can tell which life of a topic has answered.
            let is_identified =
                version >= FIRST_VERSION_WITH_TOPIC_IDS || ghost.topics.is_kept(&log.partition.topic);
            is_identified && (*leader == Some(node) || (reads_followers && replicas.contains(&node)))
        };
        Ok(client.routes.iter().filter(is_readable).map(|route| route.log.clone()).collect())
    }
}

impl Fetcher {
    fn draw(client: &mut Client) -> Self {
        let has_session =
            client.version::<FetchRequest>() >= FIRST_VERSION_WITH_SESSIONS && !client.rng.one_in(3);
        let names_epochs =
            client.version::<FetchRequest>() >= FIRST_VERSION_WITH_LAST_EPOCH && client.rng.one_in(2);
        let rng = &mut client.rng;
        let rack = rng.pick(&client.simulation.plan.cluster.nodes).rack().map(str::to_owned);
        let template = FetchRequest {
            max_wait_ms: rng.pick(&[0, 30, 400]),
            min_bytes: rng.pick(&[0, 1, 1, 2_000]),
            max_bytes: rng.pick(&[1, 500, 5_000, 5_000]),
            isolation_level: rng.range(0..=1),
            session_epoch: if has_session { 0 } else { NO_SESSION },
            rack_id: rack.filter(|_| rng.one_in(2)).unwrap_or_default(),
            ..Default::default()
        };
        let partition_max_bytes = rng.pick(&[1, 300, 2_000, 1 << 20]);
        Self { template, partition_max_bytes, names_epochs, session: BTreeMap::new() }
    }

    fn plain(isolation_level: i8, partition_max_bytes: i32) -> Self {
        let template = FetchRequest { session_epoch: NO_SESSION, isolation_level, ..Default::default() };
        Self { template, partition_max_bytes, names_epochs: false, session: BTreeMap::new() }
    }

    /// Within a session, only what has changed.
    fn request(&mut self, client: &Client, wanted: &BTreeMap<LogId, Position>) -> FetchRequest {
        let mut request = self.template.clone();
        if request.session_epoch <= 0 {
            self.session.clear();
        }
        for (log, _) in self.session.extract_if(.., |log, _| !wanted.contains_key(log)) {
            let (topic, partitions) = (log.partition.topic.to_string(), vec![log.partition.partition]);
            request.forgotten_topics_data.push(ForgottenTopic { topic, topic_id: log.topic_id, partitions });
        }
        let named =
            |epoch: Option<LeaderEpoch>| epoch.filter(|_| self.names_epochs).unwrap_or(LeaderEpoch::NONE);
        for (log, &position) in wanted {
            if self.session.entry(log.clone()).or_default().0.replace(position) != Some(position) {
                let partitions = vec![FetchPartition {
                    partition: log.partition.partition,
                    current_leader_epoch: named(client.route(log).map(|route| route.epoch)),
                    fetch_offset: position.offset,
                    last_fetched_epoch: named(position.epoch),
                    partition_max_bytes: self.partition_max_bytes,
                    ..Default::default()
                }];
                request.topics.push(FetchTopic {
                    topic: log.partition.topic.to_string(),
                    topic_id: log.topic_id,
                    partitions,
                });
            }
        }
        request
    }

    async fn fetch(
        &mut self,
        client: &mut Client,
        wanted: &BTreeMap<LogId, Position>,
    ) -> Attempt<Vec<(LogId, Next)>> {
        use ErrorCode as E;

        let promises: Vec<_> = wanted.keys().map(|log| client.promise(log)).collect();
        let stable: BTreeMap<_, _> = promises
            .iter()
            .map(|it| (&it.log, client.simulation.ghost().stable(&it.log, it.readable)))
            .collect();
        let (response, _) = client.call(&self.request(client, wanted)).await?;
        client.expect::<FetchRequest>(response.error_code, &[E::FETCH_SESSION_ID_NOT_FOUND])?;
        if self.template.session_epoch != NO_SESSION {
            let epoch = if response.session_id == 0 { 0 } else { self.template.session_epoch + 1 };
            (self.template.session_id, self.template.session_epoch) = (response.session_id, epoch);
        }
        if response.error_code.is_error() {
            return Ok(Vec::new());
        }

        let (mut nexts, mut empty, mut has_records) = (Vec::new(), Vec::new(), false);
        for promise in &promises {
            let (log, position) = (&promise.log, wanted[&promise.log]);
            let topics = response
                .responses
                .iter()
                .filter(|t| t.topic_id == log.topic_id || *t.topic == *log.partition.topic);
            let data = topics
                .flat_map(|topic| &topic.partitions)
                .find(|data| data.partition_index == log.partition.partition);
            has_records |= data.is_some_and(|data| {
                data.records.as_ref().is_some_and(|it| !it.clone().into_bytes().is_empty())
            });
            let next = match data.map_or(E::NONE, |data| data.error_code) {
                E::NONE => self.answered(client, promise, position, data)?,
                // An epoch that the node knows nothing of has the same answer.
                E::OFFSET_OUT_OF_RANGE if self.names_epochs && position.epoch.is_some() => {
                    Next::At(position.offset.into())
                }
                E::OFFSET_OUT_OF_RANGE => {
                    client.simulation.ghost().out_of_range(promise, position.offset)?;
                    Next::OutOfRange
                }
                code => {
                    client.expect::<FetchRequest>(code, &[&NOT_HERE[..], &WRONG_EPOCH].concat())?;
                    return Err(Setback::Retry);
                }
            };
            if matches!(next, Next::At(next) if next == position) {
                let is_held_back = self.template.isolation_level == READ_COMMITTED;
                empty.push((
                    promise,
                    position.offset..if is_held_back { stable[log] } else { promise.readable },
                ));
            }
            nexts.push((log.clone(), next));
        }
        for (promise, visible) in empty.into_iter().filter(|_| !has_records) {
            client.simulation.ghost().fetched_nothing(promise, visible)?;
        }
        Ok(nexts)
    }

    /// A partition that a session leaves out has no records, and the same bounds as before.
    fn answered(
        &mut self,
        client: &Client,
        promise: &Promise,
        position: Position,
        data: Option<&FetchPartitionData>,
    ) -> Attempt<Next> {
        let (_, heard) = self.session.get_mut(&promise.log).expect("it was asked for");
        let mut ghost = client.simulation.ghost();
        if let Some(data) = data {
            *heard = Some(Fetched {
                log_start: data.log_start_offset.known(),
                last_stable: data.last_stable_offset,
                high_watermark: data.high_watermark,
                records: data.records.clone().unwrap_or_default().into_bytes(),
            });
            let parting = data.diverging_epoch.end_offset.known();
            if let Some(epoch) = position.epoch.filter(|_| self.names_epochs) {
                ghost.position_judged(promise, position.offset, epoch, parting.is_some())?;
            }
            if let Some(parting) = parting {
                trace::count_work("consumers told of a divergence", 1);
                return Ok(Next::At(parting.min(position.offset).into()));
            }
            if let Some(follower) = data.preferred_read_replica.known() {
                trace::count_work("consumers sent to a follower", 1);
                return Ok(Next::Ask(follower));
            }
        }
        require!("C3", heard.is_some(), "a fetch says nothing of {}, which is new to it", promise.log);
        let heard = heard.as_mut().expect("it was just checked");
        let offset = ghost.fetched(promise, position.offset, heard)?;
        if let Some(data) = data {
            ghost.stable_shown(promise, heard.last_stable, heard.high_watermark)?;
            if self.template.isolation_level == READ_COMMITTED {
                ghost.read_committed(
                    promise,
                    heard,
                    data.aborted_transactions.as_deref().unwrap_or_default(),
                )?;
            }
        }
        let last = batch::batches(std::mem::take(&mut heard.records)).map_while(Result::ok).last();
        let kind = if promise.leads { "records read" } else { "records read from followers" };
        trace::count_work(kind, (offset - position.offset) as usize);
        Ok(Next::At(match last.filter(|_| offset > position.offset) {
            Some(last) => Position { offset, epoch: Some(last.header().leader_epoch) },
            None => position,
        }))
    }
}

/// Reads on once from `offset`, and gives the offset after what it got.
pub async fn read_committed(client: &mut Client, log: &LogId, offset: Offset) -> Attempt<Offset> {
    let mut fetcher = Fetcher::plain(READ_COMMITTED, 2_000);
    Ok(match fetcher.fetch(client, &[(log.clone(), offset.into())].into()).await?.pop() {
        Some((_, Next::At(next))) => next.offset,
        _ => offset,
    })
}

/// Reads a replica of a partition that nobody writes to, up to the last batch that is committed.
pub async fn read_to_end(client: &mut Client, Route { log, leader, .. }: &Route) -> Attempt {
    let (simulation, node) = (client.simulation.clone(), client.node());
    let end = simulation.ghost().log(log).end();
    // A loss, or the deletion of an earlier topic of this name, can leave a transaction open for good.
    let is_stable = simulation.ghost().stable(log, end) == end;
    let mut fetcher = Fetcher::plain(if is_stable { READ_COMMITTED } else { 0 }, 1 << 20);
    client.use_version::<FetchRequest>(FIRST_VERSION_WITH_TOPIC_IDS);
    let mut offset = match *leader == Some(node) && simulation.ghost().topics.is_kept(&log.partition.topic) {
        true => seeker::log_start(client, log).await?,
        false => simulation.ghost().log(log).kept().start,
    };
    loop {
        match fetcher.fetch(client, &[(log.clone(), offset.into())].into()).await?.pop() {
            Some((_, Next::At(next))) if next.offset == offset => break,
            Some((_, Next::At(next))) => offset = next.offset,
            _ => return Err(Setback::Retry),
        }
    }
    let end = simulation.ghost().log(log).end();
    require!("L8", offset == end, "the final read of {log} on node {node} stops at {offset}, not at {end}");
    Ok(())
}
