//! The committed metadata, and its images.
//!
//! Leader, follower and observer all get it the same way: by replaying the log up to the high watermark that
//! the quorum has given them. Nothing is published until the node has caught up once, so that no part of it
//! acts on the state of long ago.

use std::path::Path;
use std::sync::Arc;

use klamm_hooks::observe;
use klamm_metadata::Image;
use klamm_protocol::batch::batches;
use klamm_raft::Raft;
use klamm_runtime::sync::Watch;
use tracing::warn;

use crate::Event;
use crate::control::ControlError;
use crate::control::store::{MetadataLog, Replayed, check_supported};

const READ_BYTES: usize = 1 << 20;
/// The one way in which a sound leader sends records that do not fit: epochs and offsets cannot tell the logs apart.
const TWO_HISTORIES: &str = "If the controllers were formatted anew with the same cluster id, restore their metadata \
                             from a backup, or format this node's directories too";

pub(super) struct Committed {
    state: Replayed,
    /// The metadata at the end of the log as the start found it. If all that commits, it need not be read again.
    surveyed: Option<Replayed>,
    images: Watch<Image>,
    /// There is an authorizer, or the operator has been told that there is none.
    may_have_acls: bool,
}

impl Committed {
    pub fn new(snapshot: Replayed, surveyed: Replayed, images: Watch<Image>, has_authorizer: bool) -> Self {
        Self { state: snapshot, surveyed: Some(surveyed), images, may_have_acls: has_authorizer }
    }

    pub fn state(&self) -> &Replayed {
        &self.state
    }

    /// The state, if it may go into a snapshot: never with a transaction open (KAFKA-17713).
    pub fn whole_state(&self) -> Option<&Replayed> {
        let is_published = self.images.get().offset() == self.state.end.offset - 1;
        (is_published && self.state.is_seeded() && !self.state.replay.in_transaction()).then_some(&self.state)
    }

    /// The log is counted towards the next snapshot from here.
    pub fn restart_count(&mut self) {
        self.state.bytes = 0;
    }

    pub fn replace(&mut self, snapshot: Replayed) {
        (self.state, self.surveyed) = (snapshot, None);
    }

    pub async fn catch_up(
        &mut self,
        raft: &Raft,
        log: &MetadataLog,
        folder: &Path,
    ) -> Result<(), ControlError> {
        let end = raft.high_watermark();
        if self.state.end.offset < end
            && let Some(surveyed) = self.surveyed.take()
            && surveyed.end.offset <= end
            && raft.log().holds(surveyed.end)
        {
            self.state = surveyed;
        }
        while self.state.end.offset < end {
            let before = self.state.end;
            for batch in batches(log.read(before.offset, READ_BYTES).await?) {
                let batch = batch.and_then(|batch| batch.verify_crc().map(|()| batch));
                let batch = batch.map_err(|error| ControlError::unreadable(folder, error))?;
                if batch.header().next_offset() > end {
                    return Ok(());
                }
                let applied = self.state.apply(&batch, raft.membership());
                applied
                    .map_err(|flaw| ControlError::unreadable(folder, format!("{flaw}. {TWO_HISTORIES}")))?;
            }
            if self.state.end == before {
                return Err(ControlError::unreadable(
                    folder,
                    format!("it has no batch at offset {}", before.offset),
                ));
            }
        }
        Ok(())
    }

    /// Fails if the newest metadata asks for something that Klamm cannot do. Older metadata that does is skipped.
    pub fn publish(&mut self, raft: &Raft, folder: &Path) -> Result<(), ControlError> {
        let (image, published) = (self.state.image(), self.images.get().offset());
        if image.offset() <= published || !self.state.is_seeded() {
            return Ok(());
        }
        let is_newest = raft.quorum_high_watermark().is_some_and(|end| end <= self.state.end.offset);
        match image.features().check() {
            Err(unsupported) if is_newest => return Err(ControlError::unsupported(folder, unsupported)),
            Err(_) => return Ok(()),
            Ok(()) if published.known().is_some() => {}
            Ok(()) if is_newest => check_supported(image, folder)?,
            Ok(()) => return Ok(()),
        }
        if !self.may_have_acls && image.acls().count() > 0 {
            warn!(
                "the cluster has ACLs, but without authorizer.class.name this node lets everyone do everything"
            );
            self.may_have_acls = true;
        }
        let image = Arc::new(image.clone());
        observe!(Event::Published(Arc::clone(&image)));
        self.images.set(image);
        Ok(())
    }
}
