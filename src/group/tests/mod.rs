//! Stories about one coordinator. After every step, [`Bench`] checks that a replay of the log gives
//! the same offsets and the same settled groups.

mod chaos;
mod consumers;
mod expiry;
mod migration;
mod offsets;
mod rebalance;
mod replay;
mod static_members;
mod transactions;

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::{BufMut, Bytes};
use klamm_clock::Now;
use klamm_protocol::messages::*;
use klamm_protocol::{ErrorCode, Offset, ProducerId, TopicId, Uuid};

use crate::*;

const GROUP: &str = "g";
const SESSION: Duration = Duration::from_secs(10);
const REBALANCE: Duration = Duration::from_secs(60);
const MOMENT: Duration = Duration::from_millis(1);

/// Every topic has as many partitions as the second field says.
struct Catalog(BTreeMap<String, TopicId>, i32);

impl Topics for Catalog {
    fn id_of(&self, name: &str) -> Option<TopicId> {
        self.0.get(name).copied()
    }

    fn name_of(&self, id: TopicId) -> Option<&str> {
        self.0.iter().find(|(_, other)| **other == id).map(|(name, _)| name.as_str())
    }

    fn partition_count(&self, _: TopicId) -> i32 {
        self.1
    }

    fn racks(&self, _: TopicId, partition: i32) -> Vec<&str> {
        if partition == 0 { vec!["west", "east"] } else { Vec::new() }
    }

    fn names_from(&self, first: &str) -> Box<dyn Iterator<Item = &str> + '_> {
        Box::new(self.0.range(first.to_owned()..).map(|(name, _)| name.as_str()))
    }

    fn version(&self) -> i64 {
        self.names_version() as i64 + i64::from(self.1)
    }

    fn names_version(&self) -> u64 {
        self.0.values().map(|id| u64::from(id.0.0 as u32)).sum()
    }
}

struct Log {
    records: Vec<(Bytes, Option<Bytes>)>,
    /// By their places in `records`: the producer of a transactional record, and markers after which record.
    producers: BTreeMap<usize, ProducerId>,
    markers: Vec<(usize, ProducerId, bool)>,
    max_batch_bytes: usize,
}

impl Journal for Log {
    fn write(&mut self, records: &[Record]) -> Result<(), TooLarge> {
        let batch: Vec<_> = records.iter().map(|record| (record.key(), record.value())).collect();
        let size: usize =
            batch.iter().map(|(key, value)| key.len() + value.as_ref().map_or(0, Bytes::len)).sum();
        if size > self.max_batch_bytes {
            return Err(TooLarge);
        }
        self.records.extend(batch);
        Ok(())
    }

    fn write_in_transaction(&mut self, producer: Producer, records: &[Record]) -> Result<(), TooLarge> {
        let first = self.records.len();
        self.write(records)?;
        self.producers.extend((first..self.records.len()).map(|place| (place, producer.id)));
        Ok(())
    }
}

struct Bench {
    coordinator: Coordinator,
    now: Now,
    topics: Catalog,
    timing: Timing,
    log: Log,
    replies: BTreeMap<Ticket, Reply>,
    tickets: u64,
    checks_replay: bool,
}

impl Bench {
    /// With topics `a` and `b`, and no initial delay.
    fn new() -> Self {
        Self::with(|_| {})
    }

    fn with(adjust: impl FnOnce(&mut Settings)) -> Self {
        let mut settings = Settings { initial_rebalance_delay: Duration::ZERO, ..Settings::default() };
        adjust(&mut settings);
        let mut bench = Self {
            coordinator: Coordinator::new(settings),
            now: Now { wall_ms: 1_000_000, ..Now::default() },
            topics: Catalog([("a".into(), topic_id(1)), ("b".into(), topic_id(2))].into(), 4),
            timing: Timing {
                session_timeout: SESSION,
                heartbeat_interval: SESSION / 10,
                assignment_interval: Duration::ZERO,
            },
            log: Log {
                records: Vec::new(),
                producers: BTreeMap::new(),
                markers: Vec::new(),
                max_batch_bytes: 1 << 20,
            },
            replies: BTreeMap::new(),
            tickets: 0,
            checks_replay: true,
        };
        bench.fail_over();
        bench
    }

    fn turn<T>(&mut self, act: impl FnOnce(&mut Coordinator, &mut Turn) -> T) -> T {
        let (mut replies, timing) = (Vec::new(), |_: &str| self.timing);
        let mut turn = Turn {
            now: self.now,
            topics: &self.topics,
            timing: &timing,
            journal: &mut self.log,
            replies: &mut replies,
        };
        let outcome = act(&mut self.coordinator, &mut turn);
        for (ticket, reply) in replies {
            assert!(self.replies.insert(ticket, reply).is_none(), "{ticket:?} was answered twice");
        }
        if self.checks_replay {
            self.check_replay();
        }
        outcome
    }

