//! DescribeAcls, CreateAcls and DeleteAcls (KIP-140). A broker answers a change once it enforces it.

use std::collections::BTreeMap;
use std::sync::Arc;

use klamm_controller::{Controller, Decision, Refuse, Turn, acl_of};
use klamm_metadata::acl::{Acl, Filter};
use klamm_protocol::messages::{
    AclDescription, CreateAclsRequest, CreateAclsResponse, DeleteAclsMatchingAcl, DeleteAclsRequest,
    DeleteAclsResponse, DescribeAclsRequest, DescribeAclsResource, DescribeAclsResponse,
};
use klamm_protocol::{ErrorCode, Refusal, Uuid};

use super::decisions::ForController;
use super::dispatch::Node;
use super::forward::{deadline_after, forward, wait_to_see};
use super::{Broker, Call};

pub(super) async fn describe<N: Node>(
    node: Arc<N>,
    _: Call,
    request: DescribeAclsRequest,
) -> DescribeAclsResponse {
    let (image, terms) = (node.image(), Filter::terms_of(request));
    let filter = match node.file().security.authorizer.as_ref().ok_or_else(disabled).and(Filter::new(&terms))
    {
        Ok(filter) => filter,
        Err(Refusal { code, message }) => {
            return DescribeAclsResponse {
                error_code: code,
                error_message: Some(message),
                ..Default::default()
            };
        }
    };
    let mut by_pattern = BTreeMap::<_, Vec<_>>::new();
    for acl in image.acls().matching(&filter).0 {
        let (principal, host) = (acl.principal.clone(), acl.host.clone());
        let entry = AclDescription {
            principal,
            host,
            operation: acl.operation,
            permission_type: acl.permission_type,
        };
        by_pattern.entry((acl.resource_type, &acl.resource_name, acl.pattern_type)).or_default().push(entry);
    }
    let resources = by_pattern.into_iter().map(|((resource_type, name, pattern_type), acls)| {
        DescribeAclsResource { resource_type, resource_name: name.clone(), pattern_type, acls }
    });
    DescribeAclsResponse { resources: resources.collect(), error_message: None, ..Default::default() }
}

pub(super) async fn create(
    broker: Arc<Broker>,
    call: Call,
    request: CreateAclsRequest,
) -> CreateAclsResponse {
    let response = forward_checked(&broker, &call, &request).await;
    let created =
        request.creations.iter().zip(&response.results).filter(|(_, result)| result.error_code.is_ok());
    let created = Vec::from_iter(created.map(|(creation, _)| acl_of(creation)));
    wait_to_see(&broker, deadline_after(0), |image| created.iter().all(|acl| image.acls().has_like(acl)))
        .await;
    response
}

pub(super) async fn delete(
    broker: Arc<Broker>,
    call: Call,
    request: DeleteAclsRequest,
) -> DeleteAclsResponse {
    let response = forward_checked(&broker, &call, &request).await;
    let deleted = Vec::from_iter(response.filter_results.iter().flat_map(|it| &it.matching_acls).map(stored));
    wait_to_see(&broker, deadline_after(0), |image| !deleted.iter().any(|acl| image.acls().has_like(acl)))
        .await;
    response
}

pub(super) async fn forward_checked<R: Refuse>(broker: &Broker, call: &Call, request: &R) -> R::Response {
    let forwarded = async {
        request.check_size()?;
        forward(broker, call, request, call.version, deadline_after(0)).await
    };
    forwarded.await.unwrap_or_else(|refusal| request.refuse(&refusal))
}

macro_rules! needs_an_authorizer {
    ($($request:ty => $method:ident,)*) => {$(
        impl ForController for $request {
            fn decide(&self, controller: &mut Controller, _: i16, turn: Turn) -> Decision<Self::Response> {
                match controller.has_authorizer() {
                    true => controller.$method(self, turn),
                    false => Decision { batches: Vec::new(), reply: self.refuse(&disabled()) },
                }
            }
        }
    )*};
}

needs_an_authorizer! {
    CreateAclsRequest => create_acls,
    DeleteAclsRequest => delete_acls,
}

fn disabled() -> Refusal {
    Refusal::new(
        ErrorCode::SECURITY_DISABLED,
        "No Authorizer is configured: set authorizer.class.name on every node.",
    )
}

fn stored(acl: &DeleteAclsMatchingAcl) -> Acl {
    let DeleteAclsMatchingAcl {
        resource_type,
        resource_name,
        pattern_type,
        principal,
        host,
        operation,
        permission_type,
        ..
    } = acl.clone();
    Acl {
        id: Uuid::ZERO,
        resource_type,
        resource_name,
        pattern_type,
        principal,
        host,
        operation,
        permission_type,
    }
}
