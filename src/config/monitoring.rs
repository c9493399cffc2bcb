//! Where a node's metrics go.

use std::time::Duration;

use klamm_clock::millis;

use crate::address::Address;
use crate::error::{ConfigError, abridge, quote};
use crate::layers::Layers;
use crate::table::broker::*;
use crate::value::trim;

pub(crate) const JAVA_REPORTERS: &str = "metric.reporters";
const JMX_REPORTER: &str = "org.apache.kafka.common.metrics.JmxReporter";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MonitoringConfig {
    pub http_listener: Option<Address>,
    /// Whether that listener serves `/metrics`.
    pub prometheus: bool,
    /// How often a line of metrics is logged. `None` is never.
    pub log_interval: Option<Duration>,
}

impl MonitoringConfig {
    pub(crate) fn read(layers: &Layers) -> Result<Self, ConfigError> {
        let address = layers.optional(KLAMM_HTTP_LISTENER).filter(|text| !text.is_empty());
        let http_listener = address.map(|text| text.parse()).transpose().map_err(|reason| {
            layers.error(KLAMM_HTTP_LISTENER.name, format!("expected HOST:PORT, but {reason}"))
        })?;
        let reporters = layers.get(KLAMM_METRIC_REPORTERS);
        let has = |name| reporters.iter().any(|listed| listed == name);
        Ok(Self {
            prometheus: http_listener.is_some() && has("prometheus"),
            log_interval: has("log").then(|| millis(layers.get(KLAMM_METRIC_LOG_INTERVAL_MS))),
            http_listener,
        })
    }
}

/// About a value of `metric.reporters`. Kafka's default is in many files, and is no cause for one.
pub(crate) fn java_reporters_warning(value: &str) -> Option<String> {
    let classes = Vec::from_iter(value.split(',').map(trim).filter(|it| !["", JMX_REPORTER].contains(it)));
    (!classes.is_empty()).then(|| {
        format!(
            "Klamm cannot load Java classes, so nothing is reported to these of {JAVA_REPORTERS}: {}. Set \
             klamm.http.listener for Prometheus",
            abridge(classes.into_iter().map(quote))
        )
    })
}
