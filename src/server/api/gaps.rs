//! The gaps that this broker has left in idempotent producers' sequences, by refusing a batch for a passing reason.
//!
//! A producer has up to five batches in flight, so the reason can pass between two of them. The later one must then
//! simply be sent again. Told that it is out of order, librdkafka gives all five a new epoch, and those that an earlier
//! leader has stored are stored twice. Told that it is stored, librdkafka counts those before it as stored too.

use std::collections::VecDeque;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use klamm_hooks::{mutant, probe};
use klamm_protocol::batch::{BatchHeader, add_to_sequence};
use klamm_protocol::messages::PartitionProduceResponse;
use klamm_protocol::{ErrorCode, ProducerEpoch, ProducerId, TopicId};
use klamm_runtime::sync::Mutex;

/// For one connection. Beyond that the oldest is forgotten.
const MAX_GAPS: usize = 256;
const PASSING_ERRORS: [ErrorCode; 6] = [
    ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
    ErrorCode::UNKNOWN_TOPIC_ID,
    ErrorCode::LEADER_NOT_AVAILABLE,
    ErrorCode::NOT_LEADER_OR_FOLLOWER,
    ErrorCode::NOT_ENOUGH_REPLICAS,
    ErrorCode::KAFKA_STORAGE_ERROR,
];

/// The batches of one producer for one partition.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Series {
    /// A hash of the name and the id in the request, since the broker may not know the topic yet.
    topic: u64,
    partition: i32,
    producer: ProducerId,
    epoch: ProducerEpoch,
}

/// A batch's place in its series.
pub(super) struct Turn {
    series: Series,
    next_sequence: i32,
    pub follows_gap: bool,
}

/// Those of one connection, each with the sequence at which it ends.
#[derive(Default)]
pub(super) struct Gaps(Mutex<VecDeque<(Series, i32)>>);

impl Gaps {
    /// `None` without a sequence, and in a transaction, which a gap aborts at worst.
    pub fn place(&self, topic: (&str, TopicId), partition: i32, records: &[u8]) -> Option<Turn> {
        let header =
            BatchHeader::parse(records).ok().filter(|it| it.has_producer_id() && !it.is_transactional())?;
        let topic = BuildHasherDefault::<DefaultHasher>::new().hash_one(topic);
        let series = Series { topic, partition, producer: header.producer_id, epoch: header.producer_epoch };
        let mut gaps = self.0.lock();
        let gap = gaps.iter().position(|(known, _)| *known == series).and_then(|index| gaps.remove(index));
        let follows_gap =
            gap.is_some_and(|(_, end)| end == header.base_sequence) && !mutant!("own-gap-blamed-on-producer");
        Some(Turn { series, next_sequence: add_to_sequence(header.last_sequence(), 1), follows_gap })
    }

    /// Takes note of a batch's answer, and amends it if a gap of ours has caused it.
    pub fn settle(&self, turn: Turn, answer: &mut PartitionProduceResponse) {
        if turn.follows_gap && answer.error_code == ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER {
            probe!("produce.refused_behind_gap");
            // Every producer retries it as it is, and without asking for metadata.
            answer.error_code = ErrorCode::NOT_ENOUGH_REPLICAS;
            answer.error_message =
                Some("The batch before this one was refused, and has to come first.".into());
        }
        if PASSING_ERRORS.contains(&answer.error_code) {
            let mut gaps = self.0.lock();
            if gaps.len() == MAX_GAPS {
                gaps.pop_front();
            }
            gaps.push_back((turn.series, turn.next_sequence));
        }
    }
}
