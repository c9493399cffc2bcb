//! The differences that are meant. `docs/compatibility.md` gives the reason for each, under the same title.

use klamm_protocol::ApiKey as K;
use klamm_protocol::codec::Tree;
use klamm_requests::{Asked, Listener, Step};

use super::answer::{Difference, show};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    /// The two brokers are still in the same state.
    Harmless,
    /// They may not be, so the episode ends.
    Parts,
    Unknown,
}

pub struct Case<'a> {
    pub step: &'a Step,
    pub asked: &'a Asked,
    pub difference: &'a Difference,
}

pub struct Known {
    pub title: &'static str,
    pub verdict: Verdict,
    applies: fn(&Case) -> bool,
}

pub fn find(case: &Case) -> Option<&'static Known> {
    KNOWN.iter().find(|known| (known.applies)(case))
}

/// Each answer of these has a known difference.
pub const NEVER_ALIKE: [K; 1] = [K::API_VERSIONS];

/// Whether a request that both have answered alike may have left them in different states.
pub fn parts_unseen(step: &Step, asked: &Asked, answer: &Tree) -> bool {
    let is_fenced =
        ["PRODUCER_FENCED", "INVALID_PRODUCER_EPOCH"].iter().any(|code| show(answer).contains(code));
    let names_another = asked.oddities.iter().any(|it| it.path == "transactional_id");
    // "A fenced producer that asks for a new epoch"
    step.api.key == K::INIT_PRODUCER_ID && (is_fenced || names_another)
}

impl Case<'_> {
    fn is(&self, keys: &[K]) -> bool {
        keys.contains(&self.step.api.key)
    }

    /// Whether the difference is in a field of this name.
    fn is_in(&self, field: &str) -> bool {
        self.difference.path.rsplit('.').next().is_some_and(|name| name.ends_with(field))
    }

    fn has(&self, ours: &str, theirs: &str) -> bool {
        self.difference.ours.contains(ours) && self.difference.theirs.contains(theirs)
    }

    /// Whether a field of this name has an odd value for which `holds`.
    fn is_odd(&self, field: &str, holds: impl Fn(&Tree) -> bool) -> bool {
        self.asked.oddities.iter().any(|it| it.path.ends_with(field) && holds(&it.value))
    }

    fn is_negative(&self, field: &str) -> bool {
        self.is_odd(field, |value| matches!(value, Tree::Whole(..-1)))
    }

    fn has_entries(&self, count: usize) -> bool {
        self.is_odd("", |value| matches!(value, Tree::List(entries) if entries.len() == count))
    }

    fn is_in_length(&self) -> bool {
        self.has(" with [", " with [")
    }
}

const fn harmless(title: &'static str, applies: fn(&Case) -> bool) -> Known {
    Known { title, verdict: Verdict::Harmless, applies }
}

const fn parts(title: &'static str, applies: fn(&Case) -> bool) -> Known {
    Known { title, verdict: Verdict::Parts, applies }
}

const KNOWN: &[Known] = &[
    parts("A request that Kafka fails on", |case| {
        let fails = ["UNKNOWN_SERVER_ERROR", "\"closes\"", "\"waits\""].iter().any(|how| case.has("", how));
        fails && (!case.asked.oddities.is_empty() || case.has("", "UNKNOWN_SERVER_ERROR"))
    }),
    parts("A transaction that was aborted by force", |case| case.has("", "never ends the transaction")),
    parts("The epoch after a producer fences itself", |case| {
        case.is(&[K::INIT_PRODUCER_ID]) && case.is_in("producer_epoch")
    }),
    harmless("The other fields of a refusal", |case| {
        case.is(&[K::PRODUCE]) && case.is_in("log_start_offset") && case.difference.theirs == "-1"
            || case.is_in("aborted_transactions") && case.has("null", "[]")
            || case.is_in("timestamp_ms") && case.difference.ours == "-1" && case.difference.theirs == "0"
    }),
    harmless("A second login", |case| case.is(&[K::SASL_HANDSHAKE]) && case.has("", "ILLEGAL_SASL_STATE")),
    harmless("Two faults in a change of settings", |case| {
        case.is(&[K::ALTER_CONFIGS, K::INCREMENTAL_ALTER_CONFIGS])
            && case.step.listener == Listener::Controller
            && case.has("INVALID_REQUEST", "")
            && !case.has("", "NONE")
    }),
    harmless("An entry with nothing in it", |case| {
        let is_hollow = |side: &str| side.ends_with("[]}]") || side.ends_with("with []");
        case.is_in_length()
            && is_hollow(&case.difference.ours)
            && is_hollow(&case.difference.theirs)
            && (case.has_entries(0) || case.is(&[K::ELECT_LEADERS]))
    }),
    parts("A name that comes twice", |case| {
        case.has_entries(2) && (case.is_in_length() || case.has("INVALID_REQUEST", ""))
    }),
    parts("A negative timeout", |case| case.is_negative("timeout_ms") && case.has("", "REQUEST_TIMED_OUT")),
    harmless("A leader epoch below -1", |case| case.is_negative("leader_epoch")),
    harmless("The time of a retried batch", |case| {
        case.is_in("log_append_time_ms") && case.has("-1", "<stamp>")
    }),
    harmless("A topic that Metadata creates", |case| {
        case.is(&[K::METADATA]) && case.has("NONE", "UNKNOWN_TOPIC_OR_PARTITION")
    }),
    harmless("An ACL filter with an unknown code", |case| {
        case.is(&[K::DESCRIBE_ACLS, K::DELETE_ACLS]) && case.has("INVALID_REQUEST", "NONE")
    }),
    harmless("The list of APIs", |case| {
        case.is(&[K::API_VERSIONS])
            && (case.difference.path.starts_with("api_keys") || case.has("", "share.version"))
    }),
];
