//! Voters and sets of them. A set is never empty, and holds a node id at most once.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::RangeInclusive;

use klamm_hooks::mutant;
use klamm_protocol::records::control::{
    VotersEndpoint, VotersKRaftVersionFeature, VotersRecord, VotersVoter,
};
use klamm_protocol::{DirectoryId, NodeId};

use crate::KRAFT_VERSIONS;

/// Who a replica is. The directory id tells a node from its successor on a replaced disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ReplicaKey {
    pub id: NodeId,
    /// A static quorum does not know it.
    pub directory: Option<DirectoryId>,
}

impl ReplicaKey {
    /// Whether `replica` is the one that this entry of a voter set stands for.
    pub(crate) fn admits(self, replica: Self) -> bool {
        self.id == replica.id
            && (self.directory.is_none()
                || self.directory == replica.directory
                || mutant!("voter-known-by-id-alone"))
    }
}

impl fmt::Display for ReplicaKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "id {}", self.id)?;
        self.directory.map_or(Ok(()), |directory| write!(f, ", directory id {directory}"))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endpoint {
    pub listener: String,
    pub host: String,
    pub port: u16,
}

impl Endpoint {
    /// The one of `endpoints` that belongs to `listener`.
    pub(crate) fn named<'a>(endpoints: &'a [Self], listener: &str) -> Option<&'a Self> {
        endpoints.iter().find(|endpoint| endpoint.listener.eq_ignore_ascii_case(listener))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Voter {
    pub key: ReplicaKey,
    pub endpoints: Vec<Endpoint>,
    pub(crate) kraft_versions: RangeInclusive<i16>,
}

impl Voter {
    pub fn new(id: NodeId, directory: Option<DirectoryId>, endpoints: Vec<Endpoint>) -> Self {
        Self { key: ReplicaKey { id, directory }, endpoints, kraft_versions: KRAFT_VERSIONS }
    }

    /// Whether both say the same, in whatever order they list their endpoints.
    pub(crate) fn agrees_with(&self, other: &Self) -> bool {
        (self.key, &self.kraft_versions) == (other.key, &other.kraft_versions)
            && self.endpoints.len() == other.endpoints.len()
            && self.endpoints.iter().all(|endpoint| other.endpoints.contains(endpoint))
    }

    fn from_record(voter: &VotersVoter) -> Self {
        let endpoints = voter.endpoints.iter().map(|endpoint| Endpoint {
            listener: endpoint.name.clone(),
            host: endpoint.host.clone(),
            port: endpoint.port,
        });
        let versions = &voter.kraft_version_feature;
        Self {
            key: ReplicaKey { id: voter.voter_id, directory: voter.voter_directory_id.known() },
            endpoints: endpoints.collect(),
            kraft_versions: versions.min_supported_version..=versions.max_supported_version,
        }
    }

    fn to_record(&self) -> VotersVoter {
        let endpoints = self.endpoints.iter().map(|endpoint| VotersEndpoint {
            name: endpoint.listener.clone(),
            host: endpoint.host.clone(),
            port: endpoint.port,
        });
        VotersVoter {
            voter_id: self.key.id,
            voter_directory_id: self.key.directory.unwrap_or(DirectoryId::ZERO),
            endpoints: endpoints.collect(),
            kraft_version_feature: VotersKRaftVersionFeature {
                min_supported_version: *self.kraft_versions.start(),
                max_supported_version: *self.kraft_versions.end(),
            },
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum VoterSetError {
    #[error("the list of voters is empty")]
    Empty,
    #[error("the list of voters names node {0} twice")]
    Duplicate(NodeId),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VoterSet(BTreeMap<NodeId, Voter>);

impl VoterSet {
    pub fn new(voters: impl IntoIterator<Item = Voter>) -> Result<Self, VoterSetError> {
        let mut by_id = BTreeMap::new();
        for voter in voters {
            if let Some(twin) = by_id.insert(voter.key.id, voter) {
                return Err(VoterSetError::Duplicate(twin.key.id));
            }
        }
        if by_id.is_empty() { Err(VoterSetError::Empty) } else { Ok(Self(by_id)) }
    }

    pub(crate) fn from_record(record: &VotersRecord) -> Result<Self, VoterSetError> {
        Self::new(record.voters.iter().map(Voter::from_record))
    }

    pub fn to_record(&self) -> VotersRecord {
        VotersRecord { voters: self.iter().map(Voter::to_record).collect(), ..Default::default() }
    }

    /// The voters, in the order of their ids.
    pub fn iter(&self) -> impl Iterator<Item = &Voter> {
        self.0.values()
    }

    pub fn ids(&self) -> impl Iterator<Item = NodeId> {
        self.0.keys().copied()
    }

    pub fn majority(&self) -> usize {
        self.0.len() / 2 + 1
    }

    pub(crate) fn get(&self, id: NodeId) -> Option<&Voter> {
        self.0.get(&id)
    }

    /// The entry that stands for `replica`.
    pub(crate) fn find(&self, replica: ReplicaKey) -> Option<&Voter> {
        self.get(replica.id).filter(|voter| voter.key.admits(replica))
    }

    /// This set with `voter` in it, in place of any entry with its node id.
    pub(crate) fn with(&self, voter: Voter) -> Self {
        let mut voters = self.clone();
        voters.0.insert(voter.key.id, voter);
        voters
    }

    /// This set without node `id`, unless that would empty it.
    pub(crate) fn without(&self, id: NodeId) -> Option<Self> {
        Self::new(self.iter().filter(|voter| voter.key.id != id).cloned()).ok()
    }
}
