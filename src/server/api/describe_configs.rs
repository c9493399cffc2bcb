//! DescribeConfigs: the settings in effect for a topic, this node or the cluster (KIP-133, KIP-226).
//!
//! Klamm has no settings for groups or client metrics yet, so those resources have none to report.

use std::collections::BTreeSet;

use klamm_config::{Description, NodeConfig, Source};
use klamm_metadata::{Image, check_topic_name};
use klamm_protocol::messages::{
    DescribeConfigsRequest, DescribeConfigsResource, DescribeConfigsResourceResult, DescribeConfigsResponse,
    DescribeConfigsResult, DescribeConfigsSynonym,
};
use klamm_protocol::{ErrorCode, NodeId, Refusal};
use klamm_runtime::task::yield_now;
use tracing::level_filters::LevelFilter;

use super::{Arc, Broker, Call, ControllerApis};

const TOPIC: i8 = 2;
const BROKER: i8 = 4;
const BROKER_LOGGER: i8 = 8;
const CLIENT_METRICS: i8 = 16;
const GROUP: i8 = 32;

/// The source of a log level.
const DYNAMIC_BROKER_LOGGER: i8 = 6;

/// How often, in all, a request may name a resource again. A few bytes ask for kilobytes, so without this
/// the size of a reply would not follow from the size of the cluster. Further repeats are refused.
const MAX_REPEATS: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Resource<'a> {
    Topic(&'a str),
    Node,
    Cluster,
    Loggers,
    /// A group or a client metrics subscription.
    WithoutSettings,
}

pub(super) async fn handle(
    broker: Arc<Broker>,
    _: Call,
    request: DescribeConfigsRequest,
) -> DescribeConfigsResponse {
    let view = broker.view();
    answer(&view.config, &view.image, &request).await
}

pub(super) async fn handle_on_controller(
    node: Arc<ControllerApis>,
    _: Call,
    request: DescribeConfigsRequest,
) -> DescribeConfigsResponse {
    let image = node.images.get();
    let config =
        node.config.with_overrides(image.broker_config(None), image.broker_config(Some(node.config.node_id)));
    answer(&config, &image, &request).await
}

async fn answer(
    config: &NodeConfig,
    image: &Image,
    request: &DescribeConfigsRequest,
) -> DescribeConfigsResponse {
    // In Kafka one unknown type fails the whole request.
    let mut types = request.resources.iter().map(|asked| asked.resource_type);
    let unknown = types.find(|kind| ![TOPIC, BROKER, BROKER_LOGGER, CLIENT_METRICS, GROUP].contains(kind));
    let (mut results, mut seen, mut repeats) = (Vec::new(), BTreeSet::new(), 0);
    for asked in &request.resources {
        let resource = match unknown {
            Some(kind) => Err(invalid(format!("There is no resource type {kind}."))),
            None => find(config, image, asked),
        };
        let resource = resource.and_then(|resource| {
            let is_repeat = resource != Resource::WithoutSettings && !seen.insert(resource);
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
                result.configs = settings(config, image, resource, request.include_synonyms);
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
    match asked.resource_type {
        TOPIC => {
            check_topic_name(name)?;
            let unknown = || Refusal::new(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, "");
            image.topic(name).map(|_| Resource::Topic(name)).ok_or_else(unknown)
        }
        BROKER if name.is_empty() => Ok(Resource::Cluster),
        BROKER => this_node(Resource::Node),
        BROKER_LOGGER => this_node(Resource::Loggers),
        _ if name.is_empty() => Err(invalid("The resource's name is empty.")),
        _ => Ok(Resource::WithoutSettings),
    }
}

fn settings(
    config: &NodeConfig,
    image: &Image,
    resource: Resource<'_>,
    with_synonyms: bool,
) -> Vec<DescribeConfigsResourceResult> {
    let descriptions = match resource {
        Resource::Topic(name) => config.describe_topic(image.topic_config(name)),
        Resource::Node => config.describe_broker(),
        Resource::Cluster => config.describe_cluster(),
        Resource::Loggers => return vec![root_logger()],
        Resource::WithoutSettings => Vec::new(),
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

fn root_logger() -> DescribeConfigsResourceResult {
    DescribeConfigsResourceResult {
        name: "root".to_owned(),
        value: Some(LevelFilter::current().to_string().to_uppercase()),
        config_source: DYNAMIC_BROKER_LOGGER,
        ..Default::default()
    }
}

fn invalid(message: impl Into<String>) -> Refusal {
    Refusal::new(ErrorCode::INVALID_REQUEST, message.into())
}
