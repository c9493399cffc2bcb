//! Tells the controller which directory holds each replica, wherever the metadata says otherwise (KIP-858).
//!
//! That is so for a new replica on a broker with several directories, for one that has moved between them, and for
//! every replica after a disk was replaced. Until the controller knows of the last, such a replica cannot lead.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use klamm_hooks::probe;
use klamm_metadata::{Delta, Image};
use klamm_protocol::messages::{
    AssignReplicasToDirsRequest, AssignReplicasToDirsRequestDirectoryData,
    AssignReplicasToDirsRequestPartitionData, AssignReplicasToDirsRequestTopicData,
};
use klamm_protocol::{BrokerEpoch, DirectoryId, TopicId, TopicPartition};
use klamm_replication::PartitionId;
use klamm_runtime::sync::{Mutex, Notify};
use klamm_runtime::{select, time};
use tracing::warn;

use super::Broker;

/// Keeps a request well within the 10,000 records that Kafka's controller allows one decision.
const REPLICAS_PER_REQUEST: usize = 2000;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const RETRY_BACKOFF: Duration = Duration::from_secs(1);

type Placement = (DirectoryId, TopicId, i32);

/// The replicas that may have changed directories since the last report.
#[derive(Default)]
pub(super) struct Placements {
    doubtful: Mutex<BTreeSet<PartitionId>>,
    added: Notify,
}

impl Placements {
    pub fn doubt(&self, id: PartitionId) {
        self.doubtful.lock().insert(id);
        self.added.notify_one();
    }
}

/// Runs for as long as the broker serves.
pub(crate) async fn report_directories(broker: Arc<Broker>) {
    let mut reported = Arc::new(Image::default());
    loop {
        select! {
            _ = broker.views.wait_for(|view| !Arc::ptr_eq(&view.image, &reported)) => {}
            () = broker.placements.added.notified() => {}
        }
        let doubtful = std::mem::take(&mut *broker.placements.doubtful.lock());
        let image = Arc::clone(&broker.view().image);
        let changed =
            Delta::between(&reported, &image).partitions.into_iter().map(|it| (it.topic.id, it.index));
        match report(&broker, &misplaced(&broker, changed.chain(doubtful.clone()).collect(), &image)).await {
            Ok(()) => reported = image,
            Err(cause) => {
                doubtful.into_iter().for_each(|id| broker.placements.doubt(id));
                warn!("cannot tell the controller which directories hold this broker's replicas: {cause}");
                time::sleep(RETRY_BACKOFF).await;
            }
        }
    }
}

/// Where those of `replicas` really are that are recorded wrongly.
fn misplaced(broker: &Broker, replicas: BTreeSet<PartitionId>, image: &Image) -> Vec<Placement> {
    let wrong = replicas.into_iter().filter_map(|(id, index)| {
        let topic = image.topic_by_id(id)?;
        let (partition, node) = (topic.partition(index)?, broker.lifecycle.node_id());
        let recorded = partition.directory_of(node)?;
        let is_lost = || broker.storage.is_stranded((id, index)) && image.is_replica_online(partition, node);
        let actual = broker.storage.directory_of(&TopicPartition::new(Arc::clone(&topic.name), index));
        let actual = actual.or_else(|| is_lost().then_some(DirectoryId::LOST))?;
        (actual != recorded).then_some((actual, id, index))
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
