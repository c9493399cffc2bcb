//! The group coordinator as a machine of the host.

use std::collections::BTreeMap;
use std::sync::Arc;

use klamm_config::security::AuthorizerConfig;
use klamm_config::{GroupSettings, NodeConfig};
use klamm_group::{
    Assignor, Coordinator, Journal, Producer, Reply, Settings, Ticket, Timing, TooLarge, Topics, Turn, Viewer,
};
use klamm_metadata::acl::{Operation, ResourceType};
use klamm_metadata::{Image, OFFSETS_TOPIC};
use klamm_protocol::batch::{BatchHeader, EndMarker, Record};
use klamm_protocol::{ErrorCode, TopicId};
use klamm_runtime::time::Instant;
use klamm_security::Judge;

use super::step::Writes;
use super::{HostSettings, LoadError, Machine, Mailbox, Replier, Step};

pub(crate) struct Groups {
    rules: Coordinator,
    /// Joins and syncs that wait for other members: at most one for each member.
    parked: BTreeMap<Ticket, Replier<Reply>>,
    tickets: u64,
    /// The metadata as of the last time that a topic or an ACL came or went, and how many such times there have been.
    topic_names: (Option<Arc<Image>>, u64),
}

impl Groups {
    pub fn rule_settings(config: &NodeConfig) -> Settings {
        let (groups, consumers) = (&config.groups, &config.consumer_groups);
        Settings {
            min_session_timeout: groups.min_session_timeout,
            max_session_timeout: groups.max_session_timeout,
            initial_rebalance_delay: groups.initial_rebalance_delay,
            max_group_size: groups.max_size,
            max_groups: groups.max_groups,
            max_offset_metadata: groups.offset_metadata_max_bytes,
            offsets_retention: groups.offsets_retention,
            retention_check_interval: groups.offsets_retention_check_interval,
            max_consumer_group_size: consumers.max_size,
            assignors: consumers.assignors.iter().filter_map(|name| Assignor::named(name)).collect(),
            allows_upgrade: consumers.allows_upgrade,
            allows_downgrade: consumers.allows_downgrade,
        }
    }

    /// Gives the rules a turn, and passes on what they answer to parked requests.
    pub fn turn<T>(&mut self, step: &mut Step, act: impl FnOnce(&mut Coordinator, &mut Turn) -> T) -> T {
        let (image, (seen, names_version)) = (&step.image, &mut self.topic_names);
        if !seen
            .as_ref()
            .is_some_and(|seen| seen.has_same_topics_as(image) && seen.acls().is_same_as(image.acls()))
        {
            (*seen, *names_version) = (Some(Arc::clone(image)), *names_version + 1);
        }
        let timing = |id: &str| {
            let GroupSettings { session_timeout, heartbeat_interval, assignment_interval } =
                step.config.group_settings(image.group_config(id));
            Timing { session_timeout, heartbeat_interval, assignment_interval }
        };
        let authorizer = step.config.security.authorizer.as_ref();
        let (topics, mut replies) =
            (ImageTopics { image, authorizer, names_version: *names_version }, Vec::new());
        let mut turn = Turn {
            now: step.now,
            topics: &topics,
            timing: &timing,
            journal: &mut step.writes,
            replies: &mut replies,
        };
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

    /// A question that changes nothing, and may have a long answer.
    pub async fn look<T: Send + 'static>(
        self,
        look: impl FnOnce(&Coordinator) -> T + Send + 'static,
    ) -> Result<T, ErrorCode> {
        self.describe(|groups, step| groups.turn(step, |rules, _| Ok(look(rules)))).await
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
        Self {
            rules: Coordinator::new(Self::rule_settings(config)),
            parked: BTreeMap::new(),
            tickets: 0,
            topic_names: (None, 0),
        }
    }

    fn replay(&mut self, batch: &BatchHeader, record: Record) -> Result<(), LoadError> {
        if batch.is_control() {
            if let Some(marker) = EndMarker::of(&record)? {
                self.rules.replay_marker(batch.producer_id, marker.committed);
            }
            return Ok(());
        }
        // The records of share and streams groups are skipped.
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

struct ImageTopics<'a> {
    image: &'a Image,
    authorizer: Option<&'a AuthorizerConfig>,
    names_version: u64,
}

impl Topics for ImageTopics<'_> {
    fn id_of(&self, name: &str) -> Option<TopicId> {
        self.image.topic(name).map(|topic| topic.id)
    }

    fn name_of(&self, id: TopicId) -> Option<&str> {
        self.image.topic_by_id(id).map(|topic| &*topic.name)
    }

    fn partition_count(&self, id: TopicId) -> i32 {
        self.image.topic_by_id(id).map_or(0, |topic| topic.partition_count())
    }

    fn racks(&self, id: TopicId, partition: i32) -> Vec<&str> {
        let partition = self.image.topic_by_id(id).and_then(|topic| topic.partition(partition));
        let replicas = partition.into_iter().flat_map(|partition| &partition.replicas);
        replicas.filter_map(|&replica| self.image.broker(replica)?.rack.as_deref()).collect()
    }

    fn names_from(&self, first: &str) -> Box<dyn Iterator<Item = &str> + '_> {
        Box::new(self.image.topics_from(first).map(|topic| &*topic.name))
    }

    fn version(&self) -> i64 {
        self.image.offset().0
    }

    fn names_version(&self) -> u64 {
        self.names_version
    }

    fn is_guarded(&self) -> bool {
        self.authorizer.is_some()
    }

    fn is_visible(&self, name: &str, Viewer { principal, host }: &Viewer) -> bool {
        self.authorizer.is_none_or(|config| {
            let judge = Judge { config, acls: self.image.acls(), principal, host: *host };
            judge.permits(Operation::Describe, ResourceType::Topic, name)
        })
    }
}

impl Journal for Writes {
    fn write(&mut self, records: &[klamm_group::Record]) -> Result<(), TooLarge> {
        self.push(records.iter().map(|record| (record.key(), record.value()))).then_some(()).ok_or(TooLarge)
    }

    fn write_in_transaction(
        &mut self,
        producer: Producer,
        records: &[klamm_group::Record],
    ) -> Result<(), TooLarge> {
        let records = records.iter().map(|record| (record.key(), record.value()));
        self.push_transactional(producer.id, producer.epoch, records).then_some(()).ok_or(TooLarge)
    }
}
