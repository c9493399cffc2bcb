//! Which partition of an internal topic holds a key. Every broker of a cluster must agree on this.

use std::num::NonZeroU32;

/// The partition for `key`: Java's string hash, made non-negative, modulo the partition count.
pub fn partition_for(key: &str, partitions: NonZeroU32) -> i32 {
    let hash = key.encode_utf16().fold(0i32, |hash, unit| hash.wrapping_mul(31).wrapping_add(unit.into()));
    // The one hash without an absolute value goes to partition 0.
    (hash.checked_abs().unwrap_or(0).cast_unsigned() % partitions).cast_signed()
}
