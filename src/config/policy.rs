//! The operator's rules for new topics and changed settings, in place of Kafka's policy classes (KIP-108, KIP-133).
//!
//! A line is `SUBJECT = ALLOWED`. The file has no escapes, so that a regular expression reads as it is written.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use klamm_protocol::{ErrorCode, Refusal};
use regex_lite::Regex;

use crate::change::ResourceKind;
use crate::error::{ConfigError, quote};
use crate::overrides::{Scope, changeable};
use crate::properties::decode_text;
use crate::providers::{may_be_provided, whole_match};
use crate::table::{self, Setting, broker, group, topic};
use crate::value::{Kind, Value, trim};

const NAME: &str = "topic.name";
const PARTITIONS: &str = "topic.partitions";
const REPLICATION_FACTOR: &str = "topic.replication.factor";
const RETENTION: [&str; 4] =
    ["topic.retention.ms", "topic.retention.bytes", "broker.log.retention.ms", "broker.log.retention.bytes"];

/// The default allows everything.
#[derive(Clone, Debug, Default)]
pub struct Policy {
    /// A topic's name has to match one, if there are any.
    names: Vec<(String, Regex)>,
    rules: BTreeMap<String, Rule>,
}

#[derive(Clone, Debug)]
struct Rule {
    line: usize,
    /// As written, for messages.
    text: String,
    kind: Kind,
    /// Inclusive ranges. A single value is both ends of one.
    allowed: Vec<[Option<Value>; 2]>,
}

impl Policy {
    /// Reads the contents of a policy file. `file` is its name, for messages.
    pub fn parse(file: &str, contents: &[u8]) -> Result<Self, ConfigError> {
        let (mut policy, mut problems) = (Self::default(), Vec::new());
        let text = decode_text(contents).replace("\r\n", "\n");
        for (line, number) in text.split(['\n', '\r']).zip(1..) {
            let is_comment = |&(at, _): &(usize, &str)| at == 0 || line[..at].ends_with(char::is_whitespace);
            let line = trim(line.match_indices('#').find(is_comment).map_or(line, |(at, _)| &line[..at]));
            if !line.is_empty()
                && let Err(reason) = policy.add(line, number)
            {
                problems.push(format!("{file}, line {number}: {reason}"));
            }
        }
        ConfigError::check(problems).map(|()| policy)
    }

    fn add(&mut self, text: &str, line: usize) -> Result<(), String> {
        let pair = text.split_once('=').map(|(subject, allowed)| (trim(subject), trim(allowed)));
        let (subject, allowed) =
            pair.ok_or("expected SUBJECT = ALLOWED, such as topic.partitions = 1..100")?;
        if allowed.ends_with('\\') && subject != NAME {
            return Err("a rule cannot go on in the next line, so write it in one, without the \\".into());
        } else if allowed.is_empty() || allowed.starts_with(['"', '\'']) {
            return Err(format!("write what {} may be after the =, without quotes", quote(subject)));
        } else if subject == NAME {
            let pattern = whole_match(allowed)
                .map_err(|error| format!("{} is not a regular expression: {error}", quote(allowed)))?;
            self.names.push((allowed.to_owned(), pattern));
            return Ok(());
        }
        let setting = setting_of(subject)?;
        let kind = setting.map_or(Kind::Int, |setting| setting.kind);
        let items: Vec<_> = allowed.split(',').collect();
        let is_thousands = |item: &&str| item.bytes().take_while(u8::is_ascii_digit).count() == 3;
        if is_number(kind) && items[1..].iter().any(is_thousands) {
            return Err("write numbers without commas, and a space after the comma between two values".into());
        }
        let ranges = items.into_iter().map(trim).map(|item| {
            range(item, kind, setting).map_err(|why| format!("{} for {subject}: {why}", quote(item)))
        });
        let rule = Rule { line, text: allowed.to_owned(), kind, allowed: ranges.collect::<Result<_, _>>()? };
        match self.rules.insert(subject.to_owned(), rule) {
            Some(first) => {
                Err(format!("{subject} has a rule on line {}; list all it may be there", first.line))
            }
            None => Ok(()),
        }
    }

    pub fn rule_count(&self) -> usize {
        self.names.len() + self.rules.len()
    }

    pub fn check_new_topic(
        &self,
        name: &str,
        partitions: usize,
        replicas: usize,
        overrides: &BTreeMap<String, String>,
    ) -> Result<(), Refusal> {
        if !self.names.is_empty() && !self.names.iter().any(|(_, pattern)| pattern.is_match(name)) {
            let rules = Vec::from_iter(self.names.iter().map(|(pattern, _)| format!("{NAME} = {pattern}")));
            return Err(violation(name, &rules.join(", or ")));
        }
        self.check_partitions(partitions)?;
        self.check_replication_factor(replicas)?;
        self.check_values(ResourceKind::Topic, overrides.iter())
    }

    pub fn check_partitions(&self, count: usize) -> Result<(), Refusal> {
        self.check(PARTITIONS, &count.to_string())
    }

    pub fn check_replication_factor(&self, count: usize) -> Result<(), Refusal> {
        self.check(REPLICATION_FACTOR, &count.to_string())
    }

