//! What a topic may be called, and the names that Kafka keeps for itself.

use klamm_protocol::{ErrorCode, Refusal};

pub const OFFSETS_TOPIC: &str = "__consumer_offsets";
pub const TRANSACTIONS_TOPIC: &str = "__transaction_state";
pub const SHARE_STATE_TOPIC: &str = "__share_group_state";
/// The metadata log's folder has this name, so no topic can.
pub const METADATA_TOPIC: &str = "__cluster_metadata";

/// Leaves room for a partition's number in a file name of 255 bytes.
const MAX_NAME_LENGTH: usize = 249;

/// Whether a coordinator keeps its state in this topic.
pub fn is_internal_topic(name: &str) -> bool {
    [OFFSETS_TOPIC, TRANSACTIONS_TOPIC, SHARE_STATE_TOPIC].contains(&name)
}

/// A name that passes is safe as part of a path. The refusal does not repeat the name, which may be huge.
pub fn check_topic_name(name: &str) -> Result<(), Refusal> {
    let is_legal = |c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | '_' | '-');
    let problem = if matches!(name, "" | "." | "..") {
        format!("{name:?} cannot be a topic's name.")
    } else if let Some(illegal) = name.chars().find(|&c| !is_legal(c)) {
        format!("A topic's name may hold only ASCII letters, digits, '.', '_' and '-', not {illegal:?}.")
    } else if name.len() > MAX_NAME_LENGTH {
        format!("A topic's name may have at most {MAX_NAME_LENGTH} characters, not {}.", name.len())
    } else {
        return Ok(());
    };
    Err(Refusal::new(ErrorCode::INVALID_TOPIC_EXCEPTION, problem))
}
