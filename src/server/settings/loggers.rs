//! Log levels that change while a node runs (KIP-412).
//!
//! They belong to the process, as its log does, and last until it ends. A logger without a level of its own has that
//! of the nearest one above it.

use std::sync::atomic::{AtomicUsize, Ordering};

use klamm_config::{Change, Description, Edit, Source};
use klamm_protocol::{ErrorCode, Refusal};
use tracing::{Level, Metadata};

const ROOT: &str = "root";

/// Each is a module, with dots for its separators. A logger comes before those below it.
const LOGGERS: [&str; 16] = [
    ROOT,
    "klamm",
    "klamm.controller",
    "klamm.group",
    "klamm.log",
    "klamm.net",
    "klamm.server",
    "klamm.server.api",
    "klamm.server.api.rights",
    "klamm.server.broker",
    "klamm.server.control",
    "klamm.server.coordinator",
    "klamm.server.node",
    "klamm.server.security",
    "klamm.server.settings",
    "klamm.txn",
];

/// From the quietest. Nothing is logged as fatal: such an error ends the process, which then prints it.
const LEVELS: [&str; 6] = ["FATAL", "ERROR", "WARN", "INFO", "DEBUG", "TRACE"];
const INHERITED: usize = LEVELS.len();
const DEFAULT: usize = 3;

/// For each logger, an index into [`LEVELS`] or else [`INHERITED`].
static CHOSEN: [AtomicUsize; LOGGERS.len()] = [const { AtomicUsize::new(INHERITED) }; LOGGERS.len()];

/// Sets the level of the root logger.
pub fn set_log_level(level: Level) {
    CHOSEN[0].store(rank(level), Ordering::Relaxed);
}

/// The filter for the process's log. Its answers may be cached for each call site: a change asks again.
pub fn is_logged(event: &Metadata<'_>) -> bool {
    rank(*event.level()) <= level_of(&event.target().replacen('_', ".", 1).replace("::", "."))
}

fn rank(level: Level) -> usize {
    LEVELS.iter().position(|name| *name == level.as_str()).unwrap_or(DEFAULT)
}

fn level_of(name: &str) -> usize {
    let is_above = |logger: &str| {
        logger == ROOT
            || name.strip_prefix(logger).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    };
    let above = LOGGERS.iter().zip(&CHOSEN).filter(|(logger, _)| is_above(logger));
    above
        .map(|(_, level)| level.load(Ordering::Relaxed))
        .rfind(|level| *level != INHERITED)
        .unwrap_or(DEFAULT)
}

pub(crate) fn describe() -> Vec<Description> {
    let entries = LOGGERS.into_iter().map(|name| Description {
        name: name.to_owned(),
        value: Some(LEVELS[level_of(name)].to_owned()),
        source: Source::Logger,
        kind: None,
        sensitive: false,
        read_only: false,
        synonyms: Vec::new(),
    });
    entries.collect()
}

/// Makes all of a change, or none of it.
pub(crate) fn alter(change: &Change<'_>, validate_only: bool) -> Result<(), Refusal> {
    let planned: Vec<_> =
        change.edits.iter().map(|(name, edit)| plan(name, *edit)).collect::<Result<_, _>>()?;
    if !validate_only {
        for (logger, level) in planned {
            let shown = LEVELS.get(level).unwrap_or(&"that of the logger above it");
            tracing::warn!("a client sets the log level of {} to {shown}", LOGGERS[logger]);
            CHOSEN[logger].store(level, Ordering::Relaxed);
        }
        tracing::callsite::rebuild_interest_cache();
    }
    Ok(())
}

fn plan(name: &str, edit: Edit<'_>) -> Result<(usize, usize), Refusal> {
    let find = |what, wanted: &str, known: &[&str]| {
        known.iter().position(|name| *name == wanted).ok_or_else(|| {
            let message = format!("Expected a {what} out of {}, not {wanted:?}.", known.join(", "));
            Refusal::new(ErrorCode::INVALID_CONFIG, message)
        })
    };
    let malformed = |message| Err(Refusal::new(ErrorCode::INVALID_REQUEST, message));
    match edit {
        Edit::Set(level) => Ok((find("logger", name, &LOGGERS)?, find("level", level, &LEVELS)?)),
        Edit::Delete if name == ROOT => malformed("The root logger always has a level; set another."),
        Edit::Delete => Ok((find("logger", name, &LOGGERS)?, INHERITED)),
        Edit::Append(_) | Edit::Subtract(_) => malformed("A log level can only be set or deleted."),
    }
}
