//! A member of a group that reads the first topic, and commits its output and its offset together (KIP-447).
//! One group in three has the consumer protocol (KIP-848), where the member's epoch stands for the generation.
//!
//! It goes back to the group's offsets after each rebalance and each transaction that has not committed.

use std::collections::BTreeMap;

use bytes::Bytes;
use klamm_metadata::OFFSETS_TOPIC;
use klamm_protocol::codec::Request;
use klamm_protocol::messages::*;
use klamm_protocol::{ErrorCode, NodeId, Offset, TopicId};
use klamm_runtime::sim::Rng;

use super::session::{Session, Transaction, find_coordinator};
use super::{FENCED, Failure, NO_COORDINATOR, NOT_OPEN, Progress, back_off, maybe_stall, settle, some_logs};
use crate::client::{Attempt, Client, Setback};
use crate::ghost::{LogId, Outcome, Promise, Stretch, Violation};
use crate::trace;
use crate::workload::{Role, consumer};

const GROUP_KEY: i8 = 0;
const PROTOCOL_TYPE: &str = "copying";
const PROTOCOL: &str = "in-turn";
const SESSION_TIMEOUT_MS: i32 = 2_000;
const FIRST_COMMIT_WITH_GENERATION: i16 = 3;
const FIRST_COMMIT_THAT_ADDS: i16 = 5;
const FIRST_FETCH_WITH_GROUPS: i16 = 8;
const FIRST_BEAT_WITH_OWN_ID: i16 = 1;
const MOST_SETBACKS: u32 = 6;
/// The request has done nothing, and the member must join again.
const OUT_OF_DATE: [ErrorCode; 6] = [
    ErrorCode::FENCED_MEMBER_EPOCH,
    ErrorCode::GROUP_MAX_SIZE_REACHED,
    ErrorCode::GROUP_ID_NOT_FOUND,
    ErrorCode::REBALANCE_IN_PROGRESS,
    ErrorCode::ILLEGAL_GENERATION,
    ErrorCode::UNKNOWN_MEMBER_ID,
];
const NOT_YET: [ErrorCode; 4] = [
    ErrorCode::CONCURRENT_TRANSACTIONS,
    ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
    ErrorCode::UNKNOWN_TOPIC_ID,
    ErrorCode::UNSTABLE_OFFSET_COMMIT,
];

pub struct Copier {
    session: Session,
    group: String,
    coordinator: Option<NodeId>,
    member_id: String,
    /// `None` while it has to join.
    generation: Option<i32>,
    /// Its partitions, each with the next offset to read unless the group has to be asked for that.
    positions: BTreeMap<i32, Option<Offset>>,
    /// As an assignment of the consumer protocol has named it.
    input_id: Option<TopicId>,
}

impl Role for Copier {
    async fn round(&mut self, client: &mut Client) -> Attempt {
        // Once healed it leaves slow followers time to catch up, and still keeps its session.
        client.pause(if client.simulation.healed.is_set() { 1_000 } else { 500 }).await;
        let stretch = self.read(client).await.inspect_err(|_| self.coordinator = None)?;
        let (Some(stretch), Some(generation)) = (stretch, self.generation) else { return Ok(()) };
        let (partition, end) = (stretch.partition, stretch.offsets.end);
        let outcome = self.copy(client, stretch, generation).await;
        let is_copied = matches!(outcome, Ok(Outcome::Commit));
        trace::count_work("stretches of input copied", usize::from(is_copied));
        // Even a consumer that knows its position may lose its partition the next moment.
        self.positions.insert(partition, Some(end).filter(|_| is_copied && !client.rng.one_in(4)));
        settle(&mut self.session, client, outcome.map(drop)).await
    }
}

impl Copier {
    pub fn draw(rng: &mut Rng, group: &str, name: &str) -> Self {
        let (coordinator, member_id, generation, positions) = Default::default();
        Self {
            session: Session::draw(rng, name),
            group: group.to_owned(),
            coordinator,
            member_id,
            generation,
            positions,
            input_id: None,
        }
    }

    async fn connect(&mut self, client: &mut Client) -> Attempt {
        let coordinator = match self.coordinator {
            Some(known) => known,
            None => find_coordinator(client, &self.group, GROUP_KEY).await?,
        };
        self.coordinator = Some(coordinator);
        client.connect_to(coordinator).await
    }

    /// Reacts to a reply's error as a real member does, and says whether there was none.
    fn accepted<R: Request>(&mut self, client: &mut Client, code: ErrorCode) -> Attempt<bool> {
        client.expect::<R>(code, &[&NO_COORDINATOR[..], &OUT_OF_DATE].concat())?;
        if NO_COORDINATOR.contains(&code) {
            return Err(Setback::Retry);
        }
        if code == ErrorCode::UNKNOWN_MEMBER_ID {
            self.member_id.clear();
        }
        self.generation = self.generation.filter(|_| code.is_ok());
        Ok(code.is_ok())
    }

