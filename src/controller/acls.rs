//! CreateAcls and DeleteAcls (KIP-140, KIP-801).

use std::collections::BTreeSet;

use klamm_metadata::acl::{Acl, CLUSTER_NAME, Filter, Operation, PatternType, Permission, ResourceType};
use klamm_protocol::messages::{
    AclCreation, AclCreationResult, CreateAclsRequest, CreateAclsResponse, DeleteAclsFilterResult,
    DeleteAclsMatchingAcl, DeleteAclsRequest, DeleteAclsResponse,
};
use klamm_protocol::records::metadata::RemoveAccessControlEntryRecord;
use klamm_protocol::{ErrorCode, Refusal, Uuid};
use rand::RngExt;

use crate::refuse::message_of;
use crate::topics::refuse_each;
use crate::{Controller, Decision, MAX_RECORDS_PER_REQUEST, Refuse, Turn};

/// A filter that names no principal looks at every ACL. This many looks hold the controller up for a moment.
const MAX_COMPARISONS: usize = 10_000_000;

/// With no id yet.
pub fn acl_of(creation: &AclCreation) -> Acl {
    let AclCreation {
        resource_type,
        resource_name,
        resource_pattern_type,
        principal,
        host,
        operation,
        permission_type,
    } = creation.clone();
    let (id, pattern_type) = (Uuid::ZERO, resource_pattern_type);
    Acl { id, resource_type, resource_name, pattern_type, principal, host, operation, permission_type }
}

impl Controller {
    pub fn has_authorizer(&self) -> bool {
        self.config.security.authorizer.is_some()
    }

    /// An ACL that exists already counts as created.
    pub fn create_acls(&mut self, request: &CreateAclsRequest, turn: Turn) -> Decision<CreateAclsResponse> {
        if let Err(refusal) = request.check_size() {
            return self.journal.decide(turn, request.refuse(&refusal));
        }
        let mut results = Vec::new();
        for mut acl in request.creations.iter().map(acl_of) {
            let flaw = flaw_of(&acl).map(|flaw| Refusal::new(ErrorCode::INVALID_REQUEST, flaw));
            if flaw.is_none() && !self.image().acls().has_like(&acl) {
                while acl.id == Uuid::ZERO || self.image().acls().has_id(acl.id) {
                    acl.id = Uuid::from_random(self.random.random());
                }
                self.journal.write(acl);
            }
            results.push(flaw.as_ref().map_or_else(Default::default, not_created));
        }
        self.journal.decide(turn, CreateAclsResponse { results, ..Default::default() })
    }

    /// Each filter is matched against the ACLs as they were before the request.
    pub fn delete_acls(&mut self, request: &DeleteAclsRequest, turn: Turn) -> Decision<DeleteAclsResponse> {
        if let Err(refusal) = request.check_size() {
            return self.journal.decide(turn, request.refuse(&refusal));
        }
        let (acls, mut doomed) = (self.image().acls(), BTreeSet::new());
        let (mut matched, mut compared) = (0, 0);
        let results = request.filters.iter().map(|terms| {
            let filter = Filter::new(terms)?;
            if compared > MAX_COMPARISONS {
                return Err(too_many("look through so many ACLs"));
            }
            let (found, looks) = acls.matching(&filter);
            compared += looks;
            if matched + found.len() > MAX_RECORDS_PER_REQUEST {
                return Err(too_many(&format!("delete more than {MAX_RECORDS_PER_REQUEST} ACLs")));
            }
            matched += found.len();
            doomed.extend(found.iter().map(|acl| acl.id));
            Ok(DeleteAclsFilterResult {
                matching_acls: found.into_iter().map(deleted).collect(),
                ..Default::default()
            })
        });
        let filter_results =
            results.map(|result| result.unwrap_or_else(|refusal| not_deleted(&refusal))).collect();
        doomed.into_iter().for_each(|id| self.journal.write(RemoveAccessControlEntryRecord { id }));
        self.journal.decide(turn, DeleteAclsResponse { filter_results, ..Default::default() })
    }
}

fn flaw_of(acl: &Acl) -> Option<&'static str> {
    let is_cluster = acl.resource_type == ResourceType::Cluster as i8;
    let is_long =
        [&acl.resource_name, &acl.principal, &acl.host].iter().any(|it| i16::try_from(it.len()).is_err());
    let flaws = [
        (ResourceType::of(acl.resource_type).is_none(), "An ACL needs one type of resource."),
        (PatternType::of(acl.pattern_type).is_none(), "An ACL's pattern is either literal or prefixed."),
        (Operation::of(acl.operation).is_none(), "An ACL needs one operation, or All."),
        (Permission::of(acl.permission_type).is_none(), "An ACL either allows or denies."),
        (acl.resource_name.is_empty(), "The resource's name is empty."),
        (is_cluster && acl.resource_name != CLUSTER_NAME, "The cluster's name in an ACL is kafka-cluster."),
        (!acl.principal.contains(':'), "A principal has a type, as in User:alice."),
        (is_long, "A name, a principal and a host may each have at most 32767 bytes."),
    ];
    flaws.into_iter().find(|(is_there, _)| *is_there).map(|(_, flaw)| flaw)
}

fn deleted(acl: &Acl) -> DeleteAclsMatchingAcl {
    let Acl {
        resource_type, resource_name, pattern_type, principal, host, operation, permission_type, ..
    } = acl.clone();
    let (error_code, error_message) = (ErrorCode::NONE, None);
    DeleteAclsMatchingAcl {
        error_code,
        error_message,
        resource_type,
        resource_name,
        pattern_type,
        principal,
        host,
        operation,
        permission_type,
    }
}

fn not_created(refusal: &Refusal) -> AclCreationResult {
    AclCreationResult { error_code: refusal.code, error_message: message_of(refusal) }
}

fn not_deleted(refusal: &Refusal) -> DeleteAclsFilterResult {
    DeleteAclsFilterResult {
        error_code: refusal.code,
        error_message: message_of(refusal),
        matching_acls: Vec::new(),
    }
}

fn too_many(what: &str) -> Refusal {
    Refusal::new(
        ErrorCode::INVALID_REQUEST,
        format!("One request may not {what}. Split it, or narrow its filters."),
    )
}

pub(crate) fn check_count(count: usize, what: &str) -> Result<(), Refusal> {
    let message = || format!("One request may have at most {MAX_RECORDS_PER_REQUEST} {what}.");
    (count <= MAX_RECORDS_PER_REQUEST)
        .then_some(())
        .ok_or_else(|| Refusal::new(ErrorCode::POLICY_VIOLATION, message()))
}

impl Refuse for CreateAclsRequest {
    fn refuse(&self, refusal: &Refusal) -> Self::Response {
        let results = refuse_each(&self.creations, refusal, |_, refusal| not_created(refusal));
        CreateAclsResponse { results, ..Default::default() }
    }

    fn check_size(&self) -> Result<(), Refusal> {
        check_count(self.creations.len(), "ACLs")
    }
}

impl Refuse for DeleteAclsRequest {
    fn refuse(&self, refusal: &Refusal) -> Self::Response {
        let filter_results = refuse_each(&self.filters, refusal, |_, refusal| not_deleted(refusal));
        DeleteAclsResponse { filter_results, ..Default::default() }
    }

    fn check_size(&self) -> Result<(), Refusal> {
        check_count(self.filters.len(), "filters")
    }
}
