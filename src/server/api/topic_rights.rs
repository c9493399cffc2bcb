//! Which topics of a request its client may create, grow or delete. The others never reach the controller's rules.

use klamm_metadata::Image;
use klamm_protocol::ErrorCode;
use klamm_protocol::messages::*;

use super::decisions::ForController;
use super::rights::Operation::*;
use super::rights::Resource::{Cluster, Topic};
use super::rights::{Rights, denied};

pub(super) trait AboutTopics: ForController {
    /// Takes out what is denied, and gives the answer to that.
    fn sift(&mut self, rights: &Rights, image: &Image) -> Self::Response;

    fn merge(decided: &mut Self::Response, denied: Self::Response, rights: &Rights);
}

fn message(code: ErrorCode) -> Option<String> {
    (code == ErrorCode::TOPIC_AUTHORIZATION_FAILED).then(|| denied(code).message)
}

impl AboutTopics for CreateTopicsRequest {
    fn sift(&mut self, rights: &Rights, _: &Image) -> CreateTopicsResponse {
        let (may_create_any, mut response) = (rights.has(Create, Cluster), CreateTopicsResponse::default());
        self.topics.retain(|topic| {
            let Some(error_code) =
                (!may_create_any).then(|| rights.need(Create, Topic(&topic.name)).err()).flatten()
            else {
                return true;
            };
            let (name, error_message) = (topic.name.clone(), message(error_code));
            response.topics.push(CreatableTopicResult {
                name,
                error_code,
                error_message,
                ..Default::default()
            });
            false
        });
        response
    }

    fn merge(decided: &mut CreateTopicsResponse, denied: CreateTopicsResponse, rights: &Rights) {
        for created in decided.topics.iter_mut().filter(|result| result.error_code.is_ok()) {
            if !rights.has(DescribeConfigs, Topic(&created.name)) {
                let CreatableTopicResult { name, topic_id, .. } = std::mem::take(created);
                let topic_config_error_code = ErrorCode::TOPIC_AUTHORIZATION_FAILED;
                *created = CreatableTopicResult {
                    name,
                    topic_id,
                    topic_config_error_code,
                    error_message: None,
                    ..Default::default()
                };
            }
        }
        decided.topics.extend(denied.topics);
    }
}

impl AboutTopics for CreatePartitionsRequest {
    fn sift(&mut self, rights: &Rights, _: &Image) -> CreatePartitionsResponse {
        let mut response = CreatePartitionsResponse::default();
        self.topics.retain(|topic| {
            let Err(error_code) = rights.need(Alter, Topic(&topic.name)) else { return true };
            let (name, error_message) = (topic.name.clone(), message(error_code));
            response.results.push(CreatePartitionsTopicResult { name, error_code, error_message });
            false
        });
        response
    }

    fn merge(decided: &mut CreatePartitionsResponse, denied: CreatePartitionsResponse, _: &Rights) {
        decided.results.extend(denied.results);
    }
}

/// Only a client that may describe a topic learns that it is missing, or the name behind an id.
impl AboutTopics for DeleteTopicsRequest {
    fn sift(&mut self, rights: &Rights, image: &Image) -> DeleteTopicsResponse {
        let mut response = DeleteTopicsResponse::default();
        if rights.has(Delete, Cluster) {
            return response;
        }
        let mut keeps = |DeleteTopicState { name: asked, topic_id }: DeleteTopicState| {
            let (name, error_code) =
                match asked.as_deref().or(image.topic_by_id(topic_id).map(|it| &*it.name)) {
                    // The rules refuse these as malformed.
                    _ if asked.is_some() == topic_id.known().is_some() => return true,
                    None => (None, ErrorCode::UNKNOWN_TOPIC_ID),
                    Some(name) if rights.has(Describe, Topic(name)) && image.topic(name).is_none() => {
                        if rights.has(Delete, Topic(name)) {
                            return true;
                        }
                        (asked.clone(), ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)
                    }
                    Some(name) => {
                        match rights.need(Describe, Topic(name)).map(|()| rights.need(Delete, Topic(name))) {
                            Ok(Ok(())) => return true,
                            Ok(Err(code)) => (Some(name.to_owned()), code),
                            Err(code) => (asked.clone(), code),
                        }
                    }
                };
            response.responses.push(DeletableTopicResult {
                name,
                topic_id,
                error_code,
                error_message: message(error_code),
            });
            false
        };
        self.topic_names
            .retain(|name| keeps(DeleteTopicState { name: Some(name.clone()), ..Default::default() }));
        self.topics.retain(|topic| keeps(topic.clone()));
        response
    }

    fn merge(decided: &mut DeleteTopicsResponse, denied: DeleteTopicsResponse, _: &Rights) {
        decided.responses.extend(denied.responses);
    }
}
