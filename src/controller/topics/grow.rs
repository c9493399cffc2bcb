//! CreatePartitions (KIP-195).

use klamm_protocol::messages::{
    CreatePartitionsRequest, CreatePartitionsResponse, CreatePartitionsTopic, CreatePartitionsTopicResult,
};
use klamm_protocol::records::metadata::PartitionRecord;
use klamm_protocol::{ErrorCode, Refusal};

use super::{
    MAX_RECORDS_PER_REQUEST, check_cluster_size, check_topic_count, named_twice, no_such_topic, refuse_each,
    repeated, too_large,
};
use crate::refuse::message_of;
use crate::{Controller, Decision, Refuse, Turn, placement};

impl Controller {
    pub fn create_partitions(
        &mut self,
        request: &CreatePartitionsRequest,
        turn: Turn,
    ) -> Decision<CreatePartitionsResponse> {
        if let Err(refusal) = request.check_size() {
            return self.journal.decide(turn, request.refuse(&refusal));
        }
        let twice = repeated(request.topics.iter().map(|topic| topic.name.as_str()));
        let mut results: Vec<_> = twice.iter().map(|name| refused(name, &named_twice())).collect();
        let (mut room, mut total) = (MAX_RECORDS_PER_REQUEST, self.image().partition_count());
        let config = self.effective_config();
        for topic in request.topics.iter().filter(|topic| !twice.contains(topic.name.as_str())) {
            let planned = self.plan_growth(topic, room).and_then(|partitions| {
                check_cluster_size(total + partitions.len(), &config)?;
                self.allowance.spend(if request.validate_only { 0 } else { partitions.len() })?;
                Ok(partitions)
            });
            results.push(match planned {
                Ok(partitions) => {
                    room -= partitions.len();
                    total += partitions.len();
                    if !request.validate_only {
                        tracing::info!("growing topic {} to {} partitions", topic.name, topic.count);
                        partitions.into_iter().for_each(|partition| self.journal.write(partition));
                    }
                    CreatePartitionsTopicResult { name: topic.name.clone(), ..Default::default() }
                }
                Err(refusal) => refused(&topic.name, &refusal),
            });
        }
        self.journal.decide(turn, CreatePartitionsResponse { results, ..Default::default() })
    }

    /// The records of the new partitions, of which there may be `room` at most.
    fn plan_growth(
        &mut self,
        wanted: &CreatePartitionsTopic,
        room: usize,
    ) -> Result<Vec<PartitionRecord>, Refusal> {
        let image = self.journal.image();
        let topic = image.topic(&wanted.name).ok_or_else(no_such_topic)?;
        let present = topic.partition_count();
        if wanted.count <= present {
            let message =
                format!("The topic already has {present} partition(s), and {} is no more.", wanted.count);
            return Err(Refusal::new(ErrorCode::INVALID_PARTITIONS, message));
        }
        if topic.is_internal() {
            let message = "An internal topic cannot grow: its partition count decides which coordinator has each \
                           group or transactional id, so their offsets and transactions would be lost.";
            return Err(Refusal::new(ErrorCode::INVALID_PARTITIONS, message));
        }
        self.config.policy.check_partitions((0..wanted.count).len())?;
        let added = (present..wanted.count).len();
        let copies = topic.partitions().next().map_or(1, |(_, first)| first.target().len().max(1));
        let assignment = match &wanted.assignments {
            Some(chosen) if chosen.len() != added => {
                let message =
                    format!("{added} new partition(s) need as many assignments, not {}.", chosen.len());
                return Err(Refusal::new(ErrorCode::INVALID_REPLICA_ASSIGNMENT, message));
            }
            _ if added > room => return Err(too_large()),
            Some(chosen) => {
                chosen.iter().try_for_each(|one| placement::check_chosen(image, &one.broker_ids, copies))?;
                chosen.iter().map(|one| one.broker_ids.clone()).collect()
            }
            None => placement::place(image, added, copies, &mut self.random)?,
        };
        let partitions = (present..wanted.count).zip(assignment);
        Ok(partitions
            .map(|(index, replicas)| placement::new_partition(image, topic.id, index, replicas))
            .collect())
    }
}

impl Refuse for CreatePartitionsRequest {
    fn refuse(&self, refusal: &Refusal) -> Self::Response {
        let results = refuse_each(&self.topics, refusal, |topic, refusal| refused(&topic.name, refusal));
        CreatePartitionsResponse { results, ..Default::default() }
    }

    fn check_size(&self) -> Result<(), Refusal> {
        check_topic_count(self.topics.len())
    }
}

fn refused(name: &str, refusal: &Refusal) -> CreatePartitionsTopicResult {
    CreatePartitionsTopicResult {
        name: name.to_owned(),
        error_code: refusal.code,
        error_message: message_of(refusal),
    }
}
