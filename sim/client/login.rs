//! Logging in with SASL.

use std::time::Duration;

use klamm_protocol::ErrorCode;
use klamm_protocol::messages::{SaslAuthenticateRequest, SaslHandshakeRequest};
use klamm_security::sasl::{self, Credentials};

use super::{Attempt, Client};
use crate::ghost::{Violation, require};
use crate::plan::CLIENT_PORT;
use crate::plan::security::{CLIENT_USER, PASSWORD};

impl Client {
    pub(super) async fn log_in_as_super_user(&mut self) -> Attempt {
        if self.simulation.plan.cluster.logins.is_some() && self.port == CLIENT_PORT {
            let credentials = Credentials::Plain { user: CLIENT_USER.into(), password: PASSWORD.into() };
            let is_admitted = self.log_in(&credentials).await?.is_some();
            require!("A2", is_admitted, "node {} refuses a password that is in its file", self.node);
        }
        Ok(())
    }

    /// The length of the session, which is zero if that has no end. `None` if the login is refused.
    pub async fn log_in(&mut self, credentials: &Credentials) -> Attempt<Option<Duration>> {
        let is_plain = matches!(credentials, Credentials::Plain { .. });
        let mechanism = if is_plain { "PLAIN" } else { "SCRAM-SHA-256" }.to_owned();
        self.use_version::<SaslHandshakeRequest>(1);
        let (offer, _) = self.call(&SaslHandshakeRequest { mechanism }).await?;
        self.expect::<SaslHandshakeRequest>(offer.error_code, &[])?;
        let entropy = std::array::from_fn(|_| self.rng.u64() as u8);
        let (mut attempt, mut message) = sasl::Attempt::start(credentials, entropy);
        loop {
            let (answer, _) = self.call(&SaslAuthenticateRequest { auth_bytes: message.into() }).await?;
            self.expect::<SaslAuthenticateRequest>(
                answer.error_code,
                &[ErrorCode::SASL_AUTHENTICATION_FAILED],
            )?;
            if answer.error_code.is_error() {
                self.disconnect();
                return Ok(None);
            }
            let flaw = |flaw| Violation::new("A2", format!("node {} fails in a login: {flaw}", self.node));
            match attempt.step_with(&answer.auth_bytes, &mut self.salted).map_err(flaw)? {
                Some(next) => message = next,
                None => return Ok(Some(Duration::from_millis(answer.session_lifetime_ms.unsigned_abs()))),
            }
        }
    }
}
