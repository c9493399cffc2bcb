use bytes::Bytes;
use klamm_protocol::records::metadata::*;
use klamm_protocol::{BrokerEpoch, DirectoryId, NodeId, Offset, ProducerId, Uuid};

use super::*;

fn epochs(log: &Log, name: &str, index: i32) -> (i32, i32) {
    let partition = log.image().topic(name).unwrap().partition(index).unwrap();
    (partition.leader_epoch.0, partition.partition_epoch)
}

fn broker(epoch: i64) -> MetadataRecord {
    RegisterBrokerRecord { broker_id: NodeId(1), broker_epoch: BrokerEpoch(epoch), ..Default::default() }
        .into()
}

fn broker_change(epoch: i64) -> BrokerRegistrationChangeRecord {
    BrokerRegistrationChangeRecord {
        broker_id: NodeId(1),
        broker_epoch: BrokerEpoch(epoch),
        ..Default::default()
    }
}

#[test]
fn the_leader_epoch_rises_whenever_a_change_names_a_leader() {
    let mut log = Log::of([topic("t", 1), partition(1, 0).into()]);
    log.append(PartitionChangeRecord { isr: Some(vec![NodeId(1)]), ..change(1, 0) });
    assert_eq!(epochs(&log, "t", 0), (0, 1));
    log.append(PartitionChangeRecord { leader: NodeId(1), ..change(1, 0) });
    assert_eq!(epochs(&log, "t", 0), (1, 2), "even the same leader");
    log.append(PartitionChangeRecord { leader: NodeId::NONE, ..change(1, 0) });
    assert_eq!(epochs(&log, "t", 0), (2, 3), "even no leader");

    let partition = log.image().topic("t").unwrap().partition(0).unwrap();
    assert_eq!((partition.leader, &partition.isr), (None, &vec![NodeId(1)]));
}

#[test]
fn clearing_the_elr_counts_as_a_change_only_where_there_was_one() {
    let with_elr =
        |topic| PartitionRecord { eligible_leader_replicas: Some(vec![NodeId(2)]), ..partition(topic, 0) };
    let mut log = Log::of([topic("a", 1), with_elr(1).into(), partition(1, 1).into()]);
    log.append(topic("b", 2));
    log.append(with_elr(2));
    let all = |log: &Log| [epochs(log, "a", 0), epochs(log, "a", 1), epochs(log, "b", 0)];

    log.append(ClearElrRecord { topic_name: "a".into() });
    assert_eq!(all(&log), [(0, 1), (0, 0), (0, 0)]);
    log.append(ClearElrRecord { topic_name: String::new() });
    assert_eq!(all(&log), [(0, 1), (0, 0), (0, 1)]);
    assert!(log.image().topic("b").unwrap().partition(0).unwrap().elr.is_empty());
}

#[test]
fn every_replica_has_a_directory_even_from_records_that_have_none() {
    let mut log = Log::of([topic("t", 1), partition(1, 0).into()]);
    log.append(PartitionChangeRecord {
        replicas: Some(vec![NodeId(1), NodeId(2), NodeId(3)]),
        ..change(1, 0)
    });
    let partition = log.image().topic("t").unwrap().partition(0).unwrap();
    assert_eq!(partition.directories, [DirectoryId::MIGRATING; 3]);
}

#[test]
fn a_topic_takes_its_settings_and_its_claim_on_a_name_with_it() {
    let mut log = Log::of([topic("a.b", 1), setting("a.b", "retention.ms", Some("5")).into()]);
    assert_eq!(log.image().topic_config("a.b")["retention.ms"], "5");
    assert_eq!(log.image().topic_colliding_with("a_b"), Some("a.b"));
    assert_eq!(log.image().topic_colliding_with("a.b"), None);
    assert_eq!(log.image().topic_colliding_with("a_a"), None);

    log.append(removal(1));
    assert_eq!(log.image().topic_colliding_with("a_b"), None);
    log.append(topic("a.b", 2));
    assert!(log.image().topic_config("a.b").is_empty());
    assert_eq!(log.image().topic_by_id(id(1)), None);
}

