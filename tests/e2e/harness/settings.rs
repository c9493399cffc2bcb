//! Changing and reading the settings of any resource, over a [`Connection`].

use klamm_protocol::ErrorCode;
use klamm_protocol::messages::*;

use super::{Connection, only, rest, until};

/// A resource's type and name.
pub type Resource<'a> = (i8, &'a str);

pub const CLUSTER_DEFAULTS: Resource = (4, "");

/// A value of `None` deletes.
pub fn alter_request(
    (kind, name): Resource,
    settings: &[(&str, Option<&str>)],
) -> IncrementalAlterConfigsRequest {
    let configs = settings.iter().map(|&(name, value)| IncrementalAlterableConfig {
        name: name.into(),
        config_operation: value.is_none().into(),
        value: value.map(Into::into),
    });
    let resource = IncrementalAlterConfigsResource {
        resource_type: kind,
        resource_name: name.into(),
        configs: configs.collect(),
    };
    IncrementalAlterConfigsRequest { resources: vec![resource], ..rest() }
}

impl Connection {
    pub fn try_alter(
        &mut self,
        resource: Resource,
        settings: &[(&str, Option<&str>)],
    ) -> (ErrorCode, String) {
        let result = only(self.call(&alter_request(resource, settings)).responses);
        (result.error_code, result.error_message.unwrap_or_default())
    }

    #[track_caller]
    pub fn alter(&mut self, resource: Resource, key: &str, value: Option<&str>) {
        assert_eq!(self.try_alter(resource, &[(key, value)]), (ErrorCode::NONE, String::new()));
    }

    /// The value that is reported, if the key is and has one.
    pub fn reported(&mut self, (resource_type, name): Resource, key: &str) -> Option<String> {
        let configuration_keys = Some(vec![key.into()]);
        let resource =
            DescribeConfigsResource { resource_type, resource_name: name.into(), configuration_keys };
        let request = DescribeConfigsRequest { resources: vec![resource], ..rest() };
        only(self.call(&request).results).configs.pop()?.value
    }

    pub fn await_reported(&mut self, resource: Resource, key: &str, value: &str) {
        until("the setting is reported", || self.reported(resource, key).as_deref() == Some(value));
    }
}