    /// Keeps its place in the group, and reads on in one of its partitions if it has any.
    async fn read(&mut self, client: &mut Client) -> Attempt<Option<Stretch>> {
        self.connect(client).await?;
        if Rng::stream(client.simulation.plan.seed, &self.group).one_in(3) {
            self.beat_as_consumer(client).await?;
        } else {
            self.beat(client).await?;
        }
        if self.generation.is_none() || self.positions.is_empty() {
            return Ok(None);
        }
        let partition = client.rng.pick(&Vec::from_iter(self.positions.keys().copied()));
        let input = input(client, partition).await?;
        client.simulation.ghost().txns.relies_on(&self.group, &input);
        let start = match self.positions[&partition] {
            Some(known) => known,
            None => match self.stable_offset(client, &input).await? {
                Some(stable) => stable,
                None => return Ok(None),
            },
        };
        self.positions.insert(partition, Some(start));
        client.connect_to_leader_of(&input).await?;
        let end = consumer::read_committed(client, &input, start).await?;
        Ok(Some(Stretch { group: self.group.clone(), partition, offsets: start..end }))
    }

    /// It is between transactions, so it gives up at once what it is asked to, and says so with the next beat.
    async fn beat_as_consumer(&mut self, client: &mut Client) -> Attempt {
        if self.generation.is_none() {
            self.positions.clear();
            self.member_id.clone_from(&client.name);
        }
        let owned = self.input_id.map(|topic_id| ConsumerGroupTopicPartitions {
            topic_id,
            partitions: self.positions.keys().copied().collect(),
        });
        let request = ConsumerGroupHeartbeatRequest {
            group_id: self.group.clone(),
            member_id: self.member_id.clone(),
            member_epoch: self.generation.unwrap_or_default(),
            rebalance_timeout_ms: SESSION_TIMEOUT_MS,
            subscribed_topic_names: Some(vec![client.simulation.plan.topics[0].name.clone()]),
            topic_partitions: Some(owned.into_iter().filter(|it| !it.partitions.is_empty()).collect()),
            ..Default::default()
        };
        client.use_version::<ConsumerGroupHeartbeatRequest>(FIRST_BEAT_WITH_OWN_ID);
        let promise = self.promise(client);
        let (response, _) = client.call(&request).await?;
        if !self.accepted::<ConsumerGroupHeartbeatRequest>(client, response.error_code)? {
            return Ok(());
        } else if promise.is_none_or(|promise| !client.simulation.ghost().binds(&promise)) {
            self.generation = None;
            return Err(Setback::Retry);
        }
        let is_same_epoch = self.generation.replace(response.member_epoch) == Some(response.member_epoch);
        let assignment = response.assignment.ok_or_else(|| {
            Violation::new(
                "G4",
                format!("{} has sent everything, and is not told its assignment", client.name),
            )
        })?;
        let known = std::mem::take(&mut self.positions);
        for topic in assignment.topic_partitions {
            self.input_id = Some(topic.topic_id);
            let position = |index| known.get(&index).copied().flatten().filter(|_| is_same_epoch);
            self.positions.extend(topic.partitions.into_iter().map(|index| (index, position(index))));
        }
        Ok(())
    }

    async fn beat(&mut self, client: &mut Client) -> Attempt {
        if let Some(generation_id) = self.generation {
            let (group_id, member_id) = (self.group.clone(), self.member_id.clone());
            let request = HeartbeatRequest { group_id, generation_id, member_id, group_instance_id: None };
            let code = client.call(&request).await?.0.error_code;
            self.accepted::<HeartbeatRequest>(client, code)?;
        }
        if self.generation.is_none() { self.join(client).await } else { Ok(()) }
    }

