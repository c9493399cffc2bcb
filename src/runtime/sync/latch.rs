//! A signal that is given once and stays given.

use std::sync::Arc;

use tokio::sync::Semaphore;

/// Clones share one signal.
#[derive(Clone, Debug)]
pub struct Latch(Arc<Semaphore>);

impl Latch {
    pub fn new() -> Self {
        // With no permits, closing is the only thing that ends a wait.
        Self(Arc::new(Semaphore::new(0)))
    }

    pub fn set(&self) {
        self.0.close();
    }

    pub fn is_set(&self) -> bool {
        self.0.is_closed()
    }

    pub async fn wait(&self) {
        let _closed = self.0.acquire().await;
    }
}

impl Default for Latch {
    fn default() -> Self {
        Self::new()
    }
}
