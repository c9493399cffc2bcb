//! Finding a coordinator, and the classic group protocol.

use bytes::Bytes;

use crate::codec::Wire;
use crate::{ErrorCode, NodeId};

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0-6", flexible = "3+")]
pub struct FindCoordinatorRequest {
    #[wire(versions = "0-3")]
    pub key: String,
    #[wire(versions = "1+")]
    pub key_type: i8,
    #[wire(versions = "4+")]
    pub coordinator_keys: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0-6", flexible = "3+")]
pub struct FindCoordinatorResponse {
    #[wire(versions = "1+")]
    pub throttle_time_ms: i32,
    #[wire(versions = "0-3")]
    pub error_code: ErrorCode,
    #[wire(versions = "1-3", nullable = "1-3")]
    pub error_message: Option<String>,
    #[wire(versions = "0-3")]
    pub node_id: NodeId,
    #[wire(versions = "0-3")]
    pub host: String,
    #[wire(versions = "0-3")]
    pub port: i32,
    #[wire(versions = "4+")]
    pub coordinators: Vec<FindCoordinatorCoordinator>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct FindCoordinatorCoordinator {
    #[wire(versions = "4+")]
    pub key: String,
    #[wire(versions = "4+")]
    pub node_id: NodeId,
    #[wire(versions = "4+")]
    pub host: String,
    #[wire(versions = "4+")]
    pub port: i32,
    #[wire(versions = "4+")]
    pub error_code: ErrorCode,
    #[wire(versions = "4+", nullable = "4+")]
    pub error_message: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0-9", flexible = "6+")]
pub struct JoinGroupRequest {
    pub group_id: String,
    pub session_timeout_ms: i32,
    #[wire(versions = "1+", default = -1)]
    pub rebalance_timeout_ms: i32,
    pub member_id: String,
    #[wire(versions = "5+", nullable = "5+", default = None)]
    pub group_instance_id: Option<String>,
    pub protocol_type: String,
    pub protocols: Vec<JoinGroupRequestProtocol>,
    #[wire(versions = "8+", nullable = "8+", default = None)]
    pub reason: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct JoinGroupRequestProtocol {
    pub name: String,
    pub metadata: Bytes,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0-9", flexible = "6+")]
pub struct JoinGroupResponse {
    #[wire(versions = "2+")]
    pub throttle_time_ms: i32,
    pub error_code: ErrorCode,
    #[wire(default = -1)]
    pub generation_id: i32,
    #[wire(versions = "7+", nullable = "7+", default = None)]
    pub protocol_type: Option<String>,
    #[wire(nullable = "7+")]
    pub protocol_name: Option<String>,
    pub leader: String,
    #[wire(versions = "9+")]
    pub skip_assignment: bool,
    pub member_id: String,
    pub members: Vec<JoinGroupResponseMember>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct JoinGroupResponseMember {
    pub member_id: String,
    #[wire(versions = "5+", nullable = "5+", default = None)]
    pub group_instance_id: Option<String>,
    pub metadata: Bytes,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0-5", flexible = "4+")]
pub struct SyncGroupRequest {
    pub group_id: String,
    pub generation_id: i32,
    pub member_id: String,
    #[wire(versions = "3+", nullable = "3+", default = None)]
    pub group_instance_id: Option<String>,
    #[wire(versions = "5+", nullable = "5+", default = None)]
    pub protocol_type: Option<String>,
    #[wire(versions = "5+", nullable = "5+", default = None)]
    pub protocol_name: Option<String>,
    pub assignments: Vec<SyncGroupRequestAssignment>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct SyncGroupRequestAssignment {
    pub member_id: String,
    pub assignment: Bytes,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0-5", flexible = "4+")]
pub struct SyncGroupResponse {
    #[wire(versions = "1+")]
    pub throttle_time_ms: i32,
    pub error_code: ErrorCode,
    #[wire(versions = "5+", nullable = "5+", default = None)]
    pub protocol_type: Option<String>,
    #[wire(versions = "5+", nullable = "5+", default = None)]
    pub protocol_name: Option<String>,
    pub assignment: Bytes,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0-4", flexible = "4+")]
pub struct HeartbeatRequest {
    pub group_id: String,
    pub generation_id: i32,
    pub member_id: String,
    #[wire(versions = "3+", nullable = "3+", default = None)]
    pub group_instance_id: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0-4", flexible = "4+")]
pub struct HeartbeatResponse {
    #[wire(versions = "1+")]
    pub throttle_time_ms: i32,
    pub error_code: ErrorCode,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0-5", flexible = "4+")]
pub struct LeaveGroupRequest {
    pub group_id: String,
    #[wire(versions = "0-2")]
    pub member_id: String,
    #[wire(versions = "3+")]
    pub members: Vec<MemberIdentity>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct MemberIdentity {
    #[wire(versions = "3+")]
    pub member_id: String,
    #[wire(versions = "3+", nullable = "3+", default = None)]
    pub group_instance_id: Option<String>,
    #[wire(versions = "5+", nullable = "5+", default = None)]
    pub reason: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0-5", flexible = "4+")]
pub struct LeaveGroupResponse {
    #[wire(versions = "1+")]
    pub throttle_time_ms: i32,
    pub error_code: ErrorCode,
    #[wire(versions = "3+")]
    pub members: Vec<MemberResponse>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct MemberResponse {
    #[wire(versions = "3+")]
    pub member_id: String,
    #[wire(versions = "3+", nullable = "3+")]
    pub group_instance_id: Option<String>,
    #[wire(versions = "3+")]
    pub error_code: ErrorCode,
}
