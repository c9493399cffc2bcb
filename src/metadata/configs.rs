//! Settings that were changed while the cluster ran. Defaults are never stored here.

use std::collections::BTreeMap;
use std::sync::Arc;

use imbl::OrdMap;
use klamm_protocol::records::metadata::ConfigRecord;

/// The settings of one resource, by name.
pub type Overrides = BTreeMap<String, String>;

/// The resource type of a `ConfigRecord` for a topic.
pub const TOPIC_RESOURCE: i8 = 2;
/// The same for one broker or, with an empty name, for all.
pub const BROKER_RESOURCE: i8 = 4;
pub const GROUP_RESOURCE: i8 = 32;

/// A resource's settings as some record left them. Any further record for it makes another edition, even one that
/// repeats a value, and so may the loading of a snapshot.
#[derive(Clone, Default)]
pub struct Edition(Option<Arc<Overrides>>);

impl PartialEq for Edition {
    /// Settings that are held here are shared, so `apply` copies them.
    fn eq(&self, other: &Self) -> bool {
        self.0.as_ref().map(Arc::as_ptr) == other.0.as_ref().map(Arc::as_ptr)
    }
}

type Resources = OrdMap<Arc<str>, Arc<Overrides>>;

/// By resource type, then resource name. No entry is empty, so equal settings give equal values.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Configs(OrdMap<i8, Resources>);

impl Configs {
    pub fn of(&self, kind: i8, name: &str) -> &Overrides {
        static NONE: Overrides = Overrides::new();
        self.0.get(&kind).and_then(|resources| resources.get(name)).map_or(&NONE, Arc::as_ref)
    }

    pub fn edition(&self, kind: i8, name: &str) -> Edition {
        Edition(self.0.get(&kind).and_then(|resources| resources.get(name)).cloned())
    }

    pub fn resources(&self, kind: i8) -> Resources {
        self.0.get(&kind).cloned().unwrap_or_default()
    }

    /// Each setting's resource type, resource name, name and value.
    pub fn all(&self) -> impl Iterator<Item = (i8, &str, &str, &str)> {
        self.0.iter().flat_map(|(&kind, resources)| {
            resources.iter().flat_map(move |(resource, overrides)| {
                overrides.iter().map(move |(name, value)| (kind, &**resource, name.as_str(), value.as_str()))
            })
        })
    }

    pub fn apply(&mut self, record: &ConfigRecord) {
        let resources = self.0.entry(record.resource_type).or_default();
        let overrides = Arc::make_mut(resources.entry(record.resource_name.as_str().into()).or_default());
        match &record.value {
            Some(value) => overrides.insert(record.name.clone(), value.clone()),
            None => overrides.remove(&record.name),
        };
        if overrides.is_empty() {
            self.remove(record.resource_type, &record.resource_name);
        }
    }

    pub fn remove(&mut self, kind: i8, name: &str) {
        if let Some(resources) = self.0.get_mut(&kind) {
            resources.remove(name);
            if resources.is_empty() {
                self.0.remove(&kind);
            }
        }
    }
}
