//! A member of a classic group, dynamic or static, which commits offsets and sometimes misbehaves:
//! it never syncs, falls silent, forgets who it is, commits for a generation that is over, or brings more
//! metadata than its group can store.

use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use klamm_protocol::codec::Request;
use klamm_protocol::messages::*;
use klamm_protocol::{ErrorCode, NodeId, Offset};
use klamm_runtime::sim::{self, Rng};
use klamm_runtime::time;

use super::{NO_SUCH_PARTITION, Role};
use crate::client::{Attempt, Client, Setback};
use crate::ghost::{Assignment, LogId, Moment, Promise, Violation, require};
use crate::plan::MAX_BATCH_BYTES;
use crate::trace;

const PROTOCOL_TYPE: &str = "simulated";
const PROTOCOL: &str = "shares";
const SESSION_TIMEOUT_MS: i32 = 2_000;
/// Shorter and longer than a session.
const REBALANCE_TIMEOUTS_MS: [i32; 2] = [1_200, 2_500];
/// The shortest of a member's timeouts, on a clock that runs fast.
const SAFE_MS: u64 = REBALANCE_TIMEOUTS_MS[0] as u64 - 10;
/// It leaves time for a few requests.
const LONGEST_SILENCE: Duration = Duration::from_millis(SAFE_MS - 200);
const FIRST_JOIN_WITH_INSTANCE_ID: i16 = 5;
/// Kafka's answer when a group's record does not fit a batch.
pub(super) const TOO_LARGE: ErrorCode = ErrorCode::UNKNOWN_SERVER_ERROR;
pub const NO_COORDINATOR: [ErrorCode; 3] = [
    ErrorCode::COORDINATOR_NOT_AVAILABLE,
    ErrorCode::COORDINATOR_LOAD_IN_PROGRESS,
    ErrorCode::NOT_COORDINATOR,
];
/// The request has done nothing, and the member must join again.
const OUT_OF_DATE: [ErrorCode; 6] = [
    ErrorCode::GROUP_MAX_SIZE_REACHED,
    ErrorCode::GROUP_ID_NOT_FOUND,
    ErrorCode::REBALANCE_IN_PROGRESS,
    ErrorCode::ILLEGAL_GENERATION,
    ErrorCode::UNKNOWN_MEMBER_ID,
    ErrorCode::FENCED_INSTANCE_ID,
];

pub struct Member {
    group: Rc<str>,
    instance_id: Option<String>,
    member_id: String,
    /// `None` while it has to join.
    assignment: Option<Assignment>,
    /// Until when it can have lost neither its session nor a rebalance, at the coordinator of its last sync.
    safe: Option<(u64, Promise)>,
    /// A join or a leave that speaks for it was not answered, and may arrive at any time.
    is_haunted: bool,
    /// It leads, and heartbeats without ever syncing. Only being thrown out cures it, healed or not.
    is_shirking: bool,
    /// It starts to shirk as the faults end, when none can throw it out by chance.
    shirks_at_last: bool,
}

impl Role for Member {
    async fn round(&mut self, client: &mut Client) -> Attempt {
        connect_to_coordinator(client, &self.group).await?;
        for _ in 0..client.rng.range(1..=30) {
            if client.simulation.healed.is_set() && std::mem::take(&mut self.shirks_at_last) {
                (self.is_shirking, self.assignment) = (true, None);
            }
            let Some(assignment) = self.assignment.clone() else {
                self.join(client).await?;
                continue;
            };
            client.pause(500).await;
            match client.rng.range(0..=3) {
                0 => self.commit(client, assignment.generation, false).await?,
                1 => read_offsets(client, &self.group).await?,
                _ => {}
            }
            self.heartbeat(client, &assignment).await?;
            if client.misbehaves(40) {
                self.drop_out(client).await?;
            } else if client.misbehaves(25) {
                // A static member restarts at once. Any other asks for a new assignment, which a leader gets.
                self.assignment = None;
                if self.instance_id.is_some() {
                    self.forget_id();
                }
            }
        }
        Ok(())
    }
}

impl Member {
    pub fn draw(rng: &mut Rng, group: &str, name: &str) -> Self {
        Self {
            group: group.into(),
            instance_id: rng.one_in(3).then(|| name.to_owned()),
            member_id: String::new(),
            assignment: None,
            safe: None,
            is_haunted: false,
            is_shirking: false,
            shirks_at_last: rng.one_in(3),
        }
    }

