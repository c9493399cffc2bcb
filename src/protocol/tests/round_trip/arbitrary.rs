//! Arbitrary messages as bytes. This is a second encoder, driven by a schema and sharing no code with the
//! first, and it writes only what the first would: so decoding and encoding must give the same bytes back.

use klamm_protocol::codec::{FieldSchema, Schema, Type};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

type Encoded = BoxedStrategy<Vec<u8>>;

/// A runner that tries the same cases on every run.
pub fn seeded_runner(cases: u32) -> TestRunner {
    let rng_seed = RngSeed::Fixed(0x4b6c_616d);
    TestRunner::new(Config { cases, rng_seed, failure_persistence: None, ..Config::default() })
}

pub fn message(schema: &Schema, version: i16) -> Encoded {
    structure(schema.fields, Place { version, flexible: schema.flexible.contains(version), tagged: false })
}

#[derive(Clone, Copy)]
struct Place {
    version: i16,
    flexible: bool,
    /// A tagged field is left out while it has its default, so a value in one must be unlike any default.
    tagged: bool,
}

fn structure(fields: &[FieldSchema], place: Place) -> Encoded {
    let mut present: Vec<_> = fields.iter().filter(|field| field.versions.contains(place.version)).collect();
    present.sort_by_key(|field| field.tag);
    let (mut fixed, mut tagged) = (Vec::new(), Vec::new());
    for schema in present {
        match schema.tag {
            None => fixed.push(field(schema, place)),
            Some(tag) => tagged.push(proptest::option::of(
                field(schema, Place { tagged: true, ..place })
                    .prop_map(move |value| [varint(tag as usize), varint(value.len()), value].concat()),
            )),
        }
    }
    (fixed, tagged)
        .prop_map(move |(mut parts, tagged)| {
            if place.flexible {
                parts.push(varint(tagged.iter().flatten().count()));
                parts.extend(tagged.into_iter().flatten());
            }
            parts.concat()
        })
        .boxed()
}

fn field(schema: &FieldSchema, mut place: Place) -> Encoded {
    place.flexible &= !schema.classic;
    let some = value(schema.ty, place);
    if !schema.nullable.contains(place.version) {
        return some;
    }
    let (null, some) = match schema.ty {
        Type::Struct(_) => (vec![0xff], some.prop_map(|fields| [vec![1], fields].concat()).boxed()),
        ty => (length(ty, -1, place), some),
    };
    if place.tagged { some } else { prop_oneof![1 => Just(null), 3 => some].boxed() }
}

fn value(ty: Type, place: Place) -> Encoded {
    let least = usize::from(place.tagged);
    let number = |width: usize| match place.tagged {
        true => vec(3..0x7f_u8, width).boxed(),
        false => {
            prop_oneof![1 => Just(vec![0; width]), 1 => Just(vec![0xff; width]), 4 => vec(any::<u8>(), width)]
                .boxed()
        }
    };
    let prefixed = move |count: usize, content: Vec<u8>| [length(ty, count as i32, place), content].concat();
    match ty {
        Type::Bool => vec(least as u8..=1, 1).boxed(),
        Type::Int8 => number(1),
        Type::Int16 | Type::Uint16 => number(2),
        Type::Int32 => number(4),
        Type::Int64 => number(8),
        Type::Uuid => number(16),
        Type::Float64 => proptest::num::f64::NORMAL.prop_map(|float| float.to_be_bytes().to_vec()).boxed(),
        Type::String => vec(any::<char>(), least..6)
            .prop_map(String::from_iter)
            .prop_map(move |text| prefixed(text.len(), text.into_bytes()))
            .boxed(),
        // Long enough for a compact length of two bytes.
        Type::Bytes | Type::Records => (any::<u8>(), least..200)
            .prop_map(move |(first, count)| prefixed(count, (0..count).map(|n| first ^ n as u8).collect()))
            .boxed(),
        Type::Array(entry) => vec(value(*entry, place), least..3)
            .prop_map(move |entries| prefixed(entries.len(), entries.concat()))
            .boxed(),
        Type::Struct(fields) => structure(fields, place),
    }
}

fn length(ty: Type, length: i32, place: Place) -> Vec<u8> {
    match ty {
        _ if place.flexible => varint((length + 1) as usize),
        Type::String => (length as i16).to_be_bytes().to_vec(),
        _ => length.to_be_bytes().to_vec(),
    }
}

fn varint(value: usize) -> Vec<u8> {
    match value {
        0..0x80 => vec![value as u8],
        _ => [vec![value as u8 | 0x80], varint(value >> 7)].concat(),
    }
}
