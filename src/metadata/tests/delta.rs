use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::{Delta, PartitionDelta};

#[test]
fn a_name_that_is_used_again_is_a_deletion_and_a_creation() {
    let mut log = Log::of([topic("t", 2), partition(2, 0).into(), topic("idle", 3), partition(3, 0).into()]);
    let old = log.image().clone();
    [removal(2), topic("t", 1), partition(1, 0).into()].into_iter().for_each(|record| log.append(record));

    let delta = Delta::between(&old, log.image());
    assert_eq!(delta.deleted_topics.iter().map(|topic| topic.id).collect::<Vec<_>>(), [id(2)]);
    assert_eq!(
        delta.partitions.iter().map(|new| (new.topic.id, new.old)).collect::<Vec<_>>(),
        [(id(1), None)]
    );
}

#[test]
fn settings_show_only_if_they_end_up_different() {
    let mut log = Log::of([topic("a", 1), topic("b", 2)]);
    let old = log.image().clone();
    log.append(setting("a", "retention.ms", Some("5")));
    log.append(setting("b", "retention.ms", Some("5")));
    log.append(setting("b", "retention.ms", None));
    assert_eq!(Delta::between(&old, log.image()), Delta { topic_configs: vec!["a"], ..Delta::default() });

    let old = log.image().clone();
    log.append(ConfigRecord { resource_type: 4, ..setting("", "log.retention.ms", Some("5")) });
    assert_eq!(Delta::between(&old, log.image()), Delta { broker_configs: true, ..Delta::default() });
    assert_eq!(log.image().broker_config(None)["log.retention.ms"], "5");
}

/// What a delta must be, found by looking at everything.
fn by_full_comparison<'a>(old: &'a Image, new: &'a Image) -> Delta<'a> {
    let mut delta = Delta::default();
    for number in 0..=u8::MAX {
        let (before, after) = (old.topic_by_id(id(number)), new.topic_by_id(id(number)));
        let Some(topic) = after else {
            delta.deleted_topics.extend(before);
            continue;
        };
        let all = topic.partitions().map(|(index, new)| PartitionDelta {
            topic,
            index,
            old: before.and_then(|topic| topic.partition(index)),
            new,
        });
        delta.partitions.extend(all.filter(|partition| partition.old != Some(partition.new)));
    }
    delta
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 12, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    /// Large enough for the maps' shared trees to split, merge and change height.
    #[test]
    fn a_delta_misses_nothing(rounds in prop::collection::vec(prop::collection::vec(any::<(u8, u8, u16)>(), 0..200), 12)) {
        let mut log = Log::of([topic("wide", 0)]);
        let mut deleted = Vec::new();
        for round in rounds {
            let old = log.image().clone();
            for (kind, number, index) in round {
                let index = i32::from(index % 400);
                let record = match kind % 6 {
                    0 if number != 0 => {
                        deleted.push(number);
                        removal(number)
                    }
                    1 if !deleted.contains(&number) => topic(&format!("t{number}"), number),
                    2 => partition(number, index % 2).into(),
                    3 => change(0, index).into(),
                    _ => partition(0, index).into(),
                };
                // A record about something that does not exist is refused, and changes nothing.
                log.try_append(record).ok();
            }
            prop_assert_eq!(Delta::between(&old, log.image()), by_full_comparison(&old, log.image()));
        }
    }
}
