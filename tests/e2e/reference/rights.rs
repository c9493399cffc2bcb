//! Every API's rule: users with one right, and users with all rights but one, are refused what Kafka refuses them.

use std::collections::{BTreeMap, BTreeSet};

use klamm_protocol::ApiKey;
use klamm_protocol::messages::AclCreation;

use super::{assert_no_differences, hand_over};
use crate::harness::security::*;
use crate::harness::*;
use crate::security::questions::{Subject, advertised, ask, denials};

const RESOURCES: [ResourceType; 5] = {
    use ResourceType::*;
    [Topic, Group, Cluster, TransactionalId, User]
};

type Role = Option<(Permission, Operation, ResourceType)>;

fn roles() -> Vec<Role> {
    let rights = RESOURCES.into_iter().flat_map(|on| on.operations().iter().map(move |&it| (it, on)));
    let both =
        rights.flat_map(|(it, on)| [Permission::Allow, Permission::Deny].map(|way| Some((way, it, on))));
    both.chain([None]).collect()
}

fn acls(user: &str, role: Role) -> Vec<AclCreation> {
    let rule = |way, operation, on| {
        acl(user, way, operation, on, if on == ResourceType::User { "User:other" } else { user })
    };
    let mut acls = Vec::from_iter(role.map(|(way, operation, on)| rule(way, operation, on)));
    if matches!(role, Some((Permission::Deny, ..))) {
        acls.extend(RESOURCES.map(|on| rule(Permission::Allow, Operation::All, on)));
    }
    acls
}

/// The denials, how often the subject is named, and the operations that are said to be allowed.
fn gist(answer: &str, name: &str) -> String {
    let operations = answer.split("authorized_operations: ").skip(1);
    let operations = BTreeSet::from_iter(operations.filter_map(|rest| rest.split([',', ' ']).next()));
    // The user has the subject's name, and a token's answers repeat that in other places.
    let names = if answer.contains("Token") { 0 } else { answer.matches(&format!("\"{name}\"")).count() };
    format!("{:?} names {names} {operations:?}", denials(answer))
}

/// The oldest and the newest version of most APIs.
fn is_compared(listener: &str, (key, version): (ApiKey, i16), all: &[(ApiKey, i16)]) -> bool {
    let (is_oldest, is_newest) = (!all.contains(&(key, version - 1)), !all.contains(&(key, version + 1)));
    match (key, listener) {
        // Kafka's controller lists it, and has no handler.
        (ApiKey::DESCRIBE_USER_SCRAM_CREDENTIALS, ADMINS) => false,
        // A topic can be deleted only once. In an old Fetch, Kafka's controller repeats its denial for each partition.
        (ApiKey::DELETE_TOPICS, _) | (ApiKey::FETCH, ADMINS) => is_newest,
        _ => is_oldest || is_newest,
    }
}

fn survey(node: &Node, apis: &[(&str, Vec<(ApiKey, i16)>)]) -> BTreeMap<String, Vec<String>> {
    let mut answers = BTreeMap::new();
    for (index, role) in roles().into_iter().enumerate() {
        for (listener, apis) in apis {
            let user = format!("{:?}{listener}{index}", node.broker);
            let subject = Subject::create(&mut node.connect(), &user);
            node.connect().grant(&user, acls(&user, role));
            until("the controller has the ACLs", || {
                node.connect_to_controller().count_acls(&user) == acls(&user, role).len()
            });
            let mut connection = node.log_in(listener, &user);
            for &(key, version) in apis {
                let gists = match ask(&mut connection, key, version, &subject) {
                    Ok(answers) => answers.iter().map(|answer| gist(answer, &user)).collect(),
                    Err(_) => {
                        connection = node.log_in(listener, &user);
                        vec!["closed".to_owned()]
                    }
                };
                answers.insert(format!("{key} v{version} on {listener} as {role:?}"), gists);
            }
        }
    }
    answers
}

#[test]
#[ignore = "needs Java and Maven"]
fn every_api_takes_the_rights_that_it_takes_in_kafka() {
    let prefixes =
        ["Klamm", "Kafka"].into_iter().flat_map(|it| [CLIENTS, ADMINS].map(|to| format!("{it}{to}")));
    let users =
        Vec::from_iter(prefixes.flat_map(|it| (0..roles().len()).map(move |index| format!("{it}{index}"))));
    let mut node = Node::secured(&Vec::from_iter(users.iter().map(String::as_str)), &[]);
    let served = [CLIENTS, ADMINS].map(|listener| (listener, advertised(&mut node.log_in(listener, ADMIN))));
    hand_over(&mut node, Broker::Kafka);
    let apis = served.map(|(listener, mut apis)| {
        let kafkas = advertised(&mut node.log_in(listener, ADMIN));
        apis.retain(|api| kafkas.contains(api) && is_compared(listener, *api, &kafkas));
        (listener, apis)
    });
    let theirs = survey(&node, &apis);
    hand_over(&mut node, Broker::Klamm);
    let ours = survey(&node, &apis);
    let differences = ours.iter().filter(|(question, ours)| theirs[*question] != **ours);
    assert_no_differences(&Vec::from_iter(
        differences
            .map(|(question, ours)| format!("{question}: ours {ours:?}, Kafka's {:?}", theirs[question])),
    ));
}