    fn forget_id(&mut self) {
        self.member_id.clear();
        self.is_haunted &= self.instance_id.is_some();
    }

    async fn join_or_leave<R: Request>(&mut self, client: &mut Client, request: &R) -> Attempt<R::Response> {
        let outcome = client.call(request).await;
        self.is_haunted |= outcome.is_err();
        Ok(outcome?.0)
    }

    fn is_safe(&self, client: &Client) -> bool {
        let holds = |(until_ms, promise): &(u64, Promise)| {
            now_ms() < *until_ms && promise.node == client.node() && client.simulation.ghost().binds(promise)
        };
        self.assignment.is_some() && !self.is_haunted && self.safe.as_ref().is_some_and(holds)
    }

    /// Reacts to a reply's error as a real member does, and says whether there was none.
    fn accepted<R: Request>(&mut self, client: &mut Client, code: ErrorCode) -> Attempt<bool> {
        if NO_COORDINATOR.contains(&code) {
            return Err(Setback::Retry);
        }
        client.expect::<R>(code, &OUT_OF_DATE)?;
        let is_too_soon = code == ErrorCode::UNKNOWN_MEMBER_ID && self.is_safe(client);
        require!(
            "L6",
            !is_too_soon,
            "{} is removed from {} before any of its timeouts",
            client.name,
            self.group
        );
        if matches!(code, ErrorCode::UNKNOWN_MEMBER_ID | ErrorCode::FENCED_INSTANCE_ID) {
            self.forget_id();
            self.is_shirking = false;
        }
        if code.is_error() {
            self.assignment = None;
        }
        Ok(!code.is_error())
    }

    async fn join(&mut self, client: &mut Client) -> Attempt {
        if self.instance_id.is_some() && client.version::<JoinGroupRequest>() < FIRST_JOIN_WITH_INSTANCE_ID {
            client.use_version::<JoinGroupRequest>(FIRST_JOIN_WITH_INSTANCE_ID);
        }
        let may_replace_itself = self.instance_id.is_some() && self.member_id.is_empty();
        let is_bulky = client.misbehaves(if may_replace_itself { 4 } else { 50 });
        // Noise, as the log of offsets may be compressed.
        let noise = (0..if is_bulky { MAX_BATCH_BYTES } else { 0 }).map(|_| client.rng.u64() as u8);
        let metadata = client.name.bytes().chain([b' ']).chain(noise).collect();
        let request = JoinGroupRequest {
            group_id: self.group.to_string(),
            session_timeout_ms: SESSION_TIMEOUT_MS,
            rebalance_timeout_ms: client.rng.pick(&REBALANCE_TIMEOUTS_MS),
            member_id: self.member_id.clone(),
            group_instance_id: self.instance_id.clone(),
            protocol_type: PROTOCOL_TYPE.into(),
            protocols: vec![JoinGroupRequestProtocol { name: PROTOCOL.into(), metadata }],
            reason: None,
        };
        let joined = self.join_or_leave(client, &request).await?;
        if joined.error_code == ErrorCode::MEMBER_ID_REQUIRED {
            self.member_id = joined.member_id;
            return Ok(());
        }
        // A replacement stores the whole group, in which another's metadata may have fitted only an earlier limit.
        let may_have_shrunk = may_replace_itself && client.simulation.plan.moves_batch_limit();
        let is_too_large = (is_bulky || may_have_shrunk) && joined.error_code == TOO_LARGE;
        if is_too_large && !is_bulky {
            // Each attempt renews its predecessor's session. Only the end of that makes the others join again.
            time::sleep(2 * Duration::from_millis(SESSION_TIMEOUT_MS as u64)).await;
        }
        if is_too_large || !self.accepted::<JoinGroupRequest>(client, joined.error_code)? {
            client.pause(100).await;
            return Ok(());
        }
        self.member_id.clone_from(&joined.member_id);

        let must_assign = joined.leader == joined.member_id && !joined.skip_assignment;
        self.is_shirking = must_assign && (self.is_shirking || client.misbehaves(15));
        if self.is_shirking {
            while self.beat(client, joined.generation_id).await?.is_some() {
                client.pause(500).await;
            }
            return Ok(());
        }
        if client.misbehaves(20) {
            return self.drop_out(client).await;
        }
        if joined.members.len() > 1 && client.misbehaves(3) {
            // Its assignor takes most of a session, for which the others wait.
            time::sleep(client.rng.millis(1_200..=SESSION_TIMEOUT_MS as u64)).await;
        }
        self.sync(client, &joined).await
    }

