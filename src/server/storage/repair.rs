//! `klamm storage repair`.

use klamm_config::NodeConfig;
use klamm_log::{Excision, Storage, StorageSettings};
use klamm_runtime::task::Pool;

/// A repair works on one segment at a time.
const OPEN_FILES: usize = 8;

/// Takes the damaged batches out of one partition. It locks the directories, so the node must be stopped.
pub async fn repair(config: &NodeConfig, partition: &str) -> klamm_log::Result<Vec<Excision>> {
    let settings = StorageSettings {
        node_id: config.node_id,
        log_dirs: config.storage.log_dirs.clone(),
        metadata_dir: config.storage.metadata_dir.clone(),
        max_open_files: OPEN_FILES,
    };
    Storage::open(settings, &Pool::start("io", 1)?).await?.repair(partition).await
}
