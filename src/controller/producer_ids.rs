//! Blocks of producer ids (KIP-730). No id is given out twice, because a block is in the log before it is used.

use klamm_protocol::messages::{AllocateProducerIdsRequest, AllocateProducerIdsResponse};
use klamm_protocol::records::metadata::ProducerIdsRecord;
use klamm_protocol::{ErrorCode, ProducerId, Refusal};

use crate::{Controller, Decision, Refuse, Turn};

const BLOCK_SIZE: i32 = 1000;

impl Controller {
    pub fn allocate_producer_ids(
        &mut self,
        request: &AllocateProducerIdsRequest,
        turn: Turn,
    ) -> Decision<AllocateProducerIdsResponse> {
        let reply = self.take_block(request).unwrap_or_else(|refusal| request.refuse(&refusal));
        self.journal.decide(turn, reply)
    }

    fn take_block(
        &mut self,
        request: &AllocateProducerIdsRequest,
    ) -> Result<AllocateProducerIdsResponse, Refusal> {
        let &AllocateProducerIdsRequest { broker_id, broker_epoch } = request;
        self.registered(broker_id, broker_epoch)?;
        let start = self.image().next_producer_id();
        let end = (start.0.checked_add(BLOCK_SIZE.into()))
            .ok_or_else(|| Refusal::new(ErrorCode::UNKNOWN_SERVER_ERROR, "No producer ids are left."))?;
        self.journal.write(ProducerIdsRecord { broker_id, broker_epoch, next_producer_id: ProducerId(end) });
        Ok(AllocateProducerIdsResponse {
            producer_id_start: start,
            producer_id_len: BLOCK_SIZE,
            ..Default::default()
        })
    }
}
