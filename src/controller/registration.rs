//! The registration of brokers (KIP-631, KIP-858) and of controllers (KIP-919).

use std::collections::BTreeSet;

use klamm_hooks::{mutant, probe};
use klamm_metadata::{Broker, Image, METADATA_VERSION};
use klamm_protocol::messages::{
    BrokerRegistrationRequest, BrokerRegistrationResponse, ControllerRegistrationRequest,
    ControllerRegistrationResponse, UnregisterBrokerRequest, UnregisterBrokerResponse,
};
use klamm_protocol::records::metadata::{
    BrokerEndpoint, BrokerFeature, ControllerEndpoint, ControllerFeature, MetadataRecord,
    RegisterBrokerRecord, RegisterControllerRecord, UnregisterBrokerRecord,
};
use klamm_protocol::{BrokerEpoch, ErrorCode, NodeId, Offset, Refusal};

use crate::election::Departure;
use crate::refuse::message_of;
use crate::{Controller, Decision, Refuse, Turn};

/// Far more than a real node needs, and well within a batch.
const MAX_REGISTRATION_BYTES: usize = 1 << 20;
/// PLAINTEXT, SSL, SASL_PLAINTEXT and SASL_SSL. Kafka cannot replay a registration with any other.
const SECURITY_PROTOCOLS: std::ops::RangeInclusive<i16> = 0..=3;

// Requests and records for the two kinds of node have the same fields in types of their own.
macro_rules! endpoints {
    ($request:expr, $endpoint:ident) => {
        ($request.listeners.iter())
            .map(|listener| $endpoint {
                name: listener.name.clone(),
                host: listener.host.clone(),
                port: listener.port,
                security_protocol: listener.security_protocol,
            })
            .collect()
    };
}

macro_rules! features {
    ($request:expr, $feature:ident) => {
        ($request.features.iter())
            .map(|feature| $feature {
                name: feature.name.clone(),
                min_supported_version: feature.min_supported_version,
                max_supported_version: feature.max_supported_version,
            })
            .collect()
    };
}

/// Refuses what would make a record that Kafka cannot replay.
macro_rules! check_shape {
    ($request:expr, $id:expr) => {
        check_shape(
            $id,
            $request.listeners.iter().map(|listener| (listener.name.as_str(), listener.security_protocol)),
            $request.features.iter().map(|range| (range.min_supported_version, range.max_supported_version)),
        )
    };
}

impl Controller {
    /// For a request that is newer than all of the metadata.
    pub fn register_broker(
        &mut self,
        request: &BrokerRegistrationRequest,
        turn: Turn,
    ) -> Decision<BrokerRegistrationResponse> {
        self.register_broker_sent_after(request, turn.next_offset, turn)
    }

    /// For a request whose sender was alive after the record at `sent_after` was written.
    pub fn register_broker_sent_after(
        &mut self,
        request: &BrokerRegistrationRequest,
        sent_after: Offset,
        turn: Turn,
    ) -> Decision<BrokerRegistrationResponse> {
        let reply = match self.admit_broker(request, sent_after, turn) {
            Ok(broker_epoch) => BrokerRegistrationResponse { broker_epoch, ..Default::default() },
            Err(refusal) if refusal.code == ErrorCode::NOT_CONTROLLER => {
                // It is also what a new leader says to a broker that connected before the metadata was loaded.
                tracing::debug!("broker {} has to register again. {}", request.broker_id, refusal.message);
                request.refuse(&refusal)
            }
            Err(refusal) => {
                // The reply has no room for the reason.
                if self.complaints.admit(request.broker_id, turn.now) {
                    let reason = message_of(&refusal).unwrap_or_default();
                    tracing::warn!("refused to register broker {}. {reason}", request.broker_id);
                }
                request.refuse(&refusal)
            }
        };
        self.journal.decide(turn, reply)
    }

    pub fn register_controller(
        &mut self,
        request: &ControllerRegistrationRequest,
        turn: Turn,
    ) -> Decision<ControllerRegistrationResponse> {
        let record = RegisterControllerRecord {
            controller_id: request.controller_id,
            incarnation_id: request.incarnation_id,
            zk_migration_ready: false,
            end_points: endpoints!(request, ControllerEndpoint),
            features: features!(request, ControllerFeature),
        };
        let written =
            check_shape!(request, request.controller_id).and_then(|()| self.write_registration(record));
        let reply = match written {
            Ok(()) => ControllerRegistrationResponse { error_message: None, ..Default::default() },
            Err(refusal) => request.refuse(&refusal),
        };
        self.journal.decide(turn, reply)
    }

