//! A host's file system, which promises what POSIX promises and no more.

mod contents;
mod names;

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use contents::Contents;
pub(super) use names::Inode;
use names::{Link, Names};

use super::Rng;
use super::world::ProcessId;
use crate::fs::{Entry, Metadata};

const ROOT: Inode = 0;

/// A change that a program made. A file that is open keeps the name it was opened by, but follows its directory.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum DiskEvent {
    Created(PathBuf),
    Written { path: PathBuf, position: usize, bytes: Bytes },
    Truncated(PathBuf),
    Synced(PathBuf),
    Renamed { from: PathBuf, to: PathBuf },
    Removed(PathBuf),
}

/// The kinds of call that can be made to fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DiskCalls {
    /// Of files and directories. What was not durable stays in the page cache.
    Syncs,
    /// Of bytes and of new names, as on a full disk. A part of the bytes may be written.
    Writes,
    /// Those, and renames, removals and truncations.
    Changes,
    /// Syncs again, but the kernel then takes a file's dirty bytes for clean, as Linux does.
    WriteBacks,
    /// Of files' bytes, which are not in the page cache either, and of directories.
    Reads,
}

impl DiskEvent {
    /// For a rename, the new one.
    pub fn path(&self) -> &Path {
        let (Self::Created(path)
        | Self::Written { path, .. }
        | Self::Truncated(path)
        | Self::Synced(path)
        | Self::Renamed { to: path, .. }
        | Self::Removed(path)) = self;
        path
    }
}

impl DiskCalls {
    pub(super) fn include(self, event: &DiskEvent) -> bool {
        match self {
            Self::Syncs | Self::WriteBacks => matches!(event, DiskEvent::Synced(_)),
            Self::Writes => matches!(event, DiskEvent::Written { .. } | DiskEvent::Created(_)),
            Self::Changes => true,
            Self::Reads => false,
        }
    }
}

/// A file as programs have written it, and how much of that would outlast a power loss.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredFile {
    pub bytes: Bytes,
    /// How many of the first bytes are on the device.
    pub synced_len: usize,
}

/// What a power loss destroyed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Damage {
    pub files: usize,
    pub name_changes: usize,
}

pub(super) struct Volume {
    /// `None` is a directory. Inodes are never reused.
    inodes: Vec<Option<Contents>>,
    names: Names,
    locks: BTreeMap<Inode, ProcessId>,
}

impl Default for Volume {
    fn default() -> Self {
        Self { inodes: vec![None], names: Names::default(), locks: BTreeMap::new() }
    }
}

impl Volume {
    pub fn contents(&mut self, file: Inode) -> &mut Contents {
        self.inodes[file].as_mut().expect("only files are opened")
    }

    fn is_dir(&self, inode: Inode) -> bool {
        self.inodes[inode].is_none()
    }

    fn find(&self, path: &Path) -> io::Result<Inode> {
        names_in(path).try_fold(ROOT, |parent, name| {
            self.names.get(self.as_dir(parent)?, name).ok_or_else(|| ErrorKind::NotFound.into())
        })
    }

    fn as_dir(&self, inode: Inode) -> io::Result<Inode> {
        if self.is_dir(inode) { Ok(inode) } else { Err(ErrorKind::NotADirectory.into()) }
    }

    pub fn find_file(&self, path: &Path) -> io::Result<Inode> {
        let inode = self.find(path)?;
        if self.is_dir(inode) { Err(ErrorKind::IsADirectory.into()) } else { Ok(inode) }
    }

    fn link(&self, path: &Path) -> io::Result<Link> {
        const NAME_MAX: usize = 255;

        let name =
            path.file_name().filter(|name| name.len() <= NAME_MAX).ok_or(ErrorKind::InvalidFilename)?;
        let parent = self.as_dir(self.find(path.parent().unwrap_or(Path::new("/")))?)?;
        Ok((parent, name.to_string_lossy().into_owned()))
    }

    fn add(&mut self, link: Link, contents: Option<Contents>) -> Inode {
        self.inodes.push(contents);
        let inode = self.inodes.len() - 1;
        self.names.change(vec![(link, Some(inode))]);
        inode
    }

    pub fn create_file(&mut self, path: &Path, now_ms: i64) -> io::Result<Inode> {
        let inode = self.add(self.link(path)?, Some(Contents::default()));
        self.contents(inode).modified_ms = now_ms;
        Ok(inode)
    }

    pub fn create_dir_all(&mut self, path: &Path) -> io::Result<()> {
        let mut parent = ROOT;
        for name in names_in(path) {
            let inode = self.names.get(parent, name).unwrap_or_else(|| self.add((parent, name.into()), None));
            parent = self.as_dir(inode)?;
        }
        Ok(())
    }

