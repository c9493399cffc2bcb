//! What the file of a broker that uses ZooKeeper is told.

use super::*;

fn advice(contents: &str) -> String {
    NodeConfig::new(StaticConfig::parse("old", contents.as_bytes()).unwrap()).unwrap_err().to_string()
}

/// The file that someone gets who does as they are told.
fn followed(contents: &str) -> NodeConfig {
    let advice = advice(contents);
    let removed = advice.lines().find_map(|line| line.trim().strip_prefix("Remove: ")).unwrap();
    let kept =
        contents.lines().filter(|line| !removed.split(", ").any(|key| line.starts_with(&format!("{key}="))));
    let added = advice.lines().filter(|line| line.starts_with("     "));
    let new = Vec::from_iter(kept.chain(added)).join("\n") + "\ncontroller.quorum.voters=7@localhost:9099";
    let config = NodeConfig::new(StaticConfig::parse("new", new.as_bytes()).unwrap()).unwrap();
    assert_eq!(config.warnings(), [""; 0]);
    config
}

#[test]
fn the_advice_leads_to_a_file_that_starts() {
    let config = followed(
        "broker.id=7\nzookeeper.connect=a:2181\nzookeeper.set.acl=true\ninter.broker.protocol.version=2.8\n\
         listeners=IN://:9092,OUT://:9093\nlistener.security.protocol.map=IN:PLAINTEXT,OUT:PLAINTEXT\n\
         inter.broker.listener.name=IN",
    );
    assert_eq!((config.listeners.broker.len(), config.listeners.controller[0].bind.port), (2, 9094));

    let config = followed("broker.id=7\nzookeeper.connect=a:2181\nport=6667\nadvertised.host.name=kafka-7");
    assert_eq!(config.listeners.broker[0].advertised.as_ref().unwrap().to_string(), "kafka-7:6667");
}

#[test]
fn the_advice_comes_before_any_other_refusal_and_has_the_command() {
    let advice = advice(
        "zookeeper.connect=a:2181, b:2181/kafka\nauthorizer.class.name=kafka.security.authorizer.AclAuthorizer\n\
         delegation.token.master.key=hunter2\nzookeeper.ssl.keystore.password=hunter2",
    );
    for part in [
        "klamm storage import-zookeeper --zookeeper a:2181,b:2181/kafka -c",
        "StandardAuthorizer",
        "delegation.token.secret.key",
        "node.id=<broker.id in",
    ] {
        assert!(advice.contains(part), "{advice}");
    }
    assert!(!advice.contains("hunter2"));
}

#[test]
fn an_address_that_a_shell_would_act_on_stays_out_of_the_command() {
    assert!(advice("zookeeper.connect=a:2181;reboot").contains("--zookeeper HOST:PORT[/CHROOT] -c"));
}