    /// Forgets a broker. Its replicas stay assigned to its id, and count as lost until it has them again.
    pub fn unregister_broker(
        &mut self,
        request: &UnregisterBrokerRequest,
        turn: Turn,
    ) -> Decision<UnregisterBrokerResponse> {
        let broker_id = request.broker_id;
        let Some(broker_epoch) = self.image().broker(broker_id).map(|broker| broker.epoch) else {
            let message = format!("No broker is registered with the id {broker_id}.");
            let refusal = Refusal::new(ErrorCode::BROKER_ID_NOT_REGISTERED, message);
            return self.journal.decide(turn, request.refuse(&refusal));
        };
        tracing::info!("unregistering broker {broker_id}");
        self.count_out(Departure::Suspect(broker_id), "is unregistered");
        self.journal.write(UnregisterBrokerRecord { broker_id, broker_epoch });
        self.sessions.end(broker_id);
        self.journal.decide(turn, UnregisterBrokerResponse::default())
    }

    /// The broker with this id, if `epoch` is that of its present registration.
    pub(crate) fn registered(&self, id: NodeId, epoch: BrokerEpoch) -> Result<&Broker, Refusal> {
        self.image().broker(id).filter(|broker| broker.epoch == epoch).ok_or_else(|| {
            Refusal::new(
                ErrorCode::STALE_BROKER_EPOCH,
                format!("Broker {id} is not registered with epoch {epoch}."),
            )
        })
    }

    fn admit_broker(
        &mut self,
        request: &BrokerRegistrationRequest,
        sent_after: Offset,
        turn: Turn,
    ) -> Result<BrokerEpoch, Refusal> {
        let id = request.broker_id;
        if request.cluster_id != self.cluster_id {
            let message = format!(
                "This is cluster {}, and it was formatted for {:?}.",
                self.cluster_id, request.cluster_id
            );
            return Err(Refusal::new(ErrorCode::INCONSISTENT_CLUSTER_ID, message));
        }
        let same_process =
            self.image().broker(id).filter(|known| known.incarnation == request.incarnation_id);
        // Only a process that has stopped leaves its epoch behind, though no controller may have heard it go.
        let has_stopped = self.registered(id, request.previous_broker_epoch).is_ok();
        if same_process.is_none() && !has_stopped && self.sessions.is_live(id, turn.now) {
            probe!("controller.duplicate_registration");
            let message = "Another process with its node.id still has a session. Unless that one has just \
                           died, give one of the two another node.id.";
            return Err(Refusal::new(ErrorCode::DUPLICATE_BROKER_REGISTRATION, message));
        }
        if request.is_migrating_zk_broker {
            let message = "Brokers that still use ZooKeeper cannot join.";
            return Err(Refusal::new(ErrorCode::BROKER_ID_NOT_REGISTERED, message));
        }
        check_directories(request, self.image())?;
        check_shape!(request, id)?;
        check_features(request, self.image())?;
        check_order(request, sent_after, self.image())?;

        // A retry from the same process keeps its state. For a new one the epoch is this decision's offset,
        // so a broker that has replayed up to its epoch has seen its predecessor lose everything.
        let epoch = same_process.map_or(BrokerEpoch(turn.next_offset.0), |known| known.epoch);
        let (is_new, is_known) = (same_process.is_none(), self.image().broker(id).is_some());
        // Only a broker that synced its logs on stopping still knows the epoch in which it stopped (KIP-966).
        // That says nothing of a directory which it has since left behind.
        let stopped_cleanly = (self.registered(id, request.previous_broker_epoch)).is_ok_and(|known| {
            known.directories.iter().all(|directory| request.log_dirs.contains(directory))
        });
        self.write_registration(RegisterBrokerRecord {
            broker_id: id,
            is_migrating_zk_broker: false,
            incarnation_id: request.incarnation_id,
            broker_epoch: epoch,
            end_points: endpoints!(request, BrokerEndpoint),
            features: features!(request, BrokerFeature),
            rack: request.rack.clone(),
            fenced: same_process.is_none_or(|known| known.fenced),
            in_controlled_shutdown: same_process.is_some_and(|known| known.in_controlled_shutdown),
            log_dirs: request.log_dirs.clone(),
            cordoned_log_dirs: same_process.and_then(|known| known.cordoned_directories.clone()),
        })?;
        if is_new {
            let past = match (is_known, stopped_cleanly) {
                (false, _) => "",
                (true, true) => ", after a clean stop",
                (true, false) => ", after an unclean stop",
            };
            tracing::info!("registered broker {id} with epoch {epoch}{past}");
            self.sessions.end(id);
            // It starts fenced, so it inherits no leadership and no leader epoch (KAFKA-18106).
            let departure = if stopped_cleanly { Departure::Intact(id) } else { Departure::Suspect(id) };
            if !mutant!("incarnation-inherits-its-roles") {
                self.count_out(departure, "has restarted");
            }
        }
        Ok(epoch)
    }

