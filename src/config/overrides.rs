//! A node's configuration under the broker overrides in the metadata log (KIP-226).
//!
//! The log may hold what this node cannot run with: Kafka stored it, or it does not fit this node's file. Such an
//! override is left out of the layers, so it is neither used nor reported, and is kept apart with the reason.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use crate::error::{ConfigError, quote};
use crate::layers::{Layers, Overrides};
use crate::monitoring::{JAVA_REPORTERS, java_reporters_warning};
use crate::node::NodeConfig;
use crate::providers::{self, Need, Providers, Supplied};
use crate::table::{self, Setting, Update, broker, topic};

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

impl Stored {
    pub(crate) fn of_mut(&mut self, scope: Scope) -> &mut Overrides {
        match scope {
            Scope::Cluster => &mut self.cluster,
            Scope::Node => &mut self.broker,
        }
    }

    fn all(&self) -> impl Iterator<Item = (Scope, &String, &String)> {
        let layers = [(Scope::Cluster, &self.cluster), (Scope::Node, &self.broker)];
        layers
            .into_iter()
            .flat_map(|(scope, layer)| layer.iter().map(move |(name, text)| (scope, name, text)))
    }
}

/// A stored override that a node does not run with.
#[derive(Clone, PartialEq, Eq)]
pub struct LeftOut {
    pub scope: Scope,
    pub name: String,
    pub(crate) written: String,
    /// It never quotes a secret, nor what a provider has supplied.
    reason: String,
}

impl LeftOut {
    /// As the fault of a provider. `unread` has why each value, as written, could not be had.
    pub fn fault(&self, unread: &BTreeMap<String, String>) -> ConfigError {
        let reason = unread.get(&self.written).unwrap_or(&self.reason).clone();
        ConfigError::new(format!(
            "no usable value can be supplied for {}; give its provider one on this node, or delete the override",
            Self { reason, ..self.clone() }
        ))
    }

    /// Whether it has a variable that this node would have to resolve.
    fn is_provided(&self) -> bool {
        providers::may_be_provided(&self.written) && is_suppliable(&self.name, self.scope)
    }
}

impl fmt::Display for LeftOut {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let whose = if self.scope == Scope::Node { "this node's override" } else { "the cluster's default" };
        write!(f, "{whose} of {} ({})", self.name.escape_debug(), self.reason)
    }
}

/// Shows no value, because it may be a secret.
impl fmt::Debug for LeftOut {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

const UNCLEAN_ELECTION: &str = topic::UNCLEAN_LEADER_ELECTION_ENABLE.name;

/// What else a node that is only a controller acts on, of the settings that change on a running node.
const OF_CONTROLLERS: [&str; 5] = [
    broker::NUM_IO_THREADS.name,
    broker::CONFIG_PROVIDERS.name,
    broker::KLAMM_METRIC_LOG_INTERVAL_MS.name,
    broker::KLAMM_METRIC_REPORTERS.name,
    topic::MIN_INSYNC_REPLICAS.name,
];

/// Each can be valid only together with the others.
pub(crate) const LISTENER_SETTINGS: [&str; 3] =
    [broker::LISTENERS.name, broker::ADVERTISED_LISTENERS.name, broker::LISTENER_SECURITY_PROTOCOL_MAP.name];

/// Says no more, because the reason might quote what was supplied.
pub(crate) const UNFIT_SUPPLY: &str = "the settings are not valid with what its provider supplies";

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
    pub(crate) fn with_stored(&self, stored: &Stored, mut supplied: Supplied) -> Self {
        let (providers, mut left_out) = (self.providers(stored), Vec::new());
        let mut leave_out = |scope, name: &String, written: &String, reason| {
            left_out.push(LeftOut { scope, name: name.clone(), written: written.clone(), reason });
        };
        let provided = stored.all().filter(|&(scope, name, _)| is_suppliable(name, scope));
        supplied = provided.filter_map(|(.., written)| supplied.remove_entry(written)).collect();
        let mut all =
            Layers { cluster: Overrides::new(), broker: Overrides::new(), supplied, ..self.layers.clone() };
        for (scope, name, written) in stored.all() {
            let verdict = changeable(name, scope).and_then(|setting| {
                check_variables(setting, written)?;
                match all.supplied.get(written) {
                    Some(text) => setting.parse(text).map_err(|why| format!("from its provider, {why}")),
                    None if providers.parts(written).is_some() => Err("its provider supplies nothing".into()),
                    None => setting.parse(written),
                }
            });
            match verdict {
                Ok(_) => drop(all.of_mut(scope).insert(name.clone(), written.clone())),
                Err(reason) => leave_out(scope, name, written, reason),
            }
        }
        let config = Self::read(all.clone()).unwrap_or_else(|_| {
            let (config, misfits) = Self::with_all_that_fit(all);
            for (scope, overrides, error) in misfits {
                for (name, written) in &overrides {
                    let reason = match config.layers.supplied.contains_key(written) {
                        true => UNFIT_SUPPLY.to_owned(),
                        false => error.replace('\n', "; "),
                    };
                    leave_out(scope, name, written, reason);
                }
            }
            config
        });
        Self { left_out, ..config }
    }

