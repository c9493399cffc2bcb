//! Committed offsets: how they are kept, committed, fetched and removed.

mod commit;
mod fetch;
mod removal;
mod store;

pub(crate) use self::store::OffsetStore;
