//! `klamm storage info`. It only reads, so it is safe beside a running node.

use std::fmt;
use std::path::PathBuf;

use klamm_config::NodeConfig;
use klamm_log::MetaProperties;
use klamm_runtime::fs::Disk;

/// Displays in the layout of `kafka-storage.sh info`, which scripts search.
#[derive(Clone, Debug, Default)]
pub struct Info {
    /// The directories that exist.
    pub dirs: Vec<PathBuf>,
    /// Of the first directory that is formatted.
    pub identity: Option<MetaProperties>,
    /// What would stop the node from starting.
    pub problems: Vec<String>,
}

pub async fn info(disk: &Disk, config: &NodeConfig) -> Info {
    let mut info = Info::default();
    let mut seen: Vec<(PathBuf, MetaProperties)> = Vec::new();
    for dir in config.storage.all_dirs() {
        let mut report = |problem: &str| info.problems.push(format!("{} {problem}", dir.display()));
        if !disk.exists(&dir).await.unwrap_or(true) {
            report("does not exist");
            continue;
        }
        info.dirs.push(dir.clone());
        match MetaProperties::read(disk, &dir).await {
            Ok(Some(found)) => {
                if let Some(problem) = mismatch(config, &found, &seen) {
                    report(&problem);
                }
                seen.push((dir, found));
            }
            Ok(None) => report("is not formatted"),
            Err(error) => info.problems.push(error.to_string()),
        }
    }
    info.identity = seen.into_iter().next().map(|(_, identity)| identity);
    info
}

fn mismatch(
    config: &NodeConfig,
    found: &MetaProperties,
    seen: &[(PathBuf, MetaProperties)],
) -> Option<String> {
    if found.node_id != config.node_id {
        return Some(format!("has node.id {}, but the settings have {}", found.node_id.0, config.node_id.0));
    }
    seen.iter().find_map(|(dir, other)| {
        let dir = dir.display();
        if other.cluster_id != found.cluster_id {
            Some(format!("has cluster.id {:?}, but {dir} has {:?}", found.cluster_id, other.cluster_id))
        } else {
            let is_copy = found.directory_id.is_some() && found.directory_id == other.directory_id;
            is_copy.then(|| format!("has the same directory.id as {dir}"))
        }
    })
}

impl fmt::Display for Info {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dirs: Vec<_> = self.dirs.iter().map(|dir| dir.display().to_string()).collect();
        section(f, ["log directory", "log directories"], &dirs)?;
        if let Some(MetaProperties { cluster_id, node_id, directory_id }) = &self.identity {
            let directory = directory_id.map(|id| format!("directory.id={id}, ")).unwrap_or_default();
            let cluster_id = cluster_id.escape_debug();
            writeln!(
                f,
                "Found metadata: {{cluster.id={cluster_id}, {directory}node.id={}, version=1}}\n",
                node_id.0
            )?;
        }
        section(f, ["problem", "problems"], &self.problems)
    }
}

fn section(f: &mut fmt::Formatter<'_>, [one, many]: [&str; 2], lines: &[String]) -> fmt::Result {
    match lines {
        [] => Ok(()),
        [line] => writeln!(f, "Found {one}:\n  {line}\n"),
        _ => writeln!(f, "Found {many}:\n  {}\n", lines.join("\n  ")),
    }
}
