//! A step's change of settings or quotas.

use super::{Action, CLIENT_PORT, CONTROLLER_PORT, Cluster, MAX_BATCH_BYTES, NodeSpec, Plan, TopicSpec};
use crate::configs::keys::{self, Key};
use crate::configs::{Deed, EXTRA_LISTENER, Edit, Entity, Resource, Wish};
use crate::ghost::{Retention, TopicRules};

/// Stands for the three settings that give a broker one more listener, on this port.
pub const EXTRA_PORT: &str = "extra-listener";
pub const EXTRA_PORTS: [u16; 2] = [9094, 9095];
/// The client id under which the simulator tries a broker's quota.
pub const METER: &str = "meter";
/// No simulated client comes near this rate.
pub const GENEROUS_RATE: i64 = 1_000_000;

#[derive(Clone, Debug, PartialEq)]
pub struct Alteration {
    pub scope: Scope,
    pub edits: Vec<(String, Edit)>,
    /// The resource loses all other settings.
    pub replaces: bool,
    pub validates_only: bool,
    /// It has a flaw, and has to be refused whole.
    pub is_invalid: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Scope {
    Topic(String),
    /// The step's target.
    Broker,
    Cluster,
    Quota(Entity),
}

impl Scope {
    /// `None` for a setting that the checks do not follow here.
    pub fn key(&self, name: &str) -> Option<&'static Key> {
        match self {
            Self::Topic(_) => keys::topic_key(name),
            Self::Broker | Self::Cluster => keys::broker_key(name),
            Self::Quota(_) => keys::QUOTA_KEYS.iter().find(|key| key.name == name),
        }
    }
}

impl Alteration {
    /// One that is valid, and changes only these settings.
    pub fn new(scope: Scope, edits: Vec<(String, Edit)>) -> Self {
        Self { scope, edits, replaces: false, validates_only: false, is_invalid: false }
    }

    pub fn is_meant(&self) -> bool {
        !self.validates_only && !self.is_invalid
    }

    /// Whether it can change the value that a topic or a node has for the setting with this name in `keys`.
    pub fn moves(&self, name: &str) -> bool {
        let is_named =
            |(edited, _): &(String, Edit)| self.scope.key(edited).is_some_and(|key| key.name == name);
        self.replaces || self.edits.iter().any(is_named)
    }

    /// The numbers that it sets for that setting.
    pub fn numbers(&self, name: &str) -> impl Iterator<Item = i64> {
        self.edits.iter().filter_map(move |(edited, edit)| match edit {
            Edit::Set(value) if self.scope.key(edited)?.name == name => value.parse().ok(),
            _ => None,
        })
    }

    /// The request, when `node` is the step's target.
    pub fn wish(&self, cluster: &Cluster, node: &NodeSpec) -> Wish {
        let resource = match &self.scope {
            Scope::Topic(name) => Resource::Topic(name.clone()),
            Scope::Broker => Resource::Broker(node.id),
            Scope::Cluster => Resource::Cluster,
            Scope::Quota(entity) => Resource::Quota(entity.clone()),
        };
        let edits = self.edits.iter().flat_map(|(key, edit)| match key.as_str() {
            EXTRA_PORT => listener_edits(cluster, node, edit),
            _ => vec![(key.clone(), edit.clone())],
        });
        let value = |(key, edit)| if let Edit::Set(value) = edit { Some((key, value)) } else { None };
        let deed = if self.replaces {
            Deed::Replace(edits.filter_map(value).collect())
        } else {
            Deed::Edit(edits.collect())
        };
        Wish { resource, deed }
    }
}

fn listener_edits(cluster: &Cluster, node: &NodeSpec, edit: &Edit) -> Vec<(String, Edit)> {
    let keys = ["listeners", "advertised.listeners", "listener.security.protocol.map"].map(str::to_owned);
    let Edit::Set(port) = edit else { return keys.map(|key| (key, Edit::Delete)).into() };
    let (host, extra) = (node.host(), EXTRA_LISTENER);
    let controller =
        if node.is_controller { format!(",CONTROLLER://{host}:{CONTROLLER_PORT}") } else { String::new() };
    let protocol = if cluster.logins.is_some() { "SASL_PLAINTEXT" } else { "PLAINTEXT" };
    let values = [
        format!("PLAINTEXT://:{CLIENT_PORT}{controller},{extra}://:{port}"),
        format!("PLAINTEXT://{host}:{CLIENT_PORT},{extra}://{host}:{port}"),
        format!("PLAINTEXT:{protocol},CONTROLLER:{protocol},{extra}:PLAINTEXT"),
    ];
    keys.into_iter().zip(values.map(Edit::Set)).collect()
}

impl Plan {
    /// Those that are meant to take effect.
    pub fn alterations(&self) -> impl Iterator<Item = &Alteration> {
        self.steps.iter().filter_map(|step| match &step.fault.action {
            Action::Alter(alteration) if alteration.is_meant() => Some(alteration),
            _ => None,
        })
    }

    /// Whether a step can change this setting of a topic.
    fn moves(&self, topic: &TopicSpec, name: &str) -> bool {
        let reaches = |scope: &Scope| match scope {
            Scope::Topic(altered) => *altered == topic.name,
            Scope::Broker | Scope::Cluster => topic.settings.iter().all(|(own, _)| own != name),
            Scope::Quota(_) => false,
        };
        self.alterations().any(|alteration| reaches(&alteration.scope) && alteration.moves(name))
    }

    /// What the ghost may assume of a topic throughout. What changes is judged as it does, in `configs`.
    pub fn rules(&self, topic: &TopicSpec) -> TopicRules {
        let mut rules = topic.rules(&self.cluster);
        if self.moves(topic, keys::RETENTION_MS) || self.moves(topic, keys::RETENTION_BYTES) {
            rules.retention = Retention::default();
        }
        rules.log_append_time |= self.moves(topic, keys::TIMESTAMP_TYPE);
        rules
    }

    /// The most that any step sets this setting to, or else 0.
    pub fn highest(&self, name: &str) -> usize {
        let highest = self.alterations().flat_map(|alteration| alteration.numbers(name)).max();
        highest.and_then(|number| number.try_into().ok()).unwrap_or(0)
    }

    /// No topic ever takes a larger batch.
    pub fn largest_batch(&self) -> usize {
        let own = self
            .topics
            .iter()
            .flat_map(|topic| &topic.settings)
            .filter(|(key, _)| key == keys::MAX_MESSAGE_BYTES);
        let own = own.filter_map(|(_, bytes)| bytes.parse().ok());
        own.fold(self.highest(keys::MAX_MESSAGE_BYTES).max(MAX_BATCH_BYTES), usize::max)
    }

    /// Whether a record that fits at one time may be too large at another.
    pub fn moves_batch_limit(&self) -> bool {
        self.largest_batch() > MAX_BATCH_BYTES
    }
}