    async fn sync(&mut self, client: &mut Client, joined: &JoinGroupResponse) -> Attempt {
        let (generation_id, is_leader) = (joined.generation_id, joined.leader == joined.member_id);
        let parts = if is_leader && !joined.skip_assignment { assign(client, joined) } else { Vec::new() };
        let assignments = Vec::from_iter(joined.members.iter().zip(&parts).map(|(member, part)| {
            SyncGroupRequestAssignment {
                member_id: member.member_id.clone(),
                assignment: Bytes::from(serde_json::to_vec(part).expect("it is plain data")),
            }
        }));
        client.simulation.ghost().groups.proposed(&self.group, &parts);
        if may_not_fit(joined, &assignments) {
            client.simulation.ghost().groups.overfill(&self.group, generation_id);
        }
        let request = SyncGroupRequest {
            group_id: self.group.to_string(),
            generation_id,
            member_id: self.member_id.clone(),
            group_instance_id: self.instance_id.clone(),
            protocol_type: Some(PROTOCOL_TYPE.into()),
            protocol_name: Some(PROTOCOL.into()),
            assignments,
        };
        let (promise, sent_ms) = (coordinator_promise(client, &self.group), now_ms());
        let (synced, asked) = client.call(&request).await?;
        parts.first().inspect(|part| client.simulation.ghost().groups.proposal_answered(&self.group, part));
        let is_too_large = synced.error_code == TOO_LARGE
            && client.simulation.ghost().groups.is_overfilled(&self.group, generation_id);
        if is_too_large || !self.accepted::<SyncGroupRequest>(client, synced.error_code)? {
            return Ok(());
        }
        if synced.assignment.is_empty() {
            client.simulation.ghost().groups.left_out(&self.group, generation_id, &client.name)?;
            client.pause(100).await;
            return Ok(());
        }
        let assignment: Assignment = serde_json::from_slice(&synced.assignment).map_err(|_| {
            Violation::new("G1", format!("{} is assigned {:?}", client.name, synced.assignment))
        })?;
        let is_binding = |promise: &Promise| {
            let ghost = client.simulation.ghost();
            ghost.binds(promise) && !ghost.groups.may_be_of_former_life(&self.group, promise)
        };
        let has_lost = parts.first().is_some_and(|own| own.proposal != assignment.proposal);
        if promise.as_ref().is_some_and(is_binding) {
            let groups = &mut client.simulation.ghost().groups;
            groups.synced(&self.group, generation_id, &client.name, &assignment, asked)?;
            // A coordinator that loads the group again uses the number again, and keeps a static member that is busy
            // assigning. That one has then led only a generation that was never stored.
            if is_leader && !(has_lost && self.instance_id.is_some()) {
                groups.leads(&self.group, generation_id, &client.name, asked)?;
            }
        }
        trace::count_work("assignments received", 1);
        if has_lost {
            // An earlier one has won, which may leave somebody out. Its next join asks for another generation.
            return Ok(());
        }
        // A wait for the leader does not count against a member, and one that has waited long relies on that.
        let has_waited = sent_ms + SAFE_MS < assignment.at;
        let until_ms = sent_ms.max(assignment.at) + SAFE_MS;
        self.safe = promise.filter(|promise| promise.is_current).map(|promise| (until_ms, promise));
        self.assignment = Some(assignment);
        if has_waited && client.misbehaves(1) {
            time::sleep(LONGEST_SILENCE).await;
            return self.beat(client, generation_id).await.map(drop);
        }
        // On the same connection, so that the same coordinator has seen the new generation begin.
        if generation_id > 1 && client.misbehaves(3) {
            self.commit(client, generation_id - 1, true).await
        } else {
            Ok(())
        }
    }

