//! Starting, stopping, refusing to start, and recovering.

mod meddling;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use klamm_protocol::ErrorCode;
use rustix::process::Signal;

use crate::harness::*;

/// Every file and folder under `root`, with a file's contents.
pub fn contents(root: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut found = BTreeMap::new();
    for path in fs::read_dir(root).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            found.append(&mut contents(&path));
        }
        found.insert(path.clone(), fs::read(path).unwrap_or_default());
    }
    found
}

/// Requires that `node` fails with all of `words` in its message, and changes nothing under `directory`.
#[track_caller]
pub fn assert_refused_untouched(node: &mut Node, directory: &Path, words: &[&str]) {
    let before = contents(directory);
    let (code, printed) = node.refusal();
    assert!(code != 0 && words.iter().all(|word| printed.contains(word)), "exit code {code}: {printed}");
    let after = contents(directory);
    assert!(after == before, "{:?} became {:?}", before.keys(), after.keys());
}

#[test]
fn with_no_file_a_node_formats_its_own_directory_and_finds_it_again() {
    let mut node = Node::new(&[]);
    let start = |node: &mut Node| {
        let mut command = klamm();
        // Only the ports are changed, so that the test can run beside others.
        let advertised = format!("advertised.listeners={}", node.settings["listeners"]);
        let controller =
            node.settings["controller.quorum.voters"].replace("1@", "controller.quorum.bootstrap.servers=");
        command.args(["server", "--override", &format!("listeners={}", node.settings["listeners"])]);
        command.args(["--override", &advertised, "--override", &controller]);
        node.start_with(command);
        let mut connection = node.connect();
        connection.await_coordinator();
        connection
    };
    let mut connection = start(&mut node);
    let topic = connection.create("t", 1, &[]);
    connection.append(&topic, batch(&["kept"]));
    node.stop();

    assert!(node.path("klamm-data/meta.properties").exists());
    assert_eq!(start(&mut node).values(&topic), ["kept"]);
}

#[test]
fn a_bad_setting_stops_the_start_with_its_key_value_and_line() {
    let mut node = Node::new(&[]);
    node.format(&[]);
    node.set("num.partitions", "many");
    let line = node.settings.keys().position(|key| key == "num.partitions").unwrap() + 1;

    let (code, printed) = node.refusal();
    assert_eq!(code, 2);
    assert!(printed.contains("num.partitions") && printed.contains("many"), "{printed}");
    assert!(printed.contains(&format!(":{line}")) || printed.contains(&format!("line {line}")), "{printed}");
}

#[test]
fn a_path_that_a_shell_would_expand_gets_a_warning_when_it_is_formatted_and_at_the_start() {
    let mut node = Node::new(&[("log.dirs", "~/kdata")]);
    let mut format = klamm();
    format.current_dir(node.path("")).args(["storage", "format", "-t", CLUSTER_ID, "-c"]);
    let (_, errors) = run(format.arg(node.properties()));
    node.start();
    for printed in [errors, node.output()] {
        assert!(
            printed.contains("log.dirs=\"~/kdata\": this is taken exactly as it is written"),
            "{printed}"
        );
    }
}

#[test]
fn topic_settings_without_effect_get_a_warning_when_they_are_given_and_a_summary_at_each_start() {
    let mut node = Node::started(&[]);
    let mut connection = node.connect();
    connection.await_coordinator();
    connection.create("plain", 1, &[("preallocate", "false"), ("retention.ms", "5")]);
    connection.create("a", 3, &[("local.retention.ms", "5"), ("preallocate", "true")]);
    connection.create("b", 1, &[("cleanup.policy", "delete,compact"), ("preallocate", "true")]);
    node.stop();
    node.start();

    let printed = node.output();
    let warnings =
        printed.lines().filter_map(|line| line.split_once("topic settings but does not act on them: "));
    let expected = [
        "local.retention.ms (a); preallocate (a)",
        "preallocate (b)",
        "local.retention.ms (a); preallocate (a, b)",
    ];
    assert_eq!(Vec::from_iter(warnings.map(|(_, list)| list)), expected);
}

#[test]
fn a_file_saved_on_windows_reads_like_a_clean_one() {
    let mut node = Node::new(&[("num.partitions", "7")]);
    node.format(&[]);
    let server = node.server();
    let lines: String =
        node.settings.iter().map(|(key, value)| format!("{key} = {value}  \r\n\r\n")).collect();
    fs::write(node.properties(), format!("\u{feff}{lines}")).unwrap();

    node.start_with(server);
    assert_eq!(node.connect().broker_settings()["num.partitions"].value.as_deref(), Some("7"));
}

