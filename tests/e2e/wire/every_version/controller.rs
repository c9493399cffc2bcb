//! What brokers and administrators ask of the controller. The test itself plays a second broker.

use klamm_protocol::codec::Reader;
use klamm_protocol::messages::*;
use klamm_protocol::{ApiKey, BrokerEpoch, DirectoryId, ErrorCode, NodeId, Offset, Uuid, frame};

use super::{Exercise, LEADER, OK, SPARE};
use crate::harness::*;
use crate::wire::cluster::envelope;

const STAND_IN: NodeId = NodeId(7);
const DIRECTORIES: [DirectoryId; 2] = [DirectoryId(Uuid(7001)), DirectoryId(Uuid(7002))];
const ELR: &str = "eligible.leader.replicas.version";

pub fn exercise_of(key: ApiKey) -> Option<Exercise> {
    Some(match key {
        ApiKey::API_VERSIONS => api_versions,
        ApiKey::DESCRIBE_CLUSTER => describe_cluster,
        ApiKey::DESCRIBE_CONFIGS => describe_configs,
        ApiKey::CREATE_TOPICS => create_topics,
        ApiKey::CREATE_PARTITIONS => create_partitions,
        ApiKey::DELETE_TOPICS => delete_topics,
        ApiKey::UPDATE_FEATURES => update_features,
        ApiKey::ENVELOPE => forwarded,
        ApiKey::CONTROLLER_REGISTRATION => controller_registration,
        ApiKey::BROKER_REGISTRATION => broker_registration,
        ApiKey::BROKER_HEARTBEAT => broker_heartbeat,
        ApiKey::UNREGISTER_BROKER => unregister_broker,
        ApiKey::ALLOCATE_PRODUCER_IDS => allocate_producer_ids,
        ApiKey::ALTER_PARTITION => alter_partition,
        ApiKey::ASSIGN_REPLICAS_TO_DIRS => assign_replicas_to_dirs,
        _ => return None,
    })
}

fn api_versions(_: &Cluster, connection: &mut Connection, version: i16) {
    let request =
        ApiVersionsRequest { client_software_name: "test".into(), client_software_version: "1".into() };
    let keys = Vec::from_iter(connection.call_at(&request, version).api_keys.iter().map(|api| api.api_key));
    assert!(keys.contains(&ApiKey::VOTE) && !keys.contains(&ApiKey::PRODUCE), "{keys:?}");
}

fn describe_cluster(_: &Cluster, connection: &mut Connection, version: i16) {
    let request = DescribeClusterRequest { endpoint_type: 2, ..rest() };
    until("the leader is listed", || connection.call_at(&request, version).controller_id == LEADER);
}

fn describe_configs(cluster: &Cluster, connection: &mut Connection, version: i16) {
    let resource_name =
        cluster.create(&format!("described-{version}"), &[&[1]], &[("retention.ms", "77")]).name;
    let configuration_keys = Some(vec!["retention.ms".into()]);
    let resources = vec![DescribeConfigsResource { resource_type: 2, resource_name, configuration_keys }];
    let answer = only(connection.call_at(&DescribeConfigsRequest { resources, ..rest() }, version).results);
    assert_eq!(only(answer.configs).value.as_deref(), Some("77"));
}

fn await_partition_count(cluster: &Cluster, topic: &str, count: usize) {
    until("the broker has heard", || cluster.connect().metadata(topic).partitions.len() == count);
}

fn create_topics(cluster: &Cluster, connection: &mut Connection, version: i16) {
    let name = format!("created-{version}");
    assert_eq!(only(connection.call_at(&new_topic(&name, 2, &[]), version).topics).error_code, OK);
    await_partition_count(cluster, &name, 2);
}

fn create_partitions(cluster: &Cluster, connection: &mut Connection, version: i16) {
    let name = cluster.create(&format!("widened-{version}"), &[&[1]], &[]).name;
    let topics = vec![CreatePartitionsTopic { name: name.clone(), count: 3, assignments: None }];
    let request = CreatePartitionsRequest { topics, timeout_ms: 30_000, validate_only: false };
    assert_eq!(only(connection.call_at(&request, version).results).error_code, OK);
    await_partition_count(cluster, &name, 3);
}

