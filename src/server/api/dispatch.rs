//! From a frame to its row of the table.
//!
//! A request that cannot be understood closes its connection, since no reply to it could be understood
//! either. The one exception is an ApiVersions that is newer than ours (KIP-511).

use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use klamm_config::{Listener, NodeConfig};
use klamm_hooks::probe;
use klamm_metadata::Image;
use klamm_net::{Doorman, Peer, Service};
use klamm_protocol::codec::{DecodeError, Versions};
use klamm_protocol::messages::ApiVersion;
use klamm_protocol::{ApiKey, ErrorCode, frame};
use klamm_runtime::sync::Watch;
use klamm_runtime::time::{self, Instant};

use super::call::{LogSource, Responder};
use super::envelope::Opener;
use super::guards::Guarded;
use super::quota_tab::Tab;
use super::{Broker, Call, Outcome, TABLE, api_versions};
use crate::control::{ControllerHandle, Liveness};
use crate::monitoring::Counters;
use crate::quotas::Quotas;
use crate::security::Door;
use crate::settings::Settings;

/// Decodes a payload at a version, and gives the future that answers it.
pub(crate) type Handler<N> =
    fn(Arc<N>, Arc<Peer>, Bytes, i16) -> Result<BoxFuture<'static, Outcome>, DecodeError>;

/// The one way to make a [`Handler`], so that none can run before its request's rule has been applied.
macro_rules! on {
    (raw $request:ty, $handler:path) => {
        |node, peer, payload, version| {
            let (call, request) = Call::decode::<$request, _>(&*node, peer, payload, version)?;
            Ok(dispatch::turn_away(&call, &request)
                .unwrap_or_else(|| Box::pin($handler(node, call, request))))
        }
    };
    ($request:ty, $handler:path) => {
        |node, peer, payload, version| {
            let (call, request) = Call::decode::<$request, _>(&*node, peer, payload, version)?;
            Ok(dispatch::turn_away(&call, &request).unwrap_or_else(|| {
                let responder = call.responder();
                Box::pin(async move { responder.reply::<$request>(&$handler(node, call, request).await) })
            }))
        }
    };
}
pub(super) use on;

/// The answer to a request that its rule denies as a whole.
pub(super) fn turn_away<R: Guarded>(call: &Call, request: &R) -> Option<BoxFuture<'static, Outcome>> {
    let is_forwarded = || !call.is_on_controller && Api::find(R::KEY).is_some_and(|api| api.opener.is_some());
    if !call.rights.is_restricted() || is_forwarded() {
        return None;
    }
    Some(Box::pin(std::future::ready(call.responder().reply::<R>(&request.admit(call).err()?))))
}

/// A row of the table.
pub(crate) struct Api {
    key: ApiKey,
    versions: Versions,
    listed_from: i16,
    controller_from: i16,
    pipelined: bool,
    broker: Option<Handler<Broker>>,
    controller: Option<Handler<ControllerApis>>,
    opener: Option<Opener>,
}

impl Api {
    pub(super) const fn of<R: Guarded>() -> Self {
        let versions = R::SCHEMA.versions;
        Self {
            key: R::KEY,
            versions,
            listed_from: versions.min,
            controller_from: versions.min,
            pipelined: false,
            broker: None,
            controller: None,
            opener: None,
        }
    }

    pub(super) const fn broker(self, handler: Handler<Broker>) -> Self {
        Self { broker: Some(handler), ..self }
    }

    pub(super) const fn controller(self, handler: Handler<ControllerApis>) -> Self {
        Self { controller: Some(handler), ..self }
    }

    /// A broker may pass the request on to the controller in an Envelope.
    pub(super) const fn forwardable(self, opener: Opener) -> Self {
        Self { opener: Some(opener), ..self }
    }

    /// Lists versions in ApiVersions that are not served.
    pub(super) const fn listed_from(self, listed_from: i16) -> Self {
        Self { listed_from, ..self }
    }

    /// A controller does not list the versions before this, which lack a field that it needs.
    pub(super) const fn controller_from(self, controller_from: i16) -> Self {
        Self { controller_from, ..self }
    }

