//! One fetch session: the partitions that a fetcher follows, and what it was last told of each (KIP-227).
//!
//! A partition that yields records goes to the back of the order, so a tight size limit starves none.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use klamm_hooks::mutant;
use klamm_protocol::messages::FetchRequest;
use klamm_protocol::{LeaderEpoch, Offset, TopicId};

/// A topic as a request names it: by id from Fetch v13 (KIP-516).
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TopicRef {
    Name(Arc<str>),
    Id(TopicId),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FetchKey {
    pub topic: TopicRef,
    pub partition: i32,
}

/// What a fetcher asks of one partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Wanted {
    pub offset: Offset,
    pub max_bytes: usize,
    pub current_leader_epoch: Option<LeaderEpoch>,
    pub last_fetched_epoch: Option<LeaderEpoch>,
    /// A follower's own.
    pub log_start: Option<Offset>,
}

/// What a partition has to say in one reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    /// An error, a diverging epoch or another replica to read from, which is repeated for as long as it holds.
    Trouble,
    Served {
        has_records: bool,
        log_start: Offset,
        high_watermark: Offset,
    },
}

#[derive(Debug)]
struct Followed {
    wanted: Wanted,
    turn: u64,
    /// The log start and high watermark that the fetcher knows.
    told: Option<(Offset, Offset)>,
}

#[derive(Debug)]
pub(crate) struct Session {
    pub by_id: bool,
    partitions: BTreeMap<FetchKey, Followed>,
    turns: u64,
}

impl Session {
    pub fn new(by_id: bool) -> Self {
        Self { by_id, partitions: BTreeMap::new(), turns: 0 }
    }

    pub fn len(&self) -> usize {
        self.partitions.len()
    }

    /// Adds and updates the request's partitions. One that is listed twice keeps its first place.
    pub fn follow(&mut self, request: &FetchRequest) {
        for topic in &request.topics {
            let name = self.topic_ref(&topic.topic, topic.topic_id);
            for partition in &topic.partitions {
                let wanted = Wanted {
                    offset: partition.fetch_offset,
                    max_bytes: usize::try_from(partition.partition_max_bytes).unwrap_or(0),
                    current_leader_epoch: partition.current_leader_epoch.known(),
                    last_fetched_epoch: partition.last_fetched_epoch.known(),
                    log_start: partition.log_start_offset.known(),
                };
                match self.partitions.entry(FetchKey { topic: name.clone(), partition: partition.partition })
                {
                    Entry::Occupied(known) => known.into_mut().wanted = wanted,
                    Entry::Vacant(new) => {
                        self.turns += 1;
                        new.insert(Followed { wanted, turn: self.turns, told: None });
                    }
                }
            }
        }
    }

    pub fn forget(&mut self, request: &FetchRequest) {
        for topic in &request.forgotten_topics_data {
            let name = self.topic_ref(&topic.topic, topic.topic_id);
            for &partition in &topic.partitions {
                self.partitions.remove(&FetchKey { topic: name.clone(), partition });
            }
        }
    }

    /// The partitions in the order in which they are to be read.
    pub fn in_order(&self) -> Vec<(FetchKey, Wanted)> {
        let mut partitions: Vec<_> = self.partitions.iter().collect();
        partitions.sort_unstable_by_key(|(_, followed)| followed.turn);
        partitions.into_iter().map(|(key, followed)| (key.clone(), followed.wanted)).collect()
    }

    /// Notes an answer, and says whether it is news to the fetcher.
    pub fn tell(&mut self, key: &FetchKey, answer: Answer) -> bool {
        let Some(followed) = self.partitions.get_mut(key) else {
            return false;
        };
        let Answer::Served { has_records, log_start, high_watermark } = answer else {
            followed.told = None;
            return true;
        };
        if has_records {
            self.turns += 1;
            followed.turn = self.turns;
        }
        let before = followed.told.replace((log_start, high_watermark));
        if mutant!("watermark-not-told") {
            return before.is_none_or(|(start, _)| start != log_start) || has_records;
        }
        before != followed.told || has_records
    }

    fn topic_ref(&self, name: &str, id: TopicId) -> TopicRef {
        if self.by_id { TopicRef::Id(id) } else { TopicRef::Name(name.into()) }
    }
}