#[test]
fn a_transaction_shows_when_it_ends_and_never_if_it_is_aborted() {
    let mut log = Log::of([topic("before", 1), BeginTransactionRecord::default().into(), topic("kept", 2)]);
    assert_eq!((log.image().topic("kept"), log.image().offset()), (None, Offset(0)));
    log.append(EndTransactionRecord {});
    assert_eq!(log.image().offset(), Offset(3));

    log.append(BeginTransactionRecord::default());
    log.append(topic("dropped", 3));
    log.append(removal(1));
    log.replay.set_kraft_version(1);
    log.append(AbortTransactionRecord::default());
    assert_eq!(log.image().topics().map(|topic| &*topic.name).collect::<Vec<_>>(), ["before", "kept"]);
    assert_eq!(log.image().offset(), Offset(7));
    assert_eq!(log.image().features().level(crate::KRAFT_VERSION), 1, "control records are not part of it");
}

#[test]
fn old_and_new_records_change_a_broker_alike() {
    let (id, epoch) = (NodeId(1), BrokerEpoch(7));
    let state =
        |log: &Log| log.image().broker(id).map(|broker| (broker.fenced, broker.in_controlled_shutdown));
    let mut log = Log::of([broker(7), UnfenceBrokerRecord { id, epoch }.into()]);
    assert_eq!(state(&log), Some((false, false)));
    log.append(BrokerRegistrationChangeRecord { in_controlled_shutdown: 1, ..broker_change(7) });
    assert_eq!(state(&log), Some((false, true)));
    log.append(FenceBrokerRecord { id, epoch });
    assert_eq!(state(&log), Some((true, true)));

    let disks = vec![DirectoryId(Uuid(500))];
    log.append(BrokerRegistrationChangeRecord { log_dirs: disks.clone(), ..broker_change(7) });
    log.append(BrokerRegistrationChangeRecord { cordoned_log_dirs: Some(disks.clone()), ..broker_change(7) });
    let broker = log.image().broker(id).unwrap();
    assert_eq!((&broker.directories, broker.cordoned_directories.as_ref()), (&disks, Some(&disks)));

    log.append(UnregisterBrokerRecord { broker_id: id, broker_epoch: epoch });
    assert_eq!(state(&log), None);
}

#[test]
fn credentials_tokens_acls_and_quotas_are_kept_until_they_are_removed() {
    let quota = |kinds: [&str; 2], remove| ClientQuotaRecord {
        entity: kinds
            .map(|kind| ClientQuotaEntityData { entity_type: kind.into(), entity_name: None })
            .into(),
        key: "producer_byte_rate".into(),
        value: 1.0,
        remove,
    };
    let counts = |image: &Image| {
        let (users, tokens) = (image.scram_credentials().count(), image.delegation_tokens().count());
        [users, tokens, image.acls().count(), image.quotas().count()]
    };
    let mut log = Log::of([
        UserScramCredentialRecord { name: "ada".into(), mechanism: 1, ..Default::default() }.into(),
        UserScramCredentialRecord { name: "ada".into(), mechanism: 2, ..Default::default() }.into(),
        DelegationTokenRecord { token_id: "token".into(), ..Default::default() }.into(),
        AccessControlEntryRecord { id: Uuid(9), ..Default::default() }.into(),
        quota(["user", "client-id"], false).into(),
    ]);
    assert_eq!(counts(log.image()), [2, 1, 1, 1]);
    assert!(!format!("{:?}", log.replay).contains("ada"));

    log.append(RemoveUserScramCredentialRecord { name: "ada".into(), mechanism: 1 });
    log.append(RemoveDelegationTokenRecord { token_id: "token".into() });
    log.append(RemoveAccessControlEntryRecord { id: Uuid(9) });
    log.append(quota(["client-id", "user"], true));
    assert_eq!(counts(log.image()), [1, 0, 0, 0]);
}

