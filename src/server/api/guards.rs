//! The right that each API takes. A request type without an entry here cannot be put into the table.
//!
//! `whole` rules are checked before the handler runs. Those of `in_handler` concern each resource that a request names,
//! and the handler asks [`Call::rights`] as it goes. A broker checks nothing that it only forwards: the controller does,
//! for the client's principal. `docs/acls.md` has the same table for operators.

use klamm_controller::Refuse;
use klamm_protocol::codec::Request;
use klamm_protocol::messages::*;
use klamm_protocol::{ErrorCode, ProducerEpoch, Refusal};
use klamm_raft::wire::Inbound;

use super::Call;
use super::rights::Operation::{self, *};
use super::rights::Resource::{Cluster, Group, TransactionalId};
use super::rights::denied;

pub(super) trait Guarded: Request {
    /// The error is the whole answer.
    fn admit(&self, call: &Call) -> Result<(), Self::Response>;
}

/// `Request => |request, call| check, |request, refusal| response;`
macro_rules! whole {
    ($($($request:ty),+ => $rule:expr, $refuse:expr;)*) => {$($(
        impl Guarded for $request {
            fn admit(&self, call: &Call) -> Result<(), Self::Response> {
                let rule: fn(&Self, &Call) -> Result<(), ErrorCode> = $rule;
                let refuse: fn(&Self, Refusal) -> Self::Response = $refuse;
                rule(self, call).map_err(|code| refuse(self, denied(code)))
            }
        }
    )+)*};
}

/// `Request => "the rule, in words";`
macro_rules! in_handler {
    ($($($request:ty),+ => $rule:literal;)*) => {$($(
        #[doc = $rule]
        impl Guarded for $request {
            fn admit(&self, _: &Call) -> Result<(), Self::Response> {
                Ok(())
            }
        }
    )+)*};
}

/// The response that has nothing but the error.
macro_rules! bare {
    ($($field:ident: $value:expr),*) => {
        |_, refusal| {
            let mut response = Self::Response::default();
            response.error_code = refusal.code;
            $(response.$field = $value;)*
            response
        }
    };
}

fn cluster(call: &Call, operation: Operation) -> Result<(), ErrorCode> {
    call.rights.need(operation, Cluster)
}

fn by_controller<R: Refuse>(request: &R, refusal: Refusal) -> R::Response {
    request.refuse(&refusal)
}

fn by_quorum<R: Inbound>(_: &R, refusal: Refusal) -> R::Response {
    R::refuse(refusal.code)
}

