//! The texts of security settings: JAAS lines and files, and the rules that turn a subject into a name.

#![no_main]
#![allow(clippy::disallowed_types, reason = "the macro of libfuzzer-sys opens a file")]

use klamm_security::{PrincipalRules, jaas};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let _ = jaas::parse_line(text);
    let _ = jaas::parse_file(text, &["a".to_owned()]);
    let (rules, subject) = text.split_once('\n').unwrap_or((text, "CN=a"));
    if let Ok(rules) = PrincipalRules::parse(&format!("RULE:{rules},DEFAULT")) {
        assert!(rules.apply(subject).is_some(), "the last rule matches every subject");
    }
});
