//! The ways in which a plan gets smaller. Each edit lessens something that cannot fall for ever.

use std::collections::BTreeSet;
use std::time::Duration;

use klamm_metadata::{MetadataVersion, OFFSETS_TOPIC, TRANSACTIONS_TOPIC};
use klamm_protocol::{NodeId, TopicPartition};

use super::search::Failure;
use crate::ghost::Fate;
use crate::plan::{Action, ClientKind, Fault, Plan, Scenario, Scope, Target, Traffic, Way};
use crate::script::{TO_THE_END, quiet_hardware};

pub type Edit = Box<dyn Fn(&mut Plan)>;
/// Lists the edits of one kind that are left to make.
pub type Kind = fn(&Failure) -> Vec<Edit>;

/// Those that make the runs quicker come first.
pub const KINDS: [Kind; 10] =
    [length, steps, clients, topics, surroundings, own_settings, nodes, shared_settings, details, times];

const SECOND: Duration = Duration::from_secs(1);

/// Collects the edits that change something.
struct Edits<'a>(&'a Plan, Vec<Edit>);

impl<'a> Edits<'a> {
    fn of(failure: &'a Failure, list: impl FnOnce(&mut Self, &'a Plan)) -> Vec<Edit> {
        let mut edits = Self(&failure.script.plan, Vec::new());
        list(&mut edits, &failure.script.plan);
        edits.1
    }

    fn add(&mut self, edit: impl Fn(&mut Plan) + 'static) {
        let mut edited = self.0.clone();
        edit(&mut edited);
        if edited != *self.0 {
            self.1.push(Box::new(edit));
        }
    }

    fn each(&mut self, count: usize, edit: impl Fn(&mut Plan, usize) + Copy + 'static) {
        (0..count).for_each(|index| self.add(move |plan| edit(plan, index)));
    }
}

/// What comes after the violation cannot have caused it. One that comes in the ending may need less run-up.
fn length(failure: &Failure) -> Vec<Edit> {
    Edits::of(failure, |edits, plan| {
        let after = |time: Duration| Duration::from_secs(time.as_secs() + 1);
        let last_step = plan.steps.iter().map(|step| step.at).max().unwrap_or_default();
        let lengths = match after(failure.at) < plan.length {
            true => vec![after(failure.at)],
            false => vec![after(last_step), after((last_step + plan.length) / 2)],
        };
        for length in lengths {
            edits.add(move |plan| {
                plan.length = plan.length.min(length);
                plan.steps.retain(|step| step.at < length);
            });
        }
    })
}

fn steps(failure: &Failure) -> Vec<Edit> {
    Edits::of(failure, |edits, plan| {
        edits.each(plan.steps.len(), |plan, index| drop(plan.steps.remove(index)));
        edits.each(plan.frozen.len(), |plan, index| drop(plan.frozen.remove(index)));
    })
}

fn clients(failure: &Failure) -> Vec<Edit> {
    Edits::of(failure, |edits, plan| {
        edits.each(plan.clients.len(), |plan, index| drop(plan.clients.remove(index)))
    })
}

fn topics(failure: &Failure) -> Vec<Edit> {
    Edits::of(failure, |edits, plan| edits.each(plan.topics.len(), remove_topic))
}

fn remove_topic(plan: &mut Plan, index: usize) {
    // A plan has at least one.
    if plan.topics.len() == 1 {
        return;
    }
    let name = plan.topics.remove(index).name;
    plan.clients.retain(|client| {
        !matches!(&client.kind, ClientKind::Producer { topic } | ClientKind::Writer { topic } if *topic == name)
    });
    plan.clients.retain(|client| !matches!(&client.kind, ClientKind::Inspector { topic } if *topic == name));
    let scope = Scope::Topic(name);
    plan.steps.retain(|step| !matches!(&step.fault.action, Action::Alter(it) if it.scope == scope));
    aim_anew(plan);
}

/// A step that names a partition which is gone gets one that is left.
fn aim_anew(Plan { topics, steps, frozen, .. }: &mut Plan) {
    for Fault { target, action } in steps.iter_mut().map(|step| &mut step.fault).chain(frozen) {
        let aimed_at = match target {
            Target::Leader(name) | Target::Follower(name, _) => Some(name),
            _ => None,
        };
        let names = aimed_at.into_iter().chain(action.partition_mut());
        for name in names.filter(|name| ![OFFSETS_TOPIC, TRANSACTIONS_TOPIC].contains(&&*name.topic)) {
            let topic = topics.iter().find(|topic| *topic.name == *name.topic).unwrap_or(&topics[0]);
            *name = TopicPartition::new(topic.name.as_str(), name.partition.min(topic.partitions - 1));
        }
    }
}

