//! The quorum's driver: the one task that owns [`Raft`], the metadata log and the active controller.
//!
//! It takes one input at a time, and then settles: it carries out every effect, replays what has been
//! committed, publishes the image, and only then lets replies go.

mod committed;
mod effects;
mod peers;
mod trouble;
mod upkeep;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use klamm_clock::Instant;
use klamm_config::NodeConfig;
use klamm_controller::Identity;
use klamm_log::{METADATA_FOLDER, Storage};
use klamm_metadata::Image;
use klamm_protocol::Uuid;
use klamm_raft::{
    Endpoint, QuorumDescription, Raft, Recovered, Request, Response, RoleName, Settings, Ticket,
};
use klamm_runtime::fs::Disk;
use klamm_runtime::sync::{Latch, Watch, oneshot, queue};
use klamm_runtime::{random, select, time};
use tracing::{info, warn};

use self::committed::Committed;
use self::peers::{Exchanged, Peers};
use self::trouble::Trouble;
use self::upkeep::Upkeep;
use super::controller::{Active, Candidacy, Job, MAX_QUEUED};
use super::store::{MetadataLog, Snapshots, Survey};
use super::{ControlError, ControllerHandle, Leadership, registration};
use crate::monitoring::Counters;
use crate::security::Security;

/// Requests and outcomes that wait for the driver. When it is full their senders wait.
const MAX_INPUTS: usize = 1024;
/// How long a stopping leader waits for its last decisions to commit, and again for its resignation to be heard.
const PARTING: Duration = Duration::from_millis(500);

pub(super) enum Input {
    Request(Request, oneshot::Sender<Response>),
    Describe(oneshot::Sender<Option<QuorumDescription>>),
    Exchanged(Box<Exchanged>),
}

pub(super) struct Quorum {
    config: Arc<NodeConfig>,
    raft: Raft,
    disk: Disk,
    folder: PathBuf,
    log: MetadataLog,
    snapshots: Snapshots,
    upkeep: Upkeep,
    committed: Committed,
    peers: Peers,
    trouble: Trouble,
    inputs: queue::Receiver<Input>,
    /// Requests that raft has not answered yet. It bounds how many it holds.
    waiting: BTreeMap<Ticket, oneshot::Sender<Response>>,
    tickets: u64,
    jobs: queue::Receiver<Job>,
    candidacy: Candidacy,
    active: Option<Active>,
    leadership: Watch<Leadership>,
}

impl Quorum {
    /// Recovers the log that has been surveyed. The only voter of a quorum has won, and published its first image,
    /// on return.
    pub async fn open(
        config: Arc<NodeConfig>,
        (storage, survey): (Storage, Survey),
        disk: Disk,
        incarnation: Uuid,
        images: Watch<Image>,
        security: Security,
        counters: Arc<Counters>,
    ) -> Result<(Self, ControllerHandle), ControlError> {
        let settings = settings(&config, &storage);
        let Survey { local, membership, election, log, snapshot, latest, bootstrap, repairs } = survey;
        security.recall_users(&config, latest.image(), bootstrap.as_deref().unwrap_or_default());
        let (end, is_alone) = (log.end().offset, membership.is_only_voter(local));
        let raft =
            Raft::restore(settings, Recovered { election, log, membership }, random::u64(), time::now())?;

        // Nothing on disk has changed up to here.
        let (cluster_id, folder) =
            (storage.cluster_id().to_owned(), storage.metadata_dir().join(METADATA_FOLDER));
        let log =
            MetadataLog::open(storage, Arc::new(config.metadata_log_config()), disk.clone(), (repairs, end))
                .await?;
        let ((to_jobs, jobs), (to_inputs, inputs)) = (queue::bounded(MAX_QUEUED), queue::bounded(MAX_INPUTS));
        let handle = ControllerHandle { jobs: to_jobs, inputs: to_inputs, leadership: Watch::default() };
        let local_broker = config.roles.broker.then_some((config.node_id, incarnation));
        let mut quorum = Self {
            snapshots: Snapshots::list(disk.clone(), folder.clone()).await?,
            upkeep: Upkeep::new(),
            committed: Committed::new(snapshot, latest, images, config.security.authorizer.is_some()),
            peers: Peers::new(&config, &cluster_id, security, handle.inputs.clone()),
            trouble: Trouble::new(&config, &cluster_id),
            waiting: BTreeMap::new(),
            tickets: 0,
            candidacy: Candidacy {
                config: Arc::clone(&config),
                identity: Identity { cluster_id, local_broker },
                bootstrap,
                counters,
            },
            active: None,
            leadership: handle.leadership(),
            config,
            raft,
            disk,
            folder,
            log,
            inputs,
            jobs,
        };
        if is_alone
            && quorum.raft.membership().kraft_version() > 0
            && quorum.config.quorum.bootstrap_servers.len() > 1
        {
            warn!(
                "this node is its quorum's only voter, though controller.quorum.bootstrap.servers names several. \
                 If the others have been removed, take them out of that setting. Otherwise format only one with \
                 --standalone, and add the others: each that is formatted so runs a cluster of its own"
            );
        }
        if is_alone {
            quorum.settle().await?;
        }
        Ok((quorum, handle))
    }

