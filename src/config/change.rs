//! A client's change to the settings of one resource, and whether it may be made (KIP-133, KIP-339).
//!
//! The error codes are Kafka's, which differ by the type of resource. Only the keys that a change names are
//! judged, so that something which an older version stored never stands in its way.

use std::collections::{BTreeMap, BTreeSet};

use klamm_protocol::messages::IncrementalAlterConfigsResource;
use klamm_protocol::{ErrorCode, NodeId, Refusal};

use crate::error::{abridge, quote};
use crate::layers::{self, Layers, Overrides};
use crate::node::NodeConfig;
use crate::overrides::{LeftOut, Scope, Stored, UNFIT_SUPPLY, changeable, check_variables};
use crate::providers::{Supplied, may_be_provided};
use crate::table::{self, Setting, broker, client_metrics, topic};
use crate::value::{Kind, Value, trim};
use crate::{checks, group};

/// The longest string of a record, and of the older versions of a request.
pub const MAX_VALUE_BYTES: usize = i16::MAX as usize;
/// For one node. There is no end to the keys with a listener prefix.
const MAX_BROKER_OVERRIDES: usize = 1000;

/// The numbers are those of requests and records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(i8)]
pub enum ResourceKind {
    Topic = 2,
    Broker = 4,
    Logger = 8,
    ClientMetrics = 16,
    Group = 32,
}

impl ResourceKind {
    pub const ALL: [Self; 5] = [Self::Topic, Self::Broker, Self::Logger, Self::ClientMetrics, Self::Group];

    pub fn of(number: i8) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| *kind as i8 == number)
    }

    pub(crate) fn find(self, key: &str) -> Option<&'static Setting> {
        match self {
            Self::Topic => topic::find(key),
            Self::Broker => table::for_key(key),
            Self::Logger => None,
            Self::ClientMetrics => client_metrics::find(key),
            Self::Group => table::group::find(key),
        }
    }
}

