//! The one codec for requests, responses, metadata records and coordinator records (KIP-482).
//!
//! A message is a struct with `#[derive(Wire)]`. Its attributes are its schema:
//!
//! | On | Attribute | Meaning |
//! |---|---|---|
//! | a message | `versions = "0-13"`, `flexible = "9+"` | Its versions, and those with compact lengths and tags |
//! | a field | `versions = "3+"` | The versions that carry it. In others it decodes as its default. |
//! | | `nullable = "1+"` | The versions in which this `Option` may be `None`. In others `None` is sent as empty. |
//! | | `tag = 0` | A tagged field, left out while it has its default |
//! | | `default = -1` | Otherwise zero or empty; for an `Option`, `Some` of that |
//! | | `classic` | Never compact, even in a flexible version |
//!
//! A decoder allocates in proportion to the bytes that it was given, never to a length that they claim.
//! It skips unknown tags, and ignores trailing bytes because deployed clients send some.

mod field;
mod reader;
mod schema;
mod tree;
mod writer;

use std::fmt::Debug;

use bytes::Bytes;
pub use field::{Field, Format, Records};
pub(crate) use field::{get_option, put_option, transparent_field};
pub(crate) use klamm_derive::Wire;
pub use reader::{DecodeError, Reader};
pub use schema::{Codec, FieldSchema, Schema, Type, Versions};
pub use tree::Tree;
pub use writer::{Splice, Writer};

use crate::ApiKey;

/// A whole request, response or record.
pub trait Message: Field + Clone + Debug + Default + PartialEq + Send + Sync + 'static {
    const SCHEMA: &'static Schema;

    /// The field of this name, which most responses have.
    fn throttle_time_ms(&mut self) -> Option<&mut i32> {
        None
    }

    /// # Panics
    /// If the message has no such version. The version is always our own choice, or one that decoded.
    fn encode(&self, writer: &mut Writer, version: i16) {
        assert!(Self::SCHEMA.versions.contains(version), "{} has no version {version}", Self::SCHEMA.name);
        self.put(writer, Self::SCHEMA.format(version));
    }

    fn decode(reader: &mut Reader, version: i16) -> Result<Self, DecodeError> {
        if !Self::SCHEMA.versions.contains(version) {
            return Err(DecodeError::Version { message: Self::SCHEMA.name, version });
        }
        Self::get(reader, Self::SCHEMA.format(version))
    }

    fn to_bytes(&self, version: i16) -> Bytes {
        let mut writer = Writer::new();
        self.encode(&mut writer, version);
        writer.into_bytes()
    }

    fn from_bytes(bytes: Bytes, version: i16) -> Result<Self, DecodeError> {
        Self::decode(&mut Reader::new(bytes), version)
    }
}

/// A message that starts an exchange.
pub trait Request: Message {
    const KEY: ApiKey;
    type Response: Message;
}
