use std::collections::BTreeSet;

use klamm_protocol::TopicId;

use super::*;

impl Cluster {
    fn grow(&mut self, name: &str, count: i32, chosen: Option<&[&[i32]]>) -> ErrorCode {
        let assignments =
            chosen.map(|all| all.iter().map(|ids| CreatePartitionsAssignment { broker_ids: nodes(ids) }));
        let topic =
            CreatePartitionsTopic { name: name.into(), count, assignments: assignments.map(Vec::from_iter) };
        let request = CreatePartitionsRequest { topics: vec![topic], ..Default::default() };
        self.decide(|controller, turn| controller.create_partitions(&request, turn)).results[0].error_code
    }

    fn delete(&mut self, version: i16, targets: &[(Option<&str>, TopicId)]) -> Vec<ErrorCode> {
        let topics =
            targets.iter().map(|&(name, topic_id)| DeleteTopicState { name: name.map(Into::into), topic_id });
        let request = DeleteTopicsRequest { topics: topics.collect(), ..Default::default() };
        let reply = self.decide(|controller, turn| controller.delete_topics(&request, version, turn));
        reply.responses.iter().map(|result| result.error_code).collect()
    }
}

#[test]
fn a_new_topic_takes_the_defaults_and_reports_where_its_settings_come_from() {
    let settings =
        [("num.partitions", "3"), ("default.replication.factor", "2"), ("log.retention.hours", "1")];
    let mut cluster = Cluster::with(2, &settings);
    let result = cluster.create([configured(topic("t", -1, -1), "segment.ms", Some("20000"))]).remove(0);
    assert_eq!(
        (result.error_code, result.num_partitions, result.replication_factor),
        (ErrorCode::NONE, 3, 2)
    );
    assert_eq!(cluster.image().topic_by_id(result.topic_id).unwrap().partition_count(), 3);
    assert_eq!(cluster.image().topic_config("t")["segment.ms"], "20000");

    let configs = result.configs.unwrap();
    let reported = ["segment.ms", "retention.ms", "cleanup.policy"].map(|name| {
        let entry = configs.iter().find(|entry| entry.name == name).unwrap();
        (entry.value.as_deref().unwrap(), entry.config_source)
    });
    assert_eq!(reported, [("20000", 1), ("3600000", 4), ("delete", 5)]);
}

#[test]
fn a_bad_topic_gets_kafkas_error_code_and_leaves_no_trace() {
    let mut cluster = Cluster::of(2);
    cluster.create([topic("a.b", 1, 1)]);
    cluster.fence(2);
    let end = cluster.log.end;
    let unknown_key = |topic| configured(topic, "no.such.key", Some("1"));
    let cases = [
        (
            ErrorCode::INVALID_TOPIC_EXCEPTION,
            ["", ".", "..", "a/b", "é", "a_b"].map(|name| topic(name, 0, 0)).into(),
        ),
        (ErrorCode::INVALID_TOPIC_EXCEPTION, vec![topic(&"x".repeat(250), 1, 1)]),
        (ErrorCode::TOPIC_ALREADY_EXISTS, vec![unknown_key(topic("a.b", 0, 0))]),
        (ErrorCode::INVALID_CONFIG, vec![unknown_key(topic("x", 0, 0))]),
        (
            ErrorCode::INVALID_CONFIG,
            [None, Some("soon")].map(|to| configured(topic("x", 1, 1), "flush.ms", to)).into(),
        ),
        (ErrorCode::INVALID_REPLICATION_FACTOR, vec![topic("x", 0, 0), topic("x", 1, -2), topic("x", 1, 3)]),
        (ErrorCode::INVALID_PARTITIONS, vec![topic("x", 0, 3), topic("x", -2, 1)]),
        (ErrorCode::POLICY_VIOLATION, vec![topic("x", 10_000, 1), topic("x", i32::MAX, 0)]),
        (
            ErrorCode::INVALID_REQUEST,
            vec![
                topic("__cluster_metadata", 1, 1),
                CreatableTopic { num_partitions: 1, ..assigned("x", &[(0, &[1])]) },
                CreatableTopic { replication_factor: 1, ..assigned("x", &[(0, &[1])]) },
            ],
        ),
        (
            ErrorCode::INVALID_REPLICA_ASSIGNMENT,
            vec![
                assigned("x", &[(0, &[])]),
                assigned("x", &[(0, &[1, 3])]),
                assigned("x", &[(0, &[1, 1])]),
                assigned("x", &[(0, &[2])]),
                assigned("x", &[(1, &[1])]),
                assigned("x", &[(0, &[1]), (0, &[1])]),
                assigned("x", &[(0, &[1]), (1, &[1, 2])]),
            ],
        ),
    ];
    for (code, topics) in cases {
        for topic in topics {
            let result = cluster.create([topic.clone()]).remove(0);
            assert_eq!(
                (result.error_code, cluster.log.end),
                (code, end),
                "{topic:?}: {:?}",
                result.error_message
            );
        }
    }
}

