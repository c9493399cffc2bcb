//! Changing settings (KIP-133, KIP-226, KIP-339).
//!
//! Each resource's change is made whole or not at all. What follows from a change, for the ELR and for partitions
//! without a leader, is part of the same decision.

mod request;

use std::collections::BTreeSet;

use klamm_config::{Change, ResourceKind, abridge};
use klamm_hooks::probe;
use klamm_metadata::{Image, Overrides, Topic, check_topic_name};
use klamm_protocol::messages::AlterConfigsResourceResponse;
use klamm_protocol::records::metadata::{ClearElrRecord, ConfigRecord, NoOpRecord, PartitionChangeRecord};
use klamm_protocol::{ErrorCode, NodeId, Refusal};
pub use request::{Alteration, SET};

use crate::topics::no_such_topic;
use crate::{Controller, Decision, Turn};

pub(crate) const MIN_INSYNC_REPLICAS: &str = "min.insync.replicas";
const CORDONED_LOG_DIRS: &str = "cordoned.log.dirs";
const UNCLEAN_ELECTION: &str = "unclean.leader.election.enable";

impl Controller {
    pub fn alter_configs(
        &mut self,
        alteration: &Alteration,
        turn: Turn,
    ) -> Decision<Vec<AlterConfigsResourceResponse>> {
        let changes = match alteration.changes() {
            Ok(changes) => changes,
            Err(refusal) => return self.journal.decide(turn, alteration.refuse(&refusal)),
        };
        let (mut outcomes, mut records) = (Vec::new(), Vec::new());
        for change in changes {
            outcomes.push(change.and_then(|change| self.plan_change(&change)).map(|new| records.extend(new)));
        }
        if !alteration.validate_only && outcomes.iter().any(Result::is_ok) {
            self.write_settings(&records);
        }
        self.journal.decide(turn, alteration.answer(outcomes))
    }

    fn plan_change(&self, change: &Change<'_>) -> Result<Vec<ConfigRecord>, Refusal> {
        let image = self.image();
        if change.kind == ResourceKind::Topic {
            check_topic_name(change.name)?;
        }
        let stored = image.config(change.kind as i8, change.name);
        let after = change.applied_to(stored)?;
        self.check_min_isr(change, stored, &after)?;
        self.effective_config().check_for_cluster(change, &after)?;
        let cordons = change.edits.contains_key(CORDONED_LOG_DIRS)
            && after.get(CORDONED_LOG_DIRS).is_some_and(|it| !it.is_empty());
        if cordons && !self.journal.version().allows_cordoned_directories() {
            let message = format!("{CORDONED_LOG_DIRS} needs a metadata.version of Kafka 4.3 or later.");
            return Err(Refusal::new(ErrorCode::INVALID_CONFIG, message));
        }
        if change.kind == ResourceKind::Topic && image.topic(change.name).is_none() {
            return Err(no_such_topic());
        }
        let is_known =
            |id| id == self.config.node_id || image.broker(id).is_some() || image.controller(id).is_some();
        if let Some(id) = change.node().filter(|&id| !is_known(id)) {
            return Err(Refusal::new(ErrorCode::BROKER_ID_NOT_REGISTERED, format!("There is no node {id}.")));
        }
        // A broker of Kafka's reloads a key store when it sees a record, so it gets one for the same value too.
        let is_due = |key: &String| {
            stored.get(key) != after.get(key)
                || change.kind == ResourceKind::Broker && change.edits.contains_key(key.as_str())
        };
        let keys: BTreeSet<_> = stored.keys().chain(after.keys()).filter(|key| is_due(key)).collect();
        let records = keys.into_iter().map(|key| ConfigRecord {
            resource_type: change.kind as i8,
            resource_name: change.name.to_owned(),
            name: key.clone(),
            value: after.get(key).cloned(),
        });
        Ok(records.collect())
    }

