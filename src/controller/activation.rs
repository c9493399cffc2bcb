//! Taking over as the active controller.

use std::sync::Arc;

use klamm_clock::Instant;
use klamm_config::NodeConfig;
use klamm_hooks::probe;
use klamm_metadata::{METADATA_VERSION, MetadataVersion, Replay, UnsupportedFeatures};
use klamm_protocol::records::metadata::{
    AbortTransactionRecord, BeginTransactionRecord, EndTransactionRecord, MetadataRecord,
};
use klamm_protocol::{NodeId, Uuid};
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;

use crate::features::QuorumFacts;
use crate::journal::{Journal, MAX_BATCH_BYTES};
use crate::report::Complaints;
use crate::sessions::Sessions;
use crate::{Controller, Decision, Turn, leadership, timer};

/// Who the controller is.
#[derive(Clone, Debug)]
pub struct Identity {
    pub cluster_id: String,
    /// In a combined node, the broker of this very process. Any other incarnation of it is known to be dead.
    pub local_broker: Option<(NodeId, Uuid)>,
}

#[derive(Debug, thiserror::Error)]
pub enum ActivationError {
    #[error(transparent)]
    Unsupported(#[from] UnsupportedFeatures),
    #[error(
        "the metadata log is empty and the bootstrap checkpoint gives no {METADATA_VERSION}: \
         format the directories again with `klamm storage format`"
    )]
    NoBootstrap,
    #[error(
        "{0}\nThis cluster has never run, so it can also be formatted again with `klamm storage format`."
    )]
    UnsupportedBootstrap(UnsupportedFeatures),
    #[error("the bootstrap checkpoint holds a {0} that cannot seed a cluster")]
    BadBootstrap(&'static str),
    #[error("the metadata log holds a cluster but no {METADATA_VERSION}: upgrade it with Kafka 3.9 first")]
    Unversioned,
}

impl Controller {
    /// Call after winning an election, with `replay` at the log's end. `bootstrap` seeds an empty log only.
    pub fn activate(
        config: Arc<NodeConfig>,
        identity: Identity,
        replay: Replay,
        bootstrap: &[MetadataRecord],
        seed: [u8; 32],
        turn: Turn,
    ) -> Result<(Self, Decision<()>), ActivationError> {
        replay.image().features().check()?;
        let finalized = replay.image().features().metadata_version();
        let version = finalized.map_or_else(|| bootstrap_version(&replay, bootstrap), Ok)?;

        let interrupted = replay.in_transaction();
        let local_broker = identity.local_broker.filter(|_| config.quorum.fast_failover);
        let mut controller = Self {
            cluster_id: identity.cluster_id,
            sessions: Sessions::resume(
                replay.image(),
                config.lifecycle.session_timeout,
                local_broker,
                turn.now,
            ),
            complaints: Complaints::default(),
            allowance: crate::Allowance::default(),
            quorum: QuorumFacts::configured(&config),
            journal: Journal::new(replay, version),
            next_no_op: timer::next_no_op(&config, turn.now),
            next_move_review: Instant::NEVER,
            next_rebalance: leadership::next_rebalance(&config, turn.now),
            elections: Default::default(),
            random: Xoshiro256PlusPlus::from_seed(seed),
            effective: Arc::clone(&config),
            config,
        };
        if interrupted {
            probe!("controller.aborts_open_transaction");
            tracing::warn!("aborting a metadata transaction that the previous controller left open");
            let reason = Some("Its controller is no longer active".into());
            controller.journal.write(AbortTransactionRecord { reason });
        }
        if finalized.is_none() {
            tracing::info!("starting a new cluster at {METADATA_VERSION} {version}");
            controller.seed(bootstrap);
        }
        controller.refresh_config();
        // This node's file, or a setting changed under Kafka, may allow an election that was not allowed before.
        // After an import from ZooKeeper, leaders are brokers that have never registered, and may never come.
        let image = controller.image().clone();
        controller.review("a new controller has taken over", None, |partition| {
            partition.leader.is_none_or(|leader| image.broker(leader).is_none())
        });
        controller.next_move_review = controller.review_moves(turn.now);
        let decision = controller.journal.decide_as_written(turn, ());
        Ok((controller, decision))
    }

    fn seed(&mut self, bootstrap: &[MetadataRecord]) {
        self.journal.write(BeginTransactionRecord { name: Some("Bootstrap".into()) });
        bootstrap.iter().for_each(|record| self.journal.write(record.clone()));
        if self.journal.pending().features().has_elr() {
            self.unify_min_isr();
        }
        self.journal.write(EndTransactionRecord {});
    }
}

/// Checks that `bootstrap` can seed this log, and finds the level that it starts at.
fn bootstrap_version(
    replay: &Replay,
    bootstrap: &[MetadataRecord],
) -> Result<MetadataVersion, ActivationError> {
    if replay.image().brokers().next().is_some() || replay.image().topics().next().is_some() {
        return Err(ActivationError::Unversioned);
    }
    let mut trial = Replay::default();
    for record in bootstrap {
        let seeds = matches!(
            record,
            MetadataRecord::FeatureLevel(_)
                | MetadataRecord::UserScramCredential(_)
                | MetadataRecord::AccessControlEntry(_)
                | MetadataRecord::Config(_)
        );
        if !seeds
            || record.encode(0).len() >= MAX_BATCH_BYTES
            || trial.apply(trial.image().offset(), record).is_err()
        {
            return Err(ActivationError::BadBootstrap(record.name()));
        }
    }
    trial.image().features().check().map_err(ActivationError::UnsupportedBootstrap)?;
    trial.image().features().metadata_version().ok_or(ActivationError::NoBootstrap)
}
