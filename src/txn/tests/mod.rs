//! A coordinator for the one id `ID`, with its log.

mod ending;
mod fencing;
mod upkeep;

use std::collections::BTreeSet;
use std::time::Duration;

use klamm_clock::{Instant, Now};
use klamm_protocol::records::transaction::{TransactionLogValue, TransactionRecord};
use klamm_protocol::{ErrorCode, ProducerEpoch, ProducerId, TopicPartition};

use crate::Protocol::{BumpsEpoch, KeepsEpoch};
use crate::*;

const ID: &str = "orders";
const TIMEOUT_MS: i32 = 1000;
const FENCED: Setback = Setback::Refused(ErrorCode::PRODUCER_FENCED);
const BAD_STATE: Setback = Setback::Refused(ErrorCode::INVALID_TXN_STATE);
const SETTINGS: Settings = Settings {
    max_timeout: Duration::from_secs(60),
    max_ids: usize::MAX,
    id_expiration: Duration::from_secs(600),
    expiry_check_interval: Duration::from_secs(100),
};

struct Log {
    /// As they read back, with their versions.
    records: Vec<(TransactionRecord, i16)>,
    max_bytes: usize,
}

impl Journal for Log {
    fn write(&mut self, record: TransactionRecord, version: i16, spare_bytes: usize) -> Result<(), TooLarge> {
        let (key, value) = record.encode(version);
        if key.len() + value.as_ref().map_or(0, |value| value.len()) + spare_bytes > self.max_bytes {
            return Err(TooLarge);
        }
        self.records.push((TransactionRecord::decode(key, value).unwrap().unwrap(), version));
        Ok(())
    }
}

struct Site {
    rules: Coordinator,
    log: Log,
    markers: Vec<Markers>,
    now: Now,
    level: i16,
    ids_drawn: i64,
}

impl Site {
    fn at_level(level: i16) -> Self {
        let log = Log { records: Vec::new(), max_bytes: 1 << 20 };
        let now = Now { instant: Instant::ORIGIN, wall_ms: 1_000_000 };
        let mut site =
            Self { rules: Coordinator::new(SETTINGS), log, markers: Vec::new(), now, level, ids_drawn: 0 };
        site.reload();
        site
    }

    /// With a producer 1 that has only the last epoch left.
    fn near_overflow(level: i16) -> (Self, Producer) {
        let mut site = Self::at_level(level);
        site.init(None).unwrap();
        site.log.records[0].0.value.as_mut().unwrap().producer_epoch = ProducerEpoch(i16::MAX - 1);
        site.reload();
        (site, producer(1, i16::MAX - 1))
    }

    fn turn<T>(
        &mut self,
        fresh_id: Option<ProducerId>,
        act: impl FnOnce(&mut Coordinator, &mut Turn) -> T,
    ) -> T {
        let Self { rules, log, markers, now, level, .. } = self;
        act(rules, &mut Turn { now: *now, level: *level, fresh_id, journal: log, markers })
    }

    fn ask<T>(
        &mut self,
        act: impl Fn(&mut Coordinator, &mut Turn) -> Result<T, Setback>,
    ) -> Result<T, Setback> {
        match self.turn(None, &act) {
            Err(Setback::NeedsProducerId) => {
                self.ids_drawn += 1;
                self.turn(Some(ProducerId(self.ids_drawn)), act)
            }
            outcome => outcome,
        }
    }

    fn reload(&mut self) {
        (self.rules, self.markers) = (Coordinator::new(SETTINGS), Vec::new());
        self.log.records.iter().for_each(|(record, _)| self.rules.replay(record.clone()).unwrap());
        self.turn(None, Coordinator::finish_loading);
    }

    fn pass(&mut self, span_ms: u64) {
        self.now = self.now + Duration::from_millis(span_ms);
        if self.rules.next_deadline() <= self.now.instant {
            self.turn(None, Coordinator::tick);
        }
    }

    fn init(&mut self, claimed: Option<Producer>) -> Result<Producer, Setback> {
        self.ask(|rules, turn| rules.init_producer(ID, TIMEOUT_MS, claimed, turn))
    }

    fn add(&mut self, producer: Producer, indexes: &[i32]) -> Result<(), Setback> {
        self.ask(|rules, turn| rules.add_partitions(ID, producer, &partitions(indexes), KeepsEpoch, turn))
    }

    fn end(&mut self, producer: Producer, committed: bool, protocol: Protocol) -> Result<Producer, Setback> {
        self.ask(|rules, turn| rules.end_transaction(ID, producer, committed, protocol, turn))
    }

    /// Completes the one transaction that is prepared. Gives its markers' producer, and whether they commit.
    fn write_markers(&mut self) -> (Producer, bool) {
        let [markers] = &std::mem::take(&mut self.markers)[..] else { panic!("one transaction is prepared") };
        self.turn(None, |rules, turn| rules.complete(ID, turn));
        (markers.producer, markers.committed)
    }

    fn stored(&self) -> Option<&TransactionLogValue> {
        self.log.records.last().unwrap().0.value.as_ref()
    }

    fn state(&self) -> String {
        self.rules.describe(ID).unwrap().transaction_state
    }
}

fn producer(id: i64, epoch: i16) -> Producer {
    Producer { id: ProducerId(id), epoch: ProducerEpoch(epoch) }
}

fn partitions(indexes: &[i32]) -> BTreeSet<TopicPartition> {
    indexes.iter().map(|&index| TopicPartition::new("t", index)).collect()
}
