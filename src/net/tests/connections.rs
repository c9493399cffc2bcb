//! A listener on loopback, behind which a toy service does what each request's first byte says.

#![cfg(not(madsim))]
#![allow(clippy::disallowed_methods, clippy::disallowed_types)]

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use klamm_net::{
    ConnectionSettings, FileSource, Gate, GateLimits, Limit, Listener, Outcome, Peer, QueuedBytes, Reply,
    Service,
};
use klamm_protocol::codec::Splice;
use klamm_protocol::frame::Frame;
use klamm_runtime::fs::{Disk, File};
use klamm_runtime::net::TcpListener;
use klamm_runtime::sync::{Latch, Mutex};
use klamm_runtime::task::{Executor, Threads};

const MAX_REQUEST: usize = 4 << 20;
/// Too much of a file to be copied into a reply.
const LONG_RANGE: usize = 70_000;

/// `w` waits for a later `r` to release it, `n` has no reply, `f` and `g` send a file that is intact and
/// gone, `F` and `G` a long stretch of it, `c` closes, `t` names its thread, `m` mutes for an hour and `p` for a moment, and anything else is
/// echoed. Only `w` and `r` overlap.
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

    async fn start(&self, peer: &Arc<Peer>, request: Bytes) -> Outcome<Source> {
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
            b't' => {
                let bytes = framed(std::thread::current().name().unwrap().as_bytes());
                Outcome::from(Frame { bytes, splices: Vec::new() })
            }
            kind @ (b'm' | b'p') => {
                peer.mute(if kind == b'm' { Duration::from_secs(3600) } else { Duration::from_millis(10) });
                echo
            }
            b'n' => Outcome::Silent,
            b'c' => Outcome::Close("asked to".into()),
            kind @ (b'f' | b'g' | b'F' | b'G') => {
                let len = if kind.is_ascii_uppercase() { LONG_RANGE } else { 3 };
                let bytes = [&(len as i32 + 2).to_be_bytes()[..], b"<>"].concat();
                Outcome::Reply(Reply {
                    frame: Frame { bytes, splices: vec![Splice { position: 5, slot: 0, len }] },
                    sources: vec![Source {
                        path: self.file.clone(),
                        intact: kind.eq_ignore_ascii_case(&b'f'),
                    }],
                })
            }
            _ => echo,
        }
    }
}

struct Server {
    toy: Arc<Toy>,
    port: u16,
    listener: Option<Listener>,
    main: Executor,
    threads: Threads,
    gate: Gate,
    _folder: tempfile::TempDir,
}

fn server(per_address: usize, max_idle: Duration) -> Server {
    let gate = Gate::new(GateLimits { address: at_most(per_address), ..GateLimits::only(100) });
    behind("TOY", gate, max_idle)
}

fn at_most(connections: usize) -> Limit {
    Limit { connections, rate: None }
}

fn behind(name: &'static str, gate: Gate, max_idle: Duration) -> Server {
    let (main, folder) = (Executor::start("main").unwrap(), tempfile::tempdir().unwrap());
    let toy = Arc::new(Toy { file: folder.path().join("file"), ..Toy::default() });
    std::fs::write(&toy.file, "0123456".repeat(LONG_RANGE)).unwrap();
    let (threads, settings) =
        (Threads::start("net", 1).unwrap(), ConnectionSettings { max_request_bytes: MAX_REQUEST, max_idle });
    let parts = (Arc::clone(&toy), threads.clone(), gate.clone());
    let (port, listener) = klamm_runtime::block_on(main.spawn(async move {
        let socket = TcpListener::bind("127.0.0.1", 0).await.unwrap();
        (socket.local_addr().port(), Listener::start(name, socket, parts.0, None, parts.1, parts.2, settings))
    }));
    Server { toy, port, listener: Some(listener), main, threads, gate, _folder: folder }
}

fn roomy() -> Server {
    server(100, Duration::MAX)
}

impl Server {
    fn resize(&self, count: usize) {
        let threads = self.threads.clone();
        klamm_runtime::block_on(self.main.spawn(async move { threads.resize(count) })).unwrap();
    }

