//! TLS on a listener and between nodes, and stores that are replaced.

use std::fs;
use std::os::unix::fs::symlink;

use klamm_protocol::messages::MetadataRequest;
use klamm_protocol::{ErrorCode, NodeId};

use crate::harness::http::*;
use crate::harness::security::*;
use crate::harness::tls::*;
use crate::harness::*;

const KEYSTORE: &str = "listener.name.tls.ssl.keystore.location";

/// Adds the listener TLS, which asks for a certificate.
fn add_tls(node: &mut Node, keystore: &str) {
    node.set("listeners", format!("{},TLS://localhost:{}", node.settings["listeners"], free_ports(1)));
    node.set("listener.security.protocol.map", "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,TLS:SSL");
    node.set(KEYSTORE, keystore);
    node.set("ssl.truststore.location", store("trust.jks"));
    node.set("ssl.client.auth", "required");
}

fn dial(node: &Node, identity: Option<&str>) -> Connection {
    Connection::open_tls(node.port_of("TLS"), identity).unwrap()
}

fn is_served(connection: &mut Connection) -> bool {
    connection.try_call(&MetadataRequest::default(), 1).is_ok()
}

fn gauge(port: u16, name: &str) -> f64 {
    let (_, body) = get(port, "/metrics").unwrap();
    let line = body.lines().find(|line| line.starts_with(name)).unwrap();
    line.rsplit(' ').next().unwrap().parse().unwrap()
}

#[test]
fn a_certificate_names_the_user_and_records_pass_whole() {
    let mut node = Node::new(&[("authorizer.class.name", AUTHORIZER), ("super.users", "User:ANONYMOUS")]);
    node.set("ssl.principal.mapping.rules", "RULE:^.*CN=([^,]*),OU=Team.*$/$1/U,DEFAULT");
    add_tls(&mut node, &store("node.pem"));
    node.format(&[]);
    node.start();
    let topic = node.connect().create("news", 1, &[]);
    node.connect()
        .grant("ALICE", vec![acl("ALICE", Permission::Allow, Operation::All, ResourceType::Topic, "news")]);

    let (mut alice, values) = (dial(&node, Some("alice.pem")), ["a".repeat(700_000), "b".to_owned()]);
    values.iter().for_each(|value| _ = alice.append(&topic, batch(&[value])));
    assert!(alice.values(&topic) == values);
    assert_eq!(
        dial(&node, Some("v1.pem")).metadata("news").error_code,
        ErrorCode::TOPIC_AUTHORIZATION_FAILED
    );
    assert!(node.output().contains("User:CN=localhost"));
    for identity in [None, Some("v1-forged.pem"), Some("v1-expired.pem")] {
        assert!(!is_served(&mut dial(&node, identity)), "{identity:?}");
    }
    assert!(!is_served(&mut node.dial("TLS")));
}

#[test]
fn a_store_is_replaced_by_a_setting_or_behind_a_link_and_a_bad_one_changes_nothing() {
    const EXPIRY: &str = "klamm_certificate_expiry_timestamp_seconds";
    let mut node = Node::new(&[]);
    let (link, port) = (node.path("current.pem"), listen(&mut node));
    let point_at = |target: &str| {
        symlink(target, link.with_extension("new")).unwrap();
        fs::rename(link.with_extension("new"), &link).unwrap();
    };
    point_at(&store("node.pem"));
    add_tls(&mut node, link.to_str().unwrap());
    node.format(&[]);
    node.start();
    let (mut open, first) = (dial(&node, Some("alice.pem")), gauge(port, EXPIRY));
    assert!(is_served(&mut open));

    point_at(&store("make"));
    until("the damage is noticed", || gauge(port, "klamm_listener_security_stale") == 1.0);
    assert!(is_served(&mut dial(&node, Some("alice.pem"))));
    point_at(&store("renewed.pem"));
    until("the renewed file is in use", || gauge(port, EXPIRY) > first);

    let rules = ("listener.name.tls.ssl.principal.mapping.rules", "RULE:.*/admin/");
    assert!(node.connect().tune(1, &[rules]).unwrap_err().contains("read-only"));
    for (name, cause) in [("make", "neither JKS"), ("v1.pem", "subject"), ("v3-expired.pem", "expired")] {
        let refusal = node.connect().tune(1, &[(KEYSTORE, &store(name))]).unwrap_err();
        assert!(refusal.contains(KEYSTORE) && refusal.contains(cause), "{refusal}");
    }
    node.connect().tune(1, &[(KEYSTORE, &store("node.pem"))]).unwrap();
    until("the named file is in use", || gauge(port, EXPIRY) == first);
    assert!(is_served(&mut open) && is_served(&mut dial(&node, Some("alice.pem"))));
}

#[test]
fn a_store_that_cannot_be_used_stops_the_start_and_is_named() {
    let cases = [
        ("dsa.jks", STORE_PASSWORD, [KEYSTORE, "keytool -genkeypair -keyalg RSA"]),
        ("rsa.jks", "hunter2", ["ssl.keystore.password", "does not open"]),
        ("absent.jks", STORE_PASSWORD, [KEYSTORE, "absent.jks"]),
    ];
    let mut node = Node::new(&[]);
    node.format(&[]);
    add_tls(&mut node, "");
    for (name, password, words) in cases {
        node.set(KEYSTORE, store(name));
        node.set("ssl.keystore.password", password);
        let (_, printed) = node.refusal();
        assert!(words.iter().all(|it| printed.contains(it)) && !printed.contains(password), "{printed}");
    }
}

#[test]
fn brokers_replicate_over_tls_only_from_a_certificate_that_names_the_host() {
    let mut cluster =
        Cluster::new(Voters::Static, &[COMBINED, BROKER], &[("inter.broker.listener.name", "PLAINTEXT")]);
    for (node, keystore) in cluster.nodes.iter_mut().zip(["v3-elsewhere.pem", "pkcs12.jks"]) {
        add_tls(node, &store(keystore));
        node.set("ssl.keystore.password", STORE_PASSWORD);
        node.set("inter.broker.listener.name", "TLS");
    }
    cluster.start();
    let [refused, copied] = [[1, 2], [2, 1]]
        .map(|replicas| cluster.create(&format!("led-by-{}", replicas[0]), &[&replicas], &[]));
    cluster[NodeId(2)].connect().append(&copied, batch(&["a"]));
    cluster.await_identical_replicas(&copied.name);
    until("the follower says why it does not fetch", || {
        cluster[NodeId(2)].output().contains("does not name this host")
    });
    let request = klamm_protocol::messages::ProduceRequest {
        timeout_ms: 100,
        ..produce_request(&refused, batch(&["b"]))
    };
    let answer = only(only(cluster[NodeId(1)].connect().call(&request).responses).partition_responses);
    assert_eq!(answer.error_code, ErrorCode::REQUEST_TIMED_OUT);
}