    fn replayed(&self, records: &[(Bytes, Option<Bytes>)]) -> Coordinator {
        let mut coordinator = Coordinator::new(self.coordinator.settings.clone());
        for (place, (key, value)) in records.iter().enumerate() {
            let record = Record::decode(key.clone(), value.clone()).unwrap().unwrap();
            coordinator.replay(record, self.log.producers.get(&place).copied());
            for (_, producer, committed) in self.log.markers.iter().filter(|marker| marker.0 == place) {
                coordinator.replay_marker(*producer, *committed);
            }
        }
        coordinator
    }

    fn check_replay(&self) {
        let (live, replayed) = (&self.coordinator, self.replayed(&self.log.records));
        assert!(live.groups.keys().eq(replayed.groups.keys()));
        assert!(live.consumer_groups.keys().eq(replayed.consumer_groups.keys()));
        for (id, group) in &live.consumer_groups {
            assert_eq!(group.stored, replayed.consumer_groups[id].stored);
        }
        for group in live.all_groups() {
            let id = group.id();
            let all =
                OffsetFetchRequestGroup { group_id: id.to_string(), topics: None, ..Default::default() };
            assert_eq!(
                live.fetch_offsets(&all, true, &self.topics),
                replayed.fetch_offsets(&all, true, &self.topics)
            );
            if matches!(group.state_name(), "Stable" | "Empty") {
                assert_eq!(live.describe(id, 6), replayed.describe(id, 6));
                assert_eq!(group.retention(), replayed.group(id).unwrap().retention());
            }
        }
    }

    /// Another broker loads the log.
    fn fail_over(&mut self) {
        self.coordinator = self.replayed(&self.log.records);
        self.turn(Coordinator::finish_loading);
    }

    /// Lets time pass, waking the coordinator exactly when it asks.
    fn wait(&mut self, span: Duration) {
        let end = self.now + span;
        while self.coordinator.next_deadline() <= end.instant {
            self.now = self.now + (self.coordinator.next_deadline() - self.now.instant);
            self.turn(Coordinator::tick);
        }
        self.now = end;
    }

    /// Lets time pass while `members` heartbeat every second.
    fn wait_beating(&mut self, span: Duration, members: &[&JoinGroupResponse]) {
        for _ in 0..span.as_secs() {
            for member in members {
                let _ = self.heartbeat(member);
            }
            self.wait(Duration::from_secs(1));
        }
    }

    fn ticket(&mut self) -> Ticket {
        self.tickets += 1;
        Ticket(self.tickets)
    }

    fn send_join(&mut self, request: JoinGroupRequest, version: i16) -> Ticket {
        let ticket = self.ticket();
        let client = Client { id: "client".into(), host: "/127.0.0.1".into() };
        self.turn(|coordinator, turn| {
            coordinator.join(request, version, client, ticket.0.into(), ticket, turn)
        });
        self.wait(Duration::ZERO);
        ticket
    }

    /// A join that must be answered at once.
    fn join_now(&mut self, request: JoinGroupRequest, version: i16) -> JoinGroupResponse {
        let ticket = self.send_join(request, version);
        self.joined(ticket)
    }

    fn send_sync(&mut self, request: &SyncGroupRequest) -> Ticket {
        let ticket = self.ticket();
        self.turn(|coordinator, turn| coordinator.sync(request, ticket, turn));
        ticket
    }

    fn is_parked(&self, ticket: Ticket) -> bool {
        !self.replies.contains_key(&ticket)
    }

    #[track_caller]
    fn joined(&self, ticket: Ticket) -> JoinGroupResponse {
        let Some(Reply::Join(response)) = self.replies.get(&ticket) else { panic!("the join is unanswered") };
        response.clone()
    }

    #[track_caller]
    fn synced(&self, ticket: Ticket) -> SyncGroupResponse {
        let Some(Reply::Sync(response)) = self.replies.get(&ticket) else { panic!("the sync is unanswered") };
        response.clone()
    }

    /// A generation of these newcomers that has not synced yet. The first leads.
    fn gather<const N: usize>(&mut self, requests: [JoinGroupRequest; N]) -> [JoinGroupResponse; N] {
        let delay = std::mem::replace(&mut self.coordinator.settings.initial_rebalance_delay, MOMENT);
        let tickets = requests.map(|request| self.send_join(request, 3));
        self.wait(2 * MOMENT);
        self.coordinator.settings.initial_rebalance_delay = delay;
        tickets.map(|ticket| self.joined(ticket))
    }

    fn settle<const N: usize>(&mut self, requests: [JoinGroupRequest; N]) -> [JoinGroupResponse; N] {
        let members = self.gather(requests);
        for member in &members {
            self.send_sync(&sync(member));
        }
        assert_eq!(self.state(), "Stable");
        members
    }

    fn heartbeat(&mut self, member: &JoinGroupResponse) -> Result<(), ErrorCode> {
        self.heartbeat_as(member, None)
    }

    fn heartbeat_as(&mut self, member: &JoinGroupResponse, instance: Option<&str>) -> Result<(), ErrorCode> {
        let request = HeartbeatRequest {
            group_id: GROUP.into(),
            generation_id: member.generation_id,
            member_id: member.member_id.clone(),
            group_instance_id: instance.map(Into::into),
        };
        self.turn(|coordinator, turn| coordinator.heartbeat(&request, turn))
    }

