use klamm_protocol::Refusal;
use proptest::prelude::*;

use super::*;

/// A member of the consumer protocol. It owns what it was last assigned, unless it is stubborn.
#[derive(Clone)]
pub(super) struct Consumer {
    pub request: ConsumerGroupHeartbeatRequest,
    pub epoch: i32,
    pub owned: Vec<(TopicId, i32)>,
    pub is_stubborn: bool,
}

impl Consumer {
    /// Of topic `a`.
    pub fn new(id: &str) -> Self {
        let request = ConsumerGroupHeartbeatRequest {
            group_id: GROUP.into(),
            member_id: id.into(),
            rebalance_timeout_ms: REBALANCE.as_millis() as i32,
            subscribed_topic_names: Some(vec!["a".into()]),
            ..Default::default()
        };
        Self { request, epoch: 0, owned: Vec::new(), is_stubborn: false }
    }

    pub fn with(mut self, adjust: impl FnOnce(&mut ConsumerGroupHeartbeatRequest)) -> Self {
        adjust(&mut self.request);
        self
    }

    pub fn joined(mut self, bench: &mut Bench) -> Self {
        self.beat(bench).unwrap();
        self
    }

    fn send(&mut self, bench: &mut Bench, may_write: bool) -> Result<(), Refusal> {
        let one = |&(topic_id, index)| ConsumerGroupTopicPartitions { topic_id, partitions: vec![index] };
        let topic_partitions = Some(self.owned.iter().map(one).collect());
        let request = ConsumerGroupHeartbeatRequest {
            member_epoch: self.epoch,
            topic_partitions,
            ..self.request.clone()
        };
        check_consumer_heartbeat(&request, 1, &bench.coordinator.settings)?;
        let beat = Beat { may_write, ..beat_on(1, request) };
        let response = bench.turn(|rules, turn| rules.consumer_heartbeat(&beat, turn))?;
        self.epoch = response.member_epoch;
        if !self.is_stubborn {
            let topics = response.assignment.unwrap_or_default().topic_partitions;
            self.owned =
                topics.iter().flat_map(|one| one.partitions.iter().map(|n| (one.topic_id, *n))).collect();
        }
        Ok(())
    }

    /// How many partitions it owns afterwards.
    pub fn beat(&mut self, bench: &mut Bench) -> Result<usize, ErrorCode> {
        self.send(bench, true).map(|()| self.owned.len()).map_err(|refusal| refusal.code)
    }

    pub fn leave(&mut self, bench: &mut Bench, epoch: i32) {
        self.epoch = epoch;
        self.beat(bench).unwrap();
    }

    fn commit(&self, bench: &mut Bench, epoch: i32, partition: i32, version: i16) -> ErrorCode {
        let mut request = bench.commit_request("a", 1);
        (request.member_id, request.generation_id_or_member_epoch) = (self.request.member_id.clone(), epoch);
        request.topics[0].partitions[0].partition_index = partition;
        bench.send_commit(&request, version)[0]
    }
}

impl Bench {
    pub(super) fn described(&self) -> DescribedConsumerGroup {
        self.coordinator.describe_consumer_group(GROUP, &self.topics).unwrap()
    }
}

fn beat_on(port: u16, request: ConsumerGroupHeartbeatRequest) -> Beat {
    let connection = ([127, 0, 0, 1], port).into();
    Beat { request, connection, viewer: None, client: Client::default(), entropy: 0, may_write: true }
}

fn instance_of(name: &str, id: &str) -> Consumer {
    Consumer::new(id).with(|request| request.instance_id = Some(name.into()))
}

#[test]
fn a_partition_moves_only_once_its_owner_has_given_it_up() {
    let mut bench = Bench::new();
    let mut old = Consumer::new("old").joined(&mut bench);
    let mut new = Consumer::new("new").joined(&mut bench);
    assert_eq!((old.epoch, old.owned.len(), new.epoch, new.owned.len()), (2, 4, 3, 0));
    assert_eq!((old.beat(&mut bench), old.epoch), (Ok(2), 2));
    bench.fail_over();
    assert_eq!((new.beat(&mut bench), &*bench.described().group_state), (Ok(0), "Reconciling"));
    assert_eq!((old.beat(&mut bench), old.epoch, new.beat(&mut bench)), (Ok(2), 3, Ok(2)));
    assert_eq!(bench.described().group_state, "Stable");

    let written = bench.log.records.len();
    assert_eq!((new.beat(&mut bench), bench.log.records.len()), (Ok(2), written));
}

