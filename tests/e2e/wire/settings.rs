//! DescribeConfigs.

use klamm_protocol::ErrorCode;
use klamm_protocol::messages::{DescribeConfigsRequest, DescribeConfigsResource};

use crate::harness::*;

const TOPIC: i8 = 2;
const BROKER: i8 = 4;
const BROKER_LOGGER: i8 = 8;
const GROUP: i8 = 32;

fn request(resources: &[(i8, &str)], keys: &[&str]) -> DescribeConfigsRequest {
    let resources = resources.iter().map(|&(resource_type, name)| DescribeConfigsResource {
        resource_type,
        resource_name: name.into(),
        configuration_keys: Some(keys.iter().map(|&key| key.into()).collect()),
    });
    DescribeConfigsRequest { resources: resources.collect(), ..rest() }
}

#[test]
fn a_setting_comes_with_its_source_and_the_values_that_it_beat() {
    let node = Node::started(&[("message.max.bytes", "5000"), ("ssl.key.password", "hunter2")]);
    let mut connection = node.connect();
    connection.create("t", 1, &[("max.message.bytes", "4000")]);

    let size = &connection.topic_settings("t")["max.message.bytes"];
    let chain: Vec<_> =
        size.synonyms.iter().map(|each| (each.value.as_deref().unwrap(), each.source)).collect();
    assert_eq!((size.value.as_deref(), size.config_source, size.config_type), (Some("4000"), 1, 3));
    assert_eq!(chain, [("4000", 1), ("5000", 4), ("1048588", 5)]);

    let settings = connection.broker_settings();
    assert!(settings["node.id"].read_only && !settings["message.max.bytes"].read_only);
    assert!(settings["ssl.key.password"].is_sensitive && !format!("{settings:?}").contains("hunter2"));
}

#[test]
fn each_resource_has_its_own_error_unless_a_type_is_unknown() {
    let node = Node::started(&[]);
    let mut connection = node.connect();
    let mut codes = |resources: &[(i8, &str)]| -> Vec<_> {
        connection.call(&request(resources, &[])).results.iter().map(|result| result.error_code).collect()
    };
    let cases = [
        ((TOPIC, "absent"), ErrorCode::UNKNOWN_TOPIC_OR_PARTITION),
        ((TOPIC, "a b"), ErrorCode::INVALID_TOPIC_EXCEPTION),
        ((BROKER, "1"), ErrorCode::NONE),
        ((BROKER, ""), ErrorCode::NONE),
        ((BROKER, "2"), ErrorCode::INVALID_REQUEST),
        ((BROKER, "one"), ErrorCode::INVALID_REQUEST),
        ((BROKER_LOGGER, "1"), ErrorCode::NONE),
        ((BROKER_LOGGER, ""), ErrorCode::INVALID_REQUEST),
        ((GROUP, "g"), ErrorCode::NONE),
        ((GROUP, ""), ErrorCode::INVALID_REQUEST),
    ];
    assert_eq!(codes(&cases.map(|case| case.0)), cases.map(|case| case.1));
    assert_eq!(codes(&[(BROKER, "1"), (99, "x")]), [ErrorCode::INVALID_REQUEST; 2]);
}

#[test]
fn only_the_keys_asked_for_come_back_and_no_keys_means_all() {
    let node = Node::started(&[]);
    let mut connection = node.connect();
    let mut describe = |keys| only(connection.call(&request(&[(BROKER, "1")], keys)).results).configs;
    let setting = only(describe(&["node.id", "no.such.key"]));
    assert_eq!((setting.value.as_deref(), setting.synonyms.len()), (Some("1"), 0));
    assert!(describe(&[]).len() > 300);
}

#[test]
fn one_resource_named_endlessly_is_not_described_endlessly() {
    let node = Node::started(&[]);
    let results = node.connect().call(&request(&[(BROKER, "1"); 10_000], &["node.id"])).results;
    let described = results.iter().take_while(|result| result.configs.len() == 1).count();
    assert_eq!((results.len(), described), (10_000, 257));
    assert_eq!(results[described].error_code, ErrorCode::INVALID_REQUEST);
}
