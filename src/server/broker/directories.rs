//! Tells the controller which directory holds each replica, wherever the metadata says otherwise (KIP-858).
//!
//! That is so for a new replica on a broker with several directories, and for every replica after a disk was
//! replaced. Until the controller knows, such a replica cannot lead.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use klamm_hooks::probe;
use klamm_metadata::{Delta, Image};
use klamm_protocol::messages::{
    AssignReplicasToDirsRequest, AssignReplicasToDirsRequestDirectoryData,
    AssignReplicasToDirsRequestPartitionData, AssignReplicasToDirsRequestTopicData,
};
use klamm_protocol::{BrokerEpoch, DirectoryId, TopicId, TopicPartition};
use klamm_runtime::time;
use tracing::warn;

use super::Broker;

/// Keeps a request well within the 10,000 records that Kafka's controller allows one decision.
const REPLICAS_PER_REQUEST: usize = 2000;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const RETRY_BACKOFF: Duration = Duration::from_secs(1);

type Placement = (DirectoryId, TopicId, i32);

/// Runs for as long as the broker serves.
pub(crate) async fn report_directories(broker: Arc<Broker>) {
    let mut reported = Arc::new(Image::default());
    loop {
        let image =
            Arc::clone(&broker.views.wait_for(|view| !Arc::ptr_eq(&view.image, &reported)).await.image);
        match report(&broker, &misplaced(&broker, &reported, &image)).await {
            Ok(()) => reported = image,
            Err(cause) => {
                warn!("cannot tell the controller which directories hold this broker's replicas: {cause}");
                time::sleep(RETRY_BACKOFF).await;
            }
        }
    }
}

/// Where the replicas really are, of those that have changed since `reported` and are recorded wrongly.
fn misplaced(broker: &Broker, reported: &Image, image: &Image) -> Vec<Placement> {
    let changes = Delta::between(reported, image).partitions.into_iter();
    let wrong = changes.filter_map(|change| {
        let recorded = change.new.directory_of(broker.lifecycle.node_id())?;
        let partition = TopicPartition { topic: Arc::clone(&change.topic.name), partition: change.index };
        let actual = broker.storage.directory_of(&partition)?;
        (actual != recorded).then_some((actual, change.topic.id, change.index))
    });
    wrong.collect()
}

/// An error for a single replica means that it is no longer this broker's, and so needs no report.
async fn report(broker: &Broker, placements: &[Placement]) -> Result<(), String> {
    for chunk in placements.chunks(REPLICAS_PER_REQUEST) {
        probe!("broker.reports_directories");
        let request = AssignReplicasToDirsRequest {
            broker_id: broker.lifecycle.node_id(),
            broker_epoch: broker.lifecycle.epoch().unwrap_or(BrokerEpoch::NONE),
            directories: by_directory(chunk),
        };
        let deadline = time::instant() + REQUEST_TIMEOUT;
        let response = broker.channel.call(request, deadline).await.map_err(|refusal| refusal.message)?;
        if response.error_code.is_error() {
            return Err(response.error_code.to_string());
        }
    }
    Ok(())
}

fn by_directory(placements: &[Placement]) -> Vec<AssignReplicasToDirsRequestDirectoryData> {
    let mut grouped = BTreeMap::<_, BTreeMap<_, Vec<_>>>::new();
    for &(directory, topic, partition_index) in placements {
        let partitions = grouped.entry(directory).or_default().entry(topic).or_default();
        partitions.push(AssignReplicasToDirsRequestPartitionData { partition_index });
    }
    let directories = grouped.into_iter().map(|(directory, topics)| {
        let topics = topics
            .into_iter()
            .map(|(topic_id, partitions)| AssignReplicasToDirsRequestTopicData { topic_id, partitions });
        AssignReplicasToDirsRequestDirectoryData { id: directory.0, topics: topics.collect() }
    });
    directories.collect()
}