#[test]
fn heartbeats_keep_a_session_but_do_not_extend_a_revocation() {
    let mut bench = Bench::new();
    let mut stubborn = Consumer { is_stubborn: true, ..Consumer::new("stubborn").joined(&mut bench) };
    let mut other = Consumer::new("other").joined(&mut bench);
    for _ in 0..REBALANCE.as_secs() {
        assert_eq!((stubborn.beat(&mut bench), other.beat(&mut bench)), (Ok(4), Ok(0)));
        bench.wait(Duration::from_secs(1));
    }
    assert_eq!(
        (stubborn.beat(&mut bench), other.beat(&mut bench)),
        (Err(ErrorCode::UNKNOWN_MEMBER_ID), Ok(4))
    );
    bench.wait(SESSION);
    assert_eq!(bench.described().group_state, "Empty");
}

#[test]
fn what_was_told_to_an_abandoned_connection_is_told_again() {
    let mut bench = Bench::new();
    let member = Consumer::new("m").joined(&mut bench);
    let bare = ConsumerGroupHeartbeatRequest { member_epoch: member.epoch, ..member.request };
    let is_told = |port| {
        let beat = beat_on(port, bare.clone());
        bench.turn(|rules, turn| rules.consumer_heartbeat(&beat, turn)).unwrap().assignment.is_some()
    };
    assert_eq!([1, 2, 1, 1].map(is_told), [false, true, true, false]);
}

#[test]
fn a_missed_reply_is_forgiven_and_any_other_epoch_is_fenced() {
    let mut bench = Bench::new();
    let mut member = Consumer::new("m").joined(&mut bench);
    Consumer::new("other").joined(&mut bench);
    let mut greedy = member.clone();
    member.beat(&mut bench).unwrap();
    let mut deaf = member.clone();
    member.beat(&mut bench).unwrap();
    assert_eq!((deaf.beat(&mut bench), deaf.epoch), (Ok(2), member.epoch));
    assert_eq!(greedy.beat(&mut bench), Err(ErrorCode::FENCED_MEMBER_EPOCH));
    member.epoch += 1;
    assert_eq!(member.beat(&mut bench), Err(ErrorCode::FENCED_MEMBER_EPOCH));
}

#[test]
fn an_older_epoch_commits_only_for_what_the_member_has_held_since() {
    let mut bench = Bench::new();
    let mut member = Consumer::new("m").joined(&mut bench);
    let mut other = Consumer::new("other").joined(&mut bench);
    member.beat(&mut bench).and_then(|_| member.beat(&mut bench)).unwrap();
    let stale = ErrorCode::STALE_MEMBER_EPOCH;
    assert_eq!([0, 3].map(|partition| member.commit(&mut bench, 2, partition, 9)), [ErrorCode::NONE, stale]);
    other.leave(&mut bench, -1);
    assert_eq!((member.beat(&mut bench), member.epoch), (Ok(4), 4));
    assert_eq!(
        [3, 4, 5].map(|epoch| member.commit(&mut bench, epoch, 3, 9)),
        [stale, ErrorCode::NONE, stale]
    );
    assert_eq!(member.commit(&mut bench, 4, 0, 8), ErrorCode::UNSUPPORTED_VERSION);
    assert_eq!([other.commit(&mut bench, 3, 3, 9), bench.commit("a", 1)], [ErrorCode::UNKNOWN_MEMBER_ID; 2]);

    let fetch = OffsetFetchRequestGroup {
        group_id: GROUP.into(),
        member_id: Some("m".into()),
        member_epoch: 3,
        topics: None,
    };
    assert_eq!(bench.coordinator.fetch_offsets(&fetch, true, &bench.topics), Err(stale));
}

#[test]
fn a_static_member_is_replaced_only_once_it_has_left_and_nobody_notices() {
    let mut bench = Bench::with(|settings| settings.max_consumer_group_size = 1);
    let mut first = instance_of("i", "first").joined(&mut bench);
    let (mut zombie, mut second) = (first.clone(), instance_of("i", "second"));
    assert_eq!(second.beat(&mut bench), Err(ErrorCode::UNRELEASED_INSTANCE_ID));
    assert_eq!(instance_of("j", "third").beat(&mut bench), Err(ErrorCode::GROUP_MAX_SIZE_REACHED));
    first.leave(&mut bench, -2);
    assert_eq!((second.beat(&mut bench), second.epoch), (Ok(4), zombie.epoch));
    assert_eq!(zombie.beat(&mut bench), Err(ErrorCode::FENCED_INSTANCE_ID));
    assert_eq!(bench.leave(&[("", Some("i"))]), [ErrorCode::NONE]);
    assert!(bench.described().members.is_empty());
}

