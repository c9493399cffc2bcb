//! Changing quotas and a broker's limits, over a [`Connection`].

use klamm_protocol::ErrorCode;
use klamm_protocol::messages::*;

use super::{Connection, only, rest};

/// `None` as the name is the default, and as the value removes the quota.
pub fn quota_request(
    kind: &str,
    name: Option<&str>,
    key: &str,
    value: Option<f64>,
) -> AlterClientQuotasRequest {
    let entity = vec![QuotaEntityPart { entity_type: kind.into(), entity_name: name.map(Into::into) }];
    let ops = vec![QuotaOp { key: key.into(), value: value.unwrap_or_default(), remove: value.is_none() }];
    AlterClientQuotasRequest { entries: vec![AlterClientQuotasEntry { entity, ops }], ..rest() }
}

pub fn tune_request(broker: i32, settings: &[(&str, &str)]) -> IncrementalAlterConfigsRequest {
    let configs = settings.iter().map(|&(name, value)| IncrementalAlterableConfig {
        name: name.into(),
        config_operation: 0,
        value: Some(value.into()),
    });
    let resource = IncrementalAlterConfigsResource {
        resource_type: 4,
        resource_name: broker.to_string(),
        configs: configs.collect(),
    };
    IncrementalAlterConfigsRequest { resources: vec![resource], ..rest() }
}

impl Connection {
    #[track_caller]
    pub fn set_quota(&mut self, kind: &str, name: Option<&str>, key: &str, value: Option<f64>) {
        let result = only(self.call(&quota_request(kind, name, key, value)).entries);
        assert_eq!(result.error_code, ErrorCode::NONE, "{:?}", result.error_message);
    }

    /// Sets overrides of the broker that this is connected to. The error is the message of a refusal.
    pub fn tune(&mut self, broker: i32, settings: &[(&str, &str)]) -> Result<(), String> {
        let result = only(self.call(&tune_request(broker, settings)).responses);
        if result.error_code.is_ok() { Ok(()) } else { Err(result.error_message.unwrap_or_default()) }
    }
}
