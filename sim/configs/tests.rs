//! Each check is shown a history that is legal, and then one that is not.

use klamm_protocol::records::metadata::{
    ConfigRecord, FeatureLevelRecord, PartitionRecord, RemoveTopicRecord, TopicRecord,
};
use klamm_protocol::{TopicId, Uuid};

use super::keys::*;
use super::layers::Layer;
use super::*;
use crate::ghost::Retention;
use crate::ghost::tests::{FIRST, Story, broken};

const ID: TopicId = TopicId(Uuid(7));

fn topic() -> Resource {
    Resource::Topic("t".into())
}

fn values(pairs: &[(&str, &str)]) -> Values {
    pairs.iter().map(|&(key, value)| (key.to_owned(), value.to_owned())).collect()
}

fn record(resource: &Resource, key: &str, value: &str) -> MetadataRecord {
    let (resource_type, resource_name) = resource.on_the_wire();
    ConfigRecord { resource_type, resource_name, name: key.into(), value: Some(value.into()) }.into()
}

fn creation(topic_id: TopicId) -> [MetadataRecord; 2] {
    let replicas = (1..=3).map(NodeId).collect();
    let partition = PartitionRecord { topic_id, partition_id: 0, replicas, ..Default::default() };
    [TopicRecord { name: "t".into(), topic_id }.into(), partition.into()]
}

fn create() -> Wish {
    Wish { resource: topic(), deed: Deed::Create { partitions: 1, settings: Values::new() } }
}

fn set(pairs: &[(&str, &str)]) -> Wish {
    let edits = values(pairs).into_iter().map(|(key, value)| (key, Edit::Set(value)));
    Wish { resource: topic(), deed: Deed::Edit(edits.collect()) }
}

fn bootstrap() -> MetadataRecord {
    FeatureLevelRecord { name: klamm_metadata::METADATA_VERSION.into(), feature_level: 30 }.into()
}

/// The topic exists.
fn orders() -> Orders {
    let mut orders = Orders::default();
    orders.committed(&[&[bootstrap()], &creation(ID)[..]].concat()).unwrap();
    orders
}

#[test]
fn a_layer_beats_a_weaker_one_under_any_synonym() {
    let (mut stored, file) =
        (Stored::default(), values(&[("log.retention.hours", "2"), ("log.retention.minutes", "3")]));
    let key = topic_key(RETENTION_MS).unwrap();
    let in_force = |stored: &Stored| Layers { stored, node: FIRST, file: &file }.of_topic("t", key).unwrap();
    assert_eq!(in_force(&stored), ("180000".into(), Layer::File));
    for (resource, name, value, expected) in [
        (Resource::Cluster, "log.retention.ms", "5", ("5", Layer::Cluster)),
        (Resource::Broker(NodeId(9)), "log.retention.ms", "6", ("5", Layer::Cluster)),
        (Resource::Broker(FIRST), "log.retention.ms", "-7", ("-1", Layer::Broker)),
        (topic(), RETENTION_MS, "8", ("8", Layer::Topic)),
    ] {
        stored.apply(&record(&resource, name, value));
        assert_eq!(in_force(&stored), (expected.0.into(), expected.1));
    }
}

#[test]
fn a_change_needs_a_request_for_all_of_it() {
    let records = [record(&topic(), "a", "1"), record(&topic(), "b", "2")];
    assert_eq!(broken(orders().committed(&records)), "K3");
    for (count, is_legal) in [(2, true), (1, false)] {
        let mut orders = orders();
        orders.sent("admin", set(&[("a", "1"), ("b", "2")]));
        assert_eq!(orders.committed(&records[..count]).is_ok(), is_legal);
    }
}

#[test]
fn requests_may_share_a_batch_but_one_that_is_refused_has_no_effect() {
    let mut orders = orders();
    let [first, second] = ["1", "2"].map(|value| orders.sent("admin", set(&[("a", value)])));
    orders.committed(&[record(&topic(), "a", "2"), record(&topic(), "a", "1")]).unwrap();
    orders.answered(second, Answer::Granted).unwrap();
    assert_eq!(broken(orders.answered(first, Answer::Refused)), "K3");
}

