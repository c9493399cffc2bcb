//! A group's own settings, over the broker's (KIP-848).

use std::time::Duration;

use klamm_clock::millis;

use crate::describe::{Description, Synonym, synonyms};
use crate::error::quote;
use crate::layers::{self, Layers, Overrides, Source};
use crate::node::NodeConfig;
use crate::table::broker::*;
use crate::table::{self, Key, Setting, group};
use crate::value::Value;

/// What a group of the consumer protocol runs with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GroupSettings {
    pub session_timeout: Duration,
    pub heartbeat_interval: Duration,
    /// The least time between two assignments.
    pub assignment_interval: Duration,
}

impl NodeConfig {
    /// The settings of a group that has these overrides in the metadata log. One that is outside this broker's
    /// bounds counts as the nearer bound.
    pub fn group_settings(
        &self,
        overrides: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    ) -> GroupSettings {
        let (layers, overrides) = (&self.layers, layers::keep(overrides, group::find));
        let time = |own: Key<i32>, [default, min, max]: [Key<i32>; 3]| {
            millis(match overrides.get(own.name).and_then(|text| text.trim().parse::<i32>().ok()) {
                Some(ms) => ms.max(layers.get(min)).min(layers.get(max)),
                None => layers.get(default),
            })
        };
        GroupSettings {
            session_timeout: time(
                group::CONSUMER_SESSION_TIMEOUT_MS,
                [
                    GROUP_CONSUMER_SESSION_TIMEOUT_MS,
                    GROUP_CONSUMER_MIN_SESSION_TIMEOUT_MS,
                    GROUP_CONSUMER_MAX_SESSION_TIMEOUT_MS,
                ],
            ),
            heartbeat_interval: time(
                group::CONSUMER_HEARTBEAT_INTERVAL_MS,
                [
                    GROUP_CONSUMER_HEARTBEAT_INTERVAL_MS,
                    GROUP_CONSUMER_MIN_HEARTBEAT_INTERVAL_MS,
                    GROUP_CONSUMER_MAX_HEARTBEAT_INTERVAL_MS,
                ],
            ),
            assignment_interval: time(
                group::CONSUMER_ASSIGNMENT_INTERVAL_MS,
                [
                    GROUP_CONSUMER_ASSIGNMENT_INTERVAL_MS,
                    GROUP_CONSUMER_MIN_ASSIGNMENT_INTERVAL_MS,
                    GROUP_CONSUMER_MAX_ASSIGNMENT_INTERVAL_MS,
                ],
            ),
        }
    }

    /// A group's settings, for DescribeConfigs.
    pub fn describe_group(
        &self,
        overrides: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    ) -> Vec<Description> {
        let overrides = layers::keep(overrides, group::find);
        let entries = group::SETTINGS.iter().map(|setting| {
            let own =
                |text: &str, source| Synonym { name: setting.name.into(), value: Some(text.into()), source };
            let mut all = Vec::from_iter(overrides.get(setting.name).map(|text| own(text, Source::Group)));
            all.extend(setting.inherits.iter().flat_map(|(name, _)| synonyms(&self.layers, name, false)));
            all.extend(setting.default.map(|text| own(text, Source::Default)));
            Description::of(setting, value(&self.layers, &overrides, setting), all)
        });
        entries.collect()
    }
}

fn value(layers: &Layers, overrides: &Overrides, setting: &Setting) -> Option<Value> {
    match overrides.get(setting.name).and_then(|text| setting.parse(text).ok()) {
        Some(Value::Whole(number)) => {
            let [min, max] = bounds(layers, setting.name).map(|bound| bound.map(|(_, at)| at));
            Some(Value::Whole(number.max(min.unwrap_or(i64::MIN)).min(max.unwrap_or(i64::MAX))))
        }
        Some(other) => Some(other),
        None => layers.inherited(setting).0,
    }
}

/// The broker settings that bound the group setting `name` from below and above, with their values.
fn bounds(layers: &Layers, name: &str) -> [Option<(&'static str, i64)>; 2] {
    ["min", "max"].map(|side| {
        let (protocol, rest) = name.split_once('.')?;
        let bound = find(&format!("group.{protocol}.{side}.{}", rest.trim_start_matches("num.")))?;
        match layers.value(bound)? {
            Value::Whole(number) => Some((bound.name, number)),
            _ => None,
        }
    })
}

/// Whether `number` lies within the broker's bounds for the group setting `name`.
pub(crate) fn check_bounds(layers: &Layers, name: &str, number: i64) -> Result<(), String> {
    match bounds(layers, name) {
        [Some((bound, min)), _] if number < min => Err(format!("expected at least {bound}, which is {min}")),
        [_, Some((bound, max))] if number > max => Err(format!("expected at most {bound}, which is {max}")),
        _ => Ok(()),
    }
}

/// Checks the overrides that a client wants a group to have.
pub(crate) fn check(layers: &Layers, overrides: &Overrides) -> Result<(), String> {
    for (name, text) in overrides {
        let setting = group::find(name).ok_or_else(|| table::unknown("group", name, group::SETTINGS))?;
        let checked = setting.parse(text).and_then(|value| match value {
            Value::Whole(number) => check_bounds(layers, name, number),
            _ => Ok(()),
        });
        checked.map_err(|why| format!("Invalid value {} for {name}: {why}.", quote(text)))?;
    }
    for protocol in ["consumer", "share", "streams"] {
        let names = ["session.timeout.ms", "heartbeat.interval.ms"].map(|rest| format!("{protocol}.{rest}"));
        let values = names.each_ref().map(|name| value(layers, overrides, group::find(name)?));
        if let [Some(Value::Whole(session)), Some(Value::Whole(heartbeat))] = values
            && session <= heartbeat
        {
            return Err(format!("{} ({session}) must exceed {} ({heartbeat}).", names[0], names[1]));
        }
    }
    Ok(())
}
