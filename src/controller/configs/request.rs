//! AlterConfigs and IncrementalAlterConfigs as one kind of request.

use klamm_config::Change;
use klamm_protocol::messages::*;
use klamm_protocol::{ErrorCode, Refusal};

use crate::Refuse;
use crate::refuse::message_of;
use crate::topics::{MAX_RECORDS_PER_REQUEST, refuse_each, repeated};

/// The operation that gives a setting a value.
pub const SET: i8 = 0;

/// It has no `Debug`, because its values may be secrets.
pub struct Alteration {
    pub resources: Vec<IncrementalAlterConfigsResource>,
    /// Whether each resource loses the overrides that are not named, as with AlterConfigs.
    pub replaces: bool,
    pub validate_only: bool,
}

impl Alteration {
    /// The change to each resource, in order. A request that is too large fails as a whole.
    pub fn changes(&self) -> Result<Vec<Result<Change<'_>, Refusal>>, Refusal> {
        let size: usize = self.resources.iter().map(|resource| resource.configs.len().max(1)).sum();
        if size > MAX_RECORDS_PER_REQUEST {
            let message =
                format!("One request may change at most {MAX_RECORDS_PER_REQUEST} settings. Split it.");
            return Err(Refusal::new(ErrorCode::POLICY_VIOLATION, message));
        }
        let twice = repeated(self.resources.iter().map(|it| (it.resource_type, it.resource_name.as_str())));
        let changes = self.resources.iter().map(|resource| {
            if twice.contains(&(resource.resource_type, resource.resource_name.as_str())) {
                let message = "The request names this resource more than once.";
                return Err(Refusal::new(ErrorCode::INVALID_REQUEST, message));
            }
            Change::read(resource, self.replaces)
        });
        Ok(changes.collect())
    }

    /// Takes one outcome for each resource.
    pub fn answer(&self, outcomes: Vec<Result<(), Refusal>>) -> Vec<AlterConfigsResourceResponse> {
        let outcomes = self.resources.iter().zip(outcomes);
        outcomes.map(|(resource, outcome)| result(resource, outcome.err().as_ref())).collect()
    }

    pub fn refuse(&self, refusal: &Refusal) -> Vec<AlterConfigsResourceResponse> {
        refuse_each(&self.resources, refusal, |resource, refusal| result(resource, Some(refusal)))
    }
}

fn result(
    resource: &IncrementalAlterConfigsResource,
    refusal: Option<&Refusal>,
) -> AlterConfigsResourceResponse {
    AlterConfigsResourceResponse {
        error_code: refusal.map_or(ErrorCode::NONE, |refusal| refusal.code),
        error_message: refusal.and_then(message_of),
        resource_type: resource.resource_type,
        resource_name: resource.resource_name.clone(),
    }
}

impl From<IncrementalAlterConfigsRequest> for Alteration {
    fn from(
        IncrementalAlterConfigsRequest { resources, validate_only }: IncrementalAlterConfigsRequest,
    ) -> Self {
        Self { resources, replaces: false, validate_only }
    }
}

impl From<Alteration> for IncrementalAlterConfigsRequest {
    fn from(Alteration { resources, validate_only, .. }: Alteration) -> Self {
        Self { resources, validate_only }
    }
}

impl From<AlterConfigsRequest> for Alteration {
    fn from(request: AlterConfigsRequest) -> Self {
        let set = |AlterableConfig { name, value }| IncrementalAlterableConfig {
            name,
            config_operation: SET,
            value,
        };
        let resources = request.resources.into_iter().map(|resource| IncrementalAlterConfigsResource {
            resource_type: resource.resource_type,
            resource_name: resource.resource_name,
            configs: resource.configs.into_iter().map(set).collect(),
        });
        Self { resources: resources.collect(), replaces: true, validate_only: request.validate_only }
    }
}

impl From<Alteration> for AlterConfigsRequest {
    fn from(alteration: Alteration) -> Self {
        let value = |IncrementalAlterableConfig { name, value, .. }| AlterableConfig { name, value };
        let resources = alteration.resources.into_iter().map(|resource| AlterConfigsResource {
            resource_type: resource.resource_type,
            resource_name: resource.resource_name,
            configs: resource.configs.into_iter().map(value).collect(),
        });
        Self { resources: resources.collect(), validate_only: alteration.validate_only }
    }
}

impl Refuse for IncrementalAlterConfigsRequest {
    fn refuse(&self, refusal: &Refusal) -> Self::Response {
        let responses = Alteration::from(self.clone()).refuse(refusal);
        IncrementalAlterConfigsResponse { responses, ..Default::default() }
    }
}

impl Refuse for AlterConfigsRequest {
    fn refuse(&self, refusal: &Refusal) -> Self::Response {
        AlterConfigsResponse {
            responses: Alteration::from(self.clone()).refuse(refusal),
            ..Default::default()
        }
    }
}
