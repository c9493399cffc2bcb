//! One request for each API that names a topic, a group and a transactional id, wherever it can.

use std::io;

use klamm_protocol::codec::Request;
use klamm_protocol::messages::*;
use klamm_protocol::{ApiKey, ErrorCode, LeaderEpoch, NodeId, TopicId};

use crate::harness::security::*;
use crate::harness::*;

/// What the questions are about. The topic, the group and the transactional id have the same name.
pub struct Subject {
    pub topic: Topic,
}

impl Subject {
    /// With a record, a committed offset and an open transaction.
    pub fn create(connection: &mut Connection, name: &str) -> Self {
        let topic = connection.create(name, 1, &[]);
        connection.append(&topic, batch(&["a"]));
        connection.await_coordinator();
        until("the offset is committed", || {
            only(only(connection.call_at(&commit_request(&topic), 8).topics).partitions).error_code.is_ok()
        });
        let transactor = Transactor::new(connection, name, KEEPS_EPOCH);
        assert_eq!(transactor.add(connection, &topic, 3), ErrorCode::NONE);
        Self { topic }
    }
}

fn commit_request(topic: &Topic) -> OffsetCommitRequest {
    let (name, topic_id) = (topic.name.clone(), topic.id);
    let topics = vec![OffsetCommitRequestTopic { name: name.clone(), topic_id, partitions: vec![rest()] }];
    OffsetCommitRequest { group_id: name, topics, ..rest() }
}

/// The APIs of a listener with their versions. Those that remove the subject come last.
pub fn advertised(connection: &mut Connection) -> Vec<(ApiKey, i16)> {
    let apis = connection.call_at(&ApiVersionsRequest::default(), 0).api_keys.into_iter();
    let mut all = Vec::from_iter(apis.flat_map(|api| {
        let oldest = if api.api_key == ApiKey::PRODUCE { 3 } else { api.min_version };
        (oldest..=api.max_version).map(move |version| (api.api_key, version))
    }));
    let last =
        [ApiKey::INIT_PRODUCER_ID, ApiKey::OFFSET_DELETE, ApiKey::DELETE_GROUPS, ApiKey::DELETE_TOPICS];
    all.sort_by_key(|(key, _)| last.iter().position(|it| it == key));
    all
}

struct Asker<'a> {
    connection: &'a mut Connection,
    version: i16,
    answers: Vec<String>,
}

impl Asker<'_> {
    fn ask<R: Request>(&mut self, request: R) -> io::Result<()> {
        self.answers.push(format!("{:?}", self.connection.try_call(&request, self.version)?));
        Ok(())
    }
}

/// The answers, as `Debug` shows them, to one or more requests of an API.
pub fn ask(
    connection: &mut Connection,
    key: ApiKey,
    version: i16,
    subject: &Subject,
) -> io::Result<Vec<String>> {
    let mut asker = Asker { connection, version, answers: Vec::new() };
    let areas = [about_topics, about_groups, about_transactions, about_settings, about_users, about_nodes];
    let asked = areas.iter().find_map(|area| area(&mut asker, key, &subject.topic));
    asked.unwrap_or_else(|| panic!("{key} is advertised and has no question"))?;
    Ok(asker.answers)
}

type Asked = Option<io::Result<()>>;

