//! What nodes ask of the active controller.

use bytes::Bytes;

use crate::codec::Wire;
use crate::{BrokerEpoch, DirectoryId, ErrorCode, NodeId, Offset, ProducerId, Uuid};

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0-4", flexible = "0+")]
pub struct BrokerRegistrationRequest {
    pub broker_id: NodeId,
    pub cluster_id: String,
    pub incarnation_id: Uuid,
    pub listeners: Vec<BrokerRegistrationListener>,
    pub features: Vec<BrokerRegistrationFeature>,
    #[wire(nullable = "0+")]
    pub rack: Option<String>,
    #[wire(versions = "1+")]
    pub is_migrating_zk_broker: bool,
    #[wire(versions = "2+")]
    pub log_dirs: Vec<DirectoryId>,
    #[wire(versions = "3+", default = BrokerEpoch::NONE)]
    pub previous_broker_epoch: BrokerEpoch,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct BrokerRegistrationListener {
    pub name: String,
    pub host: String,
    pub port: u16,
    pub security_protocol: i16,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct BrokerRegistrationFeature {
    pub name: String,
    pub min_supported_version: i16,
    pub max_supported_version: i16,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0-4", flexible = "0+")]
pub struct BrokerRegistrationResponse {
    pub throttle_time_ms: i32,
    pub error_code: ErrorCode,
    #[wire(default = BrokerEpoch::NONE)]
    pub broker_epoch: BrokerEpoch,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0-2", flexible = "0+")]
pub struct BrokerHeartbeatRequest {
    pub broker_id: NodeId,
    #[wire(default = BrokerEpoch::NONE)]
    pub broker_epoch: BrokerEpoch,
    pub current_metadata_offset: Offset,
    pub want_fence: bool,
    pub want_shut_down: bool,
    #[wire(versions = "1+", tag = 0)]
    pub offline_log_dirs: Vec<DirectoryId>,
    #[wire(versions = "2+", nullable = "2+", tag = 1, default = None)]
    pub cordoned_log_dirs: Option<Vec<DirectoryId>>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0-2", flexible = "0+")]
pub struct BrokerHeartbeatResponse {
    pub throttle_time_ms: i32,
    pub error_code: ErrorCode,
    pub is_caught_up: bool,
    #[wire(default = true)]
    pub is_fenced: bool,
    pub should_shut_down: bool,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0", flexible = "0+")]
pub struct ControllerRegistrationRequest {
    pub controller_id: NodeId,
    pub incarnation_id: Uuid,
    pub zk_migration_ready: bool,
    pub listeners: Vec<ControllerRegistrationListener>,
    pub features: Vec<ControllerRegistrationFeature>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct ControllerRegistrationListener {
    pub name: String,
    pub host: String,
    pub port: u16,
    pub security_protocol: i16,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct ControllerRegistrationFeature {
    pub name: String,
    pub min_supported_version: i16,
    pub max_supported_version: i16,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0", flexible = "0+")]
pub struct ControllerRegistrationResponse {
    pub throttle_time_ms: i32,
    pub error_code: ErrorCode,
    #[wire(nullable = "0+")]
    pub error_message: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0", flexible = "0+")]
pub struct AllocateProducerIdsRequest {
    pub broker_id: NodeId,
    #[wire(default = BrokerEpoch::NONE)]
    pub broker_epoch: BrokerEpoch,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0", flexible = "0+")]
pub struct AllocateProducerIdsResponse {
    pub throttle_time_ms: i32,
    pub error_code: ErrorCode,
    pub producer_id_start: ProducerId,
    pub producer_id_len: i32,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0", flexible = "0+")]
pub struct EnvelopeRequest {
    pub request_data: Bytes,
    #[wire(nullable = "0+")]
    pub request_principal: Option<Bytes>,
    pub client_host_address: Bytes,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0", flexible = "0+")]
pub struct EnvelopeResponse {
    #[wire(nullable = "0+", default = None)]
    pub response_data: Option<Bytes>,
    pub error_code: ErrorCode,
}
