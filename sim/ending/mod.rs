//! The end of a run: the faults stop, and the cluster must make progress within its own timeouts.
//!
//! If the plan has frozen faults, the rest of the cluster first has to get on in spite of them. Then all
//! is healed, the clients have to get through, and with the clients gone each replica is read to its end.

mod compaction;
mod patience;
mod progress;
mod settings;

use std::rc::Rc;
use std::time::Duration;

use klamm_metadata::is_internal_topic;
use klamm_runtime::sim::{self, Host};
use klamm_runtime::sync::Latch;
use klamm_runtime::task::Task;
use klamm_runtime::time::{self, Instant};
use patience::Patience;

use crate::client::{Attempt, Client, GENEROUS_TIMEOUT, Setback};
use crate::cluster::{Node, Phase, Term};
use crate::ghost::{Verdict, Violation, require};
use crate::oversight::NodeSet;
use crate::plan::{Action, Fault, Target, Timeouts, Traffic};
use crate::simulation::Simulation;
use crate::{timeline, trace, workload};

const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// What a node with no clients may have, however long it ran and whatever it went through.
const MOST_IDLE_TASKS: usize = 60;
const MOST_TASKS_PER_CONNECTION: usize = 2;
/// For each partition of a coordinator's topic that the node leads, beyond the few that a seed draws.
const MOST_TASKS_PER_SHARD: usize = 2;
const USUAL_SHARDS: usize = 8;
/// With up to two fetchers.
const MOST_CONNECTIONS_PER_NODE: usize = 16;
/// Four for markers and four for verification, in each direction.
const MOST_CONNECTIONS_FOR_TRANSACTIONS: usize = 16;
/// Longer than any run.
const FOR_EVER: Duration = Duration::from_secs(24 * 3600);

impl Simulation {
    pub async fn end(self: &Rc<Self>, clients: Vec<Task<()>>) -> Verdict {
        let thaw = Latch::new();
        let (frozen, outcasts) = self.freeze(&thaw);
        self.heal().await;
        if !frozen.is_empty() {
            trace::count_work("endings with only a core healed", 1);
            self.check_core(&outcasts).await?;
            trace::event(format_args!("the frozen faults are over"));
            timeline::stage("the frozen faults are over");
            thaw.set();
            join(frozen).await;
        }
        let healed = self.ghost().now();
        self.eventually(|| self.check_voter_is_replaced()).await?;
        self.check_core(&Outcasts::default()).await?;
        self.eventually(|| self.check_topics_are_made()).await?;
        self.eventually(|| self.ghost().check_writes_resumed(healed)).await?;
        self.eventually(|| self.ghost().txns.check_resumed(healed)).await?;
        self.eventually(|| self.ghost().groups.check_settled(healed)).await?;
        self.eventually(|| self.ghost().check_subscribers_settled(healed)).await?;

        self.check_settings().await?;

        drop(clients);
        timeline::stage(crate::narrative::CLIENTS_LEAVE);
        self.eventually(|| self.ghost().txns.check_ended()).await?;
        let quiet = self.ghost().now();
        self.insist("L8", "final-reader", async |client| workload::read_everything(client, quiet).await)
            .await?;
        for node in &self.nodes {
            self.await_compaction(node).await?;
            self.eventually(|| self.check_moves_finished(node)).await?;
            self.eventually(|| self.check_directories_known(node)).await?;
            self.await_deletions(node).await?;
            self.await_idle(node).await?;
        }
        self.eventually(|| self.check_replicas_agree()).await?;
        self.stop_nodes(|node| !node.is_controller).await?;
        self.stop_nodes(|node| node.is_controller).await
    }

    /// L2: faults may have kept the founder from its work until now.
    fn check_topics_are_made(&self) -> Verdict {
        for name in self.plan.topics.iter().map(|topic| &*topic.name) {
            let is_made = self.oversight.borrow().image().topic(name).is_some();
            require!(
                "L2",
                is_made || !self.ghost().topics.is_kept(name),
                "the topic {name} is never created"
            );
        }
        Ok(())
    }

    /// Strikes with the frozen faults that leave a majority of the voters, and a broker, unharmed.
    fn freeze(self: &Rc<Self>, thaw: &Latch) -> (Vec<Task<()>>, Outcasts) {
        let (mut strikes, mut outcasts) = (Vec::new(), Outcasts::default());
        let changes_voters =
            |action: &Action| matches!(action, Action::AddVoter | Action::RemoveVoter | Action::WipeVoter);
        let voters_vary = self.plan.steps.iter().any(|step| changes_voters(&step.fault.action));
        // The budget shows a crash only once it has struck, so it can vouch for one of these and no more.
        let mut has_drawn = false;
        for Fault { target, action } in &self.plan.frozen {
            for node in self.resolve(target, None) {
                let is_spared =
                    |other: &&Node| other.id() != node.id() && !outcasts.nodes.contains(&other.id());
                let spared = || self.nodes.iter().filter(is_spared);
                let has_majority = match voters_vary {
                    true => !node.spec.is_controller,
                    false => {
                        2 * spared().filter(|it| it.spec.is_voter).count()
                            > self.plan.cluster.voters().count()
                    }
                };
                let draws = self.draws_on_budget(node, action);
                let takes_hold = self.can_freeze(node, action) && !(draws && has_drawn);
                if has_majority && spared().any(|it| it.spec.is_broker) && takes_hold {
                    has_drawn |= draws;
                    outcasts.nodes.insert(node.id());
                    outcasts.may_take_part |= matches!(action, Action::Block { traffic, peers, .. }
                        if *peers != Target::All || !matches!(traffic, Traffic::All | Traffic::Nodes));
                    strikes.push(self.strike(
                        node.id(),
                        action,
                        &Term { longest: FOR_EVER, end: thaw.clone() },
                    ));
                }
            }
        }
        (strikes, outcasts)
    }