    /// A connection that has been let in.
    fn connect(&self) -> TcpStream {
        let mut stream = self.send(&[b"e"]);
        assert!(reply(&mut stream).is_some());
        stream
    }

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

fn ask(stream: &mut TcpStream, request: &[u8]) -> Option<String> {
    let _ = stream.write_all(&framed(request));
    reply(stream).map(|bytes| String::from_utf8(bytes).unwrap())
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
fn a_reply_does_not_wait_for_the_rest_of_the_next_request() {
    let (server, next) = (roomy(), framed(&[b'e'; 20_000]));
    let mut stream = server.connect();
    stream.write_all(&[&framed(b"first")[..], &next[..15_000]].concat()).unwrap();
    assert_eq!(reply(&mut stream).unwrap(), b"<234>");
    stream.write_all(&[&next[15_000..], &framed(b"e1"), &next[..15_000]].concat()).unwrap();
    assert_eq!([reply(&mut stream).unwrap(), reply(&mut stream).unwrap()], [&next[4..], b"e1"]);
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
    let long = format!("<{}>", "2345601".repeat(LONG_RANGE / 7));
    assert_eq!(replies_until_closed(server.send(&[b"e", b"F", b"e", b"G", b"e"])), ["e", &long, "e"]);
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

#[test]
fn connections_spread_over_new_threads_and_leave_retired_ones_with_nothing_lost() {
    let server = roomy();
    let mut streams = [(); 3].map(|()| server.connect());
    server.resize(3);
    let mut by_thread = Vec::from_iter(streams.iter_mut().map(|it| (ask(it, b"t").unwrap(), it)));
    by_thread.sort_by(|one, other| one.0.cmp(&other.0));
    let [(first, stays), (second, waits), (third, stalls)] = &mut by_thread[..] else { unreachable!() };
    assert_eq!([first, second, third], ["net-0", "net-1", "net-2"]);

    // One has a request in flight and another behind it. The other is in the middle of a frame.
    waits.write_all(&[framed(b"w"), framed(b"t")].concat()).unwrap();
    stalls.write_all(&[&framed(b"e")[..], &framed(b"t")[..3]].concat()).unwrap();
    assert_eq!(reply(stalls).unwrap(), b"e");
    while !server.toy.started.lock().contains(&b'w') {
        std::thread::yield_now();
    }
    server.resize(1);
    stalls.write_all(&framed(b"t")[3..]).unwrap();
    assert_eq!(reply(stalls).unwrap(), b"net-0");
    assert_eq!(ask(stays, b"r").unwrap(), "r");
    assert_eq!([reply(waits).unwrap(), reply(waits).unwrap()], [&b"w"[..], b"net-0"]);
}

#[test]
fn a_muted_connection_gets_its_reply_and_starts_nothing_until_its_pause_is_over() {
    let server = roomy();
    let mut muted = server.send(&[b"m", b"x"]);
    assert_eq!(reply(&mut muted).unwrap(), b"m");
    assert_eq!(replies_until_closed(server.send(&[b"p", b"e", b"c"])), ["p", "e"]);
    assert_eq!(*server.toy.started.lock(), b"mpec");
}

#[test]
fn at_the_limit_a_client_waits_and_the_protected_listener_takes_the_longest_idle_place() {
    let limits = |connections| GateLimits {
        node: at_most(connections),
        protected: Some("BROKERS".to_owned()),
        ..GateLimits::only(100)
    };
    let clients = behind("CLIENTS", Gate::new(limits(2)), Duration::MAX);
    let brokers = behind("BROKERS", clients.gate.clone(), Duration::MAX);
    let (mut busy, mut idle) = (clients.connect(), clients.connect());
    assert!(ask(&mut busy, b"e").is_some());
    let mut waiting = clients.send(&[b"x"]);
    let mut follower = brokers.connect();
    assert_eq!(reply(&mut idle), None);
    assert!(ask(&mut busy, b"e").is_some() && !clients.toy.started.lock().contains(&b'x'));
    clients.gate.set_limits(limits(3));
    assert!(reply(&mut waiting).is_some());
    clients.gate.set_limits(limits(0));
    assert_eq!([reply(&mut busy), reply(&mut waiting)], [None, None]);
    assert!(ask(&mut follower, b"e").is_some());
}

#[test]
fn out_of_descriptors_the_longest_idle_connection_gives_way() {
    let limits = GateLimits { crowded_idle: Some(Duration::from_millis(20)), ..GateLimits::only(2) };
    let server = behind("TOY", Gate::new(limits), Duration::MAX);
    let (mut busy, mut idle) = (server.connect(), server.connect());
    assert!(ask(&mut busy, b"e").is_some());
    assert!(reply(&mut server.send(&[b"e"])).is_some());
    assert_eq!(reply(&mut idle), None);
    assert!(ask(&mut busy, b"e").is_some());
}

#[test]
fn an_address_over_its_rate_is_closed_and_a_listener_over_its_rate_only_waits() {
    // A quiet source may open three at once, and no pause is longer than a sample.
    let window = klamm_quota::Window { samples: 360_001, sample_length: Duration::from_millis(10) };
    let slow = Limit { rate: Some(3.5 / 3600.0), ..Limit::NONE };
    let server = behind(
        "TOY",
        Gate::new(GateLimits { address: slow, window, ..GateLimits::only(100) }),
        Duration::MAX,
    );
    let served = || [(); 5].map(|()| reply(&mut server.send(&[b"e"])).is_some());
    assert_eq!(served(), [true, true, true, false, false]);
    server.gate.set_limits(GateLimits { node: slow, window, ..GateLimits::only(100) });
    assert_eq!(served(), [true; 5]);
}

const LARGE: usize = 300_000;

/// A server with memory for one large request at a time.
fn cramped() -> Server {
    behind("TOY", Gate::new(GateLimits { request_bytes: LARGE + 4, ..GateLimits::only(100) }), Duration::MAX)
}

fn until_memory(server: &Server, holds: impl Fn(QueuedBytes) -> bool) {
    while !holds(server.gate.queued_bytes()) {
        std::thread::yield_now();
    }
}

#[test]
fn a_stalled_request_keeps_its_memory_until_another_needs_it() {
    let (server, large) = (cramped(), framed(&[b'e'; LARGE]));
    let (mut claims, mut stalls) = (server.connect(), server.connect());
    claims.write_all(&large[..100]).unwrap();
    stalls.write_all(&large[..20_000]).unwrap();
    until_memory(&server, |memory| memory.requests == large.len());

    // A small request needs no share.
    assert!(ask(&mut server.connect(), &[b'e'; 60_000]).is_some());
    assert_eq!(server.gate.queued_bytes().evictions, 0);

    assert_eq!(reply(&mut server.send(&[&large[4..]])).unwrap(), large[4..]);
    assert_eq!(reply(&mut stalls), None);
    claims.write_all(&large[100..]).unwrap();
    assert_eq!(reply(&mut claims).unwrap(), large[4..]);
    assert_eq!(server.gate.queued_bytes(), QueuedBytes { evictions: 1, ..QueuedBytes::default() });
}

#[test]
fn large_requests_take_turns_and_a_closed_one_gives_its_memory_back() {
    let (server, large) = (cramped(), vec![b'e'; LARGE]);
    let mut leaves = server.connect();
    leaves.write_all(&framed(&large)[..20_000]).unwrap();
    until_memory(&server, |memory| memory.requests > 0);
    drop(leaves);
    std::thread::scope(|scope| {
        for mut stream in [(); 8].map(|()| server.connect()) {
            let large = &large;
            scope.spawn(move || {
                (0..5).for_each(|_| assert_eq!(ask(&mut stream, large).unwrap().len(), LARGE))
            });
        }
    });
    assert_eq!(server.gate.queued_bytes().requests, 0);
}

#[test]
fn a_muted_connection_takes_no_memory_for_its_next_request() {
    let (server, large) = (cramped(), framed(&[b'e'; LARGE]));
    let mut muted = server.connect();
    muted.write_all(&[&framed(b"m")[..], &large[..20_000]].concat()).unwrap();
    assert_eq!(reply(&mut muted).unwrap(), b"m");
    assert!(reply(&mut server.send(&[&large[4..]])).is_some());
    assert_eq!(server.gate.queued_bytes(), QueuedBytes::default());
}

#[test]
fn a_huge_request_that_stalls_leaves_room_for_ordinary_ones() {
    let limits = GateLimits { request_bytes: MAX_REQUEST + 2 * LARGE, ..GateLimits::only(100) };
    let (server, huge) = (behind("TOY", Gate::new(limits), Duration::MAX), framed(&vec![b'e'; MAX_REQUEST]));
    let mut stalls = server.connect();
    stalls.write_all(&huge[..20_000]).unwrap();
    until_memory(&server, |memory| memory.requests == huge.len());
    assert!(ask(&mut server.connect(), &[b'e'; LARGE]).is_some());
    stalls.write_all(&huge[20_000..]).unwrap();
    assert_eq!(reply(&mut stalls).unwrap().len(), MAX_REQUEST);
}
