//! DescribeConfigs: the settings in effect for a topic, a group, this node or the cluster (KIP-133, KIP-226).

use std::borrow::Cow;
use std::collections::BTreeSet;

use klamm_config::{Description, NodeConfig, ResourceKind, Source};
use klamm_metadata::{Image, check_topic_name};
use klamm_protocol::messages::{
    DescribeConfigsRequest, DescribeConfigsResource, DescribeConfigsResourceResult, DescribeConfigsResponse,
    DescribeConfigsResult, DescribeConfigsSynonym,
};
use klamm_protocol::{ErrorCode, NodeId, Refusal};
use klamm_runtime::task::yield_now;

use super::rights::{self, Operation, denied};
use super::{Arc, Broker, Call, ControllerApis};
use crate::settings::{Settings, loggers};

/// How often, in all, a request may name a resource again. A few bytes ask for kilobytes, so without this
/// the size of a reply would not follow from the size of the cluster. Further repeats are refused.
const MAX_REPEATS: usize = 256;
/// The same for groups and subscriptions without overrides, of which any name has settings to report.
const MAX_UNCONFIGURED: usize = 10_000;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Resource<'a> {
    Topic(&'a str),
    Node,
    Cluster,
    Loggers,
    Group(&'a str),
    Subscription(&'a str),
}

pub(super) async fn handle(
    broker: Arc<Broker>,
    call: Call,
    request: DescribeConfigsRequest,
) -> DescribeConfigsResponse {
    let view = broker.view();
    answer(&broker.settings, &view.config, &view.image, broker.lifecycle.controller(), &call, &request).await
}

pub(super) async fn handle_on_controller(
    node: Arc<ControllerApis>,
    call: Call,
    request: DescribeConfigsRequest,
) -> DescribeConfigsResponse {
    let active = node.controller.leadership().get().leader;
    answer(&node.settings, &node.settings.current(), &node.images.get(), active, &call, &request).await
}

/// What a client needs a right on, to read or change the settings of this resource.
pub(super) fn resource_of(kind: i8, name: &str) -> rights::Resource<'_> {
    match ResourceKind::of(kind) {
        Some(ResourceKind::Topic) => rights::Resource::Topic(name),
        Some(ResourceKind::Group) => rights::Resource::Group(name),
        _ => rights::Resource::Cluster,
    }
}

/// What a node reports from.
struct Sources<'a> {
    config: &'a NodeConfig,
    /// The same, with the active controller's say in elections.
    of_topics: Cow<'a, NodeConfig>,
    /// Whose listeners serve, if not those of `config`.
    stand_in: Option<Arc<NodeConfig>>,
    image: &'a Image,
}

async fn answer(
    node: &Settings,
    config: &NodeConfig,
    image: &Image,
    controller: Option<NodeId>,
    call: &Call,
    request: &DescribeConfigsRequest,
) -> DescribeConfigsResponse {
    let of_topics = config.under_controller(controller.map(|id| image.broker_config(Some(id))));
    let sources = Sources { config, of_topics, stand_in: node.stand_in(), image };
    // In Kafka one unknown type fails the whole request.
    let mut types = request.resources.iter().map(|asked| asked.resource_type);
    let unknown = types.find(|&kind| ResourceKind::of(kind).is_none());
    let (mut results, mut seen, mut repeats, mut unconfigured) = (Vec::new(), BTreeSet::new(), 0, 0);
    for asked in &request.resources {
        let resource = match unknown {
            Some(kind) => Err(invalid(format!("There is no resource type {kind}."))),
            None => (call
                .rights
                .need(Operation::DescribeConfigs, resource_of(asked.resource_type, &asked.resource_name)))
            .map_err(denied)
            .and_then(|()| find(config, image, asked)),
        };
        let resource = resource.and_then(|resource| {
            if let Resource::Group(name) | Resource::Subscription(name) = resource
                && image.config(asked.resource_type, name).is_empty()
            {
                unconfigured += 1;
                let excess =
                    || invalid(format!("A request may name at most {MAX_UNCONFIGURED} unknown groups."));
                return (unconfigured <= MAX_UNCONFIGURED).then_some(resource).ok_or_else(excess);
            }
            let is_repeat = !seen.insert(resource);
            repeats += usize::from(is_repeat);
            match is_repeat && repeats > MAX_REPEATS {
                true => Err(invalid(format!("A request may repeat resources at most {MAX_REPEATS} times."))),
                false => Ok(resource),
            }
        });
        let mut result = DescribeConfigsResult {
            resource_type: asked.resource_type,
            resource_name: asked.resource_name.clone(),
            ..Default::default()
        };
        match resource {
            Ok(resource) => {
                result.configs = settings(&sources, resource, request.include_synonyms);
                let keys: BTreeSet<_> = asked.configuration_keys.iter().flatten().collect();
                result.configs.retain(|setting| keys.is_empty() || keys.contains(&setting.name));
                // A tool may ask for every topic at once, and other connections share this thread.
                yield_now().await;
            }
            Err(refusal) => (result.error_code, result.error_message) = (refusal.code, Some(refusal.message)),
        }
        results.push(result);
    }
    DescribeConfigsResponse { results, ..Default::default() }
}

