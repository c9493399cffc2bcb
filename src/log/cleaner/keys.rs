//! The latest offset of each key, in a fixed amount of memory.
//!
//! A key is known by a 128-bit digest, so a slot takes 24 bytes as in Kafka. The digest is keyed at random: nobody
//! can craft two keys that are taken for each other, or many that crowd into one slot.

use klamm_protocol::Offset;
use klamm_runtime::random;
use siphasher::sip128::SipHasher13;

/// The digest, and one more than the offset. All zeros is a free slot, so untouched memory is never paged in.
type Slot = [u64; 3];

/// Linear probing needs free slots to end its searches.
const MAX_LOAD: f64 = 0.95;

pub(super) struct KeyMap {
    hasher: SipHasher13,
    slots: Vec<Slot>,
    /// How many more keys it takes.
    room: usize,
}

impl KeyMap {
    /// For at most `most_keys`, in at most `bytes`. However little that is, one key fits, so cleaning advances.
    pub fn new(bytes: u64, load_factor: f64, most_keys: u64) -> Self {
        let load = load_factor.min(MAX_LOAD);
        let wanted = (most_keys as f64 / load.min(0.5)).ceil() as u64;
        let mut count = usize::try_from(wanted.min(bytes / size_of::<Slot>() as u64)).unwrap_or(usize::MAX);
        // A setting that asks for more than the machine has must not end the process.
        while Vec::<Slot>::new().try_reserve_exact(count).is_err() {
            count /= 2;
        }
        let count = count.max(2);
        Self {
            hasher: SipHasher13::new_with_keys(random::u64(), random::u64()),
            slots: vec![[0; 3]; count],
            room: ((count as f64 * load) as usize).clamp(1, count - 1),
        }
    }

    /// Says whether there was room.
    pub fn insert(&mut self, key: &[u8], offset: Offset) -> bool {
        let (index, [high, low]) = self.find(key);
        if self.slots[index][2] == 0 {
            let Some(room) = self.room.checked_sub(1) else { return false };
            self.room = room;
        }
        self.slots[index] = [high, low, offset.0.cast_unsigned() + 1];
        true
    }

    pub fn get(&self, key: &[u8]) -> Option<Offset> {
        self.slots[self.find(key).0][2].checked_sub(1).map(|offset| Offset(offset.cast_signed()))
    }

    /// The slot that has the key, or else the free one where it belongs.
    fn find(&self, key: &[u8]) -> (usize, [u64; 2]) {
        let (high, low) = self.hasher.hash(key).as_u64();
        let mut index = ((u128::from(high) * self.slots.len() as u128) >> u64::BITS) as usize;
        while self.slots[index][2] != 0 && self.slots[index][..2] != [high, low] {
            index = if index + 1 == self.slots.len() { 0 } else { index + 1 };
        }
        (index, [high, low])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_map_refuses_new_keys_and_still_follows_those_that_it_has() {
        let mut map = KeyMap::new(2400, 0.9, 1000);
        assert_eq!(size_of_val(&map.slots[..]), 2400);
        let taken = (0..1000).take_while(|&n: &i64| map.insert(&n.to_be_bytes(), Offset(n))).count();
        assert_eq!(taken, 90);
        assert!(map.insert(&7_i64.to_be_bytes(), Offset(500)));
        let found = [0_i64, 7, 89, 90].map(|n| map.get(&n.to_be_bytes()).map(|offset| offset.0));
        assert_eq!(found, [Some(0), Some(500), Some(89), None]);
    }

    #[test]
    fn a_short_log_takes_little_of_a_large_buffer_and_no_buffer_is_too_small() {
        assert_eq!(KeyMap::new(u64::MAX, 0.9, 10).slots.len(), 20);
        assert!(KeyMap::new(0, 0.0, 10).insert(b"", Offset(0)));
    }
}
