//! Gaps in idempotent producers' sequences that will close by themselves. The batch behind one only has to be sent again.
//!
//! Told that it is out of order, librdkafka gives all that is unanswered a new epoch, and what an earlier leader has
//! stored is stored twice. Told that it is stored, librdkafka counts the batches before it as stored too.
//!
//! Such a gap has two causes. The broker may have refused a batch for a reason that passed before the next in flight
//! arrived. Or librdkafka, which has a thread for each broker, sends a batch to a new leader just before the old leader's
//! thread has put its predecessor back in the queue.

use std::collections::VecDeque;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use klamm_hooks::{mutant, probe};
use klamm_protocol::batch::{BatchHeader, add_to_sequence};
use klamm_protocol::messages::PartitionProduceResponse;
use klamm_protocol::{ErrorCode, ProducerEpoch, ProducerId, TopicId};
use klamm_runtime::sync::Mutex;
use klamm_runtime::time::{self, Instant};

/// For one connection. Beyond that the oldest is forgotten.
const MAX_GAPS: usize = 256;
/// By then the batch has been sent again, here or elsewhere.
const STALE_AFTER: Duration = Duration::from_secs(300);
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

/// Batches in a row that have been put off.
struct Gap {
    series: Series,
    first_sequence: i32,
    next_sequence: i32,
}

/// A batch's place in its series.
pub(super) struct Turn {
    /// What its refusal would leave.
    gap: Gap,
    /// If the log lacks its predecessor, that is probably still to come.
    pub may_have_overtaken: bool,
}

/// Those of one connection.
#[derive(Default)]
pub(super) struct Gaps {
    /// Each with the time of its last refusal, the oldest first.
    open: Mutex<VecDeque<(Gap, Instant)>>,
    is_librdkafka: AtomicBool,
}

impl Gaps {
    /// Takes the `client_software_name` of an ApiVersions. Its bindings give names of their own.
    pub fn introduce(&self, software: &str) {
        self.is_librdkafka
            .store(software.contains("rdkafka") || software.starts_with("confluent-kafka"), Relaxed);
    }

    /// `None` without a sequence, and in a transaction, which a gap aborts at worst.
    pub fn place(&self, topic: (&str, TopicId), partition: i32, records: &[u8]) -> Option<Turn> {
        let header =
            BatchHeader::parse(records).ok().filter(|it| it.has_producer_id() && !it.is_transactional())?;
        let (topic, sequence) =
            (BuildHasherDefault::<DefaultHasher>::new().hash_one(topic), header.base_sequence);
        let series = Series { topic, partition, producer: header.producer_id, epoch: header.producer_epoch };
        let mut open = self.open.lock();
        let gap = open
            .iter()
            .position(|(gap, _)| gap.series == series)
            .and_then(|index| Some(open.remove(index)?.0));
        let is_retry = gap.as_ref().is_some_and(|gap| gap.first_sequence == sequence);
        let before =
            gap.filter(|gap| gap.next_sequence == sequence && !mutant!("own-gap-blamed-on-producer"));
        // A batch that could not be remembered would be put off for ever.
        let has_room = open.len() < MAX_GAPS || open[0].1 + STALE_AFTER <= time::instant();
        let may_have_raced = self.is_librdkafka.load(Relaxed) && sequence != 0 && !is_retry && has_room;
        let may_have_overtaken = before.is_some() || may_have_raced && !mutant!("raced-batch-blamed");
        let first_sequence = before.map_or(sequence, |gap| gap.first_sequence);
        let next_sequence = add_to_sequence(header.last_sequence(), 1);
        Some(Turn { gap: Gap { series, first_sequence, next_sequence }, may_have_overtaken })
    }

    /// Takes note of a batch's answer, and amends it if the batch only has to wait for its turn.
    pub fn settle(&self, turn: Turn, answer: &mut PartitionProduceResponse) {
        if turn.may_have_overtaken && answer.error_code == ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER {
            probe!("produce.refused_behind_gap");
            // Every producer retries it as it is, and without asking for metadata.
            answer.error_code = ErrorCode::NOT_ENOUGH_REPLICAS;
            answer.error_message =
                Some("The batch before this one is missing, and has to come first.".into());
        }
        if PASSING_ERRORS.contains(&answer.error_code) {
            let mut open = self.open.lock();
            if open.len() == MAX_GAPS {
                open.pop_front();
            }
            open.push_back((turn.gap, time::instant()));
        }
    }
}

#[cfg(all(test, not(madsim)))]
mod tests {
    use klamm_protocol::batch::BatchBuilder;

    use super::*;

    /// Whether a batch that the log finds out of order is put off instead.
    fn is_put_off(gaps: &Gaps, partition: i32, sequence: i32) -> bool {
        let mut batch = BatchBuilder::new().producer(ProducerId(1), ProducerEpoch(0), sequence);
        batch.push_with_headers(0, None, Some(b"x"), &[]);
        let turn = gaps.place(("t", TopicId::default()), partition, &batch.build().to_bytes()).unwrap();
        let mut answer = PartitionProduceResponse {
            error_code: ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER,
            ..Default::default()
        };
        gaps.settle(turn, &mut answer);
        answer.error_code == ErrorCode::NOT_ENOUGH_REPLICAS
    }

    fn of(software: &str) -> Gaps {
        let gaps = Gaps::default();
        gaps.introduce(software);
        gaps
    }

    #[test]
    fn only_librdkafka_gets_a_second_chance_and_no_third() {
        assert!(!is_put_off(&of("apache-kafka-java"), 0, 5));
        for gaps in ["librdkafka", "confluent-kafka-python"].map(of) {
            assert_eq!(
                [5, 6, 7, 5].map(|sequence| is_put_off(&gaps, 0, sequence)),
                [true, true, true, false]
            );
        }
    }

    #[test]
    fn more_gaps_than_are_remembered_do_not_push_each_other_out() {
        let (gaps, partitions) = (of("librdkafka"), 2 * MAX_GAPS as i32);
        let round =
            || (0..partitions).filter(|&partition| is_put_off(&gaps, partition, 5)).collect::<Vec<_>>();
        let (first, second) = (round(), round());
        assert_eq!(first.len(), MAX_GAPS);
        assert!(first.iter().all(|partition| !second.contains(partition)));
    }
}
