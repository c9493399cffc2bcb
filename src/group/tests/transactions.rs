use klamm_protocol::ProducerEpoch;

use super::consumers::Consumer;
use super::*;

const PRODUCER: Producer = Producer { id: ProducerId(7), epoch: ProducerEpoch(0) };

impl Bench {
    fn commit_in_transaction(
        &mut self,
        member_id: &str,
        generation: i32,
        offset: i64,
    ) -> Result<(), ErrorCode> {
        let request = OffsetCommitRequest {
            member_id: member_id.into(),
            generation_id_or_member_epoch: generation,
            ..self.commit_request("a", offset)
        };
        self.turn(|rules, turn| rules.commit_offsets(&request, Committer::Transactional(PRODUCER), turn))
            .map(drop)
    }

    fn end_transaction(&mut self, committed: bool) {
        self.log.markers.push((self.log.records.len() - 1, PRODUCER.id, committed));
        self.turn(|rules, _| rules.replay_marker(PRODUCER.id, committed));
    }
}

#[test]
fn a_pending_offset_is_unstable_through_a_failover_and_never_expires() {
    let mut bench = Bench::with(|settings| settings.offsets_retention = MOMENT);
    bench.commit("a", 1);
    bench.commit_in_transaction("", -1, 2).unwrap();
    bench.fail_over();
    bench.wait(Settings::default().retention_check_interval);
    assert_eq!(
        (bench.offset("a"), bench.fetch("a", true).error_code),
        (1, ErrorCode::UNSTABLE_OFFSET_COMMIT)
    );
    bench.end_transaction(true);
    assert_eq!(bench.fetch("a", true).committed_offset, Offset(2));
}

#[test]
fn a_transaction_that_names_a_member_commits_only_for_its_generation() {
    let mut bench = Bench::new();
    assert_eq!(bench.commit_in_transaction("x", 1, 1), Err(ErrorCode::ILLEGAL_GENERATION));
    let [JoinGroupResponse { member_id, generation_id, .. }] = bench.gather([newcomer()]);
    assert_eq!(bench.commit_in_transaction("x", generation_id, 1), Err(ErrorCode::UNKNOWN_MEMBER_ID));
    assert_eq!(bench.commit_in_transaction(&member_id, 0, 1), Err(ErrorCode::ILLEGAL_GENERATION));
    assert_eq!(bench.fetch("a", true).error_code, ErrorCode::NONE);
    bench.commit_in_transaction(&member_id, generation_id, 1).unwrap();
    bench.commit_in_transaction("", -1, 2).unwrap();
    bench.end_transaction(false);
    assert_eq!(bench.fetch("a", true).committed_offset, Offset::NONE);
}

#[test]
fn a_producer_is_told_of_a_stale_member_epoch_as_of_a_generation() {
    let mut bench = Bench::new();
    let member = Consumer::new("m").joined(&mut bench);
    assert_eq!(bench.commit_in_transaction("m", member.epoch - 1, 1), Err(ErrorCode::ILLEGAL_GENERATION));
    bench.commit_in_transaction("m", member.epoch, 1).unwrap();
    bench.commit_in_transaction("", -1, 1).unwrap();
}
