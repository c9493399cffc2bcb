//! Combined nodes on loopback, and a client without a library.

use std::fs;
use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use klamm_protocol::codec::{Reader, Request};
use klamm_protocol::frame::{decode_response, encode_request};
use klamm_protocol::messages::{CreatableTopic, CreateTopicsRequest};
use tempfile::TempDir;

const PATIENCE: Duration = Duration::from_secs(120);

/// Its nodes are numbered from 0, and are killed when it is dropped.
pub struct Cluster {
    pub nodes: Vec<Child>,
    /// A client port and a controller port for each.
    pub ports: Vec<[u16; 2]>,
    /// It holds each node's file, `ID.properties`.
    pub home: TempDir,
}

pub fn klamm() -> Command {
    Command::new(env!("CARGO_BIN_EXE_klamm"))
}

pub fn free_ports<const N: usize>() -> [u16; N] {
    let sockets = [(); N].map(|()| TcpListener::bind("127.0.0.1:0").expect("a free port"));
    sockets.map(|socket| socket.local_addr().expect("it is bound").port())
}

impl Cluster {
    /// `more` are lines for every node's file.
    pub fn start(size: usize, more: &str) -> io::Result<Self> {
        let ports = Vec::from_iter((0..size).map(|_| free_ports()));
        let voters =
            Vec::from_iter((0..).zip(&ports).map(|(id, [_, port])| format!("{id}@127.0.0.1:{port}")));
        let mut cluster = Self { nodes: Vec::new(), ports, home: tempfile::tempdir()? };
        for (id, [client, controller]) in cluster.ports.clone().into_iter().enumerate() {
            let file = cluster.home.path().join(format!("{id}.properties"));
            let settings = format!(
                "node.id={id}\nprocess.roles=broker,controller\ncontroller.listener.names=CONTROLLER\n\
                 listeners=PLAINTEXT://127.0.0.1:{client},CONTROLLER://127.0.0.1:{controller}\n\
                 controller.quorum.voters={}\nlog.dirs={}\n{more}",
                voters.join(","),
                cluster.home.path().join(id.to_string()).display()
            );
            fs::write(&file, settings)?;
            let formatted = klamm()
                .args(["storage", "format", "-t", "S2xhbW0gYmVuY2htYXJrcw", "-c"])
                .arg(&file)
                .output()?;
            assert!(formatted.status.success(), "{}", String::from_utf8_lossy(&formatted.stderr));
            cluster.nodes.push(klamm().arg("server").arg(file).stderr(Stdio::null()).spawn()?);
        }
        Ok(cluster)
    }

    pub fn connect(&self, id: usize) -> TcpStream {
        let stream = until("a broker listens", || TcpStream::connect(("127.0.0.1", self.ports[id][0])).ok());
        stream.set_nodelay(true).and_then(|()| stream.set_read_timeout(Some(PATIENCE))).expect("it is open");
        stream
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        for node in &mut self.nodes {
            let _ = node.kill().and_then(|()| node.wait());
        }
    }
}

pub fn call<R: Request>(stream: &mut (impl Read + Write), request: &R) -> io::Result<R::Response> {
    let (version, mut size) = (R::SCHEMA.versions.max, [0; 4]);
    stream.write_all(&encode_request(request, version, 0, Some("bench")).bytes)?;
    stream.read_exact(&mut size)?;
    let mut payload = vec![0; u32::from_be_bytes(size) as usize];
    stream.read_exact(&mut payload)?;
    Ok(decode_response::<R>(&mut Reader::new(payload.into()), version).map_err(io::Error::other)?.1)
}

pub fn create_topic(stream: &mut TcpStream, name: &str, num_partitions: i32, replication_factor: i16) {
    let topic =
        CreatableTopic { name: name.into(), num_partitions, replication_factor, ..Default::default() };
    let request = CreateTopicsRequest { topics: vec![topic], ..Default::default() };
    let created = call(stream, &request).expect("the broker answers").topics.remove(0);
    assert!(created.error_code.is_ok(), "{:?}", created.error_message);
}

pub fn until<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(value) = attempt() {
            return value;
        }
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_micros(200));
    }
}
