//! K1: what a node reports of its settings is what the layers give.

use klamm_config::{Description, NodeConfig};
use klamm_metadata::Image;
use klamm_protocol::NodeId;

use super::keys::{NODE_KEYS, TOPIC_KEYS, UNCLEAN_ELECTION};
use super::layers::{Layer, Layers};
use super::stored::{PARTITIONS, Resource, Values};
use super::{Configs, Mark};
use crate::ghost::{Verdict, Violation, require};

/// One setting as DescribeConfigs gives it.
pub struct Report {
    pub name: String,
    pub value: Option<String>,
    pub source: i8,
}

impl Configs {
    /// The node begins to report `config`, for the metadata in `image`.
    pub(super) fn reported(&mut self, id: NodeId, image: &Image, config: &NodeConfig) -> Verdict {
        self.give(id, image.offset());
        let (state, node) = (self.state_at(image.offset()), self.node(id));
        let since = if node.has_reported { node.reported } else { 0 };
        (node.reported, node.has_reported) = (state, true);
        let layers = self.since(self.mark(id))[0];
        // Describing is dear, so it is done only for what can have changed.
        let is_new = |resource: &Resource| self.states[since].1.of(resource) != layers.stored.of(resource);
        if since == state {
            return Ok(());
        }
        let has_new_defaults = is_new(&Resource::Cluster) || is_new(&Resource::Broker(id));
        let topics = image.topics().filter_map(|topic| {
            let resource = Resource::Topic(topic.name.to_string());
            let describe = || config.describe_topic(image.topic_config(&topic.name));
            (has_new_defaults || is_new(&resource)).then(|| (resource, describe()))
        });
        let describe = || config.describe_broker_where(|name| broker_names().any(|known| known == name));
        let own = has_new_defaults.then(|| (Resource::Broker(id), describe()));
        for (resource, described) in topics.chain(own) {
            let report = |it: Description| Report { name: it.name, value: it.value, source: it.source as i8 };
            check(layers, id, &resource, &Vec::from_iter(described.into_iter().map(report)))?;
        }
        Ok(())
    }

    /// A client is told `reports`, which have to be those of one state since `mark`, under whichever controller the node
    /// takes to be active, or under none.
    pub fn described(&self, mark: Mark, resource: &Resource, reports: &[Report]) -> Verdict {
        let is_controller =
            |file: &Values| file.get("process.roles").is_none_or(|it| it.contains("controller"));
        let controllers = self.nodes.iter().filter(|(_, node)| is_controller(&node.file)).map(|(id, _)| *id);
        let electors = Vec::from_iter(controllers.chain([NodeId(-1)]));
        let verdicts = self.since(mark).into_iter().flat_map(|layers| {
            electors.iter().map(move |&elector| check(layers, elector, resource, reports))
        });
        verdicts.reduce(Verdict::or).expect("a window is never empty")
    }

    /// L7: the node reports what is committed.
    pub fn check_converged(&self, id: NodeId) -> Verdict {
        let (node, (offset, _)) = (&self.nodes[&id], &self.states[self.states.len() - 1]);
        let has_converged = node.has_reported && node.reported == self.states.len() - 1;
        require!("L7", has_converged, "node {id} does not take up the settings of offset {offset}");
        Ok(())
    }
}

/// The settings of a node that the model follows.
fn broker_names() -> impl Iterator<Item = &'static str> {
    let inherited = TOPIC_KEYS.iter().filter_map(|key| key.broker_name());
    inherited.chain(NODE_KEYS.iter().map(|key| key.name)).chain(["listeners"])
}

/// Of the nodes' own settings, only those of `elector` decide whether a topic allows unclean elections.
fn check(layers: Layers<'_>, elector: NodeId, resource: &Resource, reports: &[Report]) -> Verdict {
    let node = layers.node;
    let compare = |name: &str, expected: Option<(&str, Layer)>| {
        let found = reports.iter().find(|report| report.name == name);
        let found = found.and_then(|report| Some((report.value.as_deref()?, report.source)));
        // Kafka traces a value to the file only under the name that has the setting's own unit.
        let is_same = |(value, source): (&str, i8), (due, layer): (&str, Layer)| {
            let is_stored = |source| source <= Layer::Cluster as i8;
            let is_equal = value == due || value.parse::<i64>().is_ok_and(|it| due.parse() == Ok(it));
            is_equal && (source == layer as i8 || !is_stored(source) && !is_stored(layer as i8))
        };
        let agrees = match (found, expected) {
            (Some(found), Some(expected)) => is_same(found, expected),
            (found, None) => found.is_none_or(|(_, source)| source > Layer::Cluster as i8),
            (None, Some(_)) => false,
        };
        require!("K1", agrees, "node {node} reports {name} of {resource} as {found:?}, not as {expected:?}");
        Ok(())
    };
    match resource {
        Resource::Topic(_) if layers.stored.get(resource, PARTITIONS).is_none() => {
            Err(Violation::new("K1", format!("node {node} reports on {resource}, which does not exist")))
        }
        Resource::Topic(topic) => TOPIC_KEYS.iter().try_for_each(|key| {
            let owner = if key.name == UNCLEAN_ELECTION { elector } else { node };
            let expected = Layers { node: owner, ..layers }.of_topic(topic, key);
            compare(key.name, expected.as_ref().map(|(value, layer)| (value.as_str(), *layer)))
        }),
        Resource::Cluster => broker_names()
            .try_for_each(|name| compare(name, layers.stored.get(resource, name).zip(Some(Layer::Cluster)))),
        _ => broker_names().try_for_each(|name| compare(name, layers.of_node(name))),
    }
}
