//! Records about the whole cluster, and about the log itself.

use crate::codec::Wire;
use crate::{BrokerEpoch, NodeId, ProducerId};

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0", flexible = "0+")]
pub struct FeatureLevelRecord {
    pub name: String,
    pub feature_level: i16,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0", flexible = "0+")]
pub struct ConfigRecord {
    pub resource_type: i8,
    pub resource_name: String,
    pub name: String,
    #[wire(nullable = "0+")]
    pub value: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0", flexible = "0+")]
pub struct ClientQuotaRecord {
    pub entity: Vec<ClientQuotaEntityData>,
    pub key: String,
    pub value: f64,
    pub remove: bool,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct ClientQuotaEntityData {
    pub entity_type: String,
    #[wire(nullable = "0+")]
    pub entity_name: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0", flexible = "0+")]
pub struct ProducerIdsRecord {
    pub broker_id: NodeId,
    #[wire(default = BrokerEpoch::NONE)]
    pub broker_epoch: BrokerEpoch,
    pub next_producer_id: ProducerId,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0", flexible = "0+")]
pub struct NoOpRecord {}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0", flexible = "0+")]
pub struct BeginTransactionRecord {
    #[wire(nullable = "0+", tag = 0, default = None)]
    pub name: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0", flexible = "0+")]
pub struct EndTransactionRecord {}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0", flexible = "0+")]
pub struct AbortTransactionRecord {
    #[wire(nullable = "0+", tag = 0, default = None)]
    pub reason: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0", flexible = "0+")]
pub struct ZkMigrationRecord {
    pub zk_migration_state: i8,
}
