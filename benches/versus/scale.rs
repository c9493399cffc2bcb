//! Many connections, groups and partitions. `--scale` multiplies them, to show how the cost grows.

use std::net::TcpStream;
use std::thread;
use std::time::{Duration, Instant};

use klamm_protocol::batch::BatchBuilder;
use klamm_protocol::messages::*;
use klamm_protocol::{ErrorCode, NodeId};

use crate::Figures;
use crate::clients::*;
use crate::servers::{Cluster, Target};

const PARTITIONS_IN_TOPIC: usize = 1_000;
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(3);

fn first_address(cluster: &Cluster) -> &str {
    cluster.bootstrap.split(',').next().unwrap_or_default()
}

fn at_rest(cluster: &Cluster, label: &str) -> Figures {
    thread::sleep(Duration::from_secs(3));
    let ((), seconds, cpu) = cluster.measure(|| thread::sleep(Duration::from_secs(10)));
    vec![
        (format!("{label}: memory, MiB"), cluster.resident_mib()),
        (format!("{label}: idle, % of a core"), 100.0 * cpu / seconds),
    ]
}

pub fn connections(target: &Target) -> Figures {
    let (cluster, count) = (target.start(1), target.scaled(5_000));
    let (topic, mut writer) =
        (create_topic(&cluster, 1, 1, &[]), Writer::new(&cluster, &[("linger.ms", "0")]));
    let open = |_| {
        let mut stream = dial(first_address(&cluster))?;
        call(&mut stream, &ApiVersionsRequest::default(), 0).map(|_| stream)
    };
    let idle: Vec<_> = (0..count).map(open).collect::<Result<_, _>>().expect("the server takes them all");
    let (mut times, ..) =
        cluster.measure_warm(|| Vec::from_iter((0..10_000).map(|_| writer.round_trip(&topic))));
    let label = format!("{} connections", idle.len());
    [vec![(format!("{label}: ack p99, ms"), percentile(&mut times, 0.99))], at_rest(&cluster, &label)]
        .concat()
}

/// Each has one member, which joins, syncs, and then sends a heartbeat every three seconds. All share one connection.
pub fn groups(target: &Target) -> Figures {
    let (cluster, count) = (target.start(1), target.scaled(1_000));
    let mut stream = dial(first_address(&cluster)).expect("the server listens");
    let mut beats = Vec::new();
    let mut form = |_| {
        let group_id = fresh_name();
        let join = JoinGroupRequest {
            group_id: group_id.clone(),
            session_timeout_ms: 600_000,
            rebalance_timeout_ms: 60_000,
            protocol_type: "versus".into(),
            protocols: vec![JoinGroupRequestProtocol { name: "any".into(), ..Default::default() }],
            ..Default::default()
        };
        until("a group forms", || {
            let joined = call(&mut stream, &join, 3).expect("the server answers");
            if joined.error_code.is_error() {
                let find = FindCoordinatorRequest { key: group_id.clone(), ..Default::default() };
                return call(&mut stream, &find, 2).map(|_| false).expect("the server answers");
            }
            let JoinGroupResponse { generation_id, member_id, .. } = joined;
            let sync = SyncGroupRequest {
                group_id: group_id.clone(),
                generation_id,
                member_id,
                ..Default::default()
            };
            let is_formed = call(&mut stream, &sync, 2).expect("the server answers").error_code.is_ok();
            let SyncGroupRequest { group_id, member_id, .. } = sync;
            beats.extend(is_formed.then(|| HeartbeatRequest {
                group_id,
                generation_id,
                member_id,
                ..Default::default()
            }));
            is_formed
        });
    };
    (0..200).for_each(&mut form);
    let (((), seconds, _), label) =
        (cluster.measure(|| (0..count).for_each(form)), format!("{count} groups"));
    let ((), beating, cpu) = cluster.measure_warm(|| {
        let began = Instant::now();
        for (nth, beat) in (0..).zip(beats[beats.len() - count..].iter().cycle().take(2 * count)) {
            thread::sleep(
                (began + HEARTBEAT_INTERVAL * nth / count as u32).saturating_duration_since(Instant::now()),
            );
            assert_eq!(call(&mut stream, beat, 2).expect("the server answers").error_code, ErrorCode::NONE);
        }
    });
    vec![
        (format!("{label}: form, s"), seconds),
        (format!("{label}: memory, MiB"), cluster.resident_mib()),
        (format!("{label}: heartbeats, % of a core"), 100.0 * cpu / beating),
    ]
}

