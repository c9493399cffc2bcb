//! Hundreds of connections that misbehave in one way take little memory, and others are served meanwhile.

#![cfg(target_os = "linux")]

use std::io::{ErrorKind, Write};
use std::net::TcpStream;

use klamm_protocol::batch::{BatchBuilder, Compression};
use klamm_protocol::codec::Request;
use klamm_protocol::frame::encode_request;
use klamm_protocol::messages::*;
use klamm_protocol::{ErrorCode, Offset};

use crate::harness::*;

/// What is left of 200 MiB beside an idle release build.
const ROOM: usize = 188 << 20;

/// Connections that never read, each with what it has yet to send.
struct Crowd<'a>(Vec<(TcpStream, &'a [u8])>);

impl<'a> Crowd<'a> {
    fn new(node: &Node, messages: impl IntoIterator<Item = &'a [u8]>) -> Self {
        let connect = |message| {
            let stream = TcpStream::connect(node.address()).unwrap();
            stream.set_nonblocking(true).unwrap();
            rustix::net::sockopt::set_socket_recv_buffer_size(&stream, 4096).unwrap();
            (stream, message)
        };
        Self(messages.into_iter().map(connect).collect())
    }

    /// Until each has sent all, or has been closed.
    fn send(&mut self) {
        until("the crowd has sent all", || {
            for (stream, rest) in &mut self.0 {
                while !rest.is_empty() {
                    match stream.write(rest) {
                        Ok(sent) => *rest = &rest[sent..],
                        Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                        Err(_) => *rest = &[],
                    }
                }
            }
            self.0.iter().all(|(_, rest)| rest.is_empty())
        });
    }
}

fn frame<R: Request>(request: &R, version: i16) -> Vec<u8> {
    encode_request(request, version, 1, None).bytes
}

fn assert_serves_in_little_memory(node: &Node, idle: usize, topic: &Topic) {
    let mut connection = node.connect();
    connection.append(topic, stamped(Compression::Gzip, &[now_ms()]));
    connection.append(topic, batch(&[&"large".repeat(100_000)]));
    let taken = node.peak_memory() - idle;
    assert!(taken < ROOM, "it took {} MiB", taken >> 20);
}

#[test]
fn frames_that_stall_a_byte_before_their_ends() {
    let node = Node::started(&[]);
    let (topic, idle) = (node.connect().create("busy", 1, &[]), node.peak_memory());
    let stalled = |size: usize| [&(size as u32).to_be_bytes()[..], &vec![0; size - 1]].concat();
    let kinds =
        [(1, stalled(100 << 20)), (100, stalled(2 << 20)), (100, stalled(130_000)), (399, stalled(65_000))];
    let mut crowd = Crowd::new(&node, kinds.iter().flat_map(|(count, bytes)| vec![&bytes[..]; *count]));
    crowd.send();
    until("some are closed", || node.output().contains("it is too slow with a large request"));
    assert_serves_in_little_memory(&node, idle, &topic);
}

#[test]
fn large_replies_that_are_never_read() {
    let node = Node::started(&[]);
    let mut connection = node.connect();
    let (topic, indexes) = (connection.create("wide", 200, &[]), 0..200);
    connection.await_coordinator();
    let committed = |partition_index| OffsetCommitRequestPartition {
        partition_index,
        committed_offset: Offset(0),
        committed_metadata: Some("m".repeat(4000)),
        ..rest()
    };
    let topics = vec![OffsetCommitRequestTopic {
        name: "wide".into(),
        partitions: indexes.map(committed).collect(),
        ..rest()
    }];
    let answer = connection.call_at(&OffsetCommitRequest { group_id: "g".into(), topics, ..rest() }, 8);
    assert_eq!(only(answer.topics).partitions[0].error_code, ErrorCode::NONE);

    let request = OffsetFetchRequest { group_id: "g".into(), topics: None, ..rest() };
    let (requests, idle) = (frame(&request, 7).repeat(10), node.peak_memory());
    let mut crowd = Crowd::new(&node, [&requests[..]; 600]);
    crowd.send();
    until("most are closed", || node.output().matches("it has left a large reply unread").count() > 450);
    assert_eq!(only(connection.call_at(&request, 7).topics).partitions.len(), 200);
    assert_serves_in_little_memory(&node, idle, &topic);
}

#[test]
fn batches_that_inflate_a_thousandfold() {
    let node = Node::started(&[]);
    let mut connection = node.connect();
    let (topic, target) = (connection.create("busy", 1, &[]), connection.create("target", 1, &[]));
    let mut builder = BatchBuilder::new().compression(Compression::Zstd);
    let bomb = builder.push(now_ms(), None, Some(&vec![0; 6 << 20])).build().to_bytes();
    assert!(bomb.len() < 6 << 10);
    let (request, idle) = (frame(&produce_request(&target, bomb), 9), node.peak_memory());
    let mut crowd = Crowd::new(&node, [&request[..]; 600]);
    crowd.send();
    assert_serves_in_little_memory(&node, idle, &topic);
    until("all are stored", || connection.list_offset(&target, LATEST).offset == Offset(600));
    assert_serves_in_little_memory(&node, idle, &topic);
}
