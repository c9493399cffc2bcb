//! Reading settings.

use crate::ErrorCode;
use crate::codec::Wire;

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0-4", flexible = "4+")]
pub struct DescribeConfigsRequest {
    pub resources: Vec<DescribeConfigsResource>,
    #[wire(versions = "1+")]
    pub include_synonyms: bool,
    #[wire(versions = "3+")]
    pub include_documentation: bool,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct DescribeConfigsResource {
    pub resource_type: i8,
    pub resource_name: String,
    #[wire(nullable = "0+")]
    pub configuration_keys: Option<Vec<String>>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0-4", flexible = "4+")]
pub struct DescribeConfigsResponse {
    pub throttle_time_ms: i32,
    pub results: Vec<DescribeConfigsResult>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct DescribeConfigsResult {
    pub error_code: ErrorCode,
    #[wire(nullable = "0+")]
    pub error_message: Option<String>,
    pub resource_type: i8,
    pub resource_name: String,
    pub configs: Vec<DescribeConfigsResourceResult>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct DescribeConfigsResourceResult {
    pub name: String,
    #[wire(nullable = "0+")]
    pub value: Option<String>,
    pub read_only: bool,
    #[wire(versions = "0")]
    pub is_default: bool,
    #[wire(versions = "1+", default = -1)]
    pub config_source: i8,
    pub is_sensitive: bool,
    #[wire(versions = "1+")]
    pub synonyms: Vec<DescribeConfigsSynonym>,
    #[wire(versions = "3+")]
    pub config_type: i8,
    #[wire(versions = "3+", nullable = "0+")]
    pub documentation: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct DescribeConfigsSynonym {
    #[wire(versions = "1+")]
    pub name: String,
    #[wire(versions = "1+", nullable = "0+")]
    pub value: Option<String>,
    #[wire(versions = "1+")]
    pub source: i8,
}
