//! Answers in a form in which two brokers' can be compared.

use klamm_protocol::batch::batches;
use klamm_protocol::codec::Tree;
use klamm_protocol::{ApiKey as K, ErrorCode, Uuid};
use klamm_requests::{Listener, Scene, Step};

/// Each broker has its own words, and throttles by its own clock.
const UNCOMPARED: [&str; 7] = [
    "error_message",
    "batch_index_error_message",
    "documentation",
    "throttle_time_ms",
    "total_bytes",
    "usable_bytes",
    "finalized_features_epoch",
];
/// Positions in the metadata log, to which each controller writes records of its own.
const OF_METADATA_LOG: [&str; 5] =
    ["high_watermark", "log_end_offset", "last_stable_offset", "records", "observers"];

pub struct Difference {
    /// The names of the fields that lead to it, with dots between them.
    pub path: String,
    pub ours: String,
    pub theirs: String,
}

pub fn mentions(tree: &Tree, code: ErrorCode) -> bool {
    match tree {
        Tree::List(entries) => entries.iter().any(|entry| mentions(entry, code)),
        Tree::Struct(fields) => fields.iter().any(|(name, value)| {
            name.ends_with("error_code") && *value == Tree::Whole(code.0.into()) || mentions(value, code)
        }),
        _ => false,
    }
}

/// Replaces ids and times by what they stand for, sorts lists, and drops what other episodes have left.
pub fn normalise(step: &Step, scene: &Scene, response: Tree) -> Tree {
    let is_of_quorum = step.api.key == K::DESCRIBE_QUORUM
        || (step.api.key, step.listener) == (K::FETCH, Listener::Controller);
    Eye { scene, is_of_quorum }.see("", response)
}

struct Eye<'a> {
    scene: &'a Scene,
    is_of_quorum: bool,
}

impl Eye<'_> {
    fn see(&self, name: &str, tree: Tree) -> Tree {
        let (scene, word) = (self.scene, |word: &str| Tree::Text(format!("<{word}>")));
        match (name, tree) {
            (_, Tree::Struct(mut fields)) => {
                fields.retain(|(name, _)| !UNCOMPARED.contains(name));
                fields.retain(|(name, _)| !self.is_of_quorum || !OF_METADATA_LOG.contains(name));
                Tree::Struct(fields.into_iter().map(|(name, value)| (name, self.see(name, value))).collect())
            }
            (_, Tree::List(entries)) => {
                let mut entries = Vec::from_iter(entries.into_iter().map(|entry| self.see(name, entry)));
                entries.retain(|entry| !self.is_foreign(entry));
                entries.sort_by_cached_key(show);
                Tree::List(entries)
            }
            (_, Tree::Whole(code)) if name.ends_with("error_code") => {
                Tree::Text(ErrorCode(code as i16).to_string())
            }
            ("records", Tree::Bytes(bytes)) => {
                let headers = batches(bytes).filter_map(Result::ok).map(|batch| *batch.header());
                let outline = headers.map(|it| {
                    format!(
                        "[{} {} {} {}]",
                        it.base_offset, it.attributes, it.producer_epoch, it.base_sequence
                    )
                });
                Tree::Text(outline.collect())
            }
            (_, Tree::Whole(ms)) if ms == scene.timestamp => word("stamp"),
            (_, Tree::Whole(ms)) if ms > scene.timestamp && ms < i64::MAX && name.contains("time") => {
                word("time")
            }
            ("producer_id", Tree::Whole(id @ 0..)) if id == scene.producer_id => word("producer"),
            ("producer_id" | "producer_id_start", Tree::Whole(10..1_000_000)) => word("another"),
            ("session_id" | "broker_epoch", Tree::Whole(1..)) | ("port", Tree::Whole(1000..)) => word("some"),
            ("hmac", Tree::Bytes(bytes)) if !bytes.is_empty() => word("some"),
            (_, Tree::Text(text)) if text.is_empty() || text == Uuid::ZERO.to_string() => Tree::Text(text),
            ("topic_id", Tree::Text(id)) if id == scene.topic_id => word("topic"),
            ("member_id" | "leader", Tree::Text(id)) if id == scene.member_id => word("member"),
            ("topic_id" | "member_id" | "leader" | "token_id" | "replica_directory_id", Tree::Text(_)) => {
                word("another")
            }
            (_, Tree::Text(text)) if text == scene.log_dir => word("directory"),
            (_, tree) => tree,
        }
    }

    /// Whether an entry is about a name of another episode, or one of the test's own.
    fn is_foreign(&self, entry: &Tree) -> bool {
        let text = show(entry);
        let is_tag =
            |rest: &str| rest.split_once('e').is_some_and(|(digits, _)| digits.parse::<u32>().is_ok());
        let is_own = |name: &str| {
            text.contains(&format!("name: \"{name}\"")) || text.contains(&format!("topic: \"{name}\""))
        };
        !text.contains(&self.scene.tag)
            && (text.split("-e").skip(1).any(is_tag)
                || ["barrier", "__consumer_offsets", "__transaction_state"].into_iter().any(is_own))
    }
}

