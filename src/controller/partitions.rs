//! Carrying the rules of [`election`] to the partitions that an event touches.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::Arc;

use klamm_config::NodeConfig;
use klamm_hooks::{observe, probe};
use klamm_metadata::{Image, Partition, Topic};
use klamm_protocol::records::metadata::PartitionChangeRecord;
use klamm_protocol::{NodeId, TopicId};

use crate::Controller;
use crate::configs::{MIN_INSYNC_REPLICAS, min_isr_of};
use crate::election::{self, Departure, Election, Outcome, Policy, Situation};
use crate::report::LeaderChanges;

/// A partition has been given a new leader, by a decision that may not be committed yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Elected {
    pub topic: TopicId,
    pub partition: i32,
    pub leader: NodeId,
    pub election: Election,
}

/// The election policies of all topics, for the length of one decision.
pub(crate) struct Policies {
    config: Arc<NodeConfig>,
    /// That of a topic with no settings of its own.
    default: Policy,
}

impl Policies {
    pub fn of(&self, topic: &Topic, image: &Image) -> Policy {
        let overrides = image.topic_config(&topic.name);
        if overrides.is_empty() {
            return self.default;
        }
        let config = self.config.log_config(overrides);
        let is_own = overrides.contains_key(MIN_INSYNC_REPLICAS);
        Policy {
            min_insync_replicas: if is_own {
                config.min_insync_replicas
            } else {
                self.default.min_insync_replicas
            },
            leader_may_override: self.default.leader_may_override && !is_own,
            unclean_election: config.unclean_leader_election,
            ..self.default
        }
    }
}

/// Changes to many partitions, for one cause. Each is changed at most once.
pub(crate) struct Round<'a> {
    image: &'a Image,
    departure: Option<Departure>,
    policies: Policies,
    by_topic: BTreeMap<TopicId, Policy>,
    pub changes: LeaderChanges,
}

impl<'a> Round<'a> {
    pub fn situation(&mut self, topic: &Topic) -> Situation<'a> {
        let policy = *self.by_topic.entry(topic.id).or_insert_with(|| self.policies.of(topic, self.image));
        Situation { image: self.image, policy, departure: self.departure }
    }
}

impl Controller {
    pub(crate) fn policies(&self) -> Policies {
        let config = self.effective_config();
        let defaults = config.log_config([("", ""); 0]);
        let has_elr = self.image().features().has_elr();
        // An override of this node is that of its broker, and says nothing about other leaders.
        let of_file = || self.config.log_config([("", ""); 0]).min_insync_replicas;
        let default = Policy {
            min_insync_replicas: min_isr_of(self.image(), None).unwrap_or_else(of_file),
            leader_may_override: !has_elr,
            unclean_election: defaults.unclean_leader_election,
            has_elr,
            prefers_first: false,
        };
        Policies { config, default }
    }

    /// Takes a broker's replicas out of leadership and out of their ISRs. `reason` completes "broker N".
    pub(crate) fn count_out(&mut self, departure: Departure, reason: &str) {
        let (Departure::Intact(id) | Departure::Suspect(id)) = departure;
        self.review(format_args!("broker {id} {reason}"), Some(departure), |partition| {
            partition.isr.contains(&id) || partition.elr.contains(&id)
        });
    }

    /// Finds leaders for the partitions that have none and that `broker` holds.
    pub(crate) fn count_in(&mut self, broker: NodeId) {
        self.review(format_args!("broker {broker} is unfenced"), None, |partition| {
            partition.leader.is_none() && partition.replicas.contains(&broker)
        });
    }

    /// Reviews the partitions that `concerns` picks, in one pass over all.
    pub(crate) fn review(
        &mut self,
        cause: impl Display,
        departure: Option<Departure>,
        concerns: impl Fn(&Partition) -> bool,
    ) {
        self.review_in(&self.image().clone(), cause, departure, concerns);
    }

    pub(crate) fn review_in(
        &mut self,
        image: &Image,
        cause: impl Display,
        departure: Option<Departure>,
        concerns: impl Fn(&Partition) -> bool,
    ) {
        self.review_each(cause, departure, image, image.partitions().filter(|(.., it)| concerns(it)));
    }

    /// `partitions` are distinct, and are those of `image`, which is the present one.
    pub(crate) fn review_each<'a>(
        &mut self,
        cause: impl Display,
        departure: Option<Departure>,
        image: &Image,
        partitions: impl Iterator<Item = (&'a Topic, i32, &'a Partition)>,
    ) {
        let mut round = self.begin_round(image, departure);
        for (topic, index, partition) in partitions {
            let outcome = election::review(partition, &round.situation(topic));
            self.conclude(&mut round, (topic, index, partition), outcome);
        }
        round.changes.log(cause);
    }

    pub(crate) fn begin_round<'a>(&self, image: &'a Image, departure: Option<Departure>) -> Round<'a> {
        let (by_topic, changes) = Default::default();
        Round { image, departure, policies: self.policies(), by_topic, changes }
    }

    /// Writes an outcome, unless it changes nothing.
    pub(crate) fn conclude(
        &mut self,
        round: &mut Round<'_>,
        (topic, index, before): (&Topic, i32, &Partition),
        outcome: Outcome,
    ) {
        if outcome.change != PartitionChangeRecord::default() {
            round.changes.note(topic, index, before, &outcome);
            self.write_outcome(topic.id, index, outcome);
        }
    }

    pub(crate) fn write_outcome(&mut self, topic: TopicId, partition: i32, outcome: Outcome) {
        let Outcome { change, election } = outcome;
        if let Some(election) = election {
            match election {
                Election::Isr => {}
                Election::Elr => probe!("controller.elected_from_elr"),
                Election::LastKnownLeader => probe!("controller.elected_last_known_leader"),
                Election::Unclean => probe!("controller.elected_unclean"),
            }
            self.elections[election as usize] += 1;
            observe!(Elected { topic, partition, leader: change.leader, election });
        }
        self.journal.write(PartitionChangeRecord { topic_id: topic, partition_id: partition, ..change });
    }
}
