#![allow(clippy::disallowed_methods, clippy::disallowed_types)]

use std::fs;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use klamm_config::{NodeConfig, StaticConfig};
use klamm_log::MetaProperties;
use klamm_metadata::MetadataVersion;
use klamm_protocol::records::metadata::MetadataRecord;
use klamm_runtime::block_on;
use klamm_runtime::fs::Disk;
use tempfile::TempDir;

use super::*;
use crate::control::checkpoint::read_bootstrap;

const CLUSTER: &str = "MkU3OEVBNTcwNTJENDM2Qk";
const DIRECTORY: &str = "K90IZ-0DRNazJ49kCZ1EMQ";
const VOTERS_FILE: &str = "__cluster_metadata-0/00000000000000000000-0000000000.checkpoint";
const STATIC: (&str, &str) = ("controller.quorum.voters", "1@localhost:9093");

/// A combined node with its directories under a scratch root.
struct Node {
    root: TempDir,
    config: NodeConfig,
}

impl Node {
    fn new(dirs: &[&str], settings: &[(&str, &str)]) -> Self {
        let root = TempDir::new().unwrap();
        let config = configure(root.path(), dirs, settings);
        Self { root, config }
    }

    fn reconfigure(&mut self, dirs: &[&str], settings: &[(&str, &str)]) {
        self.config = configure(self.root.path(), dirs, settings);
    }

    fn format(&self, change: impl FnOnce(&mut FormatOptions)) -> Result<Formatted, FormatError> {
        let mut options = FormatOptions { cluster_id: CLUSTER.into(), ..FormatOptions::default() };
        change(&mut options);
        block_on(format(&Disk::inline(), &self.config, &options))
    }

    /// Formats, expecting a refusal that leaves every file as it was.
    fn refusal(&self, change: impl FnOnce(&mut FormatOptions)) -> String {
        let before = self.files();
        let error = self.format(change).unwrap_err();
        assert_eq!(self.files(), before);
        error.to_string()
    }

    fn first_use(&self) -> Result<(), FormatError> {
        block_on(format_on_first_use(&Disk::inline(), &self.config))
    }

    fn info(&self) -> Info {
        block_on(info(&Disk::inline(), &self.config))
    }

    fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    fn identity(&self, dir: &str) -> MetaProperties {
        block_on(MetaProperties::read(&Disk::inline(), &self.path(dir))).unwrap().unwrap()
    }

    fn bootstrap(&self, dir: &str) -> Vec<MetadataRecord> {
        block_on(read_bootstrap(&Disk::inline(), &self.path(dir))).unwrap().unwrap()
    }

    fn files(&self) -> Vec<(String, Vec<u8>)> {
        let (mut files, mut folders) = (Vec::new(), vec![self.root.path().to_owned()]);
        while let Some(folder) = folders.pop() {
            for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
                let name = path.strip_prefix(self.root.path()).unwrap().display().to_string();
                if path.is_dir() { folders.push(path) } else { files.push((name, fs::read(path).unwrap())) }
            }
        }
        files.sort();
        files
    }

    fn names(&self) -> Vec<String> {
        self.files().into_iter().map(|(name, _)| name).collect()
    }
}

fn configure(root: &Path, dirs: &[&str], settings: &[(&str, &str)]) -> NodeConfig {
    let dirs: Vec<_> = dirs.iter().map(|dir| root.join(dir).display().to_string()).collect();
    let mut file = StaticConfig::from_iter(settings.iter().copied());
    file.set("log.dirs", &dirs.join(","));
    NodeConfig::new(file.for_single_node()).unwrap()
}

#[test]
fn every_directory_gets_an_identity_and_the_seed_but_only_one_gets_the_voters() {
    let node = Node::new(&["a", "deep/b"], &[]);
    node.format(|options| options.voters = FirstVoters::Standalone).unwrap();
    let voters = format!("a/{VOTERS_FILE}");
    let expected = [
        &voters,
        "a/bootstrap.checkpoint",
        "a/meta.properties",
        "deep/b/bootstrap.checkpoint",
        "deep/b/meta.properties",
    ];
    assert_eq!(node.names(), expected);
    assert_eq!(node.identity("deep/b").cluster_id, CLUSTER);
    assert_ne!(node.identity("a").directory_id, node.identity("deep/b").directory_id);
    assert_eq!(node.bootstrap("a"), MetadataVersion::LATEST.bootstrap_records());
    let id = node.identity("a").directory_id.unwrap().0.0.to_be_bytes();
    assert!(
        fs::read(node.path(&voters)).unwrap().windows(16).any(|bytes| bytes == id),
        "it votes under its own id"
    );
}

