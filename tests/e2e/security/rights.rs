//! What a user without a right is told.

use klamm_protocol::ApiKey;
use klamm_protocol::messages::CreateDelegationTokenRequest;

use super::questions::{Subject, advertised, ask, denials};
use crate::harness::security::*;
use crate::harness::*;

/// These answer anyone, and leave out what the user may not see. The last two need a token's secret.
const OPEN: [ApiKey; 8] = [
    ApiKey::METADATA,
    ApiKey::DESCRIBE_TOPIC_PARTITIONS,
    ApiKey::DESCRIBE_CLUSTER,
    ApiKey::LIST_GROUPS,
    ApiKey::LIST_TRANSACTIONS,
    ApiKey::DESCRIBE_DELEGATION_TOKEN,
    ApiKey::RENEW_DELEGATION_TOKEN,
    ApiKey::EXPIRE_DELEGATION_TOKEN,
];

#[test]
fn a_user_with_no_rights_is_refused_by_every_api_and_learns_nothing() {
    let node = Node::secured(&["stranger"], &[]);
    let real = Subject::create(&mut node.connect(), "real-secret");
    let decoy = node.connect().create("decoy-secret", 1, &[]);
    let absent = Subject { topic: Topic { name: "none-secret".into(), id: decoy.id } };
    let token = node.log_in(CLIENTS, ADMIN).call(&CreateDelegationTokenRequest::default());
    assert!(token.error_code.is_ok());

    for listener in [CLIENTS, ADMINS] {
        let mut stranger = node.log_in(listener, "stranger");
        for (key, version) in advertised(&mut stranger) {
            let [of_real, of_absent] = [&real, &absent].map(|subject| {
                let answers = ask(&mut stranger, key, version, subject);
                let answers = answers.unwrap_or_else(|error| panic!("{key} v{version}: {error}"));
                for answer in &answers {
                    let is_refused = !denials(answer).is_empty();
                    // The first version has no place for an error.
                    let is_empty = key == ApiKey::DESCRIBE_LOG_DIRS && answer.contains("results: []");
                    let is_discreet = !answer.contains("-secret") && !answer.contains(&token.token_id);
                    assert!(
                        is_refused || is_empty || (OPEN.contains(&key) && is_discreet),
                        "v{version} {answer}"
                    );
                }
                let Topic { name, id } = &subject.topic;
                answers.concat().replace(name, "NAME").replace(&format!("{id:?}"), "ID")
            });
            assert_eq!(of_real, of_absent, "{key} v{version}");
            assert!(!of_real.contains("-secret"), "{of_real}");
        }
    }
    assert_eq!(node.connect().values(&real.topic), ["a"]);
    assert!(node.output().contains("User:stranger"), "denials are logged");

    for listener in [CLIENTS, ADMINS] {
        let mut admin = node.log_in(listener, ADMIN);
        for (key, version) in advertised(&mut admin) {
            let answers =
                ask(&mut admin, key, version, &real).unwrap_or_else(|error| panic!("{key}: {error}"));
            assert!(denials(&answers.concat()).is_empty(), "{answers:?}");
        }
    }
}
