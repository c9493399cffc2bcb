//! The values that a setting admits beyond its type, and the same in words.

use regex_lite::Regex;

use super::Setting;
use crate::providers::whole_match;
use crate::value::{Kind, Value};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Rule {
    Any,
    Range(i64, i64),
    /// From zero to this.
    Fraction(f64),
    /// In a list, this holds for each item.
    OneOf(&'static [&'static str]),
    OneOfAnyCase(&'static [&'static str]),
    /// The Java classes whose behaviour Klamm has.
    BuiltIn(&'static [&'static str]),
    GzipLevel,
    /// `*`, or `partition:broker` pairs.
    ReplicaPairs,
    /// `earliest`, `latest`, or `by_duration:` and a duration (KIP-1106).
    OffsetReset,
    /// Each item is `ATTRIBUTE=PATTERN`.
    ClientPatterns,
}

const CLIENT_ATTRIBUTES: [&str; 6] = [
    "client_id",
    "client_instance_id",
    "client_software_name",
    "client_software_version",
    "client_source_address",
    "client_source_port",
];

impl Setting {
    pub(super) fn admit(&self, value: Value) -> Option<Value> {
        let admitted = match (&value, self.rule) {
            (Value::Whole(n), Rule::Range(min, max)) => (min..=max).contains(n),
            (Value::Whole(n), Rule::GzipLevel) => matches!(n, -1 | 1..=9),
            (Value::Double(n), Rule::Fraction(max)) => (0.0..=max).contains(n),
            (Value::Text(text), _) => self.admits_word(text) && !(self.non_empty && text.is_empty()),
            (Value::List(items), Rule::ReplicaPairs) => {
                return (items.concat() == "*" || items.iter().all(|item| is_replica_pair(item)))
                    .then_some(value);
            }
            (Value::List(items), _) if items.is_empty() => !self.non_empty,
            (Value::List(items), _) => items.iter().all(|item| !item.is_empty() && self.admits_word(item)),
            _ => true,
        };
        admitted.then(|| value.without_repeats())
    }

    fn admits_word(&self, word: &str) -> bool {
        match self.rule {
            Rule::OneOf(words) => words.contains(&word),
            Rule::BuiltIn(classes) => word.is_empty() || classes.contains(&word),
            Rule::OneOfAnyCase(words) => words.iter().any(|known| known.eq_ignore_ascii_case(word)),
            Rule::OffsetReset => {
                matches!(word, "earliest" | "latest")
                    || word.strip_prefix("by_duration:").is_some_and(is_duration)
            }
            Rule::ClientPatterns => word.split_once('=').is_some_and(|(attribute, pattern)| {
                CLIENT_ATTRIBUTES.contains(&attribute.trim()) && whole_match(pattern.trim()).is_ok()
            }),
            _ => true,
        }
    }

    /// Completes "expected ...".
    pub fn expectation(&self) -> String {
        let (least, most) = match self.kind {
            Kind::Short => (i16::MIN.into(), i16::MAX.into()),
            Kind::Int => (i32::MIN.into(), i32::MAX.into()),
            _ => (i64::MIN, i64::MAX),
        };
        let whole = |min: i64, max: i64| format!("a whole number from {min} to {}", max.min(most));
        match (self.kind, self.rule) {
            (_, Rule::Range(min, max)) => whole(min, max),
            (_, Rule::Fraction(max)) => format!("a number from 0 to {max}"),
            (_, Rule::BuiltIn(classes)) => {
                format!("{}, because Klamm cannot load Java classes", classes.join(" or "))
            }
            (_, Rule::GzipLevel) => "a level from 1 to 9, or -1 for gzip's default".into(),
            (_, Rule::ReplicaPairs) => "* or a comma-separated list of partition:broker pairs".into(),
            (_, Rule::OffsetReset) => {
                "earliest, latest, or by_duration: and a duration such as P1DT2H".into()
            }
            (_, Rule::ClientPatterns) => {
                format!("a list of NAME=PATTERN, with names out of {}", CLIENT_ATTRIBUTES.join(", "))
            }
            (Kind::List, Rule::OneOf(words)) => format!("a comma-separated list out of {}", words.join(", ")),
            (_, Rule::OneOf(words) | Rule::OneOfAnyCase(words)) => format!("one of {}", words.join(", ")),
            (Kind::Bool, _) => "true or false".into(),
            (Kind::Short | Kind::Int | Kind::Long, _) => whole(least, most),
            (Kind::Double, _) => "a number".into(),
            (Kind::List, _) if self.non_empty => {
                "a comma-separated list of one or more items, none empty".into()
            }
            (Kind::List, _) => "a comma-separated list with no empty item".into(),
            (Kind::Text | Kind::Class | Kind::Password, _) => "text that is not empty".into(),
        }
    }
}

/// ISO 8601's `PnDTnHnMn.nS`, with at least one part.
fn is_duration(text: &str) -> bool {
    let form =
        Regex::new(r"(?i)^P(\d+D)?(T(\d+H)?(\d+M)?(\d+([.,]\d{0,9})?S)?)?$").expect("the pattern is valid");
    form.is_match(text) && !text.ends_with(['P', 'p', 'T', 't'])
}

fn is_replica_pair(item: &str) -> bool {
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    item.is_empty()
        || item.split_once(':').is_some_and(|(partition, id)| is_number(partition) && is_number(id))
}
