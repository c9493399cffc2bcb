//! The one table of settings.
//!
//! A row is `[KEY] "name": Type [= default] [, property()]...;`. A row that starts with a key is one that
//! Klamm acts on, and the key is how a view reads it; the compiler reports a key that nothing reads. A row
//! without one is checked and reported, but has no effect. A topic setting that `inherits` takes its default
//! from broker settings, which are then acted on if it is.

pub(crate) mod broker;
pub(crate) mod client_metrics;
pub(crate) mod group;
mod index;
mod rule;
pub(crate) mod topic;

use std::marker::PhantomData;

pub(crate) use rule::Rule;

use crate::error::quote;
use crate::value::{Kind, Value};

const INT_MAX: &str = "2147483647";
const LONG_MAX: &str = "9223372036854775807";

const NO_JAVA: &str = "Klamm cannot load Java classes, and will not run without a check that you rely on";
const NO_POLICY_CLASS: &str = "Klamm cannot load Java classes, and takes such rules from klamm.policy.file";
const NO_TIERS: &str = "Klamm has no tiered storage";

/// When Kafka lets a broker setting change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Update {
    ReadOnly,
    PerBroker,
    ClusterWide,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Support {
    Read,
    Ignored,
    /// Any value but the default is refused, for this reason.
    Refused(&'static str),
}

#[derive(Debug)]
pub(crate) struct Setting {
    pub name: &'static str,
    pub kind: Kind,
    pub default: Option<&'static str>,
    pub required: bool,
    pub rule: Rule,
    pub non_empty: bool,
    /// The broker settings that a topic setting falls back to, best first, each with its unit in ours.
    pub inherits: &'static [(&'static str, i64)],
    pub update: Update,
    pub support: Support,
    /// Left out of Kafka's documentation, and reported only when set.
    pub internal: bool,
    /// Exists only as an override in the metadata log.
    pub dynamic_only: bool,
}

/// Stands for every key that starts with `config.providers.`.
pub(crate) static PROVIDER: Setting = Setting::new("config.providers.NAME.", Kind::Text, true).cluster_wide();

/// Names a setting that is read as a `T`.
pub(crate) struct Key<T> {
    pub name: &'static str,
    read_as: PhantomData<T>,
}

macro_rules! settings {
    (@type Bool) => { bool };
    (@type Short) => { i16 };
    (@type Int) => { i32 };
    (@type Long) => { i64 };
    (@type Double) => { f64 };
    (@type Password) => { String };
    (@type Text) => { String };
    (@type Class) => { String };
    (@type List) => { Vec<String> };
    (@read $key:ident) => { true };
    (@read) => { false };
    ($(
        $($key:ident)? $name:literal: $kind:ident $(= $default:expr)? $(, $with:ident($($arg:expr),*))*;
    )*) => {
        pub(crate) static SETTINGS: &[super::Setting] = &[$(
            super::Setting::new($name, crate::value::Kind::$kind, settings!(@read $($key)?))
                $(.default($default))? $(.$with($($arg),*))*
        ),*];

        $($(pub(crate) const $key: super::Key<settings!(@type $kind)> =
            super::Key { name: $name, read_as: std::marker::PhantomData };)?)*

        pub(crate) fn find(name: &str) -> Option<&'static super::Setting> {
            static INDEX: super::index::Index = super::index::Index::of(SETTINGS);
            INDEX.find(name)
        }
    };
}
use settings;

/// The properties that a row can list.
macro_rules! properties {
    ($($name:ident($($arg:ident: $type:ty),*) => $field:ident = $value:expr;)*) => {$(
        const fn $name(self, $($arg: $type),*) -> Self {
            Self { $field: $value, ..self }
        }
    )*};
}

impl Setting {
    const fn new(name: &'static str, kind: Kind, read: bool) -> Self {
        Self {
            name,
            kind,
            default: None,
            required: false,
            rule: Rule::Any,
            non_empty: false,
            inherits: &[],
            update: Update::ReadOnly,
            support: if read { Support::Read } else { Support::Ignored },
            internal: false,
            dynamic_only: false,
        }
    }

