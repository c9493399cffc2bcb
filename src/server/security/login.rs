//! Finds out who a connection is: from its certificate, or by SASL (KIP-43, KIP-152, KIP-368).
//!
//! On a SASL listener nothing but ApiVersions gets past a client that has not logged in, is logging in again, or whose
//! session has ended.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use klamm_config::{NodeConfig, SecurityProtocol};
use klamm_hooks::{mutant, probe};
use klamm_metadata::Image;
use klamm_net::{Admission, Doorman, Guard, Peer, Screened};
use klamm_protocol::codec::{Reader, Request};
use klamm_protocol::frame::{self, Frame};
use klamm_protocol::messages::{
    SaslAuthenticateRequest, SaslAuthenticateResponse, SaslHandshakeRequest, SaslHandshakeResponse,
};
use klamm_protocol::{ApiKey, ErrorCode};
use klamm_runtime::random;
use klamm_runtime::time::{self, Instant};
use klamm_security::sasl::{Context, Exchange, Login, Step, Verifier};
use klamm_security::{Principal, jwt};
use tracing::{debug, warn};

use super::Security;
use super::accounts::Directory;
use super::defence::{Check, Defence, Offer};
use crate::monitoring::Counters;

/// A principal travels in an Envelope, as one string of the protocol.
const MAX_PRINCIPAL_BYTES: usize = 32_000;

/// The way in through one listener that is not PLAINTEXT.
pub(crate) struct Door {
    pub listener: String,
    pub protocol: SecurityProtocol,
    pub security: Security,
    pub file: Arc<NodeConfig>,
    pub image: Box<dyn Fn() -> Arc<Image> + Send + Sync>,
    pub counters: Arc<Counters>,
}

impl Door {
    pub fn into_doorman(self) -> Option<Arc<dyn Doorman>> {
        (self.protocol != SecurityProtocol::Plaintext).then(|| Arc::new(Entrance(Arc::new(self))) as _)
    }

    /// A listener that is on its way out may have lost its name to one of another protocol.
    fn defence(&self) -> Option<Arc<Defence>> {
        let wanted = (self.protocol.has_tls(), self.protocol.has_sasl());
        self.security
            .defence(&self.listener)
            .filter(|it| (it.tls.is_some(), it.protection.sasl.is_some()) == wanted)
    }
}

struct Entrance(Arc<Door>);

impl Doorman for Entrance {
    fn admission(&self) -> Result<Admission, String> {
        let Self(door) = self;
        let defence = door.defence().ok_or("its security settings cannot be used")?;
        let tls = defence.tls.as_ref().map(|tls| tls.server.clone().ok_or("it has no key")).transpose()?;
        let (limits, stage) =
            (&door.file.security, if door.protocol.has_sasl() { Stage::Outside } else { Stage::Inside });
        Ok(Admission {
            tls: tls.map(|config| (config, defence.pool.clone())),
            max_request_bytes: limits.login_max_bytes,
            timeout: limits.login_timeout,
            guard: Box::new(Visit {
                door: Arc::clone(door),
                defence,
                stage,
                offer: None,
                session_ends: None,
            }),
        })
    }
}

struct Visit {
    door: Arc<Door>,
    defence: Arc<Defence>,
    stage: Stage,
    /// Which of the defence's mechanisms it has chosen.
    offer: Option<usize>,
    session_ends: Option<Instant>,
}

enum Stage {
    Outside,
    /// After version 0 of the handshake, a frame is a bare token.
    LoggingIn {
        exchange: Exchange,
        is_bare: bool,
    },
    Inside,
    Refused,
}

impl Guard for Visit {
    fn secured(&mut self, peer: &Peer, handshake: Result<Option<&[u8]>, String>) -> Result<(), String> {
        let certificate = handshake.inspect_err(|_| self.door.counters.failed_logins.add(1))?;
        if self.door.protocol.has_sasl() {
            return Ok(());
        }
        let named = certificate.map(|certificate| {
            let subject = klamm_tls::subject_of(certificate).ok_or("its certificate cannot be read")?;
            let name = self.defence.rules.as_ref().and_then(|rules| rules.apply(&subject));
            name.ok_or_else(|| format!("no rule of ssl.principal.mapping.rules matches {subject:.1000?}"))
        });
        let principal = named
            .transpose()
            .map(|name| name.map_or_else(|| Principal::anonymous().clone(), |it| Principal::user(&it)));
        let outcome = principal.and_then(|principal| self.identify(peer, &principal).map_err(str::to_owned));
        outcome.inspect_err(|_| self.door.counters.failed_logins.add(1))
    }

