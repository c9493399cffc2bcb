//! The metadata of a Kafka cluster that runs on ZooKeeper, from release 2.8 to 3.9, as a KRaft image.
//!
//! [`read`] copies the znodes into a [`Tree`], and never writes. [`convert`] is a pure function of that tree, so
//! every node that reads the same znodes arrives at the same image. No message quotes a znode's contents, because
//! some hold secrets.

mod access;
mod client;
mod draft;
mod login;
mod passwords;
mod settings;
#[cfg(test)]
mod tests;
mod topics;
mod tree;

use std::collections::BTreeMap;

pub use client::{ReadError, read};
use draft::Draft;
use klamm_config::abridge;
use klamm_metadata::{Image, Overrides};
use klamm_protocol::records::metadata::ProducerIdsRecord;
use klamm_protocol::{BrokerEpoch, NodeId, ProducerId};
pub use login::Login;
use serde::Deserialize;
pub use tree::Tree;

const CLUSTER_ID: &str = "/cluster/id";
const BROKERS: &str = "/brokers/ids";
const PRODUCER_IDS: &str = "/latest_producer_id_block";
/// Kafka's own migration keeps its progress here (KIP-866).
const MIGRATION: &str = "/migration";

/// Everything that is read, each with all below it.
const ROOTS: [&str; 15] = [
    CLUSTER_ID,
    BROKERS,
    PRODUCER_IDS,
    MIGRATION,
    topics::TOPICS,
    topics::DELETIONS,
    topics::REASSIGNMENTS,
    settings::TOPICS,
    settings::BROKERS,
    settings::USERS,
    settings::CLIENTS,
    settings::ADDRESSES,
    access::LITERAL_ACLS,
    access::PREFIXED_ACLS,
    access::TOKENS,
];

/// What ZooKeeper holds, in KRaft's terms.
#[derive(Debug)]
pub struct Cluster {
    pub id: String,
    /// It is whole only if there is no obstacle.
    pub image: Image,
    /// Why the cluster cannot be imported as it is, each with the fix.
    pub obstacles: Vec<String>,
    /// What is changed or left behind on the way.
    pub notes: Vec<String>,
    /// Each broker's overrides of its listeners. They are not in the image, and its file has to hold them.
    pub listeners: BTreeMap<NodeId, Overrides>,
}

/// `secrets` are the brokers' values of `password.encoder.secret`. It fails only if the tree is of no Kafka cluster.
pub fn convert(tree: &Tree, secrets: &[String]) -> Result<Cluster, String> {
    #[derive(Deserialize)]
    struct Identity {
        id: String,
    }
    let Identity { id } = tree.json(CLUSTER_ID)?.ok_or(
        "ZooKeeper has no Kafka cluster at this path: /cluster/id is missing. Give --zookeeper the whole value of \
         the brokers' zookeeper.connect, with the path at its end",
    )?;
    let mut draft = Draft::new();
    check_at_rest(tree, &mut draft);
    topics::convert(tree, &id, &mut draft);
    settings::convert(tree, secrets, &mut draft);
    access::convert(tree, &mut draft);
    draft.attempt(|draft| producer_ids(tree, draft));
    Ok(draft.finish(id))
}

fn check_at_rest(tree: &Tree, draft: &mut Draft) {
    if tree.has_brokers() {
        draft.refuse(format!(
            "brokers are still registered in ZooKeeper (ids {}). Stop every broker, and leave ZooKeeper running. One \
             that was killed stays registered for zookeeper.session.timeout.ms",
            abridge(tree.children(BROKERS).map(|(id, _)| id.escape_debug()))
        ));
    }
    if tree.get(MIGRATION).is_some() {
        draft.refuse(format!(
            "ZooKeeper has the znode {MIGRATION}, so Kafka's own migration to KRaft has begun, and ZooKeeper may be out \
             of date. Finish that migration and start Klamm on its directories, or revert it and delete the znode"
        ));
    }
}

fn producer_ids(tree: &Tree, draft: &mut Draft) -> Result<(), String> {
    #[derive(Deserialize)]
    struct Block {
        block_end: String,
    }
    let Some(Block { block_end }) = tree.json(PRODUCER_IDS)? else { return Ok(()) };
    let next = block_end.parse::<i64>().ok().and_then(|last| last.checked_add(1)).filter(|next| *next >= 0);
    let next = next.ok_or_else(|| tree::malformed(PRODUCER_IDS, "block_end is no producer id"))?;
    let (broker_id, broker_epoch) = (NodeId::NONE, BrokerEpoch::NONE);
    draft.add(PRODUCER_IDS, ProducerIdsRecord { broker_id, broker_epoch, next_producer_id: ProducerId(next) })
}