    pub(crate) fn check_values<'a>(
        &self,
        kind: ResourceKind,
        mut values: impl Iterator<Item = (&'a String, &'a String)>,
    ) -> Result<(), Refusal> {
        let prefix = match kind {
            ResourceKind::Topic => "topic",
            ResourceKind::Broker => "broker",
            ResourceKind::Group => "group",
            ResourceKind::Logger | ResourceKind::ClientMetrics => return Ok(()),
        };
        values.try_for_each(|(key, text)| {
            // A key without a rule of its own is bound by that of the setting whose place it takes.
            let base = match kind {
                ResourceKind::Topic if key == topic::INTERNAL_SEGMENT_BYTES.name => topic::SEGMENT_BYTES.name,
                ResourceKind::Broker => table::for_key(key).map_or(key.as_str(), |setting| setting.name),
                _ => key,
            };
            let mut subjects = [key.as_str(), base].into_iter().map(|name| format!("{prefix}.{name}"));
            subjects.find(|it| self.rules.contains_key(it)).map_or(Ok(()), |it| self.check(&it, text))
        })
    }

    fn check(&self, subject: &str, text: &str) -> Result<(), Refusal> {
        let Some(rule) = self.rules.get(subject) else { return Ok(()) };
        let broken = || format!("{subject} = {}", rule.text);
        if may_be_provided(text) {
            let message =
                format!("A variable cannot be held to this rule of the cluster's policy: {}", broken());
            return Err(Refusal::new(ErrorCode::POLICY_VIOLATION, message));
        }
        let is_allowed = |value: &Value| {
            let is_in_order = |low, high| compare(low, high).is_some_and(Ordering::is_le);
            rule.allowed.iter().any(|[low, high]| match is_unlimited(subject, value) {
                // It is above every limit, unless the rule names it.
                true => high.is_none() || low.iter().chain(high).any(|end| is_unlimited(subject, end)),
                false => {
                    low.iter().all(|low| is_in_order(low, value))
                        && high.iter().all(|high| is_in_order(value, high))
                }
            })
        };
        let obeys = rule.kind.parse(text).is_some_and(|value| match value {
            Value::List(items) => {
                !items.is_empty() && items.into_iter().all(|item| is_allowed(&Value::List(vec![item])))
            }
            single => is_allowed(&single),
        });
        if obeys { Ok(()) } else { Err(violation(text, &broken())) }
    }
}

/// Whether `value` is how that setting says "no limit".
fn is_unlimited(subject: &str, value: &Value) -> bool {
    match value {
        Value::Whole(..0) => RETENTION.contains(&subject),
        Value::Double(rate) => {
            *rate <= 0.0
                && subject.strip_prefix("broker.") == Some(broker::LOG_CLEANER_IO_MAX_BYTES_PER_SECOND.name)
        }
        _ => false,
    }
}

/// The setting that a rule is about, or `None` for a count of partitions or replicas.
fn setting_of(subject: &str) -> Result<Option<&'static Setting>, String> {
    const MOST_SLIPS: usize = 2;

    let lower = subject.to_ascii_lowercase();
    let meant = [NAME, PARTITIONS, REPLICATION_FACTOR]
        .into_iter()
        .find(|it| strsim::osa_distance(&lower, it) <= MOST_SLIPS);
    let setting = match subject.split_once('.') {
        _ if subject == PARTITIONS || subject == REPLICATION_FACTOR => return Ok(None),
        _ if meant.is_some() || lower != subject => Err(format!(
            "Unknown subject {}. Did you mean {}?",
            quote(subject),
            quote(meant.unwrap_or(&lower))
        )),
        Some(("topic", key)) => topic::find(key).ok_or_else(|| table::unknown("topic", key, topic::SETTINGS)),
        Some(("group", key)) => group::find(key).ok_or_else(|| table::unknown("group", key, group::SETTINGS)),
        Some(("broker", key)) => changeable(key, Scope::Node),
        _ => Err(format!("{} starts with none of topic., broker. and group.", quote(subject))),
    }?;
    match setting.is_sensitive() {
        true => Err(format!("{subject} is a secret, which a rule would give away")),
        false => Ok(Some(setting)),
    }
}

fn range(item: &str, kind: Kind, setting: Option<&Setting>) -> Result<[Option<Value>; 2], String> {
    let value = |text: &str| match setting {
        Some(setting) if !is_number(kind) && !text.is_empty() => setting.parse(text),
        _ => (kind.parse(text).filter(|_| !text.is_empty()))
            .ok_or_else(|| "expected a value, or for a number LOW..HIGH, LOW.. or ..HIGH".to_owned()),
    };
    let Some((low, high)) = item.split_once("..").filter(|_| is_number(kind)) else {
        return value(item).map(|value| [Some(value.clone()), Some(value)]);
    };
    let end = |text| Some(trim(text)).filter(|text| !text.is_empty()).map(value).transpose();
    match [end(low)?, end(high)?] {
        [Some(low), Some(high)] if compare(&low, &high) == Some(Ordering::Greater) => {
            Err("the range is empty; write the lower end first".into())
        }
        ends => Ok(ends),
    }
}

fn is_number(kind: Kind) -> bool {
    matches!(kind, Kind::Short | Kind::Int | Kind::Long | Kind::Double)
}

/// Only numbers have an order. Other values are equal or apart.
fn compare(one: &Value, other: &Value) -> Option<Ordering> {
    match (one, other) {
        (Value::Whole(one), Value::Whole(other)) => Some(one.cmp(other)),
        (Value::Double(one), Value::Double(other)) => one.partial_cmp(other),
        _ => (one == other).then_some(Ordering::Equal),
    }
}

fn violation(value: &str, rule: &str) -> Refusal {
    let message = format!("{} breaks this rule of the cluster's policy: {rule}", quote(value));
    Refusal::new(ErrorCode::POLICY_VIOLATION, message)
}
