//! Elections that no failure calls for: those of ElectLeaders (KIP-183, KIP-460), and the periodic return of
//! leadership to each partition's first replica.

use std::collections::BTreeMap;

use klamm_clock::Instant;
use klamm_config::NodeConfig;
use klamm_hooks::probe;
use klamm_metadata::{Partition, Topic};
use klamm_protocol::messages::{
    ElectLeadersPartitionResult, ElectLeadersRequest, ElectLeadersResponse, ReplicaElectionResult,
};
use klamm_protocol::{ErrorCode, Refusal};

use crate::partitions::Round;
use crate::refuse::message_of;
use crate::topics::{check_partition_count, find_partition};
use crate::{Controller, Decision, Refuse, Turn, election};

/// In one periodic decision. The rest follow in the next, so that heartbeats get their turn.
const MAX_REBALANCED: usize = 1000;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Preferred,
    Unclean,
}

/// By topic and index.
type Results<'a> = BTreeMap<(&'a str, i32), Result<(), Refusal>>;

impl Controller {
    pub fn elect_leaders(
        &mut self,
        request: &ElectLeadersRequest,
        turn: Turn,
    ) -> Decision<ElectLeadersResponse> {
        let kind = request.check_size().and_then(|()| match request.election_type {
            ElectLeadersRequest::PREFERRED => Ok(Kind::Preferred),
            ElectLeadersRequest::UNCLEAN => Ok(Kind::Unclean),
            other => {
                Err(Refusal::new(ErrorCode::INVALID_REQUEST, format!("There is no election type {other}.")))
            }
        });
        let kind = match kind {
            Ok(kind) => kind,
            Err(refusal) => return self.journal.decide(turn, request.refuse(&refusal)),
        };
        let image = self.image().clone();
        let (mut round, mut results) = (self.begin_round(&image, None), Results::new());
        for (name, index) in named(request) {
            results.entry((name, index)).or_insert_with(|| {
                let (topic, partition) = find_partition(&image, name, index)?;
                self.hold_election(&mut round, kind, (topic, index, partition))
            });
        }
        if request.topic_partitions.is_none() {
            for one @ (topic, index, _) in image.partitions().filter(|(.., it)| kind.is_needed(it)) {
                results.insert((&topic.name, index), self.hold_election(&mut round, kind, one));
            }
        }
        round.changes.log("a client has asked for an election");
        self.journal.decide(turn, answer(results))
    }

    /// Says when to do it again.
    pub(crate) fn rebalance_leaders(&mut self, now: Instant) -> Instant {
        let image = self.image().clone();
        let mut round = self.begin_round(&image, None);
        let is_due = |it: &Partition| it.replicas.first().is_some_and(|first| it.isr.contains(first));
        let displaced = image.partitions().filter(|(.., it)| Kind::Preferred.is_needed(it) && is_due(it));
        let returned = displaced.filter_map(|one| self.hold_election(&mut round, Kind::Preferred, one).ok());
        let count = returned.take(MAX_REBALANCED).count();
        if count > 0 {
            probe!("controller.leaders_rebalanced");
        }
        round.changes.log("auto.leader.rebalance.enable returns leadership to the first replica");
        if count == MAX_REBALANCED { now } else { next_rebalance(&self.config, now) }
    }

    fn hold_election(
        &mut self,
        round: &mut Round<'_>,
        kind: Kind,
        one @ (topic, _, partition): (&Topic, i32, &Partition),
    ) -> Result<(), Refusal> {
        if !kind.is_needed(partition) {
            return Err(Refusal::new(
                ErrorCode::ELECTION_NOT_NEEDED,
                "The partition has that leader already.",
            ));
        }
        let mut situation = round.situation(topic);
        situation.policy.prefers_first = kind == Kind::Preferred;
        situation.policy.unclean_election = kind == Kind::Unclean;
        let outcome = election::review(partition, &situation);
        let winner = outcome.election.map(|_| outcome.change.leader);
        match kind {
            Kind::Preferred if winner.as_ref() != partition.replicas.first() => {
                let message = "The first replica is not in the ISR, or cannot lead.";
                return Err(Refusal::new(ErrorCode::PREFERRED_LEADER_NOT_AVAILABLE, message));
            }
            Kind::Unclean if winner.is_none() => {
                return Err(Refusal::new(ErrorCode::ELIGIBLE_LEADERS_NOT_AVAILABLE, "No replica is online."));
            }
            Kind::Preferred | Kind::Unclean => {}
        }
        self.conclude(round, one, outcome);
        Ok(())
    }
}

impl Kind {
    fn is_needed(self, partition: &Partition) -> bool {
        match self {
            Self::Preferred => partition.leader.as_ref() != partition.replicas.first(),
            Self::Unclean => partition.leader.is_none(),
        }
    }
}

pub(crate) fn next_rebalance(config: &NodeConfig, now: Instant) -> Instant {
    config.topics.leader_rebalance_interval.map_or(Instant::NEVER, |interval| now + interval)
}

fn named(request: &ElectLeadersRequest) -> impl Iterator<Item = (&str, i32)> {
    let topics = request.topic_partitions.iter().flatten();
    topics.flat_map(|wanted| wanted.partitions.iter().map(|&index| (wanted.topic.as_str(), index)))
}

fn answer(results: Results<'_>) -> ElectLeadersResponse {
    let mut topics = BTreeMap::<_, Vec<_>>::new();
    for ((name, partition_id), result) in results {
        topics.entry(name).or_default().push(ElectLeadersPartitionResult {
            partition_id,
            error_code: result.as_ref().err().map_or(ErrorCode::NONE, |refusal| refusal.code),
            error_message: result.as_ref().err().and_then(message_of),
        });
    }
    let topics = (topics.into_iter())
        .map(|(name, partition_result)| ReplicaElectionResult { topic: name.to_owned(), partition_result });
    ElectLeadersResponse { replica_election_results: topics.collect(), ..Default::default() }
}

impl Refuse for ElectLeadersRequest {
    fn refuse(&self, refusal: &Refusal) -> Self::Response {
        // Only the first has the message, or the reply to an oversized request would be many times its size.
        let refusals = [refusal.clone()].into_iter().chain(std::iter::repeat(Refusal::new(refusal.code, "")));
        ElectLeadersResponse {
            error_code: refusal.code,
            ..answer(named(self).zip(refusals.map(Err)).collect())
        }
    }

    fn check_size(&self) -> Result<(), Refusal> {
        check_partition_count(self.topic_partitions.iter().flatten().map(|topic| topic.partitions.len()))
    }
}
