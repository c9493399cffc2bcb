//! The system calls behind `fs`. All of them may block, except those that say "cached".

use std::fs::{self, OpenOptions};
use std::io::{self, IoSlice};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use rustix::buffer::spare_capacity;
use rustix::io::{Errno, retry_on_intr};

use crate::fs::{Access, Entry, Metadata, Mode, Space};

/// The kernel loads and evicts runs of pages, so one byte in this many stands for its neighbours.
const PROBE_STRIDE: usize = 256 << 10;
/// A read of more than this first asks how long the file is, in case the length came from junk.
const TRUSTED_READ: usize = 1 << 20;

pub(crate) struct File(fs::File);

pub(crate) type Lock = File;

/// Blocks that are set aside. They are free as soon as it is dropped.
pub(crate) struct Ballast(fs::File);

impl Drop for Ballast {
    fn drop(&mut self) {
        // Closing frees them too, but on some file systems only after a while.
        _ = self.0.set_len(0);
    }
}

#[cfg(target_os = "linux")]
pub(crate) fn set_aside(dir: &Path, bytes: u64) -> io::Result<Ballast> {
    use rustix::fs::{FallocateFlags, Mode, OFlags};

    let file = rustix::fs::open(dir, OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC, Mode::WUSR)?;
    retry_on_intr(|| rustix::fs::fallocate(&file, FallocateFlags::empty(), 0, bytes))?;
    Ok(Ballast(file.into()))
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn set_aside(_dir: &Path, _bytes: u64) -> io::Result<Ballast> {
    Err(io::ErrorKind::Unsupported.into())
}

pub(crate) fn space(dir: &Path) -> io::Result<Space> {
    let found = rustix::fs::statvfs(dir)?;
    let bytes = |blocks: u64| blocks.saturating_mul(found.f_frsize);
    Ok(Space { total: bytes(found.f_blocks), available: bytes(found.f_bavail) })
}

/// A real write takes its time by itself.
pub(crate) fn before_write_in_place() -> impl Future<Output = ()> {
    std::future::ready(())
}

pub(crate) fn open(path: &Path, mode: Mode) -> io::Result<File> {
    OpenOptions::new()
        .read(true)
        .write(mode != Mode::Read)
        .create(matches!(mode, Mode::WriteOrCreate | Mode::Replace))
        .truncate(mode == Mode::Replace)
        .open(path)
        .map(File)
}

pub(crate) fn read(path: &Path) -> io::Result<Vec<u8>> {
    fs::read(path)
}

pub(crate) fn list(path: &Path) -> io::Result<Vec<Entry>> {
    fs::read_dir(path)?
        .map(|entry| {
            let entry = entry?;
            let kind = entry.file_type()?;
            let is_dir = kind.is_dir() || (kind.is_symlink() && entry.path().is_dir());
            Ok(Entry { name: entry.file_name().to_string_lossy().into_owned(), is_dir })
        })
        .collect()
}

pub(crate) fn metadata(path: &Path) -> io::Result<Metadata> {
    let found = fs::metadata(path)?;
    let modified_ms = super::time::epoch_ms(found.modified()?);
    Ok(Metadata { len: found.len(), modified_ms, is_dir: found.is_dir() })
}

pub(crate) fn canonicalize(path: &Path) -> io::Result<PathBuf> {
    fs::canonicalize(path)
}

pub(crate) fn check_access(path: &Path, access: Access) -> io::Result<()> {
    use rustix::fs::{Access as Rights, AtFlags, CWD};

    let rights = match access {
        Access::Read => Rights::READ_OK,
        Access::Write => Rights::READ_OK | Rights::WRITE_OK,
        Access::Directory => Rights::READ_OK | Rights::WRITE_OK | Rights::EXEC_OK,
    };
    // The first call overlooks capabilities, and some containers forbid the second.
    rustix::fs::access(path, rights)
        .or_else(|denial| rustix::fs::accessat(CWD, path, rights, AtFlags::EACCESS).or(Err(denial.into())))
}

pub(crate) fn create_dir_all(path: &Path) -> io::Result<()> {
    fs::create_dir_all(path)
}

pub(crate) fn rename(from: &Path, to: &Path) -> io::Result<()> {
    fs::rename(from, to)
}

pub(crate) fn remove(path: &Path) -> io::Result<()> {
    fs::remove_file(path)
}

pub(crate) fn remove_dir_all(path: &Path) -> io::Result<()> {
    fs::remove_dir_all(path)
}

pub(crate) fn sync_dir(path: &Path) -> io::Result<()> {
    // The parent of a bare relative name is the empty path.
    let path = if path.as_os_str().is_empty() { Path::new(".") } else { path };
    fs::File::open(path)?.sync_all()
}

/// Takes a lock that belongs to the descriptor. It conflicts with the per-process locks of Java,
/// but unlike them it also excludes this process, and survives the closing of other descriptors.
#[allow(unsafe_code)]
pub(crate) fn try_lock(path: &Path) -> io::Result<Option<Lock>> {
    let file = open(path, Mode::WriteOrCreate)?;
    // SAFETY: `flock` is plain integers, for which zeros are valid and mean "the whole file". The
    // call only reads it, and `file` keeps the descriptor open meanwhile.
    let outcome = unsafe {
        let mut whole_file: libc::flock = std::mem::zeroed();
        whole_file.l_type = libc::F_WRLCK as libc::c_short;
        libc::fcntl(file.0.as_raw_fd(), libc::F_OFD_SETLK, &raw const whole_file)
    };
    if outcome == 0 {
        return Ok(Some(file));
    }
    let error = io::Error::last_os_error();
    match Errno::from_io_error(&error) {
        Some(Errno::AGAIN | Errno::ACCESS) => Ok(None),
        _ => Err(error),
    }
}

#[cfg(target_os = "linux")]
impl Lock {
    pub(crate) fn file_system_sync_covers(&self, path: &Path) -> io::Result<bool> {
        use std::os::unix::fs::MetadataExt;

        /// Before this release, `syncfs` could report success after a failure.
        const HONEST_KERNEL: [u32; 2] = [5, 17];
        /// ext4, XFS and Btrfs. On others, such as FUSE, it may not reach the device.
        const HONEST_FILE_SYSTEMS: [u32; 3] = [0xEF53, 0x5846_5342, 0x9123_683E];

        let system = rustix::system::uname();
        let release = system.release().to_string_lossy();
        let numbers = release.split(|c: char| !c.is_ascii_digit()).map_while(|n| n.parse::<u32>().ok());
        Ok(numbers.ge(HONEST_KERNEL)
            && HONEST_FILE_SYSTEMS.contains(&(rustix::fs::fstatfs(&self.0)?.f_type as u32))
            && self.0.metadata()?.dev() == fs::metadata(path)?.dev())
    }

    pub(crate) fn sync_file_system(&self) -> io::Result<()> {
        Ok(rustix::fs::syncfs(&self.0)?)
    }
}

#[cfg(not(target_os = "linux"))]
impl Lock {
    pub(crate) fn file_system_sync_covers(&self, _path: &Path) -> io::Result<bool> {
        Ok(false)
    }

    pub(crate) fn sync_file_system(&self) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

impl File {
    pub(crate) fn write_at(&self, position: u64, slices: &[&[u8]]) -> io::Result<()> {
        match slices {
            [bytes] => self.0.write_all_at(bytes, position),
            // A batch's header and body, which is the data path: no allocation.
            [header, body] => self.write_all(position, &mut [IoSlice::new(header), IoSlice::new(body)]),
            _ => self.write_all(position, &mut slices.iter().map(|s| IoSlice::new(s)).collect::<Vec<_>>()),
        }
    }

    fn write_all(&self, mut position: u64, mut slices: &mut [IoSlice<'_>]) -> io::Result<()> {
        IoSlice::advance_slices(&mut slices, 0);
        while !slices.is_empty() {
            let written = retry_on_intr(|| rustix::io::pwritev(&self.0, slices, position))?;
            if written == 0 {
                return Err(io::ErrorKind::WriteZero.into());
            }
            position += written as u64;
            IoSlice::advance_slices(&mut slices, written);
        }
        Ok(())
    }

    pub(crate) fn read_at(&self, position: u64, mut len: usize) -> io::Result<Vec<u8>> {
        if len > TRUSTED_READ {
            len = len.min(usize::try_from(self.len()?.saturating_sub(position)).unwrap_or(len));
        }
        let mut bytes = Vec::with_capacity(len);
        while bytes.len() < len {
            let next = position.saturating_add(bytes.len() as u64);
            if retry_on_intr(|| rustix::io::pread(&self.0, spare_capacity(&mut bytes), next))? == 0 {
                break;
            }
        }
        bytes.truncate(len);
        Ok(bytes)
    }

    /// The same bytes as `read_at`, if they can be had without waiting.
    pub(crate) fn read_cached(&self, position: u64, len: usize) -> Option<Vec<u8>> {
        let mut bytes = vec![0; len];
        let read = self.read_without_waiting(position, &mut bytes)?;
        bytes.truncate(read);
        // A short read is either the end of the file or the end of what is cached.
        (read == len || self.len().ok()? <= position.saturating_add(read as u64)).then_some(bytes)
    }

    pub(crate) fn is_cached(&self, position: u64, len: usize) -> bool {
        probes(position, len).all(|probe| self.read_without_waiting(probe, &mut [0]).is_some())
    }

    #[cfg(target_os = "linux")]
    fn read_without_waiting(&self, position: u64, bytes: &mut [u8]) -> Option<usize> {
        let flags = rustix::io::ReadWriteFlags::NOWAIT;
        // The position 2^64 - 1 would mean "at the cursor".
        i64::try_from(position).ok()?;
        rustix::io::preadv2(&self.0, &mut [io::IoSliceMut::new(bytes)], position, flags).ok()
    }

    #[cfg(not(target_os = "linux"))]
    fn read_without_waiting(&self, _position: u64, _bytes: &mut [u8]) -> Option<usize> {
        None
    }

    /// Has the kernel read a range, and waits for it, without copying the bytes out.
    pub(crate) fn load(&self, position: u64, len: usize) -> io::Result<()> {
        // Only advice: if it is refused, the reads below and their read-ahead do the work.
        #[cfg(target_os = "linux")]
        for start in (0..len).step_by(PROBE_STRIDE / 2) {
            // One call reads no more than the device's read-ahead window, often 128 KiB.
            let span = std::num::NonZeroU64::new((len - start).min(PROBE_STRIDE / 2) as u64);
            let start = position.saturating_add(start as u64);
            let _ = rustix::fs::fadvise(&self.0, start, span, rustix::fs::Advice::WillNeed);
        }
        probes(position, len).try_for_each(|probe| self.0.read_at(&mut [0], probe).map(drop))
    }

    pub(crate) fn sync(&self) -> io::Result<()> {
        self.0.sync_data()
    }

    /// Writes over a range what it reads as, which makes its pages dirty.
    pub(crate) fn rewrite(&self, position: u64, len: usize) -> io::Result<()> {
        self.0.write_all_at(&self.read_at(position, len)?, position)
    }

    pub(crate) fn set_len(&self, len: u64) -> io::Result<()> {
        self.0.set_len(len)
    }

    pub(crate) fn len(&self) -> io::Result<u64> {
        Ok(self.0.metadata()?.len())
    }
}

impl AsFd for File {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// The positions that stand for a range: its first byte, its last, and a few between.
fn probes(position: u64, len: usize) -> impl Iterator<Item = u64> {
    let steps = (0..len).step_by(PROBE_STRIDE).chain(len.checked_sub(1));
    steps.map(move |step| position.saturating_add(step as u64))
}