    /// The handler is the request's ordered stage, and its pending outcome may overlap later requests.
    pub(super) const fn pipelined(self) -> Self {
        Self { pipelined: true, ..self }
    }

    /// What answers a request that came in an Envelope, or else the envelope's error.
    pub(super) fn opener(key: ApiKey, version: i16) -> Result<Opener, ErrorCode> {
        let forwardable = Self::find(key).and_then(|api| Some((api, api.opener?)));
        let (api, opener) = forwardable.ok_or(ErrorCode::INVALID_REQUEST)?;
        api.versions.contains(version).then_some(opener).ok_or(ErrorCode::UNSUPPORTED_VERSION)
    }

    fn find(key: ApiKey) -> Option<&'static Self> {
        TABLE.iter().find(|api| api.key == key)
    }
}

/// What stands behind a listener: a broker or a controller.
pub(crate) trait Node: Send + Sync + Sized + 'static {
    const IS_CONTROLLER: bool;
    const ROLE: &'static str = if Self::IS_CONTROLLER { "controller" } else { "broker" };

    fn settings(&self) -> &Settings;

    fn file(&self) -> &Arc<NodeConfig> {
        self.settings().file()
    }

    fn handler(api: &Api) -> Option<Handler<Self>>;

    fn listed_from(api: &Api) -> i16;

    fn image(&self) -> Arc<Image>;

    fn counters(&self) -> &Arc<Counters>;

    /// What its clients' bytes and thread time count against, if anything.
    fn client_quotas(&self) -> Option<&Quotas> {
        None
    }

    /// The APIs of this kind of listener, by key.
    fn apis() -> Vec<ApiVersion> {
        let mut apis: Vec<_> = (TABLE.iter().filter(|api| Self::handler(api).is_some()))
            .map(|api| ApiVersion {
                api_key: api.key,
                min_version: Self::listed_from(api),
                max_version: api.versions.max,
            })
            .collect();
        apis.sort_by_key(|api| api.api_key);
        apis
    }
}

impl Node for Broker {
    const IS_CONTROLLER: bool = false;

    fn settings(&self) -> &Settings {
        &self.settings
    }

    fn handler(api: &Api) -> Option<Handler<Self>> {
        api.broker
    }

    fn listed_from(api: &Api) -> i16 {
        api.listed_from
    }

    fn image(&self) -> Arc<Image> {
        Arc::clone(&self.view().image)
    }

    fn counters(&self) -> &Arc<Counters> {
        &self.counters
    }

    fn client_quotas(&self) -> Option<&Quotas> {
        Some(&self.quotas)
    }
}

/// What the handlers of a controller listener work with.
pub(crate) struct ControllerApis {
    pub settings: Settings,
    pub cluster_id: String,
    pub controller: ControllerHandle,
    pub images: Watch<Image>,
    pub liveness: Liveness,
    pub counters: Arc<Counters>,
    /// For mutations alone.
    pub quotas: Quotas,
}

impl Node for ControllerApis {
    const IS_CONTROLLER: bool = true;

    fn settings(&self) -> &Settings {
        &self.settings
    }

    fn handler(api: &Api) -> Option<Handler<Self>> {
        api.controller
    }

    fn listed_from(api: &Api) -> i16 {
        api.controller_from
    }

    fn image(&self) -> Arc<Image> {
        self.images.get()
    }

    fn counters(&self) -> &Arc<Counters> {
        &self.counters
    }
}

/// Serves the table's APIs for one kind of listener.
pub(crate) struct Dispatcher<N>(pub Arc<N>);

impl<N: Node> Dispatcher<N> {
    /// Who lets clients in through `listener`, unless it is open to all.
    pub fn doorman(&self, listener: &Listener) -> Option<Arc<dyn Doorman>> {
        let node = Arc::clone(&self.0);
        let door = Door {
            listener: listener.name.clone(),
            protocol: listener.protocol,
            security: node.settings().security().clone(),
            file: Arc::clone(node.file()),
            counters: Arc::clone(node.counters()),
            image: Box::new(move || node.image()),
        };
        door.into_doorman()
    }

