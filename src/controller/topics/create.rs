//! CreateTopics (KIP-4, KIP-464, KIP-525).

use std::collections::BTreeMap;

use klamm_config::NodeConfig;
use klamm_metadata::{Image, METADATA_TOPIC, Overrides, TOPIC_RESOURCE, check_topic_name, is_internal_topic};
use klamm_protocol::messages::{
    CreatableTopic, CreatableTopicConfigs, CreatableTopicResult, CreateTopicsRequest, CreateTopicsResponse,
};
use klamm_protocol::records::metadata::{ConfigRecord, TopicRecord};
use klamm_protocol::{ErrorCode, NodeId, Refusal, TopicId, Uuid};
use rand::RngExt;

use super::{
    MAX_RECORDS_PER_REQUEST, check_cluster_size, check_topic_count, named_twice, refuse_each, repeated,
    too_large,
};
use crate::refuse::message_of;
use crate::{Controller, Decision, Refuse, Turn, placement};

/// As a partition count or a replication factor: use the controller's setting.
const DEFAULT: i16 = -1;

/// A topic that has passed every check.
struct Plan<'a> {
    name: &'a str,
    id: TopicId,
    overrides: Overrides,
    /// The replicas of each partition.
    assignment: Vec<Vec<NodeId>>,
}

impl Controller {
    pub fn create_topics(
        &mut self,
        request: &CreateTopicsRequest,
        turn: Turn,
    ) -> Decision<CreateTopicsResponse> {
        let reply = self.create_all(request).unwrap_or_else(|refusal| request.refuse(&refusal));
        self.journal.decide(turn, reply)
    }

    /// Fails, having written nothing, if the request as a whole is too large.
    fn create_all(&mut self, request: &CreateTopicsRequest) -> Result<CreateTopicsResponse, Refusal> {
        request.check_size()?;
        let config = self.effective_config();
        let twice = repeated(request.topics.iter().map(|topic| topic.name.as_str()));
        let (reserved, wanted): (Vec<_>, Vec<_>) = (request.topics.iter())
            .filter(|topic| !twice.contains(topic.name.as_str()))
            .partition(|topic| topic.name == METADATA_TOPIC);
        let partitions =
            wanted.iter().map(|topic| partitions_wanted(topic, &config)).fold(0, usize::saturating_add);
        if partitions > MAX_RECORDS_PER_REQUEST {
            return Err(too_large());
        }

        let (mut topics, mut plans, mut records) = (Vec::new(), Vec::new(), 0);
        let mut total = self.image().partition_count();
        for topic in wanted {
            let planned = self.plan(topic, &config).and_then(|plan| {
                if !is_internal_topic(plan.name) {
                    check_cluster_size(total + plan.assignment.len(), &config)?;
                }
                self.allowance.spend(if request.validate_only { 0 } else { plan.assignment.len() })?;
                Ok(plan)
            });
            match planned {
                Ok(plan) => {
                    total += plan.assignment.len();
                    records += 1 + plan.overrides.len() + plan.assignment.len();
                    if records > MAX_RECORDS_PER_REQUEST {
                        return Err(too_large());
                    }
                    topics.push(created(&plan, &config));
                    plans.push(plan);
                }
                Err(refusal) => topics.push(refused(&topic.name, &refusal)),
            }
        }
        topics.extend(twice.iter().map(|name| refused(name, &named_twice())));
        topics.extend(reserved.iter().map(|topic| {
            refused(
                &topic.name,
                &Refusal::new(ErrorCode::INVALID_REQUEST, "This name is the metadata log's."),
            )
        }));
        if !request.validate_only {
            plans.into_iter().for_each(|plan| self.write_topic(plan));
        }
        Ok(CreateTopicsResponse { topics, ..Default::default() })
    }

    fn plan<'a>(&mut self, topic: &'a CreatableTopic, config: &NodeConfig) -> Result<Plan<'a>, Refusal> {
        let image = self.journal.image();
        check_name_is_free(&topic.name, image)?;
        let overrides = overrides_of(topic)?;
        config.validate_topic_config(&overrides)?;
        let assignment = if topic.assignments.is_empty() {
            let copies = copies_wanted(topic, config)?;
            let partitions = partitions_wanted(topic, config);
            if partitions == 0 {
                let message = "A topic needs at least one partition, or -1 for the default number.";
                return Err(Refusal::new(ErrorCode::INVALID_PARTITIONS, message));
            }
            placement::place(image, partitions, copies, &mut self.random)?
        } else {
            chosen_assignment(topic, image)?
        };
        // The coordinators cannot do without their topics.
        if !is_internal_topic(&topic.name) {
            config.policy.check_new_topic(&topic.name, assignment.len(), assignment[0].len(), &overrides)?;
        }
        let id = loop {
            let id = TopicId(Uuid::from_random(self.random.random()));
            if image.topic_by_id(id).is_none() {
                break id;
            }
        };
        Ok(Plan { name: &topic.name, id, overrides, assignment })
    }

    fn write_topic(&mut self, Plan { name, id, overrides, assignment }: Plan<'_>) {
        tracing::info!("creating topic {name} with id {id} and {} partition(s)", assignment.len());
        self.journal.write(TopicRecord { name: name.to_owned(), topic_id: id });
        for (key, value) in overrides {
            self.journal.write(ConfigRecord {
                resource_type: TOPIC_RESOURCE,
                resource_name: name.to_owned(),
                name: key,
                value: Some(value),
            });
        }
        for (index, replicas) in (0..).zip(assignment) {
            self.journal.write(placement::new_partition(self.image(), id, index, replicas));
        }
    }
}

