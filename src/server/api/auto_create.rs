//! Creating a topic because a client has asked about it, or because a coordinator needs it.

use std::time::Duration;

use klamm_clock::Cooldown;
use klamm_config::NodeConfig;
use klamm_metadata::is_internal_topic;
use klamm_protocol::messages::{
    CreatableTopic, CreatableTopicConfig, CreatableTopicResult, CreateTopicsRequest,
};
use klamm_protocol::{ErrorCode, Refusal};
use klamm_runtime::sync::Mutex;
use klamm_runtime::time;
use tracing::warn;

use super::{Call, create_topics};
use crate::broker::Broker;

/// How long a request waits for its topics. After that the client asks again.
const TIMEOUT_MS: i32 = 5000;
/// Clients retry many times a second, so a failure is logged only this often.
const WARNING_INTERVAL: Duration = Duration::from_secs(10);

/// When a failure may next be logged. Internal topics have their own turn, so that others cannot drown them.
#[derive(Default)]
pub(crate) struct CreationWarnings {
    internal: Mutex<Cooldown>,
    other: Mutex<Cooldown>,
}

/// Returns once this broker's view has the topic, which is created if need be.
pub(crate) async fn ensure_topic(broker: &Broker, name: &str) -> Result<(), Refusal> {
    let exists = || broker.view().image.topic(name).is_some();
    if exists() {
        return Ok(());
    }
    let failure = create_all(broker, None, &[name]).await.pop();
    if exists() {
        return Ok(());
    }
    Err(failure
        .unwrap_or_else(|| Refusal::new(ErrorCode::REQUEST_TIMED_OUT, format!("{name} is being created."))))
}

/// Creates topics with their default settings, and waits for their leaders. Gives the failures.
pub(super) async fn create_all(broker: &Broker, call: Option<&Call>, names: &[&str]) -> Vec<Refusal> {
    let config = broker.view().config.clone();
    let topics = names.iter().map(|name| defaults_for(name, &config)).collect();
    let request = CreateTopicsRequest { topics, timeout_ms: TIMEOUT_MS, validate_only: false };
    let results = create_topics::create(broker, call, &request).await.topics.into_iter();
    let failed = results
        .filter(|result| !matches!(result.error_code, ErrorCode::NONE | ErrorCode::TOPIC_ALREADY_EXISTS));
    failed
        .inspect(|result| broker.creation_warnings.report(result, &config))
        .map(|result| Refusal::new(result.error_code, result.error_message.unwrap_or_default()))
        .collect()
}

fn defaults_for(name: &str, config: &NodeConfig) -> CreatableTopic {
    let (num_partitions, replication_factor, overrides) = match config.internal_topic(name) {
        Some(internal) => (internal.partitions, internal.replication_factor, internal.overrides),
        None => (config.topics.partitions, config.topics.replication_factor, Vec::new()),
    };
    let configs = (overrides.into_iter())
        .map(|(name, value)| CreatableTopicConfig { name: name.to_owned(), value: Some(value) })
        .collect();
    CreatableTopic {
        name: name.to_owned(),
        num_partitions,
        replication_factor,
        assignments: Vec::new(),
        configs,
    }
}

impl CreationWarnings {
    /// The client is told only to try again, so the log is where an operator learns the cause.
    fn report(&self, failure: &CreatableTopicResult, config: &NodeConfig) {
        let name = &failure.name;
        let warnings = if is_internal_topic(name) { &self.internal } else { &self.other };
        if !warnings.lock().allows(time::instant(), WARNING_INTERVAL) {
            return;
        }
        let cause = failure.error_message.clone().unwrap_or_else(|| failure.error_code.to_string());
        if failure.error_code == ErrorCode::INVALID_REPLICATION_FACTOR {
            let key = config
                .internal_topic(name)
                .map_or("default.replication.factor", |it| it.replication_factor_key);
            warn!(
                "cannot create topic {name:?}, so its clients wait. {cause} Lower {key}, or start more brokers."
            );
        } else {
            warn!("cannot create topic {name:?}, which a client asked for. {cause}");
        }
    }
}
