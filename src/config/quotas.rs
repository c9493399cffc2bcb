//! The windows over which quotas are measured, and the limit on how fast connections are accepted.

use std::time::Duration;

use crate::layers::Layers;
use crate::table::Key;
use crate::table::broker::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct QuotaConfig {
    /// The number of samples, and the length of each.
    pub window: (u32, Duration),
    /// The same for the rate of controller mutations.
    pub controller_window: (u32, Duration),
    /// In connections a second, for the whole broker. `None` is no limit.
    pub connection_rate: Option<u32>,
}

impl QuotaConfig {
    pub(crate) fn read(layers: &Layers) -> Self {
        let window = |samples: Key<i32>, seconds: Key<i32>| {
            (
                layers.get(samples).unsigned_abs(),
                Duration::from_secs(layers.get(seconds).unsigned_abs().into()),
            )
        };
        Self {
            window: window(QUOTA_WINDOW_NUM, QUOTA_WINDOW_SIZE_SECONDS),
            controller_window: window(CONTROLLER_QUOTA_WINDOW_NUM, CONTROLLER_QUOTA_WINDOW_SIZE_SECONDS),
            connection_rate: connection_rate(layers.get(MAX_CONNECTION_CREATION_RATE)),
        }
    }
}

pub(crate) fn connection_rate(per_second: i32) -> Option<u32> {
    (per_second != i32::MAX).then_some(per_second.unsigned_abs())
}
