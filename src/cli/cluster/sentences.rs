//! What a metadata record means, in words. No secret is among them.

use std::collections::BTreeSet;
use std::sync::Arc;

use klamm_config::ResourceKind;
use klamm_metadata::{Image, Partition};
use klamm_protocol::NodeId;
use klamm_protocol::records::metadata::{BrokerRegistrationChangeRecord, ConfigRecord, MetadataRecord};

use crate::output::list;

#[derive(PartialEq, Eq)]
pub(super) enum Subject {
    Cluster,
    /// A broker's standing, which can be the cause of other changes.
    Broker,
    Topic(Arc<str>),
}

pub(super) struct Sentence {
    pub subject: Subject,
    /// Those that it concerns.
    pub brokers: Vec<NodeId>,
    pub text: String,
}

/// `None` for a record that an operator has no use for.
pub(super) fn tell(record: &MetadataRecord, before: &Image, after: &Image) -> Option<Sentence> {
    let of_broker = |id: NodeId, what: &str| {
        Some(Sentence { subject: Subject::Broker, brokers: vec![id], text: format!("Broker {id} {what}.") })
    };
    let of_cluster = |text| Some(Sentence { subject: Subject::Cluster, brokers: Vec::new(), text });
    let of_topic = |name: &Arc<str>, brokers, text| {
        Some(Sentence { subject: Subject::Topic(Arc::clone(name)), brokers, text })
    };
    match record {
        MetadataRecord::RegisterBroker(it) => match before.broker(it.broker_id) {
            None => of_broker(it.broker_id, "joined the cluster"),
            Some(known) if known.incarnation == it.incarnation_id => {
                of_broker(it.broker_id, "changed its registration")
            }
            Some(_) => of_broker(it.broker_id, "registered after a restart"),
        },
        MetadataRecord::UnregisterBroker(it) => of_broker(it.broker_id, "was unregistered"),
        MetadataRecord::FenceBroker(it) => of_broker(it.id, "was fenced"),
        MetadataRecord::UnfenceBroker(it) => of_broker(it.id, "was unfenced"),
        MetadataRecord::BrokerRegistrationChange(it) => of_broker(it.broker_id, &broker_change(it, before)?),
        MetadataRecord::Topic(it) => {
            of_topic(&it.name.as_str().into(), Vec::new(), format!("Topic {} was created.", it.name))
        }
        MetadataRecord::RemoveTopic(it) => {
            let name = &before.topic_by_id(it.topic_id)?.name;
            of_topic(name, Vec::new(), format!("Topic {name} was deleted."))
        }
        MetadataRecord::Partition(it) => {
            let name = &after.topic_by_id(it.topic_id)?.name;
            let text = format!(
                "{name}-{} was created on brokers {}, with leader {}.",
                it.partition_id,
                list(&it.replicas),
                it.leader
            );
            of_topic(name, it.replicas.clone(), text)
        }
        MetadataRecord::PartitionChange(it) => {
            let (topic, index) = (after.topic_by_id(it.topic_id)?, it.partition_id);
            let (old, new) = (before.topic_by_id(topic.id)?.partition(index)?, topic.partition(index)?);
            let (clauses, brokers) = partition_change(old, new);
            of_topic(
                &topic.name,
                brokers,
                format!("{}-{index}: {}.", topic.name, Some(clauses.join("; ")).filter(|it| !it.is_empty())?),
            )
        }
        MetadataRecord::Config(it) => Some(setting_change(it)),
        MetadataRecord::FeatureLevel(it) => {
            of_cluster(format!("The feature {} was set to level {}.", it.name, it.feature_level))
        }
        MetadataRecord::ClientQuota(it) => {
            let parts = it
                .entity
                .iter()
                .map(|it| format!("{} {}", it.entity_type, it.entity_name.as_deref().unwrap_or("<default>")));
            let change = if it.remove { "removed".to_owned() } else { format!("set to {}", it.value) };
            of_cluster(format!("The quota {} of {} was {change}.", it.key, list(parts)))
        }
        MetadataRecord::AbortTransaction(_) => {
            of_cluster("The changes just above were abandoned, and never took effect.".into())
        }
        _ => None,
    }
}

