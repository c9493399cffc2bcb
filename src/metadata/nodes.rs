//! The registrations of brokers (KIP-631) and controllers (KIP-919).

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use imbl::OrdMap;
use klamm_protocol::records::metadata::{
    BrokerRegistrationChangeRecord, RegisterBrokerRecord, RegisterControllerRecord,
};
use klamm_protocol::{BrokerEpoch, DirectoryId, NodeId, Uuid};

use crate::replay::Inconsistency;

/// Where one listener of a node is reached.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endpoint {
    pub listener: String,
    pub host: String,
    pub port: u16,
    pub security_protocol: i16,
}

/// The levels of each feature that a node has declared.
pub type FeatureRanges = BTreeMap<String, RangeInclusive<i16>>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Broker {
    pub id: NodeId,
    pub epoch: BrokerEpoch,
    /// Differs for each start of the broker's process.
    pub incarnation: Uuid,
    pub endpoints: Vec<Endpoint>,
    pub features: FeatureRanges,
    pub rack: Option<String>,
    pub fenced: bool,
    pub in_controlled_shutdown: bool,
    /// The log directories that are online.
    pub directories: Vec<DirectoryId>,
    /// Those that take no new replicas (KIP-1066), once the broker has reported them.
    pub cordoned_directories: Option<Vec<DirectoryId>>,
    pub migrating_from_zookeeper: bool,
}

impl Broker {
    /// Only an active broker may lead a partition or join an ISR.
    pub fn is_active(&self) -> bool {
        !self.fenced && !self.in_controlled_shutdown
    }

    /// A replica whose directory is not known yet gets the benefit of the doubt (KIP-858).
    pub fn has_online(&self, directory: DirectoryId) -> bool {
        match directory {
            DirectoryId::UNASSIGNED | DirectoryId::MIGRATING => true,
            DirectoryId::LOST => false,
            known => self.directories.is_empty() || self.directories.contains(&known),
        }
    }

    /// Whether it has a directory that is not cordoned (KIP-1066).
    pub fn takes_new_replicas(&self) -> bool {
        let cordoned = self.cordoned_directories.as_deref().unwrap_or_default();
        self.directories.is_empty() || self.directories.iter().any(|directory| !cordoned.contains(directory))
    }

    pub fn endpoint(&self, listener: &str) -> Option<&Endpoint> {
        self.endpoints.iter().find(|endpoint| endpoint.listener == listener)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ControllerNode {
    pub id: NodeId,
    pub incarnation: Uuid,
    pub endpoints: Vec<Endpoint>,
    pub features: FeatureRanges,
    pub ready_to_migrate: bool,
}

impl ControllerNode {
    pub fn endpoint(&self, listener: &str) -> Option<&Endpoint> {
        self.endpoints.iter().find(|endpoint| endpoint.listener == listener)
    }
}

// The two kinds of registration have the same fields in types of their own.
macro_rules! endpoints_of {
    ($record:expr) => {
        ($record.end_points.iter())
            .map(|endpoint| Endpoint {
                listener: endpoint.name.clone(),
                host: endpoint.host.clone(),
                port: endpoint.port,
                security_protocol: endpoint.security_protocol,
            })
            .collect()
    };
}

macro_rules! features_of {
    ($record:expr) => {
        ($record.features.iter())
            .map(|range| (range.name.clone(), range.min_supported_version..=range.max_supported_version))
            .collect()
    };
}

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Nodes {
    pub brokers: OrdMap<NodeId, Arc<Broker>>,
    pub controllers: OrdMap<NodeId, Arc<ControllerNode>>,
}

impl Nodes {
    pub fn register_controller(&mut self, record: &RegisterControllerRecord) {
        let controller = ControllerNode {
            id: record.controller_id,
            incarnation: record.incarnation_id,
            endpoints: endpoints_of!(record),
            features: features_of!(record),
            ready_to_migrate: record.zk_migration_ready,
        };
        self.controllers.insert(controller.id, Arc::new(controller));
    }

    pub fn register_broker(&mut self, record: &RegisterBrokerRecord) {
        let broker = Broker {
            id: record.broker_id,
            epoch: record.broker_epoch,
            incarnation: record.incarnation_id,
            endpoints: endpoints_of!(record),
            features: features_of!(record),
            rack: record.rack.clone(),
            fenced: record.fenced,
            in_controlled_shutdown: record.in_controlled_shutdown,
            directories: record.log_dirs.clone(),
            cordoned_directories: record.cordoned_log_dirs.clone(),
            migrating_from_zookeeper: record.is_migrating_zk_broker,
        };
        self.brokers.insert(broker.id, Arc::new(broker));
    }

    pub fn unregister_broker(&mut self, id: NodeId, epoch: BrokerEpoch) -> Result<(), Inconsistency> {
        self.broker_mut(id, epoch)?;
        self.brokers.remove(&id);
        Ok(())
    }

    pub fn set_fenced(&mut self, id: NodeId, epoch: BrokerEpoch, fenced: bool) -> Result<(), Inconsistency> {
        self.broker_mut(id, epoch)?.fenced = fenced;
        Ok(())
    }

    pub fn change_broker(&mut self, record: &BrokerRegistrationChangeRecord) -> Result<(), Inconsistency> {
        let broker = self.broker_mut(record.broker_id, record.broker_epoch)?;
        let fenced = match record.fenced {
            -1 => false,
            0 => broker.fenced,
            1 => true,
            value => return Err(Inconsistency::Value { field: "fenced", value: value.into() }),
        };
        broker.in_controlled_shutdown |= match record.in_controlled_shutdown {
            0 => false,
            1 => true,
            value => return Err(Inconsistency::Value { field: "inControlledShutdown", value: value.into() }),
        };
        broker.fenced = fenced;
        if !record.log_dirs.is_empty() {
            broker.directories.clone_from(&record.log_dirs);
        }
        if record.cordoned_log_dirs.is_some() {
            broker.cordoned_directories.clone_from(&record.cordoned_log_dirs);
        }
        Ok(())
    }

    fn broker_mut(&mut self, id: NodeId, epoch: BrokerEpoch) -> Result<&mut Broker, Inconsistency> {
        let broker = self.brokers.get_mut(&id).filter(|broker| broker.epoch == epoch);
        broker.map(Arc::make_mut).ok_or(Inconsistency::UnknownBroker { id, epoch })
    }
}
