//! Waiting for a dangerous moment.

use std::cell::RefCell;
use std::time::Duration;

use klamm_protocol::NodeId;
use klamm_runtime::sync::oneshot;
use klamm_runtime::time;

use crate::plan::{Cue, Danger};

#[derive(Default)]
pub struct Cues(RefCell<Vec<(Cue, oneshot::Sender<NodeId>)>>);

impl Cues {
    /// The node that the moment concerns, if it comes in time. The waiter runs before any time passes.
    pub async fn wait(&self, cue: Cue, longest: Duration) -> Option<NodeId> {
        let (sender, node) = oneshot::channel();
        self.0.borrow_mut().retain(|(_, waiter)| !waiter.is_closed());
        self.0.borrow_mut().push((cue, sender));
        time::timeout(longest, node).await.ok()?.ok()
    }

    pub fn signal(&self, danger: Danger, node: NodeId) {
        let is_due = |(cue, _): &mut (Cue, _)| {
            cue.nth = cue.nth.saturating_sub(u32::from(cue.danger == danger));
            cue.nth == 0
        };
        for (_, waiter) in self.0.borrow_mut().extract_if(.., is_due) {
            let _ = waiter.send(node);
        }
    }
}
