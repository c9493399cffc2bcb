//! Every version that a node advertises does its job, on both kinds of listener. An API without an exercise here
//! fails the test.

mod clients;
mod consumers;
mod controller;
mod placement;
mod quorum;
mod quotas;
mod security;
mod settings;
mod transactions;

use std::collections::BTreeSet;

use klamm_protocol::messages::{APIS, ApiVersionsRequest};
use klamm_protocol::{ApiKey, ErrorCode, NodeId};

use crate::harness::security::{ADMINS, CLIENTS};
use crate::harness::*;

const OK: ErrorCode = ErrorCode::NONE;
/// A broker, and the quorum's one voter.
const LEADER: NodeId = NodeId(1);
/// A controller that follows the quorum without voting.
const SPARE: NodeId = NodeId(2);

/// An exercise of the cluster's control, through the listener that the connection is to. It leaves the cluster's
/// brokers, voters and features as they were.
type Exercise = fn(&Cluster, &mut Connection, i16);

fn stage() -> Cluster {
    let snapshots = ("metadata.log.max.record.bytes.between.snapshots", "2000");
    let mut cluster = Cluster::new(Voters::Dynamic, &[COMBINED], &[snapshots]);
    cluster.start();
    cluster.add(CONTROLLER);
    cluster
}

fn advertised(connection: &mut Connection) -> impl Iterator<Item = (ApiKey, i16)> + use<> {
    let apis = connection.call_at(&ApiVersionsRequest::default(), 0).api_keys.into_iter();
    let all = (apis.map(klamm_requests::served))
        .flat_map(|api| (api.min_version..=api.max_version).map(move |version| (api.api_key, version)));
    all.inspect(|(key, version)| println!("{key} v{version}"))
}

fn exercise_of(key: ApiKey) -> Exercise {
    let found = controller::exercise_of(key).or(quorum::exercise_of(key)).or(quotas::exercise_of(key));
    let found = found.or(settings::exercise_of(key)).or(placement::exercise_of(key));
    found.unwrap_or_else(|| panic!("{key} is advertised and has no exercise"))
}

#[test]
fn every_version_that_a_broker_advertises_works() {
    let cluster = stage();
    let mut connection = cluster.connect();
    connection.await_coordinator();
    for (key, version) in security::exercise(CLIENTS, advertised(&mut connection)) {
        let Some(exercise) =
            clients::exercise_of(key).or(transactions::exercise_of(key)).or(consumers::exercise_of(key))
        else {
            exercise_of(key)(&cluster, &mut connection, version);
            continue;
        };
        let topic = connection.create(&format!("{key}-{version}"), 1, &[("retention.ms", "3600000")]);
        connection.append(&topic, batch(&["a", "b"]));
        exercise(&mut connection, &topic, version);
    }
}

#[test]
fn every_version_that_a_controller_advertises_works() {
    let cluster = stage();
    let mut connection = cluster[LEADER].connect_to_controller();
    for (key, version) in security::exercise(ADMINS, advertised(&mut connection)) {
        exercise_of(key)(&cluster, &mut connection, version);
    }
}

#[test]
fn the_manual_lists_what_is_advertised() {
    const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/compatibility.md");
    const MARKER: &str = "e2e every_version -->\n";

    let node = Node::started(&[]);
    let lists = [node.connect(), node.connect_to_controller()]
        .map(|mut connection| connection.call_at(&ApiVersionsRequest::default(), 0).api_keys);
    let rows = APIS.iter().map(|api| {
        let [broker, controller] = lists.each_ref().map(|list| {
            list.iter().find(|it| it.api_key == api.key).map_or(String::new(), |it| match it.min_version {
                only if only == it.max_version => format!("{only} "),
                oldest => format!("{oldest}-{} ", it.max_version),
            })
        });
        format!("| {} | {broker}| {controller}|\n", api.request.schema.name.trim_end_matches("Request"))
    });
    let rows = String::from_iter(BTreeSet::from_iter(rows));
    let table = format!("\n| API | On a broker listener | On a controller listener |\n|---|---|---|\n{rows}");

    let page = std::fs::read_to_string(PAGE).unwrap().replace("\r\n", "\n");
    let (written, generated) = page.split_once(MARKER).expect("the page has its marker");
    if std::env::var_os("KLAMM_UPDATE_DOCS").is_some() {
        std::fs::write(PAGE, [written, MARKER, &table].concat()).unwrap();
    } else {
        assert!(generated == table, "docs/compatibility.md is stale: run this test with KLAMM_UPDATE_DOCS=1");
    }
}
