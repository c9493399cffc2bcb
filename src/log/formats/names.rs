//! What files and folders are called.

use klamm_protocol::{Offset, TopicPartition};

/// The folder of the metadata log, inside `metadata.log.dir`.
pub const METADATA_FOLDER: &str = "__cluster_metadata-0";

pub(crate) const LOCK: &str = ".lock";
pub(crate) const META_PROPERTIES: &str = "meta.properties";
pub(crate) const CLEAN_MARKER: &str = ".kafka_cleanshutdown";
pub(crate) const PARTITION_METADATA: &str = "partition.metadata";
pub(crate) const EPOCH_CHECKPOINT: &str = "leader-epoch-checkpoint";

pub(crate) const TEMPORARY: &str = ".tmp";
pub(crate) const DELETED: &str = ".deleted";
pub(crate) const CLEANED: &str = ".cleaned";
/// Bytes that a repair took out of a segment. Both brokers leave such a file alone.
pub(crate) const DAMAGED: &str = ".damaged";
pub(crate) const SWAP: &str = ".swap";

const OFFSET_DIGITS: usize = 20;
const MAX_NAME_BYTES: usize = 255;

/// The files that are named after an offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
    Log,
    OffsetIndex,
    TimeIndex,
    TransactionIndex,
    Snapshot,
}

impl Kind {
    pub const INDEXES: [Self; 3] = [Self::OffsetIndex, Self::TimeIndex, Self::TransactionIndex];

    fn extension(self) -> &'static str {
        match self {
            Self::Log => ".log",
            Self::OffsetIndex => ".index",
            Self::TimeIndex => ".timeindex",
            Self::TransactionIndex => ".txnindex",
            Self::Snapshot => ".snapshot",
        }
    }

    pub fn file_name(self, offset: Offset) -> String {
        format!("{:0OFFSET_DIGITS$}{}", offset.0, self.extension())
    }

    /// Splits a name into its offset, its kind and whatever follows the extension.
    pub fn parse(name: &str) -> Option<(Offset, Self, &str)> {
        let (digits, rest) = name.split_at_checked(OFFSET_DIGITS)?;
        let offset = Offset(number(digits)?);
        let mut kinds = [Self::Log, Self::Snapshot].into_iter().chain(Self::INDEXES);
        kinds.find_map(|kind| Some((offset, kind, rest.strip_prefix(kind.extension())?)))
    }
}

/// The empty file that stands beside a segment while the log is cut there.
pub(crate) fn cut_notice(base: Offset) -> String {
    Kind::OffsetIndex.file_name(base) + DELETED
}

/// What a folder at the root of a log directory is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Live(TopicPartition),
    Deleted,
    Stray,
    /// A copy of a replica that is moving here from another directory.
    Future(TopicPartition),
}

impl Role {
    pub fn parse(name: &str) -> Option<Self> {
        if let Some(partition) = parse_partition(name) {
            return Some(Self::Live(partition));
        }
        let (partition, tag) = name.rsplit_once('.')?;
        let partition = parse_partition(partition)?;
        match tag.rsplit_once('-')?.1 {
            "delete" => Some(Self::Deleted),
            "stray" => Some(Self::Stray),
            "future" => Some(Self::Future(partition)),
            _ => None,
        }
    }
}

fn parse_partition(name: &str) -> Option<TopicPartition> {
    let (topic, index) = name.rsplit_once('-')?;
    let partition = TopicPartition::new(topic, number(index)?);
    // `t-01` is somebody's copy: partition 1 lives in `t-1`.
    (is_topic_name(topic) && partition.to_string() == name).then_some(partition)
}

/// Whether a name is safe as part of a path and of a line in a checkpoint.
pub(crate) fn is_topic_name(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
}

/// The name of a folder that is not live. `fate` is `delete`, `stray` or `future`.
pub(crate) fn retired_folder(partition: &TopicPartition, unique: u128, fate: &str) -> String {
    let tail = format!("-{}.{unique:032x}-{fate}", partition.partition);
    partition.topic.chars().take(MAX_NAME_BYTES - tail.len()).chain(tail.chars()).collect()
}

/// Whether the name of a `future` folder has room for all of the topic's, by which a start knows whose it is.
pub fn fits_a_future(partition: &TopicPartition) -> bool {
    Role::parse(&retired_folder(partition, 0, "future")) == Some(Role::Future(partition.clone()))
}

fn number<T: std::str::FromStr>(digits: &str) -> Option<T> {
    digits.bytes().all(|byte| byte.is_ascii_digit()).then(|| digits.parse().ok())?
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_topic_may_be_named_like_a_retired_folder() {
        assert_eq!(Role::parse("a-0.b-delete-7"), Some(Role::Live(TopicPartition::new("a-0.b-delete", 7))));
    }

    #[test]
    fn strangers_are_not_partitions() {
        for name in ["lost+found", "remote-log-index-cache", "t-01", "t-+1", "-0", "t-0.bak", "my copy-0"] {
            assert_eq!(Role::parse(name), None, "{name}");
        }
    }

    #[test]
    fn the_longest_topic_name_still_fits_when_it_is_deleted() {
        let name = retired_folder(&TopicPartition::new("x".repeat(249), 12), 1, "delete");
        assert_eq!((name.len(), Role::parse(&name)), (255, Some(Role::Deleted)));
    }

    #[test]
    fn file_names_carry_an_offset_a_kind_and_a_suffix() {
        assert_eq!(
            Kind::parse("00000000000000000042.index.swap"),
            Some((Offset(42), Kind::OffsetIndex, SWAP))
        );
        for name in ["42.log", "99999999999999999999.log", "00000000000000000000-0000000000.checkpoint"] {
            assert_eq!(Kind::parse(name), None, "{name}");
        }
    }
}
