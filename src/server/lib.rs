//! A Klamm node: request handlers, drivers, start and stop.
//!
//! [`run`] is the one entry, for the daemon and the simulator alike. Nothing here knows which it is in.

mod api;
mod broker;
mod control;
mod coordinator;
mod event;
mod monitoring;
mod node;
mod quotas;
mod security;
mod settings;
pub mod storage;

pub use broker::{Fetching, ISR_CHANGE_TIMEOUT};
pub use control::Condemned;
pub use event::{DirectoryFailed, Event, MetadataRecovered, Resent};
pub use node::{Error, run};
pub use settings::loggers::{is_logged, set_log_level};
pub use settings::{Configured, Equipped, resolve_variables};
