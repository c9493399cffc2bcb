//! A long poll: reads many partitions within one size limit, and waits until there is enough.

use std::sync::Arc;

use klamm_hooks::probe;
use klamm_protocol::{ErrorCode, NodeId};
use klamm_replication::{FetchKey, TopicRef, Wanted};
use klamm_runtime::sync::Notify;
use klamm_runtime::time::{self, Instant};

use super::{Broker, Partition, Read, View};

/// Keeps a reply within the 2 GiB that a frame can announce, whatever `fetch.max.bytes` says.
const MAX_REPLY_BYTES: usize = 1 << 30;

pub(crate) struct Poll<'a> {
    pub partitions: &'a [(FetchKey, Wanted)],
    /// The broker that is fetching, if it is one.
    pub replica: Option<NodeId>,
    pub min_bytes: usize,
    pub max_bytes: usize,
    pub deadline: Instant,
}

impl Poll<'_> {
    /// One outcome for each partition, in order.
    pub async fn run(&self, broker: &Broker) -> Vec<Result<Read, ErrorCode>> {
        loop {
            // A new signal for each round, so that the partitions forget the one before.
            let signal = (time::instant() < self.deadline).then(|| Arc::new(Notify::new()));
            let (reads, is_enough) = self.read_all(&broker.view(), signal.as_ref()).await;
            let Some(signal) = signal.filter(|_| !is_enough) else {
                return reads;
            };
            // A partition signals whatever would change its outcome, so after silence these still hold.
            if time::timeout_at(self.deadline, signal.notified()).await.is_err() {
                return reads;
            }
            probe!("a long poll is woken");
        }
    }

    /// Also says whether there is reason to answer now.
    async fn read_all(
        &self,
        view: &View,
        signal: Option<&Arc<Notify>>,
    ) -> (Vec<Result<Read, ErrorCode>>, bool) {
        let limit = self.max_bytes.min(view.config.limits.fetch_max_bytes).min(MAX_REPLY_BYTES);
        let (mut sent, mut missing) = (0, self.min_bytes.min(limit));
        let (mut reads, mut any_hosted, mut any_trouble) =
            (Vec::with_capacity(self.partitions.len()), false, false);
        for (key, wanted) in self.partitions {
            let partition = match self.locate(view, key, wanted) {
                Ok(partition) => partition,
                Err(code) => {
                    // An unknown topic is no reason to hurry, or its fetcher would spin on the others.
                    any_trouble |=
                        !matches!(code, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION | ErrorCode::UNKNOWN_TOPIC_ID);
                    reads.push(Err(code));
                    continue;
                }
            };
            // The first batch goes out whatever its size, so that a consumer always advances (KIP-74).
            let share = Wanted { max_bytes: wanted.max_bytes.min(limit.saturating_sub(sent)), ..*wanted };
            let read = partition.read(share, sent == 0, signal.filter(|_| missing > 0 && !any_trouble)).await;
            if let Ok(Read { range, available, diverging: None, .. }) = &read {
                let len = range.as_ref().map_or(0, |range| range.len());
                sent += len;
                missing = missing.saturating_sub(len.max((*available).min(wanted.max_bytes as u64) as usize));
            } else {
                any_trouble = true;
            }
            any_hosted = true;
            reads.push(read);
        }
        (reads, missing == 0 || any_trouble || !any_hosted)
    }

    fn locate<'v>(
        &self,
        view: &'v View,
        key: &FetchKey,
        wanted: &Wanted,
    ) -> Result<&'v Arc<Partition>, ErrorCode> {
        let topic = match &key.topic {
            TopicRef::Name(name) => view.topic(name),
            TopicRef::Id(id) => view.topic_by_id(*id),
        };
        let partition = view.partition_of(topic?, key.partition)?;
        // No partition has followers, so a broker that fetches as one knows of an assignment that we do not.
        match (self.replica, wanted.current_leader_epoch) {
            (None, _) => Ok(partition),
            (Some(_), Some(_)) => Err(ErrorCode::UNKNOWN_LEADER_EPOCH),
            (Some(_), None) => Err(ErrorCode::NOT_LEADER_OR_FOLLOWER),
        }
    }
}
