//! A stand-in for ZooKeeper that answers reads from a map. It notes any other request, and fails the test for it.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use bytes::{Buf, BufMut};

const CHROOT: &str = "/deep/kafka";

const GET_DATA: i32 = 4;
const GET_CHILDREN: i32 = 8;
const SYNC: i32 = 9;
const PING: i32 = 11;
const AUTH: i32 = 100;
const CLOSE: i32 = -11;

const NO_NODE: i32 = -101;
const NO_AUTH: i32 = -102;

#[derive(Default)]
pub struct State {
    znodes: BTreeMap<String, String>,
    /// If set, only a session that has sent this `USER:PASSWORD` may read.
    pub digest: Option<String>,
    /// A znode that has another version each time that it is read.
    pub restless: Option<String>,
    reads: i32,
    other_requests: Vec<i32>,
}

pub struct Ensemble {
    port: u16,
    pub state: Arc<Mutex<State>>,
}

impl Ensemble {
    pub fn start() -> Self {
        let (listener, state) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::default());
        let ensemble = Self { port: listener.local_addr().unwrap().port(), state: Arc::clone(&state) };
        std::thread::spawn(move || {
            listener.incoming().flatten().for_each(|socket| drop(serve(socket, &state)))
        });
        ensemble
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}{CHROOT}", self.port)
    }

    /// Makes the znodes above it too.
    pub fn set(&self, path: &str, data: impl ToString) {
        let znodes = &mut self.state.lock().unwrap().znodes;
        path.match_indices('/').for_each(|(end, _)| _ = znodes.entry(path[..end].to_owned()).or_default());
        znodes.insert(path.to_owned(), data.to_string());
    }

    pub fn delete(&self, path: &str) {
        self.state.lock().unwrap().znodes.remove(path);
    }
}

impl Drop for Ensemble {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            assert_eq!(self.state.lock().unwrap().other_requests, [0; 0], "ZooKeeper is only read");
        }
    }
}

fn serve(mut socket: TcpStream, state: &Mutex<State>) -> io::Result<()> {
    socket.set_nodelay(true)?;
    receive(&mut socket)?;
    // The protocol's version, a timeout, the session's id, its password, and that it is not read-only.
    let mut reply = [0, 60_000, 0, 1].map(i32::to_be_bytes).concat();
    put_text(&mut reply, "sixteen  letters");
    reply.put_u8(0);
    let mut digest = None;
    loop {
        socket.write_all(&[&(reply.len() as i32).to_be_bytes(), &reply[..]].concat())?;
        let request = receive(&mut socket)?;
        let (mut request, mut state) = (&request[..], state.lock().unwrap());
        let (id, operation) = (request.get_i32(), request.get_i32());
        let answer = match operation {
            PING | CLOSE => Ok(Vec::new()),
            SYNC => Ok(request.to_vec()),
            AUTH => {
                let (_kind, scheme) = (request.get_i32(), get_text(&mut request));
                digest = Some(get_text(&mut request)).filter(|_| scheme == "digest");
                Ok(Vec::new())
            }
            GET_DATA | GET_CHILDREN if state.digest.is_some() && state.digest != digest => Err(NO_AUTH),
            GET_DATA | GET_CHILDREN => state.read(operation, &get_text(&mut request)).ok_or(NO_NODE),
            other => {
                state.other_requests.push(other);
                return Ok(());
            }
        };
        reply = [id, 0, 1, *answer.as_ref().err().unwrap_or(&0)].map(i32::to_be_bytes).concat();
        reply.extend(answer.unwrap_or_default());
    }
}

impl State {
    fn read(&mut self, operation: i32, path: &str) -> Option<Vec<u8>> {
        let (path, mut body) = (path.strip_prefix(CHROOT)?, Vec::new());
        let data = self.znodes.get(path)?;
        let below = self.znodes.keys().filter_map(|other| other.strip_prefix(path)?.strip_prefix('/'));
        let children = Vec::from_iter(below.filter(|name| !name.contains('/')));
        if operation == GET_CHILDREN {
            body.put_i32(children.len() as i32);
            children.iter().for_each(|name| put_text(&mut body, name));
            return Some(body);
        }
        self.reads += 1;
        put_text(&mut body, data);
        // Of a znode's status, only its version and the number of its children matter here.
        body.put_bytes(0, 32);
        body.put_i32(if self.restless.as_deref() == Some(path) { self.reads } else { 3 });
        body.put_bytes(0, 20);
        body.put_i32(children.len() as i32);
        body.put_bytes(0, 8);
        Some(body)
    }
}

fn receive(socket: &mut TcpStream) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    socket.read_exact(&mut length)?;
    let mut frame = vec![0; u32::from_be_bytes(length) as usize];
    socket.read_exact(&mut frame).map(|()| frame)
}

fn get_text(bytes: &mut &[u8]) -> String {
    let length = bytes.get_i32() as usize;
    String::from_utf8(bytes.copy_to_bytes(length).to_vec()).unwrap()
}

fn put_text(bytes: &mut Vec<u8>, text: &str) {
    bytes.put_i32(text.len() as i32);
    bytes.put_slice(text.as_bytes());
}
