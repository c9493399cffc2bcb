//! One file's bytes: those in the page cache, and those on the device.
//!
//! A power loss never harms a byte that was synced and has not been overwritten or cut off since.
//! Every other byte may be old, new or, where the file grew, zero.

use crate::sim::Rng;

#[derive(Default)]
pub(in crate::sim) struct Contents {
    cached: Vec<u8>,
    durable: Vec<u8>,
    /// The two agree below this position.
    clean_len: usize,
    /// The least length since the last sync. Blocks beyond it are new, and hold zeros at first.
    shortest: usize,
    pub modified_ms: i64,
}

impl Contents {
    pub fn cached(&self) -> &[u8] {
        &self.cached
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
        self.cached.resize(end.max(self.cached.len()), 0);
        self.cached[position..end].copy_from_slice(bytes);
        self.clean_len = self.clean_len.min(position);
    }

    pub fn set_len(&mut self, len: usize) {
        self.cached.resize(len, 0);
        self.clean_len = self.clean_len.min(len);
        self.shortest = self.shortest.min(len);
    }

    pub fn sync(&mut self) {
        self.durable.truncate(self.clean_len);
        self.durable.extend_from_slice(&self.cached[self.clean_len..]);
        self.clean_len = self.cached.len();
        self.shortest = self.cached.len();
    }

    /// Leaves what the device happened to hold, and says whether that differs from the cache.
    pub fn lose_power(&mut self, rng: &mut Rng, is_total: bool) -> bool {
        let mut survivor = match if is_total { 0 } else { rng.range(0..=5) } {
            0 => self.durable.clone(),
            1 => self.cached.clone(),
            2 => self.cached[..rng.range(self.clean_len..=self.cached.len())].to_vec(),
            _ => self.scrambled(rng),
        };
        // An overwrite in place cannot make the file shorter.
        survivor.extend(self.durable.iter().take(self.shortest).skip(survivor.len()));
        let harmed = survivor != self.cached;
        self.cached = survivor;
        self.sync();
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
