//! The end of a run: everything is healed, and then the cluster must make progress.

use std::rc::Rc;
use std::time::Duration;

use klamm_runtime::sim::{self, Conditions};
use klamm_runtime::task::Task;
use klamm_runtime::time;

use crate::client::{Client, Setback};
use crate::ghost::{Verdict, Violation, require};
use crate::plan::Action;
use crate::scenario::RETENTION_CHECK_INTERVAL;
use crate::simulation::Simulation;
use crate::{trace, workload};

/// More than a broker's session, a client's timeout and a few rebalances, one after another.
const PATIENCE: Duration = Duration::from_secs(60);
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// What a node with no clients may still have, however long it ran and whatever it went through.
const MOST_IDLE_TASKS: usize = 60;

impl Simulation {
    pub async fn end(self: &Rc<Self>, clients: Vec<Task<()>>) -> Verdict {
        self.heal().await?;
        let healed = self.ghost().now();
        eventually(|| self.ghost().check_writes_resumed(healed)).await?;
        eventually(|| self.ghost().groups.check_settled(healed)).await?;

        drop(clients);
        time::sleep(2 * RETENTION_CHECK_INTERVAL).await;
        let mut reader = Client::new(self, "final-reader");
        let read = workload::read_everything(&mut reader);
        match time::timeout(PATIENCE, read).await {
            Ok(Ok(())) => drop(reader),
            Ok(Err(Setback::Violation(violation))) => return Err(violation),
            Ok(Err(Setback::Retry)) | Err(_) => {
                return Err(Violation::new("L8", "the final read failed".into()));
            }
        }

        for index in 0..self.nodes.len() {
            eventually(|| self.audit(index).deletions_finished()).await?;
            eventually(|| self.check_idle(index)).await?;
            self.act(index, Action::Stop).await?;
            self.act(index, Action::AwaitExit).await?;
        }
        // The audits of the stopped nodes are still to run.
        time::sleep(POLL_INTERVAL).await;
        Ok(())
    }

    async fn heal(self: &Rc<Self>) -> Verdict {
        trace::event(format_args!("the faults are over"));
        let mut conditions: Conditions = self.scenario.conditions;
        (conditions.network.rare_one_in, conditions.disk.rare_one_in) = (0, 0);
        sim::set_conditions(conditions);
        self.healed.set(true);
        for index in 0..self.nodes.len() {
            self.act(index, Action::AwaitExit).await?;
            self.act(index, Action::Start).await?;
        }
        Ok(())
    }

    fn check_idle(&self, index: usize) -> Verdict {
        let process =
            self.nodes[index].process().ok_or_else(|| Violation::new("X1", "the node is gone".into()))?;
        let (tasks, sockets, files) = (process.tasks(), process.client_connections(), process.open_files());
        trace::detail(format_args!("idle with {tasks} tasks, {sockets} sockets and {files} files"));
        require!("X1", tasks <= MOST_IDLE_TASKS, "a node without clients still has {tasks} tasks");
        require!("X1", sockets == 0, "a node without clients keeps {sockets} of their connections");
        let limit = klamm_runtime::process::raise_open_file_limit();
        require!("X1", files as u64 <= limit, "a node has {files} files open, with a limit of {limit}");
        Ok(())
    }
}

async fn eventually(check: impl Fn() -> Verdict) -> Verdict {
    let deadline = time::instant() + PATIENCE;
    while check().is_err() && time::instant() < deadline {
        time::sleep(POLL_INTERVAL).await;
    }
    check()
}
