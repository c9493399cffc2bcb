//! What stands in the way when a node's settings pass from Kafka to Klamm, or back.

use std::collections::BTreeMap;
use std::path::Path;

use crate::error::quote;
use crate::node::NodeConfig;
use crate::overrides::{LISTENER_SETTINGS, Scope, changeable};
use crate::providers::Providers;
use crate::source::StaticConfig;
use crate::table::{self, broker};
use crate::value::Value;

/// The counts that Kafka lets an override at most halve or double.
const POOLS: [&str; 6] = [
    broker::BACKGROUND_THREADS.name,
    broker::LOG_CLEANER_THREADS.name,
    broker::NUM_IO_THREADS.name,
    broker::NUM_NETWORK_THREADS.name,
    broker::NUM_RECOVERY_THREADS_PER_DATA_DIR.name,
    broker::NUM_REPLICA_FETCHERS.name,
];

/// A key store or a trust store. Klamm tells its format from its bytes, and Kafka from a setting.
pub struct DeclaredStore<'a> {
    /// `None` if it is PEM in the settings themselves.
    pub path: Option<&'a Path>,
    /// The key that gives its type.
    pub type_key: String,
    pub is_declared_pem: bool,
}

impl StaticConfig {
    /// The same without the values that Klamm refuses by themselves, so that a check can go on past them.
    pub fn without_refused(mut self) -> Self {
        self.entries
            .retain(|key, entry| table::for_file_key(key).is_none_or(|it| it.parse(&entry.text).is_ok()));
        self
    }
}

impl NodeConfig {
    /// The overrides that Kafka would refuse or read otherwise, each with its fix.
    pub fn unfit_for_kafka(&self) -> Vec<String> {
        let mut problems = Vec::from_iter(POOLS.iter().filter_map(|name| self.pool_jump(name)));
        problems.extend(self.moved_listeners());
        problems.extend(self.misfits());
        problems.extend(
            [Scope::Cluster, Scope::Node].into_iter().flat_map(|scope| self.foreign_variables(scope)),
        );
        problems
    }

