//! Whether enough voters run for there to be a controller.

use std::collections::BTreeSet;

use klamm_protocol::NodeId;

use crate::timeline::{Life, What};

pub struct Majority {
    voters: Vec<NodeId>,
    /// Those that are down or paused. One that is only cut off counts as running.
    absent: BTreeSet<NodeId>,
}

impl Majority {
    pub fn of(voters: impl Iterator<Item = NodeId>) -> Self {
        Self { voters: voters.collect(), absent: BTreeSet::new() }
    }

    /// Takes any event, and says so if the majority is lost with it.
    pub fn hear(&mut self, node: Option<NodeId>, what: &What) -> Option<String> {
        let was_there = self.is_there();
        match (what, node) {
            (What::Voters(voters), _) if !voters.is_empty() => self.voters.clone_from(voters),
            (What::Life(Life::Started | Life::Resumed), Some(node)) => _ = self.absent.remove(&node),
            (What::Life(Life::Stopping), _) => {}
            (What::Life(_), Some(node)) => _ = self.absent.insert(node),
            _ => {}
        }
        (was_there && !self.is_there()).then(|| {
            let (running, all) = (self.running(), self.voters.len());
            format!("the quorum has lost its majority, with {running} of {all} running: no leader or ISR can change")
        })
    }

    fn running(&self) -> usize {
        self.voters.iter().filter(|voter| !self.absent.contains(voter)).count()
    }

    fn is_there(&self) -> bool {
        2 * self.running() > self.voters.len()
    }
}
