//! A byte of a synced batch reads back wrong, until an operator restores its segment. D6 says what a node owes then.
//!
//! The checkers go on reading what was written, so only these things are excused: a consumer may get the batch and
//! find its checksum wrong, a recovery may take it for a torn tail where it cannot know better, and a replica that
//! steps over it forgets its producer and its timestamps. One byte is rotten at a time in the whole cluster.

use std::any::Any;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use bytes::Bytes;
use klamm_protocol::batch::{self, BatchError, BatchHeader, RecordBatch};
use klamm_protocol::messages::FetchResponse;
use klamm_protocol::{NodeId, Offset, TopicPartition};
use klamm_replication::{CopyRefused, Event, Fact};
use klamm_runtime::sim::{self, Rng};

use super::{Node, Phase, Term};
use crate::audit::Folder;
use crate::ghost::{LogId, Verdict, require};
use crate::simulation::Simulation;
use crate::timeline::Outcome;
use crate::trace;

/// A leader looks at a batch when a follower asks for it again. It does not see the ask that a long poll stands for.
const MOST_REFUSALS: u32 = 3;

pub(super) struct Rot {
    log: LogId,
    segment: PathBuf,
    /// Where the batch starts, in its segment and in its log.
    position: usize,
    offset: Offset,
    /// The present process has to verify the batch as it recovers.
    is_to_be_verified: bool,
    /// The present process has logged where the damage is.
    is_named: bool,
    /// How often each follower has turned the batch down since this node last took the lead.
    refusals: BTreeMap<NodeId, u32>,
}

impl Rot {
    fn is_named(&mut self) -> bool {
        let (file, place) =
            (self.segment.display().to_string(), format!("at byte {}, offset ", self.position));
        let names_it = |line: &String| line.contains(&file) && line.contains(&place);
        self.is_named |= trace::take_complaints().iter().any(names_it);
        self.is_named
    }
}

impl Node {
    pub fn has_rot(&self) -> bool {
        self.rot.borrow().is_some()
    }

    /// Whether a consumer would refuse this reply of the node's, for a batch that has rotted there.
    pub fn has_served_rot(&self, reply: &dyn Any) -> bool {
        let rotted = self.rotted.borrow();
        let Some(reply) = reply.downcast_ref::<FetchResponse>().filter(|_| !rotted.is_empty()) else {
            return false;
        };
        let partitions = reply.responses.iter().flat_map(|topic| &topic.partitions);
        let mut batches = partitions.flat_map(|data| {
            batch::batches(data.records.clone().unwrap_or_default().into_bytes()).map_while(Result::ok)
        });
        batches.any(|batch| rotted.contains(&batch.header().base_offset) && batch.verify_crc().is_err())
    }

    pub fn was_ever_rotten(&self) -> bool {
        !self.rotted.borrow().is_empty()
    }

    /// D6: whatever it reads, here or from its leader, a node stores no batch that fails its checksum.
    pub fn check_stored(&self, path: &Path, bytes: &Bytes) -> Verdict {
        let flaws =
            batch::batches(bytes.clone()).filter_map(|batch| batch.and_then(|it| it.verify_crc()).err());
        // A write can be cut short.
        let flaw = flaws.take(1).find(|flaw| !matches!(flaw, BatchError::Truncated { .. }));
        require!("D6", flaw.is_none(), "node {} stores a damaged batch in {path:?}: {flaw:?}", self.id());
        Ok(())
    }
}

impl Simulation {
    pub(super) async fn corrupt(
        self: &Rc<Self>,
        node: &Node,
        partition: &TopicPartition,
        back: usize,
        epoch_starts: bool,
        term: &Term,
    ) -> Verdict<Outcome> {
        // A start cannot answer for a batch that rots after it has looked.
        if self.phase(node) == Phase::Starting {
            return Ok(Outcome::Idle("the node is starting"));
        } else if self.nodes.iter().any(Node::has_rot) {
            return Ok(Outcome::Idle("another batch is still rotten"));
        }
        let Some(folder) = self.folder_of(node, partition) else {
            return Ok(Outcome::Idle("the node does not have that partition"));
        };
        let mut synced = synced_batches(&folder);
        if epoch_starts {
            let mut last = None;
            synced.retain(|(.., batch)| {
                let epoch = batch.header().leader_epoch;
                last.replace(epoch).is_some_and(|last| last != epoch)
            });
        }
        let Some(index) = back.checked_rem(synced.len()) else {
            return Ok(Outcome::Idle("no such batch is synced; a write-back step syncs them"));
        };
        let (segment, position, batch) = synced.swap_remove(synced.len() - 1 - index);
        let (offset, rng) =
            (batch.header().base_offset, &mut Rng::stream(sim::elapsed().as_millis() as u64, "rot"));
        let byte = position + rng.range(BatchHeader::SIZE..=batch.size() - 1);
        node.host.set_rot(&segment, Some((byte, 1 << rng.range(0..=7_i32))));

        trace::event(format_args!("node {}: the batch at offset {offset} of {partition} rots", node.id()));
        trace::count_fault("synced batches corrupted", 1);
        trace::excuse_errors(node.host, true);
        self.ghost().log(&folder.log).lapses.note_rot(offset);
        node.rotted.borrow_mut().insert(offset);
        node.garbled
            .borrow_mut()
            .insert(crate::audit::in_any_directory(&segment.with_extension("timeindex")));
        let (log, (is_to_be_verified, is_named, refusals)) = (folder.log, Default::default());
        let rot =
            Rot { log, segment: segment.clone(), position, offset, is_to_be_verified, is_named, refusals };
        node.rot.replace(Some(rot));

        term.lapse().await?;
        node.tell_to_stop();
        self.hold_down(node, self.restore(node, &segment)).await?;
        Ok(Outcome::Done)
    }

