//! What real clients depend on and the protocol's definitions do not say, checked request by request.

mod cluster;
mod consumers;
mod crowds;
mod every_version;
mod fetch;
mod framing;
mod groups;
mod limits;
mod negotiation;
mod produce;
mod quotas;
mod settings;
mod topics;
mod transactions;