whole! {
    ApiVersionsRequest, SaslHandshakeRequest, SaslAuthenticateRequest => |_, _| Ok(()), bare!();

    AllocateProducerIdsRequest, AlterPartitionRequest, AssignReplicasToDirsRequest, BrokerHeartbeatRequest,
    BrokerRegistrationRequest, ControllerRegistrationRequest => |_, call| cluster(call, ClusterAction), by_controller;
    BeginQuorumEpochRequest, EndQuorumEpochRequest, FetchSnapshotRequest, UpdateRaftVoterRequest, VoteRequest
        => |_, call| cluster(call, ClusterAction), by_quorum;
    EnvelopeRequest => |_, call| cluster(call, ClusterAction), bare!(response_data: None);
    // On a broker, Read on each topic, or ClusterAction for a follower.
    FetchRequest => |_, call| if call.is_on_controller { cluster(call, ClusterAction) } else { Ok(()) }, by_quorum;
    // A broker tells anyone, as it does in Metadata.
    DescribeClusterRequest => |_, call| if call.is_on_controller { cluster(call, Alter) } else { Ok(()) }, bare!();

    AlterPartitionReassignmentsRequest, AlterUserScramCredentialsRequest, CreateAclsRequest, DeleteAclsRequest,
    ElectLeadersRequest, UnregisterBrokerRequest, UpdateFeaturesRequest => |_, call| cluster(call, Alter), by_controller;
    AddRaftVoterRequest, RemoveRaftVoterRequest => |_, call| cluster(call, Alter), by_quorum;
    AlterClientQuotasRequest => |_, call| cluster(call, AlterConfigs), by_controller;
    ListPartitionReassignmentsRequest => |_, call| cluster(call, Describe), by_controller;
    DescribeAclsRequest, DescribeLogDirsRequest, DescribeQuorumRequest => |_, call| cluster(call, Describe), bare!();
    DescribeUserScramCredentialsRequest
        => |_, call| cluster(call, Describe), super::describe_user_scram_credentials::refuse;
    DescribeClientQuotasRequest => |_, call| cluster(call, DescribeConfigs), bare!(entries: None);
    ListConfigResourcesRequest => |_, call| cluster(call, DescribeConfigs), bare!();

    HeartbeatRequest, LeaveGroupRequest, SyncGroupRequest
        => |request, call| call.rights.need(Read, Group(&request.group_id)), bare!();
    JoinGroupRequest => |request, call| call.rights.need(Read, Group(&request.group_id)), bare!(protocol_name: None);
    // Also Describe on each topic that it subscribes to by name.
    ConsumerGroupHeartbeatRequest => |request, call| {
        call.rights.need(Read, Group(&request.group_id))?;
        let mut topics = request.subscribed_topic_names.iter().flatten();
        topics.try_for_each(|name| call.rights.need(Describe, super::rights::Resource::Topic(name)))
    }, bare!(error_message: None);
    // Also Read on each topic.
    OffsetDeleteRequest => |request, call| call.rights.need(Delete, Group(&request.group_id)), bare!();

    InitProducerIdRequest => |request, call| match &request.transactional_id {
        Some(id) => call.rights.need(Write, TransactionalId(id)),
        None if call.rights.has_on_some_topic(Write) => Ok(()),
        None => cluster(call, IdempotentWrite),
    }, bare!(producer_epoch: ProducerEpoch::NONE);
    AddOffsetsToTxnRequest => |request, call| {
        call.rights.need(Write, TransactionalId(&request.transactional_id))?;
        call.rights.need(Read, Group(&request.group_id))
    }, bare!();
    EndTxnRequest => |request, call| call.rights.need(Write, TransactionalId(&request.transactional_id)), bare!();
}

in_handler! {
    ProduceRequest => "Write on each topic, and on the transactional id of a transactional batch.";
    ListOffsetsRequest, DescribeTopicPartitionsRequest => "Describe on each topic.";
    MetadataRequest => "Describe on each topic. To have one created, Create on it or on the cluster.";
    OffsetForLeaderEpochRequest => "Describe on each topic, or ClusterAction.";
    DescribeProducersRequest => "Read on each topic.";
    DeleteRecordsRequest => "Delete on each topic.";
    CreateTopicsRequest => "Create on each topic or on the cluster. To be told its settings, DescribeConfigs on it.";
    CreatePartitionsRequest => "Alter on each topic.";
    DeleteTopicsRequest => "Delete on each topic or on the cluster.";
    DescribeConfigsRequest => "DescribeConfigs on each topic and group, and for the rest on the cluster.";
    AlterConfigsRequest, IncrementalAlterConfigsRequest
        => "AlterConfigs on each topic and group, and for the rest on the cluster. For a controller's loggers, ClusterAction.";
    AlterReplicaLogDirsRequest => "Alter on the cluster.";

    FindCoordinatorRequest => "Describe on each group or transactional id.";
    OffsetCommitRequest => "Read on the group and on each topic.";
    OffsetFetchRequest, ConsumerGroupDescribeRequest => "Describe on each group and on each topic.";
    DescribeGroupsRequest => "Describe on each group.";
    ListGroupsRequest => "Describe on the cluster, or else on each group that is listed.";
    DeleteGroupsRequest => "Delete on each group.";

    AddPartitionsToTxnRequest => "Write on the transactional id and on each topic. From version 4, ClusterAction.";
    TxnOffsetCommitRequest => "Write on the transactional id, and Read on the group and on each topic.";
    WriteTxnMarkersRequest => "Alter on the cluster, or ClusterAction.";
    DescribeTransactionsRequest => "Describe on each transactional id, and on each topic that is shown.";
    ListTransactionsRequest => "Describe on each transactional id that is listed.";

    CreateDelegationTokenRequest => "A login without a token. For another owner, CreateTokens on that user.";
    RenewDelegationTokenRequest, ExpireDelegationTokenRequest => "A login without a token, as its owner or a renewer.";
    DescribeDelegationTokenRequest
        => "A login without a token. For the tokens of others, Describe on each or DescribeTokens on its owner.";
}
