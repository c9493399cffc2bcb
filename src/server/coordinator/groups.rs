//! The group coordinator as a machine of the host.

use std::collections::BTreeMap;
use std::sync::Arc;

use klamm_config::NodeConfig;
use klamm_group::{Coordinator, Journal, Reply, Settings, Ticket, TooLarge, Topics, Turn};
use klamm_metadata::{Image, OFFSETS_TOPIC};
use klamm_protocol::batch::{BatchHeader, EndMarker, Record};
use klamm_protocol::{ErrorCode, TopicId};
use klamm_runtime::time::Instant;

use super::step::Writes;
use super::{HostSettings, LoadError, Machine, Mailbox, Replier, Step};

pub(crate) struct Groups {
    rules: Coordinator,
    /// Joins and syncs that wait for other members: at most one for each member.
    parked: BTreeMap<Ticket, Replier<Reply>>,
    tickets: u64,
}

impl Groups {
    pub fn rule_settings(config: &NodeConfig) -> Settings {
        let groups = &config.groups;
        Settings {
            min_session_timeout: groups.min_session_timeout,
            max_session_timeout: groups.max_session_timeout,
            initial_rebalance_delay: groups.initial_rebalance_delay,
            max_group_size: groups.max_size,
            max_offset_metadata: groups.offset_metadata_max_bytes,
            offsets_retention: groups.offsets_retention,
            retention_check_interval: groups.offsets_retention_check_interval,
        }
    }

    /// Gives the rules a turn, and passes on what they answer to parked requests.
    pub fn turn<T>(&mut self, step: &mut Step, act: impl FnOnce(&mut Coordinator, &mut Turn) -> T) -> T {
        let (topics, mut replies) = (ImageTopics(&step.image), Vec::new());
        let mut turn =
            Turn { now: step.now, topics: &topics, journal: &mut step.writes, replies: &mut replies };
        let outcome = act(&mut self.rules, &mut turn);
        for (ticket, reply) in replies {
            step.reply(self.parked.remove(&ticket).expect("a ticket is answered once"), Ok(reply));
        }
        outcome
    }
}

impl Mailbox<Groups> {
    /// A request that the rules answer at once.
    pub async fn ask<T: Send + 'static>(
        self,
        act: impl FnOnce(&mut Coordinator, &mut Turn) -> Result<T, ErrorCode> + Send + 'static,
    ) -> Result<T, ErrorCode> {
        self.decide(|groups, step| groups.turn(step, act)).await
    }

    /// A request that the rules answer by its ticket, when the other members are ready.
    pub async fn park(
        self,
        act: impl FnOnce(&mut Coordinator, Ticket, &mut Turn) + Send + 'static,
    ) -> Result<Reply, ErrorCode> {
        self.submit(|groups, step, replier| {
            groups.tickets += 1;
            let ticket = Ticket(groups.tickets);
            groups.parked.insert(ticket, replier);
            groups.turn(step, |rules, turn| act(rules, ticket, turn));
        })
        .await
    }
}

impl Machine for Groups {
    const TOPIC: &'static str = OFFSETS_TOPIC;

    fn settings(config: &NodeConfig) -> HostSettings {
        HostSettings {
            commit_timeout: config.groups.commit_timeout,
            load_buffer_bytes: config.groups.load_buffer_bytes,
            compression: config.groups.topic_compression,
        }
    }

    fn new(config: &NodeConfig) -> Self {
        Self { rules: Coordinator::new(Self::rule_settings(config)), parked: BTreeMap::new(), tickets: 0 }
    }

    fn replay(&mut self, batch: &BatchHeader, record: Record) -> Result<(), LoadError> {
        if batch.is_control() {
            if let Some(marker) = EndMarker::of(&record)? {
                self.rules.replay_marker(batch.producer_id, marker.committed);
            }
            return Ok(());
        }
        // The records of other kinds of group are skipped.
        if let Some(record) =
            klamm_group::Record::decode(record.key.ok_or(LoadError::Keyless)?, record.value)?
        {
            self.rules.replay(record, batch.is_transactional().then_some(batch.producer_id));
        }
        Ok(())
    }

    fn finish_loading(&mut self, step: &mut Step) {
        self.turn(step, Coordinator::finish_loading);
    }

    fn topics_deleted(&mut self, names: &[Arc<str>], step: &mut Step) {
        self.turn(step, |rules, turn| rules.topics_deleted(names.iter().map(|name| &**name), turn));
    }

    fn next_deadline(&self) -> Instant {
        self.rules.next_deadline()
    }

    fn tick(&mut self, step: &mut Step) {
        self.turn(step, Coordinator::tick);
    }
}

struct ImageTopics<'a>(&'a Image);

impl Topics for ImageTopics<'_> {
    fn id_of(&self, name: &str) -> Option<TopicId> {
        self.0.topic(name).map(|topic| topic.id)
    }
}

impl Journal for Writes {
    fn write(&mut self, records: &[klamm_group::Record]) -> Result<(), TooLarge> {
        self.push(records.iter().map(|record| (record.key(), record.value()))).then_some(()).ok_or(TooLarge)
    }
}
