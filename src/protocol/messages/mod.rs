//! Requests and responses. Names, types and versions are those of Kafka 4.3.1.
//!
//! Four APIs also keep versions that Kafka 4 dropped and deployed clients still send: CreateTopics 0-1,
//! DeleteTopics 0, DescribeConfigs 0 and OffsetCommit 1.

mod acls;
mod admin;
mod alter_configs;
mod cluster;
mod configs;
mod consumer_group;
mod controller;
mod embedded;
mod fetch;
mod groups;
mod header;
mod log_dirs;
mod membership;
mod offsets;
mod placement;
mod produce;
mod quorum;
mod quotas;
mod replicas;
mod sasl;
mod tokens;
mod topics;
mod transactions;
mod voters;

pub use acls::*;
pub use admin::*;
pub use alter_configs::*;
pub use cluster::*;
pub use configs::*;
pub use consumer_group::*;
pub use controller::*;
pub use embedded::*;
pub use fetch::*;
pub use groups::*;
pub use header::*;
pub use log_dirs::*;
pub use membership::*;
pub use offsets::*;
pub use placement::*;
pub use produce::*;
pub use quorum::*;
pub use quotas::*;
pub use replicas::*;
pub use sasl::*;
pub use tokens::*;
pub use topics::*;
pub use transactions::*;
pub use voters::*;

use crate::ApiKey;
use crate::codec::{Codec, Request};

/// An API's codecs without their types.
#[derive(Clone, Copy, Debug)]
pub struct ApiCodecs {
    pub key: ApiKey,
    pub request: Codec,
    pub response: Codec,
}

macro_rules! apis {
    ($($key:ident: $request:ident => $response:ident,)*) => {
        $(impl Request for $request {
            const KEY: ApiKey = ApiKey::$key;
            type Response = $response;
        })*

        /// Every API that has a schema here.
        pub const APIS: &[ApiCodecs] = &[$(ApiCodecs {
            key: ApiKey::$key,
            request: Codec::of::<$request>(),
            response: Codec::of::<$response>(),
        }),*];
    };
}