fn about_topics(to: &mut Asker, key: ApiKey, topic: &Topic) -> Asked {
    let name = topic.name.clone();
    Some(match key {
        ApiKey::PRODUCE => to.ask(produce_request(topic, batch(&["b"]))),
        ApiKey::FETCH => {
            let mut request = fetch_request(topic, 0, 1);
            request.max_wait_ms = 0;
            let mut of_replica = request.clone();
            (of_replica.replica_id, of_replica.replica_state.replica_id) = (NodeId(9), NodeId(9));
            to.ask(request).and_then(|()| to.ask(of_replica))
        }
        ApiKey::LIST_OFFSETS => {
            let topics = vec![ListOffsetsTopic { name, partitions: vec![rest()] }];
            to.ask(ListOffsetsRequest { replica_id: NodeId::NONE, topics, ..rest() })
        }
        ApiKey::METADATA => {
            let named = MetadataRequest {
                topics: Some(vec![MetadataRequestTopic { topic_id: TopicId::default(), name: Some(name) }]),
                allow_auto_topic_creation: true,
                include_cluster_authorized_operations: true,
                include_topic_authorized_operations: true,
            };
            let all = MetadataRequest { topics: (to.version == 0).then(Vec::new), ..rest() };
            to.ask(named).and_then(|()| to.ask(all))
        }
        ApiKey::DESCRIBE_TOPIC_PARTITIONS => {
            let topics = vec![DescribeTopicPartitionsTopicRequest { name }];
            to.ask(DescribeTopicPartitionsRequest { topics, ..rest() })
                .and_then(|()| to.ask(DescribeTopicPartitionsRequest::default()))
        }
        ApiKey::OFFSET_FOR_LEADER_EPOCH => {
            let partitions = vec![OffsetForLeaderPartition { leader_epoch: LeaderEpoch(0), ..rest() }];
            let topics = vec![OffsetForLeaderTopic { topic: name, partitions }];
            to.ask(OffsetForLeaderEpochRequest { topics, ..rest() })
        }
        ApiKey::DESCRIBE_PRODUCERS => to.ask(DescribeProducersRequest {
            topics: vec![DescribeProducersTopic { name, partition_indexes: vec![0] }],
        }),
        ApiKey::DELETE_RECORDS => to.ask(DeleteRecordsRequest {
            topics: vec![DeleteRecordsTopic { name, partitions: vec![rest()] }],
            timeout_ms: 10_000,
        }),
        ApiKey::CREATE_TOPICS => {
            to.ask(CreateTopicsRequest { validate_only: true, ..new_topic(&name, 1, &[]) })
        }
        ApiKey::CREATE_PARTITIONS => to.ask(CreatePartitionsRequest {
            topics: vec![CreatePartitionsTopic { name, count: 2, assignments: None }],
            timeout_ms: 10_000,
            validate_only: true,
        }),
        ApiKey::DELETE_TOPICS => to.ask(DeleteTopicsRequest {
            topics: vec![DeleteTopicState { name: Some(name.clone()), ..rest() }],
            topic_names: vec![name],
            timeout_ms: 10_000,
        }),
        ApiKey::ELECT_LEADERS => to.ask(ElectLeadersRequest {
            topic_partitions: Some(vec![ElectLeadersTopicPartitions { topic: name, partitions: vec![0] }]),
            ..rest()
        }),
        ApiKey::ALTER_PARTITION_REASSIGNMENTS => to.ask(reassign_request(&name, None)),
        ApiKey::LIST_PARTITION_REASSIGNMENTS => to.ask(ListPartitionReassignmentsRequest::default()),
        ApiKey::ALTER_REPLICA_LOG_DIRS => to.ask(change_disk_request(&name, "/no/such/directory".as_ref())),
        ApiKey::DESCRIBE_LOG_DIRS => to.ask(DescribeLogDirsRequest { topics: None }),
        _ => return None,
    })
}

fn about_groups(to: &mut Asker, key: ApiKey, topic: &Topic) -> Asked {
    let (name, member_id) = (topic.name.clone(), "ghost".to_owned());
    let (group_id, names) = (name.clone(), vec![name.clone()]);
    Some(match key {
        ApiKey::FIND_COORDINATOR => (0..=i8::from(to.version > 0)).try_for_each(|key_type| {
            to.ask(FindCoordinatorRequest { key: name.clone(), key_type, coordinator_keys: names.clone() })
        }),
        ApiKey::JOIN_GROUP => to.ask(join_request(&name, &member_id)),
        ApiKey::SYNC_GROUP => {
            let (protocol_type, protocol_name) = (Some("consumer".into()), Some("range".into()));
            to.ask(SyncGroupRequest { group_id, member_id, protocol_type, protocol_name, ..rest() })
        }
        ApiKey::HEARTBEAT => to.ask(HeartbeatRequest { group_id, member_id, ..rest() }),
        ApiKey::LEAVE_GROUP => {
            let members = vec![MemberIdentity { member_id: member_id.clone(), ..rest() }];
            to.ask(LeaveGroupRequest { group_id, member_id, members })
        }
        ApiKey::CONSUMER_GROUP_HEARTBEAT => to.ask(ConsumerGroupHeartbeatRequest {
            member_epoch: 9,
            ..subscribe_request(&name, &member_id, &name)
        }),
        ApiKey::OFFSET_COMMIT => to.ask(commit_request(topic)),
        ApiKey::OFFSET_FETCH => [true, to.version < 2].into_iter().try_for_each(|is_named| {
            let (name, partition_indexes) = (name.clone(), vec![0]);
            let old = OffsetFetchRequestTopic { name: name.clone(), partition_indexes: vec![0] };
            let new = OffsetFetchRequestTopics { name, topic_id: topic.id, partition_indexes };
            let (group_id, topics) = (group_id.clone(), is_named.then(|| vec![new]));
            let groups = vec![OffsetFetchRequestGroup { group_id: group_id.clone(), topics, ..rest() }];
            to.ask(OffsetFetchRequest { group_id, topics: is_named.then(|| vec![old]), groups, ..rest() })
        }),
        ApiKey::OFFSET_DELETE => to.ask(OffsetDeleteRequest {
            group_id,
            topics: vec![OffsetDeleteRequestTopic { name, partitions: vec![rest()] }],
        }),
        ApiKey::DESCRIBE_GROUPS => {
            to.ask(DescribeGroupsRequest { groups: names, include_authorized_operations: true })
        }
        ApiKey::CONSUMER_GROUP_DESCRIBE => {
            to.ask(ConsumerGroupDescribeRequest { group_ids: names, include_authorized_operations: true })
        }
        ApiKey::LIST_GROUPS => to.ask(ListGroupsRequest::default()),
        ApiKey::DELETE_GROUPS => to.ask(DeleteGroupsRequest { groups_names: names }),
        _ => return None,
    })
}

