//! The quotas in force on this node, and what clients have used of them.
//!
//! While no user or client id has a quota, a request costs one atomic load here. The lock is taken only for a
//! client to which a quota applies.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use klamm_metadata::Image;
use klamm_net::Peer;
use klamm_quota::{Client, Kind, Quota, Table, Usage, Window};
use klamm_runtime::sync::{Mutex, MutexGuard, Watch};

/// Clones share everything.
#[derive(Clone)]
pub(crate) struct Quotas(Arc<Shared>);

struct Shared {
    has_any: AtomicBool,
    table: Watch<Table>,
    /// An image with the quotas that `table` was made from.
    basis: Mutex<Arc<Image>>,
    window: Window,
    usage: Mutex<Usage>,
}

pub(crate) fn window((samples, sample_length): (u32, Duration)) -> Window {
    Window { samples, sample_length }
}

impl Quotas {
    pub fn new(window: Window) -> Self {
        Self(Arc::new(Shared {
            has_any: AtomicBool::new(false),
            table: Watch::default(),
            basis: Mutex::default(),
            window,
            usage: Mutex::new(Usage::new(window)),
        }))
    }

    /// Puts the quotas of `image` in force.
    pub fn follow(&self, image: &Arc<Image>) {
        let mut basis = self.0.basis.lock();
        if !basis.has_same_quotas(image) {
            let table = Table::from_iter(image.quotas());
            let is_empty = table.is_empty();
            self.0.table.set(table);
            self.0.has_any.store(!is_empty, Ordering::Release);
            if is_empty {
                *self.usage() = Usage::new(self.0.window);
            }
        }
        *basis = Arc::clone(image);
    }

    pub fn has_any(&self) -> bool {
        self.0.has_any.load(Ordering::Acquire)
    }

    pub fn find(&self, kind: Kind, peer: &Peer, client_id: &str) -> Option<Quota> {
        let client = || Client { user: peer.principal().name(), id: client_id };
        self.has_any().then(|| self.0.table.get().find(kind, client()))?
    }

    pub fn usage(&self) -> MutexGuard<'_, Usage> {
        self.0.usage.lock()
    }
}
