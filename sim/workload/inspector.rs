//! A client that asks brokers for their settings, and then tries whether they mean it: K1 and K2 over the wire.

use std::time::Duration;

use bytes::Bytes;
use klamm_protocol::batch::{BatchHeader, Compression, TimestampType};
use klamm_protocol::messages::{
    DescribeConfigsRequest, DescribeConfigsResource, MetadataRequest, ProduceRequest,
};
use klamm_protocol::{ErrorCode, NodeId, TopicPartition};
use klamm_runtime::time;

use super::{Role, producer};
use crate::client::{Attempt, Client, Setback};
use crate::configs::keys::{
    self, COMPRESSION, CONNECTION_RATE, MAX_MESSAGE_BYTES, MIN_ISR, PRODUCER_RATE, TIMESTAMP_TYPE,
};
use crate::configs::{Layers, Report, Resource};
use crate::ghost::{Entries, LogId, Verdict, require};
use crate::plan::{CLIENT_PORT, EXTRA_PORTS, GENEROUS_RATE, METER};
use crate::trace;

const ACKS_ALL: i16 = -1;
/// On either side of each limit that a seed draws.
const PADDINGS: [usize; 3] = [40, 1_200, 2_200];
/// Too old for a retention of a minute, but not for one of an hour.
const OLD_MS: i64 = 10 * 60_000;

pub struct Inspector {
    pub topic: String,
}

impl Role for Inspector {
    async fn round(&mut self, client: &mut Client) -> Attempt {
        client.pause(500).await;
        let log = client.connect_to_leader(|route| *route.log.partition.topic == *self.topic).await?;
        if !client.rng.one_in(4) {
            let padding = client.rng.pick(&PADDINGS);
            return write(client, &log, padding).await;
        }
        client.start_over();
        client.connect_to_any().await?;
        let resources =
            [Resource::Topic(self.topic.clone()), Resource::Broker(client.node()), Resource::Cluster];
        let resource = client.rng.pick(&resources);
        describe(client, &resource).await
    }
}

/// Tries all that can be seen of a broker that has caught up. `logs` are partitions that it leads.
pub async fn inspect(client: &mut Client, broker: NodeId, logs: &[LogId]) -> Attempt {
    let simulation = client.simulation.clone();
    client.connect_to(broker).await?;
    let topics = simulation.plan.topics.iter().map(|topic| Resource::Topic(topic.name.clone()));
    for resource in topics.chain([Resource::Broker(broker), Resource::Cluster]) {
        describe(client, &resource).await?;
    }
    for (log, padding) in logs.iter().flat_map(|log| PADDINGS.map(|padding| (log, padding))) {
        write(client, log, padding).await?;
    }
    for port in EXTRA_PORTS {
        try_listener(client, broker, port).await?;
    }
    try_connection_rate(client, broker).await?;
    try_quota(&mut Client::new(&simulation, METER), broker).await
}

async fn describe(client: &mut Client, resource: &Resource) -> Attempt {
    let mark = client.simulation.configs.borrow().mark(client.node());
    let (resource_type, resource_name) = resource.on_the_wire();
    let followed =
        keys::TOPIC_KEYS.iter().chain(&keys::NODE_KEYS).flat_map(|it| [Some(it.name), it.broker_name()]);
    let configuration_keys = Some(followed.flatten().chain(["listeners"]).map(str::to_owned).collect());
    let resources = vec![DescribeConfigsResource { resource_type, resource_name, configuration_keys }];
    // The first version tells no sources.
    let version = client.version::<DescribeConfigsRequest>().max(1);
    client.use_version::<DescribeConfigsRequest>(version);
    let (mut response, _) = client.call(&DescribeConfigsRequest { resources, ..Default::default() }).await?;
    let result = response.results.remove(0);
    client.expect::<DescribeConfigsRequest>(result.error_code, &[ErrorCode::UNKNOWN_TOPIC_OR_PARTITION])?;
    if result.error_code.is_ok() {
        trace::count_work("descriptions of settings checked", 1);
        let reports = result.configs.into_iter();
        let reports = reports.map(|it| Report { name: it.name, value: it.value, source: it.config_source });
        client.simulation.configs.borrow().described(mark, resource, &Vec::from_iter(reports))?;
    }
    Ok(())
}