#[derive(Clone, Copy)]
pub enum Edit<'a> {
    Set(&'a str),
    Delete,
    Append(&'a str),
    Subtract(&'a str),
}

/// It has no `Debug`, because its values may be secrets.
pub struct Change<'a> {
    pub kind: ResourceKind,
    pub name: &'a str,
    pub edits: BTreeMap<&'a str, Edit<'a>>,
    /// Whether the overrides that it does not name are removed.
    replaces: bool,
}

impl<'a> Change<'a> {
    /// Refuses what is malformed, whatever the state of the cluster.
    pub fn read(resource: &'a IncrementalAlterConfigsResource, replaces: bool) -> Result<Self, Refusal> {
        let kind = ResourceKind::of(resource.resource_type)
            .filter(|kind| !replaces || *kind != ResourceKind::Logger)
            .ok_or_else(|| {
                malformed(format!("This request has no resource type {}.", resource.resource_type))
            })?;
        let mut change = Self { kind, name: &resource.resource_name, edits: BTreeMap::new(), replaces };
        for config in &resource.configs {
            let key = || quote(&config.name);
            let edit = match (config.config_operation, config.value.as_deref()) {
                (1, _) => Edit::Delete,
                (0..=3, None) => {
                    return Err(malformed(format!("The setting {} needs a value, not null.", key())));
                }
                (0, Some(text)) => Edit::Set(text),
                (2, Some(items)) => Edit::Append(items),
                (3, Some(items)) => Edit::Subtract(items),
                (other, _) => {
                    return Err(malformed(format!("There is no operation {other}, for {}.", key())));
                }
            };
            if change.edits.insert(&config.name, edit).is_some() {
                return Err(malformed(format!("The setting {} is named more than once.", key())));
            }
        }
        // A record under another spelling of the id would reach no node.
        let is_id = change.node().is_some_and(|id| id.0 >= 0 && id.to_string() == change.name);
        match kind {
            ResourceKind::Broker if change.name.is_empty() => Ok(change),
            ResourceKind::Broker | ResourceKind::Logger if !is_id => {
                Err(malformed("The resource's name must be a node id."))
            }
            _ if change.name.is_empty() => Err(malformed("The resource's name is empty.")),
            _ => Ok(change),
        }
    }

    /// The node whose own settings or log levels these are.
    pub fn node(&self) -> Option<NodeId> {
        let is_node = matches!(self.kind, ResourceKind::Broker | ResourceKind::Logger);
        self.name.parse().ok().filter(|_| is_node).map(NodeId)
    }

    /// Whether it gives `key` a value, or removes the one that it has in `stored`.
    pub fn touches(&self, key: &str, stored: &Overrides) -> bool {
        self.edits.contains_key(key) || self.replaces && stored.contains_key(key)
    }

    /// What the change makes of the `stored` overrides. As in Kafka, a list that has none starts from its
    /// built-in default.
    pub fn applied_to(&self, stored: &Overrides) -> Result<Overrides, Refusal> {
        let mut after = if self.replaces { Overrides::new() } else { stored.clone() };
        for (&key, &edit) in &self.edits {
            let text = match edit {
                Edit::Delete => {
                    after.remove(key);
                    continue;
                }
                Edit::Set(text) => text.to_owned(),
                Edit::Append(items) => {
                    self.edit_list(key, after.get(key), |list| list.extend(split(items)))?
                }
                Edit::Subtract(items) => {
                    let gone = BTreeSet::from_iter(split(items));
                    self.edit_list(key, after.get(key), |list| list.retain(|item| !gone.contains(item)))?
                }
            };
            if text.len() > MAX_VALUE_BYTES {
                return Err(invalid(format!("The value of {} is over {MAX_VALUE_BYTES} bytes.", quote(key))));
            }
            after.insert(key.to_owned(), text);
        }
        Ok(after)
    }

    fn edit_list(
        &self,
        key: &str,
        present: Option<&String>,
        edit: impl FnOnce(&mut Vec<String>),
    ) -> Result<String, Refusal> {
        let setting = self.kind.find(key).filter(|setting| setting.kind == Kind::List).ok_or_else(|| {
            invalid(format!("{} is not a list, so nothing can be appended to it or subtracted.", quote(key)))
        })?;
        let default = || Layers::default().inherited(setting).0.map(|value| value.to_string());
        let mut list = Vec::from_iter(split(&present.cloned().or_else(default).unwrap_or_default()));
        edit(&mut list);
        Ok(Value::List(list).without_repeats().to_string())
    }

    /// The keys that it gives a value, with those values out of `after`.
    pub(crate) fn values<'b>(&self, after: &'b Overrides) -> impl Iterator<Item = (&'b String, &'b String)> {
        after.iter().filter(|(key, _)| self.edits.contains_key(key.as_str()))
    }

    /// Whether it gives the value `written` to a key, in `after`.
    pub fn gives(&self, written: &str, after: &Stored) -> bool {
        let layer = if self.scope() == Scope::Node { &after.broker } else { &after.cluster };
        self.values(layer).any(|(_, text)| text == written)
    }

    fn scope(&self) -> Scope {
        if self.name.is_empty() { Scope::Cluster } else { Scope::Node }
    }

    /// Checks new values of broker settings, as far as that can be done without the node's file.
    fn check_broker_values(&self, after: &Overrides, supplied: Option<&Supplied>) -> Result<(), Refusal> {
        let mut alone = Layers::default();
        for (key, written) in self.values(after) {
            let setting = changeable(key, self.scope()).map_err(malformed)?;
            check_variables(setting, written)
                .map_err(|why| malformed(format!("Invalid value for {}: {why}.", key.escape_debug())))?;
            let text = match supplied {
                Some(supplied) => supplied.get(written).unwrap_or(written),
                None if may_be_provided(written) => continue,
                None => written,
            };
            setting.parse(text).map_err(|why| {
                let shown = if setting.is_sensitive() { String::new() } else { quote(written) + " " };
                malformed(format!("Invalid value {shown}for {}: {why}.", key.escape_debug()))
            })?;
            if text == written {
                alone.of_mut(self.scope()).insert(key.clone(), text.clone());
            }
        }
        if after.len() > MAX_BROKER_OVERRIDES && self.values(after).next().is_some() {
            return Err(malformed(format!("A node may have at most {MAX_BROKER_OVERRIDES} overrides.")));
        }
        checks::by_themselves(&alone).map_err(unfit)
    }
}

impl NodeConfig {
    /// The controller's check of a change that leaves a resource with the overrides `after`.
    pub fn check_for_cluster(&self, change: &Change<'_>, after: &Overrides) -> Result<(), Refusal> {
        let mut judged = layers::keep(after, |key| change.kind.find(key));
        judged.extend(change.values(after).map(|(key, text)| (key.clone(), text.clone())));
        match change.kind {
            ResourceKind::Topic => self.validate_topic_config(&judged),
            ResourceKind::Broker => change.check_broker_values(after, None),
            ResourceKind::Logger => Err(malformed("A node's log levels are changed on that node.")),
            ResourceKind::ClientMetrics => {
                judged.iter().try_for_each(|(key, text)| check_subscription(key, text))
            }
            ResourceKind::Group => group::check(&self.layers, &judged).map_err(invalid),
        }?;
        self.policy.check_values(change.kind, change.values(after))
    }

    /// What would be stored for this node after a change to its own overrides, or to the cluster's.
    pub fn stored_after(&self, change: &Change<'_>) -> Result<Stored, Refusal> {
        let mut stored = self.stored();
        let layer = stored.of_mut(change.scope());
        *layer = change.applied_to(layer)?;
        Ok(stored)
    }

