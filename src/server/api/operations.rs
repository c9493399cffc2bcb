//! The authorised-operations fields (KIP-430): one bit for each ACL operation that the client may perform.
//!
//! There is no authorizer, so a client may perform every operation that a kind of resource has.

const READ: i32 = 1 << 3;
const WRITE: i32 = 1 << 4;
const CREATE: i32 = 1 << 5;
const DELETE: i32 = 1 << 6;
const ALTER: i32 = 1 << 7;
const DESCRIBE: i32 = 1 << 8;
const CLUSTER_ACTION: i32 = 1 << 9;
const DESCRIBE_CONFIGS: i32 = 1 << 10;
const ALTER_CONFIGS: i32 = 1 << 11;
const IDEMPOTENT_WRITE: i32 = 1 << 12;

const ADMINISTER: i32 = CREATE | ALTER | DESCRIBE | DESCRIBE_CONFIGS | ALTER_CONFIGS;

pub(super) const ON_TOPIC: i32 = ADMINISTER | READ | WRITE | DELETE;
pub(super) const ON_GROUP: i32 = READ | DELETE | DESCRIBE | DESCRIBE_CONFIGS | ALTER_CONFIGS;
pub(super) const ON_CLUSTER: i32 = ADMINISTER | CLUSTER_ACTION | IDEMPOTENT_WRITE;

/// The field's value, which has a mark of its own for "not asked".
pub(super) fn if_asked(asked: bool, operations: i32) -> i32 {
    if asked { operations } else { i32::MIN }
}
