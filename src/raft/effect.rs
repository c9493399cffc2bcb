//! What the rules ask of their driver, and what they show to the simulator.

use bytes::Bytes;
use klamm_protocol::{LeaderEpoch, NodeId, Offset};

use crate::{
    Chunk, ElectionState, Endpoint, ExchangeId, FetchSnapshot, LogEnd, ReplicaKey, Request, Response,
    RoleName, Ticket,
};

/// What the driver has to do next, and to finish before it polls again.
#[derive(Debug)]
#[must_use]
pub enum Effect {
    /// Replace `quorum-state`, sync it, and answer with [`Raft::handle_state_synced`](crate::Raft::handle_state_synced).
    StoreState(Unsynced),
    /// Add these whole batches to the log, unaltered.
    Write(Bytes),
    /// Sync the log, and answer with [`Raft::handle_log_synced`](crate::Raft::handle_log_synced).
    Sync,
    /// Cut the log here, durably, and answer with [`Raft::handle_truncated`](crate::Raft::handle_truncated).
    Truncate(Offset),
    /// Add this to the snapshot that is being fetched. Once it is whole and sound, put it in place of the log and
    /// answer with [`Raft::handle_snapshot_installed`](crate::Raft::handle_snapshot_installed).
    StoreChunk(Chunk),
    /// Start this request, in place of any other to the same peer. Its end, which must come, is told to
    /// [`Raft::handle_outcome`](crate::Raft::handle_outcome).
    Send {
        id: ExchangeId,
        to: Endpoint,
        request: Request,
    },
    Reply(Ticket, Response),
    /// Reply, with the batches from offset `from` as the response's records.
    ReplyWithRecords {
        ticket: Ticket,
        response: Response,
        from: Offset,
        max_bytes: usize,
    },
    /// Reply, with what `wanted` asks for as the response's body.
    ReplyWithChunk {
        ticket: Ticket,
        response: Response,
        wanted: FetchSnapshot,
    },
    /// Tell the operator. It may come again and again.
    Notice(Notice),
}

/// An election state on its way to disk.
#[derive(Debug)]
pub struct Unsynced(pub(crate) ElectionState);

impl Unsynced {
    pub fn state(&self) -> &ElectionState {
        &self.0
    }

    /// The driver's word that the state would now survive a power loss.
    pub fn synced(self) -> Synced {
        Synced(self.0)
    }
}

/// Proof that an election state is durable.
#[derive(Debug)]
pub struct Synced(pub(crate) ElectionState);

/// Something that a sound quorum never shows. It was not acted on.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Notice {
    #[error(
        "node {claimed} is said to lead epoch {epoch}, which node {known} won. Check that every controller has the \
         same voters, and that only one node was formatted with --standalone"
    )]
    TwoLeaders { epoch: LeaderEpoch, known: NodeId, claimed: NodeId },
    #[error(
        "another process takes part in the quorum as node {0}, which is this node's id. Give this node a node.id of its own"
    )]
    DuplicateId(NodeId),
    #[error(
        "the leader's metadata log differs from this node's at offset {at}, but this one is committed up to \
         {committed}, so it is kept. If the cluster was formatted anew, format this node's directories too"
    )]
    CommittedDiffers { at: Offset, committed: Offset },
    #[error(
        "this node's metadata log is not a copy of the leader's, which has no batch that starts at offset {0}. If this \
         node was formatted with --standalone to join a cluster, empty its directories and format them with \
         --no-initial-controllers"
    )]
    NotACopy(Offset),
    #[error(
        "this node's import from ZooKeeper has the fingerprint {own}, but the quorum's leader has imported {leaders}. \
         If no broker has served yet, stop all nodes, remove __cluster_metadata-0 on each, and run `klamm storage \
         import-zookeeper` again. If one has, remove that folder on this node only, which then fetches the quorum's"
    )]
    OtherImport { own: Offset, leaders: Offset },
    #[error(
        "this node was imported from ZooKeeper, but the quorum's leader was not, and knows none of the topics. Stop \
         all nodes, remove __cluster_metadata-0 on each controller, and run `klamm storage import-zookeeper` there"
    )]
    NotImported,
    #[error("the leader's reply is not stored: {0}")]
    BadReply(String),
    #[error(
        "the quorum lists node {} with another directory id, or at another node's address. If its disk was \
         replaced, remove the old voter and add the new one with kafka-metadata-quorum.sh", .0.id
    )]
    WrongVoter(ReplicaKey),
    #[error(
        "the leader will not list this node's endpoints among the voters. Check that the first of \
         controller.listener.names is the same on every controller"
    )]
    ChangeRefused,
}

/// The facts that the simulator's checkers work from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    /// The node may not have acted in the role yet: it does so only after [`Event::Stored`].
    Entered {
        node: NodeId,
        epoch: LeaderEpoch,
        role: RoleName,
        leader: Option<NodeId>,
        log_end: LogEnd,
    },
    /// This epoch, leader and vote are durable.
    Stored {
        node: NodeId,
        state: ElectionState,
    },
    /// A batch is on its way into the log.
    Appended {
        node: NodeId,
        base: Offset,
        end: LogEnd,
        crc: u32,
        role: RoleName,
    },
    Synced {
        node: NodeId,
        end: Offset,
    },
    Truncated {
        node: NodeId,
        end: Offset,
    },
    /// The node's high watermark has risen.
    Committed {
        node: NodeId,
        epoch: LeaderEpoch,
        end: Offset,
        role: RoleName,
    },
    /// A voters record is on its way into the log.
    VotersChanged {
        node: NodeId,
        offset: Offset,
        voters: Vec<ReplicaKey>,
        role: RoleName,
    },
    /// A snapshot is durable. One that was `fetched` has replaced the log.
    Snapshot {
        node: NodeId,
        id: LogEnd,
        fetched: bool,
    },
}