    async fn join(&mut self, client: &mut Client) -> Attempt {
        self.positions.clear();
        let request = JoinGroupRequest {
            group_id: self.group.clone(),
            session_timeout_ms: SESSION_TIMEOUT_MS,
            rebalance_timeout_ms: SESSION_TIMEOUT_MS,
            member_id: self.member_id.clone(),
            protocol_type: PROTOCOL_TYPE.into(),
            protocols: vec![JoinGroupRequestProtocol { name: PROTOCOL.into(), metadata: Bytes::new() }],
            ..Default::default()
        };
        let (joined, _) = client.call(&request).await?;
        if joined.error_code == ErrorCode::MEMBER_ID_REQUIRED {
            self.member_id = joined.member_id;
            return Ok(());
        } else if !self.accepted::<JoinGroupRequest>(client, joined.error_code)? {
            return Ok(());
        }
        self.member_id.clone_from(&joined.member_id);
        let request = SyncGroupRequest {
            group_id: self.group.clone(),
            generation_id: joined.generation_id,
            member_id: self.member_id.clone(),
            group_instance_id: None,
            protocol_type: Some(PROTOCOL_TYPE.into()),
            protocol_name: Some(PROTOCOL.into()),
            assignments: assign(&joined, client.simulation.plan.topics[0].partitions),
        };
        let promise = self.promise(client);
        let (synced, _) = client.call(&request).await?;
        if self.accepted::<SyncGroupRequest>(client, synced.error_code)? {
            let mut ghost = client.simulation.ghost();
            if promise.is_none_or(|promise| !ghost.binds(&promise)) {
                return Err(Setback::Retry);
            }
            ghost.txns.generation_synced(&self.group, joined.generation_id);
            self.generation = Some(joined.generation_id);
            self.positions = synced.assignment.iter().map(|&partition| (partition.into(), None)).collect();
        }
        Ok(())
    }

    fn promise(&self, client: &Client) -> Option<Promise> {
        let (partitions, mut ghost) = (
            client.simulation.plan.cluster.get("offsets.topic.num.partitions", 50),
            client.simulation.ghost(),
        );
        let promise = ghost.promise_for_key((OFFSETS_TOPIC, partitions), &self.group, client.node())?;
        ghost.txns.relies_on(&self.group, &promise.log);
        Some(promise)
    }

    /// `None` while a transaction has an offset pending.
    async fn stable_offset(&mut self, client: &mut Client, input: &LogId) -> Attempt<Option<Offset>> {
        self.connect(client).await?;
        let (simulation, partition) = (client.simulation.clone(), input.partition.partition);
        let topic = OffsetFetchRequestTopics {
            name: input.partition.topic.to_string(),
            topic_id: input.topic_id,
            partition_indexes: vec![partition],
        };
        let group = OffsetFetchRequestGroup {
            group_id: self.group.clone(),
            topics: Some(vec![topic]),
            ..Default::default()
        };
        let request = OffsetFetchRequest { groups: vec![group], require_stable: true, ..Default::default() };
        client.keep_version_in::<OffsetFetchRequest>(FIRST_FETCH_WITH_GROUPS..=i16::MAX);
        let (promise, least) = (self.promise(client), simulation.ghost().txns.copied(&self.group, partition));
        let offer = simulation.ghost().txns.last_offer(&self.group, partition);
        let group = client.call(&request).await?.0.groups.remove(0);
        let answer = group.topics.first().and_then(|topic| topic.partitions.first());
        let code =
            answer.map(|it| it.error_code).filter(|_| group.error_code.is_ok()).unwrap_or(group.error_code);
        client.expect::<OffsetFetchRequest>(code, &[&NO_COORDINATOR[..], &NOT_YET].concat())?;
        if code == ErrorCode::UNSTABLE_OFFSET_COMMIT {
            trace::count_work("offsets found unstable", 1);
            return Ok(None);
        }
        let mut ghost = simulation.ghost();
        // A deposed coordinator may give an old offset, which no client could tell.
        if code.is_error() || promise.is_none_or(|it| !it.is_current || !ghost.binds(&it)) {
            return Err(Setback::Retry);
        }
        let offset = answer.and_then(|it| it.committed_offset.known()).unwrap_or_default();
        let most = ghost.txns.copied(&self.group, partition);
        ghost.txns.found_stable(&self.group, offer)?;
        ghost.txns.stable_offset_read(&self.group, offset, least..=most)?;
        Ok(Some(offset))
    }

    async fn look_at_offset(&mut self, client: &mut Client, partition: i32) -> Attempt {
        let input = input(client, partition).await?;
        self.stable_offset(client, &input).await.map(drop)
    }

    async fn copy(&mut self, client: &mut Client, stretch: Stretch, generation: i32) -> Progress<Outcome> {
        let mut txn = self.session.begin(client).await?;
        client.simulation.ghost().txns.copies(txn.id, stretch.clone());
        let work = self.work(client, &mut txn, &stretch, generation).await;
        let wish = if client.misbehaves(6) { Outcome::Abort } else { Outcome::Commit };
        self.session.end(client, &txn, work, wish).await
    }

