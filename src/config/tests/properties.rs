use proptest::prelude::*;

use crate::{NodeConfig, Properties, StaticConfig, SyntaxError};

fn entries(bytes: impl AsRef<[u8]>) -> Vec<(String, String, usize)> {
    let properties = Properties::parse(bytes.as_ref()).unwrap();
    properties.iter().map(|entry| (entry.key.clone(), entry.value.clone(), entry.line)).collect()
}

#[track_caller]
fn reads(text: &str, expected: &[(&str, &str, usize)]) {
    let expected: Vec<_> =
        expected.iter().map(|&(key, value, line)| (key.into(), value.into(), line)).collect();
    assert_eq!(entries(text), expected, "{text:?}");
}

#[test]
fn a_key_ends_at_the_first_separator_or_blank() {
    for text in ["a=b", "a:b", "a b", "  a\t=  b", "\x0ca : b"] {
        reads(text, &[("a", "b", 1)]);
    }
    reads("a", &[("a", "", 1)]);
    reads("=b", &[("", "b", 1)]);
    reads("a==b:c ", &[("a", "=b:c ", 1)]);
    reads("a b=c", &[("a", "b=c", 1)]);
    reads(r"a\=\:\ b\\=c", &[(r"a=: b\", "c", 1)]);
}

#[test]
fn escapes_are_javas() {
    reads(r"a=\t\n\r\f\q\\\u00e9\uD83D\uDE00", &[("a", "\t\n\r\x0cq\\é😀", 1)]);
    assert_eq!(Properties::parse(b"\n\ndir=C:\\users"), Err(SyntaxError { line: 3 }));
    assert_eq!(Properties::parse(br"a=\u12"), Err(SyntaxError { line: 1 }));
}

#[test]
fn an_odd_backslash_continues_an_entry_but_not_a_comment() {
    reads("a=1,\\\n   2,\\\n #3\nb=4", &[("a", "1,2,#3", 1), ("b", "4", 4)]);
    reads("a=1\\\\\nb=2", &[("a", "1\\", 1), ("b", "2", 2)]);
    reads("# note \\\n! more\na=1 # kept", &[("a", "1 # kept", 3)]);
    reads("a=1\\\n\nb=2\\", &[("a", "1", 1), ("b", "2", 3)]);
    reads("\\\n# comment\nlo\\\n ng=1", &[("long", "1", 3)]);
}

#[test]
fn blanks_after_the_backslash_count_as_stray_only_before_an_indented_line() {
    reads("a=1, \\  \n  2\n", &[("a", "1, 2", 1)]);
    reads("a=1\\ \nb=2\n", &[("a", "1 ", 1), ("b", "2", 2)]);
}

#[test]
fn the_last_duplicate_wins() {
    assert_eq!(Properties::parse(b"a=1\na=2  \n").unwrap().get("a"), Some("2"));
}

#[test]
fn every_encoding_and_line_ending_reads_the_same() {
    let clean = "dir=/données\n\n# note\nlist=a,\\\n  b\n";
    let expected = entries(clean);
    for ending in ["\n", "\r\n", "\r"] {
        let text = clean.replace('\n', ending);
        assert_eq!(entries(text.chars().map(|c| c as u8).collect::<Vec<_>>()), expected, "Latin-1");
        for text in [format!("\u{feff}{text}"), text] {
            assert_eq!(entries(&text), expected);
            for unit in [u16::to_le_bytes, u16::to_be_bytes] {
                assert_eq!(entries(text.encode_utf16().flat_map(unit).collect::<Vec<_>>()), expected);
            }
        }
    }
    assert_eq!(entries(b"#\xe9\ndir=/donn\xc3\xa9es")[0].1, "/données");
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn what_java_would_escape_reads_back(key in ".{1,20}", value in ".{0,40}") {
        let escape = |text: &str| text.encode_utf16().map(|unit| format!("\\u{unit:04x}")).collect::<String>();
        prop_assert_eq!(entries(format!("{}={}", escape(&key), escape(&value))), [(key, value, 1)]);
    }

    #[test]
    fn any_value_is_used_or_refused_with_a_place(
        index in 0..crate::table::broker::SETTINGS.len(),
        value in r"-?[0-9]{0,20}|([A-Za-z0-9é,:@/\[\] .-]|://|CONTROLLER|PLAINTEXT){0,12}",
    ) {
        let name = crate::table::broker::SETTINGS[index].name;
        let mut file = StaticConfig::parse("file", super::BASE.as_bytes()).unwrap();
        file.set(name, &value);
        match NodeConfig::new(file) {
            Ok(node) => {
                prop_assert!(node.log_config(super::NONE).segment_bytes >= 1 << 20);
                prop_assert!(node.describe_broker().iter().any(|setting| setting.name == name));
            }
            Err(error) => prop_assert!(["--override: ", "file"].iter().any(|place| error.to_string().starts_with(place))),
        }
    }
}
