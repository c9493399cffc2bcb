//! The consumer protocol: what switches it on, and a group's own settings.

use klamm_protocol::ErrorCode;
use klamm_protocol::messages::*;

use crate::harness::*;

const GROUP_RESOURCE: i8 = 32;

#[test]
fn the_protocol_is_refused_until_the_cluster_turns_it_on() {
    let mut node = Node::new(&[]);
    node.format(&["--feature", "group.version=0"]);
    node.start();
    let (mut connection, join) = (node.connect(), subscribe_request("g", "m", "t"));
    connection.await_coordinator();
    let refused = connection.call(&join);
    assert_eq!(
        [refused.error_code, connection.describe_consumers("g").error_code],
        [ErrorCode::UNSUPPORTED_VERSION; 2]
    );
    assert!(refused.error_message.unwrap().contains("group.version=1"));

    let update = FeatureUpdateKey { feature: "group.version".into(), max_version_level: 1, ..rest() };
    connection.call(&UpdateFeaturesRequest { feature_updates: vec![update], ..rest() });
    until("it is on", || connection.call(&join).error_code.is_ok());
}

#[test]
fn a_groups_own_settings_hold_from_its_next_heartbeat() {
    let bounds =
        [("group.consumer.min.heartbeat.interval.ms", "1"), ("group.consumer.min.session.timeout.ms", "1")];
    let node = Node::started(&bounds);
    let (mut connection, join) = (node.connect(), subscribe_request("g", "m", "t"));
    connection.await_coordinator();
    assert_eq!(connection.call(&join).heartbeat_interval_ms, 5_000);
    connection.call(&subscribe_request("other", "m", "t"));

    let mut alter =
        tune_request(0, &[("consumer.heartbeat.interval.ms", "20"), ("consumer.session.timeout.ms", "50")]);
    (alter.resources[0].resource_type, alter.resources[0].resource_name) = (GROUP_RESOURCE, "g".into());
    assert_eq!(only(connection.call(&alter).responses).error_code, ErrorCode::NONE);
    until("the member is told", || connection.call(&join).heartbeat_interval_ms == 20);
    until("its session ends", || connection.describe_consumers("g").group_state == "Empty");
    assert_eq!(connection.describe_consumers("other").members.len(), 1);
}
