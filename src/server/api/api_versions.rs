//! ApiVersions: what this listener serves, and the cluster's feature levels (KIP-35, KIP-511, KIP-584).

use klamm_metadata::Feature;
use klamm_protocol::codec::Message;
use klamm_protocol::messages::{
    ApiVersion, ApiVersionsRequest, ApiVersionsResponse, FinalizedFeatureKey, SupportedFeatureKey,
};
use klamm_protocol::{ApiKey, ErrorCode};

use super::call::Responder;
use super::dispatch::Node;
use super::{Arc, Call, Outcome};

const FIRST_VERSION_WITH_SOFTWARE: i16 = 3;
/// Older clients fail on a feature whose lowest level is 0 (KAFKA-17011).
const FIRST_VERSION_WITH_LEVEL_ZERO: i16 = 4;

pub(super) async fn handle<N: Node>(
    node: Arc<N>,
    call: Call,
    request: ApiVersionsRequest,
) -> ApiVersionsResponse {
    let named = is_label(&request.client_software_name) && is_label(&request.client_software_version);
    if call.version >= FIRST_VERSION_WITH_SOFTWARE && !named {
        return ApiVersionsResponse { error_code: ErrorCode::INVALID_REQUEST, ..Default::default() };
    }
    call.notes().gaps.introduce(&request.client_software_name);
    let supported = Feature::advertised()
        .filter(|feature| feature.min > 0 || call.version >= FIRST_VERSION_WITH_LEVEL_ZERO)
        .map(|feature| SupportedFeatureKey {
            name: feature.name.to_owned(),
            min_version: feature.min,
            max_version: feature.max,
        });
    let image = node.image();
    *call.notes().answered_at.lock() = Some(image.offset());
    let finalized = image.features().finalized().map(|(name, level)| FinalizedFeatureKey {
        name: name.to_owned(),
        min_version_level: level,
        max_version_level: level,
    });
    ApiVersionsResponse {
        api_keys: N::apis(),
        supported_features: supported.collect(),
        finalized_features: finalized.collect(),
        finalized_features_epoch: image.offset().0,
        ..Default::default()
    }
}

/// Tells a newer client in which versions to ask again.
pub(super) fn refuse(responder: Responder) -> Outcome {
    let versions = ApiVersionsRequest::SCHEMA.versions;
    let ours =
        ApiVersion { api_key: ApiKey::API_VERSIONS, min_version: versions.min, max_version: versions.max };
    responder.reply::<ApiVersionsRequest>(&ApiVersionsResponse {
        error_code: ErrorCode::UNSUPPORTED_VERSION,
        api_keys: vec![ours],
        ..Default::default()
    })
}

/// Letters and digits, with dots and dashes between them.
fn is_label(text: &str) -> bool {
    let alphanumeric = |character: char| character.is_ascii_alphanumeric();
    text.starts_with(alphanumeric)
        && text.ends_with(alphanumeric)
        && text.chars().all(|character| alphanumeric(character) || matches!(character, '.' | '-'))
}
