//! Clients that do anything in any order.

use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

use super::*;

#[derive(Clone, Debug)]
enum Step {
    Join { version: i16, instance: Option<u8>, protocols: Vec<&'static str> },
    Rejoin(Index),
    Sync(Index),
    Heartbeat(Index),
    Commit(Index),
    Leave(Index),
    Wait(u64),
    Delete,
    FailOver,
}

fn step() -> impl Strategy<Value = Step> {
    let protocols = prop::sample::subsequence(vec!["sticky", "range"], 1..=2);
    prop_oneof![
        4 => (0..=9i16, prop::option::of(0..2u8), protocols)
            .prop_map(|(version, instance, protocols)| Step::Join { version, instance, protocols }),
        6 => any::<Index>().prop_map(Step::Rejoin),
        6 => any::<Index>().prop_map(Step::Sync),
        2 => any::<Index>().prop_map(Step::Heartbeat),
        2 => any::<Index>().prop_map(Step::Commit),
        2 => any::<Index>().prop_map(Step::Leave),
        4 => (0..12_000u64).prop_map(Step::Wait),
        1 => Just(Step::Delete),
        1 => Just(Step::FailOver),
    ]
}

/// One of the last few replies to a join: mostly current, sometimes stale.
fn recent_member(bench: &Bench, pick: Index) -> JoinGroupResponse {
    let joins = bench.replies.values().rev().filter_map(|reply| match reply {
        Reply::Join(response) if !response.member_id.is_empty() => Some(response.clone()),
        _ => None,
    });
    let recent: Vec<_> = joins.take(3).collect();
    if recent.is_empty() { JoinGroupResponse::default() } else { pick.get(&recent).clone() }
}

fn take(bench: &mut Bench, step: Step, open: &mut BTreeSet<Ticket>) {
    match step {
        Step::Join { version, instance, protocols } => {
            let group_instance_id = instance.map(|number| number.to_string());
            open.insert(
                bench.send_join(JoinGroupRequest { group_instance_id, ..speaking(&protocols) }, version),
            );
        }
        Step::Rejoin(pick) => _ = open.insert(bench.send_join(again(&recent_member(bench, pick)), 9)),
        Step::Sync(pick) => _ = open.insert(bench.send_sync(&sync(&recent_member(bench, pick)))),
        Step::Heartbeat(pick) => _ = bench.heartbeat(&recent_member(bench, pick)),
        Step::Commit(pick) => {
            let (before, offset) = (bench.offset("a"), bench.log.records.len() as i64);
            let accepted = bench.commit_as(&recent_member(bench, pick), "a", offset) == ErrorCode::NONE;
            assert_eq!(bench.offset("a"), if accepted { offset } else { before });
        }
        Step::Leave(pick) => _ = bench.leave(&[(&recent_member(bench, pick).member_id, None)]),
        Step::Wait(ms) => bench.wait(Duration::from_millis(ms)),
        Step::Delete => _ = bench.turn(|coordinator, turn| coordinator.delete(GROUP, turn)),
        Step::FailOver => {
            // The host answers for a coordinator that it drops.
            open.clear();
            bench.fail_over();
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn every_request_is_answered_and_a_compacted_log_says_the_same(steps in prop::collection::vec(step(), 1..60)) {
        let mut bench = Bench::with(|settings| settings.max_group_size = 3);
        let mut open = BTreeSet::new();
        for step in steps {
            take(&mut bench, step, &mut open);
        }
        bench.wait(3 * REBALANCE);
        prop_assert!(open.iter().all(|ticket| !bench.is_parked(*ticket)));
        prop_assert!(bench.member_ids().is_empty());

        let mut keys = BTreeSet::new();
        let mut compacted: Vec<_> = bench.log.records.iter().rev().filter(|(key, _)| keys.insert(key)).cloned().collect();
        compacted.reverse();
        bench.log.records = compacted;
        bench.check_replay();
    }
}
