use klamm_protocol::ErrorCode;

use crate::Policy;
use crate::ResourceKind::{Broker, Topic};

const RULES: &str = r"# What teams may create.
topic.name = orders\.\d+
topic.name = tmp-[a-z0-9._-]{1,245}   # scratch
topic.partitions = ..100
topic.replication.factor = 3..

topic.retention.ms = -1, 60000..604800000
topic.min.cleanable.dirty.ratio = 0.1..0.5
topic.cleanup.policy = delete
";

fn judge(
    policy: &Policy,
    name: &str,
    partitions: usize,
    replicas: usize,
    own: &[(&str, &str)],
) -> Option<String> {
    let overrides = own.iter().map(|&(key, value)| (key.into(), value.into())).collect();
    let refusal = policy.check_new_topic(name, partitions, replicas, &overrides).err()?;
    assert_eq!(refusal.code, ErrorCode::POLICY_VIOLATION);
    Some(refusal.message.split_once("policy: ").unwrap().1.to_owned())
}

#[test]
fn a_breach_is_answered_with_its_rule_however_the_file_was_saved() {
    let untidy = format!("\u{feff}{}", RULES.replace('\n', " \t\r\n  "));
    let utf16 = Vec::from_iter(untidy.encode_utf16().flat_map(u16::to_le_bytes));
    for contents in [RULES.as_bytes(), untidy.as_bytes(), &utf16] {
        let policy = Policy::parse("policy", contents).unwrap();
        let rule = |name, partitions, replicas| judge(&policy, name, partitions, replicas, &[]);
        assert_eq!((rule("orders.7", 100, 3), rule("tmp-x", 1, 5)), (None, None));
        assert_eq!(
            rule("orders-7", 1, 3).unwrap(),
            r"topic.name = orders\.\d+, or topic.name = tmp-[a-z0-9._-]{1,245}"
        );
        assert!(rule("my-tmp-x", 1, 3).is_some(), "a pattern matches the whole name");
        assert_eq!(rule("tmp-x", 101, 3).unwrap(), "topic.partitions = ..100");
        assert_eq!(rule("tmp-x", 1, 2).unwrap(), "topic.replication.factor = 3..");
        for (key, allowed, forbidden) in [
            ("retention.ms", "-1", "59999"),
            ("retention.ms", " 604800000", "604800001"),
            ("min.cleanable.dirty.ratio", ".5", "0.09"),
            ("cleanup.policy", "delete", "delete,compact"),
        ] {
            assert_eq!(judge(&policy, "tmp-x", 1, 3, &[(key, allowed), ("segment.ms", "5")]), None);
            assert!(judge(&policy, "tmp-x", 1, 3, &[(key, forbidden)]).unwrap().contains(key));
        }
    }
}

#[test]
fn a_rule_that_could_be_misread_is_refused_with_its_line() {
    for (line, reason) in [
        ("topic.partitions: 5", "SUBJECT = ALLOWED"),
        ("retention.ms = 5", "starts with none"),
        ("topic.retention.msec = 5", "Did you mean retention.ms?"),
        ("topic.segment.ms = 1,000", "without commas"),
        ("topic.segment.ms = 9..1", "range is empty"),
        ("topic.segment.ms = 1-9", "LOW..HIGH"),
        ("topic.segment.ms =", "write what"),
        ("topic.compression.type = gzip, brotli", "one of"),
        ("topic.name = 'a'", "without quotes"),
        ("topic.name = a)|(b", "regular expression"),
        ("topic.partitions = 5", "has a rule on line 4"),
        ("broker.log.dirs = /x", "read-only"),
        ("broker.sasl.jaas.config = x", "secret"),
    ] {
        let error = Policy::parse("policy", format!("{RULES}{line}").as_bytes()).unwrap_err().to_string();
        assert!(error.starts_with("policy, line 10: ") && error.contains(reason), "{error}");
    }
}

#[test]
fn no_other_spelling_gets_past_a_rule() {
    for (kind, rule, key, value, is_allowed) in [
        (Topic, "topic.retention.ms = ..86400000", "retention.ms", "-1", false),
        (Topic, "topic.retention.bytes = ..1000", "retention.bytes", "-7", false),
        (Topic, "topic.retention.bytes = -1, ..1000", "retention.bytes", "-7", true),
        (Broker, "broker.log.retention.ms = 3600000..", "log.retention.ms", "-1", true),
        (
            Broker,
            "broker.log.cleaner.io.max.bytes.per.second = ..1e6",
            "log.cleaner.io.max.bytes.per.second",
            "0",
            false,
        ),
        (Topic, "topic.cleanup.policy = delete", "cleanup.policy", "", false),
        (Topic, "topic.segment.bytes = 1048576..", "internal.segment.bytes", "100", false),
        (Broker, "broker.max.connections = 100..", "listener.name.a.max.connections", "5", false),
        (
            Broker,
            "broker.max.connections = 100..\nbroker.listener.name.a.max.connections = 1..",
            "listener.name.a.max.connections",
            "5",
            true,
        ),
    ] {
        let policy = Policy::parse("policy", rule.as_bytes()).unwrap();
        let verdict = policy.check_values(kind, [(&key.into(), &value.into())].into_iter());
        assert_eq!(verdict.is_ok(), is_allowed, "{key}={value} under {rule}");
    }
    let policy = Policy::parse("policy", b"broker.num.io.threads = 2..16").unwrap();
    let refusal = policy.check_values(Broker, [(&"num.io.threads".into(), &"${env:N}".into())].into_iter());
    assert!(refusal.unwrap_err().message.starts_with("A variable cannot"));
}

#[test]
fn a_slip_in_a_subject_or_a_continued_line_is_named() {
    for (text, advice) in [
        ("topic.partitons = 1", r#"Did you mean "topic.partitions"?"#),
        ("Topic.Retention.Ms = 1", r#"Did you mean "topic.retention.ms"?"#),
        ("topic.compression.type = lz4, \\", "cannot go on in the next line"),
    ] {
        let refusal = Policy::parse("f", text.as_bytes()).err().unwrap().to_string();
        assert!(refusal.contains(advice), "{refusal}");
    }
}
