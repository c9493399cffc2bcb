//! JAAS and the rules that map subjects to names.

use klamm_config::security::Mechanism;
use proptest::prelude::*;

use crate::{PrincipalRules, jaas};

const PLAIN: &str = "org.apache.kafka.common.security.plain.PlainLoginModule";

#[test]
fn a_jaas_line_has_javas_quotes_escapes_and_comments() {
    let line = format!(r#"{PLAIN} REQUIRED /* ; */ a=bare b = "x;\"\\\101\t" c='{{=}}' ; // end"#);
    let module = jaas::parse_line(&line).unwrap();
    assert!(module.is_for(Mechanism::Plain) && !module.is_for(Mechanism::ScramSha256));
    assert_eq!(["a", "b", "c"].map(|name| module.option(name).unwrap()), ["bare", "x;\"\\A\t", "{=}"]);
}

#[test]
fn a_mistake_in_jaas_is_named_without_the_text_around_it() {
    let mistakes = [
        (format!("{PLAIN} required password=hunter2"), "semicolon"),
        (format!("{PLAIN} password=hunter2;"), "required"),
        (format!("{PLAIN} required password=\"hunter2;"), "closing quote"),
        (format!("{PLAIN} required password=a hunter2;"), "equals sign"),
        (format!("{PLAIN} required; hunter2"), "one login module"),
        (format!("{PLAIN} required password=“hunter2”;"), "curly"),
        ("hunter2 required;".to_owned(), "Java classes"),
        ("com.sun.security.auth.module.Krb5LoginModule required;".to_owned(), "Kerberos"),
    ];
    for (line, cause) in mistakes {
        let error = jaas::parse_line(&line).err().unwrap();
        assert!(error.contains(cause) && !error.contains("hunter2"), "{error}");
    }
}

#[test]
fn a_file_gives_the_first_wanted_section_and_others_may_name_any_module() {
    let text = format!(
        "Client {{ org.apache.zookeeper.server.auth.DigestLoginModule required; }};\n\
         KafkaServer {{ {PLAIN} required a=general; }};\nx.KafkaServer {{ {PLAIN} required a=own; }};"
    );
    let first = |wanted: [&str; 2]| {
        jaas::parse_file(&text, &wanted.map(String::from)).map(|it| it[0].options["a"].clone())
    };
    assert_eq!(first(["x.KafkaServer", "KafkaServer"]).unwrap(), "own");
    assert_eq!(first(["y.KafkaServer", "KafkaServer"]).unwrap(), "general");
    assert!(first(["y", "z"]).unwrap_err().contains("y or z"));
}

#[test]
fn a_placeholder_is_filled_in_or_refused() {
    let expanded = |value: &str| {
        let mut module = jaas::parse_line(&format!("{PLAIN} required a=\"{value}\";")).unwrap();
        module.expand(|name| (name == "pw").then(|| "${x}".to_owned())).map(|()| module.options["a"].clone())
    };
    assert_eq!(expanded("1${pw}2${/}${{3}}${4").unwrap(), "1${x}2/${{3}}${4");
    assert!(!expanded("${hunter2}").unwrap_err().contains("hunter2"));
}

#[test]
fn the_first_rule_that_matches_the_whole_subject_names_the_user() {
    let cases = [
        ("DEFAULT", "CN=a,O=b", Some("CN=a,O=b")),
        ("RULE:^CN=(.*?),OU=(.*?)$/$1@$2/L , DEFAULT", "CN=Ann,OU=Ops", Some("ann@ops")),
        ("RULE:CN=(a)/$1/,RULE:.*O=(.)/$1/U", "CN=a,O=b", Some("B")),
        ("RULE:CN=(a)/$1/", "CN=a,O=b", None),
        (r"RULE:^CN=(\w+)\/(\w+)$/$2\/$10$7/", "CN=a/b", Some("b/a0$7")),
        ("RULE:(.*)/x$1/", "a", Some("xax")),
    ];
    for (rules, subject, name) in cases {
        assert_eq!(PrincipalRules::parse(rules).unwrap().apply(subject).as_deref(), name, "{rules}");
    }
    for (rules, cause) in [("DEFAULT,RULE:a/b", "rule 2"), ("RULE:(/x/", "pattern"), ("RULE:a/b/X", "comma")]
    {
        assert!(PrincipalRules::parse(rules).err().unwrap().contains(cause), "{rules}");
    }
}

proptest! {
    #[test]
    fn any_password_survives_quoting(password in "[^\r\n]*") {
        let quoted = password.replace('\\', "\\\\").replace('"', "\\\"");
        let module = jaas::parse_line(&format!("{PLAIN} required password=\"{quoted}\";")).unwrap();
        prop_assert_eq!(module.option("password"), Some(&*password));
    }
}

#[test]
fn habits_of_other_files_are_named_in_a_jaas_file() {
    for (text, advice) in [
        ("kafkaserver { a.B required; };", r#"is "kafkaserver" misspelt?"#),
        ("# users\nKafkaServer { a.B required; };", "line 1: a comment starts with //"),
        ("KafkaServer {\n a.B required \\\n user=a; };", "line 2: a line of JAAS goes on without a \\"),
    ] {
        let refusal = crate::jaas::section(text, &["KafkaServer".to_owned()]).err().unwrap();
        assert!(refusal.contains(advice), "{refusal}");
    }
}
