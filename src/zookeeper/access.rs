//! ACLs (KIP-11, KIP-290) and delegation tokens (KIP-48).

use std::fmt::Debug;

use klamm_metadata::acl::{Operation, PatternType, Permission, ResourceType};
use klamm_protocol::records::metadata::{AccessControlEntryRecord, DelegationTokenRecord};
use serde::Deserialize;

use crate::draft::{Draft, derived_id};
use crate::tree::{Tree, desanitize, malformed};

pub(crate) const LITERAL_ACLS: &str = "/kafka-acl";
pub(crate) const PREFIXED_ACLS: &str = "/kafka-acl-extended/prefixed";
pub(crate) const TOKENS: &str = "/delegation_token/tokens";

pub(crate) fn convert(tree: &Tree, draft: &mut Draft) {
    for (root, pattern_type) in [(LITERAL_ACLS, PatternType::Literal), (PREFIXED_ACLS, PatternType::Prefixed)]
    {
        for (rest, path) in tree.below(root) {
            // A name with a slash lies as deep as its slashes take it.
            if let Some(resource) = rest.split_once('/') {
                draft.attempt(|draft| acls(tree, path, resource, pattern_type as i8, draft));
            }
        }
    }
    for (_, path) in tree.children(TOKENS) {
        draft.attempt(|draft| token(tree, path, draft));
    }
}

fn acls(
    tree: &Tree,
    path: &str,
    (kind, name): (&str, &str),
    pattern_type: i8,
    draft: &mut Draft,
) -> Result<(), String> {
    #[derive(Deserialize)]
    struct List {
        acls: Vec<Acl>,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Acl {
        principal: String,
        permission_type: String,
        operation: String,
        host: String,
    }
    let unknown = |what: &str| malformed(path, format_args!("an ACL has an unknown {what}"));
    for acl in tree.json::<List>(path)?.into_iter().flat_map(|list| list.acls) {
        if !acl.principal.contains(':') {
            return Err(malformed(path, "an ACL's principal is not of the form TYPE:NAME"));
        }
        let resource_type = term(ResourceType::EACH, kind).ok_or_else(|| unknown("resource type"))? as i8;
        let operation = term(Operation::EACH, &acl.operation).ok_or_else(|| unknown("operation"))? as i8;
        let permission_type =
            term(Permission::EACH, &acl.permission_type).ok_or_else(|| unknown("permission"))? as i8;
        let numbers = format!("{resource_type} {pattern_type} {operation} {permission_type}");
        let record = AccessControlEntryRecord {
            id: derived_id(&["acl", &numbers, name, &acl.principal, &acl.host]),
            resource_type,
            resource_name: name.to_owned(),
            pattern_type,
            principal: acl.principal,
            host: acl.host,
            operation,
            permission_type,
        };
        draft.add(path, record)?;
    }
    Ok(())
}

/// ZooKeeper has the names that `kafka-acls.sh` has.
fn term<T: Copy + Debug>(each: &[T], name: &str) -> Option<T> {
    each.iter().copied().find(|term| format!("{term:?}").eq_ignore_ascii_case(name))
}

fn token(tree: &Tree, path: &str, draft: &mut Draft) -> Result<(), String> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Token {
        owner: String,
        /// From Kafka 3.3 on (KIP-373).
        token_requester: Option<String>,
        renewers: Vec<String>,
        issue_timestamp: i64,
        max_timestamp: i64,
        expiry_timestamp: i64,
        token_id: String,
    }
    let Some(token) = tree.json::<Token>(path)? else { return Ok(()) };
    let principal = |stored: &String| {
        let principal = Some(desanitize(stored)).filter(|principal| principal.contains(':'));
        principal.ok_or_else(|| malformed(path, "a principal is not of the form TYPE:NAME"))
    };
    let record = DelegationTokenRecord {
        owner: principal(&token.owner)?,
        requester: principal(token.token_requester.as_ref().unwrap_or(&token.owner))?,
        renewers: token.renewers.iter().map(principal).collect::<Result<_, _>>()?,
        issue_timestamp: token.issue_timestamp,
        max_timestamp: token.max_timestamp,
        expiration_timestamp: token.expiry_timestamp,
        token_id: token.token_id,
    };
    draft.add(path, record)
}
