//! The directory tree: the names that programs see, and those that are on the device.
//!
//! A change reaches the device when its directory is synced. A power loss keeps any subset of the
//! other changes, except that a rename is atomic and changes to one name keep their order.

use std::collections::{BTreeMap, BTreeSet};

use crate::sim::Rng;

pub(in crate::sim) type Inode = usize;

/// A name within a directory.
pub(super) type Link = (Inode, String);

/// Links that are set or cleared in one step.
type Change = Vec<(Link, Option<Inode>)>;

/// The entries of each directory, by its inode.
type Tree = Vec<BTreeMap<String, Inode>>;

#[derive(Default)]
pub(super) struct Names {
    cached: Tree,
    durable: Tree,
    pending: Vec<Change>,
}

impl Names {
    pub fn get(&self, directory: Inode, name: &str) -> Option<Inode> {
        self.cached.get(directory)?.get(name).copied()
    }

    /// Whether a name is sure to be as it is now after a power loss.
    pub fn is_durable(&self, directory: Inode, name: &str) -> bool {
        !self.pending.iter().flatten().any(|(changed, _)| changed.0 == directory && changed.1 == name)
    }

    pub fn children(&self, directory: Inode) -> impl Iterator<Item = (&str, Inode)> {
        self.cached.get(directory).into_iter().flatten().map(|(name, &inode)| (name.as_str(), inode))
    }

    pub fn change(&mut self, change: Change) {
        apply(&mut self.cached, &change);
        self.pending.push(change);
    }

    pub fn sync(&mut self, directory: Inode) {
        // A rename between directories drags along the earlier changes to its other name.
        let mut needed = BTreeSet::new();
        let (mut due, mut waiting) = (Vec::new(), Vec::new());
        for change in self.pending.drain(..).rev() {
            if change.iter().any(|(link, _)| link.0 == directory || needed.contains(link)) {
                needed
                    .extend(change.iter().map(|(link, _)| link).filter(|link| link.0 != directory).cloned());
                due.push(change);
            } else {
                waiting.push(change);
            }
        }
        due.iter().rev().for_each(|change| apply(&mut self.durable, change));
        self.pending.extend(waiting.into_iter().rev());
    }

    pub fn sync_all(&mut self) {
        self.pending.drain(..).for_each(|change| apply(&mut self.durable, &change));
    }

    /// Says how many changes were lost.
    pub fn lose_power(&mut self, rng: &mut Rng) -> usize {
        let loss_odds = rng.pick(&[0, 1, 2, 4, 16]);
        let mut stuck = BTreeSet::new();
        let mut lost = 0;
        for change in self.pending.drain(..) {
            if rng.one_in(loss_odds) || change.iter().any(|(link, _)| stuck.contains(link)) {
                stuck.extend(change.into_iter().map(|(link, _)| link));
                lost += 1;
            } else {
                apply(&mut self.durable, &change);
            }
        }
        self.cached = self.durable.clone();
        lost
    }
}

fn apply(tree: &mut Tree, change: &Change) {
    for ((directory, name), target) in change {
        tree.resize_with(tree.len().max(directory + 1), BTreeMap::new);
        let entries = &mut tree[*directory];
        match target {
            Some(inode) => entries.insert(name.clone(), *inode),
            None => entries.remove(name),
        };
    }
}
