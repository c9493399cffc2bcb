//! What producers sent and were told, against what the logs took in: C1, C2, P1-P3 and M2.

use std::collections::{BTreeMap, BTreeSet};

use bytes::{Buf, BufMut, Bytes};
use klamm_protocol::batch::{BatchHeader, Record, RecordBatch, add_to_sequence};
use klamm_protocol::{Offset, ProducerEpoch, ProducerId, TopicPartition};

use super::{Entry, Fate, Ghost, History, LogId, Moment, Place, Verdict, Violation, require};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct BatchId(u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sequence {
    pub producer: ProducerId,
    pub epoch: ProducerEpoch,
    pub first: i32,
    /// The batch before this one in the same epoch.
    pub after: Option<BatchId>,
}

/// A batch as its producer made it. Each value starts with the batch's id.
#[derive(Clone, Debug)]
pub struct Batch {
    pub id: BatchId,
    pub partition: TopicPartition,
    pub sequence: Option<Sequence>,
    /// Timestamps and values.
    pub records: Vec<(i64, Bytes)>,
}

struct Sent {
    batch: Batch,
    /// The attempts that have not been refused for certain.
    chances: usize,
    copies: Vec<(LogId, Offset)>,
}

#[derive(Default)]
pub(super) struct Writes {
    sent: Vec<Sent>,
    producer_ids: BTreeSet<ProducerId>,
    /// When the last write that was acknowledged to each topic had been sent.
    last_acked: BTreeMap<String, Moment>,
}

impl Ghost {
    /// Makes a batch whose records have these timestamps, and about these sizes.
    pub fn compose(
        &mut self,
        partition: &TopicPartition,
        sequence: Option<Sequence>,
        shape: &[(i64, usize)],
    ) -> Batch {
        let id = BatchId(self.writes.sent.len() as u32);
        let records = shape.iter().zip(0..).map(|(&(timestamp, padding), index)| {
            let mut value = id.0.to_be_bytes().to_vec();
            value.put_bytes(b'a' + index, padding + 1);
            (timestamp, value.into())
        });
        let batch = Batch { id, partition: partition.clone(), sequence, records: records.collect() };
        self.writes.sent.push(Sent { batch: batch.clone(), chances: 0, copies: Vec::new() });
        batch
    }

    pub fn attempted(&mut self, id: BatchId) {
        self.writes.sent[id.0 as usize].chances += 1;
    }

    /// An attempt has got an error that means that nothing was appended.
    pub fn refused(&mut self, id: BatchId) -> Verdict {
        let sent = &mut self.writes.sent[id.0 as usize];
        sent.chances -= 1;
        sent.check_chances()
    }

    pub fn producer_id_issued(&mut self, id: ProducerId) -> Verdict {
        require!("M2", self.writes.producer_ids.insert(id), "producer id {id} is issued twice");
        Ok(())
    }

    /// A node has written `batch` to a log.
    pub fn appended(&mut self, log: &LogId, batch: RecordBatch, place: Place) -> Verdict {
        let header = *batch.header();
        let records: Vec<_> = (batch.verify_crc().and_then(|()| batch.records().collect()))
            .map_err(|error| Violation::new("C1", format!("{log} takes in a broken batch: {error}")))?;
        self.log(log).ends_at(header.base_offset)?;
        let mut sent_as = None;
        if let Some(rules) = self.topics.rules(&log.partition.topic) {
            let sent = self.writes.identify(log, &header, &records, rules.log_append_time)?;
            sent.copies.push((log.clone(), header.base_offset));
            sent.check_chances()?;
            sent_as = Some(sent.batch.id);
        }
        let history = self.log(log);
        if header.has_producer_id() {
            check_sequence(log, history, &header, sent_as)?;
        }
        let timestamps = records.iter().map(|record| record.timestamp).collect();
        history.push(Entry { batch, place, timestamps, sent_as });
        Ok(())
    }

    /// C2: a producer is told that its batch is at `offset`, and whether it is committed there.
    pub fn acknowledged(
        &mut self,
        id: BatchId,
        asked: Moment,
        offset: Offset,
        is_committed: bool,
    ) -> Verdict {
        let sent = &self.writes.sent[id.0 as usize];
        let (name, places) =
            (&sent.batch.partition, || sent.copies.iter().map(|(_, at)| at).collect::<Vec<_>>());
        let invariant = if sent.batch.sequence.is_some() && sent.chances > 1 { "P1" } else { "C2" };
        let mut logs = sent.copies.iter().filter(|(_, at)| *at == offset).map(|(log, _)| log).peekable();
        require!(
            invariant,
            logs.peek().is_some(),
            "{id:?} is acknowledged at {offset} of {name}, but is at {:?}",
            places()
        );
        self.writes.last_acked.insert(name.topic.to_string(), asked);
        if !self.now.no_loss_since(asked) {
            return Ok(());
        }
        let holds_it =
            |log: &&LogId| self.logs[log].entry_at(offset).is_some_and(|entry| entry.sent_as == Some(id));
        let Some(log) = logs.rfind(holds_it) else {
            return Err(Violation::new(
                "C2",
                format!("{id:?} is acknowledged at {offset} of {name}, which has lost it"),
            ));
        };
        if is_committed {
            let history = self.logs.get_mut(log).expect("it holds the batch");
            history.promised_end = history.promised_end.max(offset + sent.batch.records.len() as i64);
        }
        Ok(())
    }

    /// P3: a batch gets a sequence error, although all before it were acknowledged.
    pub fn sequence_refused(&mut self, id: BatchId, log: &LogId, asked: Moment) -> Verdict {
        let sequence = self.writes.sent[id.0 as usize].batch.sequence;
        let is_recreated =
            self.topics.rules(&log.partition.topic).is_some_and(|rules| rules.fate != Fate::Kept);
        if is_recreated || !self.now.no_loss_since(asked) {
            return Ok(());
        }
        let history = &*self.log(log);
        let holds =
            |id| history.entries().iter().any(|entry| entry.sent_as == Some(id) && history.must_keep(entry));
        let is_excused = sequence.is_some_and(|Sequence { producer, epoch, first, after }| match after {
            _ if holds(id) => false,
            Some(before) => !holds(before),
            // A later batch may have got in first, and a log that is still empty wants sequence 0.
            None => {
                first != 0
                    || history.last_of(producer).is_some_and(|last| last.header().producer_epoch == epoch)
            }
        });
        require!("P3", is_excused, "{id:?} with {sequence:?} gets a sequence error from {log} for no reason");
        Ok(())
    }

    /// L2: each topic that is never deleted has acknowledged a write that was sent after `since`.
    pub fn check_writes_resumed(&self, since: Moment) -> Verdict {
        for name in self.topics.kept() {
            let resumed = self.writes.last_acked.get(name).is_some_and(|&asked| asked > since);
            require!("L2", resumed, "topic {name} takes no writes, long after the last fault");
        }
        Ok(())
    }
}

impl Writes {
    /// C1: the stored records are those of one batch that was sent to this partition.
    fn identify(
        &mut self,
        log: &LogId,
        header: &BatchHeader,
        records: &[Record],
        restamped: bool,
    ) -> Verdict<&mut Sent> {
        let id = records.first().and_then(|record| record.value.clone()?.try_get_u32().ok());
        let is_same = |sent: &&mut Sent| {
            let Batch { partition, sequence, records: originals, .. } = &sent.batch;
            let producer = sequence.map(|sequence| (sequence.producer, sequence.epoch, sequence.first));
            let stored_producer = (header.producer_id, header.producer_epoch, header.base_sequence);
            *partition == log.partition
                && producer == header.has_producer_id().then_some(stored_producer)
                && originals.len() == records.len()
                && originals.iter().zip(records).zip(0..).all(|(((timestamp, value), record), index)| {
                    record.value.as_ref() == Some(value)
                        && record.offset == header.base_offset + index
                        && (restamped || record.timestamp == *timestamp)
                })
        };
        id.and_then(|id| self.sent.get_mut(id as usize)).filter(is_same).ok_or_else(|| {
            Violation::new(
                "C1",
                format!("nobody sent what {log} takes in at {}: {records:?}", header.base_offset),
            )
        })
    }
}

impl Sent {
    fn check_chances(&self) -> Verdict {
        let (Batch { id, partition, .. }, chances, copies) = (&self.batch, self.chances, self.copies.len());
        require!(
            "C1",
            copies <= chances,
            "{partition} took in {id:?} {copies} times, from {chances} possible attempts"
        );
        Ok(())
    }
}

/// P1 and P2. A node may forget a producer whose batches have all been deleted.
fn check_sequence(log: &LogId, history: &History, header: &BatchHeader, sent_as: Option<BatchId>) -> Verdict {
    let (producer, epoch, sequence) = (header.producer_id, header.producer_epoch, header.base_sequence);
    let original =
        history.entries().iter().rfind(|entry| entry.sent_as == sent_as && history.must_keep(entry));
    if let Some(original) = original {
        let (first, second) = (original.header().base_offset, header.base_offset);
        return Err(Violation::new(
            "P1",
            format!("{log} stores {sent_as:?} at {first} and again at {second}"),
        ));
    }
    let expected = match history.last_of(producer).filter(|last| history.must_keep(last)).map(Entry::header) {
        Some(last) if last.producer_epoch == epoch => Some(add_to_sequence(last.last_sequence(), 1)),
        Some(last) => {
            require!(
                "P2",
                last.producer_epoch < epoch,
                "{log} takes epoch {epoch} of {producer} after a later one"
            );
            Some(0)
        }
        // KAFKA-15591: on a log that never held data, the first batch cannot have been deleted.
        None => (header.base_offset == Offset(0)).then_some(0),
    };
    let is_next = expected.is_none_or(|expected| expected == sequence);
    require!(
        "P2",
        is_next,
        "{log} takes sequence {sequence} of producer {producer} in place of {expected:?}"
    );
    Ok(())
}
