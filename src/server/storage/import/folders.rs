//! A broker's partition folders, held against what ZooKeeper says of them.
//!
//! A start sets aside a folder that lacks its topic's id, and begins a missing one empty. Neither may happen to a
//! replica by mistake, so ids are filled in here, and whatever is in doubt is refused.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use futures_util::{StreamExt, TryStreamExt, stream};
use klamm_config::{NodeConfig, Properties, abridge};
use klamm_log::{METADATA_FOLDER, replace_file};
use klamm_metadata::{Image, Partition};
use klamm_protocol::{LeaderEpoch, TopicId};
use klamm_runtime::fs::{Access, Disk};

use super::read_if_present;

const TOPIC_ID_FILE: &str = "partition.metadata";
const EPOCHS_FILE: &str = "leader-epoch-checkpoint";
/// Syncs that overlap share a commit of the file system's journal.
const CONCURRENT_WRITES: usize = 16;

/// What can be wrong with a folder, with the fix.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Doubt {
    NotABroker,
    Missing,
    Doubled,
    Moving,
    OtherId,
    Newer,
}

impl Doubt {
    fn explain(self, folders: &str) -> String {
        match self {
            Self::NotABroker => format!(
                "ZooKeeper assigns partitions to this node.id ({folders}), but process.roles has no broker. A node \
                 that is only a controller needs an id of its own"
            ),
            Self::Missing => format!(
                "ZooKeeper counts this broker as in sync for partitions that are not in log.dirs ({folders}). Check \
                 that log.dirs is as in the old file, and that its disks are mounted. If the folders are lost, start \
                 Kafka again and let it rebuild them"
            ),
            Self::Doubled => {
                format!("these partitions are in more than one of log.dirs: {folders}. Keep one copy")
            }
            Self::Moving => format!(
                "a move between log directories is under way ({folders}). Start Kafka again, and let it finish"
            ),
            Self::OtherId => format!(
                "the {TOPIC_ID_FILE} of these folders does not have the topic id that ZooKeeper has: {folders}. If a \
                 folder belongs to the present topic of that name, delete that file. If not, move the folder away"
            ),
            Self::Newer => format!(
                "these folders have seen a later leader epoch than ZooKeeper has: {folders}. So this ZooKeeper is out \
                 of date, or they belong to an earlier topic of that name. Check --zookeeper, or move them away"
            ),
        }
    }
}

#[derive(Default)]
pub(super) struct Folders {
    pub replicas: usize,
    pub strays: Vec<String>,
    /// From before Kafka 2.8, or from a cluster with an `inter.broker.protocol.version` below that.
    without_id: Vec<(PathBuf, TopicId)>,
}

impl Folders {
    pub async fn examine(
        disk: &Disk,
        config: &NodeConfig,
        image: &Image,
        obstacles: &mut Vec<String>,
    ) -> io::Result<Self> {
        let (mut folders, mut doubts) = (Self::default(), BTreeMap::<Doubt, Vec<String>>::new());
        let mut found = list(disk, if config.roles.broker { &config.storage.log_dirs } else { &[] }).await?;
        let id = config.node_id;
        for (topic, index, partition) in image.partitions().filter(|(.., it)| it.replicas.contains(&id)) {
            let name = format!("{}-{index}", topic.name);
            let has_been_led = partition.leader.is_some() || partition.leader_epoch > LeaderEpoch(0);
            let doubt = match &found.remove(&name).unwrap_or_default()[..] {
                _ if !config.roles.broker => Some(Doubt::NotABroker),
                [] => (has_been_led && partition.isr.contains(&id)).then_some(Doubt::Missing),
                [path] => folders.take(disk, path, topic.id, partition).await?,
                _ => Some(Doubt::Doubled),
            };
            if let Some(doubt) = doubt {
                doubts.entry(doubt).or_default().push(name);
            }
        }
        for name in found.into_keys().filter(|name| name != METADATA_FOLDER) {
            match name.rsplit_once('-') {
                Some((_, "future")) => doubts.entry(Doubt::Moving).or_default().push(name),
                Some((_, index)) if index.parse::<u32>().is_ok() => folders.strays.push(name),
                _ => {}
            }
        }
        obstacles.extend(doubts.into_iter().map(|(doubt, names)| doubt.explain(&abridge(names))));
        Ok(folders)
    }

    async fn take(
        &mut self,
        disk: &Disk,
        path: &Path,
        id: TopicId,
        partition: &Partition,
    ) -> io::Result<Option<Doubt>> {
        self.replicas += 1;
        let stored = read_if_present(disk, &path.join(TOPIC_ID_FILE)).await?.unwrap_or_default();
        match stored_id(&stored) {
            Some(TopicId::ZERO) => {
                disk.check_access(path, Access::Directory).await?;
                self.without_id.push((path.join(TOPIC_ID_FILE), id));
            }
            Some(stored) if stored == id => {}
            _ => return Ok(Some(Doubt::OtherId)),
        }
        let epochs = read_if_present(disk, &path.join(EPOCHS_FILE)).await?.unwrap_or_default();
        Ok((last_epoch(&epochs) > Some(partition.leader_epoch)).then_some(Doubt::Newer))
    }

    pub async fn write_ids(&self, disk: &Disk) -> klamm_log::Result<()> {
        let writes = stream::iter(self.without_id.iter().cloned()).map(|(path, id)| {
            let on_disk = disk.clone();
            disk.drive(async move {
                replace_file(&on_disk, &path, format!("version: 0\ntopic_id: {id}").into()).await
            })
        });
        writes.buffer_unordered(CONCURRENT_WRITES).try_collect().await
    }
}

/// The folders in `dirs`, by name.
async fn list(disk: &Disk, dirs: &[PathBuf]) -> io::Result<BTreeMap<String, Vec<PathBuf>>> {
    let mut found = BTreeMap::<_, Vec<_>>::new();
    for dir in dirs {
        if disk.exists(dir).await? {
            for entry in disk.list(dir).await?.into_iter().filter(|entry| entry.is_dir) {
                found.entry(entry.name.clone()).or_default().push(dir.join(entry.name));
            }
        }
    }
    Ok(found)
}

/// Zero if the file has no id: Kafka 2.8 makes it empty, and fills it in later. `None` if it is malformed.
fn stored_id(contents: &[u8]) -> Option<TopicId> {
    if contents.trim_ascii().is_empty() {
        return Some(TopicId::ZERO);
    }
    Properties::parse(contents).ok()?.get("topic_id")?.trim().parse().ok()
}

/// `None` for a file without entries, and for a damaged one, which a start rebuilds.
fn last_epoch(contents: &[u8]) -> Option<LeaderEpoch> {
    let (epoch, _start) =
        str::from_utf8(contents).ok()?.trim_end().lines().next_back()?.trim().split_once(' ')?;
    epoch.parse().ok().map(LeaderEpoch)
}
