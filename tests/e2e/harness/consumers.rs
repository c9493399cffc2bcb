//! Members of the consumer protocol (KIP-848), over a [`Connection`].

use klamm_protocol::messages::*;

use super::{Connection, only, rest};

/// The first heartbeat of a member that subscribes to `topic`.
pub fn subscribe_request(group: &str, member_id: &str, topic: &str) -> ConsumerGroupHeartbeatRequest {
    ConsumerGroupHeartbeatRequest {
        group_id: group.into(),
        member_id: member_id.into(),
        rebalance_timeout_ms: 120_000,
        subscribed_topic_names: Some(vec![topic.into()]),
        topic_partitions: Some(Vec::new()),
        ..rest()
    }
}

impl Connection {
    pub fn describe_consumers(&mut self, group: &str) -> DescribedConsumerGroup {
        only(self.call(&ConsumerGroupDescribeRequest { group_ids: vec![group.into()], ..rest() }).groups)
    }
}
