//! The broker: the partitions that this node hosts, kept in step with the cluster's metadata.

mod applier;
mod backoff;
mod cleaner;
mod directories;
mod disks;
mod fetch;
mod housekeeping;
mod ignored_settings;
mod inflation;
mod isr;
mod moves;
mod partition;
mod poll;
mod throttles;
mod view;

use std::sync::Arc;

pub(crate) use applier::Applier;
pub(crate) use backoff::Backoff;
use directories::Placements;
pub(crate) use directories::report_directories;
pub(crate) use disks::watch_disks;
pub(crate) use fetch::Fetchers;
pub use fetch::Fetching;
pub(crate) use housekeeping::keep_house;
pub(crate) use ignored_settings::ignored_topic_settings;
use inflation::Inflation;
pub use isr::ISR_CHANGE_TIMEOUT;
use isr::Proposals;
pub(crate) use isr::keep_isrs;
use klamm_log::Storage;
use klamm_protocol::ErrorCode;
use klamm_replication::FetchSessions;
use klamm_runtime::sync::{Mutex, Watch};
use klamm_runtime::task::Pool;
use moves::Moves;
pub(crate) use partition::{Acks, Commit, OffsetQuery, Partition, Pass, Read, Reader, Receipt, Source};
pub(crate) use poll::{Fetcher, Poll};
use throttles::Throttles;
use tracing::error;
pub(crate) use view::View;

use crate::api::auto_create::CreationWarnings;
use crate::control::{ControllerChannel, Lifecycle, ProducerIds};
use crate::coordinator::{Couriers, Groups, Host, Transactions};
use crate::monitoring::Counters;
use crate::quotas::{self, Quotas};
use crate::settings::Settings;

/// What the handlers of a broker listener work with.
pub(crate) struct Broker {
    /// The latest view. A change shows here only once the partitions have followed it.
    pub views: Watch<View>,
    /// A change shows here just before it does in the view.
    pub settings: Settings,
    pub storage: Storage,
    /// For work that blocks or takes long.
    pub pool: Pool,
    /// For retention, which must not hold up the work of clients.
    background: Pool,
    pub inflation: Inflation,
    pub quotas: Quotas,
    pub channel: ControllerChannel,
    pub producer_ids: ProducerIds,
    pub creation_warnings: CreationWarnings,
    pub sessions: Mutex<FetchSessions>,
    pub groups: Host<Groups>,
    pub transactions: Host<Transactions>,
    pub couriers: Couriers,
    pub lifecycle: Lifecycle,
    pub moves: Moves,
    pub counters: Arc<Counters>,
    /// Set anew when a directory fails.
    failures: Watch<()>,
    placements: Placements,
    proposals: Arc<Proposals>,
    throttles: Throttles,
}

impl Broker {
    pub fn new(
        settings: Settings,
        storage: Storage,
        pool: Pool,
        background: Pool,
        channel: ControllerChannel,
        lifecycle: Lifecycle,
        counters: Arc<Counters>,
    ) -> std::io::Result<Self> {
        let config = settings.current();
        Ok(Self {
            sessions: Mutex::new(FetchSessions::new(config.limits.fetch_session_slots)),
            producer_ids: ProducerIds::new(channel.clone(), lifecycle.clone()),
            moves: Moves::default(),
            failures: Watch::default(),
            placements: Placements::default(),
            proposals: Arc::default(),
            throttles: Throttles::new(&settings),
            quotas: Quotas::new(quotas::window(config.quotas.window)),
            inflation: Inflation::start(pool.clone())?,
            background,
            counters,
            lifecycle,
            creation_warnings: CreationWarnings::default(),
            groups: Host::new(pool.clone()),
            transactions: Host::new(pool.clone()),
            couriers: Couriers::default(),
            views: Watch::new(View::empty(config, settings.security().clone())),
            settings,
            storage,
            pool,
            channel,
        })
    }

    pub fn view(&self) -> Arc<View> {
        self.views.get()
    }

    /// Saves every log's start, recovery point and high watermark.
    pub async fn checkpoint(&self) -> Result<(), ErrorCode> {
        let storage = self.storage.clone();
        partition::unbroken(async move { storage.checkpoint().await }).await.map_err(|error| {
            error!("cannot save the offset checkpoints: {error}");
            ErrorCode::KAFKA_STORAGE_ERROR
        })
    }
}
