//! Records about brokers and controllers.

use crate::codec::Wire;
use crate::{BrokerEpoch, DirectoryId, NodeId, Uuid};

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0-4", flexible = "0+")]
pub struct RegisterBrokerRecord {
    pub broker_id: NodeId,
    #[wire(versions = "2+")]
    pub is_migrating_zk_broker: bool,
    pub incarnation_id: Uuid,
    pub broker_epoch: BrokerEpoch,
    pub end_points: Vec<BrokerEndpoint>,
    pub features: Vec<BrokerFeature>,
    #[wire(nullable = "0+")]
    pub rack: Option<String>,
    #[wire(default = true)]
    pub fenced: bool,
    #[wire(versions = "1+")]
    pub in_controlled_shutdown: bool,
    #[wire(versions = "3+", tag = 0)]
    pub log_dirs: Vec<DirectoryId>,
    #[wire(versions = "4+", nullable = "4+", tag = 1, default = None)]
    pub cordoned_log_dirs: Option<Vec<DirectoryId>>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct BrokerEndpoint {
    pub name: String,
    pub host: String,
    pub port: u16,
    pub security_protocol: i16,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct BrokerFeature {
    pub name: String,
    pub min_supported_version: i16,
    pub max_supported_version: i16,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0", flexible = "0+")]
pub struct UnregisterBrokerRecord {
    pub broker_id: NodeId,
    pub broker_epoch: BrokerEpoch,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0", flexible = "0+")]
pub struct FenceBrokerRecord {
    pub id: NodeId,
    pub epoch: BrokerEpoch,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0", flexible = "0+")]
pub struct UnfenceBrokerRecord {
    pub id: NodeId,
    pub epoch: BrokerEpoch,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0-3", flexible = "0+")]
pub struct BrokerRegistrationChangeRecord {
    pub broker_id: NodeId,
    pub broker_epoch: BrokerEpoch,
    #[wire(tag = 0)]
    pub fenced: i8,
    #[wire(versions = "1+", tag = 1)]
    pub in_controlled_shutdown: i8,
    #[wire(versions = "2+", tag = 2)]
    pub log_dirs: Vec<DirectoryId>,
    #[wire(versions = "3+", nullable = "3+", tag = 3, default = None)]
    pub cordoned_log_dirs: Option<Vec<DirectoryId>>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0", flexible = "0+")]
pub struct RegisterControllerRecord {
    pub controller_id: NodeId,
    pub incarnation_id: Uuid,
    pub zk_migration_ready: bool,
    pub end_points: Vec<ControllerEndpoint>,
    pub features: Vec<ControllerFeature>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct ControllerEndpoint {
    pub name: String,
    pub host: String,
    pub port: u16,
    pub security_protocol: i16,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct ControllerFeature {
    pub name: String,
    pub min_supported_version: i16,
    pub max_supported_version: i16,
}
