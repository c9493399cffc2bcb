//! Which layer gives a setting its value (KIP-226).
//!
//! From strongest to weakest: the topic, this broker's stored overrides, the cluster's, the file, the
//! default. A layer beats a weaker one under any synonym. Every value in a layer has passed its setting's
//! rule.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use crate::error::{ConfigError, quote};
use crate::policy::Policy;
use crate::providers::Supplied;
use crate::source::StaticConfig;
use crate::table::{self, Key, Setting};
use crate::value::{FromValue, Value};

/// The layer that a value comes from. The numbers are those of DescribeConfigs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(i8)]
pub enum Source {
    Topic = 1,
    DynamicBroker = 2,
    DynamicCluster = 3,
    Static = 4,
    Default = 5,
    Logger = 6,
    ClientMetrics = 7,
    Group = 8,
}

pub(crate) type Overrides = BTreeMap<String, String>;

#[derive(Clone, Default)]
pub(crate) struct Layers {
    pub broker: Overrides,
    pub cluster: Overrides,
    pub file: Arc<StaticConfig>,
    pub supplied: Supplied,
    pub policy: Arc<Policy>,
}

/// Shows no values, because some are secrets.
impl fmt::Debug for Layers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Layers").field("file", &self.file).finish_non_exhaustive()
    }
}

/// A value that some layer holds under one of a setting's names.
pub(crate) struct Candidate<'a> {
    pub name: &'a str,
    pub text: &'a str,
    /// The same, or else the variables that a config provider has replaced in an override.
    pub written: &'a str,
    pub source: Source,
}

impl Layers {
    /// Every value held under any of `names`, strongest first.
    pub fn candidates<'a>(
        &'a self,
        names: impl Iterator<Item = &'a str> + Clone,
    ) -> impl Iterator<Item = Candidate<'a>> {
        let sources = [Source::DynamicBroker, Source::DynamicCluster, Source::Static, Source::Default];
        sources.into_iter().flat_map(move |source| {
            names.clone().filter_map(move |name| {
                let written = match source {
                    Source::DynamicBroker => self.broker.get(name)?,
                    Source::DynamicCluster => self.cluster.get(name)?,
                    Source::Static => self.file.get(name)?,
                    _ => table::broker::find(name)?.default?,
                };
                let is_override = matches!(source, Source::DynamicBroker | Source::DynamicCluster);
                let text = self.supplied.get(written).filter(|_| is_override).map_or(written, String::as_str);
                Some(Candidate { name, text, written, source })
            })
        })
    }

    pub fn value(&self, setting: &Setting) -> Option<Value> {
        setting.parse(self.candidates([setting.name].into_iter()).next()?.text).ok()
    }

    /// A broker setting that may be unset.
    pub fn optional<T: FromValue>(&self, key: Key<T>) -> Option<T> {
        T::from_value(self.value(table::broker::find(key.name)?)?)
    }

    /// A broker setting that has a default or is required.
    pub fn get<T: FromValue>(&self, key: Key<T>) -> T {
        let name = key.name;
        self.optional(key).unwrap_or_else(|| panic!("{name} has a value"))
    }

    /// The value that `listener.name.LISTENER.` gives a setting, if any layer has one.
    pub fn of_listener<T: FromValue>(&self, listener: &str, key: Key<T>) -> Option<T> {
        self.under(&format!("listener.name.{}.{}", listener.to_lowercase(), key.name), key.name)
    }

    /// The value that `key`, which may have a prefix, gives the setting `name`.
    pub fn under<T: FromValue>(&self, key: &str, name: &str) -> Option<T> {
        T::from_value(table::broker::find(name)?.parse(self.set(key)?.text).ok()?)
    }

    /// Whether the key `name` is in the file or in an override.
    pub fn is_set(&self, name: &str) -> bool {
        self.set(name).is_some()
    }

    fn set<'a>(&'a self, name: &'a str) -> Option<Candidate<'a>> {
        self.candidates([name].into_iter()).next().filter(|found| found.source != Source::Default)
    }

    /// A message about the key `name`, with the place of its value and, unless it may be a secret, the value.
    pub fn problem(&self, name: &str, reason: impl fmt::Display) -> String {
        let (text, place) = match self.set(name) {
            Some(Candidate { written, source: Source::DynamicBroker, .. }) => {
                (written, "this node's override")
            }
            Some(Candidate { written, source: Source::DynamicCluster, .. }) => {
                (written, "the cluster's default")
            }
            _ => return self.file.problem(name, reason),
        };
        match table::for_key(name).is_some_and(|setting| !setting.is_sensitive()) {
            true => format!("{place} {}={}: {reason}", name.escape_debug(), quote(text)),
            false => format!("{place} {}: {reason}", name.escape_debug()),
        }
    }

    pub fn error(&self, name: &str, reason: impl fmt::Display) -> ConfigError {
        ConfigError::new(self.problem(name, reason))
    }

    /// What a topic gets for `setting` if it does not set it, and from where.
    pub fn inherited(&self, setting: &Setting) -> (Option<Value>, Source) {
        let Some(found) = self.candidates(setting.inherits.iter().map(|(name, _)| *name)).next() else {
            return (setting.default_value(), Source::Default);
        };
        let unit = setting.inherits.iter().find(|(name, _)| *name == found.name).map_or(1, |(_, unit)| *unit);
        let value = setting.kind.parse(found.text).map(|value| match value {
            // In any unit, a negative time means for ever.
            Value::Whole(..0) if setting.name == table::topic::RETENTION_MS.name => Value::Whole(-1),
            Value::Whole(count) => Value::Whole(count.saturating_mul(unit)),
            other => other.without_repeats(),
        });
        (value, found.source)
    }
}

/// Those of a topic's stored overrides that take effect. An older Kafka may have stored others.
pub(crate) fn topic_overrides(
    stored: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
) -> Overrides {
    keep(stored, table::topic::find)
}

/// Those of the `stored` overrides that `find` knows, and whose values are valid.
pub(crate) fn keep(
    stored: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    find: impl Fn(&str) -> Option<&'static Setting>,
) -> Overrides {
    let valid = stored.into_iter().filter_map(|(name, text)| {
        let setting = find(name.as_ref()).filter(|setting| setting.parse(text.as_ref()).is_ok())?;
        Some((setting.name.to_owned(), text.as_ref().to_owned()))
    });
    valid.collect()
}
