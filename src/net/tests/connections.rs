//! A listener on loopback, behind which a toy service does what each request's first byte says.

#![cfg(not(madsim))]
#![allow(clippy::disallowed_methods, clippy::disallowed_types)]

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use klamm_net::{ConnectionSettings, FileSource, Gate, GateLimits, Listener, Outcome, Peer, Reply, Service};
use klamm_protocol::codec::Splice;
use klamm_protocol::frame::Frame;
use klamm_runtime::fs::{Disk, File};
use klamm_runtime::net::TcpListener;
use klamm_runtime::sync::{Latch, Mutex};
use klamm_runtime::task::Executor;

const MAX_REQUEST: usize = 4 << 20;

/// `w` waits for a later `r` to release it, `n` has no reply, `f` and `g` send a file that is intact and
/// gone, `c` closes, and anything else is echoed. Only `w` and `r` overlap.
#[derive(Default)]
struct Toy {
    released: Latch,
    started: Mutex<Vec<u8>>,
    file: PathBuf,
}

struct Source {
    path: PathBuf,
    intact: bool,
}

impl FileSource for Source {
    fn position(&self) -> u64 {
        2
    }

    fn is_intact(&self) -> bool {
        self.intact
    }

    async fn open(&self) -> io::Result<File> {
        Disk::inline().open_read(&self.path).await
    }
}

fn framed(payload: &[u8]) -> Vec<u8> {
    [&(payload.len() as i32).to_be_bytes(), payload].concat()
}

impl Service for Toy {
    type Source = Source;

    fn overlaps(&self, request: &[u8]) -> bool {
        matches!(request[0], b'w' | b'r')
    }

    async fn start(&self, _: &Arc<Peer>, request: Bytes) -> Outcome<Source> {
        self.started.lock().push(request[0]);
        let echo = Outcome::from(Frame { bytes: framed(&request), splices: Vec::new() });
        match request[0] {
            b'w' => {
                let released = self.released.clone();
                Outcome::Pending(Box::pin(async move {
                    released.wait().await;
                    echo
                }))
            }
            b'r' => {
                self.released.set();
                echo
            }
            b'n' => Outcome::Silent,
            b'c' => Outcome::Close("asked to".into()),
            kind @ (b'f' | b'g') => Outcome::Reply(Reply {
                frame: Frame {
                    bytes: b"\0\0\0\x05<>".to_vec(),
                    splices: vec![Splice { position: 5, slot: 0, len: 3 }],
                },
                sources: vec![Source { path: self.file.clone(), intact: kind == b'f' }],
            }),
            _ => echo,
        }
    }
}

struct Server {
    toy: Arc<Toy>,
    port: u16,
    listener: Option<Listener>,
    _thread: Executor,
    _folder: tempfile::TempDir,
}

fn server(per_address: usize, max_idle: Duration) -> Server {
    let (thread, folder) = (Executor::start("net-0").unwrap(), tempfile::tempdir().unwrap());
    let toy = Arc::new(Toy { file: folder.path().join("file"), ..Toy::default() });
    std::fs::write(&toy.file, "0123456").unwrap();
    let socket = klamm_runtime::block_on(thread.spawn(TcpListener::bind("127.0.0.1", 0))).unwrap();
    let port = socket.local_addr().port();
    let gate =
        Gate::new(GateLimits { connections: 100, per_address, per_address_overrides: BTreeMap::new() });
    let settings = ConnectionSettings { max_request_bytes: MAX_REQUEST, max_idle };
    let listener = Listener::start("TOY", socket, Arc::clone(&toy), vec![thread.clone()], gate, settings);
    Server { toy, port, listener: Some(listener), _thread: thread, _folder: folder }
}

fn roomy() -> Server {
    server(100, Duration::MAX)
}

impl Server {
    fn send(&self, requests: &[&[u8]]) -> TcpStream {
        let mut stream = TcpStream::connect(("127.0.0.1", self.port)).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        // A refused connection may be reset under the write; what follows then sees it closed.
        let _ = stream.write_all(&requests.iter().flat_map(|request| framed(request)).collect::<Vec<_>>());
        stream
    }
}

/// `None` once the connection is closed.
fn reply(stream: &mut TcpStream) -> Option<Vec<u8>> {
    let mut read = |len: usize| {
        let mut bytes = vec![0; len];
        match stream.read_exact(&mut bytes) {
            Ok(()) => Some(bytes),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => panic!("neither a reply nor a close"),
            Err(_) => None,
        }
    };
    let size = i32::from_be_bytes(read(4)?.try_into().unwrap());
    read(size as usize)
}

fn replies_until_closed(mut stream: TcpStream) -> Vec<String> {
    std::iter::from_fn(|| reply(&mut stream)).map(|bytes| String::from_utf8(bytes).unwrap()).collect()
}

#[test]
fn waits_overlap_and_replies_keep_the_order_of_their_requests() {
    let server = roomy();
    assert_eq!(
        replies_until_closed(server.send(&[b"w1", b"w2", b"r3", b"e4", b"c"])),
        ["w1", "w2", "r3", "e4"]
    );
}

#[test]
fn another_kind_of_request_waits_for_those_in_flight() {
    let server = roomy();
    let held = server.send(&[b"w", b"e", b"c"]);
    while server.toy.started.lock().is_empty() {
        std::thread::yield_now();
    }
    assert_eq!(replies_until_closed(server.send(&[b"r", b"c"])), ["r"]);
    assert_eq!(replies_until_closed(held), ["w", "e"]);
    assert_eq!(server.toy.started.lock()[..2], *b"wr");
}

#[test]
fn what_a_client_sent_before_hanging_up_is_served() {
    let server = roomy();
    let stream = server.send(&[b"n", b"n", b"e"]);
    stream.shutdown(Shutdown::Write).unwrap();
    assert_eq!(replies_until_closed(stream), ["e"]);
    assert_eq!(*server.toy.started.lock(), b"nne");
}

#[test]
fn a_frame_may_have_the_limit_and_no_more() {
    let (server, largest) = (roomy(), vec![b'e'; MAX_REQUEST]);
    for size in [MAX_REQUEST as i32 + 1, -5] {
        let mut stream = server.send(&[&largest]);
        assert_eq!(reply(&mut stream).as_ref(), Some(&largest));
        stream.write_all(&size.to_be_bytes()).unwrap();
        assert_eq!(reply(&mut stream), None);
    }
}

#[test]
fn a_file_range_goes_into_its_gap_and_a_vanished_one_closes_the_connection() {
    let server = roomy();
    assert_eq!(replies_until_closed(server.send(&[b"e", b"f", b"e", b"g", b"e"])), ["e", "<234>", "e"]);
}

#[test]
fn an_address_at_its_limit_is_refused_until_it_closes_a_connection() {
    let server = server(1, Duration::MAX);
    let mut first = server.send(&[b"e"]);
    assert!(reply(&mut first).is_some());
    assert_eq!(reply(&mut server.send(&[b"e"])), None);
    drop(first);
    assert!((0..10_000).any(|_| reply(&mut server.send(&[b"e"])).is_some()));
}

#[test]
fn an_idle_connection_is_closed() {
    assert_eq!(reply(&mut server(100, Duration::from_millis(20)).send(&[])), None);
}

#[test]
fn dropping_the_listener_closes_its_connections() {
    let mut server = roomy();
    let mut stream = server.send(&[b"e", b"w"]);
    assert!(reply(&mut stream).is_some());
    server.listener = None;
    assert_eq!(reply(&mut stream), None);
}
