//! The produce path: from a client's bytes to a batch that a log may append.
//!
//! The checks run in Kafka's order and give its error codes, so a batch with two faults gets the same answer
//! from both. A good batch costs one checksum and one walk over its records, and is not copied. It is
//! written anew only if the topic has another codec, or its records are not numbered from 0.

use bytes::Bytes;

use super::compress::Compressor;
use super::header::{CODEC_BITS, DELETE_HORIZON, LOG_APPEND_TIME, MAGIC, MAGIC_AT, PREFIX_SIZE};
use super::inflate::{Inflater, Limits};
use super::record::{ENDLESS_LENGTH, Prefix};
use super::source::{Plain, Source};
use super::{
    BatchError, BatchHeader, Codec, Compression, Invalid, RecordBatch, RecordError, TimestampType, ValidBatch,
};
use crate::{ErrorCode, Offset};

/// The most records that one refusal names. A small batch can inflate to millions of bad ones.
pub const MAX_RECORD_ERRORS: usize = 1000;
/// The length of an empty message in format 0, the shortest that any format allows.
const MIN_LENGTH: i32 = 14;
const CODEC_AT: usize = 22;
const NO_TIMESTAMP: i64 = -1;

/// What a topic's settings and the request's version ask of a batch. The default is Kafka's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rules {
    /// `max.message.bytes`. It holds for the batch as sent and as stored.
    pub max_batch_bytes: usize,
    /// `compression.type` with its level. `None` keeps the producer's.
    pub codec: Option<Codec>,
    pub timestamp_type: TimestampType,
    pub timestamp_before_max_ms: i64,
    pub timestamp_after_max_ms: i64,
    /// Whether `cleanup.policy` includes `compact`.
    pub require_keys: bool,
    /// False before version 7 of Produce (KIP-110).
    pub allow_zstd: bool,
}

impl Default for Rules {
    fn default() -> Self {
        Self {
            max_batch_bytes: (1 << 20) + PREFIX_SIZE,
            codec: None,
            timestamp_type: TimestampType::CreateTime,
            timestamp_before_max_ms: i64::MAX,
            timestamp_after_max_ms: 60 * 60 * 1000,
            require_keys: false,
            allow_zstd: true,
        }
    }
}

/// Whether [`validate`] would run a codec, and so belongs on a thread that may block. It reads one byte.
pub fn is_heavy(records: &[u8], rules: &Rules) -> bool {
    codec_id(records) != 0 || rules.codec.is_some_and(|codec| codec.compression != Compression::None)
}

/// Checks that `records` is exactly one batch in format 2, without reading past its header.
///
/// [`validate`] starts with this. Kafka runs it earlier than the rest, before it looks at the partition.
pub fn check_framing(records: &[u8], allow_zstd: bool) -> Result<(), Invalid> {
    let Some((size, magic)) = frame(records)? else {
        return Err(invalid_record(format!("the {} bytes of records hold no whole batch", records.len())));
    };
    if magic != MAGIC {
        return Err(BatchError::Magic(magic).into());
    }
    if !allow_zstd && Compression::from_id(codec_id(records))? == Compression::Zstd {
        let message = "zstd needs version 7 or later of Produce";
        return Err(Invalid::new(ErrorCode::UNSUPPORTED_COMPRESSION_TYPE, message));
    }
    // Part of a second batch is dropped and not refused.
    match frame(&records[size..])? {
        Some(_) => Err(invalid_record("a partition takes one batch in each request, and got more")),
        None => Ok(()),
    }
}

/// Validates a producer's records for one partition.
///
/// The result carries the topic's timestamp type and a largest timestamp computed here, since some clients
/// leave it unset. Under log-append time that is `now_ms`.
pub fn validate(records: Bytes, rules: &Rules, now_ms: i64) -> Result<ValidBatch, Invalid> {
    validate_within(Limits::produced(rules.max_batch_bytes), records, rules, now_ms)
}

/// The same in little time and memory. `None` if the batch may need more of either, and so [`validate`].
pub fn validate_if_modest(records: Bytes, rules: &Rules, now_ms: i64) -> Option<Result<ValidBatch, Invalid>> {
    let fits = records.len() <= rules.max_batch_bytes;
    let outcome = validate_within(Limits::modest(records.len()), records, rules, now_ms);
    let is_open = fits && outcome.as_ref().is_err_and(|invalid| invalid.code == ErrorCode::MESSAGE_TOO_LARGE);
    (!is_open).then_some(outcome)
}

