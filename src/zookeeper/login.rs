//! Who to be to ZooKeeper. With `zookeeper.set.acl`, only the brokers may read users, tokens and brokers' settings.

use klamm_security::jaas;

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
        let modules = jaas::section(text, &["Client".into()])?;
        let login = modules.iter().find_map(|module| {
            Some(Self::Sasl {
                user: module.option("username")?.into(),
                password: module.option("password")?.into(),
            })
        });
        login.ok_or_else(|| {
            "its Client section has no username and password. Klamm has no Kerberos; for an ensemble that takes \
             nothing else, log in with --digest as its superDigest user"
                .into()
        })
    }

    pub fn from_pair(text: &str) -> Result<Self, String> {
        let pair = Some(text.trim()).filter(|pair| pair.contains(':') && !pair.contains(['\r', '\n']));
        pair.map(|pair| Self::Digest(pair.to_owned()))
            .ok_or_else(|| "expected one line of USER:PASSWORD".into())
    }
}
