//! A node with logins and ACLs. Its plaintext listeners stay open to a super user, for the test's own errands.

use std::io;

pub use klamm_metadata::acl::{Operation, Permission, ResourceType};
use klamm_protocol::ErrorCode;
use klamm_protocol::messages::*;
use klamm_security::sasl::{Attempt, Credentials};
use klamm_security::scram::Scram;

use super::{Connection, Node, free_ports, only, rest, until};

pub const AUTHORIZER: &str = "org.apache.kafka.metadata.authorizer.StandardAuthorizer";
pub const PLAIN_MODULE: &str = "org.apache.kafka.common.security.plain.PlainLoginModule";
pub const SCRAM_MODULE: &str = "org.apache.kafka.common.security.scram.ScramLoginModule";
/// The listeners that take a login: a broker's and a controller's.
pub const CLIENTS: &str = "CLIENTS";
pub const ADMINS: &str = "ADMINS";
/// A super user.
pub const ADMIN: &str = "admin";
/// Every user's.
pub const PASSWORD: &str = "correct-horse";

impl Node {
    /// A combined node that serves. [`ADMIN`] and `users` can log in with PLAIN.
    pub fn secured(users: &[&str], settings: &[(&str, &str)]) -> Self {
        let mut node = Self::new(&[]);
        node.secure(users);
        settings.iter().for_each(|(key, value)| node.set(key, value));
        node.format(&[]);
        node.start();
        node
    }

    pub fn secure(&mut self, users: &[&str]) {
        let port = free_ports(2);
        let more = format!("{CLIENTS}://127.0.0.1:{port},{ADMINS}://127.0.0.1:{}", port + 1);
        self.set("listeners", format!("{},{more}", self.settings["listeners"]));
        self.set("controller.listener.names", format!("CONTROLLER,{ADMINS}"));
        let logins = format!("{CLIENTS}:SASL_PLAINTEXT,{ADMINS}:SASL_PLAINTEXT");
        self.set(
            "listener.security.protocol.map",
            format!("PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,{logins}"),
        );
        self.set("sasl.enabled.mechanisms", "PLAIN,SCRAM-SHA-256");
        let users =
            String::from_iter([ADMIN].iter().chain(users).map(|user| format!(" user_{user}=\"{PASSWORD}\"")));
        for listener in ["clients", "admins"] {
            let key = |mechanism| format!("listener.name.{listener}.{mechanism}.sasl.jaas.config");
            self.set(&key("plain"), format!("{PLAIN_MODULE} required{users};"));
            self.set(&key("scram-sha-256"), format!("{SCRAM_MODULE} required;"));
        }
        self.set("authorizer.class.name", AUTHORIZER);
        self.set("super.users", format!("User:ANONYMOUS;User:{ADMIN}"));
        self.set("delegation.token.secret.key", "the key of all tokens");
    }

    pub fn port_of(&self, listener: &str) -> u16 {
        let entry = self.settings["listeners"].split(',').find(|it| it.starts_with(&format!("{listener}:")));
        entry.unwrap().rsplit(':').next().unwrap().parse().unwrap()
    }

    pub fn dial(&self, listener: &str) -> Connection {
        Connection::open(self.port_of(listener)).unwrap()
    }

    #[track_caller]
    pub fn log_in(&self, listener: &str, user: &str) -> Connection {
        let mut connection = self.dial(listener);
        let answer = connection.log_in(&plain(user, PASSWORD), 2).unwrap();
        assert_eq!(answer.error_code, ErrorCode::NONE, "{answer:?}");
        connection
    }
}

pub fn plain(user: &str, password: &str) -> Credentials {
    Credentials::Plain { user: user.into(), password: password.into() }
}

pub fn scram(user: &str, password: &str) -> Credentials {
    Credentials::Scram { scram: Scram::Sha256, user: user.into(), password: password.into(), is_token: false }
}

pub fn mechanism_of(credentials: &Credentials) -> String {
    match credentials {
        Credentials::Plain { .. } => "PLAIN",
        Credentials::Scram { scram, .. } => scram.mechanism().name(),
        Credentials::Bearer { .. } => "OAUTHBEARER",
    }
    .into()
}

/// For one resource by its whole name, from any host.
pub fn acl(
    user: &str,
    permission: Permission,
    operation: Operation,
    on: ResourceType,
    name: &str,
) -> AclCreation {
    AclCreation {
        resource_type: on as i8,
        resource_name: if on == ResourceType::Cluster { "kafka-cluster" } else { name }.into(),
        resource_pattern_type: 3,
        principal: format!("User:{user}"),
        host: "*".into(),
        operation: operation as i8,
        permission_type: permission as i8,
    }
}

pub fn acls_of(user: &str) -> DescribeAclsRequest {
    DescribeAclsRequest {
        resource_type_filter: 1,
        resource_name_filter: None,
        pattern_type_filter: 1,
        principal_filter: Some(format!("User:{user}")),
        host_filter: None,
        operation: 1,
        permission_type: 1,
    }
}

pub fn revoke_request(user: &str) -> DeleteAclsRequest {
    let filter = DeleteAclsFilter {
        resource_type_filter: 1,
        resource_name_filter: None,
        pattern_type_filter: 1,
        principal_filter: Some(format!("User:{user}")),
        host_filter: None,
        operation: 1,
        permission_type: 1,
    };
    DeleteAclsRequest { filters: vec![filter] }
}

pub fn set_password_request(user: &str, password: &str) -> AlterUserScramCredentialsRequest {
    let salt = b"salt".as_slice();
    let salted_password = Scram::Sha256.salt_password(password, salt, 4096).into();
    let upsertion = ScramCredentialUpsertion {
        name: user.into(),
        mechanism: 1,
        iterations: 4096,
        salt: salt.into(),
        salted_password,
    };
    AlterUserScramCredentialsRequest { upsertions: vec![upsertion], ..rest() }
}

impl Connection {
    /// Gives the last answer, which has the outcome.
    pub fn log_in(
        &mut self,
        credentials: &Credentials,
        version: i16,
    ) -> io::Result<SaslAuthenticateResponse> {
        let error_code =
            self.try_call(&SaslHandshakeRequest { mechanism: mechanism_of(credentials) }, 1)?.error_code;
        if !error_code.is_ok() {
            return Ok(SaslAuthenticateResponse { error_code, ..rest() });
        }
        let (mut attempt, mut message) = Attempt::start(credentials, [7; 24]);
        loop {
            let answer = self.try_call(&SaslAuthenticateRequest { auth_bytes: message.into() }, version)?;
            if !answer.error_code.is_ok() {
                return Ok(answer);
            }
            match attempt.step(&answer.auth_bytes).map_err(io::Error::other)? {
                Some(next) => message = next,
                None => return Ok(answer),
            }
        }
    }

    pub fn count_acls(&mut self, user: &str) -> usize {
        self.call(&acls_of(user)).resources.iter().map(|resource| resource.acls.len()).sum()
    }

    /// Gives a user who has none these ACLs, and waits until this node has them.
    #[track_caller]
    pub fn grant(&mut self, user: &str, creations: Vec<AclCreation>) {
        let count = creations.len();
        let results = self.call(&CreateAclsRequest { creations }).results;
        assert!(results.iter().all(|result| result.error_code.is_ok()), "{results:?}");
        until("the ACLs are in force", || self.count_acls(user) == count);
    }

    #[track_caller]
    pub fn revoke(&mut self, user: &str) {
        assert_eq!(only(self.call(&revoke_request(user)).filter_results).error_code, ErrorCode::NONE);
        until("the ACLs are gone", || self.count_acls(user) == 0);
    }
}
