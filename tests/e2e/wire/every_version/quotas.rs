//! Quotas, for a client that never comes, and the users with credentials.

use klamm_protocol::messages::*;
use klamm_protocol::{ApiKey, ErrorCode};

use super::{Exercise, OK};
use crate::harness::*;

pub fn exercise_of(key: ApiKey) -> Option<Exercise> {
    Some(match key {
        ApiKey::DESCRIBE_CLIENT_QUOTAS => describe_client_quotas,
        ApiKey::ALTER_CLIENT_QUOTAS => alter_client_quotas,
        ApiKey::DESCRIBE_USER_SCRAM_CREDENTIALS => describe_user_scram_credentials,
        _ => return None,
    })
}

fn await_quota(connection: &mut Connection, name: &str, version: i16) {
    let component =
        QuotaFilterComponent { entity_type: "client-id".into(), match_type: 0, r#match: Some(name.into()) };
    let request = DescribeClientQuotasRequest { components: vec![component], strict: true };
    let mut entries = || connection.call_at(&request, version).entries.unwrap();
    until("the quota shows", || !entries().is_empty());
    assert_eq!(only(only(entries()).values), QuotaValue { key: "request_percentage".into(), value: 12.5 });
}

fn describe_client_quotas(_: &Cluster, connection: &mut Connection, version: i16) {
    let name = format!("described-{version}");
    connection.set_quota("client-id", Some(&name), "request_percentage", Some(12.5));
    await_quota(connection, &name, version);
}

fn alter_client_quotas(cluster: &Cluster, connection: &mut Connection, version: i16) {
    let name = format!("altered-{version}");
    let request = quota_request("client-id", Some(&name), "request_percentage", Some(12.5));
    assert_eq!(only(connection.call_at(&request, version).entries).error_code, OK);
    await_quota(&mut cluster.connect(), &name, 1);
}

fn describe_user_scram_credentials(_: &Cluster, connection: &mut Connection, version: i16) {
    let users = Some(vec![ScramUserName { name: "nobody".into() }]);
    let answer = connection.call_at(&DescribeUserScramCredentialsRequest { users }, version);
    assert_eq!(only(answer.results).error_code, ErrorCode::RESOURCE_NOT_FOUND);
}
