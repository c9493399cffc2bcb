//! A `server.properties`, overrides, the variables of a container, and a policy file.

#![no_main]
#![allow(clippy::disallowed_macros, clippy::disallowed_types, reason = "the macros that it uses have them")]

use std::sync::LazyLock;

use arbitrary::Arbitrary;
use klamm_config::{Environment, NodeConfig, Policy, Properties, StaticConfig};

static USUAL: LazyLock<NodeConfig> =
    LazyLock::new(|| NodeConfig::new(StaticConfig::default().for_single_node()).unwrap());
/// Those of brokers, and then those of topics.
static KEYS: LazyLock<Vec<String>> = LazyLock::new(|| {
    USUAL.describe_broker().into_iter().chain(USUAL.describe_topic([("", ""); 0])).map(|it| it.name).collect()
});

/// A number stands for a key that exists.
#[derive(Arbitrary, Debug)]
enum Input<'a> {
    File(&'a [u8]),
    Policy(&'a [u8]),
    Settings(Vec<(u16, &'a str)>),
    Overrides(Vec<(u16, &'a str)>),
    Variables(Vec<(&'a str, &'a str)>),
}

libfuzzer_sys::fuzz_target!(|input: Input<'_>| {
    let key = |number: u16| KEYS[usize::from(number) % KEYS.len()].as_str();
    let mut file = StaticConfig::default();
    match input {
        Input::File(bytes) => {
            check_line_ends(bytes);
            let Ok(parsed) = StaticConfig::parse("file", bytes) else { return };
            file = parsed;
        }
        Input::Policy(bytes) => {
            let Ok(policy) = Policy::parse("file", bytes) else { return };
            let overrides = [("retention.ms".to_owned(), "1".to_owned())].into();
            return drop(policy.check_new_topic("topic", 1, 1, &overrides));
        }
        Input::Settings(settings) => {
            settings.iter().for_each(|&(number, value)| file.set(key(number), value))
        }
        Input::Overrides(settings) => {
            let settings = || settings.iter().map(|&(number, value)| (key(number), value));
            let config = USUAL.with_overrides(settings().take(1), settings());
            return drop((
                config.describe_broker(),
                config.log_config(settings()),
                config.describe_topic(settings()),
            ));
        }
        Input::Variables(variables) => {
            let variables = variables.iter().chain([&("NODE_ID", "1")]);
            let variables = variables.map(|(name, value)| (format!("KAFKA_{name}"), (*value).to_owned()));
            Environment::of_node(variables.collect()).iter().for_each(|it| it.apply(&mut file));
        }
    }
    let _needs = file.needs();
    if let Ok(config) = NodeConfig::new(file.for_single_node()) {
        let _told = (config.warnings(), config.log_config([("", ""); 0]));
    }
});

/// A file reads the same once a Windows editor has saved it.
fn check_line_ends(bytes: &[u8]) {
    let Some(text) = str::from_utf8(bytes).ok().filter(|text| !text.contains(['\r', '\0', '\u{feff}']))
    else {
        return;
    };
    let read = |text: &str| {
        let properties = Properties::parse(text.as_bytes()).ok()?;
        Some(Vec::from_iter(properties.iter().map(|it| (it.key.clone(), it.value.clone()))))
    };
    assert_eq!(read(text), read(&format!("\u{feff}{}", text.replace('\n', "\r\n"))));
}
