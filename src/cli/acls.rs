//! `klamm acls`.

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::net::IpAddr;

use clap::{ArgGroup, Args, Subcommand};
use klamm_metadata::acl::{
    ANY, ANY_USER, CLUSTER_NAME, MATCH, Operation, PatternType, Permission, ResourceType, WILDCARD,
};
use klamm_protocol::messages::{
    AclCreation, CreateAclsRequest, DeleteAclsFilter, DeleteAclsRequest, DescribeAclsRequest,
};
use serde_json::json;

use crate::client::{Cluster, Options, Setback};
use crate::configs;
use crate::failure::Failure;
use crate::output::{counted, table};

const EXAMPLES: &str = "\
Examples:
  klamm acls add --principal alice --producer --topic sales- --prefixed
  klamm acls add --principal bob --consumer --topic sales-eu --group billing
  klamm acls list --topic sales-eu
  klamm acls remove --principal bob";

/// List, add and remove the rules on who may do what
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Acls {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    options: Options,
}

#[derive(Subcommand)]
enum Action {
    /// Show the ACLs. For a resource, all that apply to it, through prefixes and wildcards too
    #[command(
        after_help = "Examples:\n  klamm acls list\n  klamm acls list --topic sales-eu --principal alice"
    )]
    List {
        /// Only those that apply to this user, or to TYPE:NAME
        #[arg(long, value_name = "NAME", value_parser = principal)]
        principal: Option<String>,
        #[command(flatten)]
        resources: Resources,
    },
    /// Allow or deny operations on resources
    #[command(after_help = "Examples:\n  klamm acls add --principal eve --deny --operation all --topic '*'")]
    #[command(mut_arg("principal", |it| it.required(true)), mut_group("resource", |it| it.required(true)))]
    #[command(mut_group("operations", |it| it.required(true)))]
    Add(Rule),
    /// Remove the ACLs that have all that is given. A resource has to be written as in its ACL
    #[command(
        after_help = "Examples:\n  klamm acls remove --principal alice --producer --topic sales- --prefixed"
    )]
    Remove(Rule),
}

#[derive(Args)]
#[group(id = "resource", multiple = true)]
struct Resources {
    /// A topic, or '*' for all; may be repeated
    #[arg(long, value_name = "NAME")]
    topic: Vec<String>,
    /// A consumer group; may be repeated
    #[arg(long, value_name = "ID")]
    group: Vec<String>,
    /// A transactional id; may be repeated
    #[arg(long, value_name = "ID")]
    transactional_id: Vec<String>,
    /// A delegation token; may be repeated
    #[arg(long, value_name = "ID")]
    delegation_token: Vec<String>,
    /// A user, as the owner of tokens; may be repeated
    #[arg(long, value_name = "NAME", value_parser = principal)]
    token_owner: Vec<String>,
    /// The cluster
    #[arg(long)]
    cluster: bool,
}

#[derive(Args)]
#[command(group = ArgGroup::new("operations").multiple(true))]
struct Rule {
    /// A user, '*' for all, or TYPE:NAME; may be repeated
    #[arg(long, value_name = "NAME", value_parser = principal)]
    principal: Vec<String>,
    #[command(flatten)]
    resources: Resources,
    /// The names are prefixes
    #[arg(long, requires = "resource")]
    prefixed: bool,
    /// Such as read, write, describe-configs or all
    #[arg(long, group = "operations", value_name = "NAME,...", value_delimiter = ',', value_parser = operation)]
    operation: Vec<Operation>,
    /// What a producer needs: write, describe and create on topics, and write and describe on transactional ids
    #[arg(long, group = "operations", requires = "topic")]
    producer: bool,
    /// What a consumer needs: read and describe on topics, and read on groups
    #[arg(long, group = "operations", requires = "topic", requires = "group")]
    consumer: bool,
    /// A rule that denies, which wins over any that allows
    #[arg(long)]
    deny: bool,
    /// Only for clients at this address
    #[arg(long, value_name = "IP", value_parser = host)]
    host: Option<String>,
}

impl Acls {
    pub async fn run(self) -> Result<(), Failure> {
        let options = &self.options;
        let (acls, done) = match &self.action {
            Action::List { principal, resources } => (find(options, principal, resources).await?, None),
            Action::Add(rule) => (add(options, rule).await?, Some("Added")),
            Action::Remove(rule) => (remove(options, rule).await?, Some("Removed")),
        };
        let rows = BTreeSet::from_iter(acls.into_iter().map(|acl| {
            let (kind, pattern) =
                (ResourceType::of(acl.resource_type), PatternType::of(acl.resource_pattern_type));
            let (permission, operation) = (Permission::of(acl.permission_type), Operation::of(acl.operation));
            [
                word(kind),
                acl.resource_name,
                word(pattern),
                acl.principal,
                acl.host,
                word(permission),
                word(operation),
            ]
        }));
        let json = rows.iter().map(|[kind, name, pattern, principal, host, permission, operation]| {
            json!({
                "resource": kind, "name": name, "pattern": pattern, "principal": principal, "host": host,
                "permission": permission, "operation": operation,
            })
        });
        options.print(&json.collect(), || {
            let summary =
                done.map(|done| format!("{done} {}.\n", counted(rows.len(), "ACL"))).unwrap_or_default();
            summary
                + &table(
                    ["RESOURCE", "NAME", "PATTERN", "PRINCIPAL", "HOST", "PERMISSION", "OPERATION"],
                    rows.clone(),
                )
        })
    }
}

