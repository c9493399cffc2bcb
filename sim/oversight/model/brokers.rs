//! Registered brokers, each tied to the run of its node that asked for the registration.

use std::collections::BTreeMap;

use klamm_protocol::records::metadata::{
    BrokerRegistrationChangeRecord, MetadataRecord, RegisterBrokerRecord,
};
use klamm_protocol::{BrokerEpoch, DirectoryId, NodeId, Uuid};

use crate::ghost::{Verdict, Violation, require};
use crate::oversight::node::Run;

pub struct Broker {
    pub epoch: BrokerEpoch,
    pub run: Run,
    fenced: bool,
    stopping: bool,
    directories: Vec<DirectoryId>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Registration {
    /// The same process has asked again.
    Repeated,
    /// It found the marker of its predecessor's clean stop, and has all its directories.
    Clean,
    Unclean,
}

#[derive(Default)]
pub struct Brokers {
    registered: BTreeMap<NodeId, Broker>,
    /// It outlasts an unregistration.
    highest_epochs: BTreeMap<NodeId, BrokerEpoch>,
    /// The run behind each incarnation id, and the epoch in which that found its predecessor to have stopped.
    applicants: BTreeMap<Uuid, (Run, Option<BrokerEpoch>)>,
}

impl Brokers {
    pub fn get(&self, id: NodeId) -> Option<&Broker> {
        self.registered.get(&id)
    }

    pub fn is_active(&self, id: NodeId) -> bool {
        self.get(id).is_some_and(|broker| !broker.fenced && !broker.stopping)
    }

    pub fn has_online(&self, id: NodeId, directory: DirectoryId) -> bool {
        [DirectoryId::UNASSIGNED, DirectoryId::MIGRATING].contains(&directory)
            || self.get(id).is_some_and(|broker| broker.directories.contains(&directory))
    }

    pub fn expect(&mut self, incarnation: Uuid, run: Run, previous_epoch: Option<BrokerEpoch>) {
        self.applicants.insert(incarnation, (run, previous_epoch));
    }

    pub fn register(&mut self, record: &RegisterBrokerRecord) -> Verdict<Registration> {
        let (id, epoch) = (record.broker_id, record.broker_epoch);
        let Some(&(run, previous_epoch)) = self.applicants.get(&record.incarnation_id) else {
            return Err(Violation::new(
                "M2",
                format!("broker {id} is registered under an incarnation that never ran"),
            ));
        };
        require!(
            "M2",
            self.get(id).is_none_or(|known| known.run <= run),
            "a dead process of broker {id} is registered in place of its successor"
        );
        let kept_directories =
            |known: &Broker| known.directories.iter().all(|it| record.log_dirs.contains(it));
        let registration = match self.get(id) {
            Some(known) if known.run == run => Registration::Repeated,
            Some(known) if Some(known.epoch) == previous_epoch && kept_directories(known) => {
                Registration::Clean
            }
            _ => Registration::Unclean,
        };
        let highest = self.highest_epochs.insert(id, epoch).unwrap_or(BrokerEpoch::NONE);
        let is_repeated = registration == Registration::Repeated;
        require!(
            "M2",
            epoch > highest || is_repeated && epoch == highest,
            "broker {id} is registered with epoch {epoch}, after it had epoch {highest}"
        );
        require!("M3", is_repeated || record.fenced, "a new incarnation of broker {id} starts unfenced");
        let (fenced, stopping) = (record.fenced, record.in_controlled_shutdown);
        self.registered
            .insert(id, Broker { epoch, run, fenced, stopping, directories: record.log_dirs.clone() });
        Ok(registration)
    }

    pub fn unregister(&mut self, id: NodeId) {
        self.registered.remove(&id);
    }

    pub fn change(&mut self, change: &BrokerRegistrationChangeRecord) {
        let broker = self.registered.get_mut(&change.broker_id).expect("the record has been replayed");
        if change.fenced != 0 {
            broker.fenced = change.fenced > 0;
        }
        broker.stopping |= change.in_controlled_shutdown > 0;
        if !change.log_dirs.is_empty() {
            broker.directories.clone_from(&change.log_dirs);
        }
    }
}

/// The broker that a record takes out of service, wholly or in part.
pub fn departing(record: &MetadataRecord) -> Option<NodeId> {
    match record {
        MetadataRecord::RegisterBroker(record) if record.fenced => Some(record.broker_id),
        MetadataRecord::UnregisterBroker(record) => Some(record.broker_id),
        MetadataRecord::BrokerRegistrationChange(change) => {
            let departs =
                change.fenced > 0 || change.in_controlled_shutdown > 0 || !change.log_dirs.is_empty();
            departs.then_some(change.broker_id)
        }
        _ => None,
    }
}
