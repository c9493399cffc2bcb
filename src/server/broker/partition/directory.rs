//! Where a partition's files are, and their move to another directory or their loss with this one.

use std::sync::Arc;

use klamm_log::{Holdings, Storage, Transfer};
use klamm_protocol::{DirectoryId, Offset};
use klamm_runtime::sync::Latch;
use klamm_runtime::time;

use super::{Partition, State};

/// A log at one moment.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Usage {
    pub directory: DirectoryId,
    pub bytes: u64,
    pub high_watermark: Offset,
    pub last_stable: Offset,
    pub end: Offset,
    /// The committed offsets that it lacked after its last fetch, if it follows.
    pub behind: i64,
    /// Whether the cleaner has given up on it.
    pub is_set_aside: bool,
    pub is_damaged: bool,
}

impl Usage {
    fn of(State { log, behind, damaged_at, .. }: &State) -> Self {
        Self {
            directory: log.directory_id(),
            bytes: log.size(),
            high_watermark: log.high_watermark(),
            last_stable: log.last_stable_offset(),
            end: log.end_offset(),
            behind: *behind,
            is_set_aside: log.is_set_aside(),
            is_damaged: log.has_damage() || damaged_at.is_some_and(|offset| offset >= log.start_offset()),
        }
    }
}

impl Partition {
    pub async fn usage(&self) -> Usage {
        Usage::of(&*self.state.lock().await)
    }

    pub fn usage_if_free(&self) -> Option<Usage> {
        self.state.try_lock().map(|state| Usage::of(&state))
    }

    pub(in crate::broker) async fn is_deleted(&self) -> bool {
        self.state.lock().await.log.is_deleted()
    }

    pub(in crate::broker) async fn holdings(&self) -> klamm_log::Result<Holdings> {
        self.state.lock().await.log.holdings()
    }

    /// Syncs what there is, so that little is left for [`Self::switch_to`].
    pub(in crate::broker) async fn sync_all(self: &Arc<Self>) {
        let mut state = self.state.lock().await;
        let flush = state.log.begin_full_flush(time::instant());
        self.run_flush(state, flush).await;
    }

    /// Goes on in the copy, unless the move has been `cancelled`. Writers and readers wait for a few syncs.
    pub(in crate::broker) async fn switch_to(
        self: &Arc<Self>,
        transfer: Transfer,
        cancelled: &Latch,
        storage: &Storage,
    ) -> Result<klamm_log::Result<()>, Box<Transfer>> {
        let state = &mut *self.state.lock().await;
        if cancelled.is_set() {
            return Err(Box::new(transfer));
        }
        let outcome = transfer.finish(&mut state.log, storage).await;
        self.settle(state);
        Ok(outcome)
    }

    /// Takes the partition out of service if its directory is among `failed`, and says whether it is.
    pub(in crate::broker) async fn abandon_if_in(&self, failed: &[DirectoryId]) -> bool {
        let state = &mut *self.state.lock().await;
        let is_lost = failed.contains(&state.log.directory_id());
        if is_lost {
            state.retire();
            state.log.abandon();
        }
        is_lost
    }
}
