//! The APIs: one file for each, and the one table that drives both dispatch and ApiVersions.
//!
//! A handler authorises, calls the owner of the matter and shapes the reply, and no more. It is dropped at any await
//! if its connection ends, so whatever must finish belongs to the owner.

mod acls;
mod add_offsets_to_txn;
mod add_partitions_to_txn;
mod alter_configs;
mod alter_user_scram_credentials;
mod api_versions;
pub(crate) mod auto_create;
mod broker_heartbeat;
mod broker_registration;
mod call;
mod client_quotas;
mod consumer_group_describe;
mod consumer_group_heartbeat;
mod create_partitions;
mod create_topics;
mod decisions;
mod delegation_tokens;
mod delete_groups;
mod delete_records;
mod delete_topics;
mod describe_cluster;
mod describe_configs;
mod describe_groups;
mod describe_producers;
mod describe_quorum;
mod describe_topic_partitions;
mod describe_transactions;
mod describe_user_scram_credentials;
mod dispatch;
mod end_txn;
mod envelope;
mod fetch;
mod find_coordinator;
pub(crate) mod forward;
mod gaps;
mod guards;
mod heartbeat;
mod init_producer_id;
mod join_group;
mod leader_hints;
mod leave_group;
mod list_config_resources;
mod list_groups;
mod list_offsets;
mod list_transactions;
mod log_dirs;
mod metadata;
mod mutations;
mod offset_commit;
mod offset_delete;
mod offset_fetch;
mod offset_for_leader_epoch;
mod placement;
mod produce;
mod quota_tab;
mod raft;
mod rights;
mod sasl;
mod sync_group;
mod topic_rights;
mod topology;
mod txn_offset_commit;
mod unregister_broker;
mod update_features;
mod write_txn_markers;

use std::sync::Arc;

pub(crate) use call::Call;
use call::Outcome;
pub(crate) use delegation_tokens::sweep as sweep_tokens;
use dispatch::{Api, on};
pub(crate) use dispatch::{ControllerApis, Dispatcher, Node};
use klamm_protocol::messages::*;

use crate::broker::Broker;

