//! A consumer of many partitions, with tiny limits, long polls and fetch sessions (KIP-227).

use std::collections::BTreeMap;

use klamm_protocol::messages::{
    FetchPartition, FetchPartitionData, FetchRequest, FetchTopic, ForgottenTopic,
};
use klamm_protocol::{ErrorCode, Offset};

use super::{NOT_HERE, Role, seeker};
use crate::client::{Attempt, Client, Setback};
use crate::ghost::{Fate, Fetched, LogId, Promise, require};
use crate::trace;

const FIRST_VERSION_WITH_SESSIONS: i16 = 7;
const FIRST_VERSION_WITH_TOPIC_IDS: i16 = 13;
const NO_SESSION: i32 = -1;

#[derive(Default)]
pub struct Consumer {
    positions: BTreeMap<LogId, Offset>,
}

/// How one connection fetches, and what its session holds.
struct Fetcher {
    /// The limits, and the id and epoch of the session.
    template: FetchRequest,
    partition_max_bytes: i32,
    /// For each partition in the session, the offset last sent and the bounds last heard.
    session: BTreeMap<LogId, (Offset, Option<Fetched>)>,
}

impl Role for Consumer {
    async fn round(&mut self, client: &mut Client) -> Attempt {
        client.connect_to_leader(|_| true).await?;
        let mut logs = client.partitions_here();
        if client.version::<FetchRequest>() < FIRST_VERSION_WITH_TOPIC_IDS {
            // By name, nobody can tell which life of a topic has answered.
            let ghost = client.simulation.ghost();
            logs.retain(|log| {
                ghost.topics.rules(&log.partition.topic).is_some_and(|rules| rules.fate == Fate::Kept)
            });
        }
        let mut fetcher = Fetcher::draw(client);
        for _ in 0..client.rng.range(1..=40) {
            let mut wanted = BTreeMap::new();
            for log in &logs {
                let position = self.positions.entry(log.clone()).or_default();
                if client.rng.one_in(100) {
                    // Anywhere at all: inside a batch, deleted long ago, or past the end.
                    *position = Offset(client.rng.range(0..=client.simulation.ghost().log(log).end().0 + 2));
                }
                if !client.rng.one_in(15) {
                    wanted.insert(log.clone(), *position);
                }
            }
            for (log, next) in fetcher.fetch(client, &wanted).await? {
                let next = match next {
                    Some(next) => next,
                    None => seeker::log_start(client, &log).await?,
                };
                self.positions.insert(log, next);
            }
            client.pause(80).await;
        }
        Ok(())
    }
}

impl Fetcher {
    fn draw(client: &mut Client) -> Self {
        let has_session =
            client.version::<FetchRequest>() >= FIRST_VERSION_WITH_SESSIONS && !client.rng.one_in(3);
        let rng = &mut client.rng;
        let template = FetchRequest {
            max_wait_ms: rng.pick(&[0, 30, 400]),
            min_bytes: rng.pick(&[0, 1, 1, 2_000]),
            max_bytes: rng.pick(&[1, 500, 5_000, 5_000]),
            isolation_level: rng.range(0..=1),
            session_epoch: if has_session { 0 } else { NO_SESSION },
            ..Default::default()
        };
        Self { template, partition_max_bytes: rng.pick(&[1, 300, 2_000, 1 << 20]), session: BTreeMap::new() }
    }