    pub fn list(&self, path: &Path) -> io::Result<Vec<Entry>> {
        let children = self.names.children(self.as_dir(self.find(path)?)?);
        Ok(children
            .map(|(name, inode)| Entry { name: name.to_owned(), is_dir: self.is_dir(inode) })
            .collect())
    }

    pub fn bytes_below(&self, directory: &Path) -> u64 {
        self.find(directory).map_or(0, |inode| self.bytes_of(inode))
    }

    fn bytes_of(&self, inode: Inode) -> u64 {
        match &self.inodes[inode] {
            Some(file) => file.cached().len() as u64,
            None => self.names.children(inode).map(|(_, child)| self.bytes_of(child)).sum(),
        }
    }

    pub fn metadata(&self, path: &Path) -> io::Result<Metadata> {
        Ok(match &self.inodes[self.find(path)?] {
            Some(file) => {
                Metadata { len: file.cached().len() as u64, modified_ms: file.modified_ms, is_dir: false }
            }
            None => Metadata { len: 0, modified_ms: 0, is_dir: true },
        })
    }

    pub fn rename(&mut self, from: &Path, to: &Path) -> io::Result<()> {
        let (moved, from, to) = (self.find(from)?, self.link(from)?, self.link(to)?);
        if let Some(replaced) = self.names.get(to.0, &to.1) {
            match (self.is_dir(moved), self.is_dir(replaced)) {
                _ if moved == replaced => return Ok(()),
                (false, true) => return Err(ErrorKind::IsADirectory.into()),
                (true, false) => return Err(ErrorKind::NotADirectory.into()),
                _ if self.names.children(replaced).count() > 0 => {
                    return Err(ErrorKind::DirectoryNotEmpty.into());
                }
                _ => {}
            }
        }
        self.names.change(vec![(from, None), (to, Some(moved))]);
        Ok(())
    }

    pub fn remove(&mut self, path: &Path) -> io::Result<()> {
        self.find_file(path)?;
        self.names.change(vec![(self.link(path)?, None)]);
        Ok(())
    }

    /// One name at a time, so that a power loss can leave any part of the tree.
    pub fn remove_dir_all(&mut self, path: &Path) -> io::Result<()> {
        for entry in self.list(path)? {
            let child = path.join(&entry.name);
            if entry.is_dir { self.remove_dir_all(&child)? } else { self.remove(&child)? }
        }
        self.names.change(vec![(self.link(path)?, None)]);
        Ok(())
    }

    pub fn sync_dir(&mut self, path: &Path) -> io::Result<()> {
        self.names.sync(self.as_dir(self.find(path)?)?);
        Ok(())
    }

    pub fn try_lock(&mut self, file: Inode, process: ProcessId) -> bool {
        let free = !self.locks.contains_key(&file);
        self.locks.entry(file).or_insert(process);
        free
    }

    pub fn unlock(&mut self, file: Inode, process: ProcessId) {
        self.locks.retain(|&locked, &mut holder| (locked, holder) != (file, process));
    }

    pub fn unlock_all(&mut self, process: ProcessId) {
        self.locks.retain(|_, &mut holder| holder != process);
    }

    pub fn write_back(&mut self) {
        self.inodes.iter_mut().flatten().for_each(Contents::sync);
        self.names.sync_all();
    }

    pub fn lose_power(&mut self, rng: &mut Rng, is_total: bool) -> Damage {
        let dirty = self.inodes.iter_mut().flatten().filter(|file| file.is_dirty());
        let files = dirty.map(|file| usize::from(file.lose_power(rng, is_total))).sum();
        Damage { files, name_changes: self.names.lose_power(rng) }
    }

    pub fn inspect(&self, path: &Path) -> Option<StoredFile> {
        let file = self.inodes[self.find(path).ok()?].as_ref()?;
        Some(StoredFile { bytes: file.as_written(), synced_len: file.synced_len() })
    }

    pub fn is_name_durable(&self, path: &Path) -> bool {
        let mut parent = Some(ROOT);
        names_in(path).all(|name| {
            let Some(directory) = parent else { return true };
            parent = self.names.get(directory, name);
            self.names.is_durable(directory, name)
        })
    }
}

/// Every process works in the root, so a relative path means the same as an absolute one.
fn names_in(path: &Path) -> impl Iterator<Item = &str> {
    let path = path.to_str().expect("the paths of a simulation are text");
    path.split('/').filter(|name| !matches!(*name, "" | "." | ".."))
}
