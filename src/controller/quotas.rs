//! AlterClientQuotas (KIP-546), and what a decision may spend of its client's mutation quota (KIP-599).
//!
//! The changes to one entity are made whole or not at all.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use klamm_metadata::QuotaEntity;
use klamm_protocol::messages::quota_names::*;
use klamm_protocol::messages::{
    AlterClientQuotasRequest, AlterClientQuotasResponse, AlterClientQuotasResult, QuotaEntityPart, QuotaOp,
};
use klamm_protocol::records::metadata::{ClientQuotaEntityData, ClientQuotaRecord};
use klamm_protocol::{ErrorCode, Refusal};

use crate::refuse::message_of;
use crate::{Controller, Decision, MAX_RECORDS_PER_REQUEST, Refuse, Turn};

/// Each key, and its largest value if that has to be whole.
type Keys = &'static [(&'static str, Option<i64>)];

const CLIENT_KEYS: Keys = &[
    (PRODUCER_BYTE_RATE, Some(i64::MAX)),
    (CONSUMER_BYTE_RATE, Some(i64::MAX)),
    (REQUEST_PERCENTAGE, None),
    (CONTROLLER_MUTATION_RATE, None),
];
const ADDRESS_KEYS: Keys = &[(CONNECTION_CREATION_RATE, Some(i32::MAX as i64))];
/// How far Kafka lets a whole number be from whole.
const TOLERANCE: f64 = 1e-6;

/// The partitions that a decision creates and deletes. The default has no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Allowance {
    /// Once more than this has been spent, further topics are refused.
    pub limit: Option<f64>,
    pub spent: usize,
    pub has_refused: bool,
}

impl Allowance {
    /// A topic may overdraw the limit, or a large one could never be made.
    pub(crate) fn spend(&mut self, partitions: usize) -> Result<(), Refusal> {
        if self.limit.is_some_and(|limit| self.spent as f64 > limit) {
            self.has_refused = true;
            let message = format!("This client's {CONTROLLER_MUTATION_RATE} is used up. Try again later.");
            return Err(Refusal::new(ErrorCode::THROTTLING_QUOTA_EXCEEDED, message));
        }
        self.spent = self.spent.saturating_add(partitions);
        Ok(())
    }
}

/// An entity as the metadata has it.
pub fn quota_entity(parts: &[QuotaEntityPart]) -> QuotaEntity {
    let mut entity = Vec::from_iter(parts.iter().map(|it| (it.entity_type.clone(), it.entity_name.clone())));
    entity.sort();
    entity
}

impl Controller {
    /// `known_hosts` are the names in the request that have an address.
    pub fn alter_client_quotas(
        &mut self,
        request: &AlterClientQuotasRequest,
        known_hosts: &BTreeSet<String>,
        turn: Turn,
    ) -> Decision<AlterClientQuotasResponse> {
        if let Err(refusal) = request.check_size() {
            return self.journal.decide(turn, request.refuse(&refusal));
        }
        let mut by_entity = BTreeMap::<_, Vec<_>>::new();
        for entry in &request.entries {
            by_entity.entry(quota_entity(&entry.entity)).or_default().push(entry);
        }
        let mut entries = Vec::new();
        for (entity, wanted) in by_entity {
            let outcome = match wanted[..] {
                [entry] => check(&entity, &entry.ops, known_hosts),
                _ => Err(invalid("The request names this entity more than once.")),
            };
            if outcome.is_ok() && !request.validate_only {
                self.write_quotas(&entity, &wanted[0].ops);
            }
            entries.push(result(&wanted[0].entity, outcome.err().as_ref()));
        }
        self.journal.decide(turn, AlterClientQuotasResponse { entries, ..Default::default() })
    }

    fn write_quotas(&mut self, entity: &QuotaEntity, ops: &[QuotaOp]) {
        for QuotaOp { key, value, remove } in ops {
            let value = (!remove).then_some(*value);
            if self.image().quota(entity, key) != value {
                let part = |(entity_type, entity_name)| ClientQuotaEntityData { entity_type, entity_name };
                self.journal.write(ClientQuotaRecord {
                    entity: entity.iter().cloned().map(part).collect(),
                    key: key.clone(),
                    value: value.unwrap_or_default(),
                    remove: *remove,
                });
            }
        }
    }
}

