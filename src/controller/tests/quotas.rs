use std::collections::BTreeSet;

use super::*;
use crate::Allowance;

type Entity<'a> = &'a [(&'a str, Option<&'a str>)];

const ANN: Entity<'_> = &[("user", Some("ann"))];

/// `None` removes a quota.
fn entry(entity: Entity<'_>, ops: &[(&str, Option<f64>)]) -> AlterClientQuotasEntry {
    let part = |&(kind, name): &(&str, Option<&str>)| QuotaEntityPart {
        entity_type: kind.into(),
        entity_name: name.map(Into::into),
    };
    let op = |&(key, value): &(&str, Option<f64>)| QuotaOp {
        key: key.into(),
        value: value.unwrap_or_default(),
        remove: value.is_none(),
    };
    AlterClientQuotasEntry { entity: entity.iter().map(part).collect(), ops: ops.iter().map(op).collect() }
}

fn alter(cluster: &mut Cluster, entries: Vec<AlterClientQuotasEntry>, validate_only: bool) -> Vec<ErrorCode> {
    let (request, hosts) =
        (AlterClientQuotasRequest { entries, validate_only }, BTreeSet::from(["known".into()]));
    let reply = cluster.decide(|controller, turn| controller.alter_client_quotas(&request, &hosts, turn));
    reply.entries.iter().map(|result| result.error_code).collect()
}

#[test]
fn quotas_are_set_and_removed_for_each_entity_that_is_valid() {
    let mut cluster = Cluster::of(0);
    let entries = vec![
        entry(&[("user", None), ("client-id", Some("app"))], &[("request_percentage", Some(0.5))]),
        entry(&[("ip", Some("known"))], &[("connection_creation_rate", Some(3.0))]),
        entry(ANN, &[("producer_byte_rate", Some(-1.0))]),
    ];
    let expected = [ErrorCode::NONE, ErrorCode::NONE, ErrorCode::INVALID_REQUEST];
    assert_eq!(alter(&mut cluster, entries.clone(), true), expected);
    assert_eq!(cluster.image().quotas().count(), 0);
    assert_eq!(alter(&mut cluster, entries, false), expected);
    assert_eq!(Vec::from_iter(cluster.image().quotas().map(|(.., value)| value)), [0.5, 3.0]);
    alter(
        &mut cluster,
        vec![entry(&[("client-id", Some("app")), ("user", None)], &[("request_percentage", None)])],
        false,
    );
    assert_eq!(cluster.image().quotas().count(), 1);
}

#[test]
fn one_fault_refuses_all_the_changes_of_its_entity() {
    let (mut cluster, good) = (Cluster::of(0), ("consumer_byte_rate", Some(1.0)));
    let bad_ops = [
        good,
        ("connection_creation_rate", Some(1.0)),
        ("producer_byte_rate", Some(1.5)),
        ("producer_byte_rate", Some(1e19)),
        ("producer_byte_rate", Some(1e-7)),
        ("request_percentage", Some(0.0)),
        ("request_percentage", Some(f64::NAN)),
    ];
    let bad_entities: [Entity<'_>; 5] = [
        &[],
        &[("group", None)],
        &[("user", Some(""))],
        &[("user", None), ("user", None)],
        &[("user", None), ("ip", None)],
    ];
    let requests = (bad_ops.map(|bad| vec![entry(ANN, &[good, bad])]).into_iter())
        .chain(bad_entities.map(|entity| vec![entry(entity, &[good])]))
        .chain([vec![entry(&[("ip", Some("unknown"))], &[("connection_creation_rate", Some(1.0))])]])
        .chain([vec![entry(ANN, &[good]); 2]]);
    for entries in requests {
        assert_eq!(alter(&mut cluster, entries.clone(), false), [ErrorCode::INVALID_REQUEST], "{entries:?}");
    }
    assert_eq!(cluster.image().quotas().count(), 0);
}

#[test]
fn a_topic_may_overdraw_the_allowance_and_those_after_it_are_refused() {
    let mut cluster = Cluster::of(1);
    cluster.controller.allowance = Allowance { limit: Some(4.0), ..Allowance::default() };
    let results = cluster.create([topic("a", 4, 1), topic("b", 9, 1), topic("c", 1, 1)]);
    let codes = Vec::from_iter(results.iter().map(|result| result.error_code));
    assert_eq!(codes, [ErrorCode::NONE, ErrorCode::NONE, ErrorCode::THROTTLING_QUOTA_EXCEEDED]);
    assert_eq!(cluster.controller.allowance, Allowance { limit: Some(4.0), spent: 13, has_refused: true });
    assert!(cluster.image().topic("c").is_none());
}
