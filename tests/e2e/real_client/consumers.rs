//! The consumer protocol (KIP-848).

use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};

use crate::harness::clients::*;
use crate::harness::*;

fn node() -> Node {
    let node = Node::started(&[
        ("group.consumer.min.heartbeat.interval.ms", "50"),
        ("group.consumer.heartbeat.interval.ms", "50"),
        ("group.consumer.assignment.interval.ms", "0"),
    ]);
    node.connect().create("t", 4, &[]);
    node
}

/// For the members that join from now on.
fn use_consumer_protocol(group: &mut Group) {
    group.config.remove("partition.assignment.strategy").remove("heartbeat.interval.ms");
    group.config.set("group.protocol", "consumer");
}

#[test]
fn a_live_group_moves_to_the_consumer_protocol_and_back_and_reads_each_record_once() {
    let (node, values) = (node(), numbered(0..400, 3));
    let mut group = Group::new(&node, "cooperative-sticky");
    group.join(None);
    until("one holds all", || group.shares() == [4]);
    use_consumer_protocol(&mut group);
    group.join(None);
    until("each holds two", || group.shares() == [2, 2]);
    let mut kinds =
        Vec::from_iter(node.connect().describe_consumers("g").members.iter().map(|it| it.member_type));
    kinds.sort();
    assert_eq!(kinds, [0, 1]);
    write_spread(&node, &values[..200]);
    group.expect(&values[..200]);

    // Closing commits.
    group.members.pop();
    until("the classic member holds all", || group.shares() == [4]);
    assert_eq!(node.connect().describe_group("g", 6).protocol_data, "cooperative-sticky");
    write_spread(&node, &values[200..]);
    group.expect(&values);
}

#[test]
fn a_group_keeps_its_epoch_through_a_crash_and_the_restart_of_a_static_member() {
    let (mut node, values) = (node(), numbered(0..400, 3));
    let mut group = Group::new(&node, "range");
    use_consumer_protocol(&mut group);
    group.config.set("group.remote.assignor", "range").set("enable.auto.commit", "false");
    group.join(Some("stays"));
    group.join(Some("bounces"));
    until("each holds two", || group.shares() == [2, 2]);
    write_spread(&node, &values[..200]);
    group.expect(&values[..200]);
    group.members[1].commit_consumer_state(CommitMode::Sync).unwrap();
    let epoch = node.connect().describe_consumers("g").group_epoch;

    group.members.pop();
    until("it is away", || {
        node.connect().describe_consumers("g").members.iter().any(|it| it.member_epoch == -2)
    });
    node.kill();
    node.start();
    group.join(Some("bounces"));
    write_spread(&node, &values[200..]);
    group.expect(&values);
    let described = node.connect().describe_consumers("g");
    assert_eq!((described.group_epoch, &*described.assignor_name), (epoch, "range"));
}

#[test]
fn a_pattern_finds_topics_that_come_later() {
    let node = node();
    let consumer: BaseConsumer =
        client(&node, &[("group.id", "g"), ("group.protocol", "consumer")]).create().unwrap();
    consumer.subscribe(&[r"^t(\.\d+)?"]).unwrap();
    let holds = |count| consumer.poll(POLL).is_none() && consumer.assignment().unwrap().count() == count;
    until("it has the first topic", || holds(4));
    node.connect().create("t.other", 8, &[]);
    node.connect().create("t.1", 1, &[]);
    until("it has the second too", || holds(5));
}