    fn screen(&mut self, peer: &Peer, payload: &Bytes) -> Screened {
        if !self.door.protocol.has_sasl() {
            return Screened::Pass;
        }
        let key = frame::peek_request(payload).map(|(key, ..)| key);
        match (std::mem::replace(&mut self.stage, Stage::Refused), key) {
            (Stage::LoggingIn { exchange, is_bare: true }, _) => self.step(peer, exchange, payload, None),
            (Stage::LoggingIn { exchange, .. }, Some(ApiKey::SASL_AUTHENTICATE)) => {
                match decode::<SaslAuthenticateRequest>(payload) {
                    Some((request, header)) => self.step(peer, exchange, &request.auth_bytes, Some(header)),
                    None => self.refuse(None, "its SaslAuthenticate is malformed"),
                }
            }
            (Stage::Outside | Stage::Inside, Some(ApiKey::SASL_HANDSHAKE)) => self.shake(peer, payload),
            (stage @ Stage::Outside, Some(ApiKey::API_VERSIONS)) => self.pass(stage),
            (Stage::Inside, _)
                if self.session_ends.is_some_and(|end| end <= time::instant())
                    && !mutant!("session-never-ends") =>
            {
                probe!("sasl.session_ended");
                self.door.counters.ended_sessions.add(1);
                let reason = format!(
                    "the session of {:?} has ended, and it has not logged in again",
                    peer.principal().as_str()
                );
                Screened::Refuse { pause: Duration::ZERO, reply: None, reason }
            }
            (stage @ Stage::Inside, _) => self.pass(stage),
            (_, key) => {
                let request = key.and_then(ApiKey::name).unwrap_or("something else");
                self.refuse(None, &format!("it sent {request} where this listener expects a SASL login"))
            }
        }
    }
}

/// The version and the correlation id of a request.
type Header = (i16, i32);

impl Visit {
    fn pass(&mut self, stage: Stage) -> Screened {
        self.stage = stage;
        Screened::Pass
    }

    fn shake(&mut self, peer: &Peer, payload: &Bytes) -> Screened {
        let Some((request, (version, id))) = decode::<SaslHandshakeRequest>(payload) else {
            return self.refuse(None, "its SaslHandshake is malformed");
        };
        let before = self.offer.map(|index| self.defence.offers[index].config.mechanism.name());
        // A second login is judged by today's users and keys.
        if before.is_some() {
            let Some(defence) = self.door.defence() else {
                return self.refuse(None, "the listener has gone");
            };
            self.defence = defence;
        }
        let names = Vec::from_iter(self.defence.offers.iter().map(|offer| offer.config.mechanism.name()));
        let chosen =
            names.iter().position(|name| *name == request.mechanism && before.is_none_or(|it| it == *name));
        let reply = |error_code| {
            let mechanisms = names.iter().map(|&name| name.to_owned()).collect();
            frame::encode_response::<SaslHandshakeRequest>(
                &SaslHandshakeResponse { error_code, mechanisms },
                version,
                id,
            )
        };
        self.offer = chosen;
        if chosen.is_none() {
            let reason = format!(
                "it asks for the mechanism {:?}",
                &request.mechanism[..request.mechanism.floor_char_boundary(32)]
            );
            return self.refuse(Some(reply(ErrorCode::UNSUPPORTED_SASL_MECHANISM)), &reason);
        }
        if peer.is_identified() {
            probe!("sasl.logs_in_again");
        }
        self.stage = Stage::LoggingIn { exchange: Exchange::default(), is_bare: version == 0 };
        Screened::Answer(reply(ErrorCode::NONE))
    }

