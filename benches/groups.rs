//! How long the group coordinator takes to assign a large group, and to load a million offsets.
//!
//! An assignment is timed as the whole heartbeat that makes it, with the encoding of its records. A load is timed
//! from batches in memory: checksums, decoding and replay.

use std::time::Duration;

use bytes::Bytes;
use klamm_clock::Now;
use klamm_group::{
    Beat, Client, Coordinator, Journal, Producer, Record, Settings, Timing, TooLarge, Topics, Turn,
};
use klamm_protocol::batch::{self, BatchBuilder};
use klamm_protocol::messages::ConsumerGroupHeartbeatRequest;
use klamm_protocol::records::group::OffsetCommitValue;
use klamm_protocol::{TopicId, Uuid};
use klamm_runtime::time;

const MEMBERS: usize = 1_000;
const TOPICS: usize = 100;
const PARTITIONS: i32 = 100;
const ASSIGNMENT_TARGET: Duration = Duration::from_millis(100);
/// Each has an offset for ten partitions of ten topics.
const GROUPS: usize = 10_000;
const LOAD_TARGET: Duration = Duration::from_secs(2);

struct Cluster(Vec<String>);

fn topic_id(place: usize) -> TopicId {
    TopicId(Uuid(place as u128 + 1_000))
}

impl Topics for Cluster {
    fn id_of(&self, name: &str) -> Option<TopicId> {
        self.0.binary_search_by(|other| other.as_str().cmp(name)).ok().map(topic_id)
    }

    fn name_of(&self, id: TopicId) -> Option<&str> {
        Some(&self.0[id.0.0 as usize - 1_000])
    }

    fn partition_count(&self, _: TopicId) -> i32 {
        PARTITIONS
    }

    fn racks(&self, _: TopicId, _: i32) -> Vec<&str> {
        Vec::new()
    }

    fn names_from(&self, first: &str) -> Box<dyn Iterator<Item = &str> + '_> {
        Box::new(self.0[self.0.partition_point(|name| name.as_str() < first)..].iter().map(String::as_str))
    }

    fn version(&self) -> i64 {
        0
    }

    fn names_version(&self) -> u64 {
        0
    }
}

#[derive(Default)]
struct Batches(Vec<Bytes>);

impl Journal for Batches {
    fn write(&mut self, records: &[Record]) -> Result<(), TooLarge> {
        let mut builder = BatchBuilder::new();
        for record in records {
            builder.push(0, Some(&record.key()), record.value().as_deref());
        }
        self.0.push(builder.build().to_bytes());
        Ok(())
    }

    fn write_in_transaction(&mut self, _: Producer, _: &[Record]) -> Result<(), TooLarge> {
        unreachable!("nothing here commits in a transaction")
    }
}

fn timed<T>(
    cluster: &Cluster,
    assignment_interval: Duration,
    act: impl FnOnce(&mut Turn) -> T,
) -> (T, Duration) {
    let long = Duration::from_secs(60);
    let timing = |_: &str| Timing { session_timeout: long, heartbeat_interval: long, assignment_interval };
    let (mut journal, mut replies, now) =
        (Batches::default(), Vec::new(), Now { wall_ms: 1, ..Now::default() });
    let mut turn =
        Turn { now, topics: cluster, timing: &timing, journal: &mut journal, replies: &mut replies };
    let started = time::instant();
    (act(&mut turn), time::instant() - started)
}

/// The first member has every partition, until the last one's heartbeat spreads them over all.
fn assign(cluster: &Cluster, assignor: &str, subscribes: impl Fn(usize, usize) -> bool) -> Duration {
    let (mut coordinator, mut took) = (Coordinator::new(Settings::default()), Duration::ZERO);
    for member in 0..MEMBERS {
        let topics = (0..TOPICS).filter(|&topic| member == 0 || subscribes(member, topic));
        let request = ConsumerGroupHeartbeatRequest {
            group_id: "group".into(),
            member_id: format!("{member:022}"),
            subscribed_topic_names: Some(topics.map(|topic| cluster.0[topic].clone()).collect()),
            server_assignor: Some(assignor.into()),
            ..Default::default()
        };
        let beat = Beat {
            viewer: None,
            request,
            connection: ([127, 0, 0, 1], 1).into(),
            client: Client::default(),
            entropy: 0,
            may_write: true,
        };
        let interval = if member + 1 == MEMBERS { Duration::ZERO } else { Duration::MAX };
        (_, took) = timed(cluster, interval, |turn| coordinator.consumer_heartbeat(&beat, turn).unwrap());
    }
    let members = coordinator.describe_consumer_group("group", cluster).unwrap().members;
    let topics = members.iter().flat_map(|member| &member.target_assignment.topic_partitions);
    assert_eq!(topics.map(|topic| topic.partitions.len()).sum::<usize>(), TOPICS * PARTITIONS as usize);
    assert!(members[0].target_assignment.topic_partitions.iter().all(|topic| topic.partitions.len() < 10));
    took
}

fn load(cluster: &Cluster) -> Duration {
    let mut log = Batches::default();
    for (topic, group) in (0..10).flat_map(|topic| (0..GROUPS).map(move |group| (topic, group))) {
        let commit = |partition| Record::Offset {
            group: format!("application-{}", group * 7_919 % GROUPS).into(),
            topic: cluster.0[topic].as_str().into(),
            partition,
            value: Some(OffsetCommitValue { topic_id: topic_id(topic), ..Default::default() }),
        };
        log.write(&Vec::from_iter((0..10).map(commit))).unwrap();
    }
    let (bytes, mut coordinator) = (Bytes::from(log.0.concat()), Coordinator::new(Settings::default()));
    let (_, took) = timed(cluster, Duration::ZERO, |turn| {
        for batch in batch::batches(bytes).map(Result::unwrap) {
            batch.verify_crc().unwrap();
            for record in batch.records().map(Result::unwrap) {
                coordinator.replay(Record::decode(record.key.unwrap(), record.value).unwrap().unwrap(), None);
            }
        }
        coordinator.finish_loading(turn);
    });
    assert_eq!(coordinator.list(&Default::default()).len(), GROUPS);
    took
}

fn main() {
    let cluster = Cluster((0..TOPICS).map(|place| format!("topic-{place:03}")).collect());
    for assignor in ["uniform", "range"] {
        let same = assign(&cluster, assignor, |_, _| true);
        let mixed =
            assign(&cluster, assignor, |member, topic| (member * 2_654_435_761) >> (topic % 31) & 1 == 1);
        println!(
            "{assignor}, 1,000 members and 10,000 partitions: {same:.1?} with one subscription, {mixed:.1?} with \
             one each (target: under {ASSIGNMENT_TARGET:?})"
        );
    }
    println!("loading a million offsets: {:.2?} (target: under {LOAD_TARGET:?})", load(&cluster));
}
