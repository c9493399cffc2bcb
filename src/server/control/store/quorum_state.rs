//! The `quorum-state` file: one line of JSON, in version 0 for a static quorum and 1 for a dynamic one.

use std::io;
use std::path::Path;

use klamm_log::replace_file;
use klamm_protocol::{DirectoryId, LeaderEpoch, NodeId};
use klamm_raft::{ElectionState, Membership, ReplicaKey, Synced, Unsynced, VoterSet};
use klamm_runtime::fs::Disk;
use serde::{Deserialize, Serialize};

use crate::control::ControlError;

const FILE: &str = "quorum-state";
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// The fields of both versions, in Kafka's order. Those that are `None` are not written.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Stored {
    #[serde(skip_serializing_if = "Option::is_none")]
    cluster_id: Option<String>,
    leader_id: i32,
    leader_epoch: i32,
    voted_id: i32,
    #[serde(skip_serializing_if = "Option::is_none")]
    voted_directory_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    applied_offset: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    current_voters: Option<Vec<StoredVoter>>,
    #[serde(rename = "data_version")]
    data_version: i16,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct StoredVoter {
    voter_id: i32,
}

pub(super) async fn read(disk: &Disk, folder: &Path) -> Result<Option<ElectionState>, ControlError> {
    let path = folder.join(FILE);
    let text = match disk.read(&path).await {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        text => text?,
    };
    // The last process may have died between its rename and this sync, and its vote is about to be given again.
    disk.sync_dir(folder).await?;
    parse(&text).map(Some).map_err(|problem| {
        let fix = "A broker, or a quorum's only voter, can do without the file: delete it and start again. \
                   Any other voter must not, until the rest have elected a new leader";
        ControlError::unreadable(&path, format!("{problem}. {fix}"))
    })
}

pub(super) fn parse(text: &[u8]) -> Result<ElectionState, String> {
    let text = text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text);
    let stored: Stored = serde_json::from_slice(text).map_err(|error| error.to_string())?;
    if !(0..=1).contains(&stored.data_version) {
        return Err(format!("it has version {}, and Klamm knows 0 and 1", stored.data_version));
    }
    let directory = stored.voted_directory_id.map(|id| id.parse::<DirectoryId>()).transpose();
    let directory = directory.map_err(|error| error.to_string())?.and_then(DirectoryId::known);
    Ok(ElectionState {
        epoch: LeaderEpoch(stored.leader_epoch),
        leader: NodeId(stored.leader_id).known(),
        vote: NodeId(stored.voted_id).known().map(|id| ReplicaKey { id, directory }),
    })
}

/// The only place that turns an [`Unsynced`] into a [`Synced`].
pub async fn store(
    disk: &Disk,
    folder: &Path,
    unsynced: Unsynced,
    text: Vec<u8>,
) -> Result<Synced, ControlError> {
    replace_file(disk, &folder.join(FILE), text.into()).await?;
    Ok(unsynced.synced())
}

/// The file's contents for `state`, in the version that the quorum's `kraft.version` calls for.
pub fn render(state: &ElectionState, membership: &Membership) -> Vec<u8> {
    let is_static = membership.kraft_version() == 0;
    let voters = membership.voters().into_iter().flat_map(VoterSet::ids);
    let voted_directory = state.vote.and_then(|vote| vote.directory).unwrap_or(DirectoryId::ZERO);
    let stored = Stored {
        // Kafka never reads these two, and writes exactly this.
        cluster_id: is_static.then(String::new),
        applied_offset: is_static.then_some(0),
        leader_id: state.leader.unwrap_or(NodeId::NONE).0,
        leader_epoch: state.epoch.0,
        voted_id: state.vote.map_or(NodeId::NONE, |vote| vote.id).0,
        voted_directory_id: (!is_static).then(|| voted_directory.to_string()),
        current_voters: is_static.then(|| voters.map(|id| StoredVoter { voter_id: id.0 }).collect()),
        data_version: (!is_static).into(),
    };
    serde_json::to_vec(&stored).expect("numbers and strings always serialise")
}
