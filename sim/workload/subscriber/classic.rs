//! A subscriber's side of the classic protocol, eager or cooperative (KIP-429), with an assignor for when it leads.

use std::collections::{BTreeMap, BTreeSet};

use bytes::{Buf, Bytes};
use klamm_protocol::ErrorCode;
use klamm_protocol::codec::{Message, Request};
use klamm_protocol::messages::*;
use klamm_runtime::sim::Rng;

use super::{Life, Protocol, decided, may_inherit_too_much};
use crate::client::{Attempt, Client};
use crate::ghost::{Verdict, Violation};
use crate::plan::SUBSCRIBER_SESSION_MS;
use crate::trace;
use crate::workload::member::TOO_LARGE;

const PROTOCOL_TYPE: &str = "consumer";
const PROTOCOL: &str = "sim";
const EMBEDDED_VERSION: i16 = 2;
const REFUSALS: [ErrorCode; 6] = [
    ErrorCode::MEMBER_ID_REQUIRED,
    ErrorCode::REBALANCE_IN_PROGRESS,
    ErrorCode::ILLEGAL_GENERATION,
    ErrorCode::UNKNOWN_MEMBER_ID,
    ErrorCode::FENCED_INSTANCE_ID,
    ErrorCode::GROUP_MAX_SIZE_REACHED,
];

type Named = BTreeSet<(String, i32)>;

#[derive(Default)]
pub(super) struct State {
    is_eager: bool,
    pub owned: Named,
    pub must_join: bool,
    /// The partitions of its topics that it knew of when it last joined.
    known: Named,
    /// All that it knew of when it last made the group's assignment.
    known_as_leader: Option<Named>,
    /// Whether it has had an assignment in this life.
    has_synced: bool,
}

impl State {
    pub fn draw(rng: &mut Rng) -> Self {
        Self { is_eager: rng.one_in(2), must_join: true, ..Self::default() }
    }
}

fn state(life: &mut Life) -> &mut State {
    let Protocol::Classic(state) = &mut life.protocol else { unreachable!("a life has one protocol") };
    state
}

fn known(client: &Client, is_wanted: impl Fn(&str) -> bool) -> Named {
    let all = client.routes.iter().map(|route| &route.log.partition);
    all.filter(|it| is_wanted(&it.topic)).map(|it| (it.topic.to_string(), it.partition)).collect()
}

pub(super) async fn step(life: &mut Life, client: &mut Client) -> Attempt {
    if life.instance_id.is_some() {
        client.keep_version_in::<JoinGroupRequest>(5..=i16::MAX);
    }
    let now = known(client, |topic| life.topics.contains(topic));
    let state = state(life);
    state.must_join |= state.known != now
        || state.known_as_leader.as_ref().is_some_and(|then| *then != known(client, |_| true));
    if !state.must_join {
        return heartbeat(life, client).await.map(drop);
    }
    state.known = now;
    let Some(joined) = join(life, client).await? else { return Ok(()) };
    if client.misbehaves(20) {
        // It never asks for its assignment, for longer than any rebalance may take.
        for _ in 0..20 {
            client.pause(400).await;
            if !heartbeat(life, client).await? {
                break;
            }
        }
        return Ok(());
    }
    sync(life, client, &joined).await
}

/// Reacts to an error as a real member does, and says whether there was none.
fn accepted<R: Request>(life: &mut Life, client: &mut Client, code: ErrorCode) -> Attempt<bool> {
    decided::<R>(client, code, &REFUSALS)?;
    if code.is_error() {
        state(life).must_join = true;
        if code != ErrorCode::REBALANCE_IN_PROGRESS {
            life.enter_epoch(0);
            state(life).owned.clear();
        }
        if code == ErrorCode::UNKNOWN_MEMBER_ID {
            (life.member_id, life.is_stubborn, state(life).has_synced) = Default::default();
        }
        life.is_over |= matches!(code, ErrorCode::FENCED_INSTANCE_ID | ErrorCode::GROUP_MAX_SIZE_REACHED);
        life.publish(client, None);
    }
    Ok(!code.is_error())
}

async fn join(life: &mut Life, client: &mut Client) -> Attempt<Option<JoinGroupResponse>> {
    let (topics, generation_id) = (life.topics.iter().cloned().collect(), life.epoch);
    let own = state(life);
    if own.is_eager {
        own.owned.clear();
    }
    let owned = own.owned.iter().map(|(topic, index)| ConsumerProtocolSubscriptionTopicPartition {
        topic: topic.clone(),
        partitions: vec![*index],
    });
    let subscription = ConsumerProtocolSubscription {
        topics,
        // So that a topic's growth makes for other metadata, and any member can start a rebalance for it.
        user_data: Some(vec![own.known.len() as u8].into()),
        owned_partitions: owned.collect(),
        generation_id,
        rack_id: None,
    };
    let request = JoinGroupRequest {
        group_id: life.group.to_string(),
        session_timeout_ms: SUBSCRIBER_SESSION_MS,
        rebalance_timeout_ms: life.rebalance_timeout_ms,
        member_id: life.member_id.clone(),
        group_instance_id: life.instance_id.clone(),
        protocol_type: PROTOCOL_TYPE.into(),
        protocols: vec![JoinGroupRequestProtocol { name: PROTOCOL.into(), metadata: embed(&subscription) }],
        reason: None,
    };
    let report = life.report(client);
    let (joined, _) = client.call(&request).await?;
    let is_too_large = joined.error_code == TOO_LARGE && may_inherit_too_much(life, client);
    let is_in = !is_too_large && accepted::<JoinGroupRequest>(life, client, joined.error_code)?;
    client.simulation.ghost().subscriptions.resolve(&life.group, report);
    if is_in || joined.error_code == ErrorCode::MEMBER_ID_REQUIRED {
        life.member_id.clone_from(&joined.member_id);
    }
    if is_in {
        life.enter_epoch(joined.generation_id);
        life.publish(client, None);
    }
    Ok(is_in.then_some(joined))
}