    /// Whether the fault would take hold, and keep the node out until the thaw.
    fn can_freeze(&self, node: &Node, action: &Action) -> bool {
        (matches!(action, Action::Block { .. }) || self.phase(node) == Phase::Running)
            && self.ban(node, action).is_none()
    }

    async fn heal(&self) {
        // After the frozen faults have struck, which find the cluster as the steps have left it.
        time::sleep(Duration::from_millis(1)).await;
        trace::event(format_args!("the steps are over"));
        timeline::stage("the steps are over");
        let mut hardware = self.plan.hardware;
        (hardware.network.rare_one_in, hardware.disk.rare_one_in) = (0, 0);
        sim::set_conditions(hardware);
        self.nodes.iter().for_each(|node| node.host.end_stalls());
        self.healed.set();
    }

    /// Time for a dead controller, broker and follower to be noticed one after another, and then twice more.
    fn deadline(&self) -> Instant {
        let Timeouts { quorum_fetch, election, session, replica_lag, request } = self.plan.cluster.timeouts();
        let recovery = 2 * quorum_fetch + 2 * election + session + 2 * replica_lag + request;
        time::instant() + 3 * recovery + 2 * GENEROUS_TIMEOUT
    }

    /// Waits for `check` to pass.
    async fn eventually(&self, check: impl Fn() -> Verdict) -> Verdict {
        let mut patience = Patience::new(self);
        while check().is_err() && patience.pause().await {}
        check()
    }

    /// Retention has timers of its own, which by Kafka's defaults outlast any other deadline.
    async fn await_deletions(&self, node: &Node) -> Verdict {
        let due = time::instant() + self.plan.cluster.deletion_delay() + GENEROUS_TIMEOUT;
        loop {
            match self
                .eventually(|| self.audit(node).deletions_finished().and(self.check_retention(node)))
                .await
            {
                Err(_) if time::instant() < due => {}
                verdict => return verdict,
            }
        }
    }

    /// A writer with `acks=0` can leave requests behind, which a node works off no faster than its quota allows.
    async fn await_idle(&self, node: &Node) -> Verdict {
        loop {
            let stored = self.ghost().batches_stored();
            match self.eventually(|| self.check_idle(node)).await {
                Err(_) if self.ghost().batches_stored() > stored => {}
                verdict => return verdict,
            }
        }
    }

    /// Has a client do `work` until it succeeds. A breach of `invariant` counts only if it lasts.
    async fn insist(
        self: &Rc<Self>,
        invariant: &str,
        name: &str,
        work: impl AsyncFn(&mut Client) -> Attempt,
    ) -> Verdict {
        let (mut client, mut patience) = (Client::new(self, name), Patience::new(self));
        loop {
            let failure = match work(&mut client).await {
                Ok(()) => return Ok(()),
                Err(Setback::Violation(violation)) if violation.invariant != invariant => {
                    return Err(violation);
                }
                Err(Setback::Violation(violation)) => violation,
                Err(Setback::Retry) => {
                    Violation::new(invariant, format!("{name} fails: {}", client.last_problem()))
                }
            };
            client.start_over();
            if !patience.pause().await {
                return Err(failure);
            }
        }
    }

    /// X1: tasks, connections and files stay bounded.
    fn check_idle(&self, node: &Node) -> Verdict {
        let id = node.id();
        let process = node.process().ok_or_else(|| Violation::new("X1", format!("node {id} is gone")))?;
        let (tasks, peers, files) = (process.tasks(), process.peers(), process.open_files());
        let shards = (self.oversight.borrow().partitions())
            .filter(|(_, it)| it.leader == Some(id) && is_internal_topic(&it.name.topic))
            .count();
        let most_tasks = MOST_IDLE_TASKS
            + MOST_TASKS_PER_CONNECTION * peers.len()
            + MOST_TASKS_PER_SHARD * shards.saturating_sub(USUAL_SHARDS);
        require!("X1", tasks <= most_tasks, "without clients, node {id} still has {tasks} tasks");
        let with = |host| peers.iter().filter(|&&peer| peer == Some(host)).count();
        let stale = with(Host::CLIENTS);
        require!("X1", stale == 0, "without clients, node {id} keeps {stale} of their connections");
        let most = self.nodes.iter().map(|peer| with(peer.host)).max().unwrap_or(0);
        // Each of the two may fetch from the other, with a connection for each fetcher.
        let fetchers = self.nodes.iter().map(|it| it.spec.fetchers(&self.plan.cluster)).max().unwrap_or(0);
        let fetchers = fetchers.max(self.plan.highest(crate::configs::keys::FETCHERS));
        let has_transactions = self.plan.clients.iter().any(|client| client.kind.is_transactional());
        let for_transactions = if has_transactions { MOST_CONNECTIONS_FOR_TRANSACTIONS } else { 0 };
        let allowed = MOST_CONNECTIONS_PER_NODE + 2 * fetchers.saturating_sub(2) + for_transactions;
        require!("X1", most <= allowed, "node {id} has {most} connections with one other");
        let limit = klamm_runtime::process::raise_open_file_limit();
        require!("X1", files as u64 <= limit, "node {id} has {files} files open, with a limit of {limit}");
        Ok(())
    }
}

/// The nodes that frozen faults have struck.
#[derive(Default)]
struct Outcasts {
    nodes: NodeSet,
    /// One of them still reaches a part of the cluster, so it may keep its roles and hold up their work.
    may_take_part: bool,
}

async fn join(tasks: Vec<Task<()>>) {
    for task in tasks {
        task.await;
    }
}
