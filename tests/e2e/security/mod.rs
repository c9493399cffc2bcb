//! Logins, certificates and ACLs.

mod certificates;
mod clients;
mod logins;
mod oauth;
pub mod questions;
mod rights;
