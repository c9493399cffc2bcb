//! Quotas and connection limits. The quotas are so low that a pause is minutes long, and none is waited out.

use klamm_protocol::ErrorCode;
use klamm_protocol::messages::*;

use crate::harness::*;

/// In milliseconds: what a thousand bytes earn at one a second.
const MINUTES: std::ops::Range<i32> = 900_000..1_300_000;

fn kilobyte() -> bytes::Bytes {
    batch(&[&"x".repeat(1000)])
}

fn is_served(node: &Node) -> bool {
    node.connect().try_call(&ApiVersionsRequest::default(), 0).is_ok()
}

#[test]
fn a_producer_over_its_quota_is_answered_at_once_and_then_not_read_also_after_a_restart() {
    let mut node = Node::started(&[]);
    let topic = node.connect().create("t", 1, &[]);
    node.connect().set_quota("user", Some("ANONYMOUS"), "producer_byte_rate", Some(1.0));
    node.stop();
    node.start();
    let (mut admin, mut producer, request) =
        (node.connect(), node.connect(), produce_request(&topic, kilobyte()));
    admin.await_leader(&topic);
    let [first, _] = [(); 2].map(|()| producer.send(&request, 9).unwrap());
    let answer = producer.receive::<ProduceRequest>(first, 9).unwrap();
    assert!(MINUTES.contains(&answer.throttle_time_ms), "{answer:?}");

    admin.set_quota("user", Some("ANONYMOUS"), "producer_byte_rate", None);
    assert_eq!(admin.call(&request).throttle_time_ms, 0);
    assert_eq!(admin.list_offset(&topic, LATEST).offset.0, 2);
}

#[test]
fn a_consumer_over_its_quota_gets_no_records_and_a_follower_is_exempt() {
    let cluster = Cluster::started(&[COMBINED, BROKER], &[]);
    let topic = cluster.create("t", &[&[1, 2]], &[("min.insync.replicas", "2")]);
    let connect = || cluster.nodes[0].connect();
    connect().set_quota("client-id", None, "consumer_byte_rate", Some(1.0));
    // With acks=all, each is acknowledged only once the follower has fetched it.
    assert_eq!([(); 3].map(|()| connect().append(&topic, kilobyte())), [0, 1, 2]);

    let fetch = || {
        let answer = connect().call(&fetch_request(&topic, 0, 1 << 20));
        assert!(MINUTES.contains(&answer.throttle_time_ms), "{answer:?}");
        values_in(&only(only(answer.responses).partitions)).len()
    };
    // A batch that no pause would make room for is let through, while the client is within its quota.
    assert_eq!([fetch(), fetch()], [1, 0]);
}

#[test]
fn thread_time_earns_a_pause_of_at_most_one_sample() {
    let node = Node::started(&[("quota.window.size.seconds", "1000")]);
    node.connect().set_quota("client-id", Some("test"), "request_percentage", Some(1e-12));
    let pause = || node.connect().call(&MetadataRequest::default()).throttle_time_ms;
    assert!((900_000..=1_000_000).contains(&pause().max(pause())));
}

#[test]
fn mutations_over_the_quota_are_refused_but_for_old_clients_which_pause() {
    let node = Node::started(&[]);
    node.connect().set_quota("client-id", Some("test"), "controller_mutation_rate", Some(0.002));
    let create = |name, version| {
        let answer = node.connect().call_at(&new_topic(name, 2, &[]), version);
        (only(answer.topics).error_code, answer.throttle_time_ms)
    };
    assert_eq!(create("overdraws", 7), (ErrorCode::NONE, 0));
    let (code, pause) = create("refused", 7);
    assert!(code == ErrorCode::THROTTLING_QUOTA_EXCEEDED && MINUTES.contains(&pause), "{code} {pause}");
    let (code, pause) = create("old", 4);
    assert!(code.is_ok() && pause > MINUTES.end, "{code} {pause}");
    let delete = DeleteTopicsRequest { topic_names: vec!["old".into()], ..rest() };
    let answer = only(node.connect().call_at(&delete, 5).responses);
    assert_eq!(answer.error_code, ErrorCode::THROTTLING_QUOTA_EXCEEDED);
}

#[test]
fn an_address_is_held_to_its_count_and_then_to_its_rate_on_a_running_broker() {
    let node = Node::started(&[("quota.window.num", "1")]);
    let mut admin = node.connect();
    admin.tune(1, &[("max.connections.per.ip", "1")]).unwrap();
    until("a second connection is closed", || !is_served(&node));
    admin.tune(1, &[("max.connections.per.ip.overrides", "localhost:100")]).unwrap();
    until("the override lets it in", || is_served(&node));
    admin.set_quota("ip", Some("127.0.0.1"), "connection_creation_rate", Some(1.0));
    until("the rate closes it", || !is_served(&node));
    admin.set_quota("ip", Some("127.0.0.1"), "connection_creation_rate", None);
    until("it is let in again", || is_served(&node));
}

#[test]
fn users_are_listed_with_their_mechanisms() {
    let mut node = Node::new(&[]);
    node.format(&["--add-scram", "SCRAM-SHA-512=[name=ann,password=hunter2,iterations=5000]"]);
    node.start();
    let describe = |names: &[&str]| {
        let users = Some(names.iter().map(|&name| ScramUserName { name: name.into() }).collect());
        only(node.connect().call(&DescribeUserScramCredentialsRequest { users }).results)
    };
    let all = describe(&[]);
    assert_eq!(
        (&*all.user, only(all.credential_infos)),
        ("ann", ScramCredentialInfo { mechanism: 2, iterations: 5000 })
    );
    assert_eq!(describe(&["ann", "ann"]).error_code, ErrorCode::DUPLICATE_RESOURCE);
}
