//! Tests of the crate as a whole, from text to views and descriptions.

mod changes;
mod layers;
mod policy;
mod properties;
mod providers;
mod reference;
mod refusals;
mod table;
mod zookeeper;

use crate::{ConfigError, NodeConfig, StaticConfig};

/// A combined node in six lines, so that what a test adds starts on line 7.
const BASE: &str = "\
process.roles=broker,controller
node.id=1
listeners=PLAINTEXT://:9092,CONTROLLER://:9093
controller.listener.names=CONTROLLER
controller.quorum.voters=1@localhost:9093
log.dirs=/data
";

const NONE: [(&str, &str); 0] = [];

fn load(extra: &str) -> Result<NodeConfig, ConfigError> {
    NodeConfig::new(StaticConfig::parse("server.properties", format!("{BASE}{extra}").as_bytes())?)
}

#[track_caller]
fn node(extra: &str) -> NodeConfig {
    load(extra).unwrap_or_else(|error| panic!("{error}"))
}
