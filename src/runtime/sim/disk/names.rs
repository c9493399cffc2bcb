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

#[derive(Default)]
pub(super) struct Names {
    cached: BTreeMap<Link, Inode>,
    durable: BTreeMap<Link, Inode>,
    pending: Vec<Change>,
}

impl Names {
    pub fn get(&self, link: &Link) -> Option<Inode> {
        self.cached.get(link).copied()
    }

    /// Whether `link` is sure to be as it is now after a power loss.
    pub fn is_durable(&self, link: &Link) -> bool {
        !self.pending.iter().flatten().any(|(changed, _)| changed == link)
    }

    pub fn children(&self, directory: Inode) -> impl Iterator<Item = (&str, Inode)> {
        let links = self.cached.range((directory, String::new())..(directory + 1, String::new()));
        links.map(|((_, name), &inode)| (name.as_str(), inode))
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
                needed.extend(change.iter().map(|(link, _)| link.clone()));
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

fn apply(links: &mut BTreeMap<Link, Inode>, change: &Change) {
    for (link, target) in change {
        match target {
            Some(inode) => links.insert(link.clone(), *inode),
            None => links.remove(link),
        };
    }
}
