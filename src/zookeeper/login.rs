//! Who to be to ZooKeeper. With `zookeeper.set.acl`, only the brokers may read users, tokens and brokers' settings.

/// It has no `Debug`, because it holds a password.
pub enum Login {
    Anonymous,
    /// SASL with DIGEST-MD5, as Kafka logs in.
    Sasl {
        user: String,
        password: String,
    },
    /// ZooKeeper's own `digest` scheme, with `USER:PASSWORD`.
    Digest(String),
}

impl Login {
    /// From the `Client` section of a broker's JAAS file.
    pub fn from_jaas(text: &str) -> Result<Self, String> {
        let (_, section) = text.split_once("Client").ok_or("it has no section named Client")?;
        let option = |name: &str| {
            let value = section.split_once(&format!("{name}=\"")).and_then(|(_, rest)| rest.split_once('"'));
            value
                .map(|(value, _)| value.to_owned())
                .ok_or_else(|| format!("its Client section has no {name}"))
        };
        Ok(Self::Sasl { user: option("username")?, password: option("password")? })
    }

    pub fn from_pair(text: &str) -> Result<Self, String> {
        let pair = Some(text.trim()).filter(|pair| pair.contains(':') && !pair.contains(['\r', '\n']));
        pair.map(|pair| Self::Digest(pair.to_owned()))
            .ok_or_else(|| "expected one line of USER:PASSWORD".into())
    }
}
