//! UpdateFeatures (KIP-584, KIP-778, KIP-1022). A request is obeyed whole or not at all, and a level is
//! finalised only if every registered node can run it.

use std::collections::BTreeMap;

use klamm_config::NodeConfig;
use klamm_metadata::{
    BROKER_RESOURCE, ELR_VERSION, Feature, FeatureRanges, KRAFT_VERSION, METADATA_VERSION, MetadataVersion,
};
use klamm_protocol::messages::{
    FeatureUpdateKey, UpdatableFeatureResult, UpdateFeaturesRequest, UpdateFeaturesResponse,
};
use klamm_protocol::records::metadata::{ConfigRecord, FeatureLevelRecord};
use klamm_protocol::{ErrorCode, NodeId, Refusal};

use crate::configs::MIN_INSYNC_REPLICAS;
use crate::refuse::message_of;
use crate::{Controller, Decision, Refuse, Turn};

const UPGRADE: i8 = 1;
const SAFE_DOWNGRADE: i8 = 2;
const UNSAFE_DOWNGRADE: i8 = 3;

/// What a change of features has to know of the quorum, and what it asks of it.
pub(crate) struct QuorumFacts {
    /// Each has to register before a level can change.
    voters: Vec<NodeId>,
    upgrade_obstacle: Option<String>,
    upgrade_wanted: bool,
}

impl QuorumFacts {
    pub fn configured(config: &NodeConfig) -> Self {
        let voters = config.quorum.voters.iter().map(|voter| voter.id).collect();
        Self { voters, upgrade_obstacle: None, upgrade_wanted: false }
    }
}

impl Controller {
    /// Names the quorum's voters, where they are not those of `controller.quorum.voters`.
    pub fn set_voters(&mut self, voters: Vec<NodeId>) {
        self.quorum.voters = voters;
    }

    /// Says why a static quorum cannot become dynamic at present, or that it can.
    pub fn set_upgrade_obstacle(&mut self, obstacle: Option<String>) {
        self.quorum.upgrade_obstacle = obstacle;
    }

    /// Whether the last decision raised `kraft.version` to 1. The caller then appends the quorum's control
    /// records, and holds that decision's reply until they are committed.
    pub fn take_kraft_upgrade(&mut self) -> bool {
        std::mem::take(&mut self.quorum.upgrade_wanted)
    }

    pub fn update_features(
        &mut self,
        request: &UpdateFeaturesRequest,
        turn: Turn,
    ) -> Decision<UpdateFeaturesResponse> {
        let reply = self.update_all(request).unwrap_or_else(|refusal| request.refuse(&refusal));
        self.journal.decide(turn, reply)
    }

    fn update_all(&mut self, request: &UpdateFeaturesRequest) -> Result<UpdateFeaturesResponse, Refusal> {
        // If a feature is named twice, the last counts.
        let updates: BTreeMap<_, _> =
            request.feature_updates.iter().map(|it| (it.feature.as_str(), it)).collect();
        let version = (updates.get(METADATA_VERSION))
            .and_then(|update| MetadataVersion::from_level(update.max_version_level))
            .unwrap_or(self.journal.version());
        for (name, update) in &updates {
            self.check_update(update, version).map_err(|reason| {
                let level = update.max_version_level;
                let message =
                    format!("No feature was changed. {name:?} cannot go to level {level}: {reason}.");
                Refusal::new(ErrorCode::INVALID_UPDATE_VERSION, message)
            })?;
        }
        if !request.validate_only {
            let had_elr = self.image().features().has_elr();
            // Other features depend on `metadata.version`, so its record goes first.
            let others = updates.values().filter(|update| update.feature != METADATA_VERSION);
            for update in updates.get(METADATA_VERSION).into_iter().chain(others) {
                self.finalize(&update.feature, update.max_version_level);
            }
            if self.image().features().has_elr() != had_elr {
                self.review(format_args!("{ELR_VERSION} has changed"), None, |_| true);
            }
        }
        let results = updates.into_keys().map(|feature| UpdatableFeatureResult {
            feature: feature.to_owned(),
            error_code: ErrorCode::NONE,
            error_message: None,
        });
        Ok(UpdateFeaturesResponse { error_message: None, results: results.collect(), ..Default::default() })
    }