#[test]
fn a_listed_controller_takes_its_directory_id_from_the_list() {
    let node = Node::new(&["a"], &[]);
    let listed = vec![format!("1@[::1]:9093:{DIRECTORY}").parse().unwrap()];
    node.format(|options| options.voters = FirstVoters::Listed(listed)).unwrap();
    assert_eq!(node.identity("a").directory_id.unwrap().to_string(), DIRECTORY);
}

#[test]
fn a_malformed_controller_is_refused_with_the_part_that_is_wrong() {
    for (text, part) in [
        ("localhost:9093".to_owned(), "no id"),
        ("1@localhost:9093".to_owned(), "directory id"),
        ("1@localhost:9093:AAAAAAAAAAAAAAAAAAAAAA".to_owned(), "directory id"),
        (format!("-1@localhost:9093:{DIRECTORY}"), "node id"),
        (format!("1@localhost:70000:{DIRECTORY}"), "port"),
        (format!("1@:9093:{DIRECTORY}"), "no host"),
    ] {
        assert!(text.parse::<InitialController>().unwrap_err().contains(part), "{text}");
    }
}

#[test]
fn the_flags_must_fit_the_kind_of_quorum() {
    let (fixed, dynamic) = (Node::new(&["a"], &[STATIC]), Node::new(&["a"], &[]));
    assert!(fixed.refusal(|options| options.voters = FirstVoters::Standalone).contains("static"));
    assert!(fixed.refusal(|options| options.features = vec![("kraft.version".into(), 1)]).contains("static"));
    assert!(dynamic.refusal(|_| {}).contains("--standalone"));
    let level_zero = |options: &mut FormatOptions| {
        options.voters = FirstVoters::Joining;
        options.features = vec![("kraft.version".into(), 0)];
    };
    assert!(dynamic.refusal(level_zero).contains("level 1"));
    dynamic.format(|options| options.voters = FirstVoters::Joining).unwrap();
    assert_eq!(dynamic.names(), ["a/bootstrap.checkpoint", "a/meta.properties"]);
}

#[test]
fn only_levels_that_klamm_runs_can_be_chosen() {
    let node = Node::new(&["a"], &[STATIC]);
    for (name, level, reason) in [
        ("metadata.version", 20, "21 to 30"),
        ("metadata.version", 31, "21 to 30"),
        ("share.version", 1, "must be 0"),
        ("nope", 1, "no such feature"),
    ] {
        assert!(node.refusal(|options| options.features = vec![(name.into(), level)]).contains(reason));
    }
    assert!(node.refusal(|options| options.release = Some("3.8".into())).contains("3.9-IV0"));
    node.format(|options| {
        options.release = Some("4.0".into());
        options.features = vec![("share.version".into(), 0)];
    })
    .unwrap();
    assert_eq!(node.bootstrap("a"), MetadataVersion::from_level(25).unwrap().bootstrap_records());
}

#[test]
fn a_formatted_directory_is_never_written_again() {
    let mut node = Node::new(&["b"], &[STATIC]);
    node.format(|_| {}).unwrap();
    let first = node.files();
    node.reconfigure(&["b", "a"], &[STATIC]);
    assert!(node.refusal(|_| {}).contains("--ignore-formatted"));
    let foreign =
        |options: &mut FormatOptions| (options.cluster_id, options.ignore_formatted) = ("other".into(), true);
    assert!(node.refusal(foreign).contains(CLUSTER));
    assert_eq!(node.format(|options| options.ignore_formatted = true).unwrap().dirs, [node.path("a")]);
    assert_eq!(node.files()[2..], first);

    node.reconfigure(&["b", "c"], &[("node.id", "2"), ("controller.quorum.voters", "2@localhost:9093")]);
    assert!(node.refusal(|options| options.ignore_formatted = true).contains("node.id 1"));
}

#[test]
fn the_voters_of_an_interrupted_format_do_not_outlive_it() {
    let mut node = Node::new(&["a"], &[]);
    node.format(|options| options.voters = FirstVoters::Standalone).unwrap();
    fs::remove_file(node.path("a/meta.properties")).unwrap();
    node.reconfigure(&["a"], &[STATIC]);
    node.format(|_| {}).unwrap();
    assert_eq!(node.names(), ["a/bootstrap.checkpoint", "a/meta.properties"]);
}

