//! How to open connections to one kind of listener: with TLS or without, and logging in or not.

use std::sync::Arc;
use std::time::Duration;

use bytes::BytesMut;
use klamm_config::security::{Fault, Mechanism, MechanismConfig, Protection};
use klamm_hooks::probe;
use klamm_protocol::messages::{SaslAuthenticateRequest, SaslHandshakeRequest};
use klamm_protocol::{ApiKey, ErrorCode};
use klamm_runtime::fs::Disk;
use klamm_runtime::net::TcpStream;
use klamm_runtime::random;
use klamm_runtime::sync::Mutex;
use klamm_runtime::time::{self, Instant};
use klamm_security::jaas::Module;
use klamm_security::sasl::{Attempt, Credentials, SaltedPassword};
use klamm_security::scram::Scram;
use klamm_tls::Tls;
use rustls::ClientConfig;

use crate::oauth::TokenSource;
use crate::stream::Stream;
use crate::{Client, ClientError, Material};

/// The version of SaslHandshake after which tokens travel in SaslAuthenticate.
const FRAMED: i16 = 1;
/// How much of a session may pass before the next login.
const RENEWAL_SHARE: f64 = 0.85;

/// The default is for a PLAINTEXT listener.
#[derive(Default)]
pub struct Dialer {
    tls: Option<Arc<ClientConfig>>,
    login: Option<(Mechanism, Secret)>,
    salted: Mutex<SaltedPassword>,
}

enum Secret {
    Fixed(Credentials),
    Issued(Box<TokenSource>),
}

impl Dialer {
    /// `tls` is that of `protection`. A token is read through `disk`.
    pub fn new(
        protection: &Protection,
        material: &Material,
        tls: Option<&Tls>,
        disk: &Disk,
    ) -> Result<Self, Fault> {
        let login = protection.sasl.as_ref().and_then(|sasl| Some((sasl, sasl.login.as_ref()?)));
        let login = login.map(|(sasl, config)| {
            let modules = material.modules(sasl, config)?;
            let secret = match config.mechanism {
                Mechanism::OAuthBearer => Secret::Issued(Box::new(TokenSource::new(config, &modules, disk)?)),
                _ => Secret::Fixed(password_of(config, &modules).ok_or_else(|| {
                    let reason =
                        format!("logging in with {} takes a username and a password", config.mechanism);
                    material.jaas_fault(config, reason)
                })?),
            };
            Ok((config.mechanism, secret))
        });
        Ok(Self {
            tls: tls.map(|tls| Arc::clone(&tls.client)),
            login: login.transpose()?,
            salted: Mutex::default(),
        })
    }

    /// For a program that only dials. Also gives the warnings.
    pub async fn load(protection: &Protection, disk: &Disk) -> Result<(Self, Vec<Fault>), Fault> {
        let material = Material::read(protection, disk).await?;
        let tls = protection.tls.as_ref().map(|config| Tls::new(config, &material.stores)).transpose()?;
        Ok((
            Self::new(protection, &material, tls.as_ref(), disk)?,
            tls.map(|tls| tls.warnings).unwrap_or_default(),
        ))
    }

    /// What it logs in with, unless that is a token.
    pub fn credentials(&self) -> Option<&Credentials> {
        if let Some((_, Secret::Fixed(credentials))) = &self.login { Some(credentials) } else { None }
    }

    pub async fn connect(
        self: &Arc<Self>,
        host: &str,
        port: u16,
        client_id: &str,
    ) -> Result<Client, ClientError> {
        self.connect_as(host, (host, port), client_id).await
    }

    /// For a peer whose certificate has the host `name`, and that is reached at another address.
    pub async fn connect_as(
        self: &Arc<Self>,
        name: &str,
        (host, port): (&str, u16),
        client_id: &str,
    ) -> Result<Client, ClientError> {
        let (stream, received) = self.open(name, host, port).await?;
        let mut client = Client::greet(stream, received, client_id).await?;
        if self.login.is_some() {
            Box::pin(client.log_in(Arc::clone(self))).await?;
        }
        Ok(client)
    }

    pub(crate) async fn open(
        &self,
        name: &str,
        host: &str,
        port: u16,
    ) -> std::io::Result<(Stream, BytesMut)> {
        let (mut stream, mut received) =
            (Stream::new(TcpStream::connect(host, port).await?), BytesMut::new());
        if let Some(config) = &self.tls {
            Box::pin(stream.start_tls(Arc::clone(config), name, &mut received)).await?;
        }
        Ok((stream, received))
    }

    /// Gives the time for the next login, if the session has an end.
    pub(crate) async fn log_in(&self, client: &mut Client) -> Result<Option<Instant>, ClientError> {
        let Some((mechanism, secret)) = &self.login else { return Ok(None) };
        let version = client.version_of::<SaslAuthenticateRequest>();
        let version = version.ok_or(ClientError::Unsupported(ApiKey::SASL_AUTHENTICATE))?;
        let credentials = match secret {
            Secret::Fixed(credentials) => credentials.clone(),
            Secret::Issued(source) => source.credentials().await.map_err(ClientError::Login)?,
        };
        let offer =
            client.ask(&SaslHandshakeRequest { mechanism: mechanism.name().to_owned() }, FRAMED).await?;
        match offer.error_code {
            ErrorCode::NONE => {}
            ErrorCode::UNSUPPORTED_SASL_MECHANISM => {
                return Err(ClientError::Login(format!(
                    "the peer has {:?}, and not {mechanism}",
                    offer.mechanisms
                )));
            }
            code => return Err(ClientError::Login(format!("the peer's listener has no SASL ({code})"))),
        }
        let mut entropy = [0; 24];
        random::fill(&mut entropy);
        let (mut attempt, mut message) = Attempt::start(&credentials, entropy);
        loop {
            let sent_at = time::instant();
            let reply = client.ask(&SaslAuthenticateRequest { auth_bytes: message.into() }, version).await?;
            if reply.error_code.is_error() {
                let said = reply.error_message.unwrap_or_else(|| reply.error_code.to_string());
                return Err(ClientError::Login(format!("the peer says {said:?}")));
            }
            let step = attempt.step_with(&reply.auth_bytes, &mut self.salted.lock());
            match step.map_err(|cause| ClientError::Login(cause.to_owned()))? {
                Some(next) => message = next,
                None => {
                    probe!("sasl.node_logged_in");
                    let session = u64::try_from(reply.session_lifetime_ms).ok().filter(|&ms| ms > 0);
                    return Ok(session.map(|ms| sent_at + Duration::from_millis(ms).mul_f64(RENEWAL_SHARE)));
                }
            }
        }
    }
}

/// As in Java, the module of either PLAIN or SCRAM serves both.
fn password_of(config: &MechanismConfig, modules: &[Module]) -> Option<Credentials> {
    let named = || modules.iter().filter(|module| module.option("username").is_some());
    let module = named().find(|module| module.is_for(config.mechanism)).or_else(|| named().next())?;
    let (user, password) = (module.option("username")?.to_owned(), module.option("password")?.to_owned());
    let is_token = module.option("tokenauth").is_some_and(|flag| flag.eq_ignore_ascii_case("true"));
    Some(match Scram::of(config.mechanism) {
        Some(scram) => Credentials::Scram { scram, user, password, is_token },
        None => Credentials::Plain { user, password },
    })
}