#[test]
fn a_request_has_its_place_though_the_next_in_its_batch_overwrites_it() {
    let mut orders = orders();
    let first = orders.sent("admin", set(&[("b", "1")]));
    let second = orders.sent("admin", set(&[("a", "1"), ("b", "2")]));
    let records = [("b", "1"), ("a", "1"), ("b", "2")].map(|(key, value)| record(&topic(), key, value));
    orders.committed(&records).unwrap();
    orders.answered(second, Answer::Granted).unwrap();
    assert_eq!(broken(orders.answered(first, Answer::Refused)), "K3");
    orders.answered(first, Answer::Granted).unwrap();
}

#[test]
fn two_requests_in_one_batch_may_look_like_a_third_that_comes_later() {
    let mut orders = orders();
    let wishes = [&[("a", "1")][..], &[("b", "1")], &[("a", "1"), ("b", "1")], &[("a", "2"), ("b", "2")]];
    let sent = wishes.map(|pairs| orders.sent("admin", set(pairs)));
    let both = |value| ["a", "b"].map(|key| record(&topic(), key, value));
    for value in ["1", "2", "1"] {
        orders.committed(&both(value)).unwrap();
    }
    assert_eq!(broken(orders.answered(sent[0], Answer::Refused)), "K3");
}

#[test]
fn an_acknowledgement_needs_its_place_after_the_request() {
    let mut orders = orders();
    for value in ["1", "2"] {
        let order = orders.sent("admin", set(&[("a", value)]));
        orders.committed(&[record(&topic(), "a", value)]).unwrap();
        orders.answered(order, Answer::Granted).unwrap();
    }
    let [redundant, stale] = ["2", "1"].map(|value| orders.sent("admin", set(&[("a", value)])));
    orders.answered(redundant, Answer::Granted).unwrap();
    assert_eq!(broken(orders.answered(stale, Answer::Granted)), "M5");
}

#[test]
fn two_requests_cannot_both_have_deleted_a_topic() {
    let mut orders = orders();
    let [first, second] =
        [None, Some(ID)].map(|id| orders.sent("admin", Wish { resource: topic(), deed: Deed::Delete(id) }));
    orders.committed(&[RemoveTopicRecord { topic_id: ID }.into()]).unwrap();
    orders.answered(second, Answer::Granted).unwrap();
    assert_eq!(broken(orders.answered(first, Answer::Granted)), "M5");
}

#[test]
fn a_request_takes_effect_twice_only_if_a_broker_has_sent_it_twice() {
    for is_resent in [true, false] {
        let mut orders = Orders::default();
        orders.committed(&[bootstrap()]).unwrap();
        orders.sent("founder", create());
        orders.sent("admin", Wish { resource: topic(), deed: Deed::Delete(None) });
        orders.resent(if is_resent { "founder" } else { "admin" });
        orders.committed(&creation(ID)).unwrap();
        orders.committed(&[RemoveTopicRecord { topic_id: ID }.into()]).unwrap();
        let verdict = orders.committed(&creation(TopicId(Uuid(8))));
        assert_eq!(verdict.err().map(|it| it.invariant), (!is_resent).then(|| "M5".to_owned()));
    }
}

/// The node has been given a state in which the topic has `setting`, at offset 9.
fn configs(setting: (&str, &str)) -> Configs {
    let mut configs = Configs::new([(FIRST, Values::new())]);
    let own = record(&Resource::Topic("t".into()), setting.0, setting.1);
    let id = Story::new().log.topic_id;
    configs.committed(Offset(9), &[&[bootstrap()], &creation(id)[..], &[own]].concat()).unwrap();
    configs.give(FIRST, Offset(9));
    configs
}

