//! The rules of Kafka's `StandardAuthorizer` (KIP-801).
//!
//! A super user may do anything. For anyone else a matching Deny wins over any Allow. With neither the answer is no,
//! unless the resource has no ACL at all and `allow.everyone.if.no.acl.found` is set.

use std::net::IpAddr;

use klamm_config::security::AuthorizerConfig;
use klamm_hooks::mutant;
use klamm_metadata::acl::{ANY_USER, Acl, Acls, Operation, PatternType, Permission, ResourceType, WILDCARD};

/// No client names a resource so. As a suffix, it gives a name that only prefixes and wildcards match.
const NAMELESS: &str = "\0";

/// Decides for one client under one set of ACLs.
#[derive(Clone, Copy)]
pub struct Judge<'a> {
    pub config: &'a AuthorizerConfig,
    pub acls: &'a Acls,
    pub principal: &'a str,
    pub host: IpAddr,
}

impl Judge<'_> {
    pub fn is_super_user(&self) -> bool {
        self.config.super_users.contains(self.principal)
    }

    pub fn permits(&self, operation: Operation, kind: ResourceType, name: &str) -> bool {
        if self.is_super_user() {
            return true;
        }
        let (mut is_guarded, mut is_allowed) = (false, false);
        for pattern in self.acls.patterns_for(kind, name) {
            is_guarded = true;
            let entries = self.acls.of(pattern, self.principal).chain(self.acls.of(pattern, ANY_USER));
            for acl in entries.filter(|acl| covers(acl, operation) && self.is_from(acl)) {
                if acl.permission_type != Permission::Allow as i8 {
                    return false;
                }
                is_allowed = true;
            }
            if is_allowed && mutant!("first-allow-ends-the-search") {
                break;
            }
        }
        is_allowed || !is_guarded && self.config.allow_if_no_acl
    }

    /// Whether there could be a resource of this type on which it permits `operation` (KIP-679).
    pub fn permits_on_any(&self, operation: Operation, kind: ResourceType) -> bool {
        let mut entries = self.acls.of_principal(self.principal).chain(self.acls.of_principal(ANY_USER));
        self.permits(operation, kind, NAMELESS)
            || entries.any(|acl| {
                let suffix = if acl.pattern_type == PatternType::Prefixed as i8 { NAMELESS } else { "" };
                (acl.resource_type, acl.permission_type) == (kind as i8, Permission::Allow as i8)
                    && covers(acl, operation)
                    && self.permits(operation, kind, &(acl.resource_name.clone() + suffix))
            })
    }

    fn is_from(&self, acl: &Acl) -> bool {
        acl.host == WILDCARD || acl.host.parse().is_ok_and(|host: IpAddr| host.to_canonical() == self.host)
    }
}

/// Whoever may use or change a thing may also describe it. A Deny implies nothing.
fn covers(acl: &Acl, asked: Operation) -> bool {
    use Operation::*;
    let is_allow = acl.permission_type == Permission::Allow as i8;
    match (Operation::of(acl.operation), asked) {
        (Some(All), _) => true,
        (Some(Read | Write | Delete | Alter), Describe) | (Some(AlterConfigs), DescribeConfigs) => is_allow,
        (given, _) => given == Some(asked),
    }
}