fn broker_change(change: &BrokerRegistrationChangeRecord, before: &Image) -> Option<String> {
    let known = before.broker(change.broker_id)?;
    Some(match change {
        _ if change.fenced > 0 && known.in_controlled_shutdown => "shut down, and was fenced".into(),
        _ if change.fenced > 0 => "was fenced".into(),
        _ if change.fenced < 0 => "was unfenced".into(),
        _ if change.in_controlled_shutdown > 0 => "began to shut down".into(),
        _ if !change.log_dirs.is_empty() => {
            format!(
                "lost the log directory {}",
                list(known.directories.iter().filter(|it| !change.log_dirs.contains(it)))
            )
        }
        _ => match &change.cordoned_log_dirs.as_ref()?[..] {
            [] => known
                .cordoned_directories
                .as_ref()
                .filter(|it| !it.is_empty())
                .map(|_| "has no cordoned directory any more")?
                .into(),
            cordoned => {
                format!("cordoned {} of its {} log directories", cordoned.len(), known.directories.len())
            }
        },
    })
}

/// Also gives the brokers whose part has changed.
fn partition_change(old: &Partition, new: &Partition) -> (Vec<String>, Vec<NodeId>) {
    let (mut clauses, mut brokers) = (Vec::new(), BTreeSet::new());
    let mut note_difference = |old: &[NodeId], new: &[NodeId]| {
        let (old, new) = (BTreeSet::from_iter(old.iter().copied()), BTreeSet::from_iter(new.iter().copied()));
        brokers.extend(old.symmetric_difference(&new));
        old != new
    };
    let is_clean_end =
        old.leader.is_some() && old.is_moving() && old.target() == new.replicas && !new.recovering;
    if note_difference(old.leader.as_slice(), new.leader.as_slice()) {
        let origin = old.leader.map_or(String::new(), |id| format!(" from broker {id}"));
        clauses.push(match new.leader {
            None => "it has no leader".to_owned(),
            // A new replica can join the ISR and take over in the change that ends a move.
            Some(id) if old.isr.contains(&id) || old.elr.contains(&id) || is_clean_end => {
                format!("broker {id} took over{origin}")
            }
            Some(id) => format!("broker {id} took over{origin} uncleanly, so records may be lost"),
        });
    }
    if note_difference(&old.isr, &new.isr) {
        let verb = match (
            old.isr.iter().all(|id| new.isr.contains(id)),
            new.isr.iter().all(|id| old.isr.contains(id)),
        ) {
            (true, _) => "grew",
            (_, true) => "shrank",
            _ => "changed",
        };
        let members = |isr: &[NodeId]| if isr.is_empty() { "nobody".to_owned() } else { list(isr) };
        clauses.push(format!("the ISR {verb} from {} to {}", members(&old.isr), members(&new.isr)));
    }
    if note_difference(&old.elr, &new.elr) && !new.elr.is_empty() {
        clauses.push(format!("still eligible to lead: {}", list(&new.elr)));
    }
    note_difference(&old.replicas, &new.replicas);
    if new.is_moving() && (!old.is_moving() || old.target() != new.target()) {
        clauses.push(format!("a move from {} to {} began", list(old.origin()), list(new.target())));
    } else if old.is_moving() && !new.is_moving() {
        let verb = if old.target() == new.replicas { "finished" } else { "was called off" };
        clauses.push(format!("the move {verb}, and the replicas are {}", list(&new.replicas)));
    } else if old.replicas != new.replicas {
        clauses.push(format!("the replicas are now {}", list(&new.replicas)));
    }
    (clauses, brokers.into_iter().collect())
}

fn setting_change(record: &ConfigRecord) -> Sentence {
    let name = &record.resource_name;
    let (subject, brokers, whose) = match (ResourceKind::of(record.resource_type), name.parse()) {
        (Some(ResourceKind::Topic), _) => {
            (Subject::Topic(name.as_str().into()), Vec::new(), format!("topic {name}"))
        }
        (Some(ResourceKind::Broker), Ok(id)) => (Subject::Cluster, vec![NodeId(id)], format!("broker {id}")),
        (Some(ResourceKind::Broker), Err(_)) => (Subject::Cluster, Vec::new(), "the cluster".to_owned()),
        (Some(ResourceKind::Group), _) => (Subject::Cluster, Vec::new(), format!("group {name:?}")),
        _ => (Subject::Cluster, Vec::new(), format!("{name:?}")),
    };
    let change = match &record.value {
        None => "removed".to_owned(),
        Some(_) if crate::dump::may_be_secret(record) => "changed".to_owned(),
        Some(value) => format!("set to {value:?}"),
    };
    Sentence { subject, brokers, text: format!("The setting {} of {whose} was {change}.", record.name) }
}
