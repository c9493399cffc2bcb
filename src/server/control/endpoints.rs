//! Keeps the endpoints in a broker's registration the ones that it wants advertised.
//!
//! A registration from the incarnation that is already registered is an amendment, to Kafka's controller as to
//! ours: the epoch, the fencing and the partitions stay as they are. The metadata alone says whether one is due,
//! so an amendment that is lost, or that arrives after a later one, is made good by another.

use std::time::Duration;

use klamm_hooks::probe;
use klamm_metadata::{Broker, Image};
use klamm_protocol::BrokerEpoch;
use klamm_protocol::messages::{BrokerRegistrationListener, BrokerRegistrationRequest};
use klamm_runtime::sync::Watch;
use klamm_runtime::{select, time};
use tracing::warn;

use super::ControllerChannel;

/// How long an amendment gets to reach the controller and come back in the metadata.
const PATIENCE: Duration = Duration::from_secs(5);

pub(super) type Endpoints = Vec<BrokerRegistrationListener>;

/// In any order, since a controller need not keep it.
pub(super) fn has_endpoints(broker: &Broker, wanted: &[BrokerRegistrationListener]) -> bool {
    let is_there = |wanted: &BrokerRegistrationListener| {
        broker.endpoint(&wanted.name).is_some_and(|it| {
            (&it.host, it.port, it.security_protocol) == (&wanted.host, wanted.port, wanted.security_protocol)
        })
    };
    broker.endpoints.len() == wanted.len() && wanted.iter().all(is_there)
}

/// Amends the registration that `request` got under `epoch`, whenever it differs from `endpoints`.
pub(super) async fn keep_current(
    channel: &ControllerChannel,
    images: &Watch<Image>,
    endpoints: &Watch<Endpoints>,
    request: &BrokerRegistrationRequest,
    epoch: BrokerEpoch,
) -> ! {
    loop {
        let wanted = endpoints.get();
        // A directory that has gone offline must not come back with the amendment.
        let outdated = |image: &Image| {
            let broker = image.broker(request.broker_id).filter(|broker| broker.epoch == epoch)?;
            (!has_endpoints(broker, &wanted)).then(|| broker.directories.clone())
        };
        let amend = async {
            let image = images.wait_for(|image| outdated(image).is_some()).await;
            probe!("lifecycle.registration_amended");
            let (log_dirs, deadline) = (outdated(&image).unwrap_or_default(), time::instant() + PATIENCE);
            let amendment =
                BrokerRegistrationRequest { listeners: wanted.to_vec(), log_dirs, ..request.clone() };
            if let Ok(response) = channel.call(amendment, deadline).await
                && response.error_code.is_error()
            {
                warn!("the controller refused this broker's new listeners with {}", response.error_code);
            }
            _ = time::timeout_at(deadline, images.wait_for(|image| outdated(image).is_none())).await;
        };
        select! {
            _ = endpoints.changed_since(&wanted) => {}
            () = amend => {}
        }
    }
}