apis! {
    PRODUCE: ProduceRequest => ProduceResponse,
    FETCH: FetchRequest => FetchResponse,
    LIST_OFFSETS: ListOffsetsRequest => ListOffsetsResponse,
    METADATA: MetadataRequest => MetadataResponse,
    OFFSET_COMMIT: OffsetCommitRequest => OffsetCommitResponse,
    OFFSET_FETCH: OffsetFetchRequest => OffsetFetchResponse,
    FIND_COORDINATOR: FindCoordinatorRequest => FindCoordinatorResponse,
    JOIN_GROUP: JoinGroupRequest => JoinGroupResponse,
    HEARTBEAT: HeartbeatRequest => HeartbeatResponse,
    LEAVE_GROUP: LeaveGroupRequest => LeaveGroupResponse,
    SYNC_GROUP: SyncGroupRequest => SyncGroupResponse,
    DESCRIBE_GROUPS: DescribeGroupsRequest => DescribeGroupsResponse,
    LIST_GROUPS: ListGroupsRequest => ListGroupsResponse,
    SASL_HANDSHAKE: SaslHandshakeRequest => SaslHandshakeResponse,
    API_VERSIONS: ApiVersionsRequest => ApiVersionsResponse,
    CREATE_TOPICS: CreateTopicsRequest => CreateTopicsResponse,
    DELETE_TOPICS: DeleteTopicsRequest => DeleteTopicsResponse,
    DELETE_RECORDS: DeleteRecordsRequest => DeleteRecordsResponse,
    INIT_PRODUCER_ID: InitProducerIdRequest => InitProducerIdResponse,
    OFFSET_FOR_LEADER_EPOCH: OffsetForLeaderEpochRequest => OffsetForLeaderEpochResponse,
    ADD_PARTITIONS_TO_TXN: AddPartitionsToTxnRequest => AddPartitionsToTxnResponse,
    ADD_OFFSETS_TO_TXN: AddOffsetsToTxnRequest => AddOffsetsToTxnResponse,
    END_TXN: EndTxnRequest => EndTxnResponse,
    WRITE_TXN_MARKERS: WriteTxnMarkersRequest => WriteTxnMarkersResponse,
    TXN_OFFSET_COMMIT: TxnOffsetCommitRequest => TxnOffsetCommitResponse,
    DESCRIBE_ACLS: DescribeAclsRequest => DescribeAclsResponse,
    CREATE_ACLS: CreateAclsRequest => CreateAclsResponse,
    DELETE_ACLS: DeleteAclsRequest => DeleteAclsResponse,
    DESCRIBE_CONFIGS: DescribeConfigsRequest => DescribeConfigsResponse,
    ALTER_CONFIGS: AlterConfigsRequest => AlterConfigsResponse,
    INCREMENTAL_ALTER_CONFIGS: IncrementalAlterConfigsRequest => IncrementalAlterConfigsResponse,
    LIST_CONFIG_RESOURCES: ListConfigResourcesRequest => ListConfigResourcesResponse,
    ALTER_REPLICA_LOG_DIRS: AlterReplicaLogDirsRequest => AlterReplicaLogDirsResponse,
    DESCRIBE_LOG_DIRS: DescribeLogDirsRequest => DescribeLogDirsResponse,
    SASL_AUTHENTICATE: SaslAuthenticateRequest => SaslAuthenticateResponse,
    CREATE_PARTITIONS: CreatePartitionsRequest => CreatePartitionsResponse,
    CREATE_DELEGATION_TOKEN: CreateDelegationTokenRequest => CreateDelegationTokenResponse,
    RENEW_DELEGATION_TOKEN: RenewDelegationTokenRequest => RenewDelegationTokenResponse,
    EXPIRE_DELEGATION_TOKEN: ExpireDelegationTokenRequest => ExpireDelegationTokenResponse,
    DESCRIBE_DELEGATION_TOKEN: DescribeDelegationTokenRequest => DescribeDelegationTokenResponse,
    DELETE_GROUPS: DeleteGroupsRequest => DeleteGroupsResponse,
    ELECT_LEADERS: ElectLeadersRequest => ElectLeadersResponse,
    ALTER_PARTITION_REASSIGNMENTS: AlterPartitionReassignmentsRequest => AlterPartitionReassignmentsResponse,
    LIST_PARTITION_REASSIGNMENTS: ListPartitionReassignmentsRequest => ListPartitionReassignmentsResponse,
    OFFSET_DELETE: OffsetDeleteRequest => OffsetDeleteResponse,
    DESCRIBE_CLIENT_QUOTAS: DescribeClientQuotasRequest => DescribeClientQuotasResponse,
    ALTER_CLIENT_QUOTAS: AlterClientQuotasRequest => AlterClientQuotasResponse,
    DESCRIBE_USER_SCRAM_CREDENTIALS: DescribeUserScramCredentialsRequest => DescribeUserScramCredentialsResponse,
    ALTER_USER_SCRAM_CREDENTIALS: AlterUserScramCredentialsRequest => AlterUserScramCredentialsResponse,
    VOTE: VoteRequest => VoteResponse,
    BEGIN_QUORUM_EPOCH: BeginQuorumEpochRequest => BeginQuorumEpochResponse,
    END_QUORUM_EPOCH: EndQuorumEpochRequest => EndQuorumEpochResponse,
    DESCRIBE_QUORUM: DescribeQuorumRequest => DescribeQuorumResponse,
    ALTER_PARTITION: AlterPartitionRequest => AlterPartitionResponse,
    UPDATE_FEATURES: UpdateFeaturesRequest => UpdateFeaturesResponse,
    ENVELOPE: EnvelopeRequest => EnvelopeResponse,
    FETCH_SNAPSHOT: FetchSnapshotRequest => FetchSnapshotResponse,
    DESCRIBE_CLUSTER: DescribeClusterRequest => DescribeClusterResponse,
    DESCRIBE_PRODUCERS: DescribeProducersRequest => DescribeProducersResponse,
    BROKER_REGISTRATION: BrokerRegistrationRequest => BrokerRegistrationResponse,
    BROKER_HEARTBEAT: BrokerHeartbeatRequest => BrokerHeartbeatResponse,
    UNREGISTER_BROKER: UnregisterBrokerRequest => UnregisterBrokerResponse,
    DESCRIBE_TRANSACTIONS: DescribeTransactionsRequest => DescribeTransactionsResponse,
    LIST_TRANSACTIONS: ListTransactionsRequest => ListTransactionsResponse,
    ALLOCATE_PRODUCER_IDS: AllocateProducerIdsRequest => AllocateProducerIdsResponse,
    CONSUMER_GROUP_HEARTBEAT: ConsumerGroupHeartbeatRequest => ConsumerGroupHeartbeatResponse,
    CONSUMER_GROUP_DESCRIBE: ConsumerGroupDescribeRequest => ConsumerGroupDescribeResponse,
    CONTROLLER_REGISTRATION: ControllerRegistrationRequest => ControllerRegistrationResponse,
    ASSIGN_REPLICAS_TO_DIRS: AssignReplicasToDirsRequest => AssignReplicasToDirsResponse,
    DESCRIBE_TOPIC_PARTITIONS: DescribeTopicPartitionsRequest => DescribeTopicPartitionsResponse,
    ADD_RAFT_VOTER: AddRaftVoterRequest => AddRaftVoterResponse,
    REMOVE_RAFT_VOTER: RemoveRaftVoterRequest => RemoveRaftVoterResponse,
    UPDATE_RAFT_VOTER: UpdateRaftVoterRequest => UpdateRaftVoterResponse,
}

/// The messages that belong to no one API.
pub const OTHERS: &[Codec] = &[
    Codec::of::<RequestHeader>(),
    Codec::of::<ResponseHeader>(),
    Codec::of::<ConsumerProtocolSubscription>(),
    Codec::of::<ConsumerProtocolAssignment>(),
    Codec::of::<DefaultPrincipalData>(),
];
