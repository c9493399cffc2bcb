//! Noticing that a group's topics have changed, by the hash that Kafka stores with its epoch (KIP-1101).
//!
//! The hash is Kafka's to the bit, so that a change of server causes no rebalance. It covers racks, which no
//! assignor here looks at, so it is worked out again only when the topics or their sizes differ.

use std::sync::Arc;

use bytes::BufMut;
use klamm_protocol::TopicId;
use twox_hash::XxHash3_64;

use crate::Topics;

/// What the group last saw of the topics that it subscribes to.
#[derive(Debug, Default)]
pub(super) struct Survey {
    /// Of the metadata. `None` if the subscriptions may have changed since.
    version: Option<i64>,
    sizes: Vec<(TopicId, i32)>,
    hash: i64,
}

impl Survey {
    pub fn forget_version(&mut self) {
        self.version = None;
    }

    pub fn is_current(&self, topics: &dyn Topics) -> bool {
        self.version == Some(topics.version())
    }

    /// `names` are in order.
    pub fn hash<'a>(&mut self, names: impl Iterator<Item = &'a Arc<str>>, topics: &dyn Topics) -> i64 {
        if !self.is_current(topics) {
            self.version = Some(topics.version());
            let ids = names.filter_map(|name| topics.id_of(name));
            let sizes: Vec<_> = ids.map(|id| (id, topics.partition_count(id))).collect();
            if sizes != self.sizes {
                let hashes = sizes.iter().flat_map(|&(id, size)| topic_hash(id, size, topics).to_le_bytes());
                let hashes: Vec<u8> = hashes.collect();
                self.hash = if hashes.is_empty() { 0 } else { XxHash3_64::oneshot(&hashes).cast_signed() };
                self.sizes = sizes;
            }
        }
        self.hash
    }
}

fn topic_hash(id: TopicId, size: i32, topics: &dyn Topics) -> u64 {
    const FORMAT: u8 = 0;
    let mut bytes = vec![FORMAT];
    bytes.put_u64_le((id.0.0 >> 64) as u64);
    bytes.put_u64_le(id.0.0 as u64);
    put_text(&mut bytes, topics.name_of(id).unwrap_or_default());
    bytes.put_i32_le(size);
    for index in 0..size {
        bytes.put_i32_le(index);
        let mut racks = topics.racks(id, index);
        racks.sort_unstable();
        for rack in racks {
            bytes.put_u32_le(rack.encode_utf16().count() as u32);
            put_text(&mut bytes, rack);
        }
    }
    XxHash3_64::oneshot(&bytes)
}

/// As Java has it: UTF-16 units, then their count.
fn put_text(bytes: &mut Vec<u8>, text: &str) {
    bytes.extend(text.encode_utf16().flat_map(u16::to_le_bytes));
    bytes.put_u32_le(text.encode_utf16().count() as u32);
}
