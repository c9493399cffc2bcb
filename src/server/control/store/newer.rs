//! Asking the controllers whether what blocks a node in its own copy of the metadata has been put right since.
//!
//! Catching up would settle that too, but it writes to the directory, and a refusal has to come before any write.

use std::time::Duration;

use futures_util::future::join_all;
use klamm_config::{Address, NodeConfig, ResourceKind};
use klamm_metadata::Feature;
use klamm_net::ClientError;
use klamm_protocol::messages::{ApiVersionsRequest, DescribeConfigsRequest, DescribeConfigsResource};
use klamm_runtime::time;
use tracing::{debug, info};

use super::Survey;
use super::support::{TIERED, is_on, tiered_topics};
use crate::security::Security;

/// How long a start waits for any controller to answer.
const PATIENCE: Duration = Duration::from_secs(10);
const PAUSE: Duration = Duration::from_millis(200);

/// What the controllers say of the obstacles. Of several answers, the first in this order counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Answer {
    Gone,
    StillThere,
    /// The controller has not caught up itself, and may need this node's vote to do so.
    Unsure,
}

impl Survey {
    /// `None` if no controller answers.
    pub(super) async fn ask_controllers(&self, config: &NodeConfig, security: &Security) -> Option<Answer> {
        let voters = self.membership.voters().into_iter().flat_map(|voters| voters.iter());
        let endpoints =
            voters.filter(|voter| voter.key.id != config.node_id).flat_map(|voter| &voter.endpoints);
        let mut addresses = Vec::from_iter(
            endpoints
                .filter(|endpoint| endpoint.listener == config.listeners.controller_name)
                .map(|endpoint| Address { host: endpoint.host.clone(), port: endpoint.port }),
        );
        addresses.extend(config.quorum.bootstrap_servers.iter().cloned());
        let tiered = &Vec::from_iter(tiered_topics(self.latest.image()));

        info!("asking the controllers, since Klamm cannot run this node's own copy of the metadata");
        let deadline = time::instant() + PATIENCE;
        loop {
            let answers = join_all(addresses.iter().map(|address| async move {
                let answer =
                    time::timeout(config.quorum.request_timeout, ask(address, config, security, tiered))
                        .await;
                answer.ok()?.inspect_err(|error| debug!("{address} does not answer: {error}")).ok()
            }));
            let answer = answers.await.into_iter().flatten().min();
            if answer.is_some() || time::instant() >= deadline {
                return answer;
            }
            time::sleep(PAUSE).await;
        }
    }
}

async fn ask(
    address: &Address,
    config: &NodeConfig,
    security: &Security,
    tiered: &[&str],
) -> Result<Answer, ClientError> {
    let dialer = security.dialer(&config.listeners.controller_name)?;
    let mut client = dialer.connect(&address.host, address.port, &config.node_id.to_string()).await?;
    let request = ApiVersionsRequest {
        client_software_name: "klamm".into(),
        client_software_version: env!("CARGO_PKG_VERSION").into(),
    };
    let levels = client.call(&request).await?.finalized_features;
    if levels.is_empty() {
        return Ok(Answer::Unsure);
    }
    let is_supported = |name, level| level == 0 || Feature::named(name).is_some_and(|it| it.supports(level));
    if !levels.iter().all(|it| is_supported(&it.name, it.max_version_level)) {
        return Ok(Answer::StillThere);
    }
    if tiered.is_empty() {
        return Ok(Answer::Gone);
    }
    let resources = tiered.iter().map(|&topic| DescribeConfigsResource {
        resource_type: ResourceKind::Topic as i8,
        resource_name: topic.into(),
        configuration_keys: Some(vec![TIERED.into()]),
    });
    let request = DescribeConfigsRequest { resources: resources.collect(), ..Default::default() };
    let results = client.call(&request).await?.results;
    let mut values = results.iter().flat_map(|result| &result.configs).filter(|it| it.name == TIERED);
    let is_tiered = values.any(|it| it.value.as_deref().is_some_and(is_on));
    Ok(if is_tiered { Answer::StillThere } else { Answer::Gone })
}
