//! The outbound client: one connection, one request at a time, at the newest version that both ends speak.
//!
//! It has no timeouts of its own. A call that fails or is cancelled leaves the client unusable, so that a
//! late reply can never be taken for the answer to another request.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use bytes::BytesMut;
use klamm_protocol::codec::{DecodeError, Message, Reader, Request, Versions};
use klamm_protocol::messages::{ApiVersionsRequest, ApiVersionsResponse};
use klamm_protocol::{ApiKey, ErrorCode, frame};
use klamm_runtime::time::{self, Instant};

use crate::Dialer;
use crate::inbox::Inbox;
use crate::stream::Stream;

/// A larger reply is an error.
const MAX_RESPONSE_BYTES: usize = 256 << 20;

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("the reply is malformed: {0}")]
    Decode(#[from] DecodeError),
    #[error("the peer does not speak the Kafka protocol, or not with this security protocol: {0}")]
    Protocol(String),
    #[error("the login failed: {0}")]
    Login(String),
    #[error("the peer serves no version of {0} that we can send")]
    Unsupported(ApiKey),
}

pub struct Client {
    stream: Stream,
    inbox: Inbox,
    client_id: String,
    versions: BTreeMap<ApiKey, Versions>,
    correlation_id: i32,
    awaiting_reply: bool,
    /// When to log in again, and as whom (KIP-368).
    renewal: Option<(Instant, Arc<Dialer>)>,
}

impl Client {
    /// Asks which versions the peer serves. `received` is what has come with the TLS handshake.
    pub(crate) async fn greet(
        stream: Stream,
        received: BytesMut,
        client_id: &str,
    ) -> Result<Self, ClientError> {
        let mut client = Self {
            stream,
            renewal: None,
            inbox: Inbox::for_responses(received, MAX_RESPONSE_BYTES),
            client_id: client_id.to_owned(),
            versions: BTreeMap::new(),
            correlation_id: 0,
            awaiting_reply: false,
        };
        let offered = client.ask_versions().await?.api_keys.into_iter();
        client.versions =
            offered.map(|api| (api.api_key, Versions::new(api.min_version, api.max_version))).collect();
        Ok(client)
    }

    pub async fn call<R: Request>(&mut self, request: &R) -> Result<R::Response, ClientError> {
        self.call_at(request, self.version_of::<R>().ok_or(ClientError::Unsupported(R::KEY))?).await
    }

    /// The version at which [`Self::call`] sends an `R`.
    pub fn version_of<R: Request>(&self) -> Option<i16> {
        self.versions.get(&R::KEY)?.newest_shared(R::SCHEMA.versions)
    }

    /// Whether an idle connection is still fit for a call, as far as is known without waiting.
    pub fn is_open(&self) -> bool {
        // Under TLS, what is no reply may be a ticket or a new key.
        let read = self.stream.try_read(&mut BytesMut::new(), self.stream.overshoot().max(1));
        !self.awaiting_reply && read.is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
    }

    /// Lets it go on on another executor.
    pub fn release(&mut self) {
        self.stream.tcp.release();
    }

    /// For requests whose version the cluster's features decide.
    pub async fn call_at<R: Request>(
        &mut self,
        request: &R,
        version: i16,
    ) -> Result<R::Response, ClientError> {
        if let Some((_, dialer)) = self.renewal.as_ref().filter(|(due, _)| *due <= time::instant()) {
            Box::pin(self.log_in(Arc::clone(dialer))).await?;
        }
        self.ask(request, version).await
    }

    pub(crate) async fn log_in(&mut self, dialer: Arc<Dialer>) -> Result<(), ClientError> {
        let due = dialer.log_in(self).await.inspect_err(|_| self.awaiting_reply = true)?;
        self.renewal = due.map(|due| (due, dialer));
        Ok(())
    }

    pub(crate) async fn ask<R: Request>(
        &mut self,
        request: &R,
        version: i16,
    ) -> Result<R::Response, ClientError> {
        let mut reply = self.exchange(request, version).await?;
        Ok(frame::decode_response::<R>(&mut reply, version)?.1)
    }

    async fn ask_versions(&mut self) -> Result<ApiVersionsResponse, ClientError> {
        let request = ApiVersionsRequest {
            client_software_name: "klamm".to_owned(),
            client_software_version: env!("CARGO_PKG_VERSION").to_owned(),
        };
        let newest = ApiVersionsRequest::SCHEMA.versions.max;
        let mut reply = self.exchange(&request, newest).await?;
        // An older peer refuses in version 0's layout (KIP-511), which is then the one to ask in.
        let response = match frame::decode_response::<ApiVersionsRequest>(&mut reply, newest) {
            Ok((_, response)) if response.error_code != ErrorCode::UNSUPPORTED_VERSION => response,
            _ => self.ask(&request, 0).await?,
        };
        if response.error_code.is_error() {
            return Err(ClientError::Protocol(format!(
                "it answered ApiVersions with {}",
                response.error_code
            )));
        }
        Ok(response)
    }

    async fn exchange<R: Request>(&mut self, request: &R, version: i16) -> Result<Reader, ClientError> {
        if std::mem::replace(&mut self.awaiting_reply, true) {
            return Err(io::Error::other("an earlier call on this connection did not finish").into());
        }
        self.correlation_id = self.correlation_id.checked_add(1).unwrap_or(0);
        let frame = frame::encode_request(request, version, self.correlation_id, Some(&self.client_id));
        self.stream.write_all(&frame.bytes).await?;
        let reply = loop {
            let taken = self.inbox.take();
            match taken.map_err(|size| ClientError::Protocol(format!("it announced {} bytes", size.0)))? {
                Some(reply) => break reply,
                None if self.inbox.fill(&self.stream).await? => {}
                None => return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the peer hung up").into()),
            }
        };
        if !reply.starts_with(&self.correlation_id.to_be_bytes()) {
            return Err(ClientError::Protocol("its reply has another correlation id".to_owned()));
        }
        self.awaiting_reply = false;
        Ok(Reader::new(reply))
    }
}
