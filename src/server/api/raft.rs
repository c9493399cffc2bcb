//! The quorum's own APIs (KIP-595, KIP-630, KIP-853). A broker passes changes of the voters on to the leader.

use std::sync::Arc;

use klamm_protocol::messages::{
    AddRaftVoterRequest, AddRaftVoterResponse, RemoveRaftVoterRequest, RemoveRaftVoterResponse,
};
use klamm_protocol::{ErrorCode, Refusal};
use klamm_raft::wire::Inbound;
use klamm_raft::{Body, Response};

use super::envelope::{Enclosed, Opened};
use super::forward::{ask, deadline_after};
use super::guards::Guarded;
use super::{Call, ControllerApis};
use crate::broker::Broker;

pub(super) async fn handle<R: Inbound>(node: Arc<ControllerApis>, call: Call, request: R) -> R::Response {
    submit(&node, request).await.map_or_else(R::refuse, |response| R::respond(response, &call.peer.listener))
}

/// Answers a request that came in an envelope. A node that does not lead has the broker try again.
pub(super) fn open<R: Inbound + Guarded>(node: Arc<ControllerApis>, enclosed: Enclosed) -> Opened {
    enclosed.answer(|call, request: R| async move {
        match submit(&node, request).await {
            Ok(Response { error: ErrorCode::NOT_LEADER_OR_FOLLOWER, .. }) => Err(ErrorCode::NOT_CONTROLLER),
            Ok(response) => Ok(R::respond(response, &call.peer.listener)),
            Err(error) => Ok(R::refuse(error)),
        }
    })
}

/// A node of another cluster never gets as far as the quorum.
async fn submit<R: Inbound>(node: &ControllerApis, request: R) -> Result<Response, ErrorCode> {
    if request.cluster_id().is_some_and(|id| id != node.cluster_id) {
        return Err(ErrorCode::INCONSISTENT_CLUSTER_ID);
    }
    Ok(node.controller.ask_quorum(request.read()?).await)
}

pub(super) async fn add_voter(
    broker: Arc<Broker>,
    call: Call,
    request: AddRaftVoterRequest,
) -> AddRaftVoterResponse {
    match ask(&broker, &call, &request, call.version, deadline_after(request.timeout_ms)).await {
        Ok(mut answer) => {
            answer
                .doubt(&[ErrorCode::DUPLICATE_VOTER], |it| vec![(&mut it.error_code, &mut it.error_message)]);
            answer.response
        }
        Err(refusal) => refuse::<AddRaftVoterRequest>(refusal),
    }
}

pub(super) async fn remove_voter(
    broker: Arc<Broker>,
    call: Call,
    request: RemoveRaftVoterRequest,
) -> RemoveRaftVoterResponse {
    match ask(&broker, &call, &request, call.version, deadline_after(0)).await {
        Ok(mut answer) => {
            answer
                .doubt(&[ErrorCode::VOTER_NOT_FOUND], |it| vec![(&mut it.error_code, &mut it.error_message)]);
            answer.response
        }
        Err(refusal) => refuse::<RemoveRaftVoterRequest>(refusal),
    }
}

fn refuse<R: Inbound>(refusal: Refusal) -> R::Response {
    R::respond(Response::bare(refusal.code, Body::Reason(refusal.message)), "")
}
