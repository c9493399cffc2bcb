//! A message's layout as data, for version negotiation and for tests that walk every message.

use std::fmt;

use bytes::Bytes;

use super::{DecodeError, Format, Message};

/// An inclusive range of versions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Versions {
    pub min: i16,
    pub max: i16,
}

impl Versions {
    pub const fn new(min: i16, max: i16) -> Self {
        Self { min, max }
    }

    #[inline(always)]
    pub const fn contains(self, version: i16) -> bool {
        self.min <= version && version <= self.max
    }

    /// The newest version in both ranges.
    pub fn newest_shared(self, other: Self) -> Option<i16> {
        Some(self.max.min(other.max)).filter(|&version| self.contains(version) && other.contains(version))
    }
}

impl fmt::Display for Versions {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}-{}", self.min, self.max)
    }
}

#[derive(Debug)]
pub struct Schema {
    pub name: &'static str,
    pub versions: Versions,
    pub flexible: Versions,
    pub fields: &'static [FieldSchema],
}

impl Schema {
    pub const fn format(&self, version: i16) -> Format {
        Format { version, flexible: self.flexible.contains(version) }
    }
}

#[derive(Debug)]
pub struct FieldSchema {
    pub name: &'static str,
    pub ty: Type,
    pub versions: Versions,
    pub nullable: Versions,
    pub tag: Option<u32>,
    /// Never compact, even in a flexible version.
    pub classic: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Type {
    Bool,
    Int8,
    Int16,
    Uint16,
    Int32,
    Int64,
    Float64,
    Uuid,
    String,
    Bytes,
    Records,
    Array(&'static Type),
    Struct(&'static [FieldSchema]),
}

/// A message's codec without its type.
#[derive(Clone, Copy, Debug)]
pub struct Codec {
    pub schema: &'static Schema,
    /// Decodes at a version, and encodes the result at that version.
    pub recode: fn(Bytes, i16) -> Result<Bytes, DecodeError>,
    /// The message with every field at its default.
    pub default: fn(i16) -> Bytes,
}

impl Codec {
    pub const fn of<M: Message>() -> Self {
        Self {
            schema: M::SCHEMA,
            recode: |bytes, version| Ok(M::from_bytes(bytes, version)?.to_bytes(version)),
            default: |version| M::default().to_bytes(version),
        }
    }
}
