//! ConsumerGroupHeartbeat, with which a member joins, stays, learns its assignment and leaves.

use std::net::SocketAddr;
use std::sync::Arc;

use klamm_hooks::probe;
use klamm_pattern::Pattern;
use klamm_protocol::messages::{
    ConsumerGroupHeartbeatAssignment, ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse,
    ConsumerGroupTopicPartitions,
};
use klamm_protocol::{ErrorCode, Refusal, Uuid};

use super::member::{Grants, Holding, Partitions, Profile, Subscription, by_topic, of_topic};
use super::{Change, ConsumerGroup, Draft, MemberId};
use crate::{Client, Coordinator, Settings, Turn, Viewer};

/// The member epochs that have meanings of their own.
const JOINING: i32 = 0;
const LEAVING: i32 = -1;
/// A static member that will be back, and keeps its partitions until its session ends.
const AWAY: i32 = -2;

/// From this version a member makes up its own id (KIP-1082).
const MEMBER_BRINGS_ID: i16 = 1;
/// More would hold up the coordinator, only to be too much for a batch.
const MAX_SUBSCRIBED_TOPICS: usize = 100_000;

/// What a heartbeat must pass before it is given to a coordinator.
pub fn check_consumer_heartbeat(
    request: &ConsumerGroupHeartbeatRequest,
    version: i16,
    settings: &Settings,
) -> Result<(), Refusal> {
    let is_blank = |text: &str| text.trim().is_empty();
    let (epoch, joins) = (request.member_epoch, request.member_epoch == JOINING);
    let needs_id = version >= MEMBER_BRINGS_ID || epoch > 0 || epoch == LEAVING;
    let subscribes = request.subscribed_topic_names.is_some() || request.subscribed_topic_regex.is_some();
    let mistakes = [
        (needs_id && is_blank(&request.member_id), "MemberId is empty."),
        (is_blank(&request.group_id), "GroupId is empty."),
        (request.instance_id.as_deref().is_some_and(is_blank), "InstanceId is empty."),
        (request.rack_id.as_deref().is_some_and(is_blank), "RackId is empty."),
        (joins && request.rebalance_timeout_ms == -1, "A member that joins must give RebalanceTimeoutMs."),
        (
            joins && !request.topic_partitions.as_ref().is_some_and(Vec::is_empty),
            "A member that joins must give an empty TopicPartitions.",
        ),
        (joins && !subscribes, "A member that joins must give SubscribedTopicNames or SubscribedTopicRegex."),
        (
            epoch == AWAY && request.instance_id.is_none(),
            "Only a member with an InstanceId can leave for a while.",
        ),
        (epoch < AWAY, "MemberEpoch is below -2."),
        (
            request.subscribed_topic_names.as_ref().is_some_and(|names| names.len() > MAX_SUBSCRIBED_TOPICS),
            "SubscribedTopicNames has more than 100,000 names.",
        ),
    ];
    if let Some((_, mistake)) = mistakes.into_iter().find(|(is_made, _)| *is_made) {
        return Err(Refusal::new(ErrorCode::INVALID_REQUEST, mistake));
    }
    let names = || settings.assignors.iter().map(|assignor| assignor.name());
    if let Some(asked) =
        request.server_assignor.as_deref().filter(|asked| !names().any(|name| name == *asked))
    {
        let known = names().collect::<Vec<_>>().join(",");
        let message = format!("ServerAssignor {asked:.255} is not supported. Supported assignors: {known}.");
        return Err(Refusal::new(ErrorCode::UNSUPPORTED_ASSIGNOR, message));
    }
    // A member can leave whatever it subscribes to.
    if let Some(text) = request.subscribed_topic_regex.as_deref().filter(|_| epoch >= JOINING)
        && let Err(problem) = Pattern::for_topics(text)
    {
        let message =
            format!("SubscribedTopicRegex `{text:.255}` is not a valid regular expression: {problem}.");
        return Err(Refusal::new(ErrorCode::INVALID_REGULAR_EXPRESSION, message));
    }
    Ok(())
}

