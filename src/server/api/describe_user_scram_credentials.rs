//! DescribeUserScramCredentials (KIP-554): which users have credentials, and never the credentials themselves.

use std::collections::BTreeMap;
use std::sync::Arc;

use klamm_protocol::messages::{
    DescribeUserScramCredentialsRequest, DescribeUserScramCredentialsResponse,
    DescribeUserScramCredentialsResult, ScramCredentialInfo,
};
use klamm_protocol::{ErrorCode, Refusal};

use super::Call;
use super::dispatch::Node;

pub(super) async fn handle<N: Node>(
    node: Arc<N>,
    _: Call,
    request: DescribeUserScramCredentialsRequest,
) -> DescribeUserScramCredentialsResponse {
    let (image, mut stored) = (node.image(), BTreeMap::<_, Vec<_>>::new());
    for credential in image.scram_credentials() {
        let info = ScramCredentialInfo { mechanism: credential.mechanism, iterations: credential.iterations };
        stored.entry(credential.name.as_str()).or_default().push(info);
    }
    // Each with whether it was named twice. To name nobody is to ask for all.
    let mut wanted = BTreeMap::new();
    for user in request.users.into_iter().flatten() {
        wanted.entry(user.name).and_modify(|twice| *twice = true).or_insert(false);
    }
    if wanted.is_empty() {
        wanted.extend(stored.keys().map(|&name| (name.to_owned(), false)));
    }
    let describe = |(user, twice): (String, bool)| {
        let (error_code, message, credential_infos) = match stored.remove(user.as_str()) {
            _ if twice => {
                (ErrorCode::DUPLICATE_RESOURCE, Some("The request names this user twice."), Vec::new())
            }
            None => (ErrorCode::RESOURCE_NOT_FOUND, Some("This user has no SCRAM credential."), Vec::new()),
            Some(infos) => (ErrorCode::NONE, None, infos),
        };
        let error_message = message.map(str::to_owned);
        DescribeUserScramCredentialsResult { user, error_code, error_message, credential_infos }
    };
    DescribeUserScramCredentialsResponse {
        results: wanted.into_iter().map(describe).collect(),
        ..Default::default()
    }
}

pub(super) fn refuse(
    request: &DescribeUserScramCredentialsRequest,
    Refusal { code, message }: Refusal,
) -> DescribeUserScramCredentialsResponse {
    let results = request.users.iter().flatten().map(|user| DescribeUserScramCredentialsResult {
        user: user.name.clone(),
        error_code: code,
        ..Default::default()
    });
    let (error_message, results) = (Some(message), results.collect());
    DescribeUserScramCredentialsResponse { error_code: code, error_message, results, ..Default::default() }
}
