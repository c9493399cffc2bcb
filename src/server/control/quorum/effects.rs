//! Carrying out what [`klamm_raft::Raft`] asks for.

use klamm_hooks::probe;
use klamm_raft::{Body, Chunk, Effect, Notice, Response, Ticket};
use tracing::info;

use super::Quorum;
use crate::control::ControlError;
use crate::control::store::quorum_state;

impl Quorum {
    pub(super) async fn carry_out(&mut self, effect: Effect) -> Result<(), ControlError> {
        match effect {
            Effect::StoreState(unsynced) => {
                let text = quorum_state::render(unsynced.state(), self.raft.membership());
                let (disk, folder) = (self.disk.clone(), self.folder.clone());
                let store = async move { quorum_state::store(&disk, &folder, unsynced, text).await };
                self.raft.handle_state_synced(self.disk.drive(store).await?);
            }
            Effect::Write(batches) => self.log.write(batches).await?,
            Effect::Sync => self.raft.handle_log_synced(self.log.sync().await?),
            Effect::Truncate(at) => {
                info!("cutting the metadata log at offset {at}, where it parts from the leader's");
                self.raft.handle_truncated(self.log.truncate(at).await?);
            }
            Effect::StoreChunk(chunk) => self.store_chunk(chunk).await?,
            Effect::Send { id, to, request } => self.peers.start(id, to, request),
            Effect::Reply(ticket, response) => self.reply(ticket, response),
            Effect::ReplyWithRecords { ticket, mut response, from, max_bytes } => {
                if let Body::Records { records, .. } = &mut response.body {
                    *records = self.log.read(from, max_bytes).await?;
                }
                self.reply(ticket, response);
            }
            Effect::ReplyWithChunk { ticket, mut response, wanted } => {
                match self.snapshots.read(&wanted).await? {
                    Ok(chunk) => response.body = Body::Chunk(chunk),
                    Err(error) => response.error = error,
                }
                self.reply(ticket, response);
            }
            Effect::Notice(notice) => self.trouble.note(&notice)?,
        }
        Ok(())
    }

    fn reply(&mut self, ticket: Ticket, response: Response) {
        let waiter = self.waiting.remove(&ticket).expect("a request is answered once");
        // Its connection may have ended.
        _ = waiter.send(response);
    }

    /// The snapshot is durable before the log goes, and a start completes whatever is left undone after that.
    async fn store_chunk(&mut self, chunk: Chunk) -> Result<(), ControlError> {
        self.snapshots.receive(&chunk).await?;
        if !chunk.is_last() {
            probe!("raft.snapshot_in_parts");
            return Ok(());
        }
        let id = chunk.id;
        let (state, membership) =
            match self.snapshots.complete(id, self.raft.membership().without_records()).await {
                Err(unsound @ ControlError::Unreadable { .. }) => {
                    return self.trouble.note(&Notice::BadReply(unsound.to_string()));
                }
                outcome => outcome?,
            };
        info!("replacing the metadata log with the leader's snapshot at offset {}", id.offset);
        self.log.restart_at(id.offset).await?;
        self.snapshots.delete_before(id.offset).await?;
        self.raft.handle_snapshot_installed(id, membership);
        self.committed.replace(state);
        Ok(())
    }
}
