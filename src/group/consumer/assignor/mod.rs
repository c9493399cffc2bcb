//! The assignors. Each gives every partition of a subscribed topic to exactly one of its subscribers.

mod range;
#[cfg(test)]
mod tests;
mod uniform;

use std::collections::BTreeMap;

use klamm_protocol::TopicId;

use super::member::Partitions;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Assignor {
    /// Evens out the members' totals, and moves as few partitions as it can.
    Uniform,
    /// Gives each member a run of each topic, the same run in topics of one size.
    Range,
}

impl Assignor {
    pub fn name(self) -> &'static str {
        match self {
            Self::Uniform => "uniform",
            Self::Range => "range",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        [Self::Uniform, Self::Range].into_iter().find(|assignor| assignor.name() == name)
    }

    /// One share for each member, in their order.
    pub(super) fn assign(self, task: &Task) -> Vec<Partitions> {
        match self {
            Self::Uniform => uniform::assign(task),
            Self::Range => range::assign(task),
        }
    }
}

/// Topics, subscriptions and members are named by their places here.
pub(super) struct Task<'a> {
    /// Each with its partition count.
    pub topics: Vec<(TopicId, i32)>,
    /// The topics of each, without repeats.
    pub subscriptions: Vec<Vec<usize>>,
    /// In the order of their ids.
    pub members: Vec<Applicant<'a>>,
}

pub(super) struct Applicant<'a> {
    pub instance_id: Option<&'a str>,
    pub subscription: usize,
    pub previous: &'a Partitions,
}

/// Topics with the same subscribers, among whom their partitions can move freely. Most groups have one.
struct Pool {
    topics: Vec<usize>,
    /// In order, and never empty.
    members: Vec<usize>,
}

impl Task<'_> {
    fn pools(&self) -> Vec<Pool> {
        let mut members_by_subscription = vec![Vec::new(); self.subscriptions.len()];
        for (place, member) in self.members.iter().enumerate() {
            members_by_subscription[member.subscription].push(place);
        }
        let mut subscriptions_by_topic = vec![Vec::new(); self.topics.len()];
        for (place, topics) in self.subscriptions.iter().enumerate() {
            topics.iter().for_each(|&topic| subscriptions_by_topic[topic].push(place));
        }
        let mut pooled = BTreeMap::<_, Vec<_>>::new();
        for (topic, subscriptions) in subscriptions_by_topic.into_iter().enumerate() {
            pooled.entry(subscriptions).or_default().push(topic);
        }
        let pools = pooled.into_iter().map(|(subscriptions, topics)| {
            let members = subscriptions.iter().flat_map(|&place| &members_by_subscription[place]);
            let mut members: Vec<_> = members.copied().collect();
            members.sort_unstable();
            Pool { topics, members }
        });
        pools.filter(|pool| !pool.members.is_empty()).collect()
    }
}
