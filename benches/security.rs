//! What an authorisation costs among 100,000 ACLs, and whether TLS handshakes hold up other connections.

#![allow(clippy::disallowed_methods, clippy::disallowed_types)]

#[allow(dead_code)]
mod support;

use std::hint::black_box;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use klamm_config::StaticConfig;
use klamm_config::security::{AuthorizerConfig, Protection};
use klamm_metadata::Replay;
use klamm_metadata::acl::{Acl, Operation, PatternType, Permission, ResourceType};
use klamm_protocol::messages::ApiVersionsRequest;
use klamm_protocol::{Offset, Uuid};
use klamm_security::Judge;
use klamm_tls::{Stores, Tls};
use support::{Cluster, call};

const TARGET: Duration = Duration::from_micros(2);
const ACLS: usize = 100_000;
const STORES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/certificates");
const SHAKERS: usize = 8;

/// Each of 1,000 users has 100 ACLs. One in ten is for a prefix, of 20 different lengths.
fn authorise() -> Duration {
    let team = |number: usize| format!("team-{}{}", "x".repeat(number / 10 % 20), number / 10);
    let topic = |number: usize| format!("{}-topic-{number}", team(number));
    let user = |number: usize| format!("User:user-{}", number % 1_000);
    let mut replay = Replay::default();
    for number in 0..ACLS {
        let is_prefix = number % 10 == 0;
        let acl = Acl {
            id: Uuid(1 + number as u128),
            resource_type: ResourceType::Topic as i8,
            resource_name: if is_prefix { team(number) } else { topic(number) },
            pattern_type: if is_prefix { PatternType::Prefixed } else { PatternType::Literal } as i8,
            principal: user(number),
            host: "*".into(),
            operation: Operation::Read as i8,
            permission_type: Permission::Allow as i8,
        };
        replay.apply(Offset(number as i64), &acl.into()).expect("it is valid");
    }
    // Scattered, so that the caches help little. Every other user is not the one that the ACL names.
    let scattered = (0..ACLS).map(|nth| (nth, nth * 7_919 % ACLS));
    let questions =
        Vec::from_iter(scattered.map(|(nth, number)| (user(number + nth % 2 * 500), topic(number))));
    let (config, acls, began) = (AuthorizerConfig::default(), replay.image().acls(), Instant::now());
    let permitted = questions.iter().cycle().take(10 * ACLS).filter(|(principal, topic)| {
        let judge = Judge { config: &config, acls, principal, host: [127, 0, 0, 1].into() };
        black_box(judge).permits(Operation::Read, ResourceType::Topic, topic)
    });
    assert!((5 * ACLS..6 * ACLS).contains(&permitted.count()));
    began.elapsed() / (10 * ACLS) as u32
}

/// The median and the 99th percentile of a request each millisecond, for three seconds.
fn latency(stream: &mut (impl io::Read + io::Write)) -> [Duration; 2] {
    let mut times = Vec::from_iter((0..3_000).map(|_| {
        thread::sleep(Duration::from_millis(1));
        let began = Instant::now();
        call(stream, &ApiVersionsRequest::default()).expect("the broker answers");
        began.elapsed()
    }));
    times.sort();
    [times[times.len() / 2], times[times.len() * 99 / 100]]
}

fn handshakes() -> io::Result<()> {
    let cluster = Cluster::start(
        1,
        &format!(
            "num.network.threads=1\nlistener.security.protocol.map=PLAINTEXT:SSL,CONTROLLER:PLAINTEXT\n\
             inter.broker.listener.name=PLAINTEXT\nssl.keystore.location={STORES}/pkcs12.jks\n\
             ssl.keystore.password=store-secret\nssl.truststore.location={STORES}/trust.pem\n"
        ),
    )?;
    let config = Protection::of_client(&StaticConfig::from_iter([("security.protocol", "SSL")]));
    let config = config.ok().and_then(|it| it.tls).expect("the setting is valid");
    let stores =
        Stores { truststore: Some(fs::read(format!("{STORES}/trust.pem"))?.into()), ..Stores::default() };
    let client = Tls::new(&config, &stores).expect("the store is valid").client;
    let shake = || {
        let host = "localhost".try_into().expect("it is a name");
        let session = rustls::ClientConnection::new(client.clone(), host).expect("the settings are valid");
        let mut stream = rustls::StreamOwned::new(session, cluster.connect(0));
        call(&mut stream, &ApiVersionsRequest::default()).map(|_| stream)
    };
    let (mut steady, is_over, count) = (shake()?, AtomicBool::new(false), AtomicUsize::new(0));
    println!("a request over TLS, median and 99th percentile: {:?}", latency(&mut steady));
    thread::scope(|scope| {
        for _ in 0..SHAKERS {
            scope.spawn(|| {
                while !is_over.load(Ordering::Relaxed) && shake().is_ok() {
                    count.fetch_add(1, Ordering::Relaxed);
                }
            });
        }
        let began = Instant::now();
        let times = latency(&mut steady);
        is_over.store(true, Ordering::Relaxed);
        let rate = count.load(Ordering::Relaxed) as f64 / began.elapsed().as_secs_f64();
        println!("the same beside {rate:.0} RSA handshakes a second: {times:?}");
    });
    Ok(())
}

fn main() -> io::Result<()> {
    println!("an authorisation among {ACLS} ACLs: {:?} (target {TARGET:?})", authorise());
    handshakes()
}