#[test]
fn first_use_finishes_what_it_began_and_then_changes_nothing() {
    let node = Node::new(&["a", "b"], &[]);
    node.first_use().unwrap();
    for unwritten in [&["b"][..], &["a", "b"]] {
        unwritten.iter().for_each(|dir| fs::remove_file(node.path(dir).join("meta.properties")).unwrap());
        node.first_use().unwrap();
        assert_eq!(node.identity("a").cluster_id, node.identity("b").cluster_id);
    }
    let files = node.files();
    node.first_use().unwrap();
    assert_eq!(node.files(), files);
}

#[test]
fn first_use_leaves_alone_what_may_be_somebodys_data() {
    for file in ["a/events-0/00000000000000000000.log", "a/__cluster_metadata-0/quorum-state", "a/thesis.tex"]
    {
        let node = Node::new(&["a"], &[]);
        fs::create_dir_all(node.path(file).parent().unwrap()).unwrap();
        fs::write(node.path(file), "precious").unwrap();
        assert!(node.first_use().unwrap_err().to_string().contains("no meta.properties"));
        assert_eq!(node.names(), [file]);
    }
    let node = Node::new(&["a", "b"], &[]);
    node.first_use().unwrap();
    fs::remove_dir_all(node.path("a")).unwrap();
    assert!(node.first_use().unwrap_err().to_string().contains("should hold the metadata"));
}

#[test]
fn info_names_each_directory_that_would_stop_a_start() {
    let mut node = Node::new(&["a"], &[STATIC]);
    node.format(|_| {}).unwrap();
    assert_eq!(node.info().problems, [""; 0]);
    assert!(
        node.info().to_string().contains(&format!("Found metadata: {{cluster.id={CLUSTER}, directory.id="))
    );

    ["copy", "empty"].iter().for_each(|dir| fs::create_dir(node.path(dir)).unwrap());
    fs::copy(node.path("a/meta.properties"), node.path("copy/meta.properties")).unwrap();
    node.reconfigure(&["a", "copy", "empty", "gone"], &[STATIC]);
    let problems = node.info().problems;
    let expected = ["copy has the same directory.id", "empty is not formatted", "gone does not exist"];
    assert_eq!(problems.len(), expected.len());
    problems.iter().zip(expected).for_each(|(problem, text)| assert!(problem.contains(text), "{problem}"));
}

#[test]
fn a_credential_is_seeded_with_the_keys_of_rfc_7677s_example() {
    let node = Node::new(&["a"], &[STATIC]);
    let flag = r#"SCRAM-SHA-256=[name=user,password="pencil",salt="W22ZaJ0SNY7soEsUEjb6gQ=="]"#;
    node.format(|options| options.credentials = vec![flag.parse().unwrap()]).unwrap();
    let Some(MetadataRecord::UserScramCredential(record)) = node.bootstrap("a").pop() else {
        panic!("no credential")
    };
    assert_eq!((record.name.as_str(), record.mechanism, record.iterations), ("user", 1, 4096));
    assert_eq!(STANDARD.encode(record.stored_key), "WG5d8oPm3OtcPnkdi4Uo7BkeZkBFzpcXkuLmtbsT4qY=");
    assert_eq!(STANDARD.encode(record.server_key), "wfPLwcE6nTWhTAmQ7tl2KeoiWGPlZqQxSrmfPwDl2dU=");
}

#[test]
fn a_bad_credential_is_refused_without_its_password() {
    for flag in [
        "hunter2",
        "SCRAM-SHA-1=[name=a,password=hunter2]",
        "SCRAM-SHA-512=[password=hunter2]",
        "SCRAM-SHA-512=[name=a,password=x,hunter2=y]",
        "SCRAM-SHA-512=[name=a,password=x,hunter2]",
        "SCRAM-SHA-512=[name=a,password=hunter2,iterations=1]",
        "SCRAM-SHA-512=[name=a,saltedpassword=hunter2A]",
        "SCRAM-SHA-512=[name=a,password=\"hunter2]",
    ] {
        let error = flag.parse::<ScramCredential>().unwrap_err().to_string();
        assert!(error.starts_with("--add-scram") && !error.contains("hunter2"), "{error}");
    }
}