    /// Serves until `stop`. It speaks to nobody until it is `reachable` itself, or they would take it for dead.
    pub async fn run(mut self, reachable: Latch, stop: Latch) -> Result<(), ControlError> {
        select! {
            () = stop.wait() => {}
            () = reachable.wait(), if self.active.is_none() => {}
            () = async {}, if self.active.is_some() => {}
        }
        let outcome = self.serve(&stop).await;
        self.leave_office();
        self.leadership.set(Leadership { epoch: self.raft.epoch(), ..Leadership::default() });
        // The directory must not be released while a snapshot is being written into it.
        self.upkeep.finish().await;
        match outcome {
            Err(ControlError::Storage(_)) => outcome,
            _ => outcome.and(self.log.close().await),
        }
    }

    async fn serve(&mut self, stop: &Latch) -> Result<(), ControlError> {
        while !stop.is_set() {
            self.settle().await?;
            self.keep_up().await?;
            let (takes_jobs, deadline) = (self.takes_jobs(), self.next_deadline());
            let mut first = None;
            select! {
                () = stop.wait() => {}
                written = self.upkeep.written() => self.note_snapshot(written),
                Some(input) = self.inputs.recv() => self.take(input)?,
                Some(job) = self.jobs.recv(), if takes_jobs => first = Some(job),
                () = time::sleep_until(deadline) => {}
            }
            self.settle().await?;
            // Only those that are here already, so that a stream of them cannot starve the controller.
            for _ in 0..self.inputs.len() {
                let Ok(input) = self.inputs.try_recv() else { break };
                self.take(input)?;
                self.settle().await?;
            }
            self.decide(first);
        }
        self.retire().await
    }

    /// A leader hands over, so that the others need not wait for a timeout. Its last decisions commit first,
    /// which also leaves a successor with the whole log.
    async fn retire(&mut self) -> Result<(), ControlError> {
        if self.raft.role() == RoleName::Leader {
            self.serve_until(|quorum| quorum.active.as_ref().is_none_or(Active::is_settled)).await?;
            self.raft.retire();
            self.serve_until(|quorum| quorum.raft.has_retired()).await?;
        }
        Ok(())
    }

    async fn serve_until(&mut self, is_done: impl Fn(&Self) -> bool) -> Result<(), ControlError> {
        let deadline = time::instant() + PARTING;
        loop {
            self.settle().await?;
            if is_done(self) || time::instant() >= deadline {
                return Ok(());
            }
            if let Ok(Some(input)) =
                time::timeout_at(deadline.min(self.raft.next_deadline()), self.inputs.recv()).await
            {
                self.take(input)?;
            }
        }
    }

