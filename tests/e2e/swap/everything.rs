//! A bit of everything that a node remembers, written and read back through the protocol.
//!
//! `tests/fixtures` holds what [`fill`] has left under earlier releases, so [`verify`] must go on accepting those, at any
//! date. Something new gets functions of its own, and a new fixture.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use klamm_protocol::batch::{BatchBuilder, Compression};
use klamm_protocol::messages::*;
use klamm_protocol::{ErrorCode, Offset, ProducerId};
use klamm_security::sasl::Credentials;
use klamm_security::scram::Scram;

use crate::harness::security::*;
use crate::harness::*;

const OK: ErrorCode = ErrorCode::NONE;
const PRODUCER: i64 = 4242;
/// One record for each codec follows the one that is deleted.
const IDEMPOTENT_AT: i64 = 1 + Compression::ALL.len() as i64;
/// Hardly more than one batch fits.
const TINY_SEGMENTS: (&str, &str) = ("internal.segment.bytes", "130");
/// What the cleaner leaves.
const TABLE: [&str; 3] = ["second", "third", "fourth"];
const FOR_EVER: (&str, &str) = ("retention.ms", "-1");
/// Kafka counts a token's life in nanoseconds, and so takes less than three of these.
const CENTURY_MS: &str = "3153600000000";
/// May read `records`, and nothing else.
const USER: &str = "dave";
/// The formatter writes it.
const FIRST_CHECKPOINT: &str = "00000000000000000000-0000000000.checkpoint";

/// Nothing expires under these, and the cleaner and the snapshots do not wait.
const SETTINGS: [(&str, &str); 9] = [
    ("offsets.retention.minutes", "2147483647"),
    ("producer.id.expiration.check.interval.ms", "2147483647"),
    ("transaction.remove.expired.transaction.cleanup.interval.ms", "2147483647"),
    ("group.consumer.session.timeout.ms", "600000"),
    ("group.consumer.max.session.timeout.ms", "600000"),
    ("delegation.token.expiry.time.ms", CENTURY_MS),
    ("delegation.token.max.lifetime.ms", CENTURY_MS),
    ("log.cleaner.backoff.ms", "50"),
    ("metadata.log.max.record.bytes.between.snapshots", "2000"),
];

/// A node that is not formatted yet, with the settings that the rest needs.
pub fn node() -> Node {
    let mut node = Node::new(&SETTINGS);
    node.secure(&[]);
    node
}

pub fn fill(node: &Node) {
    let mut connection = node.connect();
    let gone = connection.create("gone", 1, &[]);
    connection.append(&gone, batch(&["gone"]));
    let topics = vec![DeleteTopicState { name: Some(gone.name), ..rest() }];
    let deleted = connection.call(&DeleteTopicsRequest { topics, timeout_ms: 30_000, ..rest() });
    assert_eq!(only(deleted.responses).error_code, OK);

    let records = fill_records(&mut connection);
    fill_table(node);
    fill_ledger(&mut connection);
    fill_groups(&mut connection, &records);
    fill_access(node);
    connection.alter((4, "1"), "log.cleaner.min.cleanable.ratio", Some("0.25"));
    connection.alter(CLUSTER_DEFAULTS, "message.max.bytes", Some("2345678"));
    connection.alter((32, "modern"), "consumer.heartbeat.interval.ms", Some("6000"));
    connection.set_quota("client-id", Some("greedy"), "producer_byte_rate", Some(7_654_321.0));
    until("the metadata has a snapshot", || {
        node.files(super::METADATA, "checkpoint").iter().any(|it| !it.ends_with(FIRST_CHECKPOINT))
    });
}

