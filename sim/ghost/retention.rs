//! D4 and L7 under limits that change: a deletion is judged as a node makes it, by what is in force on that node.

use klamm_protocol::{NodeId, Offset};

use super::{Entries, Ghost, LogId, Retention, Verdict, require};

impl Ghost {
    /// D4: a node moves a log's start. What nobody may delete yet has to be beyond one of its own `limits`.
    ///
    /// A compacted log has other sizes and times than the batches that were written, so there any limit will do.
    /// The time of a rotten batch cannot be read.
    pub fn trimmed(
        &mut self,
        (log, node): (&LogId, NodeId),
        start: Offset,
        limits: &[Retention],
        is_compacted: bool,
    ) -> Verdict {
        let ms = limits.iter().filter_map(|limit| limit.ms).min();
        let bytes = limits.iter().filter_map(|limit| limit.bytes).min();
        let (wall_ms, history) = (self.latest_wall_ms, self.log(log));
        let deletable = history.deletable_below();
        let Some(replica) = history.replicas.get(&node) else { return Ok(()) };
        let kept = if start > deletable { replica.held().onwards(deletable) } else { &[] };
        let mut size_after: usize = kept.iter().map(|held| held.batch.size()).sum();
        for held in kept.iter().take_while(|held| held.base() < start) {
            size_after -= held.batch.size();
            let age = wall_ms - held.header().max_timestamp;
            require!(
                "D4",
                ms.is_some_and(|ms| is_compacted || age > ms || history.lapses.is_rotten(held))
                    || bytes.is_some_and(|bytes| is_compacted || size_after >= bytes),
                "{} is deleted up to {start}, but the batch at {} is {age} ms old and has {size_after} bytes after \
                 it, and the limits in force there are {limits:?}",
                replica.name,
                held.base()
            );
        }
        history.allow_deletion_below(start);
        Ok(())
    }

    /// L7: an idle replica has no segment that `limit` gives up, by the node's clock.
    pub fn check_expired(
        &mut self,
        (log, node): (&LogId, NodeId),
        limit: Retention,
        wall_ms: i64,
    ) -> Verdict {
        let replica = self.log(log).replica(node);
        limit.bytes.map_or(Ok(()), |bytes| replica.check_size(bytes))?;
        let oldest = replica.on_disk().chunk_by(|one, next| one.place.segment == next.place.segment).next();
        let newest_ms = oldest.and_then(|segment| segment.iter().map(|it| it.header().max_timestamp).max());
        let Some((age, ms)) = newest_ms.map(|it| wall_ms - it).zip(limit.ms) else { return Ok(()) };
        require!(
            "L7",
            age <= ms,
            "{} keeps a segment that is {age} ms old, with a limit of {ms}",
            replica.name
        );
        Ok(())
    }
}
