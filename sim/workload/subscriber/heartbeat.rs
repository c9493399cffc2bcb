//! A subscriber's side of the consumer protocol (KIP-848).

use klamm_protocol::ErrorCode;
use klamm_protocol::messages::{ConsumerGroupHeartbeatRequest, ConsumerGroupTopicPartitions};
use klamm_runtime::sim::Rng;

use super::{Life, Protocol, decided, may_inherit_too_much};
use crate::client::{Attempt, Client};
use crate::ghost::{Partitions, partitions, require};
use crate::plan::MAX_BATCH_BYTES;
use crate::trace;
use crate::workload::member::TOO_LARGE;
use crate::workload::member::coordinator_promise;

const FIRST_WITH_PATTERNS: i16 = 1;
/// It has lost its partitions, and joins again.
const THROWN_OUT: [ErrorCode; 2] = [ErrorCode::UNKNOWN_MEMBER_ID, ErrorCode::FENCED_MEMBER_EPOCH];
/// These end a real consumer. The last comes from a group that is classic and stays so.
const FATAL: [ErrorCode; 4] = [
    ErrorCode::FENCED_INSTANCE_ID,
    ErrorCode::UNRELEASED_INSTANCE_ID,
    ErrorCode::GROUP_MAX_SIZE_REACHED,
    ErrorCode::GROUP_ID_NOT_FOUND,
];

#[derive(Default)]
pub(super) struct State {
    uses_pattern: bool,
    assignor: Option<&'static str>,
    /// What it was last told to have.
    assigned: Partitions,
    pub owned: Partitions,
    /// What the coordinator has heard that it owns.
    reported: Partitions,
    /// After a failure, a member leaves nothing out.
    pub must_send_all: bool,
}

impl State {
    pub fn draw(rng: &mut Rng) -> Self {
        let assignor = rng.pick(&[None, None, Some("uniform"), Some("range")]);
        Self { uses_pattern: rng.one_in(3), assignor, ..Self::default() }
    }
}

fn state(life: &mut Life) -> &mut State {
    let Protocol::Consumer(state) = &mut life.protocol else { unreachable!("a life has one protocol") };
    state
}

fn bare_request(life: &Life) -> ConsumerGroupHeartbeatRequest {
    ConsumerGroupHeartbeatRequest {
        group_id: life.group.to_string(),
        member_id: life.member_id.clone(),
        member_epoch: life.epoch,
        instance_id: life.instance_id.clone(),
        ..Default::default()
    }
}

pub(super) fn whole_request(life: &mut Life, client: &mut Client) -> ConsumerGroupHeartbeatRequest {
    let (mut names, mut pattern) = (Vec::from_iter(life.topics.iter().cloned()), None);
    if state(life).uses_pattern {
        client.use_version::<ConsumerGroupHeartbeatRequest>(FIRST_WITH_PATTERNS);
        pattern = Some(names.drain(..).map(|name| format!(r"\Q{name}\E")).collect::<Vec<_>>().join("|"));
    } else if client.version::<ConsumerGroupHeartbeatRequest>() >= FIRST_WITH_PATTERNS
        || life.instance_id.is_some()
    {
        // A static member would otherwise keep its predecessor's.
        client.use_version::<ConsumerGroupHeartbeatRequest>(FIRST_WITH_PATTERNS);
        pattern = Some(String::new());
    }
    ConsumerGroupHeartbeatRequest {
        rebalance_timeout_ms: life.rebalance_timeout_ms,
        subscribed_topic_names: Some(names),
        subscribed_topic_regex: pattern,
        server_assignor: state(life).assignor.map(str::to_owned),
        topic_partitions: Some(listed(&state(life).owned)),
        ..bare_request(life)
    }
}

fn listed(owned: &Partitions) -> Vec<ConsumerGroupTopicPartitions> {
    owned
        .iter()
        .map(|&(topic_id, index)| ConsumerGroupTopicPartitions { topic_id, partitions: vec![index] })
        .collect()
}

pub(super) async fn beat(life: &mut Life, client: &mut Client) -> Attempt {
    // Giving up takes it a while.
    if !life.is_stubborn && !client.misbehaves(2) {
        let State { owned, assigned, .. } = state(life);
        owned.retain(|partition| assigned.contains(partition));
    }
    let is_whole = std::mem::replace(&mut state(life).must_send_all, true) || life.epoch == 0;
    let mut request = if is_whole { whole_request(life, client) } else { bare_request(life) };
    let State { owned, reported, .. } = state(life);
    if owned != reported {
        request.topic_partitions = Some(listed(owned));
    }
    let is_bulky = is_whole && client.misbehaves(30);
    if is_bulky {
        let noise = (0..MAX_BATCH_BYTES / 4).map(|_| format!("{:x}", client.rng.u64()));
        request.subscribed_topic_names.get_or_insert_default().extend(noise);
        client.simulation.ghost().subscriptions.bulk_sent(&life.group);
    }

    let report = request.topic_partitions.is_some().then(|| life.report(client));
    let promise = coordinator_promise(client, &life.group);
    let (response, asked) = client.call(&request).await?;
    let code = response.error_code;
    let may_be_too_large = is_bulky || life.epoch == 0 && may_inherit_too_much(life, client);
    let too_large = may_be_too_large.then_some(TOO_LARGE);
    if is_bulky && code == TOO_LARGE {
        client.simulation.ghost().subscriptions.bulk_refused(&life.group);
    }
    decided::<ConsumerGroupHeartbeatRequest>(
        client,
        code,
        &[&THROWN_OUT[..], &FATAL, too_large.as_slice()].concat(),
    )?;
    if let Some(report) = report {
        client.simulation.ghost().subscriptions.resolve(&life.group, report);
    }
    if code.is_error() {
        if Some(code) != too_large {
            life.enter_epoch(0);
            (life.is_stubborn, life.is_over) = (false, FATAL.contains(&code));
            let State { owned, assigned, .. } = state(life);
            (*owned, *assigned) = Default::default();
            life.publish(client, None);
        }
        return Ok(());
    }

    let told = response
        .assignment
        .map(|it| partitions(it.topic_partitions.iter().map(|it| (it.topic_id, &it.partitions))));
    let (id, epoch) = (&life.member_id, response.member_epoch);
    require!("G4", told.is_some() || !is_whole, "{id} has sent everything, and is not told its assignment");
    client.simulation.ghost().consumer_told(&life.group, promise.as_ref(), id, epoch, told.as_ref())?;
    life.enter_epoch(epoch);
    let state = state(life);
    (state.must_send_all, state.reported) = (false, state.owned.clone());
    if let Some(told) = told {
        trace::count_work("assignments received", usize::from(told != state.assigned));
        state.owned.extend(&told);
        state.assigned = told;
    }
    let is_at_rest = state.owned == state.assigned && state.owned == state.reported;
    life.publish(client, is_at_rest.then_some(asked));
    Ok(())
}

pub(super) async fn leave(life: &Life, client: &mut Client) -> Attempt {
    let member_epoch = if life.instance_id.is_some() && !client.rng.one_in(3) { -2 } else { -1 };
    let (response, _) =
        client.call(&ConsumerGroupHeartbeatRequest { member_epoch, ..bare_request(life) }).await?;
    decided::<ConsumerGroupHeartbeatRequest>(client, response.error_code, &[&THROWN_OUT[..], &FATAL].concat())
}
