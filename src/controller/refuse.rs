//! The reply to a request that fails as a whole.

use klamm_protocol::Refusal;
use klamm_protocol::codec::Request;
use klamm_protocol::messages::{
    AllocateProducerIdsRequest, AllocateProducerIdsResponse, BrokerHeartbeatRequest, BrokerHeartbeatResponse,
    BrokerRegistrationRequest, BrokerRegistrationResponse, ControllerRegistrationRequest,
    ControllerRegistrationResponse, UnregisterBrokerRequest, UnregisterBrokerResponse,
};

/// A message may quote the client, whose text can be as long as the wire's longest string.
const MAX_MESSAGE_BYTES: usize = 1024;

/// A request to the controller. It can also fail on its way there, or while it waits for the commit.
pub trait Refuse: Request {
    /// The response that gives `refusal` for every part of this request.
    fn refuse(&self, refusal: &Refusal) -> Self::Response;

    /// Refuses a request that names too many things. Brokers ask too, which keeps it off the control thread.
    fn check_size(&self) -> Result<(), Refusal> {
        Ok(())
    }
}

/// The `error_message` field for a refusal.
pub(crate) fn message_of(refusal: &Refusal) -> Option<String> {
    let message = &refusal.message[..refusal.message.floor_char_boundary(MAX_MESSAGE_BYTES)];
    (!message.is_empty()).then(|| message.to_owned())
}

impl Refuse for BrokerRegistrationRequest {
    fn refuse(&self, refusal: &Refusal) -> Self::Response {
        BrokerRegistrationResponse { error_code: refusal.code, ..Default::default() }
    }
}

impl Refuse for BrokerHeartbeatRequest {
    fn refuse(&self, refusal: &Refusal) -> Self::Response {
        BrokerHeartbeatResponse { error_code: refusal.code, ..Default::default() }
    }
}

impl Refuse for AllocateProducerIdsRequest {
    fn refuse(&self, refusal: &Refusal) -> Self::Response {
        AllocateProducerIdsResponse { error_code: refusal.code, ..Default::default() }
    }
}

impl Refuse for ControllerRegistrationRequest {
    fn refuse(&self, refusal: &Refusal) -> Self::Response {
        let error_message = message_of(refusal);
        ControllerRegistrationResponse { error_code: refusal.code, error_message, ..Default::default() }
    }
}

impl Refuse for UnregisterBrokerRequest {
    fn refuse(&self, refusal: &Refusal) -> Self::Response {
        let error_message = message_of(refusal);
        UnregisterBrokerResponse { error_code: refusal.code, error_message, ..Default::default() }
    }
}