    /// As the manual has it: the segment comes from a backup, and its index is removed.
    async fn restore(&self, node: &Node, segment: &Path) -> Verdict {
        node.until_not_serviced().await;
        node.rot.take();
        if !node.host.is_rotten(segment) {
            return Ok(());
        }
        node.host.set_rot(segment, None);
        let index = Some(segment.with_extension("index")).filter(|index| node.host.inspect(index).is_some());
        node.remove(index.into_iter().map(|index| (index, false)).collect()).await
    }

    pub(super) fn folder_of(&self, node: &Node, partition: &TopicPartition) -> Option<Folder> {
        let (_, path) =
            self.audit(node).partitions().into_iter().find(|(log, _)| log.partition == *partition)?;
        Folder::at(node.host, &path)
    }

    /// Works out from the files what a node that is about to start may do with its rotten batch, and has to.
    pub(super) fn foresee_recovery(&self, node: &Node) {
        let Some(rot) = &mut *node.rot.borrow_mut() else { return };
        trace::take_complaints();
        (rot.is_to_be_verified, rot.is_named) = (false, false);
        let folder = self.folder_of(node, &rot.log.partition).filter(|_| node.host.is_rotten(&rot.segment));
        let Some(folder) = folder else { return };
        let segments = folder.segments();
        let headers = || segments.iter().flat_map(|it| &it.batches).map(|(_, batch)| batch.header());
        let last = headers().next_back().map(|header| header.base_offset);
        let is_like_a_torn_tail = rot.offset >= folder.recovery_point() || last == Some(rot.offset);
        let is_in_last_segment = folder.offsets("log").last().is_some_and(|&base| base <= rot.offset);
        rot.is_to_be_verified = node.host.inspect(&rot.segment.with_extension("index")).is_none()
            || (is_like_a_torn_tail && is_in_last_segment);
        if is_like_a_torn_tail {
            node.may_report_cut.set(true);
            // A cleaner's gap before the batch goes with it.
            let before = headers().map(BatchHeader::next_offset).rfind(|&end| end <= rot.offset);
            let base = segments.iter().map(|it| it.base).rfind(|&base| base <= rot.offset);
            let cut = before.max(base).unwrap_or(rot.offset);
            self.ghost().may_be_cut(node.id(), &rot.log, cut);
            self.oversight.borrow_mut().may_be_cut(
                node.id(),
                (rot.log.topic_id, rot.log.partition.partition),
                cut,
            );
        }
    }

    /// D6: a node says where the damage is, once its recovery has had to read it or a follower has turned it down.
    pub fn check_rot_is_named(&self, observer: &Node, event: &dyn Any) -> Verdict {
        let Some(node) = self.nodes.iter().find(|node| node.has_rot()) else { return Ok(()) };
        let (id, Some(rot)) = (node.id(), &mut *node.rot.borrow_mut()) else { return Ok(()) };
        let mut occasion = None;
        if let Some(CopyRefused { partition, offset }) = event.downcast_ref()
            && (partition, *offset) == (&rot.log.partition, rot.offset)
        {
            let refusals = rot.refusals.entry(observer.id()).or_default();
            *refusals += 1;
            occasion = (*refusals > MOST_REFUSALS).then_some("a follower turns it down again and again");
        } else if let Some(Event {
            partition, topic_id, fact: Fact::Leads { .. } | Fact::Follows { .. }, ..
        }) = event.downcast_ref()
            && (observer.id(), partition, *topic_id) == (id, &rot.log.partition, rot.log.topic_id)
        {
            rot.refusals.clear();
            let was_reached = self.ghost().log(&rot.log).replica(id).end() >= rot.offset;
            occasion = (std::mem::take(&mut rot.is_to_be_verified) && was_reached)
                .then_some("it has recovered the log");
        }
        let Some(occasion) = occasion else { return Ok(()) };
        trace::count_work("rotten batches that had to be named", 1);
        let is_named = rot.is_named();
        let Rot { segment, position, .. } = rot;
        require!(
            "D6",
            is_named,
            "node {id} does not name the damage at byte {position} of {segment:?}, though {occasion}"
        );
        Ok(())
    }
}

/// Each with its segment and its position. To lose a part of a transaction would have effects of its own.
fn synced_batches(folder: &Folder) -> Vec<(PathBuf, usize, RecordBatch)> {
    let mut synced = Vec::new();
    // That one is still under its `.swap` name, and the file of its own name is gone or about to go.
    let swapped = folder.swap().map(|covered| covered.start);
    for segment in folder.segments().into_iter().filter(|segment| Some(segment.base) != swapped) {
        let is_fit = |(position, batch): &(usize, RecordBatch)| {
            position + batch.size() <= segment.durable_len
                && batch.size() > BatchHeader::SIZE
                && !batch.header().is_transactional()
        };
        let path = folder.file(segment.base, "log");
        let fit = segment.batches.into_iter().filter(is_fit);
        synced.extend(fit.map(|(position, batch)| (path.clone(), position, batch)));
    }
    synced
}