#[test]
fn a_group_follows_its_topics_as_they_come_grow_and_go() {
    let mut bench = Bench::new();
    let mut member = Consumer::new("m").with(|request| request.subscribed_topic_regex = Some("b|c.*".into()));
    assert_eq!(member.beat(&mut bench), Ok(8));
    bench.topics.0.insert("cc".into(), topic_id(3));
    assert_eq!(member.beat(&mut bench), Ok(12));
    bench.topics.1 = 5;
    assert_eq!(member.beat(&mut bench), Ok(15));
    bench.topics.0.remove("a");
    assert_eq!(member.beat(&mut bench), Ok(10));
    let epoch = bench.described().group_epoch;
    bench.fail_over();
    assert_eq!((member.beat(&mut bench), member.epoch), (Ok(10), epoch));

    member.request.subscribed_topic_regex = Some(String::new());
    assert_eq!(member.beat(&mut bench), Ok(0));
    assert!(!bench.coordinator.consumer_groups[GROUP].is_subscribed_to("b"));
}

#[test]
fn a_pattern_is_matched_against_many_topics_over_several_turns() {
    let mut bench = Bench::new();
    bench.topics.0.extend((10..3000).map(|number| (format!("t{number}"), topic_id(number))));
    let mut member =
        Consumer::new("m").with(|request| request.subscribed_topic_regex = Some("t.?999".into()));
    assert_eq!(member.beat(&mut bench), Ok(4));
    bench.wait(5 * MOMENT);
    assert_eq!(member.beat(&mut bench), Ok(16));
}

#[test]
fn members_that_come_together_share_an_assignment_but_an_unsubscribed_topic_goes_at_once() {
    let mut bench = Bench::new();
    bench.timing.assignment_interval = Duration::from_secs(1);
    let mut first = Consumer::new("first").joined(&mut bench);
    let mut second = Consumer::new("second").with(|request| request.server_assignor = Some("range".into()));
    first.request.subscribed_topic_names = Some(vec!["b".into()]);
    assert_eq!(
        (second.beat(&mut bench), first.beat(&mut bench), first.beat(&mut bench)),
        (Ok(0), Ok(0), Ok(0))
    );
    assert_eq!((&*bench.described().group_state, &*bench.described().assignor_name), ("Assigning", "range"));
    bench.wait(Duration::from_secs(1));
    assert_eq!((second.beat(&mut bench), first.beat(&mut bench)), (Ok(4), Ok(4)));
}

#[test]
fn a_decision_that_cannot_be_written_has_no_effect_but_keeps_the_session() {
    let mut bench = Bench::new();
    let mut member = Consumer::new("m").joined(&mut bench);
    let before = bench.described();
    bench.log.max_batch_bytes = 10;
    assert_eq!(Consumer::new("other").beat(&mut bench), Err(ErrorCode::UNKNOWN_SERVER_ERROR));
    bench.log.max_batch_bytes = 1000;
    member.send(&mut bench, false).unwrap();
    bench.topics.1 = 6;
    for _ in 0..3 {
        bench.wait(SESSION / 2);
        assert_eq!(member.send(&mut bench, false).unwrap_err().code, ErrorCode::COORDINATOR_NOT_AVAILABLE);
    }
    assert_eq!(bench.described(), before);
    assert_eq!(member.beat(&mut bench), Ok(6));
}

#[test]
fn a_bad_heartbeat_is_told_what_is_wrong() {
    type Mistake = fn(&mut ConsumerGroupHeartbeatRequest);
    let cases: [(Mistake, _, _); 5] = [
        (
            |request| request.subscribed_topic_regex = Some("[".into()),
            ErrorCode::INVALID_REGULAR_EXPRESSION,
            "`[`",
        ),
        (
            |request| request.server_assignor = Some("sticky".into()),
            ErrorCode::UNSUPPORTED_ASSIGNOR,
            "uniform,range",
        ),
        (|request| request.member_id = " ".into(), ErrorCode::INVALID_REQUEST, "MemberId"),
        (|request| request.rebalance_timeout_ms = -1, ErrorCode::INVALID_REQUEST, "RebalanceTimeoutMs"),
        (|request| request.subscribed_topic_names = None, ErrorCode::INVALID_REQUEST, "SubscribedTopicNames"),
    ];
    for (mistake, code, words) in cases {
        let refusal = Consumer::new("m").with(mistake).send(&mut Bench::new(), true).unwrap_err();
        assert!(refusal.code == code && refusal.message.contains(words), "{refusal:?}");
    }
}

