//! The authorizer's decisions.

use klamm_config::security::AuthorizerConfig;
use klamm_metadata::Replay;
use klamm_metadata::acl::Operation::{self, *};
use klamm_metadata::acl::Permission::{self, *};
use klamm_metadata::acl::{Acl, PatternType, ResourceType};
use klamm_protocol::records::metadata::FeatureLevelRecord;
use klamm_protocol::{Offset, Uuid};

use crate::Judge;

/// For topics. A name that ends in `+` is a prefix, and a user may have `@HOST`.
type Rule = (Permission, &'static str, Operation, &'static str);

/// `ask` is given ann's judge, at 10.0.0.1.
fn under<T>(rules: &[Rule], allow_if_no_acl: bool, ask: impl Fn(Judge<'_>) -> T) -> T {
    let mut replay = Replay::default();
    let version = FeatureLevelRecord { name: "metadata.version".into(), feature_level: 30 };
    replay.apply(Offset(0), &version.into()).unwrap();
    for (number, &(permission, who, operation, name)) in (1..).zip(rules) {
        let (user, host) = who.split_once('@').unwrap_or((who, "*"));
        let acl = Acl {
            id: Uuid(number as u128),
            resource_type: ResourceType::Topic as i8,
            resource_name: name.trim_end_matches('+').into(),
            pattern_type: if name.ends_with('+') { PatternType::Prefixed } else { PatternType::Literal }
                as i8,
            principal: format!("User:{user}"),
            host: host.into(),
            operation: operation as i8,
            permission_type: permission as i8,
        };
        replay.apply(Offset(number), &acl.into()).unwrap();
    }
    let config = AuthorizerConfig { super_users: ["User:root".to_owned()].into(), allow_if_no_acl };
    ask(Judge {
        config: &config,
        acls: replay.image().acls(),
        principal: "User:ann",
        host: [10, 0, 0, 1].into(),
    })
}

#[test]
fn patterns_hosts_denials_and_implied_operations_decide_as_in_kafka() {
    let cases: [(&[Rule], Operation, bool); 14] = [
        (&[], Read, false),
        (&[(Allow, "ann", Read, "sales")], Read, true),
        (&[(Allow, "ann", Read, "sal")], Read, false),
        (&[(Allow, "ann", Read, "sal+")], Read, true),
        (&[(Allow, "ann", Read, "*+")], Read, false),
        (&[(Allow, "*", All, "*")], Delete, true),
        (&[(Allow, "bob", All, "*")], Read, false),
        (&[(Allow, "ann@10.0.0.1", Read, "*"), (Deny, "ann@10.0.0.2", All, "*")], Read, true),
        (&[(Allow, "ann@10.0.0.2", Read, "*")], Read, false),
        (&[(Allow, "ann", Read, "sales"), (Deny, "*", All, "s+")], Read, false),
        (&[(Allow, "ann", Write, "sales"), (Deny, "ann", Write, "sales")], Describe, true),
        (&[(Allow, "ann", Create, "sales")], Describe, false),
        (&[(Allow, "ann", AlterConfigs, "sales")], DescribeConfigs, true),
        (&[(Allow, "ann", Alter, "sales")], DescribeConfigs, false),
    ];
    for (rules, operation, expected) in cases {
        assert_eq!(
            under(rules, false, |it| it.permits(operation, ResourceType::Topic, "sales")),
            expected,
            "{rules:?}"
        );
    }
}

#[test]
fn any_acl_closes_an_open_resource_and_none_binds_a_super_user() {
    let may = |principal, name| {
        under(&[(Deny, "root", All, "s+")], true, |it| {
            Judge { principal, ..it }.permits(Read, ResourceType::Topic, name)
        })
    };
    assert!(may("User:ann", "news") && !may("User:ann", "sales") && may("User:root", "sales"));
}

#[test]
fn a_right_on_some_topic_needs_an_allow_that_no_deny_covers() {
    let may = |rules: &[Rule]| under(rules, false, |it| it.permits_on_any(Write, ResourceType::Topic));
    assert!(may(&[(Allow, "ann", Write, "s+"), (Deny, "ann", Write, "sa+"), (Deny, "ann", Write, "s")]));
    assert!(!may(&[(Allow, "ann", Write, "sales"), (Deny, "*", Write, "sa+"), (Allow, "ann", Read, "*")]));
}
