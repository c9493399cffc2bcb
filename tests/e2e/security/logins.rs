//! SASL: who gets in, for how long, and what a stranger can do before that.

use base64::Engine;
use klamm_protocol::ErrorCode;
use klamm_protocol::messages::*;
use klamm_security::sasl::Credentials;
use klamm_security::scram::Scram;

use crate::harness::security::*;
use crate::harness::*;

const FAILED: ErrorCode = ErrorCode::SASL_AUTHENTICATION_FAILED;

fn outcome(node: &Node, credentials: &Credentials) -> ErrorCode {
    node.dial(CLIENTS).log_in(credentials, 2).unwrap().error_code
}

#[test]
fn a_wrong_password_and_an_unknown_user_get_the_same_answer_and_no_secret_is_logged() {
    let node = Node::secured(&[], &[]);
    node.connect().call(&set_password_request(ADMIN, PASSWORD));
    until("the user can log in", || outcome(&node, &scram(ADMIN, PASSWORD)).is_ok());
    for credentials in [plain, scram] {
        let [known, unknown] = [ADMIN, "nobody"]
            .map(|user| node.dial(CLIENTS).log_in(&credentials(user, "hunter2"), 2).unwrap());
        assert_eq!((known.error_code, &known), (FAILED, &unknown));
    }
    assert!(!node.output().contains("hunter2") && !node.output().contains(PASSWORD));
}

#[test]
fn before_its_login_a_client_gets_no_answer_little_room_and_little_time() {
    let node = Node::secured(&[], &[("klamm.authentication.timeout.ms", "500")]);
    assert!(node.dial(CLIENTS).try_call(&MetadataRequest::default(), 1).is_err());
    assert!(node.dial(CLIENTS).is_closed_by_peer());

    let node = Node::secured(&[], &[("klamm.authentication.timeout.ms", "600000")]);
    let mut greedy = node.dial(CLIENTS);
    greedy.write(&(1_u32 << 20).to_be_bytes()).unwrap();
    assert!(greedy.is_closed_by_peer());
    let topic = node.connect().create("large", 1, &[]);
    assert_eq!(node.log_in(CLIENTS, ADMIN).append(&topic, batch(&[&"x".repeat(600_000)])), 0);
}

#[test]
fn a_session_ends_unless_the_same_user_logs_in_again() {
    let node = Node::secured(&["bob"], &[("listener.name.clients.plain.connections.max.reauth.ms", "2000")]);
    let [mut lazy, mut keen] = [(); 2].map(|()| node.log_in(CLIENTS, ADMIN));
    until("the session that is not renewed ends", || {
        assert_eq!(keen.log_in(&plain(ADMIN, PASSWORD), 2).unwrap().session_lifetime_ms, 2000);
        lazy.try_call(&MetadataRequest::default(), 1).is_err()
    });
    assert_eq!(keen.log_in(&plain("bob", PASSWORD), 2).unwrap().error_code, FAILED);
}

#[test]
fn a_token_stands_for_its_owner_until_it_is_expired_and_makes_no_other() {
    let mut node = Node::secured(&["alice"], &[]);
    node.connect().create("news", 1, &[]);
    node.connect()
        .grant("alice", vec![acl("alice", Permission::Allow, Operation::Read, ResourceType::Topic, "news")]);
    let request = CreateDelegationTokenRequest { max_lifetime_ms: -1, ..rest() };
    assert_eq!(node.connect().call(&request).error_code, ErrorCode::DELEGATION_TOKEN_REQUEST_NOT_ALLOWED);
    let token = node.log_in(CLIENTS, "alice").call(&request);
    let password = base64::engine::general_purpose::STANDARD.encode(&token.hmac);
    let credentials =
        Credentials::Scram { scram: Scram::Sha256, user: token.token_id, password, is_token: true };
    node.kill();
    node.start();

    let mut bearer = node.dial(CLIENTS);
    assert_eq!(bearer.log_in(&credentials, 2).unwrap().error_code, ErrorCode::NONE);
    assert_eq!(bearer.metadata("news").error_code, ErrorCode::NONE);
    assert_eq!(bearer.metadata("other").error_code, ErrorCode::TOPIC_AUTHORIZATION_FAILED);
    assert_eq!(bearer.call(&request).error_code, ErrorCode::DELEGATION_TOKEN_REQUEST_NOT_ALLOWED);

    node.connect().revoke("alice");
    assert_eq!(bearer.metadata("news").error_code, ErrorCode::TOPIC_AUTHORIZATION_FAILED);
    let expiry = ExpireDelegationTokenRequest { hmac: token.hmac, expiry_time_period_ms: -1 };
    assert_eq!(
        node.log_in(CLIENTS, ADMIN).call(&expiry).error_code,
        ErrorCode::DELEGATION_TOKEN_OWNER_MISMATCH
    );
    assert_eq!(node.log_in(CLIENTS, "alice").call(&expiry).error_code, ErrorCode::NONE);
    until("the token is refused", || outcome(&node, &credentials) == FAILED);
}

