//! UpdateFeatures on a broker: forwarded, and answered once this broker reports the new levels.

use std::collections::BTreeMap;
use std::sync::Arc;

use klamm_controller::Refuse;
use klamm_protocol::messages::{UpdateFeaturesRequest, UpdateFeaturesResponse};

use super::Call;
use super::forward::{deadline_after, forward, wait_to_see};
use crate::broker::Broker;

pub(super) async fn handle(
    broker: Arc<Broker>,
    call: Call,
    request: UpdateFeaturesRequest,
) -> UpdateFeaturesResponse {
    let deadline = deadline_after(request.timeout_ms);
    let response = match forward(&broker, &call, &request, call.version, deadline).await {
        Ok(response) => response,
        Err(refusal) => return request.refuse(&refusal),
    };
    let succeeded = response.error_code.is_ok() && response.results.iter().all(|it| it.error_code.is_ok());
    if succeeded && !request.validate_only {
        let levels: BTreeMap<_, _> = request
            .feature_updates
            .iter()
            .map(|update| (&update.feature, update.max_version_level))
            .collect();
        wait_to_see(&broker, deadline, |image| {
            levels.iter().all(|(name, &level)| image.features().level(name) == level)
        })
        .await;
    }
    response
}
