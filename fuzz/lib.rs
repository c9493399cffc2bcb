//! What the targets share.

#![allow(clippy::disallowed_macros, clippy::disallowed_methods, clippy::disallowed_types)]
#![cfg(not(madsim))]

pub mod damage;
pub mod partition;

use bytes::Bytes;
use klamm_protocol::codec::Codec;

/// Any bytes may be refused. Bytes that decode must encode to something that decodes to the same message.
pub fn check_codec(codec: &Codec, bytes: Bytes, version: i16) {
    let Ok(encoded) = (codec.recode)(bytes, version) else { return };
    let again = (codec.recode)(encoded.clone(), version);
    assert_eq!(again, Ok(encoded), "{} v{version} does not survive a round trip", codec.schema.name);
}