fn delete_topics(cluster: &Cluster, connection: &mut Connection, version: i16) {
    let topic = cluster.create(&format!("deleted-{version}"), &[&[1]], &[]);
    let topics = vec![DeleteTopicState { name: None, topic_id: topic.id }];
    let request = DeleteTopicsRequest { topics, topic_names: vec![topic.name.clone()], timeout_ms: 30_000 };
    assert_eq!(only(connection.call_at(&request, version).responses).error_code, OK);
    await_partition_count(cluster, &topic.name, 0);
}

fn update_features(_: &Cluster, connection: &mut Connection, version: i16) {
    for (level, upgrade_type) in [(0, 2), (1, 1)] {
        let update = FeatureUpdateKey {
            feature: ELR.into(),
            max_version_level: level,
            allow_downgrade: level == 0,
            upgrade_type,
        };
        let answer =
            connection.call_at(&UpdateFeaturesRequest { feature_updates: vec![update], ..rest() }, version);
        assert_eq!(answer.error_code, OK, "{answer:?}");
        until("the level is published", || {
            let finalized = connection.features().finalized_features;
            finalized.iter().find(|feature| feature.name == ELR).map_or(0, |found| found.max_version_level)
                == level
        });
    }
}

fn forwarded(cluster: &Cluster, connection: &mut Connection, version: i16) {
    let answer = connection.call_at(&envelope(&new_topic("forwarded", 2, &[]), 7), version);
    let mut reply = Reader::new(answer.response_data.unwrap());
    let (_, created) = frame::decode_response::<CreateTopicsRequest>(&mut reply, 7).unwrap();
    assert_eq!(only(created.topics).error_code, OK);
    await_partition_count(cluster, "forwarded", 2);
}

fn controller_registration(cluster: &Cluster, connection: &mut Connection, version: i16) {
    let mut listed_as = |host: &str| {
        let listed = connection.call(&DescribeClusterRequest { endpoint_type: 2, ..rest() }).brokers;
        listed.iter().any(|controller| controller.broker_id == SPARE && controller.host == host)
    };
    until("the spare controller has registered itself", || listed_as("127.0.0.1"));
    let mut connection = cluster[LEADER].connect_to_controller();
    let features = connection.features().supported_features.into_iter().map(|feature| {
        let SupportedFeatureKey { name, min_version, max_version } = feature;
        ControllerRegistrationFeature {
            name,
            min_supported_version: min_version,
            max_supported_version: max_version,
        }
    });
    let (name, host, port) = ("CONTROLLER".into(), "localhost".into(), cluster[SPARE].controller_port);
    let request = ControllerRegistrationRequest {
        controller_id: SPARE,
        incarnation_id: Uuid(7000),
        zk_migration_ready: false,
        listeners: vec![ControllerRegistrationListener { name, host, port, security_protocol: 0 }],
        features: features.collect(),
    };
    assert_eq!(connection.call_at(&request, version).error_code, OK);
    until("it is listed anew", || listed_as("localhost"));
}

fn register(controller: &mut Connection, version: i16) -> BrokerRegistrationResponse {
    let request = controller.registration_request(STAND_IN, &DIRECTORIES);
    controller.call_at(&request, version)
}

/// Registers the stand-in, and has it unfenced by a heartbeat of this version.
fn join(cluster: &Cluster, version: i16) -> BrokerEpoch {
    let mut controller = cluster[LEADER].connect_to_controller();
    let broker_epoch = register(&mut controller, 4).broker_epoch;
    let current_metadata_offset = Offset(broker_epoch.0);
    let request =
        BrokerHeartbeatRequest { broker_id: STAND_IN, broker_epoch, current_metadata_offset, ..rest() };
    let answer = controller.call_at(&request, version);
    assert_eq!((answer.error_code, answer.is_caught_up, answer.is_fenced), (OK, true, false));
    await_stand_in(cluster, Some(false));
    broker_epoch
}

fn leave(cluster: &Cluster, connection: &mut Connection) {
    assert_eq!(connection.call(&UnregisterBrokerRequest { broker_id: STAND_IN }).error_code, OK);
    await_stand_in(cluster, None);
}

