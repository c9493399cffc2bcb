//! A blocking connection that sends exactly what it is told to, at the version it is told to.

use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;

use bytes::Bytes;
use klamm_protocol::codec::{Reader, Request};
use klamm_protocol::frame::{decode_response, encode_request};

use super::PATIENCE;

pub trait Stream: Read + Write + Send {}

impl<T: Read + Write + Send> Stream for T {}

pub struct Connection {
    stream: Box<dyn Stream>,
    /// The correlation id of the last request.
    sent: i32,
}

impl Connection {
    pub fn open(port: u16) -> io::Result<Self> {
        Self::open_through(port, |socket| socket)
    }

    pub fn open_through<S: Stream + 'static>(
        port: u16,
        layer: impl FnOnce(TcpStream) -> S,
    ) -> io::Result<Self> {
        let stream = TcpStream::connect(("127.0.0.1", port))?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.set_write_timeout(Some(PATIENCE))?;
        Ok(Self { stream: Box::new(layer(stream)), sent: 0 })
    }

    /// Calls at the newest version.
    #[track_caller]
    pub fn call<R: Request>(&mut self, request: &R) -> R::Response {
        self.call_at(request, R::SCHEMA.versions.max)
    }

    #[track_caller]
    pub fn call_at<R: Request>(&mut self, request: &R, version: i16) -> R::Response {
        match self.try_call(request, version) {
            Ok(response) => response,
            Err(error) => panic!("{} v{version} got no answer: {error}", R::SCHEMA.name),
        }
    }

    pub fn try_call<R: Request>(&mut self, request: &R, version: i16) -> io::Result<R::Response> {
        let id = self.send(request, version)?;
        self.receive::<R>(id, version)
    }

    /// Gives the request's correlation id.
    pub fn send<R: Request>(&mut self, request: &R, version: i16) -> io::Result<i32> {
        self.sent += 1;
        self.write(&encode_request(request, version, self.sent, Some("test")).bytes)?;
        Ok(self.sent)
    }

    /// The next response must be the one to request `id`, with nothing after its last field.
    pub fn receive<R: Request>(&mut self, id: i32, version: i16) -> io::Result<R::Response> {
        let mut reader = Reader::new(self.read_frame()?);
        let (answered, response) = decode_response::<R>(&mut reader, version).map_err(io::Error::other)?;
        assert_eq!((answered, reader.remaining()), (id, 0), "{} v{version}", R::SCHEMA.name);
        Ok(response)
    }

    pub fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.stream.write_all(bytes)
    }

    /// Sends `payload` behind its size.
    pub fn write_frame(&mut self, payload: &[u8]) {
        write_frame(&mut self.stream, payload).unwrap();
    }

    /// Whether the node closes the connection without another byte.
    pub fn is_closed_by_peer(&mut self) -> bool {
        match self.stream.read(&mut [0]) {
            Ok(count) => count == 0,
            Err(error) => error.kind() == ErrorKind::ConnectionReset,
        }
    }

    pub fn read_frame(&mut self) -> io::Result<Bytes> {
        read_frame(&mut self.stream).map(Bytes::from)
    }
}

pub(super) fn read_frame(mut stream: impl Read) -> io::Result<Vec<u8>> {
    let mut size = [0; 4];
    stream.read_exact(&mut size)?;
    let mut payload = vec![0; u32::from_be_bytes(size) as usize];
    stream.read_exact(&mut payload).map(|()| payload)
}

pub(super) fn write_frame(mut stream: impl Write, payload: &[u8]) -> io::Result<()> {
    stream.write_all(&[&(payload.len() as u32).to_be_bytes(), payload].concat())
}
