//! Files, without ever blocking a network thread for long.
//!
//! Writes to an open file and reads from the page cache complete in place, because handing them to
//! another thread costs twenty times what they do. Everything else runs on the disk's pool.
//!
//! - An error keeps its `ErrorKind`, and its text names the operation and the path.
//! - An operation that has begun runs to its end, even if its future is dropped.
//! - Contents are durable after [`File::sync`]. A name that was created, renamed or removed is
//!   durable only after [`Disk::sync_dir`] of its parent.

mod disk;
mod file;
mod reserve;

use std::io;
use std::path::Path;

pub use disk::{Disk, Lock};
pub use file::File;
pub use reserve::{Room, Space, is_full};

/// One name in a directory.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Entry {
    pub name: String,
    pub is_dir: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Metadata {
    pub len: u64,
    /// Milliseconds since the Unix epoch.
    pub modified_ms: i64,
    pub is_dir: bool,
}

/// What a process means to do with a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    /// Read and write.
    Write,
    /// List it, and add and remove names.
    Directory,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    Read,
    Write,
    WriteOrCreate,
    Replace,
}

fn explain(action: &str, path: &Path, error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot {action} {}: {error}", path.display()))
}