/// Writes one record, and holds the answer and the stored batch to the topic's settings.
async fn write(client: &mut Client, log: &LogId, padding: usize) -> Attempt {
    let (simulation, node, topic) = (client.simulation.clone(), client.node(), &*log.partition.topic);
    let timestamp = time::wall_ms() - client.rng.pick(&[0, OLD_MS, OLD_MS]);
    let batch = simulation.ghost().compose(&log.partition, None, &[(timestamp, padding)]);
    let records = producer::builder(&batch, Compression::None).build().to_bytes();
    let (size, request) = (records.len(), producer::request(client, ACKS_ALL, vec![(log, records)]));
    let mark = simulation.configs.borrow().mark(node);
    simulation.ghost().attempted(batch.id);
    let (response, asked) = client.call(&request).await?;
    let answer = &response.responses[0].partition_responses[0];
    let (code, configs) = (answer.error_code, simulation.configs.borrow());
    let window = configs.since(mark);
    let fits = |layers: &Layers| size as i64 <= layers.number(topic, MAX_MESSAGE_BYTES);
    let is_possible = window.iter().any(|layers| match code {
        ErrorCode::NONE => fits(layers),
        ErrorCode::MESSAGE_TOO_LARGE => !fits(layers),
        ErrorCode::RECORD_LIST_TOO_LARGE => size > layers.segment_bytes(topic),
        ErrorCode::NOT_ENOUGH_REPLICAS => layers.number(topic, MIN_ISR) > 1,
        _ => true,
    });
    require!(
        "K2",
        is_possible,
        "broker {node} answers {size} bytes for {log} with {code}, against its settings"
    );
    trace::count_work("writes that try a topic's settings", 1);
    if [ErrorCode::MESSAGE_TOO_LARGE, ErrorCode::RECORD_LIST_TOO_LARGE].contains(&code) {
        return Ok(simulation.ghost().refused(batch.id)?);
    }
    let stored = {
        let mut ghost = simulation.ghost();
        let entry = ghost.log(log).committed().at(answer.base_offset);
        entry.filter(|entry| code.is_ok() && entry.sent_as == Some(batch.id)).map(|entry| *entry.header())
    };
    stored.map_or(Ok(()), |header| check_stored(&header, &log.partition, &window))?;
    producer::judge(client, &batch, ACKS_ALL, answer, asked)
}

