//! A group as the admin APIs show it.

use klamm_protocol::messages::{
    DescribedAssignment, DescribedAssignmentTopic, DescribedConsumer, DescribedConsumerGroup,
};

use super::ConsumerGroup;
use super::member::{Partitions, by_topic};
use crate::{Settings, Topics};

const EMPTY: &str = "Empty";
const ASSIGNING: &str = "Assigning";
const RECONCILING: &str = "Reconciling";
const STABLE: &str = "Stable";
pub(crate) const STATE_NAMES: [&str; 4] = [EMPTY, ASSIGNING, RECONCILING, STABLE];

const CLASSIC_MEMBER: i8 = 0;
const CONSUMER_MEMBER: i8 = 1;

impl ConsumerGroup {
    pub fn state_name(&self) -> &'static str {
        let epoch = self.epoch();
        if self.is_empty() {
            EMPTY
        } else if epoch != self.target_epoch() {
            ASSIGNING
        } else if self.stored.members.keys().all(|id| self.holding(id).has_reached(epoch)) {
            STABLE
        } else {
            RECONCILING
        }
    }

    pub(super) fn is_stable(&self) -> bool {
        self.state_name() == STABLE
    }

    /// A member's assignment includes what it has yet to give up.
    pub fn describe(&self, settings: &Settings, topics: &dyn Topics) -> DescribedConsumerGroup {
        let members = self.stored.members.iter().map(|(id, profile)| DescribedConsumer {
            member_id: id.to_string(),
            instance_id: profile.instance_id.clone(),
            rack_id: profile.rack_id.clone(),
            member_epoch: self.holding(id).epoch,
            client_id: profile.client.id.clone(),
            client_host: profile.client.host.clone(),
            subscribed_topic_names: profile.subscription.topic_names(),
            subscribed_topic_regex: Some(profile.subscription.pattern_text()),
            assignment: describe(&self.holding(id).partitions().copied().collect(), topics),
            target_assignment: self
                .stored
                .targets
                .get(id)
                .map(|all| describe(all, topics))
                .unwrap_or_default(),
            member_type: if profile.classic.is_some() { CLASSIC_MEMBER } else { CONSUMER_MEMBER },
        });
        DescribedConsumerGroup {
            group_id: self.id.to_string(),
            group_state: self.state_name().to_owned(),
            group_epoch: self.epoch(),
            assignment_epoch: self.target_epoch(),
            assignor_name: self.assignor(settings).name().to_owned(),
            members: members.collect(),
            ..Default::default()
        }
    }
}

/// Leaves out topics that have been deleted.
fn describe(partitions: &Partitions, topics: &dyn Topics) -> DescribedAssignment {
    let described = by_topic(partitions).into_iter().filter_map(|(topic_id, partitions)| {
        Some(DescribedAssignmentTopic {
            topic_id,
            topic_name: topics.name_of(topic_id)?.to_owned(),
            partitions,
        })
    });
    DescribedAssignment { topic_partitions: described.collect() }
}