    async fn work(
        &mut self,
        client: &mut Client,
        txn: &mut Transaction,
        stretch: &Stretch,
        generation: i32,
    ) -> Progress {
        maybe_stall(client, 20).await;
        let simulation = client.simulation.clone();
        let outputs = some_logs(client, 1, |log| *log.partition.topic == *simulation.plan.topics[0].name);
        self.session.write(client, txn, &outputs).await?;
        self.session.add_offsets(client, txn, &self.group).await?;
        let request = TxnOffsetCommitRequest {
            transactional_id: self.session.id.clone(),
            group_id: self.group.clone(),
            producer_id: txn.identity.producer,
            producer_epoch: txn.identity.epoch,
            generation_id: generation,
            member_id: self.member_id.clone(),
            group_instance_id: None,
            topics: vec![TxnOffsetCommitRequestTopic {
                name: simulation.plan.topics[0].name.clone(),
                partitions: vec![TxnOffsetCommitRequestPartition {
                    partition_index: stretch.partition,
                    committed_offset: stretch.offsets.end,
                    committed_metadata: Some(txn.id.0.to_string()),
                    ..Default::default()
                }],
            }],
        };
        for setbacks in 0..MOST_SETBACKS {
            match self.commit_offset(client, txn, &request).await {
                Ok(true) => {
                    simulation.ghost().txns.offset_offered(txn.id);
                    // As the partition's next owner would.
                    if client.misbehaves(5)
                        && let Err(setback) = self.look_at_offset(client, stretch.partition).await
                    {
                        back_off(client, setback, 0).await?;
                    }
                    maybe_stall(client, 20).await;
                    return Ok(());
                }
                Ok(false) => break,
                Err(setback) => back_off(client, setback, setbacks).await?,
            }
            self.coordinator = None;
        }
        Err(Failure::Abortable)
    }

    /// Says whether the transaction can go on.
    async fn commit_offset(
        &mut self,
        client: &mut Client,
        txn: &Transaction,
        request: &TxnOffsetCommitRequest,
    ) -> Attempt<bool> {
        let versions = txn.versions(FIRST_COMMIT_THAT_ADDS);
        let versions = FIRST_COMMIT_WITH_GENERATION.max(*versions.start())..=*versions.end();
        self.connect(client).await?;
        client.keep_version_in::<TxnOffsetCommitRequest>(versions.clone());
        if self.session.stragglers.is_due(client) {
            let request = request.clone();
            self.session
                .stragglers
                .hold_back(client, async move |client| send_offset(client, &request).await.map(drop));
            self.connect(client).await?;
            client.keep_version_in::<TxnOffsetCommitRequest>(versions);
        }
        match send_offset(client, request).await? {
            code if NOT_YET.contains(&code) => Err(Setback::Retry),
            code if FENCED.contains(&code) || NOT_OPEN.contains(&code) => Ok(false),
            code => self.accepted::<TxnOffsetCommitRequest>(client, code),
        }
    }
}

async fn send_offset(client: &mut Client, request: &TxnOffsetCommitRequest) -> Attempt<ErrorCode> {
    let latest = client.simulation.ghost().txns.generation(&request.group_id);
    let code = client.call(request).await?.0.topics[0].partitions[0].error_code;
    let errors = [&NO_COORDINATOR[..], &OUT_OF_DATE, &NOT_YET, &FENCED, &NOT_OPEN];
    client.expect::<TxnOffsetCommitRequest>(code, &errors.concat())?;
    if code.is_ok() {
        client.simulation.ghost().txns.offsets_accepted(&request.group_id, request.generation_id, latest)?;
    }
    trace::count_work("offsets of zombies refused", usize::from(OUT_OF_DATE.contains(&code)));
    Ok(code)
}

async fn input(client: &mut Client, partition: i32) -> Attempt<LogId> {
    let find = |client: &Client| {
        let (mut logs, topic) =
            (client.routes.iter().map(|route| &route.log), &client.simulation.plan.topics[0].name);
        logs.find(|log| *log.partition.topic == **topic && log.partition.partition == partition).cloned()
    };
    if find(client).is_none() {
        client.refresh().await?;
    }
    find(client).ok_or(Setback::Retry)
}

/// Each generation moves the partitions on by one member. Only the leader is told the members.
fn assign(joined: &JoinGroupResponse, partitions: i32) -> Vec<SyncGroupRequestAssignment> {
    let members = joined.members.len() as i32;
    let assign_one = |(member, nth): (&JoinGroupResponseMember, i32)| {
        let own = (0..partitions).filter(|partition| (partition + joined.generation_id) % members == nth);
        SyncGroupRequestAssignment {
            member_id: member.member_id.clone(),
            assignment: own.map(|partition| partition as u8).collect(),
        }
    };
    joined.members.iter().zip(0..).map(assign_one).collect()
}
