//! Envelope (KIP-590): a client's request, which a broker has passed on to the controller.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use klamm_net::Peer;
use klamm_protocol::codec::Message;
use klamm_protocol::messages::{DefaultPrincipalData, EnvelopeRequest, EnvelopeResponse};
use klamm_protocol::{ErrorCode, frame};

use super::decisions::{self, ForController};
use super::dispatch::Api;
use super::forward::PRINCIPAL_VERSION;
use super::guards::Guarded;
use super::{Call, ControllerApis};

/// Answers the request inside an envelope.
pub(super) type Opener = fn(Arc<ControllerApis>, Enclosed) -> Opened;
/// The encoded response, or else the envelope's error.
pub(super) type Opened = BoxFuture<'static, Result<Bytes, ErrorCode>>;

/// The request inside an envelope, not yet decoded.
pub(super) struct Enclosed {
    node: Arc<ControllerApis>,
    client: Arc<Peer>,
    payload: Bytes,
    version: i16,
}

impl Enclosed {
    /// `respond` runs only for a client that the request's rule admits.
    pub fn answer<R: Guarded, F>(self, respond: impl FnOnce(Call, R) -> F + Send + 'static) -> Opened
    where
        F: Future<Output = Result<R::Response, ErrorCode>> + Send,
    {
        let Self { node, client, payload, version } = self;
        Box::pin(async move {
            let (call, request) = Call::decode::<R, _>(&*node, client, payload, version)
                .map_err(|_| ErrorCode::UNSUPPORTED_VERSION)?;
            let correlation_id = call.correlation_id;
            let response = match request.admit(&call) {
                Ok(()) => respond(call, request).await?,
                Err(denial) => denial,
            };
            let frame = frame::encode_response::<R>(&response, version, correlation_id);
            Ok(Bytes::from(frame.bytes).slice(frame::SIZE_PREFIX..))
        })
    }
}

pub(super) async fn handle(
    node: Arc<ControllerApis>,
    call: Call,
    envelope: EnvelopeRequest,
) -> EnvelopeResponse {
    match answer(node, &call, envelope).await {
        Ok(reply) => EnvelopeResponse { response_data: Some(reply), error_code: ErrorCode::NONE },
        Err(error_code) => EnvelopeResponse { response_data: None, error_code },
    }
}

/// The [`Opener`] of one API. NOT_CONTROLLER goes on the envelope, so that the broker tries again and the
/// client never sees it.
pub(super) fn open<R: ForController + Guarded>(node: Arc<ControllerApis>, enclosed: Enclosed) -> Opened {
    enclosed.answer(|call, request: R| async move {
        decisions::decide(&node, Arc::new(request), call.version).await.map_err(|why| why.code)
    })
}

async fn answer(
    node: Arc<ControllerApis>,
    call: &Call,
    envelope: EnvelopeRequest,
) -> Result<Bytes, ErrorCode> {
    let principal = envelope.request_principal.and_then(principal_from);
    let principal = principal.ok_or(ErrorCode::PRINCIPAL_DESERIALIZATION_FAILURE)?;
    let address = address_from(&envelope.client_host_address).ok_or(ErrorCode::INVALID_REQUEST)?;
    let client = Peer::new(Arc::clone(&call.peer.listener), SocketAddr::new(address.to_canonical(), 0));
    assert!(client.identify(&principal.into()), "a new peer is nobody yet");
    // Only the active controller is sure to have every ACL that has been acknowledged.
    if node.settings.file().security.authorizer.is_some() && !node.controller.leadership().get().active {
        return Err(ErrorCode::NOT_CONTROLLER);
    }
    let (key, version, _) =
        frame::peek_request(&envelope.request_data).ok_or(ErrorCode::UNSUPPORTED_VERSION)?;
    let enclosed = Enclosed {
        node: Arc::clone(&node),
        client: Arc::new(client),
        payload: envelope.request_data,
        version,
    };
    Api::opener(key, version)?(node, enclosed).await
}

fn principal_from(bytes: Bytes) -> Option<DefaultPrincipalData> {
    let body = bytes.slice_ref(bytes.strip_prefix(&PRINCIPAL_VERSION.to_be_bytes())?);
    DefaultPrincipalData::from_bytes(body, PRINCIPAL_VERSION).ok()
}

fn address_from(octets: &[u8]) -> Option<IpAddr> {
    let v4 = <[u8; 4]>::try_from(octets).map(IpAddr::from);
    v4.or_else(|_| <[u8; 16]>::try_from(octets).map(IpAddr::from)).ok()
}
