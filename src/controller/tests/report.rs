use klamm_protocol::records::metadata::PartitionChangeRecord;

use super::*;
use crate::Election;
use crate::election::Outcome;
use crate::report::{Complaints, LeaderChanges};

/// What is logged when the first partitions of "t" get these leaders, where -2 means no change.
fn lines(outcomes: &[(i32, Option<Election>)]) -> Vec<String> {
    let (cluster, mut changes) = (Cluster::replicated(), LeaderChanges::default());
    for (index, &(leader, election)) in (0..).zip(outcomes) {
        let change = PartitionChangeRecord { leader: NodeId(leader), ..Default::default() };
        let topic = cluster.image().topic("t").unwrap();
        changes.note(topic, index, cluster.partition("t", 0), &Outcome { change, election });
    }
    changes.lines("broker 1 has restarted")
}

#[test]
fn a_few_elections_get_a_line_each_and_many_get_one_in_all() {
    assert_eq!(
        lines(&[(2, Some(Election::Isr)), (-2, None), (-1, None)]),
        [
            "broker 2 leads t-0 because broker 1 has restarted: elected from the ISR",
            "t-2 has no leader because broker 1 has restarted"
        ]
    );
    let many = lines(&[vec![(2, Some(Election::Isr)); 5000], vec![(3, Some(Election::Unclean))]].concat());
    let [line] = &many[..] else { panic!("{many:?}") };
    assert!(line.starts_with("5001 partitions") && line.contains("1 elected uncleanly") && line.len() < 300);
}

#[test]
fn a_broker_that_keeps_being_refused_is_logged_now_and_then() {
    let mut complaints = Complaints::default();
    let at = |seconds| Instant::ORIGIN + Duration::from_secs(seconds);
    assert_eq!((0..60).filter(|&second| complaints.admit(NodeId(1), at(second))).count(), 2);
    assert_eq!((0..1000).filter(|&id| complaints.admit(NodeId(id), at(100))).count(), 64);
}
