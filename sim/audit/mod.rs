//! The checks of a node's disk, D1-D5: at each change, after each recovery and after each clean stop.
//!
//! This is also how the ghost learns of appends, cuts and deletions, at the moment they happen.

mod compaction;
mod derived;
mod folder;
mod moves;
#[cfg(test)]
mod tests;
mod transactions;

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use bytes::Bytes;
pub use compaction::{Duty, is_swap, swapped};
pub use folder::{Folder, METADATA_TOPIC, has_suffix};
use folder::{RECOVERY_POINTS, Segment, checkpoint, offset_in};
use klamm_protocol::{LeaderEpoch, NodeId, Offset};
use klamm_runtime::sim::{DiskEvent, Host};
pub use moves::{in_any_directory, is_copy, is_set_aside, live_name};

use crate::ghost::{Entries, Ghost, Held, History, LogId, Place, Verdict, Violation, require};
use crate::oversight::snapshot_id;
use crate::plan::NodeSpec;

const CLEAN_MARKER: &str = ".kafka_cleanshutdown";

pub struct Audit<'a> {
    pub host: Host,
    pub spec: &'a NodeSpec,
    pub ghost: &'a RefCell<Ghost>,
    /// A call to the disk has failed, after which the node may take back what it had written.
    pub has_failed: bool,
    /// Indexes that the node is not to blame for. It has to give the right answers in spite of them.
    pub garbled: &'a RefCell<BTreeSet<PathBuf>>,
}

