//! The types of settings: how text becomes a value, and how a value is shown. Both follow Kafka's
//! `ConfigDef`.

use std::collections::BTreeSet;
use std::fmt;

/// A setting's type. The numbers are those of DescribeConfigs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(i8)]
pub enum Kind {
    Bool = 1,
    Text = 2,
    Int = 3,
    Short = 4,
    Long = 5,
    Double = 6,
    List = 7,
    Class = 8,
    Password = 9,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Value {
    Bool(bool),
    Whole(i64),
    Double(f64),
    Text(String),
    List(Vec<String>),
}

impl Kind {
    pub(crate) fn parse(self, text: &str) -> Option<Value> {
        let text = trim(text);
        Some(match self {
            Self::Bool => Value::Bool(text.to_ascii_lowercase().parse().ok()?),
            Self::Short => Value::Whole(text.parse::<i16>().ok()?.into()),
            Self::Int => Value::Whole(text.parse::<i32>().ok()?.into()),
            Self::Long => Value::Whole(text.parse().ok()?),
            Self::Double => Value::Double(parse_double(text)?),
            Self::Text | Self::Class | Self::Password => Value::Text(text.to_owned()),
            Self::List if text.is_empty() => Value::List(Vec::new()),
            Self::List => Value::List(text.split(',').map(|item| trim(item).to_owned()).collect()),
        })
    }
}

/// Java's `trim`, and the no-break spaces that come with text copied from a web page.
pub(crate) fn trim(text: &str) -> &str {
    text.trim_matches(|c: char| c <= ' ' || c.is_whitespace())
}

fn parse_double(text: &str) -> Option<f64> {
    match text {
        "Infinity" | "+Infinity" => Some(f64::INFINITY),
        _ => text
            .strip_suffix(['d', 'D', 'f', 'F'])
            .unwrap_or(text)
            .parse()
            .ok()
            .filter(|n: &f64| n.is_finite()),
    }
}

impl Value {
    pub(crate) fn without_repeats(mut self) -> Self {
        if let Self::List(items) = &mut self {
            let mut seen = BTreeSet::new();
            items.retain(|item| seen.insert(item.clone()));
        }
        self
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool(value) => value.fmt(f),
            Self::Whole(value) => value.fmt(f),
            Self::Text(value) => value.fmt(f),
            Self::List(items) => items.join(",").fmt(f),
            // Java's notation, because tools compare these as text.
            Self::Double(value) if value.is_infinite() => f.write_str("Infinity"),
            Self::Double(value) if *value == 0.0 || (1e-3..1e7).contains(&value.abs()) => {
                write!(f, "{value:?}")
            }
            Self::Double(value) => match format!("{value:E}") {
                text if text.contains('.') => f.write_str(&text),
                text => f.write_str(&text.replace('E', ".0E")),
            },
        }
    }
}

/// A Rust type that a view reads a setting as.
pub(crate) trait FromValue: Sized {
    fn from_value(value: Value) -> Option<Self>;
}

macro_rules! from_value {
    ($($type:ty => $variant:ident),*) => {$(
        impl FromValue for $type {
            fn from_value(value: Value) -> Option<Self> {
                let Value::$variant(inner) = value else { return None };
                inner.try_into().ok()
            }
        }
    )*};
}
from_value!(bool => Bool, i16 => Whole, i32 => Whole, i64 => Whole, f64 => Double);
from_value!(String => Text, Vec<String> => List);