#[test]
fn offsets_in_use_stay_and_an_empty_group_goes_with_its_last() {
    let mut bench = Bench::with(|settings| {
        (settings.offsets_retention, settings.retention_check_interval) = (MOMENT, MOMENT)
    });
    bench.commit("a", 1);
    bench.commit("b", 1);
    let mut member = Consumer::new("m").joined(&mut bench);
    bench.wait(2 * MOMENT);
    assert_eq!((bench.offset("a"), bench.offset("b")), (1, -1));
    assert_eq!(bench.turn(|rules, turn| rules.delete(GROUP, turn)), Err(ErrorCode::NON_EMPTY_GROUP));
    let filter =
        ListGroupsRequest { states_filter: vec!["stable".into()], types_filter: vec!["Consumer".into()] };
    assert_eq!((bench.coordinator.list(&filter).len(), &*bench.state()), (1, "Dead"));
    member.leave(&mut bench, -1);
    bench.wait(2 * MOMENT);
    assert!(bench.coordinator.all_groups().next().is_none());
}

/// The bytes and the hash are what Kafka 4.3.1's classes make of the same values.
#[test]
fn records_and_the_hash_of_topics_are_kafkas() {
    let hex = |text: &str| {
        Bytes::from_iter(
            (0..text.len()).step_by(2).map(|at| u8::from_str_radix(&text[at..at + 2], 16).unwrap()),
        )
    };
    for (key, value) in [
        ("000500016700016d", "000000000263026802026101000000050001000100"),
        ("000500016700016d", "000000000263026802026101000000050001000c010000000702027202090000"),
        (
            "000800016700016d",
            "00000000000300000002020200000000000000010000000000000002020000000101000502000000020100",
        ),
    ] {
        let record = Record::decode(hex(key), Some(hex(value))).unwrap().unwrap();
        assert_eq!((record.key(), record.value()), (hex(key), Some(hex(value))));
    }
    let mut bench = Bench::new();
    bench.topics.0.insert("a".into(), TopicId(Uuid(1 << 64 | 2)));
    Consumer::new("m").joined(&mut bench);
    let (_, epoch) = bench.log.records.iter().find(|(key, _)| key[1] == 3).unwrap();
    assert!(epoch.as_ref().unwrap().ends_with(&i64::to_be_bytes(-7_047_264_338_726_992_753)));
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(48))]

    /// A loader reads the start of the log whole. Of the rest, a cleaner has taken any records that a later one replaces.
    #[test]
    fn no_partition_has_two_owners_and_any_compacted_log_loads_alike(
        steps in proptest::collection::vec((0..4_usize, 0..9), 1..60),
        cleaned in proptest::collection::vec(any::<bool>(), 32),
    ) {
        let mut bench = Bench { checks_replay: false, ..Bench::new() };
        let mut members = [0, 1, 2, 3].map(|number| Consumer::new(&number.to_string()));
        for (who, what) in steps {
            let member = &mut members[who];
            match what {
                0 if member.epoch > 0 => {
                    member.leave(&mut bench, -1);
                    member.epoch = 0;
                }
                1 => member.request.subscribed_topic_regex = Some(["", "a|b", "b"][who % 3].into()),
                2 => member.request.subscribed_topic_names = Some(Vec::new()),
                _ => prop_assert!(member.beat(&mut bench).is_ok()),
            }
            let owned: Vec<_> = members.iter().flat_map(|member| &member.owned).collect();
            prop_assert_eq!(std::collections::BTreeSet::from_iter(&owned).len(), owned.len());
        }
        let log = bench.log.records.clone();
        let is_replaced = |place: usize| log[place + 1..].iter().any(|(key, _)| *key == log[place].0);
        let left = (0..log.len()).filter(|&place| !(cleaned[place % 32] && is_replaced(place)));
        bench.log.records = left.map(|place| log[place].clone()).collect();
        bench.check_replay();

        bench.fail_over();
        for who in (0..4).cycle().take(20) {
            members[who].beat(&mut bench).unwrap();
        }
        prop_assert_eq!(bench.described().group_state, "Stable");
    }
}
