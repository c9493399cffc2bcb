//! TxnOffsetCommit: an OffsetCommit that counts once its producer's transaction commits (KIP-447).

use std::sync::Arc;

use klamm_group::{Committer, Producer, check_group_id};
use klamm_protocol::ErrorCode;
use klamm_protocol::messages::{
    OffsetCommitRequest, OffsetCommitRequestPartition, OffsetCommitRequestTopic, OffsetCommitResponseTopic,
    TxnOffsetCommitRequest, TxnOffsetCommitRequestTopic, TxnOffsetCommitResponse,
    TxnOffsetCommitResponsePartition, TxnOffsetCommitResponseTopic,
};

use super::offset_commit::commit;
use super::rights::{Operation, Resource};
use super::{Broker, Call};
use crate::coordinator::{Claim, offsets_in_transaction};

/// Java clients that send an older version give up on COORDINATOR_LOAD_IN_PROGRESS (KAFKA-7296).
const RETRIES_A_LOAD: i16 = 2;
const KNOWS_ABORTABLE: i16 = 4;
/// From this version the request also adds the offsets' partition to the transaction (KIP-890).
const JOINS_THE_TRANSACTION: i16 = 5;

pub(super) async fn handle(
    broker: Arc<Broker>,
    call: Call,
    request: TxnOffsetCommitRequest,
) -> TxnOffsetCommitResponse {
    let (version, producer) =
        (call.version, Producer { id: request.producer_id, epoch: request.producer_epoch });
    let permitted = call.rights.need(Operation::Write, Resource::TransactionalId(&request.transactional_id));
    let claim = Claim {
        transactional_id: request.transactional_id,
        producer_id: producer.id,
        producer_epoch: producer.epoch,
        joins: version >= JOINS_THE_TRANSACTION,
    };
    let group_id = request.group_id.clone();
    let plain = OffsetCommitRequest {
        group_id: request.group_id,
        generation_id_or_member_epoch: request.generation_id,
        member_id: request.member_id,
        group_instance_id: request.group_instance_id,
        topics: request.topics.into_iter().map(as_plain).collect(),
        ..Default::default()
    };
    let shard = async {
        check_group_id(&group_id)?;
        offsets_in_transaction(&broker, &group_id, claim).await
    };
    let topics =
        commit(&broker, &call.rights, permitted, plain, Committer::Transactional(producer), shard).await;
    let topics = topics.into_iter().map(|topic| from_plain(topic, version)).collect();
    TxnOffsetCommitResponse { topics, ..Default::default() }
}

fn as_plain(topic: TxnOffsetCommitRequestTopic) -> OffsetCommitRequestTopic {
    let partitions = topic.partitions.into_iter().map(|partition| OffsetCommitRequestPartition {
        partition_index: partition.partition_index,
        committed_offset: partition.committed_offset,
        committed_leader_epoch: partition.committed_leader_epoch,
        committed_metadata: partition.committed_metadata,
        ..Default::default()
    });
    OffsetCommitRequestTopic { name: topic.name, partitions: partitions.collect(), ..Default::default() }
}

fn from_plain(topic: OffsetCommitResponseTopic, version: i16) -> TxnOffsetCommitResponseTopic {
    let partitions = topic.partitions.into_iter().map(|partition| TxnOffsetCommitResponsePartition {
        partition_index: partition.partition_index,
        error_code: match partition.error_code {
            ErrorCode::COORDINATOR_LOAD_IN_PROGRESS if version < RETRIES_A_LOAD => {
                ErrorCode::COORDINATOR_NOT_AVAILABLE
            }
            ErrorCode::TRANSACTION_ABORTABLE if version < KNOWS_ABORTABLE => ErrorCode::INVALID_TXN_STATE,
            code => code,
        },
    });
    TxnOffsetCommitResponseTopic { name: topic.name, partitions: partitions.collect() }
}