fn about_transactions(to: &mut Asker, key: ApiKey, topic: &Topic) -> Asked {
    let name = topic.name.clone();
    let (transactional_id, group_id) = (name.clone(), name.clone());
    let producer_id = klamm_protocol::ProducerId(1 << 40);
    Some(match key {
        ApiKey::INIT_PRODUCER_ID => [Some(name), None].into_iter().try_for_each(|transactional_id| {
            to.ask(InitProducerIdRequest { transactional_id, transaction_timeout_ms: 60_000, ..rest() })
        }),
        ApiKey::ADD_PARTITIONS_TO_TXN => {
            let topics = vec![AddPartitionsToTxnTopic { name: name.clone(), partitions: vec![0] }];
            let new = AddPartitionsToTxnTransaction {
                transactional_id,
                producer_id,
                topics: topics.clone(),
                ..rest()
            };
            to.ask(AddPartitionsToTxnRequest {
                transactions: vec![new],
                v3_and_below_transactional_id: name,
                v3_and_below_producer_id: producer_id,
                v3_and_below_topics: topics,
                ..rest()
            })
        }
        ApiKey::ADD_OFFSETS_TO_TXN => {
            to.ask(AddOffsetsToTxnRequest { transactional_id, producer_id, group_id, ..rest() })
        }
        ApiKey::TXN_OFFSET_COMMIT => {
            let topics = vec![TxnOffsetCommitRequestTopic { name, partitions: vec![rest()] }];
            to.ask(TxnOffsetCommitRequest { transactional_id, group_id, producer_id, topics, ..rest() })
        }
        ApiKey::END_TXN => to.ask(EndTxnRequest { transactional_id, producer_id, ..rest() }),
        ApiKey::WRITE_TXN_MARKERS => {
            let topics = vec![WritableTxnMarkerTopic { name, partition_indexes: vec![7] }];
            to.ask(WriteTxnMarkersRequest {
                markers: vec![WritableTxnMarker { producer_id, topics, ..rest() }],
            })
        }
        ApiKey::DESCRIBE_TRANSACTIONS => {
            to.ask(DescribeTransactionsRequest { transactional_ids: vec![name] })
        }
        ApiKey::LIST_TRANSACTIONS => to.ask(ListTransactionsRequest::default()),
        _ => return None,
    })
}

fn about_settings(to: &mut Asker, key: ApiKey, topic: &Topic) -> Asked {
    let (name, loggers) = (topic.name.as_str(), (8, "1"));
    let mut resources = [(2, name), (32, name), (4, "1"), (16, name)].into_iter();
    Some(match key {
        ApiKey::DESCRIBE_CONFIGS => resources.chain([loggers]).try_for_each(|(resource_type, name)| {
            let configuration_keys = Some(vec!["none".into()]);
            let resource =
                DescribeConfigsResource { resource_type, resource_name: name.into(), configuration_keys };
            to.ask(DescribeConfigsRequest { resources: vec![resource], ..rest() })
        }),
        ApiKey::ALTER_CONFIGS => resources.try_for_each(|(resource_type, name)| {
            let resource = AlterConfigsResource { resource_type, resource_name: name.into(), ..rest() };
            to.ask(AlterConfigsRequest { resources: vec![resource], validate_only: true })
        }),
        ApiKey::INCREMENTAL_ALTER_CONFIGS => resources.chain([loggers]).try_for_each(|resource| {
            to.ask(IncrementalAlterConfigsRequest { validate_only: true, ..alter_request(resource, &[]) })
        }),
        ApiKey::LIST_CONFIG_RESOURCES => to.ask(ListConfigResourcesRequest::default()),
        ApiKey::DESCRIBE_CLIENT_QUOTAS => to.ask(DescribeClientQuotasRequest::default()),
        ApiKey::ALTER_CLIENT_QUOTAS => {
            to.ask(quota_request("user", Some("nobody"), "request_percentage", None))
        }
        ApiKey::UPDATE_FEATURES => {
            let update = FeatureUpdateKey { feature: "none".into(), max_version_level: 1, ..rest() };
            to.ask(UpdateFeaturesRequest { feature_updates: vec![update], ..rest() })
        }
        _ => return None,
    })
}

