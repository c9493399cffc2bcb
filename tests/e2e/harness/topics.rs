//! Topics and their settings, over a [`Connection`].

use std::collections::BTreeMap;

use klamm_protocol::messages::*;
use klamm_protocol::{ErrorCode, TopicId};

use super::{Connection, LATEST, only, rest, until};

/// Requests carry a name up to some version and an id from then on, so tests fill in both.
#[derive(Clone, Debug)]
pub struct Topic {
    pub name: String,
    pub id: TopicId,
}

pub fn new_topic(name: &str, partitions: i32, settings: &[(&str, &str)]) -> CreateTopicsRequest {
    let setting =
        |&(name, value): &(&str, &str)| CreatableTopicConfig { name: name.into(), value: Some(value.into()) };
    let topic = CreatableTopic {
        name: name.into(),
        num_partitions: partitions,
        replication_factor: 1,
        configs: settings.iter().map(setting).collect(),
        ..rest()
    };
    CreateTopicsRequest { topics: vec![topic], ..rest() }
}

impl Connection {
    /// Creates a topic and waits until it is led.
    #[track_caller]
    pub fn create(&mut self, name: &str, partitions: i32, settings: &[(&str, &str)]) -> Topic {
        let created = only(self.call(&new_topic(name, partitions, settings)).topics);
        assert_eq!(created.error_code, ErrorCode::NONE, "{:?}", created.error_message);
        let topic = Topic { name: name.into(), id: created.topic_id };
        self.await_leader(&topic);
        topic
    }

    pub fn await_leader(&mut self, topic: &Topic) {
        until("the topic is led", || self.list_offset(topic, LATEST).error_code.is_ok());
    }

    /// One topic's metadata. Asking does not create it.
    pub fn metadata(&mut self, name: &str) -> MetadataResponseTopic {
        let topics = Some(vec![MetadataRequestTopic { name: Some(name.into()), ..rest() }]);
        only(self.call(&MetadataRequest { topics, allow_auto_topic_creation: false, ..rest() }).topics)
    }

    pub fn topic_settings(&mut self, name: &str) -> BTreeMap<String, DescribeConfigsResourceResult> {
        self.settings(2, name)
    }

    pub fn broker_settings(&mut self) -> BTreeMap<String, DescribeConfigsResourceResult> {
        self.settings(4, "1")
    }

    fn settings(&mut self, resource_type: i8, name: &str) -> BTreeMap<String, DescribeConfigsResourceResult> {
        let resource =
            DescribeConfigsResource { resource_type, resource_name: name.into(), configuration_keys: None };
        let request = DescribeConfigsRequest { resources: vec![resource], include_synonyms: true, ..rest() };
        let result = only(self.call(&request).results);
        assert_eq!(result.error_code, ErrorCode::NONE);
        result.configs.into_iter().map(|setting| (setting.name.clone(), setting)).collect()
    }
}
