//! A node's configuration under the broker overrides in the metadata log (KIP-226).
//!
//! The log may hold what this node cannot run with: Kafka stored it, or it does not fit this node's file. Such an
//! override is left out of the layers, so it is neither used nor reported.

use std::collections::BTreeMap;

use crate::error::quote;
use crate::layers::{Layers, Overrides};
use crate::node::NodeConfig;
use crate::providers::{self, Need, Providers, Supplied};
use crate::table::{self, Setting, Update, broker};

/// Whose overrides.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// The defaults for every node.
    Cluster,
    Node,
}

/// The broker overrides that concern one node, with secrets in clear.
#[derive(Clone, Default)]
pub struct Stored {
    pub cluster: BTreeMap<String, String>,
    pub broker: BTreeMap<String, String>,
}

/// Each can be valid only together with the others.
const LISTENER_SETTINGS: [&str; 3] =
    [broker::LISTENERS.name, broker::ADVERTISED_LISTENERS.name, broker::LISTENER_SECURITY_PROTOCOL_MAP.name];

/// With a listener prefix, these may still be set for the whole cluster.
const LISTENER_LIMITS: [&str; 3] = ["max.connections", "max.connection.creation.rate", "num.network.threads"];

impl NodeConfig {
    /// The configuration under the broker overrides in the metadata log, for the whole cluster and for this
    /// node. They replace any given before.
    pub fn with_overrides(
        &self,
        cluster: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
        broker: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    ) -> Self {
        self.with_stored(&Stored { cluster: owned(cluster), broker: owned(broker) }, Supplied::new())
    }

    /// The same, with the values that config providers have supplied for [`Self::needs`].
    pub fn with_stored(&self, stored: &Stored, supplied: Supplied) -> Self {
        let providers = self.providers(stored);
        let admitted = |layer: &Overrides, scope| {
            let valid = layer.iter().filter(|&(name, written)| {
                let text = supplied.get(written).or(providers.parts(written).is_none().then_some(written));
                changeable(name, scope)
                    .ok()
                    .zip(text)
                    .is_some_and(|(setting, text)| setting.parse(text).is_ok())
            });
            owned(valid)
        };
        let (cluster, broker) =
            (admitted(&stored.cluster, Scope::Cluster), admitted(&stored.broker, Scope::Node));
        let all = Layers { cluster, broker, supplied, ..self.layers.clone() };
        Self::read(all.clone()).unwrap_or_else(|_| Self::with_all_that_fit(all))
    }

    /// The values among `stored` that name a config provider.
    pub fn needs(&self, stored: &Stored) -> Vec<Need> {
        self.providers(stored).needs(stored.cluster.iter().chain(&stored.broker))
    }

    /// Those of the file, and those that the overrides declare.
    fn providers<'a>(&'a self, stored: &'a Stored) -> Providers<'a> {
        let overrides = stored.broker.iter().chain(&stored.cluster);
        Providers::of(self.layers.file.pairs().chain(overrides))
    }

    /// Starts from the file, and adds overrides for as long as one more can be added.
    fn with_all_that_fit(all: Layers) -> Self {
        let bare = Layers { cluster: Overrides::new(), broker: Overrides::new(), ..all.clone() };
        let mut config = Self::read(bare).expect("the file was checked by itself");
        let (together, apart): (Overrides, Overrides) =
            all.broker.into_iter().partition(|(name, _)| LISTENER_SETTINGS.contains(&name.as_str()));
        let singly = |scope, layer: Overrides| layer.into_iter().map(move |pair| (scope, [pair].into()));
        // The node's own come first: they may hide a default that would not fit.
        let mut left: Vec<(Scope, Overrides)> = [(Scope::Node, together)]
            .into_iter()
            .chain(singly(Scope::Node, apart))
            .chain(singly(Scope::Cluster, all.cluster))
            .collect();
        loop {
            let before = left.len();
            left.retain(|(scope, overrides)| {
                let mut layers = config.layers.clone();
                layers.of_mut(*scope).extend(overrides.clone());
                Self::read(layers).map(|fitting| config = fitting).is_err()
            });
            if left.len() == before {
                return config;
            }
        }
    }

    /// The names among these stored broker overrides that have no effect on this node, for a warning.
    pub fn ignored_overrides<'a>(
        &self,
        scope: Scope,
        stored: impl IntoIterator<Item = &'a String>,
    ) -> Vec<&'a str> {
        let ignored = stored.into_iter().filter(|name| {
            let is_acted_on = match broker::find(name) {
                Some(setting) => !setting.is_ignored(),
                None => self.listeners.acts_on(name) || providers::is_declaration(name),
            };
            !is_acted_on || !self.layers.of(scope).contains_key(*name)
        });
        ignored.map(String::as_str).collect()
    }
}

impl Layers {
    pub(crate) fn of(&self, scope: Scope) -> &Overrides {
        match scope {
            Scope::Cluster => &self.cluster,
            Scope::Node => &self.broker,
        }
    }

    pub(crate) fn of_mut(&mut self, scope: Scope) -> &mut Overrides {
        match scope {
            Scope::Cluster => &mut self.cluster,
            Scope::Node => &mut self.broker,
        }
    }
}

fn owned(pairs: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>) -> Overrides {
    pairs.into_iter().map(|(name, text)| (name.as_ref().to_owned(), text.as_ref().to_owned())).collect()
}

/// The setting behind the key `name`, or else why a running node cannot be given it in `scope`.
pub(crate) fn changeable(name: &str, scope: Scope) -> Result<&'static Setting, String> {
    let (setting, update) = match (broker::find(name), table::for_listener(name)) {
        (Some(setting), _) if is_store(setting) => {
            return Err(format!("{name} changes for one listener at a time, as listener.name.NAME.{name}."));
        }
        (Some(setting), _) => (setting, setting.update),
        (_, Some((_, setting))) if LISTENER_LIMITS.contains(&setting.name) => (setting, Update::ClusterWide),
        (_, Some((_, setting))) if is_about_security(setting) => (setting, Update::PerBroker),
        (_, Some((_, setting))) => {
            return Err(format!("{}: a listener has no {} of its own.", quote(name), setting.name));
        }
        (None, None) if providers::is_declaration(name) => (&table::PROVIDER, Update::ClusterWide),
        (None, None) => return Err(table::unknown("broker", name, broker::SETTINGS)),
    };
    let shown = name.escape_debug();
    match (update, scope) {
        (Update::ReadOnly, _) => Err(match setting.heir().and_then(|heir| heir.inherits.first()) {
            Some((synonym, _)) => {
                format!("{shown} is read-only on a running node; change {synonym} instead.")
            }
            None => format!("{shown} is read-only on a running node; change it in the file, and restart."),
        }),
        (Update::PerBroker, Scope::Cluster) => {
            Err(format!("{shown} has no cluster-wide default; set it for one broker at a time."))
        }
        _ => Ok(setting),
    }
}

fn is_store(setting: &Setting) -> bool {
    ["ssl.keystore.", "ssl.truststore.", "ssl.key."].iter().any(|prefix| setting.name.starts_with(prefix))
}

fn is_about_security(setting: &Setting) -> bool {
    ["ssl.", "sasl.", "principal.", "connections.max.reauth."].iter().any(|it| setting.name.starts_with(it))
}
