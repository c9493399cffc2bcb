//! Stands between a node and its clients, and lets a test decide when each write arrives.

use std::io;
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;

use klamm_protocol::{ApiKey, frame};

use super::connection::{read_frame, write_frame};
use super::{Connection, Node, PATIENCE};

type Client = Arc<Mutex<TcpStream>>;

pub struct Relay(mpsc::Receiver<Held>);

/// A Produce request that has not reached the node.
pub struct Held {
    request: Vec<u8>,
    /// The ApiVersions with which its connection began.
    introduction: Vec<u8>,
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

    /// Makes `node` take its connection for one of the same client software.
    pub fn introduce(&self, node: &mut Connection) {
        node.write_frame(&self.introduction);
        node.read_frame().unwrap();
    }

    pub fn answer(&self, reply: &[u8]) {
        write_frame(&*self.client.lock().unwrap(), reply).unwrap();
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
        while read_frame(&replies).and_then(|reply| write_frame(&*receiver.lock().unwrap(), &reply)).is_ok() {
        }
        receiver.lock().unwrap().shutdown(Shutdown::Both)
    });
    let introduction = read_frame(&requests)?;
    write_frame(&node, &introduction)?;
    while let Ok(request) = read_frame(&requests) {
        match frame::peek_request(&request) {
            Some((ApiKey::PRODUCE, ..)) => drop(writes.send(Held {
                request,
                introduction: introduction.clone(),
                client: Arc::clone(&client),
            })),
            _ => write_frame(&node, &request)?,
        }
    }
    node.shutdown(Shutdown::Both)
}
