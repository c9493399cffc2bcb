//! The action `alter`, read and written: `alter WHAT KEY=VALUE ... [OPTION=true ...]`.
//!
//! A change is taken only if the checks can follow it, so a slip of the pen is a mistake in the plan. One that is
//! meant to be refused has to say so.

use std::fmt;

use klamm_config::Known;

use super::settings;
use super::words::{Line, Reading, Word, expected, listing};
use super::write::option;
use crate::configs::keys::{
    self, CLEANUP_POLICY, CONNECTION_RATE, MIN_ISR, NO_SUCH_SETTING, PRODUCER_RATE, UNCLEAN_ELECTION,
};
use crate::configs::{ANONYMOUS, CLIENT, Edit, Entity, USER};
use crate::ghost::Durability;
use crate::plan::{Alteration, EXTRA_PORT, EXTRA_PORTS, GENEROUS_RATE, METER, Plan, Profile, Scope};

const SCOPES: &str =
    "topic:NAME, broker, cluster, quota:client:ID, quota:user:NAME or quota:client:ID:user:NAME";
/// In place of a value it deletes the setting, and in place of a name it means any.
const DEFAULT: &str = "default";
const BROKER_RETENTION: &str = "log.retention.ms";
/// Below it, connections can wait so long that those who give up and come again keep the queue full.
const LEAST_CONNECTION_RATE: i64 = 20;
/// Above it, no connection waits.
const AMPLE_CONNECTION_RATE: i64 = 1_000;

pub(super) fn read(line: &mut Line, plan: &Plan) -> Reading<Alteration> {
    let what = line.plain(SCOPES)?;
    let (mut alteration, mut words) = (Alteration::new(read_scope(&what, plan)?, Vec::new()), Vec::new());
    for word in line.pairs() {
        match word.key() {
            "replace" => alteration.replaces = word.flag()?,
            "validate-only" => alteration.validates_only = word.flag()?,
            "invalid" => alteration.is_invalid = word.flag()?,
            _ => words.push(word),
        }
    }
    let mut has_flaw = false;
    for word in &words {
        let (key, edit) = read_edit(word);
        if alteration.edits.iter().any(|(earlier, _)| *earlier == key) {
            return Err(word.name_slip("this line has the setting already; keep one of the two"));
        } else if alteration.replaces && !matches!(edit, Edit::Set(_)) {
            return Err(word.name_slip("with replace=true a setting is given a value or left out"));
        }
        match flaw(&alteration.scope, &key, &edit) {
            Some(_) if alteration.is_invalid => has_flaw = true,
            Some(flaw) => return Err(word.name_slip(flaw)),
            None => obstacle(&alteration.scope, &key, &edit).map_or(Ok(()), |it| Err(word.name_slip(it)))?,
        }
        alteration.edits.push((key, edit));
    }
    let is_compacted = |name: &String| {
        let topic = plan.topics.iter().filter(|topic| topic.name == *name);
        topic.flat_map(|topic| &topic.settings).any(|(key, _)| key == CLEANUP_POLICY)
    };
    let problem = match &alteration.scope {
        Scope::Quota(_) if alteration.replaces => "quotas are changed one by one; remove replace=true",
        Scope::Topic(name) if alteration.replaces && is_compacted(name) => {
            "the checks cannot follow the loss of its cleanup.policy; remove replace=true"
        }
        _ if words.is_empty() && !alteration.replaces => "expected KEY=VALUE after this",
        _ if alteration.is_invalid && !has_flaw => "nothing is wrong with this change; remove invalid=true",
        _ => return Ok(alteration),
    };
    Err(what.slip(problem))
}

