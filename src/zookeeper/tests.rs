//! Trees as Kafka writes them, and the images that they become.

use klamm_metadata::Partition;
use klamm_protocol::LeaderEpoch;
use serde_json::json;

use super::*;
use crate::tree::Znode;

const TOPIC_ID: &str = "KgfFjH8YTY69GX9eFZPyHQ";
const TOPIC: &str = "/brokers/topics/events";
const STATE: &str = "/brokers/topics/events/partitions/0/state";
const PASSWORD: &str = "listener.name.other.ssl.key.password";

/// What Kafka 3.9.1 stored for the password `hunter2-1`, with the secret `secret-of-1` and its default cipher.
const IN_CBC: &str = "\
    initializationVector:b3copIqbCn37cIWvVbjM4w==,keyLength:128,salt:FZWELPGpdZJ7jekkcVo3kcRsGqKwyLX+uriS81K\
    6P9eLNYOoq+AqlFLF7KEO7k/mldLqXQji0+y7LJtiTzXtwuHFk56BlM7HyjsGOx5zdjh9TEkk77gAtyMavHJBTxRXNKYBL0dNay4VHcZ\
    3liqjum43xCw09JaoW7xmeQ/IPUKcOyfP7uDKtOEUWNBR++wWbmG1FLm4DmPl6TXk9cAn6OWcSsRsElM2JDYcGclkCPYi/1MePIFSBWw\
    v7K1UUkr/3a5lRRC8xe8DTwtHDFflDPG2TtFX6ukoEDaPO46LRWTnOQQ610azv1fTSOiGl4il0prgdDoR0oHTX76meOu/Zg==,keyFac\
    toryAlgorithm:PBKDF2WithHmacSHA512,cipherAlgorithm:AES/CBC/PKCS5Padding,iterations:4096,passwordLength:9\
    ,encryptedPassword:KzoNfso3hX4SjSGcvsNLaw==";
/// The same for `hunter2-2`, with `secret-of-2` and AES-256 in GCM.
const IN_GCM: &str = "\
    initializationVector:W/RMgstBFE0Utlzu,keyLength:256,salt:l0MtgJdtNnA5NC9x5EwQB/jVe7NfPdIrACCJHRHgzPs+jWF\
    zFvAZfgmhTqWCcMPQ0z451+hGAAyS3Si1MXnc5fZmKYikzyKf2cyMf8U7mA/9XPxHWsp6bsUFlsbEC+/19jZjICTlDQ0f7rXKjjmivXN\
    Di+1Xh54gYO5RxgDO01desiSsPeuL1mt1uXSCQbc55bPJG+UTwTRK9oWrqVjRL7CfPPbGOevzWpkDGjhwUuG1awAYEgQhuQ1EtXJ4TBf\
    7mMjuIDOLrFeJELdogX8OaYImYU5TjJrh0OJYLUA3SCGt5u0vsFgmkyYHhc2p1ObjflR5xSwpGciMiXwJ3NSknQ==,keyFactoryAlgo\
    rithm:PBKDF2WithHmacSHA512,cipherAlgorithm:AES/GCM/NoPadding,authenticationTagLength:128,iterations:4096\
    ,passwordLength:9,encryptedPassword:PelhljQvd0N0Y9660GBhLBJV3KXOtFz+WA==";

