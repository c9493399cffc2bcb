//! Requests that arrive long after their sender has given up on them.
//!
//! The network's faults make these too, but seldom at the instant when a transaction has just ended or the next has
//! just begun. So a producer also leaves a connection behind now and then, with one request still to come on it.

use std::collections::VecDeque;

use klamm_protocol::ErrorCode;
use klamm_protocol::messages::{WritableTxnMarker, WritableTxnMarkerTopic, WriteTxnMarkersRequest};
use klamm_runtime::sim::{self, Rng};
use klamm_runtime::task::Task;

use crate::client::{Attempt, Client, Setback};
use crate::ghost::{LogId, Marker, Outcome};
use crate::trace;
use crate::workload::NOT_HERE;

/// Beyond this, the oldest is never delivered.
const MOST_STRAGGLERS: usize = 8;
const LONGEST_DELAYS_MS: [u64; 5] = [3, 15, 100, 500, 2_000];
const FIRST_MARKERS_WITH_PROTOCOL: i16 = 2;
const MARKER_ERRORS: [ErrorCode; 5] = [
    ErrorCode::INVALID_PRODUCER_EPOCH,
    ErrorCode::TRANSACTION_COORDINATOR_FENCED,
    ErrorCode::NOT_ENOUGH_REPLICAS,
    ErrorCode::NOT_ENOUGH_REPLICAS_AFTER_APPEND,
    ErrorCode::REQUEST_TIMED_OUT,
];

pub struct Stragglers {
    one_in: u32,
    tasks: VecDeque<Task<()>>,
}

impl Stragglers {
    pub fn draw(rng: &mut Rng) -> Self {
        Self { one_in: rng.pick(&[4, 8, 20, 1_000]), tasks: VecDeque::new() }
    }

    pub fn is_due(&self, client: &mut Client) -> bool {
        client.misbehaves(self.one_in)
    }

    /// Takes the client's present connection, and has `send` use it some time later.
    pub fn hold_back(
        &mut self,
        client: &mut Client,
        send: impl AsyncFnOnce(&mut Client) -> Attempt + 'static,
    ) {
        trace::count_fault("requests that come after their retries", 1);
        let longest_ms = client.rng.pick(&LONGEST_DELAYS_MS);
        self.leave_behind(client, longest_ms, send);
    }

    /// Takes the client's present connection, and has `send` use it within `longest_ms`.
    pub fn leave_behind(
        &mut self,
        client: &mut Client,
        longest_ms: u64,
        send: impl AsyncFnOnce(&mut Client) -> Attempt + 'static,
    ) {
        let mut late = client.leave_connection();
        if self.tasks.len() == MOST_STRAGGLERS {
            self.tasks.pop_front();
        }
        self.tasks.push_back(sim::spawn_local(async move {
            late.pause(longest_ms).await;
            if let Err(Setback::Violation(violation)) = send(&mut late).await {
                late.simulation.judge(Err(violation));
            }
        }));
    }
}

/// Sends a marker that is in the log once more, as a coordinator's first attempt would come after its second.
pub async fn repeat_marker(client: &mut Client, log: LogId, marker: Marker) -> Attempt {
    let name = log.partition.topic.to_string();
    let markers = vec![WritableTxnMarker {
        producer_id: marker.identity.producer,
        producer_epoch: marker.identity.epoch,
        transaction_result: marker.outcome == Outcome::Commit,
        topics: vec![WritableTxnMarkerTopic { name, partition_indexes: vec![log.partition.partition] }],
        coordinator_epoch: marker.coordinator_epoch,
        transaction_version: 2,
    }];
    client.use_version::<WriteTxnMarkersRequest>(FIRST_MARKERS_WITH_PROTOCOL);
    let (response, _) = client.call(&WriteTxnMarkersRequest { markers }).await?;
    let code = response.markers[0].topics[0].partitions[0].error_code;
    client.expect::<WriteTxnMarkersRequest>(code, &[&NOT_HERE[..], &MARKER_ERRORS].concat())
}