fn validate_within(
    limits: Limits,
    records: Bytes,
    rules: &Rules,
    now_ms: i64,
) -> Result<ValidBatch, Invalid> {
    check_framing(&records, rules.allow_zstd)?;
    let batch = RecordBatch::parse(records).map_err(|_| {
        Invalid::new(ErrorCode::CORRUPT_MESSAGE, "the batch's length is too little for its own header")
    })?;
    let sent = batch.header();
    if sent.base_offset != Offset(0) {
        return Err(invalid_record(format!(
            "a producer's batch starts at offset 0, not {}",
            sent.base_offset.0
        )));
    }
    check_size(batch.size(), rules, "the batch has")?;
    batch.verify_crc()?;
    let compression = sent.compression()?;
    check_header(sent)?;

    let mut body = batch.body();
    let survey = match compression {
        Compression::None => {
            survey(&mut Plain::new(&body), sent, rules, now_ms).map_err(|error| match error {
                // The one fault of a record for which Kafka has no specific code.
                ENDLESS_LENGTH => Invalid::new(ErrorCode::UNKNOWN_SERVER_ERROR, error.to_string()),
                _ => error.into(),
            })?
        }
        _ => survey(&mut Inflater::new(sent, body.clone(), limits)?, sent, rules, now_ms)?,
    };
    survey.offenders.verdict()?;

    let mut header = *sent;
    (header.attributes, header.max_timestamp) = match rules.timestamp_type {
        TimestampType::CreateTime => (sent.attributes & !LOG_APPEND_TIME, survey.max_timestamp),
        TimestampType::LogAppendTime => (sent.attributes | LOG_APPEND_TIME, now_ms),
    };
    // Only a cleaner sets a horizon. A producer's would let its tombstones go at once.
    header.attributes &= !DELETE_HORIZON;
    let codec = rules.codec.unwrap_or(compression.into());
    if codec.compression != compression || !survey.numbered_from_zero {
        let compressor = Compressor::new(codec, survey.inflated_size);
        body = rewrite(&mut Inflater::new(sent, body, limits)?, sent.record_count, compressor, rules)?;
        header.attributes = header.attributes & !CODEC_BITS | codec.compression as i16;
    } else if header == *sent {
        return Ok(ValidBatch::sealed(header, body));
    }
    Ok(ValidBatch::seal(header, body))
}

/// The size and format of the batch that starts `bytes`, in any format. `None` if it is not all there.
fn frame(bytes: &[u8]) -> Result<Option<(usize, i8)>, BatchError> {
    let Some(&[.., a, b, c, d]) = bytes.first_chunk::<PREFIX_SIZE>() else { return Ok(None) };
    let length = i32::from_be_bytes([a, b, c, d]);
    if length < MIN_LENGTH {
        return Err(BatchError::Length(length));
    }
    let size = PREFIX_SIZE + length as usize;
    match bytes.get(MAGIC_AT).map(|magic| magic.cast_signed()) {
        Some(magic @ 0..=MAGIC) => Ok((size <= bytes.len()).then_some((size, magic))),
        Some(magic) => Err(BatchError::Magic(magic)),
        None => Ok(None),
    }
}

fn codec_id(records: &[u8]) -> u8 {
    records.get(CODEC_AT).map_or(0, |attributes| attributes & CODEC_BITS as u8)
}

fn invalid_record(message: impl Into<String>) -> Invalid {
    Invalid::new(ErrorCode::INVALID_RECORD, message)
}

fn check_size(size: usize, rules: &Rules, subject: &str) -> Result<(), Invalid> {
    let limit = rules.max_batch_bytes.min(i32::MAX as usize);
    if size <= limit {
        return Ok(());
    }
    let message = format!("{subject} {size} bytes, and the topic's max.message.bytes is {limit}");
    Err(Invalid::new(ErrorCode::MESSAGE_TOO_LARGE, message))
}

fn check_header(header: &BatchHeader) -> Result<(), Invalid> {
    let (count, last_delta, sequence) = (header.record_count, header.last_offset_delta, header.base_sequence);
    let fault = if count <= 0 {
        format!("the batch counts {count} records, and needs at least one")
    } else if last_delta != count - 1 {
        format!("the batch counts {count} records, but its last offset delta is {last_delta}")
    } else if header.is_control() {
        "clients may not write control batches".to_owned()
    } else if header.has_producer_id() && sequence < 0 {
        format!("the batch of producer {} has the negative sequence {sequence}", header.producer_id.0)
    } else {
        return Ok(());
    };
    Err(invalid_record(fault))
}

