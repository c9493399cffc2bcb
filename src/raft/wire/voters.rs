//! AddRaftVoter, RemoveRaftVoter and UpdateRaftVoter, and the ApiVersions with which a new voter is vetted.

use klamm_clock::millis;
use klamm_protocol::ErrorCode;
use klamm_protocol::messages::*;

use super::{Inbound, Outbound, directory, endpoints, failed, heard, key};
use crate::{Body, Endpoint, Request, Response, Voter};

/// The responses to adding and to removing differ only in their names.
macro_rules! respond_with {
    ($response:ident) => {
        fn cluster_id(&self) -> Option<&str> {
            self.cluster_id.as_deref()
        }

        fn refuse(error_code: ErrorCode) -> $response {
            let is_foreign = error_code == ErrorCode::INCONSISTENT_CLUSTER_ID;
            let error_message = is_foreign.then(|| "The request names another cluster than this one.".into());
            $response { throttle_time_ms: 0, error_code, error_message }
        }

        fn respond(response: Response, _: &str) -> $response {
            let error_message = if let Body::Reason(reason) = response.body { Some(reason) } else { None };
            $response { throttle_time_ms: 0, error_code: response.error, error_message }
        }
    };
}

impl Inbound for AddRaftVoterRequest {
    respond_with!(AddRaftVoterResponse);

    fn read(self) -> Result<Request, ErrorCode> {
        Ok(Request::AddVoter {
            voter: Voter::new(
                self.voter_id,
                self.voter_directory_id.known(),
                endpoints!(from self.listeners),
            ),
            timeout: millis(self.timeout_ms),
            wait_for_commit: self.ack_when_committed,
        })
    }
}

impl Inbound for RemoveRaftVoterRequest {
    respond_with!(RemoveRaftVoterResponse);

    fn read(self) -> Result<Request, ErrorCode> {
        Ok(Request::RemoveVoter(key(self.voter_id, self.voter_directory_id)))
    }
}

impl Outbound for AddRaftVoterRequest {
    fn write(request: &Request, cluster_id: &str) -> Option<Self> {
        let Request::AddVoter { voter, timeout, wait_for_commit } = request else { return None };
        Some(Self {
            cluster_id: Some(cluster_id.to_owned()),
            timeout_ms: timeout.as_millis().try_into().unwrap_or(i32::MAX),
            voter_id: voter.key.id,
            voter_directory_id: directory(voter.key),
            listeners: endpoints!(voter.endpoints => AddRaftVoterListener),
            ack_when_committed: *wait_for_commit,
        })
    }

    fn read_response(response: AddRaftVoterResponse, _: &str) -> Response {
        concluded(response.error_code, response.error_message)
    }
}

impl Outbound for RemoveRaftVoterRequest {
    fn write(request: &Request, cluster_id: &str) -> Option<Self> {
        let &Request::RemoveVoter(key) = request else { return None };
        Some(Self {
            cluster_id: Some(cluster_id.to_owned()),
            voter_id: key.id,
            voter_directory_id: directory(key),
        })
    }

    fn read_response(response: RemoveRaftVoterResponse, _: &str) -> Response {
        concluded(response.error_code, response.error_message)
    }
}

fn concluded(error: ErrorCode, reason: Option<String>) -> Response {
    Response::bare(error, reason.map_or(Body::Empty, Body::Reason))
}

impl Inbound for UpdateRaftVoterRequest {
    fn cluster_id(&self) -> Option<&str> {
        self.cluster_id.as_deref()
    }

    fn read(self) -> Result<Request, ErrorCode> {
        let versions = self.kraft_version_feature;
        let voter = Voter {
            key: key(self.voter_id, self.voter_directory_id),
            endpoints: endpoints!(from self.listeners),
            kraft_versions: versions.min_supported_version..=versions.max_supported_version,
        };
        Ok(Request::UpdateVoter { epoch: self.current_leader_epoch, voter })
    }

    fn refuse(error_code: ErrorCode) -> UpdateRaftVoterResponse {
        UpdateRaftVoterResponse { error_code, ..Default::default() }
    }

    fn respond(response: Response, listener: &str) -> UpdateRaftVoterResponse {
        let (_, host, port) = response.leader_on(listener).unwrap_or_default();
        let current_leader = CurrentLeader {
            leader_id: response.leader_id(),
            leader_epoch: response.epoch,
            host,
            port: port.into(),
        };
        UpdateRaftVoterResponse { throttle_time_ms: 0, error_code: response.error, current_leader }
    }
}

impl Outbound for UpdateRaftVoterRequest {
    fn write(request: &Request, cluster_id: &str) -> Option<Self> {
        let Request::UpdateVoter { epoch, voter } = request else { return None };
        Some(Self {
            cluster_id: Some(cluster_id.to_owned()),
            current_leader_epoch: *epoch,
            voter_id: voter.key.id,
            voter_directory_id: directory(voter.key),
            listeners: endpoints!(voter.endpoints => UpdateRaftVoterListener),
            kraft_version_feature: UpdateRaftVoterKRaftVersionFeature {
                min_supported_version: *voter.kraft_versions.start(),
                max_supported_version: *voter.kraft_versions.end(),
            },
        })
    }

    fn read_response(response: UpdateRaftVoterResponse, listener: &str) -> Response {
        let CurrentLeader { leader_id, leader_epoch, host, port } = response.current_leader;
        heard(
            (response.error_code, leader_epoch, leader_id),
            [(leader_id, host, port)],
            listener,
            Body::Empty,
        )
    }
}

impl Outbound for ApiVersionsRequest {
    fn write(request: &Request, _: &str) -> Option<Self> {
        (*request == Request::KRaftVersions).then(|| Self {
            client_software_name: "klamm".to_owned(),
            client_software_version: env!("CARGO_PKG_VERSION").to_owned(),
        })
    }

    fn read_response(response: ApiVersionsResponse, _: &str) -> Response {
        if response.error_code.is_error() {
            return failed(response.error_code);
        }
        let feature = response.supported_features.iter().find(|feature| feature.name == "kraft.version");
        Response::bare(
            ErrorCode::NONE,
            Body::KRaftVersions(feature.map_or(0..=0, |it| it.min_version..=it.max_version)),
        )
    }
}
