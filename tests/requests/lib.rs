//! Generated sequences of well-formed requests, for any API and version that has a schema.
//!
//! An [`Episode`] sets a [`Scene`] of its own, with a topic and perhaps a group or a transaction, and then takes
//! [`Step`]s. A step's request has the usual values for that scene, but for a few odd ones. All choices come from a
//! string of bytes, so a fuzzer can steer them, and two brokers can be sent the same sequence with their own ids in it.

mod dice;
mod encode;
mod episode;
mod odd;
mod scene;
mod step;
mod usual;

pub use encode::put;
pub use episode::{Episode, Listener};
use klamm_protocol::ApiKey;
use klamm_protocol::messages::ApiVersion;
pub use scene::{Scene, field, is_stored};
pub use step::{Asked, Oddity, Step};

/// The one node of the cluster. No odd value is its id, which would let a request remove it.
pub const NODE_ID: i32 = 70;
pub const CLUSTER_ID: &str = "S2xhbW0gZW5kIHRvIGVuZA";

/// The versions of an advertised API that work. Produce lists older ones, without which librdkafka would not compress.
pub fn served(api: ApiVersion) -> ApiVersion {
    const OLDEST_PRODUCE: i16 = 3;

    if api.api_key == ApiKey::PRODUCE { ApiVersion { min_version: OLDEST_PRODUCE, ..api } } else { api }
}
