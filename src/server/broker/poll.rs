//! A long poll: reads many partitions within one size limit, and waits until there is enough.

use std::sync::Arc;

use klamm_hooks::probe;
use klamm_protocol::{BrokerEpoch, ErrorCode, NodeId};
use klamm_replication::{FetchKey, FollowerFetch, Registration, TopicRef, Wanted};
use klamm_runtime::sync::Notify;
use klamm_runtime::time::{self, Instant};

use super::{Broker, Partition, Read, Reader, View};

/// Keeps a reply within the 2 GiB that a frame can announce, whatever `fetch.max.bytes` says.
const MAX_REPLY_BYTES: usize = 1 << 30;

pub(crate) enum Fetcher {
    Consumer(Reader),
    Follower { id: NodeId, broker_epoch: Option<BrokerEpoch> },
}

pub(crate) struct Poll<'a> {
    pub partitions: &'a [(FetchKey, Wanted)],
    /// For each of them, what it is answered without being read. Empty if the fetcher may read all.
    pub denials: &'a [Option<ErrorCode>],
    pub fetcher: Fetcher,
    pub min_bytes: usize,
    pub max_bytes: usize,
    pub deadline: Instant,
}

impl Poll<'_> {
    /// One outcome for each partition, in order.
    pub async fn run(&self, broker: &Broker) -> Vec<Result<Read, ErrorCode>> {
        let (mut has_just_arrived, throttle) = (true, &broker.throttles.leader);
        loop {
            // A new signal for each round, so that the partitions forget the one before.
            let signal = (time::instant() < self.deadline).then(|| Arc::new(Notify::new()));
            let pause = self.is_follower().then(|| throttle.pause()).flatten();
            let ration = if pause.is_some() {
                Some(0)
            } else {
                self.is_follower().then(|| throttle.portion()).flatten()
            };
            let (mut reads, is_enough) =
                self.read_all(&broker.view(), (has_just_arrived, ration), signal.as_ref()).await;
            let Some(signal) = signal.filter(|_| !is_enough) else {
                for read in &mut reads {
                    if let Ok(Read { range: Some(range), is_rationed: true, .. }) = read {
                        // The follower would throw a partial batch away, after the throttle has paid for it.
                        Box::pin(range.trim()).await;
                        throttle.spend(range.len());
                    }
                }
                return reads;
            };
            has_just_arrived = false;
            let pause = pause.filter(|_| reads.iter().flatten().any(|read| read.is_rationed));
            let resumption = pause.map_or(Instant::NEVER, |pause| time::instant() + pause);
            match time::timeout_at(self.deadline.min(resumption), signal.notified()).await {
                Ok(()) => probe!("broker.long_poll_woken"),
                // A consumer is signalled whatever would change its outcome, so after silence these still hold.
                Err(_) if !self.is_follower() => return reads,
                // A follower is not woken for the high watermark alone, and gets it from one more round.
                Err(_) => {}
            }
        }
    }

    /// Also says whether there is reason to answer now.
    async fn read_all(
        &self,
        view: &View,
        (has_just_arrived, mut ration): (bool, Option<usize>),
        signal: Option<&Arc<Notify>>,
    ) -> (Vec<Result<Read, ErrorCode>>, bool) {
        let limit = self.max_bytes.min(view.config.limits.fetch_max_bytes).min(MAX_REPLY_BYTES);
        let (mut sent, mut missing) = (0, self.min_bytes.min(limit));
        let (mut reads, mut any_hosted, mut is_urgent) =
            (Vec::with_capacity(self.partitions.len()), false, false);
        for (place, (key, wanted)) in self.partitions.iter().enumerate() {
            let partition =
                match self.denials.get(place).copied().flatten().map_or_else(|| locate(view, key), Err) {
                    Ok(partition) => partition,
                    Err(code) => {
                        // An unknown or forbidden topic is no reason to hurry a consumer, which would spin on the others.
                        let is_unknown = matches!(
                            code,
                            ErrorCode::UNKNOWN_TOPIC_OR_PARTITION
                                | ErrorCode::UNKNOWN_TOPIC_ID
                                | ErrorCode::TOPIC_AUTHORIZATION_FAILED
                        );
                        is_urgent |= !is_unknown || self.is_follower();
                        reads.push(Err(code));
                        continue;
                    }
                };
            // The first batch goes out whatever its size, so that a consumer always advances (KIP-74).
            let share = Wanted { max_bytes: wanted.max_bytes.min(limit.saturating_sub(sent)), ..*wanted };
            let is_throttled =
                || partition.config().throttled_leaders.contains(key.partition, view.config.node_id);
            let reader = self.reader(view, wanted, has_just_arrived, ration.filter(|_| is_throttled()));
            let read = partition
                .read_as(reader, share, sent == 0, signal.filter(|_| missing > 0 && !is_urgent))
                .await;
            if let Ok(Read { range, available, is_rationed, .. }) = &read {
                let len = range.as_ref().map_or(0, |range| range.len());
                ration = ration.map(|left| if *is_rationed { left.saturating_sub(len) } else { left });
                sent += len;
                missing = missing.saturating_sub(len.max((*available).min(wanted.max_bytes as u64) as usize));
            }
            is_urgent |= read.as_ref().map_or(true, |read| read.is_urgent);
            any_hosted = true;
            reads.push(read);
        }
        (reads, missing == 0 || is_urgent || !any_hosted)
    }

    fn reader(&self, view: &View, wanted: &Wanted, has_just_arrived: bool, ration: Option<usize>) -> Reader {
        let (id, broker_epoch) = match self.fetcher {
            Fetcher::Consumer(ref reader) => return reader.clone(),
            Fetcher::Follower { id, broker_epoch } => (id, broker_epoch),
        };
        let registration = view
            .image
            .broker(id)
            .map(|broker| Registration { epoch: broker.epoch, is_active: broker.is_active() });
        let fetch = FollowerFetch {
            id,
            broker_epoch,
            registration,
            log_start: wanted.log_start,
            log_end: wanted.offset,
        };
        Reader::Follower {
            fetch,
            has_just_arrived,
            needs_high_watermark: view.config.replication.rack_aware_reads,
            ration,
        }
    }

    fn is_follower(&self) -> bool {
        matches!(self.fetcher, Fetcher::Follower { .. })
    }
}

fn locate<'a>(view: &'a View, key: &FetchKey) -> Result<&'a Arc<Partition>, ErrorCode> {
    let topic = match &key.topic {
        TopicRef::Name(name) => view.topic(name),
        TopicRef::Id(id) => view.topic_by_id(*id),
    };
    view.partition_of(topic?, key.partition)
}
