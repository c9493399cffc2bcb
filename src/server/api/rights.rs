//! What the sender of one request may do, by the ACLs that this node had when the request began.
//!
//! Without an authorizer, and for a super user, every question is answered yes at no cost.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use klamm_config::NodeConfig;
use klamm_hooks::probe;
use klamm_metadata::Image;
pub(super) use klamm_metadata::acl::Operation;
use klamm_metadata::acl::{CLUSTER_NAME, ResourceType};
use klamm_net::Peer;
use klamm_protocol::{ApiKey, ErrorCode, Refusal};
use klamm_security::Judge;
use tracing::info;

use super::dispatch::Node;
use crate::monitoring::Counters;

/// The denials of one request that are logged. All are counted.
const MAX_LOGGED: usize = 10;
const MAX_LOGGED_NAME: usize = 512;

pub(crate) struct Rights(Option<Box<Restricted>>);

struct Restricted {
    file: Arc<NodeConfig>,
    image: Arc<Image>,
    peer: Arc<Peer>,
    api: ApiKey,
    counters: Arc<Counters>,
    denials: AtomicUsize,
}

#[derive(Clone, Copy)]
pub(crate) enum Resource<'a> {
    Cluster,
    Topic(&'a str),
    Group(&'a str),
    TransactionalId(&'a str),
    Token(&'a str),
    /// With its type, as in `User:alice`.
    User(&'a str),
}

impl<'a> Resource<'a> {
    /// With the error for a client that lacks a right on it.
    fn parts(self) -> (ResourceType, &'a str, ErrorCode) {
        match self {
            Self::Cluster => (ResourceType::Cluster, CLUSTER_NAME, ErrorCode::CLUSTER_AUTHORIZATION_FAILED),
            Self::Topic(name) => (ResourceType::Topic, name, ErrorCode::TOPIC_AUTHORIZATION_FAILED),
            Self::Group(id) => (ResourceType::Group, id, ErrorCode::GROUP_AUTHORIZATION_FAILED),
            Self::TransactionalId(id) => {
                (ResourceType::TransactionalId, id, ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED)
            }
            Self::Token(id) => {
                (ResourceType::DelegationToken, id, ErrorCode::DELEGATION_TOKEN_AUTHORIZATION_FAILED)
            }
            Self::User(name) => (ResourceType::User, name, ErrorCode::DELEGATION_TOKEN_AUTHORIZATION_FAILED),
        }
    }
}

impl Rights {
    pub(super) fn new(node: &impl Node, peer: &Arc<Peer>, api: ApiKey) -> Self {
        let authorizer = node.file().security.authorizer.as_ref();
        let is_restricted = authorizer.is_some_and(|it| !it.super_users.contains(peer.principal().as_str()));
        Self(is_restricted.then(|| {
            let (file, peer, counters) =
                (Arc::clone(node.file()), Arc::clone(peer), Arc::clone(node.counters()));
            Box::new(Restricted {
                file,
                image: node.image(),
                peer,
                api,
                counters,
                denials: AtomicUsize::new(0),
            })
        }))
    }

    pub fn is_restricted(&self) -> bool {
        self.0.is_some()
    }

    /// For leaving things out of a list, and for a right that has an alternative. Nothing is logged.
    pub fn has(&self, operation: Operation, resource: Resource<'_>) -> bool {
        let (kind, name, _) = resource.parts();
        self.0.as_ref().is_none_or(|it| it.judge().is_some_and(|judge| judge.permits(operation, kind, name)))
    }

    pub fn has_on_some_topic(&self, operation: Operation) -> bool {
        let permits = |judge: Judge<'_>| judge.permits_on_any(operation, ResourceType::Topic);
        self.0.as_ref().is_none_or(|it| it.judge().is_some_and(permits))
    }

    /// For what the client has asked for by name. A denial is logged.
    pub fn need(&self, operation: Operation, resource: Resource<'_>) -> Result<(), ErrorCode> {
        let Some(restricted) = self.0.as_ref().filter(|_| !self.has(operation, resource)) else {
            return Ok(());
        };
        let (Restricted { peer, api, counters, denials, .. }, (kind, name, code)) =
            (&**restricted, resource.parts());
        probe!("acl.request_denied");
        counters.denials.add(1);
        if denials.fetch_add(1, Ordering::Relaxed) < MAX_LOGGED {
            let [who, name] =
                [peer.principal().as_str(), name].map(|it| &it[..it.floor_char_boundary(MAX_LOGGED_NAME)]);
            info!(
                "{who:?} from {} is denied {operation:?} on {kind:?} {name:?}, in {api}",
                peer.address.ip()
            );
        }
        Err(code)
    }

    /// An authorised-operations field (KIP-430): one bit for each operation, or the mark for "not asked".
    pub fn operations(&self, is_asked: bool, resource: Resource<'_>) -> i32 {
        let all = match resource {
            _ if !is_asked => return i32::MIN,
            Resource::Cluster if !self.has(Operation::Describe, resource) => &[],
            _ => resource.parts().0.operations(),
        };
        all.iter()
            .filter(|&&operation| self.has(operation, resource))
            .map(|&operation| 1 << operation as i8)
            .sum()
    }
}

impl Restricted {
    /// `None` before the ACLs are loaded, when nothing is permitted.
    fn judge(&self) -> Option<Judge<'_>> {
        self.image.offset().known()?;
        Some(Judge {
            config: self.file.security.authorizer.as_ref()?,
            acls: self.image.acls(),
            principal: self.peer.principal().as_str(),
            host: self.peer.address.ip(),
        })
    }
}

/// A denial, for a reply that has room for a message.
pub(super) fn denied(code: ErrorCode) -> Refusal {
    Refusal::new(code, "Authorization failed.")
}
