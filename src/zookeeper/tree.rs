//! A copy of the znodes that matter, with paths as Kafka sees them: below the chroot.

use std::collections::BTreeMap;
use std::fmt::Display;

use percent_encoding::percent_decode_str;
use serde::de::DeserializeOwned;

#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct Znode {
    pub data: Vec<u8>,
    /// How often it has been written since it was made.
    pub version: i32,
}

/// It has no `Debug`, because some znodes hold secrets.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Tree(pub(crate) BTreeMap<String, Znode>);

impl Tree {
    pub(crate) fn get(&self, path: &str) -> Option<&Znode> {
        self.0.get(path)
    }

    /// Every znode below `root`, however deep: its path from there, and its whole path.
    pub(crate) fn below<'a>(&'a self, root: &str) -> impl Iterator<Item = (&'a str, &'a str)> + use<'a> {
        let prefix = format!("{root}/");
        (self.0.range(prefix.clone()..))
            .map_while(move |(path, _)| Some((path.strip_prefix(&prefix)?, &**path)))
    }

    /// Each child's name and whole path.
    pub(crate) fn children<'a>(&'a self, parent: &str) -> impl Iterator<Item = (&'a str, &'a str)> + use<'a> {
        self.below(parent).filter(|(name, _)| !name.contains('/'))
    }

    /// `None` if the znode is missing or empty, as one is that was made only to hold others.
    pub(crate) fn json<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>, String> {
        let Some(znode) = self.get(path).filter(|znode| !znode.data.trim_ascii().is_empty()) else {
            return Ok(None);
        };
        // The error's own text may quote the contents.
        serde_json::from_slice(&znode.data).map_err(|error| {
            malformed(
                path,
                format_args!("it is not the JSON that Kafka writes there, at column {}", error.column()),
            )
        })
    }

    pub(crate) fn has_brokers(&self) -> bool {
        self.children(crate::BROKERS).next().is_some()
    }
}

pub(crate) fn malformed(path: &str, problem: impl Display) -> String {
    format!("the znode {path:?} cannot be imported: {problem}. Correct or delete it")
}

/// Kafka stores the names of users and clients as a web form encodes them.
pub(crate) fn desanitize(name: &str) -> String {
    percent_decode_str(&name.replace('+', " ")).decode_utf8_lossy().into_owned()
}
