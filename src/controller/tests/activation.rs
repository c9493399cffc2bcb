use klamm_protocol::records::metadata::{FeatureLevelRecord, NoOpRecord};

use super::*;

#[test]
fn an_empty_log_is_seeded_once_inside_a_transaction() {
    let (oldest, latest) = (MetadataVersion::OLDEST, MetadataVersion::LATEST);
    let first = Cluster::activate(Log::default(), &[], None, &oldest.bootstrap_records()).unwrap();
    let seeded = ["BeginTransactionRecord", "FeatureLevelRecord", "EndTransactionRecord"];
    assert_eq!(first.log.record_types(), seeded);

    let second = Cluster::activate(first.log, &[], None, &latest.bootstrap_records()).unwrap();
    assert_eq!(second.log.record_types(), seeded);
    assert_eq!(second.image().features().metadata_version(), Some(oldest));
}

#[test]
fn a_seeding_that_was_cut_short_starts_again() {
    let mut torn = Log::default();
    torn.append(Cluster::of(0).log.batches[0][..2].to_vec());
    let cluster = Cluster::activate(torn, &[], None, &MetadataVersion::OLDEST.bootstrap_records()).unwrap();
    assert_eq!(cluster.log.record_types()[2..4], ["AbortTransactionRecord", "BeginTransactionRecord"]);
    assert_eq!(cluster.image().features().metadata_version(), Some(MetadataVersion::OLDEST));
}

#[test]
fn a_bootstrap_that_we_cannot_honour_is_refused() {
    let refusal = |extra: Option<MetadataRecord>| {
        let records = extra.map(|extra| [MetadataVersion::LATEST.bootstrap_records(), vec![extra]].concat());
        Cluster::activate(Log::default(), &[], None, &records.unwrap_or_default()).err().unwrap().to_string()
    };
    let groups = FeatureLevelRecord { name: "share.version".into(), feature_level: 1 };
    assert!(refusal(None).contains("klamm storage format"));
    assert!(refusal(Some(groups.into())).contains("share.version=1"));
    assert!(refusal(Some(NoOpRecord {}.into())).contains("NoOpRecord"));
}

#[test]
fn a_decision_too_large_for_a_batch_shows_whole_or_not_at_all() {
    let mut cluster = Cluster::of(1);
    let mut torn = cluster.log.clone();
    let padded = format!("{}5", " ".repeat(30_000));
    let topics =
        (0..300).map(|number| configured(topic(&format!("t{number}"), 1, 1), "retention.ms", Some(&padded)));
    cluster.create(topics.collect::<Vec<_>>());
    assert_eq!(cluster.image().topics().count(), 300);

    let batches = &cluster.log.batches[torn.batches.len()..];
    assert_eq!(batches.len(), 3);
    assert!(batches.iter().all(|batch| batch.iter().map(Bytes::len).sum::<usize>() < 8 << 20));

    batches[..2].iter().for_each(|batch| torn.append(batch.clone()));
    let mut successor = Cluster::activate(torn, &[], None, &[]).unwrap();
    assert_eq!(successor.image().topics().count(), 0);
    assert_eq!(successor.create([topic("t0", 1, 1)])[0].error_code, ErrorCode::NONE);
}

#[test]
fn a_new_controller_gives_each_broker_a_full_session() {
    let quiet = [("metadata.max.idle.interval.ms", "0"), ("auto.leader.rebalance.enable", "false")];
    let mut cluster = Cluster::activate(Cluster::of(1).log, &quiet, None, &[]).unwrap();
    assert_eq!(cluster.register(&registration(1, 2)), ErrorCode::DUPLICATE_BROKER_REGISTRATION);
    cluster.wait(SESSION - Duration::from_millis(1));
    assert!(!cluster.broker(1).fenced);
    cluster.wait(Duration::from_millis(1));
    assert!(cluster.broker(1).fenced);
    assert_eq!(cluster.controller.next_deadline(), Instant::NEVER);
}

#[test]
fn a_restarted_combined_node_registers_at_once_and_inherits_no_leadership() {
    let mut cluster = Cluster::of(2);
    cluster.create([assigned("t", &[(0, &[1])])]);
    let mut cluster = cluster.fail_over(Some((NodeId(1), Uuid(2))));
    assert_eq!(cluster.register(&registration(2, 2)), ErrorCode::DUPLICATE_BROKER_REGISTRATION);

    assert_eq!(cluster.register(&registration(1, 2)), ErrorCode::NONE);
    assert_eq!(cluster.leadership("t"), (None, 1, vec![]));
    cluster.send(cluster.beat(1));
    assert_eq!(cluster.leadership("t"), (Some(1), 2, vec![1]));
}

#[test]
fn a_combined_node_that_regains_the_quorum_keeps_its_own_broker() {
    let mut cluster = Cluster::of(1).fail_over(Some((NodeId(1), Uuid(1))));
    cluster.wait(Duration::from_secs(1));
    assert!(!cluster.broker(1).fenced);
}

#[test]
fn without_fast_failover_a_combined_node_waits_out_its_own_previous_session() {
    let (off, local) = ([("klamm.fast.failover", "false")], Some((NodeId(1), Uuid(2))));
    let mut cluster = Cluster::activate(Cluster::of(1).log, &off, local, &[]).unwrap();
    assert_eq!(cluster.register(&registration(1, 2)), ErrorCode::DUPLICATE_BROKER_REGISTRATION);
}

#[test]
fn a_new_cluster_with_eligible_leader_replicas_has_one_min_isr_from_the_start() {
    let cluster = Cluster::with(0, &[("min.insync.replicas", "2")]);
    assert_eq!(cluster.log.record_types()[5..], ["ConfigRecord", "EndTransactionRecord"]);
    assert_eq!(cluster.image().broker_config(None)["min.insync.replicas"], "2");
}

#[test]
fn an_idle_controller_keeps_the_log_growing() {
    let mut cluster = Cluster::of(0);
    let seeded = cluster.log.record_types().len();
    (0..10).for_each(|_| cluster.wait(Duration::from_millis(100)));
    assert_eq!(cluster.log.record_types()[seeded..], ["NoOpRecord"; 2]);
}
