//! Changing the settings of groups that never form, and listing them.

use klamm_protocol::ApiKey;
use klamm_protocol::messages::*;

use super::{Exercise, OK};
use crate::harness::*;

const CLIENT_METRICS: i8 = 16;
const GROUP: i8 = 32;
const SESSION: &str = "consumer.session.timeout.ms";

pub fn exercise_of(key: ApiKey) -> Option<Exercise> {
    Some(match key {
        ApiKey::ALTER_CONFIGS => alter_configs,
        ApiKey::INCREMENTAL_ALTER_CONFIGS => incremental_alter_configs,
        ApiKey::LIST_CONFIG_RESOURCES => list_config_resources,
        _ => return None,
    })
}

fn alter_configs(cluster: &Cluster, connection: &mut Connection, version: i16) {
    let name = format!("replaced-{version}");
    let resource = AlterConfigsResource {
        resource_type: GROUP,
        resource_name: name.clone(),
        configs: vec![AlterableConfig { name: SESSION.into(), value: Some("50000".into()) }],
    };
    let request = AlterConfigsRequest { resources: vec![resource], ..rest() };
    assert_eq!(only(connection.call_at(&request, version).responses).error_code, OK);
    cluster.connect().await_reported((GROUP, &name), SESSION, "50000");
}

fn incremental_alter_configs(cluster: &Cluster, connection: &mut Connection, version: i16) {
    let name = format!("edited-{version}");
    let request = alter_request((GROUP, &name), &[(SESSION, Some("50000"))]);
    assert_eq!(only(connection.call_at(&request, version).responses).error_code, OK);
    cluster.connect().await_reported((GROUP, &name), SESSION, "50000");
}

fn list_config_resources(_: &Cluster, connection: &mut Connection, version: i16) {
    connection.alter((CLIENT_METRICS, "all"), "metrics", Some("*"));
    connection.await_reported((CLIENT_METRICS, "all"), "metrics", "*");
    let listed = connection.call_at(&ListConfigResourcesRequest::default(), version).config_resources;
    let has = |kind, name| listed.iter().any(|it| (it.resource_type, &*it.resource_name) == (kind, name));
    assert_eq!((has(CLIENT_METRICS, "all"), has(4, "1")), (true, version > 0));
}
