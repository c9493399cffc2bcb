//! Well-formed requests with odd values, to a node that runs in this process and listens on loopback. It has to go on
//! serving, and to answer in the schema.

#![no_main]
#![allow(clippy::disallowed_methods, clippy::disallowed_types)]

use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{LazyLock, Mutex};
use std::time::Duration;

use bytes::Bytes;
use klamm_config::{NodeConfig, StaticConfig};
use klamm_fuzz::damage::scratch_directory;
use klamm_protocol::codec::{Reader, Request};
use klamm_protocol::frame::{decode_response, encode_request};
use klamm_protocol::messages::{ApiVersion, ApiVersionsRequest};
use klamm_requests::{CLUSTER_ID, Episode, Listener, NODE_ID, Scene, is_stored};
use klamm_runtime::fs::Disk;
use klamm_runtime::sync::Latch;
use klamm_server::storage::format_on_first_use_as;

/// A request may rightly wait for long, as a join does for other members.
const ODD_PATIENCE: Duration = Duration::from_millis(50);
const PATIENCE: Duration = Duration::from_secs(30);
const LISTENERS: [Listener; 2] = [Listener::Broker, Listener::Controller];

struct Node {
    log_dir: String,
    ports: [u16; 2],
    /// They are kept for as long as the node answers on them, as there are only so many ports to connect from.
    lines: Mutex<[Option<TcpStream>; 2]>,
}

static NODE: LazyLock<Node> = LazyLock::new(Node::start);
static SERVED: LazyLock<[Vec<ApiVersion>; 2]> = LazyLock::new(|| {
    let advertised = |listener| NODE.call(listener, &ApiVersionsRequest::default(), 0).api_keys;
    LISTENERS.map(|listener| advertised(listener).into_iter().map(klamm_requests::served).collect())
});
static EPISODES: AtomicU32 = AtomicU32::new(0);

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [api, version, bytes @ ..] = input else { return };
    let (listener, version) = (LISTENERS[usize::from(version >> 7)], i16::from(version & 0x7f));
    let served = &SERVED[listener as usize];
    let api = &served[usize::from(*api) % served.len()];
    let version = api.min_version + version % (api.max_version - api.min_version + 1);
    let episode = Episode::draw((api.api_key, version), (listener, served), 3, bytes);

    let number = EPISODES.fetch_add(1, Ordering::Relaxed);
    let mut scene = Scene::new(number, NODE.log_dir.clone(), klamm_runtime::time::wall_ms());
    for (index, step) in episode.steps.iter().enumerate() {
        // The first two create a topic and write to it, which has to work whatever came before.
        let patience = if index < 2 { PATIENCE } else { ODD_PATIENCE };
        let answer = NODE.exchange(step.listener, &step.ask(&scene, true).payload, patience);
        let answer = answer.map(|payload| step.read(payload).expect("the answer fits its schema"));
        assert!(index != 1 || answer.as_ref().is_ok_and(is_stored), "a plain write gets {answer:?}");
        answer.iter().for_each(|answer| scene.learn(step.api.key, answer));
    }
    let (topics, guest) = scene.sweep();
    NODE.call(Listener::Broker, &topics, 5);
    NODE.call(Listener::Controller, &guest, 0);
});

impl Node {
    fn start() -> Self {
        let log_dir = scratch_directory().to_str().unwrap().to_owned();
        let sockets = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let ports = sockets.map(|socket| socket.local_addr().unwrap().port());
        let mut file = StaticConfig::default();
        for (key, value) in [
            ("node.id", NODE_ID.to_string().as_str()),
            ("log.dirs", &log_dir),
            ("listeners", &format!("PLAINTEXT://127.0.0.1:{},CONTROLLER://127.0.0.1:{}", ports[0], ports[1])),
            ("controller.quorum.bootstrap.servers", &format!("127.0.0.1:{}", ports[1])),
            ("authorizer.class.name", "org.apache.kafka.metadata.authorizer.StandardAuthorizer"),
            ("super.users", "User:ANONYMOUS"),
            ("log.segment.delete.delay.ms", "0"),
            ("num.network.threads", "1"),
        ] {
            file.set(key, value);
        }
        let config = NodeConfig::new(file.for_single_node()).unwrap();
        std::thread::spawn(|| {
            klamm_runtime::block_on(async {
                format_on_first_use_as(&Disk::inline(), &config, Some(CLUSTER_ID), true).await.unwrap();
                panic!("the node has ended: {:?}", klamm_server::run(config, Latch::new()).await);
            })
        });
        while TcpStream::connect(("127.0.0.1", ports[0])).is_err() {
            std::thread::sleep(ODD_PATIENCE);
        }
        let node = Self { log_dir, ports, lines: Mutex::default() };
        // This makes the coordinators' topics.
        for key_type in [0, 1] {
            let find = klamm_protocol::messages::FindCoordinatorRequest { key_type, ..Default::default() };
            while node.call(Listener::Broker, &find, 1).error_code.is_error() {
                std::thread::sleep(ODD_PATIENCE);
            }
        }
        node
    }

    fn call<R: Request>(&self, listener: Listener, request: &R, version: i16) -> R::Response {
        let answer = self.exchange(listener, encode_request(request, version, 1, None).payload(), PATIENCE);
        decode_response::<R>(&mut Reader::new(answer.expect("the node serves")), version).unwrap().1
    }

    fn exchange(&self, listener: Listener, payload: &[u8], patience: Duration) -> io::Result<Bytes> {
        let kept = &mut self.lines.lock().unwrap()[listener as usize];
        let connect =
            || TcpStream::connect(("127.0.0.1", self.ports[listener as usize])).expect("the node listens");
        let mut line = kept.take().unwrap_or_else(connect);
        line.set_read_timeout(Some(patience))?;
        line.write_all(&[&(payload.len() as u32).to_be_bytes(), payload].concat())?;
        let mut size = [0; 4];
        line.read_exact(&mut size)?;
        let mut answer = vec![0; usize::try_from(i32::from_be_bytes(size)).or(Err(ErrorKind::InvalidData))?];
        line.read_exact(&mut answer)?;
        *kept = Some(line);
        Ok(answer.into())
    }
}
