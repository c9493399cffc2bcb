//! Settings as DescribeConfigs and CreateTopics report them (KIP-133, KIP-226, KIP-525). Sorted by name, and
//! never with the value of a secret.

use std::collections::BTreeSet;

use crate::checks;
use crate::layers::{self, Layers, Source};
use crate::node::NodeConfig;
use crate::table::{self, Setting, Update, broker, topic};
use crate::topic::TopicLayers;
use crate::value::Kind;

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

impl NodeConfig {
    /// This node's settings: the whole table, and whatever else its file holds.
    pub fn describe_broker(&self) -> Vec<Description> {
        let listed = broker::SETTINGS.iter().filter(|setting| !setting.internal && !setting.dynamic_only);
        let set = self.layers.file.entries.keys().map(String::as_str).filter(|key| checks::is_name(key));
        let names: BTreeSet<_> = listed.map(|setting| setting.name).chain(set).collect();
        names.into_iter().map(|name| broker_entry(&self.layers, name)).collect()
    }

    /// The cluster-wide overrides that are in effect.
    pub fn describe_cluster(&self) -> Vec<Description> {
        let entries = self.layers.cluster.iter().map(|(name, text)| {
            let mut entry = broker_entry(&self.layers, name);
            entry.synonyms.retain(|synonym| synonym.source == Source::DynamicCluster);
            Description { value: Some(text.clone()), source: Source::DynamicCluster, ..entry }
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
        let entry = Description {
            name: setting.name.to_owned(),
            value: value.map(|value| value.to_string()),
            source,
            kind: Some(setting.kind),
            sensitive: false,
            read_only: false,
            synonyms: Vec::new(),
        };
        (!setting.internal || source == Source::Topic).then_some((setting, entry))
    })
}

fn broker_entry(layers: &Layers, name: &str) -> Description {
    let own = broker::find(name);
    let setting = own.or_else(|| table::for_file_key(name));
    // Nothing says that an unknown key is not a password.
    let sensitive = setting.is_none_or(Setting::is_sensitive);
    let synonyms = synonyms(layers, name, sensitive);
    let value = match own {
        _ if sensitive => None,
        // An override hides the file's values under the setting's other names.
        Some(setting) if is_hidden(layers, setting) => setting.default_value().map(|value| value.to_string()),
        Some(setting) if !setting.internal => layers.value(setting).map(|value| value.to_string()),
        _ => layers.file.get(name).map(str::to_owned),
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
fn synonyms(layers: &Layers, name: &str, sensitive: bool) -> Vec<Synonym> {
    let candidates = layers.candidates(names(name).into_iter()).skip_while(|found| found.name != name);
    let synonyms = candidates.map(|found| Synonym {
        name: found.name.to_owned(),
        value: (!sensitive).then(|| found.text.to_owned()),
        source: found.source,
    });
    synonyms.collect()
}

fn source_of(synonyms: &[Synonym]) -> Source {
    synonyms.first().map_or(Source::Default, |synonym| synonym.source)
}
