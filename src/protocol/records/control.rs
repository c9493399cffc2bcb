//! The values of control records: transaction markers, and the quorum's own records.

use crate::codec::Wire;
use crate::{DirectoryId, NodeId};

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0")]
pub struct EndTxnMarker {
    pub coordinator_epoch: i32,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0-1", flexible = "0+")]
pub struct LeaderChangeMessage {
    pub version: i16,
    pub leader_id: NodeId,
    pub voters: Vec<LeaderChangeVoter>,
    pub granting_voters: Vec<LeaderChangeVoter>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct LeaderChangeVoter {
    pub voter_id: NodeId,
    #[wire(versions = "1+")]
    pub voter_directory_id: DirectoryId,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0", flexible = "0+")]
pub struct SnapshotHeaderRecord {
    pub version: i16,
    pub last_contained_log_timestamp: i64,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0", flexible = "0+")]
pub struct SnapshotFooterRecord {
    pub version: i16,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0", flexible = "0+")]
pub struct KRaftVersionRecord {
    pub version: i16,
    pub kraft_version: i16,
}

#[derive(Clone, Debug, PartialEq, Wire)]
#[wire(versions = "0", flexible = "0+")]
pub struct VotersRecord {
    pub version: i16,
    pub voters: Vec<VotersVoter>,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct VotersVoter {
    pub voter_id: NodeId,
    pub voter_directory_id: DirectoryId,
    pub endpoints: Vec<VotersEndpoint>,
    pub kraft_version_feature: VotersKRaftVersionFeature,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct VotersEndpoint {
    pub name: String,
    pub host: String,
    pub port: u16,
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct VotersKRaftVersionFeature {
    pub min_supported_version: i16,
    pub max_supported_version: i16,
}