/// The batch was sent uncompressed.
fn check_stored(header: &BatchHeader, name: &TopicPartition, window: &[Layers<'_>]) -> Verdict {
    let stamp =
        if header.timestamp_type() == TimestampType::LogAppendTime { "LogAppendTime" } else { "CreateTime" };
    let codecs: &[_] = match header.compression() {
        Ok(Compression::None) => &["producer", "uncompressed"],
        Ok(Compression::Gzip) => &["gzip"],
        Ok(Compression::Snappy) => &["snappy"],
        Ok(Compression::Lz4) => &["lz4"],
        Ok(Compression::Zstd) => &["zstd"],
        Err(_) => &[],
    };
    let in_force =
        |layers: &Layers| (layers.word(&name.topic, TIMESTAMP_TYPE), layers.word(&name.topic, COMPRESSION));
    let in_force = Vec::from_iter(window.iter().map(in_force));
    require!(
        "K2",
        in_force.iter().any(|(due, codec)| due == stamp && codecs.contains(&codec.as_str())),
        "{name} stores the batch at {} with {stamp} and as {codecs:?}, under {in_force:?}",
        header.base_offset
    );
    Ok(())
}

/// A broker answers on `port` if that is its extra listener's, and there names the brokers that have one.
async fn try_listener(client: &mut Client, broker: NodeId, port: u16) -> Attempt {
    let simulation = client.simulation.clone();
    let port_of = |id| simulation.configs.borrow().latest(id).extra_port();
    client.disconnect();
    client.port = port;
    let connected = client.connect_to(broker).await;
    client.port = CLIENT_PORT;
    let due = port_of(broker);
    match connected {
        Err(Setback::Retry) if due != Some(port) => return Ok(()),
        outcome => outcome?,
    }
    let metadata = client.call(&MetadataRequest { topics: Some(Vec::new()), ..Default::default() }).await;
    client.disconnect();
    require!("K2", due == Some(port), "broker {broker} listens on port {port}, with its listener at {due:?}");
    let mut named = Vec::from_iter(metadata?.0.brokers.iter().map(|it| (it.node_id, it.port)));
    let due = simulation.plan.cluster.brokers().filter_map(|it| Some((it.id, port_of(it.id)?.into())));
    let mut due = Vec::from_iter(due);
    named.sort();
    due.sort();
    require!("K2", named == due, "on its extra listener, broker {broker} names {named:?} and not {due:?}");
    trace::count_work("added listeners tried", 1);
    Ok(())
}

/// The length of all the windows over which a rate is measured.
fn quota_seconds(client: &Client) -> f64 {
    let cluster = &client.simulation.plan.cluster;
    cluster.get("quota.window.num", 11.0) * cluster.get("quota.window.size.seconds", 1.0)
}

/// Opens more connections than a low rate allows in all of its windows and a second.
async fn try_connection_rate(client: &mut Client, broker: NodeId) -> Attempt {
    const MOST_TRIED: f64 = 300.0;

    let (rate, is_exempt) = {
        let configs = client.simulation.configs.borrow();
        // Of several listeners, the one between brokers is not held to the node's rate.
        (configs.latest(broker).count(CONNECTION_RATE), configs.latest(broker).extra_port().is_some())
    };
    let (count, began) = (rate as f64 * (quota_seconds(client) + 1.0), time::instant());
    if is_exempt || count > MOST_TRIED {
        return Ok(());
    }
    for _ in 0..count as usize {
        client.disconnect();
        client.connect_to(broker).await?;
    }
    let taken = time::instant() - began;
    trace::count_work("connection rates tried", 1);
    require!(
        "K2",
        taken >= Duration::from_secs(1),
        "broker {broker} takes {count} connections in {taken:?}, with {CONNECTION_RATE}={rate}"
    );
    Ok(())
}

/// Sends more than a low quota allows in all of its windows together. Even what is refused counts against it.
async fn try_quota(client: &mut Client, broker: NodeId) -> Attempt {
    const HIGHEST_TRIED: f64 = 1_000.0;

    let (simulation, seconds) = (client.simulation.clone(), quota_seconds(client));
    let size = (2.0 * HIGHEST_TRIED * seconds).min(GENEROUS_RATE as f64 / 10.0);
    client.hear_first();
    let Some(log) = client.routes.first().map(|route| route.log.clone()) else { return Ok(()) };
    client.connect_to(broker).await?;
    let request: ProduceRequest =
        producer::request(client, 1, vec![(&log, Bytes::from(vec![0; size as usize]))]);
    let delay_ms = client.call(&request).await?.0.throttle_time_ms;
    let rate =
        simulation.configs.borrow().latest(broker).quota(simulation.plan.client_user(), METER, PRODUCER_RATE);
    let is_right = match rate {
        Some(rate) if rate * seconds < size => delay_ms > 0,
        Some(rate) if rate < GENEROUS_RATE as f64 => true,
        _ => delay_ms == 0,
    };
    trace::count_work("clients seen to be throttled", usize::from(delay_ms > 0));
    require!(
        "K2",
        is_right,
        "broker {broker} delays {size} bytes by {delay_ms} ms, with a quota of {rate:?}"
    );
    Ok(())
}
