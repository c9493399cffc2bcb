//! Watches the log directories, and acts on one that fills or fails (KIP-858).
//!
//! A failed directory's replicas go offline at once, and the controller moves their leadership. The broker stops only
//! if no directory is left, or if it goes on leading from the failed one for `log.dir.failure.timeout.ms`.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::select_all;
use klamm_hooks::{observe, probe};
use klamm_log::{LogDir, Strikes};
use klamm_runtime::time;
use tracing::{error, info, warn};

use super::{Broker, View};
use crate::{DirectoryFailed, Error};

const CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// Ends only if the broker has to stop. Each directory has its own turn, so one that hangs hides no other's failure.
pub(crate) async fn watch_disks(broker: &Broker) -> Error {
    if !broker.storage.unreadable_dirs().is_empty() {
        observe!(DirectoryFailed);
    }
    select_all(broker.storage.log_dirs().map(|dir| Box::pin(watch(broker, dir)))).await.0
}

async fn watch(broker: &Broker, dir: LogDir) -> Error {
    let cause = until_failed(&dir).await;
    probe!("broker.directory_failed");
    observe!(DirectoryFailed);
    let fatal = |outlook| Error::Directory { path: dir.path().to_owned(), cause: cause.clone(), outlook };
    if broker.storage.log_dirs().all(|dir| dir.failure().is_some()) {
        return fatal("No other is left");
    }
    error!(
        "the log directory {} has failed, so its replicas are offline: {cause}. Repair or replace its disk, and \
         restart this node",
        dir.path().display()
    );
    broker.lifecycle.report_directories(&broker.storage);
    broker.failures.set(Arc::new(()));
    let (node, timeout) = (broker.lifecycle.node_id(), broker.settings.file().storage.dir_failure_timeout);
    let has_handed_over = |view: &View| {
        let mut led = view.image.partitions().filter(|(.., partition)| partition.leader == Some(node));
        led.all(|(.., partition)| partition.directory_of(node) != Some(dir.id()))
    };
    if time::timeout(timeout, broker.views.wait_for(has_handed_over)).await.is_err() {
        return fatal("No controller has moved its leaderships within log.dir.failure.timeout.ms");
    }
    dir.release().await;
    std::future::pending().await
}

async fn until_failed(dir: &LogDir) -> String {
    let (mut strikes, mut was_full, path) = (Strikes::default(), false, dir.path().display());
    loop {
        if let Some(cause) = dir.failure() {
            return cause.to_owned();
        }
        match (std::mem::replace(&mut was_full, dir.is_full()), dir.is_full()) {
            (false, true) => warn!(
                "the disk of {path} is full, so its partitions take no writes. Delete a topic, shorten retention, \
                 move replicas away or enlarge the disk"
            ),
            (true, false) => info!("the disk of {path} has room again"),
            _ => {}
        }
        time::sleep(CHECK_INTERVAL).await;
        dir.examine(&mut strikes, time::instant()).await;
    }
}
