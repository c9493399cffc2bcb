//! Listing, describing and deleting groups.

use bytes::Bytes;

use crate::ErrorCode;
use crate::codec::Wire;

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0-5", flexible = "3+")]
pub struct ListGroupsRequest {
    #[wire(versions = "4+")]
    pub states_filter: Vec<String>,
    #[wire(versions = "5+")]
    pub types_filter: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0-5", flexible = "3+")]
pub struct ListGroupsResponse {
    #[wire(versions = "1+")]
    pub throttle_time_ms: i32,
    pub error_code: ErrorCode,
    pub groups: Vec<ListedGroup>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct ListedGroup {
    pub group_id: String,
    pub protocol_type: String,
    #[wire(versions = "4+")]
    pub group_state: String,
    #[wire(versions = "5+")]
    pub group_type: String,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0-6", flexible = "5+")]
pub struct DescribeGroupsRequest {
    pub groups: Vec<String>,
    #[wire(versions = "3+")]
    pub include_authorized_operations: bool,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0-6", flexible = "5+")]
pub struct DescribeGroupsResponse {
    #[wire(versions = "1+")]
    pub throttle_time_ms: i32,
    pub groups: Vec<DescribeGroupsDescribedGroup>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct DescribeGroupsDescribedGroup {
    pub error_code: ErrorCode,
    #[wire(versions = "6+", nullable = "6+", default = None)]
    pub error_message: Option<String>,
    pub group_id: String,
    pub group_state: String,
    pub protocol_type: String,
    pub protocol_data: String,
    pub members: Vec<DescribedGroupMember>,
    #[wire(versions = "3+", default = i32::MIN)]
    pub authorized_operations: i32,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct DescribedGroupMember {
    pub member_id: String,
    #[wire(versions = "4+", nullable = "4+", default = None)]
    pub group_instance_id: Option<String>,
    pub client_id: String,
    pub client_host: String,
    pub member_metadata: Bytes,
    pub member_assignment: Bytes,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0-2", flexible = "2+")]
pub struct DeleteGroupsRequest {
    pub groups_names: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0-2", flexible = "2+")]
pub struct DeleteGroupsResponse {
    pub throttle_time_ms: i32,
    pub results: Vec<DeletableGroupResult>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct DeletableGroupResult {
    pub group_id: String,
    pub error_code: ErrorCode,
}
