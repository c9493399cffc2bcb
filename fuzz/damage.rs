//! A directory of sound files, and damage to one of them.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use arbitrary::Arbitrary;
use klamm_protocol::batch::BatchHeader;

/// By their paths within the directory.
pub struct Files(pub BTreeMap<PathBuf, Vec<u8>>);

#[derive(Arbitrary, Debug)]
pub struct Damage<'a> {
    file: u8,
    /// Whether the file's checksums are made to fit, as they would if its writer had the fault.
    pub is_sealed: bool,
    edits: Vec<Edit<'a>>,
}

#[derive(Arbitrary, Debug)]
enum Edit<'a> {
    Flip { at: u16, bits: u8 },
    Overwrite { at: u16, bytes: &'a [u8] },
    Insert { at: u16, bytes: &'a [u8] },
    Remove { at: u16, count: u8 },
    Cut { at: u16 },
}

/// This process's own, in memory where the system has a place for that. It starts out missing.
pub fn scratch_directory() -> PathBuf {
    let parent = Some(PathBuf::from("/dev/shm")).filter(|it| it.is_dir()).unwrap_or_else(std::env::temp_dir);
    let path = parent.join("klamm-fuzz").join(std::process::id().to_string());
    let _absent = fs::remove_dir_all(&path);
    path
}

impl Files {
    pub fn read(root: &Path) -> Self {
        let (mut files, mut folders) = (BTreeMap::new(), vec![root.to_owned()]);
        while let Some(folder) = folders.pop() {
            for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
                match path.is_dir() {
                    true => folders.push(path),
                    false => {
                        drop(files.insert(path.strip_prefix(root).unwrap().into(), fs::read(&path).unwrap()))
                    }
                }
            }
        }
        Self(files)
    }

    /// Replaces all that is in `root`.
    pub fn write(&self, root: &Path) {
        let _absent = fs::remove_dir_all(root);
        for (path, bytes) in &self.0 {
            let path = root.join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, bytes).unwrap();
        }
    }
}

impl Damage<'_> {
    /// Writes a damaged copy of one of the files whose paths are `eligible` into `root`, and says of which.
    pub fn inflict<'f>(&self, files: &'f Files, root: &Path, eligible: impl Fn(&str) -> bool) -> &'f Path {
        let eligible = Vec::from_iter(files.0.iter().filter(|(path, _)| eligible(path.to_str().unwrap())));
        let (path, sound) = eligible[usize::from(self.file) % eligible.len()];
        let mut bytes = sound.clone();
        self.edits.iter().for_each(|edit| edit.apply(&mut bytes));
        match path.extension().and_then(|it| it.to_str()).filter(|_| self.is_sealed) {
            Some("log" | "checkpoint") => seal_batches(&mut bytes),
            Some("snapshot") if bytes.len() >= 6 => {
                let checksum = crc32c::crc32c(&bytes[6..]);
                bytes[2..6].copy_from_slice(&checksum.to_be_bytes());
            }
            _ => {}
        }
        fs::write(root.join(path), bytes).unwrap();
        path
    }
}

impl Edit<'_> {
    fn apply(&self, file: &mut Vec<u8>) {
        let (Self::Flip { at, .. }
        | Self::Overwrite { at, .. }
        | Self::Insert { at, .. }
        | Self::Remove { at, .. }
        | Self::Cut { at }) = self;
        let at = usize::from(*at) % (file.len() + 1);
        let (removed, inserted) = match *self {
            Self::Flip { bits, .. } => {
                return file.iter_mut().skip(at).take(1).for_each(|byte| *byte ^= bits);
            }
            Self::Overwrite { bytes, .. } => (bytes.len(), bytes),
            Self::Insert { bytes, .. } => (0, bytes),
            Self::Remove { count, .. } => (count.into(), &[][..]),
            Self::Cut { .. } => (file.len(), &[][..]),
        };
        file.splice(at..file.len().min(at + removed), inserted.iter().copied());
    }
}

fn seal_batches(mut bytes: &mut [u8]) {
    while let Ok(mut header) = BatchHeader::parse(bytes)
        && let Some((batch, rest)) = bytes.split_at_mut_checked(header.size())
    {
        header.crc = header.checksum(&batch[BatchHeader::SIZE..]);
        batch[..BatchHeader::SIZE].copy_from_slice(&header.to_bytes());
        bytes = rest;
    }
}
