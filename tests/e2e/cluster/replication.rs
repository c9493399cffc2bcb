//! Leaders, followers and the ISR.

use std::fs;
use std::sync::atomic::{AtomicI32, Ordering};

use klamm_protocol::messages::{FetchRequest, ProduceRequest};
use klamm_protocol::{ErrorCode, NodeId};
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::{ClientContext, Offset, Statistics, TopicPartitionList};

use super::{NEVER, SAFE, SHORT_SESSIONS, SPREAD, abandon_branch};
use crate::harness::clients::*;
use crate::harness::*;

const ONE_CONTROLLER_THREE_BROKERS: [&str; 4] = [CONTROLLER, BROKER, BROKER, BROKER];

/// Writes with `acks=1`.
fn append_to_leader_alone(leader: &Node, topic: &Topic, value: &str) {
    let request = ProduceRequest { acks: 1, ..produce_request(topic, batch(&[value])) };
    let answer = only(only(leader.connect().call(&request).responses).partition_responses);
    assert_eq!(answer.error_code, ErrorCode::NONE);
}

fn killing_the_controller_again_and_again_loses_and_repeats_nothing(voters: Voters) {
    let mut cluster = Cluster::new(voters, &[COMBINED; 3], &[]);
    cluster.start();
    cluster.create("t", &SPREAD, &SAFE);
    let load = Load::start(&cluster, "t", 3);
    for _ in 0..3 {
        let victim = cluster.quorum().leader_id;
        cluster[victim].kill();
        load.await_progress();
        cluster.start();
        cluster.await_isr("t", &[1, 2, 3]);
    }
    load.verify(&cluster);
    cluster.await_identical_replicas("t");
}

#[test]
fn failovers_under_static_voters_lose_and_repeat_nothing() {
    killing_the_controller_again_and_again_loses_and_repeats_nothing(Voters::Static);
}

#[test]
fn failovers_under_dynamic_voters_lose_and_repeat_nothing() {
    killing_the_controller_again_and_again_loses_and_repeats_nothing(Voters::Dynamic);
}

#[test]
fn killing_every_node_at_once_loses_and_repeats_nothing() {
    let mut cluster = Cluster::started(&[COMBINED; 3], &SHORT_SESSIONS);
    cluster.create("t", &SPREAD, &SAFE);
    let load = Load::start(&cluster, "t", 3);
    cluster.nodes.iter_mut().for_each(Node::kill);
    cluster.start();
    load.await_progress();
    load.verify(&cluster);
    cluster.await_identical_replicas("t");
}

/// Klamm only: Kafka waits for the session to end.
#[test]
fn a_dead_leader_is_replaced_without_a_timeout_and_drops_what_only_it_had() {
    let settings = [("broker.session.timeout.ms", NEVER), ("replica.fetch.max.bytes", "1000")];
    let mut cluster = Cluster::started(&ONE_CONTROLLER_THREE_BROKERS, &settings);
    let (old, followers) = (NodeId(2), [NodeId(3), NodeId(4)]);
    let topic = cluster.create("t", &[&[2, 3, 4]], &SAFE);
    cluster[old].connect().append(&topic, batch(&["committed"]));

    followers.iter().for_each(|&id| cluster[id].pause());
    // It fills the one fetch that each follower may have left waiting.
    let filler = "x".repeat(2000);
    append_to_leader_alone(&cluster[old], &topic, &filler);
    append_to_leader_alone(&cluster[old], &topic, "doomed");
    cluster[old].kill();
    followers.iter().for_each(|&id| cluster[id].resume());
    cluster.await_isr("t", &[3, 4]);
    let writer = Writer::new(&cluster, &[]);
    writer.send_all("t", 0, &["after".into()]);
    writer.offsets();

    cluster.start();
    cluster.await_isr("t", &[2, 3, 4]);
    cluster.await_identical_replicas("t");
    let mut values = read_values(&cluster, "t", 0);
    values.retain(|value| *value != filler);
    assert_eq!(values, ["committed", "after"]);
}

#[test]
fn a_replica_of_an_abandoned_branch_rejoins_a_leader_whose_log_starts_inside_a_batch() {
    let (old, new) = (NodeId(2), NodeId(3));
    // Its log is cut back to the leader's start, or already ends there.
    for abandoned in [3, 1] {
        let mut cluster = Cluster::started(&[CONTROLLER, BROKER, BROKER], &[]);
        let topic = cluster.create("t", &[&[2, 3]], &[("unclean.leader.election.enable", "true")]);
        let mut leader = abandon_branch(&mut cluster, &topic, (old, new), |leader| {
            for _ in 0..abandoned {
                leader.append(&topic, batch(&["abandoned"]));
            }
        });
        assert_eq!(leader.append(&topic, batch(&["deleted", "kept"])), 0);
        assert_eq!(leader.delete_records(&topic, 1, 2).low_watermark.0, 1);

        cluster[old].start();
        cluster.await_isr("t", &[2, 3]);
        cluster.await_identical_replicas("t");
    }
}