    /// `version` is the `metadata.version` that the cluster will have if the whole request is obeyed.
    fn check_update(&self, update: &FeatureUpdateKey, version: MetadataVersion) -> Result<(), String> {
        let (name, level) = (update.feature.as_str(), update.max_version_level);
        let direction = if update.allow_downgrade { SAFE_DOWNGRADE } else { update.upgrade_type };
        if !(UPGRADE..=UNSAFE_DOWNGRADE).contains(&direction) {
            return Err(format!("there is no upgrade type {direction}"));
        }
        self.check_support(name, level)?;
        let present = self.image().features().level(name);
        if level < present && direction == UPGRADE {
            return Err(format!("it is at level {present}, so ask for a downgrade"));
        }
        if level > present && direction != UPGRADE {
            return Err(format!("it is at level {present}, so ask for an upgrade"));
        }
        match name {
            METADATA_VERSION if !self.journal.version().can_return_to(version) => Err(format!(
                "the records of {} hold what those of {version} cannot, so metadata would be lost",
                self.journal.version()
            )),
            KRAFT_VERSION if level < present => Err("a dynamic quorum cannot become static again".to_owned()),
            KRAFT_VERSION if level > present => self.quorum.upgrade_obstacle.clone().map_or(Ok(()), Err),
            ELR_VERSION if level > 0 && !version.allows_elr() => {
                Err(format!("it needs {METADATA_VERSION} 4.0-IV1 or later, not {version}"))
            }
            _ => Ok(()),
        }
    }

    fn check_support(&self, name: &str, level: i16) -> Result<(), String> {
        let own = Feature::named(name).ok_or("there is no such feature")?;
        if !own.supports(level) {
            return Err(format!("this controller supports levels {} to {}", own.min, own.max));
        }
        let check = |kind: &str, id, declared: &FeatureRanges| {
            let range = declared.get(name).cloned().unwrap_or(0..=0);
            match range.contains(&level) {
                true => Ok(()),
                false => Err(format!("{kind} {id} supports levels {} to {}", range.start(), range.end())),
            }
        };
        let image = self.image();
        image.brokers().try_for_each(|broker| check("broker", broker.id, &broker.features))?;
        (image.controllers().filter(|node| node.id != self.config.node_id))
            .try_for_each(|node| check("controller", node.id, &node.features))?;
        match self
            .quorum
            .voters
            .iter()
            .find(|&&id| id != self.config.node_id && image.controller(id).is_none())
        {
            Some(id) => Err(format!("controller {id} has not registered yet, so its levels are not known")),
            None => Ok(()),
        }
    }

    fn finalize(&mut self, name: &str, feature_level: i16) {
        if self.image().features().level(name) == feature_level {
            // Only a commit shows that this is still the controller, and so that the level is still that.
            return self.journal.write(klamm_protocol::records::metadata::NoOpRecord {});
        }
        tracing::info!("finalising {name} at level {feature_level}");
        if name == KRAFT_VERSION {
            self.quorum.upgrade_wanted = true;
            return self.journal.set_kraft_version(feature_level);
        }
        self.journal.write(FeatureLevelRecord { name: name.to_owned(), feature_level });
        if name == ELR_VERSION && feature_level > 0 {
            self.unify_min_isr();
            self.refresh_config();
        }
    }

    /// The ELR is sound only if every leader and every controller mean the same by `min.insync.replicas`. So
    /// the whole cluster gets one default, which hides each node's file, and no node keeps its own.
    pub(crate) fn unify_min_isr(&mut self) {
        let setting = |resource: &str, value| ConfigRecord {
            resource_type: BROKER_RESOURCE,
            resource_name: resource.to_owned(),
            name: MIN_INSYNC_REPLICAS.to_owned(),
            value,
        };
        if !self.journal.pending().broker_config(None).contains_key(MIN_INSYNC_REPLICAS) {
            let ours = self.config.log_config([("", ""); 0]).min_insync_replicas;
            self.journal.write(setting("", Some(ours.to_string())));
        }
        for (node, overrides) in self.journal.pending().node_configs() {
            if overrides.contains_key(MIN_INSYNC_REPLICAS) {
                self.journal.write(setting(&node, None));
            }
        }
    }
}

impl Refuse for UpdateFeaturesRequest {
    fn refuse(&self, refusal: &Refusal) -> Self::Response {
        let error_message = message_of(refusal);
        UpdateFeaturesResponse { error_code: refusal.code, error_message, ..Default::default() }
    }
}