    async fn heartbeat(&mut self, client: &mut Client, assignment: &Assignment) -> Attempt {
        if let Some(asked) = self.beat(client, assignment.generation).await? {
            client.simulation.ghost().groups.heartbeat_accepted(&self.group, assignment, asked);
        }
        Ok(())
    }

    /// When the heartbeat was sent, if it is accepted.
    async fn beat(&mut self, client: &mut Client, generation_id: i32) -> Attempt<Option<Moment>> {
        let request = HeartbeatRequest {
            group_id: self.group.to_string(),
            generation_id,
            member_id: self.member_id.clone(),
            group_instance_id: self.instance_id.clone(),
        };
        let (response, asked) = client.call(&request).await?;
        Ok(self.accepted::<HeartbeatRequest>(client, response.error_code)?.then_some(asked))
    }

    async fn commit(&mut self, client: &mut Client, generation: i32, is_stale: bool) -> Attempt {
        let logs = committed_logs(client);
        let LogId { partition, topic_id } = client.rng.pick(&logs);
        let now = client.simulation.ghost().now();
        let offset = client.simulation.ghost().groups.commit(&self.group, partition.partition, now);
        let partitions = vec![OffsetCommitRequestPartition {
            partition_index: partition.partition,
            committed_offset: offset,
            ..Default::default()
        }];
        let request = OffsetCommitRequest {
            group_id: self.group.to_string(),
            generation_id_or_member_epoch: generation,
            member_id: self.member_id.clone(),
            group_instance_id: self.instance_id.clone(),
            topics: vec![OffsetCommitRequestTopic {
                name: partition.topic.to_string(),
                topic_id,
                partitions,
            }],
            ..Default::default()
        };
        let code = client.call(&request).await?.0.topics[0].partitions[0].error_code;
        let now = client.simulation.ghost().now();
        if !code.is_error() {
            trace::count_work("offset commits acknowledged", 1);
            return Ok(client.simulation.ghost().groups.commit_accepted(offset, is_stale, now)?);
        }
        if OUT_OF_DATE.contains(&code) {
            trace::count_work("offset commits refused", 1);
            client.simulation.ghost().groups.commit_refused(offset);
        }
        if is_stale && code == ErrorCode::ILLEGAL_GENERATION {
            return Ok(());
        }
        // A coordinator can be behind the broker that named the partition.
        if NO_SUCH_PARTITION.contains(&code) {
            client.simulation.ghost().groups.commit_refused(offset);
            return Ok(());
        }
        self.accepted::<OffsetCommitRequest>(client, code).map(drop)
    }

    /// Leaves properly, or falls silent and comes back as itself or as a stranger.
    async fn drop_out(&mut self, client: &mut Client) -> Attempt {
        self.assignment = None;
        let member_id = self.member_id.clone();
        if !client.rng.one_in(3) {
            self.forget_id();
        }
        if client.rng.one_in(2) {
            let members = vec![MemberIdentity { member_id: member_id.clone(), ..Default::default() }];
            let request = LeaveGroupRequest { group_id: self.group.to_string(), member_id, members };
            let response = self.join_or_leave(client, &request).await?;
            self.accepted::<LeaveGroupRequest>(client, response.error_code)?;
        }
        client.pause(2 * SESSION_TIMEOUT_MS as u64).await;
        Ok(())
    }
}

fn now_ms() -> u64 {
    sim::elapsed().as_millis() as u64
}

fn assign(client: &mut Client, joined: &JoinGroupResponse) -> Vec<Assignment> {
    let (generation, members, proposal) = (joined.generation_id, joined.members.len(), client.rng.u64());
    let assign_one = |member: &JoinGroupResponseMember| {
        let client =
            member.metadata.iter().map(|&byte| char::from(byte)).take_while(|it| *it != ' ').collect();
        Assignment { generation, client, members, proposal, at: now_ms() }
    };
    joined.members.iter().map(assign_one).collect()
}

/// The coordinator adds less to the group's record than the members bring.
fn may_not_fit(joined: &JoinGroupResponse, assignments: &[SyncGroupRequestAssignment]) -> bool {
    let metadata = joined.members.iter().map(|member| member.metadata.len());
    let shares = assignments.iter().map(|share| share.member_id.len() + share.assignment.len());
    2 * metadata.chain(shares).sum::<usize>() > MAX_BATCH_BYTES
}

