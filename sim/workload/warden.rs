//! Changes the guests' ACLs and SCRAM passwords. What is acknowledged has to be in the metadata (M5).

use klamm_metadata::Image;
use klamm_metadata::acl::{ANY, Acl, Operation, PatternType, Permission, ResourceType};
use klamm_protocol::messages::*;
use klamm_protocol::{ErrorCode, Offset};
use klamm_security::scram::Scram;

use super::{CONTROLLER_ERRORS, Role};
use crate::access::{MECHANISM, NAMES, PASSWORDS, has_password};
use crate::client::{Attempt, Client};
use crate::ghost::require;
use crate::plan::security::GUESTS;
use crate::trace;

/// With more, nearly everything would be denied.
const USUAL_ACLS: usize = 8;
const ITERATIONS: i32 = 4096;

pub struct Warden;

impl Role for Warden {
    async fn round(&mut self, client: &mut Client) -> Attempt {
        client.connect_to_any().await?;
        let (count, has_users) = {
            let oversight = client.simulation.oversight.borrow();
            let image = oversight.image();
            (
                image.acls().count(),
                GUESTS.iter().any(|user| image.scram_credential(user, MECHANISM).is_some()),
            )
        };
        if !has_users || client.rng.one_in(10) {
            change_password(client).await?;
        } else if client.rng.range(0..=2 * USUAL_ACLS) < count {
            revoke(client).await?;
        } else {
            grant(client).await?;
        }
        client.pause(400).await;
        Ok(())
    }
}

fn draw(client: &mut Client) -> AclCreation {
    use Operation::*;
    let rng = &mut client.rng;
    let (name, form) = match rng.pick(&[None, Some(PatternType::Literal), Some(PatternType::Prefixed)]) {
        Some(form) => (rng.pick(&NAMES), form),
        None => ("*", PatternType::Literal),
    };
    AclCreation {
        resource_type: rng.pick(&[ResourceType::Topic, ResourceType::Topic, ResourceType::Group]) as i8,
        resource_name: name.into(),
        resource_pattern_type: form as i8,
        principal: format!("User:{}", rng.pick(&[GUESTS[0], GUESTS[1], "*"])),
        host: rng.pick(&["*", "*", "*", "*", "192.0.2.1"]).into(),
        operation: rng.pick(&[All, All, All, Read, Write, Alter, Describe, DescribeConfigs, AlterConfigs])
            as i8,
        permission_type: rng.pick(&[Permission::Allow, Permission::Allow, Permission::Deny]) as i8,
    }
}

async fn grant(client: &mut Client) -> Attempt {
    let creations = Vec::from_iter((0..client.rng.range(1..=3)).map(|_| draw(client)));
    let since = client.simulation.oversight.borrow().metadata_end();
    let (response, _) = client.call(&CreateAclsRequest { creations: creations.clone() }).await?;
    for (wanted, result) in creations.iter().zip(response.results) {
        client.expect::<CreateAclsRequest>(result.error_code, &CONTROLLER_ERRORS)?;
        let is_it = |acl: &Acl| {
            (acl.resource_type, acl.pattern_type, acl.operation, acl.permission_type)
                == (
                    wanted.resource_type,
                    wanted.resource_pattern_type,
                    wanted.operation,
                    wanted.permission_type,
                )
                && (&acl.resource_name, &acl.principal, &acl.host)
                    == (&wanted.resource_name, &wanted.principal, &wanted.host)
        };
        confirm(client, result.error_code, since, "ACLs created", |image| image.acls().iter().any(is_it))?;
    }
    Ok(())
}

async fn revoke(client: &mut Client) -> Attempt {
    let AclCreation { principal, resource_type, permission_type, .. } = draw(client);
    let filter = DeleteAclsFilter {
        resource_type_filter: resource_type,
        resource_name_filter: None,
        pattern_type_filter: ANY,
        principal_filter: Some(principal.clone()),
        host_filter: None,
        operation: ANY,
        permission_type,
    };
    let since = client.simulation.oversight.borrow().metadata_end();
    let code =
        client.call(&DeleteAclsRequest { filters: vec![filter] }).await?.0.filter_results[0].error_code;
    client.expect::<DeleteAclsRequest>(code, &CONTROLLER_ERRORS)?;
    let is_meant = |acl: &Acl| {
        (&acl.principal, acl.resource_type, acl.permission_type)
            == (&principal, resource_type, permission_type)
    };
    confirm(client, code, since, "deletions of ACLs", |image| !image.acls().iter().any(is_meant))
}

async fn change_password(client: &mut Client) -> Attempt {
    let (name, password) = (client.rng.pick(&GUESTS), client.rng.pick(&PASSWORDS));
    let (mut request, removes) = (AlterUserScramCredentialsRequest::default(), client.rng.one_in(5));
    if removes {
        request.deletions.push(ScramCredentialDeletion { name: name.into(), mechanism: MECHANISM });
    } else {
        request.upsertions.push(ScramCredentialUpsertion {
            name: name.into(),
            mechanism: MECHANISM,
            iterations: ITERATIONS,
            salt: password.into(),
            salted_password: Scram::Sha256.salt_password(password, password.as_bytes(), ITERATIONS).into(),
        });
    }
    let since = client.simulation.oversight.borrow().metadata_end();
    let code = client.call(&request).await?.0.results[0].error_code;
    let errors = [CONTROLLER_ERRORS[0], CONTROLLER_ERRORS[1], ErrorCode::RESOURCE_NOT_FOUND];
    client.expect::<AlterUserScramCredentialsRequest>(code, &errors[..2 + usize::from(removes)])?;
    confirm(client, code, since, "passwords changed", |image| match removes {
        true => image.scram_credential(name, MECHANISM).is_none(),
        false => has_password(image, name, password),
    })
}

/// If the change is acknowledged, it `holds` for the committed metadata at some time `since` it was sent.
fn confirm(
    client: &Client,
    code: ErrorCode,
    since: Offset,
    work: &'static str,
    holds: impl Fn(&Image) -> bool,
) -> Attempt {
    let oversight = client.simulation.oversight.borrow();
    let offsets = (since.0 - 1..oversight.metadata_end().0).map(Offset);
    let is_stored = code.is_error() || offsets.filter_map(|offset| oversight.image_at(offset)).any(holds);
    require!("M5", is_stored, "one of the {work} is acknowledged, but is not in the metadata");
    trace::count_work(work, usize::from(code.is_ok()));
    Ok(())
}
