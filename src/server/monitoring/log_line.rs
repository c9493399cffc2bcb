//! The reporter that logs the main figures now and then.

use klamm_config::NodeConfig;
use klamm_runtime::time::{self, Instant};
use tracing::info;

use super::Monitor;
use super::catalog::*;
use crate::settings::Settings;

static SHOWN: [&Metric; 11] = [
    &LEADERS,
    &UNDER_REPLICATED,
    &UNDER_MIN_ISR,
    &OFFLINE_REPLICAS,
    &OFFLINE_PARTITIONS,
    &ACTIVE_CONTROLLER,
    &CONNECTIONS,
    &RECORDS_IN,
    &BYTES_IN,
    &BYTES_OUT,
    &REFUSALS,
];

/// Follows `klamm.metric.reporters`, for both reporters.
pub(super) async fn report(monitor: Monitor, settings: Settings) {
    let configs = settings.configs();
    loop {
        let config = settings.current().monitoring.clone();
        monitor.counters.set_reported(config.prometheus);
        let due = config.log_interval.map_or(Instant::NEVER, |interval| time::instant() + interval);
        if time::timeout_at(due, configs.wait_for(|next: &NodeConfig| next.monitoring != config))
            .await
            .is_err()
        {
            let samples = monitor.collect().await;
            let figure =
                |it: &Metric| Some(format!("{}={}", it.name.trim_start_matches("klamm_"), samples.sum(it)?));
            info!("metrics: {}", Vec::from_iter(SHOWN.into_iter().filter_map(figure)).join(" "));
        }
    }
}
