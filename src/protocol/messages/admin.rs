//! Administering the cluster itself.

use crate::codec::Wire;
use crate::{ErrorCode, NodeId};

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0-2", flexible = "0+")]
pub struct UpdateFeaturesRequest {
    #[wire(default = 60000)]
    pub timeout_ms: i32,
    pub feature_updates: Vec<FeatureUpdateKey>,
    #[wire(versions = "1+")]
    pub validate_only: bool,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct FeatureUpdateKey {
    pub feature: String,
    pub max_version_level: i16,
    #[wire(versions = "0")]
    pub allow_downgrade: bool,
    #[wire(versions = "1+", default = 1)]
    pub upgrade_type: i8,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0-2", flexible = "0+")]
pub struct UpdateFeaturesResponse {
    pub throttle_time_ms: i32,
    pub error_code: ErrorCode,
    #[wire(nullable = "0+")]
    pub error_message: Option<String>,
    #[wire(versions = "0-1")]
    pub results: Vec<UpdatableFeatureResult>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct UpdatableFeatureResult {
    pub feature: String,
    pub error_code: ErrorCode,
    #[wire(nullable = "0+")]
    pub error_message: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0", flexible = "0+")]
pub struct UnregisterBrokerRequest {
    pub broker_id: NodeId,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0", flexible = "0+")]
pub struct UnregisterBrokerResponse {
    pub throttle_time_ms: i32,
    pub error_code: ErrorCode,
    #[wire(nullable = "0+")]
    pub error_message: Option<String>,
}
