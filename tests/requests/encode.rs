//! The bytes of a message that is given as a tree.

use klamm_protocol::Uuid;
use klamm_protocol::codec::{Field, FieldSchema, Format, Tree, Type, Writer};

/// # Panics
/// If `value` does not have the type.
pub fn put(ty: Type, value: &Tree, writer: &mut Writer, format: Format) {
    match (ty, value) {
        (Type::Bool, Tree::Bool(value)) => value.put(writer, format),
        (Type::Int8, &Tree::Whole(value)) => (value as i8).put(writer, format),
        (Type::Int16 | Type::Uint16, &Tree::Whole(value)) => (value as i16).put(writer, format),
        (Type::Int32, &Tree::Whole(value)) => (value as i32).put(writer, format),
        (Type::Int64, Tree::Whole(value)) => value.put(writer, format),
        (Type::Float64, Tree::Float(value)) => value.put(writer, format),
        (Type::Uuid, Tree::Text(text)) => text.parse::<Uuid>().expect("it is an id").put(writer, format),
        (Type::String, Tree::Text(text)) => text.put(writer, format),
        (Type::String, Tree::Null) => None::<String>.put(writer, format),
        (Type::Bytes | Type::Records, Tree::Bytes(bytes)) => bytes.put(writer, format),
        (Type::Bytes | Type::Records | Type::Array(_), Tree::Null) => None::<Vec<i8>>.put(writer, format),
        (Type::Array(ty), Tree::List(entries)) => {
            match format.flexible {
                true => writer.unsigned_varint(entries.len() as u32 + 1),
                false => (entries.len() as i32).put(writer, format),
            }
            entries.iter().for_each(|entry| put(*ty, entry, writer, format));
        }
        (Type::Struct(fields), Tree::Struct(values)) => put_struct(fields, values, writer, format),
        _ => panic!("{value:?} is no {ty:?}"),
    }
}

fn put_struct(fields: &[FieldSchema], values: &[(&str, Tree)], writer: &mut Writer, format: Format) {
    let mut tagged = Vec::new();
    for (name, value) in values {
        let field = fields.iter().find(|field| field.name == *name).expect("the schema has the field");
        match field.tag {
            None => put_field(field, value, writer, format),
            Some(tag) => {
                let mut apart = Writer::new();
                put_field(field, value, &mut apart, format);
                tagged.push((tag, apart.into_bytes()));
            }
        }
    }
    if format.flexible {
        tagged.sort();
        writer.unsigned_varint(tagged.len() as u32);
        for (tag, bytes) in tagged {
            writer.unsigned_varint(tag);
            writer.unsigned_varint(bytes.len() as u32);
            writer.raw(&bytes);
        }
    }
}

fn put_field(field: &FieldSchema, value: &Tree, writer: &mut Writer, format: Format) {
    if matches!(field.ty, Type::Struct(_)) && field.nullable.contains(format.version) {
        if *value == Tree::Null {
            return (-1_i8).put(writer, format);
        }
        1_i8.put(writer, format);
    }
    put(field.ty, value, writer, format);
}
