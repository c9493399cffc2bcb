//! A message decoded by its schema alone, for showing it to a person.

use bytes::Bytes;

use super::{DecodeError, Field, FieldSchema, Format, Reader, Schema, Type};
use crate::Uuid;

#[derive(Clone, Debug, PartialEq)]
pub enum Tree {
    Null,
    Bool(bool),
    Whole(i64),
    Float(f64),
    Text(String),
    Bytes(Bytes),
    List(Vec<Self>),
    /// Only the fields that were stored.
    Struct(Vec<(&'static str, Self)>),
}

impl Schema {
    pub fn read(&self, reader: &mut Reader, version: i16) -> Result<Tree, DecodeError> {
        if !self.versions.contains(version) {
            return Err(DecodeError::Version { message: self.name, version });
        }
        read(Type::Struct(self.fields), reader, self.format(version))
    }
}

fn read(ty: Type, reader: &mut Reader, format: Format) -> Result<Tree, DecodeError> {
    Ok(match ty {
        Type::Bool => Tree::Bool(Field::get(reader, format)?),
        Type::Int8 => Tree::Whole(i8::get(reader, format)?.into()),
        Type::Int16 => Tree::Whole(i16::get(reader, format)?.into()),
        Type::Uint16 => Tree::Whole(u16::get(reader, format)?.into()),
        Type::Int32 => Tree::Whole(i32::get(reader, format)?.into()),
        Type::Int64 => Tree::Whole(Field::get(reader, format)?),
        Type::Float64 => Tree::Float(Field::get(reader, format)?),
        Type::Uuid => Tree::Text(Uuid::get(reader, format)?.to_string()),
        Type::String => String::get_nullable(reader, format)?.map_or(Tree::Null, Tree::Text),
        Type::Bytes | Type::Records => Bytes::get_nullable(reader, format)?.map_or(Tree::Null, Tree::Bytes),
        Type::Array(item) => {
            let count = match format.flexible {
                true => i64::from(reader.unsigned_varint()?) - 1,
                false => i32::get(reader, format)?.into(),
            };
            let Ok(count) = usize::try_from(count) else { return Ok(Tree::Null) };
            reader.expect_entries(count)?;
            Tree::List((0..count).map(|_| read(*item, reader, format)).collect::<Result<_, _>>()?)
        }
        Type::Struct(fields) => {
            let present = || fields.iter().filter(|field| field.versions.contains(format.version));
            let mut values = Vec::new();
            for field in present().filter(|field| field.tag.is_none()) {
                values.push((field.name, read_field(field, reader, format)?));
            }
            if format.flexible {
                reader.tagged(&mut |tag, reader| {
                    if let Some(field) = present().find(|field| field.tag == Some(tag)) {
                        values.push((field.name, read_field(field, reader, format)?));
                    }
                    Ok(())
                })?;
            }
            Tree::Struct(values)
        }
    })
}

fn read_field(field: &FieldSchema, reader: &mut Reader, format: Format) -> Result<Tree, DecodeError> {
    // The one record with a tagged struct that may be null says so through its type, which a schema does not show.
    let may_be_null = field.nullable.contains(format.version) || field.name == "classic_member_metadata";
    if matches!(field.ty, Type::Struct(_)) && may_be_null && i8::get(reader, format)? <= 0 {
        return Ok(Tree::Null);
    }
    read(field.ty, reader, if field.classic { format.classic() } else { format })
}
