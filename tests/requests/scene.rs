//! The names of one episode, and what one broker has answered so far.

use bytes::Bytes;
use klamm_protocol::codec::Tree;
use klamm_protocol::messages::{DeleteTopicsRequest, UnregisterBrokerRequest};
use klamm_protocol::{ApiKey, ErrorCode, NodeId, Uuid};

#[derive(Clone, Debug)]
pub struct Scene {
    /// Part of every name that the episode makes up.
    pub tag: String,
    pub number: u32,
    pub log_dir: String,
    /// That of every record.
    pub timestamp: i64,
    pub topic_id: String,
    /// The batches that the topic's first partition has taken from the producer at this epoch.
    pub sequence: i32,
    pub member_id: String,
    /// Or the member epoch.
    pub generation: i64,
    pub producer_id: i64,
    pub producer_epoch: i64,
    pub session_id: i64,
    pub session_epoch: i64,
    pub broker_epoch: i64,
    pub hmac: Bytes,
}

/// The value of a struct's field.
pub fn field<'a>(tree: &'a Tree, name: &str) -> Option<&'a Tree> {
    let Tree::Struct(fields) = tree else { return None };
    fields.iter().find(|(found, _)| *found == name).map(|(_, value)| value)
}

fn first<'a>(tree: &'a Tree, name: &str) -> Option<&'a Tree> {
    if let Tree::List(entries) = field(tree, name)? { entries.first() } else { None }
}

/// Whether the first partition of a Produce response has taken its batch.
pub fn is_stored(response: &Tree) -> bool {
    let answer = first(response, "responses").and_then(|it| first(it, "partition_responses"));
    answer.and_then(|it| field(it, "error_code")) == Some(&Tree::Whole(0))
}

impl Scene {
    pub fn new(number: u32, log_dir: String, timestamp: i64) -> Self {
        Self {
            tag: format!("-e{number}e"),
            number,
            log_dir,
            timestamp,
            topic_id: Uuid(0xdead << 64).to_string(),
            sequence: 0,
            member_id: String::new(),
            generation: 0,
            producer_id: -1,
            producer_epoch: -1,
            session_id: 0,
            session_epoch: 0,
            broker_epoch: -1,
            hmac: Bytes::from_static(b"none yet"),
        }
    }

    pub fn name(&self, what: &str) -> String {
        format!("{what}{}", self.tag)
    }

    pub fn topic(&self) -> String {
        self.name("topic")
    }

    pub fn transactional_id(&self) -> String {
        self.name("txn")
    }

    /// What removes every topic that the episode may have made, and its guest.
    pub fn sweep(&self) -> (DeleteTopicsRequest, UnregisterBrokerRequest) {
        let topic_names = ["topic", "second", "unknown"].map(|what| self.name(what)).into();
        let topics = DeleteTopicsRequest { topic_names, timeout_ms: 30_000, ..Default::default() };
        (topics, UnregisterBrokerRequest { broker_id: NodeId(self.guest() as i32) })
    }

    /// A broker that the episode registers, and that does not exist.
    pub fn guest(&self) -> i64 {
        1000 + i64::from(self.number)
    }

    /// Takes note of the ids and epochs that a response hands out.
    pub fn learn(&mut self, key: ApiKey, response: &Tree) {
        let Tree::Struct(fields) = response else { return };
        let is = |code: ErrorCode| {
            field(response, "error_code").is_none_or(|it| *it == Tree::Whole(code.0.into()))
        };
        if !is(ErrorCode::NONE) && !is(ErrorCode::MEMBER_ID_REQUIRED) {
            return;
        }
        for (name, value) in fields {
            match (*name, value) {
                ("member_id", Tree::Text(id)) => self.member_id.clone_from(id),
                ("generation_id" | "member_epoch", &Tree::Whole(epoch @ 0..)) => self.generation = epoch,
                ("producer_id", &Tree::Whole(id @ 0..)) => self.producer_id = id,
                ("producer_epoch", &Tree::Whole(epoch @ 0..)) => {
                    (self.producer_epoch, self.sequence) = (epoch, 0)
                }
                ("session_id", &Tree::Whole(id @ 1..)) => {
                    self.session_epoch = if id == self.session_id { self.session_epoch + 1 } else { 1 };
                    self.session_id = id;
                }
                ("broker_epoch", &Tree::Whole(epoch)) => self.broker_epoch = epoch,
                ("hmac", Tree::Bytes(hmac)) => self.hmac = hmac.clone(),
                _ => {}
            }
        }
        match key {
            ApiKey::CREATE_TOPICS | ApiKey::METADATA => self.learn_topic(response),
            ApiKey::PRODUCE => self.sequence += i32::from(is_stored(response) && self.producer_id >= 0),
            _ => {}
        }
    }

    fn learn_topic(&mut self, response: &Tree) {
        let topic =
            first(response, "topics").filter(|it| field(it, "name") == Some(&Tree::Text(self.topic())));
        if let Some(Tree::Text(id)) = topic.and_then(|topic| field(topic, "topic_id"))
            && *id != Uuid::ZERO.to_string()
        {
            self.topic_id.clone_from(id);
        }
    }
}
