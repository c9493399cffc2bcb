//! The rules of replication: what a leader commits, who is in sync, where a follower cuts its log, and
//! fetch sessions on both ends.
//!
//! Everything here is synchronous: facts and `now` go in, a decision comes out. Nothing knows of disks,
//! sockets or coordinators.

mod event;
mod fetcher_session;
mod leader;
mod session;
mod sessions;
mod truncation;

pub use event::{CopyRefused, Event, Fact};
pub use fetcher_session::{FetcherSession, PartitionId, Position, SessionRequest};
pub use leader::{Assignment, FollowerFetch, IsrAnswer, IsrProposal, Leadership, Registration};
pub use session::{Answer, FetchKey, TopicRef, Wanted};
pub use sessions::{FetchPlan, FetchSessions, Ticket};
pub use truncation::{Realignment, is_contradicted, is_unproven, realign, truncation_point};
