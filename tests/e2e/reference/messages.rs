//! Our schemas against the definitions in Kafka's jars, and our bytes against Kafka's classes.

#[path = "../../../src/protocol/tests/round_trip/arbitrary.rs"]
mod arbitrary;

use std::fs;

use klamm_protocol::codec::{Codec, FieldSchema, Schema, Type, Versions};
use klamm_protocol::messages::{APIS, OTHERS};
use klamm_protocol::records;
use proptest::strategy::{Strategy, ValueTree};
use serde_json::Value;

use super::assert_no_differences;
use crate::harness::{kafka, run};

/// The oldest versions that we keep although Kafka 4 dropped them, because deployed clients send them.
const KEPT: [(&str, i16); 4] =
    [("CreateTopics", 0), ("DeleteTopics", 0), ("DescribeConfigs", 0), ("OffsetCommit", 1)];
const SAMPLES_PER_VERSION: usize = 8;

fn codecs() -> impl Iterator<Item = Codec> {
    APIS.iter()
        .flat_map(|api| [api.request, api.response])
        .chain(OTHERS.iter().copied())
        .chain(records::codecs())
}

fn definition(schema: &Schema) -> Value {
    let paths = ["message", "metadata"]
        .map(|folder| kafka::HOME.join(format!("schemas/common/{folder}/{}.json", schema.name)));
    let text = paths.iter().find_map(|path| fs::read_to_string(path).ok());
    let text = text.unwrap_or_else(|| panic!("Kafka has no {}", schema.name));
    // A comment starts at two slashes with an even number of quotes before them.
    let json = text.lines().map(|line| {
        let comment = line.match_indices("//").find(|(at, _)| line[..*at].matches('"').count() % 2 == 0);
        &line[..comment.map_or(line.len(), |(at, _)| at)]
    });
    serde_json::from_str(&json.collect::<String>()).unwrap_or_else(|error| panic!("{}: {error}", schema.name))
}

/// Reads "3", "3-5", "3+", or "none", which a missing value also means.
fn versions(value: &Value) -> Versions {
    let number = |text: &str| text.parse().unwrap();
    match value.as_str().unwrap_or("none") {
        "none" => Versions::new(0, -1),
        text => match text.split_once(['-', '+']).unwrap_or((text, text)) {
            (min, "") => Versions::new(number(min), i16::MAX),
            (min, max) => Versions::new(number(min), number(max)),
        },
    }
}

/// The versions that we and Kafka both have.
fn shared_versions(schema: &Schema, definition: &Value) -> impl Iterator<Item = i16> + use<> {
    let theirs = versions(&definition["validVersions"]);
    (schema.versions.min..=schema.versions.max).filter(move |&version| theirs.contains(version))
}

fn describe(name: &str, ty: String, nullable: bool, tag: Option<u64>) -> String {
    // `type` is a keyword in Rust.
    let name = if name == "kind" { "type".into() } else { name.replace('_', "").to_lowercase() };
    format!(
        "{name}: {ty}{}{}",
        if nullable { "?" } else { "" },
        tag.map_or(String::new(), |tag| format!(" #{tag}"))
    )
}

fn our_layout(fields: &[FieldSchema], version: i16) -> String {
    fn type_of(ty: Type, version: i16) -> String {
        match ty {
            Type::Array(entry) => format!("[]{}", type_of(*entry, version)),
            Type::Struct(fields) => our_layout(fields, version),
            primitive => format!("{primitive:?}").to_lowercase(),
        }
    }
    let fields = fields.iter().filter(|field| field.versions.contains(version)).map(|field| {
        describe(
            field.name,
            type_of(field.ty, version),
            field.nullable.contains(version),
            field.tag.map(Into::into),
        )
    });
    format!("{{{}}}", fields.collect::<Vec<_>>().join(", "))
}

fn kafkas_layout(structure: &Value, definition: &Value, version: i16) -> String {
    let fields = structure["fields"].as_array().into_iter().flatten();
    let present = |field: &Value| versions(field.get("versions").unwrap_or(&field["taggedVersions"]));
    let fields = fields.filter(|field| present(field).contains(version)).map(|field| {
        let ty = field["type"].as_str().unwrap();
        let entry = ty.trim_start_matches("[]");
        let mut shared = definition["commonStructs"].as_array().into_iter().flatten();
        let nested =
            field.get("fields").map(|_| field).or_else(|| shared.find(|common| common["name"] == entry));
        let ty =
            nested.map_or(ty.into(), |nested| ty.replace(entry, &kafkas_layout(nested, definition, version)));
        let tag = field["tag"].as_u64().or_else(|| field["tag"].as_str()?.parse().ok());
        describe(
            field["name"].as_str().unwrap(),
            ty,
            versions(&field["nullableVersions"]).contains(version),
            tag,
        )
    });
    format!("{{{}}}", fields.collect::<Vec<_>>().join(", "))
}

#[test]
#[ignore = "needs Java and Maven"]
fn every_schema_has_the_versions_and_fields_of_kafkas_definition() {
    let mut differences = Vec::new();
    for Codec { schema, .. } in codecs() {
        let definition = definition(schema);
        let mut expected = versions(&definition["validVersions"]);
        if definition["latestVersionUnstable"] == true {
            expected.max -= 1;
        }
        let api = schema.name.strip_suffix("Request").or(schema.name.strip_suffix("Response"));
        expected.min =
            KEPT.iter().find(|(name, _)| Some(*name) == api).map_or(expected.min, |(_, oldest)| *oldest);
        if schema.versions != expected {
            differences.push(format!("{} has versions {}, not {expected}", schema.name, schema.versions));
        }
        for version in shared_versions(schema, &definition) {
            let ours = (schema.flexible.contains(version), our_layout(schema.fields, version));
            let flexible = versions(&definition["flexibleVersions"]).contains(version);
            let theirs = (flexible, kafkas_layout(&definition, &definition, version));
            if ours != theirs {
                differences
                    .push(format!("{} v{version}\n  ours:    {ours:?}\n  Kafka's: {theirs:?}", schema.name));
            }
        }
    }
    assert_no_differences(&differences);
}

#[test]
#[ignore = "needs Java and Maven"]
fn kafkas_classes_write_the_bytes_that_we_write() {
    let hex = |bytes: &[u8]| bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
    let mut runner = arbitrary::seeded_runner(1);
    let (mut questions, mut ours) = (Vec::new(), Vec::new());
    for codec in codecs() {
        let definition = definition(codec.schema);
        let class = definition["name"].as_str().unwrap();
        for version in shared_versions(codec.schema, &definition) {
            questions.push(format!("{class} {version} default"));
            ours.push(hex(&(codec.default)(version)));
            let messages = arbitrary::message(codec.schema, version);
            for _ in 0..SAMPLES_PER_VERSION {
                let sample = messages.new_tree(&mut runner).unwrap().current();
                questions.push(format!("{class} {version} {}", hex(&sample)));
                ours.push(hex(&(codec.recode)(sample.into(), version).unwrap()));
            }
        }
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, questions.join("\n")).unwrap();
    let (answers, _) = run(kafka::java(kafka::source("Recode.java")).arg(file.path()));

    assert_eq!(answers.lines().count(), questions.len());
    let compared = questions.iter().zip(ours.iter().zip(answers.lines()));
    let differing = compared.filter(|(_, (ours, theirs))| ours != theirs);
    let differences = differing
        .map(|(question, (ours, theirs))| format!("{question}\n  ours:    {ours}\n  Kafka's: {theirs}"));
    assert_no_differences(&differences.collect::<Vec<_>>());
}