async fn find(
    options: &Options,
    principal: &Option<String>,
    resources: &Resources,
) -> Result<Vec<AclCreation>, Failure> {
    let named = resources.named()?;
    configs::check_lengths(principal.iter())?;
    let (mut cluster, mut found) = (Cluster::connect(options).await?, Vec::new());
    // What everyone may do, the user may too.
    let principals = or_any(Vec::from_iter(principal.iter().flat_map(|it| [it.as_str(), ANY_USER])));
    for (resource, principal) in
        or_any(named).into_iter().flat_map(|it| principals.iter().map(move |who| (it, who)))
    {
        let request = DescribeAclsRequest {
            resource_type_filter: resource.map_or(ANY, |(kind, _)| kind as i8),
            resource_name_filter: resource.map(|(_, name)| name.to_owned()),
            pattern_type_filter: if resource.is_some() { MATCH } else { ANY },
            principal_filter: principal.map(str::to_owned),
            host_filter: None,
            operation: ANY,
            permission_type: ANY,
        };
        let response = cluster.ask_any(&request).await?;
        Setback::check(response.error_code, response.error_message.as_deref(), "list the ACLs")?;
        for resource in response.resources {
            found.extend(resource.acls.into_iter().map(|acl| AclCreation {
                resource_type: resource.resource_type,
                resource_name: resource.resource_name.clone(),
                resource_pattern_type: resource.pattern_type,
                principal: acl.principal,
                host: acl.host,
                operation: acl.operation,
                permission_type: acl.permission_type,
            }));
        }
    }
    Ok(found)
}

async fn add(options: &Options, rule: &Rule) -> Result<Vec<AclCreation>, Failure> {
    let creations = rule.filters()?.into_iter().map(|filter| AclCreation {
        resource_type: filter.resource_type_filter,
        resource_name: filter.resource_name_filter.unwrap_or_default(),
        resource_pattern_type: filter.pattern_type_filter,
        principal: filter.principal_filter.unwrap_or_default(),
        host: filter.host_filter.unwrap_or_else(|| WILDCARD.to_owned()),
        operation: filter.operation,
        permission_type: filter.permission_type,
    });
    let request = CreateAclsRequest { creations: creations.collect() };
    for result in Cluster::connect(options).await?.ask_any(&request).await?.results {
        Setback::check(result.error_code, result.error_message.as_deref(), "add the ACLs")?;
    }
    Ok(request.creations)
}

async fn remove(options: &Options, rule: &Rule) -> Result<Vec<AclCreation>, Failure> {
    if rule.principal.is_empty() && rule.resources.named()?.is_empty() {
        return Err(Failure::usage("give a --principal or a resource, such as --topic"));
    }
    let (request, mut removed) = (DeleteAclsRequest { filters: rule.filters()? }, Vec::new());
    for result in Cluster::connect(options).await?.ask_any(&request).await?.filter_results {
        Setback::check(result.error_code, result.error_message.as_deref(), "remove the ACLs")?;
        removed.extend(result.matching_acls.into_iter().map(|acl| AclCreation {
            resource_type: acl.resource_type,
            resource_name: acl.resource_name,
            resource_pattern_type: acl.pattern_type,
            principal: acl.principal,
            host: acl.host,
            operation: acl.operation,
            permission_type: acl.permission_type,
        }));
    }
    if removed.is_empty() {
        return Err(Failure::failed("no ACL matches; see klamm acls list, and mind --prefixed and --deny"));
    }
    Ok(removed)
}

impl Resources {
    fn named(&self) -> Result<Vec<(ResourceType, &str)>, Failure> {
        let lists = [
            (ResourceType::Topic, &self.topic),
            (ResourceType::Group, &self.group),
            (ResourceType::TransactionalId, &self.transactional_id),
            (ResourceType::DelegationToken, &self.delegation_token),
            (ResourceType::User, &self.token_owner),
        ];
        configs::check_lengths(lists.iter().flat_map(|(_, names)| *names))?;
        let named =
            lists.into_iter().flat_map(|(kind, names)| names.iter().map(move |name| (kind, name.as_str())));
        Ok(named.chain(self.cluster.then_some((ResourceType::Cluster, CLUSTER_NAME))).collect())
    }
}

