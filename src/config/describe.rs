//! Settings as DescribeConfigs and CreateTopics report them (KIP-133, KIP-226, KIP-525). Sorted by name, and
//! never with the value of a secret.

use std::collections::BTreeSet;

use crate::layers::{self, Layers, Source};
use crate::node::NodeConfig;
use crate::overrides::LISTENER_SETTINGS;
use crate::table::{self, Rule, Setting, Update, broker, client_metrics, topic};
use crate::topic::TopicLayers;
use crate::value::{Kind, Value};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Description {
    pub name: String,
    /// `None` if unset or sensitive.
    pub value: Option<String>,
    pub source: Source,
    /// `None` for a key that is in the file but not in the table.
    pub kind: Option<Kind>,
    pub sensitive: bool,
    pub read_only: bool,
    /// The values that compete for this setting, strongest first.
    pub synonyms: Vec<Synonym>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Synonym {
    pub name: String,
    pub value: Option<String>,
    pub source: Source,
}

impl Description {
    /// Of a setting that is no secret, and that a client may change.
    pub(crate) fn of(setting: &Setting, value: Option<Value>, synonyms: Vec<Synonym>) -> Self {
        Self {
            name: setting.name.to_owned(),
            value: value.map(|value| value.to_string()),
            source: source_of(&synonyms),
            kind: Some(setting.kind),
            sensitive: false,
            read_only: false,
            synonyms,
        }
    }

    /// The settings of a subscription to clients' metrics that has these overrides.
    pub fn of_subscription(
        overrides: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    ) -> Vec<Self> {
        let overrides = layers::keep(overrides, client_metrics::find);
        let entries = client_metrics::SETTINGS.iter().map(|setting| {
            let text = overrides.get(setting.name);
            let value = text.and_then(|text| setting.parse(text).ok()).or_else(|| setting.default_value());
            let name = setting.name.to_owned();
            let own =
                text.map(|text| Synonym { name, value: Some(text.clone()), source: Source::ClientMetrics });
            Self::of(setting, value, Vec::from_iter(own))
        });
        entries.collect()
    }
}

impl NodeConfig {
    /// This node's settings: the whole table, and whatever else its file and its overrides hold.
    pub fn describe_broker(&self) -> Vec<Description> {
        self.describe_broker_where(|_| true)
    }

    /// Those of them whose names are `wanted`.
    pub fn describe_broker_where(&self, wanted: impl Fn(&str) -> bool) -> Vec<Description> {
        let listed = broker::SETTINGS.iter().filter(|setting| !setting.internal && !setting.dynamic_only);
        let set = self.layers.file.entries.keys().filter(|key| wanted(key) && self.layers.file.is_named(key));
        let set = set.chain(self.layers.cluster.keys()).chain(self.layers.broker.keys()).map(String::as_str);
        let names: BTreeSet<_> =
            listed.map(|setting| setting.name).chain(set).filter(|name| wanted(name)).collect();
        names.into_iter().map(|name| broker_entry(&self.layers, name)).collect()
    }

    /// The same, while this node's listeners cannot be bound and those of `serving` stand in for them. What is
    /// stored for them remains as a synonym.
    pub fn describe_broker_on(&self, serving: &Self) -> Vec<Description> {
        let mut entries = self.describe_broker();
        for entry in entries.iter_mut().filter(|entry| LISTENER_SETTINGS.contains(&entry.name.as_str())) {
            entry.value = broker_entry(&serving.layers, &entry.name).value;
        }
        entries
    }

    /// The cluster-wide overrides that are in effect.
    pub fn describe_cluster(&self) -> Vec<Description> {
        let entries = self.layers.cluster.iter().map(|(name, text)| {
            let mut entry = broker_entry(&self.layers, name);
            entry.synonyms.retain(|synonym| synonym.source == Source::DynamicCluster);
            Description {
                value: (!entry.sensitive).then(|| text.clone()),
                source: Source::DynamicCluster,
                ..entry
            }
        });
        entries.collect()
    }

    /// A topic's settings, for DescribeConfigs.
    ///
    /// As in Kafka, a setting is traced only to the broker setting in its own unit. So `retention.ms` has the
    /// right value when the file sets `log.retention.hours`, but is reported as a default.
    pub fn describe_topic(
        &self,
        overrides: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    ) -> Vec<Description> {
        let topic = TopicLayers { node: &self.layers, overrides: layers::topic_overrides(overrides) };
        let entries = topic_entries(&topic).map(|(setting, entry)| {
            let own = Synonym { name: entry.name.clone(), value: entry.value.clone(), source: Source::Topic };
            let mut all = Vec::from_iter((entry.source == Source::Topic).then_some(own));
            if let Some((name, _)) = setting.inherits.first() {
                all.extend(synonyms(&self.layers, name, false));
            }
            Description { source: source_of(&all), synonyms: all, ..entry }
        });
        entries.collect()
    }

    /// A topic's settings, for the reply to CreateTopics: no synonyms, and each value's true source.
    pub fn describe_new_topic(
        &self,
        overrides: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    ) -> Vec<Description> {
        let topic = TopicLayers { node: &self.layers, overrides: layers::topic_overrides(overrides) };
        topic_entries(&topic).map(|(_, entry)| entry).collect()
    }
}

fn topic_entries(layers: &TopicLayers<'_>) -> impl Iterator<Item = (&'static Setting, Description)> {
    topic::SETTINGS.iter().filter_map(|setting| {
        let (value, source) = layers.resolve(setting);
        let entry = Description { source, ..Description::of(setting, value, Vec::new()) };
        (!setting.internal || source == Source::Topic).then_some((setting, entry))
    })
}

fn broker_entry(layers: &Layers, name: &str) -> Description {
    let own = broker::find(name);
    let setting = table::for_key(name);
    // Nothing says that an unknown key is not a password.
    let sensitive = setting.is_none_or(Setting::is_sensitive);
    let synonyms = synonyms(layers, name, sensitive);
    let value = match own {
        _ if sensitive => None,
        // An override hides the file's values under the setting's other names.
        Some(setting) if is_hidden(layers, setting) => setting.default_value().map(|value| value.to_string()),
        Some(setting) if !setting.internal && may_show(layers, setting) => {
            layers.value(setting).map(|value| value.to_string())
        }
        _ => synonyms.first().and_then(|synonym| synonym.value.clone()),
    };
    Description {
        name: name.to_owned(),
        value,
        source: source_of(&synonyms),
        kind: setting.map(|setting| setting.kind),
        sensitive,
        read_only: own.is_none_or(|setting| setting.update == Update::ReadOnly),
        synonyms,
    }
}

/// Whoever may change settings can have a provider read any file, so what it supplies is shown only if it cannot
/// be a secret: a number, or one of a few words.
fn may_show(layers: &Layers, setting: &Setting) -> bool {
    !matches!((setting.kind, setting.rule), (Kind::Text | Kind::List | Kind::Class, Rule::Any))
        || layers
            .candidates([setting.name].into_iter())
            .next()
            .is_none_or(|found| found.text == found.written)
}

fn is_hidden(layers: &Layers, setting: &Setting) -> bool {
    layers.candidates(names(setting.name).into_iter()).next().is_some_and(|strongest| {
        strongest.name != setting.name
            && matches!(strongest.source, Source::DynamicBroker | Source::DynamicCluster)
    })
}

/// The names that compete with the broker key `name`, itself included, best first.
fn names(name: &str) -> Vec<&str> {
    match (broker::find(name).and_then(Setting::heir), table::for_listener(name)) {
        (Some(heir), _) => heir.inherits.iter().map(|(name, _)| *name).collect(),
        (_, Some((_, base))) => vec![name, base.name],
        _ => vec![name],
    }
}

/// The values for the broker key `name`, from the first that is held under that very name.
pub(crate) fn synonyms(layers: &Layers, name: &str, sensitive: bool) -> Vec<Synonym> {
    let candidates = layers.candidates(names(name).into_iter()).skip_while(|found| found.name != name);
    let synonyms = candidates.map(|found| Synonym {
        name: found.name.to_owned(),
        value: (!sensitive).then(|| found.written.to_owned()),
        source: found.source,
    });
    synonyms.collect()
}

fn source_of(synonyms: &[Synonym]) -> Source {
    synonyms.first().map_or(Source::Default, |synonym| synonym.source)
}
