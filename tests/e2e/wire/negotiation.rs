use klamm_protocol::messages::*;
use klamm_protocol::{ApiKey, ErrorCode, NodeId};

use crate::harness::*;

fn advertised(node: &Node) -> ApiVersionsResponse {
    let (client_software_name, client_software_version) = ("test".into(), "1".into());
    node.connect().call(&ApiVersionsRequest { client_software_name, client_software_version })
}

#[test]
fn a_client_from_the_future_is_told_our_range_in_the_oldest_format() {
    let node = Node::started(&[]);
    let mut connection = node.connect();
    connection.write_frame(b"\0\x12\0\x63\0\0\0\x07\xff\xff\0\x02a\x02b\0");
    let answer = connection.receive::<ApiVersionsRequest>(7, 0).unwrap();

    assert_eq!(answer.error_code, ErrorCode::UNSUPPORTED_VERSION);
    let range = answer.api_keys.iter().find(|api| api.api_key == ApiKey::API_VERSIONS).unwrap();
    assert_eq!((range.min_version, range.max_version), (0, 4));
    assert_eq!(connection.call_at(&ApiVersionsRequest::default(), 0).error_code, ErrorCode::NONE);
}

/// Clients infer features and even the broker's release from these ranges, or never ask and just send.
#[test]
fn the_ranges_reach_from_what_old_clients_send_to_one_real_release() {
    let expected = [
        // librdkafka stops compressing unless Produce starts at 0, and looks for zstd in version 7.
        (ApiKey::PRODUCE, 0, 13),
        // Topic ids in Fetch 13 are of no use without those in Metadata 10.
        (ApiKey::FETCH, 4, 18),
        // kafka-python probes with version 0.
        (ApiKey::METADATA, 0, 13),
        // librdkafka takes FindCoordinator 0 to mean lz4. kafka-go sends it and all below without asking.
        (ApiKey::FIND_COORDINATOR, 0, 6),
        (ApiKey::JOIN_GROUP, 0, 9),
        (ApiKey::SYNC_GROUP, 0, 5),
        (ApiKey::HEARTBEAT, 0, 4),
        (ApiKey::LEAVE_GROUP, 0, 5),
        (ApiKey::LIST_GROUPS, 1, 5),
        (ApiKey::LIST_OFFSETS, 1, 11),
        (ApiKey::OFFSET_FETCH, 1, 10),
        (ApiKey::OFFSET_COMMIT, 2, 10),
    ];
    let apis = advertised(&Node::started(&[])).api_keys;
    for (key, oldest, newest) in expected {
        let api = apis.iter().find(|api| api.api_key == key).unwrap_or_else(|| panic!("{key} is missing"));
        assert!(api.min_version <= oldest && api.max_version == newest, "{api:?}");
    }
}

#[test]
fn admin_tools_find_the_metadata_version_and_a_controller_they_can_reach() {
    let node = Node::started(&[]);
    let versions = advertised(&node);
    let level =
        versions.finalized_features.iter().find(|feature| feature.name == "metadata.version").unwrap();
    assert_eq!(level.max_version_level, 30);
    assert!(versions.finalized_features_epoch >= 0);

    let metadata = node.connect().call(&MetadataRequest::default());
    let broker = only(metadata.brokers);
    assert_eq!(
        (metadata.controller_id, broker.node_id, broker.port),
        (NodeId(1), NodeId(1), node.port.into())
    );
}
