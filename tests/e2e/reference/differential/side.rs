//! One of the two brokers, and its part in an episode.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::net::TcpStream;
use std::time::{Duration, Instant};

use klamm_protocol::codec::Tree;
use klamm_protocol::messages::*;
use klamm_protocol::{ApiKey as K, ErrorCode};
use klamm_requests::{Asked, Listener, NODE_ID, Scene, Step};

use super::answer::{self, mentions};
use crate::harness::security::{ADMIN, ADMINS, CLIENTS, PASSWORD, plain};
use crate::harness::*;

/// A request that neither side has answered in this time is taken to wait, as a join does for other members.
const BOTH_WAIT: Duration = Duration::from_millis(300);
/// How much longer one side may take than the other.
const ONE_LAGS: Duration = Duration::from_secs(2);
/// The topic whose settings show how far a broker has come in the metadata.
const BARRIER: &str = "barrier";

pub struct Side {
    node: Node,
    errands: Connection,
    scene: Scene,
    /// Each with a second handle, to look for an answer without waiting.
    lines: BTreeMap<Listener, (Connection, TcpStream)>,
    /// Connections whose requests wait.
    parked: Vec<Connection>,
    barriers: u64,
}

impl Side {
    /// Klamm, and then Kafka.
    pub fn start_both() -> [Self; 2] {
        let nodes = [Broker::Klamm, Broker::Kafka].map(|broker| {
            let mut node = Node::member(NODE_ID, COMBINED);
            node.broker = broker;
            node.set("controller.quorum.bootstrap.servers", node.controller_address());
            node.set("controller.quorum.append.linger.ms", 0);
            node.set("group.coordinator.append.linger.ms", 0);
            node.set("group.consumer.assignment.interval.ms", 0);
            node.secure(&[]);
            node.format(&["--standalone"]);
            node.launch();
            node
        });
        nodes.map(|mut node| {
            node.await_serving();
            let mut errands = node.connect();
            errands.create(BARRIER, 1, &[]);
            errands.await_coordinator();
            // No odd value is then the id of a scene's producer. The ids fall into both partitions.
            (0..10).for_each(|id| _ = errands.init_transactions(&id.to_string(), 1000));
            let scene = Scene::new(0, String::new(), 0);
            Self { node, errands, scene, lines: BTreeMap::new(), parked: Vec::new(), barriers: 0 }
        })
    }

    pub fn advertised(&mut self, listener: Listener) -> Vec<ApiVersion> {
        self.line(listener).0.call_at(&ApiVersionsRequest::default(), 0).api_keys
    }

    pub fn begin(&mut self, number: u32, timestamp: i64) {
        self.scene = Scene::new(number, self.node.settings["log.dirs"].clone(), timestamp);
    }

    /// Leaves no topic but the barrier and the coordinators'.
    pub fn end(&mut self) {
        self.parked.clear();
        let (topics, guest) = self.scene.sweep();
        self.errands.call_at(&topics, 5);
        self.errands.call(&guest);
    }

    fn line(&mut self, listener: Listener) -> &mut (Connection, TcpStream) {
        self.lines.entry(listener).or_insert_with(|| {
            let mut handle = None;
            let port = self.node.port_of(if listener == Listener::Broker { CLIENTS } else { ADMINS });
            let keep = |socket: TcpStream| handle.insert(socket).try_clone().unwrap();
            let mut connection = Connection::open_through(port, keep).unwrap();
            assert!(connection.log_in(&plain(ADMIN, PASSWORD), 2).unwrap().error_code.is_ok());
            (connection, handle.unwrap())
        })
    }

    pub fn send(&mut self, step: &Step) -> Asked {
        let asked = step.ask(&self.scene, false);
        self.line(step.listener).0.write_frame(&asked.payload);
        asked
    }

    /// The two answers, with all that may rightly differ taken out.
    pub fn receive_both(sides: &mut [Self; 2], step: &Step) -> [Tree; 2] {
        let started = Instant::now();
        let has_answered = loop {
            let has_answered = sides.each_mut().map(|side| side.has_answered(step.listener));
            let patience = if has_answered == [false; 2] { BOTH_WAIT } else { BOTH_WAIT + ONE_LAGS };
            if has_answered == [true; 2] || started.elapsed() > patience {
                break has_answered;
            }
            std::thread::sleep(Duration::from_micros(200));
        };
        [0, 1].map(|index| sides[index].receive(step, has_answered[index]))
    }

    fn has_answered(&mut self, listener: Listener) -> bool {
        let socket = &self.line(listener).1;
        socket.set_nonblocking(true).unwrap();
        let peeked = socket.peek(&mut [0]);
        socket.set_nonblocking(false).unwrap();
        !peeked.is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
    }

    fn receive(&mut self, step: &Step, has_answered: bool) -> Tree {
        let (mut connection, socket) = self.lines.remove(&step.listener).unwrap();
        if !has_answered {
            self.parked.push(connection);
            return Tree::Text("waits".into());
        }
        let Ok(payload) = connection.read_frame() else { return Tree::Text("closes".into()) };
        let mut response = match step.read(payload) {
            Ok(response) => response,
            Err(error) => return Tree::Text(format!("is malformed: {error}")),
        };
        // A client tries again, and Klamm waits in its place.
        for _ in 0..100 {
            if !mentions(&response, ErrorCode::CONCURRENT_TRANSACTIONS) {
                break;
            }
            std::thread::sleep(Duration::from_millis(5));
            connection.write_frame(&step.ask(&self.scene, false).payload);
            response = step.read(connection.read_frame().unwrap()).unwrap();
        }
        // The connection is in the middle of a login otherwise.
        if !matches!(step.api.key, K::SASL_HANDSHAKE | K::SASL_AUTHENTICATE) {
            self.lines.insert(step.listener, (connection, socket));
        }
        self.scene.learn(step.api.key, &response);
        if !self.settle(step.api.key) {
            return Tree::Text("never ends the transaction".into());
        }
        answer::normalise(step, &self.scene, response)
    }

    /// Waits for what a request has set off. False if that does not end.
    fn settle(&mut self, key: K) -> bool {
        const CHANGES: [&str; 7] = ["CREATE", "DELETE", "ALTER", "RENEW", "EXPIRE", "REGIST", "METADATA"];

        if CHANGES.iter().any(|word| key.to_string().contains(word)) {
            // A broker shows a change before it has acted on all that came with it, and the second comes after.
            self.pass_barrier();
            self.pass_barrier();
        }
        let (id, deadline) = (self.scene.transactional_id(), Instant::now() + ONE_LAGS);
        while matches!(key, K::END_TXN | K::INIT_PRODUCER_ID)
            && self.errands.describe_transaction(&id).transaction_state.starts_with("Prepare")
        {
            if Instant::now() > deadline {
                return false;
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        true
    }

    fn pass_barrier(&mut self) {
        self.barriers += 1;
        let value = self.barriers.to_string();
        self.errands.alter((2, BARRIER), "retention.bytes", Some(&value));
        let deadline = Instant::now() + 10 * ONE_LAGS;
        while self.errands.reported((2, BARRIER), "retention.bytes").as_ref() != Some(&value) {
            assert!(Instant::now() < deadline, "the broker does not catch up with the metadata");
            std::thread::sleep(Duration::from_micros(500));
        }
    }
}