impl Refuse for CreateTopicsRequest {
    fn refuse(&self, refusal: &Refusal) -> Self::Response {
        let topics = refuse_each(&self.topics, refusal, |topic, refusal| refused(&topic.name, refusal));
        CreateTopicsResponse { topics, ..Default::default() }
    }

    fn check_size(&self) -> Result<(), Refusal> {
        check_topic_count(self.topics.len())
    }
}

fn check_name_is_free(name: &str, image: &Image) -> Result<(), Refusal> {
    check_topic_name(name)?;
    if image.topic(name).is_some() {
        // Scripts look for these words.
        return Err(Refusal::new(ErrorCode::TOPIC_ALREADY_EXISTS, format!("Topic '{name}' already exists.")));
    }
    match image.topic_colliding_with(name) {
        None => Ok(()),
        Some(other) => {
            let message =
                format!("'{name}' collides with the topic '{other}': metrics spell '.' and '_' alike.");
            Err(Refusal::new(ErrorCode::INVALID_TOPIC_EXCEPTION, message))
        }
    }
}

/// If a key is given twice, the last value counts.
fn overrides_of(topic: &CreatableTopic) -> Result<Overrides, Refusal> {
    let mut overrides = Overrides::new();
    for setting in &topic.configs {
        let Some(value) = &setting.value else {
            let message = format!("The setting {:?} needs a value, not null.", setting.name);
            return Err(Refusal::new(ErrorCode::INVALID_CONFIG, message));
        };
        overrides.insert(setting.name.clone(), value.clone());
    }
    Ok(overrides)
}

/// Zero if the count is not valid.
fn partitions_wanted(topic: &CreatableTopic, config: &NodeConfig) -> usize {
    if !topic.assignments.is_empty() {
        return topic.assignments.len();
    }
    let count =
        if topic.num_partitions == DEFAULT.into() { config.topics.partitions } else { topic.num_partitions };
    usize::try_from(count).unwrap_or(0)
}

fn copies_wanted(topic: &CreatableTopic, config: &NodeConfig) -> Result<usize, Refusal> {
    let factor = topic.replication_factor;
    let factor = if factor == DEFAULT { config.topics.replication_factor } else { factor };
    usize::try_from(factor).ok().filter(|&copies| copies > 0).ok_or_else(|| {
        let message = "A replication factor must be at least 1, or -1 for the default.";
        Refusal::new(ErrorCode::INVALID_REPLICATION_FACTOR, message)
    })
}

fn chosen_assignment(topic: &CreatableTopic, image: &Image) -> Result<Vec<Vec<NodeId>>, Refusal> {
    if topic.replication_factor != DEFAULT || topic.num_partitions != DEFAULT.into() {
        let message = "With an assignment, the partition count and the replication factor must both be -1.";
        return Err(Refusal::new(ErrorCode::INVALID_REQUEST, message));
    }
    let copies = topic.assignments.first().map_or(0, |first| first.broker_ids.len());
    let mut by_index = BTreeMap::new();
    for chosen in &topic.assignments {
        placement::check_chosen(image, &chosen.broker_ids, copies)?;
        by_index.insert(chosen.partition_index, chosen.broker_ids.clone());
    }
    if !by_index.keys().copied().eq((0..).take(topic.assignments.len())) {
        let message = "An assignment must give each partition once, numbered from 0 with no gaps.";
        return Err(Refusal::new(ErrorCode::INVALID_REPLICA_ASSIGNMENT, message));
    }
    Ok(by_index.into_values().collect())
}

fn created(plan: &Plan<'_>, config: &NodeConfig) -> CreatableTopicResult {
    let configs =
        config.describe_new_topic(&plan.overrides).into_iter().map(|setting| CreatableTopicConfigs {
            // Here, unlike in DescribeConfigs, Kafka gives an override just as it was sent.
            value: plan
                .overrides
                .get(&setting.name)
                .filter(|_| !setting.sensitive)
                .cloned()
                .or(setting.value),
            name: setting.name,
            read_only: setting.read_only,
            config_source: setting.source as i8,
            is_sensitive: setting.sensitive,
        });
    CreatableTopicResult {
        name: plan.name.to_owned(),
        topic_id: plan.id,
        error_message: None,
        num_partitions: i32::try_from(plan.assignment.len()).unwrap_or(i32::MAX),
        replication_factor: i16::try_from(plan.assignment[0].len()).unwrap_or(i16::MAX),
        configs: Some(configs.collect()),
        ..Default::default()
    }
}

fn refused(name: &str, refusal: &Refusal) -> CreatableTopicResult {
    CreatableTopicResult {
        name: name.to_owned(),
        error_code: refusal.code,
        error_message: message_of(refusal),
        ..Default::default()
    }
}