async fn sync(life: &mut Life, client: &mut Client, joined: &JoinGroupResponse) -> Attempt {
    let assigns = joined.leader == joined.member_id && !joined.skip_assignment;
    state(life).known_as_leader = assigns.then(|| known(client, |_| true));
    let request = SyncGroupRequest {
        group_id: life.group.to_string(),
        generation_id: life.epoch,
        member_id: life.member_id.clone(),
        group_instance_id: life.instance_id.clone(),
        protocol_type: Some(PROTOCOL_TYPE.into()),
        protocol_name: Some(PROTOCOL.into()),
        assignments: if assigns { assign(client, &joined.members)? } else { Vec::new() },
    };
    let (synced, _) = client.call(&request).await?;
    if !accepted::<SyncGroupRequest>(life, client, synced.error_code)? {
        return Ok(());
    }
    trace::count_work("assignments received", 1);
    let assignment: ConsumerProtocolAssignment = extract(synced.assignment)?;
    let topics = assignment.assigned_partitions.into_iter();
    let told: Named =
        topics.flat_map(|it| it.partitions.into_iter().map(move |index| (it.topic.clone(), index))).collect();
    let (is_static, is_stubborn) = (life.instance_id.is_some(), life.is_stubborn);
    let state = state(life);
    // A classic group takes a static member back without looking at what it now wants.
    let has_inherited = is_static && !std::mem::replace(&mut state.has_synced, true);
    state.must_join = has_inherited || !state.owned.is_subset(&told);
    if is_stubborn {
        state.owned.extend(told)
    } else {
        state.owned = told
    }
    life.publish(client, None);
    // A classic group has no way to throw it out for this.
    life.is_stubborn &= client.misbehaves(1) && !client.rng.one_in(20);
    Ok(())
}

async fn heartbeat(life: &mut Life, client: &mut Client) -> Attempt<bool> {
    let request = HeartbeatRequest {
        group_id: life.group.to_string(),
        generation_id: life.epoch,
        member_id: life.member_id.clone(),
        group_instance_id: life.instance_id.clone(),
    };
    let (response, asked) = client.call(&request).await?;
    let is_accepted = accepted::<HeartbeatRequest>(life, client, response.error_code)?;
    let is_at_rest = !state(life).must_join;
    life.publish(client, is_at_rest.then_some(asked));
    Ok(is_accepted)
}

pub(super) async fn leave(life: &Life, client: &mut Client) -> Attempt {
    let member_id = life.member_id.clone();
    let members = vec![MemberIdentity { member_id: member_id.clone(), ..Default::default() }];
    let (response, _) =
        client.call(&LeaveGroupRequest { group_id: life.group.to_string(), member_id, members }).await?;
    decided::<LeaveGroupRequest>(client, response.error_code, &REFUSALS)
}

/// Deals each topic out to its subscribers. A partition that has to move goes to nobody in this generation.
fn assign(client: &Client, members: &[JoinGroupResponseMember]) -> Verdict<Vec<SyncGroupRequestAssignment>> {
    let subscriptions: Vec<ConsumerProtocolSubscription> =
        members.iter().map(|member| extract(member.metadata.clone())).collect::<Verdict<_>>()?;
    let mut shares = vec![BTreeMap::<String, Vec<i32>>::new(); members.len()];
    for (topic, index) in known(client, |_| true) {
        let takers: Vec<_> =
            (0..members.len()).filter(|&it| subscriptions[it].topics.contains(&topic)).collect();
        let Some(&taker) = takers.iter().cycle().nth(index as usize) else { continue };
        let owns = |other: usize| {
            subscriptions[other]
                .owned_partitions
                .iter()
                .any(|it| it.topic == topic && it.partitions.contains(&index))
        };
        if !(0..members.len()).any(|other| other != taker && owns(other)) {
            shares[taker].entry(topic).or_default().push(index);
        }
    }
    let assignments = members.iter().zip(shares).map(|(member, share)| {
        let topics = share
            .into_iter()
            .map(|(topic, partitions)| ConsumerProtocolAssignmentTopicPartition { topic, partitions });
        let assignment =
            embed(&ConsumerProtocolAssignment { assigned_partitions: topics.collect(), user_data: None });
        SyncGroupRequestAssignment { member_id: member.member_id.clone(), assignment }
    });
    Ok(assignments.collect())
}

fn embed(message: &impl Message) -> Bytes {
    [&EMBEDDED_VERSION.to_be_bytes()[..], &message.to_bytes(EMBEDDED_VERSION)].concat().into()
}

fn extract<M: Message>(mut bytes: Bytes) -> Verdict<M> {
    let version = bytes.try_get_i16().unwrap_or(-1);
    M::from_bytes(bytes, version)
        .map_err(|error| Violation::new("G1", format!("a member gets a bad {}: {error}", M::SCHEMA.name)))
}
