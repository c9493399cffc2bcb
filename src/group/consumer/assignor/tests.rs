use klamm_protocol::Uuid;
use proptest::collection::{btree_set, vec};
use proptest::prelude::*;

use super::*;

fn topic(place: usize) -> TopicId {
    TopicId(Uuid(100 - place as u128))
}

/// Each member has a subscription of its own.
fn task<'a>(sizes: &[i32], subscriptions: Vec<Vec<usize>>, previous: &'a [Partitions]) -> Task<'a> {
    let member = |(subscription, previous)| Applicant { instance_id: None, subscription, previous };
    Task {
        topics: sizes.iter().enumerate().map(|(place, &size)| (topic(place), size)).collect(),
        subscriptions,
        members: previous.iter().enumerate().map(member).collect(),
    }
}

/// With topics that are gone, partitions that never were, and partitions that two members had.
fn any_previous() -> impl Strategy<Value = Partitions> {
    btree_set((0..5_usize, -1..9).prop_map(|(place, index)| (topic(place), index)), 0..12)
}

proptest! {
    #[test]
    fn every_partition_goes_to_one_subscriber_and_uniform_cannot_be_bettered_by_a_move(
        sizes in vec(1..9, 4),
        members in vec((btree_set(0..4_usize, 0..4), any_previous()), 1..7),
    ) {
        let (subscriptions, previous): (Vec<_>, Vec<_>) = members.into_iter().unzip();
        let task = task(&sizes, subscriptions.iter().map(|all| all.iter().copied().collect()).collect(), &previous);
        let (range, uniform) = (Assignor::Range.assign(&task), Assignor::Uniform.assign(&task));
        let mut expected = 0;
        for (place, &size) in sizes.iter().enumerate() {
            let subscribers = Vec::from_iter((0..previous.len()).filter(|&m| subscriptions[m].contains(&place)));
            for partition in (0..size).map(|index| (topic(place), index)).filter(|_| !subscribers.is_empty()) {
                expected += 1;
                prop_assert!(subscribers.iter().any(|&member| range[member].contains(&partition)));
                let owner = subscribers.iter().find(|&&member| uniform[member].contains(&partition)).unwrap();
                prop_assert!(subscribers.iter().all(|&other| uniform[other].len() + 1 >= uniform[*owner].len()));
            }
        }
        for shares in [range, uniform] {
            prop_assert_eq!(shares.iter().map(Partitions::len).sum::<usize>(), expected);
        }
    }

    #[test]
    fn uniform_moves_only_what_newcomers_need(sizes in vec(1..20, 3), old in 1..6_usize, new in 0..4_usize) {
        let all = |members| vec![vec![0, 1, 2]; members];
        let mut before = Assignor::Uniform.assign(&task(&sizes, all(old), &vec![Partitions::new(); old]));
        before.resize(old + new, Partitions::new());
        let after = Assignor::Uniform.assign(&task(&sizes, all(old + new), &before));
        let (total, members) = (sizes.iter().sum::<i32>() as usize, old + new);
        let needed = new * (total / members) + (total % members).saturating_sub(old);
        let moved: usize = after.iter().zip(&before).map(|(now, then)| now.difference(then).count()).sum();
        prop_assert_eq!(moved, needed);
    }
}

#[test]
fn range_gives_the_same_runs_in_topics_of_one_size_and_puts_static_members_first() {
    let previous = vec![Partitions::new(); 3];
    let mut task = task(&[4, 4], vec![vec![0, 1]; 3], &previous);
    (task.members[1].instance_id, task.members[2].instance_id) = (Some("z"), Some("a"));
    let runs = [&[3][..], &[2], &[0, 1]];
    let expected =
        runs.map(|run| run.iter().flat_map(|&index| [(topic(0), index), (topic(1), index)]).collect());
    assert_eq!(Assignor::Range.assign(&task), expected as [Partitions; 3]);
}
