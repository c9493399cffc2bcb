//! The three rates at which a broker copies replicas that are catching up.
//!
//! Replicas that are in sync are neither slowed nor counted, so a move gets the whole of its rate. Kafka counts them.

use std::sync::Arc;
use std::time::Duration;

use klamm_config::ThrottleRates;
use klamm_protocol::NodeId;
use klamm_runtime::sync::Mutex;
use klamm_runtime::time;

use crate::settings::Settings;

/// Whoever pauses asks again this soon, and so notices a new rate or a replica that is no longer throttled.
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

pub(crate) struct Throttles {
    pub leader: Throttle,
    pub follower: Throttle,
    pub between_dirs: Throttle,
}

/// Clones share one budget.
#[derive(Clone)]
pub(crate) struct Throttle {
    settings: Settings,
    select: fn(ThrottleRates) -> Option<u64>,
    budget: Arc<Mutex<klamm_quota::Throttle>>,
}

impl Throttles {
    pub fn new(settings: &Settings) -> Self {
        let throttle = |select| Throttle { settings: settings.clone(), select, budget: Arc::default() };
        Self {
            leader: throttle(|rates| rates.leader),
            follower: throttle(|rates| rates.follower),
            between_dirs: throttle(|rates| rates.between_dirs),
        }
    }
}

impl Throttle {
    /// The broker that it belongs to.
    pub fn node(&self) -> NodeId {
        self.settings.file().node_id
    }

    pub fn rate(&self) -> Option<u64> {
        (self.select)(self.settings.current().replication.rates)
    }

    /// How much to copy at a time. `None` while there is no rate.
    pub fn portion(&self) -> Option<usize> {
        self.rate().map(klamm_quota::Throttle::portion)
    }

    /// How long to wait before asking again. `None` if more may be copied now.
    pub fn pause(&self) -> Option<Duration> {
        let rate = self.rate()?;
        let pause = self.budget.lock().pause(rate, time::instant());
        (!pause.is_zero()).then_some(pause.min(LONGEST_PAUSE))
    }

    pub fn spend(&self, bytes: usize) {
        if let Some(rate) = self.rate() {
            self.budget.lock().spend(bytes, rate, time::instant());
        }
    }
}
