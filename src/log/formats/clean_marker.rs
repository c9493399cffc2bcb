//! `.kafka_cleanshutdown`: every log of the directory is synced, and by which broker epoch (KIP-966).

use klamm_protocol::BrokerEpoch;

pub(crate) fn render(epoch: Option<BrokerEpoch>) -> String {
    format!(r#"{{"version":0,"brokerEpoch":{}}}"#, epoch.unwrap_or(BrokerEpoch::NONE))
}

/// Older releases of Kafka leave the file empty. It still marks a clean stop.
pub(crate) fn parse(contents: &[u8]) -> Option<BrokerEpoch> {
    let marker: serde_json::Value =
        serde_json::from_str(&super::lines(contents)?.collect::<String>()).ok()?;
    BrokerEpoch(marker.get("brokerEpoch")?.as_i64()?).known()
}
