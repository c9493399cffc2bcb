//! One connection to a node, with any number of requests in flight.

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, IoSlice};
use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use klamm_protocol::codec::{Reader, Request};
use klamm_protocol::{ApiKey, frame};
use klamm_runtime::net::TcpStream;
use klamm_runtime::{select, time};

use super::{Attempt, Setback};
use crate::ghost::{Moment, Violation, require};

const READ_SIZE: usize = 16 << 10;
const SLOW_READ_SIZE: usize = 300;

pub struct Connection {
    stream: TcpStream,
    inbox: BytesMut,
    in_flight: VecDeque<InFlight>,
    requests_sent: i32,
    /// The version in which each API is spoken.
    pub versions: BTreeMap<ApiKey, i16>,
    /// A slow reader waits this long before each small read, which makes the node's replies back up.
    pub read_pause: Option<Duration>,
    /// How long the client waits for a request to go out, and for its reply.
    pub timeout: Duration,
}

struct InFlight {
    correlation_id: i32,
    version: i16,
    asked: Moment,
}

impl Connection {
    pub async fn open(host: &str, port: u16, timeout: Duration) -> io::Result<Self> {
        Ok(Self {
            stream: TcpStream::connect(host, port).await?,
            inbox: BytesMut::new(),
            in_flight: VecDeque::new(),
            requests_sent: 0,
            versions: BTreeMap::new(),
            read_pause: None,
            timeout,
        })
    }

    pub fn version<R: Request>(&self) -> i16 {
        self.versions.get(&R::KEY).copied().unwrap_or(R::SCHEMA.versions.min)
    }

    /// `asked` is `None` for a request that gets no reply.
    pub async fn send<R: Request>(&mut self, request: &R, client_id: &str, asked: Option<Moment>) -> Attempt {
        self.requests_sent += 1;
        let (correlation_id, version) = (self.requests_sent, self.version::<R>());
        self.in_flight.extend(asked.map(|asked| InFlight { correlation_id, version, asked }));
        let frame = frame::encode_request(request, version, correlation_id, Some(client_id));
        let mut rest = frame.bytes.as_slice();
        while !rest.is_empty() {
            // A node stops reading when its replies back up, so a client must read while it writes.
            select! {
                ready = self.stream.writable() => ready?,
                ready = self.stream.readable() => {
                    ready?;
                    self.fill(READ_SIZE).await?;
                    continue;
                }
            }
            match self.stream.try_write_vectored(&[IoSlice::new(rest)]) {
                Ok(written) => rest = &rest[written..],
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    /// The reply to the oldest request in flight, and when that was sent.
    pub async fn receive<R: Request>(&mut self) -> Attempt<(R::Response, Moment)> {
        let payload = loop {
            match (take_frame(&mut self.inbox), self.read_pause) {
                (Some(payload), _) => break payload,
                (None, None) => self.fill(READ_SIZE).await?,
                (None, Some(pause)) => {
                    time::sleep(pause).await;
                    self.fill(SLOW_READ_SIZE).await?;
                }
            }
        };
        let InFlight { correlation_id, version, asked } = self.in_flight.pop_front().expect("a reply is due");
        Ok((decode::<R>(payload, version, correlation_id)?, asked))
    }

    async fn fill(&mut self, most: usize) -> Attempt {
        self.inbox.reserve(most);
        match self.stream.read_buf(&mut bytes::BufMut::limit(&mut self.inbox, most)).await? {
            0 => Err(Setback::Retry),
            _ => Ok(()),
        }
    }
}

fn take_frame(inbox: &mut BytesMut) -> Option<Bytes> {
    let size = frame::SIZE_PREFIX + inbox.as_ref().try_get_u32().ok()? as usize;
    (inbox.len() >= size).then(|| inbox.split_to(size).freeze().slice(frame::SIZE_PREFIX..))
}

/// X1: replies are well formed, and come in the order of their requests.
fn decode<R: Request>(payload: Bytes, version: i16, correlation_id: i32) -> Result<R::Response, Violation> {
    let (replied_to, response) =
        frame::decode_response::<R>(&mut Reader::new(payload), version).map_err(|error| {
            Violation::new("X1", format!("the reply to {} v{version} is malformed: {error}", R::KEY))
        })?;
    require!("X1", replied_to == correlation_id, "request {replied_to} is answered before {correlation_id}");
    Ok(response)
}

#[cfg(test)]
mod tests {
    use klamm_protocol::messages::HeartbeatRequest;

    use super::*;

    #[test]
    fn a_reply_out_of_order_or_cut_short_is_caught() {
        let frame = frame::encode_response::<HeartbeatRequest>(&Default::default(), 1, 7);
        let reply = take_frame(&mut frame.bytes.as_slice().into()).unwrap();
        assert!(decode::<HeartbeatRequest>(reply.clone(), 1, 7).is_ok());
        assert_eq!(decode::<HeartbeatRequest>(reply.clone(), 1, 6).unwrap_err().invariant, "X1");
        assert_eq!(decode::<HeartbeatRequest>(reply.slice(..6), 1, 7).unwrap_err().invariant, "X1");
    }
}
