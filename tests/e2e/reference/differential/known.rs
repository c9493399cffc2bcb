//! The differences that are meant. `docs/compatibility.md` gives the reason for each, under the same title.

use klamm_protocol::ApiKey as K;
use klamm_protocol::codec::Tree;
use klamm_requests::{Asked, Listener, Step, field};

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

/// Whether each answer to this API has a known difference.
pub fn is_never_alike(listener: Listener, key: K) -> bool {
    match key {
        K::API_VERSIONS | K::SASL_HANDSHAKE => true,
        // Kafka fails on each that it should refuse, and no snapshot is the same on both.
        K::FETCH_SNAPSHOT => true,
        // Kafka's controller lists them, and has no handler.
        K::DESCRIBE_DELEGATION_TOKEN | K::DESCRIBE_USER_SCRAM_CREDENTIALS => listener == Listener::Controller,
        _ => false,
    }
}

const SETTERS: [K; 2] = [K::ALTER_CONFIGS, K::INCREMENTAL_ALTER_CONFIGS];
const UNSEEN: &str = "A fenced producer that asks for a new epoch";

/// Whether a request that both have answered alike may have left them in different states. It may if it is from
/// a fenced producer, if the scene then has the id of another, or if it makes Kafka count a member's protocol twice.
pub fn parts_unseen(step: &Step, asked: &Asked, answer: &Tree) -> bool {
    let is_fenced =
        ["PRODUCER_FENCED", "INVALID_PRODUCER_EPOCH"].iter().any(|code| show(answer).contains(code));
    let names_another = asked.oddities.iter().any(|it| it.path == "transactional_id");
    let repeats_protocol = asked.oddities.iter().any(|it| it.path == "protocols");
    step.api.key == K::INIT_PRODUCER_ID && (is_fenced || names_another) || repeats_protocol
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
        self.is_odd(field, is_below(-1))
    }

    fn has_entries(&self, count: usize) -> bool {
        self.is_odd("", |value| matches!(value, Tree::List(entries) if entries.len() == count))
    }

    fn is_in_length(&self) -> bool {
        self.has(" with [", " with [")
    }
}

fn is_below(bound: i64) -> impl Fn(&Tree) -> bool {
    move |value| matches!(value, Tree::Whole(number) if *number < bound)
}

const fn harmless(title: &'static str, applies: fn(&Case) -> bool) -> Known {
    Known { title, verdict: Verdict::Harmless, applies }
}

const fn parts(title: &'static str, applies: fn(&Case) -> bool) -> Known {
    Known { title, verdict: Verdict::Parts, applies }
}

