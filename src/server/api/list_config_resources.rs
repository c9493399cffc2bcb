//! ListConfigResources (KIP-1000, KIP-1142): every topic and broker, and the groups and subscriptions to clients'
//! metrics that have settings. Version 0 knows only the last.

use std::collections::BTreeSet;
use std::sync::Arc;

use klamm_config::ResourceKind;
use klamm_protocol::ErrorCode;
use klamm_protocol::messages::{ConfigResource, ListConfigResourcesRequest, ListConfigResourcesResponse};

use super::Call;
use crate::broker::Broker;

pub(super) async fn handle(
    broker: Arc<Broker>,
    call: Call,
    request: ListConfigResourcesRequest,
) -> ListConfigResourcesResponse {
    let kinds: Option<BTreeSet<_>> = match &request.resource_types[..] {
        _ if call.version == 0 => Some([ResourceKind::ClientMetrics].into()),
        [] => Some(ResourceKind::ALL.into()),
        numbers => numbers.iter().copied().map(ResourceKind::of).collect(),
    };
    let Some(kinds) = kinds else {
        return ListConfigResourcesResponse {
            error_code: ErrorCode::UNSUPPORTED_VERSION,
            ..Default::default()
        };
    };
    let (image, mut config_resources) = (&broker.view().image, Vec::new());
    for kind in kinds {
        let names: Vec<String> = match kind {
            ResourceKind::Topic => image.topics().map(|topic| topic.name.to_string()).collect(),
            ResourceKind::Broker | ResourceKind::Logger => {
                image.brokers().map(|it| it.id.to_string()).collect()
            }
            ResourceKind::ClientMetrics | ResourceKind::Group => {
                image.configured(kind as i8).map(|name| name.to_string()).collect()
            }
        };
        let resource_type = kind as i8;
        config_resources
            .extend(names.into_iter().map(|resource_name| ConfigResource { resource_name, resource_type }));
    }
    ListConfigResourcesResponse { config_resources, ..Default::default() }
}
