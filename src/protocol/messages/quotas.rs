//! Reading and changing quotas.

use crate::ErrorCode;
use crate::codec::Wire;

/// The types of entity, and the keys of their quotas.
pub mod quota_names {
    pub const USER: &str = "user";
    pub const CLIENT_ID: &str = "client-id";
    pub const IP: &str = "ip";

    pub const PRODUCER_BYTE_RATE: &str = "producer_byte_rate";
    pub const CONSUMER_BYTE_RATE: &str = "consumer_byte_rate";
    pub const REQUEST_PERCENTAGE: &str = "request_percentage";
    pub const CONTROLLER_MUTATION_RATE: &str = "controller_mutation_rate";
    pub const CONNECTION_CREATION_RATE: &str = "connection_creation_rate";
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct QuotaEntityPart {
    pub entity_type: String,
    /// `None` is the type's default.
    #[wire(nullable = "0+")]
    pub entity_name: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0-1", flexible = "1+")]
pub struct DescribeClientQuotasRequest {
    pub components: Vec<QuotaFilterComponent>,
    pub strict: bool,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct QuotaFilterComponent {
    pub entity_type: String,
    pub match_type: i8,
    #[wire(nullable = "0+")]
    pub r#match: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0-1", flexible = "1+")]
pub struct DescribeClientQuotasResponse {
    pub throttle_time_ms: i32,
    pub error_code: ErrorCode,
    #[wire(nullable = "0+")]
    pub error_message: Option<String>,
    #[wire(nullable = "0+")]
    pub entries: Option<Vec<DescribeClientQuotasEntry>>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct DescribeClientQuotasEntry {
    pub entity: Vec<QuotaEntityPart>,
    pub values: Vec<QuotaValue>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct QuotaValue {
    pub key: String,
    pub value: f64,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0-1", flexible = "1+")]
pub struct AlterClientQuotasRequest {
    pub entries: Vec<AlterClientQuotasEntry>,
    pub validate_only: bool,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct AlterClientQuotasEntry {
    pub entity: Vec<QuotaEntityPart>,
    pub ops: Vec<QuotaOp>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct QuotaOp {
    pub key: String,
    pub value: f64,
    pub remove: bool,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0-1", flexible = "1+")]
pub struct AlterClientQuotasResponse {
    pub throttle_time_ms: i32,
    pub entries: Vec<AlterClientQuotasResult>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct AlterClientQuotasResult {
    pub error_code: ErrorCode,
    #[wire(nullable = "0+")]
    pub error_message: Option<String>,
    pub entity: Vec<QuotaEntityPart>,
}