fn surroundings(failure: &Failure) -> Vec<Edit> {
    Edits::of(failure, |edits, plan| {
        let quiet = quiet_hardware();
        edits.add(|plan| plan.scenario = Scenario::Mix);
        edits.add(|plan| plan.buggify = false);
        edits.add(move |plan| plan.hardware.open_file_limit = quiet.open_file_limit);
        edits.add(move |plan| plan.hardware.socket_buffer = quiet.socket_buffer);
        edits.add(move |plan| plan.hardware.short_io_one_in = quiet.short_io_one_in);
        edits.add(move |plan| plan.hardware.cold_read_one_in = quiet.cold_read_one_in);
        edits.add(move |plan| plan.hardware.network = quiet.network);
        edits.add(move |plan| plan.hardware.disk = quiet.disk);
        edits.add(|plan| plan.cluster.dynamic_quorum = false);
        edits.add(|plan| plan.cluster.has_elr = true);
        edits.add(|plan| {
            plan.cluster.logins = None;
            plan.clients.retain(|it| !matches!(it.kind, ClientKind::Warden | ClientKind::Guest));
        });
        edits.add(|plan| plan.cluster.transaction_version = None);
        edits.add(|plan| plan.cluster.metadata_version = MetadataVersion::LATEST.level());
        edits.each(plan.cluster.nodes.len(), |plan, index| plan.cluster.nodes[index].set_disks(1, false));
        edits.each(plan.topics.len(), |plan, index| {
            plan.topics[index].partitions = 1;
            aim_anew(plan);
        });
        edits.each(plan.topics.len(), |plan, index| plan.topics[index].fate = Fate::Kept);
        edits.each(plan.clients.len(), |plan, index| plan.clients[index].until = None);
    })
}

/// Of the nodes and the topics. A key goes from all of them at once, which keeps them alike.
fn own_settings(failure: &Failure) -> Vec<Edit> {
    Edits::of(failure, |edits, plan| {
        let lists =
            plan.cluster.nodes.iter().map(|it| &it.settings).chain(plan.topics.iter().map(|it| &it.settings));
        for key in BTreeSet::from_iter(lists.flatten().map(|(key, _)| key.clone())) {
            edits.add(move |plan| {
                let nodes = plan.cluster.nodes.iter_mut().map(|it| &mut it.settings);
                let lists = nodes.chain(plan.topics.iter_mut().map(|it| &mut it.settings));
                lists.for_each(|list| list.retain(|(name, _)| *name != key));
            });
        }
    })
}

fn shared_settings(failure: &Failure) -> Vec<Edit> {
    Edits::of(failure, |edits, plan| {
        edits.each(plan.cluster.settings.len(), |plan, index| drop(plan.cluster.settings.remove(index)));
    })
}

/// From the last, so that the ids which are left have no gaps.
fn nodes(failure: &Failure) -> Vec<Edit> {
    Edits::of(failure, |edits, plan| {
        for id in plan.cluster.nodes.iter().rev().map(|node| node.id) {
            edits.add(move |plan| remove_node(plan, id));
        }
    })
}

fn remove_node(plan: &mut Plan, id: NodeId) {
    let others = || plan.cluster.nodes.iter().filter(|node| node.id != id);
    let brokers = others().filter(|node| node.is_broker).count() as i16;
    if brokers == 0 || !others().any(|node| node.is_voter) {
        return;
    }
    plan.cluster.nodes.retain(|node| node.id != id);
    let stays = |Fault { target, action }: &Fault| {
        *target != Target::Node(id)
            && !matches!(action, Action::Block { peers, .. } if *peers == Target::Node(id))
    };
    plan.steps.retain(|step| stays(&step.fault));
    plan.frozen.retain(stays);
    plan.topics.iter_mut().for_each(|topic| topic.replicas = topic.replicas.min(brokers));
    let is_too_many = |key: &str, value: &str| {
        key.ends_with("replication.factor") && value.parse().is_ok_and(|it: i16| it > brokers)
    };
    plan.cluster.settings.retain(|(key, value)| !is_too_many(key, value));
}

/// A plainer fault in place of a subtle one.
fn details(failure: &Failure) -> Vec<Edit> {
    Edits::of(failure, |edits, plan| {
        edits.each(plan.steps.len(), |plan, index| {
            let step = &mut plan.steps[index];
            step.cue = step.cue.filter(|_| step.fault.target == Target::Cued);
        });
        edits.each(plan.steps.len(), |plan, index| match &mut plan.steps[index].fault.action {
            action @ (Action::KillInWrite | Action::LosePower) => *action = Action::Kill,
            action @ Action::Wipe => *action = Action::LosePower,
            Action::Block { way, traffic, peers, .. } => {
                (*way, *traffic, *peers) = (Way::Both, Traffic::All, Target::All)
            }
            Action::Alter(alteration) => alteration.replaces = false,
            _ => {}
        });
        for (index, step) in plan.steps.iter().enumerate() {
            let Action::Alter(alteration) = &step.fault.action else { continue };
            for (key, _) in alteration.edits.clone() {
                edits.add(move |plan| {
                    if let Action::Alter(alteration) = &mut plan.steps[index].fault.action {
                        alteration.edits.retain(|(other, _)| *other != key);
                    }
                });
            }
        }
    })
}

/// Earlier and rounder.
fn times(failure: &Failure) -> Vec<Edit> {
    Edits::of(failure, |edits, plan| {
        edits.add(|plan| {
            let first = plan.steps.iter().map(|step| step.at).min().unwrap_or(plan.length);
            let idle = Duration::from_secs(first.saturating_sub(SECOND).as_secs() / 2);
            plan.steps.iter_mut().for_each(|step| step.at -= idle);
            plan.length -= idle;
        });
        edits.each(plan.steps.len(), |plan, index| {
            let (length, step) = (plan.length, &mut plan.steps[index]);
            let round = |time: Duration| Duration::from_millis(time.as_millis() as u64 / 100 * 100);
            let outlasts_the_plan = step.fault.action.lasts() && step.at + step.lasting >= length;
            step.lasting = if outlasts_the_plan { TO_THE_END } else { round(step.lasting) };
            step.at = round(step.at);
        });
    })
}