    /// A broker's listeners open only after its ACLs are loaded. A controller's are needed for loading them.
    fn check_ready(&self, peer: &Peer, key: ApiKey) -> Result<(), Outcome> {
        let security = &self.0.file().security;
        let Some(authorizer) = security.authorizer.as_ref().filter(|_| N::IS_CONTROLLER) else {
            return Ok(());
        };
        if key == ApiKey::API_VERSIONS || self.0.image().offset().known().is_some() {
            return Ok(());
        }
        let principal = peer.principal().as_str();
        let reason = if !security.early_start.iter().any(|name| **name == *peer.listener) {
            "this listener is not in early.start.listeners".to_owned()
        } else if !authorizer.super_users.contains(principal) {
            format!("{principal:?} is not in super.users, as a controller's principal has to be")
        } else {
            return Ok(());
        };
        probe!("acl.asked_before_loaded");
        Err(Outcome::Close(format!("the ACLs are not loaded yet, and {reason}")))
    }

    /// The row of a request, and the future that answers it. The error is the answer when there is none.
    pub(super) fn route(
        &self,
        peer: &Arc<Peer>,
        payload: Bytes,
    ) -> Result<(&'static Api, BoxFuture<'static, Outcome>), Outcome> {
        let Some((key, version, correlation_id)) = frame::peek_request(&payload) else {
            return Err(Outcome::Close(format!("{} bytes are too few for a request", payload.len())));
        };
        let Some((api, handler)) = Api::find(key).and_then(|api| Some((api, N::handler(api)?))) else {
            return Err(Outcome::Close(format!("API {key} is not served on a {} listener", N::ROLE)));
        };
        if !api.versions.contains(version) {
            return Err(match key {
                ApiKey::API_VERSIONS => {
                    api_versions::refuse(Responder { version: 0, correlation_id, muted_until: None })
                }
                _ => Outcome::Close(format!(
                    "it sent {key} v{version}, and versions {} are served",
                    api.versions
                )),
            });
        }
        self.check_ready(peer, key)?;
        match handler(Arc::clone(&self.0), Arc::clone(peer), payload, version) {
            Ok(answer) => Ok((api, answer)),
            Err(error) => Err(Outcome::Close(format!("its {key} v{version} request is malformed: {error}"))),
        }
    }
}

impl<N: Node> Service for Dispatcher<N> {
    type Source = LogSource;

    fn overlaps(&self, request: &[u8]) -> bool {
        frame::peek_request(request).and_then(|(key, ..)| Api::find(key)).is_some_and(|api| api.pipelined)
    }

    async fn start(&self, peer: &Arc<Peer>, request: Bytes) -> Outcome {
        let tab = self.0.client_quotas().and_then(|quotas| Tab::of_frame(quotas, peer, &request));
        let (api, answer) = match (self.route(peer, request), tab) {
            (Ok((api, answer)), Some(tab)) => (api, tab.cover(answer)),
            (Ok(routed), None) => routed,
            (Err(outcome), _) => return outcome,
        };
        let answer = match self.0.counters() {
            counters if counters.is_reported() => Meter {
                counters: Arc::clone(counters),
                key: api.key,
                peer: Arc::clone(peer),
                began: time::instant(),
            }
            .cover(answer),
            _ => answer,
        };
        if api.pipelined { answer.await } else { Outcome::Pending(answer) }
    }
}

/// Times one request, through all of its stages.
struct Meter {
    counters: Arc<Counters>,
    key: ApiKey,
    peer: Arc<Peer>,
    began: Instant,
}

impl Meter {
    fn cover(self, stage: BoxFuture<'static, Outcome>) -> BoxFuture<'static, Outcome> {
        Box::pin(async move {
            match stage.await {
                Outcome::Pending(waiting) => Outcome::Pending(self.cover(waiting)),
                outcome => {
                    self.counters.note_request(self.key, time::instant() - self.began);
                    if self.peer.muted_until().is_some() {
                        self.counters.quota_pauses.add(1);
                    }
                    outcome
                }
            }
        })
    }
}
