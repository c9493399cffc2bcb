//! Records about topics and partitions.

use crate::codec::Wire;
use crate::{DirectoryId, LeaderEpoch, NodeId, TopicId};

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0", flexible = "0+")]
pub struct TopicRecord {
    pub name: String,
    pub topic_id: TopicId,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0", flexible = "0+")]
pub struct RemoveTopicRecord {
    pub topic_id: TopicId,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0-2", flexible = "0+")]
pub struct PartitionRecord {
    #[wire(default = -1)]
    pub partition_id: i32,
    pub topic_id: TopicId,
    pub replicas: Vec<NodeId>,
    pub isr: Vec<i32>,
    pub removing_replicas: Vec<NodeId>,
    pub adding_replicas: Vec<NodeId>,
    #[wire(default = NodeId::NONE)]
    pub leader: NodeId,
    #[wire(tag = 0)]
    pub leader_recovery_state: i8,
    #[wire(default = LeaderEpoch::NONE)]
    pub leader_epoch: LeaderEpoch,
    #[wire(default = -1)]
    pub partition_epoch: i32,
    #[wire(versions = "1+")]
    pub directories: Vec<DirectoryId>,
    #[wire(versions = "2+", nullable = "2+", tag = 1, default = None)]
    pub eligible_leader_replicas: Option<Vec<NodeId>>,
    #[wire(versions = "2+", nullable = "2+", tag = 2, default = None)]
    pub last_known_elr: Option<Vec<NodeId>>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0-2", flexible = "0+")]
pub struct PartitionChangeRecord {
    #[wire(default = -1)]
    pub partition_id: i32,
    pub topic_id: TopicId,
    #[wire(nullable = "0+", tag = 0, default = None)]
    pub isr: Option<Vec<NodeId>>,
    #[wire(tag = 1, default = NodeId(-2))]
    pub leader: NodeId,
    #[wire(nullable = "0+", tag = 2, default = None)]
    pub replicas: Option<Vec<NodeId>>,
    #[wire(nullable = "0+", tag = 3, default = None)]
    pub removing_replicas: Option<Vec<NodeId>>,
    #[wire(nullable = "0+", tag = 4, default = None)]
    pub adding_replicas: Option<Vec<NodeId>>,
    #[wire(tag = 5, default = -1)]
    pub leader_recovery_state: i8,
    #[wire(versions = "1+", nullable = "1+", tag = 8, default = None)]
    pub directories: Option<Vec<DirectoryId>>,
    #[wire(versions = "2+", nullable = "2+", tag = 6, default = None)]
    pub eligible_leader_replicas: Option<Vec<NodeId>>,
    #[wire(versions = "2+", nullable = "2+", tag = 7, default = None)]
    pub last_known_elr: Option<Vec<NodeId>>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0", flexible = "0+")]
pub struct ClearElrRecord {
    pub topic_name: String,
}
