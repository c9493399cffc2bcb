//! AlterUserScramCredentials (KIP-554). A user's part of a request is carried out whole or not at all.

use std::collections::{BTreeMap, BTreeSet};

use klamm_protocol::messages::{
    AlterUserScramCredentialsRequest, AlterUserScramCredentialsResponse, AlterUserScramCredentialsResult,
    ScramCredentialUpsertion,
};
use klamm_protocol::records::metadata::{
    MetadataRecord, RemoveUserScramCredentialRecord, UserScramCredentialRecord,
};
use klamm_protocol::{ErrorCode, Refusal};

use crate::acls::check_count;
use crate::refuse::message_of;
use crate::topics::{refuse_each, repeated};
use crate::{Controller, Decision, Refuse, Turn};

const MECHANISMS: [i8; 2] = [1, 2];
const MAX_FIELD_BYTES: usize = i16::MAX as usize;

impl Controller {
    /// `derive` makes what is stored of a new credential, or refuses it.
    pub fn alter_credentials(
        &mut self,
        request: &AlterUserScramCredentialsRequest,
        derive: impl Fn(&ScramCredentialUpsertion) -> Result<UserScramCredentialRecord, Refusal>,
        turn: Turn,
    ) -> Decision<AlterUserScramCredentialsResponse> {
        if let Err(refusal) = request.check_size() {
            return self.journal.decide(turn, request.refuse(&refusal));
        }
        let mut outcomes = BTreeMap::<&str, Result<MetadataRecord, Refusal>>::new();
        for deletion in &request.deletions {
            let (name, mechanism) = (deletion.name.clone(), deletion.mechanism);
            let outcome = check(&name, mechanism, 0).and_then(|()| {
                match self.image().scram_credential(&name, mechanism) {
                    Some(_) => Ok(RemoveUserScramCredentialRecord { name, mechanism }.into()),
                    None => {
                        Err(Refusal::new(ErrorCode::RESOURCE_NOT_FOUND, "This user has no such credential."))
                    }
                }
            });
            outcomes.insert(&deletion.name, outcome);
        }
        for new in &request.upsertions {
            let outcome = check(&new.name, new.mechanism, new.salt.len()).and_then(|()| derive(new));
            outcomes.insert(&new.name, outcome.map(Into::into));
        }
        for name in repeated(users(request)) {
            let message = "One request may change only one credential of a user.";
            outcomes.insert(name, Err(Refusal::new(ErrorCode::DUPLICATE_RESOURCE, message)));
        }
        let results = outcomes.into_iter().map(|(user, outcome)| {
            result(user, outcome.map(|record| self.journal.write(record)).err().as_ref())
        });
        let response = AlterUserScramCredentialsResponse { results: results.collect(), ..Default::default() };
        self.journal.decide(turn, response)
    }
}

fn check(name: &str, mechanism: i8, salt_bytes: usize) -> Result<(), Refusal> {
    if name.is_empty() || name.len().max(salt_bytes) > MAX_FIELD_BYTES {
        let message = format!("A user needs a name, and that and the salt may have {MAX_FIELD_BYTES} bytes.");
        return Err(Refusal::new(ErrorCode::UNACCEPTABLE_CREDENTIAL, message));
    }
    let unknown =
        || Refusal::new(ErrorCode::UNSUPPORTED_SASL_MECHANISM, format!("There is no mechanism {mechanism}."));
    MECHANISMS.contains(&mechanism).then_some(()).ok_or_else(unknown)
}

fn users(request: &AlterUserScramCredentialsRequest) -> impl Iterator<Item = &str> {
    request
        .deletions
        .iter()
        .map(|it| it.name.as_str())
        .chain(request.upsertions.iter().map(|it| it.name.as_str()))
}

fn result(user: &str, refusal: Option<&Refusal>) -> AlterUserScramCredentialsResult {
    AlterUserScramCredentialsResult {
        user: user.to_owned(),
        error_code: refusal.map_or(ErrorCode::NONE, |refusal| refusal.code),
        error_message: refusal.and_then(message_of),
    }
}

impl Refuse for AlterUserScramCredentialsRequest {
    fn refuse(&self, refusal: &Refusal) -> Self::Response {
        let results =
            refuse_each(BTreeSet::from_iter(users(self)), refusal, |user, it| result(user, Some(it)));
        AlterUserScramCredentialsResponse { results, ..Default::default() }
    }

    fn check_size(&self) -> Result<(), Refusal> {
        check_count(self.deletions.len() + self.upsertions.len(), "credentials")
    }
}
