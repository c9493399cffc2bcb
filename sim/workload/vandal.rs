//! A producer of bad batches. Each must get Kafka's error, leave no trace, and spare the good batch
//! that travels with it.
//!
//! The ghost is never told of an attempt to write a bad batch, so one that reaches a log breaks C1.

use bytes::Bytes;
use klamm_protocol::ErrorCode;
use klamm_protocol::batch::{BatchBuilder, BatchHeader, Compression};
use klamm_runtime::time;

use super::{NOT_HERE, Role, producer};
use crate::client::{Attempt, Client};
use crate::ghost::{Batch, require};
use crate::trace;

const CONTROL_FLAG: i16 = 0x20;
const A_WEEK_MS: i64 = 7 * 24 * 3_600_000;

pub struct Vandal;

impl Role for Vandal {
    async fn round(&mut self, client: &mut Client) -> Attempt {
        client.pause(1_000).await;
        let victim = client.connect_to_leader(|_| true).await?;
        let bad = producer::compose(client, &victim.partition, None);
        let (spoilt, expected) = spoil(client, bad);
        let mut others = client.partitions_here();
        others.retain(|log| log.partition.topic != victim.partition.topic);
        let bystander = (!others.is_empty()).then(|| client.rng.pick(&others));
        let good = bystander.map(|log| (producer::compose(client, &log.partition, None), log));

        let mut batches = vec![(&victim, spoilt)];
        if let Some((batch, log)) = &good {
            batches.push((log, producer::encode(client, batch)));
            client.simulation.ghost().attempted(batch.id);
        }
        let sent = batches.len();
        let request = producer::request(client, -1, batches);
        let (response, asked) = client.call(&request).await?;
        let answers: Vec<_> =
            response.responses.iter().flat_map(|topic| &topic.partition_responses).collect();
        require!("X1", answers.len() == sent, "{sent} writes have {} answers", answers.len());
        let code = answers[0].error_code;
        require!(
            "C1",
            code == expected || NOT_HERE.contains(&code) || client.is_disk_error(code),
            "a bad batch for {victim} gets {code}, not {expected}"
        );
        trace::count_work("bad batches refused", 1);
        good.map_or(Ok(()), |(batch, _)| producer::judge(client, &batch, -1, answers[1], asked))
    }
}

fn spoil(client: &mut Client, mut batch: Batch) -> (Bytes, ErrorCode) {
    let is_restamped = client
        .simulation
        .ghost()
        .topics
        .rules(&batch.partition.topic)
        .is_some_and(|rules| rules.log_append_time);
    let encode = |batch: &Batch| producer::builder(batch, Compression::None).build().to_bytes();
    let reseal = |batch: &Batch, change: fn(&mut BatchHeader)| {
        let bytes = encode(batch);
        let (mut header, body) =
            (BatchHeader::parse(&bytes).expect("it was just built"), &bytes[BatchHeader::SIZE..]);
        change(&mut header);
        header.crc = header.checksum(body);
        [&header.to_bytes(), body].concat().into()
    };
    if batch.is_keyed && client.rng.one_in(3) {
        let keyless = BatchBuilder::new().push(time::wall_ms(), None, Some(b"keyless")).build();
        return (keyless.to_bytes(), ErrorCode::INVALID_RECORD);
    }
    match client.rng.range(0..=5) {
        0 => (reseal(&batch, |header| header.attributes |= CONTROL_FLAG), ErrorCode::INVALID_RECORD),
        1 => (reseal(&batch, |header| header.record_count += 1), ErrorCode::INVALID_RECORD),
        2 => ([encode(&batch), encode(&batch)].concat().into(), ErrorCode::INVALID_RECORD),
        3 => {
            batch.records[0].1 = vec![0; client.simulation.plan.largest_batch()].into();
            (encode(&batch), ErrorCode::MESSAGE_TOO_LARGE)
        }
        4 if !is_restamped => {
            batch.records.last_mut().expect("a batch has records").0 += A_WEEK_MS;
            (encode(&batch), ErrorCode::INVALID_TIMESTAMP)
        }
        _ => {
            let mut bytes = encode(&batch).to_vec();
            let position = client.rng.range(BatchHeader::SIZE..=bytes.len() - 1);
            bytes[position] ^= 1 << client.rng.range(0..=7);
            (bytes.into(), ErrorCode::CORRUPT_MESSAGE)
        }
    }
}
