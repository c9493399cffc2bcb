//! What a listener with TLS or SASL needs from whoever decides who a client is.
//!
//! Until its [`Peer`] has been identified, a connection has a small limit on frames and a deadline.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use klamm_protocol::frame::Frame;
use klamm_runtime::task::Pool;
use rustls::ServerConfig;

use crate::Peer;

pub trait Doorman: Send + Sync + 'static {
    /// The terms for a new connection, or why there can be none.
    fn admission(&self) -> Result<Admission, String>;
}

pub struct Admission {
    /// With the threads for its handshakes.
    pub tls: Option<(Arc<ServerConfig>, Pool)>,
    pub max_request_bytes: usize,
    pub timeout: Duration,
    pub guard: Box<dyn Guard>,
}

/// Stays with one connection.
pub trait Guard: Send + Sync {
    /// The TLS handshake has ended, with the client's certificate or with its failure. An error closes the connection.
    fn secured(&mut self, peer: &Peer, handshake: Result<Option<&[u8]>, String>) -> Result<(), String>;

    /// Sees each frame before the service does.
    fn screen(&mut self, peer: &Peer, frame: &Bytes) -> Screened;
}

pub enum Screened {
    /// It is the service's.
    Pass,
    Answer(Frame),
    /// Closes the connection after the pause and the reply, and logs the reason.
    Refuse {
        pause: Duration,
        reply: Option<Frame>,
        reason: String,
    },
}
