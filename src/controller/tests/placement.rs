use std::collections::{BTreeMap, BTreeSet};

use super::*;

/// Broker `n` is in the rack that the `n`th letter names.
fn with_racks(racks: &str) -> Cluster {
    let mut cluster = Cluster::of(0);
    for (id, rack) in (1..).zip(racks.chars()) {
        cluster.register(&BrokerRegistrationRequest { rack: Some(rack.into()), ..registration(id, 1) });
        cluster.send(cluster.beat(id));
    }
    cluster
}

fn placed(cluster: &mut Cluster, name: &str, partitions: usize, copies: usize) -> Vec<Vec<NodeId>> {
    assert_eq!(
        cluster.create([topic(name, partitions as i32, copies as i16)])[0].error_code,
        ErrorCode::NONE
    );
    cluster.image().topic(name).unwrap().partitions().map(|(_, state)| state.replicas.clone()).collect()
}

fn spread(ids: impl Iterator<Item = NodeId>) -> Vec<usize> {
    let mut counts = BTreeMap::new();
    ids.for_each(|id| *counts.entry(id).or_default() += 1);
    counts.into_values().collect()
}

#[test]
fn replicas_span_all_the_racks_they_can_and_leaders_are_even() {
    for racks in ["aaaaa", "abab", "aabbcc", "aaaabc", "abcde", "abbbbb"] {
        let mut cluster = with_racks(racks);
        for copies in 1..=racks.len() {
            let assignment = placed(&mut cluster, &format!("t{copies}"), racks.len() * 6, copies);
            for replicas in &assignment {
                let spanned: BTreeSet<_> = replicas.iter().map(|id| &cluster.broker(id.0).rack).collect();
                assert_eq!(BTreeSet::from_iter(replicas).len(), copies, "{racks}");
                assert_eq!(spanned.len(), copies.min(BTreeSet::from_iter(racks.chars()).len()), "{racks}");
            }
            assert_eq!(spread(assignment.iter().map(|replicas| replicas[0])), vec![6; racks.len()]);
        }
    }
}

#[test]
fn equal_racks_carry_equal_loads_and_a_failure_is_shared() {
    let assignment = placed(&mut with_racks("aabbcc"), "t", 120, 3);
    assert_eq!(spread(assignment.iter().flatten().copied()), [60; 6]);
    let heirs = assignment.iter().filter(|replicas| replicas[0] == NodeId(1)).map(|replicas| replicas[1]);
    assert_eq!(spread(heirs).len(), 4, "every broker of the other racks inherits from broker 1");
}

#[test]
fn a_rack_that_is_down_keeps_its_share_but_leads_nothing() {
    let mut cluster = with_racks("aabb");
    cluster.fence(4);
    assert!(placed(&mut cluster, "t", 12, 2).iter().all(|replicas| replicas.contains(&NodeId(3))));
    cluster.fence(3);
    assert!(placed(&mut cluster, "u", 12, 2).iter().all(|replicas| replicas[0].0 <= 2 && replicas[1].0 > 2));
}

#[test]
fn a_broker_with_every_directory_cordoned_gets_no_new_replica() {
    let mut cluster = Cluster::of(2);
    let cordon = |cluster: &mut Cluster, dirs| {
        cluster.send(BrokerHeartbeatRequest { cordoned_log_dirs: Some(dirs), ..cluster.beat(2) });
    };
    cordon(&mut cluster, vec![directory(2)]);
    assert_eq!(placed(&mut cluster, "t", 2, 1), [nodes(&[1]), nodes(&[1])]);
    cordon(&mut cluster, vec![]);
    assert_eq!(placed(&mut cluster, "u", 1, 2)[0].len(), 2);
}

#[test]
fn a_broker_gets_no_replicas_while_it_hands_over_but_does_once_it_has_stopped() {
    let mut cluster = with_racks("aaa");
    placed(&mut cluster, "first", 3, 3);
    let leave = BrokerHeartbeatRequest { want_shut_down: true, ..cluster.beat(3) };
    assert!(!cluster.send(leave.clone()).should_shut_down);
    assert_eq!(cluster.create([topic("early", 1, 3)])[0].error_code, ErrorCode::INVALID_REPLICATION_FACTOR);
    for id in [1, 2] {
        cluster.send(cluster.beat(id));
    }
    assert!(cluster.send(leave).should_shut_down);
    assert_eq!(placed(&mut cluster, "late", 1, 3)[0][2], NodeId(3));
    assert_eq!(cluster.partition("late", 0).isr.len(), 2);
}
