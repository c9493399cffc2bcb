use klamm_metadata::acl::{Acl, Operation, PatternType, Permission, ResourceType};
use klamm_protocol::{NodeId, Offset};

use super::{Access, Decider, Deed, rules};

#[test]
fn an_answer_may_rest_only_on_what_was_applied_since_the_request_and_since_the_start() {
    let (mut access, broker) = (Access::default(), Decider::Broker(NodeId(1)));
    access.node_starts(NodeId(1), Offset(0));
    [3, 5].into_iter().for_each(|offset| access.applies(broker, Offset(offset)));
    let window = access.open([broker]);
    access.node_starts(NodeId(1), Offset(9));
    assert_eq!(access.offsets(&access.open([broker])), []);
    [4, 8].into_iter().for_each(|offset| access.applies(broker, Offset(offset)));
    assert_eq!(access.offsets(&window), [Offset(5), Offset(8)]);
}

#[test]
fn a_deny_wins_and_implies_nothing() {
    let acl = |permission: Permission, operation: Operation| Acl {
        resource_type: ResourceType::Topic as i8,
        resource_name: "k".into(),
        pattern_type: PatternType::Prefixed as i8,
        principal: "User:*".into(),
        host: "*".into(),
        operation: operation as i8,
        permission_type: permission as i8,
        ..Acl::default()
    };
    let acls = [acl(Permission::Allow, Operation::Read), acl(Permission::Deny, Operation::Read)];
    let may = |operation, name| {
        rules::permit(acls.iter(), true, Deed { user: "ann", operation, kind: ResourceType::Topic, name })
    };
    assert!(may(Operation::Describe, "kept") && may(Operation::Read, "x"));
    assert!(!may(Operation::Read, "kept") && !may(Operation::Write, "kept"));
}
