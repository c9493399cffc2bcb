mod inflating;
mod producing;
mod reading;

use bytes::Bytes;

use super::*;
use crate::{ErrorCode, Offset};

const NOW: i64 = 1_700_000_000_000;

/// A batch with one keyed record for each timestamp.
fn stamped(compression: Compression, timestamps: &[i64]) -> ValidBatch {
    let mut builder = BatchBuilder::new().compression(compression);
    for (index, &timestamp) in timestamps.iter().enumerate() {
        builder.push(timestamp, Some(b"key"), Some(format!("value {index}").as_bytes()));
    }
    builder.build()
}

fn three(compression: Compression) -> ValidBatch {
    stamped(compression, &[NOW - 2, NOW, NOW - 1])
}

fn body_of(batch: &ValidBatch) -> Vec<u8> {
    batch.slices()[1].to_vec()
}

/// `batch` after `change`, with its length and checksum made good again.
fn altered(batch: &ValidBatch, change: impl FnOnce(&mut BatchHeader, &mut Vec<u8>)) -> Bytes {
    let (mut header, mut body) = (*batch.header(), body_of(batch));
    change(&mut header, &mut body);
    ValidBatch::seal(header, body.into()).to_bytes()
}

fn records_of(batch: &ValidBatch) -> Vec<Record> {
    batch.records().map(Result::unwrap).collect()
}

fn accepted(bytes: Bytes, rules: &Rules) -> ValidBatch {
    let batch = validate(bytes, rules, NOW).unwrap();
    batch.to_batch().verify_crc().unwrap();
    batch
}

fn refusal(bytes: impl Into<Bytes>) -> ErrorCode {
    validate(bytes.into(), &Rules::default(), NOW).unwrap_err().code
}
