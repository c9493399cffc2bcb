//! Passing a request on to the controller in an Envelope (KIP-590), and waiting to see its effect here.

use std::net::IpAddr;
use std::time::Duration;

use bytes::Bytes;
use klamm_clock::{Instant, millis};
use klamm_hooks::{observe, probe};
use klamm_metadata::Image;
use klamm_protocol::codec::{Message, Reader, Request, Writer};
use klamm_protocol::messages::{DefaultPrincipalData, EnvelopeRequest};
use klamm_protocol::{ErrorCode, Refusal, frame};
use klamm_runtime::{select, time};

use super::Call;
use crate::broker::Broker;
use crate::control::{ControllerChannel, ToController};

/// A serialised principal starts with this.
pub(super) const PRINCIPAL_VERSION: i16 = 0;

/// For a request that gives no timeout. Some clients send zero, and still expect the work to be done.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
/// For a broker whose metadata has fallen behind.
const MAX_WAIT_TO_SEE: Duration = Duration::from_secs(10);
/// A change that has not shown by then may have been undone by a later one.
const USUAL_WAIT_TO_SEE: Duration = Duration::from_millis(250);

pub(super) fn deadline_after(timeout_ms: i32) -> Instant {
    time::instant() + if timeout_ms > 0 { millis(timeout_ms) } else { DEFAULT_TIMEOUT }
}

/// The controller's answer to a forwarded request.
pub(crate) struct Answer<T> {
    pub response: T,
    /// An earlier attempt went unanswered, and may have been carried out.
    repeated: bool,
}

impl<T> Answer<T> {
    /// A repeated request may have run into its own first attempt. Where a result is `echo`, the error that it
    /// would then get, nobody knows whether the request failed, and so the client is told just that.
    pub fn doubt(
        &mut self,
        echo: &[ErrorCode],
        results: impl FnOnce(&mut T) -> Vec<(&mut ErrorCode, &mut Option<String>)>,
    ) {
        if !self.repeated {
            return;
        }
        for (code, message) in results(&mut self.response).into_iter().filter(|(code, _)| echo.contains(code))
        {
            probe!("forward.outcome_unknown");
            *message = Some(format!(
                "The controller's first reply was lost, and a second attempt got {code}. The first may have \
                 been carried out."
            ));
            *code = ErrorCode::REQUEST_TIMED_OUT;
        }
    }
}

/// As [`ask`], for a request that has the same answer however often it is made.
pub(super) async fn forward<R: Request>(
    broker: &Broker,
    call: &Call,
    request: &R,
    version: i16,
    deadline: Instant,
) -> Result<R::Response, Refusal> {
    Ok(ask(broker, call, request, version, deadline).await?.response)
}

/// Has the controller answer `request`, on behalf of the sender of `call`. It follows the controller through
/// failovers until `deadline`.
pub(super) async fn ask<R: Request>(
    broker: &Broker,
    call: &Call,
    request: &R,
    version: i16,
    deadline: Instant,
) -> Result<Answer<R::Response>, Refusal> {
    let frame = frame::encode_request(request, version, call.correlation_id, Some(&call.client_id));
    let envelope = EnvelopeRequest {
        request_data: Bytes::from(frame.bytes).slice(frame::SIZE_PREFIX..),
        request_principal: Some(serialised(&call.peer.principal().into())),
        client_host_address: match call.peer.address.ip() {
            IpAddr::V4(address) => Bytes::copy_from_slice(&address.octets()),
            IpAddr::V6(address) => Bytes::copy_from_slice(&address.octets()),
        },
    };
    let Answer { response: reply, repeated } =
        send(&broker.channel, envelope, &call.client_id, deadline).await?;
    let failure = |cause: String| Refusal::new(ErrorCode::UNKNOWN_SERVER_ERROR, cause);
    if reply.error_code.is_error() {
        return Err(failure(format!("The controller refused the forwarded request: {}.", reply.error_code)));
    }
    frame::decode_response::<R>(&mut Reader::new(reply.response_data.unwrap_or_default()), version)
        .map(|(_, mut response)| {
            call.mute_as_told(&mut response);
            Answer { response, repeated }
        })
        .map_err(|error| failure(format!("The controller's reply is malformed: {error}.")))
}

/// A node's own request goes without an envelope, so that it has the principal that the node has logged in as.
pub(crate) async fn ask_as_node<R: ToController>(
    channel: &ControllerChannel,
    request: R,
    deadline: Instant,
) -> Result<Answer<R::Response>, Refusal> {
    send(channel, request, "", deadline).await
}

async fn send<R: ToController>(
    channel: &ControllerChannel,
    request: R,
    client_id: &str,
    deadline: Instant,
) -> Result<Answer<R::Response>, Refusal> {
    match channel.call_once(request.clone(), deadline).await {
        Ok(response) => Ok(Answer { response, repeated: false }),
        // Further attempts can add no more doubt.
        Err(failure) if failure.may_have_applied => {
            observe!(crate::Resent { client_id: client_id.to_owned() });
            Ok(Answer { response: channel.call(request, deadline).await?, repeated: true })
        }
        Err(failure) => Err(failure.refusal),
    }
}

/// Waits until this broker's metadata and partitions show a change that is committed, so that a client can
/// use it straight after the reply. If the wait runs out, the change has still been made.
pub(super) async fn wait_to_see(broker: &Broker, deadline: Instant, shows: impl Fn(&Image) -> bool) {
    let deadline = deadline.min(time::instant() + MAX_WAIT_TO_SEE);
    let is_overtaken = async {
        time::sleep(USUAL_WAIT_TO_SEE).await;
        let end = broker.channel.describe_quorum(deadline).await?.high_watermark.known()?;
        Some(broker.views.wait_for(|view| view.image.offset() + 1 >= end).await)
    };
    select! {
        _ = broker.views.wait_for(|view| shows(&view.image)) => {}
        Some(_) = is_overtaken => probe!("forward.change_overtaken"),
        () = time::sleep_until(deadline) => probe!("forward.replied_before_seeing"),
    }
}

fn serialised(principal: &DefaultPrincipalData) -> Bytes {
    let mut writer = Writer::new();
    writer.raw(&PRINCIPAL_VERSION.to_be_bytes());
    principal.encode(&mut writer, PRINCIPAL_VERSION);
    writer.into_bytes()
}
