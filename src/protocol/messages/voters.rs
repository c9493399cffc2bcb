//! Changing the voters of a dynamic quorum (KIP-853).

use crate::codec::Wire;
use crate::{DirectoryId, ErrorCode, LeaderEpoch, NodeId};

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0-1", flexible = "0+")]
pub struct AddRaftVoterRequest {
    #[wire(nullable = "0+")]
    pub cluster_id: Option<String>,
    pub timeout_ms: i32,
    pub voter_id: NodeId,
    pub voter_directory_id: DirectoryId,
    pub listeners: Vec<AddRaftVoterListener>,
    #[wire(versions = "1+", default = true)]
    pub ack_when_committed: bool,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct AddRaftVoterListener {
    pub name: String,
    pub host: String,
    pub port: u16,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0-1", flexible = "0+")]
pub struct AddRaftVoterResponse {
    pub throttle_time_ms: i32,
    pub error_code: ErrorCode,
    #[wire(nullable = "0+")]
    pub error_message: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0", flexible = "0+")]
pub struct RemoveRaftVoterRequest {
    #[wire(nullable = "0+")]
    pub cluster_id: Option<String>,
    pub voter_id: NodeId,
    pub voter_directory_id: DirectoryId,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0", flexible = "0+")]
pub struct RemoveRaftVoterResponse {
    pub throttle_time_ms: i32,
    pub error_code: ErrorCode,
    #[wire(nullable = "0+")]
    pub error_message: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0", flexible = "0+")]
pub struct UpdateRaftVoterRequest {
    #[wire(nullable = "0+")]
    pub cluster_id: Option<String>,
    pub current_leader_epoch: LeaderEpoch,
    pub voter_id: NodeId,
    pub voter_directory_id: DirectoryId,
    pub listeners: Vec<UpdateRaftVoterListener>,
    pub kraft_version_feature: UpdateRaftVoterKRaftVersionFeature,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct UpdateRaftVoterListener {
    pub name: String,
    pub host: String,
    pub port: u16,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct UpdateRaftVoterKRaftVersionFeature {
    pub min_supported_version: i16,
    pub max_supported_version: i16,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0", flexible = "0+")]
pub struct UpdateRaftVoterResponse {
    pub throttle_time_ms: i32,
    pub error_code: ErrorCode,
    #[wire(tag = 0)]
    pub current_leader: CurrentLeader,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct CurrentLeader {
    #[wire(default = NodeId::NONE)]
    pub leader_id: NodeId,
    #[wire(default = LeaderEpoch::NONE)]
    pub leader_epoch: LeaderEpoch,
    pub host: String,
    pub port: i32,
}
