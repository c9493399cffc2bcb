//! Generates the tables of `docs/settings.md`, and checks that the page holds them.

#![allow(clippy::disallowed_methods)]

use std::fmt::Write;

use super::node;
use crate::table::{Setting, Support, Update, broker, client_metrics, group, topic};
use crate::value::Kind;

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/settings.md");
const MARKER: &str = "<!-- The rest is generated: KLAMM_UPDATE_DOCS=1 cargo test -p klamm-config -->\n";

fn code(text: &str) -> String {
    format!("`{text}`")
}

fn default(setting: &Setting) -> String {
    match node("").layers.inherited(setting).0.map(|value| value.to_string()) {
        None if setting.required => "required".into(),
        None => "not set".into(),
        Some(text) if text.is_empty() => "empty".into(),
        Some(text) => code(&text),
    }
}

fn values(setting: &Setting) -> String {
    match setting.expectation() {
        _ if setting.is_sensitive() => "a secret".into(),
        text if setting.kind == Kind::Text && text.starts_with("text") => "text".into(),
        text if text.starts_with("a comma-separated list") && !text.contains("out of") => "list".into(),
        text => text
            .replace("a whole number from -9223372036854775808 to 9223372036854775807", "64-bit integer")
            .replace("a whole number from -2147483648 to 2147483647", "32-bit integer")
            .replace(" to 9223372036854775807", " or more")
            .replace("a whole number from ", "")
            .replace("a comma-separated ", ""),
    }
}

fn name(setting: &Setting) -> String {
    code(setting.name) + if setting.internal { " (internal)" } else { "" }
}

fn is_acted_on(setting: &&Setting) -> bool {
    !setting.is_ignored() && !matches!(setting.support, Support::Refused(_))
}

fn tables() -> Result<String, std::fmt::Error> {
    let mut page = String::new();
    writeln!(page, "\n## Broker settings\n\n| Setting | Values | Default | Changes |\n|---|---|---|---|")?;
    for setting in broker::SETTINGS.iter().filter(is_acted_on) {
        let changes = match setting.update {
            Update::ReadOnly => "by a restart",
            Update::PerBroker => "per broker",
            Update::ClusterWide => "cluster-wide",
        };
        writeln!(page, "| {} | {} | {} | {changes} |", name(setting), values(setting), default(setting))?;
    }
    for (kind, settings) in [("Topic", topic::SETTINGS), ("Group", group::SETTINGS)] {
        writeln!(
            page,
            "\n## {kind} settings\n\n| Setting | Values | Default | Default set by |\n|---|---|---|---|"
        )?;
        for setting in settings.iter().filter(is_acted_on) {
            let from = Vec::from_iter(setting.inherits.iter().map(|(name, _)| code(name))).join(", ");
            writeln!(page, "| {} | {} | {} | {from} |", name(setting), values(setting), default(setting))?;
        }
    }
    writeln!(page, "\n## Refused unless left at the default\n\n| Setting | Why |\n|---|---|")?;
    for setting in broker::SETTINGS.iter().chain(topic::SETTINGS) {
        if let Support::Refused(reason) = setting.support {
            writeln!(page, "| {} | {reason} |", name(setting))?;
        }
    }
    writeln!(page, "\n## Accepted but not acted on")?;
    for (title, settings) in [
        ("For a topic", topic::SETTINGS),
        ("For a broker", broker::SETTINGS),
        ("For a group", group::SETTINGS),
        ("For a subscription to clients' metrics", client_metrics::SETTINGS),
    ] {
        writeln!(page, "\n### {title}\n")?;
        let ignored: Vec<_> = settings.iter().filter(|setting| setting.is_ignored()).collect();
        let family = |setting: &Setting| setting.name.split('.').next();
        for alike in ignored.chunk_by(|one, other| family(one) == family(other)) {
            writeln!(
                page,
                "- {}",
                alike.iter().map(|setting| code(setting.name)).collect::<Vec<_>>().join(", ")
            )?;
        }
    }
    Ok(page)
}

#[test]
fn the_settings_page_is_current() {
    let page = std::fs::read_to_string(PAGE).unwrap().replace("\r\n", "\n");
    let (written, generated) = page.split_once(MARKER).expect("the page has its marker");
    let tables = tables().unwrap();
    if std::env::var_os("KLAMM_UPDATE_DOCS").is_some() {
        std::fs::write(PAGE, [written, MARKER, &tables].concat()).unwrap();
    } else {
        assert!(
            generated == tables,
            "docs/settings.md is stale: run KLAMM_UPDATE_DOCS=1 cargo test -p klamm-config"
        );
    }
}
