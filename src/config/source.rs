//! The settings that a node is started with, as text, and where each came from.

use std::collections::BTreeMap;
use std::fmt;

use crate::checks::{is_lone_word, is_name};
use crate::error::{ConfigError, quote};
use crate::properties::Properties;
use crate::providers::{Need, Providers};
use crate::table;
use crate::value::trim;

/// A properties file and the overrides on top of it, not yet checked. [`NodeConfig::new`] checks it.
///
/// [`NodeConfig::new`]: crate::NodeConfig::new
#[derive(Clone, Default)]
pub struct StaticConfig {
    pub(crate) file: Option<String>,
    pub(crate) entries: BTreeMap<String, Entry>,
}

#[derive(Clone)]
pub(crate) struct Entry {
    pub text: String,
    pub origin: Origin,
    /// A config provider has supplied it, so it may be a secret whatever its key.
    pub provided: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Origin {
    Line(usize),
    Variable,
    Override,
    /// Filled in by Klamm.
    Preset,
}

impl StaticConfig {
    /// Reads the contents of a properties file. `file` is its name, for messages.
    pub fn parse(file: &str, contents: &[u8]) -> Result<Self, ConfigError> {
        let properties =
            Properties::parse(contents).map_err(|error| ConfigError::new(format!("{file}, {error}")))?;
        let mut config = Self { file: Some(file.to_owned()), entries: BTreeMap::new() };
        for property in properties.iter() {
            config.insert(&property.key, &property.value, Origin::Line(property.line));
        }
        Ok(config)
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Applies `--override key=value`.
    pub fn set(&mut self, key: &str, value: &str) {
        self.insert(key, value, Origin::Override);
    }

    pub(crate) fn insert(&mut self, key: &str, value: &str, origin: Origin) {
        self.entries
            .insert(trim(key).to_owned(), Entry { text: trim(value).to_owned(), origin, provided: false });
    }

    /// The values that name a config provider, and have not been supplied yet.
    pub fn needs(&self) -> Vec<Need> {
        let open = self.entries.iter().filter(|(_, entry)| !entry.provided);
        Providers::of(self.pairs()).needs(open.map(|(key, entry)| (key, &entry.text)))
    }

    /// Gives `key` the value that its config providers have supplied.
    pub fn supply(&mut self, key: &str, value: &str) {
        if let Some(entry) = self.entries.get_mut(key) {
            (entry.text, entry.provided) = (trim(value).to_owned(), true);
        }
    }

    pub(crate) fn pairs(&self) -> impl Iterator<Item = (&String, &String)> {
        self.entries.iter().map(|(key, entry)| (key, &entry.text))
    }

    pub(crate) fn get(&self, key: &str) -> Option<&str> {
        self.entries.get(key).map(|entry| entry.text.as_str())
    }

    /// The entries in the order in which the operator wrote them.
    pub(crate) fn in_order(&self) -> Vec<(&str, &Entry)> {
        let mut entries: Vec<_> = self.entries.iter().map(|(key, entry)| (key.as_str(), entry)).collect();
        entries.sort_by_key(|(_, entry)| entry.origin);
        entries
    }

    /// Whether `key` is safe to repeat, as it cannot be the rest of a secret.
    pub(crate) fn is_named(&self, key: &str) -> bool {
        let is_stray = |entry: &Entry| matches!(entry.origin, Origin::Line(_)) && is_lone_word(&entry.text);
        is_name(key) && (table::for_file_key(key).is_some() || !self.entries.get(key).is_some_and(is_stray))
    }

    /// Where `key` is set, or else where it should be.
    pub(crate) fn place(&self, key: &str) -> String {
        let file = self.file.as_deref().unwrap_or("settings");
        match self.entries.get(key).map(|entry| entry.origin) {
            Some(Origin::Line(line)) => format!("{file}, line {line}"),
            Some(Origin::Variable) => crate::environment::variable_for(key).escape_debug().to_string(),
            Some(Origin::Override) => "--override".to_owned(),
            Some(Origin::Preset) => "built-in settings".to_owned(),
            None => file.to_owned(),
        }
    }

    /// A message about `key`, with its place and, unless it may be a secret, its value.
    pub(crate) fn problem(&self, key: &str, reason: impl fmt::Display) -> String {
        let (place, name) = (self.place(key), key.escape_debug());
        let is_provided = self.entries.get(key).is_some_and(|entry| entry.provided);
        let setting = table::for_file_key(key).filter(|setting| !setting.is_sensitive() && !is_provided);
        match (self.get(key), setting.map(|setting| setting.default)) {
            (Some(text), Some(_)) => format!("{place}: {name}={}: {reason}", quote(text)),
            (Some(_), None) => format!("{place}: {name}: {reason}"),
            (None, Some(Some(default))) if !default.is_empty() => {
                format!("{place}: {name} is not set and defaults to {default:?}: {reason}")
            }
            (None, _) => format!("{place}: {name} is not set: {reason}"),
        }
    }

    /// Refuses the value of `key`.
    pub fn error(&self, key: &str, reason: impl fmt::Display) -> ConfigError {
        ConfigError::new(self.problem(key, reason))
    }
}

/// Each pair is an override.
impl<K: AsRef<str>, V: AsRef<str>> FromIterator<(K, V)> for StaticConfig {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        let mut config = Self::default();
        pairs.into_iter().for_each(|(key, value)| config.set(key.as_ref(), value.as_ref()));
        config
    }
}

/// Shows no values, because some are secrets.
impl fmt::Debug for StaticConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StaticConfig").field("file", &self.file).finish_non_exhaustive()
    }
}