    /// Keeps what [`Self::unify_min_isr`] has brought about.
    fn check_min_isr(
        &self,
        change: &Change<'_>,
        stored: &Overrides,
        after: &Overrides,
    ) -> Result<(), Refusal> {
        let is_concerned = change.kind == ResourceKind::Broker
            && self.image().features().has_elr()
            && change.touches(MIN_INSYNC_REPLICAS, stored);
        let rule = match change.node() {
            Some(_) if is_concerned => "no broker has its own: set it for the cluster or for a topic",
            None if is_concerned && !after.contains_key(MIN_INSYNC_REPLICAS) => {
                "the cluster's cannot be removed: give it a value"
            }
            _ => return Ok(()),
        };
        let message = format!("{MIN_INSYNC_REPLICAS}: while eligible leader replicas are on, {rule}.");
        Err(Refusal::new(ErrorCode::INVALID_CONFIG, message))
    }

    fn write_settings(&mut self, records: &[ConfigRecord]) {
        if records.is_empty() {
            // Only a commit proves that this is still the controller, and so that the values are in force.
            probe!("controller.settings_unchanged");
            return self.journal.write(NoOpRecord {});
        }
        records.iter().for_each(|record| self.journal.write(record.clone()));
        let resources = records.chunk_by(|one, other| {
            (one.resource_type, &one.resource_name) == (other.resource_type, &other.resource_name)
        });
        tracing::info!("changing the settings of {}", abridge(resources.map(describe)));
        if records.iter().any(|record| record.resource_type == ResourceKind::Broker as i8) {
            self.refresh_config();
        }
        if self.image().features().has_elr() {
            let changed = records.iter().filter(|record| record.name == MIN_INSYNC_REPLICAS);
            changed.for_each(|record| self.clear_elr(&record.resource_name));
        }
        if records.iter().any(|record| record.name == UNCLEAN_ELECTION) {
            self.review(format_args!("{UNCLEAN_ELECTION} has changed"), None, |it| it.leader.is_none());
        }
    }

    /// For one topic, or with an empty name for all. A leader may now commit without the replicas of its ELR.
    ///
    /// With an empty ISR there is no leader to do so, and without its ELR that partition would never get one
    /// again. So it gets its lists back, which Kafka does not do.
    fn clear_elr(&mut self, name: &str) {
        let before = self.image().clone();
        self.journal.write(ClearElrRecord { topic_name: name.to_owned() });
        let topics: Vec<&Topic> = if name.is_empty() {
            before.topics().collect()
        } else {
            before.topic(name).into_iter().collect()
        };
        for topic in topics {
            for (index, partition) in topic.partitions().filter(|(_, partition)| partition.isr.is_empty()) {
                probe!("controller.elr_kept_without_isr");
                self.journal.write(PartitionChangeRecord {
                    topic_id: topic.id,
                    partition_id: index,
                    eligible_leader_replicas: Some(partition.elr.clone()),
                    last_known_elr: Some(partition.last_known_elr.clone()),
                    ..Default::default()
                });
            }
        }
    }
}

/// The override of one broker, or with `None` the cluster's default.
pub(crate) fn min_isr_of(image: &Image, broker: Option<NodeId>) -> Option<usize> {
    image.broker_config(broker).get(MIN_INSYNC_REPLICAS)?.trim().parse().ok().filter(|&least| least > 0)
}

/// One resource and its changed keys, for the log. The values may be secrets.
fn describe(records: &[ConfigRecord]) -> String {
    let keys = abridge(records.iter().map(|record| record.name.escape_debug()));
    let name = &records[0].resource_name;
    match ResourceKind::of(records[0].resource_type) {
        Some(ResourceKind::Broker) if name.is_empty() => format!("the cluster ({keys})"),
        Some(ResourceKind::Broker) => format!("node {name} ({keys})"),
        Some(ResourceKind::Topic) => format!("topic {name} ({keys})"),
        Some(ResourceKind::Group) => format!("group {name:?} ({keys})"),
        _ => format!("subscription {name:?} ({keys})"),
    }
}
