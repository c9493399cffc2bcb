//! The files that are rows of numbers: indexes and producer snapshots.

use bytes::Buf;
use klamm_protocol::Offset;
use klamm_runtime::fs::File;

use super::{Lines, damaged};
use crate::failure::Failure;

/// Each column's name and its width in bytes.
type Layout = &'static [(&'static str, usize)];

const OFFSETS: Layout = &[("offset", 4), ("position", 4)];
const TIMES: Layout = &[("timestamp", 8), ("offset", 4)];
const ABORTS: Layout =
    &[("version", 2), ("producer_id", 8), ("first_offset", 8), ("last_offset", 8), ("last_stable_offset", 8)];
const PRODUCERS: Layout = &[
    ("producer_id", 8),
    ("producer_epoch", 2),
    ("last_sequence", 4),
    ("last_offset", 8),
    ("offset_delta", 4),
    ("timestamp", 8),
    ("coordinator_epoch", 4),
    ("open_transaction_offset", 8),
];
/// A snapshot starts with a version and a checksum of the rest, which starts with a count.
const CHECKSUM_END: usize = 6;
const SNAPSHOT_HEAD: usize = 10;
const ROWS_AT_ONCE: usize = 4096;

pub(super) async fn dump_index(
    file: &File,
    kind: &str,
    base: Offset,
    lines: &mut Lines,
) -> Result<(), Failure> {
    match kind {
        "index" => dump_rows(file, ("entry", OFFSETS), 0, base, lines).await,
        "timeindex" => dump_rows(file, ("entry", TIMES), 0, base, lines).await,
        _ => dump_rows(file, ("aborted", ABORTS), 0, base, lines).await,
    }
    .map(drop)
}

pub(super) async fn dump_producers(file: &File, lines: &mut Lines) -> Result<(), Failure> {
    let mut head = file.read_exact_at(0, SNAPSHOT_HEAD).await.map_err(Failure::failed)?;
    let of_count = crc32c::crc32c(&head[CHECKSUM_END..]);
    let (version, stated) = (head.get_i16(), head.get_u32());
    if version != 1 {
        return Err(damaged(file, 0, "it is no producer snapshot of version 1"));
    }
    let (of_rows, len) =
        dump_rows(file, ("producer", PRODUCERS), SNAPSHOT_HEAD as u64, Offset(0), lines).await?;
    match crc32c::crc32c_combine(of_count, of_rows, len) == stated {
        true => Ok(()),
        false => Err(damaged(file, CHECKSUM_END as u64, "it does not match its checksum")),
    }
}

/// Gives the checksum and the length of the rows. A column called `offset` counts from `base`.
async fn dump_rows(
    file: &File,
    (kind, layout): (&str, Layout),
    start: u64,
    base: Offset,
    lines: &mut Lines,
) -> Result<(u32, usize), Failure> {
    let (width, mut checksum, mut len) = (layout.iter().map(|(_, bytes)| bytes).sum::<usize>(), 0, 0);
    loop {
        let chunk = file.read_at(start + len as u64, width * ROWS_AT_ONCE).await.map_err(Failure::failed)?;
        // Kafka's active indexes are zeros beyond their last entry.
        for mut row in chunk.chunks_exact(width).filter(|row| row.iter().any(|&byte| byte != 0)) {
            let fields = layout.iter().map(|&(name, bytes)| {
                // Through the top bits, so that a short number keeps its sign.
                let shift = 64 - 8 * bytes;
                let number = ((row.get_uint(bytes) << shift) as i64) >> shift;
                (name, if name == "offset" { (base + number).0 } else { number }.into())
            });
            lines.write(kind, &Vec::from_iter(fields))?;
        }
        (checksum, len) = (crc32c::crc32c_append(checksum, &chunk), len + chunk.len());
        if len % width != 0 {
            return Err(damaged(file, start + (len - len % width) as u64, "it ends inside an entry"));
        } else if chunk.is_empty() {
            return Ok((checksum, len));
        }
    }
}
