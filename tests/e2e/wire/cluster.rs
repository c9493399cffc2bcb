//! Describing the cluster, and the way from a broker to the controller.

use std::thread;

use bytes::Bytes;
use klamm_protocol::codec::{Reader, Request};
use klamm_protocol::messages::*;
use klamm_protocol::{ErrorCode, NodeId, TopicId, Uuid, frame};

use crate::harness::*;

fn by_name(name: &str) -> MetadataRequest {
    MetadataRequest {
        topics: Some(vec![MetadataRequestTopic { name: Some(name.into()), ..rest() }]),
        ..rest()
    }
}

pub(super) fn envelope<R: Request>(request: &R, version: i16) -> EnvelopeRequest {
    EnvelopeRequest {
        request_data: Bytes::copy_from_slice(frame::encode_request(request, version, 77, None).payload()),
        request_principal: Some(Bytes::from_static(b"\0\0\x05User\x04anna\0\0")),
        client_host_address: Bytes::from_static(&[127, 0, 0, 1]),
    }
}

#[test]
fn metadata_finds_topics_by_id_and_answers_each_once() {
    let node = Node::started(&[]);
    let mut connection = node.connect();
    let (known, unknown) = (connection.create("t", 1, &[]).id, TopicId(Uuid(4242)));
    let topics = [known, unknown, known].map(|topic_id| MetadataRequestTopic { topic_id, name: None });
    let request = MetadataRequest { topics: Some(topics.into()), ..rest() };

    let answers = connection.call(&request).topics;
    let mut answers: Vec<_> = answers.iter().map(|topic| (topic.name.as_deref(), topic.error_code)).collect();
    answers.sort_by_key(|&(name, _)| name);
    assert_eq!(answers, [(None, ErrorCode::UNKNOWN_TOPIC_ID), (Some("t"), ErrorCode::NONE)]);
    assert_eq!(connection.call_at(&request, 11).topics[0].error_code, ErrorCode::INVALID_REQUEST);
}

#[test]
fn pages_of_partitions_cover_every_topic_once_within_the_brokers_limit() {
    let node = Node::started(&[("max.request.partition.size.limit", "3")]);
    let mut connection = node.connect();
    for (name, partitions) in [("c", 1), ("a", 4), ("b", 2)] {
        connection.create(name, partitions, &[]);
    }
    let (mut request, mut pages) = (DescribeTopicPartitionsRequest::default(), Vec::new());
    loop {
        let page = connection.call(&request);
        let names = page.topics.iter().flat_map(|topic| {
            let name = topic.name.as_deref().unwrap();
            topic.partitions.iter().map(move |partition| format!("{name}{}", partition.partition_index))
        });
        pages.push(names.collect::<Vec<_>>().join(" "));
        let Some(next) = page.next_cursor else { break };
        request.cursor = Some(DescribeTopicPartitionsRequestCursor {
            topic_name: next.topic_name,
            partition_index: next.partition_index,
        });
    }
    assert_eq!(pages, ["a0 a1 a2", "a3 b0 b1", "c0"]);

    request.topics = vec![DescribeTopicPartitionsTopicRequest { name: "a".into() }];
    let outside_the_list = only(connection.call(&request).topics);
    assert_eq!(outside_the_list.error_code, ErrorCode::INVALID_REQUEST);
}

#[test]
fn each_listener_describes_its_own_kind_of_node() {
    let node = Node::started(&[]);
    let (mut broker, mut controller) = (node.connect(), node.connect_to_controller());
    let asking = |endpoint_type| DescribeClusterRequest { endpoint_type, ..rest() };

    assert_eq!(only(broker.call(&asking(1)).brokers).port, i32::from(node.port));
    until("the controller has registered", || controller.call(&asking(2)).controller_id == NodeId(1));
    assert_eq!(broker.call(&asking(2)).error_code, ErrorCode::MISMATCHED_ENDPOINT_TYPE);
    assert_eq!(controller.call(&asking(1)).error_code, ErrorCode::MISMATCHED_ENDPOINT_TYPE);
}

#[test]
fn the_controller_opens_only_a_sound_envelope_with_a_request_that_may_be_forwarded() {
    let node = Node::started(&[]);
    let mut controller = node.connect_to_controller();
    let sound = envelope(&new_topic("t", 1, &[]), 7);
    let cut_short = sound.request_data.slice(..14);
    let faults = [
        (
            EnvelopeRequest { request_principal: None, ..sound.clone() },
            ErrorCode::PRINCIPAL_DESERIALIZATION_FAILURE,
        ),
        (EnvelopeRequest { client_host_address: Bytes::new(), ..sound.clone() }, ErrorCode::INVALID_REQUEST),
        (EnvelopeRequest { request_data: cut_short, ..sound.clone() }, ErrorCode::UNSUPPORTED_VERSION),
        (envelope(&BrokerHeartbeatRequest::default(), 0), ErrorCode::INVALID_REQUEST),
    ];
    for (request, code) in faults {
        assert_eq!(controller.call(&request).error_code, code);
    }

    let mut reply = Reader::new(controller.call(&sound).response_data.unwrap());
    let (correlation_id, created) = frame::decode_response::<CreateTopicsRequest>(&mut reply, 7).unwrap();
    assert_eq!((correlation_id, only(created.topics).error_code), (77, ErrorCode::NONE));
}

/// Klamm only: Kafka answers before the topic exists.
#[test]
fn clients_that_race_to_create_a_topic_all_get_the_same_one() {
    let node = Node::started(&[]);
    let racers: Vec<_> = (0..8)
        .map(|_| node.connect())
        .map(|mut connection| thread::spawn(move || only(connection.call(&by_name("t")).topics).topic_id))
        .collect();
    let ids: Vec<_> = racers.into_iter().map(|racer| racer.join().unwrap()).collect();
    assert_eq!(ids, [node.connect().metadata("t").topic_id; 8]);
}

/// Klamm only: the words of the log are ours.
#[test]
fn the_log_names_the_setting_that_keeps_the_offsets_topic_from_being_created() {
    let node = Node::started(&[("offsets.topic.replication.factor", "3")]);
    let answer = only(node.connect().call(&by_name("__consumer_offsets")).topics);
    assert_eq!(answer.error_code, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
    assert!(node.output().contains("Lower offsets.topic.replication.factor"), "{}", node.output());
}

#[test]
fn the_last_broker_lists_itself_until_it_has_stopped() {
    let mut node = Node::started(&[]);
    for _ in 0..3 {
        let mut connection = node.connect();
        node.signal(rustix::process::Signal::TERM);
        while let Ok(metadata) = connection.try_call(&MetadataRequest::default(), 12) {
            assert_eq!(only(metadata.brokers).node_id, node.id);
        }
        node.wait();
        node.start();
    }
}