/// Writes a record to each partition at its leader, and asks again for those that fail.
fn write_everywhere(cluster: &Cluster, topics: &[String]) {
    let mut pending =
        Vec::from_iter(topics.iter().map(|topic| (topic, Vec::from_iter(0..PARTITIONS_IN_TOPIC as i32))));
    until("every partition takes a write", || {
        pending.retain_mut(|(topic, partitions)| {
            write_some(cluster, topic, partitions).is_err() || !partitions.is_empty()
        });
        pending.is_empty()
    });
}

fn write_some(cluster: &Cluster, topic: &str, partitions: &mut Vec<i32>) -> std::io::Result<()> {
    let any = cluster.bootstrap.split(',').map(dial).find(Result::is_ok);
    let mut any: TcpStream = any.unwrap_or(Err(std::io::ErrorKind::NotConnected.into()))?;
    let topics = Some(vec![MetadataRequestTopic { name: Some(topic.into()), ..Default::default() }]);
    let metadata = call(
        &mut any,
        &MetadataRequest { topics, allow_auto_topic_creation: false, ..Default::default() },
        9,
    )?;
    let mut leaders = vec![NodeId::NONE; PARTITIONS_IN_TOPIC];
    metadata.topics[0].partitions.iter().for_each(|it| leaders[it.partition_index as usize] = it.leader_id);
    let now_ms = std::time::SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as i64;
    let records = BatchBuilder::new().push(now_ms, None, Some(b"x")).build().to_bytes();
    for broker in metadata.brokers {
        let led = partitions.iter().filter(|&&index| leaders[index as usize] == broker.node_id);
        let partition_data = Vec::from_iter(
            led.map(|&index| PartitionProduceData { index, records: Some(records.clone().into()) }),
        );
        let Ok(mut leader) = dial(&format!("{}:{}", broker.host, broker.port)) else { continue };
        if partition_data.is_empty() {
            continue;
        }
        let topic_data = vec![TopicProduceData { name: topic.into(), partition_data, ..Default::default() }];
        let request = ProduceRequest { acks: -1, timeout_ms: 30_000, topic_data, ..Default::default() };
        let answers = call(&mut leader, &request, 9)?.responses.remove(0).partition_responses;
        let done = std::collections::BTreeSet::from_iter(
            answers.iter().filter(|it| it.error_code == ErrorCode::NONE).map(|it| it.index),
        );
        partitions.retain(|index| !done.contains(index));
    }
    Ok(())
}

fn populate(target: &Target, cluster: &Cluster, replicas: i32) -> (Vec<String>, String) {
    let topics = Vec::from_iter(
        (0..target.scaled(10)).map(|_| create_topic(cluster, PARTITIONS_IN_TOPIC, replicas, &[])),
    );
    write_everywhere(cluster, &topics);
    let label = format!("{} partitions", topics.len() * PARTITIONS_IN_TOPIC);
    (topics, label)
}

pub fn partitions(target: &Target) -> Figures {
    let mut cluster = target.start(1);
    let ((topics, label), seconds, _) = cluster.measure(|| populate(target, &cluster, 1));
    let resting = at_rest(&cluster, &label);
    let restart = cluster.restart(0, |cluster| write_everywhere(cluster, &topics)).as_secs_f64();
    [
        vec![
            (format!("{label}: create and write, s"), seconds),
            (format!("{label}: restart and write, s"), restart),
        ],
        resting,
    ]
    .concat()
}

/// From `kill -9` of one node of three until every partition has taken an `acks=all` write.
pub fn failover(target: &Target) -> Figures {
    let mut cluster = target.start(3);
    let (topics, label) = populate(target, &cluster, 3);
    let mut figures = at_rest(&cluster, &format!("{label}, three replicas"));
    let mut writer = Writer::new(&cluster, &[("linger.ms", "0")]);
    let (mut times, ..) =
        cluster.measure_warm(|| Vec::from_iter((0..500).map(|_| writer.round_trip(&topics[0]))));
    figures.push((format!("{label}, three replicas: ack p50, ms"), percentile(&mut times, 0.5)));
    let began = Instant::now();
    cluster.kill(0);
    write_everywhere(&cluster, &topics);
    figures.push((format!("{label}, three replicas: failover, s"), began.elapsed().as_secs_f64()));
    figures
}
