//! A broker's supply of producer ids (KIP-730).
//!
//! The controller commits a block before it hands it out, and what is left of a block is forgotten
//! with the process, so no id is ever issued twice.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use klamm_hooks::observe;
use klamm_protocol::messages::AllocateProducerIdsRequest;
use klamm_protocol::{BrokerEpoch, ErrorCode, ProducerId, Refusal};
use klamm_runtime::sync::AsyncMutex;
use klamm_runtime::time::{self, Instant};
use tracing::warn;

use super::{ControllerChannel, Lifecycle};
use crate::Event;

/// How long a producer waits for a new block before it is told to ask again.
const MAX_WAIT: Duration = Duration::from_secs(5);

/// Clones draw from one block.
#[derive(Clone)]
pub struct ProducerIds {
    channel: ControllerChannel,
    lifecycle: Lifecycle,
    /// Held while a block is fetched, so that all who wait share it.
    unused: Arc<AsyncMutex<Range<i64>>>,
}

impl ProducerIds {
    pub fn new(channel: ControllerChannel, lifecycle: Lifecycle) -> Self {
        Self { channel: channel.separate(), lifecycle, unused: Arc::new(AsyncMutex::new(0..0)) }
    }

    /// An id that nobody has had. The refusal is one that producers retry.
    pub async fn next(&self) -> Result<ProducerId, Refusal> {
        let draw = async {
            let mut unused = self.unused.lock().await;
            if unused.is_empty() {
                *unused = self.fetch_block().await?;
            }
            unused.next().map(ProducerId).inspect(|&id| observe!(Event::ProducerIdIssued(id)))
        };
        time::timeout(MAX_WAIT, draw).await.ok().flatten().ok_or_else(|| {
            Refusal::new(
                ErrorCode::COORDINATOR_LOAD_IN_PROGRESS,
                "The broker is waiting for new producer ids.",
            )
        })
    }

    async fn fetch_block(&self) -> Option<Range<i64>> {
        let request = AllocateProducerIdsRequest {
            broker_id: self.lifecycle.node_id(),
            broker_epoch: self.lifecycle.epoch().unwrap_or(BrokerEpoch::NONE),
        };
        let response = self.channel.call(request, Instant::NEVER).await.ok()?;
        if response.error_code.is_error() {
            warn!("the controller refused a block of producer ids: {}", response.error_code);
            return None;
        }
        let start = response.producer_id_start.known()?.0;
        Some(start..start.checked_add(response.producer_id_len.into())?)
    }
}