#[test]
fn one_bad_topic_does_not_stop_the_others_but_too_many_partitions_do() {
    let mut cluster = Cluster::of(1);
    let codes =
        |results: Vec<CreatableTopicResult>| results.iter().map(|one| one.error_code).collect::<Vec<_>>();
    let results =
        cluster.create([topic("twice", 1, 1), topic("..", 1, 1), topic("twice", 1, 1), topic("ok", 1, 1)]);
    assert_eq!(
        codes(results),
        [ErrorCode::INVALID_TOPIC_EXCEPTION, ErrorCode::NONE, ErrorCode::INVALID_REQUEST]
    );
    let results = cluster.create([topic("a", 5000, 1), topic("b", 4999, 1)]);
    assert_eq!(codes(results), [ErrorCode::POLICY_VIOLATION; 2]);
    assert_eq!(cluster.image().topics().map(|topic| &*topic.name).collect::<Vec<_>>(), ["ok"]);
}

#[test]
fn a_request_for_too_many_topics_is_refused_whole_with_a_reply_that_stays_small() {
    let mut cluster = Cluster::of(1);
    let results = cluster.create(vec![topic("t", 1, 1); 10_002]);
    assert!(results.iter().all(|result| result.error_code == ErrorCode::POLICY_VIOLATION));
    let explained = results.iter().filter(|result| result.error_message.is_some()).count();
    assert_eq!((results.len(), explained), (10_002, 10_000));
    let targets = vec![(Some("t"), TopicId::ZERO); 10_001];
    assert_eq!(cluster.delete(6, &targets), vec![ErrorCode::POLICY_VIOLATION; 10_001]);
}

#[test]
fn validation_alone_writes_nothing() {
    let mut cluster = Cluster::of(1);
    cluster.create([topic("old", 1, 1)]);
    let end = cluster.log.end;
    let create =
        CreateTopicsRequest { topics: vec![topic("new", 9999, 1)], validate_only: true, timeout_ms: 1 };
    let created = cluster.decide(|controller, turn| controller.create_topics(&create, turn));
    let wider = CreatePartitionsTopic { name: "old".into(), count: 2, assignments: None };
    let grow = CreatePartitionsRequest { topics: vec![wider], validate_only: true, timeout_ms: 1 };
    let grown = cluster.decide(|controller, turn| controller.create_partitions(&grow, turn));
    assert_eq!((created.topics[0].num_partitions, grown.results[0].error_code), (9999, ErrorCode::NONE));
    assert_eq!(cluster.log.end, end);
}

#[test]
fn leaders_and_replicas_are_spread_evenly_over_the_unfenced_brokers() {
    let mut cluster = Cluster::of(5);
    cluster.fence(5);
    cluster.create([topic("t", 12, 3)]);
    let partitions: Vec<_> = (0..12).map(|index| cluster.partition("t", index)).collect();
    for id in nodes(&[1, 2, 3, 4]) {
        let led: Vec<_> = partitions.iter().filter(|partition| partition.leader == Some(id)).collect();
        let successors: BTreeSet<_> = led.iter().map(|partition| partition.replicas[1]).collect();
        let held = partitions.iter().filter(|partition| partition.isr.contains(&id)).count();
        assert_eq!((led.len(), successors.len(), held), (3, 3, 9));
    }
}

#[test]
fn a_fenced_broker_makes_up_the_numbers_but_is_not_in_sync() {
    let mut cluster = Cluster::of(2);
    cluster.fence(1);
    cluster.create([topic("placed", 1, 2), assigned("chosen", &[(0, &[1, 2])])]);
    assert_eq!(cluster.partition("placed", 0).replicas, nodes(&[2, 1]));
    assert_eq!(cluster.leadership("placed"), (Some(2), 0, vec![2]));
    assert_eq!(cluster.leadership("chosen"), (Some(2), 0, vec![2]));
    cluster.fence(2);
    assert_eq!(cluster.create([topic("t", 1, 1)])[0].error_code, ErrorCode::INVALID_REPLICATION_FACTOR);
}

