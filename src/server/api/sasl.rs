//! SaslHandshake and SaslAuthenticate where no login is to be had. A SASL listener answers them before dispatch.

use std::sync::Arc;

use klamm_protocol::ErrorCode;
use klamm_protocol::messages::{
    SaslAuthenticateRequest, SaslAuthenticateResponse, SaslHandshakeRequest, SaslHandshakeResponse,
};

use super::Call;

pub(super) async fn handshake<N>(_: Arc<N>, _: Call, _: SaslHandshakeRequest) -> SaslHandshakeResponse {
    SaslHandshakeResponse { error_code: ErrorCode::ILLEGAL_SASL_STATE, mechanisms: Vec::new() }
}

pub(super) async fn authenticate<N>(
    _: Arc<N>,
    _: Call,
    _: SaslAuthenticateRequest,
) -> SaslAuthenticateResponse {
    let error_message = Some("No SASL handshake has begun a login on this connection.".to_owned());
    SaslAuthenticateResponse {
        error_code: ErrorCode::ILLEGAL_SASL_STATE,
        error_message,
        ..Default::default()
    }
}