    fn take(&mut self, input: Input) -> Result<(), ControlError> {
        match input {
            Input::Request(request, reply) => {
                self.tickets += 1;
                self.waiting.insert(Ticket(self.tickets), reply);
                self.raft.handle_request(Ticket(self.tickets), request, time::now());
            }
            Input::Describe(reply) => drop(reply.send(self.raft.describe(time::now()))),
            Input::Exchanged(exchanged) => {
                if let Some((id, to, outcome)) = self.peers.finish(*exchanged) {
                    self.trouble.note_outcome(id.peer, &to, &outcome, &self.raft)?;
                    self.raft.handle_outcome(id, outcome.map_err(|missed| missed.failure), time::now());
                }
            }
        }
        Ok(())
    }

    async fn settle(&mut self) -> Result<(), ControlError> {
        loop {
            while let Some(effect) = self.raft.poll(time::now()) {
                self.carry_out(effect).await?;
            }
            if self.active.as_ref().is_some_and(|active| !active.is_in_office(&self.raft)) {
                self.leave_office();
            }
            self.committed.catch_up(&self.raft, &self.log, &self.folder).await?;
            self.committed.publish(&self.raft, &self.folder)?;
            let committed = self.committed.state();
            match &mut self.active {
                Some(active) => active.release(committed.end.offset),
                None if self.raft.high_watermark_as_leader() == Some(committed.end.offset) => {
                    self.active = Some(self.candidacy.activate(&mut self.raft, committed)?);
                    continue;
                }
                None => {}
            }
            self.announce_leader();
            return Ok(());
        }
    }

    /// Requests for a leader that is about to be activated wait for that. Any other node refuses them.
    fn takes_jobs(&self) -> bool {
        self.active.as_ref().map_or(self.raft.role() != RoleName::Leader, Active::has_room)
    }

    fn decide(&mut self, first: Option<Job>) {
        if first.is_none() && !self.takes_jobs() {
            return;
        }
        let jobs = first.into_iter().chain(std::iter::from_fn(|| self.jobs.try_recv().ok()));
        match &mut self.active {
            Some(active) => active.decide(&mut self.raft, jobs),
            None => jobs.take(MAX_QUEUED).for_each(drop),
        }
    }

    fn next_deadline(&self) -> Instant {
        let controller = self.active.as_ref().filter(|active| active.has_room()).map(Active::next_deadline);
        let own =
            self.raft.next_deadline().min(self.upkeep.next_deadline()).min(self.trouble.next_deadline());
        controller.map_or(own, |controller| controller.min(own))
    }

    fn leave_office(&mut self) {
        if let Some(active) = self.active.take() {
            active.depose(self.committed.state().end.offset);
        }
    }

    fn announce_leader(&mut self) {
        self.trouble.check_contact(&self.raft);
        let (raft, known) = (&self.raft, self.leadership.get());
        let (epoch, leader, active) = (raft.epoch(), raft.leader(), self.active.is_some());
        let endpoint = leader.and(raft.leader_endpoint());
        if (epoch, leader, endpoint, active)
            == (known.epoch, known.leader, known.endpoint.as_ref(), known.active)
        {
            return;
        }
        if let Some(leader) = leader.filter(|_| (epoch, leader) != (known.epoch, known.leader)) {
            info!("node {leader} leads the metadata quorum in epoch {epoch}");
        }
        self.leadership.set(Leadership { epoch, leader, endpoint: endpoint.cloned(), active });
    }
}

fn settings(config: &NodeConfig, storage: &Storage) -> Settings {
    let (quorum, listener) = (&config.quorum, &config.listeners.controller_name);
    let servers = quorum.bootstrap_servers.iter().map(|server| Endpoint {
        listener: listener.clone(),
        host: server.host.clone(),
        port: server.port,
    });
    Settings {
        local: registration::local_voter(config, storage.metadata_directory_id()),
        is_controller: config.roles.controller,
        listener: listener.clone(),
        bootstrap_servers: servers.collect(),
        election_timeout: quorum.election_timeout,
        election_backoff_max: quorum.election_backoff_max,
        fetch_timeout: quorum.fetch_timeout,
        retry_backoff: quorum.retry_backoff,
        fetch_max_bytes: quorum.fetch_max_bytes,
        snapshot_max_bytes: quorum.fetch_snapshot_max_bytes,
        fast_failover: quorum.fast_failover,
        auto_join: quorum.auto_join,
    }
}
