//! Which ACLs a DescribeAcls or DeleteAcls request means (KIP-140, KIP-290).

use klamm_protocol::messages::{DeleteAclsFilter, DescribeAclsRequest};
use klamm_protocol::{ErrorCode, Refusal};

use super::{ANY, Acl, MATCH, Operation, PatternType, Permission, ResourceType, WILDCARD};

/// A filter whose terms are all known.
pub struct Filter<'a>(&'a DeleteAclsFilter);

impl<'a> Filter<'a> {
    pub fn new(asked: &'a DeleteAclsFilter) -> Result<Self, Refusal> {
        let (kind, pattern) = (asked.resource_type_filter, asked.pattern_type_filter);
        let terms = [
            ("resource type", kind, ResourceType::of(kind).is_some()),
            ("pattern type", pattern, pattern == MATCH || PatternType::of(pattern).is_some()),
            ("operation", asked.operation, Operation::of(asked.operation).is_some()),
            ("permission", asked.permission_type, Permission::of(asked.permission_type).is_some()),
        ];
        match terms.into_iter().find(|&(_, number, is_known)| number != ANY && !is_known) {
            Some((term, number, _)) => {
                Err(Refusal::new(ErrorCode::INVALID_REQUEST, format!("There is no {term} {number}.")))
            }
            None => Ok(Self(asked)),
        }
    }

    /// The same filter as DeleteAcls has it.
    pub fn terms_of(request: DescribeAclsRequest) -> DeleteAclsFilter {
        DeleteAclsFilter {
            resource_type_filter: request.resource_type_filter,
            resource_name_filter: request.resource_name_filter,
            pattern_type_filter: request.pattern_type_filter,
            principal_filter: request.principal_filter,
            host_filter: request.host_filter,
            operation: request.operation,
            permission_type: request.permission_type,
        }
    }

    pub(super) fn principal(&self) -> Option<&'a str> {
        self.0.principal_filter.as_deref()
    }

    pub(super) fn matches(&self, acl: &Acl) -> bool {
        let (Self(asked), is) = (self, |wanted: i8, number: i8| wanted == ANY || wanted == number);
        let reads = |wanted: &Option<String>, text: &str| wanted.as_ref().is_none_or(|wanted| wanted == text);
        let has_resource = match (&asked.resource_name_filter, asked.pattern_type_filter) {
            (None, MATCH) => true,
            (Some(name), MATCH) if acl.pattern_type == PatternType::Prefixed as i8 => {
                name.starts_with(&acl.resource_name)
            }
            (Some(name), MATCH) => acl.resource_name == *name || acl.resource_name == WILDCARD,
            (name, pattern) => is(pattern, acl.pattern_type) && reads(name, &acl.resource_name),
        };
        has_resource
            && is(asked.resource_type_filter, acl.resource_type)
            && is(asked.operation, acl.operation)
            && is(asked.permission_type, acl.permission_type)
            && reads(&asked.principal_filter, &acl.principal)
            && reads(&asked.host_filter, &acl.host)
    }

    /// The one pattern that it can match, if it names one.
    pub(super) fn pattern(&self) -> Option<super::Pattern<'a>> {
        let (Self(asked), kind) = (self, ResourceType::of(self.0.resource_type_filter)?);
        let form = PatternType::of(asked.pattern_type_filter)?;
        Some(super::Pattern::new(kind as i8, form as i8, asked.resource_name_filter.as_deref()?))
    }
}
