//! Stories of whole quorums, wired together in memory.

mod elections;
mod quorum;
mod replication;
mod voters;

use std::time::Duration;

use klamm_protocol::{DirectoryId, ErrorCode, LeaderEpoch, NodeId, Offset, Uuid};

use self::quorum::Quorum;
use crate::*;

const LISTENER: &str = "CONTROLLER";
const FETCH_TIMEOUT: Duration = Duration::from_secs(2);
/// Far less than any timeout, so whatever happens within it waited for none.
const MOMENT: Duration = Duration::from_millis(200);
/// Several of every timeout.
const LONG: Duration = Duration::from_secs(20);

/// A node listens on the port that is its id, unless a story moves it.
fn endpoint(port: i32) -> Endpoint {
    Endpoint { listener: LISTENER.into(), host: "host".into(), port: port as u16 }
}

fn voter(id: i32) -> Voter {
    Voter::new(NodeId(id), Some(DirectoryId(Uuid(1000 + u128::from(id.unsigned_abs())))), vec![endpoint(id)])
}

fn end(offset: i64, epoch: i32) -> LogEnd {
    LogEnd { offset: Offset(offset), epoch: LeaderEpoch(epoch) }
}

fn ballot(candidate: i32, epoch: i32, log_end: LogEnd) -> Request {
    let (epoch, candidate) = (LeaderEpoch(epoch), voter(candidate).key);
    Request::Vote(Ballot { epoch, candidate, voter: None, log_end, pre_vote: false })
}

fn fetch(replica: i32, epoch: i32, from: LogEnd) -> Request {
    let (epoch, replica) = (LeaderEpoch(epoch), voter(replica).key);
    let (high_watermark, max_wait) = (Offset(0), Duration::ZERO);
    Request::Fetch(Fetch { epoch, replica, from, high_watermark, max_wait, max_bytes: 1 << 20 })
}
