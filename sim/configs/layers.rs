//! Which value is in force on a node: the topic's, then the node's own, the cluster's, the file's, the default.
//!
//! A layer beats a weaker one under any synonym (KIP-226). Quotas go by the precedence of KIP-55.

use klamm_protocol::NodeId;

use super::keys::{self, Key};
use super::stored::{Resource, Stored, Values};
use crate::ghost::Retention;

pub const USER: &str = "user";
pub const CLIENT: &str = "client-id";
/// Whom every simulated client is taken for.
pub const ANONYMOUS: &str = "ANONYMOUS";
/// The name of the listener that a plan can add to a broker.
pub const EXTRA_LISTENER: &str = "EXTRA";

/// The numbers are those of DescribeConfigs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Layer {
    Topic = 1,
    Broker = 2,
    Cluster = 3,
    File = 4,
    Default = 5,
}

/// One node under one state of the metadata.
#[derive(Clone, Copy)]
pub struct Layers<'a> {
    pub stored: &'a Stored,
    pub node: NodeId,
    pub file: &'a Values,
}

impl<'a> Layers<'a> {
    /// The strongest value under any of `names`, with its unit.
    fn find(&self, names: &[(&str, i64)]) -> Option<(&'a str, i64, Layer)> {
        let layers = [
            (self.stored.of(&Resource::Broker(self.node)), Layer::Broker),
            (self.stored.of(&Resource::Cluster), Layer::Cluster),
            (self.file, Layer::File),
        ];
        layers.into_iter().find_map(|(values, layer)| {
            names.iter().find_map(|&(name, unit)| Some((values.get(name)?.as_str(), unit, layer)))
        })
    }

    /// A broker setting under this very name.
    pub fn of_node(&self, name: &str) -> Option<(&'a str, Layer)> {
        let default = || keys::NODE_KEYS.iter().find(|key| key.name == name)?.default;
        let found = self.find(&[(name, 1)]).map(|(value, _, layer)| (value, layer));
        found.or_else(|| Some((default()?, Layer::Default)))
    }

    pub fn of_topic(&self, topic: &str, key: &Key) -> Option<(String, Layer)> {
        if let Some(own) = self.stored.get(&Resource::Topic(topic.to_owned()), key.name) {
            return Some((own.to_owned(), Layer::Topic));
        }
        let Some((text, unit, layer)) = self.find(key.inherits) else {
            return Some((key.default?.to_owned(), Layer::Default));
        };
        let value = match text.parse::<i64>() {
            Ok(..0) if key.name == keys::RETENTION_MS => "-1".to_owned(),
            Ok(count) => count.saturating_mul(unit).to_string(),
            Err(_) => text.to_owned(),
        };
        Some((value, layer))
    }

    pub fn word(&self, topic: &str, name: &str) -> String {
        let key = keys::topic_key(name).expect("the checks follow this setting");
        self.of_topic(topic, key).map(|(value, _)| value).unwrap_or_default()
    }

    pub fn number(&self, topic: &str, name: &str) -> i64 {
        self.word(topic, name).parse().unwrap_or_else(|_| panic!("{name} of {topic} is a number"))
    }

    pub fn count(&self, name: &str) -> usize {
        let count = self.of_node(name).and_then(|(value, _)| value.parse().ok());
        count.unwrap_or_else(|| panic!("{name} is a count"))
    }

    pub fn segment_bytes(&self, topic: &str) -> usize {
        let internal = self.word(topic, keys::INTERNAL_SEGMENT_BYTES).parse();
        internal.unwrap_or_else(|_| self.number(topic, keys::SEGMENT_BYTES) as usize)
    }

    pub fn is_compacted(&self, topic: &str) -> bool {
        self.word(topic, keys::CLEANUP_POLICY).contains("compact")
    }

    pub fn retention(&self, topic: &str) -> Retention {
        let deletes = self.word(topic, keys::CLEANUP_POLICY).contains("delete");
        let limit = |name| Some(self.number(topic, name)).filter(|&limit| deletes && limit >= 0);
        Retention { ms: limit(keys::RETENTION_MS), bytes: limit(keys::RETENTION_BYTES).map(|it| it as usize) }
    }

    /// The port of its extra listener.
    pub fn extra_port(&self) -> Option<u16> {
        let (listeners, _) = self.of_node("listeners")?;
        let extra = listeners.split(',').find(|listener| listener.starts_with(EXTRA_LISTENER))?;
        extra.rsplit_once(':')?.1.parse().ok()
    }

    pub fn quota(&self, user: &str, client: &str, name: &str) -> Option<f64> {
        let parts = |kind: &str, own: &str| {
            [Some((kind.to_owned(), Some(own.to_owned()))), Some((kind.to_owned(), None)), None]
        };
        parts(USER, user).into_iter().find_map(|user| {
            parts(CLIENT, client).into_iter().find_map(|client| {
                let entity = Resource::Quota(client.into_iter().chain(user.clone()).collect());
                self.stored.get(&entity, name)?.parse().ok()
            })
        })
    }
}
