//! The settings of `klamm server` without a file.

use crate::listeners::endpoint;
use crate::source::{Origin, StaticConfig};
use crate::value::trim;

const CLIENT_LISTENER: &str = "PLAINTEXT://localhost:9092";
const CONTROLLER_PORT: u16 = 9093;

impl StaticConfig {
    /// Fills in whatever is missing for a cluster of one on `localhost:9092`, with its data in `./klamm-
    /// data`.
    pub fn for_single_node(mut self) -> Self {
        if self.get("broker.id").is_none() {
            self.fill("node.id", "1");
        }
        if self.get("log.dir").is_none() {
            self.fill("log.dirs", "klamm-data");
        }
        for (key, value) in [
            ("process.roles", "broker,controller"),
            ("listeners", CLIENT_LISTENER),
            ("controller.listener.names", "CONTROLLER"),
            ("offsets.topic.num.partitions", "1"),
            ("offsets.topic.replication.factor", "1"),
            ("transaction.state.log.num.partitions", "1"),
            ("transaction.state.log.replication.factor", "1"),
            ("transaction.state.log.min.isr", "1"),
            ("group.initial.rebalance.delay.ms", "0"),
        ] {
            self.fill(key, value);
        }
        let port = self.controller_port();
        if self.get("controller.quorum.voters").is_none() {
            self.fill("controller.quorum.bootstrap.servers", &format!("localhost:{port}"));
        }
        self
    }

    fn fill(&mut self, key: &str, value: &str) {
        if self.get(key).is_none() {
            self.insert(key, value, Origin::Preset);
        }
    }

    /// Adds a controller listener if there is none. It takes the port after the others, so that moving the
    /// client listener is enough to run a second node beside the first.
    fn controller_port(&mut self) -> u16 {
        let names = self.get("controller.listener.names").unwrap_or_default();
        let name = trim(names.split(',').next().unwrap_or_default()).to_uppercase();
        let Some(listeners) = self.entries.get_mut("listeners") else { return CONTROLLER_PORT };
        let bound: Vec<_> = listeners.text.split(',').filter_map(|item| endpoint(trim(item)).ok()).collect();
        if let Some((_, address)) = bound.iter().find(|(other, _)| *other == name) {
            return address.port;
        }
        let port = match bound.iter().map(|(_, address)| address.port).max() {
            None => return CONTROLLER_PORT,
            Some(0) => 0,
            Some(highest) => highest.wrapping_add(1),
        };
        listeners.text += &format!(",{name}://localhost:{port}");
        port
    }
}