impl Audit<'_> {
    pub fn change(&self, event: &DiskEvent) -> Verdict {
        self.ghost.borrow_mut().clock_reads(self.host.wall_ms());
        match event {
            DiskEvent::Written { path, position, bytes } => self.written(path, *position, bytes),
            DiskEvent::Created(path) => {
                self.folder_made(path);
                self.appeared(path)
            }
            DiskEvent::Renamed { from, to } if is_set_aside(to) => {
                self.set_aside(from, to);
                Ok(())
            }
            DiskEvent::Renamed { from, to } if is_copy(from) => {
                self.promoted(to);
                Ok(())
            }
            DiskEvent::Renamed { to, .. } if is_swap(to) => {
                let folder = to.parent().and_then(|path| Folder::at(self.host, path));
                folder.map_or(Ok(()), |folder| self.swap_begun(&folder))
            }
            // It has counted as the segment ever since it got that suffix.
            DiskEvent::Renamed { from, .. } if is_swap(from) => Ok(()),
            DiskEvent::Renamed { from, to } => self.disappeared(from).and_then(|()| self.appeared(to)),
            DiskEvent::Removed(path) => self.disappeared(path),
            DiskEvent::Truncated(path) => self.truncated(path),
            DiskEvent::Synced(_) => Ok(()),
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
            let ghost = &mut *self.ghost.borrow_mut();
            // A write that has found the disk full is made again, whole.
            let known = ghost
                .log(&folder.log)
                .replica(self.spec.id)
                .held()
                .onwards(batch.header().base_offset)
                .first();
            if !known.is_some_and(|held| held.place == place && held.batch == batch) {
                ghost.stored(&folder.log, self.spec.id, batch, place)?;
            }
        }
        Ok(())
    }

    fn appeared(&self, path: &Path) -> Verdict {
        match path.parent() {
            Some(directory) if has_suffix(path, CLEAN_MARKER) => self.check_marker(directory),
            Some(directory) if has_suffix(path, RECOVERY_POINTS) => self.check_recovery_points(directory),
            _ => self.segment_at(path).map_or(Ok(()), |(folder, base)| self.segment_appeared(&folder, base)),
        }
    }

    fn segment_appeared(&self, folder: &Folder, base: Offset) -> Verdict {
        let mut ghost = self.ghost.borrow_mut();
        let (now, history) = (ghost.now(), ghost.log(&folder.log));
        if folder.offsets("log") != [base] {
            return history.ends_at(self.spec.id, base);
        }
        // A node that has fetched a snapshot says so only afterwards.
        if folder.is_metadata() {
            history.allow_deletion_below(base);
            if folder
                .names()
                .iter()
                .filter_map(|name| snapshot_id(Path::new(name)))
                .any(|id| id.offset == base)
            {
                history.replica(self.spec.id).overtaken_at(base);
            }
        }
        history.begins_at(self.spec.id, base, now)
    }

    fn disappeared(&self, path: &Path) -> Verdict {
        let Some((folder, base)) = self.segment_at(path) else { return Ok(()) };
        if self.is_swapped_out(&folder, base)? {
            return Ok(());
        }
        if folder.offsets("log").last().is_none_or(|&last| last < base) {
            return self.cut(&folder, base);
        }
        self.ghost.borrow_mut().log(&folder.log).segment_removed(self.spec.id, base)
    }

    fn truncated(&self, path: &Path) -> Verdict {
        let Some((folder, base)) = self.segment_at(path) else { return Ok(()) };
        let len = folder.read(base, "log").map_or(0, |bytes| bytes.len());
        let first_gone = {
            let mut ghost = self.ghost.borrow_mut();
            let held = ghost.log(&folder.log).replica(self.spec.id).held().onwards(base);
            held.iter()
                .find(|held| held.place.segment == base && held.place.end > len)
                .map(|held| held.base())
        };
        // An earlier segment has no cut of its own to make, so the next audit finds what it has lost.
        let is_last = folder.offsets("log").last() == Some(&base);
        first_gone.filter(|_| is_last).map_or(Ok(()), |end| self.cut(&folder, end))
    }

    /// What the metadata log may cut is for the checks of the quorum to say.
    fn cut(&self, folder: &Folder, end: Offset) -> Verdict {
        self.ghost.borrow_mut().log(&folder.log).cut(
            self.spec.id,
            end,
            self.has_failed || folder.is_metadata(),
        )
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
            let (claimed, mut ghost) = (folder.recovery_point(), self.ghost.borrow_mut());
            let history = ghost.log(&folder.log);
            let (deletable, replica) = (history.deletable_below(), history.replica(self.spec.id));
            // If it loses its new name it has the old one, under which a start finds it too.
            if replica.was_moved && !self.host.is_name_durable(&folder.path) {
                continue;
            }
            // The ghost mostly knows, which spares reading the files.
            let known = if replica.is_in_doubt() { &[] } else { replica.on_disk().onwards(deletable) };
            if claimed <= synced_end(&folder, known).max(deletable) {
                continue;
            }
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

    fn directories(&self) -> impl Iterator<Item = &PathBuf> {
        let others = self.spec.log_dirs.iter().filter(|directory| **directory != self.spec.metadata_dir);
        others.chain([&self.spec.metadata_dir])
    }

    fn folders(&self) -> Vec<Folder> {
        self.directories().flat_map(|directory| Folder::all_in(self.host, directory)).collect()
    }

    /// The logs other than the metadata's, each with its folder.
    pub fn partitions(&self) -> Vec<(LogId, PathBuf)> {
        let folders = self.folders().into_iter().filter(|folder| !folder.is_metadata());
        folders.map(|folder| (folder.log, folder.path)).collect()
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
        let mut folders = self.folders();
        folders.extend(self.complete_copies());
        self.ghost.borrow_mut().power_fails(self.spec.id, |log, replica| {
            match folders.iter().find(|folder| folder.log == *log) {
                Some(folder) => synced_end(folder, replica.on_disk()),
                None => Offset(0),
            }
        });
        Ok(())
    }

    /// A log is taking its first role since the node started, so it is as its recovery left it.
    pub fn after_recovery(&self, log: &LogId) -> Verdict {
        // A power loss can bring back a folder that was set aside.
        self.ghost.borrow_mut().log(log).replica(self.spec.id).is_set_aside = false;
        self.check_log(log, false)
    }

    /// Checks the logs that the process had recovered. It has left the others as it found them.
    pub fn after_clean_stop(&self) -> Verdict {
        let has_role = |history: &History| {
            history.replicas().any(|(node, replica)| node == self.spec.id && replica.role.is_some())
        };
        let recovered: Vec<_> = self
            .ghost
            .borrow()
            .logs
            .iter()
            .filter(|(_, history)| has_role(history))
            .map(|(log, _)| log.clone())
            .collect();
        recovered.iter().try_for_each(|log| self.check_log(log, true))
    }

    fn check_log(&self, log: &LogId, is_closed: bool) -> Verdict {
        let (node, ghost) = (self.spec.id, &mut *self.ghost.borrow_mut());
        ghost.clock_reads(self.host.wall_ms());
        let paths = self.directories().map(|directory| directory.join(log.to_string()));
        let folders = paths
            .filter(|path| !self.host.list(path).is_empty())
            .filter_map(|path| Folder::at(self.host, &path));
        let mut found = folders.filter(|folder| folder.log == *log);
        match (found.next(), found.next()) {
            (Some(folder), None) => {
                let segments = folder.segments();
                let mut batches = segments.iter().flat_map(|segment| &segment.batches);
                let is_new = ghost.log(log).replica(node).held().is_empty();
                let is_stale = is_new && batches.any(|(_, batch)| ghost.is_of_another_life(log, batch));
                require!("M6", !is_stale, "node {node} takes an earlier topic's records for those of {log}");
                check_folder(&folder, &segments, ghost.log(log), node, is_closed, &self.garbled.borrow())
            }
            (Some(_), Some(twin)) => Err(Violation::new(
                "D1",
                format!("{log} has a second folder on node {node}, {:?}", twin.path),
            )),
            _ if is_closed && ghost.topics.may_be_deleted(&log.partition.topic, Some(log.topic_id)) => Ok(()),
            _ => ghost.log(log).ends_at(node, Offset(0)),
        }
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
            let history = ghost.log(&log);
            history
                .retention
                .bytes
                .map_or(Ok(()), |limit| history.replica(self.spec.id).check_size(limit))?;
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
            // A gap inside a segment is a cleaner's.
            if segment.base <= end && position + batch.size() <= segment.durable_len {
                end = end.max(batch.header().next_offset());
            }
        }
    }
    end
}