fn read_scope(word: &Word, plan: &Plan) -> Reading<Scope> {
    let part = |kind: &str, name: &str| {
        let name = if name == "anonymous" && kind == USER { ANONYMOUS } else { name };
        (kind.to_owned(), (name != DEFAULT).then(|| name.to_owned()))
    };
    let pieces = Vec::from_iter(word.value().split(':'));
    Ok(match pieces[..] {
        _ if pieces.contains(&"") => return Err(word.slip(format_args!("expected {SCOPES}"))),
        ["broker"] => Scope::Broker,
        ["cluster"] => Scope::Cluster,
        ["topic", name] => {
            let names = Vec::from_iter(plan.topics.iter().map(|topic| topic.name.as_str()));
            if !names.contains(&name) {
                return Err(word.slip(format_args!("no such topic; {}", expected(name, &names))));
            }
            Scope::Topic(name.to_owned())
        }
        ["quota", "client", id] => Scope::Quota(vec![part(CLIENT, id)]),
        ["quota", "user", name] => Scope::Quota(vec![part(USER, name)]),
        ["quota", "client", id, "user", name] => Scope::Quota(vec![part(CLIENT, id), part(USER, name)]),
        _ => return Err(word.slip(format_args!("expected {SCOPES}"))),
    })
}

fn read_edit(word: &Word) -> (String, Edit) {
    let (key, value) = (word.key(), settings::spelling(word.value()));
    let (key, edit) = match (key.strip_suffix('+'), key.strip_suffix('-')) {
        (Some(key), _) => (key, Edit::Append(value)),
        (_, Some(key)) => (key, Edit::Subtract(value)),
        _ if value == DEFAULT => (key, Edit::Delete),
        _ => (key, Edit::Set(value)),
    };
    (key.to_owned(), edit)
}

/// Why the cluster has to refuse this edit.
fn flaw(scope: &Scope, name: &str, edit: &Edit) -> Option<String> {
    let is_of_nodes = matches!(scope, Scope::Broker | Scope::Cluster);
    let flaw = match (scope.key(name), edit) {
        // Its range is not that of the topics' setting.
        (_, Edit::Set(value)) if name == BROKER_RETENTION && value.parse::<i64>().is_ok() => return None,
        (Some(key), Edit::Set(value)) if !value.is_empty() && !key.takes(value) => {
            "it cannot have this value"
        }
        (None, Edit::Set(_)) if is_of_nodes && keys::is_read_only(name) => {
            "it is read-only on a running node"
        }
        (None, Edit::Set(_)) if name == NO_SUCH_SETTING => "there is no such setting",
        _ => return None,
    };
    Some(format!("{flaw}; correct it, or add invalid=true to see the change refused"))
}

/// Why the simulator cannot make this edit.
fn obstacle(scope: &Scope, name: &str, edit: &Edit) -> Option<String> {
    let number = |value: &str| value.parse::<i64>().ok().filter(|number| number.to_string() == value);
    match (scope.key(name), edit) {
        (None, _) if name == EXTRA_PORT && *scope == Scope::Broker => {
            let is_port = |value: &String| EXTRA_PORTS.iter().any(|port| port.to_string() == *value);
            let is_fine = *edit == Edit::Delete || matches!(edit, Edit::Set(value) if is_port(value));
            (!is_fine).then(|| format!("expected {}", listing(EXTRA_PORTS.map(|it| it.to_string()).into_iter().chain([DEFAULT.into()]))))
        }
        (None, _) if Known::broker_setting(name) == Known::Secret => Some("a plan holds no secrets; remove this".into()),
        (None, _) => {
            let all = keys::TOPIC_KEYS.iter().chain(&keys::NODE_KEYS).chain(&keys::QUOTA_KEYS);
            let names = all.flat_map(|key| [Some(key.name), key.broker_name().filter(|it| *it != key.name)]);
            let names = Vec::from_iter(names.flatten().filter(|name| scope.key(name).is_some()));
            Some(format!("the simulator follows no change of this; {}", expected(name, &names)))
        }
        (Some(key), _) if key.name == CLEANUP_POLICY => Some("the simulator follows no change of this".into()),
        (Some(_), Edit::Delete) => None,
        (Some(key), Edit::Append(items) | Edit::Subtract(items)) => {
            (!key.is_list() || !key.takes(items)).then(|| "+= and -= are for lists, such as 0:1,0:2".into())
        }
        (Some(_), Edit::Set(value)) if value.is_empty() => Some("expected a value after the =".into()),
        (Some(key), Edit::Set(value)) => match (scope, number(value)) {
            (_, None) => value.parse::<i64>().is_ok().then(|| "write the number without a + or leading zeros".into()),
            (Scope::Quota(entity), Some(rate)) => (rate < GENEROUS_RATE && !is_one_producer(entity, name)).then(|| {
                format!("below {GENEROUS_RATE}, the simulated clients bear only the {PRODUCER_RATE} of one client id")
            }),
            (_, Some(..LEAST_CONNECTION_RATE)) if name == CONNECTION_RATE => {
                Some(format!("the simulated clients need {LEAST_CONNECTION_RATE} or more"))
            }
            (_, Some(..=-2 | 0)) if name == BROKER_RETENTION => Some("expected -1, or 1 or more".into()),
            (_, Some(count)) if count > i32::MAX.into() && !key.name.starts_with("retention.") => {
                Some(format!("the simulator runs only up to {}", i32::MAX))
            }
            _ => {
                let need = settings::unmet_need(key.name, value).map(|need| format!("the simulated clients need {need}"));
                need.or_else(|| settings::oversize(name, value))
            }
        },
    }
}