const KNOWN: &[Known] = &[
    parts("A request that Kafka fails on", |case| {
        let is_odd = !case.asked.oddities.is_empty();
        case.has("", "UNKNOWN_SERVER_ERROR")
            || is_odd && (case.has("", "\"closes\"") || case.has("", "\"waits\""))
    }),
    harmless("An entry with nothing in it", |case| {
        let is_hollow = |side: &str| side.trim_end_matches("}]").ends_with("[]");
        let is_left_out =
            case.is_in_length() && is_hollow(&case.difference.ours) && is_hollow(&case.difference.theirs);
        let is_unread = case.is(&[K::ALTER_PARTITION, K::ALTER_PARTITION_REASSIGNMENTS])
            && case.is_odd("topics", |_| true);
        case.has_entries(0) && (is_left_out || is_unread) || case.is(&[K::ELECT_LEADERS]) && is_left_out
    }),
    parts("A name that comes twice", |case| {
        case.has_entries(2)
            && (case.is_in_length() || case.has("INVALID_REQUEST", "") || case.is(&[K::LEAVE_GROUP]))
    }),
    parts("A negative timeout", |case| {
        case.is_negative("timeout_ms") && case.has("", "REQUEST_TIMED_OUT")
            || case.is_odd("max_wait_ms", is_below(0))
    }),
    harmless("An epoch below -1", |case| {
        case.is_negative("leader_epoch") || case.is_negative("last_fetched_epoch")
    }),
    harmless("Two faults in one request", |case| {
        let codes = [
            (K::PRODUCE, "INVALID_TXN_STATE", "OUT_OF_ORDER_SEQUENCE_NUMBER"),
            (K::PRODUCE, "INVALID_REQUIRED_ACKS", "TRANSACTION_ABORTABLE"),
            (K::WRITE_TXN_MARKERS, "INVALID_REQUEST", "INVALID_PRODUCER_EPOCH"),
            (K::CONSUMER_GROUP_HEARTBEAT, "INVALID_REGULAR_EXPRESSION", "UNKNOWN_MEMBER_ID"),
            (K::ALTER_REPLICA_LOG_DIRS, "INVALID_TOPIC_EXCEPTION", "UNKNOWN_TOPIC_OR_PARTITION"),
            (K::INCREMENTAL_ALTER_CONFIGS, "INVALID_REQUEST", "INVALID_CONFIG"),
        ];
        codes.into_iter().any(|(key, ours, theirs)| case.is(&[key]) && case.has(ours, theirs))
            && (case.is(&[K::PRODUCE]) || !case.asked.oddities.is_empty())
    }),
    harmless("A batch that is no part of its producer's open transaction", |case| {
        field(&case.asked.request, "transactional_id") == Some(&Tree::Null)
            && case.has("INVALID_TXN_STATE", "NONE")
    }),
    harmless("A verification at version 4 that fails", |case| {
        case.is(&[K::ADD_PARTITIONS_TO_TXN])
            && case.step.version == 4
            && case.has("INVALID_TXN_STATE", "ABORTABLE")
    }),
    parts("A member that joins without topics", |case| {
        case.is_in("member_epoch") && case.is_odd("subscribed_topic_names", |_| true)
    }),
    harmless("The other fields of a refusal", |case| {
        let Difference { ours, theirs, .. } = case.difference;
        case.is(&[K::PRODUCE]) && case.is_in("log_start_offset") && theirs == "-1"
            || case.is_in("aborted_transactions") && case.has("null", "[]")
            || case.is_in("timestamp_ms") && ours == "-1" && theirs == "0"
            || case.is_in("principal_name") && case.is_odd("principal_type", |_| true)
            || case.is_in("current_leader")
                && (case.is(&[K::UPDATE_RAFT_VOTER]) || case.is_odd("replica_id", |_| true))
    }),
    parts("A value that means nothing", |case| {
        let fields = ["entries.ops.value", "markers.producer_id", "owner_principal_type"];
        let is_nonsense = fields.iter().any(|field| case.is_odd(field, |_| true));
        (is_nonsense || case.is(&[K::DESCRIBE_ACLS, K::DELETE_ACLS])) && case.has("INVALID_", "NONE")
    }),
    parts("An unknown broker setting", |case| {
        case.is(&SETTERS) && case.is_odd("configs.name", |_| true) && case.has("INVALID_REQUEST", "NONE")
    }),
    parts("A bad change of settings that is sent to a controller", |case| {
        let is_odd = !case.asked.oddities.is_empty();
        case.is(&SETTERS)
            && case.step.listener == Listener::Controller
            && is_odd
            && case.has("INVALID_REQUEST", "")
    }),
    harmless("Klamm's own settings", |case| case.is(&[K::DESCRIBE_CONFIGS]) && case.has("\"klamm.", "")),
    harmless("A topic that Metadata creates", |case| {
        case.is(&[K::METADATA]) && case.has("NONE", "UNKNOWN_TOPIC_OR_PARTITION")
    }),
    harmless("The time of a retried batch", |case| {
        case.is_in("log_append_time_ms") && case.has("-1", "<stamp>")
    }),
    parts("A transaction that was aborted by force", |case| case.has("", "never ends the transaction")),
    parts("A producer that fences itself", |case| {
        case.is(&[K::INIT_PRODUCER_ID]) && case.is_in("producer_epoch")
    }),
    harmless("A second login", |case| case.is(&[K::SASL_HANDSHAKE]) && case.has("", "ILLEGAL_SASL_STATE")),
    harmless("A fetch of the metadata log", |case| {
        (case.step.api.key, case.step.listener) == (K::FETCH, Listener::Controller)
            && (case.step.version == 12 || case.is_in("node_endpoints") || case.is_in("log_start_offset"))
    }),
    harmless("The list of APIs and features", |case| {
        let lists = ["api_keys", "supported_features", "finalized_features"];
        case.is(&[K::API_VERSIONS]) && lists.iter().any(|list| case.difference.path.starts_with(list))
    }),
];

#[test]
fn each_known_difference_is_documented() {
    let page = include_str!("../../../../docs/compatibility.md");
    for title in KNOWN.iter().map(|known| known.title).chain([UNSEEN]) {
        assert!(page.contains(&format!("| {title} |")), "docs/compatibility.md lacks {title:?}");
    }
}
