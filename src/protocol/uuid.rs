//! Kafka's 128-bit ids, written as 22 characters of URL-safe base64.

use std::fmt;
use std::str::FromStr;

use base64::Engine;
use base64::alphabet::URL_SAFE;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};

use crate::codec::transparent_field;

/// As lenient as Java's decoder: padding is optional, and the spare bits of the last character are ignored.
const BASE64: GeneralPurpose = GeneralPurpose::new(
    &URL_SAFE,
    GeneralPurposeConfig::new()
        .with_encode_padding(false)
        .with_decode_allow_trailing_bits(true)
        .with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

/// The values below this one have fixed meanings.
const FIRST_UNRESERVED: u128 = 100;

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Uuid(pub u128);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not an id: expected 22 characters of URL-safe base64")]
pub struct InvalidUuid(String);

impl Uuid {
    pub const ZERO: Self = Self(0);

    /// A version 4 UUID made from random bits. It is never reserved, and its text never starts with a dash,
    /// which a command line would take for a flag.
    pub fn from_random(bits: u128) -> Self {
        const DASH: u128 = 62;
        let bits = bits & !(0xf << 76 | 0b11 << 62) | 4 << 76 | 0b10 << 62;
        Self(if bits >> 122 == DASH { bits & (u128::MAX >> 1) } else { bits })
    }

    pub fn is_reserved(self) -> bool {
        self.0 < FIRST_UNRESERVED
    }
}

impl fmt::Display for Uuid {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&BASE64.encode(self.0.to_be_bytes()))
    }
}

impl fmt::Debug for Uuid {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

impl FromStr for Uuid {
    type Err = InvalidUuid;

    fn from_str(text: &str) -> Result<Self, InvalidUuid> {
        let bytes = BASE64.decode(text).ok().and_then(|bytes| bytes.try_into().ok());
        bytes.map(|bytes| Self(u128::from_be_bytes(bytes))).ok_or_else(|| InvalidUuid(text.to_owned()))
    }
}

macro_rules! uuid_id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub Uuid);

        impl $name {
            pub const ZERO: Self = Self(Uuid::ZERO);

            /// `None` for zero, which is how the wire says that there is none.
            pub fn known(self) -> Option<Self> {
                (self != Self::ZERO).then_some(self)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(&self.0, formatter)
            }
        }

        impl FromStr for $name {
            type Err = InvalidUuid;

            fn from_str(text: &str) -> Result<Self, InvalidUuid> {
                text.parse().map(Self)
            }
        }

        transparent_field!($name(Uuid));
    };
}

uuid_id! {
    /// One life of a topic. A name can be used again; an id cannot.
    TopicId
}
uuid_id! {
    /// A log directory (KIP-858).
    DirectoryId
}

impl TopicId {
    /// The id of `__cluster_metadata`.
    pub const METADATA: Self = Self(Uuid(1));
}

impl DirectoryId {
    pub const MIGRATING: Self = Self(Uuid(0));
    pub const UNASSIGNED: Self = Self(Uuid(1));
    pub const LOST: Self = Self(Uuid(2));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_url_safe_base64() {
        assert_eq!(TopicId::METADATA.to_string(), "AAAAAAAAAAAAAAAAAAAAAQ");
        assert_eq!("_____________________w".parse(), Ok(Uuid(u128::MAX)));
        assert!("too-short".parse::<Uuid>().is_err());
    }

    #[test]
    fn spare_bits_are_ignored_as_java_ignores_them() {
        assert_eq!("AAAAAAAAAAAAAAAAAAAAAR".parse(), Ok(Uuid(1)));
    }

    #[test]
    fn a_random_id_is_never_reserved_and_never_looks_like_a_flag() {
        for top in 0..64 {
            let id = Uuid::from_random(top << 122);
            assert!(!id.is_reserved() && !id.to_string().starts_with('-'), "{id}");
        }
    }
}
