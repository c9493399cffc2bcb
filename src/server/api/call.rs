//! One request on its way to its handler, and its reply on the way back.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use klamm_log::FileRange;
use klamm_net::{FileSource, Peer, Reply};
use klamm_protocol::codec::{DecodeError, Reader, Request};
use klamm_protocol::frame;
use klamm_runtime::fs::File;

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
}

impl Call {
    pub(super) fn decode<R: Request>(
        peer: Arc<Peer>,
        payload: Bytes,
        version: i16,
    ) -> Result<(Self, R), DecodeError> {
        let mut reader = Reader::with_entry_limit(payload, MAX_ENTRIES);
        let (header, request) = frame::decode_request(&mut reader, version)?;
        let client_id = header.client_id.unwrap_or_default();
        Ok((Self { version, correlation_id: header.correlation_id, client_id, peer }, request))
    }

    /// The part of the call that a reply needs, which keeps none of the request's bytes alive.
    pub(super) fn responder(&self) -> Responder {
        Responder { version: self.version, correlation_id: self.correlation_id }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Responder {
    pub version: i16,
    pub correlation_id: i32,
}

impl Responder {
    pub fn reply<R: Request>(self, response: &R::Response) -> Outcome {
        self.reply_with_records::<R>(response, Vec::new())
    }

    /// `sources` are what the response's spliced records name by index.
    pub fn reply_with_records<R: Request>(self, response: &R::Response, sources: Vec<LogSource>) -> Outcome {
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
