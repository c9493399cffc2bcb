//! The exchanges of PLAIN (RFC 4616), SCRAM (RFC 5802) and OAUTHBEARER (RFC 7628), for both ends.

mod client;
mod scram_server;
mod server;

pub use client::{Attempt, Credentials, SaltedPassword};
pub use scram_server::Accounts;
pub use server::{Context, Exchange, Login, Step, Users, Verifier};

/// Separates the fields of an OAUTHBEARER message.
const SEPARATOR: &str = "\x01";