/// Every API that a node serves, by key. A row serves all versions of its schema unless it says otherwise.
///
/// `on!(R, f)` takes `async fn f(Arc<Node>, Call, R) -> R::Response`, where `Node` is [`Broker`] or
/// [`ControllerApis`]. With `raw`, `f` gives the [`Outcome`] itself.
#[rustfmt::skip]
static TABLE: &[Api] = &[
    // librdkafka before 2.11.1 stops compressing unless version 0 is listed (KAFKA-18659).
    Api::of::<ProduceRequest>().broker(on!(raw ProduceRequest, produce::handle)).pipelined().listed_from(0),
    Api::of::<FetchRequest>()
        .broker(on!(raw FetchRequest, fetch::handle))
        .controller(on!(FetchRequest, raft::handle))
        .controller_from(12),
    Api::of::<ListOffsetsRequest>().broker(on!(ListOffsetsRequest, list_offsets::handle)),
    Api::of::<ApiVersionsRequest>()
        .broker(on!(ApiVersionsRequest, api_versions::handle))
        .controller(on!(ApiVersionsRequest, api_versions::handle)),
    Api::of::<SaslHandshakeRequest>()
        .broker(on!(SaslHandshakeRequest, sasl::handshake))
        .controller(on!(SaslHandshakeRequest, sasl::handshake)),
    Api::of::<SaslAuthenticateRequest>()
        .broker(on!(SaslAuthenticateRequest, sasl::authenticate))
        .controller(on!(SaslAuthenticateRequest, sasl::authenticate)),
    Api::of::<DeleteRecordsRequest>().broker(on!(DeleteRecordsRequest, delete_records::handle)),
    Api::of::<OffsetForLeaderEpochRequest>().broker(on!(OffsetForLeaderEpochRequest, offset_for_leader_epoch::handle)),
    Api::of::<DescribeConfigsRequest>()
        .broker(on!(DescribeConfigsRequest, describe_configs::handle))
        .controller(on!(DescribeConfigsRequest, describe_configs::handle_on_controller)),
    Api::of::<AlterConfigsRequest>()
        .broker(on!(AlterConfigsRequest, alter_configs::whole))
        .controller(on!(AlterConfigsRequest, alter_configs::whole_on_controller))
        .forwardable(alter_configs::open_whole),
    Api::of::<IncrementalAlterConfigsRequest>()
        .broker(on!(IncrementalAlterConfigsRequest, alter_configs::incremental))
        .controller(on!(IncrementalAlterConfigsRequest, alter_configs::incremental_on_controller))
        .forwardable(alter_configs::open_incremental),
    Api::of::<ListConfigResourcesRequest>().broker(on!(ListConfigResourcesRequest, list_config_resources::handle)),
    Api::of::<MetadataRequest>().broker(on!(MetadataRequest, metadata::handle)),
    Api::of::<DescribeClusterRequest>()
        .broker(on!(DescribeClusterRequest, describe_cluster::on_broker))
        .controller(on!(DescribeClusterRequest, describe_cluster::on_controller))
        .controller_from(1),
    Api::of::<DescribeTopicPartitionsRequest>()
        .broker(on!(DescribeTopicPartitionsRequest, describe_topic_partitions::handle)),
    Api::of::<CreateTopicsRequest>()
        .broker(on!(CreateTopicsRequest, create_topics::handle))
        .controller(on!(CreateTopicsRequest, mutations::handle))
        .forwardable(mutations::open::<CreateTopicsRequest>),
    Api::of::<CreatePartitionsRequest>()
        .broker(on!(CreatePartitionsRequest, create_partitions::handle))
        .controller(on!(CreatePartitionsRequest, mutations::handle))
        .forwardable(mutations::open::<CreatePartitionsRequest>),
    Api::of::<DeleteTopicsRequest>()
        .broker(on!(DeleteTopicsRequest, delete_topics::handle))
        .controller(on!(DeleteTopicsRequest, mutations::handle))
        .forwardable(mutations::open::<DeleteTopicsRequest>),
    Api::of::<AlterPartitionReassignmentsRequest>()
        .broker(on!(AlterPartitionReassignmentsRequest, placement::reassign))
        .controller(on!(AlterPartitionReassignmentsRequest, decisions::handle))
        .forwardable(envelope::open::<AlterPartitionReassignmentsRequest>),
    Api::of::<ListPartitionReassignmentsRequest>()
        .broker(on!(ListPartitionReassignmentsRequest, placement::list))
        .controller(on!(ListPartitionReassignmentsRequest, decisions::handle))
        .forwardable(envelope::open::<ListPartitionReassignmentsRequest>),
    Api::of::<ElectLeadersRequest>()
        .broker(on!(ElectLeadersRequest, placement::elect))
        .controller(on!(ElectLeadersRequest, decisions::handle))
        .forwardable(envelope::open::<ElectLeadersRequest>),
    Api::of::<DescribeLogDirsRequest>().broker(on!(DescribeLogDirsRequest, log_dirs::describe)),
    Api::of::<AlterReplicaLogDirsRequest>().broker(on!(AlterReplicaLogDirsRequest, log_dirs::alter)),
    Api::of::<DescribeClientQuotasRequest>().broker(on!(DescribeClientQuotasRequest, client_quotas::describe)),
    Api::of::<AlterClientQuotasRequest>()
        .broker(on!(AlterClientQuotasRequest, client_quotas::alter))
        .controller(on!(AlterClientQuotasRequest, client_quotas::alter_on_controller))
        .forwardable(client_quotas::open),
    Api::of::<DescribeUserScramCredentialsRequest>()
        .broker(on!(DescribeUserScramCredentialsRequest, describe_user_scram_credentials::handle))
        .controller(on!(DescribeUserScramCredentialsRequest, describe_user_scram_credentials::handle)),
    Api::of::<AlterUserScramCredentialsRequest>()
        .broker(on!(AlterUserScramCredentialsRequest, alter_user_scram_credentials::handle))
        .controller(on!(AlterUserScramCredentialsRequest, decisions::handle))
        .forwardable(envelope::open::<AlterUserScramCredentialsRequest>),
    Api::of::<DescribeAclsRequest>()
        .broker(on!(DescribeAclsRequest, acls::describe))
        .controller(on!(DescribeAclsRequest, acls::describe)),
    Api::of::<CreateAclsRequest>()
        .broker(on!(CreateAclsRequest, acls::create))
        .controller(on!(CreateAclsRequest, decisions::handle))
        .forwardable(envelope::open::<CreateAclsRequest>),
    Api::of::<DeleteAclsRequest>()
        .broker(on!(DeleteAclsRequest, acls::delete))
        .controller(on!(DeleteAclsRequest, decisions::handle))
        .forwardable(envelope::open::<DeleteAclsRequest>),
    Api::of::<CreateDelegationTokenRequest>()
        .broker(on!(CreateDelegationTokenRequest, delegation_tokens::on_broker))
        .controller(on!(CreateDelegationTokenRequest, delegation_tokens::on_controller))
        .forwardable(delegation_tokens::open::<CreateDelegationTokenRequest>),
    Api::of::<RenewDelegationTokenRequest>()
        .broker(on!(RenewDelegationTokenRequest, delegation_tokens::on_broker))
        .controller(on!(RenewDelegationTokenRequest, delegation_tokens::on_controller))
        .forwardable(delegation_tokens::open::<RenewDelegationTokenRequest>),
    Api::of::<ExpireDelegationTokenRequest>()
        .broker(on!(ExpireDelegationTokenRequest, delegation_tokens::on_broker))
        .controller(on!(ExpireDelegationTokenRequest, delegation_tokens::on_controller))
        .forwardable(delegation_tokens::open::<ExpireDelegationTokenRequest>),
    Api::of::<DescribeDelegationTokenRequest>()
        .broker(on!(DescribeDelegationTokenRequest, delegation_tokens::describe))
        .controller(on!(DescribeDelegationTokenRequest, delegation_tokens::describe)),
    Api::of::<UpdateFeaturesRequest>()
        .broker(on!(UpdateFeaturesRequest, update_features::handle))
        .controller(on!(UpdateFeaturesRequest, decisions::handle))
        .forwardable(envelope::open::<UpdateFeaturesRequest>),
    Api::of::<UnregisterBrokerRequest>()
        .broker(on!(UnregisterBrokerRequest, unregister_broker::handle))
        .controller(on!(UnregisterBrokerRequest, decisions::handle))
        .forwardable(envelope::open::<UnregisterBrokerRequest>),
    Api::of::<InitProducerIdRequest>().broker(on!(InitProducerIdRequest, init_producer_id::handle)),
    Api::of::<AddPartitionsToTxnRequest>().broker(on!(AddPartitionsToTxnRequest, add_partitions_to_txn::handle)),
    Api::of::<AddOffsetsToTxnRequest>().broker(on!(AddOffsetsToTxnRequest, add_offsets_to_txn::handle)),
    Api::of::<EndTxnRequest>().broker(on!(EndTxnRequest, end_txn::handle)),
    Api::of::<WriteTxnMarkersRequest>().broker(on!(WriteTxnMarkersRequest, write_txn_markers::handle)),
    Api::of::<ListTransactionsRequest>().broker(on!(ListTransactionsRequest, list_transactions::handle)),
    Api::of::<DescribeTransactionsRequest>().broker(on!(DescribeTransactionsRequest, describe_transactions::handle)),
    Api::of::<DescribeProducersRequest>().broker(on!(DescribeProducersRequest, describe_producers::handle)),
    Api::of::<DescribeQuorumRequest>()
        .broker(on!(DescribeQuorumRequest, describe_quorum::handle))
        .controller(on!(DescribeQuorumRequest, describe_quorum::handle_on_controller))
        .forwardable(describe_quorum::open),
    Api::of::<VoteRequest>().controller(on!(VoteRequest, raft::handle)),
    Api::of::<BeginQuorumEpochRequest>().controller(on!(BeginQuorumEpochRequest, raft::handle)),
    Api::of::<EndQuorumEpochRequest>().controller(on!(EndQuorumEpochRequest, raft::handle)),
    Api::of::<FetchSnapshotRequest>().controller(on!(FetchSnapshotRequest, raft::handle)),
    Api::of::<UpdateRaftVoterRequest>().controller(on!(UpdateRaftVoterRequest, raft::handle)),
    Api::of::<AddRaftVoterRequest>()
        .broker(on!(AddRaftVoterRequest, raft::add_voter))
        .controller(on!(AddRaftVoterRequest, raft::handle))
        .forwardable(raft::open::<AddRaftVoterRequest>),
    Api::of::<RemoveRaftVoterRequest>()
        .broker(on!(RemoveRaftVoterRequest, raft::remove_voter))
        .controller(on!(RemoveRaftVoterRequest, raft::handle))
        .forwardable(raft::open::<RemoveRaftVoterRequest>),
    Api::of::<FindCoordinatorRequest>().broker(on!(FindCoordinatorRequest, find_coordinator::handle)),
    Api::of::<JoinGroupRequest>().broker(on!(JoinGroupRequest, join_group::handle)),
    Api::of::<SyncGroupRequest>().broker(on!(SyncGroupRequest, sync_group::handle)),
    Api::of::<HeartbeatRequest>().broker(on!(HeartbeatRequest, heartbeat::handle)),
    Api::of::<LeaveGroupRequest>().broker(on!(LeaveGroupRequest, leave_group::handle)),
    Api::of::<OffsetCommitRequest>().broker(on!(OffsetCommitRequest, offset_commit::handle)),
    Api::of::<OffsetFetchRequest>().broker(on!(OffsetFetchRequest, offset_fetch::handle)),
    Api::of::<OffsetDeleteRequest>().broker(on!(OffsetDeleteRequest, offset_delete::handle)),
    Api::of::<TxnOffsetCommitRequest>().broker(on!(TxnOffsetCommitRequest, txn_offset_commit::handle)),
    Api::of::<ConsumerGroupHeartbeatRequest>()
        .broker(on!(ConsumerGroupHeartbeatRequest, consumer_group_heartbeat::handle)),
    Api::of::<ConsumerGroupDescribeRequest>()
        .broker(on!(ConsumerGroupDescribeRequest, consumer_group_describe::handle)),
    Api::of::<ListGroupsRequest>().broker(on!(ListGroupsRequest, list_groups::handle)),
    Api::of::<DescribeGroupsRequest>().broker(on!(DescribeGroupsRequest, describe_groups::handle)),
    Api::of::<DeleteGroupsRequest>().broker(on!(DeleteGroupsRequest, delete_groups::handle)),
    Api::of::<EnvelopeRequest>().controller(on!(EnvelopeRequest, envelope::handle)),
    Api::of::<BrokerRegistrationRequest>()
        .controller(on!(BrokerRegistrationRequest, broker_registration::handle))
        .controller_from(2),
    Api::of::<BrokerHeartbeatRequest>().controller(on!(BrokerHeartbeatRequest, broker_heartbeat::handle)),
    Api::of::<AlterPartitionRequest>().controller(on!(AlterPartitionRequest, decisions::handle)),
    Api::of::<AssignReplicasToDirsRequest>().controller(on!(AssignReplicasToDirsRequest, decisions::handle)),
    Api::of::<ControllerRegistrationRequest>().controller(on!(ControllerRegistrationRequest, decisions::handle)),
    Api::of::<AllocateProducerIdsRequest>().controller(on!(AllocateProducerIdsRequest, decisions::handle)),
];
