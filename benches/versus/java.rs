//! Kafka's own producer and consumer tools. They are slower than either server, so only the server's CPU counts.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use crate::Figures;
use crate::clients::{GIB, create_topic, payloads};
use crate::servers::{Cluster, Target, free_port};

const RECORDS: usize = 512 << 10;
const RECORD_BYTES: usize = 1024;

static LIBRARIES: LazyLock<PathBuf> = LazyLock::new(|| {
    let home = Path::new(env!("CARGO_TARGET_TMPDIR")).join("kafka");
    run(Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/kafka/fetch")).arg(&home));
    home.join("libs/*")
});

pub fn java(options: &[&str], class: &str) -> Command {
    let mut command = Command::new("java");
    command
        .args(options)
        .args(["-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp"])
        .arg(&*LIBRARIES)
        .arg(class);
    command
}

pub fn run(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

/// For each GiB of records before compression. `client` are the lines of the tools' file.
fn produce_and_consume(cluster: &Cluster, label: &str, address: &str, client: &str) -> Figures {
    let (file, values, topic) =
        (cluster.path("client"), cluster.path("values"), create_topic(cluster, 1, 1, &[]));
    let lines = (0..10_000).map(payloads(RECORD_BYTES)).collect::<Vec<_>>().join(&b'\n');
    let settings = format!("enable.idempotence=true\nbatch.size=65536\n{client}");
    fs::write(&values, lines).and_then(|()| fs::write(&file, settings)).expect("the folder can be written");
    let tool = |name: &str, more: &[&str]| {
        let mut command = java(&["-XX:+UseSerialGC"], &format!("org.apache.kafka.tools.{name}Performance"));
        command.args([
            "--bootstrap-server",
            address,
            "--topic",
            &topic,
            "--num-records",
            &RECORDS.to_string(),
        ]);
        let printed = run(command.arg("--command-config").arg(&file).args(more));
        assert!(!printed.contains("WARNING: Exiting before"), "{printed}");
    };
    let payload = ["--throughput", "-1", "--payload-file", values.to_str().expect("it is text")];
    let ((), _, writing) = cluster.measure_warm(|| tool("Producer", &payload));
    let ((), _, reading) = cluster.measure_warm(|| tool("Consumer", &["--timeout", "60000"]));
    let gib = (RECORDS * RECORD_BYTES) as f64 / GIB;
    vec![
        (format!("{label}: produce, CPU s/GiB"), writing / gib),
        (format!("{label}: consume, CPU s/GiB"), reading / gib),
    ]
}

pub fn compressed(target: &Target) -> Figures {
    let cluster = target.start(1);
    let with = |codec| {
        produce_and_consume(
            &cluster,
            &format!("Java, {codec}"),
            &cluster.bootstrap,
            &format!("compression.type={codec}"),
        )
    };
    ["lz4", "zstd"].map(with).concat()
}

pub fn encrypted(target: &Target) -> Figures {
    let (address, stores) =
        (format!("localhost:{}", free_port()), concat!(env!("CARGO_MANIFEST_DIR"), "/tests/certificates"));
    let cluster = target.start_with(1, |listeners| {
        format!(
            "listeners={listeners},SSL://{address}\nssl.keystore.location={stores}/pkcs12.jks\n\
             ssl.keystore.password=store-secret\nlistener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SSL:SSL"
        )
    });
    let client = format!("security.protocol=SSL\nssl.truststore.location={stores}/trust.jks");
    produce_and_consume(&cluster, "Java over TLS", &address, &client)
}