    properties! {
        default(text: &'static str) => default = Some(text);
        required() => required = true;
        at_least(min: i64) => rule = Rule::Range(min, i64::MAX);
        between(min: i64, max: i64) => rule = Rule::Range(min, max);
        fraction(max: f64) => rule = Rule::Fraction(max);
        one_of(words: &'static [&'static str]) => rule = Rule::OneOf(words);
        one_of_any_case(words: &'static [&'static str]) => rule = Rule::OneOfAnyCase(words);
        built_in(classes: &'static [&'static str]) => rule = Rule::BuiltIn(classes);
        gzip_level() => rule = Rule::GzipLevel;
        replica_pairs() => rule = Rule::ReplicaPairs;
        offset_reset() => rule = Rule::OffsetReset;
        client_patterns() => rule = Rule::ClientPatterns;
        non_empty() => non_empty = true;
        inherits(from: &'static [(&'static str, i64)]) => inherits = from;
        per_broker() => update = Update::PerBroker;
        cluster_wide() => update = Update::ClusterWide;
        refused(reason: &'static str) => support = Support::Refused(reason);
        internal() => internal = true;
        dynamic_only() => dynamic_only = true;
    }

    /// The value that `text` stands for, or what is wrong with it. The reason never quotes the text.
    pub fn parse(&self, text: &str) -> Result<Value, String> {
        // It has to fit a string in the older versions of DescribeConfigs.
        if !self.is_sensitive() && i16::try_from(text.len()).is_err() {
            return Err(format!("expected at most {} bytes", i16::MAX));
        }
        let read = |text: &str| self.kind.parse(text).and_then(|value| self.admit(value));
        let value = read(text).ok_or_else(|| {
            let is_miscased = read(&text.to_lowercase()).or_else(|| read(&text.to_uppercase())).is_some();
            format!(
                "expected {}{}",
                self.expectation(),
                if is_miscased { ", in that letter case" } else { "" }
            )
        })?;
        match self.support {
            Support::Refused(reason) if Some(&value) != self.default_value().as_ref() => {
                Err(format!("{reason}; remove the setting"))
            }
            _ => Ok(value),
        }
    }

    pub fn default_value(&self) -> Option<Value> {
        self.kind.parse(self.default?)
    }

    pub fn is_sensitive(&self) -> bool {
        self.kind == Kind::Password
    }

    /// The topic setting that takes its default from this broker setting.
    pub fn heir(&self) -> Option<&'static Setting> {
        topic::SETTINGS.iter().find(|topic| topic.inherits.iter().any(|(name, _)| *name == self.name))
    }

    /// Whether a node runs the same whatever this is set to.
    pub fn is_ignored(&self) -> bool {
        self.heir().unwrap_or(self).support == Support::Ignored
    }
}

/// The broker setting that a key of the form `listener.name.NAME.setting` sets for one listener, with the
/// listener's name. Some SASL settings have a mechanism after it, as in `NAME.plain.sasl.jaas.config`.
pub(crate) fn for_listener(key: &str) -> Option<(&str, &'static Setting)> {
    let (listener, rest) = key.strip_prefix("listener.name.")?.split_once('.')?;
    let setting = broker::find(rest).or_else(|| {
        let (_mechanism, rest) = rest.split_once('.')?;
        broker::find(rest).filter(|_| rest.starts_with("sasl.") || rest == "connections.max.reauth.ms")
    })?;
    Some((listener, setting))
}

/// The setting behind a broker's key, which may have a listener prefix.
pub(crate) fn for_key(key: &str) -> Option<&'static Setting> {
    broker::find(key).or_else(|| Some(for_listener(key)?.1))
}

/// The setting behind a key in a broker's file.
pub(crate) fn for_file_key(key: &str) -> Option<&'static Setting> {
    for_key(key).filter(|setting| !setting.dynamic_only)
}

/// What to tell a client that names a setting which is not among `settings`.
pub(crate) fn unknown(kind: &str, key: &str, settings: &'static [Setting]) -> String {
    // A topic's name for a broker setting, or the reverse.
    let own_name = |name: &&str| settings.iter().any(|setting| setting.name == *name);
    let inherited = topic::find(key).and_then(|setting| setting.inherits.first()).map(|(name, _)| *name);
    let counterpart = broker::find(key).and_then(Setting::heir).map(|heir| heir.name).or(inherited);
    match counterpart.filter(own_name).or_else(|| nearest(key, settings)) {
        Some(known) => format!("Unknown {kind} setting {}. Did you mean {known}?", quote(key)),
        None => format!("Unknown {kind} setting {}.", quote(key)),
    }
}

/// The name in `settings` that `key` is probably a misspelling of.
pub(crate) fn nearest(key: &str, settings: &'static [Setting]) -> Option<&'static str> {
    let key = key.to_ascii_lowercase().replace(['_', '-'], ".");
    let slips = (key.len() / 4).min(4);
    let public = settings.iter().filter(|setting| !setting.internal && !setting.dynamic_only);
    let alike = public.filter(|setting| setting.name.len().abs_diff(key.len()) <= slips);
    let distances = alike.map(|setting| (strsim::osa_distance(&key, setting.name), setting.name));
    distances.min().filter(|(distance, _)| *distance <= slips).map(|(_, name)| name)
}
