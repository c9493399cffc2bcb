//! The checks of a node's disk, D1-D4: at each change, after each recovery and after each clean stop.
//!
//! This is also how the ghost learns of appends and deletions, at the moment they happen.

mod derived;
mod folder;
#[cfg(test)]
mod tests;

use std::cell::RefCell;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use folder::{Folder, RECOVERY_POINTS, Segment, checkpoint, offset_in};
use klamm_protocol::{LeaderEpoch, Offset};
use klamm_runtime::sim::{DiskEvent, Host};

use crate::ghost::{Ghost, History, LogId, Place, Verdict, require};
use crate::scenario::NodeSpec;

const CLEAN_MARKER: &str = ".kafka_cleanshutdown";

pub struct Audit<'a> {
    pub host: Host,
    pub spec: &'a NodeSpec,
    pub ghost: &'a RefCell<Ghost>,
}

impl Audit<'_> {
    pub fn change(&self, event: &DiskEvent) -> Verdict {
        self.ghost.borrow_mut().clock_reads(self.host.wall_ms());
        match event {
            DiskEvent::Written { path, position, bytes } => self.written(path, *position, bytes),
            DiskEvent::Created(path) => self.appeared(path),
            DiskEvent::Renamed { from, to } => self.disappeared(from).and_then(|()| self.appeared(to)),
            DiskEvent::Removed(path) => self.disappeared(path),
            DiskEvent::Truncated(_) | DiskEvent::Synced(_) => Ok(()),
        }
    }

    fn segment_at(&self, path: &Path) -> Option<(Folder, Offset)> {
        let base = offset_in(path, "log")?;
        Some((Folder::at(self.host, path.parent()?)?, base))
    }

    fn written(&self, path: &Path, position: usize, bytes: &Bytes) -> Verdict {
        let Some((folder, segment)) = self.segment_at(path) else { return Ok(()) };
        let marker = folder.path.with_file_name(CLEAN_MARKER);
        let is_marked = self.host.inspect(&marker).is_some() || !self.host.is_name_durable(&marker);
        // The marker does not speak for the metadata log, which is always synced.
        require!(
            "D3",
            !is_marked || folder.is_metadata(),
            "{} is written while {marker:?} may survive",
            folder.log
        );
        for (at, batch) in Segment::parse(segment, bytes, 0).batches {
            let place = Place { segment, end: position + at + batch.size() };
            self.ghost.borrow_mut().appended(&folder.log, batch, place)?;
        }
        Ok(())
    }

    fn appeared(&self, path: &Path) -> Verdict {
        match path.parent() {
            Some(directory) if path.ends_with(CLEAN_MARKER) => self.check_marker(directory),
            Some(directory) if path.ends_with(RECOVERY_POINTS) => self.check_recovery_points(directory),
            _ => Ok(()),
        }
    }

    fn disappeared(&self, path: &Path) -> Verdict {
        let Some((folder, base)) = self.segment_at(path) else { return Ok(()) };
        self.ghost.borrow_mut().log(&folder.log).segment_removed(base)
    }

    fn check_marker(&self, directory: &Path) -> Verdict {
        for folder in Folder::all_in(self.host, directory).filter(|folder| !folder.is_metadata()) {
            for segment in folder.segments() {
                let (log, Segment { base, len, durable_len, .. }) = (&folder.log, &segment);
                let is_safe = durable_len == len && segment.sound_len() == *len;
                require!("D3", is_safe, "a clean stop is marked, but {log} at {base} is torn or not synced");
            }
        }
        Ok(())
    }

    fn check_recovery_points(&self, directory: &Path) -> Verdict {
        for folder in Folder::all_in(self.host, directory) {
            let claimed = folder.recovery_point();
            let deletable = self.ghost.borrow_mut().log(&folder.log).deletable_below();
            let durable = durable_end(&folder.segments(), deletable);
            require!(
                "D3",
                claimed <= durable,
                "the recovery point of {} is {claimed}, not at most {durable}",
                folder.log
            );
        }
        Ok(())
    }

    fn folders(&self) -> Vec<Folder> {
        let others = self.spec.log_dirs.iter().filter(|directory| **directory != self.spec.metadata_dir);
        others
            .chain([&self.spec.metadata_dir])
            .flat_map(|directory| Folder::all_in(self.host, directory))
            .collect()
    }

    /// The files that a node can make again from its logs.
    pub fn derived_files(&self) -> Vec<PathBuf> {
        let mut files = Vec::new();
        for folder in self.folders() {
            for extension in ["index", "timeindex", "snapshot"] {
                files.extend(
                    folder.offsets(extension).into_iter().map(|offset| folder.file(offset, extension)),
                );
            }
        }
        files
    }

    /// Checks the claims that the next recovery will trust, and tells the ghost what is safe.
    pub fn before_power_loss(&self) -> Verdict {
        self.spec.log_dirs.iter().try_for_each(|directory| self.check_recovery_points(directory))?;
        let folders = self.folders();
        self.ghost.borrow_mut().power_fails(|log, history| {
            match folders.iter().find(|folder| folder.log == *log) {
                Some(folder) => synced_end(folder, history),
                None => Offset(0),
            }
        });
        Ok(())
    }

    pub fn after_recovery(&self) -> Verdict {
        self.check_logs(false)
    }

    pub fn after_clean_stop(&self) -> Verdict {
        self.check_logs(true)
    }

    fn check_logs(&self, is_closed: bool) -> Verdict {
        let (folders, ghost) = (self.folders(), &mut *self.ghost.borrow_mut());
        ghost.clock_reads(self.host.wall_ms());
        for log in ghost.logs.keys().cloned().collect::<Vec<_>>() {
            let mut found = folders.iter().filter(|folder| folder.log == log);
            match (found.next(), found.next()) {
                // It may be on its way out, and then nobody recovers it.
                _ if ghost.topics.is_deleted(log.topic_id) => {}
                (Some(folder), None) => check_folder(folder, ghost.log(&log), is_closed)?,
                (Some(_), Some(twin)) => require!("D1", false, "{log} has a second folder, {:?}", twin.path),
                _ if ghost.topics.may_be_deleted(&log.partition.topic, Some(log.topic_id)) => {}
                _ => ghost.log(&log).ends_at(Offset(0))?,
            }
        }
        Ok(())
    }

    /// L4 and L7: deleted topics and expired segments leave the disk.
    pub fn deletions_finished(&self) -> Verdict {
        let mut ghost = self.ghost.borrow_mut();
        for Folder { log, path, .. } in self.folders() {
            require!(
                "L4",
                !ghost.topics.is_deleted(log.topic_id),
                "{path:?} outlives the deletion of its topic"
            );
            ghost.log(&log).check_retention_caught_up()?;
            let leftover = self.host.list(&path).into_iter().find(|entry| entry.name.ends_with(".deleted"));
            require!("L7", leftover.is_none(), "{path:?} keeps {leftover:?}");
        }
        let mut entries = self.spec.log_dirs.iter().flat_map(|directory| self.host.list(directory));
        let leftover = entries.find(|entry| entry.name.ends_with("-delete"));
        require!("L4", leftover.is_none(), "a log directory keeps {leftover:?}");
        Ok(())
    }
}

