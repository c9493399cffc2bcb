//! Tells a client that has come to the wrong broker where the leader is, which saves it a Metadata call (KIP-951).

use std::collections::BTreeSet;
use std::sync::Arc;

use klamm_metadata::{Image, Topic};
use klamm_protocol::{ErrorCode, LeaderEpoch, NodeId};

use super::topology::Topology;
use crate::broker::View;

/// The hints of one reply.
pub(super) struct LeaderHints<'a> {
    view: Arc<View>,
    listener: &'a str,
    named: BTreeSet<NodeId>,
}

impl<'a> LeaderHints<'a> {
    pub fn new(view: Arc<View>, listener: &'a str) -> Self {
        Self { view, listener, named: BTreeSet::new() }
    }

    /// The leader to name with an error, if that would help.
    pub fn find(
        &mut self,
        error: ErrorCode,
        topic: impl FnOnce(&Image) -> Option<&Topic>,
        index: i32,
    ) -> Option<(NodeId, LeaderEpoch)> {
        if !matches!(error, ErrorCode::NOT_LEADER_OR_FOLLOWER | ErrorCode::FENCED_LEADER_EPOCH) {
            return None;
        }
        let partition = topic(&self.view.image)?.partition(index)?;
        let leader = Topology { image: &self.view.image, listener: self.listener }.leader(partition)?;
        // The partition has given up its role, and the view has yet to say to whom.
        if leader == self.view.config.node_id && error == ErrorCode::NOT_LEADER_OR_FOLLOWER {
            return None;
        }
        self.named.insert(leader);
        Some((leader, partition.leader_epoch))
    }

    /// Describes each leader that was named, by its id, host, port and rack.
    pub fn endpoints<T>(self, describe: impl Fn(NodeId, String, i32, Option<String>) -> T) -> Vec<T> {
        let described = |&id: &NodeId| {
            let broker = self.view.image.broker(id)?;
            let endpoint = broker.endpoint(self.listener)?;
            Some(describe(id, endpoint.host.clone(), endpoint.port.into(), broker.rack.clone()))
        };
        self.named.iter().filter_map(described).collect()
    }
}
