//! `klamm storage check`, and the same check at a start.
//!
//! Neither writes. The command takes no lock and asks no other node, so it can run beside Kafka. It lists all that it
//! finds, where a start ends at the first refusal.

mod report;
mod settings;

use std::collections::BTreeMap;
use std::sync::Arc;

use klamm_config::{NodeConfig, StaticConfig, abridge};
use klamm_log::{Depth, Inspection, Replica, Storage, StorageSettings};
use klamm_metadata::Image;
use klamm_protocol::TopicPartition;
use klamm_runtime::fs::Disk;
pub use report::{Report, Successor};

use crate::Error;
use crate::control::{ControlError, Survey};
use crate::settings::{Settings, load_policy};

/// A running node may remove a segment or a snapshot of its metadata log between the listing and the reading.
const SURVEY_ATTEMPTS: usize = 3;

/// What would keep `successor` from taking over the node that has the settings in `file`.
pub async fn check(file: StaticConfig, successor: Successor, depth: Depth) -> Report {
    let (mut report, is_for_klamm) = (Report::new(successor), successor == Successor::Klamm);
    let config = match NodeConfig::new(file.clone()) {
        Ok(config) => config,
        Err(refusal) => {
            // On the way back, the file may have regained what only Kafka has.
            let rest = NodeConfig::new(file.without_refused());
            if is_for_klamm || rest.is_err() {
                report.blockers.extend_from_slice(refusal.problems());
            }
            let Ok(config) = rest else { return report };
            config
        }
    };
    if is_for_klamm {
        report.notes.extend(config.warnings());
        report.note_refusal(load_policy(config.clone()).await);
    }
    let outcome = check_directories(Arc::new(config), depth, &mut report).await;
    report.is_complete = outcome.is_ok();
    report.note_refusal(outcome);
    report
}

async fn check_directories(config: Arc<NodeConfig>, depth: Depth, report: &mut Report) -> Result<(), Error> {
    let found = Inspection::take(storage_settings(&config, 0), depth).await?;
    let survey = survey_in_use(&config, &found).await?;
    let (image, partitions) = (survey.latest.image(), found.partitions_found());
    report.describe(&config, &found.cluster_id, image, partitions.len());
    report.notes.extend(found.unreadable_dirs.iter().map(|path| {
        format!("the log directory {} cannot be read, so its replicas would stay offline", path.display())
    }));
    if !survey.latest.is_seeded() {
        report
            .notes
            .push("this node has no copy of the metadata yet, so check another node of its cluster".into());
    }
    report.note_refusal(survey.refuse_if_lost(&config, &partitions));

    let settings = Settings::new(Arc::clone(&config), &found.cluster_id, Disk::inline());
    let (in_force, faults) = settings.foresee(image).await;
    if report.successor == Successor::Kafka {
        settings::for_kafka(&in_force, image, report);
        settings::security_for_kafka(&in_force, survey.is_alone(), report).await;
        // Our copies get their topic id last, and Kafka takes a folder without one for a stray.
        if let moving @ [_, ..] = found.partitions_moving() {
            report.notes.push(format!(
                "these partitions are moving to another log directory: {}. Kafka would leave them where they are, \
                 and keep the unfinished copies as -stray folders. Wait for the moves, or ask for them again later",
                abridge(moving)
            ));
        }
        return Ok(());
    }
    report.blockers.extend(survey.obstacles());
    let may_have_to_seed = config.roles.controller && !survey.latest.is_seeded() && !survey.is_alone();
    if let Some(refusal) = survey.bootstrap.as_ref().err().filter(|_| may_have_to_seed) {
        report.notes.push(format!("unless its cluster has run already, this holds: {refusal}"));
    }
    report.blockers.extend(faults.iter().map(ToString::to_string));
    report.blockers.extend(found.refusals(&assigned(&config, image)).await);
    settings::load_security(&config, &in_force, image, report).await;
    settings::for_klamm(&in_force, image, report);
    Ok(())
}

async fn survey_in_use(config: &NodeConfig, found: &Inspection) -> Result<Survey, ControlError> {
    let (disk, mut attempts) = (Disk::inline(), 1);
    loop {
        match Survey::of_node(&disk, config, found.metadata_directory_id).await {
            Err(_) if attempts < SURVEY_ATTEMPTS => attempts += 1,
            outcome => return outcome,
        }
    }
}

/// Refuses a node whose `storage` has been opened, and is still as it was.
///
/// Only a quorum's sole voter is sure of its overrides and its replicas. Any other node judges those when it has
/// caught up, still before it touches a partition.
pub(crate) async fn before_start(storage: &Storage, settings: &Settings) -> Result<Survey, Error> {
    let (config, security) = (settings.file(), settings.security());
    security.adopt(config).await;
    let survey = Survey::of_node(storage.metadata_disk(), config, storage.metadata_directory_id()).await?;
    security.check_early(config, survey.latest.image())?;
    survey.judge(config, security).await?;
    survey.refuse_if_lost(config, &storage.partitions_found())?;
    if survey.is_alone() {
        let image = survey.latest.image();
        let (in_force, faults) = settings.foresee(image).await;
        if let Some(fault) = faults.into_iter().next() {
            return Err(fault.into());
        }
        if config.roles.broker {
            security.adopt(&in_force).await;
            security.check()?;
        }
        storage.refuse_doubts(&assigned(config, image)).await?;
    }
    Ok(survey)
}

pub(crate) fn storage_settings(config: &NodeConfig, max_open_files: usize) -> StorageSettings {
    StorageSettings {
        node_id: config.node_id,
        log_dirs: if config.roles.broker { config.storage.log_dirs.clone() } else { Vec::new() },
        metadata_dir: config.storage.metadata_dir.clone(),
        max_open_files,
    }
}

/// The node's replicas, by name and topic id alone.
fn assigned(config: &NodeConfig, image: &Image) -> Vec<Replica> {
    let plain = Arc::new(config.log_config(BTreeMap::<&str, &str>::new()));
    let ours = image.partitions().filter(|(.., partition)| partition.replicas.contains(&config.node_id));
    let describe = ours.map(|(topic, index, _)| Replica {
        partition: TopicPartition::new(Arc::clone(&topic.name), index),
        topic_id: topic.id,
        config: Arc::clone(&plain),
        directory: None,
    });
    describe.collect()
}