#[test]
fn a_frozen_leader_is_fenced_and_acknowledges_nothing_when_it_wakes() {
    let mut cluster = Cluster::started(&ONE_CONTROLLER_THREE_BROKERS, &SHORT_SESSIONS);
    let (topic, frozen) = (cluster.create("t", &[&[2, 3, 4]], &SAFE), NodeId(2));
    let mut stale = cluster[frozen].connect();
    stale.append(&topic, batch(&["before"]));
    cluster[frozen].pause();
    cluster.await_isr("t", &[3, 4]);

    let sent = stale.send(&produce_request(&topic, batch(&["zombie"])), 9).unwrap();
    cluster[frozen].resume();
    let answer = only(only(stale.receive::<ProduceRequest>(sent, 9).unwrap().responses).partition_responses);
    assert_eq!(answer.error_code, ErrorCode::NOT_LEADER_OR_FOLLOWER);
    cluster.await_isr("t", &[2, 3, 4]);
    cluster.await_identical_replicas("t");
    assert_eq!(read_values(&cluster, "t", 0), ["before"]);
}

#[test]
fn a_rolling_restart_hands_leadership_over_before_each_stop() {
    let settings = [("broker.session.timeout.ms", NEVER), ("klamm.fast.failover", "false")];
    let mut cluster = Cluster::started(&[COMBINED; 3], &settings);
    cluster.create("t", &SPREAD, &SAFE);
    let load = Load::start(&cluster, "t", 3);
    for id in [1, 2, 3] {
        cluster[NodeId(id)].stop();
        cluster.await_isr("t", &Vec::from_iter((1..=3).filter(|&other| other != id)));
        load.await_progress();
        cluster.start();
        cluster.await_isr("t", &[1, 2, 3]);
    }
    load.verify(&cluster);
}

#[test]
fn below_min_isr_acks_all_is_refused_and_nothing_new_can_be_read() {
    let settings = [("broker.session.timeout.ms", NEVER), ("replica.lag.time.max.ms", "1000")];
    let mut cluster = Cluster::started(&[COMBINED, BROKER], &settings);
    let (leader, follower) = (NodeId(1), NodeId(2));
    let topic = cluster.create("t", &[&[1, 2]], &SAFE);
    let writer = Writer::new(&cluster[leader], &[("acks", "all"), ("retries", "0")]);
    let write = |value: &str| {
        writer.send_all("t", 0, &[value.into()]);
        only(writer.outcomes()).map_err(|error| error.rdkafka_error_code().unwrap())
    };
    assert_eq!(write("safe"), Ok(0));

    cluster[follower].pause();
    append_to_leader_alone(&cluster[leader], &topic, "waiting");
    cluster.await_isr("t", &[1]);
    assert_eq!(write("refused"), Err(RDKafkaErrorCode::NotEnoughReplicas));
    assert_eq!(read_values(&cluster, "t", 0), ["safe"]);

    cluster[follower].resume();
    cluster.await_isr("t", &[1, 2]);
    assert_eq!(write("again"), Ok(2));
    assert_eq!(read_values(&cluster, "t", 0), ["safe", "waiting", "again"]);
}

#[test]
fn the_last_replica_standing_loses_its_records_and_an_eligible_one_leads_instead() {
    let mut cluster = Cluster::started(&[CONTROLLER, BROKER, BROKER], &[]);
    let (last, eligible) = (NodeId(2), NodeId(3));
    let topic = cluster.create("t", &[&[2, 3]], &SAFE);
    cluster[last].connect().append(&topic, batch(&["kept"]));
    cluster[eligible].stop();
    cluster.await_isr("t", &[2]);
    cluster[last].kill();
    fs::write(only(cluster[last].files("t-0", "log")), "").unwrap();

    cluster[last].start();
    assert_eq!(only(cluster.connect().metadata("t").partitions).leader_id, NodeId::NONE);
    cluster.start();
    cluster.await_isr("t", &[2, 3]);
    cluster.await_identical_replicas("t");
    assert_eq!(read_values(&cluster, "t", 0), ["kept"]);
}

/// The broker from which a consumer fetches `t-0`.
#[derive(Default)]
struct Source(AtomicI32);

impl ConsumerContext for Source {}

impl ClientContext for Source {
    fn stats(&self, statistics: Statistics) {
        if let Some(partition) = statistics.topics.get("t").and_then(|topic| topic.partitions.get(&0)) {
            self.0.store(partition.broker, Ordering::SeqCst);
        }
    }
}

