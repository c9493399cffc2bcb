//! One request on its way to its handler, and its reply on the way back.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use klamm_log::FileRange;
use klamm_net::{FileSource, Peer, Reply};
use klamm_protocol::codec::{DecodeError, Message, Reader, Request};
use klamm_protocol::{Offset, frame};
use klamm_runtime::fs::File;
use klamm_runtime::sync::Mutex;
use klamm_runtime::time::{self, Instant};

use super::dispatch::Node;
use super::gaps::Gaps;
use super::rights::Rights;

/// The array entries of one request, in all. A request with more closes its connection.
const MAX_ENTRIES: usize = 1_000_000;

pub(crate) type Outcome = klamm_net::Outcome<LogSource>;

/// What a handler knows of a request besides its body.
pub(crate) struct Call {
    pub version: i16,
    pub correlation_id: i32,
    /// Empty if the client sent none.
    pub client_id: String,
    pub peer: Arc<Peer>,
    pub rights: Rights,
    pub is_on_controller: bool,
}

/// What a connection remembers from one request to the next.
#[derive(Default)]
pub(super) struct Notes {
    pub gaps: Gaps,
    /// Where the metadata stood at its last answer to ApiVersions or BrokerRegistration.
    pub answered_at: Mutex<Option<Offset>>,
}

impl Call {
    pub(super) fn decode<R: Request, N: Node>(
        node: &N,
        peer: Arc<Peer>,
        payload: Bytes,
        version: i16,
    ) -> Result<(Self, R), DecodeError> {
        let mut reader = Reader::with_entry_limit(payload, MAX_ENTRIES);
        let (header, request) = frame::decode_request(&mut reader, version)?;
        let client_id = header.client_id.unwrap_or_default();
        let (correlation_id, rights) = (header.correlation_id, Rights::new(node, &peer, R::KEY));
        Ok((
            Self { version, correlation_id, client_id, peer, rights, is_on_controller: N::IS_CONTROLLER },
            request,
        ))
    }

    pub(super) fn notes(&self) -> &Notes {
        self.peer.notes()
    }

    /// The part of the call that a reply needs, which keeps none of the request's bytes alive.
    pub(super) fn responder(&self) -> Responder {
        let muted_until = self.peer.muted_until();
        Responder { version: self.version, correlation_id: self.correlation_id, muted_until }
    }

    /// Holds the client to the pause that the controller has put in `response`.
    pub(super) fn mute_as_told(&self, response: &mut impl Message) {
        self.peer.mute(klamm_clock::millis(response.throttle_time_ms().map_or(0, |field| *field)));
    }
}

/// Rounded up, so that a client which pauses as told finds its connection read again.
pub(super) fn throttle_time_ms(pause: Duration) -> i32 {
    i32::try_from(pause.as_nanos().div_ceil(1_000_000)).unwrap_or(i32::MAX)
}

#[derive(Clone, Copy)]
pub(super) struct Responder {
    pub version: i16,
    pub correlation_id: i32,
    /// The end of the pause that the request has earned.
    pub muted_until: Option<Instant>,
}

impl Responder {
    pub fn reply<R: Request>(self, response: &R::Response) -> Outcome {
        self.reply_with_records::<R>(response, Vec::new())
    }

    /// `sources` are what the response's spliced records name by index.
    pub fn reply_with_records<R: Request>(self, response: &R::Response, sources: Vec<LogSource>) -> Outcome {
        let throttled = self.muted_until.map(|until| {
            let mut response = response.clone();
            if let Some(field) = response.throttle_time_ms() {
                *field = throttle_time_ms(until - time::instant()).max(*field);
            }
            response
        });
        let response = throttled.as_ref().unwrap_or(response);
        let frame = frame::encode_response::<R>(response, self.version, self.correlation_id);
        Outcome::Reply(Reply { frame, sources })
    }
}

/// A range of a segment, as the network sends it.
pub(crate) struct LogSource(pub FileRange);

impl FileSource for LogSource {
    fn position(&self) -> u64 {
        self.0.position()
    }

    fn is_intact(&self) -> bool {
        self.0.is_intact()
    }

    async fn open(&self) -> io::Result<File> {
        self.0.open().await.map_err(io::Error::other)
    }
}
