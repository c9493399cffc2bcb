//! The command line: flags, exit codes, and what goes to which stream.

use std::io;
use std::process::Command;

use crate::harness::*;

fn storage(node: &Node, arguments: &[&str]) -> Command {
    let mut command = klamm();
    command.arg("storage").args(arguments).arg("--config").arg(node.properties());
    command
}

#[test]
fn help_has_examples_and_version_has_the_version() {
    for arguments in [&["--help"][..], &["server", "--help"], &["storage", "format", "--help"]] {
        assert!(run(klamm().args(arguments)).0.contains("Examples:\n  klamm "));
    }
    assert_eq!(run(klamm().arg("--version")).0, format!("klamm {}\n", env!("CARGO_PKG_VERSION")));
}

#[test]
fn a_random_id_formats_a_node_and_info_shows_it() {
    let node = Node::new(&[]);
    failure(&mut storage(&node, &["info"]), 1);
    let [id, other] = [(); 2].map(|()| run(klamm().args(["storage", "random-uuid"])).0);
    assert!(id.trim_end().len() == 22 && id != other, "{id} {other}");

    run(&mut storage(&node, &["format", "--cluster-id", id.trim_end()]));
    assert!(run(&mut storage(&node, &["info"])).0.contains(&format!("cluster.id={}, ", id.trim_end())));
    assert!(failure(&mut storage(&node, &["format", "-t", id.trim_end()]), 1).contains("already formatted"));
    run(&mut storage(&node, &["format", "-g", "-t", id.trim_end()]));
}

#[test]
fn a_cluster_id_may_start_with_a_dash() {
    let node = Node::new(&[]);
    run(&mut storage(&node, &["format", "-t", "-gU3OEVBNTcwNTJENDM2Qg"]));
    assert!(run(&mut storage(&node, &["info"])).0.contains("cluster.id=-gU3OEVBNTcwNTJENDM2Qg"));
}

#[test]
fn wrong_usage_exits_with_2_and_writes_nothing() {
    let node = Node::new(&[]);
    for (flags, cause) in [
        (&["-s", "-N"][..], "cannot be used with"),
        (&["--standalone"], "controller.quorum.voters"),
        (&["-I", "1@localhost:9093"], "DIRECTORY_ID"),
        (&["-f", "metadata.version"], "a name and a number"),
        (&["-f", "share.version=1"], "must be 0"),
        (&["-r", "3.8"], "3.9-IV0"),
    ] {
        assert!(failure(storage(&node, &["format", "-t", CLUSTER_ID]).args(flags), 2).contains(cause));
    }
    assert!(failure(&mut storage(&node, &["format", "-t", ""]), 2).contains("random-uuid"));
    assert!(failure(klamm().arg("server").arg(node.path("absent")), 2).contains("absent"));
    assert!(failure(klamm().arg("server").arg(node.path("")), 2).contains("is a directory"));
    assert!(!node.path("data").exists());
}

#[test]
fn a_mistyped_flag_does_not_print_its_password() {
    let node = Node::new(&[]);
    let scram = ["format", "-t", CLUSTER_ID, "-S", "SCRAM-SHA-1=[name=a,password=hunter2]"];
    assert!(!failure(&mut storage(&node, &scram), 2).contains("hunter2"));
    let mut server = klamm();
    server.arg("server").arg(node.properties()).args(["--override", "ssl.key.password:hunter2"]);
    assert!(!failure(&mut server, 2).contains("hunter2"));
}

#[test]
fn a_reader_that_has_gone_changes_no_exit_code() {
    let closed = || io::pipe().unwrap().1;
    let status = |command: &mut Command| command.stdout(closed()).stderr(closed()).status().unwrap().code();
    assert_eq!(status(klamm().args(["storage", "random-uuid"])), Some(0));
    assert_eq!(status(klamm().arg("--help")), Some(0));
    // It logs a warning about the unknown key, and then finds its directory unformatted.
    let node = Node::new(&[("no.such.key", "1")]);
    assert_eq!(status(klamm().arg("server").arg(node.properties())), Some(1));
}

#[test]
fn the_log_names_what_has_no_effect_and_has_no_colour_in_a_file() {
    let mut node = Node::new(&[("replication.quota.window.num", "2"), ("sasl.jaas.config", "hunter2")]);
    node.broker = Broker::Klamm;
    node.format(&["--add-scram", "SCRAM-SHA-512=[name=admin,password=hunter2]"]);
    node.start();
    let printed = node.output();
    assert!(
        printed.contains("does not act on them: replication.quota.window.num, sasl.jaas.config"),
        "{printed}"
    );
    assert!(!printed.contains("hunter2") && !printed.contains('\x1b'), "{printed}");
}

#[test]
fn the_variables_of_kafkas_image_configure_and_format_a_node() {
    let mut node = Node::new(&[("num.partitions", "7"), ("heap.opts", "-Xmx1G")]);
    let command = |node: &Node, cluster_id: &str| {
        let variable = |key: &str| format!("KAFKA_{}", key.to_uppercase().replace('.', "_"));
        let mut command = klamm();
        command.arg("server").env("CLUSTER_ID", cluster_id);
        command.envs(node.settings.iter().map(|(key, value)| (variable(key), value)));
        command
    };
    for _ in 0..2 {
        node.start_with(command(&node, CLUSTER_ID));
        assert_eq!(node.connect().broker_settings()["num.partitions"].value.as_deref(), Some("7"));
        node.stop();
    }
    assert!(node.output().contains(CLUSTER_ID) && !node.output().contains("heap"));
    assert!(node.refusal_of(command(&node, "another")).1.contains("CLUSTER_ID"));
    node.set("num.partitions", "many");
    assert!(node.refusal_of(command(&node, CLUSTER_ID)).1.contains("KAFKA_NUM_PARTITIONS"));

    // Each of several such controllers would found a quorum of its own.
    let mut joining = Node::new(&[]);
    joining.use_dynamic_quorum();
    assert!(joining.refusal_of(command(&joining, CLUSTER_ID)).1.contains("--standalone"));
}