pub fn differences(ours: &Tree, theirs: &Tree) -> Vec<Difference> {
    let mut found = Vec::new();
    compare("", ours, theirs, &mut found);
    // The other fields of a refusal say little.
    if found.iter().any(|it| it.path.ends_with("error_code")) {
        found.retain(|it| it.path.ends_with("error_code"));
    }
    found
}

fn compare(path: &str, ours: &Tree, theirs: &Tree, found: &mut Vec<Difference>) {
    match (ours, theirs) {
        (Tree::Struct(own), Tree::Struct(other)) => {
            let only_theirs = other.iter().filter(|(name, _)| own.iter().all(|(own, _)| own != name));
            for (name, _) in own.iter().chain(only_theirs) {
                let [ours, theirs] =
                    [ours, theirs].map(|it| klamm_requests::field(it, name).unwrap_or(&Tree::Null));
                compare(format!("{path}.{name}").trim_start_matches('.'), ours, theirs, found);
            }
        }
        (Tree::List(own), Tree::List(other)) if own.len() == other.len() => {
            own.iter().zip(other).for_each(|(ours, theirs)| compare(path, ours, theirs, found));
        }
        (Tree::List(own), Tree::List(other)) => {
            let apart = |one: &[Tree], other: &[Tree]| {
                Tree::List(one.iter().filter(|it| !other.contains(it)).cloned().collect())
            };
            let [ours, theirs] = [(own, other), (other, own)]
                .map(|(one, other)| format!("{} with {}", one.len(), show(&apart(one, other))));
            found.push(Difference { path: path.into(), ours, theirs });
        }
        _ if show(ours) == show(theirs) => {}
        _ => found.push(Difference { path: path.into(), ours: show(ours), theirs: show(theirs) }),
    }
}

pub fn show(tree: &Tree) -> String {
    match tree {
        Tree::Null => "null".into(),
        Tree::Bool(value) => value.to_string(),
        Tree::Whole(value) => value.to_string(),
        Tree::Float(value) => format!("{value:e}"),
        Tree::Text(text) => format!("{:?}", text.replace(&"x".repeat(200), "...")),
        Tree::Bytes(bytes) => format!(
            "{} bytes {:08x}",
            bytes.len(),
            bytes.iter().fold(0_u32, |sum, &byte| sum.rotate_left(3) ^ u32::from(byte))
        ),
        Tree::List(entries) => format!("[{}]", Vec::from_iter(entries.iter().map(show)).join(", ")),
        Tree::Struct(fields) => {
            let fields = fields.iter().map(|(name, value)| format!("{name}: {}", show(value)));
            format!("{{{}}}", Vec::from_iter(fields).join(", "))
        }
    }
}