/// How far these batches, which the node wrote and still has, are on the device.
fn synced_end(folder: &Folder, held: &[Held]) -> Offset {
    let mut end = Offset(0);
    for segment in held.chunk_by(|a, b| a.place.segment == b.place.segment) {
        let durable_len = folder.durable_len(segment[0].place.segment);
        for entry in segment {
            if entry.place.end > durable_len {
                return end;
            }
            end = entry.end();
        }
    }
    end
}

fn check_folder(
    folder: &Folder,
    segments: &[Segment],
    history: &mut History,
    node: NodeId,
    is_closed: bool,
    garbled: &BTreeSet<PathBuf>,
) -> Verdict {
    check_segments(segments, history, node)?;
    let (start, replica) = (history.deletable_below(), history.replicas().find(|(id, _)| *id == node));
    let (_, replica) = replica.expect("its segments have just been checked");
    let (name, end) = (&replica.name, replica.end());
    let transactions = transactions::Transactions::of(segments, start..end);
    compaction::check_cleaned(folder, segments, start)?;
    // The indexes of the other segments may be in the node's memory, and a crash rebuilds them.
    let trusted_below = if is_closed { end } else { folder.recovery_point().min(end - 1) };
    for segment in segments.iter().filter(|segment| segment.end() > start && segment.end() <= trusted_below) {
        let index = |extension| folder.read(segment.base, extension).unwrap_or_default();
        if !garbled.contains(&in_any_directory(&folder.file(segment.base, "index"))) {
            derived::check_offset_index(name, segment, index("index"))?;
        }
        if !garbled.contains(&in_any_directory(&folder.file(segment.base, "timeindex"))) {
            derived::check_time_index(name, segment, index("timeindex"))?;
            transactions.check_index(name, segment.base, start, index("txnindex"))?;
        }
    }
    if is_closed {
        let starts: Vec<_> = (checkpoint(folder.host, &folder.path.join("leader-epoch-checkpoint")).iter())
            .filter_map(|entry| {
                Some((LeaderEpoch(entry.first()?.parse().ok()?), Offset(entry.get(1)?.parse().ok()?)))
            })
            .collect();
        // A follower whose log starts in a gap never sees the epochs of what is gone.
        let stored = segments.iter().flat_map(|it| &it.batches).map(|(_, batch)| batch.header());
        let first =
            stored.filter(|header| header.next_offset() > start).map(|header| header.base_offset).min();
        derived::check_epochs(replica, first.map_or(start, |first| first.max(start)), &starts)?;
        if let Some(&at) = folder.offsets("snapshot").last() {
            let snapshot = folder.read(at, "snapshot").unwrap_or_default();
            derived::check_producers(
                replica,
                (start, |entry| history.must_remember(entry) && !history.is_gone_from(node, entry)),
                at,
                snapshot.clone(),
            )?;
            transactions::Transactions::of(segments, start..at).check_snapshot(
                name,
                snapshot,
                history.may_have_holes(),
            )?;
        }
    }
    Ok(())
}

/// D1: the segments hold a prefix of what was written, with nothing torn, and nothing missing but by compaction.
fn check_segments(segments: &[Segment], history: &mut History, node: NodeId) -> Verdict {
    history.ends_at(node, segments.last().map_or(Offset(0), Segment::end))?;
    let (start, replica) = (history.deletable_below(), history.replica(node));
    let (log, end) = (&replica.name, replica.end());
    let first = segments.iter().rposition(|segment| segment.base <= start).unwrap_or(0);
    for segment in &segments[first..] {
        let (base, sound) = (segment.base, segment.sound_len());
        require!("D1", sound == segment.len, "{log} at {base} is torn after {sound} bytes");
    }
    let base = segments.first().map_or(end, |first| first.base);
    let missing =
        replica.held().onwards(start).first().filter(|held| held.end() <= base).map(|held| held.base());
    require!("D1", missing.is_none(), "{log} lacks the batch at {missing:?}");
    compaction::reconcile(segments, end, history, node)
}