#[test]
fn a_report_is_one_state_of_the_window() {
    let configs = configs((RETENTION_MS, "5"));
    let describe = |value: &str, source| {
        let report = |key: &Key| match key.name {
            RETENTION_MS => Report { name: key.name.into(), value: Some(value.into()), source },
            name => Report { name: name.into(), value: key.default.map(str::to_owned), source: 5 },
        };
        configs.described(configs.mark(FIRST), &topic(), &Vec::from_iter(TOPIC_KEYS.iter().map(report)))
    };
    describe("5", 1).unwrap();
    assert_eq!([broken(describe("6", 1)), broken(describe("5", 3))], ["K1", "K1"]);
    assert_eq!(broken(configs.check_converged(FIRST)), "L7");
}

/// The story's leader tells `configs` of a fact.
fn show(configs: &mut Configs, story: &mut Story, log_start: i64, fact: klamm_replication::Fact) -> Verdict {
    let (partition, topic_id, log_start) =
        (story.log.partition.clone(), story.log.topic_id, Offset(log_start));
    configs.observe(
        FIRST,
        &klamm_replication::Event { partition, topic_id, log_start, fact },
        &mut story.ghost,
    )
}

#[test]
fn a_node_deletes_only_what_its_own_retention_gives_up() {
    let (mut configs, mut story) = (configs((RETENTION_MS, "100")), Story::new());
    story.write(&[0, 500]);
    story.ghost.clock_reads(550);
    let limit = Retention { ms: Some(100), bytes: None };
    assert_eq!(broken(story.ghost.check_expired((&story.log, FIRST), limit, 550)), "L7");
    show(&mut configs, &mut story, 2, klamm_replication::Fact::Trimmed).unwrap();
    assert_eq!(story.history().deletable_below(), Offset(2));
    assert_eq!(broken(show(&mut configs, &mut story, 4, klamm_replication::Fact::Trimmed)), "D4");
}

#[test]
fn a_leader_commits_by_the_minimum_that_it_reports() {
    let (mut configs, mut story) = (configs((MIN_ISR, "2")), Story::new());
    let mut commit = |isr: &[NodeId]| {
        let (epoch, high_watermark, isr) = (story.epoch, Offset(0), isr.to_vec());
        let fact = klamm_replication::Fact::Committed { epoch, high_watermark, isr, waited_for: Vec::new() };
        show(&mut configs, &mut story, 0, fact)
    };
    commit(&[FIRST, NodeId(2)]).unwrap();
    assert_eq!(broken(commit(&[FIRST])), "K2");
}

#[test]
fn a_brokers_parts_are_given_what_it_reports() {
    let configs = configs((RETENTION_MS, "5"));
    let (layers, plain) = (configs.latest(FIRST), klamm_config::LogConfig::default());
    assert_eq!(broken(equipment::check_log(layers, "t", &plain)), "K2");
    let config = klamm_config::LogConfig { retention_ms: Some(5), ..plain };
    equipment::check_log(layers, "t", &config).unwrap();

    let stranded = klamm_server::Equipped { id: (ID, 0), config: config.into(), fetcher: None };
    equipment::check_fetcher(layers, "t", &stranded, Some(FIRST)).unwrap();
    assert_eq!(broken(equipment::check_fetcher(layers, "t", &stranded, Some(NodeId(9)))), "K2");

    equipment::check_recovery(layers, 2).unwrap();
    assert_eq!(broken(equipment::check_recovery(layers, 1)), "K2");
}

#[test]
fn a_pool_has_the_size_that_is_set() {
    let mut configs = Configs::new([(FIRST, values(&[(IO_THREADS, "2")]))]);
    configs.node(FIRST).pools =
        [("net", 3), ("io", 2), ("background", 10)].map(|(name, size)| (name.into(), size)).into();
    configs.check_pools(FIRST, &[]).unwrap();
    assert_eq!(broken(configs.check_pools(FIRST, &[((ID, 0), NodeId(2))])), "K2");
    configs.node(FIRST).pools.insert("io".into(), 8);
    assert_eq!(broken(configs.check_pools(FIRST, &[])), "K2");
}
