//! Ways to reach files that stay right while descriptors are scarce and names change.
//!
//! An async lock in this crate is only ever taken inside `Disk::drive`. Its holder therefore has a
//! pool thread already, and the waiters cannot starve it of one.

mod descriptors;
mod folder;
mod trash;
mod volume;

use std::path::{Path, PathBuf};

use bytes::Bytes;
use klamm_runtime::fs::Disk;

pub(crate) use descriptors::{Descriptors, Handle};
pub(crate) use folder::Folder;
pub(crate) use trash::{Litter, Trash};
pub(crate) use volume::Volume;

use crate::Result;
use crate::formats::names::TEMPORARY;

/// Gives a file new contents, durably. A crash leaves either the old contents or the new.
pub async fn replace_file(disk: &Disk, path: &Path, contents: Bytes) -> Result<()> {
    let mut temporary = path.as_os_str().to_owned();
    temporary.push(TEMPORARY);
    let temporary = PathBuf::from(temporary);
    let file = disk.create(&temporary).await?;
    file.write_at(0, &[&contents]).await?;
    file.sync().await?;
    disk.rename(&temporary, path).await?;
    Ok(disk.sync_dir(path.parent().unwrap_or(Path::new("."))).await?)
}
