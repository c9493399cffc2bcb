//! DeleteTopics, by name or by id (KIP-516). Replaying the removal drops the topic's settings too.

use std::collections::BTreeSet;

use klamm_protocol::messages::{DeletableTopicResult, DeleteTopicsRequest, DeleteTopicsResponse};
use klamm_protocol::records::metadata::RemoveTopicRecord;
use klamm_protocol::{ErrorCode, Refusal, TopicId};

use super::{check_topic_count, named_twice, no_such_topic, refuse_each, repeated};
use crate::refuse::message_of;
use crate::{Controller, Decision, Refuse, Turn};

/// Older clients do not know TOPIC_DELETION_DISABLED.
const FIRST_VERSION_WITH_DISABLED: i16 = 3;

impl Controller {
    pub fn delete_topics(
        &mut self,
        request: &DeleteTopicsRequest,
        version: i16,
        turn: Turn,
    ) -> Decision<DeleteTopicsResponse> {
        if !self.config.topics.delete_enabled {
            let known = version >= FIRST_VERSION_WITH_DISABLED;
            let code = if known { ErrorCode::TOPIC_DELETION_DISABLED } else { ErrorCode::INVALID_REQUEST };
            let refusal = Refusal::new(code, "Topic deletion is disabled by delete.topic.enable=false.");
            return self.journal.decide(turn, request.refuse(&refusal));
        }
        if let Err(refusal) = request.check_size() {
            return self.journal.decide(turn, request.refuse(&refusal));
        }
        let mut responses = Vec::new();
        for topic_id in self.resolve_targets(request, &mut responses) {
            let Some(topic) = self.journal.image().topic_by_id(topic_id) else {
                let refusal = Refusal::new(ErrorCode::UNKNOWN_TOPIC_ID, "No topic has this id.");
                responses.push(refused(None, topic_id, &refusal));
                continue;
            };
            if let Err(refusal) = self.allowance.spend(topic.partitions().count()) {
                responses.push(refused(Some(&topic.name), topic_id, &refusal));
                continue;
            }
            tracing::info!("deleting topic {} with id {topic_id}", topic.name);
            responses.push(DeletableTopicResult {
                name: Some(topic.name.to_string()),
                topic_id,
                ..Default::default()
            });
            self.journal.write(RemoveTopicRecord { topic_id });
        }
        self.journal.decide(turn, DeleteTopicsResponse { responses, ..Default::default() })
    }

    /// The ids that the request names just once, in either way. Whatever else it holds is refused.
    fn resolve_targets(
        &self,
        request: &DeleteTopicsRequest,
        refusals: &mut Vec<DeletableTopicResult>,
    ) -> BTreeSet<TopicId> {
        let (mut names, mut ids) = (Vec::new(), Vec::new());
        for (name, id) in targets(request) {
            match (name, id.known()) {
                (Some(name), None) => names.push(name),
                (None, Some(id)) => ids.push(id),
                _ => {
                    let message = "Give exactly one of a topic's name and its id.";
                    refusals.push(refused(name, id, &Refusal::new(ErrorCode::INVALID_REQUEST, message)));
                }
            }
        }
        let (names_twice, ids_twice) = (repeated(names.iter().copied()), repeated(ids.iter().copied()));
        refusals.extend(names_twice.iter().map(|name| refused(Some(name), TopicId::ZERO, &named_twice())));
        refusals.extend(ids_twice.iter().map(|&id| refused(None, id, &named_twice())));

        let mut chosen: BTreeSet<_> = ids.into_iter().filter(|id| !ids_twice.contains(id)).collect();
        for name in names.into_iter().filter(|name| !names_twice.contains(name)) {
            match self.image().topic(name) {
                None => refusals.push(refused(Some(name), TopicId::ZERO, &no_such_topic())),
                Some(topic) if ids_twice.contains(&topic.id) || chosen.contains(&topic.id) => {
                    chosen.remove(&topic.id);
                    refusals.push(refused(Some(name), topic.id, &named_twice()));
                }
                Some(topic) => {
                    chosen.insert(topic.id);
                }
            }
        }
        chosen
    }
}

impl Refuse for DeleteTopicsRequest {
    fn refuse(&self, refusal: &Refusal) -> Self::Response {
        let responses = refuse_each(targets(self), refusal, |(name, id), refusal| refused(name, id, refusal));
        DeleteTopicsResponse { responses, ..Default::default() }
    }

    fn check_size(&self) -> Result<(), Refusal> {
        check_topic_count(self.topics.len() + self.topic_names.len())
    }
}

/// The names and ids of a request of any version.
fn targets(request: &DeleteTopicsRequest) -> impl Iterator<Item = (Option<&str>, TopicId)> {
    let old = request.topic_names.iter().map(|name| (Some(name.as_str()), TopicId::ZERO));
    old.chain(request.topics.iter().map(|topic| (topic.name.as_deref(), topic.topic_id)))
}

fn refused(name: Option<&str>, topic_id: TopicId, refusal: &Refusal) -> DeletableTopicResult {
    let (error_code, error_message) = (refusal.code, message_of(refusal));
    DeletableTopicResult { name: name.map(str::to_owned), topic_id, error_code, error_message }
}