/// `is_fenced` is `None` for a broker that is not registered.
fn await_stand_in(cluster: &Cluster, is_fenced: Option<bool>) {
    let request = DescribeClusterRequest { include_fenced_brokers: true, ..rest() };
    until("the broker has heard", || {
        let brokers = cluster.connect().call(&request).brokers;
        brokers.iter().find(|broker| broker.broker_id == STAND_IN).map(|broker| broker.is_fenced) == is_fenced
    });
}

fn broker_registration(cluster: &Cluster, connection: &mut Connection, version: i16) {
    assert_eq!(register(connection, version).error_code, OK);
    await_stand_in(cluster, Some(true));
    leave(cluster, connection);
}

fn broker_heartbeat(cluster: &Cluster, connection: &mut Connection, version: i16) {
    let stale = BrokerEpoch(join(cluster, version).0 - 1);
    let request =
        BrokerHeartbeatRequest { broker_id: STAND_IN, broker_epoch: stale, want_fence: true, ..rest() };
    assert_eq!(connection.call_at(&request, version).error_code, ErrorCode::STALE_BROKER_EPOCH);
    leave(cluster, connection);
}

fn unregister_broker(cluster: &Cluster, connection: &mut Connection, version: i16) {
    join(cluster, 2);
    let request = UnregisterBrokerRequest { broker_id: STAND_IN };
    assert_eq!(connection.call_at(&request, version).error_code, OK);
    await_stand_in(cluster, None);
    assert_eq!(connection.call_at(&request, version).error_code, ErrorCode::BROKER_ID_NOT_REGISTERED);
}

fn allocate_producer_ids(cluster: &Cluster, connection: &mut Connection, version: i16) {
    let request = AllocateProducerIdsRequest { broker_id: STAND_IN, broker_epoch: join(cluster, 2) };
    let [first, second] = [(); 2].map(|()| connection.call_at(&request, version));
    assert_eq!((first.producer_id_len, second.producer_id_start.0), (1000, first.producer_id_start.0 + 1000));
    leave(cluster, connection);
}

fn alter_partition(cluster: &Cluster, connection: &mut Connection, version: i16) {
    let broker_epoch = join(cluster, 2);
    let topic = cluster.create(&format!("shrunk-{version}"), &[&[STAND_IN.0, 1]], &[]);
    let partitions = vec![AlterPartitionRequestPartitionData {
        new_isr: vec![STAND_IN],
        new_isr_with_epochs: vec![BrokerState { broker_id: STAND_IN, broker_epoch }],
        ..rest()
    }];
    let topics = vec![AlterPartitionRequestTopicData { topic_id: topic.id, partitions }];
    let request = AlterPartitionRequest { broker_id: STAND_IN, broker_epoch, topics };
    let mut alter = || only(only(connection.call_at(&request, version).topics).partitions);
    let altered = alter();
    assert_eq!((altered.error_code, altered.isr, altered.partition_epoch), (OK, vec![STAND_IN], 1));
    assert_eq!(alter().error_code, ErrorCode::INVALID_UPDATE_VERSION);
    cluster.await_isr(&topic.name, &[STAND_IN.0]);
    leave(cluster, connection);
}

fn assign_replicas_to_dirs(cluster: &Cluster, connection: &mut Connection, version: i16) {
    let broker_epoch = join(cluster, 2);
    let topic = cluster.create(&format!("assigned-{version}"), &[&[STAND_IN.0]], &[]);
    let partitions =
        [0, 1].map(|partition_index| AssignReplicasToDirsRequestPartitionData { partition_index });
    let topics =
        vec![AssignReplicasToDirsRequestTopicData { topic_id: topic.id, partitions: partitions.into() }];
    let directories = vec![AssignReplicasToDirsRequestDirectoryData { id: DIRECTORIES[1].0, topics }];
    let request = AssignReplicasToDirsRequest { broker_id: STAND_IN, broker_epoch, directories };
    let answers = only(only(connection.call_at(&request, version).directories).topics).partitions;
    assert_eq!(
        Vec::from_iter(answers.iter().map(|answer| answer.error_code)),
        [OK, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION]
    );
    leave(cluster, connection);
}
