use klamm_config::ResourceKind::{self, Broker, Group, Topic};

use super::elections::{last_replica_standing, state};
use super::*;
use crate::{Alteration, SET};

const MIN_ISR: &str = "min.insync.replicas";
const OK: ErrorCode = ErrorCode::NONE;

/// A value of `None` deletes.
fn change(
    kind: ResourceKind,
    name: &str,
    settings: &[(&str, Option<&str>)],
) -> IncrementalAlterConfigsResource {
    let configs = settings.iter().map(|&(name, value)| IncrementalAlterableConfig {
        name: name.into(),
        config_operation: if value.is_some() { SET } else { 1 },
        value: value.map(Into::into),
    });
    IncrementalAlterConfigsResource {
        resource_type: kind as i8,
        resource_name: name.into(),
        configs: configs.collect(),
    }
}

fn of(resources: impl Into<Vec<IncrementalAlterConfigsResource>>) -> Alteration {
    Alteration { resources: resources.into(), replaces: false, validate_only: false }
}

impl Cluster {
    fn alter_settings(&mut self, alteration: Alteration) -> Vec<ErrorCode> {
        let results = self.decide(|controller, turn| controller.alter_configs(&alteration, turn));
        results.into_iter().map(|result| result.error_code).collect()
    }

    pub(super) fn set(
        &mut self,
        kind: ResourceKind,
        name: &str,
        key: &str,
        value: Option<&str>,
    ) -> ErrorCode {
        self.alter_settings(of([change(kind, name, &[(key, value)])]))[0]
    }
}

#[test]
fn each_resource_changes_whole_or_not_at_all_and_only_validating_changes_nothing() {
    let mut cluster = Cluster::replicated();
    let (good, session) = (("log.roll.ms", Some("5")), [("consumer.session.timeout.ms", Some("50000"))]);
    let resources = [
        change(Broker, "1", &[good, ("num.io.threads", Some("0"))]),
        change(Broker, "2", &[good]),
        change(Broker, "9", &[good]),
        change(Topic, "absent", &[("segment.ms", Some("5"))]),
        change(Group, "twice", &session),
        change(Group, "twice", &session),
    ];
    let (malformed, unknown) = (ErrorCode::INVALID_REQUEST, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
    let expected = [malformed, OK, ErrorCode::BROKER_ID_NOT_REGISTERED, unknown, malformed, malformed];
    let end = cluster.log.end;
    assert_eq!(cluster.alter_settings(Alteration { validate_only: true, ..of(resources.clone()) }), expected);
    assert_eq!(cluster.log.end, end);
    assert_eq!(cluster.alter_settings(of(resources)), expected);
    assert_eq!(cluster.log.end, end + 1);
    assert_eq!(cluster.image().broker_config(Some(NodeId(2)))["log.roll.ms"], "5");
}

#[test]
fn a_change_that_changes_nothing_is_answered_only_after_a_commit() {
    let mut cluster = Cluster::replicated();
    assert_eq!(cluster.set(Topic, "t", MIN_ISR, Some("2")), OK);
    assert_eq!(cluster.log.record_types().last(), Some(&"NoOpRecord"));
}

#[test]
fn with_an_elr_the_cluster_keeps_one_min_isr_and_no_broker_has_its_own() {
    let mut cluster = Cluster::replicated();
    let replacing = |settings| Alteration { replaces: true, ..of([change(Broker, "", settings)]) };
    assert_eq!(cluster.set(Broker, "1", MIN_ISR, Some("2")), ErrorCode::INVALID_CONFIG);
    assert_eq!(cluster.set(Broker, "", MIN_ISR, None), ErrorCode::INVALID_CONFIG);
    assert_eq!(cluster.alter_settings(replacing(&[("log.roll.ms", Some("5"))])), [ErrorCode::INVALID_CONFIG]);
    assert_eq!(cluster.set(Broker, "", "log.roll.ms", Some("5")), OK);
    assert_eq!(cluster.alter_settings(replacing(&[(MIN_ISR, Some("3"))])), [OK]);
    assert_eq!(Vec::from_iter(cluster.image().broker_config(None).values()), ["3"]);
    assert_eq!(Cluster::at(MetadataVersion::OLDEST, 1, &[]).set(Broker, "1", MIN_ISR, Some("2")), OK);
}

#[test]
fn a_new_min_isr_clears_the_elr_but_strands_no_partition_that_waits_for_it() {
    for (kind, name) in [(Topic, "t"), (Broker, "")] {
        let mut cluster = last_replica_standing();
        assert_eq!(cluster.set(kind, name, MIN_ISR, Some("1")), OK);
        assert_eq!(state(&cluster), (Some(1), vec![1], vec![], vec![]));

        let mut cluster = last_replica_standing();
        cluster.kill(1);
        assert_eq!(cluster.set(kind, name, MIN_ISR, Some("1")), OK);
        cluster.restart(2, Stop::Clean);
        assert_eq!(cluster.partition("t", 0).leader, Some(NodeId(2)));
    }
}

#[test]
fn allowing_unclean_election_elects_in_the_same_decision() {
    for (kind, name) in [(Topic, "t"), (Broker, "")] {
        let mut cluster = last_replica_standing();
        cluster.kill(1);
        cluster.restart(3, Stop::Clean);
        assert_eq!(cluster.partition("t", 0).leader, None);
        assert_eq!(cluster.set(kind, name, "unclean.leader.election.enable", Some("true")), OK);
        assert_eq!(state(&cluster), (Some(3), vec![3], vec![], vec![]));
    }
}