impl Refuse for AlterClientQuotasRequest {
    fn refuse(&self, refusal: &Refusal) -> Self::Response {
        // Past the limit only the code is repeated, or the reply would be many times the request's size.
        let code_only = Refusal::new(refusal.code, "");
        let entries = self.entries.iter().enumerate().map(|(index, entry)| {
            result(&entry.entity, Some(if index < MAX_RECORDS_PER_REQUEST { refusal } else { &code_only }))
        });
        AlterClientQuotasResponse { entries: entries.collect(), ..Default::default() }
    }

    fn check_size(&self) -> Result<(), Refusal> {
        let parts = self.entries.iter().map(|entry| entry.ops.len().max(entry.entity.len() / 2).max(1));
        if parts.sum::<usize>() > MAX_RECORDS_PER_REQUEST {
            let message = format!("One request may change at most {MAX_RECORDS_PER_REQUEST} quotas.");
            return Err(Refusal::new(ErrorCode::POLICY_VIOLATION, message));
        }
        Ok(())
    }
}

/// Whatever is stored can be removed, even under a key or a host that is no longer known.
fn check(entity: &QuotaEntity, ops: &[QuotaOp], known_hosts: &BTreeSet<String>) -> Result<(), Refusal> {
    let keys = keys_for(entity)?;
    let mut seen = BTreeSet::new();
    if let Some(repeated) = ops.iter().find(|op| !seen.insert(&op.key)) {
        return Err(invalid(format!("The request has {:?} twice for this entity.", repeated.key)));
    }
    for QuotaOp { key, value, .. } in ops.iter().filter(|op| !op.remove) {
        if let [(kind, Some(host))] = &entity[..]
            && kind == IP
            && host.parse::<IpAddr>().is_err()
            && !known_hosts.contains(host)
        {
            return Err(invalid(format!("{host:?} is neither an IP address nor a name that has one.")));
        }
        let Some((_, largest)) = keys.iter().find(|(name, _)| name == key) else {
            let names = Vec::from_iter(keys.iter().map(|(name, _)| *name)).join(", ");
            return Err(invalid(format!("This entity can have {names}, but no {key:?}.")));
        };
        if !(value.is_finite() && *value > 0.0) {
            return Err(invalid(format!("{key} must be a number above 0, not {value:?}.")));
        }
        if let Some(largest) = *largest
            && ((value - value.round()).abs() > TOLERANCE || !(1.0..=largest as f64).contains(&value.round()))
        {
            return Err(invalid(format!("{key} must be a whole number from 1 to {largest}, not {value:?}.")));
        }
    }
    Ok(())
}

fn keys_for(entity: &QuotaEntity) -> Result<Keys, Refusal> {
    if let Some((kind, _)) = entity.iter().find(|(_, name)| name.as_deref() == Some("")) {
        return Err(invalid(format!("The name of a {kind:?} cannot be empty. Give null for the default.")));
    }
    match Vec::from_iter(entity.iter().map(|(kind, _)| kind.as_str()))[..] {
        [USER] | [CLIENT_ID] | [CLIENT_ID, USER] => Ok(CLIENT_KEYS),
        [IP] => Ok(ADDRESS_KEYS),
        ref kinds => Err(invalid(format!(
            "A quota is for a {USER}, a {CLIENT_ID}, one of each, or an {IP}, and not for {kinds:?}."
        ))),
    }
}

fn result(entity: &[QuotaEntityPart], refusal: Option<&Refusal>) -> AlterClientQuotasResult {
    AlterClientQuotasResult {
        error_code: refusal.map_or(ErrorCode::NONE, |refusal| refusal.code),
        error_message: refusal.and_then(message_of),
        entity: entity.to_vec(),
    }
}

fn invalid(message: impl Into<String>) -> Refusal {
    Refusal::new(ErrorCode::INVALID_REQUEST, message)
}
