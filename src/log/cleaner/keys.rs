//! The latest offset of each key, in a fixed amount of memory.
//!
//! A key is known by a 128-bit digest, so a slot takes 24 bytes as in Kafka. The digest is keyed at random: nobody
//! can craft two keys that are taken for each other, or many that crowd into one slot.

use klamm_protocol::Offset;
use klamm_protocol::batch::{BatchError, Keyed, RecordBatch};
use klamm_runtime::random;
use siphasher::sip128::SipHasher13;

/// The digest, and one more than the offset. All zeros is a free slot, so untouched memory is never paged in.
type Slot = [u64; 3];
type Digest = [u64; 2];

/// Linear probing needs free slots to end its searches.
const MAX_LOAD: f64 = 0.95;
/// How many records' slots are fetched from memory together.
const LOOKAHEAD: usize = 64;

/// A record, as the map knows it.
#[derive(Clone, Copy, Default)]
pub(super) struct Digested {
    pub offset: Offset,
    pub key: Option<Digest>,
    pub has_value: bool,
}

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

    /// Shows `visit` every record of the batch, in order.
    ///
    /// Nearly every slot misses the processor's caches. Waiting for many at once takes little longer than for one.
    pub fn visit(
        &mut self,
        batch: &RecordBatch,
        mut visit: impl FnMut(&mut Self, Digested),
    ) -> Result<(), BatchError> {
        let mut show = |map: &mut Self, records: &[Digested]| {
            let homes = records.iter().filter_map(|record| record.key).map(|key| map.home(key));
            let next = |home: usize| map.slots.get(home + 1).map_or(0, |slot| slot[2]);
            std::hint::black_box(homes.fold(0, |all, home| all ^ map.slots[home][0] ^ next(home)));
            records.iter().for_each(|&record| visit(map, record));
        };
        let (mut ahead, mut count) = ([Digested::default(); LOOKAHEAD], 0);
        batch.visit_keys(&mut |Keyed { offset, key, has_value }| {
            ahead[count] = Digested { offset, key: key.map(|key| self.digest(key)), has_value };
            count = (count + 1) % LOOKAHEAD;
            if count == 0 {
                show(self, &ahead);
            }
        })?;
        show(self, &ahead[..count]);
        Ok(())
    }

    /// Says whether there was room.
    pub fn insert(&mut self, key: Digest, offset: Offset) -> bool {
        let index = self.find(key);
        if self.slots[index][2] == 0 {
            let Some(room) = self.room.checked_sub(1) else { return false };
            self.room = room;
        }
        self.slots[index] = [key[0], key[1], offset.0.cast_unsigned() + 1];
        true
    }

    pub fn get(&self, key: Digest) -> Option<Offset> {
        self.slots[self.find(key)][2].checked_sub(1).map(|offset| Offset(offset.cast_signed()))
    }

    fn digest(&self, key: &[u8]) -> Digest {
        self.hasher.hash(key).as_u64().into()
    }

    fn home(&self, key: Digest) -> usize {
        ((u128::from(key[0]) * self.slots.len() as u128) >> u64::BITS) as usize
    }

    /// The slot that has the key, or else the free one where it belongs.
    fn find(&self, key: Digest) -> usize {
        let mut index = self.home(key);
        while self.slots[index][2] != 0 && self.slots[index][..2] != key {
            index = if index + 1 == self.slots.len() { 0 } else { index + 1 };
        }
        index
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_map_refuses_new_keys_and_still_follows_those_that_it_has() {
        let mut map = KeyMap::new(2400, 0.9, 1000);
        assert_eq!(size_of_val(&map.slots[..]), 2400);
        let keys = Vec::from_iter((0..1000_i64).map(|n| map.digest(&n.to_be_bytes())));
        let taken = (0..1000).take_while(|&n| map.insert(keys[n], Offset(n as i64))).count();
        assert_eq!(taken, 90);
        assert!(map.insert(keys[7], Offset(500)));
        let found = [0, 7, 89, 90].map(|n| map.get(keys[n]).map(|offset| offset.0));
        assert_eq!(found, [Some(0), Some(500), Some(89), None]);
    }

    #[test]
    fn a_short_log_takes_little_of_a_large_buffer_and_no_buffer_is_too_small() {
        assert_eq!(KeyMap::new(u64::MAX, 0.9, 10).slots.len(), 20);
        assert!(KeyMap::new(0, 0.0, 10).insert([0, 0], Offset(0)));
    }
}