    /// Whether this node runs with an override that has the value `written`.
    pub fn runs_with(&self, written: &str) -> bool {
        self.layers.cluster.values().chain(self.layers.broker.values()).any(|text| text == written)
    }

    /// This node's check of such a change, which gives what the node would run with.
    ///
    /// An override that the node leaves out now stands in no change's way, but nor does it come into force unasked.
    pub fn check_for_node(
        &self,
        change: &Change<'_>,
        after: Stored,
        supplied: Supplied,
    ) -> Result<Self, Refusal> {
        let is_named =
            |it: &LeftOut| it.scope == change.scope() && change.edits.contains_key(it.name.as_str());
        let (mut meant, mut dormant) = (after.clone(), Vec::from_iter(&self.left_out));
        dormant.retain(|it| !is_named(it) && meant.of_mut(it.scope).remove(&it.name).is_some());
        let proposed = self.check_in_force(change, meant, supplied.clone())?;
        if dormant.is_empty() {
            return Ok(proposed);
        }
        let real = self.with_stored(&after, supplied);
        let has = |config: &Self, scope, name: &String| config.layers.of(scope).contains_key(name);
        let is_hidden = |it: &LeftOut| it.scope == Scope::Cluster && has(&real, Scope::Node, &it.name);
        let displaces = real.left_out.iter().any(|it| has(&proposed, it.scope, &it.name));
        dormant.retain(|it| displaces || has(&real, it.scope, &it.name) && !is_hidden(it));
        if dormant.is_empty() {
            return Ok(real);
        }
        Err(malformed(format!(
            "Nothing was changed, because it would bring into play what is stored and left out now: {}. Delete \
             that, or set it in the same change.",
            abridge(dormant)
        )))
    }

    /// What the node would run with if all of `after` were in force.
    fn check_in_force(
        &self,
        change: &Change<'_>,
        after: Stored,
        supplied: Supplied,
    ) -> Result<Self, Refusal> {
        let layers = Layers { cluster: after.cluster, broker: after.broker, supplied, ..self.layers.clone() };
        let changed = layers.of(change.scope());
        change.check_broker_values(changed, Some(&layers.supplied))?;
        // Another value may have lost its provider.
        for (key, written) in layers.cluster.iter().chain(&layers.broker) {
            let text = layers.supplied.get(written).unwrap_or(written);
            if let Some(Err(why)) = table::for_key(key).map(|setting| setting.parse(text)) {
                return Err(unfit(layers.problem(key, why)));
            }
        }
        let provided = change.values(changed).find(|(_, written)| layers.supplied.contains_key(*written));
        let read = |proposal| {
            Self::read(proposal).map_err(|error| match provided {
                Some((key, _)) => unfit(layers.problem(key, UNFIT_SUPPLY)),
                None => unfit(error),
            })
        };
        let proposed = read(layers.clone())?;
        if change.scope() == Scope::Cluster {
            // Other nodes may have nothing that hides the new defaults.
            let mut exposed = layers.clone();
            change.values(changed).for_each(|(key, _)| drop(exposed.broker.remove(key)));
            read(exposed)?;
        }
        for (key, _) in change.values(changed) {
            let value = broker::find(key).and_then(|setting| layers.value(setting));
            if let (Some(name), Some(Value::Whole(number))) = (key.strip_prefix("group."), value) {
                group::check_bounds(&layers, name, number).map_err(|why| unfit(layers.problem(key, why)))?;
            }
        }
        Ok(proposed)
    }
}

fn check_subscription(key: &str, text: &str) -> Result<(), Refusal> {
    let setting = client_metrics::find(key)
        .ok_or_else(|| malformed(table::unknown("client metrics", key, client_metrics::SETTINGS)))?;
    setting.parse(text).map(drop).map_err(|why| {
        let message = format!("Invalid value {} for {key}: {why}.", quote(text));
        if matches!(setting.kind.parse(text), Some(Value::Whole(_))) {
            malformed(message)
        } else {
            invalid(message)
        }
    })
}

fn split(items: &str) -> impl Iterator<Item = String> {
    items.split(',').map(trim).filter(|item| !item.is_empty()).map(str::to_owned)
}

fn unfit(problem: impl std::fmt::Display) -> Refusal {
    malformed(format!("Nothing was changed, because of {}.", problem.to_string().replace('\n', "; ")))
}

fn malformed(message: impl Into<String>) -> Refusal {
    Refusal::new(ErrorCode::INVALID_REQUEST, message)
}

fn invalid(message: String) -> Refusal {
    Refusal::new(ErrorCode::INVALID_CONFIG, message)
}
