//! Who may do what, and how fast: SCRAM credentials, delegation tokens, ACLs and quotas.
//!
//! Kafka may have written these, and an image holds all state. Removing what is absent changes nothing.

use std::sync::Arc;

use imbl::OrdMap;
use klamm_protocol::records::metadata::{
    ClientQuotaRecord, DelegationTokenRecord, UserScramCredentialRecord,
};

use crate::acl::Acls;

/// The types and names that a quota is for, sorted. No name means the type's default.
pub type QuotaEntity = Vec<(String, Option<String>)>;

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Access {
    /// By user and mechanism.
    pub credentials: OrdMap<(String, i8), Arc<UserScramCredentialRecord>>,
    pub tokens: OrdMap<String, Arc<DelegationTokenRecord>>,
    pub acls: Acls,
    /// By entity and the quota's name.
    pub quotas: OrdMap<(QuotaEntity, String), f64>,
}

impl Access {
    pub fn change_quota(&mut self, record: &ClientQuotaRecord) {
        let mut entity: QuotaEntity =
            record.entity.iter().map(|part| (part.entity_type.clone(), part.entity_name.clone())).collect();
        entity.sort();
        let key = (entity, record.key.clone());
        if record.remove {
            self.quotas.remove(&key);
        } else {
            self.quotas.insert(key, record.value);
        }
    }
}
