//! Which layer gives a setting its value (KIP-226).
//!
//! From strongest to weakest: the topic, this broker's stored overrides, the cluster's, the file, the
//! default. A layer beats a weaker one under any synonym. Every value in a layer has passed its setting's
//! rule.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::source::StaticConfig;
use crate::table::{self, Key, Setting, Update};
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
}

pub(crate) type Overrides = BTreeMap<&'static str, String>;

#[derive(Clone, Debug, Default)]
pub(crate) struct Layers {
    pub broker: Overrides,
    pub cluster: Overrides,
    pub file: Arc<StaticConfig>,
}

/// A value that some layer holds under one of a setting's names.
pub(crate) struct Candidate<'a> {
    pub name: &'a str,
    pub text: &'a str,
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
                let text = match source {
                    Source::DynamicBroker => self.broker.get(name)?,
                    Source::DynamicCluster => self.cluster.get(name)?,
                    Source::Static => self.file.get(name)?,
                    _ => table::broker::find(name)?.default?,
                };
                Some(Candidate { name, text, source })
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

/// Those of the stored broker overrides that take effect: the valid defaults for topic settings.
pub(crate) fn broker_overrides(
    stored: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
) -> Overrides {
    keep(stored, |name| {
        table::broker::find(name)
            .filter(|setting| setting.update != Update::ReadOnly && setting.heir().is_some())
    })
}

/// Those of a topic's stored overrides that take effect. An older Kafka may have stored others.
pub(crate) fn topic_overrides(
    stored: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
) -> Overrides {
    keep(stored, table::topic::find)
}

fn keep(
    stored: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    find: impl Fn(&str) -> Option<&'static Setting>,
) -> Overrides {
    let valid = stored.into_iter().filter_map(|(name, text)| {
        let setting = find(name.as_ref()).filter(|setting| setting.parse(text.as_ref()).is_ok())?;
        Some((setting.name, text.as_ref().to_owned()))
    });
    valid.collect()
}
