//! From a real ZooKeeper that asks for a login, and the last Kafka that runs on it.

use std::fs;
use std::net::TcpStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use crate::harness::clients::{Writer, numbered, read_values};
use crate::harness::*;

const RELEASE: &str = "3.9.1";
const JAAS: &str = r#"
    Server { org.apache.zookeeper.server.auth.DigestLoginModule required user_kafka="zoo-secret"; };
    Client { org.apache.zookeeper.server.auth.DigestLoginModule required username="kafka" password="zoo-secret"; };"#;
const PASSWORD: &str = "listener.name.other.ssl.key.password=key-secret";

struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn klamm_on(node: &Node, words: &str) -> String {
    run(klamm().args(words.split(' ')).args(["-b", &node.address()])).0
}

#[test]
#[ignore = "needs Java and Maven"]
fn a_secured_cluster_comes_over_with_its_records_quotas_acls_and_passwords() {
    let libs = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("kafka-{RELEASE}"));
    run(Command::new("mvn")
        .args(["--batch-mode", "--quiet", "dependency:copy-dependencies", "-DincludeScope=runtime", "--file"])
        .arg(kafka::source("pom.xml"))
        .args([format!("-Dkafka.version={RELEASE}"), format!("-DoutputDirectory={}", libs.display())]));

    let mut node = Node::new(&[
        ("authorizer.class.name", "org.apache.kafka.metadata.authorizer.StandardAuthorizer"),
        ("super.users", "User:ANONYMOUS"),
        ("password.encoder.secret", "encoder-secret"),
    ]);
    let (jaas, zoo, port) = (node.path("jaas.conf"), node.path("zoo.cfg"), free_ports(1));
    let java = |main: &str, file: &Path| {
        let mut command = Command::new("java");
        command.args([
            "-Xmx512M",
            "-XX:TieredStopAtLevel=1",
            "-Dorg.slf4j.simpleLogger.defaultLogLevel=error",
        ]);
        command.arg(format!("-Djava.security.auth.login.config={}", jaas.display()));
        command.arg("-cp").arg(libs.join("*")).arg(main).arg(file);
        command
    };
    fs::write(&jaas, JAAS).unwrap();
    let settings = format!(
        "dataDir={}\nclientPortAddress=127.0.0.1\nclientPort={port}\nadmin.enableServer=false\n\
         maxSessionTimeout=600000\nauthProvider.1=org.apache.zookeeper.server.auth.SASLAuthenticationProvider",
        node.path("zoo").display()
    );
    fs::write(&zoo, settings).unwrap();
    let mut server = java("org.apache.zookeeper.server.ZooKeeperServerMain", &zoo);
    let zookeeper = Running(server.stderr(Stdio::null()).spawn().unwrap());
    until("ZooKeeper listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());

    let (kraft, address) = (node.settings.clone(), format!("127.0.0.1:{port}/deep/kafka"));
    node.settings.retain(|key, _| key != "process.roles" && !key.starts_with("controller."));
    node.set("listeners", format!("PLAINTEXT://{}", node.address()));
    node.set("authorizer.class.name", "kafka.security.authorizer.AclAuthorizer");
    node.set("zookeeper.connect", &address);
    node.set("zookeeper.set.acl", true);
    node.set("zookeeper.session.timeout.ms", 600_000);
    node.broker = Broker::Kafka;
    let broker = java("kafka.Kafka", &node.properties());
    // Not in the file. It tells the harness what to wait for.
    node.set("process.roles", BROKER);
    node.start_with(broker);
    for words in [
        "topics create events",
        "configs set --user a@b producer_byte_rate=7654321",
        "acls add --principal alice --producer --topic sales- --prefixed",
        &format!("configs set --broker 1 {PASSWORD}"),
    ] {
        klamm_on(&node, words);
    }
    let write = |node: &Node, range| {
        let writer = Writer::new(node, &[("enable.idempotence", "true")]);
        writer.send_all("events", 0, &numbered(range, 10));
        writer.offsets()
    };
    assert_eq!(write(&node, 0..2), [0, 1]);
    node.stop();

    (node.settings, node.broker) = (kraft, Broker::Klamm);
    let mut import = klamm();
    import.args(["storage", "import-zookeeper", "--zookeeper", &address, "-c"]).arg(node.properties());
    assert!(failure(&mut import, 1).contains("--jaas"));
    run(import.arg("--jaas").arg(&jaas));
    drop(zookeeper);
    let snapshot = fs::read(only(node.files("__cluster_metadata-0", "checkpoint"))).unwrap();
    assert!(String::from_utf8_lossy(&snapshot).contains("key-secret"));

    node.start();
    // A producer with an id that had been given out before would have these taken for repeats.
    assert_eq!(write(&node, 2..4), [2, 3]);
    assert_eq!(read_values(&node, "events", 0), numbered(0..4, 10));
    assert!(klamm_on(&node, "configs get --user a@b").contains("7654321"));
    assert!(klamm_on(&node, "acls list --topic sales-eu").contains("User:alice"));
}
