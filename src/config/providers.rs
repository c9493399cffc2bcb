//! Values that come from elsewhere: `${provider:path:key}` (KIP-297, KIP-421, KIP-887, KIP-993).
//!
//! This finds what has to be looked up, and whether that is allowed. The caller does the reading. As in Kafka, a
//! variable whose provider is not declared is plain text.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};

use regex_lite::{Regex, RegexBuilder};

use crate::error::quote;
use crate::table::broker::CONFIG_PROVIDERS;
use crate::value::trim;

const PACKAGE: &str = "org.apache.kafka.common.config.provider.";
/// In one value. Each may cost the reading of a file.
const MAX_VARIABLES: usize = 64;

/// What providers have made of each value that names one, by its text as written.
pub type Supplied = BTreeMap<String, String>;

/// A setting whose value names a config provider.
pub struct Need {
    pub name: String,
    pub written: String,
    /// What its value is joined from, or else why it cannot be had.
    pub parts: Result<Vec<Part>, String>,
}

#[derive(PartialEq, Eq, Debug)]
pub enum Part {
    Text(String),
    /// The value of `key` in a properties file.
    Property {
        file: PathBuf,
        key: String,
    },
    /// All of a file.
    Contents(PathBuf),
    Environment(String),
}

/// Whether `key` gives a provider its class or a parameter.
pub(crate) fn is_declaration(key: &str) -> bool {
    let rest = key.strip_prefix("config.providers.");
    rest.is_some_and(|rest| rest.ends_with(".class") || rest.contains(".param."))
}

pub(crate) struct Providers<'a> {
    names: BTreeSet<&'a str>,
    declarations: BTreeMap<&'a str, &'a str>,
}

impl<'a> Providers<'a> {
    /// Of two values for one key the first counts, so an override cannot lift a limit that the file sets.
    pub fn of(settings: impl Iterator<Item = (&'a String, &'a String)>) -> Self {
        let mut providers = Self { names: BTreeSet::new(), declarations: BTreeMap::new() };
        for (key, text) in settings {
            if key == CONFIG_PROVIDERS.name {
                providers.names.extend(text.split(',').map(trim).filter(|name| !name.is_empty()));
            } else if is_declaration(key) {
                providers.declarations.entry(key).or_insert(trim(text));
            }
        }
        providers
    }

    pub fn needs<'b>(&self, settings: impl Iterator<Item = (&'b String, &'b String)>) -> Vec<Need> {
        let needs = settings.filter_map(|(name, text)| {
            Some(Need { name: name.clone(), written: text.clone(), parts: self.parts(text)? })
        });
        needs.collect()
    }

    /// `None` if `text` names no provider.
    pub fn parts(&self, text: &str) -> Option<Result<Vec<Part>, String>> {
        let (mut parts, mut plain) = (Vec::new(), String::new());
        for piece in text.split_inclusive('}') {
            let variable = piece.strip_suffix('}').and_then(|piece| piece.rsplit_once("${"));
            let variable = variable.and_then(|(before, inner)| Some((before, inner.split_once(':')?)));
            match variable.filter(|(_, (provider, _))| self.names.contains(provider)) {
                Some(_) if parts.len() == 2 * MAX_VARIABLES => {
                    return Some(Err(format!("a value may have at most {MAX_VARIABLES} variables")));
                }
                Some((before, (provider, rest))) => {
                    parts.extend([
                        Ok(Part::Text(std::mem::take(&mut plain) + before)),
                        self.lookup(provider, rest),
                    ]);
                }
                None => plain.push_str(piece),
            }
        }
        (!parts.is_empty()).then(|| parts.into_iter().chain([Ok(Part::Text(plain))]).collect())
    }

    /// `rest` is `key` or `path:key`.
    fn lookup(&self, provider: &str, rest: &str) -> Result<Part, String> {
        let prefix = format!("config.providers.{provider}");
        let declared = |suffix: &str| self.declarations.get(format!("{prefix}.{suffix}").as_str()).copied();
        let (prefix, (path, key)) = (prefix.escape_debug(), rest.split_once(':').unwrap_or(("", rest)));
        let allowed = |path: PathBuf| match declared("param.allowed.paths") {
            Some(roots) if !roots.is_empty() && !is_within(&path, roots) => {
                Err(format!("{path:?} is not within {prefix}.param.allowed.paths"))
            }
            _ => Ok(path),
        };
        let class = declared("class").ok_or_else(|| format!("{prefix}.class is not set"))?;
        match class.strip_prefix(PACKAGE) {
            Some("FileConfigProvider" | "DirectoryConfigProvider") if path.is_empty() => {
                Err("this provider takes ${NAME:PATH:KEY}, and the path is missing".to_owned())
            }
            Some("FileConfigProvider") => {
                Ok(Part::Property { file: allowed(path.into())?, key: key.to_owned() })
            }
            Some("DirectoryConfigProvider") if Path::new(key).file_name() != Some(key.as_ref()) => {
                Err(format!("{} is not the name of a file in {path:?}", quote(key)))
            }
            Some("DirectoryConfigProvider") => Ok(Part::Contents(allowed(Path::new(path).join(key))?)),
            Some("EnvVarConfigProvider") if !path.is_empty() => {
                Err("this provider takes ${NAME:VARIABLE}, with no path".to_owned())
            }
            Some("EnvVarConfigProvider") => {
                let pattern = declared("param.allowlist.pattern").unwrap_or(".*");
                match whole_match(pattern).map(|pattern| pattern.is_match(key)) {
                    Ok(true) => Ok(Part::Environment(key.to_owned())),
                    Ok(false) => {
                        Err(format!("{} does not match {prefix}.param.allowlist.pattern", quote(key)))
                    }
                    Err(error) => Err(format!("{prefix}.param.allowlist.pattern is no pattern: {error}")),
                }
            }
            _ => Err(format!(
                "Klamm cannot load Java classes; {prefix}.class must be {PACKAGE}FileConfigProvider, \
                 .DirectoryConfigProvider or .EnvVarConfigProvider"
            )),
        }
    }
}

/// Whether some provider, if it were declared, would replace a part of `text`.
pub(crate) fn may_be_provided(text: &str) -> bool {
    text.split("${").skip(1).any(|rest| rest.split_once('}').is_some_and(|(inner, _)| inner.contains(':')))
}

/// A regular expression that has to match all of a text, as Java's `matches` does.
pub(crate) fn whole_match(pattern: &str) -> Result<Regex, regex_lite::Error> {
    // A client may have written it, and a few bytes can ask for megabytes.
    const MAX_COMPILED_BYTES: usize = 64 << 10;
    let compile = |pattern: &str| RegexBuilder::new(pattern).size_limit(MAX_COMPILED_BYTES).build();
    // By itself first, because a stray bracket could close the group around it.
    compile(pattern).and_then(|_| compile(&format!("^(?:{pattern})$")))
}

fn is_within(path: &Path, roots: &str) -> bool {
    !path.components().any(|part| part == Component::ParentDir)
        && roots.split(',').map(trim).any(|root| !root.is_empty() && path.starts_with(root))
}
