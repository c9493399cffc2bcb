//! `meta.properties`: which cluster and node a directory belongs to, and its own id (KIP-858).

use std::fmt::Write;
use std::path::Path;

use klamm_config::Properties;
use klamm_protocol::{DirectoryId, NodeId, Uuid};
use klamm_runtime::fs::Disk;
use klamm_runtime::random;

use super::names::META_PROPERTIES;
use crate::error::if_present;
use crate::{Error, Result, replace_file};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MetaProperties {
    pub cluster_id: String,
    pub node_id: NodeId,
    /// Missing from directories that were formatted before Kafka 3.7.
    pub directory_id: Option<DirectoryId>,
}

/// An id for a new directory. It is never one of the reserved ones.
pub fn random_directory_id() -> DirectoryId {
    DirectoryId(Uuid::from_random(random::u128()))
}

impl MetaProperties {
    /// `None` if `dir` is not formatted, or does not exist.
    pub async fn read(disk: &Disk, dir: &Path) -> Result<Option<Self>> {
        let path = dir.join(META_PROPERTIES);
        let Some(contents) = if_present(disk.read(&path).await)? else { return Ok(None) };
        Self::parse(&contents).map(Some).map_err(|problem| Error::unusable(path, problem))
    }

    /// Writes the file into an existing directory, in one step and durably.
    pub async fn write(&self, disk: &Disk, dir: &Path) -> Result<()> {
        replace_file(disk, &dir.join(META_PROPERTIES), self.render().into()).await
    }

    fn parse(contents: &[u8]) -> std::result::Result<Self, String> {
        let properties = Properties::parse(contents).map_err(|error| format!("is malformed: {error}"))?;
        let value = |key| properties.get(key).map(str::trim).filter(|value| !value.is_empty());
        let required = |key| value(key).ok_or_else(|| format!("has no {key}"));
        let invalid = |key, text: &str| format!("has {key}={text:?}, which is not a valid id");
        match value("version") {
            Some("1") => {}
            None if value("broker.id").is_none() => {
                let state = if properties.iter().next().is_none() { "is empty" } else { "has no version" };
                return Err(format!(
                    "{state}. Restore it from a backup, or write these lines: `version=1`, `node.id=` with this \
                     node's id, and `cluster.id=` with the id that other nodes and earlier logs show. A voter \
                     of a dynamic quorum also needs its old `directory.id=`"
                ));
            }
            None | Some("0") => {
                return Err("is not of version 1, so it comes from a ZooKeeper cluster. \
                            Run `klamm storage import-zookeeper` first"
                    .into());
            }
            Some(other) => return Err(format!("has version={other:?}, and only version 1 is known")),
        }
        let node_id = required("node.id")?;
        let directory_id = value("directory.id").map(|text| {
            let id = text.parse::<DirectoryId>().ok().filter(|id| !id.0.is_reserved());
            id.ok_or_else(|| invalid("directory.id", text))
        });
        Ok(Self {
            cluster_id: required("cluster.id")?.to_owned(),
            node_id: node_id.parse().map(NodeId).map_err(|_| invalid("node.id", node_id))?,
            directory_id: directory_id.transpose()?,
        })
    }

    fn render(&self) -> String {
        let directory = self.directory_id.map(|id| format!("directory.id={id}\n")).unwrap_or_default();
        format!("cluster.id={}\n{directory}node.id={}\nversion=1\n", escape(&self.cluster_id), self.node_id)
    }
}

/// A cluster id is whatever text the operator chose.
fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for unit in text.encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte) if byte.is_ascii_graphic() && byte != b'\\' => escaped.push(byte.into()),
            _ => write!(escaped, "\\u{unit:04X}").expect("writing to a string cannot fail"),
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_cluster_id_stays_one_value() {
        let cluster_id = "a\\b\nnode.id=9 集群".to_owned();
        let meta =
            MetaProperties { cluster_id, node_id: NodeId(1), directory_id: Some(DirectoryId(Uuid(777))) };
        assert_eq!(MetaProperties::parse(meta.render().as_bytes()), Ok(meta));
    }

    #[test]
    fn a_bad_file_is_refused_with_its_cause() {
        for (contents, cause) in [
            ("version=0\nbroker.id=1", "ZooKeeper"),
            ("broker.id=1", "ZooKeeper"),
            ("", "is empty. Restore"),
            ("\u{feff}#Fri\r\n\r\n", "is empty. Restore"),
            ("cluster.id=c\nnode.id=1", "has no version. Restore"),
            ("version=2", "version=\"2\""),
            ("version=1\nnode.id=1", "no cluster.id"),
            ("version=1\ncluster.id=c\nnode.id=one", "node.id=\"one\""),
            ("version=1\ncluster.id=c\nnode.id=1\ndirectory.id=AAAAAAAAAAAAAAAAAAAAAQ", "directory.id"),
        ] {
            let problem = MetaProperties::parse(contents.as_bytes()).unwrap_err();
            assert!(problem.contains(cause), "{problem}");
        }
    }
}