#[test]
fn a_replica_gets_its_directory_only_where_the_broker_has_no_choice() {
    let mut cluster = Cluster::of(1);
    cluster.register(&BrokerRegistrationRequest {
        log_dirs: vec![directory(2), directory(3)],
        ..registration(2, 1)
    });
    cluster.create([assigned("t", &[(0, &[1, 2])])]);
    assert_eq!(cluster.partition("t", 0).directories, [directory(1), DirectoryId::UNASSIGNED]);
}

#[test]
fn a_coordinators_topic_keeps_its_partition_count() {
    let mut cluster = Cluster::of(1);
    for name in ["__consumer_offsets", "__transaction_state"] {
        cluster.create([topic(name, 2, 1)]);
        assert_eq!(cluster.grow(name, 3, None), ErrorCode::INVALID_PARTITIONS);
    }
}

#[test]
fn a_topic_only_grows_and_keeps_its_replication_factor() {
    let mut cluster = Cluster::of(2);
    cluster.create([topic("t", 2, 2)]);
    assert_eq!(cluster.grow("other", 3, None), ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
    assert_eq!(
        [2, 1, i32::MIN].map(|count| cluster.grow("t", count, None)),
        [ErrorCode::INVALID_PARTITIONS; 3]
    );
    assert_eq!(cluster.grow("t", i32::MAX, None), ErrorCode::POLICY_VIOLATION);
    assert_eq!(cluster.grow("t", 4, Some(&[&[1, 2]])), ErrorCode::INVALID_REPLICA_ASSIGNMENT);
    assert_eq!(cluster.grow("t", 4, Some(&[&[1, 2], &[1]])), ErrorCode::INVALID_REPLICA_ASSIGNMENT);

    assert_eq!(cluster.grow("t", 3, Some(&[&[2, 1]])), ErrorCode::NONE);
    assert_eq!(cluster.grow("t", 5, None), ErrorCode::NONE);
    assert_eq!(cluster.partition("t", 2).replicas, nodes(&[2, 1]));
    assert_eq!(cluster.partition("t", 4).isr.len(), 2);
}

#[test]
fn a_deleted_topic_comes_back_with_a_new_id_and_no_settings() {
    let mut cluster = Cluster::of(1);
    let old = cluster.create([configured(topic("a", 1, 1), "retention.ms", Some("5")), topic("b", 1, 1)]);
    assert_eq!(
        cluster.delete(6, &[(Some("a"), TopicId::ZERO), (None, old[1].topic_id)]),
        [ErrorCode::NONE; 2]
    );
    assert_eq!(cluster.image().topics().count(), 0);

    assert_ne!(cluster.create([topic("a", 1, 1)])[0].topic_id, old[0].topic_id);
    assert!(cluster.image().topic_config("a").is_empty());
    assert_eq!(cluster.delete(6, &[(None, old[0].topic_id)]), [ErrorCode::UNKNOWN_TOPIC_ID]);
    assert_eq!(cluster.delete(6, &[(Some("b"), TopicId::ZERO)]), [ErrorCode::UNKNOWN_TOPIC_OR_PARTITION]);
}

#[test]
fn an_ambiguous_deletion_deletes_nothing() {
    let mut cluster = Cluster::of(1);
    let id = cluster.create([topic("t", 1, 1)])[0].topic_id;
    let (by_name, by_id) = ((Some("t"), TopicId::ZERO), (None, id));
    for targets in
        [&[(Some("t"), id)][..], &[(None, TopicId::ZERO)], &[by_name; 3], &[by_id; 2], &[by_name, by_id]]
    {
        assert_eq!(cluster.delete(6, targets), [ErrorCode::INVALID_REQUEST], "{targets:?}");
    }
    assert!(cluster.image().topic("t").is_some());
}

#[test]
fn deletion_can_be_turned_off() {
    let mut cluster = Cluster::with(1, &[("delete.topic.enable", "false")]);
    cluster.create([topic("t", 1, 1)]);
    assert_eq!(cluster.delete(3, &[(Some("t"), TopicId::ZERO)]), [ErrorCode::TOPIC_DELETION_DISABLED]);
    assert_eq!(cluster.delete(2, &[(Some("t"), TopicId::ZERO)]), [ErrorCode::INVALID_REQUEST]);
    assert!(cluster.image().topic("t").is_some());
}
