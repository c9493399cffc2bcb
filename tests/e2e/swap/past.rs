//! What earlier releases of Klamm, and long-gone releases of Kafka, have left in a directory.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use klamm_protocol::ErrorCode;
use klamm_protocol::batch::BatchBuilder;

use super::{assert_check, everything, plant};
use crate::harness::security::*;
use crate::harness::*;

fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures")
}

fn copy(from: &Path, to: &Path) {
    run(Command::new("cp").arg("-R").arg(from).arg(to));
}

fn sole_voter() -> Node {
    let mut node = everything::node();
    node.use_dynamic_quorum();
    node.set("klamm.encrypt.secrets", true);
    node.set("password.encoder.secret", "the secret of the fixtures");
    node
}

/// Beyond what Kafka can store: an encrypted override, which has the only mention of the user `sealed`.
fn fill(node: &Node) {
    everything::fill(node);
    let users = format!("{PLAIN_MODULE} required user_{ADMIN}=\"{PASSWORD}\" user_sealed=\"{PASSWORD}\";");
    node.connect().alter((4, "1"), "listener.name.clients.plain.sasl.jaas.config", Some(&users));
}

fn verify(node: &Node) {
    everything::verify(node);
    node.log_in(CLIENTS, "sealed");
}

/// A fixture is never changed or removed: its release's users have directories like it.
#[test]
fn the_directory_of_every_earlier_release_opens_whole() {
    let mut releases = Vec::from_iter(fs::read_dir(fixtures()).unwrap().map(|entry| entry.unwrap().path()));
    releases.retain(|path| path.is_dir());
    assert!(!releases.is_empty());
    for release in releases {
        for was_killed in [false, true] {
            let mut node = sole_voter();
            copy(&release, &node.path("data"));
            if was_killed {
                fs::remove_file(node.path("data/.kafka_cleanshutdown")).unwrap();
            }
            assert_check(&node, &[], 0, &["Klamm can take over"]);
            node.start();
            verify(&node);
            assert!(!node.output().contains("ERROR"), "{}", release.display());
        }
    }
}

/// With `KLAMM_SAVE_FIXTURE=NAME`, the directory becomes a fixture.
#[test]
fn the_directory_of_this_release_would_make_a_fixture() {
    let mut node = sole_voter();
    node.format(&["--standalone"]);
    node.start();
    fill(&node);
    node.stop();
    if let Some(name) = std::env::var_os("KLAMM_SAVE_FIXTURE") {
        let fixture = fixtures().join(name);
        assert!(!fixture.exists(), "a fixture is never replaced");
        copy(&node.path("data"), &fixture);
    }
    node.start();
    verify(&node);
}

fn text(value: &str) -> Vec<u8> {
    [&(value.len() as i16).to_be_bytes()[..], value.as_bytes()].concat()
}

/// The bytes are spelled out here, so that they do not depend on our codec.
#[test]
fn every_version_of_the_group_coordinators_records_is_loaded() {
    let mut node = Node::started(&[("offsets.topic.num.partitions", "1")]);
    let topic = node.connect().create("t", 1, &[]);
    node.connect().await_coordinator();
    node.stop();

    let (mut batch, now) = (BatchBuilder::new(), now_ms().to_be_bytes());
    let since =
        |first: u8, version: u8, bytes: &[u8]| if version >= first { bytes.to_vec() } else { Vec::new() };
    for version in 0..=3_u8 {
        let group = text(&format!("v{version}"));
        let key = [&[0, version.min(1)][..], &group, &text("t"), &[0; 4]].concat();
        let expiry = if version == 1 { &i64::MAX.to_be_bytes()[..] } else { &[] };
        let offset = (100 + i64::from(version)).to_be_bytes();
        let value =
            [&[0, version][..], &offset, &since(3, version, &[0; 4]), &text("note"), &now, expiry].concat();
        batch.push(now_ms(), Some(&key), Some(&value));

        let (one, minutes) = (1_i32.to_be_bytes(), 600_000_i32.to_be_bytes());
        let head =
            [&[0, version][..], &text("test"), &7_i32.to_be_bytes(), &text("only"), &text("m")].concat();
        let names = [text("m"), since(3, version, &[0xff; 2]), text("client"), text("/host")].concat();
        let member = [&names[..], &since(1, version, &minutes), &minutes, &one, b"w", &one, b"s"].concat();
        let value = [&head[..], &since(2, version, &now), &one, &member].concat();
        batch.push(now_ms(), Some(&[&[0, 2][..], &group].concat()), Some(&value));
    }
    plant(&node, "__consumer_offsets-0", &mut batch);
    node.start();

    let mut connection = node.connect();
    connection.await_coordinator();
    for version in 0..=3 {
        let member = Member { group: format!("v{version}"), id: "m".into(), generation: 7 };
        assert_eq!(connection.committed(&member.group, &topic, 9), (100 + version, Some("note".into())));
        assert_eq!(connection.call(&member.heartbeat_request()).error_code, ErrorCode::NONE);
        assert_eq!(only(connection.describe_group(&member.group, 5).members).member_assignment, "s");
    }
}
