//! A registered broker's life: fenced, unfenced, in controlled shutdown (KIP-631, KIP-841).

use klamm_clock::Instant;
use klamm_hooks::probe;
use klamm_metadata::Broker;
use klamm_protocol::messages::{BrokerHeartbeatRequest, BrokerHeartbeatResponse};
use klamm_protocol::records::metadata::BrokerRegistrationChangeRecord;
use klamm_protocol::{NodeId, Offset};

use crate::{Controller, Decision, Refuse, Turn};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Step {
    Stay,
    Fence,
    Unfence,
    /// Move its leadership away, but let it serve until the other brokers know.
    HandOver,
    ShutDown,
}

impl Controller {
    pub fn heartbeat(
        &mut self,
        request: &BrokerHeartbeatRequest,
        turn: Turn,
    ) -> Decision<BrokerHeartbeatResponse> {
        let id = request.broker_id;
        let broker = match self.registered(id, request.broker_epoch) {
            Ok(broker) => broker,
            Err(refusal) => {
                probe!("controller.stale_heartbeat");
                return self.journal.decide(turn, request.refuse(&refusal));
            }
        };
        let is_caught_up = request.current_metadata_offset >= Offset(broker.epoch.0);
        let step = self.next_step(broker, request, is_caught_up);
        self.take(step, id);
        let reply = BrokerHeartbeatResponse {
            is_caught_up,
            is_fenced: self.image().broker(id).is_none_or(|broker| broker.fenced),
            should_shut_down: step == Step::ShutDown,
            ..Default::default()
        };
        let decision = self.journal.decide(turn, reply);

        self.sessions.renew(id, request.current_metadata_offset, turn.now);
        match step {
            Step::HandOver => self.sessions.note_handover(id, self.journal.image().offset()),
            // Its next incarnation need not wait for a timeout.
            Step::ShutDown => self.sessions.end(id),
            Step::Stay | Step::Fence | Step::Unfence => {}
        }
        decision
    }

    /// When [`Self::expire_sessions`] next has work to do.
    pub fn next_deadline(&self) -> Instant {
        self.sessions.next_expiry()
    }

    /// Fences the brokers that have fallen silent. The one heard from last stays in the ISRs.
    pub fn expire_sessions(&mut self, turn: Turn) -> Decision<()> {
        while let Some(id) = self.sessions.pop_expired(turn.now) {
            if self.image().broker(id).is_some_and(|broker| !broker.fenced) {
                probe!("controller.session_expired");
                tracing::info!("the session of broker {id} is over");
                self.take(Step::Fence, id);
            }
        }
        self.journal.decide(turn, ())
    }

    fn next_step(&self, broker: &Broker, request: &BrokerHeartbeatRequest, is_caught_up: bool) -> Step {
        if broker.fenced {
            return match (request.want_shut_down, request.want_fence) {
                (true, _) => Step::ShutDown,
                (false, false) if is_caught_up && !broker.in_controlled_shutdown => Step::Unfence,
                (false, _) => Step::Stay,
            };
        }
        let mut others = self.image().brokers().filter(|other| other.id != broker.id && other.is_active());
        if broker.in_controlled_shutdown {
            let handover =
                self.sessions.get(broker.id).map_or(Offset::NONE, |session| session.handed_over_at);
            let knows = |other: &Broker| {
                self.sessions.get(other.id).is_some_and(|session| session.metadata_offset >= handover)
            };
            return if others.all(knows) { Step::ShutDown } else { Step::Stay };
        }
        match (request.want_shut_down, request.want_fence) {
            (true, false) if others.next().is_some() && self.leads_a_partition(broker.id) => Step::HandOver,
            (true, _) => Step::ShutDown,
            (false, true) => Step::Fence,
            (false, false) => Step::Stay,
        }
    }

    fn take(&mut self, step: Step, id: NodeId) {
        let broker = self.image().broker(id).expect("only a registered broker changes state");
        let mut change = BrokerRegistrationChangeRecord {
            broker_id: id,
            broker_epoch: broker.epoch,
            ..Default::default()
        };
        match step {
            Step::Stay => return,
            Step::Fence | Step::ShutDown if broker.fenced => return,
            Step::Fence | Step::ShutDown => {
                tracing::info!("fencing broker {id}");
                change.fenced = 1;
            }
            Step::Unfence => {
                tracing::info!("unfencing broker {id}");
                change.fenced = -1;
            }
            Step::HandOver => {
                tracing::info!("moving leadership away from broker {id}, which is shutting down");
                change.in_controlled_shutdown = 1;
            }
        }
        self.journal.write(change);
        self.review_partitions_of(id);
    }

    fn leads_a_partition(&self, id: NodeId) -> bool {
        self.image().topics().flat_map(|topic| topic.partitions()).any(|(_, state)| state.leader == Some(id))
    }
}
