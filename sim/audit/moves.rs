//! Folders that come and go while their topic lives: a replica that is given up, and a copy on another disk.

use std::path::{Path, PathBuf};

use klamm_protocol::TopicPartition;

use super::{Audit, Folder, has_suffix};
use crate::ghost::{Verdict, require};

/// Whether this folder is the destination of a move between directories.
pub fn is_copy(path: &Path) -> bool {
    has_suffix(path, "-future")
}

pub fn is_set_aside(path: &Path) -> bool {
    has_suffix(path, "-delete") || has_suffix(path, "-stray")
}

/// The name that a folder has while it is in use, whatever suffix it has now.
pub fn live_name(path: &Path) -> Option<&str> {
    let name = path.file_name()?.to_str()?;
    if is_copy(path) || is_set_aside(path) { Some(name.rsplit_once('.')?.0) } else { Some(name) }
}

/// A file's folder and name, which it keeps in a move.
pub fn in_any_directory(file: &Path) -> PathBuf {
    let parts = Vec::from_iter(file.iter());
    parts[parts.len().saturating_sub(2)..].iter().collect()
}

impl Audit<'_> {
    /// The copies that have their topic id, with which a start would go on.
    pub fn complete_copies(&self) -> Vec<Folder> {
        self.entries()
            .filter(|path| is_copy(path))
            .filter_map(|path| Folder::named(self.host, &path))
            .collect()
    }

    fn entries(&self) -> impl Iterator<Item = PathBuf> {
        let within =
            |root: &PathBuf| Vec::from_iter(self.host.list(root).iter().map(|it| root.join(&it.name)));
        self.spec.log_dirs.iter().flat_map(within)
    }

    /// The replica is given up with its last folder, which is a copy if a move was cut short between its renames.
    pub(super) fn set_aside(&self, from: &Path, to: &Path) {
        let Some(Folder { log, .. }) = Folder::named(self.host, to) else { return };
        let live = if is_copy(from) { self.folders() } else { Vec::new() };
        if live.iter().chain(&self.complete_copies()).all(|other| other.log != log) {
            self.ghost.borrow_mut().log(&log).replica(self.spec.id).set_aside();
        }
    }

    /// A copy is now at `path`, as a live folder.
    pub(super) fn promoted(&self, path: &Path) {
        if let Some(Folder { log, .. }) = Folder::at(self.host, path) {
            self.ghost.borrow_mut().log(&log).replica(self.spec.id).was_moved = true;
        }
    }

    /// Something has been made at `path`, which may be a partition's folder.
    pub(super) fn folder_made(&self, path: &Path) {
        let name = path.file_name().and_then(|name| name.to_str()?.rsplit_once('-'));
        if let Some((topic, Ok(index))) = name.map(|(topic, index)| (topic, index.parse())) {
            self.ghost.borrow_mut().begins_again(self.spec.id, &TopicPartition::new(topic, index));
        }
    }

    /// L4: moves between directories end, and a node keeps no folder of a replica that it has given up.
    pub fn moves_finished(&self, is_replica: impl Fn(&Folder) -> bool) -> Verdict {
        let copy = self.entries().find(|path| is_copy(path));
        require!("L4", copy.is_none(), "node {} does not finish the move to {copy:?}", self.spec.id);
        let surplus = self.folders().into_iter().find(|folder| !folder.is_metadata() && !is_replica(folder));
        let surplus = surplus.map(|folder| folder.path);
        require!(
            "L4",
            surplus.is_none(),
            "node {} keeps {surplus:?}, of which it is no replica",
            self.spec.id
        );
        Ok(())
    }
}
