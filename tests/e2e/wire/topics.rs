use klamm_protocol::messages::*;
use klamm_protocol::{ErrorCode, NodeId, Offset};

use crate::harness::*;

const FROM_TOPIC: i8 = 1;
const FROM_FILE: i8 = 4;
const FROM_DEFAULT: i8 = 5;

fn asking_for(name: &str) -> MetadataRequest {
    MetadataRequest {
        topics: Some(vec![MetadataRequestTopic { name: Some(name.into()), ..rest() }]),
        ..rest()
    }
}

fn deleting(name: &str) -> DeleteTopicsRequest {
    let topics = vec![DeleteTopicState { name: Some(name.into()), ..rest() }];
    DeleteTopicsRequest { topics, timeout_ms: 30_000, ..rest() }
}

#[test]
fn an_empty_list_means_all_topics_only_in_the_first_version_of_metadata() {
    let node = Node::started(&[]);
    let mut connection = node.connect();
    connection.create("t", 1, &[]);
    let mut count =
        |topics, version| connection.call_at(&MetadataRequest { topics, ..rest() }, version).topics.len();
    assert_eq!([count(Some(vec![]), 0), count(Some(vec![]), 1), count(None, 1)], [1, 0, 1]);
}

#[test]
fn a_topic_is_led_by_the_time_its_creation_is_answered() {
    let node = Node::started(&[]);
    let mut connection = node.connect();
    for name in ["a", "b", "c", "d", "e"] {
        let id = only(connection.call(&new_topic(name, 3, &[])).topics).topic_id;
        assert_eq!(connection.append(&Topic { name: name.into(), id }, batch(&["at once"])), 0);
        let described = connection.metadata(name);
        assert_eq!(described.topic_id, id);
        assert_eq!(
            described.partitions.iter().filter(|partition| partition.leader_id == NodeId(1)).count(),
            3
        );
    }
}

/// kafkajs gives up on the UNKNOWN_TOPIC_OR_PARTITION that Kafka answers while it creates the topic.
#[test]
fn metadata_creates_a_topic_and_answers_with_its_leaders() {
    let node = Node::started(&[("num.partitions", "2")]);
    let mut connection = node.connect();
    assert_eq!(connection.metadata("t").error_code, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);

    let created = only(connection.call(&asking_for("t")).topics);
    assert_eq!((created.error_code, created.partitions.len()), (ErrorCode::NONE, 2));
    assert_eq!(connection.append(&Topic { name: "t".into(), id: created.topic_id }, batch(&["at once"])), 0);
    assert_eq!(
        only(connection.call(&asking_for("../t")).topics).error_code,
        ErrorCode::INVALID_TOPIC_EXCEPTION
    );
}

#[test]
fn an_operator_can_forbid_creation_by_metadata_and_deletion() {
    let node = Node::started(&[("auto.create.topics.enable", "false"), ("delete.topic.enable", "false")]);
    let mut connection = node.connect();
    assert_eq!(
        only(connection.call(&asking_for("t")).topics).error_code,
        ErrorCode::UNKNOWN_TOPIC_OR_PARTITION
    );

    connection.create("t", 1, &[]);
    assert_eq!(
        only(connection.call(&deleting("t")).responses).error_code,
        ErrorCode::TOPIC_DELETION_DISABLED
    );
    assert_eq!(connection.metadata("t").partitions.len(), 1);
}

#[test]
fn a_bad_topic_is_refused_and_does_not_come_to_exist() {
    let node = Node::started(&[]);
    let mut connection = node.connect();
    connection.create("a.b", 1, &[]);
    let mut replicated = new_topic("t", 1, &[]);
    replicated.topics[0].replication_factor = 2;
    let cases = [
        (new_topic("../escape", 1, &[]), ErrorCode::INVALID_TOPIC_EXCEPTION),
        (new_topic(&"x".repeat(250), 1, &[]), ErrorCode::INVALID_TOPIC_EXCEPTION),
        (new_topic("a_b", 1, &[]), ErrorCode::INVALID_TOPIC_EXCEPTION),
        (new_topic("a.b", 1, &[]), ErrorCode::TOPIC_ALREADY_EXISTS),
        (new_topic("t", 0, &[]), ErrorCode::INVALID_PARTITIONS),
        (replicated, ErrorCode::INVALID_REPLICATION_FACTOR),
        (new_topic("t", 1, &[("retention.ms", "soon")]), ErrorCode::INVALID_CONFIG),
        (new_topic("t", 1, &[("no.such.key", "1")]), ErrorCode::INVALID_CONFIG),
        (CreateTopicsRequest { validate_only: true, ..new_topic("t", 1, &[]) }, ErrorCode::NONE),
    ];
    for (request, code) in cases {
        assert_eq!(only(connection.call(&request).topics).error_code, code, "{request:?}");
    }
    assert_eq!(connection.call(&MetadataRequest { topics: None, ..rest() }).topics.len(), 1);
}

#[test]
fn a_topic_made_again_under_its_name_is_a_new_one() {
    let node = Node::started(&[]);
    let mut connection = node.connect();
    let old = connection.create("t", 1, &[("retention.ms", "3600000")]);
    connection.append(&old, batch(&["old"]));
    assert_eq!(only(connection.call(&deleting("t")).responses).error_code, ErrorCode::NONE);
    until("the topic is gone", || connection.metadata("t").error_code.is_error());

    let new = connection.create("t", 1, &[]);
    assert_eq!(connection.list_offset(&new, LATEST).offset, Offset(0));
    assert_eq!(connection.fetch(&old, 0, 1000).error_code, ErrorCode::UNKNOWN_TOPIC_ID);
    assert_eq!(connection.topic_settings("t")["retention.ms"].config_source, FROM_DEFAULT);
}

#[test]
fn every_setting_is_reported_with_its_true_source_also_on_creation() {
    let node = Node::started(&[("log.segment.bytes", "2000000")]);
    let mut connection = node.connect();
    let created = only(connection.call(&new_topic("t", 1, &[("retention.ms", "5000")])).topics);
    connection.await_leader(&Topic { name: "t".into(), id: created.topic_id });
    let (created, described) = (created.configs.unwrap(), connection.topic_settings("t"));

    let expected = [
        ("retention.ms", "5000", FROM_TOPIC),
        ("segment.bytes", "2000000", FROM_FILE),
        ("cleanup.policy", "delete", FROM_DEFAULT),
    ];
    for (name, value, source) in expected {
        let on_creation = created.iter().find(|setting| setting.name == name).unwrap();
        assert_eq!((on_creation.value.as_deref(), on_creation.config_source), (Some(value), source));
        assert_eq!((described[name].value.as_deref(), described[name].config_source), (Some(value), source));
    }
    let partitions = &connection.broker_settings()["num.partitions"];
    assert_eq!((partitions.value.as_deref(), partitions.config_source), (Some("1"), FROM_DEFAULT));
}

/// MirrorMaker and many admin tools do just this.
#[test]
fn all_the_settings_of_one_topic_can_be_given_to_another() {
    let node = Node::started(&[]);
    let mut connection = node.connect();
    connection.create("original", 1, &[]);
    let described = connection.topic_settings("original");
    let settings: Vec<_> =
        described.iter().map(|(name, entry)| (&**name, entry.value.as_deref().unwrap())).collect();
    assert!(settings.len() > 30);

    connection.create("copy", 1, &settings);
    for (name, copied) in connection.topic_settings("copy") {
        assert_eq!((&copied.value, copied.config_source), (&described[&name].value, FROM_TOPIC), "{name}");
    }
}