#[test]
fn an_unformatted_directory_is_refused_and_left_untouched() {
    let mut node = Node::new(&[]);
    let data = node.path("data");
    fs::create_dir(&data).unwrap();
    fs::write(data.join("thesis.txt"), "the only copy").unwrap();
    assert_refused_untouched(&mut node, &data, &["format", data.to_str().unwrap()]);
}

#[test]
fn a_directory_in_use_is_refused_and_its_node_carries_on() {
    let owner = Node::started(&[]);
    let data = owner.path("data");
    let (code, printed) = Node::new(&[("log.dirs", data.to_str().unwrap())]).refusal();

    assert_eq!(code, 1);
    assert!(printed.contains("lock") && printed.contains(data.to_str().unwrap()), "{printed}");
    let mut connection = owner.connect();
    let topic = connection.create("t", 1, &[]);
    assert_eq!(connection.append(&topic, batch(&["unharmed"])), 0);
}

#[test]
fn another_nodes_directory_is_refused_and_left_untouched() {
    let mut node = Node::started(&[]);
    node.stop();
    node.set("node.id", 2);
    node.set("controller.quorum.voters", node.settings["controller.quorum.voters"].replace("1@", "2@"));
    let data = node.path("data");
    assert_refused_untouched(&mut node, &data, &["node.id"]);
}

#[test]
fn another_clusters_directory_is_refused_and_left_untouched() {
    let (mut node, foreign) = (Node::new(&[]), Node::new(&[]));
    node.format(&[]);
    foreign.format_as("c29tZWJvZHkgZWxzZSdzIQ", &[]);
    node.set("log.dirs", format!("{},{}", node.settings["log.dirs"], foreign.settings["log.dirs"]));
    assert_refused_untouched(&mut node, &foreign.path("data"), &[CLUSTER_ID, "c29tZWJvZHkgZWxzZSdzIQ"]);
}

#[test]
fn a_port_in_use_stops_the_start_and_is_named() {
    let mut node = Node::new(&[]);
    node.format(&[]);
    let _taken = std::net::TcpListener::bind(node.address()).unwrap();
    let (code, printed) = node.refusal();
    assert!(code == 1 && printed.contains(&node.port.to_string()), "exit code {code}: {printed}");
}

#[test]
fn only_a_clean_stop_leaves_the_marker() {
    let mut node = Node::started(&[]);
    let marker = node.path("data/.kafka_cleanshutdown");
    for signal in [Signal::TERM, Signal::INT] {
        node.stop_with(signal);
        assert!(marker.exists());
        node.start();
    }
    node.kill();
    assert!(!marker.exists());
}

#[test]
fn a_torn_tail_and_lost_indexes_are_repaired() {
    let mut node = Node::started(&[]);
    let mut connection = node.connect();
    let topic = connection.create("t", 1, &[("index.interval.bytes", "100")]);
    let mut values: Vec<_> = (0..100).map(|n| n.to_string()).collect();
    for value in &values {
        connection.append(&topic, batch(&[value]));
    }
    node.kill();
    let segment = File::options().write(true).open(only(node.files("t-0", "log"))).unwrap();
    segment.set_len(segment.metadata().unwrap().len() - 7).unwrap();
    for index in [node.files("t-0", "index"), node.files("t-0", "timeindex")].concat() {
        fs::remove_file(index).unwrap();
    }
    node.start();

    let mut connection = node.connect();
    connection.await_leader(&topic);
    values[99] = "after".into();
    assert_eq!(connection.append(&topic, batch(&["after"])), 99);
    assert_eq!(connection.values(&topic), values);
    assert_eq!(values_in(&connection.fetch(&topic, 50, 1)), ["50"]);
}

#[test]
fn partitions_spread_over_the_log_directories_and_are_found_again() {
    let mut node = Node::new(&[]);
    let directories = [node.path("data"), node.path("more")];
    node.set("log.dirs", format!("{},{}", directories[0].display(), directories[1].display()));
    node.use_dynamic_quorum();
    node.format(&["--standalone"]);
    node.start();
    let topics = ["a", "b", "c", "d"].map(|name| node.connect().create(name, 1, &[]));
    for topic in &topics {
        node.connect().append(topic, batch(&[&topic.name]));
    }
    for directory in &directories {
        assert_eq!(
            topics.iter().filter(|topic| directory.join(format!("{}-0", topic.name)).exists()).count(),
            2
        );
    }
    node.kill();
    node.start();

    let mut connection = node.connect();
    for topic in &topics {
        until("it is led", || connection.fetch(topic, 0, 1).error_code == ErrorCode::NONE);
        assert_eq!(connection.values(topic), [&*topic.name]);
    }
}