    fn step(&mut self, peer: &Peer, exchange: Exchange, token: &[u8], header: Option<Header>) -> Screened {
        let (defence, image) = (Arc::clone(&self.defence), (self.door.image)());
        let Some(offer) = self.offer.map(|index| &defence.offers[index]) else {
            return self.refuse(None, "it has no mechanism");
        };
        let mut context = Context { now_ms: time::wall_ms(), entropy: [0; 24] };
        random::fill(&mut context.entropy);
        let was_doomed = exchange.doom().is_some();
        let step = match &offer.check {
            Check::Plain(users) => exchange.step(token, Verifier::Plain(users), context),
            Check::Scram(scram) => {
                let (tokens, own) = (self.door.file.security.tokens.as_ref(), defence.dialer.credentials());
                let stored = &self.door.security.0.stored.get();
                let accounts = Directory { image: &image, tokens, own, stored, derived: &defence.derived };
                exchange.step(token, Verifier::Scram(*scram, &accounts), context)
            }
            Check::Bearer(issuer) => {
                let step =
                    exchange.step(token, Verifier::Bearer(&issuer.keys(), &offer.config.oauth), context);
                if matches!(&step, Step::Challenge(_, next) if next.doom() == Some(jwt::UNKNOWN_KEY)) {
                    issuer.want_refresh();
                }
                step
            }
        };
        let mechanism = offer.config.mechanism;
        let cause = match step {
            Step::Challenge(challenge, exchange) => {
                // Some clients hang up at the complaint, so it is logged and counted now.
                if let Some(cause) = exchange.doom() {
                    self.door.counters.failed_logins.add(1);
                    warn!(
                        "a login with {mechanism} from {} on {} fails: {cause}",
                        peer.address, peer.listener
                    );
                }
                self.stage = Stage::LoggingIn { exchange, is_bare: header.is_none() };
                return Screened::Answer(answer(header, challenge, Duration::ZERO));
            }
            Step::Admit(proof, login) => match self.admit(peer, &login, offer, context.now_ms) {
                Ok(session) => return Screened::Answer(answer(header, proof, session)),
                Err(cause) => cause,
            },
            Step::Refuse(cause) => cause,
        };
        probe!("sasl.login_refused");
        let response = SaslAuthenticateResponse {
            error_code: ErrorCode::SASL_AUTHENTICATION_FAILED,
            error_message: Some(format!(
                "Authentication failed: invalid credentials for SASL mechanism {mechanism}"
            )),
            ..Default::default()
        };
        let reply = header
            .map(|(version, id)| frame::encode_response::<SaslAuthenticateRequest>(&response, version, id));
        self.door.counters.failed_logins.add(usize::from(!was_doomed));
        let reason = format!("its login with {mechanism} failed: {cause}");
        Screened::Refuse { pause: self.door.file.security.failure_delay, reply, reason }
    }

    /// Gives the length of its session, which is zero if that has no end.
    fn admit(
        &mut self,
        peer: &Peer,
        login: &Login,
        offer: &Offer,
        now_ms: i64,
    ) -> Result<Duration, &'static str> {
        self.identify(peer, &login.principal)?;
        // A token that only the allowance for clock skew has let in still gets to make a few requests.
        let of_credential =
            login.expires_ms.map(|end| klamm_clock::millis(end.saturating_sub(now_ms).max(1000)));
        let session = of_credential.into_iter().chain(offer.config.max_session).min();
        (self.stage, self.session_ends) = (Stage::Inside, session.map(|length| time::instant() + length));
        Ok(session.unwrap_or_default())
    }

    fn identify(&self, peer: &Peer, principal: &Principal) -> Result<(), &'static str> {
        if principal.as_str().len() > MAX_PRINCIPAL_BYTES {
            return Err("its name is too long");
        } else if !peer.identify(principal) {
            return Err("it logged in as another principal before");
        }
        debug!("{} on {} is {:?}", peer.address, peer.listener, principal.as_str());
        self.door.counters.logins.add(1);
        Ok(())
    }

    fn refuse(&self, reply: Option<Frame>, reason: &str) -> Screened {
        self.door.counters.failed_logins.add(1);
        Screened::Refuse { pause: self.door.file.security.failure_delay, reply, reason: reason.to_owned() }
    }
}

fn decode<R: Request>(payload: &Bytes) -> Option<(R, Header)> {
    let (_, version, correlation_id) = frame::peek_request(payload)?;
    let (_, request) = frame::decode_request(&mut Reader::new(payload.clone()), version).ok()?;
    Some((request, (version, correlation_id)))
}

fn answer(header: Option<Header>, token: Vec<u8>, session: Duration) -> Frame {
    let Some((version, correlation_id)) = header else {
        return Frame {
            bytes: [&(token.len() as u32).to_be_bytes()[..], &token].concat(),
            splices: Vec::new(),
        };
    };
    let response = SaslAuthenticateResponse {
        auth_bytes: token.into(),
        session_lifetime_ms: i64::try_from(session.as_millis()).unwrap_or(i64::MAX),
        error_code: ErrorCode::NONE,
        error_message: None,
    };
    frame::encode_response::<SaslAuthenticateRequest>(&response, version, correlation_id)
}
