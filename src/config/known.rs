//! What Klamm makes of a key, for tools that sift a file without running it.

use crate::checks::{is_lone_word, is_name};
use crate::table::{self, Support, broker};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Known {
    /// A node acts on it.
    Read,
    Ignored,
    /// Any value but the default stops a start.
    Refused,
    Secret,
    No {
        nearest: Option<&'static str>,
    },
    /// It looks like no setting's name. It may be the rest of a secret, and is not to be repeated.
    Garbled,
}

impl Known {
    pub fn broker_setting(key: &str) -> Self {
        match table::for_file_key(key) {
            Some(setting) if setting.is_sensitive() => Self::Secret,
            Some(setting) if setting.is_ignored() => Self::Ignored,
            Some(setting) if matches!(setting.support, Support::Refused(_)) => Self::Refused,
            Some(_) => Self::Read,
            None if is_name(key) => Self::No { nearest: table::nearest(key, broker::SETTINGS) },
            None => Self::Garbled,
        }
    }

    /// For a line of a file, where a key without a value may be the rest of the line before.
    pub fn broker_entry(key: &str, value: &str) -> Self {
        match Self::broker_setting(key) {
            Self::No { nearest: None } if is_lone_word(value) => Self::Garbled,
            known => known,
        }
    }
}