/// A cluster with one topic of one partition, and `znodes` on top of that.
fn tree(znodes: &[(&str, &str)]) -> Tree {
    let assignment = json!({"version": 3, "topic_id": TOPIC_ID, "partitions": {"0": [1, 2, 3]}}).to_string();
    let base = [(CLUSTER_ID, r#"{"version":"1","id":"the-cluster"}"#), (TOPIC, &assignment)];
    let znode = |&(path, data): &(&str, &str)| (path.to_owned(), Znode { data: data.into(), version: 7 });
    Tree(base.iter().chain(znodes).map(znode).collect())
}

fn config(pairs: &[(&str, &str)]) -> String {
    json!({"version": 1, "config": std::collections::BTreeMap::from_iter(pairs.iter().copied())}).to_string()
}

#[track_caller]
fn imported(znodes: &[(&str, &str)]) -> Cluster {
    let cluster = convert(&tree(znodes), &["secret-of-1".into(), "secret-of-2".into()]).unwrap();
    assert_eq!(cluster.obstacles, [""; 0]);
    cluster
}

#[track_caller]
fn obstacle(znodes: &[(&str, &str)]) -> String {
    let mut obstacles = convert(&tree(znodes), &["secret-of-1".into()]).unwrap().obstacles;
    assert_eq!(obstacles.len(), 1, "{obstacles:?}");
    obstacles.remove(0)
}

fn partition(znodes: &[(&str, &str)]) -> Partition {
    imported(znodes).image.topic("events").unwrap().partition(0).unwrap().clone()
}

fn nodes(ids: &[i32]) -> Vec<NodeId> {
    ids.iter().copied().map(NodeId).collect()
}

#[test]
fn a_partition_keeps_its_leader_its_epochs_and_its_isr() {
    let state = r#"{"controller_epoch":1,"leader":3,"version":1,"leader_epoch":12,"isr":[3,1],"leader_recovery_state":1}"#;
    let Partition { replicas, isr, leader, leader_epoch, partition_epoch, recovering, .. } =
        partition(&[(STATE, state)]);
    assert_eq!((replicas, isr, leader), (nodes(&[1, 2, 3]), nodes(&[3, 1]), Some(NodeId(3))));
    assert_eq!((leader_epoch, partition_epoch, recovering), (LeaderEpoch(12), 7, true));

    let cluster = imported(&[]);
    assert_eq!(
        (&*cluster.id, &*cluster.image.topic("events").unwrap().id.to_string()),
        ("the-cluster", TOPIC_ID)
    );
    assert_eq!(Vec::from_iter(cluster.image.features().finalized()), [("metadata.version", 21)]);
}

#[test]
fn only_replicas_are_in_sync_and_any_may_lead_a_partition_that_never_had_a_leader() {
    let stale = partition(&[(STATE, r#"{"leader":9,"leader_epoch":2,"isr":[9,2,2]}"#)]);
    assert_eq!((stale.leader, stale.isr), (None, nodes(&[2])));
    let unborn = partition(&[]);
    assert_eq!((unborn.leader, unborn.isr, unborn.leader_epoch), (None, nodes(&[1, 2, 3]), LeaderEpoch(0)));
}

#[test]
fn a_topic_without_an_id_gets_one_from_its_cluster_and_its_name() {
    let old = r#"{"version":1,"partitions":{"0":[1]}}"#;
    let ids = |cluster: &str| {
        let identity = json!({"id": cluster}).to_string();
        let cluster = imported(&[(CLUSTER_ID, &identity), (TOPIC, old), ("/brokers/topics/other", old)]);
        Vec::from_iter(cluster.image.topics().map(|topic| topic.id.to_string()))
    };
    // Directories keep it, so it has to be the same in every release.
    assert_eq!(ids("a")[0], "9XCKtCvMRzuwhO7FEnDAOQ");
    assert_ne!(ids("a")[0], ids("a")[1]);
    assert_ne!(ids("a")[0], ids("b")[0]);
}

#[test]
fn a_topic_that_was_being_deleted_is_left_out_with_its_settings() {
    let settings = config(&[("retention.ms", "1")]);
    let cluster = imported(&[("/admin/delete_topics/events", ""), ("/config/topics/events", &settings)]);
    assert!(cluster.image.topic("events").is_none() && cluster.image.topic_config("events").is_empty());
    assert_eq!(cluster.notes, ["these topics were being deleted, and are left out: events"]);
}

#[test]
fn a_cluster_that_is_not_at_rest_is_refused() {
    let adding = r#"{"partitions":{"0":[1,2]},"adding_replicas":{"0":[2]},"removing_replicas":{}}"#;
    let removing = r#"{"partitions":{"0":[1,2]},"removing_replicas":{"0":[2]}}"#;
    let plan = r#"{"version":1,"partitions":[{"topic":"events","partition":0,"replicas":[2]}]}"#;
    for (znode, cause) in [
        (("/brokers/ids/4", "{}"), "still registered in ZooKeeper (ids 4)"),
        ((TOPIC, adding), "reassignment is under way for the topics events"),
        ((TOPIC, removing), "reassignment is under way for the topics events"),
        (("/admin/reassign_partitions", plan), "reassignment is under way for the topics events"),
        (("/migration", "{}"), "own migration"),
    ] {
        assert!(obstacle(&[znode]).contains(cause), "{}", obstacle(&[znode]));
    }
    assert!(convert(&Tree::default(), &[]).unwrap_err().contains("no Kafka cluster at this path"));
}

#[test]
fn settings_are_brought_up_to_date_and_each_change_is_told() {
    let never = i64::MAX.to_string();
    let topic = config(&[
        ("retention.ms", "5"),
        ("segment.bytes", "1000"),
        ("message.format.version", "2.8"),
        ("message.timestamp.difference.max.ms", "60"),
        ("message.timestamp.before.max.ms", "70"),
        ("message.timestamp.after.max.ms", &never),
        ("vendor.setting", "x"),
    ]);
    let defaults = config(&[("log.message.timestamp.difference.max.ms", "9"), ("plugin.setting", "y")]);
    let Cluster { image, notes, .. } =
        imported(&[("/config/topics/events", &topic), ("/config/brokers/<default>", &defaults)]);
    let expected = json!({
        "retention.ms": "5",
        "segment.bytes": "1048576",
        "message.timestamp.before.max.ms": "70",
        "message.timestamp.after.max.ms": "60",
    });
    assert_eq!(json!(image.topic_config("events")), expected);
    let expected = json!({
        "log.message.timestamp.before.max.ms": "9",
        "log.message.timestamp.after.max.ms": "9",
        "plugin.setting": "y",
    });
    assert_eq!(json!(image.broker_config(None)), expected);
    assert_eq!(notes.len(), 5, "{notes:?}");
}

#[test]
fn a_topic_setting_never_gives_way_to_a_default_unseen() {
    for (key, value) in
        [("remote.storage.enable", "true"), ("retention.ms", "-5"), ("cleanup.policy", "keep")]
    {
        assert!(obstacle(&[("/config/topics/events", &config(&[(key, value)]))]).contains(key));
    }
}

#[test]
fn each_brokers_passwords_are_decoded_with_whichever_secret_fits() {
    let [first, second] = [IN_CBC, IN_GCM].map(|value| config(&[(PASSWORD, value)]));
    let znodes = [("/config/brokers/1", &*first), ("/config/brokers/2", &*second)];
    let image = imported(&znodes).image;
    let passwords = [1, 2].map(|id| image.broker_config(Some(NodeId(id)))[PASSWORD].clone());
    assert_eq!(passwords, ["hunter2-1", "hunter2-2"]);

    let refusal = obstacle(&znodes);
    assert!(refusal.contains("of broker 2") && refusal.contains("--secrets-from"), "{refusal}");
    for secrets in [vec![], vec!["wrong".to_owned()]] {
        assert_eq!(convert(&tree(&znodes), &secrets).unwrap().obstacles.len(), 2);
    }
}

#[test]
fn a_damaged_password_is_refused() {
    for (sound, damaged) in [
        ("iterations:4096", "iterations:0"),
        ("iterations:4096", "iterations:4000000000"),
        ("keyLength:128", "keyLength:4000000000"),
        ("passwordLength:9", "passwordLength:8"),
        ("AES/CBC", "DES/CBC"),
        ("initializationVector:", "initializationVector:AAAA"),
        ("encryptedPassword:", "encryptedPassword:AAAA"),
        ("salt:", "pepper:"),
    ] {
        let stored = config(&[(PASSWORD, &IN_CBC.replace(sound, damaged))]);
        assert!(obstacle(&[("/config/brokers/1", &stored)]).contains("cannot be decoded"), "{damaged}");
    }
}

#[test]
fn quotas_are_found_under_names_as_clients_give_them() {
    let rate = config(&[("producer_byte_rate", "1.0E10")]);
    let image = imported(&[
        ("/config/users/CN%3Da%20b%2CO%3D%2A%2F%C3%A9%2B", ""),
        ("/config/users/CN%3Da%20b%2CO%3D%2A%2F%C3%A9%2B/clients", ""),
        ("/config/users/CN%3Da%20b%2CO%3D%2A%2F%C3%A9%2B/clients/<default>", &rate),
        ("/config/users/%3Cdefault%3E", &rate),
        ("/config/users/<default>", &rate),
        ("/config/clients/app", &config(&[("request_percentage", "12.5")])),
        ("/config/ips/10.0.0.1", &config(&[("connection_creation_rate", "50")])),
    ])
    .image;
    let expected = json!([
        [[["client-id", null], ["user", "CN=a b,O=*/é+"]], "producer_byte_rate", 1e10],
        [[["client-id", "app"]], "request_percentage", 12.5],
        [[["ip", "10.0.0.1"]], "connection_creation_rate", 50.0],
        [[["user", null]], "producer_byte_rate", 1e10],
        [[["user", "<default>"]], "producer_byte_rate", 1e10],
    ]);
    assert_eq!(json!(Vec::from_iter(image.quotas())), expected);
}

#[test]
fn a_user_keeps_credentials_beside_quotas() {
    let credential = "salt=AQ==,stored_key=Ag==,server_key=Aw==,iterations=8192";
    let user = config(&[("SCRAM-SHA-512", credential), ("consumer_byte_rate", "9")]);
    let image = imported(&[("/config/users/a%40b", &user)]).image;
    let [stored] = Vec::from_iter(image.scram_credentials())[..] else { panic!("one credential") };
    assert_eq!((&*stored.name, stored.mechanism, stored.iterations), ("a@b", 2, 8192));
    assert_eq!([&*stored.salt, &stored.stored_key, &stored.server_key], [[1], [2], [3]]);
    assert_eq!(image.quotas().count(), 1);
}

#[test]
fn acls_of_both_kinds_of_pattern_get_the_numbers_of_the_protocol() {
    let list = |permission, operations: &[&str]| {
        let acl =
            |it| json!({"principal": "User:a", "permissionType": permission, "operation": it, "host": "*"});
        json!({"version": 1, "acls": Vec::from_iter(operations.iter().map(acl))}).to_string()
    };
    let image = imported(&[
        ("/kafka-acl/Topic", ""),
        ("/kafka-acl/Topic/*", &list("Deny", &["All", "IdempotentWrite"])),
        ("/kafka-acl/User/User:b", &list("Allow", &["DescribeTokens"])),
        ("/kafka-acl-extended/prefixed/Group/a", ""),
        ("/kafka-acl-extended/prefixed/Group/a/b", &list("Allow", &["Read"])),
    ])
    .image;
    let mut acls =
        Vec::from_iter(image.acls().iter().map(|it| {
            (it.resource_type, &*it.resource_name, it.pattern_type, it.operation, it.permission_type)
        }));
    acls.sort();
    assert_eq!(acls, [(2, "*", 3, 2, 2), (2, "*", 3, 12, 2), (3, "a/b", 4, 3, 3), (7, "User:b", 3, 14, 3)]);
}

#[test]
fn a_token_from_before_requesters_was_requested_by_its_owner() {
    let mut token = json!({
        "version": 1, "owner": "User%3Aa", "renewers": ["User%3Ab"], "tokenId": "t",
        "issueTimestamp": 1, "expiryTimestamp": 2, "maxTimestamp": 3,
    });
    for requester in ["User:a", "User:c"] {
        let image = imported(&[("/delegation_token/tokens/t", &token.to_string())]).image;
        let stored = image.delegation_tokens().next().unwrap();
        assert_eq!([&stored.owner, &stored.requester, &stored.renewers[0]], ["User:a", requester, "User:b"]);
        assert_eq!([stored.issue_timestamp, stored.expiration_timestamp, stored.max_timestamp], [1, 2, 3]);
        token["tokenRequester"] = "User%3Ac".into();
    }
}

#[test]
fn producer_ids_go_on_after_the_last_block() {
    let block = r#"{"version":1,"broker":2,"block_start":"1000","block_end":"1999"}"#;
    assert_eq!(imported(&[(PRODUCER_IDS, block)]).image.next_producer_id(), ProducerId(2000));
    assert_eq!(imported(&[(PRODUCER_IDS, "")]).image.next_producer_id(), ProducerId(0));
}

#[test]
fn a_bad_znode_is_named_and_never_quoted() {
    let twin = json!({"topic_id": TOPIC_ID, "partitions": {"0": [1]}}).to_string();
    let acl = r#"{"acls":[{"principal":"User:a","permissionType":"Deny","operation":"hunter2","host":"*"}]}"#;
    for (path, data) in [
        (TOPIC, "hunter2"),
        (TOPIC, ""),
        (TOPIC, r#"{"partitions":"hunter2"}"#),
        (TOPIC, r#"{"partitions":{}}"#),
        (TOPIC, r#"{"partitions":{"1":[1]}}"#),
        (TOPIC, r#"{"partitions":{"0":[1,1]}}"#),
        (TOPIC, r#"{"partitions":{"0":[-1]}}"#),
        (TOPIC, r#"{"topic_id":"hunter2","partitions":{"0":[1]}}"#),
        ("/brokers/topics/twin", &twin),
        ("/brokers/topics/__cluster_metadata", r#"{"partitions":{"0":[1]}}"#),
        (STATE, r#"{"leader":1,"leader_epoch":2147483647,"isr":[1]}"#),
        (STATE, r#"{"leader":1,"leader_epoch":1,"isr":[1],"leader_recovery_state":5}"#),
        ("/config/users/a", &config(&[("SCRAM-SHA-256", "salt=hunter2")])),
        ("/config/users/a", &config(&[("producer_byte_rate", "NaN")])),
        ("/config/brokers/1", &config(&[(PASSWORD, &"hunter2".repeat(5000))])),
        ("/kafka-acl/Topic/t", acl),
        (PRODUCER_IDS, r#"{"block_end":"9223372036854775807"}"#),
    ] {
        let refusal = obstacle(&[(path, data)]);
        assert!(refusal.contains(path) && !refusal.contains("hunter2"), "{refusal}");
    }
}

#[test]
fn a_login_is_read_from_files_as_people_save_them() {
    let jaas = "// Client { x required username=\"no\"; };\r\nKafkaServer { a.PlainLoginModule required username=\"b\"; };\r\n\
                Client {\r\n  org.apache.zookeeper.server.auth.DigestLoginModule required\r\n  username = kafka password=\"p w\";\r\n};";
    let login = Login::from_jaas(jaas);
    assert!(matches!(login, Ok(Login::Sasl { user, password }) if user == "kafka" && password == "p w"));
    let kerberos = "Client { com.sun.security.auth.module.Krb5LoginModule required useKeyTab=true; };";
    assert!(Login::from_jaas(kerberos).is_err_and(|problem| problem.contains("--digest")));
    assert!(matches!(Login::from_pair(" a:b:c\r\n\r\n"), Ok(Login::Digest(pair)) if pair == "a:b:c"));
    assert!(Login::from_pair("hunter2").is_err_and(|problem| !problem.contains("hunter2")));
}
