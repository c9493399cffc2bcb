use std::sync::atomic::{AtomicBool, Ordering};

use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Producer, ProducerContext};
use rdkafka::{ClientContext, Offset, Statistics, TopicPartitionList};

use crate::harness::clients::*;
use crate::harness::*;

/// Whether librdkafka has been told to pause.
#[derive(Default)]
struct Throttled(AtomicBool);

impl ClientContext for Throttled {
    fn stats(&self, statistics: Statistics) {
        let pauses = statistics.brokers.into_values().filter_map(|broker| broker.throttle);
        self.0.fetch_or(pauses.map(|window| window.max).max() > Some(0), Ordering::Relaxed);
    }
}

impl ConsumerContext for Throttled {}

impl ProducerContext for Throttled {
    type DeliveryOpaque = ();

    fn delivery(&self, _: &DeliveryResult<'_>, (): ()) {}
}

#[test]
fn a_client_over_its_byte_rates_is_told_to_pause_and_loses_nothing() {
    let node = Node::started(&[("quota.window.num", "2")]);
    node.connect().create("t", 1, &[]);
    for key in ["producer_byte_rate", "consumer_byte_rate"] {
        node.connect().set_quota("client-id", Some("slow"), key, Some(100_000.0));
    }
    // The first is more than any window allows, however slowly this machine sends it.
    let values = [vec!["x".repeat(210_000)], numbered(1..4, 10)].concat();
    let settings = [("client.id", "slow"), ("statistics.interval.ms", "20"), ("batch.num.messages", "1")];

    let producer: BaseProducer<_> =
        client(&node, &settings).create_with_context(Throttled::default()).unwrap();
    values.iter().for_each(|value| producer.send(BaseRecord::<(), _>::to("t").payload(value)).unwrap());
    until("the producer has paused, and is done", || {
        producer.poll(POLL);
        producer.context().0.load(Ordering::Relaxed) && producer.in_flight_count() == 0
    });

    let consumer: BaseConsumer<_> =
        client(&node, &settings[..2]).set("group.id", "g").create_with_context(Throttled::default()).unwrap();
    let (mut start, mut seen) = (TopicPartitionList::new(), Vec::new());
    start.add_partition_offset("t", 0, Offset::Beginning).unwrap();
    consumer.assign(&start).unwrap();
    until("the consumer has paused, and is done", || {
        seen.extend(consumer.poll(POLL).map(|message| value_of(&message.unwrap())));
        consumer.context().0.load(Ordering::Relaxed) && seen.len() >= values.len()
    });
    assert!(seen == values);
}
