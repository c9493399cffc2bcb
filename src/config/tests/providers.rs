use crate::{Part, Place, StaticConfig, Stored};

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
        Part::Property {
            file: Place { path: "/run/p".into(), limits: vec![vec!["/etc/kafka".into(), "/run".into()]] },
            key: "k:l".into(),
        },
        text(""),
        Part::Contents(Place { path: "/d/name".into(), limits: Vec::new() }),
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

#[test]
fn a_provider_that_an_override_declares_is_held_to_the_limits_in_the_file() {
    let is_allowed = |file: &str, class: &str, variable: &str| {
        let class = format!("org.apache.kafka.common.config.provider.{class}ConfigProvider");
        let own = [
            ("config.providers", "own"),
            ("config.providers.own.class", &class),
            ("config.providers.own.param.allowed.paths", "/"),
            ("config.providers.own.param.allowlist.pattern", ".*"),
            ("log.retention.ms", variable),
        ];
        let stored =
            Stored { broker: own.map(|(key, text)| (key.into(), text.into())).into(), ..Stored::default() };
        super::node(file).needs(&stored).pop().unwrap().parts.is_ok()
    };
    for (class, inside, outside) in [
        ("File", "${own:/run/p:k}", "${own:/opt/server.properties:k}"),
        ("Directory", "${own:/run:p}", "${own:/opt:server.properties}"),
        ("EnvVar", "${own:KAFKA_X}", "${own:SECRET}"),
    ] {
        assert!(is_allowed(DECLARED, class, inside) && !is_allowed(DECLARED, class, outside), "{class}");
        assert!(is_allowed("", class, outside), "a file without limits sets none");
    }
}

#[test]
fn a_misspelt_limit_in_the_file_is_warned_of() {
    let warnings = super::node("config.providers.file.param.allowed.path=/run").warnings();
    assert!(warnings.concat().contains("allowed.path\" is ignored"), "{warnings:?}");
}
