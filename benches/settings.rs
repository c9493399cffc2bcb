//! How long a changed setting takes to reach every broker of three, on loopback.
//!
//! Each round changes a cluster-wide default through one broker, in turn, and then asks each broker until it reports
//! the value. A broker does so only once its partitions run with it. The time is from sending the change to the last
//! such answer.

#![allow(clippy::disallowed_methods, clippy::disallowed_types)]

mod support;

use std::io;
use std::net::TcpStream;
use std::time::{Duration, Instant};

use klamm_protocol::messages::*;
use support::{Cluster, call, create_topic, until};

const TARGET: Duration = Duration::from_millis(100);
const ROUNDS: usize = 300;
/// Of three replicas each, so that every broker has this many partitions to reconfigure.
const PARTITIONS: i32 = 100;
const KEY: &str = "message.max.bytes";
const BROKER: i8 = 4;

fn round(brokers: &mut [TcpStream], number: usize) -> io::Result<Duration> {
    let value = Some((2_000_000 + number).to_string());
    let configs =
        vec![IncrementalAlterableConfig { name: KEY.into(), config_operation: 0, value: value.clone() }];
    let resource =
        IncrementalAlterConfigsResource { resource_type: BROKER, resource_name: String::new(), configs };
    let change = IncrementalAlterConfigsRequest { resources: vec![resource], validate_only: false };
    let began = Instant::now();
    let result = call(&mut brokers[number % brokers.len()], &change)?.responses.remove(0);
    assert!(result.error_code.is_ok(), "{result:?}");
    for (id, broker) in brokers.iter_mut().enumerate() {
        let (resource_name, configuration_keys) = (id.to_string(), Some(vec![KEY.into()]));
        let resources =
            vec![DescribeConfigsResource { resource_type: BROKER, resource_name, configuration_keys }];
        let question = DescribeConfigsRequest { resources, ..Default::default() };
        until("a broker has the value", || {
            (call(broker, &question).ok()?.results[0].configs[0].value == value).then_some(())
        });
    }
    Ok(began.elapsed())
}

fn main() -> io::Result<()> {
    let cluster = Cluster::start(3, "")?;
    let mut brokers = [0, 1, 2].map(|id| cluster.connect(id));
    create_topic(&mut brokers[0], "t", PARTITIONS, 3);
    // The first round also waits for the other brokers to create their logs.
    round(&mut brokers, 0)?;

    let mut times = (1..=ROUNDS).map(|number| round(&mut brokers, number)).collect::<io::Result<Vec<_>>>()?;
    times.sort();
    let [median, p99, slowest] = [ROUNDS / 2, ROUNDS * 99 / 100, ROUNDS - 1].map(|rank| times[rank]);
    println!(
        "a change reaches three brokers of {PARTITIONS} partitions each, over {ROUNDS} rounds: median {median:.1?}, \
         99th percentile {p99:.1?}, slowest {slowest:.1?} (target: {TARGET:?})"
    );
    Ok(())
}