/// A heartbeat that has passed [`check_consumer_heartbeat`].
pub struct Beat {
    pub request: ConsumerGroupHeartbeatRequest,
    pub client: Client,
    /// The client's end of it.
    pub connection: SocketAddr,
    /// Who it is, where there are ACLs.
    pub viewer: Option<Viewer>,
    /// The id of a member that joins without one is made from this.
    pub entropy: u128,
    /// Whether the log can commit. If not, a member that stays keeps its session, and nothing is written.
    pub may_write: bool,
}

type Answer = Result<ConsumerGroupHeartbeatResponse, Refusal>;

impl Coordinator {
    pub fn consumer_heartbeat(&mut self, beat: &Beat, turn: &mut Turn) -> Answer {
        let request = &beat.request;
        let id = request.group_id.as_str();
        if !beat.may_write && request.member_epoch <= JOINING {
            return Err(cannot_write());
        }
        match self.consumer_groups.contains_key(id) {
            true if request.member_epoch < JOINING => self.consumer_leave(request, turn),
            true => self
                .with_consumer_group(id, |group, settings| {
                    group.heartbeat(beat, Draft::default(), settings, turn)
                })
                .expect("the group was just found"),
            false if request.member_epoch == JOINING => {
                self.check_room(id, turn.now)?;
                let (mut group, draft) = self.found_consumer_group(id, turn)?;
                let response = group.heartbeat(beat, draft, &self.settings, turn)?;
                self.install_consumer_group(group, turn);
                Ok(response)
            }
            false => Err(self.no_consumer_group(id)),
        }
    }

    fn consumer_leave(&mut self, request: &ConsumerGroupHeartbeatRequest, turn: &mut Turn) -> Answer {
        let group = &self.consumer_groups[request.group_id.as_str()];
        let id = group.identify(&request.member_id, request.instance_id.as_deref())?;
        if request.member_epoch == AWAY {
            self.with_consumer_group(&request.group_id, |group, _| group.step_away(id, turn)).transpose()?;
        } else {
            self.evict(&request.group_id, &id, turn)?;
        }
        let (member_id, member_epoch) = (Some(request.member_id.clone()), request.member_epoch);
        Ok(ConsumerGroupHeartbeatResponse { member_id, member_epoch, ..Default::default() })
    }
}

fn cannot_write() -> Refusal {
    let message = "The group's partition of __consumer_offsets has fewer than min.insync.replicas in sync.";
    Refusal::new(ErrorCode::COORDINATOR_NOT_AVAILABLE, message)
}