    fn write_registration(&mut self, record: impl Into<MetadataRecord>) -> Result<(), Refusal> {
        let record = record.into();
        if self.journal.size_of(&record) > MAX_REGISTRATION_BYTES {
            return Err(invalid(format!("A registration may take at most {MAX_REGISTRATION_BYTES} bytes.")));
        }
        self.journal.write(record);
        Ok(())
    }
}

fn check_shape<'a>(
    id: NodeId,
    listeners: impl Iterator<Item = (&'a str, i16)>,
    mut feature_ranges: impl Iterator<Item = (i16, i16)>,
) -> Result<(), Refusal> {
    if id.known().is_none() {
        return Err(invalid("A node's id cannot be negative."));
    }
    let mut names = BTreeSet::new();
    for (name, protocol) in listeners {
        if name.is_empty() || !names.insert(name) {
            return Err(invalid("Each listener needs a name of its own."));
        }
        if !SECURITY_PROTOCOLS.contains(&protocol) {
            return Err(invalid(format!("There is no security protocol {protocol}.")));
        }
    }
    match feature_ranges.find(|&(min, max)| min < 0 || min > max) {
        Some((min, max)) => Err(invalid(format!("{min} to {max} is not a range of feature levels."))),
        None => Ok(()),
    }
}

/// A request that the network has held up can outlive its sender, and must not pass for a restart of the successor:
/// that would take intact replicas out of the ELR. On NOT_CONTROLLER a live broker, Kafka's too, sends it again at once.
fn check_order(
    request: &BrokerRegistrationRequest,
    sent_after: Offset,
    image: &Image,
) -> Result<(), Refusal> {
    let other_process =
        image.broker(request.broker_id).filter(|known| known.incarnation != request.incarnation_id);
    // An epoch is the offset of its record. One beyond the log proves nothing, and would lock the broker out.
    let is_later = |known: &Broker| sent_after.0 < known.epoch.0 && known.epoch.0 <= image.offset().0;
    if other_process.is_some_and(is_later) && !mutant!("late-registration-taken") {
        probe!("controller.registration_may_be_late");
        let message = "Its request may be older than the process that is registered with its id.";
        return Err(Refusal::new(ErrorCode::NOT_CONTROLLER, message));
    }
    Ok(())
}

fn check_directories(request: &BrokerRegistrationRequest, image: &Image) -> Result<(), Refusal> {
    let directories = BTreeSet::from_iter(&request.log_dirs);
    if directories.is_empty() {
        return Err(invalid("It has no log directory."));
    }
    if let Some(reserved) = directories.iter().find(|directory| directory.0.is_reserved()) {
        return Err(invalid(format!("The directory id {reserved} is reserved.")));
    }
    if directories.len() < request.log_dirs.len() {
        return Err(invalid("Two of its log directories have the same id."));
    }
    for other in image.brokers().filter(|other| other.id != request.broker_id) {
        if let Some(taken) = other.directories.iter().find(|directory| directories.contains(directory)) {
            return Err(invalid(format!("The directory {taken} belongs to broker {}.", other.id)));
        }
    }
    Ok(())
}

/// There is no bargaining: the broker must run the finalised level of every feature.
fn check_features(request: &BrokerRegistrationRequest, image: &Image) -> Result<(), Refusal> {
    let unsupported = |name: &str, min: i16, max: i16| {
        let level = image.features().level(name);
        let message = format!("The cluster has {name:?} at level {level}, but it supports {min} to {max}.");
        (!(min..=max).contains(&level)).then(|| Refusal::new(ErrorCode::UNSUPPORTED_VERSION, message))
    };
    let declares = |name: &str| request.features.iter().any(|feature| feature.name == name);
    if !declares(METADATA_VERSION) {
        return Err(invalid(format!("It does not say which levels of {METADATA_VERSION} it supports.")));
    }
    let declared = (request.features.iter()).filter_map(|range| {
        unsupported(&range.name, range.min_supported_version, range.max_supported_version)
    });
    let left_out = image.features().finalized().filter(|(name, _)| !declares(name));
    declared.chain(left_out.filter_map(|(name, _)| unsupported(name, 0, 0))).next().map_or(Ok(()), Err)
}

fn invalid(message: impl Into<String>) -> Refusal {
    Refusal::new(ErrorCode::INVALID_REGISTRATION, message)
}
