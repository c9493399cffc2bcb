//! What happens at the limits of `docs/limits.md`: the newcomer is refused, and the others go on.

use klamm_protocol::ErrorCode;
use klamm_protocol::messages::*;

use crate::harness::*;

const REFUSED: ErrorCode = ErrorCode::POLICY_VIOLATION;

#[test]
fn a_cluster_at_its_most_partitions_takes_more_after_a_deletion_or_a_raise() {
    let node = Node::started(&[("klamm.max.partitions", "5")]);
    let mut connection = node.connect();
    connection.create("first", 3, &[]);
    let mut two = new_topic("fits", 2, &[]);
    two.topics.extend(new_topic("spills", 1, &[]).topics);
    let results = connection.call(&two).topics;
    assert_eq!([results[0].error_code, results[1].error_code], [ErrorCode::NONE, REFUSED]);
    assert!(results[1].error_message.as_ref().unwrap().contains("6 partitions, over klamm.max.partitions=5"));

    let grow = |connection: &mut Connection, count| {
        let topics = vec![CreatePartitionsTopic { name: "first".into(), count, assignments: None }];
        only(connection.call(&CreatePartitionsRequest { topics, ..rest() }).results).error_code
    };
    assert_eq!(grow(&mut connection, 4), REFUSED);
    connection.call_at(&DeleteTopicsRequest { topic_names: vec!["fits".into()], ..rest() }, 5);
    assert_eq!([grow(&mut connection, 5), grow(&mut connection, 6)], [ErrorCode::NONE, REFUSED]);

    // The coordinators' topics are made all the same.
    connection.await_coordinator();
    connection.alter(CLUSTER_DEFAULTS, "klamm.max.partitions", Some("8"));
    assert_eq!([grow(&mut connection, 6), grow(&mut connection, 7)], [ErrorCode::NONE, REFUSED]);
}

#[test]
fn a_partition_with_its_most_producers_refuses_only_new_ones() {
    let node = Node::started(&[("klamm.max.producers.per.partition", "2")]);
    let mut connection = node.connect();
    let topic = connection.create("crowded", 1, &[]);
    connection.append(&topic, idempotent(1, 0, 0, &["a"]));
    connection.append(&topic, idempotent(2, 0, 0, &["b"]));
    let refused = connection.produce(&topic, idempotent(3, 0, 0, &["c"]));
    assert_eq!(refused.error_code, REFUSED);
    assert!(refused.error_message.unwrap().contains("klamm.max.producers.per.partition=2"));
    connection.append(&topic, idempotent(1, 0, 1, &["d"]));
    connection.append(&topic, batch(&["e"]));

    connection.alter(CLUSTER_DEFAULTS, "klamm.max.producers.per.partition", Some("3"));
    until("there is room", || connection.produce(&topic, idempotent(3, 0, 0, &["c"])).error_code.is_ok());
    assert_eq!(connection.values(&topic), ["a", "b", "d", "e", "c"]);
}

#[test]
fn a_coordinator_with_its_most_groups_refuses_a_new_one_however_it_is_asked() {
    let node =
        Node::started(&[("klamm.max.groups.per.partition", "1"), ("offsets.topic.num.partitions", "1")]);
    let mut connection = node.connect();
    let topic = connection.create("read", 1, &[]);
    connection.await_coordinator();
    assert_eq!(connection.commit("old", &topic, (1, None), 9), ErrorCode::NONE);

    assert_eq!(connection.commit("new", &topic, (1, None), 9), REFUSED);
    assert_eq!(connection.call(&join_request("new", "")).error_code, REFUSED);
    assert_eq!(connection.call(&subscribe_request("new", "member", "read")).error_code, REFUSED);
    assert_eq!(node.output().matches("klamm.max.groups.per.partition=1 allows").count(), 1);

    assert_eq!(connection.commit("old", &topic, (2, None), 9), ErrorCode::NONE);
    connection.call(&DeleteGroupsRequest { groups_names: vec!["old".into()] });
    connection.join_alone("new", 9);
}

#[test]
fn a_coordinator_with_its_most_transactional_ids_refuses_a_new_one() {
    let limit = ("klamm.max.transactional.ids.per.partition", "1");
    let node = Node::started(&[limit, ("transaction.state.log.num.partitions", "1")]);
    let mut connection = node.connect();
    let find = FindCoordinatorRequest { key: "old".into(), key_type: 1, ..rest() };
    until("there is a coordinator", || connection.call_at(&find, 1).error_code.is_ok());
    let mut init = |id: &str| {
        let request = InitProducerIdRequest {
            transactional_id: Some(id.into()),
            transaction_timeout_ms: 60_000,
            ..rest()
        };
        connection.call(&request).error_code
    };
    until("the coordinator has loaded", || init("old").is_ok());
    assert_eq!([init("new"), init("old")], [REFUSED, ErrorCode::NONE]);
    assert!(node.output().contains("refused the new transactional id \"new\""));
}
