//! Settings that a listener, or one of its mechanisms, can have for itself (KIP-103).
//!
//! The longest prefix that any layer has a value under wins.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use super::Secret;
use crate::error::ConfigError;
use crate::layers::Layers;
use crate::table::Key;
use crate::value::FromValue;

/// For each setting that was read, the key that gave it its value.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Keys(BTreeMap<&'static str, String>);

/// What is wrong with the thing that a setting names. The reason quotes no value, which a provider may have supplied.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{key}: {reason}")]
pub struct Fault {
    pub key: String,
    pub reason: String,
}

impl Keys {
    /// `setting` has no prefix.
    pub fn fault(&self, setting: &str, reason: impl fmt::Display) -> Fault {
        Fault {
            key: self.0.get(setting).map_or(setting, String::as_str).to_owned(),
            reason: reason.to_string(),
        }
    }

    pub(super) fn has(&self, key: &str) -> bool {
        self.0.values().any(|known| known == key)
    }
}

#[derive(Clone)]
pub(super) struct Prefixed<'a> {
    pub layers: &'a Layers,
    /// The longest first, and the empty one last.
    prefixes: Vec<String>,
    pub keys: Keys,
}

impl<'a> Prefixed<'a> {
    pub fn for_client(layers: &'a Layers) -> Self {
        Self { layers, prefixes: vec![String::new()], keys: Keys::default() }
    }

    pub fn for_listener(layers: &'a Layers, name: &str) -> Self {
        Self::for_client(layers).under(&format!("listener.name.{name}"))
    }

    /// With a longer prefix before the others.
    pub fn under(&self, part: &str) -> Self {
        let longer = format!("{}{}.", self.prefixes[0], part.to_lowercase());
        Self {
            prefixes: [&[longer], &self.prefixes[..]].concat(),
            keys: Keys::default(),
            layers: self.layers,
        }
    }

    /// Notes which key gives the setting `name`.
    pub fn key(&mut self, name: &'static str) -> String {
        let mut keys = self.prefixes.iter().map(|prefix| format!("{prefix}{name}"));
        let key = keys.find(|key| self.layers.is_set(key)).unwrap_or_else(|| name.to_owned());
        self.keys.0.insert(name, key.clone());
        key
    }

    pub fn optional<T: FromValue>(&mut self, key: Key<T>) -> Option<T> {
        match self.key(key.name) {
            plain if plain == key.name => self.layers.optional(key),
            prefixed => self.layers.under(&prefixed, key.name),
        }
    }

    /// The value under the longest prefix, and no other.
    pub fn own<T: FromValue>(&mut self, name: &'static str) -> Option<T> {
        let key = format!("{}{name}", self.prefixes[0]);
        let value = self.layers.under(&key, name);
        self.keys.0.insert(name, key);
        value
    }

    pub fn get<T: FromValue>(&mut self, key: Key<T>) -> T {
        let name = key.name;
        self.optional(key).unwrap_or_else(|| panic!("{name} has a default"))
    }

    /// An empty text counts as none.
    pub fn text(&mut self, key: Key<String>) -> Option<String> {
        self.optional(key).filter(|text| !text.is_empty())
    }

    pub fn secret(&mut self, key: Key<String>) -> Option<Secret> {
        self.text(key).map(Secret)
    }

    pub fn path(&mut self, key: Key<String>) -> Option<PathBuf> {
        self.text(key).map(PathBuf::from)
    }

    pub fn error(&self, setting: &str, reason: impl fmt::Display) -> ConfigError {
        let Fault { key, reason } = self.keys.fault(setting, reason);
        self.layers.error(&key, reason)
    }
}
