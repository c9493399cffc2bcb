//! The HTTP listener, the reporters and logs as JSON.

use klamm_protocol::NodeId;

use crate::harness::clients::*;
use crate::harness::http::*;
use crate::harness::*;

#[test]
fn a_broker_is_healthy_from_its_start_ready_once_it_serves_and_shows_what_is_under_replicated() {
    let mut cluster = Cluster::new(Voters::Static, &[CONTROLLER, BROKER, BROKER], &[]);
    let port = listen(&mut cluster[NodeId(2)]);
    cluster[NodeId(2)].launch();
    until("it is healthy", || get(port, "/health") == Some((200, "ok\n".into())));
    assert_eq!(get(port, "/ready").unwrap().0, 503);
    cluster.start();
    until("it is ready", || get(port, "/ready").unwrap().0 == 200);

    cluster.create("t", &[&[2, 3]], &[]);
    await_sample(port, "klamm_under_replicated_partitions 0");
    cluster[NodeId(3)].kill();
    await_sample(port, "klamm_under_replicated_partitions 1");
    await_sample(port, "klamm_isr_shrinks_total 1");
    assert_eq!(get(port, "/other").unwrap().0, 404);
    assert_eq!(exchange(port, "\0\0\0\x04junk\r\n\r\n").unwrap().0, 400);
}

#[test]
fn lag_is_shown_under_any_group_name_and_the_reporters_change_while_it_runs() {
    let mut node = Node::new(&[("klamm.metric.log.interval.ms", "1000")]);
    let port = listen(&mut node);
    node.format(&[]);
    node.start();
    node.connect().create("t", 1, &[]);
    let writer = Writer::new(&node, &[]);
    writer.send_all("t", 0, &numbered(0..10, 5));
    writer.offsets();
    run(klamm().args([
        "groups",
        "reset",
        "a\"b\\c\n",
        "--topic",
        "t",
        "--to-offset",
        "3",
        "-b",
        &node.address(),
    ]));
    await_sample(port, r#"klamm_consumer_lag{group="a\"b\\c\n",topic="t"} 7"#);
    await_sample(port, r#"klamm_produced_records_total{topic="t"} 10"#);

    node.connect().alter(CLUSTER_DEFAULTS, "klamm.metric.reporters", Some("log"));
    until("a line is logged", || node.output().contains("metrics: leader_partitions="));
    assert_eq!(get(port, "/metrics").unwrap().0, 404);
}

#[test]
fn each_line_of_a_json_log_is_an_object_and_a_java_reporter_gets_one_warning() {
    let mut node = Node::new(&[("metric.reporters", "com.example.Reporter")]);
    node.format(&[]);
    let mut server = node.server();
    server.args(["--log-format", "json"]);
    node.start_with(server);
    node.stop();
    let output = node.output();
    let lines =
        Vec::from_iter(output.lines().map(|it| serde_json::from_str::<serde_json::Value>(it).unwrap()));
    let warnings = lines.iter().filter(|line| line.to_string().contains("com.example.Reporter"));
    assert_eq!(only(warnings)["level"], "WARN");
}
