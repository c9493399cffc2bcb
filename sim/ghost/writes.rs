//! What producers sent and were told, against what the logs took in: C1, C2, P1-P3, R3, R7 and M2.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use bytes::{Buf, BufMut, Bytes};
use klamm_protocol::batch::{BatchHeader, Record, RecordBatch, add_to_sequence};
use klamm_protocol::{NodeId, Offset, ProducerEpoch, ProducerId, TopicPartition};

use super::{
    Entries, Entry, Ghost, Held, History, LogId, Moment, Place, Promise, Verdict, Violation, require,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct BatchId(pub(super) u32);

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
    /// Its topic may be compacted. See [`Batch::record`].
    pub is_keyed: bool,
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
    /// For each producer that has to get through in the end, when its last acknowledged write had been sent.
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
        let is_keyed = self.topics.may_be_compacted(&partition.topic);
        let batch =
            Batch { id, partition: partition.clone(), sequence, records: records.collect(), is_keyed };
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

    /// How many of the clients' batches have reached a log.
    pub fn batches_stored(&self) -> usize {
        self.writes.sent.iter().filter(|sent| !sent.copies.is_empty()).count()
    }

    pub fn producer_id_issued(&mut self, id: ProducerId) -> Verdict {
        require!("M2", self.writes.producer_ids.insert(id), "producer id {id} is issued twice");
        Ok(())
    }

    /// A node has written `batch` to its replica of a log: as its leader, if nobody has written it before.
    pub fn appended(&mut self, log: &LogId, node: NodeId, batch: RecordBatch, place: Place) -> Verdict {
        let (base, epoch, history) = (batch.header().base_offset, batch.header().leader_epoch, self.log(log));
        history.ends_at(node, base)?;
        let follows = history.replicas[&node].held().last().map(|last| last.epoch());
        let entry = match history.written.get(&(epoch, base)) {
            Some(original) => {
                let name = &history.replicas[&node].name;
                require!(
                    "R7",
                    original.batch == batch,
                    "{name} has a second batch for offset {base} in epoch {epoch}"
                );
                let agrees = follows.zip(original.follows).is_none_or(|(own, leaders)| own == leaders);
                require!(
                    "R3",
                    agrees || base <= history.deletable_below(),
                    "{name} copies offset {base} after epoch {follows:?}, but it came after {:?}",
                    original.follows
                );
                Rc::clone(original)
            }
            None => Rc::new(Entry { follows, ..self.admit(log, node, batch)? }),
        };
        let history = self.logs.get_mut(log).expect("it was just seen");
        history.written.entry((epoch, base)).or_insert_with(|| Rc::clone(&entry));
        history.replica(node).push(Held { entry, place });
        Ok(())
    }

    /// Checks a batch that a leader takes in.
    fn admit(&mut self, log: &LogId, node: NodeId, batch: RecordBatch) -> Verdict<Entry> {
        let header = *batch.header();
        let records: Vec<_> = (batch.verify_crc().and_then(|()| batch.records().collect()))
            .map_err(|error| Violation::new("C1", format!("{log} takes in a broken batch: {error}")))?;
        let mut sent_as = None;
        // A marker is judged when it is committed.
        if let Some(rules) = self.topics.rules(&log.partition.topic).filter(|_| !header.is_control()) {
            require!(
                "M6",
                !self.is_copy_of_another_life(log, node, &batch),
                "{log} copies an earlier topic's batch"
            );
            let sent = self.writes.identify(log, &header, &records, rules.log_append_time)?;
            sent.copies.push((log.clone(), header.base_offset));
            sent.check_chances()?;
            sent_as = Some(sent.batch.id);
        }
        if header.has_producer_id() && sent_as.is_some() {
            check_sequence(&self.logs[log], node, &header, sent_as)?;
        }
        let timestamps = records.iter().map(|record| record.timestamp).collect();
        Ok(Entry { batch, timestamps, sent_as, follows: None, committed_in: Cell::new(None) })
    }

    fn is_copy_of_another_life(&self, log: &LogId, node: NodeId, batch: &RecordBatch) -> bool {
        let follows = matches!(self.logs[log].replicas[&node].role, Some(super::Role::Follower(_)));
        follows && self.is_of_another_life(log, batch)
    }

    /// C2: `node` tells a producer that its batch is at `offset`, and whether it is committed there.
    pub fn acknowledged(
        &mut self,
        id: BatchId,
        (node, asked): (NodeId, Moment),
        offset: Offset,
        is_committed: bool,
    ) -> Verdict {
        let sent = &self.writes.sent[id.0 as usize];
        let (name, places) =
            (&sent.batch.partition, || sent.copies.iter().map(|(_, at)| at).collect::<Vec<_>>());
        let invariant = if sent.batch.sequence.is_some() && sent.chances > 1 { "P1" } else { "C2" };
        // By name, a write can have gone to any life of its topic.
        let mut logs =
            sent.copies.iter().filter(|(_, at)| *at == offset).map(|(log, _)| &self.logs[log]).peekable();
        require!(
            invariant,
            logs.peek().is_some(),
            "{id:?} is acknowledged at {offset} of {name}, but is at {:?}",
            places()
        );
        let is_there = |history: &History| {
            !history.trusts(node, asked)
                || history.committed().at(offset).is_some_and(|entry| entry.sent_as == Some(id))
        };
        require!(
            "C2",
            !is_committed || logs.any(is_there),
            "node {node} acknowledges {id:?} at {offset} of {name}, where it is not committed"
        );
        Ok(())
    }

    /// P3: a batch gets a sequence error, although all before it were acknowledged.
    pub fn sequence_refused(&mut self, id: BatchId, promise: &Promise) -> Verdict {
        let (sequence, log) = (self.writes.sent[id.0 as usize].batch.sequence, &promise.log);
        if !self.topics.is_kept(&log.partition.topic) || !promise.is_current || !self.binds(promise) {
            return Ok(());
        }
        let history = &*self.log(log);
        let is_owed =
            |entry: &Entry| history.must_remember(entry) && !history.may_have_regained(entry, promise.end);
        let holds = |id| history.committed().iter().any(|entry| entry.sent_as == Some(id) && is_owed(entry));
        let is_excused = sequence.is_some_and(|Sequence { producer, epoch, first, after }| match after {
            // A log that is still empty wants sequence 0. An earlier attempt can get in after this one was refused.
            None if first != 0 && promise.end == Offset(0) => true,
            // A retry is recognised only if a cleaner has left something of the original.
            _ if holds(id) => {
                history.committed().iter().any(|it| it.sent_as == Some(id) && history.may_be_gone(it))
            }
            Some(before) => !holds(before),
            // A later batch may have got in first, and a log that is still empty wants sequence 0.
            None => {
                let mut headers = history.written.values().map(|entry| entry.header());
                first != 0
                    || headers.any(|header| (header.producer_id, header.producer_epoch) == (producer, epoch))
            }
        });
        require!("P3", is_excused, "{id:?} with {sequence:?} gets a sequence error from {log} for no reason");
        Ok(())
    }

    pub fn expect_writer(&mut self, client: &str) {
        self.writes.last_acked.insert(client.to_owned(), Moment::default());
    }

    pub fn writer_got_through(&mut self, client: &str, asked: Moment) {
        if let Some(last) = self.writes.last_acked.get_mut(client) {
            *last = asked;
        }
    }

    /// L2: each producer that is expected to has had a write acknowledged that it sent after `since`.
    pub fn check_writes_resumed(&self, since: Moment) -> Verdict {
        for (client, &asked) in &self.writes.last_acked {
            require!("L2", asked > since, "{client} gets no write through, long after the last fault");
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
        let id = records.first().and_then(|record| super::keys::payload(record)?.try_get_u32().ok());
        let is_same = |sent: &&mut Sent| {
            let Batch { partition, sequence, records: originals, is_keyed, .. } = &sent.batch;
            let producer = sequence.map(|sequence| (sequence.producer, sequence.epoch, sequence.first));
            let stored_producer = (header.producer_id, header.producer_epoch, header.base_sequence);
            *partition == log.partition
                && producer == header.has_producer_id().then_some(stored_producer)
                && originals.len() == records.len()
                && originals.iter().zip(records).zip(0..).all(|(((timestamp, value), record), index)| {
                    let fields = |it: &Record| (it.key.clone(), it.value.is_some());
                    super::keys::payload(record).as_ref() == Some(value)
                        && (!is_keyed || fields(record) == fields(&sent.batch.record(index as usize)))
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
fn check_sequence(
    history: &History,
    node: NodeId,
    header: &BatchHeader,
    sent_as: Option<BatchId>,
) -> Verdict {
    let (producer, epoch, sequence) = (header.producer_id, header.producer_epoch, header.base_sequence);
    let replica = &history.replicas[&node];
    let (log, kept) = (&replica.name, replica.held().onwards(history.deletable_below()));
    if let Some(original) =
        kept.iter().rfind(|entry| entry.sent_as == sent_as && history.must_remember(entry))
    {
        let (first, second) = (original.base(), header.base_offset);
        return Err(Violation::new(
            "P1",
            format!("{log} stores {sent_as:?} at {first} and again at {second}"),
        ));
    }
    let last =
        replica.last_of(producer).filter(|last| history.must_remember(last) && !history.may_be_gone(last));
    let expected = match last.map(|last| last.header()) {
        // A marker leaves the sequence of its epoch as it was, which may have begun in a batch that is deleted.
        Some(last) if last.producer_epoch == epoch && last.is_control() => {
            let own = |entry: &&Held| entry.header().producer_id == producer && entry.sent_as.is_some();
            match replica.held().iter().rfind(own).map(|data| (data.header(), history.must_remember(data))) {
                Some((data, true)) if data.producer_epoch == epoch => {
                    Some(add_to_sequence(data.last_sequence(), 1))
                }
                Some((_, false)) => None,
                None if replica.begin() > Offset(0) => None,
                _ => Some(0),
            }
        }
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