impl ConsumerGroup {
    fn heartbeat(&mut self, beat: &Beat, mut draft: Draft, settings: &Settings, turn: &mut Turn) -> Answer {
        let Beat { request, client, .. } = beat;
        let (instance_id, joins) = (request.instance_id.as_deref(), request.member_epoch == JOINING);
        let owned: Option<Partitions> = (request.topic_partitions.as_ref()).map(|topics| {
            topics.iter().flat_map(|topic| of_topic(topic.topic_id, &topic.partitions)).collect()
        });
        let (id, mut has_changed) = if joins {
            let id: MemberId = match request.member_id.as_str() {
                "" => Uuid::from_random(beat.entropy).to_string().into(),
                id => id.into(),
            };
            self.check_room(&id, instance_id, settings)?;
            self.check_released(&id, instance_id)?;
            let has_changed = self.take_over(&id, instance_id, &mut draft);
            (id, has_changed)
        } else {
            let id = self.identify(&request.member_id, instance_id)?;
            self.check_epoch(&id, request.member_epoch, owned.as_ref())?;
            (id, false)
        };

        let assigned_before = self.holding(&id).assigned.clone();
        let profile = updated(self.stored.members.get(&id).cloned().unwrap_or_default(), request, client);
        if profile.subscription.pattern.is_some() {
            self.matcher.viewer.clone_from(&beat.viewer);
        }
        let resubscribed = self.set_profile(&id, profile, &mut draft);
        has_changed |= resubscribed;
        self.review(has_changed, settings, turn, &mut draft);
        self.reconcile(&id, owned.as_ref(), resubscribed, turn.topics, &mut draft);
        let written = if beat.may_write || draft.records.is_empty() {
            self.commit(draft, turn).map_err(Refusal::from)
        } else {
            probe!("group.heartbeat_cannot_write");
            self.abandon(draft);
            Err(cannot_write())
        };
        self.renew_session(&id, turn);
        written?;

        // A member sends everything after any failure, and then may have missed a reply.
        let subscribes = request.subscribed_topic_names.is_some() || request.subscribed_topic_regex.is_some();
        let is_full = request.rebalance_timeout_ms != -1 && subscribes && owned.is_some();
        // Nobody reads the reply to a request that arrives late, on a connection that its member has given up.
        let has_moved = self.answered_on.insert(id.clone(), beat.connection) != Some(beat.connection);
        let holding = self.holding(&id);
        let must_hear = is_full || has_moved || !holding.assigned.keys().eq(assigned_before.keys());
        let interval = (turn.timing)(&self.id).heartbeat_interval;
        Ok(ConsumerGroupHeartbeatResponse {
            member_id: Some(id.to_string()),
            member_epoch: holding.epoch,
            heartbeat_interval_ms: interval.as_millis().try_into().unwrap_or(i32::MAX),
            assignment: must_hear.then(|| assignment(&holding.assigned)),
            ..Default::default()
        })
    }

    /// A static member that takes its predecessor's place needs none of its own.
    pub(super) fn check_room(
        &self,
        id: &str,
        instance_id: Option<&str>,
        settings: &Settings,
    ) -> Result<(), Refusal> {
        let has_place = self.stored.members.contains_key(id)
            || instance_id.and_then(|name| self.holder_of(name)).is_some();
        let limit = settings.max_consumer_group_size;
        if has_place || self.stored.members.len() < limit {
            return Ok(());
        }
        probe!("group.consumer_group_full");
        let message = format!("The group has the {limit} members that group.consumer.max.size allows.");
        Err(Refusal::new(ErrorCode::GROUP_MAX_SIZE_REACHED, message))
    }

    /// An instance id passes on only once its holder has left, unless that one's protocol has no way to say so.
    fn check_released(&self, id: &str, instance_id: Option<&str>) -> Result<(), Refusal> {
        match instance_id.and_then(|instance_id| self.holder_of(instance_id)) {
            Some(holder)
                if **holder != *id
                    && self.holding(holder).epoch != AWAY
                    && self.stored.members[holder].classic.is_none() =>
            {
                probe!("group.instance_id_unreleased");
                let message = format!("The instance id is still held by member {holder:.255}.");
                Err(Refusal::new(ErrorCode::UNRELEASED_INSTANCE_ID, message))
            }
            _ => Ok(()),
        }
    }

    /// Gives `id` the place and the partitions of whoever holds its instance id. True if the group has shrunk,
    /// because `id` had a place of its own.
    pub(super) fn take_over(&mut self, id: &MemberId, instance_id: Option<&str>, draft: &mut Draft) -> bool {
        let holder = instance_id.and_then(|instance_id| self.holder_of(instance_id));
        let Some(old) = holder.filter(|holder| *holder != id).cloned() else { return false };
        probe!("group.static_consumer_replaced");
        let has_shrunk = self.stored.members.contains_key(id);
        if has_shrunk {
            self.remove_member(id, draft);
        }
        let (profile, target) = (self.stored.members[&old].clone(), self.stored.targets.get(&old).cloned());
        let holding = Holding { epoch: JOINING, previous_epoch: JOINING, ..self.holding(&old).clone() };
        self.erase_member(&old, draft);
        self.change(Change::Member(id.clone(), Some(profile)), draft);
        self.change(Change::Target(id.clone(), Some(target.unwrap_or_default())), draft);
        self.change(Change::Holding(id.clone(), Some(holding)), draft);
        has_shrunk
    }