fn about_users(to: &mut Asker, key: ApiKey, _: &Topic) -> Asked {
    Some(match key {
        ApiKey::SASL_HANDSHAKE | ApiKey::SASL_AUTHENTICATE => Ok(()),
        ApiKey::DESCRIBE_ACLS => to.ask(acls_of("nobody")),
        ApiKey::CREATE_ACLS => to.ask(CreateAclsRequest {
            creations: vec![acl("other", Permission::Allow, Operation::Read, ResourceType::Topic, "other")],
        }),
        ApiKey::DELETE_ACLS => to.ask(revoke_request("nobody")),
        ApiKey::DESCRIBE_USER_SCRAM_CREDENTIALS => to.ask(DescribeUserScramCredentialsRequest {
            users: Some(vec![ScramUserName { name: "nobody".into() }]),
        }),
        ApiKey::ALTER_USER_SCRAM_CREDENTIALS => to.ask(AlterUserScramCredentialsRequest {
            deletions: vec![ScramCredentialDeletion { name: "nobody".into(), mechanism: 1 }],
            ..rest()
        }),
        ApiKey::CREATE_DELEGATION_TOKEN if to.version < 3 => Ok(()),
        ApiKey::CREATE_DELEGATION_TOKEN => to.ask(CreateDelegationTokenRequest {
            owner_principal_type: Some("User".into()),
            owner_principal_name: Some("other".into()),
            ..rest()
        }),
        ApiKey::RENEW_DELEGATION_TOKEN => to.ask(RenewDelegationTokenRequest::default()),
        ApiKey::EXPIRE_DELEGATION_TOKEN => to.ask(ExpireDelegationTokenRequest::default()),
        ApiKey::DESCRIBE_DELEGATION_TOKEN => to.ask(DescribeDelegationTokenRequest { owners: None }),
        _ => return None,
    })
}

/// Each is turned down for its contents, once the right is there.
fn about_nodes(to: &mut Asker, key: ApiKey, _: &Topic) -> Asked {
    let (broker_id, cluster_id) = (NodeId(9), Some("another".to_owned()));
    Some(match key {
        ApiKey::API_VERSIONS => Ok(()),
        ApiKey::DESCRIBE_CLUSTER => {
            to.ask(DescribeClusterRequest { include_cluster_authorized_operations: true, ..rest() })
        }
        ApiKey::DESCRIBE_QUORUM => to.ask(DescribeQuorumRequest::default()),
        ApiKey::VOTE => to.ask(VoteRequest { cluster_id, ..rest() }),
        ApiKey::BEGIN_QUORUM_EPOCH => to.ask(BeginQuorumEpochRequest { cluster_id, ..rest() }),
        ApiKey::END_QUORUM_EPOCH => to.ask(EndQuorumEpochRequest { cluster_id, ..rest() }),
        ApiKey::FETCH_SNAPSHOT => to.ask(FetchSnapshotRequest { cluster_id, ..rest() }),
        ApiKey::ADD_RAFT_VOTER => to.ask(AddRaftVoterRequest { cluster_id, ..rest() }),
        ApiKey::REMOVE_RAFT_VOTER => to.ask(RemoveRaftVoterRequest { cluster_id, ..rest() }),
        ApiKey::UPDATE_RAFT_VOTER => to.ask(UpdateRaftVoterRequest { cluster_id, ..rest() }),
        ApiKey::BROKER_REGISTRATION => to.ask(BrokerRegistrationRequest { broker_id, ..rest() }),
        ApiKey::BROKER_HEARTBEAT => to.ask(BrokerHeartbeatRequest { broker_id, ..rest() }),
        ApiKey::UNREGISTER_BROKER => to.ask(UnregisterBrokerRequest { broker_id }),
        ApiKey::CONTROLLER_REGISTRATION => {
            to.ask(ControllerRegistrationRequest { controller_id: broker_id, ..rest() })
        }
        ApiKey::ALTER_PARTITION => to.ask(AlterPartitionRequest { broker_id, ..rest() }),
        ApiKey::ALLOCATE_PRODUCER_IDS => to.ask(AllocateProducerIdsRequest { broker_id, ..rest() }),
        ApiKey::ASSIGN_REPLICAS_TO_DIRS => to.ask(AssignReplicasToDirsRequest { broker_id, ..rest() }),
        ApiKey::ENVELOPE => to.ask(EnvelopeRequest::default()),
        _ => return None,
    })
}

/// The errors in an answer that say that a right is missing.
pub fn denials(answer: &str) -> Vec<&str> {
    let words = answer.split(|c: char| !c.is_ascii_uppercase() && c != '_');
    words.filter(|word| word.ends_with("_AUTHORIZATION_FAILED")).collect()
}
