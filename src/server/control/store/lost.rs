//! A metadata log that is gone from a node which has nobody to fetch it from.
//!
//! Such a node would begin a new cluster that knows no topics, and make strays of all its partitions.

use klamm_config::{Address, NodeConfig, abridge};
use klamm_log::METADATA_FOLDER;
use klamm_protocol::{Offset, TopicPartition};

use super::Survey;
use crate::control::ControlError;

impl Survey {
    /// A partition is made only once its record is committed, so no crash leaves one beside an empty log.
    pub fn refuse_if_lost(
        &self,
        config: &NodeConfig,
        partitions_found: &[TopicPartition],
    ) -> Result<(), ControlError> {
        // A dynamic quorum's voters are lost with the log.
        let is_alone = match self.membership.voters() {
            Some(_) => self.is_alone(),
            None => config.quorum.bootstrap_servers.iter().all(|server| is_own(config, server)),
        };
        if !is_alone || self.log.end().offset > Offset(0) {
            return Ok(());
        }
        match partitions_found {
            [] => Ok(()),
            found => Err(ControlError::LostLog {
                path: config.storage.metadata_dir.join(METADATA_FOLDER),
                partitions: abridge(found),
            }),
        }
    }
}

fn is_own(config: &NodeConfig, server: &Address) -> bool {
    let is_loopback =
        server.host == "localhost" || server.host.parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback());
    let listeners = config.listeners.controller.iter();
    let mut addresses = listeners.flat_map(|listener| listener.advertised.iter().chain([&listener.bind]));
    addresses.any(|own| {
        let takes_loopback = ["", "0.0.0.0", "::", "localhost", "127.0.0.1"].contains(&own.host.as_str());
        own.port == server.port && (own.host == server.host || (is_loopback && takes_loopback))
    })
}
