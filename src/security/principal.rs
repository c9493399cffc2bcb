//! Whom a connection acts as.

use std::sync::LazyLock;

use klamm_protocol::messages::DefaultPrincipalData;

const USER: &str = "User";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Principal {
    /// As an ACL names it: `User:alice`.
    text: String,
    /// It logged in with a delegation token.
    pub is_token: bool,
}

impl Principal {
    pub fn new(kind: &str, name: &str) -> Self {
        Self { text: format!("{kind}:{name}"), is_token: false }
    }

    pub fn user(name: &str) -> Self {
        Self::new(USER, name)
    }

    /// From the form that records have. Without a type it is a user.
    pub fn parse(text: &str) -> Self {
        text.split_once(':').map_or_else(|| Self::user(text), |(kind, name)| Self::new(kind, name))
    }

    /// A client that has not said who it is.
    pub fn anonymous() -> &'static Self {
        static ANONYMOUS: LazyLock<Principal> = LazyLock::new(|| Principal::user("ANONYMOUS"));
        &ANONYMOUS
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub fn kind(&self) -> &str {
        self.text.split_once(':').map_or(USER, |(kind, _)| kind)
    }

    pub fn name(&self) -> &str {
        self.text.split_once(':').map_or(&self.text, |(_, name)| name)
    }

    pub fn is_user(&self) -> bool {
        self.kind() == USER
    }
}

impl From<DefaultPrincipalData> for Principal {
    fn from(data: DefaultPrincipalData) -> Self {
        Self { is_token: data.token_authenticated, ..Self::new(&data.kind, &data.name) }
    }
}

impl From<&Principal> for DefaultPrincipalData {
    fn from(principal: &Principal) -> Self {
        let (kind, name) = (principal.kind().to_owned(), principal.name().to_owned());
        Self { kind, name, token_authenticated: principal.is_token }
    }
}
