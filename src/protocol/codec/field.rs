//! How each type of field is laid out.

use bytes::Bytes;

use super::{DecodeError, Reader, Type, Versions, Writer};
use crate::Uuid;

/// Kafka's longest string, in bytes, in either encoding.
const MAX_STRING: usize = i16::MAX as usize;
/// An array reserves no more entries than this before they have been seen.
const MAX_RESERVED_ENTRIES: usize = 256;

/// The version being read or written.
#[derive(Clone, Copy, Debug)]
pub struct Format {
    pub version: i16,
    pub flexible: bool,
}

impl Format {
    pub(crate) fn classic(self) -> Self {
        Self { flexible: false, ..self }
    }
}

pub trait Field: Sized {
    const TYPE: Type;

    fn put(&self, writer: &mut Writer, format: Format);

    fn get(reader: &mut Reader, format: Format) -> Result<Self, DecodeError>;

    /// Reads a value that may be null. A struct says so in a marker byte.
    fn get_nullable(reader: &mut Reader, format: Format) -> Result<Option<Self>, DecodeError> {
        if i8::get(reader, format)? < 0 { Ok(None) } else { Self::get(reader, format).map(Some) }
    }
}

/// The record batches of one partition.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Records {
    Bytes(Bytes),
    /// Bytes that the sender supplies as it writes, from a file. `slot` is its own name for them.
    /// A decoder never yields this.
    Spliced {
        slot: usize,
        len: usize,
    },
}

impl Records {
    /// The bytes of a decoded message. Spliced records have none.
    pub fn into_bytes(self) -> Bytes {
        match self {
            Self::Bytes(bytes) => bytes,
            Self::Spliced { .. } => Bytes::new(),
        }
    }
}

impl Default for Records {
    fn default() -> Self {
        Self::Bytes(Bytes::new())
    }
}

impl From<Bytes> for Records {
    fn from(bytes: Bytes) -> Self {
        Self::Bytes(bytes)
    }
}

/// Lays a newtype out as the value inside it.
macro_rules! transparent_field {
    ($name:ident($inner:ty)) => {
        impl $crate::codec::Field for $name {
            const TYPE: $crate::codec::Type = <$inner as $crate::codec::Field>::TYPE;

            #[inline]
            fn put(&self, writer: &mut $crate::codec::Writer, format: $crate::codec::Format) {
                self.0.put(writer, format);
            }

            #[inline]
            fn get(
                reader: &mut $crate::codec::Reader,
                format: $crate::codec::Format,
            ) -> Result<Self, $crate::codec::DecodeError> {
                <$inner>::get(reader, format).map(Self)
            }
        }
    };
}
pub(crate) use transparent_field;

macro_rules! fixed_width {
    ($($type:ty: $schema:ident, $to_bytes:expr, $from_bytes:expr;)*) => {$(
        impl Field for $type {
            const TYPE: Type = Type::$schema;

            #[inline]
            fn put(&self, writer: &mut Writer, _: Format) {
                writer.raw(&$to_bytes(*self));
            }

            #[inline]
            fn get(reader: &mut Reader, _: Format) -> Result<Self, DecodeError> {
                reader.array().map($from_bytes)
            }
        }
    )*};
}

fixed_width! {
    bool: Bool, |value| [u8::from(value)], |[byte]| byte != 0;
    i8: Int8, i8::to_be_bytes, i8::from_be_bytes;
    i16: Int16, i16::to_be_bytes, i16::from_be_bytes;
    u16: Uint16, u16::to_be_bytes, u16::from_be_bytes;
    i32: Int32, i32::to_be_bytes, i32::from_be_bytes;
    i64: Int64, i64::to_be_bytes, i64::from_be_bytes;
    f64: Float64, f64::to_be_bytes, f64::from_be_bytes;
    Uuid: Uuid, |id: Uuid| id.0.to_be_bytes(), |bytes| Uuid(u128::from_be_bytes(bytes));
}

/// A value that starts with its length, where a negative length means null.
pub trait Prefixed: Sized + Default {
    const TYPE: Type;

    fn length(&self) -> usize;

    fn put_body(&self, writer: &mut Writer, format: Format);

    fn get_body(reader: &mut Reader, format: Format, length: usize) -> Result<Self, DecodeError>;
}

fn put_length(ty: Type, length: Option<usize>, writer: &mut Writer, format: Format) {
    let length = length.map_or(-1, |length| i32::try_from(length).expect("a field is smaller than a frame"));
    match (format.flexible, ty) {
        (true, _) => writer.unsigned_varint(length.wrapping_add(1).cast_unsigned()),
        (false, Type::String) => (length as i16).put(writer, format),
        (false, _) => length.put(writer, format),
    }
}