#[test]
fn replicas_span_racks_and_a_consumer_reads_from_its_own() {
    let selector = ("replica.selector.class", "org.apache.kafka.common.replica.RackAwareReplicaSelector");
    let mut cluster = Cluster::new(Voters::Static, &[COMBINED, BROKER, BROKER, BROKER], &[selector]);
    let rack_of = |id: NodeId| ["even", "odd"][id.0 as usize % 2];
    cluster.nodes.iter_mut().for_each(|node| node.set("broker.rack", rack_of(node.id)));
    cluster.start();
    let mut request = new_topic("placed", 8, &[]);
    request.topics[0].replication_factor = 2;
    cluster.create_from(&request);
    for partition in cluster.connect().metadata("placed").partitions {
        assert_ne!(rack_of(partition.replica_nodes[0]), rack_of(partition.replica_nodes[1]));
    }

    let (topic, mut leader) = (cluster.create("t", &[&[1, 2]], &[]), cluster.connect());
    leader.append(&topic, batch(&["near"]));
    let preferred = ["even", "odd", "elsewhere"].map(|rack| {
        let request = FetchRequest { rack_id: rack.into(), ..fetch_request(&topic, 0, 1000) };
        only(only(leader.call(&request).responses).partitions).preferred_read_replica
    });
    assert_eq!(preferred, [NodeId(2), NodeId::NONE, NodeId::NONE]);

    let settings = [("group.id", "g"), ("client.rack", "even"), ("statistics.interval.ms", "50")];
    let consumer: BaseConsumer<Source> = client(&cluster, &settings).create_with_context(rest()).unwrap();
    let mut assignment = TopicPartitionList::new();
    assignment.add_partition_offset("t", 0, Offset::Beginning).unwrap();
    consumer.assign(&assignment).unwrap();
    let mut seen = Vec::new();
    until("the consumer reads from the follower", || {
        seen.extend(consumer.poll(POLL).map(|message| value_of(&message.unwrap())));
        seen == ["near"] && consumer.context().0.load(Ordering::SeqCst) == 2
    });
}

/// Klamm only. No checksum covers these bytes.
#[test]
fn a_damaged_offset_or_epoch_is_named_and_not_copied() {
    const LAST_BYTES_OF_OFFSET_AND_EPOCH: [usize; 2] = [7, 15];

    let mut cluster =
        Cluster::new(Voters::Static, &[CONTROLLER, BROKER, BROKER], &[("broker.session.timeout.ms", NEVER)]);
    let (leader, follower) = (NodeId(2), NodeId(3));
    let port = http::listen(&mut cluster[leader]);
    cluster.start();
    let topics = ["offset", "epoch"].map(|name| cluster.create(name, &[&[2, 3]], &[]));
    topics.iter().for_each(|topic| _ = cluster[leader].connect().append(topic, batch(&["same size"])));
    // It stays in the ISR.
    cluster[follower].pause();
    let mut damaged = Vec::new();
    for (topic, byte) in topics.iter().zip(LAST_BYTES_OF_OFFSET_AND_EPOCH) {
        (1..8).for_each(|_| append_to_leader_alone(&cluster[leader], topic, "same size"));
        let folder = format!("{}-0", topic.name);
        let path = only(cluster[leader].files(&folder, "log"));
        let mut bytes = fs::read(&path).unwrap();
        let position = bytes.len() / 8 * 6;
        bytes[position + byte] += 1;
        fs::write(&path, bytes).unwrap();
        damaged.push((folder, path, position));
    }

    cluster[follower].resume();
    for (folder, path, position) in damaged {
        let report = format!("{} is corrupt at byte {position}, offset 6", path.display());
        until("the damage is named", || cluster[leader].output().contains(&report));
        let copy = fs::read(only(cluster[follower].files(&folder, "log"))).unwrap();
        assert_eq!(copy, fs::read(&path).unwrap()[..position]);
    }
    http::await_sample(port, "klamm_damaged_partitions 2");
}

/// Klamm only. A follower that cut its log could be elected with what is left.
#[test]
fn no_log_is_cut_on_the_word_of_a_damaged_epoch_history() {
    let mut cluster = Cluster::started(&[CONTROLLER, BROKER, BROKER], &[]);
    let (leader, follower) = (NodeId(2), NodeId(3));
    let cases = [("leaders", leader), ("followers", follower)];
    for (name, _) in cases {
        let topic = cluster.create(name, &[&[2, 3]], &[("min.insync.replicas", "2")]);
        cluster[leader].connect().append(&topic, batch(&["committed"]));
    }
    [follower, leader].into_iter().for_each(|id| cluster[id].stop());
    let segment = |node: &Node, name: &str| only(node.files(&format!("{name}-0"), "log"));
    for (name, id) in cases {
        let history = segment(&cluster[id], name).with_file_name("leader-epoch-checkpoint");
        assert_eq!(fs::read_to_string(&history).unwrap(), "0\n1\n0 0\n");
        fs::write(history, "0\n1\n1 0\n").unwrap();
    }

    [leader, follower].into_iter().for_each(|id| cluster[id].start());
    for (name, id) in cases {
        let report = format!("{} is corrupt at byte 0, offset 0", segment(&cluster[id], name).display());
        until("the history is blamed", || cluster[id].output().contains(&report));
        let [ours, theirs] = [leader, follower].map(|id| fs::read(segment(&cluster[id], name)).unwrap());
        assert!(!ours.is_empty() && ours == theirs, "{name}");
    }
}
