//! The rules of a partition's leader, and fetch sessions.
//!
//! Everything here is synchronous: facts and `now` go in, a decision comes out. Nothing knows of disks,
//! sockets or coordinators.

mod leader;
mod session;
mod sessions;

pub use leader::Leadership;
pub use session::{Answer, FetchKey, TopicRef, Wanted};
pub use sessions::{FetchPlan, FetchSessions, Ticket};