#[test]
fn a_users_quota_holds_back_that_user_alone() {
    let node = Node::secured(&["alice"], &[("allow.everyone.if.no.acl.found", "true")]);
    let topic = node.connect().create("news", 1, &[]);
    node.connect().set_quota("user", Some("alice"), "producer_byte_rate", Some(1000.0));
    let request = produce_request(&topic, batch(&[&"x".repeat(100_000)]));
    until("alice is throttled", || node.log_in(CLIENTS, "alice").call(&request).throttle_time_ms > 0);
    assert_eq!(node.log_in(CLIENTS, ADMIN).call(&request).throttle_time_ms, 0);
}

#[test]
fn a_jaas_file_gives_the_users_and_a_bad_one_stops_the_start() {
    let mut node = Node::new(&[]);
    node.secure(&[]);
    node.settings.retain(|key, _| !key.ends_with("plain.sasl.jaas.config"));
    let file = node.path("jaas.conf");
    node.format(&[]);
    let command = |node: &Node| {
        let mut command = node.server();
        command.env("KAFKA_OPTS", format!("-Xss1M -Djava.security.auth.login.config={}", file.display()));
        command
    };
    std::fs::write(&file, format!("KafkaServer {{\n{PLAIN_MODULE} required\nuser_ann=\"hunter2\"\n}};"))
        .unwrap();
    let (_, printed) = node.refusal_of(command(&node));
    assert!(
        printed.contains("line 4") && printed.contains("semicolon") && !printed.contains("hunter2"),
        "{printed}"
    );

    let saved = |user| {
        format!(
            "\u{feff}KafkaServer {{\r\n  {PLAIN_MODULE} required\r\n\r\n  user_{user}=\"{PASSWORD}\"; \r\n}};\r\n"
        )
    };
    std::fs::write(&file, saved("ann")).unwrap();
    node.start_with(command(&node));
    node.log_in(CLIENTS, "ann");
    std::fs::write(&file, saved("bob")).unwrap();
    until("the file is read again", || outcome(&node, &plain("bob", PASSWORD)).is_ok());
    assert_eq!(outcome(&node, &plain("ann", PASSWORD)), FAILED);
}

#[test]
fn voters_with_scram_users_of_their_own_form_a_quorum_at_each_start() {
    let mut cluster = Cluster::new(Voters::Static, &[COMBINED; 2], &[]);
    let users = [1, 2].map(|id| format!("SCRAM-SHA-256=[name=node{id},password=secret{id}]"));
    for node in &mut cluster.nodes {
        let line = format!("{SCRAM_MODULE} required username=node{0} password=secret{0};", node.id);
        node.set("listener.name.controller.scram-sha-256.sasl.jaas.config", line);
        node.set("listener.security.protocol.map", "PLAINTEXT:PLAINTEXT,CONTROLLER:SASL_PLAINTEXT");
        node.set("sasl.enabled.mechanisms", "SCRAM-SHA-256");
        node.set("sasl.mechanism.controller.protocol", "SCRAM-SHA-256");
        std::fs::remove_dir_all(node.path("data")).unwrap();
        node.format(&["--add-scram", &users[0], "--add-scram", &users[1]]);
    }
    cluster.start();
    cluster.create("news", &[&[1, 2]], &[]);
    cluster.nodes.iter_mut().for_each(Node::kill);
    cluster.start();
    cluster.await_isr("news", &[1, 2]);
}
