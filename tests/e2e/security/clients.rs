//! Whole clients on a secured node: librdkafka, our commands, and Kafka's tools.

use std::fs;
use std::process::Command;

use rdkafka::error::{KafkaError, RDKafkaErrorCode};

use crate::harness::clients::*;
use crate::harness::security::*;
use crate::harness::tls::*;
use crate::harness::*;

struct Clients<'a>(&'a Node);

impl Servers for Clients<'_> {
    fn bootstrap(&self) -> String {
        format!("127.0.0.1:{}", self.0.port_of(CLIENTS))
    }
}

#[test]
fn librdkafka_writes_where_it_may_and_logs_in_again_as_it_goes() {
    let node = Node::secured(&["alice"], &[("connections.max.reauth.ms", "2000")]);
    let [news, _] = ["news", "payroll"].map(|name| node.connect().create(name, 1, &[]));
    node.connect()
        .grant("alice", vec![acl("alice", Permission::Allow, Operation::Write, ResourceType::Topic, "news")]);
    let login = [
        ("security.protocol", "SASL_PLAINTEXT"),
        ("sasl.mechanism", "PLAIN"),
        ("sasl.username", "alice"),
        ("sasl.password", PASSWORD),
    ];
    let (writer, values) = (Writer::new(&Clients(&node), &login), numbered(0..5, 1));
    for value in values.chunks(1) {
        writer.send_all("news", 0, value);
        std::thread::sleep(std::time::Duration::from_millis(600));
    }
    assert_eq!(writer.offsets().len(), values.len());
    assert_eq!(node.connect().values(&news).last(), values.last());

    let intruder = Writer::new(&Clients(&node), &login);
    intruder.send_all("payroll", 0, &values[..1]);
    assert_eq!(
        intruder.outcomes(),
        [Err(KafkaError::MessageProduction(RDKafkaErrorCode::TopicAuthorizationFailed))]
    );
}

/// Its clients' listener has SASL over TLS, with a store from the recipe in Kafka's manual.
fn sasl_ssl() -> Node {
    let protocols = "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,CLIENTS:SASL_SSL,ADMINS:SASL_PLAINTEXT";
    let mut node =
        Node::new(&[("ssl.keystore.password", STORE_PASSWORD), ("ssl.key.password", "key-secret")]);
    node.secure(&[]);
    node.set("listener.security.protocol.map", protocols);
    node.set("listeners", node.settings["listeners"].replace("CLIENTS://127.0.0.1", "CLIENTS://localhost"));
    node.set("ssl.keystore.location", store("rsa.jks"));
    node.format(&["--add-scram", &format!("SCRAM-SHA-256=[name={ADMIN},password={PASSWORD}]")]);
    node.start();
    node
}

fn as_user(node: &Node, mut command: Command, user: &str, arguments: &str) -> Command {
    let (file, trust) = (node.path(&format!("{user}.properties")), store("trust.p12"));
    let settings = format!(
        "security.protocol=SASL_SSL\nsasl.mechanism=SCRAM-SHA-256\n\
         ssl.truststore.location={trust}\nssl.truststore.password={STORE_PASSWORD}\n\
         sasl.jaas.config={SCRAM_MODULE} required username=\"{user}\" password=\"{PASSWORD}\";\n"
    );
    fs::write(&file, settings).unwrap();
    command.args(arguments.split(' ')).arg("--command-config").arg(file).current_dir(node.path(""));
    command.args(["--bootstrap-server", &format!("localhost:{}", node.port_of(CLIENTS))]);
    command
}

#[test]
fn our_commands_manage_users_and_acls_over_tls() {
    let node = sasl_ssl();
    let command = |user, arguments| as_user(&node, klamm(), user, arguments);
    let admin = |arguments| run(&mut command(ADMIN, arguments)).0;
    let refusal = failure(&mut command("alice", "topics list"), 1);
    assert!(refusal.contains("SCRAM-SHA-256") && !refusal.contains(PASSWORD), "{refusal}");

    fs::write(node.path("password"), format!("{PASSWORD}\r\n")).unwrap();
    admin("users set alice --password-file password");
    admin("topics create sales-eu");
    admin("topics create payroll");
    admin("acls add --principal alice --consumer --topic sales- --group sales- --prefixed");
    until("the ACLs show", || admin("acls list --topic sales-eu").contains("User:alice"));
    assert!(admin("users list").contains("alice") && !admin("acls list --topic payroll").contains("alice"));
    let listed = run(&mut command("alice", "topics list")).0;
    assert!(listed.contains("sales-eu") && !listed.contains("payroll"), "{listed}");
    for arguments in ["acls list", "users list", "cluster status"] {
        assert!(failure(&mut command("alice", arguments), 1).contains("CLUSTER_AUTHORIZATION_FAILED"));
    }

    admin("acls remove --principal alice --consumer --topic sales- --group sales- --prefixed");
    admin("users delete alice");
    until("both are gone", || !(admin("acls list") + &admin("users list")).contains("alice"));
}

#[test]
#[ignore = "needs Java and Maven"]
fn kafkas_tools_manage_acls_and_tokens_over_tls() {
    let node = sasl_ssl();
    let tool = |class: &str, arguments| {
        run(&mut as_user(&node, kafka::java(format!("org.apache.kafka.tools.{class}")), ADMIN, arguments)).0
    };
    tool("AclCommand", "--add --allow-principal User:alice --producer --topic news");
    until("the ACLs are in force", || node.connect().count_acls("alice") == 3);
    assert!(tool("DelegationTokenCommand", "--create --max-life-time-period -1").contains("User:admin"));
}