    /// The configuration that follows this one under `stored`, with what providers have supplied just now.
    ///
    /// A value that is missing from `fresh`, or that would cost an override its place, does not undo the one that was
    /// last supplied. The second result has the overrides that `fresh` alone leaves out for want of a good value.
    pub fn renewed(&self, stored: &Stored, fresh: Supplied) -> (Self, Vec<LeftOut>) {
        let (last, first) = (&self.layers.supplied, self.with_stored(stored, fresh.clone()));
        let mut faults = Vec::from_iter(first.left_out.iter().filter(|it| it.is_provided()).cloned());
        if first.left_out.is_empty() || last.is_empty() {
            return (first, faults);
        }
        let reverted = |is_reverted: &dyn Fn(&String) -> bool| {
            let kept = last.clone().into_iter().filter(|(written, _)| is_reverted(written));
            self.with_stored(stored, fresh.clone().into_iter().chain(kept).collect())
        };
        let some = reverted(&|written| faults.iter().any(|fault| fault.written == *written));
        let all = reverted(&|_| true);
        if all.left_out.len() >= some.left_out.len() {
            return (some, faults);
        }
        // A value that is good by itself has pushed another override out.
        let spared = some.left_out.iter().filter(|it| !all.left_out.contains(it) && !it.is_provided());
        faults.extend(spared.cloned());
        (all, faults)
    }

    /// The overrides that this configuration was made from, whether or not it runs with them.
    pub(crate) fn stored(&self) -> Stored {
        let mut stored = Stored { cluster: self.layers.cluster.clone(), broker: self.layers.broker.clone() };
        for LeftOut { scope, name, written, .. } in &self.left_out {
            stored.of_mut(*scope).insert(name.clone(), written.clone());
        }
        stored
    }

    /// The values among `stored` that a config provider has to supply.
    pub fn needs(&self, stored: &Stored) -> Vec<Need> {
        let suppliable = stored.all().filter(|&(scope, name, _)| is_suppliable(name, scope));
        self.providers(stored).needs(suppliable.map(|(_, name, text)| (name, text)))
    }

    /// What was last supplied, as far as it stands under `stored`: a change to the providers ends that.
    pub fn still_supplied(&self, stored: &Stored) -> Supplied {
        let is_same = self.providers(stored) == self.providers(&self.stored());
        if is_same { self.layers.supplied.clone() } else { Supplied::new() }
    }

    /// Whether both run with the same values from providers.
    pub fn is_supplied_like(&self, other: &Self) -> bool {
        self.layers.supplied == other.layers.supplied
    }

