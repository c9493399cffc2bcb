//! The variables with which Kafka's container image is set up.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::properties::Properties;
use crate::source::{Origin, StaticConfig};

const PREFIX: &str = "KAFKA_";
/// The image's own. Nodes that are given none have to agree, also with one that ran Kafka.
const USUAL_CLUSTER_ID: &str = "5L6g3nShT-eMCtK--X86sw";
const SECRETS: &str = "/etc/kafka/secrets";
/// Each variable names a file in [`SECRETS`], which is the setting's value or holds it.
const STORES: [(&str, &str); 2] = [
    ("KAFKA_SSL_KEYSTORE_FILENAME", "ssl.keystore.location"),
    ("KAFKA_SSL_TRUSTSTORE_FILENAME", "ssl.truststore.location"),
];
const PASSWORDS: [(&str, &str); 3] = [
    ("KAFKA_SSL_KEY_CREDENTIALS", "ssl.key.password"),
    ("KAFKA_SSL_KEYSTORE_CREDENTIALS", "ssl.keystore.password"),
    ("KAFKA_SSL_TRUSTSTORE_CREDENTIALS", "ssl.truststore.password"),
];

pub struct Environment(BTreeMap<String, String>);

impl Environment {
    /// `None` unless the variables are meant for a node: a shell that runs Kafka's tools has some too.
    pub fn of_node(variables: BTreeMap<String, String>) -> Option<Self> {
        let environment = Self(variables);
        environment.get("CLUSTER_ID").or(environment.get("KAFKA_NODE_ID"))?;
        Some(environment)
    }

    pub fn cluster_id(&self) -> &str {
        self.get("CLUSTER_ID").unwrap_or(USUAL_CLUSTER_ID)
    }

    /// The settings whose values are in files.
    pub fn password_files(&self) -> impl Iterator<Item = (&'static str, PathBuf)> {
        PASSWORDS
            .into_iter()
            .filter_map(|(name, key)| Some((key, format!("{SECRETS}/{}", self.get(name)?).into())))
    }

    /// Puts its settings over those of `config`.
    pub fn apply(&self, config: &mut StaticConfig) {
        config.file.get_or_insert_with(|| "the environment".to_owned());
        for (name, value) in self.0.iter().filter(|(name, _)| is_setting(name)) {
            let key =
                name[PREFIX.len()..].to_lowercase().replace('_', ".").replace("...", "-").replace("..", "_");
            config.insert(&key, &unescape(value), Origin::Variable);
        }
        for (key, file) in STORES.into_iter().filter_map(|(name, key)| Some((key, self.get(name)?))) {
            config.insert(key, &format!("{SECRETS}/{file}"), Origin::Variable);
        }
        if let (None, Some(advertised)) = (config.get("listeners"), config.get("advertised.listeners")) {
            let on_any_host = |entry: &str| {
                let parts = entry.split_once("://").zip(entry.rsplit_once(':'));
                parts.map_or(entry.to_owned(), |((name, _), (_, port))| format!("{name}://0.0.0.0:{port}"))
            };
            let listeners = Vec::from_iter(advertised.split(',').map(on_any_host)).join(",");
            config.insert("listeners", &listeners, Origin::Variable);
        }
    }

    fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(|value| value.trim()).filter(|value| !value.is_empty())
    }
}

/// The others are for the JVM and its logging.
fn is_setting(name: &str) -> bool {
    let is_javas = |rest: &str| {
        ["OPTS", "VERSION"].contains(&rest)
            || rest.ends_with("_OPTS")
            || ["JMX_", "LOG4J_", "TOOLS_LOG4J_"].iter().any(|start| rest.starts_with(start))
    };
    name.strip_prefix(PREFIX).is_some_and(|rest| !is_javas(rest))
        && !STORES.iter().chain(&PASSWORDS).any(|(other, _)| *other == name)
}

/// The image writes each value into a properties file, so a backslash continues a line. A value that would break
/// such a file is taken as it is.
fn unescape(value: &str) -> String {
    let properties = Properties::parse(format!("key={value}").as_bytes()).ok();
    let mut lines = properties.iter().flat_map(Properties::iter);
    match (lines.next(), lines.next()) {
        (Some(only), None) => only.value.clone(),
        _ => value.to_owned(),
    }
}

pub(crate) fn variable_for(key: &str) -> String {
    format!("{PREFIX}{}", key.replace('_', "__").replace('-', "___").replace('.', "_").to_uppercase())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn environment(variables: &[(&str, &str)]) -> Option<Environment> {
        Environment::of_node(variables.iter().map(|&(name, value)| (name.into(), value.into())).collect())
    }

    #[test]
    fn variables_count_only_for_a_node() {
        assert!(environment(&[("KAFKA_LOG_DIRS", "/a"), ("CLUSTER_ID", " ")]).is_none());
        assert_eq!(environment(&[("KAFKA_NODE_ID", "1")]).unwrap().cluster_id(), USUAL_CLUSTER_ID);
    }

    #[test]
    fn names_and_values_are_read_as_the_image_reads_them() {
        let mut config = StaticConfig::default();
        let variables = [
            ("CLUSTER_ID", "a"),
            ("KAFKA_LISTENER_NAME_MY__NET_SCRAM___SHA___256_X", "one \\\n   two"),
            ("KAFKA_ADVERTISED_LISTENERS", "A://host:1,B://[::1]:2"),
            ("KAFKA_SSL_KEYSTORE_FILENAME", "node.jks"),
            ("KAFKA_SSL_KEY_CREDENTIALS", "key"),
            ("KAFKA_Y", "first\nsecond"),
            ("KAFKA_HEAP_OPTS", "-Xmx1G"),
            ("KAFKA_JMX_PORT", "1"),
            ("PATH", "/bin"),
        ];
        environment(&variables).unwrap().apply(&mut config);
        let expected = [
            ("advertised.listeners", "A://host:1,B://[::1]:2"),
            ("listener.name.my_net.scram-sha-256.x", "one two"),
            ("listeners", "A://0.0.0.0:1,B://0.0.0.0:2"),
            ("ssl.keystore.location", "/etc/kafka/secrets/node.jks"),
            ("y", "first\nsecond"),
        ];
        assert_eq!(Vec::from_iter(config.pairs().map(|(key, value)| (&**key, &**value))), expected);
        assert_eq!(config.place(expected[1].0), variables[1].0);
    }
}
