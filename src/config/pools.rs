//! The ceiling on the counts of threads and fetchers that can be stored in the metadata log.
//!
//! An override outlives a restart, so one that exhausts the machine's threads or sockets could not be taken back.

use crate::error::ConfigError;
use crate::layers::{Layers, Source};
use crate::table::broker::*;

const MAX_THREADS: i32 = 1024;

pub(crate) fn check(layers: &Layers) -> Result<(), ConfigError> {
    let pools = [NUM_NETWORK_THREADS, NUM_IO_THREADS, BACKGROUND_THREADS, NUM_RECOVERY_THREADS_PER_DATA_DIR];
    for key in pools.into_iter().chain([NUM_REPLICA_FETCHERS]) {
        let name = key.name;
        let source = layers.candidates([name].into_iter()).next().map(|found| found.source);
        if matches!(source, Some(Source::DynamicBroker | Source::DynamicCluster))
            && layers.get(key) > MAX_THREADS
        {
            return Err(layers.error(name, format!("a running node can be given at most {MAX_THREADS}")));
        }
    }
    Ok(())
}