/// Offsets are committed for the first topic, which is never deleted.
pub fn committed_logs(client: &Client) -> Vec<LogId> {
    let topic = &client.simulation.plan.topics[0].name;
    client
        .routes
        .iter()
        .map(|route| route.log.clone())
        .filter(|log| *log.partition.topic == **topic)
        .collect()
}

pub fn coordinator_promise(client: &Client, group: &str) -> Option<Promise> {
    let partitions = client.simulation.plan.cluster.get("offsets.topic.num.partitions", 50);
    client.simulation.ghost().coordinator_promise(group, partitions, client.node())
}

pub async fn connect_to_coordinator(client: &mut Client, group: &str) -> Attempt {
    client.refresh().await?;
    if committed_logs(client).is_empty() {
        return Err(Setback::Retry);
    }
    let node = ask_for_coordinator(client, group, 0).await?;
    client.connect_to(node).await
}

pub async fn ask_for_coordinator(client: &mut Client, key: &str, key_type: i8) -> Attempt<NodeId> {
    let request = FindCoordinatorRequest { key: key.into(), key_type, coordinator_keys: vec![key.into()] };
    let (found, _) = client.call(&request).await?;
    let (code, node) = found
        .coordinators
        .first()
        .map_or((found.error_code, found.node_id), |one| (one.error_code, one.node_id));
    client.expect::<FindCoordinatorRequest>(code, &NO_COORDINATOR)?;
    if code.is_error() { Err(Setback::Retry) } else { Ok(node) }
}

pub async fn read_offsets(client: &mut Client, group: &str) -> Attempt {
    let promise = coordinator_promise(client, group);
    let (offsets, asked) = fetch_offsets(client, group).await?;
    let is_current =
        promise.is_some_and(|promise| promise.is_current && client.simulation.ghost().binds(&promise));
    let asked = if is_current { asked } else { Moment::default() };
    for (index, offset) in offsets {
        client.simulation.ghost().groups.offset_read(group, index, offset, asked)?;
    }
    Ok(())
}

/// The offset of each partition of the first topic, and when they were asked for.
pub async fn fetch_offsets(
    client: &mut Client,
    group: &str,
) -> Attempt<(Vec<(i32, Option<Offset>)>, Moment)> {
    let logs = committed_logs(client);
    let (name, topic_id) = (logs[0].partition.topic.to_string(), logs[0].topic_id);
    let indexes: Vec<_> = logs.iter().map(|log| log.partition.partition).collect();
    let topics =
        vec![OffsetFetchRequestTopics { name: name.clone(), topic_id, partition_indexes: indexes.clone() }];
    let request = OffsetFetchRequest {
        group_id: group.into(),
        topics: Some(vec![OffsetFetchRequestTopic { name, partition_indexes: indexes.clone() }]),
        groups: vec![OffsetFetchRequestGroup {
            group_id: group.into(),
            topics: Some(topics),
            ..Default::default()
        }],
        require_stable: false,
    };
    let (response, asked) = client.call(&request).await?;
    // Version 8 moved the same things into a list of groups.
    let old = response.topics.iter().flat_map(|topic| &topic.partitions);
    let new = response.groups.iter().flat_map(|group| &group.topics).flat_map(|topic| &topic.partitions);
    let answers: Vec<(i32, Offset, ErrorCode)> = (old
        .map(|p| (p.partition_index, p.committed_offset, p.error_code)))
    .chain(new.map(|p| (p.partition_index, p.committed_offset, p.error_code)))
    .collect();
    let codes =
        response.groups.iter().map(|group| group.error_code).chain(answers.iter().map(|answer| answer.2));
    if let Some(code) = codes.chain([response.error_code]).find(|code| code.is_error()) {
        // The coordinator's metadata may be behind that of the broker which named the topic.
        let errors = [&NO_COORDINATOR[..], &[ErrorCode::UNKNOWN_TOPIC_ID]].concat();
        client.expect::<OffsetFetchRequest>(code, &errors)?;
        return Err(Setback::Retry);
    }
    let offset_of =
        |index| answers.iter().find(|answer| answer.0 == index).and_then(|answer| answer.1.known());
    Ok((indexes.into_iter().map(|index| (index, offset_of(index))).collect(), asked))
}