fn is_one_producer(entity: &Entity, key: &str) -> bool {
    key == PRODUCER_RATE && entity.iter().any(|(kind, name)| kind == CLIENT && name.is_some())
}

/// Whether a run that makes this change still keeps the profile's promise.
pub(super) fn suits(profile: Profile, alteration: &Alteration) -> bool {
    let sets =
        |key: &str, value: &str| alteration.edits.contains(&(key.to_owned(), Edit::Set(value.to_owned())));
    let breaks_promise = match &alteration.scope {
        Scope::Quota(entity) => {
            profile == Profile::Calm
                && alteration.numbers(PRODUCER_RATE).any(|rate| rate < GENEROUS_RATE)
                && !entity.contains(&(CLIENT.to_owned(), Some(METER.to_owned())))
        }
        _ if profile.durability() != Durability::Lossy && sets(UNCLEAN_ELECTION, "true") => true,
        _ if profile == Profile::Calm => {
            alteration.numbers(CONNECTION_RATE).any(|rate| rate < AMPLE_CONNECTION_RATE)
        }
        // The budget counts on the ELR, which a new minimum clears. With the ELR no broker has its own.
        scope => profile == Profile::Budgeted && *scope != Scope::Broker && alteration.moves(MIN_ISR),
    };
    !alteration.is_meant() || !breaks_promise
}

/// All that follows the action's name.
impl fmt::Display for Alteration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.scope {
            Scope::Topic(name) => write!(f, "topic:{name}")?,
            Scope::Broker => f.write_str("broker")?,
            Scope::Cluster => f.write_str("cluster")?,
            Scope::Quota(entity) => {
                f.write_str("quota")?;
                for (kind, name) in entity {
                    let name = name.as_deref().unwrap_or(DEFAULT).to_lowercase();
                    write!(f, ":{}:{name}", if kind == CLIENT { "client" } else { kind })?;
                }
            }
        }
        for (key, edit) in &self.edits {
            match edit {
                Edit::Set(value) => write!(f, " {key}={value}"),
                Edit::Delete => write!(f, " {key}={DEFAULT}"),
                Edit::Append(items) => write!(f, " {key}+={items}"),
                Edit::Subtract(items) => write!(f, " {key}-={items}"),
            }?;
        }
        option(f, "replace", self.replaces, false)?;
        option(f, "validate-only", self.validates_only, false)?;
        option(f, "invalid", self.is_invalid, false)
    }
}
