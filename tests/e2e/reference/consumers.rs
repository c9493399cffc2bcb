//! A group of the consumer protocol, handed from Klamm to Kafka and back.

use klamm_protocol::ErrorCode;
use klamm_protocol::codec::Message;
use klamm_protocol::messages::*;

use super::hand_over;
use crate::harness::*;

/// Adds a static member with a pattern, and a classic member. Gives the first one's next heartbeat.
fn add_members(connection: &mut Connection, name: &str) -> ConsumerGroupHeartbeatRequest {
    let mut request = ConsumerGroupHeartbeatRequest {
        instance_id: Some(name.into()),
        subscribed_topic_regex: Some(format!("{name}.*")),
        ..subscribe_request("g", name, "t")
    };
    // Kafka matches a pattern in the background, and no more often than every ten seconds.
    until("its pattern is matched", || {
        let response = connection.call(&request);
        assert_eq!(response.error_code, ErrorCode::NONE);
        request.member_epoch = response.member_epoch;
        let members = connection.describe_consumers("g").members;
        members.iter().flat_map(|it| &it.target_assignment.topic_partitions).any(|it| it.topic_name == name)
    });
    let subscription = ConsumerProtocolSubscription { topics: vec!["t".into()], ..rest() };
    let mut join = JoinGroupRequest { protocol_type: "consumer".into(), ..join_request("g", "") };
    join.protocols[0].metadata = [&[0, 0][..], &subscription.to_bytes(0)].concat().into();
    assert_eq!(connection.call_at(&join, 3).error_code, ErrorCode::NONE);
    request
}

fn described(connection: &mut Connection) -> DescribedConsumerGroup {
    let mut group = connection.describe_consumers("g");
    group.members.sort_by(|one, other| one.member_id.cmp(&other.member_id));
    for member in &mut group.members {
        for topics in
            [&mut member.assignment.topic_partitions, &mut member.target_assignment.topic_partitions]
        {
            topics.sort_by_key(|topic| topic.topic_id);
            topics.iter_mut().for_each(|topic| topic.partitions.sort());
        }
    }
    group
}

#[test]
#[ignore = "needs Java and Maven"]
fn a_group_goes_to_kafka_and_back_without_a_rebalance() {
    let mut node = Node::started(&[
        ("broker.rack", "east"),
        ("group.consumer.assignment.interval.ms", "0"),
        ("group.consumer.session.timeout.ms", "600000"),
        ("group.consumer.max.session.timeout.ms", "600000"),
    ]);
    for name in ["t", "first", "second"] {
        node.connect().create(name, 4, &[]);
    }
    node.connect().await_coordinator();
    for (name, broker) in [("first", Broker::Kafka), ("second", Broker::Klamm)] {
        let heartbeat = add_members(&mut node.connect(), name);
        let before = described(&mut node.connect());
        hand_over(&mut node, broker);
        let mut connection = node.connect();
        connection.await_coordinator();
        assert_eq!(described(&mut connection), before);
        assert_eq!(connection.call(&heartbeat).error_code, ErrorCode::NONE);
        assert_eq!(connection.describe_consumers("g").group_epoch, before.group_epoch);
    }
}
