//! The way into the quorum's driver, and what the driver says about who leads.

use klamm_controller::{Controller, Decision, Turn};
use klamm_hooks::observe;
use klamm_protocol::{ErrorCode, LeaderEpoch, NodeId, Refusal};
use klamm_raft::{Body, Endpoint, QuorumDescription, Request, Response};
use klamm_runtime::sync::{Watch, oneshot, queue};

use super::controller::Job;
use super::quorum::Input;
use crate::Event;

/// Who leads the quorum, as far as this node knows.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Leadership {
    pub epoch: LeaderEpoch,
    pub leader: Option<NodeId>,
    /// Where other nodes dial the leader.
    pub endpoint: Option<Endpoint>,
    /// Whether this node's controller is the active one.
    pub active: bool,
}

/// The way to the controller of this node, and to its part in the quorum.
#[derive(Clone)]
pub struct ControllerHandle {
    pub(super) jobs: queue::Sender<Job>,
    pub(super) inputs: queue::Sender<Input>,
    pub(super) leadership: Watch<Leadership>,
}

impl ControllerHandle {
    /// Runs a decision on the active controller, and replies once it is committed and published.
    /// A decision that has been queued is carried out even if the caller stops waiting. After a refusal it
    /// may still take effect, if the next leader has its records.
    pub async fn decide<T: Send + 'static>(
        &self,
        decide: impl FnOnce(&mut Controller, Turn) -> Decision<T> + Send + 'static,
    ) -> Result<T, Refusal> {
        let (sender, receiver) = oneshot::channel();
        let job: Job = Box::new(move |controller, turn| {
            let Decision { batches, reply } = decide(controller, turn);
            let rests_on = controller.image().offset();
            let release = move || {
                observe!(Event::Answered(rests_on));
                // The caller may have stopped waiting.
                _ = sender.send(reply);
            };
            Decision { batches, reply: Box::new(release) }
        });
        let inactive = || Refusal::new(ErrorCode::NOT_CONTROLLER, "This node is not the active controller.");
        self.jobs.send(job).await.map_err(|_| inactive())?;
        receiver.await.map_err(|_| inactive())
    }

    /// Has the quorum's rules answer a request from this cluster.
    pub async fn ask_quorum(&self, request: Request) -> Response {
        let response = self.ask(|reply| Input::Request(request, reply)).await;
        response.unwrap_or_else(|| Response::bare(ErrorCode::NOT_LEADER_OR_FOLLOWER, Body::Empty))
    }

    /// The quorum as its leader sees it, if this node is the leader.
    pub async fn describe_quorum(&self) -> Option<QuorumDescription> {
        self.ask(Input::Describe).await?
    }

    /// The quorum's leader, which is the active controller.
    pub fn leader(&self) -> Option<NodeId> {
        self.leadership.get().leader
    }

    pub fn leadership(&self) -> Watch<Leadership> {
        self.leadership.clone()
    }

    /// `None` if the driver has stopped.
    async fn ask<T>(&self, input: impl FnOnce(oneshot::Sender<T>) -> Input) -> Option<T> {
        let (sender, receiver) = oneshot::channel();
        self.inputs.send(input(sender)).await.ok()?;
        receiver.await.ok()
    }
}
