use crate::{Part, StaticConfig};

const DECLARED: &str = "\
config.providers=file, dir, env, vault, bare
config.providers.file.class=org.apache.kafka.common.config.provider.FileConfigProvider
config.providers.file.param.allowed.paths=/etc/kafka, /run
config.providers.dir.class=org.apache.kafka.common.config.provider.DirectoryConfigProvider
config.providers.env.class=org.apache.kafka.common.config.provider.EnvVarConfigProvider
config.providers.env.param.allowlist.pattern=KAFKA_.*
config.providers.vault.class=com.example.Vault
";

fn parts(value: &str) -> Option<Result<Vec<Part>, String>> {
    let file = StaticConfig::parse("f", format!("{DECLARED}broker.rack={value}").as_bytes()).unwrap();
    file.needs().pop().map(|need| need.parts)
}

#[test]
fn a_value_is_text_and_the_variables_of_declared_providers() {
    let text = |text: &str| Part::Text(text.into());
    let expected = [
        text("a${other:x}"),
        Part::Property { file: "/run/p".into(), key: "k:l".into() },
        text(""),
        Part::Contents("/d/name".into()),
        text("-}"),
        Part::Environment("KAFKA_X".into()),
        text("${env:"),
    ];
    let value = "a${other:x}${file:/run/p:k:l}${dir:/d:name}-}${env:KAFKA_X}${env:";
    assert_eq!(parts(value), Some(Ok(expected.into())));
    assert_eq!(parts("${HOME} ${other:x}"), None);
}

#[test]
fn a_lookup_that_is_not_allowed_or_not_possible_says_why() {
    for (value, reason) in [
        ("${file:/etc/kafka-other/p:k}", "allowed.paths"),
        ("${file:/etc/kafka/../p:k}", "allowed.paths"),
        ("${file:k}", "path is missing"),
        ("${dir:/d:../k}", "not the name of a file"),
        ("${env:NOT_KAFKA_X}", "allowlist.pattern"),
        ("${vault:k}", "Java classes"),
        ("${bare:k}", "config.providers.bare.class is not set"),
        (&"${env:KAFKA_X}".repeat(65), "at most 64"),
    ] {
        let problem = parts(value).unwrap().unwrap_err();
        assert!(problem.contains(reason), "{value}: {problem}");
    }
}
