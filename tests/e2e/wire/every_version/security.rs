//! Logins, users, ACLs and delegation tokens, on a node that has them.

use klamm_protocol::messages::*;
use klamm_protocol::{ApiKey, ErrorCode};
use klamm_security::sasl::Attempt;

use super::OK;
use crate::harness::security::*;
use crate::harness::*;

type Exercise = fn(&Node, &str, i16);

/// Exercises those of `apis` that concern security through `listener`, and gives the others.
pub fn exercise(
    listener: &'static str,
    apis: impl Iterator<Item = (ApiKey, i16)>,
) -> impl Iterator<Item = (ApiKey, i16)> {
    let node = Node::secured(&[], &[]);
    apis.filter(move |&(key, version)| exercise_of(key).map(|it| it(&node, listener, version)).is_none())
}

fn exercise_of(key: ApiKey) -> Option<Exercise> {
    Some(match key {
        ApiKey::SASL_HANDSHAKE => sasl_handshake,
        ApiKey::SASL_AUTHENTICATE => sasl_authenticate,
        ApiKey::ALTER_USER_SCRAM_CREDENTIALS => alter_user_scram_credentials,
        ApiKey::DESCRIBE_ACLS | ApiKey::CREATE_ACLS | ApiKey::DELETE_ACLS => acls,
        ApiKey::CREATE_DELEGATION_TOKEN | ApiKey::DESCRIBE_DELEGATION_TOKEN => create_and_describe_token,
        ApiKey::RENEW_DELEGATION_TOKEN | ApiKey::EXPIRE_DELEGATION_TOKEN => renew_and_expire_token,
        _ => return None,
    })
}

fn is_super_user(connection: &mut Connection) -> bool {
    connection.call(&acls_of("nobody")).error_code.is_ok()
}

fn sasl_handshake(node: &Node, listener: &str, version: i16) {
    let mut connection = node.dial(listener);
    let answer = connection.call_at(&SaslHandshakeRequest { mechanism: "PLAIN".into() }, version);
    assert_eq!((answer.error_code, answer.mechanisms.len()), (OK, 2));
    let (_, message) = Attempt::start(&plain(ADMIN, PASSWORD), [0; 24]);
    if version == 0 {
        connection.write_frame(&message);
        assert_eq!(connection.read_frame().unwrap().len(), 0);
    } else {
        assert_eq!(connection.call(&SaslAuthenticateRequest { auth_bytes: message.into() }).error_code, OK);
    }
    assert!(is_super_user(&mut connection));
}

fn sasl_authenticate(node: &Node, listener: &str, version: i16) {
    let mut connection = node.dial(listener);
    assert_eq!(connection.log_in(&plain(ADMIN, PASSWORD), version).unwrap().error_code, OK);
    assert!(is_super_user(&mut connection));
    let refused = node.dial(listener).log_in(&plain(ADMIN, "wrong"), version).unwrap();
    assert_eq!(refused.error_code, ErrorCode::SASL_AUTHENTICATION_FAILED);
}

fn alter_user_scram_credentials(node: &Node, listener: &str, version: i16) {
    let answer = node.log_in(listener, ADMIN).call_at(&set_password_request("new", PASSWORD), version);
    assert_eq!(only(answer.results).error_code, OK);
    until("the user can log in", || {
        node.dial(listener).log_in(&scram("new", PASSWORD), 2).unwrap().error_code == OK
    });
}

fn acls(node: &Node, listener: &str, version: i16) {
    let mut connection = node.log_in(listener, ADMIN);
    let creations = vec![acl("reader", Permission::Allow, Operation::Read, ResourceType::Topic, "news")];
    assert_eq!(only(connection.call_at(&CreateAclsRequest { creations }, version).results).error_code, OK);
    until("the ACL shows", || connection.count_acls("reader") == 1);
    let resource = only(connection.call_at(&acls_of("reader"), version).resources);
    assert_eq!(
        (resource.resource_name.as_str(), only(resource.acls).operation),
        ("news", Operation::Read as i8)
    );
    let deleted = only(connection.call_at(&revoke_request("reader"), version).filter_results);
    assert_eq!(only(deleted.matching_acls).resource_name, "news");
    until("the ACL is gone", || connection.count_acls("reader") == 0);
}

fn listed(connection: &mut Connection, id: &str, version: i16) -> Option<DescribedDelegationToken> {
    let tokens = connection.call_at(&DescribeDelegationTokenRequest { owners: None }, version).tokens;
    tokens.into_iter().find(|token| token.token_id == id)
}

fn issue(connection: &mut Connection, version: i16) -> CreateDelegationTokenResponse {
    let token = connection.call_at(&CreateDelegationTokenRequest { max_lifetime_ms: -1, ..rest() }, version);
    assert_eq!((token.error_code, token.principal_name.as_str()), (OK, ADMIN));
    until("the token shows", || listed(connection, &token.token_id, 3).is_some());
    token
}

fn create_and_describe_token(node: &Node, listener: &str, version: i16) {
    let mut connection = node.log_in(listener, ADMIN);
    let token = issue(&mut connection, version);
    assert_eq!(listed(&mut connection, &token.token_id, version).unwrap().hmac, token.hmac);
}

fn renew_and_expire_token(node: &Node, listener: &str, version: i16) {
    let mut connection = node.log_in(listener, ADMIN);
    let token = issue(&mut connection, 3);
    let renewal = RenewDelegationTokenRequest { hmac: token.hmac.clone(), renew_period_ms: 600_000 };
    let renewed = connection.call_at(&renewal, version);
    assert!(
        renewed.error_code == OK && renewed.expiry_timestamp_ms < token.expiry_timestamp_ms,
        "{renewed:?}"
    );
    let expiry = ExpireDelegationTokenRequest { hmac: token.hmac, expiry_time_period_ms: -1 };
    assert_eq!(connection.call_at(&expiry, version).error_code, OK);
    until("the token is gone", || listed(&mut connection, &token.token_id, 3).is_none());
}
