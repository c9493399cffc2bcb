//! A registered broker's life: fenced, unfenced, in controlled shutdown (KIP-631, KIP-841).

use klamm_clock::Instant;
use klamm_hooks::{mutant, probe};
use klamm_metadata::Broker;
use klamm_protocol::messages::{BrokerHeartbeatRequest, BrokerHeartbeatResponse};
use klamm_protocol::records::metadata::BrokerRegistrationChangeRecord;
use klamm_protocol::{BrokerEpoch, NodeId, Offset};

use crate::election::Departure;
use crate::{Controller, Decision, Refuse, Turn};

const SHUTTING_DOWN: &str = "is shutting down";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Step {
    Stay,
    Fence(Reason),
    Unfence,
    /// Move its leadership away, but let it serve until the other brokers know.
    HandOver,
    ShutDown,
}

/// Why a broker is fenced, if not to shut down.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Reason {
    Asked,
    Silent,
    Refuses,
    /// This node is its next process.
    Restarted,
}

impl Reason {
    /// Completes "broker N".
    fn text(self) -> &'static str {
        match self {
            Self::Asked => "asked to be fenced",
            Self::Silent => "sent no heartbeat for broker.session.timeout.ms",
            Self::Refuses => "refuses connections",
            Self::Restarted => "has restarted",
        }
    }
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
        let is_caught_up = request.current_metadata_offset >= Offset(broker.epoch.0)
            || mutant!("unfenced-before-catching-up");
        let step = self.next_step(broker, request, is_caught_up);
        // First, so that it is not unfenced into leading from a directory that has failed.
        self.note_directories(request);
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
            Step::Stay | Step::Fence(_) | Step::Unfence => {}
        }
        decision
    }

    /// Fences a broker whose process is known to be dead, and frees its id for its next incarnation. Should it
    /// be alive after all, its next heartbeat unfences it.
    pub fn condemn(&mut self, id: NodeId, epoch: BrokerEpoch, turn: Turn) -> Decision<()> {
        if self.registered(id, epoch).is_ok_and(|broker| !broker.fenced) {
            probe!("controller.condemned");
            self.take(Step::Fence(Reason::Refuses), id);
            self.sessions.end(id);
        }
        self.journal.decide(turn, ())
    }

    /// In the order in which they fell silent, each from the state that the last one left (KAFKA-13173).
    pub(crate) fn fence_silent_brokers(&mut self, now: Instant) {
        let stale = mutant!("fencings-from-one-state").then(|| self.image().clone());
        while let Some((id, session)) = self.sessions.pop_expired(now) {
            if self.image().broker(id).is_some_and(|broker| !broker.fenced) {
                probe!("controller.session_expired");
                let reason = if session.is_predecessor { Reason::Restarted } else { Reason::Silent };
                if let Some(stale) = &stale {
                    self.review_in(stale, reason.text(), Some(Departure::Intact(id)), |it| {
                        it.isr.contains(&id)
                    });
                }
                self.take(Step::Fence(reason), id);
            }
        }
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
            (false, true) => Step::Fence(Reason::Asked),
            (false, false) => Step::Stay,
        }
    }

    fn take(&mut self, step: Step, id: NodeId) {
        let broker = self.image().broker(id).expect("only a registered broker changes state");
        let change = BrokerRegistrationChangeRecord {
            broker_id: id,
            broker_epoch: broker.epoch,
            ..Default::default()
        };
        // The records go in an order in which no prefix of them has a fenced leader.
        match step {
            Step::Stay => {}
            Step::Fence(_) | Step::ShutDown if broker.fenced => {}
            Step::Fence(_) | Step::ShutDown => {
                let reason = if let Step::Fence(reason) = step { reason.text() } else { SHUTTING_DOWN };
                if matches!(step, Step::Fence(Reason::Silent | Reason::Refuses)) {
                    tracing::warn!("fencing broker {id}, which {reason}");
                } else {
                    tracing::info!("fencing broker {id}, which {reason}");
                }
                self.count_out(Departure::Intact(id), reason);
                self.journal.write(BrokerRegistrationChangeRecord { fenced: 1, ..change });
            }
            Step::Unfence => {
                tracing::info!("unfencing broker {id}");
                self.journal.write(BrokerRegistrationChangeRecord { fenced: -1, ..change });
                self.count_in(id);
            }
            Step::HandOver => {
                tracing::info!("moving leadership away from broker {id}, which {SHUTTING_DOWN}");
                self.journal.write(BrokerRegistrationChangeRecord { in_controlled_shutdown: 1, ..change });
                self.count_out(Departure::Intact(id), SHUTTING_DOWN);
            }
        }
    }

    fn leads_a_partition(&self, id: NodeId) -> bool {
        self.image().partitions().any(|(.., state)| state.leader == Some(id))
    }
}
