//! `klamm storage format` beside `kafka-storage.sh format`, for every kind of node and of quorum.

use std::fs;
use std::path::Path;

use super::assert_no_differences;
use crate::harness::*;

const DIRECTORY: &str = "K90IZ-0DRNazJ49kCZ1EMQ";

/// A node with two directories.
fn node(roles: &str, voters: Voters) -> Node {
    let mut node = Node::member(1, roles);
    node.set("log.dirs", format!("{},{}", node.path("data").display(), node.path("more").display()));
    let (voter, address) = (if roles == BROKER { 2 } else { 1 }, node.controller_address());
    match voters {
        Voters::Static => node.set("controller.quorum.voters", format!("{voter}@{address}")),
        Voters::Dynamic => node.set("controller.quorum.bootstrap.servers", address),
    }
    node
}

fn names_under(folder: &Path) -> Vec<String> {
    let mut names = Vec::new();
    for entry in fs::read_dir(folder).into_iter().flatten().map(Result::unwrap) {
        names.push(entry.file_name().into_string().unwrap());
        names.extend(names_under(&entry.path()));
    }
    names.sort();
    names
}

fn outcome(node: &Node, has_succeeded: bool) -> String {
    let takes_listed_id = has_succeeded && node.directory_id().to_string() == DIRECTORY;
    let files = ["data", "more"].map(|dir| names_under(&node.path(dir)));
    format!("succeeded: {has_succeeded}, takes the listed id: {takes_listed_id}, files: {files:?}")
}

#[test]
#[ignore = "needs Java and Maven"]
fn format_accepts_what_kafka_accepts_and_leaves_the_same_files() {
    let listed = [1, 2].map(|id| format!("--initial-controllers {id}@127.0.0.1:9093:{DIRECTORY}"));
    let flags = [
        "",
        "--standalone",
        "--no-initial-controllers",
        &listed[0],
        &listed[1],
        "--feature kraft.version=1",
        "--no-initial-controllers --feature kraft.version=0",
        "--no-initial-controllers --feature kraft.version=1",
    ];
    let (mut cases, mut commands) = (Vec::new(), String::new());
    for roles in [BROKER, CONTROLLER, COMBINED] {
        for (voters, flags) in
            [Voters::Static, Voters::Dynamic].iter().flat_map(|&kind| flags.map(|it| (kind, it)))
        {
            let (ours, theirs) = (node(roles, voters), node(roles, voters));
            let words =
                Vec::from_iter(["format", "-t", CLUSTER_ID].into_iter().chain(flags.split_whitespace()));
            let formatted =
                klamm().arg("storage").args(&words).arg("-c").arg(ours.properties()).output().unwrap();
            commands += &format!("{}\t-c\t{}\n", words.join("\t"), theirs.properties().display());
            cases.push((
                format!("{roles} {voters:?} {flags}"),
                outcome(&ours, formatted.status.success()),
                theirs,
            ));
        }
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, commands).unwrap();
    let (verdicts, _) = run(kafka::java(kafka::source("Storage.java")).arg(file.path()));

    assert_eq!(verdicts.lines().count(), cases.len());
    let differences = cases.iter().zip(verdicts.lines()).filter_map(|((name, ours, node), verdict)| {
        let theirs = outcome(node, verdict == "done");
        (*ours != theirs).then(|| format!("{name}\n  ours:    {ours}\n  Kafka's: {theirs} ({verdict})"))
    });
    assert_no_differences(&differences.collect::<Vec<_>>());
}
