use futures_executor::block_on;
use rdkafka::admin::{AdminClient, AdminOptions, AlterConfig, ResourceSpecifier};
use rdkafka::client::DefaultClientContext;
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::{Message, Timestamp};

use crate::harness::clients::*;
use crate::harness::*;

#[test]
fn a_topic_that_is_in_use_follows_each_change_of_its_settings() {
    let node =
        Node::started(&[("log.retention.check.interval.ms", "50"), ("log.initial.task.delay.ms", "0")]);
    let admin: AdminClient<DefaultClientContext> = client(&node, &[]).create().unwrap();
    let alter = |settings: &[(&'static str, &'static str)], validate_only| {
        let change = AlterConfig::new(ResourceSpecifier::Topic("t"));
        let change = settings.iter().fold(change, |change, (key, value)| change.set(key, value));
        block_on(admin.alter_configs([&change], &AdminOptions::new().validate_only(validate_only))).unwrap();
    };
    let write = |width| {
        let writer = Writer::new(&node, &[]);
        writer.send_all("t", 0, &numbered(0..1, width));
        only(writer.outcomes()).map_err(|error| error.rdkafka_error_code().unwrap())
    };
    let mut connection = node.connect();
    let topic = connection.create("t", 1, &[]);
    let small = [("max.message.bytes", "500"), ("message.timestamp.type", "LogAppendTime")];
    alter(&small, true);
    assert_eq!(write(1000), Ok(0));

    alter(&small, false);
    connection.await_reported((2, "t"), "max.message.bytes", "500");
    assert_eq!((write(1000), write(10)), (Err(RDKafkaErrorCode::MessageSizeTooLarge), Ok(1)));
    let stamps = Vec::from_iter(read(&node, "t", 0).iter().map(Message::timestamp));
    assert!(matches!(stamps[..], [Timestamp::CreateTime(_), Timestamp::LogAppendTime(_)]), "{stamps:?}");

    // This call replaces all overrides, so the limit goes.
    alter(&[("retention.ms", "1")], false);
    until("retention takes everything", || connection.list_offset(&topic, EARLIEST).offset.0 == 2);
    assert_eq!(write(1000), Ok(2));
}