    fn check_epoch(&self, id: &str, epoch: i32, owned: Option<&Partitions>) -> Result<(), Refusal> {
        let holding = self.holding(id);
        if epoch == holding.epoch {
            return Ok(());
        }
        let owns_no_more =
            owned.is_some_and(|owned| owned.iter().all(|held| holding.assigned.contains_key(held)));
        if epoch == holding.previous_epoch && holding.epoch != AWAY && owns_no_more {
            probe!("group.epoch_reply_missed");
            return Ok(());
        }
        probe!("group.member_epoch_fenced");
        let message = format!(
            "The member's epoch is {}, not {epoch}. It must give up all its partitions and join again.",
            holding.epoch
        );
        Err(Refusal::new(ErrorCode::FENCED_MEMBER_EPOCH, message))
    }

    /// True if its subscription has changed.
    pub(super) fn set_profile(&mut self, id: &MemberId, profile: Profile, draft: &mut Draft) -> bool {
        let before = self.stored.members.get(id);
        if before == Some(&profile) {
            return false;
        }
        let before = before.map(|before| Arc::clone(&before.subscription)).unwrap_or_default();
        let resubscribed = before != profile.subscription;
        if let Some(pattern) = &profile.subscription.pattern
            && !self.stored.matches.contains_key(pattern)
        {
            self.matcher.expect(pattern.clone());
        }
        self.change(Change::Member(id.clone(), Some(profile)), draft);
        self.drop_if_unused(before.pattern.as_ref(), draft);
        resubscribed
    }

    /// It has stopped consuming, so it has revoked all that it was told to.
    fn step_away(&mut self, id: MemberId, turn: &mut Turn) -> Result<(), Refusal> {
        let now = self.holding(&id);
        // Its successor starts at epoch 0, and may commit with that.
        let assigned = now.assigned.keys().map(|&partition| (partition, JOINING)).collect();
        let away = Holding { epoch: AWAY, assigned, revoking: Grants::new(), ..*now };
        let mut draft = Draft::default();
        self.change(Change::Holding(id, Some(away)), &mut draft);
        Ok(self.commit(draft, turn)?)
    }
}

/// A heartbeat leaves out what has not changed.
fn updated(before: Profile, request: &ConsumerGroupHeartbeatRequest, client: &Client) -> Profile {
    let mut subscription = before.subscription;
    if request.subscribed_topic_names.is_some() || request.subscribed_topic_regex.is_some() {
        let names = request.subscribed_topic_names.as_deref();
        let pattern = request.subscribed_topic_regex.as_deref().or(subscription.pattern.as_deref());
        let mut changed = Subscription::new(names.unwrap_or_default(), pattern);
        if names.is_none() {
            changed.topics.clone_from(&subscription.topics);
        }
        subscription = Arc::new(changed);
    }
    Profile {
        instance_id: request.instance_id.clone().or(before.instance_id),
        rack_id: request.rack_id.clone().or(before.rack_id),
        client: client.clone(),
        subscription,
        rebalance_timeout_ms: match request.rebalance_timeout_ms {
            -1 => before.rebalance_timeout_ms,
            timeout => timeout,
        },
        assignor: request.server_assignor.clone().or(before.assignor),
        classic: None,
    }
}

fn assignment(assigned: &Grants) -> ConsumerGroupHeartbeatAssignment {
    let topic = |(topic_id, partitions)| ConsumerGroupTopicPartitions { topic_id, partitions };
    ConsumerGroupHeartbeatAssignment {
        topic_partitions: by_topic(assigned.keys()).into_iter().map(topic).collect(),
    }
}