    /// Within a session, only what has changed.
    fn request(&mut self, wanted: &BTreeMap<LogId, Offset>) -> FetchRequest {
        let mut request = self.template.clone();
        if request.session_epoch <= 0 {
            self.session.clear();
        }
        for (log, _) in self.session.extract_if(.., |log, _| !wanted.contains_key(log)) {
            let (topic, partitions) = (log.partition.topic.to_string(), vec![log.partition.partition]);
            request.forgotten_topics_data.push(ForgottenTopic { topic, topic_id: log.topic_id, partitions });
        }
        for (log, &fetch_offset) in wanted {
            let (sent, _) = self.session.entry(log.clone()).or_insert((Offset::NONE, None));
            if std::mem::replace(sent, fetch_offset) != fetch_offset {
                let (partition, partition_max_bytes) = (log.partition.partition, self.partition_max_bytes);
                let partitions = vec![FetchPartition {
                    partition,
                    fetch_offset,
                    partition_max_bytes,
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

    /// The offset to fetch next from each partition that answered, or `None` if it was out of range.
    async fn fetch(
        &mut self,
        client: &mut Client,
        wanted: &BTreeMap<LogId, Offset>,
    ) -> Attempt<Vec<(LogId, Option<Offset>)>> {
        use ErrorCode as E;

        let promises: Vec<_> = wanted.keys().map(|log| client.simulation.ghost().promise(log)).collect();
        let (response, _) = client.call(&self.request(wanted)).await?;
        client.expect::<FetchRequest>(response.error_code, &[E::FETCH_SESSION_ID_NOT_FOUND])?;
        if self.template.session_epoch != NO_SESSION {
            let epoch = if response.session_id == 0 { 0 } else { self.template.session_epoch + 1 };
            (self.template.session_id, self.template.session_epoch) = (response.session_id, epoch);
        }
        if response.error_code.is_error() {
            return Ok(Vec::new());
        }

        let (mut positions, mut served) = (Vec::new(), Vec::new());
        for promise in &promises {
            let (log, offset) = (&promise.log, wanted[&promise.log]);
            let topics = response
                .responses
                .iter()
                .filter(|t| t.topic_id == log.topic_id || *t.topic == *log.partition.topic);
            let data = topics
                .flat_map(|topic| &topic.partitions)
                .find(|data| data.partition_index == log.partition.partition);
            match data.map_or(E::NONE, |data| data.error_code) {
                E::NONE => {
                    let next = self.served(client, promise, offset, data)?;
                    served.push((promise, offset, next));
                    positions.push((log.clone(), Some(next)));
                }
                E::OFFSET_OUT_OF_RANGE => {
                    client.simulation.ghost().out_of_range(promise, offset)?;
                    positions.push((log.clone(), None));
                }
                code => {
                    client.expect::<FetchRequest>(code, &NOT_HERE)?;
                    return Err(Setback::Retry);
                }
            }
        }
        if served.iter().all(|(_, offset, next)| offset == next) {
            served.iter().try_for_each(|(promise, offset, _)| {
                client.simulation.ghost().fetched_nothing(promise, *offset)
            })?;
        }
        Ok(positions)
    }

    /// A partition that a session leaves out has no records, and the same bounds as before.
    fn served(
        &mut self,
        client: &Client,
        promise: &Promise,
        offset: Offset,
        data: Option<&FetchPartitionData>,
    ) -> Attempt<Offset> {
        let (_, heard) = self.session.get_mut(&promise.log).expect("it was asked for");
        if let Some(data) = data {
            *heard = Some(Fetched {
                log_start: data.log_start_offset.known(),
                last_stable: data.last_stable_offset,
                high_watermark: data.high_watermark,
                records: data.records.clone().unwrap_or_default().into_bytes(),
            });
        }
        require!("C3", heard.is_some(), "a fetch says nothing of {}, which is new to it", promise.log);
        let heard = heard.as_mut().expect("it was just checked");
        let next = client.simulation.ghost().fetched(promise, offset, heard)?;
        heard.records.clear();
        trace::count_work("records read", (next - offset) as usize);
        Ok(next)
    }
}

/// Reads a partition that nobody writes to, up to the last batch that it ever took in.
pub async fn read_to_end(client: &mut Client, log: &LogId) -> Attempt {
    let template = FetchRequest { session_epoch: NO_SESSION, ..Default::default() };
    let mut fetcher = Fetcher { template, partition_max_bytes: 1 << 20, session: BTreeMap::new() };
    let mut position = seeker::log_start(client, log).await?;
    loop {
        match fetcher.fetch(client, &[(log.clone(), position)].into()).await?.pop() {
            Some((_, Some(next))) if next == position => break,
            Some((_, Some(next))) => position = next,
            _ => position = seeker::log_start(client, log).await?,
        }
    }
    let end = client.simulation.ghost().log(log).end();
    require!("L8", position == end, "the final read of {log} stops at {position}, not at {end}");
    Ok(())
}