fn get_length(ty: Type, reader: &mut Reader, format: Format) -> Result<Option<usize>, DecodeError> {
    let length = match (format.flexible, ty) {
        (true, _) => i64::from(reader.unsigned_varint()?) - 1,
        (false, Type::String) => i16::get(reader, format)?.into(),
        (false, _) => i32::get(reader, format)?.into(),
    };
    Ok(usize::try_from(length).ok())
}

impl<T: Prefixed> Field for T {
    const TYPE: Type = <T as Prefixed>::TYPE;

    fn put(&self, writer: &mut Writer, format: Format) {
        put_length(<T as Prefixed>::TYPE, Some(self.length()), writer, format);
        self.put_body(writer, format);
    }

    fn get(reader: &mut Reader, format: Format) -> Result<Self, DecodeError> {
        Self::get_nullable(reader, format)?.ok_or(DecodeError::Null)
    }

    fn get_nullable(reader: &mut Reader, format: Format) -> Result<Option<Self>, DecodeError> {
        let length = get_length(<T as Prefixed>::TYPE, reader, format)?;
        length.map(|length| T::get_body(reader, format, length)).transpose()
    }
}

/// A nullable struct starts with a marker byte; anything else, with its length.
impl<T: Field> Field for Option<T> {
    const TYPE: Type = T::TYPE;

    fn put(&self, writer: &mut Writer, format: Format) {
        match (self, T::TYPE) {
            (None, Type::Struct(_)) => (-1_i8).put(writer, format),
            (None, ty) => put_length(ty, None, writer, format),
            (Some(value), Type::Struct(_)) => {
                1_i8.put(writer, format);
                value.put(writer, format);
            }
            (Some(value), _) => value.put(writer, format),
        }
    }

    fn get(reader: &mut Reader, format: Format) -> Result<Self, DecodeError> {
        T::get_nullable(reader, format)
    }
}

pub(crate) fn put_option<T: Field + Default>(
    value: &Option<T>,
    writer: &mut Writer,
    format: Format,
    nullable: Versions,
) {
    match value {
        _ if nullable.contains(format.version) => value.put(writer, format),
        Some(value) => value.put(writer, format),
        None => T::default().put(writer, format),
    }
}

pub(crate) fn get_option<T: Field>(
    reader: &mut Reader,
    format: Format,
    nullable: Versions,
) -> Result<Option<T>, DecodeError> {
    if nullable.contains(format.version) {
        Option::get(reader, format)
    } else {
        T::get(reader, format).map(Some)
    }
}

/// A string that is too long to send is cut. Only our own messages, which quote input, can be.
impl Prefixed for String {
    const TYPE: Type = Type::String;

    fn length(&self) -> usize {
        self.floor_char_boundary(MAX_STRING)
    }

    fn put_body(&self, writer: &mut Writer, _: Format) {
        writer.raw(&self.as_bytes()[..self.length()]);
    }

    fn get_body(reader: &mut Reader, _: Format, length: usize) -> Result<Self, DecodeError> {
        if length > MAX_STRING {
            return Err(DecodeError::Length(length as i64));
        }
        // Java replaces bad UTF-8 too, and clients rely on it for their ids.
        Ok(Self::from_utf8_lossy(reader.slice(length)?).into_owned())
    }
}

impl Prefixed for Bytes {
    const TYPE: Type = Type::Bytes;

    fn length(&self) -> usize {
        self.len()
    }

    fn put_body(&self, writer: &mut Writer, _: Format) {
        writer.raw(self);
    }

    /// A copy, because these are kept, and a slice would keep the whole receive buffer with them.
    fn get_body(reader: &mut Reader, _: Format, length: usize) -> Result<Self, DecodeError> {
        reader.slice(length).map(Self::copy_from_slice)
    }
}

impl Prefixed for Records {
    const TYPE: Type = Type::Records;

    fn length(&self) -> usize {
        match self {
            Self::Bytes(bytes) => bytes.len(),
            Self::Spliced { len, .. } => *len,
        }
    }

    fn put_body(&self, writer: &mut Writer, _: Format) {
        match *self {
            Self::Bytes(ref bytes) => writer.raw(bytes),
            Self::Spliced { slot, len } => writer.splice(slot, len),
        }
    }

    fn get_body(reader: &mut Reader, _: Format, length: usize) -> Result<Self, DecodeError> {
        reader.shared(length).map(Self::Bytes)
    }
}

impl<T: Field> Prefixed for Vec<T> {
    const TYPE: Type = Type::Array(&T::TYPE);

    fn length(&self) -> usize {
        self.len()
    }

    fn put_body(&self, writer: &mut Writer, format: Format) {
        for entry in self {
            entry.put(writer, format);
        }
    }

    fn get_body(reader: &mut Reader, format: Format, count: usize) -> Result<Self, DecodeError> {
        reader.expect_entries(count)?;
        let mut entries = Self::with_capacity(count.min(MAX_RESERVED_ENTRIES));
        for _ in 0..count {
            entries.push(T::get(reader, format)?);
        }
        Ok(entries)
    }
}
