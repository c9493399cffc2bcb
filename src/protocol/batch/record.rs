//! One record, and the one parser of its layout.
//!
//! A record is its length, an unused attributes byte, timestamp and offset as deltas from the batch header,
//! key, value and headers. Every length is a zigzag varint, and a negative one means null.

use bytes::{BufMut, Bytes};

use super::inflate::{Inflater, Limits};
use super::source::{LONG_VARINT, Plain, Source, put_varint, varint_size};
use super::{BatchError, BatchHeader};
use crate::Offset;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    pub offset: Offset,
    /// Milliseconds since the Unix epoch, or -1.
    pub timestamp: i64,
    pub key: Option<Bytes>,
    pub value: Option<Bytes>,
    pub headers: Vec<RecordHeader>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RecordHeader {
    /// Meant to be UTF-8, which no broker checks.
    pub key: Bytes,
    pub value: Option<Bytes>,
}

/// The fields of a record that come before its key.
pub(super) struct Prefix {
    pub timestamp_delta: i64,
    pub offset_delta: i32,
    /// The position in the source at which the record says that it ends.
    end: usize,
}

impl Prefix {
    #[inline]
    pub(super) fn read(source: &mut impl Source) -> Result<Self, BatchError> {
        let length =
            source.varint().map_err(|error| if error == LONG_VARINT { ENDLESS_LENGTH } else { error })?;
        let Ok(length) = usize::try_from(length) else {
            return Err(BatchError::Record("its length is negative"));
        };
        let end = source.position().saturating_add(length);
        let _attributes = source.byte()?;
        Ok(Self { timestamp_delta: source.varlong()?, offset_delta: source.varint()?, end })
    }

    /// Writes the start of a record whose key, value and headers take `rest` bytes.
    pub(super) fn write(out: &mut impl BufMut, timestamp_delta: i64, offset_delta: i32, rest: usize) {
        put_varint(out, Self::length(timestamp_delta, offset_delta, rest) as i64);
        out.put_u8(0);
        put_varint(out, timestamp_delta);
        put_varint(out, offset_delta.into());
    }

    pub(super) fn length(timestamp_delta: i64, offset_delta: i32, rest: usize) -> usize {
        1 + varint_size(timestamp_delta) + varint_size(offset_delta.into()) + rest
    }

    /// The bytes of this record that `source` has yet to give.
    #[inline]
    pub(super) fn remaining(&self, source: &impl Source) -> Result<usize, BatchError> {
        match self.end.checked_sub(source.position()) {
            Some(remaining) => Ok(remaining),
            None => Err(OVERRUN),
        }
    }

    /// Reads key, value and headers. `take` consumes a field of the given length and makes of it what the
    /// caller needs, which for validation is nothing.
    #[inline]
    pub(super) fn read_fields<S: Source, T>(
        &self,
        source: &mut S,
        take: impl Fn(&mut S, usize) -> Result<T, BatchError>,
        mut on_header: impl FnMut(T, Option<T>),
    ) -> Result<(Option<T>, Option<T>), BatchError> {
        let key = self.read_field(source, &take)?;
        let value = self.read_field(source, &take)?;
        let header_count = source.varint()?;
        if header_count < 0 {
            return Err(BatchError::Record("its count of headers is negative"));
        }
        for _ in 0..header_count {
            let Some(name) = self.read_field(source, &take)? else {
                return Err(BatchError::Record("one of its headers has a null key"));
            };
            on_header(name, self.read_field(source, &take)?);
        }
        match self.remaining(source)? {
            0 => Ok((key, value)),
            _ => Err(BatchError::Record("its fields are shorter than its length")),
        }
    }

    #[inline(always)]
    fn read_field<S: Source, T>(
        &self,
        source: &mut S,
        take: &impl Fn(&mut S, usize) -> Result<T, BatchError>,
    ) -> Result<Option<T>, BatchError> {
        let Ok(length) = usize::try_from(source.varint()?) else { return Ok(None) };
        if length > self.remaining(source)? {
            return Err(OVERRUN);
        }
        take(source, length).map(Some)
    }
}

pub(super) const ENDLESS_LENGTH: BatchError = BatchError::Record("its length does not end");
const OVERRUN: BatchError = BatchError::Record("its fields are longer than its length");

/// The records of one batch, in order. It ends after the first error.
///
/// Uncompressed records share the batch's bytes. Compressed ones are inflated one at a time, up to
/// [`MAX_INFLATED_BYTES`](super::MAX_INFLATED_BYTES) in all.
pub struct Records {
    header: BatchHeader,
    left: i32,
    state: State,
}

enum State {
    Plain(Bytes),
    Compressed(Inflater),
    Failed(BatchError),
    Done,
}

impl Records {
    pub(super) fn new(header: BatchHeader, body: Bytes) -> Self {
        let state = match header.record_count {
            ..0 => State::Failed(BatchError::Record("the batch's count of records is negative")),
            // A cleaner leaves batches that are only a header, whatever codec they name.
            0 => State::Done,
            _ if header.is_compressed() => Inflater::new(&header, body, Limits::stored(header.size()))
                .map_or_else(State::Failed, State::Compressed),
            _ => State::Plain(body),
        };
        Self { header, left: header.record_count, state }
    }

    fn read_next(&mut self) -> Result<Option<Record>, BatchError> {
        match &mut self.state {
            State::Done => Ok(None),
            State::Failed(error) => Err(error.clone()),
            State::Plain(rest) if self.left == 0 => Plain::new(rest).expect_end().map(|()| None),
            State::Compressed(source) if self.left == 0 => source.expect_end().map(|()| None),
            State::Plain(rest) => {
                let mut source = Plain::new(rest);
                let record = read_record(&self.header, &mut source, |source, length| {
                    let start = source.position();
                    source.skip(length).map(|()| rest.slice(start..start + length))
                })?;
                *rest = rest.slice(source.position()..);
                Ok(Some(record))
            }
            State::Compressed(source) => read_record(&self.header, source, copy_field).map(Some),
        }
    }
}

impl Iterator for Records {
    type Item = Result<Record, BatchError>;

    fn next(&mut self) -> Option<Self::Item> {
        let next = self.read_next().transpose();
        match next {
            Some(Ok(_)) => self.left -= 1,
            _ => self.state = State::Done,
        }
        next
    }
}

fn read_record<S: Source>(
    header: &BatchHeader,
    source: &mut S,
    take: impl Fn(&mut S, usize) -> Result<Bytes, BatchError>,
) -> Result<Record, BatchError> {
    let prefix = Prefix::read(source)?;
    let mut headers = Vec::new();
    let (key, value) =
        prefix.read_fields(source, take, |key, value| headers.push(RecordHeader { key, value }))?;
    let offset = header.offset_at(prefix.offset_delta);
    Ok(Record { offset, timestamp: header.timestamp_at(prefix.timestamp_delta), key, value, headers })
}

fn copy_field(source: &mut Inflater, length: usize) -> Result<Bytes, BatchError> {
    let mut field = Vec::new();
    source.pour(length, |piece| {
        field.extend_from_slice(piece);
        Ok::<_, BatchError>(())
    })?;
    Ok(field.into())
}
