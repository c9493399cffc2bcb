//! What a node does with a change of broker settings before it goes to the controller.

use std::sync::Arc;

use klamm_config::security::Protection;
use klamm_config::{Change, MAX_VALUE_BYTES, NodeConfig, ResourceKind, SecretsConfig};
use klamm_protocol::messages::IncrementalAlterConfigsResource;
use klamm_protocol::{ErrorCode, Refusal};

use super::Settings;
use super::supply::Supplier;
use super::vault::Vault;

impl Settings {
    /// Refuses a change to this node's overrides, or to the cluster's, that this node could not run with.
    pub async fn vet(&self, change: &Change<'_>) -> Result<(), Refusal> {
        let current = self.current();
        let after = current.stored_after(change)?;
        let (mut supplier, mut supplied) = (Supplier::new(self.disk.clone()), current.still_supplied(&after));
        for need in current.needs(&after) {
            // Only what the change names is judged. For the rest, the node keeps what it last read if it has to.
            let is_given = change.gives(&need.written, &after);
            if !is_given && supplied.contains_key(&need.written) {
                continue;
            }
            match supplier.value(&need).await {
                Ok(value) => drop(supplied.insert(need.written, value)),
                Err(why) if is_given || current.runs_with(&need.written) => {
                    return Err(refusal(format!("{}: {why}.", need.name.escape_debug())));
                }
                Err(_) => {}
            }
        }
        let proposed = current.check_for_node(change, after, supplied)?;
        let is_named = |protection: &Protection| change.edits.keys().any(|key| protection.acts_on(key));
        let vetted = self.security.vet((&current, &proposed), is_named).await;
        vetted.map_err(|error| refusal(format!("Nothing was changed, because of {error}.")))?;
        let serving = self.stand_in().unwrap_or_else(|| Arc::clone(&current));
        crate::node::vet(&current, &serving, &proposed, &self.open_ports.get()).await.map_err(refusal)
    }

    /// A change may ask for these, though they cannot be bound now.
    pub fn set_open_ports(&self, ports: Vec<u16>) {
        self.open_ports.set(ports);
    }

    /// The configuration whose listeners serve, while those of the current one cannot be bound.
    pub fn stand_in(&self) -> Option<Arc<NodeConfig>> {
        Option::clone(&self.stand_in.get())
    }

    pub fn set_stand_in(&self, config: Option<Arc<NodeConfig>>) {
        self.stand_in.set(config);
    }

    /// A client's change as the controller is to store it.
    pub fn seal(
        &self,
        resource: &IncrementalAlterConfigsResource,
    ) -> Result<IncrementalAlterConfigsResource, Refusal> {
        let mut sealed = resource.clone();
        let is_broker = resource.resource_type == ResourceKind::Broker as i8;
        for config in sealed.configs.iter_mut().filter(|it| is_broker && SecretsConfig::is_password(&it.name))
        {
            let Some(text) = &mut config.value else { continue };
            let name = config.name.escape_debug();
            // Stored as it is, a value that no secret opens would stop the next start.
            if Vault::is_sealed(text) {
                return Err(refusal(format!(
                    "{name}: this is an encrypted value; give the password itself."
                )));
            }
            *text = self.vault.seal(&config.name, text);
            if text.len() > MAX_VALUE_BYTES {
                return Err(refusal(format!(
                    "{name}: as it is stored, the value is over {MAX_VALUE_BYTES} bytes."
                )));
            }
        }
        Ok(sealed)
    }
}

fn refusal(message: String) -> Refusal {
    Refusal::new(ErrorCode::INVALID_REQUEST, message)
}