impl Rule {
    /// One for each principal, resource and operation. What is not given matches anything, but an Allow is never
    /// taken for a Deny: removing one by mistake would let somebody in.
    fn filters(&self) -> Result<Vec<DeleteAclsFilter>, Failure> {
        configs::check_lengths(self.principal.iter())?;
        let mut filters = Vec::new();
        for resource in or_any(self.resources.named()?) {
            let pattern = match resource {
                None => ANY,
                Some((_, WILDCARD) | (ResourceType::Cluster, _)) => PatternType::Literal as i8,
                Some((ResourceType::Topic, name)) if self.prefixed && name.contains('*') => {
                    return Err(Failure::usage(format!("no topic starts with {name:?}; leave the star out")));
                }
                Some(_) if self.prefixed => PatternType::Prefixed as i8,
                Some((_, name)) if name.ends_with('*') => {
                    return Err(Failure::usage(format!(
                        "{name:?} would match only itself; give its start with --prefixed"
                    )));
                }
                Some(_) => PatternType::Literal as i8,
            };
            for operation in self.operations_on(resource.map(|(kind, _)| kind))? {
                filters.extend(or_any(self.principal.clone()).into_iter().map(|principal_filter| {
                    DeleteAclsFilter {
                        resource_type_filter: resource.map_or(ANY, |(kind, _)| kind as i8),
                        resource_name_filter: resource.map(|(_, name)| name.to_owned()),
                        pattern_type_filter: pattern,
                        principal_filter,
                        host_filter: self.host.clone(),
                        operation: operation.map_or(ANY, |operation| operation as i8),
                        permission_type: if self.deny { Permission::Deny } else { Permission::Allow } as i8,
                    }
                }));
            }
        }
        Ok(filters)
    }

    fn operations_on(&self, kind: Option<ResourceType>) -> Result<Vec<Option<Operation>>, Failure> {
        use Operation::*;
        let Some(kind) = kind else { return Ok(or_any(self.operation.clone())) };
        let (produces, consumes): (&[_], &[_]) = match kind {
            ResourceType::Topic => (&[Write, Describe, Create], &[Read, Describe]),
            ResourceType::TransactionalId => (&[Write, Describe], &[]),
            ResourceType::Group => (&[], &[Read]),
            _ => (&[], &[]),
        };
        if let Some(unfit) = self.operation.iter().find(|it| **it != All && !kind.operations().contains(it)) {
            let known = Vec::from_iter(kind.operations().iter().map(|it| word(Some(it)))).join(", ");
            return Err(Failure::usage(format!(
                "a {} has no {}, only {known}",
                word(Some(kind)),
                word(Some(unfit))
            )));
        }
        let roles =
            produces.iter().filter(|_| self.producer).chain(consumes.iter().filter(|_| self.consumer));
        let operations = BTreeSet::from_iter(self.operation.iter().chain(roles).copied());
        if operations.is_empty() && (self.producer || self.consumer) {
            return Err(Failure::usage(format!(
                "that role needs nothing of a {}; give --operation",
                word(Some(kind))
            )));
        }
        Ok(or_any(Vec::from_iter(operations)))
    }
}

/// With nothing given, one `None`.
fn or_any<T>(given: Vec<T>) -> Vec<Option<T>> {
    if given.is_empty() { vec![None] } else { given.into_iter().map(Some).collect() }
}

/// `DescribeConfigs` as `describe-configs`.
fn word(term: Option<impl Debug>) -> String {
    let mut word = String::new();
    for letter in term.map_or_else(|| "Unknown".to_owned(), |term| format!("{term:?}")).chars() {
        word.extend((letter.is_uppercase() && !word.is_empty()).then_some('-'));
        word.push(letter.to_ascii_lowercase());
    }
    word
}

fn operation(text: &str) -> Result<Operation, String> {
    let is_meant =
        |known: &&Operation| format!("{known:?}").eq_ignore_ascii_case(&text.trim().replace(['-', '_'], ""));
    Operation::EACH.iter().find(is_meant).copied().ok_or_else(|| {
        format!(
            "expected one of {}",
            Vec::from_iter(Operation::EACH.iter().map(|it| word(Some(it)))).join(", ")
        )
    })
}

fn principal(text: &str) -> Result<String, &'static str> {
    match text.split_once(':') {
        _ if text.is_empty() => Err("it is empty"),
        Some((kind, _)) if kind != "User" && kind.eq_ignore_ascii_case("User") => {
            Err("the type is written User:")
        }
        Some((kind, _)) if kind.chars().all(char::is_alphabetic) => Ok(text.to_owned()),
        _ => Ok(format!("User:{text}")),
    }
}

/// In Java's notation, since Kafka compares the text.
fn host(text: &str) -> Result<String, &'static str> {
    match text.parse() {
        Ok(IpAddr::V6(address)) => Ok(address.segments().map(|group| format!("{group:x}")).join(":")),
        Err(_) if text != WILDCARD => Err("expected an IP address: an ACL knows no names or ranges"),
        _ => Ok(text.to_owned()),
    }
}
