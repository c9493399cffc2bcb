//! What a cleaner needs of a batch: a look at each key, and the batch again with fewer records.
//!
//! Records pass through as a stream, so memory does not grow with what a batch inflates to. Whatever is left of
//! a batch keeps its first and last offset, its leader epoch, and each record's own offset and timestamp.

use bytes::Bytes;

use super::compress::Compressor;
use super::header::{CONTROL, DELETE_HORIZON, LOG_APPEND_TIME, TRANSACTIONAL};
use super::inflate::{Inflater, Limits};
use super::record::Prefix;
use super::source::{Plain, Source};
use super::{BatchError, BatchHeader, Compression, RecordBatch, TimestampType, ValidBatch};
use crate::{Offset, ProducerEpoch, ProducerId};

/// The most that the records of a batch may take, so that its length fits its header.
const MAX_BODY_BYTES: usize = i32::MAX as usize - BatchHeader::SIZE;

/// As much of a record as compaction goes by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Keyed<'a> {
    pub offset: Offset,
    pub key: Option<&'a [u8]>,
    pub has_value: bool,
}

impl RecordBatch {
    /// Shows `visit` every record, in order.
    pub fn visit_keys(&self, visit: &mut dyn FnMut(Keyed<'_>)) -> Result<(), BatchError> {
        let (header, body) = (self.header(), self.body());
        match header.record_count {
            ..0 => Err(BatchError::Record("the batch's count of records is negative")),
            0 => Ok(()),
            _ if header.is_compressed() => visit_keys(header, &mut self.inflate()?, visit),
            _ => visit_keys(header, &mut Plain::new(&body), visit),
        }
    }

    /// The batch with only the records whose place in `keep` is true, of which there must be one. It is given
    /// `delete_horizon` if there is one, and otherwise keeps any that it has (KIP-534).
    pub fn retain(&self, keep: &[bool], delete_horizon: Option<i64>) -> Result<ValidBatch, BatchError> {
        let (old, body) = (self.header(), self.body());
        let mut header = BatchHeader { record_count: 0, ..*old };
        if old.timestamp_type() == TimestampType::CreateTime {
            header.max_timestamp = -1;
        }
        if let Some(horizon) = delete_horizon {
            (header.attributes, header.base_timestamp) = (header.attributes | DELETE_HORIZON, horizon);
        }
        let body = if old.is_compressed() {
            let (compression, mut size) = (old.compression()?, 0);
            // zstd's window follows the size, and too small a one can leave the batch larger than it was.
            if compression == Compression::Zstd {
                copy_kept(old, &mut self.inflate()?, keep, &mut header.clone(), &mut |bytes| {
                    size += bytes.len()
                })?;
            } else {
                size = body.len().saturating_mul(4);
            }
            let mut out = Compressor::new(compression.into(), size);
            copy_kept(old, &mut self.inflate()?, keep, &mut header, &mut |bytes| out.write(bytes))?;
            out.finish()
        } else {
            let mut out = Vec::with_capacity(body.len());
            copy_kept(old, &mut Plain::new(&body), keep, &mut header, &mut |bytes| out.extend(bytes))?;
            out
        };
        if body.len() > MAX_BODY_BYTES {
            return Err(BatchError::Inflated { limit: MAX_BODY_BYTES });
        }
        Ok(ValidBatch::seal(header, body.into()))
    }

    fn inflate(&self) -> Result<Inflater, BatchError> {
        Inflater::new(self.header(), self.body(), Limits::SKIMMED)
    }
}

impl BatchHeader {
    /// The time from which the batch's tombstones, or its marker, may be removed.
    pub fn delete_horizon(&self) -> Option<i64> {
        self.has_delete_horizon().then_some(self.base_timestamp)
    }

    /// The batch without its records. It still tells its producer's epoch and sequence.
    pub fn emptied(&self) -> ValidBatch {
        let attributes = self.attributes & (LOG_APPEND_TIME | TRANSACTIONAL | CONTROL);
        ValidBatch::seal(Self { attributes, base_timestamp: -1, record_count: 0, ..*self }, Bytes::new())
    }

    /// An empty batch that tells only the offsets, the leader epoch and the age of this one.
    pub fn placeholder(&self) -> ValidBatch {
        let anonymous = Self {
            attributes: self.attributes & LOG_APPEND_TIME,
            producer_id: ProducerId::NONE,
            producer_epoch: ProducerEpoch::NONE,
            base_sequence: -1,
            ..*self
        };
        anonymous.emptied()
    }
}

fn visit_keys(
    header: &BatchHeader,
    source: &mut impl Source,
    visit: &mut dyn FnMut(Keyed<'_>),
) -> Result<(), BatchError> {
    let (mut key, mut least_delta) = (Vec::new(), 0);
    for _ in 0..header.record_count {
        let prefix = Prefix::read(source)?;
        if !(least_delta..=header.last_offset_delta.into()).contains(&i64::from(prefix.offset_delta)) {
            return Err(BatchError::Record("its offset is out of order, or outside its batch"));
        }
        least_delta = i64::from(prefix.offset_delta) + 1;
        let key_length = usize::try_from(source.varint()?).ok();
        key.clear();
        source.pour(key_length.unwrap_or(0), |piece| {
            key.extend_from_slice(piece);
            Ok::<_, BatchError>(())
        })?;
        let has_value = source.varint()? >= 0;
        source.skip(prefix.remaining(source)?)?;
        let offset = header.offset_at(prefix.offset_delta);
        visit(Keyed { offset, key: key_length.map(|_| &key[..]), has_value });
    }
    source.expect_end()
}

/// Hands `out` the kept records as `new` must have them, and counts them there.
fn copy_kept(
    old: &BatchHeader,
    source: &mut impl Source,
    keep: &[bool],
    new: &mut BatchHeader,
    out: &mut dyn FnMut(&[u8]),
) -> Result<(), BatchError> {
    let mut start = Vec::new();
    for &is_kept in keep {
        let prefix = Prefix::read(source)?;
        let rest = prefix.remaining(source)?;
        if !is_kept {
            source.skip(rest)?;
            continue;
        }
        let created = old.base_timestamp.wrapping_add(prefix.timestamp_delta);
        start.clear();
        Prefix::write(&mut start, created.wrapping_sub(new.base_timestamp), prefix.offset_delta, rest);
        out(&start);
        source.pour(rest, |piece| {
            out(piece);
            Ok::<_, BatchError>(())
        })?;
        new.max_timestamp = new.max_timestamp.max(old.timestamp_at(prefix.timestamp_delta));
        new.record_count += 1;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::batch::BatchBuilder;

    #[test]
    fn a_zstd_batch_whose_records_repeat_from_afar_shrinks_as_it_loses_some() {
        let text =
            |n: u64| String::from_iter((0..200).map(|word| format!("{} ", (n * 200 + word).pow(3) % 99_991)));
        let values = Vec::from_iter((0..40).map(|n| format!("{}{}", text(n), "-".repeat(8000))));
        let mut builder = BatchBuilder::new().compression(Compression::Zstd);
        for value in values.iter().cycle().take(200) {
            builder.push(0, None, Some(value.as_bytes()));
        }
        let whole = builder.build().to_batch();
        let keep = Vec::from_iter((0..200).map(|index| index >= 50));
        let rest = whole.retain(&keep, None).unwrap().to_batch();
        assert_eq!(rest.records().count(), 150);
        assert!(rest.size() <= whole.size(), "{} bytes became {}", whole.size(), rest.size());
    }
}
