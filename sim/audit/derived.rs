//! D2: the files that are derived from a log agree with it.

use bytes::{Buf, Bytes};
use klamm_protocol::batch::BatchHeader;
use klamm_protocol::{LeaderEpoch, Offset, ProducerId};

use super::folder::Segment;
use crate::ghost::{Entries, Entry, Replica, Verdict, require};

/// Each entry names the last offset of the batch at its position, and they are in order.
pub fn check_offset_index(log: &str, segment: &Segment, mut index: Bytes) -> Verdict {
    let (base, mut batches) = (segment.base, segment.batches.iter());
    require!("D2", index.len().is_multiple_of(8), "the offset index of {log} at {base} ends inside an entry");
    while index.has_remaining() {
        let (offset, position) = (base + index.get_i32().into(), index.get_u32() as usize);
        let is_true = batches.any(|(at, batch)| *at == position && batch.header().last_offset() == offset);
        require!(
            "D2",
            is_true,
            "the offset index of {log} at {base} wrongly puts {offset} at byte {position}"
        );
    }
    Ok(())
}

/// Each entry is a record high. The last is the segment's highest timestamp, which retention goes by.
pub fn check_time_index(log: &str, segment: &Segment, mut index: Bytes) -> Verdict {
    let mut highest = -1;
    let mut highs: Vec<_> = segment.batches.iter().map(|(_, batch)| batch.header()).collect();
    highs.retain(|header| {
        let is_high = header.max_timestamp > highest;
        highest = highest.max(header.max_timestamp);
        is_high
    });
    let (base, mut unused, mut last) = (segment.base, highs.iter(), -1);
    require!("D2", index.len().is_multiple_of(12), "the time index of {log} at {base} ends inside an entry");
    while index.has_remaining() {
        let (timestamp, offset) = (index.get_i64(), base + index.get_i32().into());
        let is_true = unused.any(|high| high.max_timestamp == timestamp && holds(high, offset));
        require!(
            "D2",
            is_true,
            "the time index of {log} at {base} wrongly puts time {timestamp} at {offset}"
        );
        last = timestamp;
    }
    require!("D2", last == highest, "the time index of {log} at {base} ends at {last}, not {highest}");
    Ok(())
}

fn holds(header: &BatchHeader, offset: Offset) -> bool {
    (header.base_offset..header.next_offset()).contains(&offset)
}

/// The epoch history gives each batch its own epoch. It may also have epochs without records.
pub fn check_epochs(replica: &Replica, kept_from: Offset, starts: &[(LeaderEpoch, Offset)]) -> Verdict {
    let log = &replica.name;
    for header in replica.held().onwards(kept_from).iter().map(|entry| entry.header()) {
        let (offset, epoch) = (header.last_offset(), header.leader_epoch);
        let listed = starts.iter().rfind(|(_, start)| *start <= offset).map(|(epoch, _)| *epoch);
        require!(
            "D2",
            listed == Some(epoch),
            "offset {offset} of {log} has epoch {epoch}, but the history is {starts:?}"
        );
    }
    Ok(())
}

/// A snapshot holds each producer's last batch below its offset.
pub fn check_producers(
    replica: &Replica,
    (kept_from, must_remember): (Offset, impl Fn(&Entry) -> bool),
    at: Offset,
    mut snapshot: Bytes,
) -> Verdict {
    const HEADER: usize = 10;
    const ENTRY: usize = 46;

    let log = &replica.name;
    let is_whole = snapshot.len() % ENTRY == HEADER;
    require!(
        "D2",
        is_whole && at <= replica.end(),
        "the producer snapshot of {log} at {at} is torn or past the end"
    );
    snapshot.advance(HEADER);
    let entries = snapshot.chunks(ENTRY).map(|mut entry| {
        (ProducerId(entry.get_i64()), entry.get_i16(), entry.get_i32(), Offset(entry.get_i64()))
    });
    let stored: Vec<_> = entries.collect();

    let mut seen = Vec::new();
    for entry in replica.held().iter().rev().filter(|entry| entry.header().base_offset < at) {
        let (header, producer) = (entry.header(), entry.header().producer_id);
        if header.has_producer_id() && !seen.contains(&producer) {
            seen.push(producer);
            let expected = (producer, header.producer_epoch.0, header.last_sequence(), header.last_offset());
            let found = stored.iter().find(|stored| stored.0 == producer);
            // What a marker leaves is checked with the transactions.
            let agrees = found == Some(&expected) || !must_remember(entry) || header.is_control();
            require!("D2", agrees, "the producer snapshot of {log} at {at} has {found:?} for {expected:?}");
        }
    }
    let is_unknown = |(producer, .., offset): &&(ProducerId, i16, i32, Offset)| {
        !seen.contains(producer) && *offset >= kept_from
    };
    let unknown = stored.iter().find(is_unknown);
    require!(
        "D2",
        unknown.is_none(),
        "the producer snapshot of {log} at {at} has {unknown:?}, which the log has not"
    );
    Ok(())
}
