//! What lies under `/config`: the settings of topics and brokers, quotas, and SCRAM credentials.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use klamm_config::zookeeper::{self, Carried};
use klamm_metadata::{BROKER_RESOURCE, Overrides, TOPIC_RESOURCE};
use klamm_protocol::NodeId;
use klamm_protocol::messages::quota_names::*;
use klamm_protocol::records::metadata::{
    ClientQuotaEntityData, ClientQuotaRecord, ConfigRecord, UserScramCredentialRecord,
};
use serde::Deserialize;

use crate::draft::Draft;
use crate::passwords::Encoded;
use crate::tree::{Tree, desanitize};

pub(crate) const TOPICS: &str = "/config/topics";
pub(crate) const BROKERS: &str = "/config/brokers";
pub(crate) const USERS: &str = "/config/users";
pub(crate) const CLIENTS: &str = "/config/clients";
pub(crate) const ADDRESSES: &str = "/config/ips";

/// The name of the entity that stands for all others. A user who is called so has the brackets escaped.
const DEFAULT: &str = "<default>";
const CLIENT_QUOTAS: [&str; 4] =
    [PRODUCER_BYTE_RATE, CONSUMER_BYTE_RATE, REQUEST_PERCENTAGE, CONTROLLER_MUTATION_RATE];
/// With their numbers in a record.
const MECHANISMS: [(&str, i8); 2] = [("SCRAM-SHA-256", 1), ("SCRAM-SHA-512", 2)];

pub(crate) fn convert(tree: &Tree, secrets: &[String], draft: &mut Draft) {
    for (name, path) in tree.children(TOPICS) {
        // A deletion can leave settings behind, which a later topic of that name must not inherit.
        if draft.image().topic(name).is_some() {
            draft.attempt(|draft| topic(name, path, stored(tree, path)?, draft));
        }
    }
    for (name, path) in tree.children(BROKERS) {
        draft.attempt(|draft| broker(name, path, stored(tree, path)?, secrets, draft));
    }
    for (root, kind) in [(USERS, USER), (CLIENTS, CLIENT_ID), (ADDRESSES, IP)] {
        for (rest, path) in tree.below(root) {
            let entity = match Vec::from_iter(rest.split('/'))[..] {
                [name] => vec![part(kind, name)],
                [user, "clients", client] if kind == USER => vec![part(CLIENT_ID, client), part(USER, user)],
                _ => continue,
            };
            draft.attempt(|draft| client(&entity, path, stored(tree, path)?, draft));
        }
    }
}

fn stored(tree: &Tree, path: &str) -> Result<Overrides, String> {
    #[derive(Deserialize)]
    struct Entity {
        config: BTreeMap<String, Option<String>>,
    }
    let pairs = tree.json::<Entity>(path)?.into_iter().flat_map(|entity| entity.config);
    Ok(pairs.filter_map(|(key, value)| Some((key, value?))).collect())
}

fn topic(name: &str, path: &str, stored: Overrides, draft: &mut Draft) -> Result<(), String> {
    let Carried { settings, changes, refusals, .. } = zookeeper::topic_settings(stored);
    changes.into_iter().for_each(|change| draft.note(format!("{change}, for the topics"), name));
    for refusal in refusals {
        draft.refuse(format!(
            "the topic {name} has {refusal}. Change it with `kafka-configs.sh` while Kafka runs"
        ));
    }
    add_settings(path, (TOPIC_RESOURCE, name), settings, draft)
}

fn broker(
    name: &str,
    path: &str,
    mut stored: Overrides,
    secrets: &[String],
    draft: &mut Draft,
) -> Result<(), String> {
    let resource = match name.parse::<i32>() {
        Ok(id) if id >= 0 && id.to_string() == name => name,
        _ if name == DEFAULT => "",
        _ => {
            draft.note("these znodes have the settings of no broker, and are left out", path);
            return Ok(());
        }
    };
    for (key, value) in &mut stored {
        if let Some(encoded) = Encoded::recognize(value) {
            *value = encoded.decode(secrets).map_err(|problem| {
                format!("the password {key:?} of broker {name} cannot be decoded: {problem}")
            })?;
        }
    }
    let Carried { settings, changes, listeners, .. } = zookeeper::broker_settings(stored);
    draft.listeners.extend(resource.parse().ok().map(|id| (NodeId(id), listeners)));
    changes.into_iter().for_each(|change| draft.note(format!("{change}, for the brokers"), name));
    add_settings(path, (BROKER_RESOURCE, resource), settings, draft)
}

fn add_settings(
    path: &str,
    (resource_type, resource): (i8, &str),
    settings: Overrides,
    draft: &mut Draft,
) -> Result<(), String> {
    settings.into_iter().try_for_each(|(name, value)| {
        draft.add(
            path,
            ConfigRecord { resource_type, resource_name: resource.into(), name, value: Some(value) },
        )
    })
}

fn part(kind: &str, name: &str) -> ClientQuotaEntityData {
    ClientQuotaEntityData {
        entity_type: kind.into(),
        entity_name: (name != DEFAULT).then(|| desanitize(name)),
    }
}

/// A user's quotas and credentials share a znode.
fn client(
    entity: &[ClientQuotaEntityData],
    path: &str,
    stored: Overrides,
    draft: &mut Draft,
) -> Result<(), String> {
    let (quotas, user): (&[&str], _) = match entity {
        [only] if only.entity_type == IP => (&[CONNECTION_CREATION_RATE], None),
        [only] if only.entity_type == USER => (&CLIENT_QUOTAS, only.entity_name.as_ref()),
        _ => (&CLIENT_QUOTAS, None),
    };
    for (key, text) in stored {
        let mechanism = MECHANISMS.into_iter().find(|(name, _)| *name == key);
        if let Some((user, (_, mechanism))) = user.zip(mechanism) {
            let record = credential(user, mechanism, &text);
            draft.add(path, record.ok_or_else(|| bad_entry(path, &key, "credential"))?)?;
        } else if quotas.contains(&key.as_str()) {
            let value = text.trim().parse().ok().filter(|value: &f64| value.is_finite() && *value > 0.0);
            let value = value.ok_or_else(|| bad_entry(path, &key, "number above 0"))?;
            draft.add(path, ClientQuotaRecord { entity: entity.to_vec(), key, value, remove: false })?;
        } else {
            draft.note(format!("{key:?} has no effect in Kafka, and is left out of the znodes"), path);
        }
    }
    Ok(())
}

/// It advises against deleting the whole znode, which may hold a user's login.
fn bad_entry(path: &str, key: &str, expected: &str) -> String {
    format!(
        "the znode {path:?} cannot be imported: {key} is no {expected}. Set it anew while Kafka runs, or remove just \
         that entry with `kafka-configs.sh --alter --delete-config {key}`"
    )
}

/// From `salt=..,stored_key=..,server_key=..,iterations=..`.
fn credential(user: &str, mechanism: i8, text: &str) -> Option<UserScramCredentialRecord> {
    let fields = BTreeMap::from_iter(text.split(',').filter_map(|field| field.trim().split_once('=')));
    let bytes = |name| Some(STANDARD.decode(fields.get(name)?).ok()?.into());
    Some(UserScramCredentialRecord {
        name: user.to_owned(),
        mechanism,
        salt: bytes("salt")?,
        stored_key: bytes("stored_key")?,
        server_key: bytes("server_key")?,
        iterations: fields.get("iterations")?.parse().ok().filter(|rounds| *rounds > 0)?,
    })
}
