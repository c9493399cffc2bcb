//! Randomness: unpredictable in production, drawn from the seed under simulation.

use crate::host;

pub fn u64() -> u64 {
    host::random()
}

pub fn u128() -> u128 {
    u128::from(u64()) << 64 | u128::from(u64())
}

/// A number in `0..bound`, or 0 if that range is empty.
pub fn below(bound: u64) -> u64 {
    ((u128::from(u64()) * u128::from(bound)) >> 64) as u64
}

pub fn fill(bytes: &mut [u8]) {
    for chunk in bytes.chunks_mut(8) {
        chunk.copy_from_slice(&u64().to_le_bytes()[..chunk.len()]);
    }
}