#[test]
fn a_record_that_contradicts_the_log_is_an_error_and_changes_nothing() {
    let block = |end| ProducerIdsRecord { next_producer_id: ProducerId(end), ..Default::default() }.into();
    let worn_out = PartitionRecord { partition_epoch: i32::MAX, ..partition(1, 1) };
    let mut log = Log::of([broker(7), topic("t", 1), partition(1, 0).into(), worn_out.into(), block(2000)]);
    let before = log.image().clone();
    let contradictions: [MetadataRecord; 18] = [
        topic("t", 2),
        topic("other", 1),
        topic("../escape", 2),
        topic(crate::METADATA_TOPIC, 2),
        removal(2),
        partition(2, 0).into(),
        partition(1, -1).into(),
        PartitionRecord { directories: vec![DirectoryId::LOST], ..partition(1, 2) }.into(),
        change(1, 5).into(),
        change(1, 1).into(),
        PartitionChangeRecord { leader_recovery_state: 9, ..change(1, 0) }.into(),
        ClearElrRecord { topic_name: "other".into() }.into(),
        broker_change(6).into(),
        BrokerRegistrationChangeRecord { fenced: -1, in_controlled_shutdown: 9, ..broker_change(7) }.into(),
        UnregisterBrokerRecord { broker_id: NodeId(2), broker_epoch: BrokerEpoch(7) }.into(),
        block(1000),
        EndTransactionRecord {}.into(),
        AbortTransactionRecord::default().into(),
    ];
    for record in contradictions {
        let error = log.try_append(record.clone()).expect_err(&format!("{record:?}")).to_string();
        assert!(error.contains("offset 5") && error.contains(record.name()), "{error}");
        assert_eq!(log.image(), &before, "{record:?}");
    }
    log.append(BeginTransactionRecord::default());
    assert!(log.try_append(BeginTransactionRecord::default()).is_err());
}

#[test]
fn an_unknown_or_damaged_record_stops_the_replay() {
    for value in [&[1, 99, 0, 0][..], &[1, 2, 7, 0], &[1, 2, 0, 9, b't'], &[]] {
        let error = Replay::default().apply_bytes(Offset(3), Bytes::from_static(value)).unwrap_err();
        assert!(error.to_string().contains("offset 3 cannot be read"), "{error}");
    }
}

#[test]
fn the_records_of_an_image_hold_every_kind_of_state() {
    let endpoint = BrokerEndpoint { name: "A".into(), host: "h".into(), port: 1, security_protocol: 2 };
    let mut log = Log::of([
        level(crate::ELR_VERSION, 1),
        level(crate::METADATA_VERSION, 30),
        RegisterBrokerRecord {
            broker_id: NodeId(1),
            broker_epoch: BrokerEpoch(5),
            incarnation_id: Uuid(6),
            end_points: vec![endpoint],
            features: vec![BrokerFeature {
                name: "f".into(),
                min_supported_version: 1,
                max_supported_version: 2,
            }],
            rack: Some("r".into()),
            log_dirs: vec![DirectoryId(Uuid(700))],
            ..Default::default()
        }
        .into(),
        RegisterControllerRecord { controller_id: NodeId(9), ..Default::default() }.into(),
        topic("a.b", 1),
        partition(1, 0).into(),
        setting("a.b", "retention.ms", Some("1")).into(),
        ConfigRecord { resource_type: crate::BROKER_RESOURCE, ..setting("", "log.roll.ms", Some("2")) }
            .into(),
        ProducerIdsRecord { next_producer_id: ProducerId(3000), ..Default::default() }.into(),
        UserScramCredentialRecord { name: "u".into(), ..Default::default() }.into(),
        DelegationTokenRecord { token_id: "t".into(), ..Default::default() }.into(),
        AccessControlEntryRecord { id: Uuid(8), ..Default::default() }.into(),
        ClientQuotaRecord {
            entity: vec![ClientQuotaEntityData { entity_type: "user".into(), entity_name: None }],
            key: "producer_byte_rate".into(),
            value: 1.5,
            remove: false,
        }
        .into(),
    ]);
    let cordoned_log_dirs = Some(vec![DirectoryId(Uuid(700))]);
    log.append(BrokerRegistrationChangeRecord {
        fenced: -1,
        in_controlled_shutdown: 1,
        cordoned_log_dirs,
        ..broker_change(5)
    });
    log.append(PartitionChangeRecord {
        leader: NodeId::NONE,
        isr: Some(Vec::new()),
        adding_replicas: Some(vec![NodeId(2)]),
        removing_replicas: Some(vec![NodeId(1)]),
        leader_recovery_state: 1,
        eligible_leader_replicas: Some(vec![NodeId(2)]),
        last_known_elr: Some(vec![NodeId(1)]),
        ..change(1, 0)
    });
    log.replay.set_kraft_version(1);

    assert_eq!(log.image().records().next(), Some(level(crate::METADATA_VERSION, 30)));
    let mut loaded = Log::of(log.image().records());
    assert_eq!(loaded.image().features().level(crate::KRAFT_VERSION), 0, "that is the quorum's to store");
    loaded.replay.set_kraft_version(1);
    loaded.replay.skip_to(log.image().offset());
    assert!(loaded.image() == log.image());
}
