//! Transactions between a Klamm node and a Kafka node, and across an exchange of their directories.

use klamm_protocol::{ErrorCode, NodeId};

use crate::harness::clients::read_values;
use crate::harness::*;

const OK: ErrorCode = ErrorCode::NONE;
const NODES: [NodeId; 2] = [NodeId(2), NodeId(3)];

#[test]
#[ignore = "needs Java and Maven"]
fn each_kind_coordinates_and_leads_for_the_other_and_takes_over_its_open_transactions() {
    let mut cluster = Cluster::new(Voters::Static, &[CONTROLLER, BROKER, BROKER], &[]);
    cluster[NODES[0]].broker = Broker::Kafka;
    cluster.start();
    cluster.create("__transaction_state", &[&[2], &[3]], &[("cleanup.policy", "compact")]);
    let topics = NODES.map(|leader| cluster.create(&format!("led-by-{leader}"), &[&[leader.0]], &[]));
    let coordinator =
        |cluster: &Cluster, id: &str| cluster[cluster.connect().transaction_coordinator(id)].connect();
    // Neighbouring letters have different coordinators.
    let mut producers = [("a", KEEPS_EPOCH), ("b", KEEPS_EPOCH), ("c", BUMPS_EPOCH), ("d", BUMPS_EPOCH)]
        .map(|(id, versions)| Transactor::new(&mut coordinator(&cluster, id), id, versions));

    for (round, committed) in [(0, true), (1, false), (2, true)] {
        for producer in &producers {
            let keeps_epoch = producer.versions == KEEPS_EPOCH;
            for (leader, topic) in NODES.into_iter().zip(&topics) {
                if keeps_epoch {
                    assert_eq!(producer.add(&mut coordinator(&cluster, &producer.id), topic, 3), OK);
                }
                let (sequence, value) =
                    (if keeps_epoch { round } else { 0 }, format!("{}{round}", producer.id));
                assert_eq!(producer.write(&mut cluster[leader].connect(), topic, sequence, &value), OK);
            }
        }
        if round == 2 {
            // A transaction of the round before is complete once the next has begun, so no marker is on its way.
            for (id, broker) in NODES.into_iter().zip([Broker::Klamm, Broker::Kafka]) {
                cluster[id].stop();
                cluster[id].broker = broker;
            }
            cluster.start();
        }
        for producer in &mut producers {
            assert_eq!(producer.end(&mut coordinator(&cluster, &producer.id), committed), OK);
        }
    }
    for topic in &topics {
        until("the markers are written", || read_values(&cluster, &topic.name, 0).len() >= 8);
        assert_eq!(read_values(&cluster, &topic.name, 0), ["a0", "b0", "c0", "d0", "a2", "b2", "c2", "d2"]);
    }
}
