//! Keeps each pool of threads at the size that its setting gives.

use std::io;
use std::sync::Arc;

use klamm_config::NetworkConfig;
use klamm_runtime::task::{self, Task};
use tracing::{error, info};

use crate::settings::Settings;

/// The pool has the size that `settings` gives now. It follows them for as long as the result is kept.
pub(super) fn follow(
    settings: &Settings,
    setting: &'static str,
    size: fn(&NetworkConfig) -> usize,
    resize: impl Fn(usize) -> io::Result<()> + Send + 'static,
) -> Task<()> {
    let (settings, mut config) = (settings.clone(), settings.current());
    let mut reached = Some(size(&config.network));
    let carried_out = settings.follower(&config);
    task::spawn(async move {
        loop {
            config = settings.changed_since(&config).await;
            let wanted = size(&config.network);
            if reached != Some(wanted) {
                let outcome = resize(wanted);
                reached = outcome.is_ok().then_some(wanted);
                match outcome {
                    Ok(()) => info!("the pool of {setting} now has {wanted} thread(s)"),
                    Err(cause) => error!(
                        "cannot start all of {setting}={wanted}: {cause}; lower it, or raise the system's limits"
                    ),
                }
            }
            carried_out.set(Arc::clone(&config));
        }
    })
}
