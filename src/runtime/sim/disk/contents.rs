//! One file's bytes: those in the page cache, and those on the device.
//!
//! A power loss never harms a byte that was synced and has not been overwritten or cut off since.
//! Every other byte may be old, new or, where the file grew, zero. A byte that a failed sync has
//! dropped is not synced by any later one, unless it is written again.

use std::ops::Range;

use bytes::Bytes;

use crate::sim::Rng;

#[derive(Default)]
pub(in crate::sim) struct Contents {
    cached: Vec<u8>,
    durable: Vec<u8>,
    /// The two agree below this position.
    clean_len: usize,
    /// The least length since the last sync. Blocks beyond it are new, and hold zeros at first.
    shortest: usize,
    /// Cached bytes that the kernel takes for clean, although the device never got them.
    dropped: Vec<Range<usize>>,
    /// A synced byte that reads back wrong, and its bits that are flipped. Only `cached` shows them.
    rot: Option<(usize, u8)>,
    pub modified_ms: i64,
}

impl Contents {
    pub fn cached(&self) -> &[u8] {
        &self.cached
    }

    /// The bytes as they were written, whatever has rotted since.
    pub fn as_written(&self) -> Bytes {
        let mut bytes = self.cached.clone();
        if let Some((position, bits)) = self.rot {
            bytes[position] ^= bits;
        }
        bytes.into()
    }

    pub fn rot(&self) -> Option<(usize, u8)> {
        self.rot
    }

    /// Makes this the only byte that reads back wrong.
    pub fn set_rot(&mut self, rot: Option<(usize, u8)>) {
        for (position, bits) in std::mem::replace(&mut self.rot, rot).into_iter().chain(rot) {
            self.cached[position] ^= bits;
        }
    }

    /// How many of the first bytes are sure to survive a power loss.
    pub fn synced_len(&self) -> usize {
        self.clean_len
    }

    pub fn is_dirty(&self) -> bool {
        self.clean_len < self.cached.len().max(self.durable.len())
    }

    pub fn read(&self, position: u64, len: usize) -> &[u8] {
        let rest =
            usize::try_from(position).ok().and_then(|start| self.cached.get(start..)).unwrap_or_default();
        &rest[..len.min(rest.len())]
    }

    pub fn write(&mut self, position: usize, bytes: &[u8]) {
        if bytes.is_empty() {
            return;
        }
        let end = position + bytes.len();
        self.forget(position..end);
        self.cached.resize(end.max(self.cached.len()), 0);
        self.cached[position..end].copy_from_slice(bytes);
        self.clean_len = self.clean_len.min(position);
    }

    pub fn set_len(&mut self, len: usize) {
        self.forget(len..usize::MAX);
        self.cached.resize(len, 0);
        self.clean_len = self.clean_len.min(len);
        self.shortest = self.shortest.min(len);
    }

    /// These bytes are about to be replaced, so neither rot nor a failed sync concerns them any more.
    fn forget(&mut self, replaced: Range<usize>) {
        self.set_rot(self.rot.filter(|(position, _)| !replaced.contains(position)));
        self.rewrite(replaced);
    }

    /// Writes over a range what the cache holds there.
    pub fn rewrite(&mut self, range: Range<usize>) {
        let around =
            |old: Range<usize>| [old.start..old.end.min(range.start), old.start.max(range.end)..old.end];
        self.dropped = self.dropped.drain(..).flat_map(around).filter(|rest| !rest.is_empty()).collect();
    }

    /// As Linux after a write-back has failed: the dirty bytes stay readable, and pass for clean.
    pub fn drop_dirty(&mut self) {
        self.dropped.clear();
        self.dropped.extend(Some(self.clean_len..self.cached.len()).filter(|dirty| !dirty.is_empty()));
    }

    pub fn sync(&mut self) {
        let rot = self.rot;
        self.set_rot(None);
        let stale = self.stale();
        self.durable.truncate(self.clean_len);
        self.durable.extend_from_slice(&self.cached[self.clean_len..]);
        stale.into_iter().for_each(|(position, byte)| self.durable[position] = byte);
        self.clean_len = self.dropped.first().map_or(self.cached.len(), |first| first.start);
        self.shortest = self.cached.len();
        self.set_rot(rot);
    }

    /// What the device has in place of each byte that was dropped.
    fn stale(&self) -> Vec<(usize, u8)> {
        let old = |position| self.durable[..self.shortest].get(position).copied().unwrap_or(0);
        self.dropped.iter().cloned().flatten().map(|position| (position, old(position))).collect()
    }

    /// Leaves what the device happened to hold, and says whether that differs from the cache.
    pub fn lose_power(&mut self, rng: &mut Rng, is_total: bool) -> bool {
        let (rot, written) = (self.rot, self.as_written());
        self.set_rot(None);
        self.stale().into_iter().for_each(|(position, byte)| self.cached[position] = byte);
        self.dropped.clear();
        let mut survivor = match if is_total { 0 } else { rng.range(0..=5) } {
            0 => self.durable.clone(),
            1 => self.cached.clone(),
            2 => self.cached[..rng.range(self.clean_len..=self.cached.len())].to_vec(),
            _ => self.scrambled(rng),
        };
        // An overwrite in place cannot make the file shorter.
        survivor.extend(self.durable.iter().take(self.shortest).skip(survivor.len()));
        let harmed = survivor != written;
        self.cached = survivor;
        self.sync();
        self.set_rot(rot.filter(|&(position, _)| position < self.cached.len()));
        harmed
    }

    /// The length and each block reach the device, or not, independently of one another.
    fn scrambled(&self, rng: &mut Rng) -> Vec<u8> {
        let longest = self.cached.len().max(self.durable.len());
        let any_len = rng.range(self.shortest..=longest);
        let len = rng.pick(&[self.durable.len(), self.cached.len(), self.cached.len(), any_len]);
        // Small blocks stand for torn sectors, and let the small files of a simulation have holes.
        let block = rng.pick(&[8, 64, 512, 4096]);
        let loss_odds = rng.pick(&[1, 2, 8, 32]);
        let cut_was_saved = rng.one_in(2);
        let old = if cut_was_saved { &self.durable[..self.shortest] } else { &self.durable[..] };

        let mut survivor = old.to_vec();
        survivor.resize(len, 0);
        let written_end = len.min(self.cached.len());
        for start in (self.clean_len / block * block..written_end).step_by(block) {
            if !rng.one_in(loss_odds) {
                let end = (start + block).min(written_end);
                survivor[start..end].copy_from_slice(&self.cached[start..end]);
            }
        }
        survivor
    }
}
