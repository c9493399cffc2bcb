//! What a node shows the simulator's checkers of its dealings with the metadata.

use std::sync::Arc;

use klamm_metadata::Image;
use klamm_protocol::{BrokerEpoch, Offset, ProducerId, Uuid};

#[derive(Clone, Debug)]
#[expect(clippy::large_enum_variant, reason = "events are shown by reference, and never stored")]
pub enum Event {
    /// The rest of the node is about to act on this image.
    Published(Arc<Image>),
    /// A controller starts from `image`, which includes any open transaction, and writes from `next_offset` on.
    Activated {
        image: Image,
        next_offset: Offset,
    },
    /// The controller hands the records from `base` up to `end` to the quorum.
    Proposed {
        base: Offset,
        end: Offset,
    },
    /// The controller is dropped, with all that it had decided from this offset on.
    Deposed(Offset),
    /// The controller releases a reply that it decided with its image at this offset.
    Answered(Offset),
    /// The broker is about to ask for a registration.
    Registering {
        incarnation: Uuid,
        previous_epoch: Option<BrokerEpoch>,
    },
    /// The controller says that the broker has caught up with its registration in this epoch.
    CaughtUp(BrokerEpoch),
    ProducerIdIssued(ProducerId),
}

/// The metadata log is open, and as its recovery has left it.
#[derive(Clone, Debug)]
pub struct MetadataRecovered;

/// A broker forwards a request of this client again, not knowing what became of its first attempt.
#[derive(Clone, Debug)]
pub struct Resent {
    pub client_id: String,
}

/// The broker goes without one of its log directories until it is restarted.
#[derive(Clone, Debug)]
pub struct DirectoryFailed;
