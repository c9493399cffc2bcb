//! What a list of ACLs says of a deed, found by reading all of it.

use klamm_metadata::acl::{Acl, Operation, PatternType, Permission, ResourceType};

#[derive(Clone, Copy, Debug)]
pub struct Deed {
    pub user: &'static str,
    pub operation: Operation,
    pub kind: ResourceType,
    pub name: &'static str,
}

/// No ACL names the host of the simulated clients.
pub fn permit<'a>(acls: impl Iterator<Item = &'a Acl>, is_open_without: bool, deed: Deed) -> bool {
    use Operation::*;

    let names_it = |acl: &&Acl| match acl.pattern_type == PatternType::Prefixed as i8 {
        true => deed.name.starts_with(&acl.resource_name),
        false => [deed.name, "*"].contains(&acl.resource_name.as_str()),
    };
    let on_it = Vec::from_iter(acls.filter(|acl| acl.resource_type == deed.kind as i8).filter(names_it));
    let says = |permission: Permission, operation: Operation| {
        on_it.iter().any(|acl| {
            (acl.permission_type, acl.operation, acl.host.as_str())
                == (permission as i8, operation as i8, "*")
                && [deed.user, "*"].contains(&acl.principal.trim_start_matches("User:"))
        })
    };
    let stronger: &[_] = match deed.operation {
        Describe => &[Read, Write, Delete, Alter],
        DescribeConfigs => &[AlterConfigs],
        _ => &[],
    };
    let outright = [All, deed.operation];
    let is_allowed = outright.iter().chain(stronger).any(|&it| says(Permission::Allow, it));
    let is_denied = outright.iter().any(|&it| says(Permission::Deny, it));
    if on_it.is_empty() { is_open_without } else { is_allowed && !is_denied }
}