/// What the walk over well-formed records has learned.
struct Survey {
    offenders: Offenders,
    max_timestamp: i64,
    numbered_from_zero: bool,
    inflated_size: usize,
}

fn survey<S: Source>(
    source: &mut S,
    header: &BatchHeader,
    rules: &Rules,
    now_ms: i64,
) -> Result<Survey, BatchError> {
    let mut max_timestamp = NO_TIMESTAMP;
    let mut numbered_from_zero = true;
    let mut offenders = Offenders::default();
    for index in 0..header.record_count {
        let prefix = Prefix::read(source)?;
        let (key, _) = prefix.read_fields(source, S::skip, |(), _| ())?;
        let timestamp = header.timestamp_at(prefix.timestamp_delta);
        if let Some(offence) = Offence::find(key.is_some(), timestamp, header, rules, now_ms) {
            offenders.add(index, offence);
        }
        // Not `timestamp`: a producer's claim of log-append time is cleared, which uncovers the deltas.
        max_timestamp = max_timestamp.max(header.base_timestamp.wrapping_add(prefix.timestamp_delta));
        numbered_from_zero &= prefix.offset_delta == index;
    }
    source.expect_end()?;
    Ok(Survey { offenders, max_timestamp, numbered_from_zero, inflated_size: source.position() })
}

/// Streams the records of a surveyed batch into `compressor`, numbered from 0.
fn rewrite(
    source: &mut Inflater,
    count: i32,
    mut compressor: Compressor,
    rules: &Rules,
) -> Result<Bytes, Invalid> {
    const SUBJECT: &str = "in the topic's compression the batch has at least";
    let mut start = Vec::new();
    for index in 0..count {
        let prefix = Prefix::read(source)?;
        let rest = prefix.remaining(source)?;
        start.clear();
        Prefix::write(&mut start, prefix.timestamp_delta, index, rest);
        compressor.write(&start);
        source.pour(rest, |piece| {
            compressor.write(piece);
            check_size(BatchHeader::SIZE + compressor.size(), rules, SUBJECT)
        })?;
    }
    let body = compressor.finish();
    check_size(BatchHeader::SIZE + body.len(), rules, SUBJECT)?;
    Ok(body.into())
}

/// How a well-formed record breaks its topic's rules.
#[derive(Clone, Copy, Debug, thiserror::Error)]
enum Offence {
    #[error("it has no key, and the topic is compacted")]
    NoKey,
    #[error("its timestamp {0} is further in the past than message.timestamp.before.max.ms={1} allows")]
    TooOld(i64, i64),
    #[error("its timestamp {0} is further in the future than message.timestamp.after.max.ms={1} allows")]
    TooNew(i64, i64),
    #[error("its batch is marked with log-append time, which only a broker may set")]
    BrokerTime,
}

impl Offence {
    #[inline]
    fn find(has_key: bool, timestamp: i64, header: &BatchHeader, rules: &Rules, now_ms: i64) -> Option<Self> {
        if rules.require_keys && !has_key {
            Some(Self::NoKey)
        } else if rules.timestamp_type == TimestampType::LogAppendTime || timestamp == NO_TIMESTAMP {
            (header.timestamp_type() == TimestampType::LogAppendTime).then_some(Self::BrokerTime)
        } else if now_ms.wrapping_sub(timestamp) > rules.timestamp_before_max_ms {
            Some(Self::TooOld(timestamp, rules.timestamp_before_max_ms))
        } else if timestamp.wrapping_sub(now_ms) > rules.timestamp_after_max_ms {
            Some(Self::TooNew(timestamp, rules.timestamp_after_max_ms))
        } else {
            None
        }
    }
}

#[derive(Default)]
struct Offenders {
    named: Vec<RecordError>,
    count: usize,
    any_timestamp: bool,
}

impl Offenders {
    #[cold]
    fn add(&mut self, index: i32, offence: Offence) {
        self.count += 1;
        self.any_timestamp |= !matches!(offence, Offence::NoKey);
        if self.named.len() < MAX_RECORD_ERRORS {
            self.named.push(RecordError { index, message: format!("record {index} is refused: {offence}") });
        }
    }

    fn verdict(self) -> Result<(), Invalid> {
        let Some(first) = self.named.first() else { return Ok(()) };
        let code = if self.any_timestamp { ErrorCode::INVALID_TIMESTAMP } else { ErrorCode::INVALID_RECORD };
        let message = match self.count {
            1 => first.message.clone(),
            count => format!("{} (the first of {count} such records)", first.message),
        };
        Err(Invalid { code, message, record_errors: self.named })
    }
}