/// It aborts the transaction that [`fill`] left open, and changes nothing else that it looks at.
pub fn verify(node: &Node) {
    let mut connection = node.connect();
    assert_eq!(connection.metadata("gone").error_code, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
    let [records, table, ledger] = ["records", "table", "ledger"].map(|name| {
        let topic = Topic { name: name.into(), id: connection.metadata(name).topic_id };
        connection.await_leader(&topic);
        topic
    });

    let mut expected = vec!["value"; Compression::ALL.len()];
    expected.push("once");
    assert_eq!(connection.list_offset(&records, EARLIEST).offset, Offset(1));
    assert_eq!(connection.append(&records, idempotent(PRODUCER, 0, 0, &["once"])), IDEMPOTENT_AT);
    assert_eq!(connection.values(&records), expected);
    assert_eq!(connection.list_offset(&records, 1002).offset, Offset(3), "the time index");
    assert_eq!(clients::read_values(node, &table.name, 0), TABLE);

    verify_access(node, [&records, &table]);

    let known = connection.describe_transaction("ledger");
    assert_eq!(known.error_code, OK);
    assert_eq!(Transactor::new(&mut connection, "ledger", BUMPS_EPOCH).producer_id, known.producer_id);
    connection.await_stable(&ledger, 6, &[2, 4]);
    assert_eq!(clients::read_values(node, "ledger", 0), ["kept"]);
    assert!(new_producer_id(&mut connection) > known.producer_id, "a producer id is given out once");

    connection.await_coordinator();
    assert_eq!(connection.committed("readers", &records, 9), (3, Some("note".into())));
    let classic = connection.describe_group("classic", 5);
    assert_eq!(classic.group_state, "Stable");
    assert_eq!(only(classic.members).member_assignment, "share");
    let member = only(connection.describe_consumers("modern").members);
    assert_eq!(only(member.assignment.topic_partitions).topic_id, records.id);

    connection.await_reported((2, "records"), "retention.ms", "-1");
    connection.await_reported((4, "1"), "log.cleaner.min.cleanable.ratio", "0.25");
    connection.await_reported((4, "1"), "message.max.bytes", "2345678");
    connection.await_reported((32, "modern"), "consumer.heartbeat.interval.ms", "6000");
    let quota = only(connection.call(&DescribeClientQuotasRequest::default()).entries.unwrap());
    assert_eq!(
        (only(quota.entity).entity_name.as_deref(), only(quota.values).value),
        (Some("greedy"), 7_654_321.0)
    );
}

fn verify_access(node: &Node, [allowed, forbidden]: [&Topic; 2]) {
    let token =
        only(node.log_in(CLIENTS, ADMIN).call(&DescribeDelegationTokenRequest { owners: None }).tokens);
    let password = STANDARD.encode(token.hmac);
    let by_token =
        Credentials::Scram { scram: Scram::Sha256, user: token.token_id, password, is_token: true };
    for credentials in [scram(USER, PASSWORD), by_token] {
        let mut connection = logged_in(node, &credentials);
        assert_eq!(connection.list_offset(allowed, LATEST).error_code, OK);
        assert_eq!(
            connection.list_offset(forbidden, LATEST).error_code,
            ErrorCode::TOPIC_AUTHORIZATION_FAILED
        );
    }
}

/// A broker learns of a credential a moment after the controller has stored it.
#[track_caller]
fn logged_in(node: &Node, credentials: &Credentials) -> Connection {
    let mut connection = None;
    until("the user can log in", || {
        connection
            .insert(node.dial(CLIENTS))
            .log_in(credentials, 2)
            .is_ok_and(|answer| answer.error_code == OK)
    });
    connection.unwrap()
}

fn fill_access(node: &Node) {
    let mut connection = node.connect();
    assert_eq!(only(connection.call(&set_password_request(USER, PASSWORD)).results).error_code, OK);
    connection
        .grant(USER, vec![acl(USER, Permission::Allow, Operation::Read, ResourceType::Topic, "records")]);
    let request = CreateDelegationTokenRequest {
        owner_principal_type: None,
        owner_principal_name: None,
        max_lifetime_ms: -1,
        ..rest()
    };
    assert_eq!(logged_in(node, &scram(USER, PASSWORD)).call(&request).error_code, OK);
}

fn fill_records(connection: &mut Connection) -> Topic {
    let topic = connection.create("records", 1, &[FOR_EVER, ("internal.segment.bytes", "300")]);
    connection.append(&topic, stamped(Compression::None, &[999]));
    for (compression, timestamp) in Compression::ALL.into_iter().zip(1000..) {
        connection.append(&topic, stamped(compression, &[timestamp]));
    }
    connection.append(&topic, idempotent(PRODUCER, 0, 0, &["once"]));
    assert_eq!(connection.delete_records(&topic, 1, 2).low_watermark, Offset(1));
    topic
}

fn fill_table(node: &Node) {
    let mut connection = node.connect();
    let settings = [TINY_SEGMENTS, ("cleanup.policy", "compact"), ("min.cleanable.dirty.ratio", "0")];
    let topic = connection.create("table", 1, &settings);
    for (key, value) in [("a", "first"), ("b", "second"), ("a", "third"), ("c", "fourth")] {
        let mut builder = BatchBuilder::new();
        builder.push(now_ms(), Some(key.as_bytes()), Some(value.as_bytes()));
        connection.append(&topic, builder.build().to_bytes());
    }
    until("the table is compacted", || clients::read_values(node, "table", 0) == TABLE);
}

fn fill_ledger(connection: &mut Connection) {
    let topic = connection.create("ledger", 1, &[FOR_EVER]);
    let mut producer = Transactor::new(connection, "ledger", BUMPS_EPOCH);
    for (value, outcome) in [("kept", Some(true)), ("dropped", Some(false)), ("open", None)] {
        assert_eq!(producer.write(connection, &topic, 0, value), OK);
        if let Some(committed) = outcome {
            assert_eq!(producer.end(connection, committed), OK);
        }
    }
}

fn fill_groups(connection: &mut Connection, topic: &Topic) {
    connection.await_coordinator();
    assert_eq!(connection.commit("readers", topic, (3, Some("note")), 8), OK);
    let member = connection.join_alone("classic", 9);
    assert_eq!(connection.call(&member.sync_request(&[(&member.id, "share")])).error_code, OK);
    assert_eq!(connection.call(&subscribe_request("modern", "the-member", &topic.name)).error_code, OK);
}

fn new_producer_id(connection: &mut Connection) -> ProducerId {
    let (request, mut id) = (InitProducerIdRequest { transactional_id: None, ..rest() }, None);
    until("an id is given", || {
        id = connection.call(&request).producer_id.known();
        id.is_some()
    });
    id.unwrap()
}