    fn leave(&mut self, leavers: &[(&str, Option<&str>)]) -> Vec<ErrorCode> {
        let members = leavers.iter().map(|(id, instance)| MemberIdentity {
            member_id: (*id).into(),
            group_instance_id: instance.map(Into::into),
            reason: None,
        });
        let request =
            LeaveGroupRequest { group_id: GROUP.into(), members: members.collect(), ..Default::default() };
        let response = self.turn(|coordinator, turn| coordinator.leave(request, 5, turn));
        response.members.iter().map(|member| member.error_code).collect()
    }

    /// A commit of partition 0 from outside the group.
    fn commit_request(&self, topic: &str, offset: i64) -> OffsetCommitRequest {
        let partition =
            OffsetCommitRequestPartition { committed_offset: Offset(offset), ..Default::default() };
        let topic = OffsetCommitRequestTopic {
            name: topic.into(),
            topic_id: self.topics.id_of(topic).unwrap(),
            partitions: vec![partition],
        };
        OffsetCommitRequest { group_id: GROUP.into(), topics: vec![topic], ..Default::default() }
    }

    /// The codes of the partitions, or of the whole request.
    fn send_commit(&mut self, request: &OffsetCommitRequest, version: i16) -> Vec<ErrorCode> {
        match self
            .turn(|coordinator, turn| coordinator.commit_offsets(request, Committer::Plain { version }, turn))
        {
            Ok(topics) => topics.iter().flat_map(|topic| &topic.partitions).map(|p| p.error_code).collect(),
            Err(code) => vec![code],
        }
    }

    fn commit(&mut self, topic: &str, offset: i64) -> ErrorCode {
        self.send_commit(&self.commit_request(topic, offset), 9)[0]
    }

    fn commit_as(&mut self, member: &JoinGroupResponse, topic: &str, offset: i64) -> ErrorCode {
        let request = OffsetCommitRequest {
            member_id: member.member_id.clone(),
            generation_id_or_member_epoch: member.generation_id,
            ..self.commit_request(topic, offset)
        };
        self.send_commit(&request, 9)[0]
    }

    fn fetch(&self, topic: &str, require_stable: bool) -> OffsetFetchResponsePartitions {
        let topic =
            OffsetFetchRequestTopics { name: topic.into(), partition_indexes: vec![0], ..Default::default() };
        let request = OffsetFetchRequestGroup {
            group_id: GROUP.into(),
            topics: Some(vec![topic]),
            ..Default::default()
        };
        self.coordinator.fetch_offsets(&request, require_stable, &self.topics).unwrap()[0].partitions[0]
            .clone()
    }

    fn offset(&self, topic: &str) -> i64 {
        self.fetch(topic, false).committed_offset.0
    }

    fn state(&self) -> String {
        self.coordinator.describe(GROUP, 5).group_state
    }

    fn member_ids(&self) -> Vec<String> {
        self.coordinator.describe(GROUP, 5).members.into_iter().map(|member| member.member_id).collect()
    }
}

fn topic_id(number: u128) -> TopicId {
    TopicId(Uuid::from_random(number << 16))
}

fn subscription(topic: &str) -> Bytes {
    let mut bytes = Vec::new();
    bytes.put_i16(0);
    bytes.put_i32(1);
    bytes.put_i16(topic.len() as i16);
    bytes.put_slice(topic.as_bytes());
    bytes.put_i32(-1);
    bytes.into()
}

/// A new consumer of topic `a` that speaks these protocols.
fn speaking(protocols: &[&str]) -> JoinGroupRequest {
    let offer = |name: &&str| JoinGroupRequestProtocol { name: (*name).into(), metadata: subscription("a") };
    JoinGroupRequest {
        group_id: GROUP.into(),
        session_timeout_ms: SESSION.as_millis() as i32,
        rebalance_timeout_ms: REBALANCE.as_millis() as i32,
        protocol_type: "consumer".into(),
        protocols: protocols.iter().map(offer).collect(),
        ..Default::default()
    }
}

fn newcomer() -> JoinGroupRequest {
    speaking(&["range"])
}

fn instance(name: &str) -> JoinGroupRequest {
    JoinGroupRequest { group_instance_id: Some(name.into()), ..newcomer() }
}

fn again(member: &JoinGroupResponse) -> JoinGroupRequest {
    JoinGroupRequest { member_id: member.member_id.clone(), ..newcomer() }
}

/// If `member` leads, it assigns each member its own id.
fn sync(member: &JoinGroupResponse) -> SyncGroupRequest {
    let assignments = member.members.iter().map(|other| SyncGroupRequestAssignment {
        member_id: other.member_id.clone(),
        assignment: other.member_id.clone().into(),
    });
    SyncGroupRequest {
        group_id: GROUP.into(),
        generation_id: member.generation_id,
        member_id: member.member_id.clone(),
        assignments: assignments.collect(),
        ..Default::default()
    }
}
