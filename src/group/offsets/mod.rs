//! Committed offsets: how they are kept, committed, fetched and removed.

mod commit;
mod fetch;
mod removal;
mod store;

pub(crate) use self::commit::is_anonymous;
pub use self::commit::{Committer, Producer};
pub use self::fetch::Progress;
pub(crate) use self::store::OffsetStore;
