use klamm_protocol::{TopicId, TopicPartition};

use super::recorder::place;
use super::*;

fn entry(second: u64, partition: Option<i32>, what: What) -> Entry {
    let log = |index| LogId { partition: TopicPartition::new("orders", index), topic_id: TopicId::METADATA };
    Entry {
        at: Duration::from_secs(second),
        node: Some(NodeId(second as i32)),
        partition: partition.map(log),
        what,
    }
}

fn violation(detail: &str) -> Violation {
    Violation::new("X1", detail.to_owned())
}

#[test]
fn a_violation_belongs_to_the_partition_that_it_names() {
    let broken = violation("broker 2 leads orders-10.");
    let mut entries = vec![
        entry(1, Some(10), What::Deleted),
        entry(2, Some(1), What::Deleted),
        entry(3, None, What::Violation(broken.clone())),
    ];
    place(&broken, &mut entries);
    assert_eq!(entries[2..], [entry(3, Some(10), What::Violation(broken))]);
}

#[test]
fn a_logged_error_replaces_the_violation_that_it_explains() {
    let logged = entry(1, None, What::Logged(Level::ERROR, "ERROR the disk is odd".to_owned()));
    let (later, reported) =
        (entry(2, None, What::Activated), violation("a node logged ERROR the disk is odd"));
    let mut entries =
        vec![logged.clone(), later.clone(), entry(3, None, What::Violation(violation("stuck")))];
    place(&reported, &mut entries);
    assert_eq!(entries, [logged, entry(1, None, What::Violation(reported)), later]);
}

#[test]
fn a_panic_stands_after_the_last_event_if_there_is_one() {
    let (panic, mut entries, mut none) =
        (violation("panicked"), vec![entry(4, None, What::Activated)], Vec::new());
    place(&panic, &mut entries);
    place(&panic, &mut none);
    assert_eq!(entries[1..], [Entry { node: None, ..entry(4, None, What::Violation(panic.clone())) }]);
    assert_eq!(none, [Entry { node: None, ..entry(0, None, What::Violation(panic)) }]);
}

#[test]
fn a_change_of_leader_tells_where_it_came_from() {
    let ids = |ids: &[i32]| ids.iter().copied().map(NodeId).collect::<Vec<_>>();
    let assignment = |leader: Option<i32>, isr, elr| {
        let (leader, replicas) = (leader.map(NodeId), ids(&[1, 2, 3]));
        Box::new(Assignment {
            leader,
            epoch: LeaderEpoch(4),
            replicas,
            isr: ids(isr),
            elr: ids(elr),
            min_isr: 2,
        })
    };
    let (before, now) = (Some(assignment(None, &[], &[1, 2])), assignment(Some(2), &[2], &[1]));
    assert_eq!(
        What::Assigned { before, now, election: Some(Election::Elr) }.to_string(),
        "gets leader 2 from the ELR in epoch 4, ISR {} → {2}, ELR {1}, below min ISR 2"
    );
}