    /// Those of every listener, so one that they share comes several times.
    pub fn declared_stores(&self) -> Vec<DeclaredStore<'_>> {
        let mut stores = Vec::new();
        for tls in self.security.protections.values().filter_map(|it| it.tls.as_ref()) {
            for (setting, path, inline) in [
                (broker::SSL_KEYSTORE_TYPE.name, &tls.keystore, &tls.inline_key),
                (broker::SSL_TRUSTSTORE_TYPE.name, &tls.truststore, &tls.inline_trust),
            ] {
                let type_key = tls.keys.fault(setting, "").key;
                let declared = self.layers.candidates([type_key.as_str()].into_iter()).next();
                let is_declared_pem = declared.is_some_and(|it| it.text.trim() == "PEM");
                if path.is_some() || inline.is_some() {
                    let path = path.as_deref().filter(|_| inline.is_none());
                    stores.push(DeclaredStore { path, type_key, is_declared_pem });
                }
            }
        }
        stores
    }

    /// The file's settings that only Klamm knows.
    pub fn own_settings(&self) -> Vec<&str> {
        let keys = self.layers.file.in_order().into_iter().map(|(key, _)| key);
        keys.filter(|key| key.starts_with("klamm.") && broker::find(key).is_some()).collect()
    }

    /// The command that deletes overrides of this node, or of the cluster.
    pub fn command_to_delete(&self, scope: Scope, names: &[&str]) -> String {
        let server = if self.roles.broker { "--bootstrap-server" } else { "--bootstrap-controller" };
        let entity = match scope {
            Scope::Cluster => "--entity-default".to_owned(),
            Scope::Node => format!("--entity-name {}", self.node_id),
        };
        // A listener's name may hold anything.
        let plain = |c: char| c.is_ascii_alphanumeric() || "._-,".contains(c);
        let mut names = names.join(",");
        if !names.chars().all(plain) {
            names = format!("'{}'", names.replace('\'', r"'\''"));
        }
        format!(
            "kafka-configs.sh {server} HOST:PORT --alter --entity-type brokers {entity} --delete-config {names}"
        )
    }

    /// Kafka starts with the file's count, and then takes the cluster's and the node's in either order.
    fn pool_jump(&self, name: &str) -> Option<String> {
        let setting = broker::find(name)?;
        let counts = Vec::from_iter(self.layers.candidates([name].into_iter()).filter_map(|found| {
            let Ok(Value::Whole(count)) = setting.parse(found.text) else { return None };
            Some(count)
        }));
        let scopes =
            [Scope::Node, Scope::Cluster].into_iter().filter(|&it| self.layers.of(it).contains_key(name));
        let scopes = Vec::from_iter(scopes);
        let (stored, at_start) = (counts.get(..scopes.len())?, *counts.get(scopes.len())?);
        let is_step = |from: i64, to: i64| (from / 2..=from * 2).contains(&to);
        let (&wanted, &first) = (stored.first()?, stored.last()?);
        let (from, to) = [(at_start, first), (at_start, wanted), (first, wanted)]
            .into_iter()
            .find(|&(from, to)| !is_step(from, to))?;
        let commands = String::from_iter(
            scopes.iter().map(|&it| format!("\n  {}", self.command_to_delete(it, &[name]))),
        );
        let or_file = match is_step(wanted, first) && is_step(first, wanted) {
            true => format!("Put {name}={wanted} in the file, or delete"),
            false => "Delete".to_owned(),
        };
        Some(format!(
            "an override takes {name} from {from} to {to}. Kafka refuses to go below half or above double, \
             and then runs without any override, even one of retention. {or_file} the override:{commands}"
        ))
    }

    /// Both servers pass over a name that cannot be overridden. But only Klamm can pass over a value that does not fit.
    fn misfits(&self) -> impl Iterator<Item = String> {
        self.left_out.iter().filter(|it| changeable(&it.name, it.scope).is_ok()).map(|it| {
            format!(
                "Klamm leaves out {it}. If Kafka refuses it too, it runs without any override, even one of retention. \
                 Make it fit, or delete it:\n  {}",
                self.command_to_delete(it.scope, &[&it.name])
            )
        })
    }

    fn moved_listeners(&self) -> Option<String> {
        let in_file = self.with_overrides(BTreeMap::<&str, &str>::new(), BTreeMap::<&str, &str>::new());
        let advertised = broker::find(broker::ADVERTISED_LISTENERS.name)?;
        let stored =
            Vec::from_iter(LISTENER_SETTINGS.into_iter().filter(|&it| self.layers.broker.contains_key(it)));
        if self.layers.value(advertised) == in_file.layers.value(advertised) {
            return None;
        }
        let lines =
            String::from_iter(stored.iter().map(|&name| format!("\n  {name}={}", self.layers.broker[name])));
        Some(format!(
            "this node's override of {} is not what the file says, and Kafka 4 takes it from the file alone. \
             Put this in the file:{lines}",
            advertised.name
        ))
    }

    /// Kafka checks an override with only the providers that the overrides of its scope declare.
    fn foreign_variables(&self, scope: Scope) -> Vec<String> {
        let layer = self.layers.of(scope);
        let declared = Providers::of(std::iter::empty()).with_overrides(layer.iter());
        let unfit = layer.iter().filter(|(name, written)| {
            table::for_key(name).is_some_and(|setting| setting.parse(written).is_err())
                && !matches!(declared.parts(written), Some(Ok(_)))
        });
        let describe = |(name, written): (&String, &String)| {
            format!(
                "the override {}={} uses a config provider that its own overrides do not declare. Kafka leaves it \
                 out. Set the value itself, or move the setting to the file and delete the override:\n  {}",
                name.escape_debug(),
                quote(written),
                self.command_to_delete(scope, &[name])
            )
        };
        unfit.map(describe).collect()
    }
}
