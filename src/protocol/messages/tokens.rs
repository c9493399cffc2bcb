//! Delegation tokens.

use bytes::Bytes;

use crate::ErrorCode;
use crate::codec::Wire;

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "1-3", flexible = "2+")]
pub struct CreateDelegationTokenRequest {
    #[wire(versions = "3+", nullable = "3+")]
    pub owner_principal_type: Option<String>,
    #[wire(versions = "3+", nullable = "3+")]
    pub owner_principal_name: Option<String>,
    pub renewers: Vec<TokenPrincipal>,
    pub max_lifetime_ms: i64,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct TokenPrincipal {
    pub principal_type: String,
    pub principal_name: String,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "1-3", flexible = "2+")]
pub struct CreateDelegationTokenResponse {
    pub error_code: ErrorCode,
    pub principal_type: String,
    pub principal_name: String,
    #[wire(versions = "3+")]
    pub token_requester_principal_type: String,
    #[wire(versions = "3+")]
    pub token_requester_principal_name: String,
    pub issue_timestamp_ms: i64,
    pub expiry_timestamp_ms: i64,
    pub max_timestamp_ms: i64,
    pub token_id: String,
    pub hmac: Bytes,
    pub throttle_time_ms: i32,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "1-2", flexible = "2+")]
pub struct RenewDelegationTokenRequest {
    pub hmac: Bytes,
    pub renew_period_ms: i64,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "1-2", flexible = "2+")]
pub struct RenewDelegationTokenResponse {
    pub error_code: ErrorCode,
    pub expiry_timestamp_ms: i64,
    pub throttle_time_ms: i32,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "1-2", flexible = "2+")]
pub struct ExpireDelegationTokenRequest {
    pub hmac: Bytes,
    pub expiry_time_period_ms: i64,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "1-2", flexible = "2+")]
pub struct ExpireDelegationTokenResponse {
    pub error_code: ErrorCode,
    pub expiry_timestamp_ms: i64,
    pub throttle_time_ms: i32,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "1-3", flexible = "2+")]
pub struct DescribeDelegationTokenRequest {
    #[wire(nullable = "0+")]
    pub owners: Option<Vec<TokenPrincipal>>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "1-3", flexible = "2+")]
pub struct DescribeDelegationTokenResponse {
    pub error_code: ErrorCode,
    pub tokens: Vec<DescribedDelegationToken>,
    pub throttle_time_ms: i32,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct DescribedDelegationToken {
    pub principal_type: String,
    pub principal_name: String,
    #[wire(versions = "3+")]
    pub token_requester_principal_type: String,
    #[wire(versions = "3+")]
    pub token_requester_principal_name: String,
    pub issue_timestamp: i64,
    pub expiry_timestamp: i64,
    pub max_timestamp: i64,
    pub token_id: String,
    pub hmac: Bytes,
    pub renewers: Vec<TokenPrincipal>,
}
