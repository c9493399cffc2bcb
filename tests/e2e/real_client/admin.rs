use futures_executor::block_on;
use rdkafka::admin::{
    AdminClient, AdminOptions, NewPartitions, NewTopic, ResourceSpecifier, TopicReplication,
};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::producer::BaseRecord;
use rdkafka::{Offset, TopicPartitionList};

use crate::harness::clients::*;
use crate::harness::*;

fn admin(node: &Node) -> (AdminClient<DefaultClientContext>, AdminOptions) {
    (client(node, &[]).create().unwrap(), AdminOptions::new().operation_timeout(Some(PATIENCE)))
}

fn at(topic: &str, offset: i64) -> TopicPartitionList {
    let mut list = TopicPartitionList::new();
    list.add_partition_offset(topic, 0, Offset::Offset(offset)).unwrap();
    list
}

#[test]
fn a_topic_is_created_described_grown_and_deleted() {
    let node = Node::started(&[("log.segment.delete.delay.ms", "0")]);
    let (admin, options) = admin(&node);
    let partitions = || {
        let metadata = admin.inner().fetch_metadata(None, PATIENCE).unwrap();
        metadata.topics().iter().map(|topic| topic.partitions().len()).sum::<usize>()
    };
    let topic = [NewTopic::new("t", 2, TopicReplication::Fixed(1)).set("retention.ms", "3600000")];
    assert_eq!(block_on(admin.create_topics(&topic, &options)).unwrap(), [Ok("t".into())]);
    let again = only(block_on(admin.create_topics(&topic, &options)).unwrap());
    assert_eq!(again.unwrap_err().1, RDKafkaErrorCode::TopicAlreadyExists);
    until("it has two partitions", || partitions() == 2);

    let described =
        only(block_on(admin.describe_configs(&[ResourceSpecifier::Topic("t")], &options)).unwrap()).unwrap();
    let setting = |name| described.get(name).map(|entry| (entry.value.as_deref().unwrap(), entry.is_default));
    assert_eq!(setting("retention.ms"), Some(("3600000", false)));
    assert_eq!(setting("cleanup.policy"), Some(("delete", true)));

    only(block_on(admin.create_partitions(&[NewPartitions::new("t", 5)], &options)).unwrap()).unwrap();
    until("it has five partitions", || partitions() == 5);

    only(block_on(admin.delete_topics(&["t"], &options)).unwrap()).unwrap();
    until("it has no partitions", || partitions() == 0);
    until("its files are gone", || {
        let mut entries = std::fs::read_dir(node.path("data")).unwrap();
        !entries.any(|entry| entry.unwrap().file_name().to_string_lossy().starts_with("t-"))
    });
}

#[test]
fn records_are_found_by_time_and_deleted_up_to_an_offset() {
    let (node, base) = (Node::started(&[]), now_ms() - 1000);
    let writer = Writer::new(&node, &[("compression.type", "lz4")]);
    for (value, age) in numbered(0..5, 100).iter().zip([10, 20, 90, 30, 40]) {
        writer.send(BaseRecord::to("t").timestamp(base + age).payload(value));
    }
    writer.offsets();
    let consumer: BaseConsumer = client(&node, &[]).create().unwrap();
    let find =
        |age| consumer.offsets_for_times(at("t", base + age), PATIENCE).unwrap().elements()[0].offset();
    assert_eq!([15, 35, 91].map(find), [Offset::Offset(1), Offset::Offset(2), Offset::End]);

    let (admin, options) = admin(&node);
    block_on(admin.delete_records(&at("t", 3), &options)).unwrap();
    assert_eq!(consumer.fetch_watermarks("t", 0, PATIENCE).unwrap(), (3, 5));
    assert_eq!(find(15), Offset::Offset(3));
    assert_eq!(read_values(&node, "t", 0), numbered(3..5, 100));
}

#[test]
fn a_group_is_listed_and_deleted_with_its_offsets() {
    let node = Node::started(&[]);
    node.connect().create("t", 1, &[]);
    node.connect().await_coordinator();
    let consumer: BaseConsumer = client(&node, &[("group.id", "g")]).create().unwrap();
    let committed = || consumer.committed_offsets(at("t", 0), PATIENCE).unwrap().elements()[0].offset();
    let listed = || consumer.fetch_group_list(None, PATIENCE).unwrap();
    consumer.commit(&at("t", 7), CommitMode::Sync).unwrap();
    assert_eq!(committed(), Offset::Offset(7));
    assert_eq!(
        listed().groups().iter().map(|group| (group.name(), group.state())).collect::<Vec<_>>(),
        [("g", "Empty")]
    );

    let (admin, options) = admin(&node);
    assert_eq!(block_on(admin.delete_groups(&["g"], &options)).unwrap(), [Ok("g".into())]);
    assert_eq!((committed(), listed().groups().len()), (Offset::Invalid, 0));
}
