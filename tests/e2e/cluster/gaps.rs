//! A batch reaches the log before its predecessor. Klamm only: Kafka repeats a record, or lets the batch overtake.

use klamm_protocol::{ErrorCode, NodeId, TopicId};

use super::SAFE;
use crate::harness::clients::*;
use crate::harness::*;

const LEADER: NodeId = NodeId(1);
const FOLLOWER: NodeId = NodeId(2);

fn stop_follower(cluster: &mut Cluster) {
    cluster[FOLLOWER].stop();
    cluster.await_isr("t", &[1]);
}

fn start_follower(cluster: &mut Cluster) {
    cluster.start();
    cluster.await_isr("t", &[1, 2]);
}

/// The leader stores the first of three batches, but its reply is lost. `retry` answers their second attempts.
fn librdkafka_repeats_nothing(retry: impl FnOnce(&mut Cluster, &mut Connection, &[Held; 3]) -> [Vec<u8>; 3]) {
    let mut cluster = Cluster::new(Voters::Static, &[COMBINED, BROKER], &[]);
    let relay = Relay::before(&mut cluster[LEADER]);
    cluster.start();
    cluster.create("t", &[&[1, 2]], &SAFE);
    let (mut leader, values) = (cluster[LEADER].connect(), numbered(0..3, 1));
    let writer = Writer::new(&cluster, &[("enable.idempotence", "true"), ("batch.num.messages", "1")]);
    writer.send_all("t", 0, &values);

    let [stored, ..] = [(); 3].map(|()| relay.next_write());
    stored.send(&mut leader);
    stored.hang_up();

    let retries = [(); 3].map(|()| relay.next_write());
    let replies = retry(&mut cluster, &mut leader, &retries);
    retries.iter().zip(&replies).for_each(|(retry, reply)| retry.answer(reply));

    for _ in &values {
        let write = relay.next_write();
        write.answer(&write.send(&mut leader));
    }
    assert_eq!((writer.offsets(), read_values(&cluster, "t", 0)), (vec![0, 1, 2], values));
}

#[test]
fn nothing_is_repeated_when_the_isr_grows_between_two_retries() {
    librdkafka_repeats_nothing(|cluster, leader, [first, second, third]| {
        stop_follower(cluster);
        let [first, second] = [first, second].map(|retry| retry.send(leader));
        start_follower(cluster);
        [first, second, third.send(leader)]
    });
}

#[test]
fn nothing_is_repeated_when_only_the_last_retry_finds_the_leader() {
    librdkafka_repeats_nothing(|cluster, leader, [first, second, third]| {
        third.introduce(leader);
        let mut follower = cluster[FOLLOWER].connect();
        [first.send(&mut follower), second.send(&mut follower), third.send(leader)]
    });
}

#[test]
fn a_new_producers_second_batch_does_not_overtake_its_first() {
    let mut cluster = Cluster::started(&[COMBINED, BROKER], &[]);
    let (topic, mut leader) = (cluster.create("t", &[&[1, 2]], &SAFE), cluster[LEADER].connect());
    leader.append(&topic, batch(&["another's"]));
    let mut code_of = |sequence: i32| {
        leader.produce(&topic, idempotent(7, 0, sequence, &[&sequence.to_string()])).error_code
    };
    stop_follower(&mut cluster);
    assert_eq!(code_of(0), ErrorCode::NOT_ENOUGH_REPLICAS);
    start_follower(&mut cluster);
    assert_eq!([1, 2].map(&mut code_of), [ErrorCode::NOT_ENOUGH_REPLICAS; 2]);

    assert_eq!([0, 1].map(&mut code_of), [ErrorCode::NONE; 2]);
    assert_eq!(code_of(3), ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER, "this gap is the producer's own");
    assert_eq!(leader.values(&topic), ["another's", "0", "1"]);
}

#[test]
fn nor_does_it_when_the_first_came_before_the_topic() {
    const BY_NAME: i16 = 12;
    let node = Node::started(&[]);
    let (mut early, mut other) = (node.connect(), node.connect());
    let mut code_of = |sequence: i32| {
        let topic = Topic { name: "t".into(), id: TopicId::default() };
        let request = produce_request(&topic, idempotent(7, 0, sequence, &[&sequence.to_string()]));
        only(only(early.call_at(&request, BY_NAME).responses).partition_responses).error_code
    };
    assert_eq!(code_of(0), ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
    let topic = other.create("t", 1, &[]);
    other.append(&topic, batch(&["another's"]));
    assert_eq!([1, 0, 1].map(code_of), [ErrorCode::NOT_ENOUGH_REPLICAS, ErrorCode::NONE, ErrorCode::NONE]);
    assert_eq!(other.values(&topic), ["another's", "0", "1"]);
}
