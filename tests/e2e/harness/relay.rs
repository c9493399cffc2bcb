//! Stands between a node and its clients, and lets a test decide when each write arrives.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;

use klamm_protocol::{ApiKey, frame};

use super::{Connection, Node, PATIENCE};

type Client = Arc<Mutex<TcpStream>>;

pub struct Relay(mpsc::Receiver<Held>);

/// A Produce request that has not reached the node.
pub struct Held {
    request: Vec<u8>,
    client: Client,
}

impl Relay {
    /// Makes a node that has not started advertise the relay's address.
    pub fn before(node: &mut Node) -> Self {
        let (listener, port) = (TcpListener::bind("127.0.0.1:0").unwrap(), node.port);
        node.set("advertised.listeners", format!("PLAINTEXT://{}", listener.local_addr().unwrap()));
        let (writes, held) = mpsc::channel();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let writes = writes.clone();
                thread::spawn(move || serve(client, port, &writes));
            }
        });
        Self(held)
    }

    pub fn next_write(&self) -> Held {
        self.0.recv_timeout(PATIENCE).expect("a write")
    }
}

impl Held {
    /// Gives the node's reply.
    pub fn send(&self, node: &mut Connection) -> Vec<u8> {
        node.write_frame(&self.request);
        node.read_frame().unwrap().into()
    }

    pub fn answer(&self, reply: &[u8]) {
        write_frame(&self.client.lock().unwrap(), reply).unwrap();
    }

    pub fn hang_up(&self) {
        self.client.lock().unwrap().shutdown(Shutdown::Both).unwrap();
    }
}

fn serve(requests: TcpStream, port: u16, writes: &mpsc::Sender<Held>) -> io::Result<()> {
    let (node, client) =
        (TcpStream::connect(("127.0.0.1", port))?, Arc::new(Mutex::new(requests.try_clone()?)));
    let (replies, receiver) = (node.try_clone()?, Arc::clone(&client));
    thread::spawn(move || {
        while read_frame(&replies).and_then(|reply| write_frame(&receiver.lock().unwrap(), &reply)).is_ok() {}
        receiver.lock().unwrap().shutdown(Shutdown::Both)
    });
    while let Ok(request) = read_frame(&requests) {
        match frame::peek_request(&request) {
            Some((ApiKey::PRODUCE, ..)) => drop(writes.send(Held { request, client: Arc::clone(&client) })),
            _ => write_frame(&node, &request)?,
        }
    }
    node.shutdown(Shutdown::Both)
}

fn read_frame(mut stream: &TcpStream) -> io::Result<Vec<u8>> {
    let mut size = [0; 4];
    stream.read_exact(&mut size)?;
    let mut payload = vec![0; u32::from_be_bytes(size) as usize];
    stream.read_exact(&mut payload).map(|()| payload)
}

fn write_frame(mut stream: &TcpStream, payload: &[u8]) -> io::Result<()> {
    stream.write_all(&[&(payload.len() as u32).to_be_bytes(), payload].concat())
}
