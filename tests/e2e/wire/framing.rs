use klamm_protocol::frame::encode_request;
use klamm_protocol::messages::*;
use klamm_protocol::{ErrorCode, Offset};

use crate::harness::*;

#[test]
fn junk_costs_only_its_own_connection() {
    let node = Node::started(&[("socket.request.max.bytes", "100000")]);
    let mut bystander = node.connect();
    let topic = bystander.create("t", 1, &[]);
    let junk: [(&str, &[u8]); 9] = [
        ("another protocol", b"GET / HTTP/1.1\r\n\r\n"),
        ("a negative size", b"\xff\xff\xff\xfb"),
        ("a size one over the limit", &100_001_u32.to_be_bytes()),
        ("half a header", b"\0\0\0\x03\0\x03\0"),
        ("an unknown API", b"\0\0\0\x0a\x27\x0f\0\0\0\0\0\x01\xff\xff"),
        ("an unknown version", b"\0\0\0\x0b\0\x03\0\x63\0\0\0\x01\xff\xff\0"),
        (
            "a version of Produce that is only advertised",
            b"\0\0\0\x14\0\0\0\x02\0\0\0\x01\xff\xff\0\x01\0\0\0\0\0\0\0\0",
        ),
        ("two billion topics in four bytes", b"\0\0\0\x0e\0\x03\0\x01\0\0\0\x01\xff\xff\x7f\xff\xff\xff"),
        ("an API of the controller", &encode_request(&BrokerHeartbeatRequest::default(), 0, 1, None).bytes),
    ];
    for (offset, (what, bytes)) in (0..).zip(junk) {
        let mut connection = node.connect();
        connection.write(bytes).unwrap();
        assert!(connection.is_closed_by_peer(), "{what}");
        assert_eq!(bystander.append(&topic, batch(&[what])), offset);
    }
}

#[test]
fn a_request_may_arrive_a_byte_at_a_time_and_holds_nobody_up() {
    let node = Node::started(&[("num.network.threads", "1")]);
    let (mut slow, mut other) = (node.connect(), node.connect());
    for byte in encode_request(&MetadataRequest::default(), 12, 5, None).bytes {
        slow.write(&[byte]).unwrap();
        assert_eq!(other.call(&MetadataRequest::default()).brokers.len(), 1);
    }
    assert_eq!(slow.receive::<MetadataRequest>(5, 12).unwrap().brokers.len(), 1);
}

/// librdkafka asks for all topics with four zero bytes where the one byte of a null belongs.
#[test]
fn bytes_after_a_request_are_ignored() {
    let node = Node::started(&[]);
    let mut connection = node.connect();
    connection.create("t", 1, &[]);
    connection.write_frame(b"\0\x03\0\x0c\0\0\0\x09\xff\xff\0\0\0\0\0\x01\0\0");
    let answer = connection.receive::<MetadataRequest>(9, 12).unwrap();
    assert_eq!(only(answer.topics).name.unwrap(), "t");
}

#[test]
fn pipelined_requests_are_applied_and_answered_in_order() {
    let node = Node::started(&[]);
    let mut connection = node.connect();
    // An answer that waits for a sync must not be overtaken by one that does not.
    let topics =
        [connection.create("synced", 1, &[("flush.messages", "1")]), connection.create("plain", 1, &[])];
    let mut ids = Vec::new();
    for round in 0..50 {
        for (topic, acks) in topics.iter().zip([-1, 1]) {
            let request = ProduceRequest { acks, ..produce_request(topic, batch(&["x"])) };
            ids.push((connection.send(&request, 13).unwrap(), Offset(round)));
        }
    }
    let last = connection.send(&fetch_request(&topics[0], 0, 1 << 20), 12).unwrap();

    for (id, offset) in ids {
        let answer =
            only(only(connection.receive::<ProduceRequest>(id, 13).unwrap().responses).partition_responses);
        assert_eq!((answer.error_code, answer.base_offset), (ErrorCode::NONE, offset));
    }
    let fetched = only(only(connection.receive::<FetchRequest>(last, 12).unwrap().responses).partitions);
    assert_eq!(values_in(&fetched).len(), 50);
}

#[test]
fn a_produce_without_acks_gets_no_answer_and_an_error_closes_its_connection() {
    let node = Node::started(&[]);
    let mut connection = node.connect();
    let topic = connection.create("t", 1, &[]);
    let unacknowledged = |records| ProduceRequest { acks: 0, ..produce_request(&topic, records) };

    connection.send(&unacknowledged(batch(&["silent"])), 13).unwrap();
    assert_eq!(connection.append(&topic, batch(&["next"])), 1);

    connection.send(&unacknowledged("not a batch".into()), 13).unwrap();
    assert!(connection.is_closed_by_peer());
}
