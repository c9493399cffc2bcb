//! An idempotent producer with one batch in flight, so that a retry neither repeats nor reorders.

use std::collections::BTreeMap;

use klamm_protocol::batch::{BatchBuilder, Compression, Record, add_to_sequence};
use klamm_protocol::codec::Records;
use klamm_protocol::messages::{
    InitProducerIdRequest, PartitionProduceData, ProduceRequest, TopicProduceData,
};
use klamm_protocol::{ErrorCode, ProducerEpoch, ProducerId};
use klamm_runtime::random;

use crate::client::{Cluster, Setback, Topic};

/// Below the default of `max.message.bytes`. A batch that is refused for its size is halved.
const BATCH_BYTES: usize = 512 << 10;
const TOO_LARGE: [ErrorCode; 2] = [ErrorCode::MESSAGE_TOO_LARGE, ErrorCode::RECORD_LIST_TOO_LARGE];

pub(super) struct Producer {
    cluster: Cluster,
    topic: Topic,
    chosen: Option<i32>,
    compression: Compression,
    identity: (ProducerId, ProducerEpoch),
    sequences: BTreeMap<i32, i32>,
    batch_bytes: usize,
    /// Records without a key go to one partition at a time, in turn.
    turn: usize,
}

impl Producer {
    pub async fn start(
        mut cluster: Cluster,
        name: &str,
        chosen: Option<i32>,
        compression: Compression,
    ) -> Result<Self, Setback> {
        let topic = cluster.topic(name).await?;
        topic.partition(chosen.unwrap_or(0))?;
        let ask = async |cluster: &mut Cluster| {
            let response = cluster
                .ask_any(&InitProducerIdRequest { transactional_id: None, ..Default::default() })
                .await?;
            Setback::check(response.error_code, None, "get a producer id")?;
            Ok((response.producer_id, response.producer_epoch))
        };
        let (identity, turn) = (cluster.persist(ask).await?, random::u64() as u32 as usize);
        Ok(Self {
            cluster,
            topic,
            chosen,
            compression,
            identity,
            sequences: BTreeMap::new(),
            batch_bytes: BATCH_BYTES,
            turn,
        })
    }

    pub async fn send(&mut self, records: Vec<Record>) -> Result<(), Setback> {
        let (count, mut by_partition) = (self.topic.partitions.len(), BTreeMap::<_, Vec<_>>::new());
        let led = Vec::from_iter(self.topic.partitions.iter().filter(|it| it.leader_id.known().is_some()));
        self.turn += 1;
        let sticky = led.get(self.turn % led.len().max(1)).map_or(0, |partition| partition.partition_index);
        for record in records {
            let by_key =
                record.key.as_ref().map(|key| ((murmur2(key) & 0x7fff_ffff) as usize % count) as i32);
            by_partition.entry(self.chosen.or(by_key).unwrap_or(sticky)).or_default().push(record);
        }
        for (index, records) in by_partition {
            let mut left = &records[..];
            while !left.is_empty() {
                left = &left[self.send_some(index, left).await?..];
            }
        }
        Ok(())
    }

    /// Says how many of `records` it has written, which is none if it has to try with fewer.
    async fn send_some(&mut self, index: i32, records: &[Record]) -> Result<usize, Setback> {
        let sequence = self.sequences.get(&index).copied().unwrap_or(0);
        let mut batch = BatchBuilder::new().compression(self.compression).producer(
            self.identity.0,
            self.identity.1,
            sequence,
        );
        for Record { timestamp, key, value, headers, .. } in records {
            if !batch.is_empty()
                && batch.size_with(*timestamp, key.as_deref(), value.as_deref()) > self.batch_bytes
            {
                break;
            }
            batch.push_with_headers(*timestamp, key.as_deref(), value.as_deref(), headers);
        }
        let (count, size) = (batch.len(), batch.size());
        match self.write(index, Records::Bytes(batch.build().to_bytes())).await {
            Ok(()) => {
                self.sequences.insert(index, add_to_sequence(sequence, count as i32));
                Ok(count)
            }
            Err(setback) if count > 1 && TOO_LARGE.contains(&setback.code) => {
                self.batch_bytes = size.min(self.batch_bytes) / 2;
                Ok(0)
            }
            Err(setback) => Err(setback),
        }
    }

    async fn write(&mut self, index: i32, batch: Records) -> Result<(), Setback> {
        let Self { cluster, topic, .. } = self;
        let partition_data = vec![PartitionProduceData { index, records: Some(batch) }];
        let topic_data =
            vec![TopicProduceData { name: topic.name.clone(), topic_id: topic.id, partition_data }];
        let request =
            ProduceRequest { transactional_id: None, acks: -1, timeout_ms: cluster.timeout_ms(), topic_data };
        let mut is_retry = false;
        cluster
            .persist(async |cluster| {
                if std::mem::replace(&mut is_retry, true) {
                    *topic = cluster.topic(&topic.name).await?;
                }
                let mut response = cluster.ask(topic.leader_of(index)?, &request).await?;
                let answer = response
                    .responses
                    .pop()
                    .and_then(|mut it| it.partition_responses.pop())
                    .unwrap_or_default();
                let what = format!("write to {}-{index}", topic.name);
                Setback::of_partition(answer.error_code, answer.error_message.as_deref(), what)
            })
            .await
    }
}

/// MurmurHash2 with the seed of Java's partitioner.
fn murmur2(key: &[u8]) -> u32 {
    const FACTOR: u32 = 0x5bd1_e995;
    let (words, tail) = key.as_chunks::<4>();
    let mut hash = words.iter().fold(0x9747_b28c ^ key.len() as u32, |hash, word| {
        let word = u32::from_le_bytes(*word).wrapping_mul(FACTOR);
        hash.wrapping_mul(FACTOR) ^ (word ^ word >> 24).wrapping_mul(FACTOR)
    });
    if !tail.is_empty() {
        hash = (hash ^ tail.iter().rev().fold(0, |word, &byte| word << 8 | u32::from(byte)))
            .wrapping_mul(FACTOR);
    }
    hash = (hash ^ hash >> 13).wrapping_mul(FACTOR);
    hash ^ hash >> 15
}
