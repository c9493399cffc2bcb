//! Finds a row by its name. A broker resolves hundreds of settings for each change of a topic, so the lookup is a hash
//! table, which the compiler fills.

use super::Setting;

/// Over twice the rows of the largest table, so that chains stay short.
const SLOTS: usize = 1024;
const EMPTY: u16 = u16::MAX;

pub(super) struct Index {
    rows: &'static [Setting],
    slots: [u16; SLOTS],
}

impl Index {
    pub(super) const fn of(rows: &'static [Setting]) -> Self {
        assert!(rows.len() < SLOTS / 2);
        let (mut slots, mut row) = ([EMPTY; SLOTS], 0);
        while row < rows.len() {
            let mut slot = first_slot(rows[row].name);
            while slots[slot] != EMPTY {
                slot = (slot + 1) % SLOTS;
            }
            slots[slot] = row as u16;
            row += 1;
        }
        Self { rows, slots }
    }

    pub(super) fn find(&self, name: &str) -> Option<&'static Setting> {
        (first_slot(name)..)
            .map_while(|slot| self.rows.get(usize::from(self.slots[slot % SLOTS])))
            .find(|setting| setting.name == name)
    }
}

const fn first_slot(name: &str) -> usize {
    const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;

    let (mut hash, mut rest) = (name.len() as u64, name.as_bytes());
    while let Some((word, more)) = rest.split_first_chunk() {
        hash = (hash.rotate_left(5) ^ u64::from_le_bytes(*word)).wrapping_mul(GOLDEN_RATIO);
        rest = more;
    }
    (hash >> (u64::BITS - SLOTS.ilog2())) as usize
}

#[cfg(test)]
mod tests {
    use crate::table::{broker, topic};

    #[test]
    fn finds_each_row_and_nothing_else() {
        for row in broker::SETTINGS {
            assert!(std::ptr::eq(broker::find(row.name).unwrap(), row), "{}", row.name);
            assert!(broker::find(&format!("{}?", &row.name[..row.name.len() - 1])).is_none());
        }
        assert!(topic::find("").is_none());
    }
}
