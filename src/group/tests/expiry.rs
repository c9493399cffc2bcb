use klamm_clock::Instant;

use super::*;

const RETENTION: Duration = Duration::from_secs(60);
const CHECK: Duration = Duration::from_secs(1);

fn bench() -> Bench {
    Bench::with(|settings| {
        (settings.offsets_retention, settings.retention_check_interval) = (RETENTION, CHECK)
    })
}

#[test]
fn without_members_each_offset_ages_from_its_commit_and_the_group_goes_with_the_last() {
    let mut bench = bench();
    bench.commit("a", 1);
    bench.wait(RETENTION / 2);
    bench.commit("b", 2);
    bench.wait(RETENTION / 2);
    assert_eq!((bench.offset("a"), bench.offset("b")), (-1, 2));
    bench.wait(RETENTION / 2);
    assert_eq!(bench.state(), "Dead");
    assert_eq!(bench.coordinator.next_deadline(), Instant::NEVER);
}

#[test]
fn an_offset_stays_until_its_tombstone_can_be_stored() {
    let mut bench = bench();
    bench.commit("a", 1);
    bench.log.max_batch_bytes = 1;
    bench.wait(RETENTION + CHECK);
    assert_eq!(bench.offset("a"), 1);
    bench.log.max_batch_bytes = 100;
    bench.wait(CHECK);
    assert_eq!(bench.offset("a"), -1);
}

#[test]
fn a_live_group_loses_only_the_offsets_of_topics_that_it_no_longer_reads() {
    let mut bench = bench();
    bench.commit("a", 1);
    bench.commit("b", 2);
    let [member] = bench.settle([newcomer()]);
    bench.wait_beating(2 * RETENTION, &[&member]);
    assert_eq!((bench.offset("a"), bench.offset("b")), (1, -1));
}

#[test]
fn offsets_age_from_when_the_last_member_left_also_across_a_failover() {
    let mut bench = bench();
    bench.commit("a", 1);
    let [member] = bench.settle([newcomer()]);
    bench.wait_beating(2 * RETENTION, &[&member]);
    bench.leave(&[(&member.member_id, None)]);
    bench.fail_over();
    bench.wait(RETENTION - CHECK);
    assert_eq!(bench.offset("a"), 1);
    bench.wait(CHECK);
    assert_eq!((bench.offset("a"), &*bench.state()), (-1, "Dead"));
}

#[test]
fn old_clients_choose_their_own_retention_or_commit_time() {
    let mut bench = bench();
    bench.send_commit(&OffsetCommitRequest { retention_time_ms: 5000, ..bench.commit_request("a", 1) }, 2);
    let mut backdated = bench.commit_request("b", 2);
    backdated.topics[0].partitions[0].commit_timestamp = bench.now.wall_ms - 50_000;
    bench.send_commit(&backdated, 1);
    bench.fail_over();
    bench.wait(5 * CHECK);
    assert_eq!((bench.offset("a"), bench.offset("b")), (-1, 2));
    bench.wait(5 * CHECK);
    assert_eq!(bench.offset("b"), -1);
}

#[test]
fn the_longest_retention_does_not_wrap_into_the_past() {
    let mut bench = bench();
    bench
        .send_commit(&OffsetCommitRequest { retention_time_ms: i64::MAX, ..bench.commit_request("a", 1) }, 2);
    bench.wait(2 * RETENTION);
    assert_eq!(bench.offset("a"), 1);
}

#[test]
fn a_group_is_kept_for_the_member_that_is_about_to_join() {
    let mut bench = bench();
    let told = bench.join_now(newcomer(), 9);
    bench.wait(2 * CHECK);
    assert_eq!(bench.join_now(again(&told), 9).error_code, ErrorCode::NONE);
}
