//! What a node does with a change of broker settings before it goes to the controller.

use klamm_config::{Change, MAX_VALUE_BYTES, ResourceKind, SecretsConfig, Supplied};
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
        let (mut supplier, mut supplied) = (Supplier::new(self.disk.clone()), Supplied::new());
        for need in current.needs(&after) {
            let value = supplier.value(&need).await;
            let value = value.map_err(|why| refusal(format!("{}: {why}.", need.name.escape_debug())))?;
            supplied.insert(need.written, value);
        }
        let proposed = current.check_for_node(change, after, supplied)?;
        crate::node::vet(&current, &proposed, &self.open_ports.get()).await.map_err(refusal)
    }

    /// A change may ask for these, though they cannot be bound now.
    pub fn set_open_ports(&self, ports: Vec<u16>) {
        self.open_ports.set(ports);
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
