//! The keys and tombstones of the batches that clients send.
//!
//! On a topic that may be compacted, half of the batches use a few keys over and over, some of them shaped like
//! the keys of markers. The others use keys that soon fall out of use, so that values and tombstones are the last.

use bytes::Bytes;
use klamm_protocol::batch::{Record, RecordHeader};

use super::Batch;

const BUSY_KEYS: [&[u8]; 6] = [&[0, 0, 0, 0], &[0, 0, 0, 1], b"", b"a", b"b", b"c"];
/// For so many batches of the whole run, the passing keys stay the same.
const BATCHES_PER_ERA: u32 = 48;
const KEYS_PER_ERA: u32 = 3;
const TOMBSTONE_ODDS: u32 = 3;

impl Batch {
    /// The record at `index`, without its offset. A tombstone has in a header what would have been its value.
    pub fn record(&self, index: usize) -> Record {
        let ((timestamp, value), id) = (self.records[index].clone(), self.id.0);
        let mut record =
            Record { offset: Default::default(), timestamp, key: None, value: None, headers: Vec::new() };
        let chance = scatter(id.wrapping_mul(8) + index as u32);
        record.key = match self.is_keyed {
            false => (value.len() % 2 == 0).then_some(Bytes::from_static(b"key")),
            true if scatter(!id).is_multiple_of(2) => {
                Some(BUSY_KEYS[chance as usize % BUSY_KEYS.len()].into())
            }
            true => Some(format!("{}.{}", id / BATCHES_PER_ERA, chance % KEYS_PER_ERA).into()),
        };
        if self.is_keyed && scatter(chance).is_multiple_of(TOMBSTONE_ODDS) {
            record.headers.push(RecordHeader { key: Bytes::new(), value: Some(value) });
        } else {
            record.value = Some(value);
        }
        record
    }
}

/// The bytes of a record that start with its batch's id.
pub(super) fn payload(record: &Record) -> Option<Bytes> {
    record.value.clone().or_else(|| record.headers.first()?.value.clone())
}

fn scatter(number: u32) -> u32 {
    (number ^ (number >> 15)).wrapping_mul(0x9e37_79b1).rotate_right(15).wrapping_mul(0x85eb_ca6b) >> 8
}
