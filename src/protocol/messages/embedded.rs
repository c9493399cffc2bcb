//! Messages that travel inside the byte fields of others, after a 16-bit version.

use bytes::Bytes;

use crate::codec::Wire;

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0-3")]
pub struct ConsumerProtocolSubscription {
    pub topics: Vec<String>,
    #[wire(nullable = "0+", default = None)]
    pub user_data: Option<Bytes>,
    #[wire(versions = "1+")]
    pub owned_partitions: Vec<ConsumerProtocolSubscriptionTopicPartition>,
    #[wire(versions = "2+", default = -1)]
    pub generation_id: i32,
    #[wire(versions = "3+", nullable = "3+", default = None)]
    pub rack_id: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct ConsumerProtocolSubscriptionTopicPartition {
    #[wire(versions = "1+")]
    pub topic: String,
    #[wire(versions = "1+")]
    pub partitions: Vec<i32>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0-3")]
pub struct ConsumerProtocolAssignment {
    pub assigned_partitions: Vec<ConsumerProtocolAssignmentTopicPartition>,
    #[wire(nullable = "0+", default = None)]
    pub user_data: Option<Bytes>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct ConsumerProtocolAssignmentTopicPartition {
    pub topic: String,
    pub partitions: Vec<i32>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0", flexible = "0+")]
pub struct DefaultPrincipalData {
    pub kind: String,
    pub name: String,
    pub token_authenticated: bool,
}