    /// This configuration as topics have it while the active controller has the overrides `own`. Only that node's
    /// own `unclean.leader.election.enable` decides an election.
    pub fn under_controller(&self, own: Option<&Overrides>) -> Cow<'_, Self> {
        let is_valid =
            |text: &&String| broker::find(UNCLEAN_ELECTION).is_some_and(|it| it.parse(text).is_ok());
        let deciding = own.and_then(|own| own.get(UNCLEAN_ELECTION)).filter(is_valid);
        if deciding == self.layers.broker.get(UNCLEAN_ELECTION) {
            return Cow::Borrowed(self);
        }
        let mut config = self.clone();
        config.layers.broker.remove(UNCLEAN_ELECTION);
        config.layers.broker.extend(deciding.map(|text| (UNCLEAN_ELECTION.to_owned(), text.clone())));
        Cow::Owned(config)
    }

    /// Those of the file, and those that the overrides declare.
    fn providers<'a>(&'a self, stored: &'a Stored) -> Providers<'a> {
        let overrides = stored.broker.iter().chain(&stored.cluster);
        Providers::of(self.layers.file.pairs()).with_overrides(overrides)
    }

    /// Starts from the file, and adds overrides for as long as one more can be added. Gives the others too, each
    /// with what is wrong with it.
    fn with_all_that_fit(all: Layers) -> (Self, Vec<(Scope, Overrides, String)>) {
        let bare = Layers { cluster: Overrides::new(), broker: Overrides::new(), ..all.clone() };
        let mut config = Self::read(bare).expect("the file was checked by itself");
        let (together, apart): (Overrides, Overrides) =
            all.broker.into_iter().partition(|(name, _)| LISTENER_SETTINGS.contains(&name.as_str()));
        let singly = |scope, layer: Overrides| layer.into_iter().map(move |pair| (scope, [pair].into()));
        // The node's own come first: they may hide a default that would not fit.
        let mut left: Vec<(Scope, Overrides, String)> = [(Scope::Node, together)]
            .into_iter()
            .chain(singly(Scope::Node, apart))
            .chain(singly(Scope::Cluster, all.cluster))
            .map(|(scope, overrides)| (scope, overrides, String::new()))
            .collect();
        loop {
            let before = left.len();
            left.retain_mut(|(scope, overrides, reason)| {
                let mut layers = config.layers.clone();
                layers.of_mut(*scope).extend(overrides.clone());
                let outcome = Self::read(layers).map(|fitting| config = fitting);
                outcome.map_err(|error| *reason = error.to_string()).is_err()
            });
            if left.len() == before {
                return (config, left);
            }
        }
    }

    /// The names among these overrides that this node takes, and that have no effect all the same, for a warning.
    pub fn ignored_overrides<'a>(
        &self,
        scope: Scope,
        stored: impl IntoIterator<Item = &'a String>,
    ) -> Vec<&'a str> {
        let ignored = stored.into_iter().filter(|name| {
            let Some(text) = self.layers.of(scope).get(*name) else { return false };
            // The cluster's defaults are meant for whichever nodes have a use for them.
            let is_own = scope == Scope::Node;
            let is_acted_on = match broker::find(name) {
                Some(_) if *name == JAVA_REPORTERS => java_reporters_warning(text).is_none(),
                Some(_) if is_own && *name == UNCLEAN_ELECTION => self.roles.controller,
                Some(setting) if is_own && !self.roles.broker => OF_CONTROLLERS.contains(&setting.name),
                Some(setting) => !setting.is_ignored(),
                None => self.listener_acts_on(name) || providers::is_usable_declaration(name, text),
            };
            !is_acted_on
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
        (_, Some((listener, _))) if listener != listener.to_lowercase() => {
            let prefix = format!("listener.name.{}.", listener.to_lowercase());
            return Err(format!("{}: write the listener in lower case, as {}.", quote(name), quote(&prefix)));
        }
        (_, Some((_, setting))) if LISTENER_LIMITS.contains(&setting.name) => (setting, Update::ClusterWide),
        // In Kafka such an override does nothing, so one that is stored there must not rename users here.
        (_, Some((_, setting))) if setting.name == broker::SSL_PRINCIPAL_MAPPING_RULES.name => {
            (setting, Update::ReadOnly)
        }
        (_, Some((_, setting))) if is_about_security(setting) => (setting, Update::PerBroker),
        (_, Some((_, setting))) => {
            return Err(format!("{}: a listener has no {} of its own.", quote(name), setting.name));
        }
        (None, None) if providers::is_declaration(name) => (&table::PROVIDER, Update::ClusterWide),
        (None, None) if name.starts_with("config.providers.") => {
            let known = providers::DECLARATIONS.join(", ");
            return Err(format!("{}: a provider has only these: {known}.", quote(name)));
        }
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

/// Why an override of this setting has to be written out, if it has.
fn why_literal(setting: &Setting) -> Option<&'static str> {
    let name = setting.name;
    if [topic::MIN_INSYNC_REPLICAS.name, UNCLEAN_ELECTION].contains(&name) {
        Some("the controller elects by it, and asks no provider")
    } else if LISTENER_SETTINGS.contains(&name) || name == broker::MAX_CONNECTIONS_PER_IP_OVERRIDES.name {
        Some("its value shows in metadata and logs, where it could give a secret away")
    } else {
        name.starts_with(broker::CONFIG_PROVIDERS.name).then_some("it declares a provider")
    }
}

/// Refuses a variable in an override that can take none.
pub(crate) fn check_variables(setting: &Setting, written: &str) -> Result<(), String> {
    let why = why_literal(setting).filter(|_| providers::may_be_provided(written));
    why.map_or(Ok(()), |why| Err(format!("an override of it takes no variable, because {why}")))
}

fn is_suppliable(name: &str, scope: Scope) -> bool {
    changeable(name, scope).is_ok_and(|setting| why_literal(setting).is_none())
}

fn is_store(setting: &Setting) -> bool {
    ["ssl.keystore.", "ssl.truststore.", "ssl.key."].iter().any(|prefix| setting.name.starts_with(prefix))
}

fn is_about_security(setting: &Setting) -> bool {
    ["ssl.", "sasl.", "principal.", "connections.max.reauth."].iter().any(|it| setting.name.starts_with(it))
}
