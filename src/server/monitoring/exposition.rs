//! The samples of one moment, and their text in the OpenMetrics format.

use std::collections::BTreeMap;
use std::fmt;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, MetricEncoder, NoLabelSet, text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;

use super::catalog::{self, Kind, Metric};
use super::counters::Timings;

pub(super) const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

#[derive(Debug)]
struct Sample {
    labels: Vec<(&'static str, String)>,
    /// For a histogram, the sum.
    value: f64,
    buckets: Vec<(f64, u64)>,
}

#[derive(Debug, Default)]
pub(super) struct Samples(BTreeMap<&'static str, Vec<Sample>>);

impl Samples {
    pub fn add(&mut self, metric: &Metric, labels: &[&str], value: f64) {
        self.push(metric, labels, value, Vec::new());
    }

    pub fn count(&mut self, metric: &Metric, count: usize) {
        self.add(metric, &[], count as f64);
    }

    /// One that has seen nothing is left out.
    pub fn add_timings(&mut self, metric: &Metric, labels: &[&str], timings: &Timings) {
        let (sum, buckets) = timings.read();
        if buckets.iter().any(|&(_, count)| count > 0) {
            self.push(metric, labels, sum, buckets);
        }
    }

    fn push(&mut self, metric: &Metric, values: &[&str], value: f64, buckets: Vec<(f64, u64)>) {
        assert_eq!(values.len(), metric.labels.len(), "{} has its labels", metric.name);
        let labels = metric.labels.iter().copied().zip(values.iter().copied().map(str::to_owned)).collect();
        self.0.entry(metric.name).or_default().push(Sample { labels, value, buckets });
    }

    /// Over all labels. `None` if it has no sample.
    pub fn sum(&self, metric: &Metric) -> Option<f64> {
        Some(self.0.get(metric.name)?.iter().map(|sample| sample.value).sum())
    }

    pub fn into_text(self) -> String {
        let (mut registry, mut page) = (Registry::default(), String::new());
        registry.register_collector(Box::new(self));
        text::encode(&mut page, &registry).expect("a string takes any text");
        page
    }
}

impl Sample {
    fn count(&self) -> u64 {
        self.buckets.iter().map(|&(_, count)| count).sum()
    }

    fn encode(&self, kind: Kind, encoder: &mut MetricEncoder<'_>) -> fmt::Result {
        match kind {
            Kind::Gauge => encoder.encode_gauge(&self.value),
            Kind::Counter => encoder.encode_counter::<NoLabelSet, _, f64>(&self.value, None),
            Kind::Histogram => {
                encoder.encode_histogram::<NoLabelSet>(self.value, self.count(), &self.buckets, None)
            }
        }
    }
}

impl Collector for Samples {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        for metric in catalog::ALL {
            let Some(samples) = self.0.get(metric.name) else { continue };
            let kind = match metric.kind {
                Kind::Gauge => MetricType::Gauge,
                Kind::Counter => MetricType::Counter,
                Kind::Histogram => MetricType::Histogram,
            };
            let mut family = encoder.encode_descriptor(metric.name, metric.help, None, kind)?;
            for sample in samples {
                match sample.labels.is_empty() {
                    true => sample.encode(metric.kind, &mut family)?,
                    false => sample.encode(metric.kind, &mut family.encode_family(&sample.labels)?)?,
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_stays_inside_its_label() {
        let mut samples = Samples::default();
        samples.add(&catalog::CONSUMER_LAG, &["a\"} 1\nfake_metric{b=\"\\", "t"], 3.0);
        let text = samples.into_text();
        let lines = Vec::from_iter(text.lines().filter(|line| !line.starts_with('#')));
        assert_eq!(lines, [r#"klamm_consumer_lag{group="a\"} 1\nfake_metric{b=\"\\",topic="t"} 3.0"#]);
    }
}
