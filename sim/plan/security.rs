//! The settings of a cluster with logins and ACLs, and who its users are.
//!
//! Nodes and ordinary clients are super users. Only guests are subject to ACLs.

use super::{Plan, Settings, setting};
use crate::configs::ANONYMOUS;

/// How the nodes log in to each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Logins {
    Plain,
    Scram,
}

pub const NODE_USER: &str = "node";
pub const CLIENT_USER: &str = "client";
pub const GUESTS: [&str; 2] = ["ann", "bob"];
/// Everyone's with PLAIN, and the nodes' with SCRAM.
pub const PASSWORD: &str = "open-sesame";
/// Only a SCRAM login has an end.
const SESSION_MS: u64 = 2_500;
pub const OPEN_WITHOUT_ACLS: &str = "allow.everyone.if.no.acl.found";

impl Plan {
    /// Whom brokers take an ordinary client for.
    pub fn client_user(&self) -> &'static str {
        if self.cluster.logins.is_some() { CLIENT_USER } else { ANONYMOUS }
    }
}

impl Logins {
    pub const NAMED: [(&str, Self); 2] = [("plain", Self::Plain), ("scram", Self::Scram)];

    pub fn name(self) -> &'static str {
        Self::NAMED[self as usize].0
    }

    pub(super) fn settings(self) -> Settings {
        const MODULES: &str = "org.apache.kafka.common.security";

        let own = format!("required username=\"{NODE_USER}\" password=\"{PASSWORD}\"");
        let users = [NODE_USER, CLIENT_USER].iter().chain(&GUESTS);
        let users = String::from_iter(users.map(|user| format!(" user_{user}=\"{PASSWORD}\"")));
        let mechanism = if self == Self::Plain { "PLAIN" } else { "SCRAM-SHA-256" };
        let mut settings = vec![
            setting("listener.security.protocol.map", "PLAINTEXT:SASL_PLAINTEXT,CONTROLLER:SASL_PLAINTEXT"),
            setting("inter.broker.listener.name", "PLAINTEXT"),
            setting("sasl.enabled.mechanisms", "PLAIN,SCRAM-SHA-256"),
            setting("sasl.mechanism.controller.protocol", mechanism),
            setting("sasl.mechanism.inter.broker.protocol", mechanism),
            setting("authorizer.class.name", "org.apache.kafka.metadata.authorizer.StandardAuthorizer"),
            setting("super.users", format!("User:{NODE_USER};User:{CLIENT_USER};User:ANONYMOUS")),
        ];
        for listener in ["listener.name.plaintext", "listener.name.controller"] {
            let plain = format!("{MODULES}.plain.PlainLoginModule {own}{users};");
            let scram = format!("{MODULES}.scram.ScramLoginModule {own};");
            settings.extend([
                setting(&format!("{listener}.plain.sasl.jaas.config"), plain),
                setting(&format!("{listener}.scram-sha-256.sasl.jaas.config"), scram),
                setting(&format!("{listener}.scram-sha-256.connections.max.reauth.ms"), SESSION_MS),
            ]);
        }
        settings
    }
}
