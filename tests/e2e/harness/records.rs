//! Writing and reading partition 0 of a topic, over a [`Connection`].

use bytes::Bytes;
use klamm_protocol::batch::{BatchBuilder, BatchError, BatchHeader, Compression, batches};
use klamm_protocol::messages::*;
use klamm_protocol::{ErrorCode, NodeId, Offset, ProducerEpoch, ProducerId};

use super::{Connection, Topic, now_ms, only, rest};

/// The timestamps that ask ListOffsets for either end of a log.
pub const LATEST: i64 = -1;
pub const EARLIEST: i64 = -2;

pub fn batch(values: &[&str]) -> Bytes {
    filled(BatchBuilder::new(), values)
}

pub fn idempotent(producer: i64, epoch: i16, sequence: i32, values: &[&str]) -> Bytes {
    filled(BatchBuilder::new().producer(ProducerId(producer), ProducerEpoch(epoch), sequence), values)
}

/// One record for each timestamp.
pub fn stamped(compression: Compression, timestamps: &[i64]) -> Bytes {
    let mut builder = BatchBuilder::new().compression(compression);
    for &timestamp in timestamps {
        builder.push(timestamp, Some(b"key"), Some(b"value"));
    }
    builder.build().to_bytes()
}

fn filled(mut builder: BatchBuilder, values: &[&str]) -> Bytes {
    for value in values {
        builder.push(now_ms(), None, Some(value.as_bytes()));
    }
    builder.build().to_bytes()
}

/// `batch` after `change` to its header and records, with its length and checksum made good again.
pub fn altered(batch: &[u8], change: impl FnOnce(&mut BatchHeader, &mut Vec<u8>)) -> Bytes {
    let (mut header, mut body) = (BatchHeader::parse(batch).unwrap(), batch[BatchHeader::SIZE..].to_vec());
    change(&mut header, &mut body);
    header.length += (BatchHeader::SIZE + body.len()) as i32 - batch.len() as i32;
    header.crc = header.checksum(&body);
    [&header.to_bytes()[..], &body].concat().into()
}

/// The values in a fetch response, whose last batch may be cut short.
pub fn values_in(partition: &FetchPartitionData) -> Vec<String> {
    let mut values = Vec::new();
    for batch in batches(partition.records.clone().expect("records are never null").into_bytes()) {
        if matches!(batch, Err(BatchError::Truncated { .. })) {
            break;
        }
        let records = batch.unwrap().into_valid().unwrap().records();
        values
            .extend(records.map(|record| String::from_utf8(record.unwrap().value.unwrap().into()).unwrap()));
    }
    values
}

pub fn produce_request(topic: &Topic, records: Bytes) -> ProduceRequest {
    let partition_data = vec![PartitionProduceData { index: 0, records: Some(records.into()) }];
    let topic_data = vec![TopicProduceData { name: topic.name.clone(), topic_id: topic.id, partition_data }];
    ProduceRequest { acks: -1, timeout_ms: 30_000, topic_data, ..rest() }
}

pub fn fetch_request(topic: &Topic, offset: i64, partition_max_bytes: i32) -> FetchRequest {
    let partitions = vec![FetchPartition { fetch_offset: Offset(offset), partition_max_bytes, ..rest() }];
    FetchRequest {
        topics: vec![FetchTopic { topic: topic.name.clone(), topic_id: topic.id, partitions }],
        ..rest()
    }
}

impl Connection {
    #[track_caller]
    pub fn produce(&mut self, topic: &Topic, records: Bytes) -> PartitionProduceResponse {
        only(only(self.call(&produce_request(topic, records)).responses).partition_responses)
    }

    /// Produces a batch that must be accepted, and gives its base offset.
    #[track_caller]
    pub fn append(&mut self, topic: &Topic, records: Bytes) -> i64 {
        let answer = self.produce(topic, records);
        assert_eq!(answer.error_code, ErrorCode::NONE, "{:?}", answer.error_message);
        answer.base_offset.0
    }

    pub fn fetch(&mut self, topic: &Topic, offset: i64, max_bytes: i32) -> FetchPartitionData {
        only(only(self.call(&fetch_request(topic, offset, max_bytes)).responses).partitions)
    }

    /// Every value from the start of the log to its end.
    pub fn values(&mut self, topic: &Topic) -> Vec<String> {
        let (start, end) =
            (self.list_offset(topic, EARLIEST).offset.0, self.list_offset(topic, LATEST).offset.0);
        let mut values = Vec::new();
        while start + (values.len() as i64) < end {
            let fetched = values_in(&self.fetch(topic, start + values.len() as i64, 1 << 20));
            assert!(!fetched.is_empty(), "a fetch below the end of the log gave nothing");
            values.extend(fetched);
        }
        values
    }

    pub fn list_offset(&mut self, topic: &Topic, timestamp: i64) -> ListOffsetsPartitionResponse {
        self.list_offset_at(topic, timestamp, 11)
    }

    pub fn list_offset_at(
        &mut self,
        topic: &Topic,
        timestamp: i64,
        version: i16,
    ) -> ListOffsetsPartitionResponse {
        let partitions = vec![ListOffsetsPartition { timestamp, ..rest() }];
        let topics = vec![ListOffsetsTopic { name: topic.name.clone(), partitions }];
        let request = ListOffsetsRequest { replica_id: NodeId::NONE, topics, timeout_ms: 30_000, ..rest() };
        only(only(self.call_at(&request, version).topics).partitions)
    }

    pub fn delete_records(
        &mut self,
        topic: &Topic,
        offset: i64,
        version: i16,
    ) -> DeleteRecordsPartitionResult {
        let partitions = vec![DeleteRecordsPartition { partition_index: 0, offset: Offset(offset) }];
        let topics = vec![DeleteRecordsTopic { name: topic.name.clone(), partitions }];
        only(
            only(self.call_at(&DeleteRecordsRequest { topics, timeout_ms: 30_000 }, version).topics)
                .partitions,
        )
    }
}
