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
        file: Place,
        key: String,
    },
    /// All of a file.
    Contents(Place),
    Environment(String),
}

/// A file that is within its limits as it is written. Whoever reads it has to check where its links lead.
#[derive(PartialEq, Eq, Debug)]
pub struct Place {
    pub path: PathBuf,
    /// Each has the files and directories of which one must hold it.
    pub limits: Vec<Vec<PathBuf>>,
}

const CLASS: &str = "class";
const ALLOWED_PATHS: &str = "param.allowed.paths";
const ALLOWLIST: &str = "param.allowlist.pattern";
/// What can follow `config.providers.NAME.`.
pub(crate) const DECLARATIONS: [&str; 3] = [CLASS, ALLOWED_PATHS, ALLOWLIST];

/// The provider to which `key` gives its class or a parameter, and which of those.
fn declaration(key: &str) -> Option<(&str, &'static str)> {
    let rest = key.strip_prefix("config.providers.")?;
    DECLARATIONS.into_iter().find_map(|what| Some((rest.strip_suffix(what)?.strip_suffix('.')?, what)))
}

pub(crate) fn is_declaration(key: &str) -> bool {
    declaration(key).is_some()
}

/// Whether it is one, and not of a class that Klamm lacks.
pub(crate) fn is_usable_declaration(key: &str, text: &str) -> bool {
    let class = trim(text).strip_prefix(PACKAGE);
    let is_known =
        matches!(class, Some("FileConfigProvider" | "DirectoryConfigProvider" | "EnvVarConfigProvider"));
    declaration(key).is_some_and(|(_, what)| what != CLASS || is_known)
}

#[derive(Clone, Default, PartialEq)]
struct Declared<'a> {
    names: BTreeSet<&'a str>,
    /// By provider, and one of [`DECLARATIONS`].
    values: BTreeMap<(&'a str, &'a str), &'a str>,
}

impl<'a> Declared<'a> {
    /// Of two values for one key the first counts.
    fn add(&mut self, settings: impl Iterator<Item = (&'a String, &'a String)>) {
        for (key, text) in settings {
            if key == CONFIG_PROVIDERS.name {
                self.names.extend(text.split(',').map(trim).filter(|name| !name.is_empty()));
            } else if let Some(declared) = declaration(key) {
                self.values.entry(declared).or_insert(trim(text));
            }
        }
    }

    fn get(&self, provider: &str, what: &str) -> Option<&'a str> {
        let values: &BTreeMap<(&str, &str), &'a str> = &self.values;
        values.get(&(provider, what)).copied()
    }
}

/// An override cannot lift a limit that the file sets: neither by another value for it, nor by a provider of its own.
#[derive(PartialEq)]
pub(crate) struct Providers<'a> {
    file: Declared<'a>,
    all: Declared<'a>,
}

/// Values of one parameter, of which one has to allow a lookup.
struct Limit<'a> {
    values: Vec<&'a str>,
    /// For a message.
    name: String,
}

impl<'a> Providers<'a> {
    pub fn of(settings: impl Iterator<Item = (&'a String, &'a String)>) -> Self {
        let mut file = Declared::default();
        file.add(settings);
        Self { all: file.clone(), file }
    }

    pub fn with_overrides(mut self, overrides: impl Iterator<Item = (&'a String, &'a String)>) -> Self {
        self.all.add(overrides);
        self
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
            match variable.filter(|(_, (provider, _))| self.all.names.contains(provider)) {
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

    /// A provider's own limit and, unless the file declares it, that of all the file's providers together.
    fn limits(&self, provider: &str, parameter: &str) -> Vec<Limit<'a>> {
        let own = Limit {
            values: Vec::from_iter(self.all.get(provider, parameter)),
            name: format!("config.providers.{}.{parameter}", provider.escape_debug()),
        };
        let is_foreign = !self.file.names.contains(provider) || self.file.get(provider, CLASS).is_none();
        let of_file = self.file.values.iter().filter(|((_, what), _)| is_foreign && *what == parameter);
        let name = format!("any {parameter} of the providers in this node's file");
        let mut limits = vec![own, Limit { values: of_file.map(|(_, text)| *text).collect(), name }];
        limits.retain_mut(|limit| {
            // As in Kafka, an empty list of paths is no limit.
            limit.values.retain(|text| parameter != ALLOWED_PATHS || !text.is_empty());
            !limit.values.is_empty()
        });
        limits
    }

    fn place(&self, provider: &str, path: PathBuf) -> Result<Place, String> {
        let climbs = path.components().any(|part| part == Component::ParentDir);
        let limits = self.limits(provider, ALLOWED_PATHS).into_iter().map(|Limit { values, name }| {
            let roots = values.into_iter().flat_map(|list| list.split(',')).map(trim);
            let roots = Vec::from_iter(roots.filter(|root| !root.is_empty()).map(PathBuf::from));
            let is_within = !climbs && roots.iter().any(|root| path.starts_with(root));
            is_within.then_some(roots).ok_or_else(|| format!("{path:?} is not within {name}"))
        });
        let limits = limits.collect::<Result<_, _>>()?;
        Ok(Place { path, limits })
    }

    fn variable(&self, provider: &str, key: &str) -> Result<Part, String> {
        for Limit { values, name } in self.limits(provider, ALLOWLIST) {
            let patterns: Result<Vec<_>, _> = values.into_iter().map(whole_match).collect();
            let patterns = patterns.map_err(|error| format!("{name} is no pattern: {error}"))?;
            if !patterns.iter().any(|pattern| pattern.is_match(key)) {
                return Err(format!("{} does not match {name}", quote(key)));
            }
        }
        Ok(Part::Environment(key.to_owned()))
    }

    /// `rest` is `key` or `path:key`.
    fn lookup(&self, provider: &str, rest: &str) -> Result<Part, String> {
        let prefix = format!("config.providers.{}", provider.escape_debug());
        let (path, key) = rest.split_once(':').unwrap_or(("", rest));
        let class = self.all.get(provider, CLASS).ok_or_else(|| format!("{prefix}.class is not set"))?;
        match class.strip_prefix(PACKAGE) {
            Some("FileConfigProvider" | "DirectoryConfigProvider") if path.is_empty() => {
                Err("this provider takes ${NAME:PATH:KEY}, and the path is missing".to_owned())
            }
            Some("FileConfigProvider") => {
                Ok(Part::Property { file: self.place(provider, path.into())?, key: key.to_owned() })
            }
            Some("DirectoryConfigProvider") if Path::new(key).file_name() != Some(key.as_ref()) => {
                Err(format!("{} is not the name of a file in {path:?}", quote(key)))
            }
            Some("DirectoryConfigProvider") => {
                self.place(provider, Path::new(path).join(key)).map(Part::Contents)
            }
            Some("EnvVarConfigProvider") if !path.is_empty() => {
                Err("this provider takes ${NAME:VARIABLE}, with no path".to_owned())
            }
            Some("EnvVarConfigProvider") => self.variable(provider, key),
            _ => Err(format!(
                "Klamm cannot load Java classes; {prefix}.class must be {PACKAGE}FileConfigProvider, \
                 .DirectoryConfigProvider or .EnvVarConfigProvider"
            )),
        }
    }
}

/// Whether some provider, if it were declared, would replace a part of `text`.
pub fn may_be_provided(text: &str) -> bool {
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