fn find<'a>(
    config: &NodeConfig,
    image: &Image,
    asked: &'a DescribeConfigsResource,
) -> Result<Resource<'a>, Refusal> {
    let name = asked.resource_name.as_str();
    let this_node = |resource| match name.parse().map(NodeId) {
        Ok(id) if id == config.node_id => Ok(resource),
        Ok(id) => Err(invalid(format!("This is node {}; ask node {} about itself.", config.node_id.0, id.0))),
        Err(_) => Err(invalid("The resource's name must be a node id.")),
    };
    match ResourceKind::of(asked.resource_type) {
        Some(ResourceKind::Topic) => {
            check_topic_name(name)?;
            let unknown = || Refusal::new(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, "");
            image.topic(name).map(|_| Resource::Topic(name)).ok_or_else(unknown)
        }
        Some(ResourceKind::Broker) if name.is_empty() => Ok(Resource::Cluster),
        Some(ResourceKind::Broker) => this_node(Resource::Node),
        Some(ResourceKind::Logger) => this_node(Resource::Loggers),
        _ if name.is_empty() => Err(invalid("The resource's name is empty.")),
        Some(ResourceKind::Group) => Ok(Resource::Group(name)),
        _ => Ok(Resource::Subscription(name)),
    }
}

fn settings(
    Sources { config, of_topics, stand_in, image }: &Sources<'_>,
    resource: Resource<'_>,
    with_synonyms: bool,
) -> Vec<DescribeConfigsResourceResult> {
    let descriptions = match resource {
        Resource::Topic(name) => of_topics.describe_topic(image.topic_config(name)),
        Resource::Node => config.describe_broker_on(stand_in.as_deref().unwrap_or(config)),
        Resource::Cluster => config.describe_cluster(),
        Resource::Loggers => loggers::describe(),
        Resource::Group(id) => config.describe_group(image.group_config(id)),
        Resource::Subscription(name) => {
            Description::of_subscription(image.config(ResourceKind::ClientMetrics as i8, name))
        }
    };
    descriptions.into_iter().map(|description| shape(description, with_synonyms)).collect()
}

fn shape(description: Description, with_synonyms: bool) -> DescribeConfigsResourceResult {
    let synonyms = description.synonyms.into_iter().filter(|_| with_synonyms).map(|synonym| {
        DescribeConfigsSynonym { name: synonym.name, value: synonym.value, source: synonym.source as i8 }
    });
    DescribeConfigsResourceResult {
        name: description.name,
        value: description.value,
        read_only: description.read_only,
        is_default: description.source == Source::Default,
        config_source: description.source as i8,
        is_sensitive: description.sensitive,
        synonyms: synonyms.collect(),
        config_type: description.kind.map_or(0, |kind| kind as i8),
        documentation: None,
    }
}

fn invalid(message: impl Into<String>) -> Refusal {
    Refusal::new(ErrorCode::INVALID_REQUEST, message.into())
}
