//! Logins, certificates and ACLs.

pub mod questions;
mod rights;
