//! AlterUserScramCredentials (KIP-554). A broker answers once logins on it follow the change.

use std::collections::BTreeSet;
use std::sync::Arc;

use klamm_controller::{Controller, Decision, Turn};
use klamm_protocol::messages::{
    AlterUserScramCredentialsRequest, AlterUserScramCredentialsResponse, ScramCredentialUpsertion,
};
use klamm_protocol::records::metadata::UserScramCredentialRecord;
use klamm_protocol::{ErrorCode, Refusal};
use klamm_security::scram::{ITERATIONS, Scram};

use super::acls::forward_checked;
use super::decisions::ForController;
use super::forward::{deadline_after, wait_to_see};
use super::{Broker, Call};

pub(super) async fn handle(
    broker: Arc<Broker>,
    call: Call,
    request: AlterUserScramCredentialsRequest,
) -> AlterUserScramCredentialsResponse {
    let response = forward_checked(&broker, &call, &request).await;
    let changed =
        BTreeSet::from_iter(response.results.iter().filter(|it| it.error_code.is_ok()).map(|it| &it.user));
    let deleted = Vec::from_iter(request.deletions.iter().filter(|it| changed.contains(&it.name)));
    let stored =
        Vec::from_iter(request.upsertions.iter().filter(|it| changed.contains(&it.name)).flat_map(derive));
    wait_to_see(&broker, deadline_after(0), |image| {
        deleted.iter().all(|it| image.scram_credential(&it.name, it.mechanism).is_none())
            && stored.iter().all(|it| image.scram_credential(&it.name, it.mechanism) == Some(it))
    })
    .await;
    response
}

impl ForController for AlterUserScramCredentialsRequest {
    fn decide(&self, controller: &mut Controller, _: i16, turn: Turn) -> Decision<Self::Response> {
        controller.alter_credentials(self, derive, turn)
    }
}

fn derive(new: &ScramCredentialUpsertion) -> Result<UserScramCredentialRecord, Refusal> {
    let scram =
        Scram::numbered(new.mechanism).filter(|_| ITERATIONS.contains(&new.iterations)).ok_or_else(|| {
            let message =
                format!("A credential has from {} to {} iterations.", ITERATIONS.start(), ITERATIONS.end());
            Refusal::new(ErrorCode::UNACCEPTABLE_CREDENTIAL, message)
        })?;
    Ok(scram.credential(&new.name, &new.salt, new.iterations, &new.salted_password))
}
