//! A node's HTTP listener.

use std::io::{Read, Write};
use std::net::TcpStream;

use super::{Node, free_ports, until};

/// The status and the body of the reply to `request`.
pub fn exchange(port: u16, request: &str) -> Option<(u16, String)> {
    let (mut stream, mut reply) = (TcpStream::connect(("127.0.0.1", port)).ok()?, String::new());
    stream.write_all(request.as_bytes()).and_then(|()| stream.read_to_string(&mut reply)).ok()?;
    Some((reply.split(' ').nth(1)?.parse().ok()?, reply.split_once("\r\n\r\n")?.1.to_owned()))
}

pub fn get(port: u16, path: &str) -> Option<(u16, String)> {
    exchange(port, &format!("GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n"))
}

#[track_caller]
pub fn await_sample(port: u16, sample: &str) {
    until(sample, || {
        get(port, "/metrics")
            .is_some_and(|(_, body)| body.lines().any(|line| line.strip_suffix(".0") == Some(sample)))
    });
}

pub fn listen(node: &mut Node) -> u16 {
    let port = free_ports(1);
    node.set("klamm.http.listener", format!("127.0.0.1:{port}"));
    port
}
