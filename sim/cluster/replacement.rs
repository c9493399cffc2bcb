//! A voter loses its metadata log with its disks, and an operator replaces it as the manual says.
//!
//! Q1-Q5 then hold without any excuse. That is promised for one voter of three or more, so the fault strikes once in a
//! run, and only while nobody has asked to change the voters.

use std::rc::Rc;
use std::time::Duration;

use klamm_runtime::time;

use super::{Node, Term};
use crate::ghost::{Verdict, require};
use crate::plan::Action;
use crate::simulation::Simulation;
use crate::{trace, workload};

const FEWEST_VOTERS: usize = 3;
/// How often the operator looks at the quorum.
const LOOK_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Voters {
    #[default]
    AsFormatted,
    /// Meanwhile nobody else adds one, who could be the lost disk again, or makes the quorum dynamic.
    BeingReplaced,
    /// Or a request to change them may yet take effect.
    Changed,
}

impl Simulation {
    /// Whether a request of the plan's may go ahead now.
    pub(super) fn admit_request(&self, action: &Action) -> bool {
        match self.voters.get() {
            _ if !action.changes_voters() => true,
            Voters::BeingReplaced => *action == Action::RemoveVoter,
            Voters::AsFormatted | Voters::Changed => {
                self.voters.set(Voters::Changed);
                true
            }
        }
    }

    pub(super) fn may_replace_voter(&self, node: &Node) -> bool {
        self.voters.get() == Voters::AsFormatted
            && node.spec.is_voter
            && self.plan.cluster.voters().count() >= FEWEST_VOTERS
    }

    pub(super) async fn replace_voter(self: &Rc<Self>, node: &Node, term: &Term) -> Verdict {
        let (cluster, id, directory) = (&self.plan.cluster, node.id(), node.directory_id());
        self.voters.set(Voters::BeingReplaced);
        trace::count_fault("voters wiped", 1);
        self.cut_power(node)?;
        let outage = async {
            node.until_not_serviced().await;
            self.oversight.borrow_mut().voter_loses_disk(id, directory);
            self.wipe(node, false).await?;
            term.lapse().await?;
            // A static voter comes back as the same one, and must not be needed for anything that it has forgotten.
            while !cluster.dynamic_quorum && !self.oversight.borrow().is_quorum_level_without(id) {
                time::sleep(LOOK_INTERVAL).await;
            }
            Ok(())
        };
        self.hold_down(node, outage).await?;
        if cluster.dynamic_quorum {
            node.lost_directory.set(directory);
            self.ask_until(node, Action::RemoveVoter, false).await?;
            node.lost_directory.set(None);
            self.ask_until(node, Action::AddVoter, true).await?;
        }
        trace::count_work("voters replaced", 1);
        self.voters.set(Voters::Changed);
        Ok(())
    }

    async fn ask_until(self: &Rc<Self>, node: &Node, request: Action, is_voter: bool) -> Verdict {
        while self.oversight.borrow().voters().contains(&node.id()) != is_voter {
            workload::administer(self, node, &request).await?.tell(Some(node.id()), &request);
            time::sleep(LOOK_INTERVAL).await;
        }
        Ok(())
    }

    pub fn check_voter_is_replaced(&self) -> Verdict {
        require!(
            "L4",
            self.voters.get() != Voters::BeingReplaced,
            "the voter that was wiped cannot be replaced"
        );
        Ok(())
    }
}