/// How far the records from `start` on are sound and on the device, going by the files alone.
fn durable_end(segments: &[Segment], start: Offset) -> Offset {
    let mut end = start;
    for segment in segments {
        for (position, batch) in &segment.batches {
            if batch.header().base_offset <= end && position + batch.size() <= segment.durable_len {
                end = end.max(batch.header().next_offset());
            }
        }
    }
    end
}

/// How far the batches that the node wrote and still has are on the device.
fn synced_end(folder: &Folder, history: &History) -> Offset {
    let mut end = Offset(0);
    for segment in history.entries_on_disk().chunk_by(|a, b| a.place.segment == b.place.segment) {
        let durable_len = folder.durable_len(segment[0].place.segment);
        for entry in segment {
            if entry.place.end > durable_len {
                return end;
            }
            end = entry.header().next_offset();
        }
    }
    end
}

fn check_folder(folder: &Folder, history: &mut History, is_closed: bool) -> Verdict {
    let (log, segments) = (&folder.log, folder.segments());
    check_segments(log, &segments, history)?;
    // The indexes of the other segments may be in the node's memory, and a crash rebuilds them.
    let trusted_below =
        if is_closed { history.end() } else { folder.recovery_point().min(history.end() - 1) };
    let trusted = segments.iter().filter(|segment| segment.end() <= trusted_below);
    for segment in trusted.filter(|segment| segment.end() > history.deletable_below()) {
        let index = |extension| folder.read(segment.base, extension).unwrap_or_default();
        derived::check_offset_index(log, segment, index("index"))?;
        derived::check_time_index(log, segment, index("timeindex"))?;
    }
    if is_closed {
        let starts: Vec<_> = (checkpoint(folder.host, &folder.path.join("leader-epoch-checkpoint")).iter())
            .filter_map(|entry| {
                Some((LeaderEpoch(entry.first()?.parse().ok()?), Offset(entry.get(1)?.parse().ok()?)))
            })
            .collect();
        derived::check_epochs(log, history, &starts)?;
        if let Some(&at) = folder.offsets("snapshot").last() {
            derived::check_producers(log, history, at, folder.read(at, "snapshot").unwrap_or_default())?;
        }
    }
    Ok(())
}

/// D1: the segments hold a prefix of what was written, with nothing missing and nothing torn.
fn check_segments(log: &LogId, segments: &[Segment], history: &mut History) -> Verdict {
    history.ends_at(segments.last().map_or(Offset(0), Segment::end))?;
    let start = history.deletable_below();
    let mut expected = history.entries_from(start).iter().map(|entry| &entry.batch);
    for (index, segment) in segments.iter().enumerate() {
        let is_deleted = segments.get(index + 1).is_some_and(|next| next.base <= start);
        let (base, sound) = (segment.base, segment.sound_len());
        require!("D1", is_deleted || sound == segment.len, "{log} at {base} is torn after {sound} bytes");
        for (_, batch) in segment.batches.iter().filter(|(_, batch)| batch.header().next_offset() > start) {
            let (offset, due) = (batch.header().base_offset, expected.next());
            let due_offset = due.map(|due| due.header().base_offset);
            require!(
                "D1",
                due == Some(batch),
                "{log} has a batch at {offset} in place of the one written at {due_offset:?}"
            );
        }
    }
    let missing = expected.next().map(|batch| batch.header().base_offset);
    require!("D1", missing.is_none(), "{log} lacks the batch at {missing:?}");
    Ok(())
}
